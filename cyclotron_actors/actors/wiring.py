"""How one cyclotron's actors know each other. The runtime fills this in with handles that look like the classes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from ..domain.budget import Terms
from ..domain.definition import CyclotronDefinition

if TYPE_CHECKING:
    from ..optimizer.transports import Transport
    from ..providers.base import Provider
    from .cache import RequestCache
    from .ceiling import RequestCeiling
    from .model_host import ModelHost
    from .optimizer import Optimizer
    from .wheel import Wheel

RunTask = Callable[..., Awaitable[Any]]
"""Calls `"module:function"` with arguments somewhere else, so that the caller need not import it."""


@dataclass(frozen=True, slots=True)
class Outlet:
    """As much of a `Wiring` as it takes to get answers, for a job that has no cyclotron."""

    name: str
    provider: Provider
    cache: RequestCache
    ceiling: RequestCeiling
    model_hosts: Sequence[ModelHost]
    encoders: Sequence[ModelHost]


@dataclass(frozen=True, slots=True)
class Wiring:
    name: str
    """Tells this cyclotron from the others in its workspace, and stays the same from one open to the next."""
    directory: Path
    definition: CyclotronDefinition
    provider: Provider
    transport: Transport | None
    terms: Terms
    """For background learning."""
    background: bool
    """Whether pending jobs run beside live calls."""
    editions: bool
    """Whether a store that has decisions may be opened with another definition."""
    secrets: Sequence[SecretStr]
    cache: RequestCache
    ceiling: RequestCeiling
    wheels: dict[str, Wheel]
    model_hosts: Sequence[ModelHost]
    encoders: Sequence[ModelHost]
    """Empty if the heads use no embeddings."""
    optimizer: Optimizer | None
    run_task: RunTask

"""Starts, places and supervises actors, on Ray or in this process."""

from __future__ import annotations

import asyncio
from typing import Literal
from weakref import WeakKeyDictionary

from ..domain.errors import InvalidInput
from .base import Runtime

RuntimeName = Literal["ray", "inline"]

_runtimes: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Runtime]] = WeakKeyDictionary()


async def connect(name: RuntimeName, address: str | None = None) -> Runtime:
    """One runtime of each kind per event loop, so that what is opened there can share a cache."""
    known = _runtimes.setdefault(asyncio.get_running_loop(), {})
    if name == "ray":
        from .ray_start import ensure_ray

        await asyncio.to_thread(ensure_ray, address)
        from .on_ray import RayRuntime

        return known.get(name) or known.setdefault(name, RayRuntime())
    if name != "inline" or address:
        raise InvalidInput('the runtime is "ray" or "inline", and only "ray" takes an address')
    from .inline import InlineRuntime

    return known.setdefault(name, InlineRuntime())

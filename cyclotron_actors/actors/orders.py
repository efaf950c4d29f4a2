"""What a purchaser is asked to get, and who it gets it from."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..domain.budget import Terms
from ..domain.questions import Reply
from ..providers.base import Capabilities
from .ceiling import Ending, Kind


@dataclass(frozen=True, slots=True)
class Supplier:
    """A decision model or an optimizer LLM, as a purchaser sees it."""

    kind: Kind
    identity: str
    capabilities: Capabilities
    split: Callable[[Any, Sequence[Any]], list[Sequence[Any]]]
    max_dollars: Callable[[Any, Sequence[Any]], float | None]
    ask: Callable[[Any, Sequence[Any]], Awaitable[Reply]]


@dataclass(slots=True, eq=False)
class Order:
    """Questions about one state, by their cache keys. When `done`, it has all its answers or an `error`."""

    key: str
    state: Any
    questions: dict[str, Any]
    riders: dict[str, Any]
    """Asked too, if a request is sent anyway and has room. Their answers only go to the cache."""
    terms: Terms
    priority: int
    model: str
    """Cached answers count only if this version gave them. Afterwards, the version that did."""
    answers: dict[str, Any] = field(default_factory=dict)
    error: Exception | None = None
    done: bool = False
    attempts: int = 0
    """How many of its requests have not ended."""
    setbacks: int = 0
    waiter: asyncio.Future[None] | None = None

    async def wait(self) -> None:
        if not self.done:
            await asyncio.shield(self._future())

    def notify(self, callback: Callable[[], None]) -> None:
        self._future().add_done_callback(lambda _: callback())

    def _future(self) -> asyncio.Future[None]:
        self.waiter = self.waiter or asyncio.get_running_loop().create_future()
        return self.waiter

    def finish(self) -> None:
        self.done = True
        if self.waiter:
            self.waiter.set_result(None)


@dataclass(slots=True, eq=False)
class Attempt:
    """One request for an order."""

    id: str
    order: Order
    keys: list[str]
    questions: Sequence[Any]
    ending: Ending = "unsent"
    reply: Reply | None = None
    error: Exception | None = None
    seconds: float = 0

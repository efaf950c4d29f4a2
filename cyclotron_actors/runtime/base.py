"""What both runtimes do: place an actor under a name, and hand out handles that look like its class."""

from __future__ import annotations

import asyncio
import importlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from ..actors.wiring import RunTask
from ..domain.errors import Unavailable

A = TypeVar("A")


@dataclass(frozen=True, slots=True)
class Spec(Generic[A]):
    """An actor is a plain class with async methods. `start` and `close`, where it has them, run first and last."""

    name: str
    kind: Callable[..., A]
    arguments: tuple[object, ...]
    node: Mapping[str, str] | None = None
    """The labels of the node that holds its files. None if it may run anywhere."""
    repeatable: bool = True
    """Whether a call that a crash interrupted may be sent again."""


class Handle(ABC):
    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *arguments: self._call(method, arguments)

    @abstractmethod
    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any: ...


class Lifetime:
    """An actor's object, built and started by its first call. If starting fails, the next call tries again."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build
        self._lock = asyncio.Lock()
        self._closed = False
        self.actor: Any = None

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        if self.actor is None or method == "close":
            async with self._lock:
                if method == "close":
                    return await self._close()
                if self._closed:
                    raise Unavailable("the cyclotron is closed")
                if self.actor is None:
                    actor = self._build()
                    if hasattr(actor, "start"):
                        await actor.start()
                    self.actor = actor
        return None if method == "start" else await getattr(self.actor, method)(*arguments)

    async def _close(self) -> None:
        try:
            if hasattr(self.actor, "close"):
                await self.actor.close()
        finally:
            self.actor, self._closed = None, True


class Runtime(ABC):
    run_task: RunTask
    cores: int
    here: Mapping[str, str] | None
    """The labels of the caller's own node."""

    def __init__(self) -> None:
        self._users: Counter[str] = Counter()
        self._closing: dict[str, asyncio.Task[None]] = {}

    @abstractmethod
    def _handle(self, name: str, spec: Spec[Any] | None) -> Handle: ...

    @abstractmethod
    async def _remove(self, name: str) -> None:
        """Close the actor if it is running, and release what it holds."""

    def handle(self, spec: Spec[A]) -> A:
        """The actor is started by the first call, from whichever process makes it."""
        return cast(A, self._handle(spec.name, spec))

    def find(self, name: str, kind: type[A]) -> A:
        """A handle to an actor that is, or will be, placed by another."""
        return cast(A, self._handle(name, None))

    @asynccontextmanager
    async def place(self, spec: Spec[A]) -> AsyncIterator[A]:
        """An actor for as long as the block lasts. Blocks that give the same name share it until the last ends."""
        if spec.name in self._closing:
            await asyncio.wait([self._closing[spec.name]])
        self._users[spec.name] += 1
        try:
            yield self.handle(spec)
        finally:
            self._users[spec.name] -= 1
            if not self._users[spec.name]:
                del self._users[spec.name]
                task = self._closing[spec.name] = asyncio.create_task(self._remove(spec.name))
                task.add_done_callback(lambda _: self._closing.pop(spec.name, None))
                with suppress(Unavailable):
                    await asyncio.shield(task)


async def start_all(*actors: Any) -> None:
    """Start actors side by side, and raise the first failure once all have ended."""
    for result in await asyncio.gather(*(actor.start() for actor in actors), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def call_by_name(function: str, *arguments: object) -> Any:
    module, _, name = function.partition(":")
    return getattr(importlib.import_module(module), name)(*arguments)

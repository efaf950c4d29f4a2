"""What both runtimes do: place an actor under a name, and hand out handles that look like its class."""

from __future__ import annotations

import asyncio
import importlib
import os
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import psutil

from ..actors.wiring import RunTask
from ..domain.cluster import ActorStatus, NodeStatus
from ..domain.errors import CyclotronError, InvalidInput, Unavailable
from ..domain.validation import suggest
from .meter import Meter

A = TypeVar("A")
Selector = Mapping[str, str]
"""The labels of one node."""
HOME_LABEL = "cyclotron-home"
"""Names a node by its disk, and so stays the same when the node comes back. Its id does not."""
NODE_ID = "ray.io/node-id"
BUDGET_SECONDS = 0.3


def selector_of(node: NodeStatus) -> Selector:
    return {HOME_LABEL: node.name} if node.labelled else {NODE_ID: node.id}


def selects(selector: Selector, node: NodeStatus) -> bool:
    return selector.items() <= ({NODE_ID: node.id} | dict(selector_of(node))).items()


def instance_of(name: str) -> str:
    """An actor's name is `role/instance`, and then whatever tells it from the others there."""
    return name.split("/")[1]


def identity_of(name: str) -> dict[str, Any]:
    role = name.partition("/")[0]
    cyclotron = instance_of(name).rpartition("-")[0] if role in ("coordinator", "wheel", "optimizer") else None
    return {"name": name, "role": role, "cyclotron": cyclotron}


@dataclass(frozen=True, slots=True)
class Spec(Generic[A]):
    """An actor is a plain class with async methods. `start` and `close`, where it has them, run first and last."""

    name: str
    kind: Callable[..., A]
    arguments: tuple[object, ...]
    node: Selector | None = None
    """The labels of the node that holds its files. None if it may run anywhere."""
    repeatable: bool = True
    """Whether a call that a crash interrupted may be sent again."""
    detached: bool = False
    """Whether it outlives the process that started it."""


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
        self._meter = Meter()
        self.actor: Any = None

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        meter, began = self._meter, time.monotonic()
        meter.queue += 1
        try:
            return await self._call(method, arguments)
        finally:
            meter.queue -= 1
            meter.calls += 1
            meter.seconds += time.monotonic() - began

    async def report(self) -> dict[str, Any]:
        """The fields of an `ActorStatus` that the actor itself knows. It starts nothing, and counts as no call."""
        actor = self.actor
        figures = await actor.describe() if hasattr(actor, "describe") else {}
        if hasattr(actor, "budget"):
            # A ceiling that is stuck must not make this actor look stuck too.
            with suppress(TimeoutError, CyclotronError):
                figures["budget_left"] = await asyncio.wait_for(actor.budget(), BUDGET_SECONDS)
        state = "starting" if actor is None else "running"
        process = {"state": state, "pid": os.getpid(), "memory_bytes": psutil.Process().memory_info().rss}
        return process | figures | self._meter.read(figures.get("decisions"))

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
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
                    self._meter.read((await actor.describe()).get("decisions") if hasattr(actor, "describe") else None)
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
    here: Selector | None
    """The caller's own node."""
    shared = False
    """Whether other drivers may use it too."""

    def __init__(self) -> None:
        self._users: Counter[str] = Counter()
        self._closing: dict[str, asyncio.Task[None]] = {}

    @abstractmethod
    async def nodes(self) -> list[NodeStatus]: ...

    @abstractmethod
    async def actors(self, deadline: float) -> list[ActorStatus]: ...

    @abstractmethod
    async def exists(self, name: str) -> bool: ...

    @abstractmethod
    async def run_on(self, node: Selector | None, function: str) -> Any:
        """The result of calling `"module:function"` on that node."""

    async def prestart(self) -> None:  # noqa: B027 - only processes are slow to start
        """Have a few processes ready for the next actors."""

    async def homes(self) -> dict[str, Selector]:
        """The nodes that are up and can hold stores, by name."""
        return {
            node.name: selector_of(node) for node in await self.nodes() if node.alive and (node.labelled or node.head)
        }

    async def home(self, name: str) -> Selector:
        if name not in (homes := await self.homes()):
            raise InvalidInput(f"no node named {name!r} is up; {suggest(name, list(homes))}")
        if sum(node.alive and node.name == name for node in await self.nodes()) > 1:
            raise Unavailable(f"several nodes are named {name!r}; give each its own {HOME_LABEL} label")
        return homes[name]

    @abstractmethod
    def _handle(self, name: str, spec: Spec[Any] | None, node: Selector | None) -> Handle: ...

    @abstractmethod
    async def _remove(self, name: str) -> None:
        """Close the actor if it is running, and release what it holds."""

    def handle(self, spec: Spec[A]) -> A:
        """The actor is started by the first call, from whichever process makes it."""
        return cast(A, self._handle(spec.name, spec, spec.node))

    def find(self, name: str, kind: type[A], node: Selector | None = None) -> A:
        """A handle to an actor that is, or will be, placed by another."""
        return cast(A, self._handle(name, None, node))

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

"""The same actors in the caller's own event loop, with the same results."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from ..domain.cluster import HEAD, ActorStatus, NodeStatus
from ..domain.errors import Unavailable
from .base import Handle, Lifetime, Runtime, Selector, Spec, call_by_name, identity_of

# One thread, because a fit limits the BLAS threads of the whole process while it runs.
_TASKS = ThreadPoolExecutor(1, "cyclotron-fit")


async def _run_task(function: str, *arguments: object) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_TASKS, call_by_name, function, *arguments)


class _InlineHandle(Handle):
    def __init__(self, actors: dict[str, Lifetime], name: str) -> None:
        self._actors, self._name = actors, name

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        if self._name not in self._actors:
            raise Unavailable("the cyclotron is closed")
        # As on Ray, a caller that gives up does not stop the actor half-way through a command.
        return await asyncio.shield(self._actors[self._name].call(method, arguments))


class InlineRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__()
        self.run_task, self.cores, self.here = _run_task, 1, None
        self._actors: dict[str, Lifetime] = {}

    async def nodes(self) -> list[NodeStatus]:
        memory = psutil.virtual_memory().total
        return [NodeStatus(name=HEAD, id="inline", alive=True, head=True, labelled=False, cores=1, memory_bytes=memory)]

    async def actors(self, deadline: float) -> list[ActorStatus]:
        started = sorted((name, lifetime) for name, lifetime in self._actors.items() if lifetime.actor)
        return [ActorStatus(**identity_of(name), node=HEAD, **await lifetime.report()) for name, lifetime in started]

    async def exists(self, name: str) -> bool:
        return name in self._actors

    async def run_on(self, node: Selector | None, function: str) -> Any:
        return await _run_task(function)

    def _handle(self, name: str, spec: Spec[Any] | None, node: Selector | None) -> Handle:
        if spec and name not in self._actors:
            self._actors[name] = Lifetime(lambda: spec.kind(*spec.arguments))
        return _InlineHandle(self._actors, name)

    async def _remove(self, name: str) -> None:
        try:
            await self._actors[name].call("close", ())
        finally:
            del self._actors[name]

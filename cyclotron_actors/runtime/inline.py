"""The same actors in the caller's own event loop, with the same results."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..domain.errors import Unavailable
from .base import Handle, Lifetime, Runtime, Spec, call_by_name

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

    def _handle(self, name: str, spec: Spec[Any] | None) -> Handle:
        if spec and name not in self._actors:
            self._actors[name] = Lifetime(lambda: spec.kind(*spec.arguments))
        return _InlineHandle(self._actors, name)

    async def _remove(self, name: str) -> None:
        try:
            await self._actors[name].call("close", ())
        finally:
            del self._actors[name]

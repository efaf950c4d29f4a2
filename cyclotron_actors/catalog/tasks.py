"""Work that outlasts the request which began it: at most one task for each run or comparison."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from ..domain.errors import CyclotronError


class Tasks:
    """Nothing here survives a restart, so paid work never starts again unasked."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._problems: dict[str, Exception] = {}

    def running(self, name: str) -> bool:
        return name in self._tasks and not self._tasks[name].done()

    def problem(self, name: str) -> Exception | None:
        """Why the last task that ended stopped short."""
        return self._problems.get(name)

    def start(self, name: str, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Returns the running task instead, if there is one."""
        if not self.running(name):
            self._tasks[name] = asyncio.create_task(self._run(name, work))
        return self._tasks[name]

    async def _run(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
            self.clear(name)
        except Exception as error:
            self._problems[name] = error
            if not isinstance(error, CyclotronError):
                logging.getLogger(__name__).exception("the work on %s failed", name)

    def clear(self, name: str) -> None:
        self._problems.pop(name, None)

    async def finish(self, name: str) -> None:
        if self.running(name):
            await asyncio.wait([self._tasks[name]])

    async def stop(self, name: str) -> None:
        if self.running(name):
            self._tasks[name].cancel()
        await self.finish(name)

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._tasks)))

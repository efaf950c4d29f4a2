"""A hosted cyclotron's coordinator: it serves several drivers, and can fall asleep between two of their calls."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..domain.errors import StorageError, Unavailable
from ..domain.keys import known_secrets
from ..store.store import STORE_FILE
from .coordinator import Coordinator
from .wiring import Wiring

DRAIN_SECONDS = 10


class Asleep(Unavailable):
    """This coordinator takes no more calls. Wake the cyclotron, and send the call again."""


class Resident(Coordinator):
    def __init__(self, wiring: Wiring, has_store: bool) -> None:
        if has_store and not (wiring.directory / STORE_FILE).exists():
            # Starting afresh would answer as if nothing had ever been learned.
            raise StorageError(
                f"the store in {wiring.directory} is missing from its home node; bring back the node's folder, "
                "or remove the cyclotron and restore a snapshot"
            )
        super().__init__(replace(wiring, secrets=known_secrets(())))
        self._visits: set[asyncio.Future[None]] = set()
        self._last_visit = time.monotonic()
        self._retired = self._closing = False

    async def visit(self, method: str, arguments: tuple[object, ...]) -> Any:
        """Every call from a driver comes through here."""
        if self._retired:
            raise Asleep("the cyclotron has gone to sleep")
        visit = asyncio.get_running_loop().create_future()
        # A subscriber that waits for events is not worth waiting for. It finds the next coordinator by itself.
        if method != "events":
            self._visits.add(visit)
        try:
            self._last_visit = time.monotonic()
            return await getattr(self, method)(*arguments)
        finally:
            visit.set_result(None)
            self._visits.discard(visit)
            self._last_visit = time.monotonic()
            if self._closing:
                raise Asleep("the cyclotron went to sleep during the call")

    async def idle_seconds(self) -> float | None:
        """None while it has work."""
        return None if self._visits or self.stage else time.monotonic() - self._last_visit

    async def retire(self, after_seconds: float) -> bool:
        """Take no more calls, if it has been idle for so long."""
        idle = await self.idle_seconds()
        self._retired |= idle is not None and idle >= after_seconds
        return self._retired

    async def close(self) -> None:
        self._retired = True
        with suppress(ValueError):
            await asyncio.wait(self._visits, timeout=DRAIN_SECONDS)
        self._closing = True
        await super().close()

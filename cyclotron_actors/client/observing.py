"""Pushes a cyclotron's events to a callback in the caller's process."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from ..domain.errors import CyclotronError
from ..domain.events import Event
from ..store.store import Store
from .records import Records

Observer = Callable[[Event], object]
_log = logging.getLogger("cyclotron_actors")


@asynccontextmanager
async def observing(records: Records, observer: Observer) -> AsyncIterator[None]:
    """Each event from now on is delivered once, in order, after it is durable. The last are delivered on leaving."""
    cursor = (await records.connection.coordinator.read(Store.checkpoint)).events
    delivering = asyncio.Lock()

    async def deliver(wait: float) -> bool:
        nonlocal cursor
        page = await records.trace_events(cursor, wait=wait)
        async with delivering:
            for event in page:
                cursor = event.seq
                try:
                    if inspect.isawaitable(result := observer(event)):
                        await result
                except Exception:
                    _log.exception("the observer failed on event %d, which is recorded all the same", event.seq)
        return bool(page)

    async def follow() -> None:
        while True:
            try:
                await deliver(wait=5)
            except CyclotronError:
                await asyncio.sleep(1)

    task = asyncio.create_task(follow())
    try:
        yield
    finally:
        async with delivering:
            task.cancel()
        with suppress(CyclotronError):
            await records.connection.coordinator.finish_refits()
            while await deliver(wait=0):
                pass

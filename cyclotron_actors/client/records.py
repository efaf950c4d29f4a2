"""The calls of a `Cyclotron` that read what it has recorded. None of them reaches a model."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import orjson

from ..domain.budget import Usage
from ..domain.decisions import Decision
from ..domain.errors import InvalidInput
from ..domain.events import APPLICATION_EVENTS, Event, parse_events
from ..domain.items import LabeledItem
from ..domain.status import Status
from ..domain.versions import Version
from ..store.snapshot import write_snapshot
from ..store.status import read_status
from ..store.store import Store
from .connection import Connected

MAX_PAGE = 10_000


class EventPage(Sequence[Event]):
    """Events, oldest first. Pass `cursor` as `after` to get the next ones."""

    def __init__(self, events: list[Event], cursor: int) -> None:
        self.events, self.cursor = events, cursor

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event]: ...
    def __getitem__(self, index: int | slice) -> Event | list[Event]:
        return self.events[index]

    def __len__(self) -> int:
        return len(self.events)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)


class Records(Connected):
    async def status(self, classifier: str | None = None) -> Status:
        """The `cyclotron-status/v1` snapshot of one classifier, by default the first."""
        return await self._coordinator.read(read_status, classifier)

    async def subscribe(self, after: int = 0, *, limit: int = 1000, wait: float = 0) -> EventPage:
        """Decisions, reviews and changes of version since the cursor `after`. Waits up to `wait` seconds for one."""
        return await self.trace_events(after, limit=limit, wait=wait, types=APPLICATION_EVENTS)

    async def trace_events(
        self, after: int = 0, *, limit: int = 1000, wait: float = 0, types: Sequence[str] | None = None
    ) -> EventPage:
        """As `subscribe`, with all the inner steps of learning too, or only the given `types`."""
        if not 1 <= limit <= MAX_PAGE:
            raise InvalidInput(f"limit must be from 1 to {MAX_PAGE:,}")
        page, newest = await self._coordinator.events(after, limit, types, wait)
        events = parse_events(page)
        return EventPage(events, events[-1].seq if len(events) == limit else max(after, newest))

    async def blob(self, name: str) -> Any:
        """The JSON that an event refers to by its hash: a context, a definition, a prompt or a reply."""
        return orjson.loads(await self._coordinator.read(Store.blob, name))

    async def labels(self) -> list[LabeledItem]:
        """Every item that has an active label, in the order decided. `replay` takes them as they are."""
        decided = (await self._coordinator.read(Store.checkpoint)).position
        pages = [await self._coordinator.read(Store.labeled_items, at, 2000) for at in range(0, decided, 2000)]
        return [LabeledItem.model_validate(record) for page in pages for record in page]

    async def awaiting_review(self, after: Decision | None = None, *, limit: int = 100) -> list[Decision]:
        """The decisions that were sent to review and are still open, oldest first."""
        position = (await self._coordinator.read(Store.decision, after.decision_id)).position if after else -1
        found = await self._coordinator.read(Store.decisions_awaiting, position, limit)
        return [Decision.model_validate(decision.event["decision"]) for decision in found]

    async def answer_history(self, decision_id: str) -> list[dict[str, Any]]:
        """Every set of answers that was used for this decision's item, oldest first, by the keys of their questions."""
        decision = await self._coordinator.read(Store.decision, decision_id)
        return await self._coordinator.read(Store.answer_history, decision.item)

    async def versions(self, classifier: str | None = None) -> list[Version]:
        """Every version of a classifier, the active one last."""
        return await self._coordinator.read(Store.versions, self.definition.classifier(classifier).id)

    async def usage(self) -> Usage:
        """Requests, tokens, dollars and latency over this cyclotron's whole life."""
        [account] = await self.connection.ceiling.accounts([self.connection.account])
        earlier = (await self._coordinator.read(Store.checkpoint)).earlier_usage or Usage()
        return Usage(**{name: value + getattr(earlier, name) for name, value in account.usage})

    async def snapshot(self, path: str | os.PathLike[str]) -> None:
        """Write one consistent archive, on the store's own node. It holds items and explanations, and no key."""
        await self._coordinator.read(_snapshot, Path(path).absolute(), await self.usage())


async def _snapshot(store: Store, archive: Path, usage: Usage) -> None:
    await asyncio.to_thread(write_snapshot, store.database.path.parent, archive, usage)

"""A live run's labeling queue: its open decisions, topped up ahead of the reviewer."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from ..client.cyclotron import Cyclotron
from ..client.editions import COMPLETE_SQL, read_outdated
from ..domain.decisions import Decision
from ..domain.errors import InvalidInput, RequestRejected
from ..domain.items import Item, Values
from ..domain.record import Record
from ..store.database import to_json
from ..store.history import read_histories
from ..store.store import LATEST, Store, StoredDecision, StoredLabel
from . import lists, runs
from .database import Catalog
from .tasks import Tasks

MAX_DECIDED = 200
"""One top-up decides at most this many items, however few of them the review program selects."""


class Card(Record):
    """A decision with all that a reviewer needs of it."""

    position: int
    decision: Decision
    values: Values
    awaiting: tuple[str, ...]
    labels: tuple[StoredLabel, ...]
    """The active labels of this item and content, from any of its decisions."""


async def cards_of(store: Store, decisions: Sequence[StoredDecision]) -> list[Card]:
    contents = await store.contents([decision.item for decision in decisions])
    histories = await read_histories(store, [decision.item_id for decision in decisions])
    return [
        Card(
            position=decision.position,
            decision=decision.event["decision"],
            values=contents[decision.item],
            awaiting=tuple((decision.awaiting or "").split()),
            labels=tuple(histories[decision.identity].newest.values()),
        )
        for decision in decisions
    ]


async def open_cards(store: Store, classifiers: list[str], limit: int) -> list[Card]:
    """Oldest first. A decision from before a classifier was added is left out until it is made again."""
    sql = f"SELECT position FROM decisions d WHERE awaiting IS NOT NULL AND {COMPLETE_SQL} ORDER BY position LIMIT ?2"
    rows = await store.database.rows(sql, to_json(classifiers), limit)
    return await cards_of(store, await store.decisions_at([position for (position,) in rows]))


async def reviewed_cards(store: Store, before: int | None, limit: int) -> list[Card]:
    """Labelled and skipped decisions, the latest decided first."""
    sql = """SELECT DISTINCT position FROM labels INDEXED BY labels_by_position
             WHERE position < ? AND retired IS NULL ORDER BY position DESC LIMIT ?"""
    rows = await store.database.rows(sql, LATEST if before is None else before, limit)
    return (await cards_of(store, await store.decisions_at([position for (position,) in rows])))[::-1]


class Next(NamedTuple):
    cards: list[Card]
    done: bool
    """Nothing is open, and nothing is left to decide."""


class Feeder:
    """Decides items until enough decisions are open: first those that lack a new classifier, then the list's next."""

    def __init__(self, catalog: Catalog, tasks: Tasks, run: runs.Run) -> None:
        self.definition, self._catalog, self._tasks, self._run = run.definition, catalog, tasks, run.id
        self._classifiers = [classifier.id for classifier in run.definition.classifiers]
        self._outdated_after: int | None = -1
        self._exhausted = False

    async def next(self, cyclotron: Cyclotron, count: int, retry_failed: bool) -> Next:
        """Returns what is open at once, and tops it up behind. It waits only where nothing is open."""
        read, joined = cyclotron.connection.coordinator.read, self._tasks.running(self._run)
        cards = await read(open_cards, self._classifiers, count)
        if len(cards) < count:
            task = self._tasks.start(self._run, lambda: self._top_up(cyclotron, count, retry_failed))
            if not cards:
                await asyncio.wait([task])
                if joined and not self._tasks.problem(self._run):
                    return await self.next(cyclotron, count, retry_failed)
                cards = await read(open_cards, self._classifiers, count)
        return Next(cards, self._exhausted and not cards)

    async def _top_up(self, cyclotron: Cyclotron, wanted: int, retry_failed: bool) -> None:
        read, decided = cyclotron.connection.coordinator.read, 0
        while decided < MAX_DECIDED and (lacking := wanted - len(await read(open_cards, self._classifiers, wanted))):
            run, decided = await self._catalog.read(runs.run, self._run), decided + lacking
            if self._outdated_after is not None:
                outdated = await read(read_outdated, self._classifiers, self._outdated_after, lacking)
                await self._decide(cyclotron, run, [item for _, item in outdated], run.cursor, retry_failed)
                self._outdated_after = outdated[-1][0] if outdated else None
            elif run.items and run.cursor < run.items.size:
                page = await self._catalog.read(lists.page, run.items, run.cursor, lacking)
                # The cursor is saved after deciding, and an application may have sent the same items itself.
                seen = await read(Store.decisions_of, [item.id for item in page])
                items = [Item(id=item.id, values=item.values, arrived_at=item.arrived_at) for item in page]
                items = [item for item in items if item.id not in {decision.item_id for decision in seen}]
                await self._decide(cyclotron, run, items, run.cursor + len(page), retry_failed)
            else:
                self._exhausted = True
                return

    async def _decide(
        self, cyclotron: Cyclotron, run: runs.Run, items: list[Item], cursor: int, retry_failed: bool
    ) -> None:
        """An item that can never be decided is counted and passed over. Any other failure leaves the cursor."""
        fit, rejections = [], []
        for item in items:
            try:
                self.definition.state_of(item)
                fit.append(item)
            except InvalidInput as error:
                rejections.append(str(error))
        outcomes = await cyclotron.decide_many(fit, retry_failed=retry_failed, return_exceptions=True)
        for item, outcome in zip(fit, outcomes, strict=True):
            if isinstance(outcome, RequestRejected):
                rejections.append(f"item {item.id!r}: {outcome}")
            elif isinstance(outcome, Exception):
                raise outcome
        if rejections or cursor != run.cursor:
            counts = {
                "rejected": run.rejected + len(rejections),
                "last_rejection": [run.last_rejection, *rejections][-1],
            }
            await self._catalog.write(runs.update, run.id, cursor=cursor, **counts)

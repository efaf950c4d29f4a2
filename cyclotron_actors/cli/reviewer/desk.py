"""What a reviewer works through: the queue of items, decided ahead, and labels that are safe once given.

A label needs a decision. One given without is *held* in the store, and recorded when the item has been decided. The
decision cannot see it and draws its own review propensity, so the label is as good evidence as any other.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from uuid import uuid4

from pydantic import Field

from ...client.cyclotron import Cyclotron
from ...client.secrets import redacted
from ...domain.decisions import Decision
from ...domain.errors import AttemptFailed, CyclotronError, InvalidInput, RequestRejected
from ...domain.items import Item, Text
from ...domain.record import Record
from ...domain.validation import validate
from ...store.history import read_histories
from ...store.store import Store

AHEAD = 4
"""Items in the queue, the current one included. With more, the predictions shown would be older."""
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 15, 300
"""Every attempt counts toward the ceiling, so an outage is probed less and less often."""
HELD = "held labels"
_PAGE = 200
_HELD_BATCH = 32


class Given(Record):
    label: str
    explanation: Text
    review_id: str = Field(default_factory=lambda: uuid4().hex)


class _Held(Record):
    items: list[tuple[Item, dict[str, Given]]] = Field(default_factory=list)


@dataclass(slots=True, eq=False)
class Card:
    """An item on its way across the desk."""

    item: Item
    number: int = 0
    """Its place in the data, from 1."""
    todo: list[str] = field(default_factory=list)
    """The classifiers that it has no label for."""
    decision: Decision | None = None
    error: Exception | None = None
    """Why it has no decision, if that lies with this item."""
    held: dict[str, Given] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Act:
    """One press of a key, as undo needs it. Without a label, it was a skip."""

    card: Card
    classifiers: list[str]
    label: str | None
    explanation: str
    in_store: bool


class Desk:
    """Call `open`, and keep `work` running. `on_change` is called when that has changed something."""

    def __init__(self, cyclotron: Cyclotron, items: Iterable[Item], everything: bool = False) -> None:
        self.cyclotron, self._everything = cyclotron, everything
        self._coordinator, self._source = cyclotron.connection.coordinator, enumerate(items, 1)
        self.queue: deque[Card] = deque()
        self.held: list[Card] = []
        self.acts: list[Act] = []
        self.not_selected = 0
        """Items that the review program did not ask about."""
        self.outage: Exception | None = None
        """Why no item can be decided for now."""
        self.on_change: Callable[[], object] = lambda: None
        self._unseen: deque[Card] = deque()
        self._skipped_before: deque[Card] = deque()
        self._lock, self._wake = asyncio.Lock(), asyncio.Event()
        self._retry_at, self._patience = 0.0, FIRST_RETRY_SECONDS

    @property
    def card(self) -> Card | None:
        return self.queue[0] if self.queue else None

    @property
    def labels(self) -> int:
        """How many were given at this sitting."""
        return sum(act.label is not None for act in self.acts)

    async def open(self) -> None:
        held = await self._coordinator.read(_read_held)
        names = {classifier.id: classifier.labels for classifier in self.cyclotron.definition.classifiers}
        for item, given in held:
            self.held.append(card := Card(item, held=given))
            if strays := [name for name, each in given.items() if each.label not in names.get(name, ())]:
                card.error = RequestRejected(f"the config no longer has its label for {strays[0]!r}")
        await self._fill()

    async def give(self, label: str | None, explanation: str = "", whole_item: bool = False) -> None:
        """Label the current item for its first open classifier, or with None skip. On return, it is on disk."""
        async with self._lock:
            card = self.queue[0]
            names = card.todo[:] if whole_item else card.todo[:1]
            if card.decision:
                await self.cyclotron.review(card.decision.decision_id, dict.fromkeys(names, label), explanation or None)
            elif label is not None:
                given = validate(Given, {"label": label, "explanation": explanation}, "review")
                await self._hold(card, card.held | {names[0]: given})
            self.acts.append(Act(card, names, label, explanation, card.decision is not None or label is not None))
            del card.todo[: len(names)]
            if not card.todo:
                self.queue.popleft()
                await self._fill()

    async def undo(self) -> Act | None:
        """Take back the last label or skip of this sitting, and return to its item."""
        async with self._lock:
            if not self.acts:
                return None
            act, card = self.acts[-1], self.acts[-1].card
            for name in act.classifiers if act.in_store else ():
                if name in card.held:
                    await self._hold(card, {other: given for other, given in card.held.items() if other != name})
                elif card.decision:
                    await self.cyclotron.undo_review(card.decision.decision_id, classifier=name, wait=False)
            if not card.todo:
                self.queue.appendleft(card)
            card.todo[:0] = self.acts.pop().classifiers
            self._wake.set()
            return act

    def retry(self) -> None:
        """Try now to decide what could not be. An attempt that may have been billed still needs `retry_failed`."""
        for card in (*self.queue, *self.held):
            card.error = None
        self._retry_at = 0
        self._wake.set()

    async def work(self) -> None:
        while True:
            self._wake.clear()
            held = islice((card for card in self.held if not card.error), _HELD_BATCH)
            cards = list(dict.fromkeys([*held, *(c for c in self.queue if not c.decision and not c.error)]))
            if cards and (wait := self._retry_at - time.monotonic()) <= 0:
                try:
                    await self._decide(cards)
                    self.outage, self._patience = None, FIRST_RETRY_SECONDS
                except CyclotronError as error:
                    self.outage, self._retry_at = error, time.monotonic() + self._patience
                    self._patience = min(2 * self._patience, LAST_RETRY_SECONDS)
                self.on_change()
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(wait if cards else None):
                    await self._wake.wait()

    async def _decide(self, cards: Sequence[Card]) -> None:
        cards, decided = [c for c in cards if not c.decision], [c for c in cards if c.decision]
        outcomes = await self.cyclotron.decide_many([card.item for card in cards], return_exceptions=True)
        outage = None
        async with self._lock:
            for card, outcome in zip(cards, outcomes, strict=True):
                if isinstance(outcome, RequestRejected | AttemptFailed):
                    card.error = outcome
                elif isinstance(outcome, Exception):
                    outage = outcome
                else:
                    card.decision = outcome
                    decided.append(card)
                    # What is on the screen stays there.
                    if not (outcome.review.selected or self._everything) and card in islice(self.queue, 1, None):
                        self.queue.remove(card)
                        self.not_selected += 1
            for card in decided:
                await self._record_held(card)
            await self._fill()
        if outage:
            raise outage

    async def _record_held(self, card: Card) -> None:
        assert card.decision
        if not card.held:
            return
        try:
            for name, given in card.held.items():
                await self.cyclotron.review(
                    card.decision.decision_id, {name: given.label}, given.explanation, review_id=given.review_id
                )
        except InvalidInput as error:
            card.error = error
        else:
            await self._hold(card, {})

    async def _hold(self, card: Card, labels: dict[str, Given]) -> None:
        cards = {each: each.held for each in self.held} | {card: labels}
        kept = _Held(items=[(each.item, given) for each, given in cards.items() if given])
        private = _Held.model_validate(redacted(kept.model_dump(), self.cyclotron.connection.secrets))
        await self._coordinator.keep(HELD, private.model_dump_json())
        card.held, self.held = labels, [each for each, given in cards.items() if given]

    async def _fill(self) -> None:
        """Items that were skipped at an earlier sitting come after all the others."""
        while len(self.queue) < AHEAD:
            if self._unseen:
                self.queue.append(self._unseen.popleft())
            elif page := list(islice(self._source, _PAGE)):
                await self._sort(page)
            elif self._skipped_before:
                self.queue.append(self._skipped_before.popleft())
            else:
                break
        self._wake.set()

    async def _sort(self, page: Sequence[tuple[int, Item]]) -> None:
        connection = self.cyclotron.connection
        pasts = await self._coordinator.read(_pasts, [item.id for _, item in page])
        held = {connection.entry(card.item)[:3]: card for card in self.held}
        for number, given in page:
            entry = connection.entry(item := Item.model_construct(**{n: getattr(given, n) for n in Item.model_fields}))
            selected, labels = pasts.get((entry.id, entry.key), (True, {}))
            card = held.get(entry[:3]) or Card(item)
            names = [classifier.id for classifier in connection.definition.classifiers]
            card.number, card.todo = number, [n for n in names if labels.get(n) is None and n not in card.held]
            if card.todo and not (selected or self._everything):
                self.not_selected += 1
            elif card.todo:
                (self._skipped_before if labels.keys() >= {*card.todo} else self._unseen).append(card)


async def _read_held(store: Store) -> list[tuple[Item, dict[str, Given]]]:
    """Without any that a crash left there after they were recorded."""
    held = [
        (item, {name: each for name, each in given.items() if not await store.command(each.review_id)})
        for item, given in _Held.model_validate_json(await store.saved(HELD) or "{}").items
    ]
    return [(item, given) for item, given in held if given]


async def _pasts(store: Store, item_ids: Sequence[str]) -> dict[tuple[str, str], tuple[bool, dict[str, str | None]]]:
    """By id and content: whether an item's review was ever asked for, and its labels, with None for a skip."""
    return {
        identity: (any(each.event["decision"]["review"]["selected"] for each in history.decisions), history.given)
        for identity, history in (await read_histories(store, item_ids)).items()
    }

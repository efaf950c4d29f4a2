"""Live decisions. Answers are fetched outside the transaction, so a slow provider holds up nobody else."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..domain.budget import Terms
from ..domain.items import text_of
from ..store.history import History, Identity, read_histories
from ..store.store import StoredDecision
from ..store.transaction import Transaction
from .answering import Answering, Inquiry, inquire
from .books import Books
from .entries import Entry
from .lane import LIVE
from .recording import Answered, Recording

Outcome = dict[str, Any] | Exception


class Past(NamedTuple):
    """An item's latest decision, and the classifiers that have a label for its present content."""

    latest: StoredDecision | None
    labelled: set[str]


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


async def inquire_about(
    books: Books, entries: Sequence[Entry], now: str, terms: Terms, priority: int, ride: bool, position: int
) -> list[Inquiry]:
    """`position` is where the first entry is expected to be decided."""
    numbers = await books.store.item_numbers([entry.key for entry in entries])
    model = books.checkpoint.model
    known = await books.store.answers(list(numbers.values()), model)
    plan, riders = books.plan, books.riders if ride else None
    return [
        inquire(
            plan,
            riders if riders and books.partition(entry.text_key, position + index) != "holdout" else None,
            (entry.state, entry.state_key, entry.text_key, entry.arrived_at or now),
            known.get(numbers.get(entry.key, 0)),
            model,
            terms,
            priority,
        )
        for index, entry in enumerate(entries)
    ]


class Deciding:
    def __init__(self, books: Books, answering: Answering, recording: Recording) -> None:
        self._books, self._answering, self._recording = books, answering, recording

    async def decide(self, entries: Sequence[Entry], terms: Terms) -> list[Outcome]:
        """For each entry its decision, or the error that kept it from having one."""
        outcomes: dict[Identity, Outcome] = {}
        now = timestamp()
        # A round leaves an item over only if the version or the model changed while it was being answered.
        while left := list({e.identity: e for e in entries if e.identity not in outcomes}.values()):
            await self._round(left, now, terms, outcomes)
        return [outcomes[entry.identity] for entry in entries]

    async def _round(self, entries: list[Entry], now: str, terms: Terms, outcomes: dict[Identity, Outcome]) -> None:
        books = self._books
        async with books.transaction():
            seen = books.checkpoint.events
            pasts = await self._pasts(entries, terms, outcomes)
        if not (entries := [entry for entry in entries if entry.identity not in outcomes]):
            return
        clock = datetime.fromisoformat(now).timestamp()
        ride = any(state.reviews_everything(clock) for state in books.reviews.values())
        inquiries = await inquire_about(books, entries, now, terms, LIVE, ride, books.checkpoint.position)
        await self._answering.get(inquiries)
        outcomes |= {e.identity: i.error for e, i in zip(entries, inquiries, strict=True) if i.error}
        if not (answered := [(e, i) for e, i in zip(entries, inquiries, strict=True) if not i.error]):
            return
        if (first := answered[0][1]).result()[0] != books.checkpoint.model:
            await self._recording.follow_model(first)
        # A lone decision would spend more on two calls to the cache than it is likely to save.
        texts = [text_of(entry.state) for entry, _ in answered]
        embeddings = await self._answering.embed(texts, cached=len(texts) > 1)
        async with books.transaction() as transaction:
            if books.checkpoint.events != seen:
                pasts = await self._pasts([entry for entry, _ in answered], terms, outcomes)
            ready = {
                index: Answered(entry, entry.arrived_at or now, answers)
                for index, (entry, inquiry) in enumerate(answered)
                for model, answers in [inquiry.result()]
                if entry.identity not in outcomes and inquiry.plan is books.plan and model == books.checkpoint.model
            }
            if ready:
                kept = None if embeddings is None else embeddings[list(ready)]
                await self._recording.score(transaction, list(ready.values()), kept)
            for item in ready.values():
                outcomes[item.entry.identity] = self._record(transaction, item, pasts[item.entry.identity])

    def _record(self, transaction: Transaction, item: Answered, past: Past) -> dict[str, Any]:
        if (latest := past.latest) and latest.awaiting:
            transaction.set_awaiting(latest.position, latest.awaiting.split(), ())
        unlabelled = [name for name in item.results if name not in past.labelled]
        routed = self._recording.route(transaction, item) if unlabelled else (False, None, 0.0, "Already reviewed.")
        return self._recording.decision(transaction, item, routed, unlabelled if routed[0] else ())[0]

    async def _pasts(
        self, entries: Sequence[Entry], terms: Terms, outcomes: dict[Identity, Outcome]
    ) -> dict[Identity, Past]:
        """Also enters into `outcomes` the decisions that still stand: those unreviewed, and of today's versions."""
        books = self._books
        histories = await read_histories(books.store, [entry.id for entry in entries])
        versions = {name: portfolio.active.number for name, portfolio in books.portfolios.items()}
        newest = {d.item_id: d for d in sorted(history.decisions[-1] for history in histories.values())}
        pasts = {}
        for entry in entries:
            latest, labels = newest.get(entry.id), histories.get(entry.identity, History()).labels
            labelled = {label.classifier for label in labels if label.label is not None}
            pasts[entry.identity] = Past(latest, labelled)
            if latest and latest.item_key == entry.key and terms.cache != "refresh":
                decision = latest.event["decision"]
                current = {name: result["version"] for name, result in decision["results"].items()} == versions
                closed = {label.classifier for label in labels if label.position == latest.position}
                if current and not (closed and closed | labelled >= versions.keys()):
                    outcomes[entry.identity] = decision
        return pasts

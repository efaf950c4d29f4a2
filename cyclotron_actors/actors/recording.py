"""Turns answers into results, and writes decisions and labels. Live calls and replays share it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.decisions import ReviewReason
from ..domain.events import ModelChanged, ReviewRateChanged
from ..domain.items import Partition, text_of
from ..domain.questions import Answer
from ..domain.record import draw
from ..learning.review import route
from ..store.store import NEW_LABELS, StoredLabel
from ..store.transaction import Transaction
from .answering import Inquiry
from .books import Books
from .entries import Entry
from .rows import label_of
from .wheel import Transition
from .wheels import Wheels

Route = tuple[bool, ReviewReason | None, float, str]
GIVEN = "given:"
"""Begins the review id of a label that a replay revealed unasked. The review program earns nothing from those."""


@dataclass(slots=True)
class Answered:
    """An item on its way from its answers to its decision."""

    entry: Entry
    arrived_at: str
    answers: dict[str, Answer]
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    raw: dict[str, Answer] = field(default_factory=dict)
    item: int = 0


class Recording:
    def __init__(self, books: Books, wheels: Wheels) -> None:
        self._books, self._wheels = books, wheels

    async def follow_model(self, inquiry: Inquiry) -> None:
        """Take note if an inquiry was answered by a model version that was not known when it was made."""
        model = inquiry.result()[0]
        async with self._books.transaction() as transaction:
            before = self._books.checkpoint.model
            if model in (before, inquiry.model):
                return
            self._books.checkpoint.model = model
            if before:
                transaction.log(ModelChanged(before=before, after=model))
                forget: list[Transition] = [("forget_answers", (f"the model changed from {before} to {model}",))]
                await self._wheels.apply(transaction, dict.fromkeys(self._books.portfolios, forget))

    async def score(
        self, transaction: Transaction, batch: Sequence[Answered], embeddings: NDArray[np.float16] | None
    ) -> None:
        """Give each item its results, and its row in the store."""
        books = self._books
        groups = dict(zip(books.portfolios, books.plan.groups, strict=True))
        for_heads = {
            name: [[item.answers[key] for key in keys] for item in batch]
            for name, keys in groups.items()
            if books.portfolios[name].active.head
        }
        texts = [text_of(item.entry.state) for item in batch] if for_heads else []
        scored = await self._wheels.score(for_heads, texts, embeddings) if for_heads else {}
        for classifier in books.definition.classifiers:
            name, labels = classifier.id, classifier.labels
            version, main = books.portfolios[name].active.number, groups[name][0]
            for index, item in enumerate(batch):
                answer = item.answers[main]
                if name in scored:
                    item.raw[name] = answer
                    item.results[name] = _result(labels, scored[name][0][index], scored[name][1][index], version)
                elif isinstance(answer, int):
                    item.results[name] = _result(labels, None, answer, version)
                else:
                    item.results[name] = _result(labels, answer, answer.index(max(answer)), version)
        numbers = await books.store.item_numbers([item.entry.key for item in batch])
        transaction.begun = True
        for index, item in enumerate(batch):
            if (key := item.entry.key) not in numbers:
                books.checkpoint.items = numbers[key] = books.checkpoint.items + 1
                embedding = None if embeddings is None else embeddings[index].tobytes()
                transaction.rows["items"].append((numbers[key], key, item.entry.content, embedding))
            item.item = numbers[key]

    def route(self, transaction: Transaction, item: Answered) -> Route:
        """Ask the review program, which also counts the decision."""
        books = self._books
        chance = draw("review", books.definition.seed, books.checkpoint.position, item.entry.key)
        confidences = [result["confidence"] for result in item.results.values()]
        return route(list(books.reviews.values()), confidences, chance, transaction.now)

    def decision(
        self, transaction: Transaction, item: Answered, routed: Route, awaiting: Sequence[str], row: int | None = None
    ) -> tuple[dict[str, Any], Partition]:
        checkpoint, entry = self._books.checkpoint, item.entry
        position = checkpoint.position
        checkpoint.position += 1
        partition = self._books.assign_partition(entry.text_key, position)
        decision = {
            # The number finds it, and the rest keeps another store's id from naming another item here.
            "decision_id": f"{position + 1}-{entry.key[:8]}",
            "item_id": entry.id,
            "results": item.results,
            "review": {"selected": routed[0], "reason": routed[1], "propensity": routed[2], "detail": routed[3]},
        }
        body = {"decision": decision, "partition": partition, "raw": item.raw, "row": row}
        event = transaction.log_plain("decision", body)
        transaction.keep_answers(item.item, position, checkpoint.model, item.answers)
        for name in awaiting:
            checkpoint.awaiting[name] = checkpoint.awaiting.get(name, 0) + 1
        transaction.rows["decisions"].append(
            (
                position,
                event,
                entry.id,
                item.item,
                entry.text_key,
                partition,
                item.arrived_at,
                " ".join(awaiting) or None,
            )
        )
        return decision, partition

    def label(self, transaction: Transaction, label: StoredLabel) -> None:
        """`label.seq` must be the next one."""
        self._books.checkpoint.labels = label.seq
        transaction.rows[NEW_LABELS].append(label)
        self.count(transaction, label, retract=False)

    def count(self, transaction: Transaction, label: StoredLabel, retract: bool) -> None:
        if label.propensity and label.label is not None and not label.review_id.startswith(GIVEN):
            state = self._books.reviews[label.classifier]
            tell = state.retract if retract else state.record
            if change := tell(label.confidence, label.label == label.predicted, label.propensity, label.version):
                transaction.log(ReviewRateChanged(classifier=label.classifier, summary=change))

    def observations(self, labels: Sequence[tuple[int, StoredLabel]]) -> Mapping[str, list[Transition]]:
        """What the wheels are told of new labels, each with the position at which it came. Holdout only measures."""
        definition = self._books.definition
        classifiers = {classifier.id: classifier for classifier in definition.classifiers}
        seen: dict[str, list[object]] = {}
        for position, label in labels if definition.learning.enabled else ():
            if label.label is not None and label.partition != "holdout":
                seen.setdefault(label.classifier, []).append((position, label_of(classifiers[label.classifier], label)))
        return {name: [("observe", (observed,))] for name, observed in seen.items()}


def _result(labels: Sequence[str], probabilities: list[float] | None, chosen: int, version: int) -> dict[str, Any]:
    return {
        "label": labels[chosen],
        "confidence": probabilities and probabilities[chosen],
        "probabilities": probabilities and dict(zip(labels, probabilities, strict=True)),
        "version": version,
    }

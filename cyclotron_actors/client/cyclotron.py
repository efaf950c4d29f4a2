"""`Cyclotron`: the handle that an application holds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack
from uuid import uuid4

from ..actors.batcher import Batcher
from ..actors.entries import Entry
from ..actors.replaying import Stream
from ..domain.budget import Terms
from ..domain.decisions import Decision, Review
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput, Paused
from ..domain.items import Item, LabeledItem
from ..domain.validation import validate
from ..store.history import read_histories
from ..store.snapshot import restore_snapshot
from .blocking import Opening
from .connection import Connection, with_cache_options
from .editions import Editions
from .learning import Learning
from .lease import Lease, holding
from .records import Records
from .secrets import redacted
from .streaming import CHUNK, stream_items

if TYPE_CHECKING:
    from ..optimizer.transports import Transport
    from ..providers.user import BatchedDecisionModel
    from .workspace import OpenOptions

ItemLike = Item | Mapping[str, Any]


class Cyclotron(Records, Editions, Learning):
    """When a call returns, what it did is on disk. All calls may run concurrently."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._batchers: dict[Terms, Batcher[Entry, dict[str, Any]]] = {}

    @staticmethod
    def open(
        directory: str | os.PathLike[str],
        definition: CyclotronDefinition,
        model: BatchedDecisionModel | None = None,
        optimizer: Transport | None = None,
        **options: Unpack[OpenOptions],
    ) -> Opening[Cyclotron]:
        """Open or create the store in `directory`, for `async with`, or for `with` to get blocking methods.

        `model` and `optimizer` take the place of the config's provider and transport, and are copied to the actors.
        """
        from .workspace import open_alone

        return Opening(lambda: open_alone(Path(directory), definition, model, optimizer, options))

    @staticmethod
    def restore(path: str | os.PathLike[str], directory: str | os.PathLike[str], *, lease: Lease | None = None) -> None:
        """Unpack a snapshot into a folder that holds no store."""
        with holding(lease, Path(directory)):
            restore_snapshot(Path(path), Path(directory))

    async def decide(
        self,
        item: ItemLike,
        *,
        cache_only: bool | None = None,
        refresh: bool | None = None,
        retry_failed: bool | None = None,
    ) -> Decision:
        """An unchanged item keeps its decision until that is reviewed or a new version serves, or with `refresh`."""
        terms = with_cache_options(self.connection.terms, cache_only, refresh, retry_failed)
        if terms not in self._batchers:
            self._batchers[terms] = Batcher(lambda entries: self._coordinator.decide(entries, terms))
        return Decision.model_validate(await self._batchers[terms](self.connection.entry(item)))

    async def decide_many(
        self,
        items: Iterable[ItemLike],
        *,
        cache_only: bool | None = None,
        refresh: bool | None = None,
        retry_failed: bool | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Decisions in the order of `items`. All items are checked before any is sent.

        A failure is raised, and the decisions made so far stay, so calling again pays only for the rest. With
        `return_exceptions`, a failed item has its error in place of a `Decision`.
        """
        terms = with_cache_options(self.connection.terms, cache_only, refresh, retry_failed)
        entries = [self.connection.entry(item) for item in items]
        results: list[Decision | Exception] = []
        for start in range(0, len(entries), CHUNK):
            for outcome in await self._coordinator.decide(entries[start : start + CHUNK], terms):
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                results.append(outcome if isinstance(outcome, Exception) else Decision.model_validate(outcome))
        return results

    async def review(
        self,
        decision_id: str,
        label: str | Mapping[str, str | None] | None,
        explanation: str | Mapping[str, str] | None = None,
        *,
        classifier: str | None = None,
        review_id: str | None = None,
        reviewer: str | None = None,
        expected_review_id: str | Mapping[str, str] | None = None,
    ) -> Review:
        """Record a label, or several as a mapping from classifier id. A later label is a correction.

        None closes the decision without teaching. A review sent again with the same `review_id` is recorded once.
        With `expected_review_id`, a correction raises `Conflict` if the label has changed since that review,
        and an empty explanation removes the saved one.
        """
        definition = self.definition
        if not isinstance(label, Mapping):
            closing_all = label is None and classifier is None
            named = definition.classifiers if closing_all else [definition.classifier(classifier)]
            label = {each.id: label for each in named}
        if not label:
            raise InvalidInput("a review needs a label for at least one classifier, or None to close the decision")
        labels = {definition.classifier(name).id: given for name, given in label.items()}
        labels |= {n: definition.classifier(n).label_named(given) for n, given in labels.items() if given is not None}
        expected, given = _by_classifier(expected_review_id, labels), _by_classifier(explanation, labels)
        explanations = {name: text for name, text in given.items() if text or (text == "" and name in expected)}
        fields = {"review_id": review_id or uuid4().hex, "decision_id": decision_id, "labels": labels}
        private = redacted({"explanations": explanations, "reviewer": reviewer}, self.connection.secrets)
        review = validate(Review, fields | private, "review")
        return await self._coordinator.review(review, expected)

    async def undo_review(
        self, decision_id: str, *, classifier: str | None = None, request_id: str | None = None, wait: bool = True
    ) -> tuple[str, ...]:
        """Retract the item's labels, or one classifier's, and open the decision again. Returns the classifiers.

        Without `wait`, it returns before the head has been fitted again.
        """
        name = classifier and self.definition.classifier(classifier).id
        return await self._coordinator.undo_review(request_id or uuid4().hex, decision_id, name, wait)

    async def set_review_rate(
        self,
        rate: float | None,
        *,
        set_by: str,
        expires_at: datetime | None = None,
        classifier: str | None = None,
        request_id: str | None = None,
    ) -> None:
        """Set the share of confident decisions that is reviewed, or with None hand it back to the program."""
        if rate is not None and not 0 <= rate <= 1:
            raise InvalidInput(f"a review rate is a share from 0 to 1, not {rate}")
        named = [self.definition.classifier(classifier)] if classifier else self.definition.classifiers
        expiry = expires_at.timestamp() if expires_at else None
        await self._coordinator.set_review_rate(
            request_id or uuid4().hex, [each.id for each in named], rate, set_by, expiry
        )

    async def replay(self, labels: Iterable[LabeledItem | Mapping[str, Any]]) -> int:
        """Learn from labels that you already have: each item is decided, and then its labels are revealed.

        Labels that the store has already are passed over, so after a pause the same call pays only for the rest.
        Returns how many items the provider rejected for good.
        """
        items = [each if isinstance(each, LabeledItem) else validate(LabeledItem, each, "labels") for each in labels]
        for name in {name for item in items for name in item.labels}:
            self.definition.classifier(name)
        entries = [self.connection.entry(item, "") for item in items]
        known = await self._coordinator.read(read_histories, [entry.id for entry in entries])
        new = [item for item, entry in zip(items, entries, strict=True) if entry.identity not in known]
        failed = 0
        async for progress in stream_items(
            self.connection, Stream(uuid4().hex, len(new), "all", self.connection.terms), lambda: new
        ):
            failed = progress.failed
            if progress.error:
                raise progress.error
        for item, entry in zip(items, entries, strict=True):
            if entry.identity in known and not entry.labels.items() <= known[entry.identity].given.items():
                explanations = {name: text for name, text in item.explanations.items() if name in entry.labels}
                await self.review((await self.decide(item)).decision_id, entry.labels, explanations)
        if stopped := [error for error in await self._coordinator.settle() if not isinstance(error, Paused)]:
            raise stopped[0]
        return failed


def _by_classifier(given: str | Mapping[str, str] | None, labels: Mapping[str, object]) -> dict[str, str]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(labels, given)
    if strays := given.keys() - labels.keys():
        raise InvalidInput(f"this review gives no label for {', '.join(sorted(strays))}, so it can say nothing of it")
    return dict(given)

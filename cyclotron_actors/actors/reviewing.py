"""Reviews, corrections and undoing. Each is a command with an id, so that sending it twice does it once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..domain.decisions import Review
from ..domain.errors import Conflict, InvalidInput
from ..domain.events import Reviewed, ReviewUndone
from ..domain.record import hash_json
from ..store.history import read_histories
from ..store.store import StoredDecision, StoredLabel
from ..store.transaction import Transaction
from .books import Books
from .recording import Recording
from .rows import rows_of
from .wheel import Transition
from .wheels import Wheels


async def done_before(books: Books, command_id: str, content: object) -> str | None:
    """The result of the command with this id, if it was already carried out."""
    if not (earlier := await books.store.command(command_id)):
        return None
    if earlier[0] != hash_json(content):
        raise Conflict(f"the id {command_id!r} was already used for something else; give each review its own")
    return earlier[1]


def mark_done(transaction: Transaction, command_id: str, content: object, result: str = "done") -> None:
    transaction.rows["commands"].append((command_id, hash_json(content), result))


class Reviewing:
    """An item has one active label per classifier, bound to the prediction that was first reviewed."""

    def __init__(self, books: Books, wheels: Wheels, recording: Recording) -> None:
        self._books, self._wheels, self._recording = books, wheels, recording

    async def review(self, review: Review, expected: Mapping[str, str] | None) -> Review:
        """`expected` gives, by classifier, the id of the review that the caller means to correct."""
        books = self._books
        content = [review.decision_id, sorted(review.labels.items()), sorted(review.explanations.items())]
        async with books.transaction() as transaction:
            if result := await done_before(books, review.review_id, content):
                return Review.model_validate_json(result)
            decision, history, labels = await self._find(review.decision_id)
            active = {label.classifier: label for label in labels}
            _check(review, decision, active, expected or {})
            transaction.begun = True
            added: list[StoredLabel] = []
            retired: list[StoredLabel] = []
            for name in review.labels:
                if label := self._label_for(review, name, decision, active.get(name)):
                    retired += [self._retire(transaction, old) for old in labels if old.classifier == name]
                    added.append(label._replace(seq=books.checkpoint.labels + 1))
                    self._recording.label(transaction, added[-1])
            for earlier in history:
                if earlier.awaiting:
                    before = earlier.awaiting.split()
                    transaction.set_awaiting(earlier.position, before, [c for c in before if c not in review.labels])
            selected_by = "cyclotron" if decision.event["decision"]["review"]["selected"] else "reviewer"
            corrects = tuple({label.classifier: None for label in retired if label.label is not None})
            review = review.model_copy(update={"selected_by": selected_by, "corrects": corrects})
            transaction.log(Reviewed(review=review))
            mark_done(transaction, review.review_id, content, review.model_dump_json())
            transitions = await self._retractions(retired)
            for name, seen in self._recording.observations([(books.checkpoint.position, a) for a in added]).items():
                transitions.setdefault(name, []).extend(seen)
            if transitions:
                await self._wheels.apply(transaction, transitions)
        return review

    async def undo(self, command_id: str, decision_id: str, classifier: str | None) -> tuple[str, ...]:
        """Returns the classifiers whose labels were retracted."""
        books, content = self._books, ["undo", decision_id, classifier]
        async with books.transaction() as transaction:
            if result := await done_before(books, command_id, content):
                return tuple(result.split())
            decision, history, labels = await self._find(decision_id)
            labels = [label for label in labels if classifier in (None, label.classifier)]
            if not (names := tuple({label.classifier: None for label in labels})):
                raise InvalidInput(f"decision {decision_id!r} has no review to undo")
            transaction.log(ReviewUndone(decision_id=decision_id, classifiers=names))
            retired = [self._retire(transaction, label) for label in labels]
            if decision.event["decision"]["review"]["selected"]:
                # A decision from before a classifier was added cannot take all of the item's labels again.
                whole = decision.event["decision"]["results"].keys() >= books.reviews.keys()
                reopened = decision if whole else history[-1]
                before = (reopened.awaiting or "").split()
                transaction.set_awaiting(reopened.position, before, list(dict.fromkeys([*before, *names])))
            mark_done(transaction, command_id, content, " ".join(names))
            await self._wheels.apply(transaction, await self._retractions(retired))
        return names

    async def _find(self, decision_id: str) -> tuple[StoredDecision, list[StoredDecision], list[StoredLabel]]:
        """The decision, all decisions of the same item and content, and their active labels."""
        store = self._books.store
        decision = await store.decision(decision_id)
        history = (await read_histories(store, [decision.item_id]))[decision.identity]
        labels = [label for label in history.labels if label.classifier in self._books.reviews]
        return decision, history.decisions, labels

    def _label_for(
        self, review: Review, name: str, decision: StoredDecision, old: StoredLabel | None
    ) -> StoredLabel | None:
        """None if the review changes nothing for this classifier."""
        label, explanation = review.labels[name], review.explanations.get(name)
        if old and old.label is not None:
            # Closing a later decision of a labelled item is no reason to lose its label.
            skipped = label is None and old.position != decision.position
            if skipped or (label == old.label and explanation in (None, old.explanation or "")):
                return None
            return old._replace(label=label, explanation=explanation or None, review_id=review.review_id)
        result, routing = decision.event["decision"]["results"][name], decision.event["decision"]["review"]
        predicted = (result["label"], result["confidence"], result["version"])
        propensity = routing["propensity"] if routing["selected"] else None
        return StoredLabel(
            name, 0, decision.position, label, *predicted, decision.partition, propensity, explanation, review.review_id
        )

    def _retire(self, transaction: Transaction, label: StoredLabel) -> StoredLabel:
        transaction.retire_label(label.classifier, label.seq)
        self._recording.count(transaction, label, retract=True)
        return label

    async def _retractions(self, retired: Sequence[StoredLabel]) -> dict[str, list[Transition]]:
        known = {classifier.id: classifier.labels for classifier in self._books.definition.classifiers}
        learned = [old for old in retired if old.partition != "holdout" and old.label in known[old.classifier]]
        rows = await rows_of(self._books, learned) if learned else []
        pairs = list(zip(learned, rows, strict=True))
        names = {old.classifier for old in learned}
        return {name: [("retract", ([row for old, row in pairs if old.classifier == name],))] for name in names}


def _check(
    review: Review, decision: StoredDecision, active: Mapping[str, StoredLabel], expected: Mapping[str, str]
) -> None:
    for name in review.labels:
        if name not in decision.event["decision"]["results"]:
            raise InvalidInput(f"decision {review.decision_id!r} is older than {name!r}; decide the item again")
        current = active[name].review_id if name in active else None
        if expected.get(name, current) != current:
            raise Conflict(f"the label for {name!r} has changed since review {expected[name]!r}; read it again")

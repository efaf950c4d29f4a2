"""Stored items and labels, as today's definition shows them to the model and to learning."""

from __future__ import annotations

from collections.abc import Sequence

from ..domain.definition import ClassifierDefinition
from ..domain.items import Item, Values
from ..domain.labels import Label, Row
from ..store.store import StoredLabel
from .books import Books


async def states_of(books: Books, items: Sequence[int]) -> dict[int, Values]:
    """What the model sees of each item. An item that has none of today's fields shows all that it has."""
    contents = await books.shared.contents(tuple(items)) if items else {}
    if not (fields := books.definition.fields):
        return contents
    state_of, item_of = books.definition.state_of, Item.model_construct
    return {
        item: state_of(item_of(id="", values=values)) if values.keys() & fields else values
        for item, values in contents.items()
    }


async def rows_of(books: Books, labels: Sequence[StoredLabel]) -> list[Row]:
    found = await books.shared.decisions_at(tuple(label.position for label in labels))
    decisions = {decision.position: decision for decision in found}
    states = await states_of(books, [decision.item for decision in found])
    classifiers = {classifier.id: classifier for classifier in books.definition.classifiers}
    return [
        Row(label_of(classifiers[label.classifier], label), decision.item_id, states[decision.item], decision.text_key)
        for label in labels
        for decision in [decisions[label.position]]
    ]


def label_of(classifier: ClassifierDefinition, stored: StoredLabel) -> Label:
    names = classifier.labels
    label = names.index(stored.label)
    # A label that an earlier edition predicted may be gone. All that is known then is that it was wrong.
    predicted = names.index(stored.predicted) if stored.predicted in names else (label + 1) % len(names)
    return Label(stored.seq, stored.position, label, predicted, *stored[5:10])

"""What has happened to an item. An id that comes back with other values is another item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .store import Store, StoredDecision, StoredLabel

Identity = tuple[str, str]
"""An item's id, and the key of its values."""


@dataclass(frozen=True, slots=True)
class History:
    """Oldest first. Only the labels and closures that are still active."""

    decisions: list[StoredDecision] = field(default_factory=list)
    labels: list[StoredLabel] = field(default_factory=list)

    @property
    def newest(self) -> dict[str, StoredLabel]:
        """By classifier."""
        return {label.classifier: label for label in self.labels}

    @property
    def given(self) -> dict[str, str | None]:
        """By classifier, with None where the decision was closed without a label."""
        return {label.classifier: label.label for label in self.labels}


async def read_histories(store: Store, item_ids: Sequence[str]) -> dict[Identity, History]:
    """Of the items with these ids that have been decided."""
    histories: dict[Identity, History] = {}
    by_position = {}
    for decision in await store.decisions_of(item_ids):
        history = by_position[decision.position] = histories.setdefault(decision.identity, History())
        history.decisions.append(decision)
    for label in await store.labels_at(list(by_position)):
        by_position[label.position].labels.append(label)
    return histories

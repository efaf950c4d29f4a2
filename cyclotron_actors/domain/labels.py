"""A label as learning sees it."""

from __future__ import annotations

from typing import NamedTuple

from .items import Partition, Values


class Label(NamedTuple):
    """One person's label for one classifier, with the prediction that was made before it."""

    seq: int
    """The order in which labels arrived, over all classifiers. A correction is a new label."""
    position: int
    """The position of the decision that it reviews, from 0."""
    label: int
    """An index into the classifier's labels, as is `predicted`."""
    predicted: int
    confidence: float | None
    version: int
    partition: Partition
    propensity: float | None
    """None where a reviewer chose the item: such a label trains and is never evidence."""
    explanation: str | None


class Row(NamedTuple):
    """A label with its item."""

    label: Label
    item_id: str
    state: Values
    """What the model sees of the item."""
    text_key: str

"""How well predictions matched labels. A figure that is undefined is None, never zero."""

from __future__ import annotations

from .record import Record

Interval = tuple[float, float]
"""A 95% Wilson interval. Under unequal weights it is as wide as the effective sample size makes it."""


class ClassMetrics(Record):
    """One label against the rest."""

    support: int
    """How many items truly have this label."""
    precision: float | None
    precision_interval: Interval | None
    recall: float | None
    recall_interval: Interval | None
    f1: float | None


class ReliabilityBin(Record):
    """The predictions whose confidence lies in one tenth of the range."""

    bin: float
    """The lower edge."""
    count: int
    confidence: float | None
    accuracy: float | None


class Metrics(Record):
    """Counts are of items; shares are weighted. Classes are in the order of the classifier's labels."""

    count: int
    accuracy: float | None
    accuracy_interval: Interval | None
    per_class: tuple[ClassMetrics, ...]
    precision: float | None
    """Of the positive labels against the rest, or else the mean over classes. Likewise `recall` and `f1`."""
    recall: float | None
    f1: float | None
    macro_f1: float | None
    """The mean over the classes that were either true or predicted."""
    balanced_accuracy: float | None
    brier: float | None
    """The squared error summed over classes, from 0 to 2."""
    log_loss: float | None
    ece: float | None
    mean_confidence: float | None
    """Confidence is the probability of the predicted label."""
    curve: tuple[ReliabilityBin, ...]
    confusion: tuple[tuple[int, ...], ...]
    """Items by true label (rows) and predicted label (columns)."""

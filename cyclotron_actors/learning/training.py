"""What a head is fitted on, and when."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..domain.questions import Answer

MAX_ROWS = 3000
"""The most labels in one fit, whose cost is cubic in them. Given more, a fit uses the last ones."""
MIN_ROWS = 8
"""With fewer distinct labelled texts, the raw answer serves."""
MIN_ROWS_OF_ONE_CLASS = 50
"""A short run of one label is chance. A long one shows that the others are rare, which is worth learning."""
_AFTER_SURGE = 50
OBJECTIVES = ("accuracy", "f1", "macro_f1", "balanced_accuracy", "precision", "recall", "brier")


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """Labelled rows, oldest first. Classes are indices into the classifier's labels."""

    classes: int
    positive: tuple[int, ...]
    labels: Sequence[int]
    weights: Sequence[float]
    """One over each row's review propensity."""
    groups: Sequence[str]
    """Equal for duplicate texts, which are always held out together."""
    widths: Sequence[int]
    """The number of labels of each question, the main one first."""
    answers: Sequence[Sequence[Answer] | None]
    """None for a row that was not asked under this context. Its text still trains."""
    texts: Sequence[str] | None = None
    embeddings: NDArray[Any] | None = None
    descriptions: Sequence[str] | None = None
    """Each class's name and criterion, which count as one more example of it."""
    description_embeddings: NDArray[Any] | None = None
    objective: str = ""
    """One of `OBJECTIVES`. By default F1 on the positive labels, or accuracy where there are none."""
    seed: int = 0


def class_descriptions(labels: Sequence[str], criteria: Mapping[str, str]) -> list[str]:
    """The `descriptions` of a training set."""
    return [f"{label} {criteria.get(label, '')}".replace("_", " ").strip() for label in labels]


def next_refit(labels: int, surged_at: int | None = None) -> int:
    """The label count at which a refit is due, after one at `labels`. `surged_at` is where errors last surged.

    While heads gain from more rows, that is after a seventh more. Past `MAX_ROWS` a refit only follows change, so they
    thin out until each has all new rows, and come close together again after a surge.
    """
    wait = max(4, labels // 7) if labels < MAX_ROWS else min(labels // 3, MAX_ROWS)
    if surged_at is not None:
        wait = min(wait, max(_AFTER_SURGE, labels - surged_at))
    return max(MIN_ROWS, labels + wait)

"""The selection policy: whether one side's labels are better than the other's, by the metrics that a user chose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..domain.definition import ClassifierDefinition
from ..domain.optimizer_settings import Metric
from ..domain.record import Record
from .evidence import Evidence
from .metrics import Tally

_TIE = 1e-9


class Scored(NamedTuple):
    """One label, with the class that each side chose and each side's Brier score."""

    truth: int
    incumbent: int
    idea: int
    weight: float
    incumbent_brier: float
    idea_brier: float


class Comparison(Record):
    """Both sides' results on the same labels."""

    cells: tuple[tuple[int, int, int, int, float, float, float], ...] = ()
    """(truth, the two choices), then the count, the weight and the two weighted Brier scores."""

    def extended(self, scored: Iterable[Scored]) -> Self:
        cells = {cell[:3]: cell[3:] for cell in self.cells}
        for *classes, weight, incumbent_brier, idea_brier in scored:
            key = (int(classes[0]), int(classes[1]), int(classes[2]))
            count, total, incumbent, idea = cells.get(key, (0, 0.0, 0.0, 0.0))
            cells[key] = (count + 1, total + weight, incumbent + weight * incumbent_brier, idea + weight * idea_brier)
        return self.model_copy(update={"cells": tuple(key + sums for key, sums in cells.items())})


class Selection:
    """A classifier's policy, with its defaults filled in."""

    def __init__(self, classifier: ClassifierDefinition) -> None:
        self.policy = policy = classifier.selection
        self.labels = classifier.labels
        named = classifier.positive_labels if policy.positive_class is None else (policy.positive_class,)
        self.positive = () if policy.aggregation == "macro" else tuple(map(self.labels.index, named))
        self.primary: Metric = policy.primary or ("f1" if named else "accuracy")

    @property
    def objective(self) -> str:
        """What a head chooses its labels for."""
        if self.primary == "accuracy" and self.policy.evaluation_weighting == "equal_class":
            return "balanced_accuracy"
        return "macro_f1" if self.primary == "f1" and not self.positive else self.primary

    def blank_evidence(self, earlier_labels: Sequence[int]) -> Evidence:
        """What a trial starts with, so that it weighs the classes as the policy does."""
        if self.policy.evaluation_weighting == "natural":
            return Evidence()
        return Evidence.balanced(np.bincount(np.array(earlier_labels, np.intp), minlength=len(self.labels)))

    def scores(self, comparison: Comparison, metric: Metric) -> tuple[float, float]:
        """The incumbent's and the idea's. Higher is better, so Brier scores are negated. What is undefined is 0."""
        if not comparison.cells:
            return 0.0, 0.0
        truth, incumbent, idea, _, weights, *briers = map(np.array, zip(*comparison.cells, strict=True))
        equal = self.policy.evaluation_weighting == "equal_class"
        scale = 1 / np.bincount(truth, weights)[truth] if equal else np.ones(len(truth))

        def score(chosen: np.ndarray, brier: np.ndarray) -> float:
            if metric == "brier":
                return -float(scale @ brier / (scale @ weights))
            tally = Tally(len(self.labels), self.positive)
            tally.add(truth, chosen, None, scale * weights)
            return tally.figures()[metric] or 0.0

        return score(incumbent, briers[0]), score(idea, briers[1])

    def shortfall(self, comparison: Comparison, floor: int) -> str | None:
        """Why there are too few labels to judge by, if a class has fewer than `floor`."""
        counts = [0] * len(self.labels)
        for truth, _, _, count, *_ in comparison.cells:
            counts[truth] += count
        if min(counts) >= floor:
            return None
        return f"{self.labels[counts.index(min(counts))]!r} has {min(counts)} of the {floor} labels needed"

    def judge(self, comparison: Comparison) -> tuple[bool, str]:
        """Whether the idea is better, and why. A tie keeps the incumbent."""
        policy = self.policy
        before, after = self.scores(comparison, self.primary)
        reason, tie_broken = f"{self.primary} went from {abs(before):.3f} to {abs(after):.3f}", False
        if policy.secondary:
            was, now = self.scores(comparison, policy.secondary)
            reason += f" and {policy.secondary} from {abs(was):.3f} to {abs(now):.3f}"
            if policy.minimum_secondary is not None and now < policy.minimum_secondary - _TIE:
                return False, f"{reason}, below its floor of {policy.minimum_secondary:g}"
            if now < was - policy.max_secondary_regression - _TIE:
                return False, f"{reason}, more of a loss than is allowed"
            tie_broken = now > was + _TIE
        return after > before + _TIE or (after >= before - _TIE and tie_broken), reason

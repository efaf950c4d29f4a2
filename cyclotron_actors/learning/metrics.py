"""Weighted metrics, accumulated in constant memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..domain.metrics import ClassMetrics, Interval, Metrics, ReliabilityBin

BINS = 10
_Z = 1.959964
_SMALLEST_PROBABILITY = 1e-6  # Decisions are rounded to six decimals, so a zero means "less than this".


def wilson(share: float, n: float) -> Interval | None:
    """The 95% score interval of a share seen in `n` trials (Wilson, 1927), or None without trials."""
    if n <= 0:
        return None
    spread = _Z * _Z / n
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(max(share * (1 - share), 0) * spread + spread * spread / 4) / (1 + spread)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))


class Tally:
    """Adds up predictions against labels. Both are indices into the classifier's labels."""

    def __init__(self, classes: int, positive: Sequence[int] = ()) -> None:
        self.classes = classes
        self.positive = list(positive)
        self._confusion = np.zeros((3, classes, classes))  # Items, weights and squared weights.
        self._bins = np.zeros((4, BINS))  # Items, weights, weighted confidence and weighted hits.
        self._brier = self._log_loss = 0.0

    def add(
        self, truth: ArrayLike, predicted: ArrayLike, probabilities: ArrayLike | None, weights: ArrayLike | None = None
    ) -> None:
        """Count a batch. One without probabilities is left out of the figures that need them."""
        true, said = np.asarray(truth, np.intp), np.asarray(predicted, np.intp)
        weight = np.ones(len(true)) if weights is None else np.asarray(weights, np.float64)
        for table, amount in zip(self._confusion, (np.ones(len(true)), weight, weight * weight), strict=True):
            np.add.at(table, (true, said), amount)
        if probabilities is None or not len(true):
            return
        chances, rows = np.asarray(probabilities, np.float64), np.arange(len(true))
        confidence, of_truth = chances[rows, said], chances[rows, true]
        bins = np.minimum((confidence * BINS).astype(np.intp), BINS - 1)
        amounts = (None, weight, weight * confidence, weight * (true == said))
        self._bins += [np.bincount(bins, amount, BINS) for amount in amounts]
        self._brier += float(weight @ ((chances * chances).sum(axis=1) - 2 * of_truth + 1))
        self._log_loss -= float(weight @ np.log(np.maximum(of_truth, _SMALLEST_PROBABILITY)))

    def figures(self) -> dict[str, float | None]:
        """The single numbers of `report`, by name. Much cheaper where there are many classes."""
        table = self._confusion[1]
        hits, true, said = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
        _, weight, confidence, right = self._bins
        macro_f1, balanced_accuracy = _mean_share(2 * hits, true + said), _mean_share(hits, true)
        # A class that is there but never predicted counts as 0, or ignoring hard classes would raise the mean.
        precision = _share(float((hits[said > 0] / said[said > 0]).sum()), int(np.count_nonzero(true + said)))
        recall, f1 = balanced_accuracy, macro_f1
        if self.positive:
            found = table[np.ix_(self.positive, self.positive)].sum()
            present, claimed = true[self.positive].sum(), said[self.positive].sum()
            precision, recall, f1 = _share(found, claimed), _share(found, present), _share(2 * found, present + claimed)
        return {
            "accuracy": _share(hits.sum(), true.sum()),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "macro_f1": macro_f1,
            "balanced_accuracy": balanced_accuracy,
            "brier": _share(self._brier, weight.sum()),
            "log_loss": _share(self._log_loss, weight.sum()),
            "ece": _share(np.abs(confidence - right).sum(), weight.sum()),
            "mean_confidence": _share(confidence.sum(), weight.sum()),
        }

    def report(self) -> Metrics:
        items, table, squares = self._confusion
        return Metrics(
            count=int(items.sum()),
            accuracy_interval=_interval(table.trace(), table.sum(), squares.sum()),
            per_class=tuple(self._per_class()),
            curve=tuple(
                ReliabilityBin(
                    bin=index / BINS, count=int(count), confidence=_share(sure, weight), accuracy=_share(right, weight)
                )
                for index, (count, weight, sure, right) in enumerate(self._bins.T)
            ),
            confusion=items.astype(int).tolist(),
            **self.figures(),
        )

    def _per_class(self) -> Iterable[ClassMetrics]:
        support, true, true_squares = self._confusion.sum(axis=2)
        _, said, said_squares = self._confusion.sum(axis=1)
        for label, hits in enumerate(self._confusion[1].diagonal()):
            yield ClassMetrics(
                support=int(support[label]),
                precision=_share(hits, said[label]),
                precision_interval=_interval(hits, said[label], said_squares[label]),
                recall=_share(hits, true[label]),
                recall_interval=_interval(hits, true[label], true_squares[label]),
                f1=_share(2 * hits, true[label] + said[label]),
            )


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def _mean_share(parts: NDArray[np.float64], wholes: NDArray[np.float64]) -> float | None:
    defined = wholes > 0
    return _share((parts[defined] / wholes[defined]).sum(), defined.sum())


def _interval(part: float, whole: float, squares: float) -> Interval | None:
    """On Kish's effective sample size."""
    return wilson(float(part / whole), float(whole * whole / squares)) if whole > 0 else None

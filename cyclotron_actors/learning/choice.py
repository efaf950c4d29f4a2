"""From probabilities to a label. The objective moves the choice and leaves the probabilities calibrated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .blocks import Floats, Indices
from .metrics import Tally

_BETA = {"f1": 1.0, "precision": 0.5, "recall": 2.0}
"""Precision or recall alone is won by a useless rule, so each stands for the F-score that leans its way."""
_LOWEST_THRESHOLD = 0.05
_LEAST_LIFT = 1.15
"""Where nothing tells a class apart, the best F-score comes from calling every item positive, which helps nobody.
So the threshold stays at one half until it promises this many times that rule's score."""


@dataclass(frozen=True)
class Choice:
    """The label with the highest probability times gain, among those that the threshold leaves."""

    gains: Floats
    positive: Indices
    threshold: Floats
    """Empty, or the one probability that the positive labels must reach together."""

    def choose(self, probabilities: Floats) -> Indices:
        worth = probabilities * self.gains
        if self.threshold.size:
            is_positive = np.bincount(self.positive, minlength=len(self.gains)) > 0
            reached = probabilities[:, self.positive].sum(axis=1, keepdims=True) >= self.threshold
            worth = np.where(reached == is_positive, worth, -1)
        chosen: Indices = worth.argmax(axis=1)
        return chosen


def fit_choice(
    probabilities: Floats, labels: Indices, weights: Floats, positive: tuple[int, ...], objective: str
) -> tuple[Choice, str]:
    """The rule for an objective, from out-of-fold probabilities, and the name of its class weighting."""
    classes = probabilities.shape[1]
    positives, no_threshold = np.array(positive, np.intp), np.zeros(0)
    natural = Choice(np.ones(classes), positives, no_threshold)
    if objective in ("accuracy", "brier"):
        return natural, "natural"
    if positive and objective in _BETA:
        threshold = _threshold(probabilities[:, positives].sum(axis=1), weights, _BETA[objective])
        return Choice(natural.gains, positives, np.array([threshold])), "natural"

    def score(name: str) -> float:
        tally = Tally(classes)
        tally.add(labels, candidates[name].choose(probabilities), None, weights)
        return tally.figures()[objective] or 0.0

    sizes = np.bincount(labels, weights / weights.mean(), classes).astype(np.float64) + 1
    candidates = {
        "natural": natural,
        "halfway": Choice(sizes**-0.5, positives, no_threshold),
        "equal": Choice(1 / sizes, positives, no_threshold),
    }
    best = max(candidates, key=score)
    return candidates[best], best


def _threshold(chances: Floats, weights: Floats, beta: float) -> float:
    """The best threshold on calibrated probabilities is the best F-score over 1 + beta² (Lipton et al., 2014).

    That score is taken as the probabilities expect it, which is far steadier than counting a few positive labels.
    """
    order = np.argsort(-chances, kind="stable")
    found = (weights * chances)[order].cumsum()
    thresholds = found / (beta**2 * found[-1] + weights[order].cumsum())
    best = float(thresholds.max())
    return max(best, _LOWEST_THRESHOLD) if best > _LEAST_LIFT * thresholds[-1] else 0.5

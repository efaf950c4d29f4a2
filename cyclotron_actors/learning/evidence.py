"""The gate's test: does an idea have a lower Brier score than the incumbent, however that is recalibrated?

A gambler starts with 1, and on each label stakes a fixed part of it on the idea's gain. If the mean gain is not
positive, Ville's inequality bounds the chance of ever holding `threshold` by 1 / threshold. So the evidence may be
read after every label. One such game runs against each *rival*, a recalibration of the incumbent, and the idea must
be winning them all. docs/gate.md states the null hypothesis.

    threshold, budget = budget.spend()      # once, when a trial starts; keep both
    evidence = Evidence()                   # or Evidence.balanced(training_class_counts)
    evidence = evidence.extended(incumbent, idea, truth, propensities, threshold)   # as labels arrive
    if evidence.proven: budget = budget.rewarded()

After a correction, extend a fresh `Evidence` with the trial's labels in their order, at the same threshold.
"""

from __future__ import annotations

from math import exp, sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from ..domain.record import Record
from .blocks import Floats, softmax

POWERS = np.array([0, 1 / 16, 1 / 8, 1 / 4, 2**-1.5, 1 / 2, 2**-0.5, 1, 2**0.5, 2, 2**1.5, 4, 8, 16])
"""Inverse temperatures at which the incumbent is a rival."""
_MIMIC_POWERS = np.array([1 / 2, 2**-0.5, 1, 2**0.25, 2**0.5])
_RIVALS = 1 + len(POWERS) + len(_MIMIC_POWERS)
# Gains are small beside their bound of 2, so the best stake is nearly always the largest. The others are for
# heads that are often sure and wrong.
_STAKES, _STAKE_SHARES = np.array([0.99, 0.5, 0.15]) / 2, np.array([0.88, 0.08, 0.04])
_FLOOR_MEMORY = 64
_MAX_CLASS_WEIGHT = 20
_WORTHWHILE = 0.1
"""An idea is hopeless when it cannot be removing even this share of the incumbent's Brier score."""


class ErrorBudget(Record):
    """Shares one error rate among all the ideas that a classifier ever tries (the e-LOND rule).

    If no idea is better, the chance of any promotion at all is at most `alpha`. Otherwise `alpha` bounds the expected
    share of promotions that are false. Trials may overlap and use the same labels.
    """

    alpha: float = Field(default=0.05, gt=0, lt=1)
    trials: int = 0
    promotions: int = 0

    def spend(self) -> tuple[float, Self]:
        """The next trial's threshold, and what is left. An idea whose evidence restarts is a new trial."""
        # The shares 5 / ((t + 5)(t + 6)) sum to 1, and the labels needed grow only with a threshold's logarithm.
        share = 5 / ((self.trials + 5) * (self.trials + 6))
        return 1 / (self.alpha * share * (self.promotions + 1)), self.model_copy(update={"trials": self.trials + 1})

    def rewarded(self) -> Self:
        """After a promotion on evidence, which lowers later thresholds."""
        return self.model_copy(update={"promotions": self.promotions + 1})


class Evidence(Record):
    """One trial so far. Its size does not grow with the labels. Brier scores are summed over classes: 0 to 2."""

    class_weights: tuple[float, ...] | None = None
    count: int = 0
    """Labels that were evidence."""
    proven_at: int | None = None
    """The count at which the e-value first reached the threshold."""
    log_e_value: float = 0.0
    log_wealth: tuple[float, ...] = (0.0,) * (_RIVALS * len(_STAKES))
    moments: tuple[float, ...] = (0.0,) * (3 + 3 * _RIVALS)
    """Sums of w, w² and w·(the idea's Brier score), then by rival of w·gain, w²·gain and w²·gain²."""
    regression: tuple[float, ...] = ()
    """Sums for regressing the idea's logits on the incumbent's."""
    recent_propensities: tuple[tuple[int, float], ...] = ()
    """(count, propensity) of each recent label that no later one has matched or undercut."""

    @classmethod
    def balanced(cls, class_counts: ArrayLike) -> Self:
        """A trial in which every class matters equally, given counts from before it, such as the training labels'.

        No label weighs more than 20 times another, or a nearly absent class would stall the test.
        """
        counts = np.asarray(class_counts, dtype=float) + 1
        counts = np.maximum(counts, counts.max() / _MAX_CLASS_WEIGHT)
        return cls(class_weights=tuple((counts.min() / counts).tolist()))

    def extended(
        self,
        incumbent_probabilities: ArrayLike,
        idea_probabilities: ArrayLike,
        truth: ArrayLike,
        propensities: ArrayLike,
        threshold: float,
        floors: ArrayLike | None = None,
    ) -> Self:
        """The evidence after these labels too. It is the same however the labels are batched.

        The probabilities are (labels, classes), from frozen heads that saw none of these labels, and `truth` holds
        class indices. `propensities` (one, or one a label) were recorded before the labels; 0 marks a label that a
        reviewer chose to give, which is skipped. `floors` (likewise) is the lowest propensity that any item could
        have had at each decision, as from `ReviewState.floor`. It sizes the stakes. Without it the lowest propensity
        of the last 64 labels stands in, and the guarantee is approximate below full review.
        """
        truth = np.asarray(truth, dtype=np.intp)
        chances = np.broadcast_to(np.asarray(propensities, dtype=float), truth.shape)
        asked = chances > 0
        if not asked.any():
            return self
        incumbent, idea = (np.asarray(p, dtype=float)[asked] for p in (incumbent_probabilities, idea_probabilities))
        if incumbent.shape != idea.shape or not np.isfinite(incumbent + idea).all() or chances.max() > 1:
            raise ValueError("both sides need finite probabilities of the same shape, and propensities are at most 1")
        truth, chances = truth[asked], chances[asked]
        lowest, recent, surprises = self._lowest_recent(chances)
        if floors is not None:
            surprises = []
            lowest = np.minimum(np.broadcast_to(np.asarray(floors, dtype=float), asked.shape)[asked], chances)

        logits = logits_of(incumbent)
        mimic, regression = self._mimic(logits, logits_of(idea))
        rivals = [brier(incumbent, truth), *tempered_brier(logits, truth, POWERS)]
        own = brier(idea, truth)
        gains = np.column_stack([*rivals, *tempered_brier(mimic, truth, _MIMIC_POWERS)]) - own[:, None]
        weights = (1 if self.class_weights is None else np.array(self.class_weights)[truth]) / chances

        w = weights[:, None]
        # The floor keeps every loss within the gambler's means, and is the same whichever item comes.
        steps = np.log1p((lowest[:, None] * w * gains)[:, :, None] * _STAKES)
        wealth = _running(self.log_wealth, steps.reshape(len(truth), -1))
        for row in surprises:  # The opening stakes were too high, so what they won is given back.
            wealth[row + 1 :] = _running(np.minimum(wealth[row], 0), steps[row:].reshape(len(truth) - row, -1))[1:]
        games = np.logaddexp.reduce(wealth[1:].reshape(steps.shape) + np.log(_STAKE_SHARES), axis=2).min(axis=1)
        reached = np.flatnonzero(games >= np.log(threshold))
        moments = np.column_stack([w, w**2, weights * own, w * gains, w**2 * gains, (w * gains) ** 2])
        return self.model_copy(
            update={
                "count": self.count + len(truth),
                "proven_at": self.proven_at or (self.count + int(reached[0]) + 1 if reached.size else None),
                "log_e_value": float(games[-1]),
                "log_wealth": tuple(wealth[-1].tolist()),
                "moments": tuple(_running(self.moments, moments)[-1].tolist()),
                "regression": regression,
                "recent_propensities": recent,
            }
        )

    @property
    def proven(self) -> bool:
        """The e-value has reached the threshold. Later labels do not undo this."""
        return self.proven_at is not None

    @property
    def e_value(self) -> float:
        return exp(min(self.log_e_value, 700))

    @property
    def gain(self) -> float:
        """The mean fall in Brier score, from the best recalibration of the incumbent to the idea."""
        return self._toughest()[0]

    @property
    def interval(self) -> tuple[float, float]:
        """About 95% for `gain`. It describes: unlike the e-value, it makes no allowance for repeated looks."""
        gain, error = self._toughest()
        return max(gain - 1.96 * error, -2.0), min(gain + 1.96 * error, 2.0)

    @property
    def hopeless(self) -> bool:
        """A worthwhile gain looks ruled out, so the idea should give up its place. More labels can undo this."""
        if self.proven or not self.count:
            return False
        low, high = self.interval
        return low <= 0 and high < _WORTHWHILE * (self.moments[2] / self.moments[0] + self.gain)

    def _toughest(self) -> tuple[float, float]:
        """The mean gain over the rival that leaves the least, and its standard error."""
        if not self.count:
            return 0.0, 2.0
        weight, weight_squared = self.moments[:2]
        total, cross, square = min(zip(*(self.moments[3 + k * _RIVALS :][:_RIVALS] for k in range(3)), strict=True))
        gain = total / weight
        scatter = max(square - 2 * gain * cross + gain**2 * weight_squared, 0.0)
        # One imagined gain of 1, because the sides may differ only on items too rare to have come yet.
        return gain, sqrt(scatter + weight_squared / self.count) / weight

    def _mimic(self, incumbent: Floats, idea: Floats) -> tuple[Floats, tuple[float, ...]]:
        """The incumbent's logits, scaled and shifted by class to match the idea's on the earlier items.

        If the idea is only such a recalibration, this rival becomes the idea itself, and leaves it nothing to gain.
        """
        classes = incumbent.shape[1]
        rows = np.column_stack([(incumbent**2).sum(axis=1), (incumbent * idea).sum(axis=1), incumbent, idea])
        running = _running(self.regression or (0.0,) * rows.shape[1], rows)
        xx, xy, x, y = np.split(running[:-1], [1, 2, 2 + classes], axis=1)
        seen = np.maximum(self.count + np.arange(len(rows)), 1)[:, None]
        covariance = xy - (x * y).sum(axis=1, keepdims=True) / seen
        variance = xx - (x * x).sum(axis=1, keepdims=True) / seen
        # An idea that reverses the incumbent has found something that no recalibration would.
        slope = np.maximum((covariance + 1e-6) / (np.maximum(variance, 0) + 1e-6), 0)
        return slope * (incumbent - x / seen) + y / seen, tuple(running[-1].tolist())

    def _lowest_recent(self, chances: Floats) -> tuple[Floats, tuple[tuple[int, float], ...], list[int]]:
        """Each label's stand-in floor, what to remember, and the rows at which the trial's opening floor fell."""
        recent, lowest, surprises = list(self.recent_propensities), [], []
        for count, chance in enumerate(chances.tolist(), self.count):
            if 0 < count < _FLOOR_MEMORY and chance < recent[0][1]:
                surprises.append(count - self.count)
            recent = [(at, lower) for at, lower in recent if lower < chance and count - at < _FLOOR_MEMORY]
            recent.append((count, chance))
            lowest.append(recent[0][1])
        return np.array(lowest), tuple(recent), surprises


def brier(probabilities: Floats, truth: NDArray[np.intp]) -> Floats:
    """By label: the squared distance to the truth."""
    scores: Floats = (probabilities**2).sum(axis=1) + 1 - 2 * probabilities[np.arange(len(truth)), truth]
    return scores


def logits_of(probabilities: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(probabilities, 1e-9))
    logs -= logs.mean(axis=1, keepdims=True)
    return logs


def tempered(logits: Floats, power: float) -> Floats:
    """Probabilities that are sharper for a power above 1, and softer below."""
    return softmax(power * logits)


def tempered_brier(logits: Floats, truth: NDArray[np.intp], powers: Floats) -> list[Floats]:
    return [brier(tempered(logits, power), truth) for power in powers]


def _running(start: tuple[float, ...] | Floats, rows: Floats) -> Floats:
    """`start`, then the totals after each row. Adding in order makes rounding independent of batching."""
    return np.cumsum(np.vstack([start, rows]), axis=0)

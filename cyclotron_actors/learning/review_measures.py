"""The running measurements behind the review program: plain numbers, of constant size, that dump as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import log, log2, sqrt

from ..domain.review_program import ReviewProgram
from ..domain.status import Unreviewed
from .metrics import wilson

BANDS = 24
MEMORY = 1000
"""About how many recent decisions or reviews a fading measurement remembers."""
HOUR, WEEK = 3600.0, 604_800.0


def band_of(confidence: float) -> int:
    """From 0, the least sure. Doubt halves every two bands, so 0.99 and 0.999 are told apart."""
    return int(-2 * log2(1 - confidence)) if confidence < 0.9996 else BANDS - 1


@dataclass(slots=True)
class Traffic:
    """Recent items: how sure the cyclotron is of all their labels, and how fast they come."""

    confident: list[int] = field(default_factory=lambda: [0] * BANDS)
    unsure: int = 0
    seen: int = 0
    since: float | None = None
    arrivals: float = 0.0

    def add(self, confidence: float | None, unsure: bool, now: float) -> None:
        if unsure:
            self.unsure += 1
        elif confidence is not None:
            self.confident[band_of(confidence)] += 1
        self.seen += 1
        if self.seen >= MEMORY:
            self.confident = [count // 2 for count in self.confident]
            self.unsure, self.seen = self.unsure // 2, self.seen // 2
        if self.since is None:
            self.since = now
        elif now - self.since > 2 * WEEK:
            self.since, self.arrivals = now - WEEK, self.arrivals * WEEK / (now - self.since)
        self.arrivals += 1

    def among_least_sure(self, confidence: float, share: float) -> float:
        """How much of this confidence's band lies in the least sure `share` of confident decisions, from 0 to 1."""
        band, counts = band_of(confidence), self.confident
        # The decision at hand counts too, so that with no history or equal confidences the answer is `share`.
        part = (share * (sum(counts) + 1) - sum(counts[:band])) / (counts[band] + 1)
        return 0.0 if part < 0 else 1.0 if part > 1 else part

    def per_week(self, now: float) -> float | None:
        """Decisions a week, once there is an hour to judge by."""
        return None if self.since is None or now - self.since < HOUR else self.arrivals * WEEK / (now - self.since)


@dataclass(slots=True)
class WeightedMean:
    """Of reviews, each standing for the decisions like it."""

    count: int = 0
    weight: float = 0.0
    weight_squared: float = 0.0
    total: float = 0.0

    def add(self, value: float, weight: float, sign: int) -> None:
        """A sign of -1 takes a review back."""
        self.count += sign
        self.weight += sign * weight
        self.weight_squared += sign * weight * weight
        self.total += sign * weight * value
        if self.count <= 0 or self.weight <= 1e-9 or self.weight_squared <= 0:
            self.count, self.weight, self.weight_squared, self.total = 0, 0.0, 0.0, 0.0

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.count else 0.0

    @property
    def effective(self) -> float:
        """The number of equally weighted reviews that would say as much (Kish)."""
        return min(self.count, self.weight**2 / self.weight_squared) if self.count else 0.0

    def shortfall(self, target: float, chance: float) -> float:
        """Standard errors by which the mean is below `target`, for outcomes that have this chance."""
        spread = sqrt(max(chance * (1 - chance), 0.01) / self.effective) if self.count else 1.0
        return (target - self.mean) / spread


@dataclass(slots=True)
class Drift:
    """Watches for a fall in accuracy, whether or not the classifier notices it.

    Unnoticed: Page's CUSUM of the log-likelihood ratio of each review, given its confidence. Which decisions are
    reviewed depends only on confidence, so this needs no weights. Noticed: mean confidence falls.
    """

    log_odds: float = 0.0
    watching: bool = False
    siblings: int = 1
    """Any of a cyclotron's classifiers can raise the rate for all, so each needs this many times the odds."""
    reviews: list[float] = field(default_factory=lambda: [0.0] * 6)
    surplus: list[float] = field(default_factory=lambda: [0.0] * 6)
    """Errors beyond what confidence foretold, in five ranges of confidence and one for none."""
    decisions: int = 0
    usual_confidence: float = 0.0
    recent_confidence: float = 0.0

    def decided(self, confidence: float | None, siblings: int) -> None:
        self.siblings = siblings
        if confidence is None:
            return
        n = self.decisions = self.decisions + 1
        self.usual_confidence += (confidence - self.usual_confidence) / (n if n < 4 * MEMORY else 4 * MEMORY)
        self.recent_confidence += (confidence - self.recent_confidence) / (n if n < 150 else 150)

    def reviewed(self, program: ReviewProgram, confidence: float | None, correct: bool, sign: int) -> None:
        if confidence is None:
            group, doubt = 5, 1 - program.target_accuracy
        else:
            group, doubt = min(band_of(confidence) // 3, 4), 1 - confidence
        # What is usual for this classifier, not what it claims: steady miscalibration is no drift.
        usual = min(max(doubt + self.surplus[group] / (self.reviews[group] + 20), 0.01), 0.99)
        right = 1 - program.drift_drop
        step = log(right) if correct else log((1 - (1 - usual) * right) / usual)
        self.log_odds = max(0.0, self.log_odds + sign * step)
        self.watching = self.log_odds >= log(program.watch_odds * self.siblings) / (2 if self.watching else 1)
        fade = 1 - sign / MEMORY
        self.reviews[group] = max(0.0, self.reviews[group] * fade + sign)
        self.surplus[group] = self.surplus[group] * fade + sign * ((not correct) - doubt)

    def alarm(self, program: ReviewProgram) -> str | None:
        if self.log_odds >= log(program.drift_odds * self.siblings):
            return "recent reviews found many more errors than usual"
        if self.usual_confidence - self.recent_confidence > program.drift_drop * 2 / 3:
            return f"mean confidence fell from {self.usual_confidence:.0%} to {self.recent_confidence:.0%}"
        return None

    def rearm(self) -> None:
        self.log_odds, self.watching, self.decisions = 0.0, False, 0
        self.usual_confidence = self.recent_confidence = 0.0


@dataclass(slots=True)
class Coverage:
    """All decisions so far, by whether a review was asked for and whether it came."""

    passed_over: int = 0
    unanswered: int = 0
    unanswered_confidence: float = 0.0
    stand_ins: WeightedMean = field(default_factory=WeightedMean)
    """Correctness of reviews, weighted by the odds against their selection: a sample of those passed over."""
    answered: WeightedMean = field(default_factory=WeightedMean)
    """Correctness minus confidence, of all reviews."""

    def decided(self, confidence: float | None, selected: bool) -> None:
        if selected:
            self.unanswered += 1
            self.unanswered_confidence += confidence or 0.0
        else:
            self.passed_over += 1

    def reviewed(self, confidence: float | None, correct: bool, propensity: float, sign: int) -> None:
        self.unanswered -= sign
        self.unanswered_confidence -= sign * (confidence or 0.0)
        self.answered.add(correct - (confidence or 0.0), 1.0, sign)
        if propensity < 1:
            self.stand_ins.add(correct, 1 / propensity - 1, sign)

    def unreviewed(self) -> Unreviewed | None:
        """Assumes that whether a requested review comes does not depend on whether the decision was right."""
        groups = []
        if self.passed_over:
            groups.append((self.passed_over, self.stand_ins.mean, self.stand_ins.effective))
        if self.unanswered > 0:
            accuracy = self.unanswered_confidence / self.unanswered + self.answered.mean
            groups.append((self.unanswered, accuracy, self.answered.effective))
        decisions = sum(size for size, _, _ in groups)
        if not decisions or not all(reviews for _, _, reviews in groups):
            return None
        sums = [0.0, 0.0, 0.0]
        for size, accuracy, reviews in groups:
            # The group's own luck adds to the sample's: the answer is about these very decisions.
            accuracy, trials = min(max(accuracy, 0.0), 1.0), 1 / (1 / reviews + 1 / size)
            low, high = wilson(accuracy, trials) or (0.0, 1.0)
            # Half a review of slack, as errors are few and counted in whole, unequally weighted reviews.
            for place, value in enumerate((accuracy, max(low - 0.5 / reviews, 0), min(high + 0.5 / reviews, 1))):
                sums[place] += value * size
        estimate, low, high = (min(max(total / decisions, 0.0), 1.0) for total in sums)
        return Unreviewed(estimate=estimate, low=low, high=high, decisions=decisions)

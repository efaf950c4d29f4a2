"""The review program at work: a fold over one classifier's decisions and reviews. Times are epoch seconds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil, prod
from typing import Any

import orjson
from pydantic import TypeAdapter

from ..domain.decisions import ReviewReason
from ..domain.errors import InvalidInput
from ..domain.review_program import ReviewProgram
from ..domain.status import Override, ReviewRate, ReviewStateName, Unreviewed
from ..domain.validation import validate
from .review_measures import Coverage, Drift, Traffic, WeightedMean


@dataclass(slots=True)
class _Window:
    reviews: int = 0
    accuracy: WeightedMean = field(default_factory=WeightedMean)
    """Of confident decisions."""
    modesty: WeightedMean = field(default_factory=WeightedMean)
    """Correctness minus confidence."""


@dataclass(slots=True)
class _Saved:
    version: int = 1
    step: int = 0
    passes: int = 0
    raised: bool = False
    reason: str = "The classifier is new, so it has yet to earn a lower rate."
    override: dict[str, Any] | None = None
    window: _Window = field(default_factory=_Window)
    traffic: Traffic = field(default_factory=Traffic)
    drift: Drift = field(default_factory=Drift)
    coverage: Coverage = field(default_factory=Coverage)


@cache
def _loader() -> TypeAdapter[_Saved]:
    return TypeAdapter(_Saved)


class ReviewState:
    """One classifier's place in the review program. `saved` is an earlier `dump()`, even under another program."""

    def __init__(self, program: ReviewProgram, saved: dict[str, Any] | None = None) -> None:
        self.program = program
        self._state = _loader().validate_python(saved) if saved else _Saved()
        self._state.step = min(self._state.step, len(program.rates) - 1)

    def dump(self) -> dict[str, Any]:
        """About a kilobyte of JSON, however long the history."""
        saved: dict[str, Any] = orjson.loads(orjson.dumps(self._state))
        return saved

    def rate(self, now: float) -> float:
        """The share of confident decisions that is reviewed."""
        override = self._override(now)
        return self._earned_rate() if override is None else max(override["rate"], self.program.audit_share)

    def reviews_everything(self, now: float) -> bool:
        return self.rate(now) >= 1

    def floor(self, now: float) -> float:
        """The lowest chance that a decision can have."""
        return self._rate_and_floor(now)[1]

    def chance(self, confidence: float | None, now: float) -> float:
        """The chance of a review for a decision with this confidence, if this were the only classifier."""
        return 1.0 if self._unsure(confidence) else self._chance(confidence, now)

    def record(self, confidence: float | None, correct: bool, propensity: float, version: int) -> str | None:
        """Count a review that the cyclotron asked for. Returns a sentence if the rate changed."""
        state, program, before = self._state, self.program, self._earned_rate()
        step = state.step
        if not self._count(confidence, correct, propensity, version, 1):
            return None
        if state.step and (alarm := state.drift.alarm(program)):
            self._start_over(alarm)
        elif not self._reviews_to_check():
            self._check_window()
        return self._change_from(before, None if state.step != step else "Further reviews found no drift.")

    def retract(self, confidence: float | None, correct: bool, propensity: float, version: int) -> str | None:
        """Take back a `record` with the same arguments. Steps that it led to stand; the open window loses it."""
        before = self._earned_rate()
        self._count(confidence, correct, propensity, version, -1)
        return self._change_from(before, "A review was taken back.")

    def promoted(self, version: int) -> str | None:
        """A new version serves, and must earn its own rate. Returns a sentence if the rate changed."""
        state, before = self._state, self._earned_rate()
        if version != state.version:
            state.version, state.drift = version, Drift()
            self._start_over(f"version {version} is new")
        return self._change_from(before)

    def override(self, rate: float | None, set_by: str, expires_at: float | None, now: float) -> None:
        """Set the rate by hand, or with None hand it back. Low-confidence review and the audit go on."""
        if rate is None:
            self._state.override = None
            return
        given = {"rate": rate, "set_by": set_by, "expires_at": expires_at, "set_at": now}
        given["rate"] = validate(Override, given, "review rate").rate
        if expires_at is not None and expires_at <= now:
            raise InvalidInput("review rate: expires_at has passed; give a later time, or none")
        self._state.override = given

    def unreviewed(self) -> Unreviewed | None:
        """The accuracy of the decisions that nobody reviewed. None if there are none, or no reviews to judge by."""
        return self._state.coverage.unreviewed()

    def describe(self, now: float) -> ReviewRate:
        """The state and the next step, in plain words."""
        state, program, rate, override = self._state, self.program, self.rate(now), self._override(now)
        share = rate + (1 - rate) * state.traffic.unsure / max(state.traffic.seen, 1)
        per_week = state.traffic.per_week(now)
        weekly = None if per_week is None else round(per_week * share, 1)
        if program.rates == (1.0,) and override is None:
            reason = "The review program asks for every decision."
            return ReviewRate(state="full", rate=1.0, reason=reason, expected_reviews_per_week=weekly)
        name, reason, next_step = self._words(override)
        return ReviewRate(
            state=name,
            rate=rate,
            reason=reason,
            audit_floor=program.audit_share,
            confidence_threshold=program.confidence_threshold,
            override=None if override is None else Override(**override),
            next_check_after_decisions=ceil(max(self._reviews_to_check(), 1) / share),
            next_step=next_step,
            expected_reviews_per_week=weekly,
        )

    def _words(self, override: dict[str, Any] | None) -> tuple[ReviewStateName, str, str]:
        state, program = self._state, self.program
        if override is not None:
            ending = "is cleared" if override["expires_at"] is None else "expires"
            back = f"When it {ending}, the program's own rate applies, now {_percent(self._earned_rate())}."
            return "manual", f"{override['set_by']} set the rate to {_percent(override['rate'])}.", back
        if self._watching():
            back = f"If the errors go on, the rate rises to {_percent(program.rates[0])}; if not, it falls back."
            return "raised", self._reason(), back
        terms = (
            f"confident decisions are at least {_percent(program.target_accuracy)} right, and confidence exceeds "
            f"accuracy by at most {program.max_overconfidence * 100:.3g} points"
        )
        if len(program.rates) == 1:
            return "steady", "The review program has a single rate.", "The rate stays as it is."
        if state.step == len(program.rates) - 1:
            return "steady", state.reason, f"This is the lowest rate. It holds while {terms}."
        left = max(program.windows_to_step - state.passes, 1)
        next_step = (
            f"The rate steps down to {_percent(program.rates[state.step + 1])} after {left} more "
            f"{'window' if left == 1 else 'windows in a row'} of {program.window} reviews in which {terms}."
        )
        return "tapering" if state.step else "raised" if state.raised else "onboarding", state.reason, next_step

    def _override(self, now: float) -> dict[str, Any] | None:
        override = self._state.override
        return override if override and (override["expires_at"] is None or now < override["expires_at"]) else None

    def _unsure(self, confidence: float | None) -> bool:
        return confidence is not None and confidence < self.program.confidence_threshold

    def _watching(self) -> bool:
        state, program = self._state, self.program
        return state.drift.watching and program.rates[state.step] < min(program.watch_rate, program.rates[0])

    def _earned_rate(self) -> float:
        program = self.program
        rate = min(program.watch_rate, program.rates[0]) if self._watching() else program.rates[self._state.step]
        return rate if rate > program.audit_share else program.audit_share

    def _rate_and_floor(self, now: float) -> tuple[float, float]:
        rate, program = self.rate(now), self.program
        if rate >= 1 or self._watching() or self._override(now):
            return rate, rate
        return rate, max(rate * program.random_share, program.audit_share)

    def _reason(self) -> str:
        return "Recent reviews found more errors than usual." if self._watching() else self._state.reason

    def _change_from(self, before: float, why_lower: str | None = None) -> str | None:
        after = self._earned_rate()
        if after == before:
            return None
        reason = why_lower if why_lower and after < before else self._reason()
        return f"The program's review rate goes from {_percent(before)} to {_percent(after)}. {reason}"

    def _count(self, confidence: float | None, correct: bool, propensity: float, version: int, sign: int) -> bool:
        """False for a late review of an earlier version, which says nothing about the one that serves."""
        state, window, weight = self._state, self._state.window, 1 / propensity
        state.coverage.reviewed(confidence, correct, propensity, sign)
        if version < state.version:
            return False
        state.drift.reviewed(self.program, confidence, correct, sign)
        window.reviews = max(window.reviews + sign, 0)
        if not self._unsure(confidence):
            window.accuracy.add(correct, weight, sign)
        if confidence is not None:
            window.modesty.add(correct - confidence, weight, sign)
        return True

    def _reviews_to_check(self) -> int:
        window, program = self._state.window, self.program
        return max(program.window - window.reviews, program.min_confident - window.accuracy.count, 0)

    def _check_window(self) -> None:
        state, program, window = self._state, self.program, self._state.window
        state.window = _Window()
        accuracy, target = min(max(window.accuracy.mean, 0.0), 1.0), program.target_accuracy
        miss = window.accuracy.shortfall(target, target)
        if window.modesty.count:
            miss = max(miss, window.modesty.shortfall(-program.max_overconfidence, target))
        found = f"confident decisions were {accuracy:.0%} right in the last {window.reviews} reviews"
        if window.modesty.mean < -program.max_overconfidence:
            found += f", and confidence exceeded accuracy by {-window.modesty.mean * 100:.1f} points"
        if miss > program.failure_margin and state.step:
            self._start_over(found)
            return
        state.passes = state.passes + 1 if miss <= 1e-9 else 0
        state.reason = f"{found.capitalize()}."
        if state.passes >= program.windows_to_step and state.step < len(program.rates) - 1 and not self._watching():
            if not state.step:
                state.drift.rearm()  # What it saw while the head was still learning is no drift.
            state.step, state.passes = state.step + 1, 0

    def _start_over(self, cause: str) -> None:
        state = self._state
        state.raised = state.raised or state.step > 0
        state.step, state.passes, state.window, state.reason = 0, 0, _Window(), f"{cause.capitalize()}."
        state.drift.rearm()

    def _chance(self, sureness: float | None, now: float) -> float:
        """Of a confident decision."""
        rate, floor = self._rate_and_floor(now)
        if sureness is None or rate == floor:
            return rate
        aimed = self._state.traffic.among_least_sure(sureness, (rate - floor) / (1 - floor))
        return 1.0 if aimed == 1 else round(floor + (1 - floor) * aimed, 9)


def route(
    states: Sequence[ReviewState], confidences: Sequence[float | None], draw: float, now: float
) -> tuple[bool, ReviewReason | None, float, str]:
    """Count one item's decision, and say (selected, reason, propensity, detail) for all its classifiers at once.

    `draw` is uniform in [0, 1). The classifiers share it, so the item's propensity is the highest of their chances.
    One review checks every label, so the aimed reviews go to the items least likely to have them all right.
    """
    known = [confidence for confidence in confidences if confidence is not None]
    sureness, unsure = prod(known) if known else None, any(map(ReviewState._unsure, states, confidences))
    propensity = 1.0 if unsure else max([state._chance(sureness, now) for state in states])
    selected = draw < propensity
    for state, confidence in zip(states, confidences, strict=True):
        saved = state._state
        saved.coverage.decided(confidence, selected)
        saved.traffic.add(sureness, unsure, now)
        saved.drift.decided(confidence, len(states))
    if not selected:
        return False, None, propensity, "Confident, and not drawn for review."
    if propensity == 1 and any(state.reviews_everything(now) for state in states):
        return True, "program", 1.0, "Every decision is being reviewed."
    if unsure:
        return True, "low_confidence", 1.0, "Low-confidence decisions are always reviewed."
    if propensity < 1 and draw < states[0].program.audit_share:
        return True, "audit", propensity, "Drawn for the random audit."
    return True, "program", propensity, "Chosen at the current review rate."


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"

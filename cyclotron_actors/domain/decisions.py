"""Decisions, and what reviewers say about them."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from .errors import InvalidInput
from .items import Id, Text
from .record import Record

ReviewReason = Literal["program", "audit", "low_confidence"]


class Result(Record):
    """One classifier's part of a decision."""

    label: str
    confidence: float | None
    """The probability of `label`. None while a model that gives no probabilities has no head."""
    probabilities: dict[str, float] | None
    version: int


class Routing(Record):
    """Whether a decision goes to a reviewer."""

    selected: bool
    reason: ReviewReason | None
    propensity: float
    """The chance that it had of being selected, fixed before its label was known."""
    detail: str


class Decision(Record):
    """What a cyclotron says about an item."""

    decision_id: str
    item_id: str
    results: dict[str, Result]
    review: Routing

    @property
    def label(self) -> str:
        return self._only.label

    @property
    def confidence(self) -> float | None:
        return self._only.confidence

    @property
    def version(self) -> int:
        return self._only.version

    @property
    def _only(self) -> Result:
        if len(self.results) > 1:
            raise InvalidInput(f"this decision has several results; use results[ID] with {', '.join(self.results)}")
        return next(iter(self.results.values()))


class Review(Record):
    """What a reviewer said about one decision, by classifier id."""

    review_id: Id
    decision_id: str
    labels: dict[str, str | None]
    """None closes the decision for that classifier without teaching it."""
    explanations: dict[str, Text] = Field(default_factory=dict)
    reviewer: Id | None = None
    selected_by: Literal["cyclotron", "reviewer"] = "cyclotron"
    """A review that the cyclotron did not ask for trains the head, and is never evidence."""
    corrects: tuple[str, ...] = ()
    """The classifiers whose earlier label this replaces."""

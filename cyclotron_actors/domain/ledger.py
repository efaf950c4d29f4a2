"""The ledger of a classifier's ideas, as read from the log. Nothing is ever deleted from it."""

from __future__ import annotations

from typing import Literal

from .ideas import Idea, Operator, Verdict
from .learning_events import IdeaJudged
from .questions import SupportingQuestion
from .record import Record


class Measurements(Record):
    """The compact form in which results are stored. Labels are indices."""

    labels: dict[int, str]
    """The names of those that occur, since a later definition may number them differently."""
    items: list[tuple[str, int]]
    """Each item's id and label."""
    ideas: dict[str, list[tuple[int, int, int, float]]]
    """By idea: an index into `items`, the incumbent's choice, the idea's, and the fall in Brier score."""


class ItemResult(Record):
    """One idea on one item."""

    item_id: str
    phase: Literal["screen", "evidence"]
    label: str
    incumbent: str
    idea: str
    gain: float


class LedgerEntry(Record):
    """One idea and all that happened to it."""

    id: str
    idea: Idea
    verdict: Verdict
    reason: str
    verdicts: tuple[IdeaJudged, ...]
    results: tuple[ItemResult, ...]
    """The newest for each item."""

    @property
    def fixed(self) -> list[str]:
        return [result.item_id for result in self.results if result.idea == result.label != result.incumbent]

    @property
    def broke(self) -> list[str]:
        return [result.item_id for result in self.results if result.incumbent == result.label != result.idea]


class OperatorResults(Record):
    """How many of an operator's ideas got how far."""

    proposed: int
    advanced: int
    promoted: int


class Ledger(Record):
    """Every idea that a classifier has had, oldest first."""

    ideas: tuple[LedgerEntry, ...]
    operators: dict[Operator, OperatorResults]
    stubborn: tuple[str, ...]
    """The items that the incumbent and every idea scored on them, two or more, got wrong. Check their labels."""
    evaluation_context_exposed: bool
    """Whether the optimizer was ever told of development or holdout items. If so, those no longer measure fairly."""


class BankedQuestion(Record):
    """One wording of a supporting question, in use or not."""

    id: str
    question: SupportingQuestion
    deployed: bool
    verdict: Verdict | None
    """None for a question from the config."""
    parents: tuple[str, ...] = ()
    """Its earlier wordings."""
    gains: tuple[float, ...] = ()
    """The fall in log loss out of fold at each screen."""

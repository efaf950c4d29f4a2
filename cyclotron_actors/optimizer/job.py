"""A job: one piece of background learning, from a frozen start to a result that is adopted atomically."""

from __future__ import annotations

from dataclasses import dataclass, field

from pydantic import Field

from ..domain.ideas import Stage
from ..domain.learning_events import IdeaJudged, JobKind, LearningEvent
from ..domain.record import Record
from ..domain.versions import Version
from ..learning.evidence import ErrorBudget
from .portfolio import Kept, Portfolio, Trial


class Job(Record):
    """Saved when it starts, so that after a crash or pause it runs again to the same result.

    A classifier has at most one job of each kind at a time.
    """

    classifier: str
    kind: JobKind
    reason: str
    position: int
    """How many decisions had been made when it started."""
    labels: int
    """It sees the labels up to this `seq`."""
    portfolio: Portfolio
    siblings: dict[str, Version] = Field(default_factory=dict)
    """What served for the other classifiers. The coordinator fills it in for every kind but a refit."""
    model: str = ""
    """The model version whose answers it may use. The coordinator fills it in."""
    backfill: bool = False
    """Whether a refit may pay for missing answers."""
    stages: tuple[Stage, ...] = ()
    """Of a round. With none, it only screens the ideas that are queued."""
    count: int = 0
    """How many labels the classifier had."""
    requests: int = 0
    """The most requests that it may need, cached or not."""
    manual: bool = False
    """A person asked for it, so its requests do not come out of the allowance."""
    account: str | None = None
    """The budget that they set for it. It is saved with the job, so that reopening the store does not lift it."""


@dataclass(slots=True)
class Outcome:
    """What a job found. It changes nothing until it is adopted."""

    head: bytes | None = None
    """The head that is to serve, from a refit or a promotion."""
    labels: int = 0
    changes_questions: bool = False
    """Whether adopting it may change what is asked about later items. If not, a replay asks ahead past it."""
    blobs: dict[str, bytes] = field(default_factory=dict)
    frozen: dict[str, bytes] = field(default_factory=dict)
    """The heads that its trials name."""
    events: list[LearningEvent] = field(default_factory=list)
    """What happened, whether or not the result still applies."""
    verdicts: list[IdeaJudged] = field(default_factory=list)
    kept: dict[str, Kept] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    """Opened by a round, or brought up to date by an evidence job."""
    budget: ErrorBudget | None = None
    stubborn: tuple[int, ...] | None = None
    draft: str | None = None
    """The portfolio's, after a round."""
    promoted: Version | None = None
    """Its number and head are filled in at adoption."""
    provisional: bool = False
    requests: int = 0

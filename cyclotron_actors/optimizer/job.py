"""A job: one piece of background learning, from a frozen start to a result that is adopted atomically."""

from __future__ import annotations

from dataclasses import dataclass, field

from pydantic import Field

from ..domain.learning_events import JobKind
from ..domain.record import Record
from ..domain.versions import Version
from .portfolio import Portfolio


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


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a job found. It changes nothing until it is adopted."""

    head: bytes | None = None
    labels: int = 0
    changes_questions: bool = False
    """Whether adopting it may change what is asked about later items. If not, a replay asks ahead past it."""
    blobs: dict[str, bytes] = field(default_factory=dict)

"""The `[review]` table of a config: which decisions people are asked to review."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, field_validator

from .record import Record, Share


class ReviewProgram(Record):
    """Starts at full review, and asks for less as the classifier earns trust."""

    rates: Annotated[tuple[Share, ...], Field(min_length=1, max_length=100)] = (1.0, 0.5, 0.25, 0.1)
    """The ladder: the share of confident decisions that is reviewed at each step."""
    confidence_threshold: Share = 0.7
    """A decision below this confidence is always reviewed."""
    audit_share: float = Field(default=0.05, gt=0, le=1)
    """The least chance that any decision has. Without one, nothing could be known about the unreviewed."""
    random_share: Share = 0.5
    """The part of the rate that is drawn at random. The rest goes to the least sure of the confident decisions."""

    window: int = Field(default=100, ge=1)
    """Reviews in a window."""
    min_confident: int = Field(default=20, ge=1)
    """A window stays open until it holds this many reviews of confident decisions."""
    windows_to_step: int = Field(default=2, ge=1)
    """Windows in a row that must pass before the rate steps down."""
    target_accuracy: Share = 0.85
    """To pass, confident decisions must be right this often."""
    max_overconfidence: Share = 0.05
    """To pass, mean confidence may exceed accuracy by at most this."""
    failure_margin: float = Field(default=3.0, ge=0)
    """A window that misses by more than this many standard errors restores full review. A nearer miss only waits."""

    drift_drop: float = Field(default=0.15, gt=0, lt=1)
    """The fall in accuracy that the drift alarm is tuned to."""
    drift_odds: float = Field(default=1000.0, gt=1)
    """Full review returns when recent reviews are this many times likelier after such a fall than without one."""
    watch_odds: float = Field(default=20.0, gt=1)
    """At these odds the rate rises to `watch_rate`, until the reviews settle the matter either way."""
    watch_rate: Share = 0.5

    @field_validator("rates")
    @classmethod
    def _descend(cls, rates: tuple[float, ...]) -> tuple[float, ...]:
        if any(later >= earlier for earlier, later in pairwise(rates)):
            raise ValueError("each rate must be lower than the one before, as in [1.0, 0.5, 0.25, 0.1]")
        return rates

    @classmethod
    def everything(cls) -> Self:
        """Review every decision, for ever."""
        return cls(rates=(1.0,))

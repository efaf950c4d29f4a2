"""When a stage is due, and how many requests learning has earned."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

from pydantic import BaseModel, Field

from ..domain.ideas import STAGES, Stage
from ..domain.labels import Label
from ..domain.optimizer_settings import OptimizerSettings
from .partitions import EARLY_ITEMS

LONGEST_WAIT = 5_000
"""Labels. Back-off stops here."""
_ERRORS_DUE = 3
_START_ITEMS = 50
"""Learning starts with the allowance of this many items, so that the first rubric need not wait."""
_RECENT, _USUAL = 40, 400
"""The labels that the two error rates remember."""


def allowance(settings: OptimizerSettings, position: int) -> float:
    """The requests that all of a cyclotron's learning may have used after this many decisions."""
    return settings.request_allowance * (_START_ITEMS + min(position, EARLY_ITEMS) + max(position - EARLY_ITEMS, 0) / 8)


class Check(NamedTuple):
    due: bool
    cause: str
    """One word that stays the same while a stage waits for the same thing."""
    reason: str


class _Since(BaseModel):
    """What has happened since a stage last ran."""

    labels: int = 0
    transitions: int = 0
    errors: int = 0
    runs: int = 0
    """Runs without a gain since the last promotion or surge of errors. Each doubles the wait."""


class _Rate(BaseModel):
    """A fading error rate, weighted by inverse propensity."""

    errors: float = 0
    weight: float = 0
    squares: float = 0

    def add(self, wrong: bool, weight: float, memory: int) -> None:
        keep = 1 - 1 / memory
        self.errors, self.weight = self.errors * keep + wrong * weight, self.weight * keep + weight
        self.squares = self.squares * keep**2 + weight**2


class Triggers(BaseModel):
    """A fold over one classifier's training and development labels."""

    labels: int = 0
    last: int | None = None
    since: dict[Stage, _Since] = Field(default_factory=lambda: {stage: _Since() for stage in STAGES})
    recent: _Rate = Field(default_factory=_Rate)
    usual: _Rate = Field(default_factory=_Rate)

    def observe(self, label: Label) -> bool:
        """Count a label. Returns whether errors have surged, which ends the back-off."""
        wrong, changed = label.label != label.predicted, self.last not in (None, label.label)
        self.labels, self.last = self.labels + 1, label.label
        for since in self.since.values():
            since.labels += 1
            since.transitions += changed
            since.errors += wrong
        if label.propensity is None:
            return False
        self.recent.add(wrong, 1 / label.propensity, _RECENT)
        self.usual.add(wrong, 1 / label.propensity, _USUAL)
        usual = (self.usual.errors + 1) / (self.usual.weight + 2)
        error = sqrt(max(usual * (1 - usual), 0.05) * self.recent.squares) / self.recent.weight
        if self.recent.errors / self.recent.weight < usual + 4 * error:
            return False
        self.usual = self.recent.model_copy()
        self.wake()
        return True

    def wake(self) -> None:
        for since in self.since.values():
            since.runs = 0

    def ran(self, stage: Stage) -> None:
        self.since[stage] = _Since(runs=min(self.since[stage].runs + 1, 16))

    def brought(self, stage: Stage, gain: bool, unlikely: bool) -> None:
        """A run with a gain does not lengthen the wait. Where gains are `unlikely`, later barren runs count twice."""
        since = self.since[stage]
        since.runs = max(since.runs - 1, 0) if gain else since.runs + (unlikely and since.runs > 1)

    def check(self, settings: OptimizerSettings, stage: Stage, patience: float = 1) -> Check:
        """With a `patience` below 1 a stage is due early, to share the backfill of a round that starts anyway."""
        since, every = self.since[stage], getattr(settings, f"{stage}_every")
        # A few more labels beside many would only bring the same ideas again.
        wait = max(every, min(every << since.runs, LONGEST_WAIT), min(self.labels // 8, LONGEST_WAIT // 10))
        if since.labels < wait * patience:
            cause = "backing off" if since.runs else "cadence"
            return Check(False, cause, f"{cause}: {since.labels} of {wait} labels have arrived")
        if since.errors and stage == "rubric" and since.transitions >= settings.rubric_changes_every:
            return Check(True, "transitions", f"{since.transitions} label transitions in {since.labels} labels")
        if since.errors >= _ERRORS_DUE:
            return Check(True, "errors", f"{since.errors} errors in {since.labels} labels")
        if since.labels >= 2 * wait:
            return Check(True, "count", f"{since.labels} labels have arrived")
        return Check(False, "few errors", f"only {since.errors} errors in {since.labels} labels")

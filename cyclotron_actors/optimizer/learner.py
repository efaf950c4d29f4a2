"""One classifier's learning as a pure state machine: labels and results go in, jobs and events come out.

Nothing here may depend on how labels are batched, or a replay would not repeat.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel, Field

from ..domain.definition import CyclotronDefinition
from ..domain.labels import Label, Row
from ..domain.learning_events import JobKind, JobStarted, LearningEvent, Refitted, VersionChanged
from ..domain.record import hash_bytes
from ..domain.versions import Version
from ..learning.head import Head
from ..learning.training import next_refit
from .job import Job, Outcome
from .portfolio import Portfolio


class Moment(NamedTuple):
    """Where the cyclotron stands when something happens."""

    position: int
    labels: int
    """The `seq` of the newest label."""
    now: float


class Schedule(BaseModel):
    """The counters behind the triggers. Saved with every batch of labels, so it stays small."""

    labels: int = 0
    refit_at: int = Field(default_factory=lambda: next_refit(0))
    running: list[JobKind] = Field(default_factory=list)


@dataclass(slots=True)
class Step:
    """What the coordinator must commit, in one transaction, for a transition to have happened."""

    schedule: str = ""
    portfolio: Portfolio | None = None
    """Only if it changed."""
    events: list[LearningEvent] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    heads: dict[str, bytes] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)


class Learner:
    """Each public method but `take_step` is a transition, and takes the `Moment` first."""

    def __init__(self, definition: CyclotronDefinition, classifier: str, portfolio: Portfolio, schedule: str) -> None:
        self.definition = definition
        self.classifier = definition.classifier(classifier)
        self.portfolio = portfolio
        self.schedule = Schedule.model_validate_json(schedule) if schedule else Schedule()
        self._step = Step()

    def take_step(self) -> Step:
        step, self._step = self._step, Step()
        step.schedule = self.schedule.model_dump_json()
        return step

    def observe(self, moment: Moment, labels: Sequence[tuple[int, Label]]) -> None:
        """New training and development labels, each with the position at which it arrived."""
        for position, label in labels:
            self.schedule.labels += 1
            self._start_due(Moment(position, label.seq, moment.now))

    def adopt(self, moment: Moment, job: Job, outcome: Outcome) -> None:
        """A job's result takes effect, unless what it was based on is gone."""
        self.schedule.running.remove(job.kind)
        self._step.blobs |= outcome.blobs
        before = job.portfolio
        if (before.corrections, before.active.number) != (self.portfolio.corrections, self.portfolio.active.number):
            self._start(moment, "refit", "the labels or the version changed during the last refit", job.backfill)
        elif outcome.head or self.portfolio.active.head:
            self._adopt_head(outcome)
        self._start_due(moment)

    def retract(self, moment: Moment, rows: Sequence[Row]) -> None:
        """Labels were corrected or undone. They leave the examples now, and the head with the refit started here."""
        active = self.portfolio.active
        gone = {row.item_id for row in rows}
        kept = tuple(example for example in active.context.examples if example.item_id not in gone)
        if kept != active.context.examples:
            context = active.context.model_copy(update={"examples": kept})
            version = active.model_copy(update={"context": context, "stand_in": active.stand_in or active.context})
            self._change_version(version, "dropped", "an example was dropped because its label changed")
        self._invalidate(moment, "a label was corrected or undone")

    def restore(self, moment: Moment, version: Version) -> None:
        """An earlier version serves again, under a new number."""
        self._change_version(version, "restored", f"version {version.number} was restored")
        self._invalidate(moment, "an earlier version was restored")

    def forget_answers(self, moment: Moment, reason: str) -> None:
        """The answers behind every head no longer describe the model, so the raw answer serves until a refit."""
        self._update(active=self.portfolio.active.model_copy(update={"head": None, "stand_in": None}))
        self._invalidate(moment, reason, backfill=True)

    def _invalidate(self, moment: Moment, reason: str, backfill: bool = False) -> None:
        self._update(corrections=self.portfolio.corrections + 1)
        if "refit" not in self.schedule.running and self.schedule.labels:
            self._start(moment, "refit", reason, backfill)

    def _start_due(self, moment: Moment) -> None:
        if self.schedule.labels >= self.schedule.refit_at and "refit" not in self.schedule.running:
            self.schedule.refit_at = next_refit(self.schedule.labels)
            self._start(moment, "refit", f"{self.schedule.labels} labels have arrived")

    def _start(self, moment: Moment, kind: JobKind, reason: str, backfill: bool = False) -> None:
        name = self.classifier.id
        self.schedule.running.append(kind)
        self._step.events.append(JobStarted(classifier=name, position=moment.position, kind=kind, reason=reason))
        self._step.jobs.append(
            Job(
                classifier=name,
                kind=kind,
                reason=reason,
                position=moment.position,
                labels=moment.labels,
                portfolio=self.portfolio,
                backfill=backfill,
            )
        )

    def _adopt_head(self, outcome: Outcome) -> None:
        active = self.portfolio.active
        name = None
        if outcome.head:
            self._step.heads[name := hash_bytes(outcome.head)] = outcome.head
        self._update(active=active.model_copy(update={"head": name, "refits": active.refits + 1}))
        self._step.events.append(
            Refitted(
                classifier=self.classifier.id,
                version=active.number,
                labels=outcome.labels,
                head=Head.from_bytes(outcome.head).summary if outcome.head else None,
                summary=f"the head was fitted on {outcome.labels} labels" if name else "too few labels for a head",
            )
        )

    def _change_version(self, version: Version, change: str, summary: str) -> None:
        active = self.portfolio.active
        promotions = max(version.promotions, active.promotions)
        self._update(
            active=version.model_copy(update={"number": active.number + 1, "refits": 0, "promotions": promotions})
        )
        context = version.context.model_dump_json().encode()
        self._step.blobs[hash_bytes(context)] = context
        self._step.events.append(
            VersionChanged(
                type=change,
                classifier=self.classifier.id,
                from_version=active.number,
                version=active.number + 1,
                context=hash_bytes(context),
                summary=summary,
            )
        )

    def _update(self, **changes: object) -> None:
        self.portfolio = self._step.portfolio = self.portfolio.model_copy(update=changes)

"""Events of learning. Large things are referred to by the hash of a blob in the store."""

from __future__ import annotations

from typing import Any, Literal

from .event_base import BaseEvent
from .ideas import Operator, SiblingEffect, Stage, Verdict
from .record import Record

JobKind = Literal["refit", "round", "evidence"]
"""A round runs the stages that are due side by side, and screens all their ideas in one backfill."""


class TriggerCheck(Record):
    stage: str
    due: bool
    reason: str


class TriggersChecked(BaseEvent):
    """Triggers are checked at every label. This is logged when one fires, or waits for a new reason."""

    type: Literal["triggers_checked"] = "triggers_checked"
    checks: tuple[TriggerCheck, ...]
    cycle: str | None = None
    """Set where an application made the check, inside `cycle`."""


class CycleMarked(BaseEvent):
    """An application began or ended a unit of its own work. The events between the two marks happened during it."""

    type: Literal["cycle_started", "cycle_ended"]
    cycle: str
    item_id: str | None
    version: int
    error: str | None = None


class JobStarted(BaseEvent):
    """Background learning began on a frozen view of the labels."""

    type: Literal["job_started"] = "job_started"
    kind: JobKind
    reason: str
    stages: tuple[Stage, ...] = ()


class JobStopped(BaseEvent):
    """A job paused or failed before it had a result. It stays pending and can be resumed."""

    type: Literal["job_stopped"] = "job_stopped"
    kind: JobKind
    paused: bool
    reason: str


class Refitted(BaseEvent):
    """The head was fitted again. The version stays."""

    type: Literal["refit"] = "refit"
    version: int
    labels: int
    head: dict[str, Any] | None
    """The head's summary. None if there were too few labels, so that the raw answer serves."""
    summary: str


class VersionChanged(BaseEvent):
    """A new version serves."""

    type: Literal["promoted", "dropped", "restored", "redefined"]
    """An idea was promoted, a corrected example was dropped, an earlier version restored, or the definition changed."""
    from_version: int
    version: int
    context: str
    """The blob that holds the new `Context`."""
    summary: str
    labels: int | None = None
    idea: str | None = None
    provisional: bool = False


class StageFinished(BaseEvent):
    """A stage gave its ideas. `nothing` is an optimizer that saw no improvement; `failed`, one with no usable reply."""

    type: Literal["stage_finished"] = "stage_finished"
    stage: Stage | Literal["diagnosis"]
    status: Literal["proposed", "nothing", "failed"]
    summary: str


class IdeaProposed(BaseEvent):
    """An idea entered the ledger."""

    type: Literal["idea_proposed"] = "idea_proposed"
    idea: str
    blob: str
    """Holds the `Idea`."""
    stage: Stage
    operator: Operator
    parents: tuple[str, ...]
    summary: str


class IdeasMeasured(BaseEvent):
    """Ideas were scored beside the incumbent, item by item."""

    type: Literal["ideas_measured"] = "ideas_measured"
    phase: Literal["screen", "evidence"]
    blob: str
    """Holds the `Measurements`."""
    requests: int
    """The requests that the job needed, cached or not."""


class IdeaJudged(BaseEvent):
    """An idea moved on."""

    type: Literal["idea_judged"] = "idea_judged"
    idea: str
    verdict: Verdict
    reason: str
    labels: int | None = None
    gain: float | None = None
    """The fall in log loss out of fold at a screen, and in Brier score at the gate."""
    e_value: float | None = None
    siblings: tuple[SiblingEffect, ...] = ()


class GuidanceSet(BaseEvent):
    """A person gave the optimizer guidance beside the training labels."""

    type: Literal["optimizer_context"] = "optimizer_context"
    blob: str
    exposed: bool
    """Whether any guidance so far drew on development or holdout items. It is never unset."""


LearningEvent = (
    TriggersChecked
    | CycleMarked
    | JobStarted
    | JobStopped
    | Refitted
    | VersionChanged
    | StageFinished
    | IdeaProposed
    | IdeasMeasured
    | IdeaJudged
    | GuidanceSet
)

"""Events of learning. Large things are referred to by the hash of a blob in the store."""

from __future__ import annotations

from typing import Any, Literal

from .event_base import BaseEvent

JobKind = Literal["refit"]


class JobStarted(BaseEvent):
    """Background learning began on a frozen view of the labels."""

    type: Literal["job_started"] = "job_started"
    kind: JobKind
    reason: str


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

    type: Literal["promoted", "dropped", "restored"]
    """An idea was promoted, a corrected example was dropped, or an earlier version was restored."""
    from_version: int
    version: int
    context: str
    """The blob that holds the new `Context`."""
    summary: str
    labels: int | None = None


LearningEvent = JobStarted | JobStopped | Refitted | VersionChanged

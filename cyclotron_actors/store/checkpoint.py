"""What a coordinator needs to carry on, saved with every transaction so that opening reads no history."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from ..domain.budget import Usage


class _Counters(BaseModel):
    # They are set several times for each item, and pydantic's own setter takes ten times as long.
    __setattr__ = object.__setattr__


class StreamCursor(_Counters):
    """How far a replay has come."""

    rows: int = 0
    failed: int = 0
    chain: str = ""
    """A hash of the rows so far, which tells whether a resumed replay has the same data."""
    fingerprint: str
    """Covers the definition and the kind of review."""
    started_at: str


class Checkpoint(_Counters):
    events: int = 0
    position: int = 0
    labels: int = 0
    items: int = 0
    answers: int = 0
    edition: int = 0
    model: str = ""
    """The version that the provider last answered with."""
    awaiting: dict[str, int] = Field(default_factory=dict)
    review: dict[str, dict[str, Any]] = Field(default_factory=dict)
    streams: dict[str, StreamCursor] = Field(default_factory=dict)
    earlier_usage: Usage | None = None
    """What was spent before the snapshot that this store was restored from."""

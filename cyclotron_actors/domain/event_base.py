"""What all events share."""

from __future__ import annotations

from .record import Record


class BaseEvent(Record):
    """One entry in a cyclotron's log. The store fills in `seq`, `at` and `position` when it appends the event."""

    seq: int = 0
    """The cursor: events count from 1, without gaps."""
    at: float = 0
    """Epoch seconds."""
    position: int = 0
    """How many decisions had been made, this event's own included."""
    classifier: str | None = None

"""What serves for one classifier."""

from __future__ import annotations

from pydantic import Field

from .ideas import Stage
from .questions import Context
from .record import Record


class Version(Record):
    """A context and the head fitted for it. A refit changes the head and keeps the number."""

    number: int = 1
    context: Context
    head: str | None = None
    """The hash of the head's bytes. Without one, the raw answer serves."""
    refits: int = 0
    promotions: int = 0
    """How many of the versions up to this one were won on evidence."""
    stand_in: Context | None = None
    """After an example is dropped, answers given under the earlier context stand in where an item has no others."""
    stale_since: float | None = None
    """When a correction undid something that the context was written from, in epoch seconds."""
    provisional: bool = False
    """Whether its rubric is the first one, which is adopted without passing the gate."""
    ideas: dict[Stage, str] = Field(default_factory=dict)
    """The idea behind each part of the context that was learned."""
    cites: dict[Stage, tuple[str, ...]] = Field(default_factory=dict)
    """The items that each part was written from."""

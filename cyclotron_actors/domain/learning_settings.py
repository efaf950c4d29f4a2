"""The `[learning]` table of a config."""

from __future__ import annotations

from pydantic import Field

from .record import Record


class LearningSettings(Record):
    """How heads are fitted, and when what was learned takes effect in a replay."""

    enabled: bool = True
    """False: decide and record only."""
    text_features: bool = True
    """Whether the head may use the item's own text beside the answers."""
    embeddings: bool | None = None
    """Whether text features include a sentence embedding. It needs the local encoder, so by default only `local`."""
    fit_on_development: bool = True
    """Whether the head that serves is also fitted on development labels."""
    max_lag: int = Field(default=1024, ge=0, le=8192)
    """In a replay, learning that starts at item t takes effect about t/8 items later, and at most this many."""

"""The `[review]` table of a config: which decisions people are asked to review."""

from __future__ import annotations

from .record import Record


class ReviewProgram(Record):
    """Starts at full review, and asks for less as the classifier earns trust."""

"""What one classifier has learned so far."""

from __future__ import annotations

from ..domain.questions import Context
from ..domain.record import Record
from ..domain.versions import Version


class Portfolio(Record):
    """Saved whenever it changes, so it stays bounded: history belongs in the log."""

    active: Version
    corrections: int = 0
    """Counts the changes that make a running job's frozen view untrustworthy."""

    @property
    def shadows(self) -> tuple[Context, ...]:
        """The contexts of live ideas, whose questions ride in each item's own request."""
        return ()

    @property
    def heads(self) -> set[str]:
        """The heads that the store must keep."""
        return {self.active.head} if self.active.head else set()

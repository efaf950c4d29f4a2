"""The firewall's first step: which partition an item belongs to, decided before its label is known."""

from __future__ import annotations

from ..domain.items import Partition
from ..domain.record import draw

EARLY_ITEMS = 1_000
"""The first items are split 60/20/20, so that evidence arrives early. Later ones are split 90/5/5."""


def partition_of(text_key: str, position: int, seed: int) -> Partition:
    """The thresholds nest: a text that is protected late would have had the same partition early."""
    value = draw("partition", seed, text_key)
    if value < 0.10:
        return "holdout" if value < 0.05 else "development"
    if value < 0.40 and position < EARLY_ITEMS:
        return "holdout" if value < 0.25 else "development"
    return "training"

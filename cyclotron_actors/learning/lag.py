"""When learning takes effect in a replay."""

from __future__ import annotations


def effect_at(position: int, max_lag: int) -> int:
    """The position from which learning that started at `position` serves. It never decreases with `position`.

    Rounding up to a grid makes work that started close together take effect together, which keeps batches large.
    """
    lag = min(position // 8, max_lag)
    grid = 1 << max(0, (lag // 4).bit_length() - 1)
    return -(-(position + lag) // grid) * grid

"""Is one frozen side better than another on the same labels? A paired randomisation test (Yeh, 2000)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blocks import Floats, Indices

_DRAWS = 20_000
_RESAMPLES = 2_000
_BLOCK = 500


class Difference(NamedTuple):
    """The second side's score minus the first's."""

    change: float
    interval: tuple[float, float]
    """About 95%, by the bootstrap."""
    p_value: float
    """Two-sided. For accuracy under equal weights, the test is McNemar's."""


def paired_difference(
    truth: Indices, first: Indices, second: Indices, weights: Floats, positive: Sequence[int] = ()
) -> Difference:
    """In F1 of the `positive` classes against the rest, or without any in accuracy. It repeats exactly."""

    def terms(said: Indices) -> Floats:
        """Either score is the sum of the first column over the sum of the second."""
        present, claimed = np.isin(truth, positive) * 1.0, np.isin(said, positive)
        columns = (2 * present * claimed, present + claimed) if positive else (said == truth, np.ones(len(truth)))
        return np.column_stack(columns) * weights[:, None]

    def change(sums: Floats) -> NDArray[np.float64]:
        scores = sums[..., ::2] / np.maximum(sums[..., 1::2], 1e-12)
        return np.asarray(scores[..., 1] - scores[..., 0])

    rows, random = np.hstack([terms(first), terms(second)]), np.random.default_rng(0)
    observed = float(change(rows.sum(axis=0)))
    swaps = np.roll(rows, 2, axis=1) - rows
    swaps = swaps[swaps.any(axis=1)]
    swapped = [random.integers(2, size=(_BLOCK, len(swaps))) @ swaps for _ in range(_DRAWS // _BLOCK)]
    extreme = np.abs(change(rows.sum(axis=0) + np.vstack(swapped))) >= abs(observed) - 1e-9
    evenly = np.full(len(rows), 1 / len(rows))
    resampled = [random.multinomial(len(rows), evenly, _BLOCK) @ rows for _ in range(_RESAMPLES // _BLOCK)]
    low, high = np.quantile(change(np.vstack(resampled)), [0.025, 0.975]).tolist()
    return Difference(observed, (low, high), (1 + int(extreme.sum())) / (1 + _DRAWS))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of several tests, the chance of any false finding is the level at which they are read."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(min(value, 1)) for value in adjusted[np.argsort(order)]]

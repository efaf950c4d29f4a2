"""How sure a mean over seeds is. Both the seeds and the items are samples, so its interval allows for both.

An item's part comes from its influence on the figure (the delta method), and the seeds' from Student's t. Seeds
alone would give an interval of almost nothing, since they all see the same items.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..domain.metrics import Interval

Z = 1.959964


class Sample(NamedTuple):
    """One run's figure. Each item, known by a number, moves it by about its influence."""

    value: float
    items: NDArray[np.int64]
    influence: NDArray[np.float64]


def samples_of(items: NDArray[np.int64], truth: NDArray[np.int16], said: NDArray[np.int16]) -> dict[str, Sample]:
    """Accuracy and macro-F1, of at least one labelled item."""
    right, classes = truth == said, int(max(truth.max(), said.max())) + 1
    sizes = np.bincount(truth, minlength=classes) + np.bincount(said, minlength=classes)
    share = 1 / np.maximum(sizes, 1) / np.count_nonzero(sizes)
    f1 = 2 * np.bincount(truth[right], minlength=classes) / np.maximum(sizes, 1)
    on_f1 = (2 * right - f1[truth]) * share[truth] - f1[said] * share[said]
    return {
        "accuracy": Sample(float(right.mean()), items, (right - right.mean()) / len(items)),
        "macro_f1": Sample(float(f1[sizes > 0].mean()), items, on_f1),
    }


def weighted(samples: Sequence[Sample], weights: Sequence[float]) -> Sample:
    items, index = np.unique(np.concatenate([sample.items for sample in samples]), return_inverse=True)
    influence = np.concatenate([sample.influence * weight for sample, weight in zip(samples, weights, strict=True)])
    value = float(np.dot([sample.value for sample in samples], weights))
    return Sample(value, items, np.bincount(index, influence).astype(np.float64))


def mean_of(samples: Sequence[Sample]) -> Sample:
    return weighted(samples, [1 / len(samples)] * len(samples))


def mean_over_seeds(samples: Sequence[Sample], lowest: float) -> tuple[float, Interval]:
    """The mean, and its 95% interval within `lowest` and 1."""
    from scipy.special import stdtrit

    mean, seeds = mean_of(samples), len(samples)
    of_seeds = stdtrit(seeds - 1, 0.975) * np.std([s.value for s in samples], ddof=1) / seeds**0.5 if seeds > 1 else 0
    # One item's worth is added, or a run without any error would claim to be certain.
    half = hypot(Z * float(np.linalg.norm(mean.influence)), Z / len(mean.items), of_seeds)
    return mean.value, (max(lowest, mean.value - half), min(1.0, mean.value + half))

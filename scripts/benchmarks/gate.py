"""Simulates the gate's test and the screen: power, and false promotions. Usage: gate.py [--seeds N]"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from cyclotron_actors.learning.blocks import Floats
from cyclotron_actors.learning.evidence import ErrorBudget, Evidence, logits_of, tempered
from cyclotron_actors.learning.halving import Halving, Scores

Trial = Callable[[np.random.Generator], Evidence]
ONE_IDEA = 20
"""The threshold of a single test at the 5% level."""


def binary(logit: Floats) -> Floats:
    chance = 1 / (1 + np.exp(-logit))
    return np.column_stack([1 - chance, chance])


def sides(rng: np.random.Generator, accuracies: Sequence[float], labels: int) -> tuple[list[Floats], np.ndarray]:
    """Calibrated classifiers whose margins are normal, with unit variance and correlation 0.8; and the truth."""
    truth, shared = rng.integers(2, size=labels), rng.normal(size=labels)
    means = [NormalDist().inv_cdf(accuracy) for accuracy in accuracies]
    margins = [mean + 0.8**0.5 * shared + 0.2**0.5 * rng.normal(size=labels) for mean in means]
    return [binary(2 * mean * margin * (2 * truth - 1)) for mean, margin in zip(means, margins, strict=True)], truth


def better(points: float, labels: int, threshold: float = ONE_IDEA) -> Trial:
    def trial(rng: np.random.Generator) -> Evidence:
        (incumbent, idea), truth = sides(rng, [0.75, 0.75 + points / 100], labels)
        return Evidence().extended(incumbent, idea, truth, 1, threshold)

    return trial


def miscalibrated(power: float, shift: float, copy: bool) -> Trial:
    """The incumbent is distorted. The idea is calibrated: the same classifier, or another that is as good."""

    def trial(rng: np.random.Generator) -> Evidence:
        (incumbent, other), truth = sides(rng, [0.75, 0.75], 1000)
        distorted = tempered(logits_of(incumbent) + np.array([0, shift]), power)
        return Evidence().extended(distorted, incumbent if copy else other, truth, 1, ONE_IDEA)

    return trial


def errors_reported() -> Trial:
    """An equal idea, with a 10% sample and every other error of the incumbent reported by reviewers."""

    def trial(rng: np.random.Generator) -> Evidence:
        (incumbent, idea), truth = sides(rng, [0.75, 0.75], 4000)
        sampled = rng.random(len(truth)) < 0.1
        seen = sampled | (incumbent.argmax(axis=1) != truth)
        return Evidence().extended(incumbent[seen], idea[seen], truth[seen], 0.1 * sampled[seen], ONE_IDEA)

    return trial


def better_where_reviewed(weighted: bool, floors: float | None) -> Trial:
    """An idea that is far better on the 15% of items that are always reviewed, and as much worse on the rest."""

    def trial(rng: np.random.Generator) -> Evidence:
        always = rng.random(4000) < 0.15
        propensities = np.where(always, 1, 0.05)
        truth = rng.integers(2, size=len(always))

        def calibrated(accuracy: Floats) -> Floats:
            agrees = np.where(rng.random(len(truth)) < accuracy, truth, 1 - truth)
            return binary(np.log(accuracy / (1 - accuracy)) * (2 * agrees - 1))

        # Both sides' mean Brier score is 0.2273.
        incumbent, idea = calibrated(np.where(always, 0.55, 0.9)), calibrated(np.where(always, 0.95, 0.8515))
        seen = rng.random(len(truth)) < propensities
        given = propensities[seen] if weighted else 1
        return Evidence().extended(incumbent[seen], idea[seen], truth[seen], given, ONE_IDEA, floors)

    return trial


def coin_flips(rng: np.random.Generator) -> bool:
    """Whether any of 40 ideas is promoted, one starting every 25 of 1,000 random labels. All heads are overfitted."""
    truth, budget = rng.integers(2, size=1000), ErrorBudget()
    incumbent = binary(rng.normal(size=1000) * rng.uniform(0, 1.5))
    for start in range(0, 1000, 25):
        threshold, budget = budget.spend()
        idea = binary(rng.normal(size=1000 - start) * rng.uniform(0, 1.5))
        if Evidence().extended(incumbent[start:], idea, truth[start:], 1, threshold).proven:
            return True
    return False


def screen(rng: np.random.Generator, points: float, ideas: int = 16, items: int = 1000) -> Halving:
    """A finished screen of equal ideas, in which the one named "planted" is better by `points`."""
    names = [f"equal {number}" for number in range(1, ideas)] + ["planted"]
    (incumbent, *answers), truth = sides(rng, [0.75] * ideas + [0.75 + points / 100], items)
    plan = Halving(names, items, seed=int(rng.integers(2**32)))
    while (current := plan.round) is not None:
        rows = list(current.items)
        plan.advance({n: Scores(incumbent[rows], answers[names.index(n)][rows], truth[rows]) for n in current.ideas})
    return plan


def generators(seeds: int) -> list[np.random.Generator]:
    return [np.random.default_rng(seed) for seed in range(seeds)]


def power(trial: Trial, seeds: int) -> tuple[float, float]:
    """The share of trials that are proven, and the median labels that it took."""
    needed = np.array([trial(rng).proven_at or np.inf for rng in generators(seeds)])
    return float(np.isfinite(needed).mean()), float(np.median(needed))


def threshold_of(trial: int) -> float:
    return ErrorBudget(trials=trial - 1).spend()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    seeds = parser.parse_args().seeds
    trials = {
        "+10 points, 400 labels": better(10, 400),
        "+5 points, 400 labels": better(5, 400),
        **{f"+10 points, 1,000 labels, as trial {n}": better(10, 1000, threshold_of(n)) for n in (1, 10, 50)},
        **{f"+5 points, 1,000 labels, as trial {n}": better(5, 1000, threshold_of(n)) for n in (1, 10, 50)},
        "equal idea, 400 labels": better(0, 400),
        "equal idea, 2,000 labels": better(0, 2000),
        "sharpened copy of an under-confident incumbent": miscalibrated(0.3, 0, copy=True),
        "equal idea, under-confident incumbent": miscalibrated(0.3, 0, copy=False),
        "shifted copy of a biased incumbent": miscalibrated(1, 1.5, copy=True),
        "equal idea, biased incumbent": miscalibrated(1, 1.5, copy=False),
        "equal idea, every error reported": errors_reported(),
        "equal idea, better only where review is certain": better_where_reviewed(True, 0.05),
        "  without floors": better_where_reviewed(True, None),
        "  without weights": better_where_reviewed(False, None),
    }
    for name, trial in trials.items():
        proven, median = power(trial, seeds)
        print(f"{name:50} proven {proven:6.1%}" + (f", median {median:.0f} labels" if median < np.inf else ""))
    print(f"coin flips: {sum(map(coin_flips, generators(100)))} of 100 runs contain a promotion")
    for points in (10, 5, 0):
        winners = [screen(rng, points).winner for rng in generators(200)]
        print(f"screen, +{points} points: {winners.count('planted')} of 200 name it, {winners.count(None)} no winner")


if __name__ == "__main__":
    main()

"""Simulates the review program: tapering, drift and the unreviewed estimate."""

from __future__ import annotations

import argparse
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from statistics import mean, median

import numpy as np
import orjson

from cyclotron_actors.domain.review_program import ReviewProgram
from cyclotron_actors.learning.review import ReviewState, route

Classifier = Callable[[Random], tuple[float | None, bool]]
"""Makes a decision: its confidence, and whether it is right."""
DEFAULTS = ReviewProgram()
DECISIONS, DROP_AT = 5000, 3000


def calibrated(accuracy: float, drop: float = 0.0) -> Classifier:
    """Two classes, with most decisions near certainty. `drop` lowers its accuracy and leaves its confidence."""

    def decide(rng: Random) -> tuple[float, bool]:
        confidence = 1 - rng.random() ** (0.5 / (1 - accuracy) - 1) / 2
        return confidence, rng.random() < confidence * (1 - drop / accuracy)

    return decide


def constant(confidence: float | None, accuracy: float) -> Classifier:
    return lambda rng: (confidence, rng.random() < accuracy)


@dataclass
class Run:
    state: ReviewState
    rates: list[float]
    unreviewed: list[bool]

    @property
    def alarmed(self) -> bool:
        return any(before < after == 1 for before, after in zip(self.rates, self.rates[1:], strict=False))

    @property
    def delay(self) -> float:
        """Decisions from the drop to full review."""
        return next((n for n, rate in enumerate(self.rates[DROP_AT:]) if rate == 1), np.inf)

    @property
    def covered(self) -> bool:
        interval = self.state.unreviewed()
        return interval is not None and interval.low <= mean(self.unreviewed) <= interval.high


def simulate(
    seed: int,
    before: Classifier,
    after: Classifier | None = None,
    *,
    late: int = 0,
    answered: float = 1.0,
    program: ReviewProgram = DEFAULTS,
) -> Run:
    """`after` takes over at `DROP_AT`. A share of the requests is `answered`, each `late` decisions later."""
    rng, run, waiting = Random(seed), Run(ReviewState(program), [], []), deque()
    for now in range(DECISIONS):
        confidence, correct = (after if after and now >= DROP_AT else before)(rng)
        selected, _, propensity, _ = route([run.state], [confidence], rng.random(), now)
        if selected and rng.random() < answered and now + late < DECISIONS:
            waiting.append((now + late, confidence, correct, propensity))
        else:
            run.unreviewed.append(correct)
        while waiting and waiting[0][0] <= now:
            run.state.record(*waiting.popleft()[1:], 1)
        run.rates.append(run.state.rate(now))
    return run


def simulations(seeds: int, program: ReviewProgram = DEFAULTS) -> Iterator[str]:
    cases = {
        **{f"calibrated, {a:.0%}": (calibrated(a), calibrated(a, 0.15), {}) for a in (0.85, 0.9, 0.95, 0.97)},
        "90%, reviews 100 late, 30% never": (calibrated(0.9), calibrated(0.9, 0.15), {"late": 100, "answered": 0.7}),
        "95%, confidence falls too": (calibrated(0.95), calibrated(0.8), {}),
        "92%, always says 92%": (constant(0.92, 0.92), constant(0.92, 0.77), {}),
        "95%, no confidence": (constant(None, 0.95), constant(None, 0.8), {}),
    }
    yield f"{'':34} ends lowest  false alarm  median delay  interval covers (steady, with drop)"
    for name, (before, after, options) in cases.items():
        steady = [simulate(seed, before, program=program, **options) for seed in range(seeds)]
        dropped = [simulate(seed, before, after, program=program, **options) for seed in range(seeds)]
        delay = median(run.delay for run in dropped if run.rates[DROP_AT - 1] == program.rates[-1])
        yield (
            f"{name:34} {mean(run.rates[-1] == program.rates[-1] for run in steady):11.1%}"
            f"  {mean(run.alarmed for run in steady):11.1%}  {delay:12.0f}"
            f"  {mean(run.covered for run in steady):15.1%} {mean(run.covered for run in dropped):.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    print(*simulations(parser.parse_args().seeds), sep="\n")
    state, start = simulate(0, calibrated(0.95)).state, time.process_time()
    for now in range(100_000):
        route([state], [0.9], 0.5, now)
    print(f"route: {(time.process_time() - start) * 10:.1f} µs; saved state: {len(orjson.dumps(state.dump()))} bytes")


if __name__ == "__main__":
    main()

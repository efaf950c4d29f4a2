"""Simulates the review program: tapering, drift, the unreviewed estimate, and errors caught on public data."""

from __future__ import annotations

import argparse
import gzip
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import mean, median

import numpy as np
import orjson

from cyclotron_actors.domain.items import text_of
from cyclotron_actors.domain.review_program import ReviewProgram
from cyclotron_actors.learning.review import ReviewState, route

Classifier = Callable[[Random], tuple[float | None, bool]]
"""Makes a decision: its confidence, and whether it is right."""
DEFAULTS = ReviewProgram()
DECISIONS, DROP_AT, LABELS = 5000, 3000, 1500
TASKS = {
    "clinc_routing": ["domain"],
    "banking77": ["intent"],
    "nlupp_banking": slice(6),
    "review_nudging": ["screening"],
    "review_software": ["screening"],
}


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


def effort(folder: Path, task: str, seed: int, program: ReviewProgram = DEFAULTS) -> np.ndarray:
    """(propensity, wrong share of its labels) for up to 4,000 items that follow 1,500 fully reviewed ones.

    Heads see the text and its embedding, and are refitted on the reviewed items as they come.
    """
    from cyclotron_actors.learning.fitting import fit_head
    from cyclotron_actors.learning.head import Head
    from cyclotron_actors.learning.text import text_features
    from cyclotron_actors.learning.training import TrainingSet, next_refit
    from cyclotron_actors.providers.encoder import Encoder

    rng, names = Random(seed), TASKS[task]
    with gzip.open(folder / f"{task}.jsonl.gz") as lines:
        rows = [orjson.loads(line) for line in lines][: LABELS + 4000]
    names = list(rows[0]["labels"])[names] if isinstance(names, slice) else names
    rng.shuffle(rows)
    texts = [text_of(row["values"]) for row in rows]
    vectors = Encoder().embed(texts)
    truths = [np.unique([row["labels"][name] for row in rows], return_inverse=True)[1] for name in names]

    def decisions(truth: np.ndarray, reviewed: dict[int, float], start: int) -> list[tuple[float, bool]]:
        classes, known = int(truth.max()) + 1, list(reviewed)
        blank, seen = [[[1 / classes] * classes]], [texts[row] for row in known]
        weights = [1 / propensity for propensity in reviewed.values()]
        training = TrainingSet(
            classes, (), truth[known].tolist(), weights, seen, [classes], blank * len(known), seen, vectors[known]
        )
        head = Head.from_bytes(fit_head(training))
        probabilities = head.predict(blank * (len(rows) - start), text_features(texts[start:], vectors[start:]))
        chosen = head.choose(probabilities)
        confidences = probabilities[np.arange(len(chosen)), chosen]
        return list(zip(confidences.tolist(), (chosen == truth[start:]).tolist(), strict=True))

    states, reviewed, due, results = [ReviewState(program) for _ in names], dict.fromkeys(range(200), 1.0), 0, []
    for state in states:
        state.override(1.0, "benchmark", LABELS, 0)
    for row in range(len(reviewed), len(rows)):
        if len(reviewed) >= due:
            due, streams = next_refit(len(reviewed)), zip(*(decisions(t, reviewed, row) for t in truths), strict=True)
        confidences, corrects = zip(*next(streams), strict=True)
        selected, _, propensity, _ = route(states, confidences, rng.random(), row)
        if selected:
            reviewed[row] = propensity
            for state, confidence, correct in zip(states, confidences, corrects, strict=True):
                state.record(confidence, correct, propensity, 1)
        if row >= LABELS:
            results.append((propensity, 1 - mean(corrects)))
    return np.array(results)


def effort_line(task: str, results: np.ndarray) -> str:
    """Expected values over the draws, beside random review of as many items."""
    propensity, wrong = results.T
    cost, errors, caught = propensity.mean(), wrong.mean(), (propensity * wrong).mean()
    return (
        f"{task:16} accuracy {1 - errors:.1%}, reviews {cost:.1%}, errors per review {caught / cost:.3f} "
        f"(random {errors:.3f}, ratio {caught / cost / errors:.2f}), "
        f"accuracy after review {1 - errors + caught:.1%} (random {1 - errors * (1 - cost):.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--data", type=Path, help="the folder of public sets; without it, only the simulations run")
    parser.add_argument("--shuffles", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.seeds:
        print(*simulations(arguments.seeds), sep="\n")
    state, start = simulate(0, calibrated(0.95)).state, time.process_time()
    for now in range(100_000):
        route([state], [0.9], 0.5, now)
    print(f"route: {(time.process_time() - start) * 10:.1f} µs; saved state: {len(orjson.dumps(state.dump()))} bytes")
    for task in TASKS if arguments.data else ():
        print(effort_line(task, np.vstack([effort(arguments.data, task, s) for s in range(arguments.shuffles)])))


if __name__ == "__main__":
    main()

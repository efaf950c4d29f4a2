"""Errors that the review program catches on the public sets, beside random review of as many items.

The local model and the heads are as in a replay. The first 1,500 items are all reviewed. Then the program chooses,
for up to 4,000 more, and the heads are refitted on what it chose.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from cyclotron_actors.domain.review_program import ReviewProgram
from cyclotron_actors.learning.partitions import partition_of
from cyclotron_actors.learning.review import ReviewState, route
from cyclotron_actors.learning.training import next_refit

from . import labels

FIRST_HEAD, REVIEWED, CHOSEN = 200, 1500, 4000


def effort(tasks, seed):
    """For each item past the fully reviewed ones, its propensity, its share of wrong labels, and the expected share."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(tasks[0].labels))[: REVIEWED + CHOSEN]

    def decisions(task, start):
        head = task.fit(order[list(taught)], seed, [1 / propensity for propensity in taught.values()])
        chosen, probabilities = task.decide(head, order[start:])
        confidences = probabilities[np.arange(len(chosen)), chosen]
        return zip(confidences.tolist(), (chosen == task.labels[order[start:]]).tolist(), strict=True)

    states, taught = (
        [ReviewState(ReviewProgram()) for _ in tasks],
        dict.fromkeys(tasks[0].trainable(order[:FIRST_HEAD], seed), 1.0),
    )
    for state in states:
        state.override(1.0, "benchmark", REVIEWED, 0)
    due, results = 0, []
    for at in range(FIRST_HEAD, len(order)):
        if len(taught) >= due:
            due, streams = next_refit(len(taught)), zip(*(decisions(task, at) for task in tasks), strict=True)
        confidences, corrects = zip(*next(streams), strict=True)
        selected, _, propensity, _ = route(states, confidences, generator.random(), at)
        if selected:
            for state, confidence, correct in zip(states, confidences, corrects, strict=True):
                state.record(confidence, correct, propensity, 1)
            if partition_of(tasks[0].keys[order[at]], at, seed) != "holdout":
                taught[at] = propensity
        if at >= REVIEWED:
            results.append((propensity, 1 - np.mean(corrects), 1 - np.mean(confidences)))
    return results


def row(name, results):
    """Expected values over the draws. Random review is in brackets.

    The last figure is the ratio of as many reviews given to the least sure items alone, with no audit.
    """
    propensity, wrong, doubt = np.transpose(results)
    cost, errors, caught = propensity.mean(), wrong.mean(), (propensity * wrong).mean()
    least_sure = wrong[np.argsort(-doubt)[: round(propensity.sum())]].mean() / errors
    return (
        f"| {name} | {1 - errors:.1%} | {cost:.1%} | {caught / cost:.3f} ({errors:.3f}) | {caught / cost / errors:.2f} "
        f"| {1 - errors + caught:.1%} ({1 - errors * (1 - cost):.1%}) | {least_sure:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--shuffles", type=int, default=5)
    parser.add_argument("--task", action="append", choices=labels.TASKS)
    given = parser.parse_args()
    print("| Set | Accuracy | Reviewed | Errors per review | Ratio | Accuracy after review | Ratio with no audit |")
    print("|---" * 7 + "|")
    for name in given.task or labels.TASKS:
        tasks = list(labels.load(given.data, name))
        seeds = range(given.shuffles)
        print(row(name, [each for seed in seeds for each in effort(tasks, seed)]), flush=True)
        if len(tasks) > 1:
            alone = [each for task in tasks for seed in seeds for each in effort([task], seed)]
            print(row(f"{name}, each classifier alone", alone), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

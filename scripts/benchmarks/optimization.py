"""Counts the decision requests that our loop and GEPA need for the same held-out accuracy. From the repository's root:

    python -m scripts.benchmarks.optimization [--seeds N] [--task NAME]

Both start from no rubric, and get the same labels, simulated model and scripted proposer. So this measures the loops
and says nothing of quality with real models. GEPA never pays twice for an answer. All our requests count, including
the one that serves each item. Scoring on the held-out items is free for both, and neither sees the result.
"""

import argparse
import asyncio
import random
from collections import Counter
from functools import cache
from math import inf
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple

import gepa

from cyclotron_actors import Capabilities, Cyclotron, LabeledItem, OptimizerAgent, Question
from cyclotron_actors.providers.simulated import SimulatedProvider
from tests.support.planted import FILLER, briefing_of, planted_definition

TASKS = {"few": (4, 1.0), "many": (24, 1.0), "unexplained": (8, 0.0)}
"""How many words make a message urgent, and the share of reviews that name the word."""
GEPA_SETTINGS = {"default": (100, None), "small validation": (30, None), "large minibatch": (30, 20)}
"""The validation labels and the minibatch, where None is GEPA's default."""
LABELS, HELD_OUT, GEPA_BUDGET = 600, 1_000, 3_000
CHECKPOINTS = (*range(10, 100, 10), *range(100, 300, 25), *range(300, LABELS + 1, 50))
TOLERANCE = 0.01
"""The model's noise alone moves a score this much, so either side has reached a score once it is this near."""


class Point(NamedTuple):
    requests: float
    questions: float
    accuracy: float


def messages(task, count, seed, noise):
    """Two in five hold a cause, the nth of which is 1/n as common as the first. `noise` of the labels are flipped."""
    (kinds, explained), chance = TASKS[task], random.Random(seed)
    for index in range(count):
        causes = chance.choices(range(kinds), [1 / (n + 1) for n in range(kinds)], k=chance.random() < 0.4)
        words = [*chance.sample(FILLER, 5), *(f"cause{n}" for n in causes)]
        reason = causes and chance.random() < explained and f"Any {words[-1]} matters"
        flipped = chance.random() < noise
        chance.shuffle(words)
        yield LabeledItem(
            id=f"{seed}-{index}",
            values={"text": " ".join(words)},
            labels={"urgent": "yes" if bool(causes) != flipped else "no"},
            explanations={"urgent": reason} if reason and not flipped else {},
        )


def propose(rubric, shown):
    """The proposer of both sides. It adds the words that explanations name, and its best guess at the unexplained
    misses. It drops words that it sees only in false alarms."""
    yes, no, missed, alarms, named = Counter(), Counter(), Counter(), Counter(), set()
    for item in shown:
        words, urgent = item["values"]["text"].split(), item["label"] == "yes"
        (yes if urgent else no).update(words)
        if "explanation" in item:
            named.add(item["explanation"].split()[1])
        elif "wrongly_predicted" in item:
            (missed if urgent else alarms).update(words)
    kept = {word for word in rubric.removesuffix(": yes.").split(", ") if word and (yes[word] or not alarms[word])}
    guesses = [word for word, _ in missed.most_common() if word not in kept and yes[word] > 2 * no[word]]
    words = sorted(kept | named | set(guesses[:1]))
    return f"{', '.join(words)}: yes." if words else ""


class Model:
    """The simulated model, which counts what it is asked."""

    identity = "counted"
    capabilities = Capabilities(billable=False)

    def __init__(self, definition):
        self.provider, self.classifier = SimulatedProvider(definition.model), definition.classifiers[0]
        self.requests = self.questions = 0

    def __deepcopy__(self, _):
        return self

    async def classify_many(self, state, questions):
        self.requests += 1
        self.questions += len(questions)
        answers = (await self.provider.ask(state, list(questions.values()))).answers
        pairs = zip(questions.items(), answers, strict=True)
        return {name: dict(zip(question.labels, answer, strict=True)) for (name, question), answer in pairs}

    async def decide(self, rubric, items):
        question = Question(instructions=self.classifier.question, labels=self.classifier.labels, rubric=rubric)
        answers = [(await self.classify_many(item.values, {"q": question}))["q"] for item in items]
        return [max(answer, key=answer.get) for answer in answers]


def accuracy(labels, items):
    return fmean(label == item.labels["urgent"] for label, item in zip(labels, items, strict=True))


class Adapter:
    """GEPA's view of the task. It remembers every answer, since GEPA's own cache covers validation items only."""

    def __init__(self, model, run):
        self.model, self.run, self.answers, self.leaders = model, run, {}, []

    def evaluate(self, batch, candidate, capture_traces=False):
        rubric, shown = candidate["rubric"], []
        new = {(rubric, item.id): item for item in batch if (rubric, item.id) not in self.answers}
        self.answers.update(zip(new, self.run(self.model.decide(rubric, new.values())), strict=True))
        outputs = [self.answers[rubric, item.id] for item in batch]
        for item, output in zip(batch, outputs, strict=True):
            seen = {"values": item.values, "label": item.labels["urgent"]}
            seen |= {"explanation": item.explanations["urgent"]} if item.explanations else {}
            shown.append(seen | ({"wrongly_predicted": output} if output != seen["label"] else {}))
        scores = [float("wrongly_predicted" not in seen) for seen in shown]
        return gepa.EvaluationBatch(outputs, scores, shown if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"rubric": eval_batch.trajectories}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        return {"rubric": propose(candidate["rubric"], reflective_dataset["rubric"])}

    def on_valset_evaluated(self, event):
        if event["is_best_program"]:
            self.leaders.append((self.model.requests, event["candidate"]["rubric"]))


def gepa_curve(definition, labelled, held_out, validation, minibatch):
    """A point for each rubric that led on validation, and a last one for the result at the end of the budget."""
    with asyncio.Runner() as runner:
        adapter = Adapter(Model(definition), runner.run)
        result = gepa.optimize(
            seed_candidate={"rubric": ""},
            trainset=labelled[validation:],
            valset=labelled[:validation],
            adapter=adapter,
            callbacks=[adapter],
            reflection_minibatch_size=minibatch,
            max_metric_calls=GEPA_BUDGET,
            cache_evaluation=True,
            seed=definition.seed,
            logger=SimpleNamespace(log=lambda _: None),
        )
        score = cache(lambda rubric: accuracy(runner.run(Model(definition).decide(rubric, held_out)), held_out))
        leaders = [*adapter.leaders, (adapter.model.requests, result.best_candidate["rubric"])]
        return [Point(requests, requests, score(rubric)) for requests, rubric in leaders]


def agent(prompt):
    task, data = briefing_of(prompt)
    rubric = task == "rubric" and propose(data["rubric"], data["items"])
    return {"ideas": [{"operator": "mutate", "rubric": rubric}] if rubric and rubric != data["rubric"] else []}


async def our_score(cyclotron, held_out):
    """On a copy, so that the held-out items leave no trace in the store that is learning."""
    with TemporaryDirectory() as scratch:
        archive, copy, definition = Path(scratch, "snapshot"), Path(scratch, "copy"), cyclotron.definition
        await cyclotron.snapshot(archive)
        Cyclotron.restore(archive, copy)
        options = {"runtime": "inline", "background": False}
        async with Cyclotron.open(copy, definition, Model(definition), OptimizerAgent(agent), **options) as frozen:
            return accuracy([decision.label for decision in await frozen.decide_many(held_out)], held_out)


async def our_curve(definition, labelled, held_out, goal):
    """A point at each checkpoint until the goal is reached, and a last one after all the labels."""
    model, curve = Model(definition), []
    with TemporaryDirectory() as folder:
        async with Cyclotron.open(folder, definition, model, OptimizerAgent(agent), runtime="inline") as cyclotron:
            for count in CHECKPOINTS:
                await cyclotron.replay(labelled[:count])
                if count == LABELS or not curve or curve[-1].accuracy < goal - TOLERANCE:
                    curve.append(Point(model.requests, model.questions, await our_score(cyclotron, held_out)))
            assert model.requests == (await cyclotron.usage()).requests
    return curve


def reaching(curve, goal):
    return next((point for point in curve if point.accuracy >= goal - TOLERANCE), Point(inf, inf, 0))


def measure(task, seed):
    """GEPA's curves by its settings, and ours by whether text features are on."""
    labelled, held_out = list(messages(task, LABELS, seed, 0.03)), list(messages(task, HELD_OUT, f"held{seed}", 0))
    definition = planted_definition(seed=seed, **{"model.seed": seed})
    theirs = {name: gepa_curve(definition, labelled, held_out, *own) for name, own in GEPA_SETTINGS.items()}
    goal = max(curve[-1].accuracy for curve in theirs.values())
    variants = {on: definition.with_settings({"learning.text_features": on}) for on in (True, False)}
    return theirs, {on: asyncio.run(our_curve(own, labelled, held_out, goal)) for on, own in variants.items()}


def compared(theirs, ours):
    """The cells of one row, from each side's curve for each seed."""
    rows = []
    for their, our in zip(theirs, ours, strict=True):
        end = their[-1]
        first, mine = reaching(their, end.accuracy).requests, reaching(our, end.accuracy)
        ratios = (mine.requests / first, mine.questions / first, mine.requests / end.requests)
        rows.append((end.accuracy, first, end.requests, our[-1].accuracy, mine.requests, *ratios))
    forms = (".1%", ".0f", ".0f", ".1%", ".0f", ".2f", ".2f", ".2f")
    medians = [format(median(column), form) for column, form in zip(zip(*rows, strict=True), forms, strict=True)]
    return *medians, sum(row[5] <= 0.5 for row in rows), sum(row[5] == inf for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--task", choices=TASKS, action="append")
    options = parser.parse_args()
    print(f"Medians of {options.seeds} seeds. A ratio is our requests to reach GEPA's score, over GEPA's.")
    print(
        "task | GEPA | text features | GEPA's score | first reached at | whole budget | our last score | ours at"
        " | ratio | in questions | to the whole budget | seeds at half or less | seeds never there"
    )
    for task in options.task or TASKS:
        theirs, ours = zip(*(measure(task, seed) for seed in range(options.seeds)), strict=True)
        for name in GEPA_SETTINGS:
            for on in (True, False):
                cells = compared([own[name] for own in theirs], [own[on] for own in ours])
                print(task, name, "on" if on else "off", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()

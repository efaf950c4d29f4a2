"""What a comparison found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..domain.items import Values
from ..domain.metrics import Interval, Metrics
from ..domain.questions import Answer
from ..domain.record import Record
from ..learning.blocks import Floats, Indices, raw_probabilities
from ..learning.head import Head
from ..learning.metrics import Tally
from ..learning.paired import holm, paired_difference
from ..learning.selection import Selection
from ..learning.text import TextFeatures
from .compare_preflight import Case, Preflight

ALPHA = 0.05


class SideResult(Record):
    version: int
    refits: int
    final: Metrics
    """Of the labels that the side would serve."""
    raw: Metrics
    """Of the model's own answers, before the head."""


class Disagreement(Record):
    """Each pair is the first side's, then the second's."""

    item_id: str
    values: Values
    label: str
    said: tuple[str, str]
    confidence: tuple[float | None, float | None]
    raw: tuple[str, str]


class ClassifierComparison(Record):
    items: int
    counts: dict[str, int]
    """By label, in the order of the metrics' classes. A label with none has undefined rates."""
    positive_labels: tuple[str, ...]
    """Whose precision, recall and F1 are given. With none, they are means over the labels."""
    first: SideResult
    second: SideResult
    metric: Literal["accuracy", "f1"]
    change: float
    """In `metric`, from the first side to the second."""
    interval: Interval
    p_value: float
    """Two-sided, and adjusted for the number of classifiers compared."""
    better: Literal["first", "second"] | None = None
    verdict: str = ""
    fixed: int
    """Items that only the second side gets right. It `broke` those that only the first does."""
    broke: int
    disagreements: tuple[Disagreement, ...]


class ComparisonReport(Record):
    fingerprint: str
    first: str
    second: str
    items: int
    failed: int
    """Selected items that the provider rejected for good. They count for neither side."""
    excluded: dict[str, int]
    requests: int | None = None
    """New attempts in this invocation, where the comparison had its own workspace."""
    notes: tuple[str, ...]
    classifiers: dict[str, ClassifierComparison]


class Said(NamedTuple):
    labels: Indices
    probabilities: Floats | None


def said_by(
    answers: Sequence[Sequence[Answer]],
    head: Head | None,
    text: TextFeatures,
    labels: Sequence[str],
    order: Sequence[str],
) -> tuple[Said, Said]:
    """The raw and the final result, with a side's `labels` put in `order`."""
    columns = [labels.index(label) for label in order]
    places = np.argsort(columns)
    chances = raw_probabilities([own[0] for own in answers], len(labels))
    bare = any(isinstance(own[0], int) for own in answers)
    raw = Said(places[chances.argmax(axis=1)], None if bare else chances[:, columns])
    if head is None:
        return raw, raw
    final = head.predict(answers, text).round(6)
    return raw, Said(places[head.choose(final)], final[:, columns])


def report(
    frozen: Preflight,
    cases: Sequence[Case],
    first: Mapping[str, tuple[Said, Said]],
    second: Mapping[str, tuple[Said, Said]],
    notes: Sequence[str],
) -> ComparisonReport:
    names = [name for name in frozen.classifiers if any(name in case.labels for case in cases)]
    results = {name: _compare(frozen, name, cases, (first[name], second[name])) for name in names}
    for name, p_value in zip(names, holm([result.p_value for result in results.values()]), strict=True):
        results[name] = _judged(results[name], p_value, frozen.sides[0].name, frozen.sides[1].name)
    return ComparisonReport(
        fingerprint=frozen.fingerprint,
        first=frozen.sides[0].name,
        second=frozen.sides[1].name,
        items=len(cases),
        failed=len(frozen.cases) - len(cases),
        excluded=frozen.excluded,
        notes=notes,
        classifiers=results,
    )


def _compare(
    frozen: Preflight, name: str, cases: Sequence[Case], sides: Sequence[tuple[Said, Said]]
) -> ClassifierComparison:
    selection = Selection(frozen.sides[0].definition.classifier(name))
    labels, rows = selection.labels, [row for row, case in enumerate(cases) if name in case.labels]
    truth = np.array([labels.index(cases[row].labels[name]) for row in rows])
    weights = np.array([cases[row].weights[name] for row in rows])

    def metrics(said: Said) -> Metrics:
        tally = Tally(len(labels), selection.positive)
        tally.add(truth, said.labels[rows], None if said.probabilities is None else said.probabilities[rows], weights)
        return tally.report()

    first, second = (
        SideResult(version=version.number, refits=version.refits, raw=metrics(raw), final=metrics(final))
        for version, (raw, final) in zip([side.versions[name] for side in frozen.sides], sides, strict=True)
    )
    raws, finals = zip(*sides, strict=True)
    before, after = (final.labels[rows] for final in finals)
    positive = () if selection.primary == "accuracy" else selection.positive
    return ClassifierComparison(
        items=len(rows),
        counts=dict(zip(labels, np.bincount(truth, minlength=len(labels)).tolist(), strict=True)),
        positive_labels=[labels[index] for index in selection.positive],
        first=first,
        second=second,
        metric="f1" if positive else "accuracy",
        **paired_difference(truth, before, after, weights, positive)._asdict(),
        fixed=int(((after == truth) & (before != truth)).sum()),
        broke=int(((before == truth) & (after != truth)).sum()),
        disagreements=[
            Disagreement(
                item_id=cases[row].item.id,
                values=cases[row].item.values,
                label=cases[row].labels[name],
                said=[labels[final.labels[row]] for final in finals],
                confidence=[None if p is None else float(p[row, chosen[row]]) for chosen, p in finals],
                raw=[labels[raw.labels[row]] for raw in raws],
            )
            for row in np.array(rows)[before != after]
        ],
    )


def _judged(result: ClassifierComparison, p_value: float, first: str, second: str) -> ClassifierComparison:
    metric = "F1" if result.metric == "f1" else "accuracy"
    better = None if p_value > ALPHA else "second" if result.change > 0 else "first"
    ahead, points = second if result.change > 0 else first, f"{abs(result.change) * 100:.1f} points of {metric}"
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if better:
        verdict = f"{ahead} is better, by {points} on {result.items:,} protected items ({chance})."
    elif not result.disagreements:
        verdict = f"No difference: both give the same label to all {result.items:,} protected items."
    else:
        lead = f"{ahead} is ahead by {points}" if abs(result.change) > 1e-9 else f"they tie in {metric}"
        verdict = f"No clear difference: {lead}, which on {result.items:,} protected items may be chance ({chance})."
    return result.model_copy(update={"p_value": p_value, "better": better, "verdict": verdict})

"""The comparison table of a replay with several runs: each variant's mean over its seeds, beside the first's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
import orjson

from ..domain.metrics import Interval
from ..domain.record import Record
from ..learning.spread import Sample, mean_of, mean_over_seeds, samples_of, weighted
from .run import DECISIONS_FILE, Run, RunReport

Figures = dict[str, Sample]
Variants = Mapping[str, Sequence[tuple[Run, RunReport]]]


class Figure(Record):
    """Intervals are of 95%, and allow for the choice of both items and seeds."""

    mean: float
    interval: Interval
    difference: float | None = None
    """From the first variant, paired by seed and by item."""
    difference_interval: Interval | None = None


class Scores(Record):
    accuracy: Figure
    macro_f1: Figure


class VariantReport(Record):
    """Only finished runs are scored."""

    name: str
    runs: int
    finished: int
    labels: float | None
    """Reviews in a finished run, on average."""
    requests: int
    """Over all its runs and invocations, as are the next two. A shared answer counts for the run that asked first."""
    optimizer_calls: int
    dollars: float | None
    """None if a price is unknown."""
    classifiers: dict[str, Scores]
    overall: Scores | None
    """The mean over its classifiers."""


def compare_variants(variants: Variants) -> list[VariantReport]:
    reports = []
    first: dict[tuple[str, ...], dict[int, Figures]] | None = None
    for name, runs in variants.items():
        finished = {seed: pair for seed, pair in enumerate(runs) if pair[1].state == "done"}
        by_classifier: dict[tuple[str, ...], dict[int, Figures]] = {}
        overall: dict[tuple[str, ...], dict[int, Figures]] = {}
        for seed, (run, _) in finished.items():
            if figures := _figures_of(run):
                # Means over different sets of classifiers are never paired.
                means = {key: mean_of([each[key] for each in figures.values()]) for key in Scores.model_fields}
                overall.setdefault(tuple(sorted(figures)), {})[seed] = means
            for classifier, own in figures.items():
                by_classifier.setdefault((classifier,), {})[seed] = own
        baseline, usages = first or {}, [report.usage for _, report in runs]
        first = overall | by_classifier if first is None else first
        reports.append(
            VariantReport(
                name=name,
                runs=len(runs),
                finished=len(finished),
                labels=fmean(report.reviews for _, report in finished.values()) if finished else None,
                requests=sum(usage.requests for usage in usages),
                optimizer_calls=sum(usage.optimizer_calls for usage in usages),
                dollars=None if any(usage.unpriced for usage in usages) else sum(usage.dollars for usage in usages),
                classifiers={key[0]: _scores(own, baseline.get(key, {})) for key, own in by_classifier.items()},
                overall=next((_scores(own, baseline.get(key, {})) for key, own in overall.items()), None),
            )
        )
    return reports


def _scores(by_seed: Mapping[int, Figures], baseline: Mapping[int, Figures]) -> Scores:
    figures = {}
    for key in Scores.model_fields:
        mean, interval = mean_over_seeds([own[key] for own in by_seed.values()], 0)
        pairs = [weighted([own[key], baseline[s][key]], [1, -1]) for s, own in by_seed.items() if s in baseline]
        difference, within = mean_over_seeds(pairs, -1) if pairs else (None, None)
        figures[key] = Figure(mean=mean, interval=interval, difference=difference, difference_interval=within)
    return Scores(**figures)


def _figures_of(run: Run) -> dict[str, Figures]:
    """For each classifier that has a label to be measured on."""
    classifiers = run.definition.classifiers
    indices = [(c.id, {label: index for index, label in enumerate(c.labels)}) for c in classifiers]
    items, said = np.zeros(len(run.rows), np.int64), np.full_like(run.rows.truth, -1)
    rows = enumerate(item.id for item in run.rows)
    with (run.directory / DECISIONS_FILE).open("rb") as file:
        for decision in map(orjson.loads, file):
            # A failed item has no line.
            row = next(row for row, item_id in rows if item_id == decision["item_id"])
            items[row] = hash(decision["item_id"])
            said[row] = [index[decision["results"][name]["label"]] for name, index in indices]
    return {
        classifier.id: samples_of(items[known], truth[known], labels[known])
        for classifier, truth, labels in zip(classifiers, run.rows.truth.T, said.T, strict=True)
        if (known := (truth >= 0) & (labels >= 0)).any()
    }

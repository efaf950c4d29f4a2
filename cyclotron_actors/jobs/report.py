"""What a replay found: its decisions as a file, their digest, and how well they matched the labels."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import IO, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.metrics import Metrics
from ..domain.record import Record
from ..domain.versions import Version
from ..learning.metrics import Tally

RECENT = 500


class Stretch(Record):
    """One point of the learning curve: the rows from `start` up to `end`."""

    start: int
    end: int
    accuracy: float | None
    macro_f1: float | None
    raw_accuracy: float | None
    raw_macro_f1: float | None
    majority_accuracy: float | None
    """Of always giving the data's commonest label."""


class ClassifierReport(Record):
    """Every figure is of decisions made before their labels were revealed."""

    version: int
    refits: int
    promotions: int
    has_head: bool
    accuracy: float | None
    macro_f1: float | None
    brier: float | None
    ece: float | None
    accuracy_after_review: float | None
    """With each reviewed decision put right."""
    overall: Metrics
    recent: Metrics
    """The last 500 rows, as is `recent_raw` for the decision model's own answer."""
    recent_raw: Metrics
    curve: tuple[Stretch, ...]


class Scorer:
    """Takes the `decision` events in order, a page at a time, in flat memory."""

    def __init__(self, definition: CyclotronDefinition, truth: NDArray[np.int16], decisions: IO[bytes]) -> None:
        self._file = decisions
        self._digest = hashlib.sha256()
        self._scores = [
            _Scores(classifier, truth[:, column]) for column, classifier in enumerate(definition.classifiers)
        ]
        self.items = self.reviews = 0

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def add(self, events: Sequence[dict[str, Any]]) -> None:
        if not (events := [event for event in events if event["row"] is not None]):
            return
        decisions = [event["decision"] for event in events]
        lines = [
            orjson.dumps(e["decision"] | {"partition": e["partition"]}, option=orjson.OPT_APPEND_NEWLINE)
            for e in events
        ]
        self._file.write(b"".join(lines))
        self._digest.update(b"".join([orjson.dumps(decision["results"]) for decision in decisions]))
        rows = np.array([event["row"] for event in events])
        reviewed = np.array([decision["review"]["selected"] for decision in decisions])
        self.items += len(events)
        self.reviews += int(reviewed.sum())
        for scores in self._scores:
            name = scores.classifier.id
            scores.add(rows, reviewed, [d["results"][name] for d in decisions], [e["raw"].get(name) for e in events])

    def report(self, versions: dict[str, Version]) -> dict[str, ClassifierReport]:
        return {scores.classifier.id: scores.report(versions[scores.classifier.id]) for scores in self._scores}


class _Scores:
    def __init__(self, classifier: ClassifierDefinition, truth: NDArray[np.int16]) -> None:
        self.classifier, self._truth = classifier, truth
        self._index = {label: index for index, label in enumerate(classifier.labels)}
        self._majority = int(np.bincount(truth[truth >= 0], minlength=1).argmax())
        count = len(truth)
        edges = [0, *(edge for power in range(30) if (edge := 50 << power) * 1.25 < count), count]
        self._spans = [(0, count), (max(0, count - RECENT), count), *pairwise(edges)]
        self._tallies = [[Tally(len(self._index), classifier.positive_indices) for _ in range(2)] for _ in self._spans]
        self._right_after_review = 0

    def add(self, rows: NDArray[Any], reviewed: NDArray[Any], results: list[dict[str, Any]], raw: list[Any]) -> None:
        truth, classes = self._truth[rows], len(self._index)
        predicted = np.array([self._index[result["label"]] for result in results])
        self._right_after_review += int(((truth >= 0) & (reviewed | (predicted == truth))).sum())
        missing = [np.nan] * classes
        final = np.array([list(p.values()) if (p := result["probabilities"]) else missing for result in results])
        own, own_predicted = final.copy(), predicted.copy()
        if headed := [index for index, answer in enumerate(raw) if answer is not None]:
            own[headed] = [missing if isinstance(raw[index], int) else raw[index] for index in headed]
            own_predicted[headed] = [a if isinstance(a := raw[index], int) else a.index(max(a)) for index in headed]
        for (start, end), tallies in zip(self._spans, self._tallies, strict=True):
            inside = (rows >= start) & (rows < end) & (truth >= 0)
            for tally, labels, probabilities in zip(tallies, (predicted, own_predicted), (final, own), strict=True):
                unknown = np.isnan(probabilities[:, 0])
                for chosen, given in ((inside & ~unknown, True), (inside & unknown, False)):
                    if chosen.any():
                        tally.add(truth[chosen], labels[chosen], probabilities[chosen] if given else None)

    def report(self, version: Version) -> ClassifierReport:
        overall = self._tallies[0][0].report()
        curve = []
        for (start, end), (final, raw) in zip(self._spans[2:], self._tallies[2:], strict=True):
            ours, theirs, truth = final.figures(), raw.figures(), self._truth[start:end]
            if ours["accuracy"] is not None:
                curve.append(
                    Stretch(
                        start=start,
                        end=end,
                        accuracy=ours["accuracy"],
                        macro_f1=ours["macro_f1"],
                        raw_accuracy=theirs["accuracy"],
                        raw_macro_f1=theirs["macro_f1"],
                        majority_accuracy=float((truth[truth >= 0] == self._majority).mean()),
                    )
                )
        return ClassifierReport(
            version=version.number,
            refits=version.refits,
            promotions=version.promotions,
            has_head=version.head is not None,
            accuracy=overall.accuracy,
            macro_f1=overall.macro_f1,
            brier=overall.brier,
            ece=overall.ece,
            accuracy_after_review=self._right_after_review / overall.count if overall.count else None,
            overall=overall,
            recent=self._tallies[1][0].report(),
            recent_raw=self._tallies[1][1].report(),
            curve=tuple(curve),
        )

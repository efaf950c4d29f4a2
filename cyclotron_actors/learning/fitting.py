"""Fits a head: each block on its own, then their weights, then the rule that chooses a label."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..domain.errors import InvalidInput
from .blocks import Floats, Indices, log_ratios, raw_probabilities
from .choice import fit_choice
from .head import Head
from .metrics import Tally
from .ridge import Fitted, Rows, fit_answers, fit_embeddings, fit_ngrams
from .stacking import FOLDS, Stack
from .text import rounded
from .training import MAX_ROWS, MIN_ROWS, MIN_ROWS_OF_ONE_CLASS, OBJECTIVES, TrainingSet

PRIORS = {"raw": (0.5, 1.0), "answers": (0.0, 3.0), "embeddings": (2.0, 3.0), "ngrams": (4.0, 3.0)}
"""The mean and standard deviation of each block's weight, before any label."""
BIAS_SPREADS = (2.0, 0.4)
"""Standard deviations to try for the biases. Many classes of like size need the tight one, or they fit noise."""
ENOUGH_ANSWERS = 100
"""With fewer answered rows than this among many, the text alone decides on its blocks and on the threshold."""
BENEFIT_OF_DOUBT = 1.0
"""In nats over all rows. With few labels, dropping a block on less evidence loses more than it saves."""

_thread_pools = cache(ThreadpoolController)  # Finding the loaded libraries takes longer than a small fit.


@dataclass(frozen=True)
class _Candidate:
    """Some blocks with their weights, and how they did out of fold on `rows`."""

    blocks: dict[str, float]
    bias: Floats
    rows: Indices
    probabilities: Floats
    loss: float


def fit_head(training: TrainingSet) -> bytes | None:
    """The head as bytes, or None while there are too few labels and the raw answer should serve."""
    objective = training.objective or ("f1" if training.positive else "accuracy")
    if objective not in OBJECTIVES:
        raise InvalidInput(f"there is no objective {objective!r}; choose one of: {', '.join(OBJECTIVES)}")
    training = _usable(replace(training, objective=objective))
    if len(set(training.groups)) < (MIN_ROWS if len(set(training.labels)) > 1 else MIN_ROWS_OF_ONE_CLASS):
        return None
    with _thread_pools().limit(limits=1):
        return _Fit(training).head().to_bytes()


def _usable(training: TrainingSet) -> TrainingSet:
    """The last rows that have anything to learn from."""
    has_text = training.texts is not None or training.embeddings is not None
    rows = [row for row, answers in enumerate(training.answers) if has_text or answers is not None][-MAX_ROWS:]
    kept: dict[str, Any] = {
        name: [column[row] for row in rows]
        for name in ("labels", "weights", "groups", "answers", "texts")
        if (column := getattr(training, name)) is not None
    }
    return replace(training, embeddings=None if training.embeddings is None else training.embeddings[rows], **kept)


class _Fit:
    """The blocks of one training set, each with scores that never saw the row's own label."""

    def __init__(self, training: TrainingSet) -> None:
        self.training, self.classes = training, training.classes
        self.labels = np.array(training.labels, np.intp)
        numbers: dict[str, int] = {}
        self.groups = np.array([numbers.setdefault(group, len(numbers)) for group in training.groups], np.intp)
        self.folds = _folds(self.groups, self.labels, training.seed)
        weights = np.array(training.weights, np.float64)
        self.weights = weights * (weights.sum() / (weights @ weights))  # They add up to the effective sample size.
        self.asked = np.flatnonzero([answers is not None for answers in training.answers])
        self.answers = [answers for answers in training.answers if answers is not None]
        self.fitted = self._text_blocks()

    def head(self) -> Head:
        training, asked = self.training, self.asked
        text = {name: block.scores[: len(self.labels)] for name, block in self.fitted.items()}
        by_text = None
        if 2 * len(asked) < len(self.labels):  # The many rows without answers then set the prior for the few with.
            by_text = self._select(text, np.arange(len(self.labels)), None)
            text = {name: text[name] for name in by_text.blocks}
        ratios = log_ratios(self.answers, training.widths)
        scores = {"raw": ratios[:, : self.classes]} | {name: block[asked] for name, block in text.items()}
        if by_text and len(asked) < ENOUGH_ANSWERS:
            best, evidence = self._candidate(scores, asked, by_text, min(BIAS_SPREADS)), by_text
        else:
            targets = np.eye(self.classes)[self.labels[asked]]
            self.fitted["answers"] = fit_answers(ratios, Rows(targets - targets.mean(axis=0), self.groups[asked]))
            best = evidence = self._select(scores | {"answers": self.fitted["answers"].scores}, asked, by_text)

        judged = evidence.probabilities, self.labels[evidence.rows], self.weights[evidence.rows]
        choice, weighting = fit_choice(*judged, training.positive, training.objective)
        raw = raw_probabilities([answers[0] for answers in self.answers], self.classes)
        summary = {
            "labels": len(self.labels),
            "answered": len(asked),
            "blocks": {name: round(weight, 3) for name, weight in best.blocks.items()},
            "objective": training.objective,
            "class_weighting": weighting,
            "threshold": round(float(choice.threshold[0]), 4) if choice.threshold.size else None,
            "out_of_fold": {
                "head": self._figures(best.probabilities, choice.choose(best.probabilities)),
                "raw": self._figures(raw, raw.argmax(axis=1)),
            },
        }
        built = {name: self.fitted[name].build(weight) for name, weight in best.blocks.items() if name != "raw"}
        slopes, offset = built.get("answers", (0.0, 0.0))
        return Head(
            summary=summary,
            widths=tuple(training.widths),
            bias=best.bias + offset,
            coefficients=best.blocks.get("raw", 0.0) * np.eye(ratios.shape[1], self.classes) + slopes,
            choice=choice,
            embedding=built.get("embeddings"),
            ngrams=built.get("ngrams"),
        )

    def _text_blocks(self) -> dict[str, Fitted[Any]]:
        training, classes = self.training, self.classes
        sizes = np.bincount(self.labels, minlength=classes) + 1
        targets = np.eye(classes) - sizes / sizes.sum()

        def rows(descriptions: int) -> Rows:
            own = np.arange(descriptions)
            return Rows(targets[np.append(self.labels, own)], np.append(self.groups, len(self.groups) + own))

        blocks: dict[str, Fitted[Any]] = {}
        if (vectors := training.embeddings) is not None:
            described = vectors[:0] if training.description_embeddings is None else training.description_embeddings
            blocks["embeddings"] = fit_embeddings(rounded(vectors), rounded(described), rows(len(described)))
        if training.texts is not None:
            descriptions = training.descriptions or ()
            blocks["ngrams"] = fit_ngrams(training.texts, descriptions, rows(len(descriptions)))
        return blocks

    def _select(self, scores: dict[str, Floats], rows: Indices, prior: _Candidate | None) -> _Candidate:
        """Drop each block that raises the cross-validated log loss. The raw answer alone competes too."""
        options = {spread: self._candidate(scores, rows, prior, spread) for spread in BIAS_SPREADS}
        spread = min(options, key=lambda spread: options[spread].loss)
        best = options[spread]

        def simpler(names: list[str], margin: float) -> _Candidate:
            if names == list(best.blocks):
                return best
            option = self._candidate({name: scores[name] for name in names}, rows, prior, spread)
            return option if option.loss + margin <= best.loss else best

        for dropped in ("answers", "ngrams", "embeddings"):
            best = simpler(
                [name for name in best.blocks if name != dropped], 0 if dropped == "answers" else BENEFIT_OF_DOUBT
            )
        return simpler(["raw"], 0) if "raw" in scores else best

    def _candidate(
        self, scores: dict[str, Floats], rows: Indices, prior: _Candidate | None, spread: float
    ) -> _Candidate:
        priors = PRIORS | {name: (weight, 1.0) for name, weight in (prior.blocks if prior else {}).items()}
        stack = Stack(
            np.array(list(scores.values())).reshape(len(scores), len(rows), self.classes),
            self.labels[rows],
            self.weights[rows],
            centre=np.append([priors[name][0] for name in scores], prior.bias if prior else np.zeros(self.classes)),
            precision=np.append([priors[name][1] for name in scores], np.full(self.classes, spread)) ** -2.0,
        )
        solution = stack.solve()
        probabilities = stack.out_of_fold(solution, self.folds[rows])
        blocks = {name: float(weight) for name, weight in zip(scores, solution, strict=False) if weight > 0}
        return _Candidate(blocks, solution[len(scores) :], rows, probabilities, stack.losses(probabilities).sum())

    def _figures(self, probabilities: Floats, chosen: Indices) -> dict[str, float | None]:
        tally = Tally(self.classes, self.training.positive)
        tally.add(self.labels[self.asked], chosen, probabilities, self.weights[self.asked])
        return {name: value and round(value, 4) for name, value in tally.figures().items()}


def _folds(groups: Indices, labels: Indices, seed: int) -> Indices:
    """Each row's fold. Groups are shuffled, then dealt out class by class."""
    label_of = labels[np.unique(groups, return_index=True)[1]]
    order = np.lexsort((np.random.default_rng(seed).random(len(label_of)), label_of))
    return np.argsort(order)[groups] % FOLDS

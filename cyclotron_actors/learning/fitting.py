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
from .text import text_features
from .training import MAX_ROWS, MIN_ROWS, OBJECTIVES, TrainingSet

PRIORS = {"raw": (0.5, 1.0), "answers": (0.0, 3.0), "embeddings": (2.0, 3.0), "ngrams": (2.0, 3.0)}
"""The mean and standard deviation of each block's weight, before any label."""
BIAS_SPREAD = 1.0
TEXT_MARGIN = 0.0
DESCRIPTION_WEIGHT = 1.0

_thread_pools = cache(ThreadpoolController)  # Finding the loaded libraries takes longer than a small fit.


@dataclass(frozen=True)
class _Candidate:
    blocks: dict[str, float]
    bias: Floats
    probabilities: Floats
    loss: float


def fit_head(training: TrainingSet) -> bytes | None:
    """The head as bytes, or None while there are too few labels and the raw answer should serve."""
    objective = training.objective or ("f1" if training.positive else "accuracy")
    if objective not in OBJECTIVES:
        raise InvalidInput(f"there is no objective {objective!r}; choose one of: {', '.join(OBJECTIVES)}")
    with _thread_pools().limit(limits=1):
        head = _fit(_usable(replace(training, objective=objective)))
    return head.to_bytes() if head else None


def _usable(training: TrainingSet) -> TrainingSet:
    """The last rows that have anything to learn from."""
    has_text = training.texts is not None or training.embeddings is not None
    rows = [row for row, answers in enumerate(training.answers) if has_text or answers is not None][-MAX_ROWS:]
    columns = {name: getattr(training, name) for name in ("labels", "weights", "groups", "answers", "texts")}
    kept: dict[str, Any] = {
        name: [column[row] for row in rows] for name, column in columns.items() if column is not None
    }
    return replace(training, embeddings=None if training.embeddings is None else training.embeddings[rows], **kept)


def _fit(training: TrainingSet) -> Head | None:
    classes, labels = training.classes, np.array(training.labels, np.intp)
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(group, len(numbers)) for group in training.groups], np.intp)
    if len(numbers) < MIN_ROWS or len(set(training.labels)) < 2:
        return None
    weights = np.array(training.weights, np.float64)
    weights *= weights.sum() / (weights @ weights)  # They now add up to the effective sample size.
    shares = (np.bincount(labels, weights, classes) + 1) / (weights.sum() + classes)
    targets = np.eye(classes) - 1 / classes
    folds = _folds(groups, labels, training.seed)

    fitted = _text_blocks(training, Rows(targets[labels], weights, groups), targets)
    scores = {name: block.scores[: len(labels)] for name, block in fitted.items()}
    asked = np.flatnonzero([answers is not None for answers in training.answers])
    answers = [answers for answers in training.answers if answers is not None]
    ratios = log_ratios(answers, training.widths)
    priors, bias = dict(PRIORS), np.zeros(classes)

    def stack(names: list[str], rows: Indices) -> Stack:
        means, spreads = np.array([priors[name] for name in names]).T
        precision = np.append(spreads, np.full(classes, BIAS_SPREAD)) ** -2.0
        return Stack(
            np.array([scores[n] for n in names]), labels[rows], weights[rows], np.append(means, bias), precision
        )

    if scores and len(asked) < len(labels):
        solution = stack(list(scores), np.arange(len(labels))).solve()
        priors |= {name: (weight, 1.0) for name, weight in zip(scores, solution, strict=False)}
        bias = solution[len(scores) :]
    text = list(scores)
    scores = {"raw": ratios[:, :classes]} | {name: block[asked] for name, block in scores.items()}
    if len(asked) >= MIN_ROWS:
        centred = targets[labels[asked]]
        centred = centred - np.average(centred, axis=0, weights=weights[asked])
        fitted["answers"] = fit_answers(ratios, Rows(centred, weights[asked], groups[asked]))
        scores["answers"] = fitted["answers"].scores

    def candidate(names: list[str]) -> _Candidate:
        problem = stack(names, asked)
        solution = problem.solve()
        probabilities = problem.out_of_fold(solution, folds[asked])
        blocks = {name: float(weight) for name, weight in zip(names, solution, strict=False) if weight > 0}
        return _Candidate(blocks, solution[len(names) :], probabilities, problem.losses(probabilities).sum())

    best = candidate(list(scores))
    if len(asked) >= MIN_ROWS:
        best = min(candidate(["raw"]), best, key=lambda option: option.loss)

    judged = (
        (best.probabilities, labels[asked], weights[asked]) if len(asked) else (shares[None], labels[:1], weights[:1])
    )
    choice, weighting = fit_choice(*judged, training.positive, training.objective)
    built = {name: fitted[name].build(weight) for name, weight in best.blocks.items() if name != "raw"}
    slopes, offset = built.get("answers", (0.0, 0.0))
    raw = raw_probabilities([row[0] for row in answers], classes)

    def figures(probabilities: Floats, chosen: Indices) -> dict[str, float | None]:
        tally = Tally(classes, training.positive)
        tally.add(labels[asked], chosen, probabilities, weights[asked])
        return {name: value and round(value, 4) for name, value in tally.figures().items()}

    summary = {
        "labels": len(labels),
        "answered": len(asked),
        "blocks": {name: round(weight, 3) for name, weight in best.blocks.items()},
        "objective": training.objective,
        "class_weighting": weighting,
        "threshold": round(float(choice.threshold[0]), 4) if choice.threshold.size else None,
        "out_of_fold": {
            "head": figures(best.probabilities, choice.choose(best.probabilities)),
            "raw": figures(raw, raw.argmax(axis=1)),
        },
    }
    coefficients = best.blocks.get("raw", 0.0) * np.eye(ratios.shape[1], classes) + slopes
    widths = tuple(training.widths)
    return Head(summary, widths, best.bias + offset, coefficients, choice, built.get("embeddings"), built.get("ngrams"))


def _text_blocks(training: TrainingSet, rows: Rows, targets: Floats) -> dict[str, Fitted[Any]]:
    described = Rows(
        np.vstack([rows.targets, targets]),
        np.append(rows.weights, np.full(len(targets), DESCRIPTION_WEIGHT)),
        np.append(rows.groups, len(rows.groups) + np.arange(len(targets))),
    )
    blocks: dict[str, Fitted[Any]] = {}
    if training.embeddings is not None:
        extra = training.description_embeddings
        vectors = text_features(None, training.embeddings if extra is None else np.vstack([training.embeddings, extra]))
        assert vectors.embeddings is not None
        blocks["embeddings"] = fit_embeddings(vectors.embeddings, rows if extra is None else described)
    if training.texts is not None:
        ngrams = text_features([*training.texts, *(training.descriptions or ())], None)
        blocks["ngrams"] = fit_ngrams(ngrams, described if training.descriptions else rows)
    return blocks


def _folds(groups: Indices, labels: Indices, seed: int) -> Indices:
    """Each row's fold. Groups are shuffled, then dealt out class by class."""
    label_of = labels[np.unique(groups, return_index=True)[1]]
    order = np.lexsort((np.random.default_rng(seed).random(len(label_of)), label_of))
    return np.argsort(order)[groups] % FOLDS

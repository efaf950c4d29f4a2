"""The blocks of a head. Each gives every class a score from one kind of feature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.questions import Answer
from .text import BITS, EMBEDDING_SCALE, FIRST_WORD_BUCKET, TextFeatures

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]

CLIP = 1e-3
"""Probabilities count as at least this, so that one overconfident answer cannot outvote all else."""
SHARPNESS = 2.0
_DAMPED = 1 + np.log(np.maximum(np.arange(256, dtype=np.float32), 1))


def raw_probabilities(main_answers: Sequence[Answer], k: int) -> Floats:
    """One question's answers as an (n, k) array. A bare label gets all of the probability."""
    rows = [np.arange(k) == answer if isinstance(answer, int) else answer for answer in main_answers]
    return np.array(rows, np.float64).reshape(len(rows), k)


def log_ratios(answers: Sequence[Sequence[Answer]], widths: Sequence[int]) -> Floats:
    """The centred logarithms of each question's clipped probabilities, side by side."""
    parts = [raw_probabilities([row[index] for row in answers], width) for index, width in enumerate(widths)]
    logs = np.log(np.maximum(np.hstack(parts), CLIP))
    means = np.add.reduceat(logs, np.cumsum(widths) - widths, axis=1) / widths
    ratios: Floats = logs - np.repeat(means, widths, axis=1)
    return ratios


def softmax(scores: Floats) -> Floats:
    powers: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def similarity(products: NDArray[Any]) -> NDArray[Any]:
    """The kernel between embeddings, from their dot products."""
    kernel: NDArray[Any] = np.exp(products * (SHARPNESS / EMBEDDING_SCALE**2) - SHARPNESS)
    return kernel


def tf_idf(text: TextFeatures, idf: Singles) -> Singles:
    """The value of each n-gram, given its `idf`. A text's words and its characters each get half of a unit length."""
    assert text.offsets is not None and text.buckets is not None and text.counts is not None
    values: Singles = _DAMPED.take(text.counts) * idf
    is_word = text.buckets >= FIRST_WORD_BUCKET
    edges = np.union1d(text.offsets, np.flatnonzero(is_word[1:] != is_word[:-1]) + 1)
    values /= np.sqrt(2 * np.add.reduceat(values * values, edges[:-1])).repeat(np.diff(edges))
    return values


@dataclass(frozen=True)
class EmbeddingBlock:
    """Scores are a sum over the training rows, by their similarity to the item."""

    vectors: NDArray[np.int16]
    coefficients: NDArray[np.float32]

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.float32], Floats]:
        return self.vectors.astype(np.float32), self.coefficients.astype(np.float64)

    def scores(self, text: TextFeatures) -> Floats:
        if text.embeddings is None:
            raise ValueError("this head needs embeddings")
        vectors, coefficients = self._arrays
        scores: Floats = similarity((text.embeddings.astype(np.float32) @ vectors.T).astype(np.float64)) @ coefficients
        return scores


@dataclass(frozen=True)
class NgramBlock:
    """Scores are linear in TF-IDF. The first row of `idf` and `coefficients` is for all buckets not listed."""

    buckets: NDArray[np.int32]
    idf: NDArray[np.float16]
    coefficients: NDArray[np.float16]

    @cached_property
    def _row_of(self) -> NDArray[np.uint16]:
        table = np.zeros(1 << BITS, np.uint16)
        table[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return table

    @cached_property
    def _singles(self) -> tuple[Singles, Singles]:
        """Arithmetic on half floats is slow."""
        return self.idf.astype(np.float32), self.coefficients.astype(np.float32)

    def terms(self, text: TextFeatures) -> tuple[Singles, NDArray[np.uint16]]:
        """Each n-gram's value, and its row of `coefficients`."""
        if text.buckets is None:
            raise ValueError("this head needs n-grams")
        rows = self._row_of.take(text.buckets)
        return tf_idf(text, self._singles[0].take(rows)), rows

    def scores(self, text: TextFeatures) -> Floats:
        values, rows = self.terms(text)
        assert text.offsets is not None
        spans = map(slice, text.offsets[:-1].tolist(), text.offsets[1:].tolist())
        doubles, coefficients = values.astype(np.float64), self._singles[1]
        return np.array([doubles[span] @ coefficients.take(rows[span], axis=0) for span in spans])

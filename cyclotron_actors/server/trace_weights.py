"""What weighed most in a head's decisions. It works on a batch, since an export asks this of every decision."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.questions import Answer
from ..learning.blocks import Floats, log_ratios
from ..learning.head import Head
from ..learning.text import BITS, ngram_spans, text_features

SHOWN = 8
Weights = list[tuple[str, float]]


class Texts:
    """A batch of items as every head reads them. Each part is worked out when the first head needs it."""

    def __init__(self, texts: Sequence[str], embeddings: NDArray[Any] | None) -> None:
        self._texts, self.embeddings = texts, embeddings

    @cached_property
    def words(self) -> _Words:
        return _Words(self._texts, self.embeddings)


class _Words:
    """Each n-gram's weight is spread evenly over its characters, and a word has those of its own and of one space."""

    def __init__(self, texts: Sequence[str], embeddings: NDArray[Any] | None) -> None:
        self.features = text_features(texts, embeddings)
        normals, starts, ends, buckets = zip(*map(ngram_spans, texts), strict=True)
        rows = np.repeat(np.arange(len(texts)), [*map(len, buckets)])
        _, self._term, seen = np.unique(rows << BITS | np.concatenate(buckets), return_inverse=True, return_counts=True)
        origins = np.cumsum([0, *map(len, normals)])
        self._starts, self._ends = np.concatenate(starts) + origins[rows], np.concatenate(ends) + origins[rows]
        self._share, self._size = 1 / (seen[self._term] * (self._ends - self._starts)), origins[-1] + 1

        self.names: list[str] = []
        self.offsets = [0]
        """Text i has the distinct words `names[offsets[i]:offsets[i + 1]]`."""
        numbers: list[int] = []
        lengths: list[int] = []
        split = [normal.split() for normal in normals]
        lead = np.cumsum([0, *map(len, split)])
        for words in split:
            known: dict[str, int] = {}
            numbers += [known.setdefault(w.strip(".,;:!?()") or w, len(self.names) + len(known)) for w in words]
            lengths += map(len, words)
            self.names += known
            self.offsets.append(len(self.names))
        self._word, self._lengths = np.array(numbers, np.intp), np.array(lengths, np.intp) + 1
        before = np.concatenate([[0], self._lengths.cumsum()])
        self._opens = before[:-1] + np.repeat(origins[:-1] + 1 - before[lead[:-1]], np.diff(lead))

    def weigh(self, by_term: Floats) -> Floats:
        """From a weight for each of `features.buckets` to one for each of `names`."""
        density, size = by_term[self._term] * self._share, self._size
        by_character = (np.bincount(self._starts, density, size) - np.bincount(self._ends, density, size)).cumsum()
        before = np.concatenate([[0], by_character.cumsum()])
        own = before[self._opens + self._lengths] - before[self._opens]
        return np.asarray(np.bincount(self._word, own, len(self.names)), np.float64)


def weights_of(
    head: Head, answers: Sequence[Sequence[Answer]], texts: Texts, labels: Sequence[int], supporting: Sequence[str]
) -> list[Weights]:
    """For each item, in log-odds for its label against that label's closest rival. `supporting` names the questions."""
    features = texts.words.features if head.ngrams else text_features(None, texts.embeddings)
    rows, chosen, probabilities = np.arange(len(labels)), np.array(labels), head.predict(answers, features)
    probabilities[rows, chosen] = -1
    rivals = probabilities.argmax(axis=1)

    names = ["main answer", *(f"answer to {name}" for name in supporting)]
    terms = log_ratios(answers, head.widths) * (head.coefficients[:, chosen] - head.coefficients[:, rivals]).T
    blocks = np.add.reduceat(terms, np.cumsum(head.widths) - head.widths, axis=1)
    if head.embedding:
        scores = head.embedding.scores(features)
        names.append("similar labelled items")
        blocks = np.column_stack([blocks, scores[rows, chosen] - scores[rows, rivals]])
    found = [list(zip(names, own, strict=True)) for own in blocks.round(4).tolist()]
    if head.ngrams:
        values, places = head.ngrams.terms(features)
        assert features.offsets is not None
        table, sizes = head.ngrams.coefficients, np.diff(features.offsets)
        contrast = table[places, chosen.repeat(sizes)].astype(np.float64) - table[places, rivals.repeat(sizes)]
        words, by_word = texts.words.names, texts.words.weigh(values * contrast).round(4)
        order = -np.abs(by_word)
        for own, (start, end) in zip(found, pairwise(texts.words.offsets), strict=True):
            top = start + order[start:end].argsort(kind="stable")[:SHOWN]
            own += [
                (f'word "{words[at]}"', weight) for at, weight in zip(top.tolist(), by_word[top].tolist(), strict=True)
            ]
    return [sorted((pair for pair in own if pair[1]), key=lambda pair: -abs(pair[1]))[:SHOWN] for own in found]

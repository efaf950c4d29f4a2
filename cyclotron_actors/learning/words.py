"""Which words go with a label, and which items stand for one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from .blocks import Floats

_WORD = re.compile(r"[^\W_]{2,30}")
_FILLER = """about after again all also and any are because been before being between both but can could did does doing
don each for from had has have her here him his how into its just more most not now off once only other our out over
own same she should some such than that the their them then there these they this those through too under until very
was were what when where which while who why will with would you your"""
_FILLER_WORDS = frozenset(_FILLER.split())
_SPAN = 4_000
_VOCABULARY = 2_000


def words_of(text: str) -> set[str]:
    """Codes such as P1 and E503 are words. Bare numbers, and two letters, are not."""
    found = set(_WORD.findall(text[:_SPAN].casefold())) - _FILLER_WORDS
    return {word for word in found if not word.isdigit() and (len(word) > 2 or not word.isalpha())}


class WordTable:
    """Which of the commonest words each text holds."""

    def __init__(self, texts: Sequence[str]) -> None:
        found = [words_of(text) for text in texts]
        counts = Counter(word for words in found for word in words)
        self.words = sorted((word for word, n in counts.items() if n > 1), key=lambda w: (-counts[w], w))[:_VOCABULARY]
        place = {word: index for index, word in enumerate(self.words)}
        self.holds = np.zeros((len(texts), len(self.words)), bool)
        for row, words in enumerate(found):
            self.holds[row, [place[word] for word in words if word in place]] = True

    def telling(self, wanted: NDArray[np.bool_], among: NDArray[np.bool_], limit: int) -> list[str]:
        """Words that mark the `wanted` texts `among` some, each judged on the texts that earlier ones left over.

        A word must pass a G-test corrected for the size of the vocabulary, so labels that are noise yield few.
        """
        chosen: list[str] = []
        among = among.copy()
        while len(chosen) < limit and self.words and (inside := among & wanted).any() and (among & ~wanted).any():
            hits, seen = self.holds[inside].sum(axis=0), self.holds[among].sum(axis=0)
            positives, total = int(inside.sum()), int(among.sum())
            gain = _entropy(positives, total) - _entropy(hits, seen) - _entropy(positives - hits, total - seen)
            gain[(hits < 2) | (hits * total <= seen * positives)] = 0
            if gain[best := int(gain.argmax())] < log(max(int((seen > 1).sum()), 20)):
                break
            chosen.append(self.words[best])
            among &= ~self.holds[:, best]
        return chosen

    def vectors(self) -> NDArray[np.float32]:
        """TF-IDF, a row per text."""
        rarity = np.log((len(self.holds) + 1) / (self.holds.sum(axis=0) + 1))
        weighted: NDArray[np.float32] = self.holds * rarity.astype(np.float32)
        return weighted


def _entropy(hits: NDArray[np.int64] | int, total: NDArray[np.int64] | int) -> Floats:
    """The log loss of `total` items at their own rate of `hits`."""
    parts = np.array([hits, np.subtract(total, hits)], np.float64)
    loss: Floats = -(parts * np.log(np.maximum(parts, 1) / np.maximum(total, 1))).sum(axis=0)
    return loss


def representatives(vectors: NDArray[np.floating], limit: int) -> list[int]:
    """The rows that together are most like all the rows, chosen greedily (facility location)."""
    unit = vectors.astype(np.float64)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-9)
    # Rounded, so that the last bits of a BLAS cannot reorder near ties.
    similarity, covered = np.round(unit @ unit.T, 6), np.zeros(len(unit))
    chosen: list[int] = []
    while len(chosen) < min(limit, len(unit)):
        gains = np.maximum(similarity - covered, 0).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[chosen[-1]])
    return chosen

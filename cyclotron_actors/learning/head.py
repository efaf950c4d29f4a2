"""The fitted head: plain arrays that turn answers and text into calibrated probabilities."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any
from zipfile import BadZipFile

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from ..domain.errors import StorageError
from ..domain.questions import Answer
from .blocks import EmbeddingBlock, Floats, Indices, NgramBlock, log_ratios, raw_probabilities, softmax
from .choice import Choice
from .text import TextFeatures, ngram_spans, text_features

__all__ = ["Head", "raw_probabilities"]

FORMAT = 1
"""Changes with the layout of the bytes, and with the meaning of any feature."""
_PARTS = {"choice": Choice, "embedding": EmbeddingBlock, "ngrams": NgramBlock}


@dataclass(frozen=True, eq=False)
class Head:
    """A softmax over the sum of its blocks' scores."""

    summary: dict[str, Any]
    """What was fitted and how well it did out of fold, as JSON."""
    widths: tuple[int, ...]
    bias: Floats
    coefficients: Floats
    """From the answers' log-ratios to scores."""
    choice: Choice
    embedding: EmbeddingBlock | None = None
    ngrams: NgramBlock | None = None

    @property
    def uses_ngrams(self) -> bool:
        return self.ngrams is not None

    @property
    def uses_embeddings(self) -> bool:
        return self.embedding is not None

    def predict(self, answers: Sequence[Sequence[Answer]], text: TextFeatures) -> Floats:
        """Probabilities, a row per item. An item's answers are the main one, then the supporting ones."""
        if not len(answers):
            return np.zeros((0, len(self.bias)))
        scores = log_ratios(answers, self.widths) @ self.coefficients + self.bias
        for block in (self.embedding, self.ngrams):
            if block:
                scores += block.scores(text)
        return softmax(scores)

    def choose(self, probabilities: ArrayLike) -> Indices:
        """The label that serves the objective best, which need not be the likeliest."""
        return self.choice.choose(np.asarray(probabilities, np.float64))

    def score(self, answers: Sequence[Sequence[Answer]], text: TextFeatures) -> tuple[list[list[float]], list[int]]:
        """Each item's probabilities and label, as served. Rounding hides the last bits, which depend on the batch."""
        probabilities = self.predict(answers, text).round(6)
        return probabilities.tolist(), self.choose(probabilities).tolist()

    def explain(
        self,
        answers: Sequence[Answer],
        text: str,
        embedding: NDArray[Any] | None,
        names: Sequence[str] | None = None,
        limit: int = 8,
        label: int | None = None,
    ) -> list[tuple[str, float]]:
        """What weighed most, in log-odds for `label`, by default the chosen one, against its closest rival.

        `names` are those of the supporting questions. A word gets its share of every n-gram that touches it.
        """
        features = text_features([text], None if embedding is None else np.reshape(embedding, (1, -1)))
        probabilities = self.predict([answers], features)
        chosen = self.choose(probabilities)[0] if label is None else label
        is_chosen = np.arange(len(self.bias)) == chosen
        contrast = is_chosen.astype(np.float64)
        contrast[np.where(is_chosen, -1, probabilities[0]).argmax()] = -1

        questions = ["main answer", *(f"answer to {name}" for name in names or _numbered(len(self.widths) - 1))]
        terms = log_ratios([answers], self.widths)[0] * (self.coefficients @ contrast)
        weights = dict(zip(questions, np.add.reduceat(terms, np.cumsum(self.widths) - self.widths), strict=True))
        if self.embedding:
            weights["similar labelled items"] = self.embedding.scores(features)[0] @ contrast
        if self.ngrams:
            values, rows = self.ngrams.terms(features)
            weights |= _by_word(text, values * (self.ngrams.coefficients[rows] @ contrast))
        ranked = sorted(weights.items(), key=lambda pair: -abs(pair[1]))[:limit]
        return [(name, rounded) for name, weight in ranked if (rounded := round(float(weight), 4))]

    def to_bytes(self) -> bytes:
        """An `.npz` archive of numbers, with a JSON header. It holds no text of any item."""
        header = orjson.dumps({"format": FORMAT, "summary": self.summary, "widths": self.widths})
        arrays: dict[str, Any] = {"bias": self.bias, "coefficients": self.coefficients}
        for name in _PARTS:
            if part := getattr(self, name):
                arrays |= {f"{name}.{field.name}": getattr(part, field.name) for field in fields(part)}
        np.savez(buffer := io.BytesIO(), header=np.frombuffer(header, np.uint8), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Head:
        try:
            arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
            header = orjson.loads(arrays["header"].tobytes())
        except (BadZipFile, EOFError, KeyError, ValueError):
            raise StorageError("a stored head is damaged; restore the store from a snapshot") from None
        if header["format"] != FORMAT:
            raise StorageError(f"a stored head has format {header['format']}; use the release that wrote it")
        parts = {
            name: kind(**{field.name: arrays[f"{name}.{field.name}"] for field in fields(kind)})
            for name, kind in _PARTS.items()
            if any(key.startswith(f"{name}.") for key in arrays)
        }
        return cls(header["summary"], tuple(header["widths"]), arrays["bias"], arrays["coefficients"], **parts)


def _numbered(count: int) -> list[str]:
    return [f"supporting question {number + 1}" for number in range(count)]


def _by_word(text: str, by_bucket: Floats) -> dict[str, float]:
    """Spread each bucket's weight evenly over the characters that it came from, and add them up by word."""
    normal, starts, ends, buckets = ngram_spans(text)
    _, which, seen = np.unique(buckets, return_inverse=True, return_counts=True)
    density = (by_bucket / seen)[which] / (ends - starts)
    size = len(normal) + 1
    by_character = (np.bincount(starts, density, size) - np.bincount(ends, density, size)).cumsum()
    words: Counter[str] = Counter()
    start = 1
    for word in normal.split():
        words[f'word "{word.strip(".,;:!?()") or word}"'] += by_character[start : start + len(word) + 1].sum()
        start += len(word) + 1
    return dict(words)

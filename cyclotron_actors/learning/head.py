"""The fitted head: plain arrays that turn answers and text into calibrated probabilities."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any
from zipfile import BadZipFile

import numpy as np
import orjson
from numpy.typing import ArrayLike

from ..domain.errors import StorageError
from ..domain.questions import Answer
from .blocks import EmbeddingBlock, Floats, Indices, NgramBlock, log_ratios, softmax
from .choice import Choice
from .text import TextFeatures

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
        header, arrays = _read(data, whole=True)
        parts = {
            name: kind(**{field.name: arrays[f"{name}.{field.name}"] for field in fields(kind)})
            for name, kind in _PARTS.items()
            if any(key.startswith(f"{name}.") for key in arrays)
        }
        return cls(header["summary"], tuple(header["widths"]), arrays["bias"], arrays["coefficients"], **parts)


def summary_of(data: bytes) -> dict[str, Any]:
    """A stored head's `summary`, in a tenth of the time that loading it takes."""
    summary: dict[str, Any] = _read(data, whole=False)[0]["summary"]
    return summary


def _read(data: bytes, whole: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        archive = np.load(io.BytesIO(data), allow_pickle=False)
        header, arrays = orjson.loads(archive["header"].tobytes()), dict(archive) if whole else {}
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise StorageError("a stored head is damaged; restore the store from a snapshot") from None
    if header["format"] != FORMAT:
        raise StorageError(f"a stored head has format {header['format']}; use the release that wrote it")
    return header, arrays

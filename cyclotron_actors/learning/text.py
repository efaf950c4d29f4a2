"""Features of an item's own text: hashed n-grams, and its embedding."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORD_SPAN = 20_000
"""Words and word pairs come from this many leading characters."""
CHARACTER_SPAN = 2000
"""Character n-grams come from this many. Further on they cost much and add little."""
BITS = 20
FIRST_WORD_BUCKET = 1 << (BITS - 1)
"""Character n-grams hash below this bucket, and words from it up."""
EMBEDDING_SCALE = 2048
"""Unit vectors are scaled by this and rounded. Their dot products are then whole numbers that float32 holds
exactly, so a similarity is the same in any batch and with any BLAS."""

_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)
_MIX = np.uint64(0xD6E8FEB86659FD93)
_CHUNK = 32  # Texts hashed at a time: enough to spread numpy's overhead, few enough to stay in the CPU's cache.

_IN_WORD = np.ones(0x3041, bool)  # By code point. The last entry stands for all later ones.
_IN_WORD[:0xC0] = [chr(code).isalnum() for code in range(0xC0)]
_IN_WORD[0x2000:0x2070] = _IN_WORD[0x3000:0x3040] = False


@dataclass(frozen=True, slots=True)
class TextFeatures:
    """A batch of texts. Text i has `buckets[offsets[i]:offsets[i + 1]]`, ascending, each seen `counts` times."""

    offsets: NDArray[np.int64] | None = None
    buckets: NDArray[np.int32] | None = None
    counts: NDArray[np.uint8] | None = None
    embeddings: NDArray[np.int16] | None = None


def text_features(texts: Sequence[str] | None, embeddings: NDArray[Any] | None) -> TextFeatures:
    """Word 1-2-grams and character 3-5-grams of `texts`, beside their `embeddings`. Either may be None."""
    embeddings = None if embeddings is None else rounded(embeddings)
    if texts is None:
        return TextFeatures(embeddings=embeddings)
    sizes, buckets, counts = [np.zeros(1, np.int64)], [np.zeros(0, np.int32)], [np.zeros(0, np.uint8)]
    for first in range(0, len(texts), _CHUNK):
        chunk = [_normalise(text) for text in texts[first : first + _CHUNK]]
        rows, _, _, hashed = _ngrams(chunk)
        keys, seen = np.unique(rows << BITS | hashed, return_counts=True)
        sizes.append(np.bincount(keys >> BITS, minlength=len(chunk)))
        buckets.append(keys & ((1 << BITS) - 1))
        counts.append(np.minimum(seen, 255).astype(np.uint8))
    return TextFeatures(np.concatenate(sizes).cumsum(), np.concatenate(buckets), np.concatenate(counts), embeddings)


def rounded(embeddings: NDArray[Any]) -> NDArray[np.int16]:
    """Each vector at a length of `EMBEDDING_SCALE`, in whole numbers."""
    vectors = np.asarray(embeddings, np.float64)
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    scaled: NDArray[np.int16] = np.rint(vectors * (EMBEDDING_SCALE / lengths)).astype(np.int16)
    return scaled


def ngram_spans(text: str) -> tuple[str, NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """The text as it is hashed, and the start, end and bucket of each n-gram in it."""
    normal = _normalise(text)
    return normal, *_ngrams([normal])[1:]


def _normalise(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text[:WORD_SPAN]).casefold()[:WORD_SPAN]
    return f" {' '.join(folded.split())} "


def _ngrams(texts: list[str]) -> tuple[NDArray[np.int32], NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """Each n-gram's text, start, end and bucket. Stored heads depend on this hash."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    sizes = np.array([len(text) for text in texts])
    row_of = np.repeat(np.arange(len(texts), dtype=np.int32), sizes)

    room = np.repeat(sizes.cumsum() - sizes + np.minimum(sizes, CHARACTER_SPAN), sizes) - np.arange(len(codes))
    runs = [np.flatnonzero(room >= length) for length in (3, 4, 5)]
    in_word = _IN_WORD.take(codes, mode="clip")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    opens, closes = edges[::2], edges[1::2]
    pairs = np.flatnonzero(row_of[opens[1:]] == row_of[opens[:-1]])
    starts = np.concatenate([*runs, opens, opens[pairs]])
    ends = np.concatenate([runs[0] + 3, runs[1] + 4, runs[2] + 5, closes, closes[pairs + 1]])

    # A polynomial hash modulo 2^64: that of any span is a difference of two prefix sums, shifted back to its start.
    prefix = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(np.full(len(codes), _BASE, np.uint64).cumprod() * codes, out=prefix[1:])
    hashes = (prefix[ends] - prefix[starts]) * np.full(len(codes), _INVERSE, np.uint64).cumprod()[starts]
    buckets = (hashes * _MIX >> np.uint64(65 - BITS)).astype(np.int32)
    buckets[sum(map(len, runs)) :] += FIRST_WORD_BUCKET
    return row_of[starts], starts, ends, buckets

"""Fits each block by ridge regression, whose leave-one-out scores have a closed form (Allen, 1974).

Rows are not weighted by their review propensity. That depends on the item alone, so it hides nothing about the label of
a given item, and weights would only add noise. The stack above the blocks is weighted, and restores the proportions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import blas, lapack

from .blocks import EmbeddingBlock, Floats, Indices, NgramBlock, Singles, similarity
from .text import BITS, TextFeatures, text_features

Block = TypeVar("Block")

EMBEDDING_PENALTY = 0.1
NGRAM_PENALTY = 0.25
ANSWER_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
MAX_NGRAMS = 60_000
MAX_NGRAM_COEFFICIENTS = 1_500_000
"""With many classes only the commonest n-grams are kept, which holds the block to 3 MB."""
DESCRIPTION_NGRAMS = 5_000
"""Room beyond those two limits for n-grams that only the classes' descriptions have."""


@dataclass(frozen=True)
class Rows:
    """What a block is fitted to."""

    targets: Floats
    groups: Indices

    def held_out(self, residuals: Floats, diagonal: Floats, part: Callable[[Indices], Floats]) -> Floats:
        """Each row's scores from a fit without its group.

        `diagonal` and `part` read the matrix that turns the targets into `residuals`.
        """
        errors = residuals / diagonal[:, None]
        for group in np.flatnonzero(np.bincount(self.groups) > 1):
            members = np.flatnonzero(self.groups == group)
            errors[members] = np.linalg.solve(part(members), residuals[members])
        return self.targets - errors


@dataclass(frozen=True)
class Fitted(Generic[Block]):
    """A block's held-out scores, and how to build it once its weight is known."""

    scores: Floats
    build: Callable[[float], Block]


def fit_answers(ratios: Floats, rows: Rows) -> Fitted[tuple[Floats, Floats]]:
    """Coefficients and a bias on the answers' log-ratios, with the penalty that does best held out."""
    centre, spread = ratios.mean(axis=0), ratios.std(axis=0) + 0.1
    features = (ratios - centre) / spread
    variances, axes = np.linalg.eigh(features.T @ features)
    rotated = features @ axes
    moments = rotated.T @ rows.targets

    def fit(penalty: float) -> Fitted[tuple[Floats, Floats]]:
        shrunk = rotated / (variances + penalty)
        scores = rows.held_out(
            rows.targets - shrunk @ moments,
            1 - (shrunk * rotated).sum(axis=1),
            lambda members: np.eye(len(members)) - shrunk[members] @ rotated[members].T,
        )
        slopes = (axes / (variances + penalty)) @ moments / spread[:, None]
        return Fitted(scores, lambda weight: (weight * slopes, -weight * centre @ slopes))

    return min(map(fit, ANSWER_PENALTIES), key=lambda fit: ((rows.targets - fit.scores) ** 2).sum())


def fit_embeddings(vectors: NDArray[np.int16], descriptions: NDArray[np.int16], rows: Rows) -> Fitted[EmbeddingBlock]:
    """`rows` covers the `vectors` and then the `descriptions`, as it does in `fit_ngrams`."""
    every = np.vstack([vectors, descriptions])
    border = similarity(every.astype(np.float32) @ descriptions.astype(np.float32).T)
    scores, duals = _kernel_ridge(_embedding_root(vectors), border, EMBEDDING_PENALTY, rows)
    return Fitted(scores, lambda weight: EmbeddingBlock(every, (weight * duals).astype(np.float32)))


def fit_ngrams(texts: Sequence[str], descriptions: Sequence[str], rows: Rows) -> Fitted[NgramBlock]:
    classes = rows.targets.shape[1]
    most = min(MAX_NGRAMS, MAX_NGRAM_COEFFICIENTS // classes)
    known, matrix, root = _ngram_root(tuple(texts), most)
    text = text_features(descriptions, None)
    assert text.buckets is not None
    # Reversed, so that words come before runs of characters.
    unseen = np.unique(text.buckets[known.terms(text)[1] == 0])[::-1][: most + DESCRIPTION_NGRAMS - len(known.buckets)]
    block = replace(
        known, buckets=np.append(known.buckets, unseen), idf=np.append(known.idf, known.idf[:1].repeat(len(unseen)))
    )
    described = _tf_idf_matrix(block, text).tocsr()
    border = sparse.hstack([described[:, : matrix.shape[1]] @ matrix.T, described @ described.T]).toarray().T
    scores, duals = _kernel_ridge(root, border, NGRAM_PENALTY, rows)

    def build(weight: float) -> NgramBlock:
        coefficients = described.T @ duals[len(texts) :]
        coefficients[: matrix.shape[1]] += matrix.T @ duals[: len(texts)].astype(np.float32)
        return replace(block, coefficients=np.vstack([np.zeros(classes), weight * coefficients]).astype(np.float16))

    return Fitted(scores, build)


# Nearly all of a fit's time goes into these two, and no label enters them. So the next fit on the same items, which
# is a sibling classifier's or an idea's, finds the work done.


@cached(LRUCache(1), key=lambda vectors: (vectors.shape, vectors.tobytes()))
def _embedding_root(vectors: NDArray[np.int16]) -> Singles:
    return _root(similarity(blas.ssyrk(1.0, vectors.astype(np.float32).T, trans=1)), EMBEDDING_PENALTY)


@lru_cache(1)
def _ngram_root(texts: tuple[str, ...], most: int) -> tuple[NgramBlock, Any, Singles]:
    """A block of the commonest n-grams that has yet to get its coefficients, the texts' matrix, and its `_root`."""
    text, count = text_features(texts, None), len(texts)
    assert text.buckets is not None
    frequency = np.bincount(text.buckets, minlength=1 << BITS)
    seen = np.flatnonzero(frequency)
    kept = seen[np.argsort(-frequency[seen].astype(np.int16), kind="stable")][:most]
    idf = (1 + np.log((count + 1) / (np.append(1, frequency[kept]) + 1))).astype(np.float16)
    block = NgramBlock(kept.astype(np.int32), idf, np.zeros((0, 0), np.float16))
    matrix = _tf_idf_matrix(block, text)
    # A sparse product costs the square of each column's frequency, so the commonest columns go through BLAS.
    common = np.count_nonzero(frequency[kept] > count / 25)
    rare = matrix[:, common:]
    kernel = (rare @ rare.T).toarray(order="F")
    if common:
        kernel = blas.ssyrk(1.0, matrix[:, :common].toarray(order="F"), 1.0, kernel, overwrite_c=True)
    return block, matrix, _root(kernel, NGRAM_PENALTY)


def _tf_idf_matrix(block: NgramBlock, text: TextFeatures) -> Any:
    """A row per text, and a column per bucket of the block."""
    assert text.offsets is not None
    values, columns = block.terms(text)
    return sparse.csr_array((values, columns, text.offsets), (len(text.offsets) - 1, len(block.idf))).tocsc()[:, 1:]


def _root(kernel: Singles, penalty: float) -> Singles:
    """`root @ root.T` is the inverse of the penalised kernel, whose upper triangle is read and overwritten."""
    kernel[np.diag_indices_from(kernel)] += penalty
    factor, failed = lapack.spotrf(kernel, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the kernel is not positive definite")
    root: Singles = lapack.strtri(factor, overwrite_c=True)[0]
    return root


def _kernel_ridge(root: Singles, border: Singles, penalty: float, rows: Rows) -> tuple[Floats, Floats]:
    """Held-out scores and dual coefficients. `border` holds the kernel's last columns, which `root` lacks."""
    if border.size:
        count = len(root)
        through = root.T @ border[:count]
        corner = _root(border[count:] - through.T @ through, penalty)
        whole = np.zeros((len(border), len(border)), np.float32, order="F")
        whole[:count, :count], whole[:, count:] = root, np.vstack([root @ (through @ -corner), corner])
        root = whole
    duals = (root @ (root.T @ rows.targets.astype(np.float32))).astype(np.float64)
    diagonal = np.einsum("ij,ij->i", root, root).astype(np.float64)
    return rows.held_out(duals, diagonal, lambda members: (part := root[members].astype(np.float64)) @ part.T), duals

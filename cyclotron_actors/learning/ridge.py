"""Fits each block by ridge regression, whose leave-one-out scores have a closed form (Allen, 1974)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import blas, lapack

from .blocks import EmbeddingBlock, Floats, Indices, NgramBlock, similarity
from .text import BITS, TextFeatures

Block = TypeVar("Block")

EMBEDDING_PENALTY = 0.1
NGRAM_PENALTY = 0.25
ANSWER_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
MAX_NGRAMS = 65_000
MAX_NGRAM_COEFFICIENTS = 1_500_000
"""With many classes only the commonest n-grams are kept, which holds the block to 3 MB."""


@dataclass(frozen=True)
class Rows:
    """What a block is fitted to."""

    targets: Floats
    weights: Floats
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
    centre = np.average(ratios, axis=0, weights=rows.weights)
    spread = np.sqrt(np.average((ratios - centre) ** 2, axis=0, weights=rows.weights)) + 0.1
    features = (ratios - centre) / spread
    weighted = features * rows.weights[:, None]
    variances, axes = np.linalg.eigh(weighted.T @ features)
    left, right = features @ axes, weighted @ axes
    moments = right.T @ rows.targets

    def fit(penalty: float) -> Fitted[tuple[Floats, Floats]]:
        shrunk = left / (variances + penalty)
        scores = rows.held_out(
            rows.targets - shrunk @ moments,
            1 - (shrunk * right).sum(axis=1),
            lambda members: np.eye(len(members)) - shrunk[members] @ right[members].T,
        )
        slopes = (axes / (variances + penalty)) @ moments / spread[:, None]
        return Fitted(scores, lambda weight: (weight * slopes, -weight * centre @ slopes))

    return min(map(fit, ANSWER_PENALTIES), key=lambda fit: (rows.weights @ (rows.targets - fit.scores) ** 2).sum())


def fit_embeddings(vectors: NDArray[np.int16], rows: Rows) -> Fitted[EmbeddingBlock]:
    kernel = similarity(blas.ssyrk(1.0, vectors.astype(np.float32).T, trans=1))
    scores, duals = _kernel_ridge(kernel, EMBEDDING_PENALTY, rows)
    return Fitted(scores, lambda weight: EmbeddingBlock(vectors, (weight * duals).astype(np.float32)))


def fit_ngrams(text: TextFeatures, rows: Rows) -> Fitted[NgramBlock]:
    assert text.buckets is not None
    count, classes = rows.targets.shape
    frequency = np.bincount(text.buckets, minlength=1 << BITS)
    seen = np.flatnonzero(frequency)
    kept = seen[np.argsort(-frequency[seen].astype(np.int16), kind="stable")]
    kept = kept[: min(MAX_NGRAMS, MAX_NGRAM_COEFFICIENTS // classes)]
    idf = (1 + np.log((count + 1) / (np.append(1, frequency[kept]) + 1))).astype(np.float16)
    shell = NgramBlock(kept.astype(np.int32), idf, np.zeros((0, classes), np.float16))
    values, columns = shell.terms(text)
    matrix = sparse.csr_array((values.astype(np.float32), columns, text.offsets), (count, len(idf))).tocsc()[:, 1:]

    # A sparse product costs the square of each column's frequency, so the commonest columns go through BLAS.
    common = np.count_nonzero(frequency[kept] > count / 25)
    rare = matrix[:, common:]
    kernel = (rare @ rare.T).toarray(order="F")
    if common:
        kernel = blas.ssyrk(1.0, matrix[:, :common].toarray(order="F"), 1.0, kernel, overwrite_c=True)
    scores, duals = _kernel_ridge(kernel, NGRAM_PENALTY, rows)

    def build(weight: float) -> NgramBlock:
        coefficients = np.vstack([np.zeros(classes), matrix.T @ (weight * duals)])
        return NgramBlock(shell.buckets, idf, coefficients.astype(np.float16))

    return Fitted(scores, build)


def _kernel_ridge(kernel: NDArray[Any], penalty: float, rows: Rows) -> tuple[Floats, Floats]:
    """Held-out scores and dual coefficients. Reads the kernel's upper triangle, and overwrites it."""
    kernel[np.diag_indices_from(kernel)] += penalty / rows.weights
    factor, failed = lapack.spotrf(kernel, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the kernel is not positive definite")
    root, _ = lapack.strtri(factor, overwrite_c=True)  # The kernel's inverse is root @ root.T.
    duals = (root @ (root.T @ rows.targets.astype(np.float32))).astype(np.float64)
    diagonal = np.einsum("ij,ij->i", root, root).astype(np.float64)
    return rows.held_out(duals, diagonal, lambda members: (part := root[members].astype(np.float64)) @ part.T), duals

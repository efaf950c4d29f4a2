"""Weighs the blocks: a softmax with one non-negative weight per block and a bias per class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .blocks import Floats, Indices, softmax

FOLDS = 5


@dataclass(frozen=True)
class Stack:
    """A convex problem in the blocks' weights followed by the biases, under a Gaussian prior."""

    scores: Floats
    """By block, row and class."""
    labels: Indices
    weights: Floats
    centre: Floats
    precision: Floats

    def probabilities(self, parameters: Floats, rows: Indices | slice = slice(None)) -> Floats:
        blocks = len(self.scores)
        return softmax(np.einsum("b,bnk->nk", parameters[:blocks], self.scores[:, rows]) + parameters[blocks:])

    def losses(self, probabilities: Floats) -> Floats:
        return -self.weights * np.log(probabilities[np.arange(len(self.labels)), self.labels] + 1e-300)

    def solve(self, start: Floats | None = None) -> Floats:
        """Projected Newton steps, halved until they descend."""

        def evaluate(parameters: Floats) -> tuple[Floats, float]:
            probabilities = self.probabilities(parameters)
            return probabilities, self.losses(probabilities).sum() + self.precision @ (
                parameters - self.centre
            ) ** 2 / 2

        parameters = self.centre if start is None else start
        probabilities, loss = evaluate(parameters)
        for _ in range(30):
            step = self._step(parameters, *self._derivatives(probabilities))
            for _ in range(20):
                reached, lower = evaluate(moved := parameters + step)
                if lower <= loss:
                    break
                step /= 2
            parameters, probabilities, gain, loss = moved, reached, loss - lower, lower
            if gain < 0.01:
                break
        return parameters

    def out_of_fold(self, solution: Floats, folds: Indices) -> Floats:
        """Each row's probabilities under parameters fitted without its fold, one Newton step from `solution`."""
        probabilities = self.probabilities(solution)
        members = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
        gradients, hessians = zip(*(self._derivatives(probabilities, rows) for rows in members), strict=True)
        gradient, hessian = sum(gradients), sum(hessians)
        for rows, own_gradient, own_hessian in zip(members, gradients, hessians, strict=True):
            step = self._step(solution, gradient - own_gradient, hessian - own_hessian)
            probabilities[rows] = self.probabilities(solution + step, rows)
        return probabilities

    def _derivatives(self, probabilities: Floats, rows: Indices | slice = slice(None)) -> tuple[Floats, Floats]:
        """The gradient and Hessian of these rows' loss."""
        chances, scores, labels, weights = (
            probabilities[rows],
            self.scores[:, rows],
            self.labels[rows],
            self.weights[rows],
        )
        blocks, count, classes = scores.shape
        mass = chances * weights[:, None]
        centred = scores - np.einsum("bnk,nk->bn", scores, chances)[:, :, None]
        moments = centred * mass
        totals = mass.sum(axis=0)
        gradient = np.append(
            -centred[:, np.arange(count), labels] @ weights, totals - np.bincount(labels, weights, classes)
        )
        hessian = np.empty((blocks + classes, blocks + classes))
        hessian[:blocks, :blocks] = np.tensordot(moments, centred, ((1, 2), (1, 2)))
        hessian[:blocks, blocks:] = moments.sum(axis=1)
        hessian[blocks:, :blocks] = hessian[:blocks, blocks:].T
        hessian[blocks:, blocks:] = np.diag(totals) - mass.T @ chances
        return gradient, hessian

    def _step(self, parameters: Floats, gradient: Floats, hessian: Floats) -> Floats:
        """The Newton step with the prior added. A weight that it would take below zero stops at zero."""
        gradient = gradient + self.precision * (parameters - self.centre)
        hessian = hessian + np.diag(self.precision)
        step = np.asarray(np.linalg.solve(hessian, -gradient), np.float64)
        free = np.ones(len(step), bool)
        while (below := np.flatnonzero((parameters + step)[: len(self.scores)] < 0)).size:
            free[below] = False
            step = np.where(free, 0, -parameters)
            step[free] = np.linalg.solve(hessian[free][:, free], -(gradient + hessian @ step)[free])
        return step

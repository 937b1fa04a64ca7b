"""Held-out errors, summed for each fold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..moments import Moments


class Scores(NamedTuple):
    """Each field has an entry for each fold."""

    n: np.ndarray  # observations scored
    unscored: np.ndarray
    weight: np.ndarray
    errors: np.ndarray  # the weighted sum of squared errors
    mean: np.ndarray  # of the response
    squares: np.ndarray  # of the response, about that mean

    @staticmethod
    def joined(parts: Sequence[Scores]) -> Scores:
        return Scores(*map(np.concatenate, zip(*parts)))

    @staticmethod
    def pending(folds: int) -> Scores:
        return Scores(*(np.full(folds, float(name == "unscored")) for name in Scores._fields))

    def summed(self) -> Scores:
        """All the folds as one."""
        weight = self.weight.sum()
        mean = self.weight @ self.mean / (weight or 1)
        squares = self.squares.sum() + self.weight @ (self.mean - mean) ** 2
        return Scores(
            *np.array([[self.n.sum(), self.unscored.sum(), weight, self.errors.sum(), mean, squares]], float).T
        )

    def pooled(self) -> tuple[float, float]:
        """RMSE, and R² about the mean of all the rows scored."""
        whole = self.summed()
        errors, squares = float(whole.errors[0]), float(whole.squares[0])
        return math.sqrt(errors / whole.weight[0]), 1 - errors / squares if squares else math.nan


def scores_of(held_out: Moments, layout: Layout, errors: float, n: float) -> Scores:
    spread = (held_out.means()[layout.target], held_out.centred_squares()[layout.target]) if n else (0, 0)
    return Scores(*np.array([[n, 0, held_out.weight, errors, *spread]], float).T)


def scores_of_rows(observed: np.ndarray, errors: np.ndarray, weights: np.ndarray, frequencies: bool) -> Scores:
    """A fold for each row. An error of NaN means that the row could not be predicted."""
    scored, counts = ~np.isnan(errors), weights if frequencies else 1.0
    squared = np.where(scored, weights * errors**2, 0)
    return Scores(
        scored * counts, ~scored * counts, scored * weights, squared, observed.astype(float), np.zeros(len(errors))
    )

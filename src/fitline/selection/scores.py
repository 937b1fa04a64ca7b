"""Held-out errors, summed for each fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..moments import Moments

RowLoss: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the errors and the precision weights


class Scores(NamedTuple):
    """Each field has an entry for each fold."""

    n: np.ndarray  # observations scored
    unscored: np.ndarray
    weight: np.ndarray
    errors: np.ndarray  # the weighted sum of squared errors
    loss: np.ndarray  # the sum of the estimator's own loss, if that is not squares
    mean: np.ndarray  # of the response
    squares: np.ndarray  # of the response, about that mean

    @classmethod
    def of_one_fold(cls, **sums: float) -> Scores:
        """A field that is left out is 0."""
        return cls(*(np.array([sums.get(name, 0.0)], float) for name in cls._fields))

    @classmethod
    def of_moments(cls, held_out: Moments, target: int, *, n: float, errors: float) -> Scores:
        mean, squares = held_out.means()[target], held_out.centred_squares()[target]
        return cls.of_one_fold(n=n, weight=held_out.weight, errors=errors, mean=mean, squares=squares)

    @classmethod
    def of_rows(
        cls,
        observed: np.ndarray,
        errors: np.ndarray,
        weights: np.ndarray,
        *,
        frequencies: bool,
        loss: RowLoss | None = None,
    ) -> Scores:
        """A fold for each row. An error of NaN means that the row could not be predicted."""
        is_unscored = np.isnan(errors)
        unscored = np.flatnonzero(is_unscored)
        counts = weights.astype(float) if frequencies else np.ones(len(errors))
        scores = cls(
            n=counts,
            unscored=counts * is_unscored,
            weight=weights.astype(float),
            errors=weights * errors**2,
            loss=counts * loss(errors, weights / counts) if loss else np.zeros(len(errors)),
            mean=observed.astype(float),
            squares=np.zeros(len(errors)),
        )
        for field in (scores.n, scores.weight, scores.errors, scores.loss, scores.mean):
            field[unscored] = 0
        return scores

    @classmethod
    def pending(cls, folds: int = 1) -> Scores:
        """Folds that are marked as unscored until they are refitted."""
        return cls(*np.zeros((len(cls._fields), folds)))._replace(unscored=np.ones(folds))

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        """The folds of each part, one after another."""
        return cls(*map(np.concatenate, zip(*parts)))

    def merge(self, other: Scores) -> Scores:
        """The rows of both, as one fold."""
        return Scores.joined([self, other]).summed()

    @staticmethod
    def merged_in_pairs(first: Sequence[Scores], second: Sequence[Scores]) -> list[Scores]:
        return list(map(Scores.merge, first, second))

    def summed(self) -> Scores:
        """All the folds as one."""
        weight = self.weight.sum()
        pivot = self.mean[self.weight.argmax()] if weight else 0.0  # so that a constant's mean is exact
        mean = pivot + self.weight @ (self.mean - pivot) / (weight or 1)
        return Scores.of_one_fold(
            n=self.n.sum(),
            unscored=self.unscored.sum(),
            weight=weight,
            errors=self.errors.sum(),
            loss=self.loss.sum(),
            mean=mean,
            squares=self.squares.sum() + self.weight @ (self.mean - mean) ** 2,  # within the folds, and between them
        )

    def set_fold(self, fold: int, scores: Scores) -> None:
        for mine, theirs in zip(self, scores):
            (mine[fold],) = theirs

    def pooled(self) -> tuple[float, float]:
        """RMSE, and R² about the mean of all the rows scored."""
        whole = self.summed()
        errors, squares = float(whole.errors[0]), float(whole.squares[0])
        return math.sqrt(errors / whole.weight[0]), 1 - errors / squares if squares else math.nan

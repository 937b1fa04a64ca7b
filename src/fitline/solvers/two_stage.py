"""Two-stage least squares, as algebra on the moments of the regressors, the instruments and the response."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..block import Layout
from ..extended import ALL_SLICES, Numbers, like, rounded
from ..moments import Moments
from .aliases import solve_choosing_aliases
from .precision import PROMISE, SummedRows, rss_at, solve_accurately
from .solution import Solutions

_FOR_TESTS = 1e-8  # the error allowed in a fit that only gives a test statistic
_EXACT = 0.25  # a residual sum that is this much in doubt, in the greatest precision, is 0


class TwoStages:
    """The rows' slots are the ones, the regressors, the instruments and the response.

    The first stage regresses each endogenous column on the exogenous ones and the instruments. Its fitted values are
    combinations of the slots, so their moments follow from the others'.
    """

    def __init__(self, rows: SummedRows, regressors: Layout, endogenous: list[int]) -> None:
        """`regressors` is the layout of the model itself, and `endogenous` has positions among its coefficients."""
        self._rows, self.regressors = replace(rows, goal=PROMISE), regressors
        self.endogenous: list[int] = regressors.columns[endogenous].tolist()  # as slots
        self.response = rows.layout.target
        columns = rows.layout.columns[~np.isin(rows.layout.columns, self.endogenous)]
        self.first_layout = rows.layout._replace(columns=columns, targets=tuple(self.endogenous))
        self.first_moments, self.first = solve_accurately(replace(self._rows, layout=self.first_layout))

    @property
    def instrument_count(self) -> int:
        """Those that add something to the exogenous columns and to each other."""
        is_instrument = self.first_layout.columns >= self.regressors.target
        return int(np.count_nonzero(is_instrument & ~self.first.aliased))

    @cached_property
    def second(self) -> tuple[Moments, Solutions]:
        """In the regressors' layout, with fitted values for the endogenous. The residual sum is the model's own."""
        moments, solutions, rss_error = self._second_stage()
        if rss_error > PROMISE:  # the residual sum is not at a minimum, so the estimates' own last digits count too
            self.resummed(ALL_SLICES)
            moments, solutions, rss_error = self._second_stage()
        return moments, solutions._replace(rss=np.zeros(1)) if rss_error > _EXACT else solutions

    def _second_stage(self) -> tuple[Moments, Solutions, float]:
        """With the relative error of the residual sum."""
        slots = np.append(np.arange(self.regressors.target), self.response)
        slots[self.endogenous] = self.response + 1 + np.arange(len(self.endogenous))
        moments, solutions = solve_choosing_aliases(self._with_fitted(slots, self.regressors), estimates_only=True)
        own = self._rows.layout._replace(columns=self.regressors.columns)
        shift = self.first.shift.copy()
        shift[[*range(self.regressors.target), self.response]] = solutions.shift
        rss, error = rss_at(self.first_moments, own, shift, solutions.centred[0])
        return moments, solutions._replace(rss=np.array([rss])), error

    def control_function(self) -> tuple[float, float, int]:
        """Least squares with the fitted values as more regressors: what they add, the residual sum, and their df."""
        count = len(self.endogenous)
        slots = np.concatenate(
            [np.arange(self.regressors.target), self.response + 1 + np.arange(count), [self.response]]
        )
        columns = np.append(self.regressors.columns, self.regressors.target + np.arange(count))
        rows = self._with_fitted(slots, Layout(len(slots), 0, columns, (len(slots) - 1,)))
        moments, solutions = solve_accurately(replace(rows, goal=_FOR_TESTS))
        if not self.regressors.intercept:
            moments = moments.about(solutions.shift)
        effects = rounded(moments.dense_products[-1][columns] @ solutions.factor)[-count:]
        return float(effects @ effects), float(solutions.rss[0]), int(np.count_nonzero(~solutions.aliased[-count:]))

    def explained_residuals(self) -> float:
        """The squares of the model's residuals that the first stage's columns explain."""
        _, solutions = self.second
        whole = self.first_moments.extended().about(self.first.shift)
        weights = like(whole.dense_products, np.zeros(self.response + 1))
        weights[self.regressors.columns], weights[self.response] = -solutions.centred[0], 1.0
        if self.regressors.intercept:  # the residuals have a mean of 0, about whatever point they were found
            weights[0] = 0.0
            weights[0] = -(whole.dense_products[0] @ weights) / whole.dense_products[0, 0]
        effects = rounded((whole.dense_products @ weights)[self.first_layout.columns] @ self.first.factor)
        return float(effects @ effects)

    def _with_fitted(self, slots: np.ndarray, layout: Layout) -> SummedRows:
        """Some of the slots, where those after the response's are the fitted values'."""
        moments = _with_fitted_values(self.first_moments, self.first_layout, self.first).select(slots)
        return _FittedRows(moments, layout, n=self._rows.n, stages=self, slots=slots)

    def resummed(self, slices: int) -> Moments:
        """The first stage is solved again too, in the same precision."""
        rows = replace(self._rows, layout=self.first_layout, moments=self._rows.resummed(slices))
        self.first_moments, self.first = solve_accurately(rows)
        return _with_fitted_values(self.first_moments, self.first_layout, self.first)

    def uncertainty(self) -> np.ndarray:
        """By slot, with the fitted values' after the others."""
        slots = self.response + 1
        every = replace(self._rows, layout=self._rows.layout._replace(columns=np.arange(slots)))
        own = np.zeros(slots) + every.column_uncertainty()
        return np.append(own, np.abs(rounded(self.first.centred)) @ own[self.first_layout.columns])


@dataclass(kw_only=True)
class _FittedRows(SummedRows):
    stages: TwoStages
    slots: np.ndarray

    def resummed(self, slices: int) -> Moments:
        return self.stages.resummed(slices).select(self.slots)

    def column_uncertainty(self) -> Numbers:
        return self.stages.uncertainty()[self.slots][self.layout.columns]


def _with_fitted_values(moments: Moments, layout: Layout, first: Solutions) -> Moments:
    """With a slot for each target's fitted values after the others. Each is less that target's shift."""
    moments, targets = moments.about(first.shift), list(layout.targets)
    slots = len(moments.shift)
    combinations = like(moments.dense_products, np.eye(slots + len(targets), slots))
    combinations[slots:] = like(moments.dense_products, layout.by_slot(first.centred.T).T)
    # A fitted value is a sum of terms that may cancel, so its gross squares are theirs and its target's.
    gross = (np.abs(rounded(combinations[slots:])) @ np.sqrt(moments.gross_squares)) ** 2 + moments.gross_squares[
        targets
    ]
    return moments._replace(
        shift=np.append(moments.shift, moments.shift[targets]),
        dense_products=combinations @ moments.dense_products @ combinations.T,
        gross_squares=np.append(moments.gross_squares, gross),
    )

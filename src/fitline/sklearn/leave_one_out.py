"""Ridge's leave-one-out errors at any alpha: each row's residual, over one minus its leverage.

Alpha is on the residual sum of squares. One decomposition serves every alpha and every target.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import null_space

from ..block import Block
from ..errors import DataError
from ..extended import rounded
from ..limits import COLUMNS
from ..moments.products import times
from ..rows.observations import Observations
from ..rows.summed import SummedObservations, summed
from ..solvers.columns import HeldRows, ScaledColumns
from ..solvers.precision import PROMISE, solve_accurately
from ..solvers.problem import penalised_columns
from ..solvers.ridge import ridge_problem
from ..solvers.solution import residual_weights
from ..threads.products import matrix_product
from .arrays import Arrays, held_complete, require_complete

_LEAST_EIGENVALUE = 1e-5  # as a share of the largest; below it a matrix's square has too few digits, so it takes an SVD
_RUN = 2048  # rows whose coordinates stay in the cache


def leave_one_out(arrays: Arrays, least_alpha: float, *, intercept: bool) -> FromMoments | FromRows:
    """What gives the `errors` at alphas of `least_alpha` or more."""
    observations, is_wide = arrays.observations(intercept=intercept), arrays.is_wide
    if is_wide:
        held_rows = held_complete(observations)
    else:
        rows = summed(observations)
        require_complete(observations.tally)
    count = observations.tally.n
    if count <= intercept:
        raise DataError("Leave-one-out cannot fit an intercept to 1 sample. Give more rows.")
    if is_wide and count > COLUMNS:
        raise DataError(f"Leave-one-out takes at most {COLUMNS:,} rows or as many columns. Give cv a number of folds.")
    if not is_wide and count > len(observations.layout.columns):
        return FromMoments(rows, least_alpha)
    return FromRows(arrays, observations, held_rows if is_wide else held_complete(observations), least_alpha)


class FromMoments:
    """For more rows than coefficients.

    The direct solver gives T, with TT' the inverse of X'WX + α₀ D, where α₀ is the least alpha and D picks the slopes.
    With T'DT = V S² V' and B = TV, the inverse at any alpha is B (1 + (α − α₀) S²)⁻¹ B'. Unlike the eigenvectors of
    X'WX itself, B keeps its digits when the columns' scales are far apart.
    """

    def __init__(self, rows: SummedObservations, least_alpha: float) -> None:
        layout = rows.layout
        pose = partial(ridge_problem, alpha=least_alpha / rows.moments.weight, standardize=False)
        moments, solutions = solve_accurately(replace(rows, goal=PROMISE), pose=pose, estimates_only=True)
        slopes, _ = penalised_columns(moments, layout, standardize=False)
        free = np.concatenate([[0], slopes]) if layout.intercept else slopes  # a constant column is held at 0
        factor = np.zeros((len(layout.columns), len(free)))
        factor[free] = rounded(solutions.factor)[np.ix_(free, free)]
        of_slopes = factor[slopes, layout.intercept :]
        squares, rotation = np.linalg.eigh(of_slopes.T @ of_slopes)
        if len(slopes) and squares[0] <= _LEAST_EIGENVALUE * squares[-1]:
            _, singular_values, right = np.linalg.svd(of_slopes)
            squares, rotation = singular_values**2, right.T
        basis = np.hstack([matrix_product(factor[:, layout.intercept :], rotation), factor[:, : layout.intercept]])

        self._rows, self._shift, self._least_alpha = rows, solutions.shift, least_alpha
        self._sensitivities = np.pad(squares, (0, len(free) - len(slopes)))  # S²
        self._effects = rounded(pose(moments, layout).cross) @ basis  # (targets, directions)
        # A shifted row times this gives its coordinates along B, and then its residuals at the least alpha.
        self._projection = np.hstack([layout.by_slot(basis), residual_weights(layout, rounded(solutions.centred)).T])

    def errors(self, alphas: np.ndarray) -> np.ndarray:
        """(alphas, rows, targets)"""
        targets, directions = self._effects.shape
        added = np.outer(alphas - self._least_alpha, self._sensitivities)  # (alphas, directions)
        shrinkage = 1 / (1 + added)
        # What a larger alpha takes from each effect goes into the residuals.
        lost_effects = ((added * shrinkage)[:, None] * self._effects).reshape(len(alphas) * targets, directions)

        def errors_of(block: Block) -> np.ndarray:
            coordinates, least_residuals = np.split(times(block, self._shift, self._projection).T, [directions])
            residuals = least_residuals + (lost_effects @ coordinates).reshape(len(alphas), targets, block.size)
            leverages = shrinkage @ coordinates**2 * block.row_weights()
            return residuals / (1 - leverages[:, None])

        runs = self._rows.observations.reduce(lambda chunk: list(map(errors_of, chunk.block.runs(_RUN))), operator.add)
        return np.concatenate(runs, axis=-1).swapaxes(1, 2)


class FromRows:
    """For no more rows than coefficients, where every leverage is near 1 and subtracting it would cancel.

    With the centred and weighted X = USV', one minus the hat matrix is U α / (S² + α) U'.
    """

    def __init__(self, arrays: Arrays, observations: Observations, rows: HeldRows, least_alpha: float) -> None:
        self.observations, self.columns = observations, ScaledColumns(rows, standardize=False)
        columns, roots = self.columns, self.columns.roots
        self._squares, self._left = _left_singular_vectors(columns, least_alpha / columns.weight)
        self._effects = self._left.T @ (columns.targets * roots).T  # (directions, targets)

        # A row of weight 0 is left out already, so its error is its residual.
        self._is_used = np.ones(len(arrays.y), bool) if arrays.weights is None else arrays.weights > 0
        unused = np.flatnonzero(~self._is_used)
        self._unused_targets = arrays.targets[unused] - rows.target_origins - columns.target_means
        self._unused_coordinates = np.empty((0, len(self._squares)))
        if len(unused):
            centred = arrays._replace(X=arrays.X[unused]).dense_X() - rows.origins - columns.means
            self._unused_coordinates = columns.fitted(centred) * roots @ self._left

    def errors(self, alphas: np.ndarray) -> np.ndarray:
        """(alphas, rows, targets)"""
        errors, roots = np.empty((len(alphas), len(self._is_used), self._effects.shape[1])), self.columns.roots
        left_squares = self._left**2
        for at_alpha, alpha in zip(errors, alphas / self.columns.weight):
            reciprocals = 1 / (self._squares[:, None] + alpha)
            dual = reciprocals * self._effects
            at_alpha[self._is_used] = self._left @ dual / (left_squares @ reciprocals) / roots[:, None]
            at_alpha[~self._is_used] = self._unused_targets - self._unused_coordinates @ dual
        return errors


def _left_singular_vectors(columns: ScaledColumns, least_alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """S² and U. The intercept is not penalised, so the residuals have no part along its column, and nor has U."""
    roots, has_intercept = columns.roots, columns.rows.layout.intercept
    squares, left = np.linalg.eigh(columns.kernel())
    if squares[0] + least_alpha > _LEAST_EIGENVALUE * squares[-1] and roots.max() ** 2 <= 0.9:
        return squares, left - np.outer(roots, roots @ left) if has_intercept else left
    space = null_space(roots[None]) if has_intercept else np.eye(len(roots))
    projected = (columns.weighted(np.arange(len(columns.means))) @ space).T
    left, singular_values, _ = np.linalg.svd(projected, full_matrices=projected.shape[0] > projected.shape[1])
    return np.pad(singular_values**2, (0, len(left) - len(singular_values))), space @ left

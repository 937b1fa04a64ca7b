"""Ridge with more columns than rows. With Z for the scaled columns, b = Z'a, where (ZZ' + alpha I) a = y."""

from __future__ import annotations

import numpy as np

from ..errors import ConvergenceError
from . import lapack
from .cholesky import upper_factor
from .columns import ScaledColumns
from .ridge_path import ridge_path

_REFINEMENTS = 10
_LEAST_EIGENVALUE = 1e-7  # as a share of the largest; below it, rounding in ZZ' would show in a path
_ACCURACY = 1e-12  # the last refinement's change, relative to the largest slope, with each in units of its spread


class DualRidge:
    def __init__(self, columns: ScaledColumns) -> None:
        self._columns, self._kernel = columns, columns.kernel()

    def slopes(self, alpha: float) -> np.ndarray:
        """A row for each target. They are refined against the rows themselves until they no longer change."""
        refusal = ConvergenceError(
            f"The ridge fit at alpha {alpha:g} cannot be found to 10 digits. Use a larger alpha, or standardise."
        )
        columns, upper = self._columns, self._factor(alpha)
        if upper is None:
            raise refusal

        def solved(values: np.ndarray) -> np.ndarray:
            return columns.by_row(lapack.solve_factorised(upper, columns.weighted_values(values)))

        dual = solved(columns.targets)
        slopes = columns.covariances(dual)
        defect = np.zeros_like(slopes)  # Z'a − b
        for _ in range(_REFINEMENTS):
            correction = solved(columns.targets - columns.fitted(slopes + defect) - alpha * dual)
            change = defect + columns.covariances(correction)
            dual, slopes = dual + correction, slopes + change
            largest = np.abs(slopes * columns.spreads).max(axis=1)
            if (np.abs(change * columns.spreads).max(axis=1) <= _ACCURACY * largest).all():
                return slopes
            defect = columns.covariances(dual) - slopes
        raise refusal

    def paths(self, alphas: np.ndarray) -> np.ndarray:
        """(targets, alphas, columns). An alpha of 0 gives the shortest slopes that fit best."""
        columns = self._columns
        if (duals := self.duals(alphas)) is not None:
            return np.array([columns.covariances(columns.by_row(dual)) for dual in duals])
        left, singular_values, right = np.linalg.svd(columns.weighted(), full_matrices=False)
        kept = singular_values > 1e-14 * singular_values[0]
        gains = singular_values[kept] / (singular_values[kept] ** 2 + alphas[:, None])
        return (columns.weighted_values(columns.targets)[:, None] @ right[kept].T * gains) @ left[:, kept].T

    def duals(self, alphas: np.ndarray) -> np.ndarray | None:
        """The a's, of shape (targets, alphas, rows used); or None if they need dense columns' own decomposition."""
        columns = self._columns
        targets = columns.weighted_values(columns.targets)[:, None]
        # The norm is at least the largest eigenvalue, so if there is a factor then no eigenvalue is too small.
        least = _LEAST_EIGENVALUE * np.linalg.norm(self._kernel)
        if len(targets) == 1 and (alphas.min() > least or self._factor(alphas.min() - least) is not None):
            return ridge_path(self._kernel, targets[0, 0], alphas)[None]
        values, vectors = np.linalg.eigh(self._kernel)
        if values[0] + alphas.min() <= _LEAST_EIGENVALUE * values[-1] and not columns.rows.is_sparse:
            return None
        values = np.where(values > 1e-14 * values[-1], values, np.inf)  # the columns have no part in such a direction
        return (targets @ vectors / (values + alphas[:, None])) @ vectors.T

    def _factor(self, alpha: float) -> np.ndarray | None:
        """Cholesky's, of ZZ' + alpha I, if that is positive definite."""
        ridged = self._kernel.copy()
        ridged[np.diag_indices(len(ridged))] += alpha
        try:
            return upper_factor(ridged)
        except np.linalg.LinAlgError:
            return None

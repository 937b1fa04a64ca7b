"""Ridge with more columns than rows. With Z for the scaled columns, b = Z'a, where (ZZ' + alpha I) a = y."""

from __future__ import annotations

import numpy as np

from ..errors import ConvergenceError
from ..threads import serial_blas
from .columns import ScaledColumns

_REFINEMENTS = 10
_LEAST_EIGENVALUE = 1e-7  # as a share of the largest; below it, rounding in ZZ' would show in a path
_ACCURACY = 1e-12  # the last refinement's change, relative to the largest slope, with each in units of its spread


class DualRidge:
    def __init__(self, columns: ScaledColumns) -> None:
        self._columns, roots = columns, columns.roots
        is_unscaled = columns.is_used.all() and (columns.multipliers == 1).all()
        if columns.rows.is_sparse:  # the means come out of the products, since they would fill the columns
            scaled = columns.rows.matrix[columns.is_used].multiply(columns.multipliers).tocsr()
            means = columns.means * columns.multipliers
            overlaps = scaled @ means - means @ means / 2
            self._kernel = ((scaled @ scaled.T).toarray() - overlaps - overlaps[:, None]) * roots * roots[:, None]
        elif is_unscaled and (columns.means**2 <= 1e-26 * columns.mean_squares).all():  # so there is no need for a copy
            self._kernel = columns.rows.matrix @ columns.rows.matrix.T * roots * roots[:, None]
        else:
            weighted = columns.weighted()
            self._kernel = weighted.T @ weighted
        if columns.rows.layout.intercept:  # centring leaves a direction with no variance, which y has no part in
            self._kernel += self._kernel.diagonal().mean() * np.outer(roots, roots)

    def slopes(self, alpha: float) -> np.ndarray:
        """A row for each target. They are refined against the rows themselves until they no longer change."""
        from scipy.linalg import lapack

        columns = self._columns
        with serial_blas():
            factor, failed = lapack.dpotrf(self._kernel + alpha * np.eye(len(self._kernel)), overwrite_a=True)

            def solved(values: np.ndarray) -> np.ndarray:
                return self._by_row(lapack.dpotrs(factor, self._weighted(values).T)[0].T)

            dual = solved(columns.targets)
            slopes = columns.covariances(dual)
            defect = np.zeros_like(slopes)  # Z'a − b
            for _ in range(0 if failed else _REFINEMENTS):
                correction = solved(columns.targets - columns.fitted(slopes + defect) - alpha * dual)
                change = defect + columns.covariances(correction)
                dual, slopes = dual + correction, slopes + change
                largest = np.abs(slopes * columns.spreads).max(axis=1)
                if (np.abs(change * columns.spreads).max(axis=1) <= _ACCURACY * largest).all():
                    return slopes
                defect = columns.covariances(dual) - slopes
        raise ConvergenceError(
            f"The ridge fit at alpha {alpha:g} cannot be found to 10 digits. Use a larger alpha, or standardise."
        )

    def paths(self, alphas: np.ndarray) -> np.ndarray:
        """(targets, alphas, columns), from one decomposition. An alpha of 0 gives the shortest slopes that fit best."""
        columns, (values, vectors) = self._columns, np.linalg.eigh(self._kernel)
        targets = self._weighted(columns.targets)[:, None]
        if values[0] + alphas.min() <= _LEAST_EIGENVALUE * values[-1] and not columns.rows.is_sparse:
            left, singular_values, right = np.linalg.svd(columns.weighted(), full_matrices=False)
            kept = singular_values > 1e-14 * singular_values[0]
            gains = singular_values[kept] / (singular_values[kept] ** 2 + alphas[:, None])
            return (targets @ right[kept].T * gains) @ left[:, kept].T
        values = np.where(values > 1e-14 * values[-1], values, np.inf)  # the columns have no part in such a direction
        duals = (targets @ vectors / (values + alphas[:, None])) @ vectors.T
        return np.array([columns.covariances(self._by_row(dual)) for dual in duals])

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return values[:, self._columns.is_used] * self._columns.roots

    def _by_row(self, weighted: np.ndarray) -> np.ndarray:
        """The inverse of `_weighted`, with 0 for a row that is not used."""
        values = np.zeros((len(weighted), len(self._columns.shares)))
        values[:, self._columns.is_used] = weighted / self._columns.roots
        return values

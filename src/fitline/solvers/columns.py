"""A design's rows held in memory, for when the products of every pair of its columns would be larger."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..block import Layout
from ..extended import ROUNDOFF
from ..moments import KeyedSums, Moments
from ..threads import merge_in_order, ordered_map
from ..threads.products import equal_slices, times_transpose
from .solution import Solutions, uncentred

# A column whose variance is less than this share of its mean square has it found again, from its values.
_MOST_CANCELLED = 1e-3
_RUN_VALUES = 2**22


class ColumnMoments(Moments):
    """Each column's sum and sum of squares, and no product of two. `dense_products` is just its first row."""

    __slots__ = ()

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.squares().sum()))

    def squares(self) -> np.ndarray:
        return np.concatenate([self.gross_squares, self.sparse_products.sums])

    def select(self, dense_slots: np.ndarray) -> Moments:
        slots = np.concatenate([dense_slots, len(self.shift) + np.arange(self.sparse_width)])
        return self._replace(
            shift=self.shift[dense_slots],
            dense_products=self.dense_products[:, slots],
            gross_squares=self.gross_squares[dense_slots],
        )

    @classmethod
    def of(cls, shift: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> ColumnMoments:
        """The sums and squares are by slot, and about the shift."""
        dense, width = len(shift), len(sums) - len(shift)
        return cls(
            shift=shift,
            dense_products=sums[None],
            sparse_products=KeyedSums(np.arange(width) * (width + 1), squares[dense:]),
            gross_squares=squares[:dense],
            roundoff=8 * ROUNDOFF,
        )


@dataclass(frozen=True)
class HeldRows:
    """The rows used. With an intercept, each column is less an origin that keeps its mean from cancelling."""

    layout: Layout
    matrix: Any  # (rows, slopes): an array, or compressed sparse rows
    origins: np.ndarray  # (slopes,)
    targets: np.ndarray  # (rows, targets)
    target_origins: np.ndarray
    weights: np.ndarray
    folds: np.ndarray  # each row's, if they were dealt into any

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @cached_property
    def by_column(self) -> Any:
        """The matrix's transpose, with each column's values side by side."""
        return self.matrix.T.tocsr() if self.is_sparse else np.ascontiguousarray(self.matrix.T)

    @cached_property
    def moments(self) -> Moments:
        layout, weights = self.layout, self.weights
        slots, targets = layout.columns[layout.intercept :], list(layout.targets)
        origins, sums, squares = np.zeros((3, layout.slots))
        origins[slots], origins[targets] = self.origins, self.target_origins
        sums[0] = squares[0] = weights.sum()
        sums[slots], squares[slots] = self.own_sums
        sums[targets], squares[targets] = weights @ self.targets, weights @ self.targets**2
        sparse = slice(layout.dense, None)  # such a slot has no shift
        squares[sparse] += origins[sparse] * (sums[0] * origins[sparse] + 2 * sums[sparse])
        sums[sparse] += sums[0] * origins[sparse]
        return ColumnMoments.of(origins[: layout.dense].copy(), sums, squares)

    @cached_property
    def own_sums(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sums_and_squares(self.weights)

    def sums_and_squares(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each column, with these weights."""
        matrix = self.matrix
        if self.is_sparse:
            squared = type(matrix)((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
            sums, squares = ordered_map(lambda each: weights @ each, [matrix, squared])
            return sums, squares
        if weights.min() == weights.max():
            return weights @ matrix, weights[0] * np.einsum("ij,ij->j", matrix, matrix)
        return weights @ matrix, np.einsum("i,ij,ij->j", weights, matrix, matrix)

    def dense_columns(self, positions: np.ndarray) -> np.ndarray:
        """A new array, with a row for each."""
        if self.is_sparse:
            return self.matrix[:, positions].toarray().T
        return self.matrix.take(positions, axis=1).T


class ScaledColumns:
    """The columns that vary among some of the rows, less their means and in the units that they are penalised in.

    They are never formed all at once. Slopes are by column of the matrix, with 0 for one that does not vary.
    """

    def __init__(self, rows: HeldRows, weights: np.ndarray | None = None, *, standardize: bool) -> None:
        """`weights` are in place of the rows' own, with 0 for a row that is left out."""
        sums, squares = rows.own_sums if weights is None else rows.sums_and_squares(weights)
        weights = rows.weights if weights is None else weights
        self.rows, self.weight = rows, float(weights.sum())
        self.shares = weights / self.weight
        self.is_used = self.shares > 0
        self.mean_squares = squares / self.weight
        has_intercept = rows.layout.intercept
        self.means = sums / self.weight if has_intercept else np.zeros(len(sums))
        variances = self.mean_squares - self.means**2
        cancelled = np.flatnonzero(variances < _MOST_CANCELLED * self.mean_squares)
        for start in range(0, len(cancelled), run := max(_RUN_VALUES // len(weights), 1)):
            positions = cancelled[start : start + run]
            values = rows.dense_columns(positions) - self.means[positions, None]
            variances[positions] = (values - (values @ self.shares)[:, None]) ** 2 @ self.shares
        spreads = np.sqrt(variances)
        # A column is constant if it varies only by rounding. Integers and times have none in the part taken off.
        sizes = np.abs(self.means + rows.origins)
        if rows.layout.exact:
            sizes[np.isin(rows.layout.columns[has_intercept:], rows.layout.exact)] = 0.0
        self.varies = spreads > 1e-14 * np.maximum(sizes, np.abs(self.means))
        # What each column is multiplied by, and the spread that it then has.
        self.multipliers = self.varies / (np.where(self.varies, spreads, 1.0) if standardize else 1.0)
        self.spreads = spreads * self.multipliers
        self.target_means = self.shares @ rows.targets * has_intercept
        self.targets = (rows.targets - self.target_means).T  # (targets, rows)
        self.target_variances = self.targets**2 @ self.shares
        self._kernel: np.ndarray | None = None

    def fitted(self, slopes: np.ndarray) -> np.ndarray:
        """For a row of slopes or several, the centred fitted value of every row, used or not."""
        raw = slopes * self.multipliers
        if not self.rows.is_sparse and 20 * len(used := np.flatnonzero(np.atleast_2d(raw).any(axis=0))) < raw.shape[-1]:
            return (self.rows.matrix[:, used] @ raw[..., used].T - raw @ self.means).T
        return (self.rows.matrix @ raw.T - raw @ self.means).T

    def covariances(self, residuals: np.ndarray) -> np.ndarray:
        """Of each column with a vector of values for every row, or with several."""
        weighted = residuals * self.shares
        products = weighted @ self.rows.matrix
        for row, total in zip(np.atleast_2d(products), np.atleast_1d(weighted.sum(axis=-1))):  # each stays in the cache
            row -= total * self.means
            row *= self.multipliers
        return products

    def weighted(self, positions: np.ndarray | None = None) -> np.ndarray:
        """Some columns or all, one to a row, on the rows used. Their products are the covariances."""
        chosen = slice(None) if positions is None else positions
        values = self.rows.matrix.T if positions is None else self.rows.dense_columns(positions)
        values = (values if self.is_used.all() else values[:, self.is_used]) - self.means[chosen, None]
        values *= self.multipliers[chosen, None]
        values *= self.roots
        return values

    def weighted_values(self, values: np.ndarray) -> np.ndarray:
        """A vector of values for every row, or several, on the rows used and weighted as the columns are."""
        return values[..., self.is_used] * self.roots

    def by_row(self, weighted: np.ndarray) -> np.ndarray:
        """The inverse of `weighted_values`, with 0 for a row that is not used."""
        values = np.zeros((*weighted.shape[:-1], len(self.shares)))
        values[..., self.is_used] = weighted / self.roots
        return values

    def kernel(self) -> np.ndarray:
        """The products of every two of the rows used, as `weighted` has them. They are found only once.

        Centring leaves a direction with no variance, in which no target has a part. It is given a typical variance.
        """
        if self._kernel is None:  # not a `cached_property`, whose lock in Python 3.11 would make the folds take turns
            self._set_kernel(self._row_products(self.is_used))
        assert self._kernel is not None
        return self._kernel

    def cross_kernel(self, others: np.ndarray) -> np.ndarray:
        """The products of the rows used, weighted, with those that are marked. The same pass finds `kernel`."""
        is_wanted = self.is_used | others
        products, used = self._row_products(is_wanted), np.flatnonzero(self.is_used[is_wanted])
        of_used = products.take(used, axis=0)
        self._set_kernel(of_used.take(used, axis=1))
        return of_used[:, others[is_wanted]] * self.roots[:, None]

    def _set_kernel(self, products: np.ndarray) -> None:
        if self.rows.layout.intercept:
            products += products.diagonal() @ self.roots**2 / len(products)
        products *= self.roots
        products *= self.roots[:, None]
        self._kernel = products

    def _row_products(self, is_wanted: np.ndarray) -> np.ndarray:
        """Of every two of the rows marked, in the scaled columns."""
        matrix, count = self.rows.matrix, len(self.means)
        if self.rows.is_sparse:  # the means come out of the products, since they would fill the columns
            scaled, means = matrix[is_wanted].multiply(self.multipliers).tocsr(), self.means * self.multipliers
            overlaps = scaled @ means - means @ means / 2
            return (scaled @ scaled.T).toarray() - overlaps - overlaps[:, None]
        wants_all = is_wanted.all()
        if wants_all and (self.multipliers == 1).all() and (self.means**2 <= 1e-26 * self.mean_squares).all():
            return times_transpose(matrix)  # with no need for a copy

        def of_run(run: slice) -> np.ndarray:
            values = matrix[slice(None) if wants_all else is_wanted, run] - self.means[run]
            values *= self.multipliers[run]
            return values @ values.T

        runs = equal_slices(count, 2 * (count // max(4 * len(matrix), 2048) + 1))
        return merge_in_order(ordered_map(of_run, runs), operator.iadd)

    @cached_property
    def roots(self) -> np.ndarray:
        """Of the shares of the rows used."""
        return np.sqrt(self.shares[self.is_used])

    def estimates(self, slopes: np.ndarray, target: int = 0) -> np.ndarray:
        """A row of coefficients in the data's units for each row of slopes."""
        raw = slopes * self.multipliers
        if not self.rows.layout.intercept:
            return raw
        level = self.target_means[target] + self.rows.target_origins[target]
        return np.column_stack([level - raw @ (self.means + self.rows.origins), raw])

    def solutions(self, slopes: np.ndarray) -> Solutions:
        """Of all the rows, given a row of slopes for each target."""
        layout, moments = self.rows.layout, self.rows.moments
        shift, means = moments.shift, moments.dense_products[0, layout.columns[layout.intercept :]] / moments.weight
        centred = slopes * self.multipliers
        if layout.intercept:
            centred = np.column_stack([self.target_means - centred @ means, centred])
        return Solutions(
            shift=shift,
            centred=centred,
            estimates=np.array(uncentred(layout, shift, centred, shift[list(layout.targets)])),
            rss=(self.targets - self.fitted(slopes)) ** 2 @ self.shares * self.weight,
            errors=np.zeros(len(slopes)),
        )

"""Rows held in memory as a matrix X, whose first columns are dense, and whose others may be sparse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..extended import power_of_two
from ..threads.products import times_transpose

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SplitMatrix(NamedTuple):
    dense: np.ndarray  # (columns, rows), so that each column is contiguous
    sparse: csr_array | None = None  # (rows, columns)

    @classmethod
    def stacked(cls, parts: Sequence[SplitMatrix]) -> SplitMatrix:
        """The rows of each in turn."""
        dense = np.hstack([part.dense for part in parts])
        if parts[0].sparse is None:
            return cls(dense)
        from scipy.sparse import vstack

        return cls(dense, vstack([part.sparse for part in parts], format="csr"))

    def with_rows(self, rows: np.ndarray) -> SplitMatrix:
        """With some more, given as an array."""
        if not len(rows):
            return self
        first = len(self.dense)
        sparse = None if self.sparse is None else type(self.sparse)(rows[:, first:])
        return self.stacked([self, SplitMatrix(rows[:, :first].T, sparse)])

    def dense_if_quicker(self) -> SplitMatrix:
        """Dense is quicker once an eighth of the sparse part is filled, as it is by many categories of few levels."""
        if self.sparse is None or 8 * self.sparse.nnz <= math.prod(self.sparse.shape):
            return self
        return SplitMatrix(np.vstack([self.dense, self.sparse.toarray(order="F").T]))

    @property
    def width(self) -> int:
        return len(self.dense) + (0 if self.sparse is None else self.sparse.shape[1])

    def take(self, rows: np.ndarray) -> SplitMatrix:
        return SplitMatrix(self.dense[:, rows], None if self.sparse is None else self.sparse[rows])

    def array(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns), for a few of the rows."""
        if self.sparse is None:
            return self.dense[:, rows].T
        starts = self.sparse.indptr[rows]  # SciPy's own indexing takes several times as long
        counts = self.sparse.indptr[rows + 1] - starts
        owners = np.arange(len(rows)).repeat(counts)
        entries = np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]
        array, first = np.zeros((len(rows), self.width)), len(self.dense)
        array[:, :first] = self.dense[:, rows].T
        array[owners, first + self.sparse.indices[entries]] = self.sparse.data[entries]
        return array

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """X b, for a vector b or a matrix."""
        product = self.dense.T @ coefficients[: len(self.dense)]
        if self.sparse is not None:
            product += self.sparse @ coefficients[len(self.dense) :]
        return product

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """X'w."""
        return self.dense @ weights if self.sparse is None else np.append(self.dense @ weights, weights @ self.sparse)

    def sums_by_code(self, weights: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
        """(count, columns): X'w over the rows that have each code."""
        sums = np.zeros((count, self.width))
        for index, column in enumerate(self.dense):
            sums[:, index] = accurate_sums(codes, weights * column, count)
        if self.sparse is not None:
            owners, width = self._owners(), self.sparse.shape[1]
            cells, values = codes[owners] * width + self.sparse.indices, weights[owners] * self.sparse.data
            sums[:, len(self.dense) :] = accurate_sums(cells, values, count * width).reshape(count, width)
        return sums

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """X'WX."""
        of_dense = times_transpose(self.dense * np.sqrt(weights))
        if self.sparse is None:
            return of_dense
        values = self.sparse.data * weights.repeat(np.diff(self.sparse.indptr))
        weighted = type(self.sparse)((values, self.sparse.indices, self.sparse.indptr), self.sparse.shape).T
        between = weighted @ self.dense.T
        return np.block([[of_dense, between.T], [between, (weighted @ self.sparse).toarray()]])

    def absolute(self) -> SplitMatrix:
        return SplitMatrix(np.abs(self.dense), None if self.sparse is None else abs(self.sparse))

    def lengths(self) -> np.ndarray:
        """Of the rows."""
        squares = np.einsum("ij,ij->j", self.dense, self.dense)
        if self.sparse is not None:
            squares += np.bincount(self._owners(), self.sparse.data**2, len(squares))
        return np.sqrt(squares)

    def largest(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the column of the entry that is largest in size, and that entry."""
        columns, entries = np.zeros(self.dense.shape[1], int), np.zeros(self.dense.shape[1])
        if len(self.dense):
            columns = np.abs(self.dense).argmax(axis=0)
            entries = self.dense[columns, np.arange(len(columns))]
        if self.sparse is not None:
            owners, sizes, greatest = self._owners(), np.abs(self.sparse.data), np.abs(entries)
            np.maximum.at(greatest, owners, sizes)
            found = np.flatnonzero(sizes == greatest[owners])
            columns[owners[found]] = len(self.dense) + self.sparse.indices[found]
            entries[owners[found]] = self.sparse.data[found]
        return columns, entries

    def _owners(self) -> np.ndarray:
        """The row of each sparse entry."""
        assert self.sparse is not None
        return np.arange(self.sparse.shape[0]).repeat(np.diff(self.sparse.indptr))


def accurate_sums(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """By code, to about one rounding. The roundings of a plain sum of equal values all lean one way.

    The leading digits are put on a grid so coarse that their sums are exact.
    """
    rounders = 3 * power_of_two(np.bincount(codes, np.abs(values), count)).take(codes)
    leading = (values + rounders) - rounders
    return np.bincount(codes, leading, count) + np.bincount(codes, values - leading, count)

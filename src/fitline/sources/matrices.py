"""Columns of numbers that lie side by side in memory, held as matrices so that no work is repeated for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

FEWEST_COLUMNS = 32  # fewer are as quickly taken one by one


class Named(NamedTuple):
    """One column, or a matrix of shape (rows, names)."""

    names: Sequence[str]
    values: Any

    @property
    def is_matrix(self) -> bool:
        return len(self.names) > 1


class MatrixColumns(dict[str, Any]):
    """Columns by name, of which some are views of `matrices`. A changed copy, as `|` makes, is a plain dict."""

    def __init__(self, matrices: Sequence[Named], others: Mapping[str, Any]) -> None:
        super().__init__(others)
        self.matrices, self.others = matrices, others
        for names, matrix in matrices:
            self.update(zip(names, matrix.T))

    def __reduce__(self) -> tuple[Any, ...]:
        return MatrixColumns, (self.matrices, self.others)

    def rows(self, rows: slice | np.ndarray) -> MatrixColumns:
        matrices = [Named(names, rows_of(matrix, rows)) for names, matrix in self.matrices]
        return MatrixColumns(matrices, {name: column[rows] for name, column in self.others.items()})

    def in_pieces(self, names: Sequence[str]) -> Iterator[Named]:
        """Those columns in order, with any that are neighbours in a matrix as one piece."""
        if names == self.matrices[0].names:
            yield self.matrices[0]
            return
        which: dict[str, np.ndarray] = {}
        place: dict[str, int] = {}
        for matrix in self.matrices:
            which.update(dict.fromkeys(matrix.names, matrix.values))
            place.update(zip(matrix.names, count()))
        places = np.fromiter(map(place.get, names, repeat(-2)), np.intp, len(names))
        kinds = np.fromiter(map(id, map(which.get, names)), np.intp, len(names))
        for start, stop in consecutive(places, kinds):
            first = names[start]
            values = self[first] if stop - start == 1 else which[first][:, place[first] : place[first] + stop - start]
            yield Named(names[start:stop], values)


def consecutive(numbers: np.ndarray, kinds: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of one kind in which the numbers rise by 1."""
    breaks = np.flatnonzero((np.diff(numbers) != 1) | (np.diff(kinds) != 0)) + 1
    return list(pairwise([0, *breaks.tolist(), len(numbers)])) if len(numbers) else []


def rows_of(matrix: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """`matrix[rows]`. Following the order in memory is several times quicker than indexing."""
    if isinstance(rows, slice) or not matrix.flags.forc:
        return matrix[rows]
    return matrix.take(rows, axis=0) if matrix.flags.c_contiguous else matrix.T.take(rows, axis=1).T


def cells_where(test: np.ufunc, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the floating-point values that pass the test, in a dense or sparse matrix."""
    if matrix.dtype.kind != "f":
        return np.empty(0, int), np.empty(0, int)
    if not isinstance(matrix, np.ndarray):
        entries = np.flatnonzero(test(matrix.data))
        return matrix.indptr.searchsorted(entries, "right") - 1, matrix.indices[entries]
    if abs(matrix.strides[0]) < abs(matrix.strides[1]):  # the scan follows the order in memory
        columns, rows = np.divmod(np.flatnonzero(test(matrix.T)), max(len(matrix), 1))
        return rows, columns
    return np.divmod(np.flatnonzero(test(matrix)), matrix.shape[1])


def gaps_by_column(matrix: Any) -> dict[int, np.ndarray]:
    """By position, for each column of a dense or sparse matrix that has a NaN, the rows that do."""
    rows, columns = cells_where(np.isnan, matrix)
    if not len(rows):
        return {}
    rows = rows[np.argsort(columns.astype(np.uint16) if matrix.shape[1] < 2**16 else columns, kind="stable")]
    counts = np.bincount(columns)
    lacking = np.flatnonzero(counts)
    edges = pairwise([0, *np.cumsum(counts[lacking]).tolist()])
    return {column: rows[start:stop] for column, (start, stop) in zip(lacking.tolist(), edges)}

"""Rows of a design as numbers: what the formula layer hands to the numerical ones.

Every numerical array is indexed by *slot*: 0 is a column of ones, then come the dense columns, the response, and the
sparse columns. A category has a slot for every level, its baseline included, so that new rows can add levels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .extended import Numbers, extend, like, rearranged, rounded


class Layout(NamedTuple):
    dense: int
    sparse: int
    columns: np.ndarray  # the slot of each coefficient
    inexact: tuple[int, ...] = ()  # the slots whose values were computed, and so rounded, in float64
    # Sets of slots that are all arithmetic on one column, such as its powers.
    families: tuple[tuple[int, ...], ...] = ()

    @property
    def response(self) -> int:
        return self.dense + 1

    @property
    def slots(self) -> int:
        return self.dense + 2 + self.sparse

    @property
    def intercept(self) -> bool:
        return len(self.columns) > 0 and bool(self.columns[0] == 0)

    def spread(self, values: Numbers) -> Numbers:
        """Values given by coefficient, placed by slot."""
        placed = like(values, np.zeros((self.slots, *values.shape[1:])))
        placed[self.columns] = values
        return placed


class Sparse(NamedTuple):
    """Compressed sparse rows. A category is one entry a row."""

    starts: np.ndarray
    indices: np.ndarray
    values: Numbers
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64), indices, matrix.data.astype(float, copy=False), matrix.shape[1])

    def matrix(self, values: Any = None) -> Any:
        from scipy.sparse import csr_array

        values = rounded(self.values) if values is None else values
        return csr_array((values, self.indices, self.starts), (len(self.starts) - 1, self.width))

    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, rows: slice | np.ndarray) -> Sparse:
        entries: slice | np.ndarray
        if isinstance(rows, slice):
            starts = self.starts[rows.start : rows.stop + 1]
            entries, starts = slice(starts[0], starts[-1]), starts - starts[0]
        else:
            lengths = self.starts[rows + 1] - self.starts[rows]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            entries = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return Sparse(starts, self.indices[entries], self.values[entries], self.width)


@dataclass(slots=True)
class Block:
    size: int
    dense: list[Numbers]  # vectors or matrices, of any real type and layout; never copies of the user's arrays
    response: Numbers | None = None
    sparse: Sparse | None = None
    weights: np.ndarray | None = None
    keep: np.ndarray | None = None  # None keeps every row; the others may hold anything, NaN included
    compiled: bool = False  # whether the whole job is large enough to repay loading Numba

    @property
    def pieces(self) -> list[Numbers]:
        return self.dense if self.response is None else [*self.dense, self.response]

    @property
    def height(self) -> int:
        """The slots before the sparse ones, counting the response's even where there is none."""
        height = 2
        for piece in self.dense:
            height += 1 if piece.ndim == 1 else piece.shape[1]
        return height

    def take(self, rows: slice | np.ndarray) -> Block:
        """Some rows, given as a slice with both bounds or as positions."""

        def part(values: Numbers) -> Numbers:
            if values is None:
                return None
            if isinstance(rows, slice) or values.ndim == 1 or not rounded(values).flags.c_contiguous:
                return values[rows]
            return rearranged(lambda array: array.take(rows, axis=0), values)

        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        sparse = self.sparse and self.sparse.take(rows)
        dense = [part(piece) for piece in self.dense]
        return Block(size, dense, part(self.response), sparse, part(self.weights), part(self.keep), self.compiled)

    def kept(self) -> Block:
        return self if self.keep is None else replace(self, keep=None).take(np.flatnonzero(self.keep))

    def runs(self, length: int) -> list[Block]:
        if self.size <= length:
            return [self]
        return [self.take(slice(start, start + length)) for start in range(0, self.size, length)]

    def stacked(self, precise: bool = False, *, with_sparse: bool = False, less: np.ndarray | None = None) -> Numbers:
        """A new matrix with a row per slot. An absent response is a row of zeros. `less` shifts a float64 one."""
        sparse = self.sparse if with_sparse else None
        values = sparse.values if sparse else None
        if not precise:
            return self._stack(1.0, sparse, rounded(values), *map(rounded, self.pieces), less=less)
        return rearranged(
            lambda one, *rest: self._stack(one, sparse, *rest),
            extend(1.0),
            0.0 if sparse is None else values,
            *self.pieces,
        )

    def _stack(
        self, one: float, sparse: Sparse | None, values: Any, *pieces: np.ndarray, less: np.ndarray | None = None
    ) -> np.ndarray:
        height, slot = self.height, 1
        # Transposing a wide matrix is slow, so the copy keeps such a one's order in memory.
        row_major = height > 24 and pieces[0].ndim == 2 and abs(pieces[0].strides[0]) > abs(pieces[0].strides[1])
        matrix = np.empty((height + (sparse.width if sparse else 0), self.size), order="F" if row_major else "C")
        matrix[0] = one
        for piece in pieces:
            count = 1 if piece.ndim == 1 else piece.shape[1]
            if less is None:
                matrix[slot : slot + count] = piece.T
            else:
                np.subtract(piece.T, less[slot : slot + count, None], out=matrix[slot : slot + count])
            slot += count
        if slot < len(matrix):
            matrix[slot:] = 0
        if sparse:
            matrix[height + sparse.indices, sparse.row_of_entry()] = values
        return matrix

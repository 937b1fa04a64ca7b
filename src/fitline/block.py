"""Rows of a design as numbers: what the formula layer hands to the numerical ones.

Every numerical array is indexed by *slot*:

    | ones | dense predictors | responses | sparse predictors |
      0      1 ...                          `Layout.dense` ...

A category has a sparse slot for every level, its baseline included, so that new rows can add levels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .extended import Numbers, extend, like, rearranged, rounded

if TYPE_CHECKING:
    from scipy.sparse import csr_array


NARROW_ROUNDOFFS = {"float16": 2.0**-11, "float32": 2.0**-24}


class Storage(NamedTuple):
    """The rounding of columns that were stored in fewer digits than float64 has. Both arrays are by slot."""

    roundoffs: np.ndarray  # 0 for any other column
    # Those made from the same data as an earlier slot. Rounding moves x and x² together, so it hides nothing there.
    derived: np.ndarray

    @classmethod
    def of(cls, slots: int, types: Mapping[int, str | None], derived: Sequence[int] = ()) -> Storage | None:
        """From some slots' types, by name. It is None if none of them is narrow."""
        narrow = {slot: NARROW_ROUNDOFFS[name] for slot, name in types.items() if name in NARROW_ROUNDOFFS}
        if not narrow:
            return None
        roundoffs = np.zeros(slots)
        roundoffs[list(narrow)] = list(narrow.values())
        return cls(roundoffs, derived=np.isin(np.arange(slots), derived))


class CrossedTerm(NamedTuple):
    """A term that has a category, or a numeric one that a category is crossed with."""

    positions: range  # of its coefficients
    cells: int  # its levels, or their combinations; 1 if it has no category
    columns: frozenset[str]  # of the data
    has_numbers: bool


class Layout(NamedTuple):
    """Which slots a regression uses, and for what. Any number of layouts can pick from the same moments."""

    dense: int  # how many slots are dense, the ones included
    sparse: int
    columns: np.ndarray  # the slot of each coefficient
    targets: tuple[int, ...]  # the dense slots that are regressed on those columns, each by itself
    inexact: tuple[int, ...] = ()  # the slots whose values were computed, and so rounded, in float64
    families: tuple[tuple[int, ...], ...] = ()  # sets of slots that are all arithmetic on one column, as its powers are
    exact: tuple[int, ...] = ()  # the slots of integers and times, which were never rounded
    storage: Storage | None = None
    # These two guide the choice of which dependent columns to leave out, and hold positions among the coefficients.
    crossed: tuple[CrossedTerm, ...] = ()
    named_baselines: tuple[int, ...] = ()  # those of a level that the formula names as a baseline

    @property
    def target(self) -> int:
        """The slot being fitted, where there is just one."""
        (slot,) = self.targets
        return slot

    @property
    def slots(self) -> int:
        return self.dense + self.sparse

    @property
    def intercept(self) -> bool:
        return len(self.columns) > 0 and bool(self.columns[0] == 0)

    @property
    def categories(self) -> list[CrossedTerm]:
        """The terms that are made of categories alone."""
        return [term for term in self.crossed if not term.has_numbers]

    @property
    def identity_tolerances(self) -> np.ndarray:
        """By slot, the share of a value by which a row may miss an identity among the columns, and still keep it."""
        typed = np.full(self.slots, 1e-13)  # some hundreds of roundings, as values typed in decimals may gather
        return typed + 8 * self.storage.roundoffs if self.storage else typed

    def by_slot(self, values: Numbers) -> Numbers:
        """Values given by coefficient, placed by slot, with 0 in the other slots."""
        placed = like(values, np.zeros((self.slots, *values.shape[1:])))
        placed[self.columns] = values
        return placed


class Sparse(NamedTuple):
    """Compressed sparse rows. A category is one entry a row."""

    starts: np.ndarray  # (rows + 1,): where each row's entries begin
    indices: np.ndarray  # (entries,): the column of each
    values: Numbers  # (entries,)
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> Sparse:
        return cls(
            starts=matrix.indptr.astype(np.int64),
            indices=matrix.indices.astype(np.int32, copy=False),
            values=matrix.data.astype(float, copy=False),
            width=matrix.shape[1],
        )

    def matrix(self, values: np.ndarray | None = None) -> csr_array:
        """As a SciPy matrix, perhaps with other values in the same places."""
        from scipy.sparse import csr_array

        if values is None:
            values = rounded(self.values)
        return csr_array((values, self.indices, self.starts), (len(self.starts) - 1, self.width))

    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, rows: slice | np.ndarray) -> Sparse:
        entries: slice | np.ndarray
        if isinstance(rows, slice):
            old_starts = self.starts[rows.start : rows.stop + 1]
            starts = old_starts - old_starts[0]
            entries = slice(old_starts[0], old_starts[-1])
        else:
            lengths = self.starts[rows + 1] - self.starts[rows]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return Sparse(starts, self.indices[entries], self.values[entries], self.width)


@dataclass(slots=True, kw_only=True)
class Block:
    """Some rows of the design matrix and the responses.

    The dense columns come in *pieces*: vectors or matrices of any real type and memory order, which are the user's
    own arrays wherever they can be.
    """

    size: int  # rows
    predictors: list[Numbers]
    responses: list[Numbers] = field(default_factory=list)  # none, when the rows are only to be predicted
    sparse: Sparse | None = None
    weights: np.ndarray | None = None
    keep: np.ndarray | None = None  # None keeps every row; rows not kept may hold anything, NaN included
    offset: np.ndarray | None = None  # a known part of each fitted value, which has been taken from the response
    compiled: bool = False  # whether the whole job is large enough to repay loading Numba

    @property
    def pieces(self) -> list[Numbers]:
        return self.predictors + self.responses

    @property
    def response(self) -> Numbers:
        """The response, where there is just one."""
        (values,) = self.responses
        return values

    @property
    def observed(self) -> np.ndarray:
        """The response in float64, with any offset put back."""
        values = rounded(self.response).astype(float, copy=False)
        return values if self.offset is None else values + self.offset

    @property
    def height(self) -> int:
        """How many dense slots it fills, the ones included."""
        return 1 + sum(map(_column_count, self.pieces))

    def row_weights(self) -> np.ndarray:
        """The weights, or ones if there are none."""
        return np.ones(self.size) if self.weights is None else self.weights

    def take(self, rows: slice | np.ndarray) -> Block:
        """Some rows, given as a slice with both bounds or as positions."""
        return Block(
            size=len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows),
            predictors=[_take(piece, rows) for piece in self.predictors],
            responses=[_take(piece, rows) for piece in self.responses],
            sparse=None if self.sparse is None else self.sparse.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            keep=None if self.keep is None else self.keep[rows],
            offset=None if self.offset is None else self.offset[rows],
            compiled=self.compiled,
        )

    def kept(self) -> Block:
        """The rows to keep, and no others."""
        if self.keep is None:
            return self
        rows = np.flatnonzero(self.keep)
        is_a_run = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1  # as after a lag, which then needs no copy
        return replace(self, keep=None).take(slice(rows[0], rows[-1] + 1) if is_a_run else rows)

    def runs(self, length: int) -> list[Block]:
        """The same rows, cut into blocks of up to `length`."""
        if self.size <= length:
            return [self]
        return [self.take(slice(start, start + length)) for start in range(0, self.size, length)]

    def stacked(self, precise: bool = False, *, with_sparse: bool = False, less: np.ndarray | None = None) -> Numbers:
        """A new matrix of shape (slots, rows). `less` is a shift to subtract from a float64 one."""
        sparse = self.sparse if with_sparse else None
        sparse_values = 0.0 if sparse is None else sparse.values
        if not precise:
            return self._stack(1.0, sparse, rounded(sparse_values), *map(rounded, self.pieces), less=less)

        def stack_half(one: float, values: np.ndarray, *pieces: np.ndarray) -> np.ndarray:
            return self._stack(one, sparse, values, *pieces)

        return rearranged(stack_half, extend(1.0), sparse_values, *self.pieces)

    def _stack(
        self,
        one: float,
        sparse: Sparse | None,
        sparse_values: np.ndarray,
        *pieces: np.ndarray,
        less: np.ndarray | None = None,
    ) -> np.ndarray:
        height = self.height
        shape = (height + (sparse.width if sparse else 0), self.size)
        # Transposing a wide matrix is slow, so the copy keeps such a one's order in memory.
        matrix = np.empty(shape, order="F" if height > 24 and _is_row_major(pieces[0]) else "C")
        matrix[0] = one
        start = 1
        for piece in pieces:
            stop = start + _column_count(piece)
            if less is None:
                matrix[start:stop] = piece.T
            else:
                np.subtract(piece.T, less[start:stop, None], out=matrix[start:stop])
            start = stop
        if sparse:
            matrix[height:] = 0
            matrix[height + sparse.indices, sparse.row_of_entry()] = sparse_values
        return matrix


def _column_count(piece: Numbers) -> int:
    return 1 if piece.ndim == 1 else piece.shape[1]


def _is_row_major(piece: np.ndarray) -> bool:
    return piece.ndim == 2 and abs(piece.strides[0]) > abs(piece.strides[1])


def _take(piece: Numbers, rows: slice | np.ndarray) -> Numbers:
    if isinstance(rows, slice) or piece.ndim == 1:
        return piece[rows]
    # `take` is quicker than indexing, along an array that is all in order. It would first copy any other.
    if rounded(piece).flags.c_contiguous:
        return rearranged(lambda array: array.take(rows, axis=0), piece)
    if rounded(piece).flags.f_contiguous:
        return rearranged(lambda array: array.T.take(rows, axis=1).T, piece)
    return piece[rows]

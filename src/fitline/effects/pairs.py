"""The weight of each pair of levels of two factors: a block of D'D."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ..jit import Loop

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Dense where that takes little more room. The entries in a sparse row are in no order.
PairTable: TypeAlias = "np.ndarray | csr_array"

_MOST_DENSE_COLUMNS = 256
_LEAST_TO_COMPACT = 2**22
_UNWEIGHTED = np.empty(0)


class _Run(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray  # empty if all are 1


class Pairs(NamedTuple):
    """Pairs as they were met. Repeats are added up once there are enough of them to repay it."""

    shape: tuple[int, int]
    runs: list[_Run]
    distinct: int = 0  # how many of them are known to differ

    @classmethod
    def of(cls, shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None) -> Pairs:
        return cls(shape, [_Run(rows, columns, _UNWEIGHTED if weights is None else weights)])

    @property
    def size(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    def merge(self, other: Pairs) -> Pairs:
        merged = Pairs(self.shape, self.runs + other.runs, max(self.distinct, other.distinct))
        if merged.size < max(_LEAST_TO_COMPACT, 2 * merged.distinct, sum(self.shape)):
            return merged
        table = merged.sparse()
        rows = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(table.indptr))
        return Pairs(self.shape, [_Run(rows, table.indices.copy(), table.data.copy())], distinct=table.nnz)

    def table(self) -> PairTable:
        rows, columns = self.shape
        if columns > _MOST_DENSE_COLUMNS or rows * columns > 2 * self.size + 4096:
            return self.sparse()
        table = np.zeros(self.shape)
        for run in self.runs:
            _add_to_table(len(run.rows), run, table)
        return table

    def sparse(self) -> csr_array:
        """By a counting sort on the rows, which leaves each one's repeats side by side."""
        from scipy.sparse import csr_array

        size, index_type = self.size, np.int32 if self.size < 2**31 else np.int64
        ends = np.zeros(self.shape[0] + 1, index_type)
        for run in self.runs:
            _count(len(run.rows), run.rows, ends[1:])
        np.cumsum(ends, out=ends)
        columns, weights = np.empty(size, index_type), np.empty(size)
        is_weighted = any(len(run.weights) for run in self.runs)
        for run in self.runs:
            _place(len(run.rows), run, ends, columns, weights if is_weighted else _UNWEIGHTED)
        starts, last_seen = np.zeros_like(ends), np.full(self.shape[1], -1, index_type)
        _add_repeats(size, ends, columns, weights, is_weighted, last_seen, starts)
        return csr_array((weights[: starts[-1]], columns[: starts[-1]], starts), self.shape)


@Loop
def _add_to_table(run: _Run, table: np.ndarray) -> None:
    for at in range(len(run.rows)):
        table[np.uintp(run.rows[at]), np.uintp(run.columns[at])] += run.weights[at] if len(run.weights) else 1.0


@Loop
def _count(rows: np.ndarray, counts: np.ndarray) -> None:
    for at in range(len(rows)):
        counts[np.uintp(rows[at])] += 1


@Loop
def _place(run: _Run, ends: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
    """Put each pair at the end of its row so far."""
    for at in range(len(run.rows)):
        row = np.uintp(run.rows[at])
        place = np.uintp(ends[row])
        ends[row] += 1
        columns[place] = run.columns[at]
        if len(weights):
            weights[place] = run.weights[at] if len(run.weights) else 1.0


@Loop
def _add_repeats(
    ends: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    is_weighted: bool,
    last_seen: np.ndarray,
    starts: np.ndarray,
) -> None:
    """In place. `last_seen` has, for each column, where it was last put."""
    begin = filled = 0
    for row in range(len(starts) - 1):
        start = filled
        for at in range(np.uintp(begin), np.uintp(ends[row])):
            column, weight = np.uintp(columns[at]), weights[at] if is_weighted else 1.0
            if last_seen[column] >= start:
                weights[np.uintp(last_seen[column])] += weight
            else:
                columns[np.uintp(filled)], weights[np.uintp(filled)], last_seen[column] = column, weight, filled
                filled += 1
        begin, starts[row + 1] = ends[row], filled

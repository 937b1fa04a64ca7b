"""The sets of two factors' levels that rows connect. A constant can move between the factors within each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..jit import Loop, helper
from .pairs import PairTable


class Components(NamedTuple):
    number: int
    of_columns: np.ndarray  # for each column of the table, the least column in its component

    def of_rows(self, table: PairTable) -> np.ndarray:
        """That of a row with no pairs means nothing."""
        if self.number == 1:
            return np.full(table.shape[0], np.bincount(self.of_columns).argmax())
        if isinstance(table, np.ndarray):
            return self.of_columns[table.argmax(axis=1)]
        return self.of_columns[table.indices[np.minimum(table.indptr[:-1], table.nnz - 1)]]


def components(table: PairTable, has_rows: np.ndarray) -> Components:
    """`has_rows` says which of the table's columns have any pairs."""
    from scipy.sparse import csr_array

    parents, levels = np.arange(table.shape[1]), int(np.count_nonzero(has_rows))
    if isinstance(table, np.ndarray):  # its first rows often connect everything
        head = csr_array(table[:256])
        levels = _join(head.nnz, head.indptr, head.indices, parents, levels)
        table = csr_array(table[256:] if levels > 1 else table[:0])
    return Components(_join(table.nnz, table.indptr, table.indices, parents, levels), parents)


@Loop
def _join(starts: np.ndarray, columns: np.ndarray, parents: np.ndarray, number: int) -> int:
    """Union-find: join the columns in each row, and leave each pointing at its root. Returns the components left."""
    for row in range(len(starts) - 1):
        if number == 1:
            break
        for at in range(starts[row] + 1, starts[row + 1]):
            first, second = _root(parents, columns[at - 1]), _root(parents, columns[at])
            if first != second:
                parents[max(first, second)] = min(first, second)
                number -= 1
    for column in range(len(parents)):
        parents[column] = parents[parents[column]]
    return number


@helper
def _root(parents: np.ndarray, start: int) -> int:
    column = np.intp(start)
    while parents[column] != column:
        parents[column] = parents[parents[column]]
        column = parents[column]
    return int(column)


def pairwise_rank(levels: Mapping[int, int], connected: Mapping[tuple[int, int], int]) -> int:
    """The rank of some factors' dummies, as far as each two show it. It is exact for two, and an upper bound for more.

    `levels` has their counts by factor, and `connected` the number of components of every two, in that order.
    """
    factors = list(levels)
    redundant = (max(connected[earlier, factors[at]] for earlier in factors[:at]) for at in range(1, len(factors)))
    return sum(levels.values()) - sum(redundant)

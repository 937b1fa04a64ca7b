"""Products of a table of pairs with tables by level, which are as wide as `padded` makes them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..jit import aligned_zeros, can_compile
from ..moments.levels import padded
from ..threads import ordered_map
from .pairs import PairTable

COMPILED_PAIRS = 50_000  # with fewer, SciPy is quick enough
_PAIRS_IN_SHARE = 2**17
_RUN = 2**12  # rows of a dense table whose products stay in the cache


def add_product(pairs: PairTable, scales: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """out += diag(scales) pairs table."""

    def add_dense(first: int, stop: int) -> None:
        for run in _runs(first, stop):
            out[run] += (pairs[run] * scales[run, None]) @ table

    if isinstance(pairs, np.ndarray):
        shared(pairs, add_dense)
    elif kernels := _kernels(pairs):
        shared(pairs, lambda first, stop: kernels.add_product(_compressed(pairs), first, stop, scales, table, out))
    else:
        out += scales[:, None] * (pairs @ table)


def transposed_product(pairs: PairTable, table: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """pairs' diag(scales) table. Here `table` may have any width."""
    width = table.shape[1]

    def of_dense(first: int, stop: int) -> np.ndarray:
        parts = (
            pairs[run].T @ (table[run] if scales is None else table[run] * scales[run, None])
            for run in _runs(first, stop)
        )
        return reduce(np.add, parts, np.zeros((pairs.shape[1], width)))

    def of_sparse(first: int, stop: int) -> np.ndarray:
        out, matrix = aligned_zeros(pairs.shape[1], padded(width)), _compressed(pairs)
        if scales is None and width == out.shape[1]:
            kernels.add_transposed_product(matrix, first, stop, table, out)
            return out
        room = aligned_zeros(_RUN, out.shape[1])
        for run in _runs(first, stop):
            count = run.stop - run.start
            np.multiply(table[run], 1.0 if scales is None else scales[run, None], out=room[:count, :width])
            kernels.add_transposed_product(matrix._replace(starts=matrix.starts[run.start :]), 0, count, room, out)
        return out[:, :width]

    if isinstance(pairs, np.ndarray):
        return reduce(np.add, shared(pairs, of_dense))
    if kernels := _kernels(pairs):
        return reduce(np.add, shared(pairs, of_sparse))
    return pairs.T @ (table if scales is None else table * scales[:, None])


def through(left: Any, right: Any, scales: np.ndarray, table: np.ndarray) -> np.ndarray:
    """left' diag(scales) right table, for two sparse tables of pairs with the same rows."""

    def of_rows(first: int, stop: int) -> np.ndarray:
        out = aligned_zeros(left.shape[1], table.shape[1])
        kernels.add_through(_compressed(left), _compressed(right), first, stop, scales, table, out)
        return out

    if kernels := _kernels(left):
        return reduce(np.add, shared(left, of_rows))
    return left.T @ (scales[:, None] * (right @ table))


def reciprocal(weights: np.ndarray) -> np.ndarray:
    """0 for a level that has no weight."""
    return np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)


def shared(pairs: PairTable, work: Callable[[int, int], Any]) -> list[Any]:
    """The work on each share of the rows. The shares depend on the table alone, and not on the threads."""
    rows, size = pairs.shape[0], pairs.size
    count = 1 if size < 2 * _PAIRS_IN_SHARE else min(max(size // max(2**22, 64 * pairs.shape[1]), 1) * 2, 16)
    bounds = [rows * share // count for share in range(count + 1)]
    return list(ordered_map(lambda share: work(bounds[share], bounds[share + 1]), range(count)))


def _runs(first: int, stop: int) -> list[slice]:
    return [slice(start, min(start + _RUN, stop)) for start in range(first, stop, _RUN)]


def _kernels(pairs: Any) -> Any:
    if pairs.nnz < COMPILED_PAIRS or not can_compile():
        return None
    from ..moments import level_kernels

    return level_kernels


def _compressed(pairs: Any) -> Any:
    from ..moments.level_kernels import Compressed

    return Compressed(pairs.indptr, pairs.indices, pairs.data)

"""The products of scores that are a few periods apart, under Bartlett's weights.

They make half of Newey and West's meat: the sum over rows t of s(t) (s(t)/2 + Σ w(l) s(t + l))'. Its transpose is the
other half.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...threads import ordered_map

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RUN_ROWS = 2**15
_RUN_VALUES = 2**16  # so many dense ones stay in the cache from one lag to the next


class Scores(NamedTuple):
    """Each row's slots, times its weighted residual."""

    dense: np.ndarray  # (dense slots, rows)
    sparse: csr_array | None  # (rows, sparse slots)

    @property
    def size(self) -> int:
        return self.dense.shape[1]

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        dense = np.hstack([part.dense for part in parts])
        if parts[0].sparse is None:
            return cls(dense, None)
        from scipy.sparse import vstack

        return cls(dense, vstack([part.sparse for part in parts], format="csr"))

    def take(self, rows: slice | np.ndarray) -> Scores:
        return Scores(self.dense[:, rows], None if self.sparse is None else self.sparse[rows])

    def matrix(self) -> np.ndarray:
        """A copy, of shape (rows, slots)."""
        return self.dense.T.copy() if self.sparse is None else np.hstack([self.dense.T, self.sparse.toarray()])


class LaggedProducts(NamedTuple):
    """A run of consecutive periods' part. It keeps its first and last few scores, for the pairs that span two runs."""

    half_meat: np.ndarray
    first: np.ndarray  # (up to `lags`, slots)
    last: np.ndarray
    lags: int

    @classmethod
    def of(cls, scores: Scores, lags: int) -> LaggedProducts:
        first, last = scores.take(slice(lags)), scores.take(_last(lags, of=scores.size))
        return cls(half_meat(scores, lags), first=first.matrix(), last=last.matrix(), lags=lags)

    def merge(self, other: LaggedProducts) -> LaggedProducts:
        gaps = np.add.outer(np.arange(len(self.last), 0, -1), np.arange(len(other.first)))
        across = self.last.T @ _bartlett(gaps, self.lags) @ other.first
        latest = np.vstack([self.last, other.last])
        return LaggedProducts(
            half_meat=self.half_meat + other.half_meat + across,
            first=np.vstack([self.first, other.first])[: self.lags],
            last=latest[_last(self.lags, of=len(latest))],
            lags=self.lags,
        )


def half_meat(scores: Scores, lags: int, ticks: np.ndarray | None = None) -> np.ndarray:
    """Of scores in time order, whose periods are `ticks`, or else consecutive.

    Rows that are within `lags` periods of each other are then within that many rows.
    """
    length = _RUN_ROWS
    if scores.sparse is None:
        length = min(length, max(_RUN_VALUES // len(scores.dense), 1024))

    def of_run(start: int) -> np.ndarray:
        reach = slice(start, start + length + lags)
        rows = scores.take(reach)
        own = min(length, rows.size)
        return _products(rows, own, _pairs(rows.size, own, lags, None if ticks is None else ticks[reach]))

    return np.asarray(sum(ordered_map(of_run, range(0, max(scores.size, 1), length))))


class _Pairs(NamedTuple):
    """Rows that are the same number of rows apart."""

    earlier: slice
    later: slice
    weights: np.ndarray  # one for each pair, or one for all


def _pairs(size: int, own: int, lags: int, ticks: np.ndarray | None) -> Iterator[_Pairs]:
    """Among `size` rows, those whose earlier row is one of the first `own`."""
    for apart in range(1, min(lags + 1, size)):
        count = min(own, size - apart)
        earlier, later = slice(count), slice(apart, apart + count)
        weights = _bartlett(np.array([apart]) if ticks is None else ticks[later] - ticks[earlier], lags)
        if not weights.any():
            return
        yield _Pairs(earlier, later, weights)


def _products(scores: Scores, own: int, all_pairs: Iterator[_Pairs]) -> np.ndarray:
    """The dense scores are summed over the lags first, so that one product serves them all."""
    dense, sparse = scores
    ahead = dense[:, :own] / 2  # each row's half, and its later neighbours
    if sparse is not None:
        behind = np.zeros_like(dense)  # the same of its earlier ones
        behind[:, :own] = ahead
        among_sparse = sparse[:own].T @ sparse[:own] / 2
    for earlier, later, weights in all_pairs:
        ahead[:, earlier] += dense[:, later] * weights
        if sparse is not None:
            behind[:, later] += dense[:, earlier] * weights
            among_sparse = among_sparse + (sparse[earlier] * weights[:, None]).T @ sparse[later]
    among_dense = dense[:, :own] @ ahead.T
    if sparse is None:
        return among_dense
    return np.block([[among_dense, behind @ sparse], [sparse[:own].T @ ahead.T, among_sparse.toarray()]])


def _bartlett(gaps: np.ndarray, lags: int) -> np.ndarray:
    return np.maximum(1 - gaps / (lags + 1), 0)


def _last(count: int, of: int) -> slice:
    return slice(max(of - count, 0), None)

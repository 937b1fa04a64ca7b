"""The sparse entries of rows that stand at a category's average level: one for each level, times its share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..block import Sparse
from ..extended import Numbers, rearranged


class AverageLevel(NamedTuple):
    rows: np.ndarray  # true for each that takes it; their entries were made for the first level
    shares: np.ndarray  # of the fitted rows, by level


class Entries(NamedTuple):
    """Of a sparse matrix, in any order."""

    rows: np.ndarray
    indices: np.ndarray
    values: Numbers

    def spread(self, average: AverageLevel, stride: int) -> Entries:
        """Over the levels of a category, whose slots are `stride` apart."""
        is_spread, levels = average.rows[self.rows], np.flatnonzero(average.shares)
        plain, spread = np.flatnonzero(~is_spread), np.flatnonzero(is_spread)
        origins = np.concatenate([plain, spread.repeat(len(levels))])
        steps = np.concatenate([np.zeros(len(plain), int), np.tile(levels * stride, len(spread))])
        shares = np.concatenate([np.ones(len(plain)), np.tile(average.shares[levels], len(spread))])
        return Entries(self.rows[origins], self.indices[origins] + steps, self.values[origins] * shares)


def averaged(sparse: Sparse, averages: Sequence[Sequence[tuple[AverageLevel, int]]]) -> Sparse:
    """Every row has the same entries. For each of those, `averages` has what to spread it over, with the strides."""
    size, parts = len(sparse.starts) - 1, []
    for place, its_averages in enumerate(averages):
        own = slice(place, None, len(averages))
        entries = Entries(np.arange(size), sparse.indices[own], sparse.values[own])
        for average, stride in its_averages:
            entries = entries.spread(average, stride)
        parts.append(entries)
    rows = np.concatenate([part.rows for part in parts])
    order = rows.argsort(kind="stable")
    return Sparse(
        starts=rows[order].searchsorted(np.arange(size + 1)),
        indices=np.concatenate([part.indices for part in parts]).astype(np.int32)[order],
        values=rearranged(lambda *each: np.concatenate(each)[order], *(part.values for part in parts)),
        width=sparse.width,
    )

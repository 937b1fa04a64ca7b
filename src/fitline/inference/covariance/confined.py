"""The columns that are 0 outside one cluster, as a level of the cluster column is.

The residuals sum to 0 against such a column, so its one cluster shows none of its variance. Any estimate that rests on
it would get an error that is far too small.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...block import Block
from ...estimate import Estimate
from ...extended import rounded

_NONE, _SEVERAL = -1, -2
_SAMPLE = 64


class Confinement(NamedTuple):
    clusters: np.ndarray  # by slot: the one cluster in which it is not 0, or else _NONE or _SEVERAL

    @classmethod
    def of(cls, block: Block, codes: np.ndarray) -> Confinement:
        sample = np.arange(0, block.size, block.size // _SAMPLE + 1)
        sample = sample if block.keep is None else sample[block.keep[sample]]
        dense = _of_dense(block.take(sample).stacked(), codes[sample])
        undecided = np.flatnonzero(dense[: -len(block.responses)] != _SEVERAL)  # a few rows settle most columns
        if block.keep is not None and (len(undecided) or block.sparse):
            block, codes = block.kept(), codes[block.keep]
        if len(undecided) and len(sample) < block.size:
            dense[undecided] = _of_dense(block.stacked()[undecided], codes)
        if not block.sparse:
            return cls(dense)
        present = rounded(block.sparse.values) != 0
        columns, entry_codes = block.sparse.indices[present], codes[block.sparse.row_of_entry()[present]]
        sparse = np.full(block.sparse.width, _NONE)
        sparse[columns] = entry_codes
        sparse[columns[sparse[columns] != entry_codes]] = _SEVERAL
        return cls(np.concatenate([dense, sparse]))

    def merge(self, other: Confinement) -> Confinement:
        first, second = self.clusters, other.clusters
        agreed = np.where((second == _NONE) | (second == first), first, _SEVERAL)
        return Confinement(np.where(first == _NONE, second, agreed))

    def at(self, slots: np.ndarray) -> Confinement:
        """For rows whose dense slots are these ones. The ones stand for a slot that is never confined."""
        return Confinement(np.where(slots > 0, self.clusters[slots], _SEVERAL))

    def directions(self, estimate: Estimate) -> np.ndarray:
        """Where each confined column lies among the effects: (any number, rank), with rows of length 1."""
        layout, solution = estimate.design.layout, estimate.solution
        slots = np.setdiff1d(np.flatnonzero(self.clusters >= 0), layout.targets)
        if not len(slots):
            return np.empty((0, estimate.rank))
        products = estimate.moments.about(solution.shift).gram(np.arange(layout.slots))
        shifts = np.append(solution.shift, np.zeros(layout.sparse))[slots]
        with_columns = (products[slots] + products[:1] * shifts[:, None])[:, layout.columns]  # of the unshifted columns
        directions = rounded(with_columns @ solution.factor)[:, ~solution.aliased]
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _of_dense(columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`columns` is of shape (slots, rows)."""
    if not len(codes):
        return np.full(len(columns), _NONE)
    present = columns != 0
    first = codes[present.argmax(axis=1)]
    several = (present & (codes != first[:, None])).any(axis=1)
    return np.where(several, _SEVERAL, np.where(present.any(axis=1), first, _NONE))

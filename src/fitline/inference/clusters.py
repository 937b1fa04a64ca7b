"""The meat of clustered errors: the products of each cluster's summed scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import DataError
from ..extended import rounded
from ..fitting.keys import Keys
from ..fitting.observations import Chunk, Observations
from ..moments import KeyedSums
from ..moments.products import sums_by_code
from ..sources import Categories
from .projection import ProjectedRows, Projection


class _Scores(NamedTuple):
    dense: KeyedSums  # a row for each cluster
    sparse: KeyedSums | None  # keyed by cluster * width + column

    def merge(self, other: _Scores) -> _Scores:
        return _Scores(self.dense.merge(other.dense), self.sparse and other.sparse and self.sparse.merge(other.sparse))

    def products(self, width: int) -> np.ndarray:
        dense = self.dense.sums
        if not self.sparse:
            return dense.T @ dense
        from scipy.sparse import csr_array

        clusters, columns = np.divmod(self.sparse.keys, width)
        sparse = csr_array((self.sparse.sums, (self.dense.keys.searchsorted(clusters), columns)), (len(dense), width))
        across = sparse.T @ dense
        return np.block([[dense.T @ dense, across.T], [across, (sparse.T @ sparse).toarray()]])


def cluster_meat(
    projection: Projection, observations: Observations, names: Sequence[str], scale: float
) -> tuple[np.ndarray, list[int]]:
    """The meat, and the number of clusters in each column. Two-way, it is each one's meat less their intersection's."""
    keys = [Keys(observations.source, name) for name in names]

    def scores(chunk: Chunk) -> list[_Scores]:
        view, keep = projection.view(chunk.block.kept(), distances=False), chunk.block.keep
        codes = [key.codes(chunk.batch)[slice(None) if keep is None else keep] for key in keys]
        if len(codes) == 2:
            codes.append(codes[0].astype(np.int64) * len(keys[1]) + codes[1])
        return [_summed(projection, view, each, view.scores(scale)) for each in codes]

    found = observations.reduce(
        scores, lambda a, b: list(map(_Scores.merge, a, b)), projection.precise, projection.most_rows
    )
    counts, estimate = [len(each.dense.keys) for each in found], projection.estimate
    for name, count in zip(names, counts):
        if count < 2:
            raise DataError(
                f"Column {name} has one cluster among the rows used, and clustered errors need several. Choose another."
            )
    width = projection.layout.sparse
    meat = sum(
        sign * count / (count - 1) * each.products(width) for sign, count, each in zip((1, 1, -1), counts, found)
    )
    adjustment = (estimate.tally.n - 1) / max(estimate.df_resid, 1)
    return projection.factor.T @ meat @ projection.factor * adjustment, counts[: len(names)]


def _summed(projection: Projection, view: ProjectedRows, codes: np.ndarray, multipliers: np.ndarray) -> _Scores:
    clusters, sparse = Categories.of(codes), view.block.sparse
    sums = sums_by_code(view.block, projection.shift, clusters.codes, len(clusters.labels), multipliers)
    dense = KeyedSums(clusters.labels.astype(np.int64), sums)
    if not sparse:
        return _Scores(dense, None)
    rows = sparse.row_of_entry()
    cells = Categories.of(codes[rows].astype(np.int64) * sparse.width + sparse.indices)
    totals = np.bincount(cells.codes, rounded(sparse.values) * multipliers[rows], len(cells.labels))
    return _Scores(dense, KeyedSums(cells.labels, totals))

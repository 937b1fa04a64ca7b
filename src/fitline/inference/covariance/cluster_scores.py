"""The pass that sums the scores within each cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...block import Block
from ...effects.linear_map import LinearMap
from ...extended import rounded
from ...moments import KeyedSums
from ...moments.keyed import PendingSums
from ...moments.levels import NO_LEVELS, LevelSums
from ...rows.keys import Keys, own_levels
from ...rows.observations import Observations
from ...rows.recipe import Recipe
from ...sources import Batch, Categories
from ...threads import merge_in_order
from ..projection import Projection
from .confined import Confinement

_OfRun = tuple[list[KeyedSums], list[Confinement]]  # the sparse sums of some rows, and their confinements


class ClusterScores(NamedTuple):
    """Each cluster's summed scores, in working coordinates."""

    dense: PendingSums  # a row for each cluster, and perhaps some columns of zeros after its slots
    sparse: KeyedSums | None  # keyed by cluster * width + column
    occurs: PendingSums  # whether each cluster has any rows

    def merge(self, other: ClusterScores) -> ClusterScores:
        sparse = self.sparse.merge(other.sparse) if self.sparse and other.sparse else None
        return ClusterScores(self.dense.merge(other.dense), sparse, self.occurs.merge(other.occurs))

    @property
    def clusters(self) -> int:
        return int(np.count_nonzero(self.occurs.total().sums))

    def meat(self, dense_width: int, sparse_width: int) -> np.ndarray:
        """G/(G − 1) Σ ss' over the G clusters' sums s, by slot."""
        (keys, dense), count = self.dense.total(), self.clusters
        products = (dense.T @ dense)[:dense_width, :dense_width]
        if self.sparse:
            from scipy.sparse import csr_array

            clusters, columns = np.divmod(self.sparse.keys, sparse_width)
            places = keys.searchsorted(clusters), columns
            sparse = csr_array((self.sparse.sums, places), (len(dense), sparse_width))
            across = (sparse.T @ dense)[:, :dense_width]
            products = np.block([[products, across.T], [across, (sparse.T @ sparse).toarray()]])
        return count / (count - 1) * products


class ByCluster(NamedTuple):
    scores: list[ClusterScores]  # by each column, and then if there are two by their intersection
    confinements: list[Confinement]  # by each column

    def merge(self, other: ByCluster) -> ByCluster:
        return ByCluster(
            scores=list(map(ClusterScores.merge, self.scores, other.scores)),
            confinements=list(map(Confinement.merge, self.confinements, other.confinements)),
        )


class ScorePass:
    """A row's residual and its score are both linear in it. Where float64 is enough, one loop therefore makes them from
    the data's own row, and `to_working` is applied to the sums. Otherwise the working rows are made first.
    """

    def __init__(self, projection: Projection, recipe: Recipe, keys: Sequence[Keys], scale: float) -> None:
        self._projection, self._keys, self._scale = projection, keys, scale
        last = recipe.maps[-1].function if recipe.maps else None
        self._map = last if isinstance(last, LinearMap) else None
        self._recipe = recipe._replace(maps=recipe.maps[:-1]) if self._map else recipe
        self._precise = projection.precise or bool(self._map and self._map.precise)
        self._is_fused = not (self._precise or projection.is_orthonormal or projection.layout.sparse)

        # From the slots that are summed, about `_shift`, to the working ones.
        self._shift, self.to_working = projection.shift, np.eye(projection.layout.dense)
        if self._map and self._is_fused:
            self._shift = self._map.shift
            if self._map.matrix is not None:
                self.to_working = rounded(self._map.matrix).copy()
            self.to_working[0] -= projection.shift

    def over(self, observations: Observations) -> ByCluster:
        # Each batch has its own tables, so it should have many rows for each cluster.
        rows = max(self._projection.most_rows, min(16 * sum(map(len, self._keys)), 2**20))
        return observations.source.reduce(self.of_batch, ByCluster.merge, rows)

    def meat(self, scores: ClusterScores) -> np.ndarray:
        """Among the effects."""
        factor, dense = self._projection.factor, self.to_working.shape[1]
        factor = np.vstack([self.to_working @ factor[:dense], factor[dense:]])
        return factor.T @ scores.meat(len(self.to_working), self._projection.layout.sparse) @ factor

    def of_batch(self, batch: Batch) -> ByCluster:
        codes, counts = [key.codes(batch) for key in self._keys], list(map(len, self._keys))
        if len(codes) == 2:
            codes.append(np.maximum(codes[0].astype(np.int64) * counts[1] + codes[1], -1))
            counts.append(counts[0] * counts[1])
        most_rows = self._projection.most_rows if self._is_fused else min(self._projection.most_rows, 2**16)
        sums = LevelSums(map(own_levels, codes, counts), self._shift, most_rows)
        occurs = [np.zeros(len(keys), bool) for keys in sums.keys]

        def of_run(run: Batch) -> _OfRun:
            chunk = self._recipe.chunk(run, self._precise)
            block, rows = chunk.block, slice(run.start - batch.start, run.start - batch.start + run.size)
            used = slice(None) if block.keep is None else block.keep
            for its_occurs, places in zip(occurs, sums.places):
                its_occurs[places[rows][used]] = True
            confinements = [self._confinement(block, each[rows]) for each in codes[: len(self._keys)]]
            if self._is_fused:
                levels = self._map.levels(run) if self._map else NO_LEVELS
                residual = self._scale * self.to_working @ self._projection.linear.residual_weights
                sums.add(block, rows, levels, residual)
                return [], confinements
            block = self._map(chunk) if self._map else block
            projected = self._projection.project(block.kept(), variances=False)
            scores = projected.scores(self._scale)
            kept = rows if block.keep is None else rows.start + np.flatnonzero(block.keep)
            sums.add(replace(projected.block, weights=scores), kept)
            sparse = [_of_sparse(projected.block, each[kept], scores) for each in codes if projected.block.sparse]
            return sparse, confinements

        sparse, confinements = merge_in_order(map(of_run, batch.runs(most_rows)), _merge_runs)
        found = [
            ClusterScores(
                dense=PendingSums(counts[index], [table]),
                sparse=sparse[index] if sparse else None,
                occurs=PendingSums(counts[index], [KeyedSums(table.keys, occurs[index][sums.keys[index] >= 0])]),
            )
            for index, table in enumerate(sums.keyed())
        ]
        return ByCluster(found, confinements)

    def _confinement(self, block: Block, codes: np.ndarray) -> Confinement:
        """It is judged on the data's own columns, in which a 0 is a 0."""
        found = Confinement.of(block, codes)
        return found.at(self._map.origins()) if self._map else found


def _merge_runs(first: _OfRun, second: _OfRun) -> _OfRun:
    return list(map(KeyedSums.merge, first[0], second[0])), list(map(Confinement.merge, first[1], second[1]))


def _of_sparse(block: Block, codes: np.ndarray, scores: np.ndarray) -> KeyedSums:
    assert block.sparse
    sparse, row_of_entry = block.sparse, block.sparse.row_of_entry()
    cells = Categories.of(codes[row_of_entry].astype(np.int64) * sparse.width + sparse.indices)
    totals = np.bincount(cells.codes, rounded(sparse.values) * scores[row_of_entry], len(cells.labels))
    return KeyedSums(cells.labels, totals)

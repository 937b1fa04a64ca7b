"""Clustered errors, whose meat is the products of each cluster's summed scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...display import listing
from ...errors import DataError, OptionError
from ...estimate import Estimate, Sandwich
from ...extended import rounded
from ...moments import KeyedSums
from ...moments.products import sums_by_code
from ...rows.keys import Keys
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ...sources import Categories
from ..contrasts import Contrast
from ..projection import ProjectedRows, Projection
from .sandwich import RobustErrors

_FEW_CLUSTERS = 30


class ClusterScores(NamedTuple):
    """Each cluster's summed scores, in working coordinates."""

    dense: KeyedSums  # a row for each cluster
    sparse: KeyedSums | None  # keyed by cluster * width + column

    @classmethod
    def of(cls, rows: ProjectedRows, shift: np.ndarray, codes: np.ndarray, scale: float) -> ClusterScores:
        clusters, scores, sparse = Categories.of(codes), rows.scores(scale), rows.block.sparse
        sums = sums_by_code(rows.block, shift, clusters.codes, len(clusters.labels), scores)
        dense = KeyedSums(clusters.labels.astype(np.int64), sums)
        if not sparse:
            return cls(dense, None)
        row_of_entry = sparse.row_of_entry()
        cells = Categories.of(codes[row_of_entry].astype(np.int64) * sparse.width + sparse.indices)
        totals = np.bincount(cells.codes, rounded(sparse.values) * scores[row_of_entry], len(cells.labels))
        return cls(dense, KeyedSums(cells.labels, totals))

    def merge(self, other: ClusterScores) -> ClusterScores:
        sparse = self.sparse.merge(other.sparse) if self.sparse and other.sparse else None
        return ClusterScores(self.dense.merge(other.dense), sparse)

    @property
    def clusters(self) -> int:
        return len(self.dense.keys)

    def meat(self, sparse_width: int) -> np.ndarray:
        """G/(G − 1) Σ ss' over the G clusters' sums s, by slot."""
        dense = self.dense.sums
        products = dense.T @ dense
        if self.sparse:
            from scipy.sparse import csr_array

            clusters, columns = np.divmod(self.sparse.keys, sparse_width)
            places = self.dense.keys.searchsorted(clusters), columns
            sparse = csr_array((self.sparse.sums, places), (self.clusters, sparse_width))
            across = sparse.T @ dense
            products = np.block([[products, across.T], [across, (sparse.T @ sparse).toarray()]])
        return self.clusters / (self.clusters - 1) * products


@dataclass(frozen=True, init=False)
class Cluster(RobustErrors):
    """Errors that may be correlated within each cluster. Give it to `fit` as `se`.

    Args:
        columns: one column, or two for two-way clustering. They are names, or for `fit_arrays` arrays of labels.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", se=fitline.Cluster("neighborhood"))
        >>> model.std_errors.round(1).tolist()
        [17795.0, 16.1]
    """

    columns: tuple[Any, ...]

    def __init__(self, *columns: Any) -> None:
        if len(columns) not in (1, 2):
            raise OptionError(f'Cluster takes one column or two, as in Cluster("firm", "year"), not {len(columns)}.')
        object.__setattr__(self, "columns", columns)

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate, keys = projection.estimate, [Keys(observations.source, name) for name in self.columns]
        found = projection.reduce(
            observations,
            partial(_scores, projection, keys, scale),
            lambda first, second: list(map(ClusterScores.merge, first, second)),
        )
        counts = [scores.clusters for scores in found[: len(keys)]]
        for name, count in zip(self.columns, counts):
            if count < 2:
                raise DataError(
                    f"Column {name} has one cluster among the rows used, and clustered errors need several. "
                    "Choose another."
                )
        # Two-way, it is each column's meat less that of their intersection, which both have counted.
        meat = sum(sign * scores.meat(projection.layout.sparse) for sign, scores in zip((1, 1, -1), found))
        adjustment = (estimate.tally.n - 1) / max(estimate.df_resid, 1)
        described = listing(f"{name} ({count:,} clusters)" for name, count in zip(self.columns, counts))
        sandwich = Sandwich(
            label=f"clustered by {described}",
            meat=projection.factor.T @ meat @ projection.factor * adjustment,
            df=min(counts) - 1,
            undefined=np.empty((0, estimate.rank)),
        )

        notes = []
        if min(counts) < _FEW_CLUSTERS:
            notes.append(
                f"With only {min(counts)} clusters, clustered errors tend to be too small. "
                f"About {_FEW_CLUSTERS} are needed."
            )
        if len(keys) == 2 and _has_negative_variance(estimate, sandwich):
            values, vectors = np.linalg.eigh(sandwich.meat)
            sandwich = sandwich._replace(meat=vectors * np.maximum(values, 0) @ vectors.T)
            notes.append(
                "Two-way clustering gave a negative variance, so the covariance's negative eigenvalues were set to 0."
            )
        return sandwich, notes


def _scores(projection: Projection, keys: list[Keys], scale: float, chunk: Chunk) -> list[ClusterScores]:
    """By each column, and then if there are two by their intersection."""
    rows = projection.project(chunk.block.kept(), variances=False)
    codes = [key.codes(chunk.batch) for key in keys]
    if chunk.keep is not None:
        codes = [each[chunk.keep] for each in codes]
    if len(keys) == 2:
        codes.append(codes[0].astype(np.int64) * len(keys[1]) + codes[1])
    return [ClusterScores.of(rows, projection.shift, each, scale) for each in codes]


def _has_negative_variance(estimate: Estimate, sandwich: Sandwich) -> bool:
    """A two-way meat is a difference, and so can give one (Cameron, Gelbach and Miller, 2011)."""
    loadings = Contrast.of_coefficients(estimate).loadings
    return not (np.vecdot(loadings @ sandwich.meat, loadings) >= 0).all()

"""Clustered errors, whose meat is the products of each cluster's summed scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...advice import spelt
from ...display import listing
from ...effects.nesting import nested_parameters
from ...errors import DataError, OptionError
from ...estimate import Estimate, Sandwich
from ...extended import rounded
from ...moments import KeyedSums
from ...moments.products import sums_by_code
from ...rows.keys import Keys
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ...sources import Categories
from ..contrasts import VANISHING
from ..projection import ProjectedRows, Projection
from .confined import Confinement
from .sandwich import RobustErrors, lacking_errors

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
            example = spelt(python='Cluster("firm", "year")', command="--cluster firm --cluster year")
            raise OptionError(f"Clustering takes one column or two, as in {example}, not {len(columns)}.")
        object.__setattr__(self, "columns", columns)

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate, keys = projection.estimate, Keys.of_each(observations.source, self.columns)
        found, confinements = projection.reduce(
            observations, partial(_ByCluster.of, projection, keys, scale), _ByCluster.merge
        )
        counts = [scores.clusters for scores in found[: len(keys)]]
        for name, count in zip(self.columns, counts):
            if count < 2:
                raise DataError(
                    f"Column {name} has one cluster among the rows used, and clustered errors need several. "
                    "Choose another."
                )
        nested = nested_parameters(estimate.effects, observations, keys) if estimate.effects else 0
        adjustment = (estimate.tally.n - 1) / max(estimate.df_resid + nested, 1)
        factor = projection.factor
        meats = [factor.T @ scores.meat(projection.layout.sparse) @ factor * adjustment for scores in found]
        undefined = [_undefined(estimate, confinement, meat) for confinement, meat in zip(confinements, meats)]
        described = listing(f"{name} ({count:,} clusters)" for name, count in zip(self.columns, counts))
        sandwich = Sandwich(
            kind="clustered",
            label=f"clustered by {described}",
            # Two-way, it is each column's meat less that of their intersection, which both have counted.
            meat=meats[0] if len(keys) == 1 else meats[0] + meats[1] - meats[2],
            df=min(counts) - 1,
            undefined=np.vstack(undefined),
        )
        notes = []
        if min(counts) < _FEW_CLUSTERS:
            notes.append(
                f"With only {min(counts)} clusters, clustered errors tend to be too small. "
                f"About {_FEW_CLUSTERS} are needed."
            )
        if len(keys) == 2 and (repaired := _repaired(sandwich, meats)):
            sandwich = repaired
            notes.append(
                "Two-way clustering gave a negative variance, so the covariance's negative eigenvalues were set to 0. "
                "F tests of several terms then use the largest of the one-way and two-way variances."
            )
        if len(sandwich.undefined) and (lacking := lacking_errors(replace(estimate, sandwich=sandwich))):
            columns = " or ".join(name for name, directions in zip(self.columns, undefined) if len(directions))
            notes.append(
                f"There is no robust error for {listing(lacking, 3)}. Each rests on a term that lies within one "
                f"cluster of {columns}, where the residuals sum to 0, so its error would be far too small."
            )
        return sandwich, notes


class _ByCluster(NamedTuple):
    scores: list[ClusterScores]  # by each column, and then if there are two by their intersection
    confinements: list[Confinement]  # by each column

    @classmethod
    def of(cls, projection: Projection, keys: list[Keys], scale: float, chunk: Chunk) -> _ByCluster:
        block, codes = chunk.block.kept(), [key.codes(chunk.batch) for key in keys]
        if chunk.keep is not None:
            codes = [each[chunk.keep] for each in codes]
        rows, confinements = projection.project(block, variances=False), [Confinement.of(block, each) for each in codes]
        if len(keys) == 2:
            codes.append(codes[0].astype(np.int64) * len(keys[1]) + codes[1])
        return cls([ClusterScores.of(rows, projection.shift, each, scale) for each in codes], confinements)

    def merge(self, other: _ByCluster) -> _ByCluster:
        return _ByCluster(
            scores=list(map(ClusterScores.merge, self.scores, other.scores)),
            confinements=list(map(Confinement.merge, self.confinements, other.confinements)),
        )


def _undefined(estimate: Estimate, confinement: Confinement, meat: np.ndarray) -> np.ndarray:
    """The directions that one column's clusters leave without a variance. `meat` is that column's."""
    directions = confinement.directions(estimate)
    if not len(directions) or not estimate.design.layout.intercept or estimate.design.has_categories:
        return directions
    # Among dummies made by hand the baseline has no column. It is what they leave of the ones, the first effect.
    rest = _projection_off(directions)[0]
    is_confined = rest @ rest > VANISHING and rest @ meat @ rest < VANISHING * (rest @ rest)
    return np.vstack([directions, rest / np.linalg.norm(rest)]) if is_confined else directions


def _projection_off(directions: np.ndarray) -> np.ndarray:
    """The matrix that takes from a vector its part in the span of these rows."""
    _, sizes, basis = np.linalg.svd(directions, full_matrices=False)
    basis = basis[sizes > 1e-7]
    return np.eye(directions.shape[1]) - basis.T @ basis


def _repaired(sandwich: Sandwich, parts: list[np.ndarray]) -> Sandwich | None:
    """A two-way meat is a difference, and so can give a negative variance (Cameron, Gelbach and Miller, 2011).

    Its eigenvalues are those of the covariance of orthonormal columns, so the repair does not depend on units. A Wald
    test would divide by the ones near 0, so it gets a floor for each, after MacKinnon, Nielsen and Webb (2024).
    """
    defined = _projection_off(sandwich.undefined)
    values, vectors = np.linalg.eigh(defined @ sandwich.meat @ defined)
    if not (values < -VANISHING).any():
        return None
    largest = np.max([values, *(np.vecdot(vectors.T @ part, vectors.T) for part in parts)], axis=0)
    return sandwich._replace(meat=vectors * np.maximum(values, 0) @ vectors.T, joint_meat=vectors * largest @ vectors.T)

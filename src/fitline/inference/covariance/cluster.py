"""Clustered errors, whose meat is the products of each cluster's summed scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...advice import spelt
from ...display import listing
from ...effects.nesting import nested_parameters
from ...errors import DataError, OptionError
from ...estimate import Estimate, Sandwich
from ...rows.keys import Keys
from ...rows.observations import Observations
from ..contrasts import VANISHING
from ..projection import Projection
from .cluster_scores import ScorePass
from .confined import Confinement
from .sandwich import RobustErrors, lacking_errors

_FEW_CLUSTERS = 30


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
        estimate = projection.estimate
        keys = self._keys(estimate, observations)
        score_pass = ScorePass(projection, observations.recipe, keys, scale)
        found, confinements = score_pass.over(observations)
        counts = [scores.clusters for scores in found[: len(keys)]]
        for name, count in zip(self.columns, counts):
            if count < 2:
                raise DataError(
                    f"Column {name} has one cluster among the rows used, and clustered errors need several. "
                    "Choose another."
                )
        nested = nested_parameters(estimate.effects, observations, keys) if estimate.effects else 0
        adjustment = (estimate.tally.n - 1) / max(estimate.df_resid + nested, 1)
        meats = [score_pass.meat(scores) * adjustment for scores in found]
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

    def _keys(self, estimate: Estimate, observations: Observations) -> list[Keys]:
        """Those of an absorbed factor are known already, which saves a pass."""
        factors = estimate.effects.factors if estimate.effects else []
        known = {key.name: key for factor in factors for key in factor.keys}
        if all(name in known for name in self.columns):
            return [known[name] for name in self.columns]
        return Keys.of_each(observations.source, self.columns)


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

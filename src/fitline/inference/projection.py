"""Rows in relation to the fitted design's column space: their leverages, and the variances of their fitted values.

The sums for these are done in *working coordinates*, where float64 is enough. Those are the design's own columns if
it is well conditioned, and otherwise the orthonormal columns XT.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..block import Block, Layout
from ..estimate import Estimate, Sandwich
from ..extended import Numbers, extend, rounded
from ..formula import Design
from ..moments import Moments
from ..moments.products import quadratic, times, times_and_squares
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..threads.products import matrix_product
from .contrasts import lacks_robust_variance
from .linear_predictor import LinearPredictor

Result = TypeVar("Result")

# Beyond these variance inflations, sums over the columns as they are would cancel. Many levels inflate by themselves,
# and orthonormal columns would make them dense, so they are allowed more.
_MOST_INFLATION = 1e4
_MOST_INFLATION_WITH_LEVELS = 1e6
# Beyond this, even making the orthonormal columns takes extended precision.
_MOST_INFLATION_IN_FLOAT64 = 1e8


class ProjectedRows(NamedTuple):
    block: Block  # in working coordinates
    residuals: np.ndarray
    unit_variances: np.ndarray | None  # x'(X'WX)⁻¹x, which times a row's precision weight is its leverage

    def scores(self, scale: float) -> np.ndarray:
        """w e × scale: what multiplies each row in the gradient of the residual sum."""
        return self.residuals * (scale if self.block.weights is None else scale * self.block.weights)


class Projection:
    """For an estimate whose solution has a factor. Its `linear` predictor needs none."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.linear = estimate, LinearPredictor(estimate)

    @cached_property
    def dropped(self) -> np.ndarray | None:
        """Which coefficients the estimator left out of the model, if any."""
        solution = self.estimate.solution
        if not self.estimate.estimator.drops_terms or solution.dependencies is not None or solution.estimates.all():
            return None
        return solution.estimates == 0

    @cached_property
    def design_for_prediction(self) -> Design:
        """The estimate's, asking new rows for no column that only dropped terms use."""
        design = self.estimate.design
        return design.for_prediction(self.dropped) if self.dropped is not None or design.fills else design

    @property
    def precise(self) -> bool:
        """Whether it needs blocks that were made in extended precision."""
        return self.linear.precise_residuals or self._exceeds_float64

    @property
    def most_rows(self) -> int:
        design = self.estimate.design
        return max(2**20 // design.layout.slots, 256) if self.is_orthonormal else min(design.batch_rows, 2**17)

    def reduce(
        self, observations: Observations, function: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass, in chunks of the size and precision that it needs."""
        return observations.reduce(function, merge, precise=self.precise, most_rows=self.most_rows)

    @cached_property
    def layout(self) -> Layout:
        """Of the working coordinates, without the aliased terms."""
        own = self.estimate.design.layout
        if not self.is_orthonormal:
            return Layout(
                own.dense, own.sparse, columns=own.columns[~self.estimate.solution.aliased], targets=own.targets
            )
        target = 1 + self.estimate.rank - own.intercept
        return Layout(dense=target + 1, sparse=0, columns=np.arange(1 - own.intercept, target), targets=(target,))

    @cached_property
    def shift(self) -> np.ndarray:
        """Of the working coordinates."""
        return np.zeros(self.layout.dense) if self.is_orthonormal else self.estimate.solution.shift

    @cached_property
    def factor(self) -> np.ndarray:
        """From working slots to effects: (slots, rank)."""
        if not self.is_orthonormal:
            return rounded(self._own_factor)
        factor = self.layout.by_slot(np.eye(self.estimate.rank))
        if self.layout.intercept:  # the ones stay as they are, and so still need scaling
            factor[0, 0] = rounded(self._own_factor)[0, 0]
        return factor

    def working(self, block: Block) -> Block:
        """The block in working coordinates."""
        if not self.is_orthonormal:
            return block
        factor = extend(self._own_factor) if self._exceeds_float64 else rounded(self._own_factor)
        columns = times(block, self.estimate.solution.shift, factor[:, int(self.layout.intercept) :])
        return replace(block, predictors=[rounded(columns)], sparse=None)

    def project(self, block: Block, *, variances: bool = True) -> ProjectedRows:
        working = self.working(block)
        if not variances:
            return ProjectedRows(working, self.linear.residuals(block), None)
        if self.is_orthonormal or self.linear.precise_residuals or block.sparse:
            return ProjectedRows(working, self.linear.residuals(block), self.unit_variances(working))
        residuals, unit_variances = times_and_squares(block, self.shift, self.linear.residual_weights, self.factor)
        return ProjectedRows(block, residuals, unit_variances)

    def unit_variances(self, working: Block) -> np.ndarray:
        """The classical variance of each row's fitted value, in units of σ²."""
        if working.sparse:
            return np.maximum(quadratic(working, self.shift, self._classical_covariance), 0)
        return times_and_squares(working, self.shift, np.zeros(len(self.shift)), self.factor)[1]

    def robust_variances(self, working: Block) -> np.ndarray:
        """The same by the estimate's robust errors, with NaN where they are undefined."""
        variances = np.maximum(quadratic(working, self.shift, self._robust_covariance), 0)
        if self.estimate.solution.rss:
            directions = self.factor @ self._sandwich.undefined.T
            along = times(working, self.shift, directions) if directions.size else np.empty((working.size, 0))
            classical = self.unit_variances(working)
            variances[lacks_robust_variance(classical=classical, robust=variances, along_undefined=along)] = np.nan
        return variances

    def products_in_effects(self, moments: Moments) -> np.ndarray:
        """Those of the columns XT, from the moments of working rows under any weights."""
        slots = np.flatnonzero(self.factor.any(axis=1))
        factor = self.factor[slots]
        return matrix_product(matrix_product(factor.T, moments.about(self.shift).gram(slots)), factor)

    def in_effects(self, working: Block) -> np.ndarray:
        """The rows of XT."""
        return times(working, self.shift, self.factor)

    @property
    def _sandwich(self) -> Sandwich:
        covariance = self.estimate.covariance
        assert covariance and covariance.sandwich
        return covariance.sandwich

    @cached_property
    def _classical_covariance(self) -> np.ndarray:
        return self.factor @ self.factor.T

    @cached_property
    def _robust_covariance(self) -> np.ndarray:
        return self.factor @ self._sandwich.meat @ self.factor.T

    @cached_property
    def _own_factor(self) -> Numbers:
        """From the design's own slots to effects."""
        solution = self.estimate.solution
        assert solution.factor is not None
        return self.estimate.design.layout.by_slot(solution.factor[:, ~solution.aliased])

    @cached_property
    def is_orthonormal(self) -> bool:
        most = _MOST_INFLATION_WITH_LEVELS if self.estimate.design.layout.sparse > 48 else _MOST_INFLATION
        return self._inflation(self.linear.sizes) > most or self._exceeds_float64

    @cached_property
    def _exceeds_float64(self) -> bool:
        return self._inflation(self.linear.rounding_sizes) > _MOST_INFLATION_IN_FLOAT64

    def _inflation(self, sizes: np.ndarray) -> float:
        """The largest variance inflation, for columns whose values are of these sizes."""
        return float(np.max(self._gains * sizes)) ** 2

    @cached_property
    def _gains(self) -> np.ndarray:
        """By slot, how much a unit change in a value moves a row among the effects, relative to a typical row."""
        return np.linalg.norm(rounded(self._own_factor), axis=1) * math.sqrt(self.estimate.moments.weight)

"""Per-row arithmetic for one estimate, in no more precision than its conditioning calls for."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..block import Block, Layout
from ..estimate import Estimate
from ..extended import ROUNDOFF, Numbers, extend, rounded
from ..fitting.precision import residual_line
from ..moments.products import quadratic, times, times_and_squares

# Beyond these variance inflations, sums over the columns as they are would cancel. Many levels inflate by themselves,
# and whitening them would make them dense, so they are allowed more.
_PLAIN_INFLATION = 1e4
_PLAIN_WIDE_INFLATION = 1e6
_FLOAT_INFLATION = 1e8


class ProjectedRows(NamedTuple):
    """Rows in working coordinates, where float64 is enough: the design's own columns, or else orthonormal ones."""

    block: Block
    residuals: np.ndarray
    distances: np.ndarray | None  # x'(X'WX)⁻¹x, which times a row's precision weight is its leverage

    def scores(self, scale: float) -> np.ndarray:
        """What multiplies each row in the gradient of the residual sum."""
        return self.residuals * (scale if self.block.weights is None else scale * self.block.weights)


class Projection:
    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._layout, self._solution, moments = estimate.design.layout, estimate.solution, estimate.moments
        layout, shift = self._layout, estimate.solution.shift
        # By slot: the typical size of a shifted value, and that of its rounding in units of the roundoff.
        self._sizes = np.zeros(layout.slots)
        self._sizes[: len(moments.all_gross_squares())] = np.sqrt(moments.all_gross_squares() / moments.weight)
        self._sizes[: len(shift)] += np.abs(moments.shift - shift)
        self._blur = self._sizes.copy()
        inexact = [*layout.inexact, *np.flatnonzero(np.abs(shift) >= 2.0**53)]
        self._blur[inexact] += np.abs(shift[inexact])
        self._line = residual_line(layout, self._solution, False)
        self._noise = ROUNDOFF * float(np.abs(self._line) @ self._blur)
        self.precise_predictions = estimate.has_all_moments and self._noise > 1e-12 * self._sizes[layout.target]
        self.precise_residuals = estimate.has_all_moments and self._noise > 1e-11 * math.sqrt(
            self._solution.rss / moments.weight
        )

    def predictions(self, block: Block, precise: bool) -> np.ndarray:
        shift = self._solution.shift
        if precise:
            return (times(block, shift, self._prediction_line) + shift[-1]).high
        line = -self._line
        line[0], line[self._layout.target] = line[0] + shift[-1], 0
        return times(block, shift, line)

    @cached_property
    def plain_line(self) -> tuple[np.ndarray, float] | None:
        """The slopes and intercept, if the columns are so near 0 that predicting needs no shift, and all count."""
        layout, estimates = self._layout, self._solution.estimates
        slopes = estimates[layout.intercept :]
        offsets = np.abs(self._line[: layout.target]) @ np.abs(self._solution.shift[:-1])
        if (
            layout.sparse
            or self.precise_predictions
            or not (np.abs(slopes) > 0).all()
            or offsets > 100 * self._sizes[layout.target]
        ):
            return None
        return slopes.copy(), float(estimates[0]) if layout.intercept else 0.0

    def residuals(self, block: Block) -> np.ndarray:
        line = residual_line(self._layout, self._solution, True) if self.precise_residuals else self._line
        return rounded(times(block, self._solution.shift, line))

    def breaks_dependency(self, block: Block) -> np.ndarray:
        """For each row and aliased term, whether the row breaks the identity that held in the fitted data."""
        shift, directions = self._solution.shift, self._layout.by_slot(rounded(self._solution.dependencies))
        offsets = np.concatenate([np.abs(shift), np.zeros(self._layout.sparse)])
        sparse = block.sparse and block.sparse._replace(values=np.abs(rounded(block.sparse.values)))
        absolute = replace(
            block, predictors=[np.abs(rounded(piece), dtype=float) for piece in block.predictors], sparse=sparse
        )
        allowed = 1e-13 * times(absolute, 0 * shift, np.abs(directions)) + (
            1e-9 * self._sizes + 1e-13 * offsets
        ) @ np.abs(directions)
        return np.abs(times(block, shift, directions)) > allowed

    @cached_property
    def whitened(self) -> bool:
        return (
            self._inflation > (_PLAIN_WIDE_INFLATION if self._layout.sparse > 48 else _PLAIN_INFLATION)
            or self._delicate
        )

    @property
    def precise(self) -> bool:
        """Whether `view` needs blocks that were made in extended precision."""
        return self.precise_residuals or self._delicate

    @property
    def most_rows(self) -> int:
        return max(2**20 // self._layout.slots, 256) if self.whitened else min(self.estimate.design.batch_rows, 2**17)

    @cached_property
    def layout(self) -> Layout:
        """Of the working coordinates, without the aliased terms."""
        layout = self._layout
        if not self.whitened:
            return Layout(layout.dense, layout.sparse, layout.columns[~self._solution.aliased], layout.targets)
        dense = self.estimate.rank - layout.intercept
        return Layout(dense + 2, 0, np.arange(1 - layout.intercept, dense + 1), (dense + 1,))

    @cached_property
    def shift(self) -> np.ndarray:
        return np.zeros(self.layout.dense) if self.whitened else self._solution.shift

    @cached_property
    def factor(self) -> np.ndarray:
        """From working slots to effects."""
        if not self.whitened:
            return rounded(self._factor)
        factor = self.layout.by_slot(np.eye(self.estimate.rank))
        factor[0] *= rounded(self._factor)[0, 0] if self.estimate.rank else 0
        return factor

    def working(self, block: Block) -> Block:
        if not self.whitened:
            return block
        factor = extend(self._factor) if self._delicate else rounded(self._factor)
        columns = rounded(times(block, self._solution.shift, factor[:, int(self._layout.intercept) :]))
        return replace(block, predictors=[columns], sparse=None)

    def view(self, block: Block, distances: bool = True) -> ProjectedRows:
        working = self.working(block)
        if distances and not (self.whitened or self.precise_residuals or block.sparse):
            return ProjectedRows(block, *times_and_squares(block, self.shift, self._line, self.factor))
        return ProjectedRows(working, self.residuals(block), self.variances(working) if distances else None)

    def variances(self, working: Block, robust: bool = False) -> np.ndarray:
        """The variance of each row's fitted value, in units of σ²."""
        if working.sparse or robust:
            return np.maximum(quadratic(working, self.shift, self._robust_inverse if robust else self._inverse), 0)
        return times_and_squares(working, self.shift, np.zeros(len(self.shift)), self.factor)[1]

    def in_effects(self, working: Block, directions: np.ndarray | None = None) -> np.ndarray:
        """The rows in the coordinates of the effects, or along some `directions` there."""
        return times(working, self.shift, self.factor if directions is None else self.factor @ directions.T)

    @cached_property
    def _prediction_line(self) -> Numbers:
        return self._layout.by_slot(extend(self._solution.centred))

    @cached_property
    def _factor(self) -> Numbers:
        return self._layout.by_slot(self._solution.factor[:, ~self._solution.aliased])  # type: ignore[index]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self.factor @ self.factor.T

    @cached_property
    def _robust_inverse(self) -> np.ndarray:
        assert self.estimate.robust
        return self.factor @ self.estimate.robust.meat @ self.factor.T

    @cached_property
    def _gains(self) -> np.ndarray:
        """By slot, how much a unit change in a value moves a row among the effects, relative to a typical row."""
        return np.linalg.norm(rounded(self._factor), axis=1) * math.sqrt(self.estimate.moments.weight)

    @property
    def _inflation(self) -> float:
        return float(np.max(self._gains * self._sizes)) ** 2

    @cached_property
    def _delicate(self) -> bool:
        return float(np.max(self._gains * self._blur)) ** 2 > _FLOAT_INFLATION

"""Fitted values and residuals, in no more precision than the estimate's conditioning calls for."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..extended import ROUNDOFF, Numbers, extend, rounded
from ..moments.products import suits_blas, times
from ..solvers.solution import residual_weights


class LinearPredictor:
    """x'b, and y less that, for the rows of any block."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        layout, solution, moments = estimate.design.layout, estimate.solution, estimate.moments
        self._layout, self._solution = layout, solution
        self._residual_weights = residual_weights(layout, rounded(solution.centred)[None])[0]

        # By slot: the typical size of a shifted value, and that of its rounding in units of the roundoff.
        gross = moments.all_gross_squares()
        self.sizes = np.zeros(layout.slots)
        self.sizes[: len(gross)] = np.sqrt(gross / moments.weight)
        self.sizes[: layout.dense] += np.abs(moments.shift - solution.shift)
        rounded_slots = [*layout.inexact, *np.flatnonzero(np.abs(solution.shift) >= 2.0**53)]
        self.rounding_sizes = self.sizes.copy()
        self.rounding_sizes[rounded_slots] += np.abs(solution.shift[rounded_slots])

        # Whether float64's error in x'b would show beside the response's spread, and beside the residuals'.
        noise = ROUNDOFF * float(np.abs(self._residual_weights) @ self.rounding_sizes)
        is_known = estimate.has_column_moments
        self.precise_fitted = is_known and noise > 1e-12 * self.sizes[layout.target]
        self.precise_residuals = is_known and noise > 1e-11 * math.sqrt(solution.rss / moments.weight)

    def fitted(self, block: Block) -> np.ndarray:
        """The block must have been made in extended precision if `precise_fitted` is set."""
        shift, coefficients = self._for_fitted_values
        values = rounded(times(block, shift, coefficients))
        return values if block.offset is None else values + block.offset

    def is_one_product(self, predictors: Any, *, residuals: bool = False) -> bool:
        """Whether the fitted values of this matrix, or its residuals, are a single call to BLAS, with no copy."""
        if self.precise_fitted or (residuals and not self._residuals_need_no_shift):
            return False
        return suits_blas(predictors, *self._for_fitted_values)

    def residuals(self, block: Block) -> np.ndarray:
        """The block must have been made in extended precision if `precise_residuals` is set."""
        if len(block.predictors) == 1 and self.is_one_product(block.predictors[0], residuals=True):
            fitted = rounded(times(replace(block, responses=[]), *self._for_fitted_values))
            return np.subtract(rounded(block.response), fitted, out=fitted)
        return rounded(times(block, self._solution.shift, self.residual_weights))

    @cached_property
    def residual_weights(self) -> Numbers:
        """The vector by slot whose product with a shifted row is its residual."""
        if not self.precise_residuals:
            return self._residual_weights
        return residual_weights(self._layout, extend(self._solution.centred)[None])[0]

    def breaks_dependency(self, block: Block) -> np.ndarray:
        """For each row and aliased term, whether the row breaks the identity that held in the fitted data."""
        shift, directions = self._solution.shift, self._layout.by_slot(rounded(self._solution.dependencies))
        absolute = replace(
            block,
            predictors=[np.abs(rounded(piece), dtype=float) for piece in block.predictors],
            sparse=block.sparse and block.sparse._replace(values=np.abs(rounded(block.sparse.values))),
        )
        tolerances = self._layout.identity_tolerances
        for_new_rows = times(absolute, np.zeros(len(shift)), tolerances[:, None] * np.abs(directions))
        offsets = np.concatenate([np.abs(shift), np.zeros(self._layout.sparse)])
        for_fitted_rows = (1e-9 * self.sizes + tolerances * (self.sizes + offsets)) @ np.abs(directions)
        return np.abs(times(block, shift, directions)) > for_new_rows + for_fitted_rows

    @cached_property
    def _residuals_need_no_shift(self) -> bool:
        """Whether the data are so near 0 that y less x'b, with no shift, keeps 13 digits of a typical residual."""
        weights, solution = np.abs(self._residual_weights), self._solution
        gross = weights @ self.rounding_sizes + weights[: self._layout.dense] @ np.abs(solution.shift)
        return bool(ROUNDOFF * gross <= 1e-13 * math.sqrt(solution.rss / self.estimate.moments.weight))

    @cached_property
    def _for_fitted_values(self) -> tuple[np.ndarray, Numbers]:
        """A shift, and the coefficients by slot of the columns less it."""
        layout, solution = self._layout, self._solution
        centred = layout.by_slot(extend(solution.centred) if self.precise_fitted else rounded(solution.centred))
        offsets = np.abs(rounded(centred)[: layout.dense]) @ np.abs(solution.shift)
        if not self.precise_fitted and not layout.inexact and offsets <= 100 * self.sizes[layout.target]:
            # The data's own columns are so near 0 that little cancels, and without a shift a matrix needs no copy.
            return np.zeros(layout.dense), layout.by_slot(np.nan_to_num(solution.estimates))
        centred[0] = centred[0] + solution.shift[layout.target]
        return solution.shift, centred

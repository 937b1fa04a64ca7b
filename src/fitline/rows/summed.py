"""Observations summed into moments, with the passes that the ladder of precision may ask for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..errors import DataError
from ..extended import extend, power_of_two, rearranged, rounded
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from ..moments import Moments, moments_of
from ..moments.products import times
from ..solvers.precision import ResidualSums, SummedRows, promise
from ..solvers.solution import Solutions, residual_weights
from .observations import Observations
from .recipe import Chunk


@dataclass(kw_only=True)
class SummedObservations(SummedRows):
    observations: Observations

    def resummed(self, slices: int) -> Moments:
        return self.observations.reduce(lambda chunk: moments_of(chunk.block, slices), Moments.merge, precise=True)

    def residual_products(self, solutions: Solutions) -> np.ndarray:
        weights, targets = residual_weights(self.layout, rounded(solutions.centred)), list(self.layout.targets)

        def products(chunk: Chunk) -> np.ndarray:
            block = chunk.block.kept()
            columns = block.stacked(with_sparse=True, less=solutions.shift)
            columns[targets] = residuals = weights.dot(columns)
            return (residuals if block.weights is None else residuals * block.weights).dot(columns.T)

        return self.observations.reduce(products, np.add, precise=True)

    def residual_squares(self, solutions: Solutions) -> ResidualSums:
        assert solutions.sensitivity
        # An extended product needs targets of about one size, or the largest would take all its digits.
        scales = power_of_two(np.sqrt(solutions.sensitivity.gross_rss))
        weights = rearranged(lambda part: part.T / scales, residual_weights(self.layout, extend(solutions.centred)))

        def squares(chunk: Chunk) -> np.ndarray:
            block = chunk.block.kept()
            residuals = times(block, solutions.shift, weights).high * scales  # (rows, targets)
            return (np.ascontiguousarray(residuals.T) ** 2 * block.row_weights()).sum(axis=1)

        return ResidualSums(self.observations.reduce(squares, np.add, precise=True))


def summed(observations: Observations, moments: Moments | None = None) -> SummedObservations:
    """It takes one pass, unless the float64 `moments` are given."""
    if moments is None:
        moments, tally = observations.sums()
        observations.record(tally)
    require_range(observations, moments)
    layout, tally = observations.layout, observations.tally
    return SummedObservations(moments, layout, n=tally.n, goal=promise(tally.rows, layout), observations=observations)


def require_range(observations: Observations, moments: Moments) -> None:
    """Refuse a column whose squares overflow or vanish. A pass looks only if the moments suggest one."""
    dense, gross = len(moments.shift), moments.all_gross_squares()
    suspects = (slot for slot, value in enumerate(gross.tolist()) if not SMALLEST_VALUE**2 < value < LARGEST_VALUE**2)
    if all(slot >= dense and gross[slot] == 0 for slot in suspects):  # an empty sparse column is just a missing level
        return

    def largest_values(chunk: Chunk) -> np.ndarray:
        block, sizes = chunk.block.kept(), np.zeros(len(gross))
        for run in block.runs(4096):
            sizes[:dense] = np.maximum(sizes[:dense], np.abs(run.stacked()).max(axis=1, initial=0))
        if block.sparse:
            np.maximum.at(sizes[dense:], block.sparse.indices, np.abs(rounded(block.sparse.values)))
        return sizes

    largest: np.ndarray = observations.reduce(largest_values, np.maximum)
    for slot, size in enumerate(largest):
        if size and not SMALLEST_VALUE <= size <= LARGEST_VALUE:
            raise DataError(
                f"The largest value of {_slot_label(observations, slot)} is about {size:.0e}, and the limits are "
                f"{SMALLEST_VALUE:.0e} and {LARGEST_VALUE:.0e}. Change its units, or correct that value."
            )
    if not math.isfinite(gross.sum()) or gross[0] < SMALLEST_VALUE**2:
        raise DataError("The weights are too large or too small for the sums of squares. Rescale them.")


def _slot_label(observations: Observations, slot: int) -> str:
    if observations.recipe.maps:
        return "a derived column"
    design = observations.design
    labels = dict(zip([*design.layout.columns.tolist(), *design.layout.targets], [*design.names, *design.responses]))
    return labels.get(slot, "a term")

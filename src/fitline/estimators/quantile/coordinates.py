"""The columns that a quantile fit holds its rows in."""

from __future__ import annotations

import numpy as np

from ...block import Block
from ...extended import Numbers, like, rounded
from ...inference.projection import Projection
from ...solvers.split_matrix import SplitMatrix

_FEWEST_SPARSE = 40  # columns


class Coordinates:
    """Orthonormal columns; or the design's own, each of length 1, if they are well conditioned and have many levels.

    `projection` is that of the least-squares fit.
    """

    def __init__(self, projection: Projection) -> None:
        self._projection, estimate = projection, projection.estimate
        layout, solution = estimate.design.layout, estimate.solution
        assert solution.factor is not None
        self.is_split = layout.sparse >= _FEWEST_SPARSE and not projection.is_orthonormal
        self._to_coefficients = solution.factor[:, ~solution.aliased]
        if self.is_split:
            slots = np.sort(projection.layout.columns)
            self._dense, self._sparse = slots[slots < layout.dense], slots[slots >= layout.dense]
            self._scales = np.zeros(layout.slots)
            gram = rounded(estimate.moments.about(projection.shift).gram(slots))
            self._scales[slots] = 1 / np.sqrt(gram.diagonal())
            self._to_coefficients = (layout.columns[:, None] == slots) * self._scales[slots]

    @property
    def values_in_row(self) -> int:
        """About how many a row takes to hold."""
        estimate = self._projection.estimate
        return 2 + (len(self._dense) + 2 * len(estimate.design.layout.crossed) if self.is_split else estimate.rank)

    def of(self, block: Block) -> SplitMatrix:
        projection = self._projection
        if self.is_split and block.sparse:
            dense = block.stacked(less=projection.shift)[self._dense] * self._scales[self._dense, None]
            first, sparse = len(projection.shift), block.sparse
            scaled = sparse.matrix(rounded(sparse.values) * self._scales[first:][sparse.indices])
            return SplitMatrix(dense, scaled[:, self._sparse - first])
        if not block.size:
            return SplitMatrix(np.empty((projection.estimate.rank, 0)))
        return SplitMatrix(np.ascontiguousarray(projection.in_effects(projection.working(block)).T))

    def sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """The columns' sums under each row of weights. The columns themselves are never made."""
        projection = self._projection
        working, length = projection.working(block), max(2**16 // block.height, 256)
        sums = np.zeros((len(weights), len(projection.factor)))
        for index, run in enumerate(working.runs(length)):
            own = weights[:, index * length : (index + 1) * length]
            sums[:, : run.height] += own @ run.stacked(less=projection.shift).T
        if working.sparse:
            sums[:, working.height :] = weights @ working.sparse.matrix()
        if self.is_split:
            return (sums * self._scales)[:, np.append(self._dense, self._sparse)]
        return sums @ projection.factor

    def moved(self, centred: Numbers, step: np.ndarray) -> Numbers:
        """The centred coefficients, after a step in these coordinates."""
        factor = like(centred, self._to_coefficients) if self._projection.precise else rounded(self._to_coefficients)
        return centred + factor @ step

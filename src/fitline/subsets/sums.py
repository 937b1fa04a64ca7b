"""The small moments of many subsets, side by side in arrays, and their solutions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..extended import Extended, rounded, running_roundoff
from ..fitting.observations import Recipe
from ..solvers.batched import Fits, solve_many, triangle

# Wider designs are fitted subset by subset, where the fit itself outweighs the cost of a call.
MOST_COLUMNS = 64
# A sum of more terms than this is compensated.
SHORT_SUM = 256
_NO_LOWS = np.empty((0, 0))


class Rows(NamedTuple):
    """A batch as `loops.py` takes it."""

    values: np.ndarray  # a row for each of [1 X y], and a column for each row of data
    lows: np.ndarray  # what rounding took from those values, or empty
    weights: np.ndarray  # 0 for a row that is not used
    counts: np.ndarray  # the observations that each row stands for

    @classmethod
    def of(cls, recipe: Recipe, block: Block) -> Rows:
        layout = recipe.design.layout
        matrix = block.stacked(has_times(recipe), with_sparse=True)
        if layout.sparse:
            matrix = matrix[np.array([0, *layout.columns[layout.intercept :], layout.target])]
        weights = np.ones(block.size) if block.weights is None else np.array(block.weights)
        if block.keep is not None:
            weights[~block.keep] = 0
        counted = recipe.selection.weights is None or recipe.selection.weights.frequencies
        lows = matrix.low if isinstance(matrix, Extended) else _NO_LOWS
        counts = weights if counted else (weights > 0).astype(float)
        return cls(values=rounded(matrix), lows=lows, weights=weights, counts=counts)


class Sums(NamedTuple):
    """The weighted sums of products of each subset's columns, about a shift of its own."""

    products: np.ndarray  # (subsets, triangle): the upper triangle, row after row
    shifts: np.ndarray  # (subsets, columns of [1 X y])
    counts: np.ndarray  # (subsets,): the observations in each

    @classmethod
    def zeros(cls, subsets: int, recipe: Recipe) -> Sums:
        height = len(recipe.design.layout.columns) - recipe.design.layout.intercept + 2
        return cls(
            products=np.zeros((subsets, triangle(height))), shifts=np.zeros((subsets, height)), counts=np.zeros(subsets)
        )

    def solve(self, recipe: Recipe, terms: int | np.ndarray, steps: float | None = None) -> Fits:
        """Each subset's fit. `terms` is how many were added without compensation, and `steps` is `solve_many`'s."""
        layout = recipe.design.layout
        slots = [0, *layout.columns[layout.intercept :], layout.target]
        inexact = np.array([1.0 if slot in layout.inexact and not has_times(recipe) else 1e-7 for slot in slots])
        return solve_many(
            products=self.products,
            shifts=self.shifts,
            counts=self.counts,
            intercept=layout.intercept,
            roundoffs=running_roundoff(np.zeros(len(self.counts)) + terms),
            column_rounding=inexact,
            steps=steps,
        )


def by_name(names: tuple[str, ...], estimate: Estimate, values: Any) -> np.ndarray:
    """A subset's own fit may lack some of the whole design's levels."""
    if estimate.design.names == names:
        return values
    found = dict(zip(estimate.design.names, values))
    return np.array([found.get(name, np.nan) for name in names])


def has_times(recipe: Recipe) -> bool:
    """If so, blocks are made in extended precision, since float64 days would blur a short window."""
    return recipe.design.has_dates

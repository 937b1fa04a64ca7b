"""The small moments of many subsets, side by side in arrays, and their solutions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..block import Block, Layout
from ..estimate import Estimate
from ..extended import Extended, Numbers, rounded
from ..formula import Design
from ..jit import helper
from ..rows.recipe import Recipe
from ..solvers.batched import Fits, Rows, solve_many, triangle
from ..solvers.precision import PROMISE
from ..sources.columns import holds_long_integers
from ..specification import Specification

# Wider designs are fitted subset by subset, where the fit itself outweighs the cost of a call.
MOST_COLUMNS, _MOST_DUMMIES = 128, 64
_NO_LOWS, _ALL_ONE = np.empty((0, 0)), np.empty(0)


def subset_rows(recipe: Recipe, block: Block) -> Rows:
    """A row that the block does not keep has a weight of 0."""
    matrix = stacked(recipe.design, block)
    weights = _ALL_ONE if block.weights is None else np.array(block.weights, float)
    if block.keep is not None:
        weights = np.where(block.keep, block.row_weights(), 0.0)
    return Rows(
        values=np.ascontiguousarray(rounded(matrix)),
        lows=matrix.low if isinstance(matrix, Extended) else _NO_LOWS,
        weights=weights,
        counts=weights if recipe.selection.has_frequencies else _ALL_ONE,
    )


class SubsetSums(NamedTuple):
    """The weighted sums of products of each subset's columns, about a shift of its own."""

    products: np.ndarray  # (subsets, triangle): the upper triangle, row after row
    shifts: np.ndarray  # (subsets, columns of [1 X y])
    counts: np.ndarray  # (subsets,): the observations in each

    @classmethod
    def zeros(cls, subsets: int, layout: Layout) -> SubsetSums:
        height = len(slots_of(layout))
        return cls(
            products=np.zeros((subsets, triangle(height))), shifts=np.zeros((subsets, height)), counts=np.zeros(subsets)
        )

    @classmethod
    def empty(cls, subsets: int, layout: Layout) -> SubsetSums:
        """Room that is yet to be filled."""
        return cls(*(np.empty((subsets, *each.shape[1:])) for each in cls.zeros(0, layout)))

    @property
    def height(self) -> int:
        return self.shifts.shape[1]

    def take(self, subsets: slice | np.ndarray) -> SubsetSums:
        return SubsetSums(*(each[subsets] for each in self))

    def solve(self, design: Design, roundoffs: float | np.ndarray, **options: Any) -> Fits:
        """Each subset's fit. The options are `solve_many`'s."""
        return solve_many(
            products=self.products,
            shifts=self.shifts,
            counts=self.counts,
            intercept=design.layout.intercept,
            roundoffs=np.full(len(self.counts), roundoffs),
            column_rounding=column_rounding(design),
            **options,
        )


@helper
def move_shift(products: np.ndarray, shift: np.ndarray, new_shift: np.ndarray, steps: np.ndarray) -> None:
    """Put one subset's sums about another point. Each column z becomes z + step, and `steps` is room for those."""
    height = len(shift)
    for column in range(height):
        steps[column] = shift[column] - new_shift[column]
        shift[column] = new_shift[column]
    at = height  # the first row of the triangle holds the weight and the columns' sums
    for i in range(1, height):
        moved_sum = products[i] + products[0] * steps[i]
        for j in range(i, height):
            products[at] += steps[i] * products[j] + steps[j] * moved_sum
            at += 1
        products[i] = moved_sum


def column_rounding(design: Design) -> np.ndarray:
    """As `solve_many` takes it."""
    inexact = set() if design.has_dates else set(design.layout.inexact)
    return np.array([1.0 if slot in inexact else 1e-7 for slot in slots_of(design.layout).tolist()])


def suits_batches(specification: Specification, design: Design, most_columns: int = MOST_COLUMNS) -> bool:
    """Whether subsets of the rows can be solved side by side, by least squares."""
    columns, dense = len(design.layout.columns), design.layout.dense
    return specification.fits_from_sums(design) and columns <= most_columns and columns - dense < _MOST_DUMMIES


def needs_own_fit(fits: Fits, errors: np.ndarray, counts: np.ndarray, layout: Layout) -> np.ndarray:
    """Which subsets the batched solver cannot vouch for."""
    doubtful = ~(errors <= PROMISE)
    if layout.sparse:  # with no row to spare, which level is left out depends on which the subset has
        doubtful |= fits.rank == counts
    return doubtful


def hides_lack_of_baseline(fits: Fits, sums: SubsetSums, layout: Layout) -> np.ndarray:
    """Which subsets may lack a baseline and yet have no dependence to show for it, but only a constant dummy."""
    if not layout.sparse:
        return np.zeros(len(sums.counts), bool)
    is_telling = (layout.columns >= layout.dense) & (sums.shifts[:, 1 - layout.intercept : -1] != 0)
    is_telling[:, list(layout.named_baselines)] = True
    return (is_telling & np.isnan(fits.estimates)).any(axis=1)


def by_name(names: tuple[str, ...], estimate: Estimate, values: np.ndarray) -> np.ndarray:
    """A subset's values by coefficient, under the whole design's names. Its own fit may lack some levels."""
    if estimate.design.names == names:
        return values
    found = dict(zip(estimate.design.names, values))
    return np.array([found.get(name, np.nan) for name in names])


def stacked(design: Design, block: Block) -> Numbers:
    """A row for each column of [1 X y], or of [1 X] if the block has no response.

    With dates the block must be in extended precision, since float64 days would be coarse in a short window.
    """
    layout, are_long = design.layout, any(map(holds_long_integers, block.pieces))
    matrix = block.stacked(design.has_dates or are_long, with_sparse=True)
    if not layout.sparse:
        return matrix
    slots = slots_of(layout)
    return matrix[slots if block.responses else slots[:-1] - (slots[:-1] >= layout.dense)]


def slots_of(layout: Layout) -> np.ndarray:
    """Of [1 X y]."""
    return np.array([0, *layout.columns[layout.intercept :], layout.target])

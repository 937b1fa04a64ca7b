"""The small moments of many subsets, side by side in arrays, and their solutions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..extended import Extended, rounded, running_roundoff
from ..fitting.observations import Recipe
from ..jit import Loop, helper
from ..solvers.many import room_for, solve_many, triangle

# Wider designs are fitted subset by subset, where the fit itself outweighs the cost of a call.
MOST_COLUMNS = 64
# A sum of more terms than this is compensated.
SHORT_SUM = 256
_NO_LOWS = np.empty((0, 0))


class Rows(NamedTuple):
    """A batch as the loops below take it."""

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
        return cls(rounded(matrix), lows, weights, weights if counted else (weights > 0).astype(float))


class Sums(NamedTuple):
    products: np.ndarray  # (subsets, triangle)
    shifts: np.ndarray  # (subsets, columns of [1 X y])
    counts: np.ndarray

    @classmethod
    def zeros(cls, subsets: int, recipe: Recipe) -> Sums:
        height = len(recipe.design.layout.columns) - recipe.design.layout.intercept + 2
        return cls(np.zeros((subsets, triangle(height))), np.zeros((subsets, height)), np.zeros(subsets))

    def solve(
        self, recipe: Recipe, terms: Any, steps: float | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Estimates, their unit variances, and `facts`. `terms` is how many were added without compensation."""
        layout, (subsets, height) = recipe.design.layout, self.shifts.shape
        slots = [0, *layout.columns[layout.intercept :], layout.target]
        inexact = np.array([1.0 if slot in layout.inexact and not has_times(recipe) else 1e-7 for slot in slots])
        estimates, variances, facts = (
            np.empty((subsets, height - 1)),
            np.empty((subsets, height - 1)),
            np.empty((subsets, 5)),
        )
        roundoffs = running_roundoff(np.zeros(subsets) + terms)
        with np.errstate(all="ignore"):
            solve_many(
                steps or subsets * height**3,
                *self,
                layout.intercept,
                inexact,
                roundoffs,
                room_for(height),
                estimates,
                variances,
                facts,
            )
        return estimates[:, 1 - layout.intercept :], variances[:, 1 - layout.intercept :], facts


def by_name(names: tuple[str, ...], estimate: Estimate, values: Any) -> np.ndarray:
    """A subset's own fit may lack some of the whole design's levels."""
    if estimate.design.names == names:
        return values
    found = dict(zip(estimate.design.names, values))
    return np.array([found.get(name, np.nan) for name in names])


def has_times(recipe: Recipe) -> bool:
    """If so, blocks are made in extended precision, since float64 days would blur a short window."""
    return recipe.design.has_dates


def scratch(height: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for one row, as it is and weighted; and the two columns of each product, for one flat loop over them all."""
    pairs = [(i, j) for i in range(height) for j in range(i, height)]
    return np.empty((2, height)), np.array(list(zip(*pairs)), np.uint32)


@helper
def _set_shift(values: Any, row: int, intercept: bool, shifts: Any, subset: int) -> None:
    """A row of the subset itself is near enough to its means, and makes a constant column exactly 0."""
    for column in range(1, len(values) if intercept else 0):
        shifts[subset, column] = values[column, row]


@helper
def _add_row(rows: Any, row: int, room: Any, sums: Any, lost: Any, subset: int) -> None:
    """`lost` gathers what the additions round away, unless it has no columns."""
    values, lows, weights, row_counts = rows
    products, shifts, counts = sums
    point, pairs = room
    counts[subset] += row_counts[row]
    for column in range(len(values)):
        point[0, column] = values[column, row] - shifts[subset, column] + (lows[column, row] if len(lows) else 0.0)
        point[1, column] = point[0, column] * weights[row]
    for at in range(pairs.shape[1]):
        term, before = point[0, pairs[0, at]] * point[1, pairs[1, at]], products[subset, at]
        products[subset, at] = after = before + term
        if lost.shape[1]:
            lost[subset, at] += (before - after) + term


@helper
def _clear(running: Any, lost: Any) -> None:
    running[2][0] = 0.0
    for at in range(running[0].shape[1]):
        running[0][0, at] = 0.0
    for at in range(lost.shape[1]):
        lost[0, at] = 0.0


@helper
def _record(running: Any, lost: Any, sums: Any, subset: int) -> None:
    products, shifts, counts = sums
    counts[subset] += running[2][0]
    for at in range(products.shape[1]):
        products[subset, at] += running[0][0, at] + (lost[0, at] if lost.shape[1] else 0.0)
    for column in range(shifts.shape[1]):
        shifts[subset, column] = running[1][0, column]


@Loop
def add_to_groups(rows: Any, codes: Any, intercept: bool, room: Any, sums: Any, lost: Any) -> None:
    for row in range(len(codes)):
        if rows[2][row] > 0:
            if sums[2][codes[row]] == 0:
                _set_shift(rows[0], row, intercept, sums[1], codes[row])
            _add_row(rows, row, room, sums, lost, codes[row])


@Loop
def sum_windows(
    rows: Any, first: int, window: int, intercept: bool, room: Any, running: Any, lost: Any, sums: Any
) -> None:
    """Fill zeroed `sums` with the windows that end at `first` and after, which is a multiple of `window`.

    Every window holds one such multiple. It is the rows before that one, summed backwards, plus the rows from it on,
    summed forwards (van Herk, 1992). So nothing is ever subtracted, and a row that has left leaves no trace.
    """
    weights, stop = rows[2], first + len(sums[2])
    for pivot in range(first, stop, window):
        for distance in range(2 * window - 1):
            row = pivot + (distance + 1) // 2 * (1 if distance % 2 else -1)
            if 0 <= row < len(weights) and weights[row] > 0:
                _set_shift(rows[0], row, intercept, running[1], 0)
                break
        for backwards in range(2):
            _clear(running, lost)
            for distance in range(min(window - 1, pivot) if backwards else min(window, stop - pivot)):
                row = pivot - 1 - distance if backwards else pivot + distance
                if weights[row] > 0:
                    _add_row(rows, row, room, running, lost, 0)
                end = row + window - 1 if backwards else row
                if end < stop:
                    _record(running, lost, sums, end - first)


@Loop
def sum_expanding(rows: Any, begins: Any, intercept: bool, room: Any, running: Any, lost: Any, sums: Any) -> None:
    """Fill zeroed `sums` with the windows from each row's `begins` to the row. `running` carries on between calls."""
    for row in range(len(begins)):
        if begins[row] == row:
            _clear(running, lost)
        if rows[2][row] > 0:
            if running[2][0] == 0:
                _set_shift(rows[0], row, intercept, running[1], 0)
            _add_row(rows, row, room, running, lost, 0)
        _record(running, lost, sums, row)

"""The small moments of many subsets, side by side in arrays, and their solutions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..estimate import Estimate
from ..extended import ROUNDOFF, Extended, rounded
from ..fitting.observations import Plan
from ..formula import NamedDesign
from ..jit import Loop, helper
from ..solvers.many import solve_many, triangle
from ..sources import Batch
from ..sources.columns import DATE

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
    def of(cls, plan: Plan, batch: Batch) -> Rows:
        layout, block = plan.design.layout, plan.sample(batch, _has_times(plan)).block
        matrix = block.stacked(_has_times(plan), with_sparse=True)
        if layout.sparse:
            matrix = matrix[np.array([0, *layout.columns[layout.intercept :], layout.response])]
        weights = np.ones(block.size) if block.weights is None else np.array(block.weights)
        if block.keep is not None:
            weights[~block.keep] = 0
        counted = plan.screen.weights is None or plan.screen.weights.frequencies
        lows = matrix.low if isinstance(matrix, Extended) else _NO_LOWS
        return cls(rounded(matrix), lows, weights, weights if counted else (weights > 0).astype(float))


class Sums(NamedTuple):
    products: np.ndarray  # (subsets, triangle)
    shifts: np.ndarray  # (subsets, columns of [1 X y])
    counts: np.ndarray

    @classmethod
    def zeros(cls, subsets: int, plan: Plan) -> Sums:
        height = len(plan.design.layout.columns) - plan.design.layout.intercept + 2
        return cls(np.zeros((subsets, triangle(height))), np.zeros((subsets, height)), np.zeros(subsets))

    def solve(self, plan: Plan, terms: Any, steps: float | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Estimates, their unit variances, and `facts`. `terms` is how many were added without compensation."""
        layout, (subsets, height) = plan.design.layout, self.shifts.shape
        slots = [0, *layout.columns[layout.intercept :], layout.response]
        inexact = np.where(np.isin(slots, () if _has_times(plan) else layout.inexact), 1.0, 1e-7)
        estimates, variances, facts = (
            np.empty((subsets, height - 1)),
            np.empty((subsets, height - 1)),
            np.empty((subsets, 5)),
        )
        roundoffs = ROUNDOFF * (4 + np.broadcast_to(terms, subsets) / 8)
        with np.errstate(all="ignore"):
            solve_many(
                steps or subsets * height**3, *self, layout.intercept, inexact, roundoffs, estimates, variances, facts
            )
        return estimates[:, 1 - layout.intercept :], variances[:, 1 - layout.intercept :], facts


def by_name(names: tuple[str, ...], estimate: Estimate, values: Any) -> np.ndarray:
    """A subset's own fit may lack some of the whole design's levels."""
    if estimate.design.names == names:
        return values
    found = dict(zip(estimate.design.names, values))
    return np.array([found.get(name, np.nan) for name in names])


def _has_times(plan: Plan) -> bool:
    design = plan.design
    return isinstance(design, NamedDesign) and any(reading.kind == DATE for reading in design.readings.values())


@helper
def _set_shift(values: Any, row: int, shift: Any, intercept: bool) -> None:
    """A row of the subset itself is near enough to its means, and makes a constant column exactly 0."""
    for column in range(1, len(shift) if intercept else 0):
        shift[column] = values[column, row]


@helper
def _add_row(values: Any, lows: Any, row: int, weight: float, shift: Any, point: Any, sums: Any, lost: Any) -> None:
    """`lost` gathers what the additions round away, unless it is empty."""
    height = len(point)
    for column in range(height):
        point[column] = values[column, row] - shift[column]
    for column in range(len(lows)):
        point[column] += lows[column, row]
    at = 0
    for i in range(height):
        left = weight * point[i]
        if len(lost):
            for j in range(i, height):
                term, before = left * point[j], sums[at]
                sums[at] = before + term
                lost[at] += (before - sums[at]) + term
                at += 1
        else:
            for j in range(i, height):
                sums[at] += left * point[j]
                at += 1


@Loop
def add_to_groups(rows: Any, codes: Any, first: int, stop: int, intercept: bool, sums: Any, lost: Any) -> None:
    """Add the rows of the groups from `first` to before `stop`."""
    values, lows, weights, row_counts = rows
    products, shifts, counts = sums
    point = np.empty(shifts.shape[1])
    for row in range(len(codes)):
        group = codes[row]
        if first <= group < stop and weights[row] > 0:
            if counts[group] == 0:
                _set_shift(values, row, shifts[group], intercept)
            counts[group] += row_counts[row]
            _add_row(values, lows, row, weights[row], shifts[group], point, products[group], lost[group])


@Loop
def sum_windows(rows: Any, first: int, window: int, intercept: bool, sums: Any) -> None:
    """Fill zeroed `sums` with the windows that end at `first` and after, which is a multiple of `window`.

    Every window holds one such multiple. It is the rows before that one, summed backwards, plus the rows from it on,
    summed forwards (van Herk, 1992). So nothing is ever subtracted, and a row that has left leaves no trace.
    """
    values, lows, weights, row_counts = rows
    products, shifts, counts = sums
    size, stop = products.shape[1], first + len(counts)
    point, shift, running = np.empty(shifts.shape[1]), np.zeros(shifts.shape[1]), np.empty(size)
    lost = np.empty(size if window > SHORT_SUM else 0)
    for pivot in range(first, stop, window):
        for distance in range(2 * window - 1):
            row = pivot + (distance + 1) // 2 * (1 if distance % 2 else -1)
            if 0 <= row < len(weights) and weights[row] > 0:
                _set_shift(values, row, shift, intercept)
                break
        for backwards in range(2):
            running[:] = 0.0
            lost[:] = 0.0
            count = 0.0
            for distance in range(min(window - 1, pivot) if backwards else min(window, stop - pivot)):
                row = pivot - 1 - distance if backwards else pivot + distance
                if weights[row] > 0:
                    count += row_counts[row]
                    _add_row(values, lows, row, weights[row], shift, point, running, lost)
                end = (row + window - 1 if backwards else row) - first
                if end < len(counts):
                    _record(products[end], shifts[end], running, lost, shift)
                    counts[end] += count


@Loop
def sum_expanding(rows: Any, first: int, begins: Any, intercept: bool, state: Any, lost: Any, sums: Any) -> None:
    """Fill zeroed `sums` with the windows from each row's `begins` to the row. `state` carries on between calls."""
    values, lows, weights, row_counts = rows
    products, shifts, counts = sums
    running, shift, count, point = state[0][0], state[1][0], state[2], np.empty(shifts.shape[1])
    for end in range(len(counts)):
        row = first + end
        if begins[row] == row:
            running[:] = 0.0
            lost[:] = 0.0
            count[0] = 0.0
        if weights[row] > 0:
            if count[0] == 0:
                _set_shift(values, row, shift, intercept)
            count[0] += row_counts[row]
            _add_row(values, lows, row, weights[row], shift, point, running, lost)
        _record(products[end], shifts[end], running, lost, shift)
        counts[end] = count[0]


@helper
def _record(products: Any, shifts: Any, running: Any, lost: Any, shift: Any) -> None:
    for at in range(len(running)):
        products[at] += running[at]
    for at in range(len(lost)):
        products[at] += lost[at]
    for column in range(len(shift)):
        shifts[column] = shift[column]

"""Many small fits at once, for groups and moving windows: float64 only, each with its own estimate of its error.

The innermost loop of each step runs across the fits, so that it compiles to vector instructions.
"""

import math
from typing import Any

import numpy as np

from ..extended import ROUNDOFF
from ..jit import Loop, helper
from .solution import estimate_error, standard_error_error

LANES = 64
# The columns of `facts`.
RANK, RSS, TOTAL, ESTIMATE_ERROR, ERROR = range(5)


def triangle(height: int) -> int:
    """A fit's sums are the upper triangle of the products of `[1 X y]`, row after row."""
    return height * (height + 1) // 2


def room_for(height: int) -> np.ndarray:
    return np.zeros((height + 5, height, LANES))


@helper
def _load(sums: Any, first: int, lanes: int, work: Any, bulk: Any) -> None:
    entry = 0
    for i in range(len(work)):
        for j in range(i, len(work)):
            for lane in range(lanes):
                work[i, j, lane] = sums[first + lane, entry]
            entry += 1
        for lane in range(lanes):
            bulk[i, lane] = work[i, i, lane]


@helper
def _sweep(work: Any, pivot: int, lanes: int, inverse: Any, column: Any) -> None:
    """Goodnight's sweep on the upper triangle. It leaves -V, the coefficients and the residual sum in place."""
    for i in range(len(work)):
        source, target = work[min(i, pivot), max(i, pivot)], column[i]
        for lane in range(lanes):
            target[lane] = source[lane]
    for i in range(len(work)):
        for j in range(i, len(work)):
            target, left, right = work[i, j], column[i], column[j]
            if i != pivot and j != pivot:
                for lane in range(lanes):
                    target[lane] -= left[lane] * inverse[lane] * right[lane]
            else:
                for lane in range(lanes):
                    target[lane] = -inverse[lane] if i == j else target[lane] * inverse[lane]


@Loop
def solve_many(
    sums: Any,
    shifts: Any,
    counts: Any,
    intercept: bool,
    inexact: Any,
    roundoffs: Any,
    room: Any,
    estimates: Any,
    variances: Any,
    facts: Any,
) -> None:
    """Fill a row of `estimates`, `variances` and `facts` for each row of `sums`. Column 0 is the intercept's.

    `counts` are numbers of rows. A term is left out, as NaN, only if it is exactly constant or there are no rows left
    for it. Any other dependence shows as a large error.
    """
    height = shifts.shape[1]
    last = height - 1
    work, bulk, column, kept, reach, inverse = (
        room[:height],
        room[height],
        room[height + 1],
        room[height + 2],
        room[height + 3],
        room[height + 4, 0],
    )
    for first in range(0, len(sums), LANES):
        lanes = min(LANES, len(sums) - first)
        _load(sums, first, lanes, work, bulk)
        for lane in range(lanes):
            facts[first + lane, RANK] = facts[first + lane, ESTIMATE_ERROR] = facts[first + lane, ERROR] = 0
            facts[first + lane, TOTAL] = work[last, last, lane]
        for pivot in range(0 if intercept else 1, last):
            for lane in range(lanes):
                fact, remains = facts[first + lane], work[pivot, pivot, lane]
                kept[pivot, lane] = bulk[pivot, lane] != 0 and fact[RANK] < counts[first + lane]
                inverse[lane] = 1 / remains if kept[pivot, lane] and remains > 1e-240 else 0.0
                fact[RANK] += kept[pivot, lane]
                if kept[pivot, lane] and not 1e-240 < remains < 1e240:
                    fact[ESTIMATE_ERROR] = math.inf
            _sweep(work, pivot, lanes, inverse, column)
            for lane in range(lanes if pivot == 0 else 0):
                facts[first + lane, TOTAL] = work[last, last, lane]
        # `column` becomes the intercept's row of -V, and its estimate, for the columns as they were before the shift.
        for j in range(height):
            for lane in range(lanes):
                column[j, lane], reach[j, lane] = work[0, j, lane], 0.0
            for i in range(1, last):
                source = work[min(i, j), max(i, j)]
                for lane in range(lanes):
                    column[j, lane] -= shifts[first + lane, i] * source[lane] * kept[i, lane]
        for i in range(height):
            for j in range(last):
                source, target = column[j] if i == 0 else work[min(i, j), max(i, j)], reach[i]
                for lane in range(lanes):
                    target[lane] += source[lane] * bulk[j, lane] * source[lane] * kept[j, lane]
        for lane in range(lanes):
            fit = first + lane
            df = counts[fit] - facts[fit, RANK]
            rss = facts[fit, RSS] = max(work[last, last, lane], 0.0) if df > 0 else 0.0
            line, rounding, spread = reach[last, lane] + bulk[last, lane], 0.0, -column[0, lane]
            for j in range(1, height):
                spread += shifts[fit, j] * column[j, lane] * kept[j, lane]
                if bulk[j, lane] > 0:
                    share = 1.0 if abs(shifts[fit, j]) >= 2.0**53 else inexact[j]
                    rounding = max(rounding, (share * shifts[fit, j]) ** 2 * bulk[0, lane] / bulk[j, lane])
            roundoff = roundoffs[fit] + ROUNDOFF * math.sqrt(rounding)
            worst, worst_spread = facts[fit, ESTIMATE_ERROR], 0.0
            for j in range(last):
                estimate = column[last, lane] + shifts[fit, last] if j == 0 else work[j, last, lane]
                variance = spread if j == 0 else -work[j, j, lane]
                estimates[fit, j], variances[fit, j] = (estimate, variance) if kept[j, lane] else (math.nan, math.nan)
                if kept[j, lane] and variance > 0 and line < 1e240:
                    error = estimate_error(roundoff, reach[j, lane], line, variance, estimate, rss / max(df, 1))
                    # Near a dependence, V itself is noise, and so is any estimate of an estimate's error.
                    worst = max(worst, error, 1e-6 * roundoff * reach[j, lane] / variance)
                    if df > 0 and line > 0:
                        worst_spread = max(
                            worst_spread, standard_error_error(roundoff, reach[j, lane], line, variance, rss)
                        )
                elif kept[j, lane]:
                    worst = math.inf
            facts[fit, ESTIMATE_ERROR], facts[fit, ERROR] = worst, max(worst, worst_spread)

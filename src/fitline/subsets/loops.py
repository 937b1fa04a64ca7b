"""The compiled loops that add rows to the sums of windows.

Each takes `lost`, shaped like the products that it adds to, to gather what the additions round away. If `lost` has no
columns the sums are not compensated.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Loop, helper
from .sums import SubsetRows, SubsetSums


class Scratch(NamedTuple):
    """Room for one row, and the factors of each of its products, so that one flat loop makes them all."""

    row: np.ndarray  # (2, columns of [1 X y]): the shifted row, and that times its weight
    factors: np.ndarray  # (2, triangle): the two columns of each product


class Fading(NamedTuple):
    """Exponential weights, by which a row counts for exp(rate × (its tick − now)); and the running sums' state."""

    ticks: np.ndarray  # of each row
    rate: float
    now: np.ndarray  # (1,): the tick at which a row has just its own weight
    centred_weight: np.ndarray  # (1,): the weight that the running sums had when they were last put about their means


def scratch(height: int) -> Scratch:
    pairs = [(i, j) for i in range(height) for j in range(i, height)]
    # Unsigned, so that indexing needs no test for a negative position.
    return Scratch(row=np.empty((2, height)), factors=np.array(list(zip(*pairs)), np.uint32))


@Loop
def sum_moving(
    rows: SubsetRows,
    begins: np.ndarray,
    stops: np.ndarray,
    intercept: bool,
    fading: Fading | None,
    room: Scratch,
    running: SubsetSums,
    lost: np.ndarray,
    sums: SubsetSums,
) -> None:
    """Fill `sums` with the windows from each of `begins` up to each of `stops`. `running` is room for one.

    A window's last row is the *anchor* of all the later windows that have it. Each of those is the rows before the
    anchor, summed backwards, plus the rows from the anchor on, summed forwards (van Herk, 1992). So nothing is ever
    subtracted, and a row that has left leaves no trace.
    """
    first = 0
    while first < len(stops):
        anchor, last = stops[first] - 1, first
        while last + 1 < len(stops) and begins[last + 1] <= anchor:
            last += 1

        row = anchor
        _restart(rows, anchor, intercept, fading, running, lost)
        for window in range(last, first - 1, -1):
            while row > begins[window]:
                row -= 1
                _add_row(rows, row, _weight(rows, row, intercept, fading, room, running, lost), room, running, lost, 0)
            _copy_running(running, lost, sums, window)

        row = anchor
        _restart(rows, anchor, intercept, fading, running, lost)
        for window in range(first, last + 1):
            while row < stops[window]:
                _add_row(rows, row, _weight(rows, row, intercept, fading, room, running, lost), room, running, lost, 0)
                row += 1
            if fading is not None:  # the forward sums have moved on from the anchor's time and values
                _scale(sums, window, math.exp(fading.rate * (fading.ticks[anchor] - fading.now[0])))
                move_shift(sums, window, running.shifts[0], room.row[1])
            _add_running(running, lost, sums, window)
        first = last + 1


@Loop
def sum_expanding(
    rows: SubsetRows,
    begins: np.ndarray,
    stops: np.ndarray,
    intercept: bool,
    fading: Fading | None,
    room: Scratch,
    running: SubsetSums,
    lost: np.ndarray,
    sums: SubsetSums,
) -> None:
    """The same for windows that only grow. One that begins before these rows carries on from the last call."""
    row = 0
    for window in range(len(stops)):
        if begins[window] >= row:
            row = begins[window]
            _restart(rows, row, intercept, fading, running, lost)
        while row < stops[window]:
            _add_row(rows, row, _weight(rows, row, intercept, fading, room, running, lost), room, running, lost, 0)
            row += 1
        _copy_running(running, lost, sums, window)


@helper
def _restart(
    rows: SubsetRows, row: int, intercept: bool, fading: Fading | None, running: SubsetSums, lost: np.ndarray
) -> None:
    """Empty the running sums, and put them at this row's values and time."""
    running.counts[0] = 0.0
    for at in range(running.products.shape[1]):
        running.products[0, at] = 0.0
    for at in range(lost.shape[1]):
        lost[0, at] = 0.0
    if intercept:
        set_shift(rows, row, running, 0)
    if fading is not None:
        fading.now[0], fading.centred_weight[0] = fading.ticks[row], 0.0


@helper
def _weight(
    rows: SubsetRows,
    row: int,
    intercept: bool,
    fading: Fading | None,
    room: Scratch,
    running: SubsetSums,
    lost: np.ndarray,
) -> float:
    """The weight to add the row with, once the running sums are ready for it.

    To shrink the sums at every row would round them at every row. So each new row counts for more instead, and only
    when that factor passes e are the sums shrunk. Whenever their weight has doubled they are also put about their
    means, which keeps their squares within three times the centred ones however far the series wanders.
    """
    weight = rows.weights[row] if len(rows.weights) else 1.0
    if fading is None:
        return weight
    exponent = fading.rate * (fading.ticks[row] - fading.now[0])
    if exponent > 1:
        factor = math.exp(-exponent)
        _recover(running, lost)
        _scale(running, 0, factor)
        fading.centred_weight[0] *= factor
        fading.now[0], exponent = fading.ticks[row], 0.0
    weight, earlier = weight * math.exp(exponent), running.products[0, 0]
    if intercept and earlier + weight > 2 * fading.centred_weight[0]:
        fading.centred_weight[0] = earlier + weight
        _recover(running, lost)
        means = room.row[0]  # with the new row. They are found from its values, so that a constant stays exact.
        means[0] = 0.0
        for column in range(1, len(means)):
            value = rows.values[column, row]
            excess = running.products[0, column] + earlier * (running.shifts[0, column] - value)
            means[column] = value + excess / (earlier + weight)
        move_shift(running, 0, means, room.row[1])
    return weight


@helper
def _scale(sums: SubsetSums, subset: int, factor: float) -> None:
    """The count fades too, since the solver judges its error by the rows that matter. It keeps a row to spare."""
    for at in range(sums.products.shape[1]):
        sums.products[subset, at] *= factor
    count = sums.counts[subset]
    sums.counts[subset] = max(count * factor, min(count, float(sums.shifts.shape[1])))


@helper
def move_shift(sums: SubsetSums, subset: int, shift: np.ndarray, steps: np.ndarray) -> None:
    """Put the sums about another point. Each column z becomes z + step, and `steps` is room for those."""
    products, height = sums.products[subset], len(shift)
    for column in range(height):
        steps[column] = sums.shifts[subset, column] - shift[column]
        sums.shifts[subset, column] = shift[column]
    at = height  # the first row of the triangle holds the weight and the columns' sums
    for i in range(1, height):
        moved_sum = products[i] + products[0] * steps[i]
        for j in range(i, height):
            products[at] += steps[i] * products[j] + steps[j] * moved_sum
            at += 1
        products[i] = moved_sum


@helper
def _recover(running: SubsetSums, lost: np.ndarray) -> None:
    """Put what was lost back in the sums."""
    for at in range(lost.shape[1]):
        running.products[0, at] += lost[0, at]
        lost[0, at] = 0.0


@helper
def set_shift(rows: SubsetRows, row: int, sums: SubsetSums, subset: int) -> None:
    """A row of the subset itself is near enough to its means, and makes a constant column exactly 0."""
    for column in range(1, len(rows.values)):
        sums.shifts[subset, column] = rows.values[column, row]


@helper
def _add_row(
    rows: SubsetRows, row: int, weight: float, room: Scratch, sums: SubsetSums, lost: np.ndarray, subset: int
) -> None:
    products, factors = sums.products, room.factors
    shifted, weighted = room.row[0], room.row[1]
    sums.counts[subset] += rows.counts[row] if len(rows.counts) else 1.0
    for column in range(len(rows.values)):
        low = rows.lows[column, row] if len(rows.lows) else 0.0
        value = rows.values[column, row] - sums.shifts[subset, column] + low
        shifted[column] = value
        weighted[column] = value * weight
    for at in range(factors.shape[1]):
        term = shifted[factors[0, at]] * weighted[factors[1, at]]
        before = products[subset, at]
        after = before + term
        products[subset, at] = after
        if lost.shape[1]:
            lost[subset, at] += (before - after) + term


@helper
def _add_running(running: SubsetSums, lost: np.ndarray, sums: SubsetSums, subset: int) -> None:
    """Add the running sums to a subset that has the same shift."""
    sums.counts[subset] += running.counts[0]
    for at in range(sums.products.shape[1]):
        correction = lost[0, at] if lost.shape[1] else 0.0
        sums.products[subset, at] += running.products[0, at] + correction


@helper
def _copy_running(running: SubsetSums, lost: np.ndarray, sums: SubsetSums, subset: int) -> None:
    sums.counts[subset] = running.counts[0]
    for at in range(sums.products.shape[1]):
        correction = lost[0, at] if lost.shape[1] else 0.0
        sums.products[subset, at] = running.products[0, at] + correction
    for column in range(sums.shifts.shape[1]):
        sums.shifts[subset, column] = running.shifts[0, column]

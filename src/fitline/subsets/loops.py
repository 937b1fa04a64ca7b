"""The compiled loops that add rows to the sums of groups and of windows.

Each takes `lost`, shaped like the products that it adds to, to gather what the additions round away. If `lost` has no
columns the sums are not compensated.
"""

from typing import NamedTuple

import numpy as np

from ..jit import Loop, helper
from .sums import SubsetRows, SubsetSums


class Scratch(NamedTuple):
    """Room for one row, and the factors of each of its products, so that one flat loop makes them all."""

    row: np.ndarray  # (2, columns of [1 X y]): the shifted row, and that times its weight
    factors: np.ndarray  # (2, triangle): the two columns of each product


def scratch(height: int) -> Scratch:
    pairs = [(i, j) for i in range(height) for j in range(i, height)]
    # Unsigned, so that indexing needs no test for a negative position.
    return Scratch(row=np.empty((2, height)), factors=np.array(list(zip(*pairs)), np.uint32))


@Loop
def add_to_groups(
    rows: SubsetRows, codes: np.ndarray, intercept: bool, room: Scratch, sums: SubsetSums, lost: np.ndarray
) -> None:
    """Add each row to the subset that its code names."""
    for row in range(len(codes)):
        if rows.weights[row] > 0:
            group = codes[row]
            if intercept and sums.counts[group] == 0:
                _set_shift(rows, row, sums, group)
            _add_row(rows, row, room, sums, lost, group)


@Loop
def sum_windows(
    rows: SubsetRows,
    first: int,
    window: int,
    intercept: bool,
    room: Scratch,
    running: SubsetSums,
    lost: np.ndarray,
    sums: SubsetSums,
) -> None:
    """Fill zeroed `sums` with the windows that end at `first` and after, which is a multiple of `window`.

    Every window holds one such multiple, its anchor. It is the rows from the anchor on, summed forwards, plus the rows
    before it, summed backwards (van Herk, 1992). So nothing is ever subtracted, and a row that has left leaves no
    trace. `running` is room for one subset.
    """
    stop = first + len(sums.counts)
    for anchor in range(first, stop, window):
        if intercept:
            nearest = _nearest_used_row(rows.weights, anchor, window)
            if nearest >= 0:
                _set_shift(rows, nearest, running, 0)

        _clear(running, lost)
        for end in range(anchor, min(anchor + window, stop)):
            if rows.weights[end] > 0:
                _add_row(rows, end, room, running, lost, 0)
            _add_running(running, lost, sums, end - first)

        _clear(running, lost)
        for distance in range(min(window - 1, anchor)):
            begin = anchor - 1 - distance
            if rows.weights[begin] > 0:
                _add_row(rows, begin, room, running, lost, 0)
            end = begin + window - 1
            if end < stop:
                _add_running(running, lost, sums, end - first)


@Loop
def sum_expanding(
    rows: SubsetRows,
    begins: np.ndarray,
    intercept: bool,
    room: Scratch,
    running: SubsetSums,
    lost: np.ndarray,
    sums: SubsetSums,
) -> None:
    """Fill zeroed `sums` with the windows from each row's `begins` to the row. `running` carries on between calls."""
    for row in range(len(begins)):
        if begins[row] == row:
            _clear(running, lost)
        if rows.weights[row] > 0:
            if intercept and running.counts[0] == 0:
                _set_shift(rows, row, running, 0)
            _add_row(rows, row, room, running, lost, 0)
        _add_running(running, lost, sums, row)


@helper
def _nearest_used_row(weights: np.ndarray, anchor: int, window: int) -> int:
    """The row with weight that is nearest the anchor and shares a window with it, or -1. A tie goes to the later."""
    for distance in range(window):
        if anchor + distance < len(weights) and weights[anchor + distance] > 0:
            return anchor + distance
        if anchor - distance >= 0 and weights[anchor - distance] > 0:
            return anchor - distance
    return -1


@helper
def _set_shift(rows: SubsetRows, row: int, sums: SubsetSums, subset: int) -> None:
    """A row of the subset itself is near enough to its means, and makes a constant column exactly 0."""
    for column in range(1, len(rows.values)):
        sums.shifts[subset, column] = rows.values[column, row]


@helper
def _add_row(rows: SubsetRows, row: int, room: Scratch, sums: SubsetSums, lost: np.ndarray, subset: int) -> None:
    products, factors = sums.products, room.factors
    shifted, weighted = room.row[0], room.row[1]
    sums.counts[subset] += rows.counts[row]
    for column in range(len(rows.values)):
        low = rows.lows[column, row] if len(rows.lows) else 0.0
        value = rows.values[column, row] - sums.shifts[subset, column] + low
        shifted[column] = value
        weighted[column] = value * rows.weights[row]
    for at in range(factors.shape[1]):
        term = shifted[factors[0, at]] * weighted[factors[1, at]]
        before = products[subset, at]
        after = before + term
        products[subset, at] = after
        if lost.shape[1]:
            lost[subset, at] += (before - after) + term


@helper
def _clear(running: SubsetSums, lost: np.ndarray) -> None:
    """Empty the running sums, but keep their shift."""
    running.counts[0] = 0.0
    for at in range(running.products.shape[1]):
        running.products[0, at] = 0.0
    for at in range(lost.shape[1]):
        lost[0, at] = 0.0


@helper
def _add_running(running: SubsetSums, lost: np.ndarray, sums: SubsetSums, subset: int) -> None:
    """Add the running sums to a subset that is empty or has the same shift."""
    sums.counts[subset] += running.counts[0]
    for at in range(sums.products.shape[1]):
        correction = lost[0, at] if lost.shape[1] else 0.0
        sums.products[subset, at] += running.products[0, at] + correction
    for column in range(sums.shifts.shape[1]):
        sums.shifts[subset, column] = running.shifts[0, column]

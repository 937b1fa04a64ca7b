"""The compiled loops that add rows to running sums, from which each window's sums are taken."""

from __future__ import annotations

import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..jit import helper
from ..jit.vectors import LANES, VectorLoop
from ..solvers.batched import Rows
from .sums import SubsetSums, move_shift
from .tiles import Tile, add_by_tiles, shift_to_mean

_MOST_UNROLLED = 4  # columns of [1 X y]; with more, it gains too little to compile a loop for each number


class Running(NamedTuple):
    """The sums that rows are being added to, as in `SubsetSums`, and what goes with them."""

    # One item for each column of [1 X y]. A tuple's length is known when a loop is compiled, which can then unroll it.
    columns: Sized
    intercept: bool
    products: np.ndarray
    lost: np.ndarray  # what the additions have rounded away, if they are compensated
    is_compensated: bool
    shift: np.ndarray
    observations: np.ndarray  # (1,), like the next two, which are for `Decay`
    now: np.ndarray  # the tick at which a row has just its own weight
    centred_weight: np.ndarray  # the weight that the sums had when they were last put about their means
    room: np.ndarray  # for two rows

    @classmethod
    def empty(cls, layout: Layout, is_compensated: bool) -> Running:
        sums = SubsetSums.zeros(1, layout)
        return cls(
            columns=(0,) * sums.height if sums.height <= _MOST_UNROLLED else np.zeros(sums.height),
            intercept=layout.intercept,
            products=sums.products[0],
            lost=np.zeros(sums.products.size),
            is_compensated=is_compensated,
            shift=sums.shifts[0],
            observations=sums.counts,
            now=np.zeros(1, np.int64),
            centred_weight=np.zeros(1),
            room=np.empty((2, sums.height)),
        )


class Decay(NamedTuple):
    """Exponential weights: a row counts for exp(-rate × its age in ticks)."""

    ticks: np.ndarray  # of the rows used, in order
    rate: float
    growth: np.ndarray  # exp(rate × k) for the first few k, which is quicker to look up

    @classmethod
    def of(cls, ticks: np.ndarray, rate: float) -> Decay:
        return cls(ticks, rate, np.exp(rate * np.arange(1024 if rate * 1024 < 1 else int(1 / rate) + 1)))

    def factors(self, begin: int, stop: int, now: int) -> np.ndarray:
        """What a run of the rows count for, beside row `now`."""
        return np.exp(self.rate * (self.ticks[begin:stop] - self.ticks[now]))


@VectorLoop
def sum_moving(
    rows: Rows,
    begins: np.ndarray,
    stops: np.ndarray,
    decay: Decay | None,
    tile: Tile | None,
    running: Running,
    sums: SubsetSums,
) -> None:
    """Fill `sums` with the windows from each of `begins` up to each of `stops`. A tile suits those that are far apart.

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
        _restart(rows, anchor, 1, decay, running)
        for window in range(last, first - 1, -1):
            _add_rows(rows, begins[window], row, decay, tile, running, True)
            _copy_running(running, sums, window)
            row = begins[window]

        row = anchor
        _restart(rows, anchor, 1, decay, running)
        for window in range(first, last + 1):
            _add_rows(rows, row, stops[window], decay, tile, running, False)
            if decay is not None:  # the forward sums have moved on from the anchor's time and values
                factor = math.exp(decay.rate * (decay.ticks[anchor] - running.now[0]))
                _scale(sums.products[window], sums.counts[window:], factor, len(running.columns))
                move_shift(sums.products[window], sums.shifts[window], running.shift, running.room[1])
            _add_running(running, sums, window)
            row = stops[window]
        first = last + 1


@VectorLoop
def sum_expanding(
    rows: Rows,
    begins: np.ndarray,
    stops: np.ndarray,
    decay: Decay | None,
    tile: Tile | None,
    running: Running,
    sums: SubsetSums,
) -> None:
    """The same for windows that only grow. One that begins before these rows carries on from the last call."""
    row = 0
    for window in range(len(stops)):
        if begins[window] >= row:
            row = begins[window]
            _restart(rows, row, 1 if decay is not None else stops[window] - row, decay, running)
        _add_rows(rows, row, stops[window], decay, tile, running, False)
        _copy_running(running, sums, window)
        row = stops[window]


@helper
def _restart(rows: Rows, row: int, count: int, decay: Decay | None, running: Running) -> None:
    """Empty the sums. Put them at this row's time, and about the mean of so many rows that every window has."""
    running.observations[0] = 0.0
    for at in range(_entries(running)):
        running.products[at] = running.lost[at] = 0.0
    if running.intercept:
        shift_to_mean(rows, row, count, running.shift)
    if decay is not None:
        running.now[0], running.centred_weight[0] = decay.ticks[row], 0.0


@helper
def _add_rows(
    rows: Rows, begin: int, stop: int, decay: Decay | None, tile: Tile | None, running: Running, backwards: bool
) -> None:
    if tile is not None and stop - begin >= LANES:
        add_by_tiles(rows, begin, stop, running.shift, tile, running.products, running.lost, False)
        for row in range(begin, stop):
            running.observations[0] += rows.counts[row] if len(rows.counts) else 1.0
        return
    for step in range(stop - begin):
        at = np.uint64(stop - 1 - step if backwards else begin + step)  # unsigned, so that indexing needs no test
        weight = rows.weights[at] if len(rows.weights) else 1.0
        if decay is not None:
            weight = _decayed(rows, at, weight, decay, running)
        _add_row(rows, at, weight, running)


@helper
def _add_row(rows: Rows, row: np.uint64, weight: float, running: Running) -> None:
    height, shifted, products, at = len(running.columns), running.room[0], running.products, np.uint64(0)
    running.observations[0] += rows.counts[row] if len(rows.counts) else 1.0
    for column in range(height):
        low = rows.lows[column, row] if len(rows.lows) else 0.0
        shifted[column] = rows.values[column, row] - running.shift[column] + low
    for i in range(height):
        weighted = shifted[i] * weight
        for j in range(i, height):
            term, before = weighted * shifted[np.uint64(j)], products[at]
            products[at] = after = before + term
            if running.is_compensated:
                running.lost[at] += (before - after) + term
            at += np.uint64(1)


@helper
def _decayed(rows: Rows, row: np.uint64, weight: float, decay: Decay, running: Running) -> float:
    """The weight to add the row with, once the running sums are ready for it.

    To shrink the sums at every row would round them at every row. So each new row counts for more instead, and only
    when that factor passes e are the sums shrunk. Whenever their weight has doubled they are also put about their
    means, which keeps their squares within three times the centred ones however far the series wanders.
    """
    later = decay.ticks[row] - running.now[0]
    if decay.rate * later > 1:
        factor = math.exp(-decay.rate * later)
        _recover(running)
        _scale(running.products, running.observations, factor, len(running.columns))
        running.centred_weight[0] *= factor
        running.now[0], later = decay.ticks[row], 0
    weight *= decay.growth[later] if 0 <= later < len(decay.growth) else math.exp(decay.rate * later)
    earlier = running.products[0]
    if running.intercept and earlier + weight > 2 * running.centred_weight[0]:
        running.centred_weight[0] = earlier + weight
        _recover(running)
        means = running.room[0]  # with the new row. They are found from its values, so that a constant stays exact.
        means[0] = 0.0
        for column in range(1, len(means)):
            value = rows.values[column, row]
            excess = running.products[column] + earlier * (running.shift[column] - value)
            means[column] = value + excess / (earlier + weight)
        move_shift(running.products, running.shift, means, running.room[1])
    return weight


@helper
def _scale(products: np.ndarray, count: np.ndarray, factor: float, height: int) -> None:
    """The count fades too, since the solver judges its error by the rows that matter. It keeps a row to spare."""
    for at in range(len(products)):
        products[at] *= factor
    count[0] = max(count[0] * factor, min(count[0], float(height)))


@helper
def _recover(running: Running) -> None:
    """Put what was lost back in the sums."""
    for at in range(_entries(running)):
        running.products[at] += running.lost[at]
        running.lost[at] = 0.0


@helper
def _add_running(running: Running, sums: SubsetSums, window: int) -> None:
    """Add the running sums to a window's, which have the same shift."""
    target = sums.products[window]
    sums.counts[window] += running.observations[0]
    for at in range(_entries(running)):
        target[at] += running.products[at] + running.lost[at]


@helper
def _copy_running(running: Running, sums: SubsetSums, window: int) -> None:
    products, shift = sums.products[window], sums.shifts[window]
    sums.counts[window] = running.observations[0]
    for at in range(_entries(running)):
        products[at] = running.products[at] + running.lost[at]
    for column in range(len(running.columns)):
        shift[column] = running.shift[column]


@helper
def _entries(running: Running) -> int:
    return len(running.columns) * (len(running.columns) + 1) // 2

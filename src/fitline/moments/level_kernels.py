"""The compiled loops over tables by level. Importing this module loads Numba.

Such a table has a row for each level, and its width is a multiple of `WIDTH`. The lanes run along a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..jit import aligned_zeros, compiled
from .kernels import Tiles
from .lanes import WIDTH, Lanes, add, broadcast, inlined, load, multiply_add, read, store, subtract, total, weigh, zeros
from .tile import PITCH, ROWS, Dense, gather

_FLOAT_BYTES = 8


class Coded(NamedTuple):
    """A block's rows and their codes, with room to work on a tile of them."""

    rows: Dense
    codes: Dense
    places: np.ndarray  # (factors, ROWS): where each row's level lies
    less: np.ndarray  # the rows less their levels, and then the scores


class CodedTiles:
    """It keeps alive the arrays that `coded` has the addresses of."""

    def __init__(self, block: Block, codes: Sequence[np.ndarray], width: int) -> None:
        self._tiles = Tiles(block), Tiles(replace(block, predictors=list(codes), responses=[]))
        places, less = np.empty((len(codes), ROWS), np.intp), aligned_zeros(ROWS * (width + 1))
        self.coded = Coded(self._tiles[0].dense, self._tiles[1].dense, places, less)


class Compressed(NamedTuple):
    """A sparse matrix by rows: row r has the entries from `starts[r]` up to `starts[r + 1]`."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@inlined
def _slots_of_row(tile: np.ndarray, first_slot: int, row: int) -> Lanes:
    return read(np.intp(tile.ctypes.data) + _FLOAT_BYTES * (first_slot * PITCH + row), _FLOAT_BYTES * PITCH, 0.0)


@inlined
def _gather_both(rows: Dense, shift: np.ndarray, codes: Dense, start: int) -> int:
    """Returns the number of rows."""
    count = min(ROWS, rows.size - start)
    gather(rows, shift, start=start, step=np.intp(1), count=count)
    gather(codes, codes.tile[-len(codes.columns) - 1 :], start=start, step=np.intp(1), count=count)  # a shift of zeros
    return count


@inlined
def _locate(codes: Dense, factor: int, first: int, scale: int, places: np.ndarray) -> None:
    """`first + scale * level` for each row of the tile. A row with no level has no weight, and is given the first."""
    for row in range(ROWS):
        places[factor, row] = first + scale * np.intp(max(codes.tile[(factor + 1) * PITCH + row], 0.0))


@inlined
def _less(values: Lanes, places: np.ndarray, first_factor: int, row: int, slot: int) -> Lanes:
    for factor in range(first_factor, len(places)):
        values = subtract(values, read(places[factor, row] + _FLOAT_BYTES * slot, None, 0.0))
    return values


@inlined
def _add(values: Lanes, places: np.ndarray, factors: int, row: int, slot: int, table: np.ndarray) -> None:
    for factor in range(factors):
        store(table, places[factor, row] + slot, add(load(table, places[factor, row] + slot), values))


@compiled
def add_by_level(coded: Coded, shift: np.ndarray, weights: np.ndarray, runs: np.ndarray, table: np.ndarray) -> None:
    """Add each shifted row, times its weight if there are any, to its level's row for each factor.

    `runs` has a row for each factor: where its levels start in the table, how many it has, and the length of a run of
    data rows. Each run has its own copy of the levels, so that no sum is long.
    """
    (rows, codes, places, _), width = coded, table.shape[1]
    for start in range(0, rows.size, ROWS):
        count = _gather_both(rows, shift, codes, start)
        for factor in range(len(runs)):
            _locate(
                codes, factor, (runs[factor, 0] + start // runs[factor, 2] * runs[factor, 1]) * width, width, places
            )
        for slot in range(0, width, WIDTH):
            for row in range(count):
                values = _slots_of_row(rows.tile, slot, row)
                if len(weights):
                    values = weigh(values, broadcast(weights[start + row]))
                _add(values, places, len(runs), row, slot, table)


@compiled
def subtract_levels(coded: Coded, shift: np.ndarray, tables: np.ndarray, width: int, out: np.ndarray) -> None:
    """Each shifted row less its level's row for each factor. `tables` has the address of each factor's table."""
    rows, codes, places, _ = coded
    for start in range(0, rows.size, ROWS):
        count = _gather_both(rows, shift, codes, start)
        for factor in range(len(tables)):
            _locate(codes, factor, tables[factor], _FLOAT_BYTES * width, places)
        for slot in range(0, width, WIDTH):
            for row in range(count):
                values = _less(_slots_of_row(rows.tile, slot, row), places, np.intp(0), row, slot)
                store(out, (start + row) * width + slot, values)


@compiled
def add_scores(
    coded: Coded,
    shift: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    table: np.ndarray,
    tables: np.ndarray,
    residual: np.ndarray,
) -> None:
    """`subtract_levels`, and then `add_by_level` with each row's weight times its product with `residual`.

    The codes of the levels to add to come first, and then those of the levels to subtract.
    """
    (rows, codes, places, less), width = coded, table.shape[1]
    scores = less[ROWS * width :]
    for start in range(0, rows.size, ROWS):
        count = _gather_both(rows, shift, codes, start)
        for factor in range(len(runs)):
            _locate(
                codes, factor, (runs[factor, 0] + start // runs[factor, 2] * runs[factor, 1]) * width, width, places
            )
        for factor in range(len(tables)):
            _locate(codes, len(runs) + factor, tables[factor], _FLOAT_BYTES * width, places)
        for row in range(count):
            products = zeros()
            for slot in range(0, width, WIDTH):
                values = _less(_slots_of_row(rows.tile, slot, row), places, len(runs), row, slot)
                store(less, row * width + slot, values)
                products = multiply_add(values, load(residual, slot), products)
            scores[row] = total(products)
        if len(weights):
            for row in range(count):
                scores[row] = scores[row] * weights[start + row] if weights[start + row] else 0.0
        for slot in range(0, width, WIDTH):
            for row in range(count):
                _add(weigh(load(less, row * width + slot), broadcast(scores[row])), places, len(runs), row, slot, table)


@inlined
def _row_times(matrix: Compressed, row: int, table: np.ndarray, slot: int) -> Lanes:
    sums, width = zeros(), table.shape[1]
    for entry in range(np.uintp(matrix.starts[row]), np.uintp(matrix.starts[row + 1])):
        values = load(table, np.intp(matrix.indices[entry]) * width + slot)
        sums = multiply_add(broadcast(matrix.values[entry]), values, sums)
    return sums


@inlined
def _spread_row(matrix: Compressed, row: int, values: Lanes, out: np.ndarray, slot: int) -> None:
    width = out.shape[1]
    for entry in range(np.uintp(matrix.starts[row]), np.uintp(matrix.starts[row + 1])):
        at = np.intp(matrix.indices[entry]) * width + slot
        store(out, at, multiply_add(broadcast(matrix.values[entry]), values, load(out, at)))


@compiled
def add_product(
    matrix: Compressed, first: int, stop: int, scales: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """out += diag(scales) matrix table, for some of the matrix's rows."""
    width = table.shape[1]
    for row in range(first, stop):
        for slot in range(0, width, WIDTH):
            at = row * width + slot
            store(out, at, multiply_add(broadcast(scales[row]), _row_times(matrix, row, table, slot), load(out, at)))


@compiled
def add_transposed_product(matrix: Compressed, first: int, stop: int, table: np.ndarray, out: np.ndarray) -> None:
    """out += matrix' table, for some of the rows of both."""
    width = table.shape[1]
    for row in range(first, stop):
        for slot in range(0, width, WIDTH):
            _spread_row(matrix, row, load(table, row * width + slot), out, slot)


@compiled
def add_through(
    left: Compressed, right: Compressed, first: int, stop: int, scales: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """out += left' diag(scales) right table, for some of the rows of both matrices."""
    for row in range(first, stop):
        for slot in range(0, table.shape[1], WIDTH):
            scaled = multiply_add(broadcast(scales[row]), _row_times(right, row, table, slot), zeros())
            _spread_row(left, row, scaled, out, slot)

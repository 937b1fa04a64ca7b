"""The compiled loops over tables by level. Importing this module loads Numba.

Such a table has a row for each level, and its width is a multiple of `WIDTH`. The lanes run along a row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..jit import compiled
from .lanes import WIDTH, Lanes, add, broadcast, inlined, load, multiply_add, read, store, subtract, weigh, zeros
from .tile import PITCH, ROWS, Dense, gather

_FLOAT_BYTES = 8


class Compressed(NamedTuple):
    """A sparse matrix by rows: row r has the entries from `starts[r]` up to `starts[r + 1]`."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@inlined
def _slots_of_row(tile: np.ndarray, first_slot: int, row: int) -> Lanes:
    return read(np.intp(tile.ctypes.data) + _FLOAT_BYTES * (first_slot * PITCH + row), _FLOAT_BYTES * PITCH, 0.0)


@compiled
def add_by_level(
    rows: Dense, shift: np.ndarray, codes: Dense, weights: np.ndarray, runs: np.ndarray, table: np.ndarray
) -> None:
    """Add each shifted row, times its weight if there are any, to its level's row for each factor.

    `runs` has a row for each factor: where its levels start in the table, how many it has, and the length of a run of
    data rows. Each run has its own copy of the levels, so that no sum is long.
    """
    width, no_shift = table.shape[1], codes.tile[-len(runs) - 1 :]
    for start in range(0, rows.size, ROWS):
        count = min(ROWS, rows.size - start)
        gather(rows, shift, start=start, step=np.intp(1), count=count)
        gather(codes, no_shift, start=start, step=np.intp(1), count=count)
        for factor in range(len(runs)):
            first = runs[factor, 0] + start // runs[factor, 2] * runs[factor, 1]
            for row in range(count):
                at = (factor + 1) * PITCH + row
                codes.tile[at] = (max(codes.tile[at], 0.0) + first) * width  # a row with no level has no weight
        for slot in range(0, width, WIDTH):
            for row in range(count):
                values = _slots_of_row(rows.tile, slot, row)
                if len(weights):
                    values = weigh(values, broadcast(weights[start + row]))
                for factor in range(len(runs)):
                    place = np.intp(codes.tile[(factor + 1) * PITCH + row]) + slot
                    store(table, place, add(load(table, place), values))


@compiled
def subtract_levels(
    rows: Dense, shift: np.ndarray, codes: Dense, tables: np.ndarray, width: int, out: np.ndarray
) -> None:
    """Each shifted row less its level's row for each factor. `tables` has the address of each factor's table."""
    no_shift = codes.tile[-len(tables) - 1 :]
    for start in range(0, rows.size, ROWS):
        count = min(ROWS, rows.size - start)
        gather(rows, shift, start=start, step=np.intp(1), count=count)
        gather(codes, no_shift, start=start, step=np.intp(1), count=count)
        for slot in range(0, width, WIDTH):
            for row in range(count):
                values = _slots_of_row(rows.tile, slot, row)
                for factor in range(len(tables)):
                    level = np.intp(max(codes.tile[(factor + 1) * PITCH + row], 0.0))
                    values = subtract(values, read(tables[factor] + _FLOAT_BYTES * (level * width + slot), None, 0.0))
                store(out, (start + row) * width + slot, values)


@inlined
def _row_times(matrix: Compressed, row: int, table: np.ndarray, slot: int) -> Lanes:
    total, width = zeros(), table.shape[1]
    for entry in range(np.uintp(matrix.starts[row]), np.uintp(matrix.starts[row + 1])):
        values = load(table, np.intp(matrix.indices[entry]) * width + slot)
        total = multiply_add(broadcast(matrix.values[entry]), values, total)
    return total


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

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
from .lanes import (
    WIDTH,
    Lanes,
    add,
    broadcast,
    inlined,
    load,
    multiply_add,
    prefetch,
    read,
    store,
    subroutine,
    subtract,
    total,
    transpose,
    weigh,
    zeros,
)
from .tile import ADDRESS, PITCH, ROWS, STRIDE, Dense, gather

_FLOAT_BYTES = 8
_FAR = 2**18  # bytes between the levels of nearby rows, beyond which they are unlikely to be in the cache
_APART = 16  # rows are added in strides of this, so that an addition seldom waits for the one before


class Coded(NamedTuple):
    """A block's rows and their codes, with room to work on a tile of them."""

    rows: Dense
    codes: Dense
    places: np.ndarray  # (factors, ROWS): the address of each row's level
    by_row: np.ndarray  # (ROWS, width): the tile's transpose


class CodedTiles:
    """It keeps alive the arrays that `coded` has the addresses of."""

    def __init__(self, block: Block, codes: Sequence[np.ndarray], width: int) -> None:
        self._tiles = Tiles(block), Tiles(replace(block, predictors=list(codes), responses=[]))
        places = np.empty((len(codes), ROWS), np.intp)
        self.coded = Coded(self._tiles[0].dense, self._tiles[1].dense, places, aligned_zeros(ROWS, width))


class Compressed(NamedTuple):
    """A sparse matrix by rows: row r has the entries from `starts[r]` up to `starts[r + 1]`."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@inlined
def _fetch(dense: Dense, first_column: int, row: int) -> None:
    """Start to read `_APART` rows of `WIDTH` columns, for the next tile."""
    for column in range(np.uintp(first_column), np.uintp(min(first_column + WIDTH, len(dense.columns)))):
        address, stride = dense.columns[column, ADDRESS], dense.columns[column, STRIDE]
        prefetch(address + row * stride)
        prefetch(address + (row + _APART // 2) * stride)


@subroutine
def _take(coded: Coded, shift: np.ndarray, start: int, runs: np.ndarray, tables: np.ndarray) -> int:
    """Put a tile of rows into `by_row`, less the shift and their levels in `tables`. Returns the number of rows."""
    (rows, codes, places, by_row), width = coded, coded.by_row.shape[1]
    count, row_bytes = min(ROWS, rows.size - start), _FLOAT_BYTES * width
    gather(codes, codes.tile[-len(places) - 1 :], start=start, step=np.intp(1), count=count)  # a shift of zeros
    for factor in range(len(places)):
        if factor < len(runs):
            first = runs[factor, 0] + start // runs[factor, 2] * runs[factor, 1] * row_bytes
        else:
            first = tables[factor - len(runs)]
        its_places, its_codes = places[factor], codes.tile[(factor + 1) * PITCH :]
        for row in range(np.uintp(ROWS)):  # a row with no level has no weight, and is given the first
            its_places[row] = first + row_bytes * np.intp(max(its_codes[row], 0.0))
        if abs(its_places[count - 1] - its_places[0]) + abs(its_places[count // 2] - its_places[0]) > _FAR:
            for row in range(np.uintp(count)):
                prefetch(its_places[row])

    gather(rows, shift, start=start, step=np.intp(1), count=count)
    for slot in range(0, width, WIDTH):
        for row in range(0, count, WIDTH):
            source = np.intp(rows.tile.ctypes.data) + _FLOAT_BYTES * (slot * PITCH + row)
            target = np.intp(by_row.ctypes.data) + _FLOAT_BYTES * (row * width + slot)
            transpose(source, _FLOAT_BYTES * PITCH, target, row_bytes)
        for factor in range(len(runs), len(places)):
            for row in range(count):
                effects = read(places[np.uintp(factor), np.uintp(row)] + _FLOAT_BYTES * slot, None, 0.0)
                store(by_row, row * width + slot, subtract(load(by_row, row * width + slot), effects))
    return count


@compiled
def add_by_level(
    coded: Coded,
    shift: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    table: np.ndarray,
    tables: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Add each shifted row to its level's row of `table`, for each factor in `runs`.

    Args:
        weights: what each row is multiplied by, unless it is empty.
        runs: for each factor, the address of its levels in the table, how many it has, and the length of a stretch of
            data rows. Each stretch has its own copy of the levels, so that no sum is long.
        tables: the addresses of levels to subtract first, for the factors whose codes come after those.
        residual: unless it is empty, each row is also multiplied by its product with this.
    """
    (rows, codes, places, by_row), width, origin = coded, table.shape[1], np.intp(table.ctypes.data)
    for start in range(0, rows.size, ROWS):
        count = _take(coded, shift, start, runs, tables)
        for row in range(count if len(residual) or len(weights) else 0):
            weight = weights[start + row] if len(weights) else 1.0
            if len(residual) and weight:
                products = zeros()
                for slot in range(0, width, WIDTH):
                    products = multiply_add(load(by_row, row * width + slot), load(residual, slot), products)
                weight *= total(products)
            for at in range(row * width, (row + 1) * width, WIDTH):
                store(by_row, at, weigh(load(by_row, at), broadcast(weight)))
        by_row[count:] = 0.0
        for factor in range(len(runs)):
            its_places = places[factor]
            for slot in range(0, width, WIDTH):
                for first in range(_APART):
                    if factor == 0:
                        _fetch(rows, slot, start + ROWS + first * _APART)
                        _fetch(codes, slot, start + ROWS + first * _APART)
                    for step in range(ROWS // _APART):
                        row = first + step * _APART
                        at = ((its_places[np.uintp(row)] - origin) >> 3) + slot
                        store(table, at, add(load(table, at), load(by_row, row * width + slot)))


@compiled
def subtract_levels(coded: Coded, shift: np.ndarray, no_runs: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """Each shifted row less its level's row for each factor. `tables` has the address of each factor's table."""
    width = out.shape[1]
    for start in range(0, len(out), ROWS):
        for at in range(0, _take(coded, shift, start, no_runs, tables) * width, WIDTH):
            store(out, start * width + at, load(coded.by_row, at))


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

"""The tile: some rows of every dense column, shifted and weighted, in a buffer that fits the cache.

A column is an address, a stride and a type, so one compiled loop serves every layout without a copy of the input.
The tile is flat, and holds row `r` of slot `s` at `s * PITCH + r`:

    slot 0        the root of each row's weight, which is the weighted column of ones
    slot c + 1    (column c - shift[c + 1]) * root
    later slots   zeros, so that a kernel can take slots three or `WIDTH` at a time

Importing this module loads Numba.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..jit import aligned_zeros
from .lanes import (
    WIDTH,
    broadcast,
    inlined,
    load,
    prefetch,
    read,
    read_spaced,
    size_of,
    store,
    subroutine,
    subtract,
    transpose_shifted,
    weigh,
)

ROWS = 256
PITCH = ROWS + 8  # not a power of two, or the slots would compete for the same cache sets
_SPARE_SLOTS = 8
_FLOAT_BYTES, _CACHE_LINE = 8, 64
_MOST_PREFETCHED = 24  # columns
_FEWEST_TRANSPOSED = 4  # fewer columns of a row-major matrix are read more quickly one by one

# The fields of a row of `Dense.columns`. A stride is the bytes from one row to the next.
ADDRESS, STRIDE, TYPE = range(3)
_FLOAT64, _FLOAT32, _INT64, _INT32 = range(4)
TYPE_CODES: dict[np.dtype, int] = {
    np.dtype(np.float64): _FLOAT64,
    np.dtype(np.float32): _FLOAT32,
    np.dtype(np.int64): _INT64,
    np.dtype(np.int32): _INT32,
}


class Dense(NamedTuple):
    """Where a block's dense columns lie in memory, and the tile that they are gathered into."""

    columns: np.ndarray  # (columns, 3): ADDRESS, STRIDE and TYPE
    roots: np.ndarray  # (size,): the roots of the weights; empty if there are none
    size: int  # the number of rows
    tile: np.ndarray


def locate_columns(arrays: list[np.ndarray]) -> np.ndarray:
    """`Dense.columns` for some vectors and matrices. It is valid only while they live."""
    fields: list[int] = []
    for array in arrays:
        address = array.ctypes.data
        code = TYPE_CODES[array.dtype]
        row_stride, column_stride = array.strides[0], array.strides[-1]
        for column in range(array.shape[1] if array.ndim == 2 else 1):
            fields += (address + column * column_stride, row_stride, code)
    return np.array(fields).reshape(-1, 3)


def new_tile(slots: int) -> np.ndarray:
    return aligned_zeros((slots + _SPARE_SLOTS) * PITCH)


@subroutine
def gather(dense: Dense, shift: np.ndarray, start: int, step: int, count: int) -> None:
    """Fill the tile with `count` rows, `step` apart, from row `start`. The rest of it gets a weight of 0."""
    if gather_unweighted(dense, shift, start, step, count, screened=False):
        weigh_columns(dense)


@inlined
def gather_unweighted(dense: Dense, shift: np.ndarray, start: int, step: int, count: int, screened: bool) -> bool:
    """`gather` up to `weigh_columns`, and whether that is needed. It is if the rows are to be `screened`."""
    weighted = screened or len(dense.roots) > 0 or count < ROWS
    if weighted or start == 0:  # otherwise slot 0 still holds the ones of the tile before
        _gather_roots(dense, start, step, count)

    tile, columns = dense.tile, dense.columns
    # Rows that lie a power of two apart crowd into a few cache sets, so they are taken a few at a time.
    run = 32 if columns[0, STRIDE] % 256 == 0 else ROWS
    # With few columns this is so much of the work that memory must be kept busy meanwhile.
    lead = 2 * ROWS if len(columns) <= _MOST_PREFETCHED else 0
    for first in range(0, count, run):
        column = 0
        while column < len(columns):
            address = columns[column, ADDRESS] + (start + first * step) * columns[column, STRIDE]
            stride = step * columns[column, STRIDE]
            stretch = _Stretch(
                address=address,
                ahead=address + lead * stride,
                stride=stride,
                length=min(run, count - first),
                slot=column + 1,
                columns=_side_by_side(columns, column),
            )
            at, code = stretch.slot * PITCH + first, columns[column, TYPE]
            if code == _FLOAT64:
                _copy_shifted(tile, at, stretch, shift, example=np.float64(0))
            elif code == _FLOAT32:
                _copy_shifted(tile, at, stretch, shift, example=np.float32(0))
            elif code == _INT64:
                _copy_shifted(tile, at, stretch, shift, example=np.int64(0))
            else:
                _copy_shifted(tile, at, stretch, shift, example=np.int32(0))
            column += stretch.columns
    return weighted


@inlined
def weigh_columns(dense: Dense) -> None:
    """Multiply the tile's columns by its roots."""
    for slot in range(1, len(dense.columns) + 1):
        for row in range(0, ROWS, WIDTH):
            at = slot * PITCH + row
            store(dense.tile, at, weigh(load(dense.tile, at), load(dense.tile, row)))


@inlined
def _side_by_side(columns: np.ndarray, first: int) -> int:
    """How many columns to read together: up to `WIDTH` whose values in a row are adjacent, or else just the first."""
    address, stride, code = columns[first, ADDRESS], columns[first, STRIDE], columns[first, TYPE]
    value_bytes = 8 if code in (_FLOAT64, _INT64) else 4
    count = 1
    for other in range(first + 1, min(first + WIDTH, len(columns))):
        is_adjacent = columns[other, ADDRESS] == address + count * value_bytes
        if not (is_adjacent and columns[other, STRIDE] == stride and columns[other, TYPE] == code):
            break
        count += 1
    return count if count >= _FEWEST_TRANSPOSED else 1


@inlined
def _gather_roots(dense: Dense, start: int, step: int, count: int) -> None:
    tile, roots = dense.tile, dense.roots
    if len(roots) > 0 and step == 1 and count == ROWS:
        for row in range(0, ROWS, WIDTH):
            store(tile, row, load(roots, start + row))
    else:
        for row in range(ROWS):
            if row >= count:
                tile[row] = 0.0
            elif len(roots) > 0:
                tile[row] = roots[start + row * step]
            else:
                tile[row] = 1.0


class _Stretch(NamedTuple):
    """Some rows of one column, or of a few that lie side by side."""

    address: int
    ahead: int  # the same column in a later tile, to be prefetched
    stride: int
    length: int
    slot: int  # of the first column
    columns: int


@inlined
def _copy_shifted(tile: np.ndarray, at: int, stretch: _Stretch, shift: np.ndarray, example: np.number) -> None:
    """Copy values of `example`'s type to `tile[at:]`.

    Up to `WIDTH - 1` places after them are overwritten too, and the same rows of as many later slots.
    """
    address, stride = stretch.address, stretch.stride
    first_shift = broadcast(shift[stretch.slot])
    in_whole_vectors = stretch.length - stretch.length % WIDTH
    if stretch.columns > 1:
        shifts = np.intp(shift.ctypes.data) + _FLOAT_BYTES * stretch.slot
        for row in range(0, in_whole_vectors, WIDTH):
            source, target = address + row * stride, np.intp(tile.ctypes.data) + _FLOAT_BYTES * (at + row)
            for each in range(WIDTH // 2):
                prefetch(stretch.ahead + (row + 2 * each) * stride)
            transpose_shifted(source, stride, target, _FLOAT_BYTES * PITCH, shifts, stretch.columns, example)
    elif stride == size_of(example):
        for row in range(0, in_whole_vectors, WIDTH):
            prefetch(stretch.ahead + row * size_of(example))
            store(tile, at + row, subtract(read(address + row * size_of(example), None, example), first_shift))
    else:
        # The columns of a narrow matrix lie a value apart, and are each to prefetch another cache line.
        ahead = stretch.ahead + (stretch.slot - 1) * (_CACHE_LINE - size_of(example))
        for row in range(0, in_whole_vectors, WIDTH):
            prefetch(ahead + row * stride)
            if stride == 2 * size_of(example):
                values = read_spaced(address + row * stride, 2, example)
            elif stride == 3 * size_of(example):
                values = read_spaced(address + row * stride, 3, example)
            else:
                values = read(address + row * stride, stride, example)
            store(tile, at + row, subtract(values, first_shift))
    # A stride of 0 puts one value in every lane, so nothing past the column's end is read.
    for row in range(in_whole_vectors, stretch.length):
        for column in range(stretch.columns):
            value = read(address + row * stride + column * size_of(example), 0, example)
            store(tile, at + column * PITCH + row, subtract(value, broadcast(shift[stretch.slot + column])))

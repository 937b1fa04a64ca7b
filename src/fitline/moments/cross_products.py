"""The kernel that sums the products of every pair of dense columns. Importing this module loads Numba.

The columns are taken in threes, since a 3 x 3 block of running sums fits the vector registers. The blocks of the upper
triangle are visited row after row, and `sums` holds them in that order. A block is ten sums, stored two to a vector:

    sums[block, pair, 0]    lanes 0, 2, ... add up to the pair's first sum, and lanes 1, 3, ... to its second
    sums[block, pair, 1]    what the additions to those lanes rounded away

The array is flat, with that shape of (blocks, 5, 2, WIDTH) implied.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..jit import aligned_zeros, compiled
from .lanes import (
    WIDTH,
    Lanes,
    add_compensated,
    add_neighbours,
    inlined,
    load,
    multiply_add,
    prefetch,
    total,
    zeros,
)
from .tile import ADDRESS, PITCH, ROWS, STRIDE, Dense, gather

SAMPLE_ROWS = 64

_PAIRS = 5
_PAIR_LENGTH = 2 * WIDTH
_BLOCK_LENGTH = _PAIRS * _PAIR_LENGTH


class _DiagonalBlock(NamedTuple):
    """The sums of products of columns x, y and z with each other, and with w, the roots of the weights.

    Symmetry saves three of the nine products, which makes room for the columns' own sums.
    """

    xx: Lanes
    wx: Lanes
    wy: Lanes
    xy: Lanes
    yy: Lanes
    wz: Lanes
    xz: Lanes
    yz: Lanes
    zz: Lanes
    ww: Lanes


class _OffDiagonalBlock(NamedTuple):
    """The sums of products of columns x, y and z with three later ones, p, q and r."""

    xp: Lanes
    yp: Lanes
    zp: Lanes
    xq: Lanes
    yq: Lanes
    zq: Lanes
    xr: Lanes
    yr: Lanes
    zr: Lanes
    padding: Lanes


# For each sum of a block, in order, the positions of its two factors among these letters.
_LETTERS = "wxyzpqr"
_DIAGONAL_FACTORS = np.array([[_LETTERS.index(letter) for letter in name] for name in _DiagonalBlock._fields])
_OFF_DIAGONAL_FACTORS = np.array(
    [[_LETTERS.index(letter) for letter in name] for name in _OffDiagonalBlock._fields if name != "padding"]
)


class _Prefetch(NamedTuple):
    """Memory to bring into the cache while a block is summed: `step` more bytes for each vector of rows."""

    address: int
    step: int


def new_sums(columns: int) -> np.ndarray:
    """Zeroed `sums` for this many columns."""
    triples = (columns + 2) // 3
    return aligned_zeros(triples * (triples + 1) // 2 * _BLOCK_LENGTH)


@compiled
def sum_cross_products(dense: Dense, shift: np.ndarray, sums: np.ndarray, products: np.ndarray) -> None:
    """Set `shift`, which starts as zeros, near the means, and fill `products` with the sums of products about it.

    The tile is left holding a sample of rows from throughout the block.
    """
    zero, one = np.intp(0), np.intp(1)  # not literals, for each of which Numba would compile `gather` again
    sample_size = min(dense.size, SAMPLE_ROWS)
    sample_step = dense.size // sample_size
    gather(dense, shift, start=zero, step=sample_step, count=sample_size)
    _set_to_means(dense.tile, shift)
    for start in range(0, dense.size, ROWS):
        gather(dense, shift, start=start, step=one, count=min(ROWS, dense.size - start))
        _add_tile(dense, sums, next_start=start + ROWS)
        if not _looks_finite(sums):
            break  # the caller will see the NaN, and screen the rows
    gather(dense, shift, start=zero, step=sample_step, count=sample_size)
    _unpack(sums, products)


@inlined
def _set_to_means(tile: np.ndarray, shift: np.ndarray) -> None:
    """Set `shift[1:]` to the weighted means of the sample in the tile, unless it has no weight."""
    weight = 0.0
    for slot in range(len(shift)):
        weighted_sum = zeros()
        for row in range(0, SAMPLE_ROWS, WIDTH):
            weighted_sum = multiply_add(load(tile, row), load(tile, slot * PITCH + row), weighted_sum)
        if slot == 0:
            weight = total(weighted_sum)
        elif weight > 0:
            shift[slot] = total(weighted_sum) / weight


@inlined
def _add_tile(dense: Dense, sums: np.ndarray, next_start: int) -> None:
    """Add the tile's products to `sums`, while prefetching the rows from `next_start`.

    In a row-major matrix those rows are one stretch of memory, which the blocks share out. Otherwise each block on the
    diagonal fetches its own three columns.
    """
    columns = dense.columns
    slots = len(columns) + 1
    stride = columns[0, STRIDE]
    row_major = len(columns) > 2 and 0 < columns[1, ADDRESS] - columns[0, ADDRESS] < stride
    stretch = columns[0, ADDRESS] + next_start * stride
    step = 0
    if row_major:
        blocks = len(sums) // _BLOCK_LENGTH
        step = min(WIDTH * stride // blocks + 1, 128)  # at most two cache lines

    at = np.intp(0)
    for left in range(1, slots, 3):
        for right in range(left, slots, 3):
            share = _Prefetch(stretch, step)
            if right > left:
                _add_block(sums, at, _sum_off_diagonal(dense.tile, left, right, share))
            else:
                if row_major:
                    response = _prefetch_column(columns, slots - 1, next_start)  # it may lie apart from the matrix
                    ahead = (response, share, _Prefetch(stretch + step // 2, step))
                else:
                    ahead = (
                        _prefetch_column(columns, left, next_start),
                        _prefetch_column(columns, left + 1, next_start),
                        _prefetch_column(columns, left + 2, next_start),
                    )
                _add_block(sums, at, _sum_diagonal(dense.tile, left, ahead))
            at += _BLOCK_LENGTH
            stretch += step * (ROWS // WIDTH)


@inlined
def _prefetch_column(columns: np.ndarray, slot: int, start: int) -> _Prefetch:
    """A slot's rows from `start`. The last column stands in for the slots of zeros after it."""
    column = min(slot, len(columns)) - 1
    stride = columns[column, STRIDE]
    return _Prefetch(address=columns[column, ADDRESS] + start * stride, step=WIDTH * stride)


@inlined
def _sum_diagonal(tile: np.ndarray, left: int, ahead: tuple[_Prefetch, _Prefetch, _Prefetch]) -> _DiagonalBlock:
    """x, y and z are the slots from `left`."""
    first, second, third = ahead
    xx = xy = xz = yy = yz = zz = ww = wx = wy = wz = zeros()
    for vector in range(ROWS // WIDTH):
        prefetch(first.address + vector * first.step)
        prefetch(second.address + vector * second.step)
        prefetch(third.address + vector * third.step)
        row = vector * WIDTH
        w = load(tile, row)
        x = load(tile, left * PITCH + row)
        y = load(tile, (left + 1) * PITCH + row)
        z = load(tile, (left + 2) * PITCH + row)
        xx = multiply_add(x, x, xx)
        xy = multiply_add(x, y, xy)
        xz = multiply_add(x, z, xz)
        yy = multiply_add(y, y, yy)
        yz = multiply_add(y, z, yz)
        zz = multiply_add(z, z, zz)
        ww = multiply_add(w, w, ww)
        wx = multiply_add(w, x, wx)
        wy = multiply_add(w, y, wy)
        wz = multiply_add(w, z, wz)
    return _DiagonalBlock(xx=xx, xy=xy, xz=xz, yy=yy, yz=yz, zz=zz, ww=ww, wx=wx, wy=wy, wz=wz)


@inlined
def _sum_off_diagonal(tile: np.ndarray, left: int, right: int, ahead: _Prefetch) -> _OffDiagonalBlock:
    """x, y and z are the slots from `left`, and p, q and r those from `right`."""
    xp = yp = zp = xq = yq = zq = xr = yr = zr = zeros()
    address = ahead.address
    for row in range(0, ROWS, WIDTH):
        prefetch(address)
        address += ahead.step
        x = load(tile, left * PITCH + row)
        y = load(tile, (left + 1) * PITCH + row)
        z = load(tile, (left + 2) * PITCH + row)
        p = load(tile, right * PITCH + row)
        xp = multiply_add(x, p, xp)
        yp = multiply_add(y, p, yp)
        zp = multiply_add(z, p, zp)
        q = load(tile, (right + 1) * PITCH + row)
        xq = multiply_add(x, q, xq)
        yq = multiply_add(y, q, yq)
        zq = multiply_add(z, q, zq)
        r = load(tile, (right + 2) * PITCH + row)
        xr = multiply_add(x, r, xr)
        yr = multiply_add(y, r, yr)
        zr = multiply_add(z, r, zr)
    return _OffDiagonalBlock(xp=xp, yp=yp, zp=zp, xq=xq, yq=yq, zq=zq, xr=xr, yr=yr, zr=zr, padding=zeros())


@inlined
def _add_block(sums: np.ndarray, at: int, block: _DiagonalBlock | _OffDiagonalBlock) -> None:
    """The pairs are written out, since indexing a tuple by a variable would take its vectors out of the registers."""
    add_compensated(sums, at, add_neighbours(block[0], block[1]))
    add_compensated(sums, at + _PAIR_LENGTH, add_neighbours(block[2], block[3]))
    add_compensated(sums, at + 2 * _PAIR_LENGTH, add_neighbours(block[4], block[5]))
    add_compensated(sums, at + 3 * _PAIR_LENGTH, add_neighbours(block[6], block[7]))
    add_compensated(sums, at + 4 * _PAIR_LENGTH, add_neighbours(block[8], block[9]))


@inlined
def _looks_finite(sums: np.ndarray) -> bool:
    """A quick look, at one pair of the first block and one of the last, so that a spoilt pass can end early."""
    return total(load(sums, 0)) + total(load(sums, len(sums) - _BLOCK_LENGTH)) < np.inf


@inlined
def _unpack(sums: np.ndarray, products: np.ndarray) -> None:
    """Write the blocks out as a symmetric matrix, indexed by slot."""
    slots = len(products)
    at = np.intp(0)
    for left in range(1, slots, 3):
        for right in range(left, slots, 3):
            slot_of_letter = (0, left, left + 1, left + 2, right, right + 1, right + 2)
            factors = _DIAGONAL_FACTORS if right == left else _OFF_DIAGONAL_FACTORS
            for index in range(len(factors)):
                row = slot_of_letter[factors[index, 0]]
                column = slot_of_letter[factors[index, 1]]
                if row < slots and column < slots:  # the last three may be made up with slots of zeros
                    products[row, column] = products[column, row] = _read_sum(sums, at, index)
            at += _BLOCK_LENGTH


@inlined
def _read_sum(sums: np.ndarray, at: int, index: int) -> float:
    """One of the ten sums of the block that starts at `at`, with what was rounded away put back."""
    pair, first_lane = divmod(index, 2)
    kept = at + pair * _PAIR_LENGTH
    lost = kept + WIDTH
    value = 0.0
    for lane in range(first_lane, WIDTH, 2):
        value += sums[kept + lane] + sums[lost + lane]
    return value

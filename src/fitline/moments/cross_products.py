"""The kernel that sums the products of every pair of dense columns. Importing this module loads Numba.

The columns are taken in threes, since a 3 x 3 block of running sums fits the vector registers. Where there are enough
of those, a *band* of three blocks is summed at once, so that each column is fetched from the second-level cache a third
as often. `sums` holds the upper triangle's blocks, column after column. A block is ten sums, stored two to a vector:

    sums[block, pair, 0]    lanes 0, 2, ... add up to the pair's first sum, and lanes 1, 3, ... to its second
    sums[block, pair, 1]    what the additions to those lanes rounded away

The array is flat, with that shape of (blocks, 5, 2, WIDTH) implied.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ..jit import aligned_zeros, compiled
from .lanes import (
    WIDTH,
    Lanes,
    add,
    add_compensated,
    add_neighbours,
    broadcast,
    inlined,
    load,
    multiply_add,
    prefetch,
    store,
    total,
    without_lanes,
    zeros,
)
from .screening import Gaps, gather_complete
from .tile import ADDRESS, PITCH, ROWS, STRIDE, Dense

SAMPLE_ROWS = 64

_BAND = 3 if WIDTH == 8 else 1  # the blocks whose sums fit the registers together: AVX-512 has 32, and AVX2 has 16
_SUMS = 10  # in a block
_PAIRS = _SUMS // 2
_ODD_LANES = 0b10101010
_PAIR_LENGTH = 2 * WIDTH
_BLOCK_LENGTH = _PAIRS * _PAIR_LENGTH

_Three: TypeAlias = tuple[Lanes, Lanes, Lanes]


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


_ThreeFetches: TypeAlias = tuple[_Prefetch, _Prefetch, _Prefetch]
_STEP = 2  # the field of a row of `fetches` that follows its ADDRESS and STRIDE


class Work(NamedTuple):
    """The room that one thread needs, beside its tile."""

    sums: np.ndarray
    fetches: np.ndarray  # a row for each turn at prefetching: three for a block on the diagonal, and one for any other


def new_work(columns: int) -> Work:
    triples = (columns + 2) // 3
    return Work(
        sums=aligned_zeros(triples * (triples + 1) // 2 * _BLOCK_LENGTH),
        fetches=np.zeros((triples * (triples + 5) // 2, 3), np.intp),
    )


def rounded_length(columns: int) -> int:
    """How many values `round_sums` gives for this many columns, made up to whole vectors."""
    triples = (columns + 2) // 3
    return math.ceil(triples * (triples + 1) // 2 * _SUMS / WIDTH) * WIDTH


@compiled
def choose_shift(dense: Dense, gaps: Gaps, shift: np.ndarray) -> None:
    """Set `shift`, which starts as zeros, near the means. The tile is left holding a sample of rows about it."""
    start = np.intp(0)  # not a literal, for which Numba would compile `gather_complete` again
    count = min(dense.size, SAMPLE_ROWS)
    gather_complete(dense, gaps, shift, start, dense.size // count, count, len(gaps.nulls) > 0)
    _set_to_means(dense.tile, shift)
    gather_complete(dense, gaps, shift, start, dense.size // count, count, len(gaps.nulls) > 0)


@inlined
def sum_rows(dense: Dense, gaps: Gaps, shift: np.ndarray, work: Work, first: int, stop: int, screened: bool) -> bool:
    """Set `work.sums` to those of the rows from `first`, and say whether they are finite. If not, it ends early."""
    for at in range(0, len(work.sums), WIDTH):
        store(work.sums, at, zeros())
    for row in range(0, ROWS, WIDTH):
        store(dense.tile, row, broadcast(1.0))
    for slot in range(len(gaps.counts)):
        gaps.counts[slot] = 0
    _plan_fetches(dense.columns, work.fetches)
    for start in range(first, stop, ROWS):
        gather_complete(dense, gaps, shift, start, np.intp(1), min(ROWS, stop - start), screened)
        _add_tile(dense, work.sums, work.fetches, next_start=start + ROWS)
        if not _looks_finite(work.sums, len(shift)):
            return False
    return True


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
def _add_tile(dense: Dense, sums: np.ndarray, fetches: np.ndarray, next_start: int) -> None:
    """Add the tile's products to `sums`, while prefetching the rows from `next_start`."""
    tile, slots = dense.tile, len(dense.columns) + 1
    turn = np.intp(0)
    for band in range(1, slots, 3 * _BAND):
        after_band = min(band + 3 * _BAND, slots) if _BAND > 1 else slots
        for left in range(band, min(band + 3 * _BAND, slots), 3):
            _add_block(sums, _place(left, left), _sum_diagonal(tile, left, _three_fetches(fetches, turn, next_start)))
            turn += 3
            for right in range(left + 3, after_band, 3):
                ahead = _fetch(fetches, turn, next_start)
                _add_block(sums, _place(left, right), _sum_off_diagonal(tile, left, right, ahead))
                turn += 1
        for right in range(after_band, slots, 3):
            first, second, third = _sum_band(tile, band, right, _three_fetches(fetches, turn, next_start))
            _add_block(sums, _place(band, right), first)
            _add_block(sums, _place(band + 3, right), second)
            _add_block(sums, _place(band + 6, right), third)
            turn += 3


@inlined
def _place(left: int, right: int) -> int:
    """Where in `sums` the block lies whose two sets of columns start at these slots."""
    row, column = left // 3, right // 3
    return (column * (column + 1) // 2 + row) * _BLOCK_LENGTH


@inlined
def _plan_fetches(columns: np.ndarray, fetches: np.ndarray) -> None:
    """Share a tile's memory evenly among the turns at prefetching, so that the processor seldom waits for any of it.

    The memory is taken as runs, each of which is one column's rows or all those of a row-major matrix.
    """
    row_bytes = runs = 0
    for column in range(len(columns)):
        if _starts_run(columns, column):
            row_bytes += abs(columns[column, STRIDE])
            runs += 1
    # Each run has a turn, and its share of the spare ones. Rounding their running total leaves none over.
    spare_turns = len(fetches) - runs
    turn = runs_so_far = bytes_so_far = 0
    for column in range(len(columns)):
        if _starts_run(columns, column):
            stride = columns[column, STRIDE]
            runs_so_far += 1
            bytes_so_far += abs(stride)
            turns = runs_so_far + (spare_turns * bytes_so_far + row_bytes // 2) // max(row_bytes, 1) - turn
            for part in range(turns):
                fetches[turn, ADDRESS] = columns[column, ADDRESS] + ROWS * stride * part // turns
                fetches[turn, STRIDE] = stride
                fetches[turn, _STEP] = -(-WIDTH * stride // turns)
                turn += 1


@inlined
def _starts_run(columns: np.ndarray, column: int) -> bool:
    """Whether it lies apart from the column before, and not within the same rows of a matrix."""
    if column == 0:
        return True
    distance = columns[column, ADDRESS] - columns[column - 1, ADDRESS]
    return not abs(distance) < abs(columns[column, STRIDE])


@inlined
def _fetch(fetches: np.ndarray, turn: int, start: int) -> _Prefetch:
    plan = fetches[np.uintp(turn)]
    return _Prefetch(address=plan[ADDRESS] + start * plan[STRIDE], step=plan[_STEP])


@inlined
def _three_fetches(fetches: np.ndarray, turn: int, start: int) -> _ThreeFetches:
    return _fetch(fetches, turn, start), _fetch(fetches, turn + 1, start), _fetch(fetches, turn + 2, start)


@inlined
def _prefetch_three(ahead: _ThreeFetches, vector: int) -> None:
    first, second, third = ahead
    prefetch(first.address + vector * first.step)
    prefetch(second.address + vector * second.step)
    prefetch(third.address + vector * third.step)


@inlined
def _sum_diagonal(tile: np.ndarray, left: int, ahead: _ThreeFetches) -> _DiagonalBlock:
    """x, y and z are the slots from `left`."""
    xx = xy = xz = yy = yz = zz = ww = wx = wy = wz = zeros()
    for vector in range(ROWS // WIDTH):
        _prefetch_three(ahead, vector)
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
    block = _zero_block()
    address = ahead.address
    for row in range(0, ROWS, WIDTH):
        prefetch(address)
        address += ahead.step
        block = _with_products(block, _load_three(tile, left, row), _load_three(tile, right, row))
    return block


@inlined
def _sum_band(
    tile: np.ndarray, left: int, right: int, ahead: _ThreeFetches
) -> tuple[_OffDiagonalBlock, _OffDiagonalBlock, _OffDiagonalBlock]:
    """Three blocks at once: the nine slots from `left`, with the three from `right`."""
    first = second = third = _zero_block()
    for vector in range(ROWS // WIDTH):
        _prefetch_three(ahead, vector)
        row = vector * WIDTH
        later = _load_three(tile, right, row)
        first = _with_products(first, _load_three(tile, left, row), later)
        second = _with_products(second, _load_three(tile, left + 3, row), later)
        third = _with_products(third, _load_three(tile, left + 6, row), later)
    return first, second, third


@inlined
def _zero_block() -> _OffDiagonalBlock:
    zero = zeros()
    return _OffDiagonalBlock(zero, zero, zero, zero, zero, zero, zero, zero, zero, zero)


@inlined
def _load_three(tile: np.ndarray, slot: int, row: int) -> _Three:
    at = slot * PITCH + row
    return load(tile, at), load(tile, at + PITCH), load(tile, at + 2 * PITCH)


@inlined
def _with_products(block: _OffDiagonalBlock, left: _Three, right: _Three) -> _OffDiagonalBlock:
    (x, y, z), (p, q, r) = left, right
    return _OffDiagonalBlock(
        xp=multiply_add(x, p, block.xp),
        xq=multiply_add(x, q, block.xq),
        xr=multiply_add(x, r, block.xr),
        yp=multiply_add(y, p, block.yp),
        yq=multiply_add(y, q, block.yq),
        yr=multiply_add(y, r, block.yr),
        zp=multiply_add(z, p, block.zp),
        zq=multiply_add(z, q, block.zq),
        zr=multiply_add(z, r, block.zr),
        padding=block.padding,
    )


@inlined
def _add_block(sums: np.ndarray, at: int, block: _DiagonalBlock | _OffDiagonalBlock) -> None:
    """The pairs are written out, since indexing a tuple by a variable would take its vectors out of the registers."""
    add_compensated(sums, at, add_neighbours(block[0], block[1]))
    add_compensated(sums, at + _PAIR_LENGTH, add_neighbours(block[2], block[3]))
    add_compensated(sums, at + 2 * _PAIR_LENGTH, add_neighbours(block[4], block[5]))
    add_compensated(sums, at + 3 * _PAIR_LENGTH, add_neighbours(block[6], block[7]))
    add_compensated(sums, at + 4 * _PAIR_LENGTH, add_neighbours(block[8], block[9]))


@inlined
def _looks_finite(sums: np.ndarray, slots: int) -> bool:
    """A quick look, at the pairs that hold the columns' squares, so that a spoilt pass can end early."""
    found = zeros()
    for left in range(1, slots, 3):
        for pair in range(0, _PAIRS, 2):
            found = add(found, load(sums, _place(left, left) + pair * _PAIR_LENGTH))
    return total(found) < np.inf


@inlined
def round_sums(sums: np.ndarray, rounded: np.ndarray) -> None:
    """Make one number of each sum, with what was rounded away put back. They keep their order."""
    for pair in range(len(sums) // _PAIR_LENGTH):
        both = add(load(sums, pair * _PAIR_LENGTH), load(sums, pair * _PAIR_LENGTH + WIDTH))
        rounded[2 * pair] = total(without_lanes(both, np.uint64(_ODD_LANES)))
        rounded[2 * pair + 1] = total(without_lanes(both, np.uint64(_ODD_LANES >> 1)))


@inlined
def unpack(rounded: np.ndarray, products: np.ndarray) -> None:
    """Write the rounded sums out as a symmetric matrix, indexed by slot."""
    slots = len(products)
    for left in range(1, slots, 3):
        for right in range(left, slots, 3):
            slot_of_letter = (0, left, left + 1, left + 2, right, right + 1, right + 2)
            factors = _DIAGONAL_FACTORS if right == left else _OFF_DIAGONAL_FACTORS
            first_sum = _place(left, right) // _BLOCK_LENGTH * _SUMS
            for index in range(len(factors)):
                row = slot_of_letter[factors[index, 0]]
                column = slot_of_letter[factors[index, 1]]
                if row < slots and column < slots:  # the last three may be made up with slots of zeros
                    products[row, column] = products[column, row] = rounded[first_sum + index]

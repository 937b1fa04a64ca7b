"""The kernel that sums the products of dense columns in extended precision. Importing this module loads Numba.

It is `extended.gram` for one tile after another, so that the slices never leave the cache. Each column of a tile is cut
into three slices and a remainder, which `parts` holds as (slots, 4, PITCH). The slices' products are exact, and are
added to `sums`, which is (pairs, 3, WIDTH): a sum, what its additions rounded away, and what adding that rounded away.
The pairs are those of the lower triangle, row after row.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..extended import SLICE_BITS, Extended, Numbers, exact_sum, extend, shrinkage, square_root
from ..jit import aligned_zeros, compiled
from .kernels import Tiles
from .lanes import (
    WIDTH,
    Lanes,
    add,
    broadcast,
    inlined,
    load,
    multiply,
    multiply_add,
    product_error,
    store,
    subtract,
    total,
    zeros,
)
from .tile import PITCH, ROWS, Dense, gather

_PARTS, _LEVELS = 4, 3
_ROUNDER = 1.5 * 2.0**SLICE_BITS
_SHRINKAGE = shrinkage(ROWS)


def extended_cross_products(block: Block, shift: np.ndarray, *, exceeds_float64: bool) -> Extended:
    """The weighted products of the dense slots about the shift, for a block whose rows are all kept."""
    slots = block.height
    # The roots of the weights are gathered as one more column, before the others.
    roots = np.broadcast_to(1.0, block.size) if block.weights is None else square_root(extend(block.weights))
    pieces = [roots, *(map(extend, block.pieces) if exceeds_float64 else block.pieces)]
    high = Tiles(Block(size=block.size, predictors=pieces))
    low = Tiles(Block(size=block.size, predictors=list(map(_low_part, pieces))))
    rows, columns = np.tril_indices(slots)
    sums = aligned_zeros(len(rows), _LEVELS, WIDTH)
    _sum_sliced_products(high.dense, low.dense, shift, np.zeros(slots + 1), aligned_zeros(slots * _PARTS * PITCH), sums)

    by_lane = exact_sum(sums[:, 0], sums[:, 1]) + sums[:, 2]
    while (half := by_lane.shape[1] // 2) > 0:
        by_lane = by_lane[:, :half] + by_lane[:, half:]
    products = extend(np.zeros((slots, slots)))
    products[rows, columns] = products[columns, rows] = by_lane[:, 0]
    return products


def _low_part(piece: Numbers) -> np.ndarray:
    return piece.low if isinstance(piece, Extended) else np.broadcast_to(0.0, piece.shape)


@compiled
def _sum_sliced_products(
    high: Dense, low: Dense, shift: np.ndarray, no_shift: np.ndarray, parts: np.ndarray, sums: np.ndarray
) -> None:
    """`high` and `low` are the two halves of the roots and the columns."""
    for start in range(0, high.size, ROWS):
        count = min(ROWS, high.size - start)
        gather(high, no_shift, start=start, step=np.intp(1), count=count)
        gather(low, no_shift, start=start, step=np.intp(1), count=count)
        for slot in range(1, len(shift)):
            _shift_and_weigh(high.tile, low.tile, (slot + 1) * PITCH, shift[slot])
        at = np.intp(0)
        for left in range(len(shift)):
            _cut(high.tile, low.tile, (left + 1) * PITCH, parts, left)
            for right in range(left + 1):
                _add_pair(parts, left, right, sums, at)
                at += _LEVELS * WIDTH


@inlined
def _exact_sum(left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """The sum, and what it rounded away."""
    high = add(left, right)
    right_part = subtract(high, left)
    return high, add(subtract(left, subtract(high, right_part)), subtract(right, right_part))


@inlined
def _shift_and_weigh(highs: np.ndarray, lows: np.ndarray, at: int, shift: float) -> None:
    """(z − shift) √w in place, for the column at `at` in both tiles."""
    for row in range(0, ROWS, WIDTH):
        high, lost = _exact_sum(load(highs, at + row), broadcast(-shift))
        high, low = _exact_sum(high, add(lost, load(lows, at + row)))
        root, root_low = load(highs, PITCH + row), load(lows, PITCH + row)
        product = multiply(high, root)
        rest = multiply_add(high, root_low, multiply_add(low, root, product_error(high, root, product)))
        store(highs, at + row, product)
        store(lows, at + row, rest)


@inlined
def _cut(highs: np.ndarray, lows: np.ndarray, at: int, parts: np.ndarray, slot: int) -> None:
    """As `extended.cut` does, for the column at `at` in both tiles."""
    squares = zeros()
    for row in range(0, ROWS, WIDTH):
        squares = multiply_add(load(highs, at + row), load(highs, at + row), squares)
    first_rounder = math.ldexp(_ROUNDER, math.frexp(math.sqrt(total(squares)))[1])
    for row in range(0, ROWS, WIDTH):
        rest, rounder = load(highs, at + row), first_rounder
        for part in range(_PARTS - 1):
            piece = subtract(add(rest, broadcast(rounder)), broadcast(rounder))
            store(parts, (slot * _PARTS + part) * PITCH + row, piece)
            rest = subtract(rest, piece)
            rounder *= _SHRINKAGE
        store(parts, (slot * _PARTS + _PARTS - 1) * PITCH + row, add(rest, load(lows, at + row)))


class _Parts(NamedTuple):
    first: Lanes
    second: Lanes
    third: Lanes
    remainder: Lanes


@inlined
def _load_parts(parts: np.ndarray, slot: int, row: int) -> _Parts:
    at = slot * _PARTS * PITCH + row
    return _Parts(load(parts, at), load(parts, at + PITCH), load(parts, at + 2 * PITCH), load(parts, at + 3 * PITCH))


@inlined
def _add_pair(parts: np.ndarray, left: int, right: int, sums: np.ndarray, at: int) -> None:
    """Add one tile's products of two slots. `exact_12` is that of the left's first slice and the right's second."""
    exact_11 = exact_12 = exact_21 = exact_13 = exact_22 = exact_31 = zeros()
    small_1 = small_2 = small_3 = small_4 = zeros()
    for row in range(0, ROWS, WIDTH):
        x, y = _load_parts(parts, left, row), _load_parts(parts, right, row)
        exact_11 = multiply_add(x.first, y.first, exact_11)
        exact_12 = multiply_add(x.first, y.second, exact_12)
        exact_21 = multiply_add(x.second, y.first, exact_21)
        exact_13 = multiply_add(x.first, y.third, exact_13)
        exact_22 = multiply_add(x.second, y.second, exact_22)
        exact_31 = multiply_add(x.third, y.first, exact_31)
        # Each part of x, with as much of y as it has not yet met. These are so small that float64 will do.
        after_second = add(y.third, y.remainder)
        after_first = add(y.second, after_second)
        small_1 = multiply_add(x.first, y.remainder, small_1)
        small_2 = multiply_add(x.second, after_second, small_2)
        small_3 = multiply_add(x.third, after_first, small_3)
        small_4 = multiply_add(x.remainder, add(y.first, after_first), small_4)
    # Products of the same unit add up exactly, since a lane has only a few of the tile's rows.
    _add_exactly(sums, at, exact_11)
    _add_exactly(sums, at, add(exact_12, exact_21))
    _add_exactly(sums, at, add(add(exact_13, exact_31), exact_22))
    _add_exactly(sums, at, add(add(small_1, small_2), add(small_3, small_4)))


@inlined
def _add_exactly(sums: np.ndarray, at: int, term: Lanes) -> None:
    high, lost = _exact_sum(load(sums, at), term)
    middle, lost = _exact_sum(load(sums, at + WIDTH), lost)
    store(sums, at, high)
    store(sums, at + WIDTH, middle)
    store(sums, at + 2 * WIDTH, add(load(sums, at + 2 * WIDTH), lost))

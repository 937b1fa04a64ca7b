"""The kernels that sum products in extended precision. Importing this module loads Numba.

That for dense columns is `extended.gram` for one tile after another, so that the slices stay in the cache. A column is
cut into three slices and a remainder, which `parts` holds as (slots, 4, PITCH). The slices' products are exact.

A running sum has three *levels*: the sum, what its additions rounded away, and what adding that rounded away. So `sums`
is (pairs, 3, WIDTH), where the pairs are those of the lower triangle, row after row.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..block import Block, Sparse
from ..extended import SLICE_BITS, Extended, Numbers, exact_sum, extend, rearranged, shrinkage, square_root
from ..jit import aligned_zeros, compiled
from .kernels import Entries, Tiles, plain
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
    read,
    store,
    subroutine,
    subtract,
    total,
    zeros,
)
from .tile import PITCH, ROWS, Dense, gather

_PARTS, _LEVELS = 4, 3
_ROUNDER = 1.5 * 2.0**SLICE_BITS
_SHRINKAGE = shrinkage(ROWS)


class ExtendedTiles:
    """A block whose rows are all kept, with both halves of each dense column. `Tiles` says what `slots` counts."""

    def __init__(self, block: Block, shift: np.ndarray, *, exceeds_float64: bool) -> None:
        # The roots of the weights are gathered as one more column, before the others.
        roots = np.broadcast_to(1.0, block.size) if block.weights is None else square_root(extend(block.weights))
        pieces = [roots, *(map(extend, block.pieces) if exceeds_float64 else block.pieces)]
        self._tiles = [
            Tiles(Block(size=block.size, predictors=each)) for each in (pieces, list(map(_low_part, pieces)))
        ]
        high, low = (tiles.dense for tiles in self._tiles)
        self._halves, self._slots = _Halves(high, low, shift, no_shift=np.zeros(len(shift) + 1)), len(shift)

    def cross_products(self) -> Extended:
        """The weighted products about the shift, as (slots, slots)."""
        rows, columns = np.tril_indices(self._slots)
        sums = aligned_zeros(len(rows), _LEVELS, WIDTH)
        _sum_sliced_products(self._halves, aligned_zeros(self._slots * _PARTS * PITCH), sums)
        by_lane = _joined(sums)
        while (half := by_lane.shape[1] // 2) > 0:
            by_lane = by_lane[:, :half] + by_lane[:, half:]
        products = extend(np.zeros((self._slots, self._slots)))
        products[rows, columns] = products[columns, rows] = by_lane[:, 0]
        return products

    def scatter(self, sparse: Sparse, single: bool) -> tuple[Extended, np.ndarray, Extended]:
        """As `Tiles.scatter`, but the products among the sparse columns are given as flat positions and values."""
        values = extend(sparse.values)
        entries = Entries(starts=plain(sparse.starts), indices=plain(sparse.indices), values=plain(values.high))
        with_dense = aligned_zeros(sparse.width * -(-self._slots // WIDTH), _LEVELS, WIDTH)
        with_sparse = np.zeros((sparse.width, 1 if single else sparse.width, _LEVELS))
        _scatter_exactly(self._halves, entries, plain(values.low), with_dense, with_sparse)
        by_slot = rearranged(lambda part: part.reshape(sparse.width, -1)[:, : self._slots].T, _joined(with_dense))
        pairs = with_sparse.reshape(-1, _LEVELS)
        occurring = np.flatnonzero(pairs[:, 0] + pairs[:, 1])
        return by_slot, occurring, _joined(pairs[occurring])


def _joined(sums: np.ndarray) -> Extended:
    """The three levels of each sum, which lie along the second axis, as one number."""
    return exact_sum(sums[:, 0], sums[:, 1]) + sums[:, 2]


def _low_part(piece: Numbers) -> np.ndarray:
    return piece.low if isinstance(piece, Extended) else np.broadcast_to(0.0, piece.shape)


class _Halves(NamedTuple):
    """The high and the low parts of the roots and the columns, which are gathered with `no_shift`."""

    high: Dense
    low: Dense
    shift: np.ndarray
    no_shift: np.ndarray


@subroutine
def _gather_exactly(halves: _Halves, start: int) -> None:
    """Fill both tiles, in which slot s of the block is at s + 1."""
    count = min(ROWS, halves.high.size - start)
    gather(halves.high, halves.no_shift, start=start, step=np.intp(1), count=count)
    gather(halves.low, halves.no_shift, start=start, step=np.intp(1), count=count)
    for slot in range(1, len(halves.shift)):
        _shift_and_weigh(halves.high.tile, halves.low.tile, (slot + 1) * PITCH, halves.shift[slot])


@compiled
def _sum_sliced_products(halves: _Halves, parts: np.ndarray, sums: np.ndarray) -> None:
    for start in range(0, halves.high.size, ROWS):
        _gather_exactly(halves, start)
        at = np.intp(0)
        for left in range(len(halves.shift)):
            _cut(halves.high.tile, halves.low.tile, (left + 1) * PITCH, parts, left)
            for right in range(left + 1):
                _add_pair(parts, left, right, sums, at)
                at += _LEVELS * WIDTH


@compiled
def _scatter_exactly(
    halves: _Halves, entries: Entries, low_values: np.ndarray, with_dense: np.ndarray, with_sparse: np.ndarray
) -> None:
    """Add each entry's products with its row's dense slots, and with itself and its row's later entries."""
    highs, lows = halves.high.tile, halves.low.tile
    vectors = (len(halves.shift) + WIDTH - 1) // WIDTH
    only_diagonal = with_sparse.shape[1] == 1
    for start in range(0, halves.high.size, ROWS):
        _gather_exactly(halves, start)
        for row in range(min(ROWS, halves.high.size - start)):
            root = highs[PITCH + row], lows[PITCH + row]
            stop = entries.starts[start + row + 1]
            for entry in range(entries.starts[start + row], stop):
                index = np.intp(entries.indices[entry])
                value = _product((entries.values[entry], low_values[entry]), root)
                for vector in range(vectors):
                    at = (1 + vector * WIDTH) * PITCH + row
                    slots = _across_slots(highs, at), _across_slots(lows, at)
                    high, low = _product(slots, (broadcast(value[0]), broadcast(value[1])))
                    _add_exactly(with_dense, (index * vectors + vector) * _LEVELS * WIDTH, high, low)
                for other in range(entry, stop):
                    sums = with_sparse[index, 0 if only_diagonal else entries.indices[other]]
                    term = _product(value, _product((entries.values[other], low_values[other]), root))
                    sums[0], sums[1], sums[2] = _with_term((sums[0], sums[1], sums[2]), term)


@inlined
def _across_slots(tile: np.ndarray, at: int) -> Lanes:
    return read(np.intp(tile.ctypes.data) + tile.itemsize * at, tile.itemsize * PITCH, 0.0)


@inlined
def _product(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
    """Of two extended numbers, each given as its high and low parts."""
    (left_high, left_low), (right_high, right_low) = left, right
    high = multiply(left_high, right_high)
    low = product_error(left_high, right_high, high)
    return high, multiply_add(left_high, right_low, multiply_add(left_low, right_high, low))


@inlined
def _exact_sum(left: Any, right: Any) -> tuple[Any, Any]:
    """The sum, and what it rounded away."""
    high = add(left, right)
    right_part = subtract(high, left)
    return high, add(subtract(left, subtract(high, right_part)), subtract(right, right_part))


@inlined
def _shift_and_weigh(highs: np.ndarray, lows: np.ndarray, at: int, shift: float) -> None:
    """(z − shift) √w in place, for the column at `at` in both tiles."""
    for row in range(0, ROWS, WIDTH):
        high, lost = _exact_sum(load(highs, at + row), broadcast(-shift))
        shifted = _exact_sum(high, add(lost, load(lows, at + row)))
        high, low = _product(shifted, (load(highs, PITCH + row), load(lows, PITCH + row)))
        high, low = _exact_sum(high, low)  # so that the low part, which is never sliced, is as small as can be
        store(highs, at + row, high)
        store(lows, at + row, low)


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
    _add_exactly(sums, at, exact_11, add(add(small_1, small_2), add(small_3, small_4)))
    _add_exactly(sums, at, add(exact_12, exact_21), zeros())
    _add_exactly(sums, at, add(add(exact_13, exact_31), exact_22), zeros())


@inlined
def _add_exactly(sums: np.ndarray, at: int, high: Lanes, low: Lanes) -> None:
    levels = load(sums, at), load(sums, at + WIDTH), load(sums, at + 2 * WIDTH)
    first, second, third = _with_term(levels, (high, low))
    store(sums, at, first)
    store(sums, at + WIDTH, second)
    store(sums, at + 2 * WIDTH, third)


@inlined
def _with_term(levels: tuple[Any, Any, Any], term: tuple[Any, Any]) -> tuple[Any, Any, Any]:
    """The three levels of a sum, after an extended number is added."""
    first, lost = _exact_sum(levels[0], term[0])
    second, lost = _exact_sum(levels[1], lost)
    second, also_lost = _exact_sum(second, term[1])
    return first, second, add(levels[2], add(lost, also_lost))

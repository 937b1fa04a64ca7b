"""Adding a run of rows to a subset's sums of products, a tile of them at a time, in vector registers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..extended import running_roundoff
from ..jit import aligned_zeros, helper
from ..jit.vectors import LANES, dot, multiply, subtract_padded
from ..solvers.batched import Rows

TILE_ROWS = 256


class Tile(NamedTuple):
    """Room for some rows."""

    shifted: np.ndarray  # (columns of [1 X y], rows)
    weighted: np.ndarray  # those times their weights

    @classmethod
    def empty(cls, height: int, has_weights: bool) -> Tile:
        shifted = aligned_zeros(height, TILE_ROWS + LANES)  # so that the columns do not share their places in the cache
        return cls(shifted, aligned_zeros(*shifted.shape) if has_weights else shifted)


def tiled_roundoff(rows: Any) -> Any:
    """The relative error of the sums of so many."""
    return running_roundoff(np.minimum(rows, TILE_ROWS) / LANES + 3)


@helper
def shift_to_mean(rows: Rows, begin: int, count: int, shift: np.ndarray) -> None:
    """Of a few of the subset's own rows, about which its sums cancel little. A constant column becomes exactly 0."""
    for column in range(1, len(shift)):
        values, excess = rows.values[column, begin:], 0.0
        for row in range(1, count):
            excess += values[row] - values[0]
        shift[column] = values[0] + excess / count


@helper
def add_by_tiles(
    rows: Rows,
    begin: int,
    stop: int,
    shift: np.ndarray,
    tile: Tile,
    products: np.ndarray,
    lost: np.ndarray,
    are_empty: bool,
) -> None:
    """`lost` gathers what adding up the tiles rounds away. `are_empty` says that the products are still 0."""
    for start in range(begin, stop, TILE_ROWS):
        vectors, at = _fill(tile, rows, start, min(TILE_ROWS, stop - start), shift), np.uint64(0)
        for i in range(len(shift)):
            for j in range(i, len(shift)):
                term = dot(tile.shifted[np.uint64(i)], tile.weighted[np.uint64(j)], vectors)
                if are_empty and start == begin:
                    products[at] = term
                else:
                    before = products[at]
                    products[at] = after = before + term
                    lost[at] += (before - after) + term
                at += np.uint64(1)


@helper
def _fill(tile: Tile, rows: Rows, start: int, length: int, shift: np.ndarray) -> int:
    """Put some rows in the tile, with zeros up to a whole number of vectors, and return that number."""
    vectors = (length + LANES - 1) // LANES
    for column in range(len(shift)):
        shifted = tile.shifted[column]
        subtract_padded(rows.values[column, start:], shift[column], length, shifted)
        if len(rows.lows):
            for place in range(length):
                shifted[place] += rows.lows[column, start + place]
    if len(rows.weights):
        weights = tile.weighted[0]
        subtract_padded(rows.weights[start:], 0.0, length, weights)
        for column in range(1, len(shift)):
            multiply(tile.shifted[column], weights, vectors, tile.weighted[column])
    return vectors

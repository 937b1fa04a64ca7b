"""The compiled passes over a block's rows. Importing this module loads Numba.

Each gathers the dense columns a tile at a time, and works on that. `tile.py` gives the layout.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..block import Block, Sparse
from ..extended import rounded
from ..jit import compiled
from ..threads import with_help
from .cross_products import SAMPLE_ROWS, choose_shift, new_work
from .lanes import WIDTH, Lanes, add_compensated, broadcast, inlined, load, multiply_add, read, store, weigh, zeros
from .parts import add_parts, new_parts, sum_parts
from .screening import Gaps
from .tile import PITCH, ROWS, TYPE_CODES, Dense, gather, locate_columns, new_tile

_UNWEIGHTED = np.empty(0)
_UNSCREENED = np.empty(0, np.int64)
_FLOAT_BYTES = 8


class CrossProducts(NamedTuple):
    shift: np.ndarray  # (slots,): near the means
    products: np.ndarray  # (slots, slots): weighted, and about the shift
    sample: np.ndarray  # (slots - 1, 32): of each column as it was summed
    lacking: np.ndarray  # (parts, slots): `Gaps.counts` for each part of the rows


class Tiles:
    """A block's dense columns as the kernels see them. `roots` are the square roots of the rows' weights.

    Below, `slots` counts those columns and the column of ones before them.
    """

    def __init__(self, block: Block, roots: np.ndarray | None = None) -> None:
        pieces = map(rounded, block.pieces)
        # The kernels hold only addresses, so the arrays are kept alive here.
        self._arrays = [piece if piece.dtype in TYPE_CODES else piece.astype(float) for piece in pieces]
        columns = locate_columns(self._arrays)
        self._slots = len(columns) + 1
        self.dense = Dense(
            columns=columns, roots=_UNWEIGHTED if roots is None else roots, size=block.size, tile=new_tile(self._slots)
        )

    def cross_products(self, nulls: np.ndarray = _UNSCREENED, shared: bool = False) -> CrossProducts:
        """With `nulls`, which is `Gaps.nulls`, incomplete rows are left out. If `shared`, other threads help."""
        dense, slots = self.dense, self._slots
        gaps, shift = Gaps(nulls=nulls, counts=np.zeros_like(nulls)), np.zeros(slots)
        choose_shift(dense, gaps, shift)
        sample = dense.tile[PITCH : slots * PITCH].reshape(-1, PITCH)[:, :SAMPLE_ROWS:2].copy()
        parts, work = new_parts(dense, gaps, shared), new_work(slots - 1)

        def assist() -> None:
            own = self.dense._replace(tile=new_tile(slots))  # and `self` keeps the columns alive
            sum_parts(own, nulls, shift, parts, new_work(slots - 1), False)

        with_help(lambda: sum_parts(dense, nulls, shift, parts, work, True), assist, most=len(parts.sums) - 1)
        products = np.empty((slots, slots))
        add_parts(parts.sums, work.sums, products)
        return CrossProducts(shift=shift, products=products, sample=sample, lacking=parts.counts)

    def scatter(self, shift: np.ndarray, sparse: Sparse, single: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sparse columns' weighted products with the shifted dense ones, and with each other.

        The first is (slots, width). The second is the upper triangle of (width, width); or if `single`, which says that
        no row has two entries, just its diagonal, as (width, 1).
        """
        entries = Entries(
            starts=plain(sparse.starts), indices=plain(sparse.indices), values=plain(rounded(sparse.values))
        )
        vectors = (self._slots + WIDTH - 1) // WIDTH
        # Each axis of length 2 holds a sum, and then what its additions rounded away.
        with_dense = np.zeros((sparse.width, vectors, 2, WIDTH))
        with_sparse = np.zeros((sparse.width, 1 if single else sparse.width, 2))
        _scatter(self.dense, shift, entries, with_dense.ravel(), with_sparse)
        by_slot = (with_dense[:, :, 0] + with_dense[:, :, 1]).reshape(sparse.width, -1)
        return by_slot[:, : self._slots].T, with_sparse[..., 0] + with_sparse[..., 1]

    def project(self, shift: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shifted row times the matrix's first column, and the sum of squares of its products with the others.

        The matrix is indexed by slot. If it has only one column, the second result is empty.
        """
        size = self.dense.size
        padded = size + ROWS  # the kernel writes whole tiles
        products = np.empty(padded)
        squares = np.empty(padded if matrix.shape[1] > 1 else 0)
        _project(self.dense, shift, matrix.T.copy(), products, squares)
        return products[:size], squares[:size]


def plain(array: np.ndarray) -> np.ndarray:
    """Contiguous and writable, since Numba would compile the kernel again for any other kind of array."""
    return np.require(array, requirements=["C", "W"])


class Entries(NamedTuple):
    """Compressed sparse rows: row r has the entries from `starts[r]` up to `starts[r + 1]`."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@compiled
def _scatter(
    dense: Dense, shift: np.ndarray, entries: Entries, with_dense: np.ndarray, with_sparse: np.ndarray
) -> None:
    """Add each entry's products with its row's dense slots, and with itself and its row's later entries."""
    tile = dense.tile
    tile_address = np.intp(tile.ctypes.data)
    padded_slots = (len(shift) + WIDTH - 1) // WIDTH * WIDTH
    only_diagonal = with_sparse.shape[1] == 1
    for start in range(0, dense.size, ROWS):
        count = min(ROWS, dense.size - start)
        gather(dense, shift, start=start, step=np.intp(1), count=count)
        for row in range(count):
            root = tile[row]
            if root == 0:
                continue
            stop = entries.starts[start + row + 1]
            for entry in range(entries.starts[start + row], stop):
                index = np.intp(entries.indices[entry])
                value = entries.values[entry] * root
                for slot in range(0, padded_slots, WIDTH):
                    # Here the lanes run across the slots of one row.
                    address = tile_address + _FLOAT_BYTES * (slot * PITCH + row)
                    slot_values = read(address, _FLOAT_BYTES * PITCH, 0.0)
                    add_compensated(with_dense, 2 * (index * padded_slots + slot), weigh(slot_values, broadcast(value)))
                for other in range(entry, stop):
                    column = 0 if only_diagonal else entries.indices[other]
                    product = value * entries.values[other] * root
                    before = with_sparse[index, column, 0]
                    after = before + product
                    with_sparse[index, column, 0] = after
                    with_sparse[index, column, 1] += (before - after) + product


class _Strip(NamedTuple):
    """A value for each of `4 * WIDTH` consecutive rows. Four independent sums keep the processor's adders busy."""

    first: Lanes
    second: Lanes
    third: Lanes
    fourth: Lanes


@compiled
def _project(dense: Dense, shift: np.ndarray, vectors: np.ndarray, products: np.ndarray, squares: np.ndarray) -> None:
    """For each shifted row z, `products` gets z . vectors[0], and `squares` the sum of (z . v)² over the other v."""
    zero = _Strip(zeros(), zeros(), zeros(), zeros())
    for start in range(0, dense.size, ROWS):
        gather(dense, shift, start=start, step=np.intp(1), count=min(ROWS, dense.size - start))
        for row in range(0, ROWS, 4 * WIDTH):
            sum_of_squares = zero
            for vector in range(len(vectors)):
                product = zero
                for slot in range(len(dense.columns) + 1):
                    # A triangular factor is half zeros. The first vector skips none, so that a NaN shows.
                    if vector == 0 or vectors[vector, slot] != 0:
                        factor = broadcast(vectors[vector, slot])
                        values = _load_strip(dense.tile, slot * PITCH + row)
                        product = _multiply_add_strips(_Strip(factor, factor, factor, factor), values, product)
                if vector == 0:
                    _store_strip(products, start + row, product)
                else:
                    sum_of_squares = _multiply_add_strips(product, product, sum_of_squares)
            if len(vectors) > 1:
                _store_strip(squares, start + row, sum_of_squares)


@inlined
def _load_strip(array: np.ndarray, at: int) -> _Strip:
    return _Strip(load(array, at), load(array, at + WIDTH), load(array, at + 2 * WIDTH), load(array, at + 3 * WIDTH))


@inlined
def _store_strip(array: np.ndarray, at: int, strip: _Strip) -> None:
    store(array, at, strip.first)
    store(array, at + WIDTH, strip.second)
    store(array, at + 2 * WIDTH, strip.third)
    store(array, at + 3 * WIDTH, strip.fourth)


@inlined
def _multiply_add_strips(left: _Strip, right: _Strip, addend: _Strip) -> _Strip:
    return _Strip(
        multiply_add(left.first, right.first, addend.first),
        multiply_add(left.second, right.second, addend.second),
        multiply_add(left.third, right.third, addend.third),
        multiply_add(left.fourth, right.fourth, addend.fourth),
    )

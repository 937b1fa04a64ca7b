"""The compiled loops over rows. Importing this module loads Numba.

Each loop gathers some rows of every column into a tile that fits the cache, shifted and weighted, and works on that.
A column is an address, a stride and a type, so one compiled loop serves every layout without a copy of the input.
"""

from functools import partial
from typing import Any

import numpy as np

from ..block import Block
from ..extended import rounded
from ..jit import compiled
from .lanes import (
    WIDTH,
    add,
    broadcast,
    halve,
    load,
    multiply_add,
    prefetch,
    read,
    store,
    subtract,
    total,
    weigh,
    zeros,
)

_ROWS = 256
_PITCH = _ROWS + 8  # not a power of two, or the tile's rows would compete for the same cache sets
_SAMPLE = 64
_BLOCK = 10 * WIDTH  # ten sums, two to a vector, each vector followed by what its additions lost
_TYPES = {np.dtype(name): code for code, name in enumerate(["float64", "float32", "int64", "int32"])}
_UNWEIGHTED = np.empty(0)

_inner = partial(compiled, no_cpython_wrapper=True)


@_inner
def _copy(tile: Any, at: int, count: int, address: int, stride: int, size: int, example: Any, shift: float) -> None:
    origin = broadcast(shift)
    whole = count - count % WIDTH
    if stride == size:
        for row in range(0, whole, WIDTH):
            store(tile, at + row, subtract(read(address + row * size, None, example), origin))
    else:
        for row in range(0, whole, WIDTH):
            store(tile, at + row, subtract(read(address + row * stride, stride, example), origin))
    for row in range(whole, count):
        store(tile, at + row, subtract(read(address + row * stride, 0, example), origin))


@_inner
def _gather(tile: Any, columns: Any, shift: Any, roots: Any, start: int, step: int, count: int) -> None:
    """Fill the tile with `count` rows, `step` apart. Its first row is the roots of the weights, and 0 past the end."""
    weighted = len(roots) > 0 or count < _ROWS
    if len(roots) and step == 1 and count == _ROWS:
        for row in range(0, _ROWS, WIDTH):
            store(tile, row, load(roots, start + row))
    elif weighted or start == 0:
        for row in range(_ROWS):
            tile[row] = 0.0 if row >= count else roots[start + row * step] if len(roots) else 1.0
    # Rows that lie a power of two apart crowd into a few cache sets, so they are taken a few at a time.
    run = 32 if columns[0, 1] % 256 == 0 else _ROWS
    for first in range(0, count, run):
        length = min(run, count - first)
        for column in range(len(columns)):
            at, kind, origin = (column + 1) * _PITCH + first, columns[column, 2], shift[column + 1]
            address, stride = (
                columns[column, 0] + (start + first * step) * columns[column, 1],
                step * columns[column, 1],
            )
            if kind == 0:
                _copy(tile, at, length, address, stride, np.intp(8), np.float64(0), origin)
            elif kind == 1:
                _copy(tile, at, length, address, stride, np.intp(4), np.float32(0), origin)
            elif kind == 2:
                _copy(tile, at, length, address, stride, np.intp(8), np.int64(0), origin)
            else:
                _copy(tile, at, length, address, stride, np.intp(4), np.int32(0), origin)
    for at in range(_PITCH, (len(columns) + 1) * _PITCH if weighted else 0, _PITCH):
        for row in range(0, _ROWS, WIDTH):
            store(tile, at + row, weigh(load(tile, at + row), load(tile, row)))


@partial(_inner, forceinline=True)
def _ahead(columns: Any, column: int, start: int) -> tuple[int, int]:
    """Where a column's next tile starts, and the bytes in a vector of its rows."""
    column = min(column, len(columns) - 1)
    return columns[column, 0] + (start + _ROWS) * columns[column, 1], WIDTH * columns[column, 1]


@partial(_inner, forceinline=True)
def _deposit(sums: Any, at: int, term: Any) -> None:
    """Add to a vector of sums, and keep what the addition rounds away in the next vector (Kahan)."""
    before = load(sums, at)
    after = add(before, term)
    store(sums, at, after)
    store(sums, at + WIDTH, add(load(sums, at + WIDTH), add(subtract(before, after), term)))


@compiled
def _fold(tile: Any, columns: Any, roots: Any, size: int, shift: Any, sums: Any, products: Any) -> None:
    """Choose `shift`, then sum the upper triangle of products in 3 x 3 blocks, which fit the vector registers.

    The tile is left holding rows from throughout the block.
    """
    height, first = len(products), len(products) * 0  # not a literal, for which Numba would compile the helpers again
    count = min(size, _SAMPLE)
    _gather(tile, columns, shift, roots, first, size // count, count)
    mass = 0.0
    for slot in range(len(shift)):
        moment = zeros()
        for row in range(0, _SAMPLE, WIDTH):
            moment = multiply_add(load(tile, row), load(tile, slot * _PITCH + row), moment)
        if slot == 0:
            mass = total(moment)
        elif mass > 0:
            shift[slot] = total(moment) / mass
    # The next tile is fetched while this one is summed. A row-major matrix is one stretch of memory, which the blocks
    # share out. Otherwise each block on the diagonal fetches its own three columns.
    stride = columns[0, 1]
    row_major = len(columns) > 2 and 0 < columns[1, 0] - columns[0, 0] < stride
    pace = min(WIDTH * stride // ((height // 3) * (height // 3 + 1) // 2) + 1, 128) if row_major else 0
    for start in range(0, size, _ROWS):
        _gather(tile, columns, shift, roots, start, first + 1, min(_ROWS, size - start))
        at, ahead = first, _ahead(columns, first, start)[0]
        for i in range(1, height, 3):
            left = i * _PITCH
            one, one_step = _ahead(columns, len(columns) if row_major else i - 1, start)
            two, two_step = _ahead(columns, i, start) if not row_major else (ahead, pace)
            three, three_step = _ahead(columns, i + 1, start) if not row_major else (ahead + pace // 2, pace)
            ahead += pace * (_ROWS // WIDTH)
            a = b = c = d = e = f = g = h = k = m = zeros()
            for row in range(0, _ROWS, WIDTH):  # the three products that symmetry saves make room for the columns' sums
                prefetch(one), prefetch(two), prefetch(three)
                one, two, three = one + one_step, two + two_step, three + three_step
                x, y, z = load(tile, left + row), load(tile, left + _PITCH + row), load(tile, left + 2 * _PITCH + row)
                w = load(tile, row)
                a, b, c = multiply_add(x, x, a), multiply_add(w, x, b), multiply_add(w, y, c)
                d, e, f = multiply_add(x, y, d), multiply_add(y, y, e), multiply_add(w, z, f)
                g, h, k = multiply_add(x, z, g), multiply_add(y, z, h), multiply_add(z, z, k)
                m = multiply_add(w, w, m)
            at = _deposit_block(sums, at, a, b, c, d, e, f, g, h, k, m)
            for right in range(left + 3 * _PITCH, height * _PITCH, 3 * _PITCH):
                a = b = c = d = e = f = g = h = k = zeros()
                for row in range(0, _ROWS, WIDTH):
                    prefetch(ahead)
                    ahead += pace
                    x, y, z = (
                        load(tile, left + row),
                        load(tile, left + _PITCH + row),
                        load(tile, left + 2 * _PITCH + row),
                    )
                    w = load(tile, right + row)
                    a, b, c = multiply_add(x, w, a), multiply_add(y, w, b), multiply_add(z, w, c)
                    w = load(tile, right + _PITCH + row)
                    d, e, f = multiply_add(x, w, d), multiply_add(y, w, e), multiply_add(z, w, f)
                    w = load(tile, right + 2 * _PITCH + row)
                    g, h, k = multiply_add(x, w, g), multiply_add(y, w, h), multiply_add(z, w, k)
                at = _deposit_block(sums, at, a, b, c, d, e, f, g, h, k, k)
        if not total(load(sums, first)) + total(load(sums, at - _BLOCK)) < np.inf:
            break  # a NaN has shown itself, and the caller will screen the rows
    _gather(tile, columns, shift, roots, first, size // count, count)
    at = first
    for i in range(1, height, 3):
        for j in range(i, height, 3):
            for place in range(10 if j == 1 else 9):
                value = 0.0
                for lane in range(at + place // 2 * 2 * WIDTH + place % 2, at + (place // 2 * 2 + 1) * WIDTH, 2):
                    value += sums[lane] + sums[lane + WIDTH]
                row, column = i + place % 3, j + place // 3
                if place == 9 or row > column:
                    row, column = first, first if place == 9 else row + column - i - 1
                products[row, column] = products[column, row] = value
            at += _BLOCK


@partial(_inner, forceinline=True)
def _deposit_block(
    sums: Any, at: int, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, k: Any, m: Any
) -> int:
    _deposit(sums, at, halve(a, b))
    _deposit(sums, at + 2 * WIDTH, halve(c, d))
    _deposit(sums, at + 4 * WIDTH, halve(e, f))
    _deposit(sums, at + 6 * WIDTH, halve(g, h))
    _deposit(sums, at + 8 * WIDTH, halve(k, m))
    return at + _BLOCK


@compiled
def _scatter(tile: Any, columns: Any, roots: Any, size: int, shift: Any, sparse: Any, sums: Any, pairs: Any) -> None:
    """Sum each sparse column's products with the tile into `sums`, and with the later sparse columns into `pairs`."""
    starts, indices, values = sparse
    padded = -(-len(shift) // WIDTH) * WIDTH
    base, diagonal = np.intp(tile.ctypes.data), pairs.shape[1] == 1
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        _gather(tile, columns, shift, roots, start, np.intp(1), count)
        for row in range(count):
            root, stop = tile[row], starts[start + row + 1]
            if root == 0:
                continue
            for entry in range(starts[start + row], stop):
                index, value = np.intp(indices[entry]), values[entry] * root
                for slot in range(0, padded, WIDTH):
                    term = weigh(read(base + 8 * (slot * _PITCH + row), 8 * _PITCH, 0.0), broadcast(value))
                    _deposit(sums, 2 * (index * padded + slot), term)
                for other in range(entry, stop):
                    column = 0 if diagonal else indices[other]
                    product, earlier = value * values[other] * root, pairs[index, column, 0]
                    pairs[index, column, 0] = later = earlier + product
                    pairs[index, column, 1] += (earlier - later) + product


@compiled
def _project(tile: Any, columns: Any, roots: Any, size: int, shift: Any, matrix: Any, line: Any, squares: Any) -> None:
    """Multiply the rows by `matrix`: its first row gives `line`, and the others add their squares to `squares`."""
    for start in range(0, size, _ROWS):
        _gather(tile, columns, shift, roots, start, np.intp(1), min(_ROWS, size - start))
        for row in range(0, _ROWS, 4 * WIDTH):
            p = q = r = s = zeros()
            for vector in range(len(matrix)):
                a = b = c = d = zeros()
                for slot in range(len(columns) + 1):
                    if vector == 0 or matrix[vector, slot] != 0:
                        factor, at = broadcast(matrix[vector, slot]), slot * _PITCH + row
                        a, b = multiply_add(factor, load(tile, at), a), multiply_add(factor, load(tile, at + WIDTH), b)
                        c = multiply_add(factor, load(tile, at + 2 * WIDTH), c)
                        d = multiply_add(factor, load(tile, at + 3 * WIDTH), d)
                if vector == 0:
                    _store_four(line, start + row, a, b, c, d)
                else:
                    p, q, r, s = (
                        multiply_add(a, a, p),
                        multiply_add(b, b, q),
                        multiply_add(c, c, r),
                        multiply_add(d, d, s),
                    )
            if len(matrix) > 1:
                _store_four(squares, start + row, p, q, r, s)


@partial(_inner, forceinline=True)
def _store_four(array: Any, at: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(array, at, a)
    store(array, at + WIDTH, b)
    store(array, at + 2 * WIDTH, c)
    store(array, at + 3 * WIDTH, d)


class Tiles:
    """A block's dense columns as the kernels see them. It keeps alive the arrays whose addresses it holds."""

    def __init__(self, block: Block, roots: np.ndarray | None = None) -> None:
        pieces = map(rounded, block.pieces)
        self._arrays = [piece if piece.dtype in _TYPES else piece.astype(float) for piece in pieces]
        columns: list[int] = []
        for array in self._arrays:
            address, kind, strides = array.ctypes.data, _TYPES[array.dtype], array.strides
            for column in range(array.shape[1] if array.ndim == 2 else 1):
                columns += (address + column * strides[-1], strides[0], kind)
        self._height = len(columns) // 3 + 1
        tile = np.zeros((self._height + 8) * _PITCH)
        aligned = tile[-tile.ctypes.data % 64 // 8 :]
        self._common = aligned, np.array(columns).reshape(-1, 3), _UNWEIGHTED if roots is None else roots, block.size

    def fold(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A shift near the means, the weighted products about it, and a sample of each column as it was summed."""
        blocks = -(-(self._height - 1) // 3)
        shift, products = np.zeros(self._height), np.empty((3 * blocks + 1, 3 * blocks + 1))
        _fold(*self._common, shift, np.zeros(blocks * (blocks + 1) // 2 * _BLOCK), products)
        sample = self._common[0][_PITCH : self._height * _PITCH].reshape(-1, _PITCH)[:, :_SAMPLE:2]
        return shift, products[: self._height, : self._height], sample

    def scatter(self, shift: np.ndarray, sparse: Any, single: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sparse columns' products with the dense ones, and with each other: just the diagonal if `single`."""
        sums = np.zeros((sparse.width, -(-self._height // WIDTH), 2, WIDTH))
        pairs = np.zeros((sparse.width, 1 if single else sparse.width, 2))
        entries = tuple(np.require(rounded(part), requirements=["C", "W"]) for part in sparse[:3])
        _scatter(*self._common, shift, entries, sums.ravel(), pairs)
        mixed = (sums[:, :, 0] + sums[:, :, 1]).reshape(sparse.width, -1)
        return mixed[:, : self._height].T, pairs[..., 0] + pairs[..., 1]

    def project(self, shift: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row times the matrix's first column, and the sum of squares of its products with the others."""
        size = self._common[3]
        line, squares = np.empty(size + _ROWS), np.empty(size + _ROWS if matrix.shape[1] > 1 else 0)
        _project(*self._common, shift, matrix.T.copy(), line, squares)
        return line[:size], squares[:size]

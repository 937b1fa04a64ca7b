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
from .lanes import WIDTH, add, broadcast, load, multiply_add, prefetch, read, store, subtract, total, weigh, zeros

_ROWS = 256
_PITCH = _ROWS + 8  # not a power of two, or the tile's rows would compete for the same cache sets
_SAMPLE = 64
_TYPES = {np.dtype(name): code for code, name in enumerate(["float64", "float32", "int64", "int32"])}
_UNWEIGHTED = np.empty(0)

_kernel = partial(compiled, _nrt=False)
_inner = partial(compiled, _nrt=False, no_cpython_wrapper=True)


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
    if weighted or start == 0:
        for row in range(_ROWS):
            tile[row] = 0.0 if row >= count else roots[start + row * step] if len(roots) else 1.0
    for column in range(len(columns)):
        at, kind, origin = (column + 1) * _PITCH, columns[column, 2], shift[column + 1]
        address, stride = columns[column, 0] + start * columns[column, 1], step * columns[column, 1]
        if kind == 0:
            _copy(tile, at, count, address, stride, np.intp(8), np.float64(0), origin)
        elif kind == 1:
            _copy(tile, at, count, address, stride, np.intp(4), np.float32(0), origin)
        elif kind == 2:
            _copy(tile, at, count, address, stride, np.intp(8), np.int64(0), origin)
        else:
            _copy(tile, at, count, address, stride, np.intp(4), np.int32(0), origin)
        if weighted:
            for row in range(0, _ROWS, WIDTH):
                store(tile, at + row, weigh(load(tile, at + row), load(tile, row)))


@_inner
def _ahead(columns: Any, start: int, turn: int, turns: int) -> tuple[int, int]:
    """Where one of a tile's `turns` inner loops starts to prefetch the next tile, and its step, in bytes."""
    stride = columns[0, 1]
    if len(columns) > 2 and stride > 8 and 0 < columns[1, 0] - columns[0, 0] < stride:  # a row-major matrix
        step = min(WIDTH * stride // turns + 1, 128)
        return columns[0, 0] + (start + _ROWS) * stride + turn * step * (_ROWS // WIDTH), step
    column = min(turn, len(columns) - 1)
    return columns[column, 0] + (start + _ROWS) * columns[column, 1], WIDTH * columns[column, 1]


@partial(_inner, forceinline=True)
def _deposit(sums: Any, row: int, column: int, lanes: Any) -> None:
    """Add to a sum, and keep what the addition rounds away (Kahan)."""
    term, before = total(lanes), sums[row, column, 0]
    sums[row, column, 0] = after = before + term
    sums[row, column, 1] += (before - after) + term


@_kernel
def _fold(tile: Any, columns: Any, roots: Any, size: int, shift: Any, sums: Any) -> None:
    """Choose `shift`, then sum the upper triangle of products in 3 x 3 blocks, which fit the vector registers."""
    height, first = len(sums), np.intp(0)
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
    turns = (height // 3) * (height // 3 + 1) // 2
    for start in range(0, size, _ROWS):
        _gather(tile, columns, shift, roots, start, first + 1, min(_ROWS, size - start))
        if len(roots):
            a = zeros()
            for row in range(0, _ROWS, WIDTH):
                a = multiply_add(load(tile, row), load(tile, row), a)
            _deposit(sums, first, first, a)
        turn = first
        for i in range(1, height, 3):
            left = i * _PITCH
            for j in range(i, height, 3):
                ahead, step = _ahead(columns, start, turn, turns)
                turn += 1
                right = j * _PITCH
                a = b = c = d = e = f = g = h = k = zeros()
                if i == j:  # the three products that symmetry saves make room for the columns' sums
                    for row in range(0, _ROWS, WIDTH):
                        prefetch(ahead + row // WIDTH * step)
                        at = left + row
                        w, x, y, z = (
                            load(tile, row),
                            load(tile, at),
                            load(tile, at + _PITCH),
                            load(tile, at + 2 * _PITCH),
                        )
                        a, b, c = multiply_add(x, x, a), multiply_add(w, x, b), multiply_add(w, y, c)
                        d, e, f = multiply_add(x, y, d), multiply_add(y, y, e), multiply_add(w, z, f)
                        g, h, k = multiply_add(x, z, g), multiply_add(y, z, h), multiply_add(z, z, k)
                    _deposit(sums, first, i, b)
                    _deposit(sums, first, i + 1, c)
                    _deposit(sums, first, i + 2, f)
                else:
                    for row in range(0, _ROWS, WIDTH):
                        prefetch(ahead + row // WIDTH * step)
                        at = left + row
                        x, y, z = load(tile, at), load(tile, at + _PITCH), load(tile, at + 2 * _PITCH)
                        w = load(tile, right + row)
                        a, b, c = multiply_add(x, w, a), multiply_add(y, w, b), multiply_add(z, w, c)
                        w = load(tile, right + _PITCH + row)
                        d, e, f = multiply_add(x, w, d), multiply_add(y, w, e), multiply_add(z, w, f)
                        w = load(tile, right + 2 * _PITCH + row)
                        g, h, k = multiply_add(x, w, g), multiply_add(y, w, h), multiply_add(z, w, k)
                    _deposit(sums, i + 1, j, b)
                    _deposit(sums, i + 2, j, c)
                    _deposit(sums, i + 2, j + 1, f)
                _deposit(sums, i, j, a)
                _deposit(sums, i, j + 1, d)
                _deposit(sums, i + 1, j + 1, e)
                _deposit(sums, i, j + 2, g)
                _deposit(sums, i + 1, j + 2, h)
                _deposit(sums, i + 2, j + 2, k)
        if not sums[0, len(shift) - 1, 0] + sums[1, len(shift) - 1, 0] < np.inf:
            return  # a NaN has shown itself, and the caller will screen the rows


@_kernel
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
                    at = 2 * (index * padded + slot)
                    term = multiply_add(
                        broadcast(value), read(base + 8 * (slot * _PITCH + row), 8 * _PITCH, 0.0), zeros()
                    )
                    before = load(sums, at)
                    after = add(before, term)
                    store(sums, at, after)
                    store(sums, at + WIDTH, add(load(sums, at + WIDTH), add(subtract(before, after), term)))
                for other in range(entry, stop):
                    column = 0 if diagonal else indices[other]
                    product, earlier = value * values[other] * root, pairs[index, column, 0]
                    pairs[index, column, 0] = later = earlier + product
                    pairs[index, column, 1] += (earlier - later) + product


@_kernel
def _project(tile: Any, columns: Any, roots: Any, size: int, shift: Any, matrix: Any, line: Any, squares: Any) -> None:
    """Multiply the rows by `matrix`: its first row gives `line`, and the others add their squares to `squares`."""
    for start in range(0, size, _ROWS):
        _gather(tile, columns, shift, roots, start, np.intp(1), min(_ROWS, size - start))
        ahead, step = _ahead(columns, start, np.intp(0), np.intp(1))
        for row in range(0, _ROWS, 4 * WIDTH):
            p = q = r = s = zeros()
            for vector in range(len(matrix)):
                a = b = c = d = zeros()
                for slot in range(len(columns) + 1):
                    if vector == 0 or matrix[vector, slot] != 0:
                        prefetch(ahead)
                        ahead += WIDTH * 8 if step > WIDTH * 8 and vector == 0 else 0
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

    def fold(self) -> tuple[np.ndarray, np.ndarray]:
        """A shift near the means, and the weighted products about it."""
        height, padded = self._height, 1 + -(-(self._height - 1) // 3) * 3
        shift, sums = np.zeros(height), np.zeros((padded, padded, 2))
        _fold(*self._common, shift, sums)
        if not len(self._common[2]):
            sums[0, 0, 0] = self._common[3]
        upper = sums[:height, :height, 0] + sums[:height, :height, 1]
        products = upper + upper.T
        products.flat[:: height + 1] = upper.diagonal()
        return shift, products

    def scatter(self, shift: np.ndarray, sparse: Any, single: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sparse columns' products with the dense ones, and with each other: just the diagonal if `single`."""
        sums = np.zeros((sparse.width, -(-self._height // WIDTH), 2, WIDTH))
        pairs = np.zeros((sparse.width, 1 if single else sparse.width, 2))
        entries = tuple(np.require(rounded(part), requirements="CW") for part in sparse[:3])
        _scatter(*self._common, shift, entries, sums.ravel(), pairs)
        mixed = (sums[:, :, 0] + sums[:, :, 1]).reshape(sparse.width, -1)
        return mixed[:, : self._height].T, pairs[..., 0] + pairs[..., 1]

    def project(self, shift: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row times the matrix's first column, and the sum of squares of its products with the others."""
        size = self._common[3]
        line, squares = np.empty(size + _ROWS), np.empty(size + _ROWS if matrix.shape[1] > 1 else 0)
        _project(*self._common, shift, matrix.T.copy(), line, squares)
        return line[:size], squares[:size]

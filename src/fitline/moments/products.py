"""A block's rows times coefficients: fitted values, residuals and leverages are all made from these.

Below, z is a row less the shift. A block without responses is treated as if their slots held 0.
"""

import numpy as np

from ..block import Block
from ..extended import Extended, Numbers, extend, like, rearranged, rounded
from ..jit import Loop, can_compile
from ..threads.products import matrix_product, share_out
from .summing import worth_expanding

_RUN_VALUES = 2**16  # a copy of this many values stays in the cache
_WIDEST_KERNEL = 40  # a triangular factor with more columns than this is quicker through BLAS
_NARROWEST_PANEL = 48  # BLAS slows with fewer columns
_NARROWEST_ROWS = 4  # it takes several times as long as the kernel over shorter rows than this


def times(block: Block, shift: np.ndarray, matrix: Numbers) -> Numbers:
    """z'M for each row, where M is a vector or matrix indexed by slot. It is in the precision of M."""
    height = block.height
    product = _dense_times(block, shift[:height], matrix[:height])
    if block.sparse:
        product = product + _sparse_times(block, matrix[len(shift) :])
    return product


def times_and_squares(
    block: Block, shift: np.ndarray, vector: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """z'v and |z'M|² for each row of a block that has no sparse columns."""
    if block.compiled and block.pieces and len(shift) <= _WIDEST_KERNEL and can_compile():
        from .kernels import Tiles

        return Tiles(block).project(shift, np.column_stack([vector, matrix]))
    height = block.height
    panels = _triangular_panels(matrix[:height])

    def multiply(run: Block) -> np.ndarray:
        columns, found = run.stacked(less=shift), np.zeros((2, run.size))
        found[0] = vector[:height] @ columns
        for panel in panels:
            product = panel @ columns[: panel.shape[1]]
            found[1] += np.einsum("ij,ij->j", product, product)
        return found

    runs = block.runs(max(_RUN_VALUES // height, 512))
    products, squares = np.hstack(share_out(multiply, runs, multiplications=block.size * matrix.size))
    return products, squares


def _triangular_panels(matrix: np.ndarray) -> list[np.ndarray]:
    """Its columns, some at a time and transposed, without the zeros that end them. A triangle is half zeros."""
    width = max(matrix.shape[1] // 8, _NARROWEST_PANEL)
    panels = (matrix[:, start : start + width] for start in range(0, matrix.shape[1], width))
    return [panel[: np.flatnonzero(panel.any(axis=1)).max(initial=0) + 1].T for panel in panels]


def quadratic(block: Block, shift: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """z'Mz for each row, where M is symmetric. With d and s for z's dense and sparse parts, it is the sum of

    (d'M_dd + 2 s'M_sd) d   and   s'M_ss s,

    and the second looks up M's entries, so that a category is never expanded.
    """
    height, dense = block.height, len(shift)
    left = np.concatenate([matrix[:dense, :height], 2 * matrix[dense:, :height]])
    forms = np.einsum("ij,ji->i", times(block, shift, left), block.stacked(less=shift))
    if block.sparse:
        starts, indices, values, _ = block.sparse
        steps = float(np.square(np.diff(starts)).sum())
        _add_sparse_forms(steps, forms, starts, indices, rounded(values), matrix[dense:, dense:])
    return forms


def _dense_times(block: Block, shift: np.ndarray, matrix: Numbers) -> Numbers:
    precise, pieces = isinstance(matrix, Extended), block.pieces
    if pieces and matrix.ndim == 1 and not precise:
        if len(pieces) == 1 and suits_blas(pieces[0], shift, matrix):
            return matrix_product(pieces[0], matrix[1:], plus=matrix[0])
        if block.compiled and can_compile():
            from .kernels import Tiles

            return Tiles(block).project(shift, matrix[:, None])[0]

    def multiply(run: Block) -> Numbers:
        return (run.stacked(precise).T - shift) @ matrix

    runs = block.runs(max(_RUN_VALUES // len(shift), 256))
    parts = share_out(multiply, runs, multiplications=block.size * rounded(matrix).size)
    return parts[0] if len(parts) == 1 else rearranged(lambda *each: np.concatenate(each), *parts)


def suits_blas(piece: Numbers, shift: np.ndarray, vector: np.ndarray) -> bool:
    """Whether BLAS can take the piece as it is. It may skip a column whose coefficient is 0, and so miss a NaN."""
    if type(piece) is not np.ndarray or piece.ndim != 2 or piece.dtype != float:
        return False
    if not (piece.flags.forc or min(piece.strides) == piece.itemsize):  # some rows or columns of a matrix will do
        return False
    if piece.strides[1] == piece.itemsize and piece.shape[1] < _NARROWEST_ROWS and len(piece) > _RUN_VALUES:
        return False
    return not np.count_nonzero(shift) and np.count_nonzero(vector[1:]) == piece.shape[1]


def _sparse_times(block: Block, matrix: Numbers) -> Numbers:
    assert block.sparse
    starts, indices, values, _ = block.sparse
    precise, lengths = isinstance(matrix, Extended), np.diff(starts)
    longest = int(lengths.max(initial=0))
    equal_lengths = len(indices) == longest * block.size
    lookup_is_quicker = equal_lengths and (matrix.ndim == 1 or worth_expanding(block))
    if not precise and not lookup_is_quicker:
        return block.sparse.matrix() @ matrix

    # Add in every row's first entry, then every row's second, and so on.
    values = extend(values) if precise else rounded(values)
    product = like(matrix, np.zeros((block.size, *matrix.shape[1:])))
    rows: slice | np.ndarray
    entries: slice | np.ndarray
    for place in range(longest):
        if equal_lengths:
            rows, entries = slice(None), slice(place, None, longest)
        else:
            rows = np.flatnonzero(lengths > place)
            entries = starts[rows] + place
        product[rows] = product[rows] + (matrix[indices[entries]].T * values[entries]).T
    return product


@Loop
def _add_sparse_forms(
    forms: np.ndarray, starts: np.ndarray, indices: np.ndarray, values: np.ndarray, matrix: np.ndarray
) -> None:
    for row in range(len(forms)):
        for first in range(starts[row], starts[row + 1]):
            for second in range(starts[row], starts[row + 1]):
                forms[row] += values[first] * values[second] * matrix[indices[first], indices[second]]

"""A block's rows times coefficients: fitted values, residuals and leverages are all made from these."""

from typing import Any

import numpy as np

from ..block import Block, Sparse
from ..extended import Extended, Numbers, extend, like, rearranged, rounded
from ..jit import Loop
from .summing import worth_expanding

_RUN_VALUES = 2**16
_WIDEST_KERNEL = 40  # a triangular factor with more columns than this is quicker through BLAS


def times(block: Block, shift: np.ndarray, matrix: Numbers) -> Numbers:
    """The shifted rows times a vector or matrix indexed by slot, in the precision of the matrix."""
    height, precise = len(shift), isinstance(matrix, Extended)
    if block.response is None:
        shift = np.concatenate([shift[:-1], [0.0]])
    if block.compiled and not precise and matrix.ndim == 1 and block.pieces:
        from .kernels import Tiles

        product = Tiles(block).project(shift, matrix[:height, None])[0]
    else:
        runs = block.runs(max(_RUN_VALUES // height, 256))
        parts = [(run.stacked(precise).T - shift) @ matrix[:height] for run in runs]
        product = parts[0] if len(parts) == 1 else rearranged(lambda *each: np.concatenate(each), *parts)
    return product + _sparse_times(block, matrix[height:]) if block.sparse else product


def times_and_squares(block: Block, shift: np.ndarray, line: np.ndarray, factor: np.ndarray) -> tuple[Any, Any]:
    """For a dense block, `times` a vector, and the squared norm of each row of `times` a matrix."""
    if block.compiled and block.pieces and len(shift) <= _WIDEST_KERNEL:
        from .kernels import Tiles

        return Tiles(block).project(shift, np.column_stack([line, factor]))
    squares = [np.einsum("ij,ij->i", *[times(run, shift, factor)] * 2) for run in block.runs(4096)]
    return times(block, shift, line), np.concatenate(squares)


def quadratic(block: Block, shift: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`z' M z` for each shifted row z, where M is symmetric. It looks up M's entries for the sparse columns."""
    height = len(shift)
    lookup = np.concatenate([matrix[:height, :height], 2 * matrix[height:, :height]])
    forms = np.einsum("ij,ji->i", times(block, shift, lookup), block.stacked() - shift[:, None])
    if block.sparse:
        starts, indices, values, _ = block.sparse
        steps = len(indices) ** 2 / max(block.size, 1)
        _add_sparse_forms(steps, forms, starts, indices, rounded(values), matrix[height:, height:])
    return forms


def sums_by_code(block: Block, shift: np.ndarray, codes: np.ndarray, count: int, multipliers: np.ndarray) -> np.ndarray:
    """For each code, the sum of its rows' shifted dense slots times their multipliers."""
    if block.compiled:
        from .kernels import Tiles

        members = Sparse(np.arange(block.size + 1), codes.astype(np.int32), multipliers, count)
        return Tiles(block).scatter(shift, members, single=True)[0].T
    rows = block.stacked(less=shift) * multipliers
    return np.column_stack([np.bincount(codes, row, count) for row in rows])


@Loop
def _add_sparse_forms(forms: Any, starts: Any, indices: Any, values: Any, matrix: Any) -> None:
    for row in range(len(forms)):
        for first in range(starts[row], starts[row + 1]):
            for second in range(starts[row], starts[row + 1]):
                forms[row] += values[first] * values[second] * matrix[indices[first], indices[second]]


def _sparse_times(block: Block, matrix: Numbers) -> Numbers:
    assert block.sparse
    starts, indices, values, _ = block.sparse
    precise, lengths = isinstance(matrix, Extended), np.diff(starts)
    longest = int(lengths.max(initial=0))
    regular = len(indices) == longest * block.size
    if not precise and not (regular and (matrix.ndim == 1 or worth_expanding(block))):
        return block.sparse.matrix() @ matrix
    values = extend(values) if precise else rounded(values)
    product = like(matrix, np.zeros((block.size, *matrix.shape[1:])))
    for place in range(longest):
        rows: Any = slice(None) if regular else np.flatnonzero(lengths > place)
        entries: Any = slice(place, None, longest) if regular else starts[rows] + place
        product[rows] = product[rows] + (matrix[indices[entries]].T * values[entries]).T
    return product

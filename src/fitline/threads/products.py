"""Large matrix products, shared among fitline's threads in pieces that depend only on the shapes."""

import math
from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any, TypeVar

import numpy as np

from . import ordered_map

Part = TypeVar("Part")
Result = TypeVar("Result")

WORTH_SHARING = 2**25  # multiplications of one matrix by another, which take about a millisecond
_RUN_VALUES = 2**20  # multiplying this many by a vector takes about half as long
_FEW_COLUMNS = 32  # a product with up to this many is limited by memory, as one with a vector is
_COLUMN_RUN = 2**12  # a column-major matrix is read more slowly in much shorter stretches than this
_PANEL = 1024  # BLAS is at full speed with this many rows on each side


def matrix_product(left: Any, right: np.ndarray, plus: Any = None) -> np.ndarray:
    """`left @ right`, where `left` is a matrix, with `plus` added to each row. A dense one is shared out in runs."""
    is_like_vector = right.ndim == 1 or right.shape[1] <= _FEW_COLUMNS
    if is_like_vector:
        pairs_of_runs = (left.size - 1) // (2 * _RUN_VALUES)
    else:
        pairs_of_runs = math.ceil(left.shape[0] / _PANEL) if left.size * right.shape[1] >= WORTH_SHARING else 0
    if pairs_of_runs < 1 or not isinstance(left, np.ndarray):
        return left @ right if plus is None else left @ right + plus
    if is_like_vector and left.strides[0] < left.strides[1]:
        pairs_of_runs = min(pairs_of_runs, math.ceil(len(left) / (2 * _COLUMN_RUN)))
    product = np.empty(left.shape[:1] + right.shape[1:], np.result_type(left, right))

    def multiply(run: slice) -> None:
        np.matmul(left[run], right, out=product[run])
        if plus is not None:  # while the run is in the cache
            product[run] += plus

    list(ordered_map(multiply, equal_slices(len(left), 2 * pairs_of_runs)))
    return product


def times_transpose(matrix: np.ndarray) -> np.ndarray:
    """`matrix @ matrix.T`."""
    size = len(matrix)
    if size * matrix.size < WORTH_SHARING:
        return matrix @ matrix.T
    if matrix.shape[1] > 4 * size:  # the product is small beside the matrix, so each half of the sum can have its own
        halves = [matrix[:, half] for half in equal_slices(matrix.shape[1], 2)]
        first, second = ordered_map(lambda half: half @ half.T, halves)
        return np.add(first, second, out=first)
    product = np.empty((size, size))

    def multiply(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        np.matmul(matrix[rows], matrix[columns].T, out=product[rows, columns])
        if rows != columns:
            product[columns, rows] = product[rows, columns].T

    panels = equal_slices(size, max(size // _PANEL, 2))
    # Those on the diagonal are half the work, so they go last.
    list(ordered_map(multiply, [*combinations(panels, 2), *zip(panels, panels)]))
    return product


def share_out(function: Callable[[Part], Result], parts: list[Part], *, multiplications: float) -> list[Result]:
    """The function of each part: on threads, if all of them together take enough multiplications to repay that."""
    return list(ordered_map(function, parts) if multiplications >= WORTH_SHARING else map(function, parts))


def equal_slices(length: int, count: int, start: int = 0) -> list[slice]:
    edges = [start + length * index // count for index in range(count + 1)]
    return [slice(*bounds) for bounds in pairwise(edges)]

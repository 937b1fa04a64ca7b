"""A large Cholesky factor and its inverse, shared among fitline's threads in blocks that depend only on the size."""

from functools import partial

import numpy as np

from ..threads.products import equal_slices, share_out
from . import lapack

_BLOCK = 192  # rows
_RUN = 1024  # columns
_ABOVE = ~np.tri(_BLOCK, k=-1, dtype=bool)


def upper_factor(gram: np.ndarray) -> np.ndarray:
    """The U with U'U = gram, a block of rows at a time. It raises `LinAlgError` if there is none."""
    size = len(gram)
    upper = np.zeros((size, size))

    def less_earlier_rows(rows: slice, columns: slice) -> None:
        earlier, block = upper[: rows.start], upper[rows, columns]
        if rows.start:
            np.matmul(earlier[:, rows].T, earlier[:, columns], out=block)
        np.subtract(gram[rows, columns], block, out=block)

    def finish(rows: slice, columns: slice) -> None:
        less_earlier_rows(rows, columns)
        lapack.divide_on_left(upper[rows, rows], upper[rows, columns])

    for rows in blocks(size):
        less_earlier_rows(rows, rows)
        lapack.factorise(upper[rows, rows])
        upper[rows, rows] *= _ABOVE[: rows.stop - rows.start, : rows.stop - rows.start]
        if later := size - rows.stop:
            runs = equal_slices(later, 2 * (later // (2 * _RUN) + 1), start=rows.stop)
            share_out(partial(finish, rows), runs, multiplications=_BLOCK * rows.stop * later)
    return upper


def upper_inverse(upper: np.ndarray) -> np.ndarray:
    """Each block of its rows is a solve of its own."""
    inverse = np.zeros(upper.shape)

    def solve(rows: slice) -> None:
        np.fill_diagonal(inverse[rows, rows], 1.0)
        lapack.divide_on_right(inverse[rows, rows.start :], upper[rows.start :, rows.start :])

    share_out(solve, blocks(len(upper)), multiplications=len(upper) ** 3 // 6)
    return inverse


def blocks(size: int) -> list[slice]:
    return equal_slices(size, -(-size // _BLOCK))

"""Some of SciPy's LAPACK, called directly: its own wrappers copy a block of a matrix, and keep other threads waiting.

The routines work on float64 matrices whose rows are contiguous. Fortran sees those transposed, so its lower
triangle is their upper one, and the other triangle is never read.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..threads import serial_blas


def factorise(matrix: np.ndarray) -> None:
    """It becomes the U with U'U = matrix, if that is positive definite."""
    if _call("dpotrf", "L", len(matrix), *_with_stride(matrix), 0):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def divide_on_right(rows: np.ndarray, upper: np.ndarray) -> None:
    """`rows` becomes rows U⁻¹."""
    _call("dtrsm", "L", "L", "N", "N", len(upper), len(rows), 1.0, *_with_stride(upper), *_with_stride(rows))


def divide_on_left(upper: np.ndarray, columns: np.ndarray) -> None:
    """`columns` becomes U'⁻¹ columns."""
    _call("dtrsm", "R", "L", "T", "N", columns.shape[1], len(upper), 1.0, *_with_stride(upper), *_with_stride(columns))


def solve_factorised(upper: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """rows (U'U)⁻¹, as a new matrix."""
    rows = np.array(rows, order="C")
    _call("dpotrs", "L", len(upper), len(rows), *_with_stride(upper), *_with_stride(rows), 0)
    return rows


class Tridiagonal:
    """A symmetric matrix as Q T Q', where Q is orthogonal and T tridiagonal. It takes a third of the time of `eigh`."""

    def __init__(self, matrix: np.ndarray) -> None:
        size = len(matrix)
        self._reflectors, work = np.array(matrix, order="C"), np.empty(64 * (size + 200))
        self.diagonal, self.off_diagonal, self._scales = np.empty(size), np.empty(size - 1), np.empty(size - 1)
        results = self.diagonal, self.off_diagonal, self._scales
        _call("dsytrd", "L", size, *_with_stride(self._reflectors), *results, work, len(work), 0)

    def rotated(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """rows Q, or to go back, rows Q'."""
        rows, work = np.array(rows, order="C"), np.empty(64 * (len(rows) + 200))
        shape, rotation = rows.shape[::-1], (*_with_stride(self._reflectors), self._scales)
        _call("dormtr", "L", "L", "N" if back else "T", *shape, *rotation, *_with_stride(rows), work, len(work), 0)
        return rows


def _with_stride(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    assert matrix.dtype == float and (matrix.shape[1] == 1 or matrix.strides[1] == matrix.itemsize)
    return matrix, max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])


def _call(name: str, *arguments: str | int | float | np.ndarray) -> int:
    """Every argument goes by its address. The last is a number, which is returned: in LAPACK it is the status."""
    routine, integer = _routine(name, len(arguments))

    def stored(value: str | int | float | np.ndarray) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        if isinstance(value, str):
            return value.encode()
        return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else integer(value))

    last = integer(arguments[-1])
    with serial_blas():
        routine(*map(stored, arguments[:-1]), ctypes.byref(last))
    return last.value


@cache
def _routine(name: str, arguments: int) -> tuple[Callable[..., None], type]:
    """The function that SciPy exports for Cython, and the type of its integers."""
    from scipy.linalg import cython_blas, cython_lapack

    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = name_of(capsule)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address_of(capsule, signature))
    return routine, ctypes.c_int if b" int *" in signature else ctypes.c_int64

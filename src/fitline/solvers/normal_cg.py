"""Least squares and ridge on sparse rows, by conjugate gradients on the normal equations of the scaled columns.

A second system goes along in the same passes: one whose solution is a known random vector. How well that is recovered
measures the accuracy, and shows which slopes the rows do not determine.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceError
from ..jit import Loop
from ..threads import merge_in_order, ordered_map
from .columns import ScaledColumns

TOLERANCE = 1e-12  # of the gradient's norm, relative to that at 0
UNDETERMINED = 1e-6  # a slope of the known solution, which is about 1, that is missed by this much
MOST_ITERATIONS = 20_000
_SHARE_ENTRIES = 2**21  # a pass is shared out in pairs of runs of at most this many entries


class Converged(NamedTuple):
    slopes: np.ndarray
    iterations: int
    gradient: float  # its norm, relative to that at 0, from the rows' own residuals
    misses: np.ndarray  # by column, the error in the known solution


def solve(
    columns: ScaledColumns,
    target: int = 0,
    l2: float = 0.0,
    *,
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
) -> Converged:
    """Where the columns are dependent, it gives the solution that is shortest in units of their spreads."""
    # Each unknown is a slope times the root of its diagonal entry.
    units = columns.varies / np.sqrt(np.where(columns.varies, columns.spreads**2 + l2, 1.0))
    product, values = partial(_product, columns, units, l2), columns.targets[target]
    known = np.random.default_rng(0).standard_normal(len(units)) * columns.varies
    downhill = columns.covariances(values) * units
    found, remainders = np.zeros((2, len(units))), np.array([downhill, product(np.array([known, known]))[0]])
    # A response that is all but unrelated to the columns has a gradient that is mostly rounding.
    size = max(float(np.linalg.norm(downhill)), 1e-2 * float(columns.target_variances[target]) ** 0.5)
    goals = tolerance * np.array([size, np.linalg.norm(remainders[1])])
    if start is not None:
        found[0] = np.divide(start, units, where=columns.varies, out=found[0])
        found[1], remainders[0], remainders[1] = known, downhill - product(found)[0], 0.0

    iterations, gradient = 0, np.inf
    for _ in range(3):  # the remainders drift from the true ones, so the rows have the last word
        iterations += _iterate(product, found, remainders, goals, MOST_ITERATIONS - iterations)
        slopes = found[0] * units
        remainders[0] = (columns.covariances(values - columns.fitted(slopes)) - l2 * slopes) * units
        gradient = float(np.linalg.norm(remainders[0]))
        if gradient <= 2 * goals[0] + 1e-15 * np.linalg.norm(found[0]):
            return Converged(slopes, iterations, gradient / (size or 1.0), np.abs(found[1] - known))
    raise ConvergenceError(
        f"Conjugate gradients did not converge: after {iterations:,} iterations the gradient is {gradient / size:.0e} "
        "of its first size. Some columns are nearly dependent. Leave those out, or use a stronger ridge penalty."
    )


def accuracy(error: float, slopes: str = "slopes") -> str:
    """A miss in words."""
    return f"the {slopes} of a known solution were found to {error:.0e} of their typical size, once standardised"


def _iterate(
    product: partial[np.ndarray], found: np.ndarray, remainders: np.ndarray, goals: np.ndarray, most: int
) -> int:
    """Both systems in step, in place. Each stops at its own goal. Returns the number of iterations."""
    directions, squares = remainders.copy(), np.vecdot(remainders, remainders)
    for iteration in range(most):
        going = np.flatnonzero(squares > goals**2)
        if not len(going):
            return iteration
        images = product(directions)
        for system in going:
            curvature = directions[system] @ images[system]
            if not curvature > 0:  # only rounding is left
                squares[system] = 0.0
                continue
            step = squares[system] / curvature
            found[system] += step * directions[system]
            remainders[system] -= step * images[system]
            before, squares[system] = squares[system], remainders[system] @ remainders[system]
            directions[system] = remainders[system] + squares[system] / before * directions[system]
    return most


def _product(columns: ScaledColumns, units: np.ndarray, l2: float, vectors: np.ndarray) -> np.ndarray:
    """The matrix of the equations times each of two vectors."""
    slopes, matrix = vectors * units, columns.rows.matrix
    if not columns.rows.is_sparse:
        return (columns.covariances(columns.fitted(slopes)) + l2 * slopes) * units
    raw = slopes * columns.multipliers
    pairs, levels = np.column_stack(tuple(raw)), raw @ columns.means
    # Unsigned, so that no index is checked for being negative.
    starts, indices = (each.view(f"u{each.itemsize}") for each in (matrix.indptr, matrix.indices))

    def of_run(bounds: tuple[int, int]) -> np.ndarray:
        first, stop = bounds
        sums, entries = np.zeros((len(units), 2)), (starts[first : stop + 1], indices, matrix.data)
        _add_products(20 * matrix.nnz, entries, columns.shares[first:stop], pairs, levels, sums)
        return sums

    runs = 2 * (matrix.nnz // (2 * _SHARE_ENTRIES) + 1)
    edges = [matrix.shape[0] * run // runs for run in range(runs + 1)]
    sums = merge_in_order(ordered_map(of_run, pairwise(edges)), np.add)
    return (np.ascontiguousarray(sums.T) * columns.multipliers + l2 * slopes) * units


@Loop
def _add_products(
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    shares: np.ndarray,
    pairs: np.ndarray,
    levels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums += share × x (x'v − level) for each row x, and each column v of `pairs`."""
    starts, indices, values = entries
    for row in range(len(shares)):
        first, second = -levels[0], -levels[1]
        for entry in range(starts[row], starts[row + 1]):
            first += values[entry] * pairs[indices[entry], 0]
            second += values[entry] * pairs[indices[entry], 1]
        first, second = first * shares[row], second * shares[row]
        for entry in range(starts[row], starts[row + 1]):
            index, value = indices[entry], values[entry]
            sums[index, 0] += first * value
            sums[index, 1] += second * value

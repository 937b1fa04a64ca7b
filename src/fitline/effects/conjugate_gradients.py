"""Preconditioned conjugate gradients on several right sides at once, with an estimate of the error that is left.

For S v = b with residual r and preconditioner M, the error in the fitted values has squares of at most r'M⁻¹r / λ.
Here λ is the least eigenvalue of M⁻¹S that is not 0. The steps themselves give λ, by Lanczos' method.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import ConvergenceError

MOST_STEPS = 10_000
_TOLERANCE = 1e-20  # for the error's squares, as a share of the residuals'
_ROUNDING = 1e-29  # the share of a column's own squares at which r'M⁻¹r is no more than rounding
_TRIAL_STEPS, _SLOW = 3, 0.1  # a run is slow if, on average over so many steps, each leaves this share of r'M⁻¹r


class System(Protocol):
    def times(self, vectors: np.ndarray) -> np.ndarray: ...

    def preconditioned(self, residuals: np.ndarray) -> np.ndarray: ...

    def strengthen(self) -> bool:
        """Make a better preconditioner, and say whether there was one to make."""


class Solved(NamedTuple):
    vectors: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray  # by column, the squares of the error in the fitted values


def solve(system: System, right: np.ndarray, unexplained: np.ndarray, squares: np.ndarray) -> Solved:
    """`unexplained` is each column's residual sum at v = 0, and `squares` what that was a difference of."""
    vectors, residuals, least_eigenvalue, steps = np.zeros(right.shape), right, 1.0, 0

    def enough(vectors: np.ndarray) -> np.ndarray:
        left = unexplained - _dots(right, vectors)
        return np.maximum(least_eigenvalue * _TOLERANCE * left, _ROUNDING * squares)

    while steps < MOST_STEPS:
        run = _run(system, vectors, residuals, enough, MOST_STEPS - steps)
        vectors, steps = run.vectors, steps + max(run.steps, 1)
        least_eigenvalue = 1.0 if run.was_strengthened else min(least_eigenvalue, run.least_eigenvalue)
        if run.steps:
            residuals = right - system.times(vectors)  # the one that the steps carried along has drifted
        sizes = _dots(residuals, system.preconditioned(residuals))
        if (sizes <= 100 * enough(vectors)).all():  # a tenth of a digit is not worth a fresh start
            return Solved(vectors, residuals, errors=np.maximum(sizes, 0) / least_eigenvalue)
    raise ConvergenceError(
        f"The absorbed effects have not converged in {MOST_STEPS:,} steps: their levels are connected too thinly, or "
        "the weights are too unequal. Absorb fewer factors, or keep only the well-connected rows."
    )


class _Run(NamedTuple):
    vectors: np.ndarray
    steps: int
    least_eigenvalue: float
    was_strengthened: bool


def _run(
    system: System, vectors: np.ndarray, residuals: np.ndarray, enough: Callable[[np.ndarray], np.ndarray], most: int
) -> _Run:
    """Until every column has arrived, or the system has changed its preconditioner. One that arrives stays there."""
    direction = system.preconditioned(residuals)
    sizes = _dots(residuals, direction)
    lengths: list[np.ndarray] = []
    ratios: list[np.ndarray] = []
    moving = sizes > enough(vectors)
    while moving.any() and len(lengths) < most:
        change = system.times(direction)
        curvatures = _dots(direction, change)
        moving &= curvatures > 0
        length = np.divide(sizes, curvatures, out=np.zeros(len(sizes)), where=moving)
        vectors, residuals = vectors + length * direction, residuals - length * change
        preconditioned = system.preconditioned(residuals)
        new_sizes = _dots(residuals, preconditioned)
        ratio = np.divide(new_sizes, sizes, out=np.zeros(len(sizes)), where=moving)
        lengths.append(length)
        ratios.append(ratio)
        direction, sizes = preconditioned + ratio * direction, new_sizes
        moving &= sizes > enough(vectors)
        is_slow = len(ratios) >= _TRIAL_STEPS and np.prod(ratios[-_TRIAL_STEPS:], axis=0).max() > _SLOW**_TRIAL_STEPS
        if is_slow and moving.any() and system.strengthen():
            return _Run(vectors, len(lengths), 1.0, was_strengthened=True)
    return _Run(vectors, len(lengths), _least_ritz_value(np.array(lengths), np.array(ratios)), was_strengthened=False)


def _least_ritz_value(lengths: np.ndarray, ratios: np.ndarray) -> float:
    """From the column that took the most steps. Both are (steps, columns), with 0 once a column has arrived."""
    if len(lengths) < 2:
        return 1.0
    from scipy.linalg import eigvalsh_tridiagonal

    column = np.count_nonzero(lengths, axis=0).argmax()
    steps = np.count_nonzero(lengths[:, column])
    length, ratio = lengths[:steps, column], np.abs(ratios[: steps - 1, column])
    diagonal = 1 / length + np.append(0, ratio / length[:-1])
    (least,) = eigvalsh_tridiagonal(diagonal, np.sqrt(ratio) / length[:-1], select="i", select_range=(0, 0))
    return max(float(least), 1e-14)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of each column with its fellow."""
    return (left.T @ right).diagonal() if left.shape[1] <= 16 else np.einsum("ij,ij->j", left, right)

"""Ridge's slopes at many alphas, (H + alpha I)⁻¹c, from the columns' covariances H."""

import numpy as np

from .lapack import Tridiagonal
from .shifted_cg import ROUND, ShiftedSystems, are_of_one_size

_MOST_FOR_NUMPY = 128  # columns; up to here, eigenvectors are quick and need no SciPy
_TOLERANCE = 1e-13


def ridge_path(hessian: np.ndarray, covariances: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """A row for each alpha. H + alpha I is positive definite for all of them."""
    if are_of_one_size(hessian.diagonal()):
        if len(hessian) <= _MOST_FOR_NUMPY:
            values, vectors = np.linalg.eigh(hessian)
            return (covariances @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T
        if (path := _by_iteration(hessian, covariances, alphas)) is not None:
            return path
    return _by_tridiagonal(hessian, covariances, alphas)


def _by_iteration(hessian: np.ndarray, covariances: np.ndarray, alphas: np.ndarray) -> np.ndarray | None:
    """None as soon as its pace shows that the tridiagonal form would be quicker, as it is for correlated columns."""
    systems = ShiftedSystems(hessian.dot, covariances, alphas, _TOLERANCE)
    rounds = len(hessian) // (4 * ROUND)  # which take about as long as that
    for rounds_left in reversed(range(rounds)):
        before = systems.shortfall
        systems.advance()
        if not systems.shortfall:
            return systems.solutions
        if systems.shortfall > rounds_left * (before - systems.shortfall):
            break
    return None


def _by_tridiagonal(hessian: np.ndarray, covariances: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """With the largest columns first, so that their rounding does not swamp the smallest."""
    from scipy.linalg.lapack import dgtsv

    if are_of_one_size(hessian.diagonal()):
        order = np.arange(len(hessian))
    else:
        order = np.argsort(-hessian.diagonal())
        hessian = hessian[np.ix_(order, order)]
    form = Tridiagonal(hessian)
    right, beside = form.rotated(covariances[None, order])[0], form.off_diagonal
    rotated = np.array([dgtsv(beside, form.diagonal + alpha, beside, right)[3] for alpha in alphas])
    return form.rotated(rotated, back=True)[:, np.argsort(order)]

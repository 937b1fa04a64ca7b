"""A point near the minimum of the check loss, by the Frisch-Newton method (Portnoy and Koenker, 1997).

It follows the central path of the dual program, max y'a subject to X'a = (1 − q) X'w and 0 ≤ a ≤ w, by Mehrotra's
predictor and corrector. Only the speed of the simplex method depends on how near it gets.
"""

from typing import NamedTuple

import numpy as np

from ..threads.blas import serial_blas
from .split_matrix import SplitMatrix

_MOST_STEPS = 60
_TO_BOUNDARY = 0.9995
_FAR = 1e3  # typical residuals. Only the sign of a larger one matters, so it is cut short


class _Step(NamedTuple):
    coefficients: np.ndarray
    shares: np.ndarray
    negative: np.ndarray
    positive: np.ndarray
    primal_length: float
    dual_length: float


def near_minimum(matrix: SplitMatrix, y: np.ndarray, weights: np.ndarray, q: float) -> np.ndarray:
    """y should be near 0 for a typical row."""
    sizes = np.abs(y[:: len(y) // 256 + 1])
    typical = float(np.median(sizes) or sizes.mean())
    if not typical:
        return np.zeros(matrix.width)
    weights = weights / np.median(weights[:: len(y) // 256 + 1])
    path = _Path(matrix, np.clip(y / typical, -_FAR, _FAR), weights, q)
    # The rows nearest the line lie about 1/rows apart, so at this gap they are nearly the right ones.
    enough = matrix.width / len(y)
    with np.errstate(all="ignore"), serial_blas():  # again, for SciPy's own
        for _ in range(_MOST_STEPS):
            if path.gap < enough or not path.advance():
                break
    return path.coefficients * typical


class _Path:
    """A residual is `positive` less `negative`. At the end the first needs a share of w, and the second of 0."""

    def __init__(self, matrix: SplitMatrix, y: np.ndarray, weights: np.ndarray, q: float) -> None:
        from scipy.linalg import lapack

        self._lapack, self._matrix, self.coefficients = lapack, matrix, np.zeros(matrix.width)
        self._shares, self._rests = (1 - q) * weights, q * weights  # a, and w − a
        margin = 0.3 / weights + 0.1 * np.abs(y)
        self._positive, self._negative = np.maximum(y, 0) + margin, np.maximum(-y, 0) + margin
        self.gap = float(self._shares @ self._negative + self._rests @ self._positive)

    def advance(self) -> bool:
        """False if rounding has made a further step impossible."""
        self._below, self._above = self._negative / self._shares, self._positive / self._rests
        self._diagonal = 1 / (self._below + self._above)
        self._factor, has_failed = self._lapack.dpotrf(
            self._matrix.gram(self._diagonal).T, clean=False, overwrite_a=True
        )
        if has_failed:
            return False
        predictor = self._step(-self._negative, -self._positive)
        aim = self.gap * (self._gap_after(predictor) / self.gap) ** 3 / (2 * len(self._shares))
        step = self._step(
            (aim - predictor.shares * predictor.negative) / self._shares - self._negative,
            (aim + predictor.shares * predictor.positive) / self._rests - self._positive,
        )
        if not np.isfinite(step.coefficients).all():
            return False
        self.coefficients += step.dual_length * step.coefficients
        self._shares += step.primal_length * step.shares
        self._rests -= step.primal_length * step.shares
        self._negative += step.dual_length * step.negative
        self._positive += step.dual_length * step.positive
        self.gap = float(self._shares @ self._negative + self._rests @ self._positive)
        return True

    def _step(self, negative_aim: np.ndarray, positive_aim: np.ndarray) -> _Step:
        """The aims are the changes in the residual's parts that would be wanted if the shares stood still."""
        wanted = negative_aim - positive_aim
        coefficients, _ = self._lapack.dpotrs(self._factor, self._matrix.sums(self._diagonal * wanted))
        shares = self._diagonal * (wanted - self._matrix.times(coefficients))
        negative, positive = negative_aim - self._below * shares, positive_aim + self._above * shares
        primal = max(-(shares / self._shares).min(), (shares / self._rests).max(), _TO_BOUNDARY)
        dual = max(-(negative / self._negative).min(), -(positive / self._positive).min(), _TO_BOUNDARY)
        return _Step(coefficients, shares, negative, positive, _TO_BOUNDARY / primal, _TO_BOUNDARY / dual)

    def _gap_after(self, step: _Step) -> float:
        moved = step.primal_length * step.shares
        below = (self._shares + moved) @ (self._negative + step.dual_length * step.negative)
        return float(below + (self._rests - moved) @ (self._positive + step.dual_length * step.positive))

"""An elastic net with more columns than rows, by Newton's method on its dual (Li, Sun and Toh, 2018).

With Z for the scaled columns and S for soft thresholding at l1, the slopes are b = S(Z'r) / l2, where the residuals r
minimise |r − y|² / 2 + |S(Z'r)|² / (2 l2). That is quadratic for as long as the slopes keep their signs. So a step
that changes no sign lands on the minimum, and a few steps do however many slopes are not 0.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..threads.products import times_transpose
from . import lapack
from .cholesky import upper_factor
from .columns import ScaledColumns

_MOST_STEPS = 30
_HALVINGS = 20  # in the search for a step's length


class DualNewton:
    def __init__(self, columns: ScaledColumns, target: int, l1: float, l2: float, positive: bool) -> None:
        self._columns, self._values = columns, columns.targets[target]
        self._l1, self._l2, self._positive = l1, l2, positive
        # The products of every two rows over some columns. It is kept up to date, since few of those change in a step.
        self._kernel = np.zeros((len(columns.roots),) * 2)
        self._in_kernel = np.zeros(len(columns.means), bool)

    def candidates(self) -> Iterator[np.ndarray]:
        """The slopes after each step that changed no sign. Any after the first only mend its rounding."""
        columns = self._columns
        residuals, downhill = np.zeros(len(self._values)), np.zeros(len(columns.means))
        slopes = self._slopes(downhill)
        for _ in range(_MOST_STEPS):
            try:
                move = self._newton_move(self._values - columns.fitted(slopes) - residuals, slopes != 0)
            except np.linalg.LinAlgError:  # l2 is lost in the rounding
                return
            change = columns.covariances(move)
            keeps_signs = np.array_equal(np.sign(self._slopes(downhill + change)), np.sign(slopes))
            length = 1.0 if keeps_signs else self._best_length(residuals, move, downhill, change)
            residuals, downhill = residuals + length * move, downhill + length * change
            slopes = self._slopes(downhill)
            if keeps_signs:
                yield slopes

    def _slopes(self, downhill: np.ndarray) -> np.ndarray:
        return (downhill - np.clip(downhill, -np.inf if self._positive else -self._l1, self._l1)) / self._l2

    def _newton_move(self, shortfall: np.ndarray, is_active: np.ndarray) -> np.ndarray:
        """(I + AA' / l2)⁻¹ times the shortfall, for the active columns A."""
        columns = self._columns
        if not is_active.any():
            return shortfall * columns.is_used
        for is_changed, change in (is_active & ~self._in_kernel, np.add), (self._in_kernel & ~is_active, np.subtract):
            if is_changed.any():
                change(self._kernel, times_transpose(columns.weighted(np.flatnonzero(is_changed)).T), out=self._kernel)
        self._in_kernel = is_active
        ridged = self._kernel.copy()
        ridged[np.diag_indices(len(ridged))] += self._l2
        solved = lapack.solve_factorised(upper_factor(ridged), columns.weighted_values(shortfall)[None])[0]
        return columns.by_row(self._l2 * solved)

    def _best_length(self, residuals: np.ndarray, move: np.ndarray, downhill: np.ndarray, change: np.ndarray) -> float:
        """By bisection on the dual's derivative along the move. It is at most 2."""
        weighted_move = move * self._columns.shares
        at_start, curvature = (residuals - self._values) @ weighted_move, move @ weighted_move
        short, long = 0.0, 2.0
        for _ in range(_HALVINGS):
            length = (short + long) / 2
            if at_start + length * curvature + self._slopes(downhill + length * change) @ change > 0:
                long = length
            else:
                short = length
        return long

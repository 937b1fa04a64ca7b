"""Ridge's equations (H + alpha I) b = c for many alphas, at the cost in products with H of the least alpha alone.

Conjugate gradients run on that one. The residual at any other alpha is a multiple of its residual, so every system's
steps follow from a recurrence on numbers (Jegerlehner, 1996). No preconditioner keeps that so, and the columns must
therefore be of about one size.
"""

from collections.abc import Callable

import numpy as np

ROUND = 16  # iterations, whose steps are taken for all the alphas in two matrix products


def are_of_one_size(variances: np.ndarray) -> bool:
    return bool(variances.max(initial=0) <= 100 * variances.min(initial=np.inf))


class ShiftedSystems:
    def __init__(
        self, product: Callable[[np.ndarray], np.ndarray], right: np.ndarray, alphas: np.ndarray, tolerance: float
    ) -> None:
        """`product` gives Hv. A system is solved when its residual is within `tolerance` of c's norm."""
        self.solutions = np.zeros((len(alphas), len(right)))
        self._product, self._least = product, float(alphas.min())
        # Of the least alpha:
        self._residual, self._direction = right.copy(), right.copy()
        self._squares = float(right @ right)
        self._goal = tolerance**2 * self._squares
        self._momentum = 0.0  # the last direction's part in the present one, over the last step
        # Of each system that is not yet solved:
        self._unsolved, self._shifts = np.arange(len(alphas)), alphas - self._least
        self._directions = np.tile(right, (len(alphas), 1))
        self._multiples = np.ones(len(alphas))  # its residual, over the least alpha's
        self._ratios = np.ones(len(alphas))  # what the last iteration multiplied that by

    @property
    def shortfall(self) -> float:
        """The digits that the slowest system still has to gain: 0 when all are solved."""
        return float(np.log10(self._squares / self._goal) / 2) if self._squares > self._goal else 0.0

    def advance(self) -> None:
        """One round of iterations."""
        residuals = np.zeros((ROUND, len(self._residual)))
        # Each system's direction and its move in this round, as weights on its first direction and on those residuals.
        directions, moves = np.zeros((2, 1 + ROUND, len(self._unsolved)))
        directions[0] = 1.0
        for iteration in range(ROUND):
            if self._squares <= self._goal:
                break
            step, carried = self._iterate()
            residuals[iteration] = self._residual
            self._ratios = 1 / (1 + step * (self._shifts + self._momentum * (1 - self._ratios)))
            self._multiples *= self._ratios
            self._momentum = carried / step
            moves += step * self._ratios * directions
            directions *= carried * self._ratios**2
            directions[1 + iteration] = self._multiples
        self.solutions[self._unsolved] += moves[0, :, None] * self._directions + moves[1:].T @ residuals

        left = self._multiples**2 * self._squares > self._goal
        self._directions = directions[0, left, None] * self._directions[left] + directions[1:, left].T @ residuals
        self._unsolved, self._shifts = self._unsolved[left], self._shifts[left]
        self._multiples, self._ratios = self._multiples[left], self._ratios[left]

    def _iterate(self) -> tuple[float, float]:
        """For the least alpha. Returns the step, and the part of the direction that is carried into the next."""
        image = self._product(self._direction) + self._least * self._direction
        step = self._squares / (self._direction @ image)
        self._residual -= step * image
        before, self._squares = self._squares, float(self._residual @ self._residual)
        self._direction = self._residual + self._squares / before * self._direction
        return step, self._squares / before

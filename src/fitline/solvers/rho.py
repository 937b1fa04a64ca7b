"""The losses of robust regression, as functions of u, a residual over the scale.

Each is known by its weight ψ(u)/u, where ψ is the loss's derivative, and by how far ψ'(u) falls short of that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class HuberLoss(NamedTuple):
    """Squares up to `tuning`, and a straight line beyond."""

    tuning: float

    def loss(self, u: np.ndarray) -> np.ndarray:
        within = np.minimum(np.abs(u), self.tuning)
        return within * (np.abs(u) - within / 2)

    def weights(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ψ(u)/u, and that less ψ'(u). Neither is negative."""
        weights = self.tuning / np.maximum(np.abs(u), self.tuning)
        return weights, weights * (weights < 1)


class Bisquare(NamedTuple):
    """Tukey's loss, which is level beyond `tuning`."""

    tuning: float

    def loss(self, u: np.ndarray) -> np.ndarray:
        return self.share(u) * (self.tuning**2 / 6)

    def share(self, u: np.ndarray) -> np.ndarray:
        """The loss as a share of its greatest value, often written χ."""
        room = self._room(u)
        cube = room * room
        cube *= room
        return np.subtract(1, cube, out=cube)

    def weights(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ψ(u)/u, and that less ψ'(u). Neither is negative."""
        room = self._room(u)
        weights = room * room
        room -= weights
        room *= 4
        return weights, room

    def _room(self, u: np.ndarray) -> np.ndarray:
        """1 − (u/c)², or 0 beyond the tuning constant c."""
        room = u * (1 / self.tuning)
        room.clip(-1, 1, out=room)
        room *= room
        return np.subtract(1, room, out=room)


# The constants of MASS::rlm and robustbase::lmrob. Two give 95% efficiency for normal errors.
HUBER = HuberLoss(1.345)
EFFICIENT_BISQUARE = Bisquare(4.685061)
RESISTANT_BISQUARE = Bisquare(1.54764)  # its mean share is a half for standard normal errors
NORMAL_MEDIAN = 0.6745  # of the size of a standard normal value

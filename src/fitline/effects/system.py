"""The equations D'D A = D'Z for the effects of all the factors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceError
from ..threads import serial_blas
from . import conjugate_gradients
from .components import Components, components, pairwise_rank
from .pairs import PairTable
from .products import add_product, reciprocal, transposed_product


class Projected(NamedTuple):
    """The columns' regression on the dummies. The slot of the ones holds nothing."""

    effects: list[np.ndarray]  # by factor: (levels, padded slots)
    explained: np.ndarray  # (slots, slots): what the effects take from the columns' products
    errors: np.ndarray  # by slot, the squares of the error that is left in the fitted values


class EffectsSystem:
    """The factors are in order of size, the largest first."""

    def __init__(self, weights: Sequence[np.ndarray], pairs: Mapping[tuple[int, int], PairTable]) -> None:
        self.weights, self.pairs, self._reciprocals = weights, pairs, reciprocal(weights[0])
        self.levels = [int(np.count_nonzero(each)) for each in weights]
        self.components: dict[tuple[int, int], Components] = {
            (first, second): components(table, weights[second] > 0) for (first, second), table in pairs.items()
        }
        self._reduced = None
        if len(weights) > 1:
            import scipy.linalg  # noqa: F401  (so that its BLAS is held to one thread too)

            from .reduced import ReducedSystem

            with serial_blas():
                self._reduced = ReducedSystem(weights, pairs, self._reciprocals)
            if len(weights) == 2 and self._reduced.rank not in (None, self.rank - self.levels[0]):
                raise ConvergenceError(
                    "The weights are so unequal that the absorbed effects cannot be told apart. Trim the weights."
                )

    @property
    def rank(self) -> int:
        """Of the dummies: exact if `has_exact_rank`, and otherwise perhaps too high, which is the cautious side."""
        if len(self.weights) > 2 and self._reduced and self._reduced.rank is not None:
            return self.levels[0] + self._reduced.rank
        return pairwise_rank(
            dict(enumerate(self.levels)), {pair: each.number for pair, each in self.components.items()}
        )

    @property
    def has_exact_rank(self) -> bool:
        return self._reduced is None or len(self.weights) == 2 or self._reduced.rank is not None

    def project(self, sums: Sequence[np.ndarray], squares: np.ndarray) -> Projected:
        """From the columns' sums by level, and their sums of squares.

        With over two factors, the slot of the ones gets random effects whose sum is 0 on every row: see `null_vector`.
        """
        slots, reduced = len(squares), self._reduced
        means = sums[0] * self._reciprocals[:, None]
        means[:, 0] = 0
        explained = transposed_product(sums[0], means)
        if reduced is None:
            return Projected([means], explained[:slots, :slots], errors=np.zeros(slots))

        right = np.vstack([sums[factor] - transposed_product(self.pairs[0, factor], means) for factor in reduced.spans])
        squares = np.pad(squares, (0, right.shape[1] - slots))
        unexplained, probe = squares - explained.diagonal(), np.zeros(right.shape)
        if len(sums) > 2:
            probe[:, 0] = np.random.default_rng(0).standard_normal(len(probe))
            right[:, 0] = reduced.times(probe)[:, 0]
            unexplained[0] = 2 * squares[0]
        else:
            right[:, 0] = 0
        with serial_blas():
            vectors, residuals, errors = conjugate_gradients.solve(reduced, right, unexplained, squares)
        # In this form the error of the solution enters only squared.
        explained += right.T @ vectors + vectors.T @ residuals
        others = [(vectors - probe)[span] for span in reduced.spans.values()]
        for factor, effects in enumerate(others, 1):
            add_product(self.pairs[0, factor], self._reciprocals, -effects, means)
        return Projected([means, *others], ((explained + explained.T) / 2)[:slots, :slots], errors[:slots])

    def null_vector(self, projected: Projected) -> list[np.ndarray] | None:
        """Effects whose sum is 0 for just those combinations of levels that the rows determine. None is for all."""
        if len(self.weights) > 2:
            return [effects[:, 0].copy() for effects in projected.effects]
        if len(self.weights) == 1 or self.components[0, 1].number == 1:
            return None
        rows, columns = self.component_labels(0, 1)
        return [rows.astype(float), -columns.astype(float)]

    def component_labels(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """Of each level of both factors, in the graph of just those two."""
        if first > second:
            return self.component_labels(second, first)[::-1]
        found = self.components[first, second]
        return found.of_rows(self.pairs[first, second]), found.of_columns

"""Coordinate descent on the rows, for a lasso or an elastic net with too many slopes in it to factorise."""

from __future__ import annotations

import numpy as np

from ..jit import Loop
from .columns import ScaledColumns
from .penalised import soft_threshold

_SWEEPS = 5  # between extrapolations


class ColumnDescent:
    def __init__(self, columns: ScaledColumns, target: int, positive: bool) -> None:
        from scipy.sparse import csr_array

        matrix = csr_array(columns.rows.by_column)
        self._entries = (*(each.view(f"u{each.itemsize}") for each in (matrix.indptr, matrix.indices)), matrix.data)
        self._columns, self._values, self._positive = columns, columns.targets[target], positive

    def improve(
        self, slopes: np.ndarray, residuals: np.ndarray, chosen: np.ndarray, l1: float, l2: float
    ) -> np.ndarray:
        """Better slopes, from some sweeps over the chosen columns and then Anderson's extrapolation of those."""
        columns, slopes, visited = self._columns, slopes.copy(), [slopes[chosen]]
        by_row = np.column_stack([residuals * columns.shares, columns.shares])
        by_column, level = (columns.means, columns.multipliers, columns.spreads**2), 0.0
        for _ in range(_SWEEPS):
            steps = 20 * len(self._entries[2])
            level = _sweep(steps, self._entries, by_column, chosen, l1, l2, self._positive, slopes, by_row, level)
            visited.append(slopes[chosen])
        changes = np.diff(visited, axis=0) * columns.spreads[chosen]
        products = changes @ changes.T
        if not products.trace() > 0:
            return slopes
        mixture = np.linalg.solve(products / products.trace() + 1e-14 * np.eye(_SWEEPS), np.ones(_SWEEPS))
        ahead = slopes.copy()
        ahead[chosen] += mixture / mixture.sum() @ (np.array(visited[1:]) - visited[-1])
        ahead[ahead * slopes <= 0] = 0.0

        # The change in the objective, written so that it does not cancel.
        move = columns.fitted(ahead - slopes)
        rise = move**2 @ columns.shares / 2 - move @ (by_row[:, 0] + level * columns.shares)
        rise += l1 * (np.abs(ahead) - np.abs(slopes)).sum() + l2 * (ahead - slopes) @ (ahead + slopes) / 2
        return ahead if rise < 0 else slopes


@Loop
def _sweep(
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    by_column: tuple[np.ndarray, np.ndarray, np.ndarray],
    chosen: np.ndarray,
    l1: float,
    l2: float,
    positive: bool,
    slopes: np.ndarray,
    by_row: np.ndarray,
    level: float,
) -> float:
    """`by_row` has each row's share times its residual less `level`, and then its share. Returns the new level."""
    starts, rows, values = entries
    means, multipliers, variances = by_column
    for column in chosen:
        total = level * means[column]
        for entry in range(starts[column], starts[column + 1]):
            total += values[entry] * by_row[rows[entry], 0]
        pull = total * multipliers[column] + variances[column] * slopes[column]
        best = soft_threshold(pull, l1, positive) / (variances[column] + l2)
        if best != slopes[column]:
            change = (best - slopes[column]) * multipliers[column]
            slopes[column] = best
            level += change * means[column]
            for entry in range(starts[column], starts[column + 1]):
                by_row[rows[entry], 0] -= change * values[entry] * by_row[rows[entry], 1]
    return level

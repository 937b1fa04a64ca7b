"""Each row's weight."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..advice import option
from ..errors import DataError
from ..formula.row_expressions import RowExpression
from ..sources import Batch

_LARGEST_WEIGHT = 1e60


class Weights(NamedTuple):
    expression: RowExpression
    frequencies: bool  # whether they count repeated rows, rather than state each row's precision

    @property
    def text(self) -> str:
        return self.expression.label

    @property
    def columns(self) -> list[str]:
        return self.expression.columns

    def missing(self, batch: Batch) -> dict[str, np.ndarray]:
        """By column, the rows whose weight is undefined for want of it."""
        by_column = batch.missing(self.columns)
        if not by_column or self.expression.is_column:
            return by_column
        is_undefined = np.isnan(self.expression.values(batch))
        return {name: rows[is_undefined[rows]] for name, rows in by_column.items()}

    def of(self, batch: Batch, keep: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The weights of all the rows, NaN where they are missing; and those of the rows kept, which are checked."""
        if self.expression.is_column and not isinstance(batch.values[self.text], np.ndarray):
            raise DataError(
                f"The weights must be numbers, and column {self.text} holds text or dates. Choose another column."
            )
        weights = self.expression.values(batch)
        if self.frequencies and not self.expression.is_column:  # 0.07 * 100 is 7, but for its last bit
            weights = np.where(np.isclose(weights, np.rint(weights), rtol=1e-14, atol=0), np.rint(weights), weights)
        kept = weights if keep is None else weights[keep]
        if len(kept) and not (kept.min() >= 0 and kept.max() <= _LARGEST_WEIGHT and not self._fractional(kept).any()):
            faulty = ~((weights >= 0) & (weights <= _LARGEST_WEIGHT)) | self._fractional(weights)
            row = int(np.argmax(faulty if keep is None else faulty & keep))
            raise self._refusal(weights[row], batch.places([row])[0])
        return weights, kept

    def _refusal(self, value: float, place: str) -> DataError:
        subject = f"Column {self.text}" if self.expression.is_column else self.text
        shown = "undefined" if np.isnan(value) else f"{value:.15g}"
        rule = "Weights cannot be negative or infinite"
        if self.frequencies:
            rule = f"Frequencies are whole numbers, 0 or more; for others use {option('weights')}"
        return DataError(f"{subject} is {shown} at {place}. {rule}. Correct or remove that row.")

    def _fractional(self, weights: np.ndarray) -> np.ndarray | np.bool:
        return weights != np.rint(weights) if self.frequencies else np.False_


def sum_of_logs(weights: np.ndarray) -> float:
    """Logarithms are slow, so weights are multiplied eight at a time first, where that cannot overflow."""
    if len(weights) > 4096 and weights.min() > 1e-35 and weights.max() < 1e35:
        whole = len(weights) // 8 * 8
        weights = np.concatenate([weights[:whole].reshape(8, -1).prod(axis=0), weights[whole:]])
    return float(np.log(weights).sum())

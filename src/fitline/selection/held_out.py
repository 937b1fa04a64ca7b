"""A model's errors on rows that it was not fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..inference.prediction import Predictor
from ..sources import Batch


class HeldOut(NamedTuple):
    """For each row, on the scale of the predictions."""

    observed: np.ndarray
    errors: np.ndarray  # observed less predicted, or NaN for a row that cannot be scored

    @classmethod
    def of(cls, predictor: Predictor, batch: Batch) -> HeldOut:
        design = predictor.design
        residuals = predictor.batch_residuals(batch)  # it refuses a response that is not finite
        with np.errstate(all="ignore"):
            observed = design.block(batch, None, checked=False, skip_unseen=True).observed
            if not predictor.back_transform:
                return cls(observed, residuals)
            assert design.logarithm
            observed = design.logarithm.undo(observed)
            errors = observed - predictor.columns(batch)["prediction"]
        return cls(observed, np.where(np.isnan(residuals), np.nan, errors))


def rows_kept(batch: Batch, keep: np.ndarray | None, weights: np.ndarray | None) -> tuple[Batch, np.ndarray]:
    """Just the rows that are kept, since a predictor would examine the others too; and their weights."""
    if keep is not None:
        rows = np.flatnonzero(keep)
        batch, weights = batch.take(rows), None if weights is None else weights[rows]
    return batch, np.ones(batch.size) if weights is None else np.asarray(weights, float)

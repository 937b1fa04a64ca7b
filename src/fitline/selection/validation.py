"""Cross-validation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display import counted, number, printable, wrapped
from ..errors import DataError
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.selection import Predicate
from ..rows.tally import warnings_on_rows
from ..sources import Source
from ..specification import Specification, observations_for, specify
from ..table import Table
from .schemes import Scheme, fold_columns
from .scores import Scores
from .shortcuts import scores_without_refits


@dataclass(frozen=True)
class CrossValidation:
    """Errors on held-out rows, as `cross_validate` gives them.

    Attributes:
        formula: as it was written.
        response: what the errors are on the scale of.
        rmse: the root mean squared error of all the rows scored, with their weights.
        r_squared: of those rows, about their mean.
        n: how many observations were scored.
        unscored: how many their training rows could not predict.
        folds: a `Table` with each one's `fold`, `n`, `rmse` and `unscored`.
    """

    formula: str
    response: str
    rmse: float
    r_squared: float
    n: int
    unscored: int
    folds: Table
    _warnings: Sequence[str] = ()

    @property
    def rmse_spread(self) -> float:
        """The standard deviation of the folds' RMSEs."""
        each = self.folds["rmse"][~np.isnan(self.folds["rmse"])]
        return float(each.std(ddof=1)) if len(each) > 1 else math.nan

    @property
    def notes(self) -> list[str]:
        """Sentences about any rows that were lost or could not be scored, and any doubt about the data."""
        cause = "want of a level or combination of values among the training rows"
        unscored = f"{counted(self.unscored, 'held-out row')} could not be scored, for {cause}."
        return [*self._warnings, unscored] if self.unscored else list(self._warnings)

    def __repr__(self) -> str:
        sizes = f"{counted(self.n, 'row')} in {counted(len(self.folds), 'fold')}"
        rmse = (
            f"RMSE {number(self.rmse, 4)} in {printable(self.response)} (sd over folds {number(self.rmse_spread, 2)})"
        )
        lines = [f"Cross-validation of {printable(self.formula)}: {sizes}", f"{rmse}, R² {number(self.r_squared, 4)}"]
        return "\n".join([*(line for note in self.notes for line in wrapped(note)), *lines])


class Candidates:
    """Models to be judged on the same rows. Only their estimates matter, so robust errors are set aside."""

    def __init__(self, specifications: Sequence[Specification], source: Source) -> None:
        self.errors = specifications[0].errors
        self.specifications = [each._replace(errors=None) for each in specifications]
        self.observations = observations_for(self.specifications, source.numbered())

    @classmethod
    def of(cls, formulas: Sequence[str], data: Any, folds: int | str, seed: int, **options: Any) -> Candidates:
        """The options are `fit`'s."""
        return cls(*specify(formulas, data, folds=fold_columns(folds, seed), **options))

    def cross_validate(self, folds: int | str, seed: int) -> list[CrossValidation]:
        """They are scored on the rows that every one of them can predict."""
        scheme = Scheme.of(folds, seed, self.observations[0])
        scores = [scores_without_refits(*pair, scheme) for pair in zip(self.specifications, self.observations)]
        for fold in np.flatnonzero(np.any([each.unscored for each in scores], axis=0)).tolist():
            for each, refitted in zip(scores, self._refitted(scheme.held_out(fold))):
                each.set_fold(fold, refitted)
        return [_pooled(rows, scheme.labels, each) for rows, each in zip(self.observations, scores)]

    def _refitted(self, is_held_out: Predicate) -> list[Scores]:
        """Each model's scores on one fold, after a fit from scratch to the other rows."""
        source = self.observations[0].source
        training = observations_for(self.specifications, source, lambda batch: ~is_held_out(batch))
        estimates = [specification.fit(rows) for specification, rows in zip(self.specifications, training)]
        predictors = [Predictor(Projection(estimate), unseen="missing") for estimate in estimates]
        held_out: Observations = self.observations[0].filtered(is_held_out)
        frequencies = held_out.selection.has_frequencies

        def scores(chunk: Chunk) -> list[Scores]:
            block, positions = chunk.used()
            batch = chunk.batch.take(positions - chunk.batch.start)
            errors = np.array([predictor.batch_residuals(batch) for predictor in predictors])
            errors[:, np.isnan(errors).any(axis=0)] = np.nan
            found = []
            for estimate, its_errors in zip(estimates, errors):
                observed = estimate.design.block(batch, None, skip_unseen=True).response
                found.append(
                    Scores.of_rows(observed, its_errors, block.row_weights(), frequencies=frequencies).summed()
                )
            return found

        return held_out.reduce(scores, lambda first, second: list(map(Scores.merge, first, second)))


def _pooled(rows: Observations, labels: np.ndarray, scores: Scores) -> CrossValidation:
    if not scores.weight.any():
        raise DataError("No held-out row could be predicted from the others. Use fewer terms, or more rows.")
    rmse, r_squared = scores.pooled()
    with np.errstate(invalid="ignore"):
        fold_rmse = np.sqrt(scores.errors / scores.weight)
    by_fold = {"fold": labels, "n": scores.n.astype(int), "rmse": fold_rmse, "unscored": scores.unscored.astype(int)}
    has_rows = scores.n + scores.unscored > 0
    return CrossValidation(
        formula=rows.design.text,
        response=rows.design.response,
        rmse=rmse,
        r_squared=r_squared,
        n=int(scores.n.sum()),
        unscored=int(scores.unscored.sum()),
        folds=Table({name: values[has_rows] for name, values in by_fold.items()}),
        _warnings=warnings_on_rows(rows.tally, rows.source),
    )

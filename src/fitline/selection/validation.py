"""Cross-validation."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..advice import option
from ..display import counted, number, printable, wrapped
from ..errors import DataError
from ..estimate import Estimate
from ..estimators.loss import Loss
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..rows.forward import Forward
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.tally import warnings_on_rows
from ..sources.columns import DATE
from ..specification import observations_for, specify
from ..table import Table
from .held_out import HeldOut, rows_kept
from .schemes import Scheme, fold_columns, forward_option, goes_forward
from .scores import RowLoss, Scores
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
        folds: a `Table` with each one's `fold`, `n`, `rmse` and `unscored`. A forward fold also has its `start`: its
            first time, or the position of its first row.
        loss: with `loss=`, its mean over the rows scored, which the folds have too. Otherwise None.
    """

    formula: str
    response: str
    rmse: float
    r_squared: float
    n: int
    unscored: int
    folds: Table
    loss: float | None = None
    _warnings: Sequence[str] = ()

    @property
    def rmse_spread(self) -> float:
        """The standard deviation of the folds' RMSEs."""
        each = self.folds["rmse"][~np.isnan(self.folds["rmse"])]
        return float(each.std(ddof=1)) if len(each) > 1 else math.nan

    @property
    def notes(self) -> list[str]:
        """Sentences about any rows that were lost or could not be scored, and what the folds measure."""
        cause = "want of a level or combination of values among the training rows"
        unscored = f"{counted(self.unscored, 'held-out row')} could not be scored, for {cause}."
        return [*self._warnings, unscored] if self.unscored else list(self._warnings)

    def __repr__(self) -> str:
        sizes = f"{counted(self.n, 'row')} in {counted(len(self.folds), 'fold')}"
        rmse = (
            f"RMSE {number(self.rmse, 4)} in {printable(self.response)} (sd over folds {number(self.rmse_spread, 2)})"
        )
        lines = [f"Cross-validation of {printable(self.formula)}: {sizes}", f"{rmse}, R² {number(self.r_squared, 4)}"]
        if self.loss is not None:
            lines.insert(1, f"Mean loss {number(self.loss, 4)}, of the kind that the fit minimises")
        return "\n".join([*(line for note in self.notes for line in wrapped(note)), *lines])


class Candidates:
    """Models to be judged on the same rows and folds. Only their estimates matter, so robust errors are set aside."""

    def __init__(
        self, formulas: Sequence[str], data: Any, folds: int | str | Forward | None, seed: int, **options: Any
    ) -> None:
        """The options are `fit`'s."""
        time = options.get("time")
        reads_time = time is not None and goes_forward(folds, time)
        specifications, source = specify(
            formulas, data, folds=fold_columns(folds, seed), reads_time=reads_time, shows_coefficients=False, **options
        )
        selection = specifications[0].selection
        if reads_time and time not in selection.required:  # a row with no time has no fold
            selection = selection._replace(required=(*selection.required, str(time)))
        self.errors = specifications[0].errors
        self.specifications = [each._replace(selection=selection, errors=None) for each in specifications]
        self.observations = observations_for(self.specifications, source.numbered())
        self.scheme = Scheme.of(folds, seed, self.observations[0])

    def cross_validate(self, back_transformed: Collection[int] = ()) -> list[CrossValidation]:
        """They are scored on the rows that every one of them can predict.

        Those at the positions `back_transformed` have a logged response, and are scored on what it is the logarithm of.
        """
        undone = [position in back_transformed for position in range(len(self.specifications))]
        scores = [
            scores_without_refits(specification, rows, self.scheme, back_transform=back_transform)
            for specification, rows, back_transform in zip(self.specifications, self.observations, undone)
        ]
        for fold in np.flatnonzero(np.any([each.unscored for each in scores], axis=0)).tolist():
            for each, refitted in zip(scores, self._refitted(fold, undone)):
                each.set_fold(fold, refitted)
        return [self._pooled(*each) for each in zip(self.observations, scores, undone)]

    @cached_property
    def estimates(self) -> list[Estimate]:
        """From all the rows."""
        return [each.fit(rows) for each, rows in zip(self.specifications, self.observations)]

    @cached_property
    def _losses(self) -> list[RowLoss | None]:
        """A loss that has a scale takes the least of those of one response's models, so that it judges them alike."""
        estimator = self.specifications[0].estimator
        if not isinstance(estimator, Loss):
            return [None] * len(self.specifications)
        least: dict[str, float] = {}
        for each in self.estimates if estimator.has_scale else ():
            least[each.design.response] = min(least.get(each.design.response, math.inf), each.fit.details["scale"])
        scales = [least.get(rows.design.response, math.nan) for rows in self.observations]
        return [partial(estimator.of_errors, scale=scale) for scale in scales]

    @property
    def notes(self) -> list[str]:
        """What holds for all of them: any doubt about the rows, and what the folds measure."""
        rows = self.observations[0]
        return [*warnings_on_rows(rows.tally, rows.source), *self._on_folds()]

    def _on_folds(self) -> list[str]:
        time, readings = self.observations[0].selection.timeline.time, self.observations[0].source.readings
        if self.scheme.is_forward:
            order = "in row order" if time is None else f"by {printable(time)}"
            return [f"The folds go forward: each is predicted from earlier rows only, {order}."]
        columns = {name for rows in self.observations for term in rows.design.terms for name in term.columns}
        dates = sorted(name for name in columns if name in readings and readings[name].kind == DATE)
        if not self.scheme.is_scattered or (time is None and not dates):
            return []
        # A lag of a date cannot be the time, but the date itself can.
        name = time or self.observations[0].selection.timeline.in_data(dates)[0]
        remedy = forward_option() if time else option("time", name)
        return [
            f"This measures interpolation, since each held-out row is predicted from rows on both sides of it in "
            f"{printable(name)}. To measure forecasts, use {remedy}."
        ]

    def _refitted(self, fold: int, undone: Sequence[bool]) -> list[Scores]:
        """Each model's scores on one fold, after a fit from scratch to its training rows."""
        predictors = [
            Predictor(Projection(estimate), unseen="missing", back_transform=back_transform)
            for estimate, back_transform in zip(self._fitted_for(fold), undone)
        ]
        held_out: Observations = self.observations[0].filtered(self.scheme.held_out(fold))
        of_rows, losses = partial(Scores.of_rows, frequencies=held_out.selection.has_frequencies), self._losses

        def scores(chunk: Chunk) -> list[Scores]:
            batch, weights = rows_kept(chunk.batch, chunk.keep, chunk.block.weights)
            found = [HeldOut.of(predictor, batch) for predictor in predictors]
            unscored = np.any([np.isnan(each.errors) for each in found], axis=0)
            return [
                of_rows(observed, np.where(unscored, np.nan, errors), weights, loss=loss).summed()
                for (observed, errors), loss in zip(found, losses)
            ]

        return held_out.reduce(scores, Scores.merged_in_pairs)

    def _fitted_for(self, fold: int) -> list[Estimate]:
        try:
            training = observations_for(self.specifications, self.observations[0].source, self.scheme.training(fold))
            return [specification.fit(rows) for specification, rows in zip(self.specifications, training)]
        except DataError as error:
            if self.scheme.starts is None:
                raise
            start = self.scheme.starts[fold]
            if self.observations[0].selection.timeline.time is None:
                (start,) = self.observations[0].source.places([start])
            raise DataError(
                f"A forward fold trains on just the rows before {start}, and those cannot be fitted. {error} "
                "With fewer folds, the first has more rows to train on."
            ) from None

    def _pooled(self, rows: Observations, scores: Scores, back_transform: bool) -> CrossValidation:
        if not scores.weight.any():
            raise self._nothing_scored()
        rmse, r_squared = scores.pooled()
        with np.errstate(invalid="ignore"):
            fold_rmse, fold_losses = np.sqrt(scores.errors / scores.weight), scores.loss / scores.weight
        by_fold = {"fold": self.scheme.labels}
        if self.scheme.starts is not None:
            by_fold["start"] = self.scheme.starts
        by_fold |= {"n": scores.n.astype(int), "rmse": fold_rmse, "unscored": scores.unscored.astype(int)}
        if self._losses[0]:
            by_fold["loss"] = fold_losses
        has_rows, scale = scores.n + scores.unscored > 0, rows.design.response_scale
        return CrossValidation(
            formula=rows.design.text,
            response=scale.original if scale and back_transform else rows.design.response,
            rmse=rmse,
            r_squared=r_squared,
            n=int(scores.n.sum()),
            unscored=int(scores.unscored.sum()),
            folds=Table({name: values[has_rows] for name, values in by_fold.items()}),
            loss=float(scores.loss.sum() / scores.weight.sum()) if self._losses[0] else None,
            _warnings=[*warnings_on_rows(rows.tally, rows.source), *self._on_folds()],
        )

    def _nothing_scored(self) -> DataError:
        if not self.scheme.is_forward:
            return DataError("No held-out row could be predicted from the others. Use fewer terms, or more rows.")
        return DataError(
            "No held-out row could be predicted from the earlier ones. If the formula has an effect for each period, a "
            f"later period has none: use a trend in its place, or random folds, as with {option('folds', 10)}. "
            "Otherwise use fewer terms, or more rows."
        )

"""How well a fitted model predicts other rows."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..advice import option, spelt
from ..display import counted, listing, number, printable, wrapped
from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..fitted_rows import columns_present
from ..inference.prediction import Predictor, rows_to_examine
from ..inference.projection import Projection
from ..rows.observations import reduce_batches
from ..rows.selection import RowSelection, without_rows
from ..rows.weights import Weights
from ..sources import Batch, Source
from .held_out import HeldOut, rows_kept
from .scores import Scores

_CACHED_ROWS = 2**16  # the errors of so many stay in the cache until they are summed


@dataclass(frozen=True)
class Score:
    """A model's errors on some rows, as `Model.score` gives them.

    Attributes:
        formula: as it was written.
        response: what the errors are on the scale of.
        rmse: the root mean squared error.
        mae: the mean absolute error.
        r_squared: about the mean of the rows scored. It is negative if that mean would have predicted them better.
        n: how many observations were scored.
        unscored: how many could not be.
        notes: sentences about those, and about the scale and any weights.
    """

    formula: str
    response: str
    rmse: float
    mae: float
    r_squared: float
    n: int
    unscored: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The attributes as plain values that are fit for strict JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        lacking = [name for name, value in values.items() if isinstance(value, float) and not math.isfinite(value)]
        return values | dict.fromkeys(lacking)

    def __repr__(self) -> str:
        sizes = counted(self.n, "row") + (f", and {self.unscored:,} unscored" if self.unscored else "")
        errors = f"RMSE {number(self.rmse, 4)} and MAE {number(self.mae, 4)} in {self.response}"
        paragraphs = [f"Score of {self.formula}: {sizes}", f"{errors}, R² {number(self.r_squared, 4)}", *self.notes]
        return "\n".join(line for paragraph in paragraphs for line in wrapped(paragraph))


class ErrorSums(NamedTuple):
    """What some rows add to a score."""

    scores: Scores  # as one fold
    absolute: float  # the weighted sum of absolute errors
    incomplete: int  # the observations that are unscored for a missing value
    missing: Counter[str]  # those, by column
    weightless: int  # rows of weight 0

    @classmethod
    def of(cls, predictor: Predictor, selection: RowSelection, batch: Batch) -> ErrorSums:
        keep, all_weights, tally = selection.apply(batch, {})
        batch, weights = rows_kept(batch, keep, all_weights)
        observed, errors = HeldOut.of(predictor, batch)
        scores = Scores.of_rows(observed, errors, weights, frequencies=selection.has_frequencies)

        is_unscored = np.isnan(errors)
        rows, suspects = rows_to_examine(batch, is_unscored)
        counts = scores.unscored[rows]
        gaps = predictor.design.missing(suspects, response=True) if suspects.size else {}
        complete = without_rows(None, gaps, suspects.size)
        missing = Counter({name: int(counts[lacking].sum()) for name, lacking in gaps.items()})
        absolute = np.abs(errors)
        absolute[np.flatnonzero(is_unscored)] = 0
        return cls(
            scores=scores.summed().merge(Scores.of_one_fold(unscored=tally.incomplete)),  # those lack their weights
            absolute=float(weights @ absolute),
            incomplete=(0 if complete is None else int(counts @ ~complete)) + tally.incomplete,
            missing=missing + tally.missing,
            weightless=tally.weightless,
        )

    def merge(self, other: ErrorSums) -> ErrorSums:
        return ErrorSums(
            scores=self.scores.merge(other.scores),
            absolute=self.absolute + other.absolute,
            incomplete=self.incomplete + other.incomplete,
            missing=self.missing + other.missing,
            weightless=self.weightless + other.weightless,
        )

    def notes(self) -> list[str]:
        """Why rows were not scored."""
        found = []
        if self.incomplete:
            causes = listing(f"{count:,} in {printable(name)}" for name, count in self.missing.most_common())
            found.append(f"{counted(self.incomplete, 'row')} not scored, for missing values: {causes}.")
        if unseen := self.scores.unscored[0] - self.incomplete:
            cause = "a level or combination of values that the model has not seen"
            found.append(f"{counted(unseen, 'row')} not scored, for {cause}.")
        if self.weightless:
            found.append(f"{counted(self.weightless, 'row')} of weight 0 not counted.")
        return found


def score(projection: Projection, data: Any, *, unseen: str, back_transform: bool) -> Score:
    """One pass. As in a prediction, the fit's filter plays no part. Its weights do, if the data have them."""
    predictor = Predictor(projection, unseen=unseen, back_transform=back_transform)
    estimate = projection.estimate
    if back_transform and math.isnan(estimate.estimator.error_variance(estimate) or 0):
        raise OptionError(
            f"The fit passes through every row, so it has no error variance to correct by. Leave out "
            f"{option('back_transform')}."
        )
    source, weights = _open(predictor, data)
    on_batch = partial(ErrorSums.of, predictor, RowSelection(weights))
    sums = reduce_batches(source, on_batch, ErrorSums.merge, min(predictor.most_rows, _CACHED_ROWS))
    if not sums.scores.weight.any():
        causes = " ".join(sums.notes()) or "It has no rows."
        raise DataError(f"Nothing in {source.label} can be scored. {causes} Give rows that the model can predict.")

    rmse, r_squared = sums.scores.pooled()
    scale = estimate.design.response_scale
    return Score(
        formula=estimate.design.text,
        response=scale.original if scale and back_transform else estimate.design.response,
        rmse=rmse,
        mae=sums.absolute / float(sums.scores.weight[0]),
        r_squared=r_squared,
        n=int(sums.scores.n[0]),
        unscored=int(sums.scores.unscored[0]),
        notes=[
            *sums.notes(),
            *_on_scale(estimate, back_transform),
            *_on_selection(estimate.selection, is_weighted=weights is not None),
            *source.notes,
        ],
    )


def _open(predictor: Predictor, data: Any) -> tuple[Source, Weights | None]:
    """The rows, and the fit's weights if the data have what those are made from."""
    estimate = predictor.estimate
    weights = estimate.selection.weights
    if weights and not columns_present(estimate, data)(weights.columns):
        weights = None
    values = weights.columns if weights else predictor.weight_columns  # a back-transformed prediction needs them
    source = predictor.design.open(data, estimate.options, response=True, values=values, timeline=predictor.timeline)
    return source, weights


def _on_scale(estimate: Estimate, back_transform: bool) -> list[str]:
    scale, response = estimate.design.response_scale, printable(estimate.design.response)
    if not (scale and scale.logarithm) or estimate.estimator.error_variance(estimate) is None:
        return []
    original = printable(scale.original)
    if back_transform:
        return [f"Predictions of {response} are back-transformed to the mean of {original}, by the fit's own variance."]
    how = spelt(python="back_transform=True", command="--back-transform")
    return [f"For errors in {original} itself, score with {how}."]


def _on_selection(selection: RowSelection, *, is_weighted: bool) -> list[str]:
    found = []
    if weights := selection.weights:
        kind, text = "frequencies" if weights.frequencies else "weights", printable(weights.text)
        name = kind if text == kind else f"{kind} ({text})"
        if is_weighted:
            found.append(f"Rows count by the fit's {name}.")
        else:
            found.append(f"Every row counts once, since these data lack the fit's {name}.")
    if selection.where:
        found.append(f"The fit's filter ({printable(selection.where.label)}) is not applied to these rows.")
    return found

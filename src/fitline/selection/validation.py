"""Cross-validation.

Every fold is fitted and scored from one pass's moments, unless only a real refit would be right.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..display import counted, number, printable
from ..errors import DataError
from ..extended import ALL_SLICES
from ..fitting.folds import Folds, fold_by, held_out_errors, seeded_folds
from ..fitting.keys import Keys
from ..fitting.observations import Chunk, Observations, RowSelection
from ..fitting.penalties import described, penalised
from ..fitting.precision import PROMISE, worst_error
from ..formula import Design
from ..formula.levels import sort_labels
from ..inference.influence import row_measures
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..solvers.direct import solve
from ..solvers.solution import Problem
from ..sources import Batch, Source
from ..specification import Specification
from ..table import Table
from .scores import Scores, scores_of, scores_of_rows


@dataclass(frozen=True)
class CrossValidation:
    """Errors on held-out rows, pooled. `unscored` counts the rows that their training rows could not predict."""

    formula: str
    response: str
    rmse: float
    r_squared: float
    n: int
    unscored: int
    folds: Table

    @property
    def rmse_spread(self) -> float:
        """The standard deviation of the folds' RMSEs."""
        each = self.folds["rmse"][~np.isnan(self.folds["rmse"])]
        return float(each.std(ddof=1)) if len(each) > 1 else math.nan

    @property
    def notes(self) -> list[str]:
        cause = "want of a level or combination of values among the training rows"
        return [f"{counted(self.unscored, 'held-out row')} could not be scored, for {cause}."] if self.unscored else []

    def __repr__(self) -> str:
        return "\n".join(
            [
                (
                    f"Cross-validation of {printable(self.formula)}: "
                    f"{counted(self.n, 'row')} in {counted(len(self.folds), 'fold')}"
                ),
                (
                    f"RMSE {number(self.rmse, 4)} in {printable(self.response)} (sd over folds "
                    f"{number(self.rmse_spread, 2)}), R² {number(self.r_squared, 4)}"
                ),
                *self.notes,
            ]
        )


class Scheme(NamedTuple):
    """How rows are dealt into folds. Without `folds`, each row is its own."""

    folds: Folds | None
    labels: Any = None

    @staticmethod
    def columns(folds: Any, seed: Any) -> list[str]:
        limits.require_whole("seed", seed, 0)
        if not isinstance(folds, str):
            limits.require_whole("folds", folds, 2, limits.FOLDS)
        return [folds] if isinstance(folds, str) and folds != "loo" else []

    @classmethod
    def of(cls, folds: Any, seed: int, source: Source) -> Scheme:
        if not isinstance(folds, str):
            return cls(seeded_folds(int(folds), int(seed)), np.arange(folds))
        if folds == "loo":
            return cls(None)
        keys = Keys(source, folds, limits.FOLDS)
        if len(keys) < 2:
            raise DataError(f"Column {folds} must have at least two different values to give folds.")
        labels = sort_labels(keys.texts())
        rank = {text: place for place, text in enumerate(labels)}
        ranks = np.array([*(rank[text] for text in keys.texts()), -1])
        return cls(Folds(len(keys), lambda batch: ranks[keys.codes(batch)]), np.array(labels, object))


def cross_validate(specifications: Sequence[Specification], source: Source, scheme: Scheme) -> list[CrossValidation]:
    """The specifications are scored on the same rows: those that every one of them can predict."""
    specifications, source, folds = (
        [specification._replace(errors="classical") for specification in specifications],
        source.numbered(),
        scheme.folds,
    )
    fitted = [specification.observations(source) for specification in specifications]
    labels = scheme.labels if folds else np.concatenate(fitted[0].reduce(lambda chunk: [chunk.used()[1]], list.__add__))
    scores = [
        _without_refits(specification, observations, folds, len(labels))
        for specification, observations in zip(specifications, fitted)
    ]
    for place in np.flatnonzero(np.any([each.unscored for each in scores], axis=0)).tolist():
        held_out = partial(_in_fold, folds, place) if folds else partial(_is_row, labels[place])
        for each, found in zip(scores, _refitted(specifications, source, held_out)):
            for column, value in zip(each, found):
                column[place] = value[0]
    return [_pooled(observations.recipe.design, labels, each) for observations, each in zip(fitted, scores)]


def _without_refits(
    specification: Specification, observations: Observations, folds: Folds | None, count: int
) -> Scores:
    """A fold that only a real refit can score is marked as unscored."""
    penalty = specification.method.penalty
    if (
        specification.method.solver
        or (penalty and (penalty.alpha is None or not folds))
        or observations.recipe.design.span_depends_on_constants
        or (penalty and observations.recipe.design.has_constants)
    ):
        return Scores.pending(count)
    if folds:
        return Scores.joined(
            [found or Scores.pending(1) for found in _from_moments(specification, observations, folds)]
        )
    return _leave_one_out(specification, observations)


def _pooled(design: Design, labels: np.ndarray, scores: Scores) -> CrossValidation:
    if not scores.weight.any():
        raise DataError("No held-out row could be predicted from the others. Use fewer terms, or more rows.")
    rmse, explained = scores.pooled()
    used = scores.n + scores.unscored > 0
    with np.errstate(invalid="ignore"):
        each = {
            "fold": labels,
            "n": scores.n.astype(int),
            "rmse": np.sqrt(scores.errors / scores.weight),
            "unscored": scores.unscored.astype(int),
        }
    table = Table({name: values[used] for name, values in each.items()})
    return CrossValidation(
        design.text, design.response, rmse, explained, int(scores.n.sum()), int(scores.unscored.sum()), table
    )


def _from_moments(specification: Specification, observations: Observations, folds: Folds) -> list[Scores | None]:
    """None for a fold that needs a refit: its training rows lack a level, or its moments are too coarse."""
    layout, penalty = observations.recipe.design.layout, specification.method.penalty
    for slices in (0, ALL_SLICES):
        folded = fold_by(observations, folds, slices)
        if np.count_nonzero(folded.counts) < 2:
            raise DataError("Cross-validation needs rows in at least two folds.")
        whole, trainings = folded.trainings()
        overall = None if penalty else solve(Problem.of(whole, layout))
        if penalty:
            rss = penalised(described(penalty, penalty.alpha or 0.0), whole, layout, folded.tally.n)[1].rss
            fine_enough = rss > 1e-5 * whole.gross_squares[layout.target]
        else:
            fine_enough = worst_error(overall, folded.tally.n) <= PROMISE
        if fine_enough:
            break
    found: list[Scores | None] = []
    for held_out, training, n in zip(folded.moments, trainings, folded.counts):
        present = np.count_nonzero(training.all_gross_squares()[layout.dense :]) == np.count_nonzero(
            whole.all_gross_squares()[layout.dense :]
        )
        if not n:
            found.append(scores_of(held_out, layout, 0.0, 0))
            continue
        if penalty and present:
            solution = penalised(described(penalty, penalty.alpha or 0.0), training, layout, folded.tally.n - n)[1]
        elif present and overall:
            solution = solve(Problem.of(training, layout))  # type: ignore[assignment]
            present = worst_error(solution, folded.tally.n - n) <= PROMISE and bool(
                (solution.aliased == overall.aliased).all()
            )
        errors = held_out_errors(held_out, layout, solution.shift, solution.centred[None])[0] if present else 0.0
        found.append(scores_of(held_out, layout, errors, n) if present else None)
    return found


def _leave_one_out(specification: Specification, observations: Observations) -> Scores:
    """Without a row, its error is its residual over one minus its leverage."""
    projection = Projection(specification.fit(observations))
    frequencies = bool(specification.weights and specification.weights.frequencies)

    def errors(chunk: Chunk) -> list[Scores]:
        view, measures = row_measures(projection, chunk)
        weights = np.ones(view.block.size) if view.block.weights is None else view.block.weights
        remaining = 1 - measures["leverage"] * (weights if frequencies else 1)
        # Near leverage 1 the division magnifies rounding, so those few rows are left to be refitted.
        held_out = view.residuals / np.where(remaining > 1e-4, remaining, np.nan)
        return [scores_of_rows(measures["fitted"] + view.residuals, held_out, weights, frequencies)]

    parts: list[Scores] = observations.reduce(errors, list.__add__, projection.precise, projection.most_rows)
    return Scores.joined(parts)


def _refitted(specifications: Sequence[Specification], source: Source, held_out: Any) -> list[Scores]:
    estimates = [
        specification.fit(specification.observations(source, lambda batch: ~held_out(batch)))
        for specification in specifications
    ]
    predictors = [Predictor(Projection(estimate), unseen="missing") for estimate in estimates]
    selection, design = (
        RowSelection(specifications[0].weights, specifications[0].required, held_out),
        estimates[0].design,
    )
    frequencies = bool(selection.weights and selection.weights.frequencies)

    def score(batch: Batch) -> list[Scores]:
        keep: Any
        keep, weights, _ = selection.apply(batch, design.missing(batch, True))
        part, weights = batch.take(np.flatnonzero(keep)), np.ones(keep.sum()) if weights is None else weights[keep]
        errors = np.array([predictor.residuals(part)["residual"] for predictor in predictors])
        errors[:, np.isnan(errors).any(axis=0)] = np.nan
        observed: Any = (estimate.design.block(part, None, skip_unseen=True).response for estimate in estimates)
        return [scores_of_rows(*pair, weights, frequencies).summed() for pair in zip(observed, errors)]

    return source.reduce(score, lambda *both: [Scores.joined(pair).summed() for pair in zip(*both)], design.batch_rows)


def _in_fold(folds: Folds, fold: int, batch: Batch) -> np.ndarray:
    return folds.of(batch) == fold


def _is_row(row: int, batch: Batch) -> np.ndarray:
    return np.arange(batch.start, batch.start + batch.size) == row

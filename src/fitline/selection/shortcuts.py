"""Held-out errors without refitting, for an estimator that allows it. Each gives what real refits would."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..errors import DataError
from ..estimate import Estimate, Fit
from ..estimators.protocol import Estimator
from ..inference.influence import measure_influence
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..moments import Moments
from ..rows.folds import Folds, FoldSums, sum_by_fold
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.summed import require_range
from ..rows.tally import Tally
from ..solvers.precision import SummedRows, accurate_rss
from ..specification import Specification
from .held_out import HeldOut, rows_kept
from .schemes import Scheme
from .scores import Scores


def scores_without_refits(
    specification: Specification, observations: Observations, scheme: Scheme, *, back_transform: bool
) -> Scores:
    """A fold that only a real refit can score is left pending."""
    estimator, design = specification.estimator, observations.design
    # The design was learnt from all the rows, so its constants must not be able to carry any into their predictions.
    leaks = design.span_depends_on_constants if estimator.is_equivariant else design.has_constants
    if scheme.folds and estimator.fits_from_moments and not leaks and not estimator.prefers_rows(observations):
        fits = _FoldFits(estimator, observations, scheme.folds)
        if back_transform or design.offsets:
            return _row_by_row(fits, specification, observations, back_transform)
        return Scores.joined([fits.scores(fold) for fold in scheme.folds.held_out])
    if not scheme.folds and estimator.has_leave_one_out_formula and not leaks:
        return _leave_one_out(Projection(specification.fit(observations)), observations, back_transform)
    return Scores.pending(len(scheme.labels))


@dataclass(kw_only=True)
class _SomeFolds(SummedRows):
    """The rows of some of the folds. Whatever precision any of them asks for, one pass gives it to all."""

    pick: Callable[[FoldSums], Moments]
    sums_at: Callable[[int], FoldSums]  # by the number of slices

    def resummed(self, slices: int) -> Moments:
        return self.pick(self.sums_at(slices))


class _FoldFits:
    """Each fold's fit and scores, from one pass for the moments of them all."""

    def __init__(self, estimator: Estimator, observations: Observations, folds: Folds) -> None:
        self.folds, self._estimator, self._layout = folds, estimator, observations.layout
        self._sums_at = cache(partial(sum_by_fold, observations, folds))
        self.sums = self._sums_at(0)
        if np.count_nonzero(self.sums.counts) < 2:
            raise DataError("Cross-validation needs rows in at least two folds.")
        require_range(observations, self.sums.whole)
        whole = self._rows(lambda sums: sums.whole, self.sums.tally.n)
        self._aliased = estimator.fit_moments(whole).solutions.aliased

    def training_count(self, fold: int) -> int:
        return int(self.sums.counts[self.folds.trains(np.arange(self.folds.number), fold)].sum())

    def fit(self, fold: int) -> Fit | None:
        """To the fold's training rows; or None if a real refit could differ."""
        training = self._rows(lambda sums: self.folds.training(sums, fold), self.training_count(fold))
        if self._levels_in(training.moments) < self._levels_in(self.sums.whole):
            return None
        fit = self._estimator.fit_moments(training).for_target(0)
        return None if fit.solution.error or (fit.solution.aliased != self._aliased).any() else fit

    def scores(self, fold: int) -> Scores:
        if not (n := self.sums.counts[fold]):
            return Scores.of_one_fold()
        if (fit := self.fit(fold)) is None:
            return Scores.pending()
        errors = accurate_rss(self._rows(lambda sums: sums.held_out[fold], n), fit.solution.shift, fit.solution.centred)
        return Scores.of_moments(self.sums.held_out[fold], self._layout.target, n=n, errors=errors)

    def _rows(self, pick: Callable[[FoldSums], Moments], n: float) -> SummedRows:
        return _SomeFolds(pick(self.sums), self._layout, n=n, pick=pick, sums_at=self._sums_at)

    def _levels_in(self, moments: Moments) -> int:
        return int(np.count_nonzero(moments.all_gross_squares()[self._layout.dense :]))


def _row_by_row(
    fits: _FoldFits, specification: Specification, observations: Observations, back_transform: bool
) -> Scores:
    """For a scale that the moments are not on: a second pass predicts each row by its fold's fit."""
    folds, frequencies = fits.folds, observations.selection.has_frequencies
    by_fold, predictors = {}, {}
    for fold in folds.held_out:
        by_fold[fold] = Scores.pending() if fits.sums.counts[fold] else Scores.of_one_fold()
        if fits.sums.counts[fold] and (fit := fits.fit(fold)):
            n = fits.training_count(fold)
            estimate = replace(specification.estimate(observations, fit), tally=Tally(rows=n, n=n))
            predictors[fold] = Predictor(Projection(estimate), unseen="missing", back_transform=back_transform)

    def scores(chunk: Chunk) -> list[Scores]:
        codes, found = folds.of(chunk.batch), []
        for fold, predictor in predictors.items():
            keep = codes == fold if chunk.keep is None else (codes == fold) & chunk.keep
            batch, weights = rows_kept(chunk.batch, keep, chunk.block.weights)
            found.append(Scores.of_rows(*HeldOut.of(predictor, batch), weights, frequencies=frequencies).summed())
        return found

    if predictors:
        by_fold.update(zip(predictors, observations.reduce(scores, Scores.merged_in_pairs)))
    return Scores.joined(list(by_fold.values()))


def _leave_one_out(projection: Projection, observations: Observations, back_transform: bool) -> Scores:
    """Without a row, its error is its residual over one minus its leverage."""
    estimate, frequencies = projection.estimate, observations.selection.has_frequencies
    logarithm = estimate.design.logarithm if back_transform else None

    def scores(chunk: Chunk) -> list[Scores]:
        rows, influence = measure_influence(projection, chunk)
        observed, weights = rows.block.observed, rows.block.row_weights()
        remaining = 1 - (influence.leverage * weights if frequencies else influence.leverage)
        # Near leverage 1 the division magnifies rounding, so those few rows are left to be refitted.
        errors = rows.residuals / np.where(remaining > 1e-4, remaining, np.nan)
        if logarithm:
            variances = _variances_without_rows(estimate, weights * rows.residuals * errors, weights)
            with np.errstate(over="ignore"):
                observed, predicted = logarithm.undo(observed), logarithm.undo(observed - errors, variances)
            errors = observed - predicted
        return [Scores.of_rows(observed, errors, weights, frequencies=frequencies)]

    return Scores.joined(projection.reduce(observations, scores, operator.add))


def _variances_without_rows(estimate: Estimate, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's error variance by a fit to the others, whose residual sum is less by that row's share."""
    rss = np.maximum(estimate.solution.rss - shares, 0)
    if estimate.selection.has_frequencies:
        divisors = estimate.df_resid - weights
    else:
        divisors = (estimate.df_resid - 1) * weights
    return rss / np.where(divisors > 0, divisors, np.nan)

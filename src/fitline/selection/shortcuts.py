"""Held-out errors without refitting, for an estimator that allows it. Each gives what real refits would."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..errors import DataError
from ..estimators.protocol import Estimator
from ..extended import rounded
from ..inference.influence import measure_influence
from ..inference.projection import Projection
from ..moments import Moments
from ..rows.folds import Folds, FoldSums, sum_by_fold
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.summed import require_range
from ..solvers.precision import SummedRows, accurate_rss
from ..specification import Specification
from .schemes import Scheme
from .scores import Scores


def scores_without_refits(specification: Specification, observations: Observations, scheme: Scheme) -> Scores:
    """A fold that only a real refit can score is left pending."""
    estimator, design = specification.estimator, observations.design
    # The design was learnt from all the rows, so its constants must not be able to carry any into their predictions.
    leaks = design.span_depends_on_constants if estimator.is_equivariant else design.has_constants
    if scheme.folds and estimator.fits_from_moments and not leaks:
        return _from_moments(estimator, observations, scheme.folds)
    if not scheme.folds and estimator.has_leave_one_out_formula and not leaks:
        return _leave_one_out(Projection(specification.fit(observations)), observations)
    return Scores.pending(len(scheme.labels))


@dataclass(kw_only=True)
class _SomeFolds(SummedRows):
    """The rows of some of the folds. Whatever precision any of them asks for, one pass gives it to all."""

    pick: Callable[[FoldSums], Moments]
    sums_at: Callable[[int], FoldSums]  # by the number of slices

    def resummed(self, slices: int) -> Moments:
        return self.pick(self.sums_at(slices))


def _from_moments(estimator: Estimator, observations: Observations, folds: Folds) -> Scores:
    sums_at = cache(partial(sum_by_fold, observations, folds))
    sums, layout = sums_at(0), observations.layout
    if np.count_nonzero(sums.counts) < 2:
        raise DataError("Cross-validation needs rows in at least two folds.")
    require_range(observations, sums.whole)

    def rows(pick: Callable[[FoldSums], Moments], n: float) -> SummedRows:
        return _SomeFolds(pick(sums), layout, n=n, pick=pick, sums_at=sums_at)

    def levels_in(moments: Moments) -> int:
        return int(np.count_nonzero(moments.all_gross_squares()[layout.dense :]))

    aliased = estimator.fit_moments(rows(lambda each: each.whole, sums.tally.n)).solutions.aliased

    def score(fold: int, n: float) -> Scores:
        if not n:
            return Scores.of_one_fold()
        if levels_in(sums.training[fold]) < levels_in(sums.whole):
            return Scores.pending()
        training = rows(lambda each: each.training[fold], sums.tally.n - n)
        solution = estimator.fit_moments(training).for_target(0).solution
        if solution.error or (solution.aliased != aliased).any():
            return Scores.pending()
        errors = accurate_rss(rows(lambda each: each.held_out[fold], n), solution.shift, solution.centred)
        return Scores.of_moments(sums.held_out[fold], layout.target, n=n, errors=errors)

    return Scores.joined([score(fold, n) for fold, n in enumerate(sums.counts)])


def _leave_one_out(projection: Projection, observations: Observations) -> Scores:
    """Without a row, its error is its residual over one minus its leverage."""
    frequencies = observations.selection.has_frequencies

    def scores(chunk: Chunk) -> list[Scores]:
        rows, influence = measure_influence(projection, chunk)
        weights = rows.block.row_weights()
        remaining = 1 - (influence.leverage * weights if frequencies else influence.leverage)
        # Near leverage 1 the division magnifies rounding, so those few rows are left to be refitted.
        errors = rows.residuals / np.where(remaining > 1e-4, remaining, np.nan)
        return [Scores.of_rows(rounded(rows.block.response), errors, weights, frequencies=frequencies)]

    return Scores.joined(projection.reduce(observations, scores, operator.add))

"""Penalised fits, and the choice of alpha by cross-validation."""

from functools import partial

import numpy as np

from ..block import Layout
from ..errors import DataError
from ..estimate import Penalised
from ..extended import ALL_SLICES, extend
from ..moments import Moments, moments_of
from ..solvers.direct import solve
from ..solvers.penalised import Penalty, Slopes
from ..solvers.solution import Solution, uncentred
from .folds import Folded, held_out_errors
from .precision import PROMISE, Passes, worst_error

ALPHA_FOLDS = 10


def penalised(
    chosen: Penalised, moments: Moments, layout: Layout, n: float, passes: Passes | None = None
) -> tuple[Moments, Solution, Penalised]:
    """The solution at one alpha. `passes` lets ridge refold more precisely."""
    slopes = Slopes(moments, layout, chosen.standardize, chosen.positive)
    if chosen.positive or (chosen.l1_ratio and chosen.alpha):
        found, gap = slopes.minimise(chosen.alpha, chosen.l1_ratio, np.zeros(len(slopes.free)))
        return moments, slopes.solution(slopes.centred(found)), chosen._replace(gap=gap)
    ridge = solve(slopes.ridged(chosen.alpha))
    # With more columns than rows the residuals may have no degrees of freedom, and only the estimates matter.
    if not moments.precise and worst_error(ridge, len(layout.columns) + n, 0.0) > PROMISE:
        moments = passes(partial(moments_of, slices=ALL_SLICES), Moments.merge) if passes else moments.extended()
        return penalised(chosen, moments, layout, n)
    assert ridge
    return moments, slopes.solution(extend(ridge.centred)), chosen


def choose_alpha(penalty: Penalty, folded: Folded, layout: Layout) -> tuple[Moments, Penalised]:
    """The alpha with the least pooled held-out error along a path."""
    if np.count_nonzero(folded.counts) < 3:
        raise DataError("Choosing alpha by cross-validation needs at least 3 rows. Give an alpha.")
    moments, trainings = folded.trainings()
    whole = Slopes(moments, layout, penalty.standardize)
    alphas = whole.alphas(penalty.l1_ratio, folded.tally.rows)
    errors, weights = [], []
    for held_out, training in zip(folded.moments, trainings):
        if held_out.weight:
            slopes = Slopes(training, layout, penalty.standardize)
            centred = slopes.centred(slopes.path(alphas, penalty.l1_ratio))
            errors.append(held_out_errors(held_out, layout, slopes.problem.shift, centred))
            weights.append([held_out.weight])
    rmse = np.sqrt(np.sum(errors, axis=0) / np.sum(weights))
    doubt = np.sqrt(np.divide(errors, weights)).std(axis=0, ddof=1) / np.sqrt(len(errors))
    shift = whole.problem.shift
    estimates = uncentred(layout, shift, whole.centred(whole.path(alphas, penalty.l1_ratio)).T, shift[-1]).T
    return moments, described(penalty, float(alphas[rmse.argmin()]), np.column_stack([alphas, rmse, doubt, estimates]))


def described(penalty: Penalty, alpha: float, path: np.ndarray | None = None) -> Penalised:
    name = {0: "ridge", 1: "lasso"}.get(penalty.l1_ratio, "elastic net")  # type: ignore[call-overload]
    return Penalised(name, float(alpha), float(penalty.l1_ratio), bool(penalty.standardize), False, None, path)

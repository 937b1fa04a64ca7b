"""Goodness of fit, measured by squares. Each number is derived once, from the solution and the moments."""

import math
from collections.abc import Mapping

import numpy as np

from ..errors import FitlineError, OptionError
from ..estimate import Estimate, FitStatistics
from ..solvers.iteration import coefficients_from
from ..solvers.problem import solution_at
from .contrasts import Contrast


def residual_variance(estimate: Estimate) -> float:
    df = estimate.df_resid
    return estimate.solution.rss / df if df > 0 else math.nan


def total_squares(estimate: Estimate) -> float:
    """Of the response about its mean, or as in R about 0 if there is no intercept."""
    moments, layout = estimate.moments, estimate.design.layout
    squares = float(moments.centred_squares()[layout.target])
    if squares <= 64 * moments.roundoff * moments.gross_squares[layout.target]:  # a constant, but for rounding
        squares = 0.0
    return squares if layout.intercept else squares + float(moments.weight * moments.means()[layout.target] ** 2)


def r_squared(estimate: Estimate) -> float:
    total = total_squares(estimate)
    if not total:
        return math.nan
    has_slopes = estimate.rank > estimate.design.layout.intercept
    return 1 - estimate.solution.rss / total if has_slopes else 0.0


def cost(estimate: Estimate, coefficients: Mapping[str, float] | None) -> float:
    """RSS/(2n), at the estimates or at any coefficients."""
    if coefficients is None:
        return estimate.solution.rss / (2 * estimate.tally.n)
    if not estimate.estimator.has_own_moments():
        raise estimate.lacks("cost at other coefficients")
    if not estimate.has_all_moments:
        raise FitlineError(
            "The design is too wide for its moments to be kept, so the cost is known only at the estimates."
        )
    if not isinstance(coefficients, Mapping):
        raise OptionError(
            f'cost takes a mapping of terms to values, such as {{"x": 0.5}}, not a {type(coefficients).__name__}.'
        )
    values = np.nan_to_num(coefficients_from(coefficients, estimate.design.names))
    return solution_at(estimate.moments, estimate.design.layout, values).rss / (2 * estimate.tally.n)


def with_normal_theory(statistics: FitStatistics, estimate: Estimate) -> FitStatistics:
    """With the numbers that hold for least squares alone: sigma, adjusted R², the overall F and the likelihood."""
    n, df, rss = estimate.tally.n, estimate.df_resid, estimate.solution.rss
    intercept = int(estimate.design.layout.intercept)
    if df <= 0:
        return statistics
    statistics = statistics._replace(sigma=math.sqrt(rss / df))
    if statistics.r_squared is not None:
        statistics = statistics._replace(
            adj_r_squared=1 - (1 - statistics.r_squared) * (n - estimate.has_constant) / df
        )
    if estimate.rank > intercept:
        slopes = Contrast.of_effects(estimate)[intercept:].f_test()
        statistics = statistics._replace(f_df=slopes.df)
        if math.isfinite(slopes.statistic):
            statistics = statistics._replace(f_statistic=slopes.statistic, f_p=slopes.p)
    if rss > 0:
        log_likelihood = (estimate.tally.log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2
        parameters = n - df + 1  # as in R, the error variance counts
        statistics = statistics._replace(
            log_likelihood=log_likelihood,
            aic=2 * parameters - 2 * log_likelihood,
            bic=math.log(n) * parameters - 2 * log_likelihood,
        )
    return statistics

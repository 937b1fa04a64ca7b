"""How well a model predicts, in sentences and in the response's own units."""

import math

import numpy as np

from ..display import number
from ..estimate import Estimate
from ..inference.goodness import total_squares
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..rows.recipe import Chunk


def accuracy(projection: Projection, observations: Observations) -> list[str]:
    """A logged response takes a pass, for the misses of the response itself."""
    estimate = projection.estimate
    design, statistics, response = estimate.design, estimate.statistics, estimate.design.response
    if estimate.solution.rss == 0:
        sentence = f"The model fits {response} exactly on every row."
        return [sentence if estimate.df_resid > 0 else f"{sentence} With no rows to spare, any such model would."]

    found = []
    if design.response_scale and design.logarithm and estimate.estimator.error_variance(estimate) is not None:
        miss = _back_transformed_rmse(projection, observations)
        found.append(
            f"The model's predictions of {design.response_scale.original} itself typically miss by about "
            f"{number(miss)} (the root mean square on the fitted rows)."
        )
    miss, source = _typical_miss(estimate)
    subject = f"Those of {response}" if found else f"The model's predictions of {response}"
    found.append(f"{subject} typically miss by about {number(miss)} ({source}).")
    if statistics.sigma and estimate.estimator.error_variance(estimate) is None:
        found.append("That describes the bulk of the rows, and an outlier is missed by far more.")
    if statistics.within_r_squared is not None and estimate.rank:
        found.append(
            f"The predictors account for {statistics.within_r_squared:.1%} of the variation in {design.target} that "
            "the absorbed effects leave (within R²)."
        )
    if statistics.r_squared is not None and statistics.r_squared >= 0 and design.layout.intercept and estimate.rank > 1:
        alone = ""
        if not (estimate.selection.has_precision_weights or design.offsets):
            alone = f" The mean alone would miss by {number(math.sqrt(total_squares(estimate) / (statistics.n - 1)))}."
        share = min(statistics.r_squared, 0.999)
        amount = f"{'over ' if statistics.r_squared > share else ''}{share:.1%}"
        found.append(f"The model accounts for {amount} of the variation in {design.target} (R²).{alone}")
    return found


def _typical_miss(estimate: Estimate) -> tuple[float, str]:
    """With what it is."""
    if estimate.fit.path is not None:
        return float(estimate.fit.path[:, 1].min()), "the root mean square on held-out rows"
    if estimate.statistics.sigma is None or estimate.statistics.sigma == 0:
        return math.sqrt(estimate.solution.rss / estimate.moments.weight), "the root mean square on the fitted rows"
    if estimate.selection.has_precision_weights:
        return estimate.statistics.sigma / math.sqrt(estimate.moments.weight / estimate.tally.n), "at the mean weight"
    return estimate.statistics.sigma, "sigma"


def _back_transformed_rmse(projection: Projection, observations: Observations) -> float:
    estimate, linear = projection.estimate, projection.linear
    logarithm, variance = estimate.design.logarithm, estimate.estimator.error_variance(estimate)
    assert logarithm and variance is not None

    def squares(chunk: Chunk) -> float:
        block = chunk.block.kept()
        observed, weights = block.observed, block.row_weights()
        variances = variance / weights if estimate.selection.has_precision_weights else variance
        with np.errstate(over="ignore"):
            misses = logarithm.undo(observed) - logarithm.undo(observed - linear.residuals(block), variances)
            return float(weights @ misses**2)

    total = observations.reduce(squares, lambda first, second: first + second, precise=linear.precise_residuals)
    return math.sqrt(total / estimate.moments.weight)

"""Is the scatter the same everywhere? Koenker's form of the Breusch-Pagan test regresses the squared residuals."""

import math
from dataclasses import replace

import numpy as np

from ..advice import option
from ..block import Block, Layout
from ..display import number
from ..estimate import Estimate, Fit
from ..inference.distributions import chi_squared_p_value
from ..inference.projection import ProjectedRows
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "unequal_variance"
_LEAST_VARIATION = 0.25  # the fitted variance's standard deviation, over its mean


def auxiliary_block(estimate: Estimate, rows: ProjectedRows, scaled: np.ndarray) -> Block:
    """The scaled residuals already allow for precision weights, so only frequencies are kept."""
    frequencies = rows.block.weights if estimate.selection.has_frequencies else None
    return replace(rows.block, responses=[scaled * scaled], weights=frequencies)


def auxiliary_layout(working: Layout) -> Layout:
    """It has an intercept, whether or not the model does."""
    return working if working.intercept else working._replace(columns=np.append(0, working.columns))


def finding(estimate: Estimate, layout: Layout, auxiliary: Fit) -> Finding:
    moments = auxiliary.moments
    df = int(np.count_nonzero(~auxiliary.solution.aliased)) - 1
    mean, total = moments.means()[layout.target], moments.centred_squares()[layout.target]
    if not df:
        return skipped(NAME, "there are no predictors", breusch_pagan=None)
    if total < 1e-20 * moments.weight:
        return skipped(NAME, "the residuals are all of one size", breusch_pagan=None)
    explained = max(total - auxiliary.solution.rss, 0.0)
    statistic = estimate.tally.n * explained / total  # n R²
    p, variation = chi_squared_p_value(statistic, df), math.sqrt(explained / moments.weight) / mean
    remedies = "other weights" if estimate.selection.has_precision_weights else "weights"
    if estimate.sandwich:
        harm = "prediction intervals mislead. The model's standard errors already allow for it"
    else:
        harm = "classical errors and prediction intervals mislead"
        remedies += f", or robust errors ({option('se', 'hc3')})"
    return judged(
        NAME,
        warns=p < SIGNIFICANT and variation > _LEAST_VARIATION,
        bad=f"The scatter is wider in some places than in others, so {harm}.",
        good="Any inequality in the scatter is too slight, or too uncertain, to act on.",
        evidence=(
            f"The predictors move the residual variance by about {variation:.0%} (Breusch-Pagan "
            f"{number(statistic, 3)} on {df} df, {p_text(p)})."
        ),
        advice=f"{log_advice(estimate)}{remedies}.",
        breusch_pagan={"statistic": statistic, "df": df, "p": p},
    )

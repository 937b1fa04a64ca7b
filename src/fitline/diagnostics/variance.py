"""Is the scatter the same everywhere? Koenker's form of the Breusch-Pagan test regresses the squared residuals."""

import math
from dataclasses import replace

import numpy as np

from ..block import Block, Layout
from ..display import number
from ..estimate import Estimate
from ..fitting.precision import Solved
from ..inference.distributions import chi_squared_p_value
from ..inference.projection import ProjectedRows
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "unequal_variance"
_LEAST_VARIATION = 0.25  # the fitted variance's standard deviation, over its mean


def derived_block(view: ProjectedRows, scaled: np.ndarray, frequencies: bool) -> Block:
    return replace(view.block, responses=[scaled * scaled], weights=view.block.weights if frequencies else None)


def derived_layout(working: Layout) -> Layout:
    return working if working.intercept else working._replace(columns=np.append(0, working.columns))


def finding(estimate: Estimate, solved: Solved) -> Finding:
    moments, response = solved.moments, len(solved.moments.shift) - 1
    df = int(np.count_nonzero(~solved.solution.aliased)) - 1
    mean, total = moments.means()[response], moments.centred_squares()[response]
    if not df or total < 1e-20 * moments.weight:
        return skipped(
            NAME, "the residuals are all of one size" if df else "there are no predictors", breusch_pagan=None
        )
    explained = max(total - solved.solution.rss, 0.0)
    statistic = estimate.tally.n * explained / total
    p, variation = chi_squared_p_value(statistic, df), math.sqrt(explained / moments.weight) / mean
    errors = "keeping the robust errors, which allow for it" if estimate.robust else "robust errors (--se hc3)"
    return judged(
        NAME,
        p < SIGNIFICANT and variation > _LEAST_VARIATION,
        "The scatter is wider in some places than in others, so classical errors and prediction intervals mislead.",
        "Any inequality in the scatter is too slight, or too uncertain, to act on.",
        (
            f"The predictors move the residual variance by about {variation:.0%} (Breusch-Pagan "
            f"{number(statistic, 3)} on {df} df, {p_text(p)})."
        ),
        f"{log_advice(estimate)}weights, or {errors}.",
        breusch_pagan={"statistic": statistic, "df": df, "p": p},
    )

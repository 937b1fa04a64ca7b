"""Is the relationship straight? Ramsey's RESET adds the square and cube of the fitted values."""

import math
from dataclasses import replace

import numpy as np

from ..block import Block, Layout
from ..estimate import Estimate
from ..fitting.precision import Solved
from ..inference.distributions import f_p_value
from ..inference.geometry import View
from ..inference.statistics import total_squares
from .finding import SIGNIFICANT, Finding, judged, p_text, skipped

NAME = "curvature"
_LEAST_SHARE = 0.01  # of the residual variance


def derived_block(estimate: Estimate, view: View, fitted: np.ndarray) -> Block:
    layout, moments = estimate.design.layout, estimate.moments
    centre = moments.means()[layout.response] if layout.intercept else 0.0
    scaled = (fitted - centre) / (math.sqrt(total_squares(estimate) / moments.weight) or 1.0)
    squares = scaled * scaled
    return replace(view.block, dense=[*view.block.dense, squares, squares * scaled], response=view.residuals)


def derived_layout(working: Layout) -> Layout:
    columns = working.columns + 2 * (working.columns > working.dense)
    return Layout(working.dense + 2, working.sparse, np.append(columns, [working.dense + 1, working.dense + 2]))


def finding(estimate: Estimate, solved: Solved) -> Finding:
    solution = solved.solution
    assert solution.variances is not None
    # Rounding in the fitted values can leave a trace of a power that is really a combination of the design's columns.
    remains = (
        solution.variances[-2:]
        * solved.moments.all_bulk()[[-3 - solved.moments.sparse_width, -2 - solved.moments.sparse_width]]
    )
    df = int(np.count_nonzero(~solution.aliased[-2:] & (remains < 1e20)))
    if not df:
        return skipped(
            NAME, "the model already fits a mean to each distinct row, so it has no shape to get wrong", reset=None
        )
    if (df_resid := estimate.df_resid - df) < 3:
        return skipped(NAME, "there are too few rows", reset=None)
    gain = max(estimate.solution.rss - solution.rss, 0.0)
    statistic = gain / df / (solution.rss / df_resid) if solution.rss else math.inf
    p, share = float(f_p_value(statistic, df, df_resid)), gain / estimate.solution.rss
    return judged(
        NAME,
        p < SIGNIFICANT and share > _LEAST_SHARE,
        "The residuals follow a curve that the model misses.",
        "There is no sign of a missed curve that matters.",
        f"Powers of the fitted values explain {share:.1%} of the residual variance (RESET F = {statistic:.3g}, {p_text(p)}).",
        "a log of the response or of a predictor, poly(x, 2), or an interaction.",
        reset={"statistic": statistic, "df": df, "p": p},
    )

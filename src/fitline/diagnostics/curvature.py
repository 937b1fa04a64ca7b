"""Is the relationship straight? Ramsey's RESET adds the square and cube of the fitted values."""

import math
from dataclasses import replace

import numpy as np

from ..block import Block, Layout
from ..display import number
from ..estimate import Estimate, Fit
from ..extended import ROUNDOFF, rounded
from ..inference.distributions import f_p_value
from ..inference.goodness import total_squares
from ..inference.projection import ProjectedRows
from ..solvers.problem import Problem
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "curvature"
_LEAST_SHARE = 0.01  # of the residual variance
_POWERS = slice(-2, None)  # their place among the auxiliary regression's coefficients


def auxiliary_block(estimate: Estimate, rows: ProjectedRows) -> Block:
    """The residuals, on the design's columns and two powers of the standardised fitted values."""
    centre, spread = _centre_and_spread(estimate)
    fitted = rounded(rows.block.response) - rows.residuals  # without the part of any offset or absorbed effects
    standardised = (fitted - centre) / spread
    squares = standardised * standardised
    predictors = [*rows.block.predictors, squares, squares * standardised]
    return replace(rows.block, predictors=predictors, responses=[rows.residuals])


def auxiliary_layout(working: Layout) -> Layout:
    """The two powers go in before the target, so it and the sparse slots move up by two."""
    square, cube = working.target, working.target + 1
    columns = np.where(working.columns < working.target, working.columns, working.columns + 2)
    return Layout(working.dense + 2, working.sparse, columns=np.append(columns, [square, cube]), targets=(cube + 1,))


def finding(estimate: Estimate, layout: Layout, auxiliary: Fit) -> Finding:
    moments, solution, slots = auxiliary.moments, auxiliary.solution, layout.columns[_POWERS]
    norms = np.sqrt(moments.gross_squares[slots] + moments.weight * moments.shift[slots] ** 2)
    centre, spread = _centre_and_spread(estimate)
    typical = math.sqrt(norms[0] / math.sqrt(moments.weight))  # of a standardised fitted value
    if typical <= 1e-12 + 4 * ROUNDOFF * abs(centre) / spread:
        return skipped(NAME, "the fitted values are all the same, so their powers add nothing", reset=None)
    # Rounding in the fitted values can leave a trace of a power that is really a combination of the design's columns.
    over_remainders = rounded(solution.factor).diagonal()[_POWERS] * norms
    is_new = ~solution.aliased[_POWERS] & (over_remainders < 1e7)
    df = int(is_new.sum())
    if not df:
        reason = "the model already fits a mean to each distinct row, so it has no shape to get wrong"
        return skipped(NAME, reason, reset=None)
    df_resid = estimate.df_resid - df
    if df_resid < 3:
        return skipped(NAME, "there are too few rows", reset=None)

    sums_of_squares = rounded(Problem.of(moments, layout).cross[0] @ solution.factor)[_POWERS] ** 2
    explained, rss = float(sums_of_squares[is_new].sum()), solution.rss + float(sums_of_squares[~is_new].sum())
    statistic = explained / df / (rss / df_resid) if rss else math.inf
    p, share = float(f_p_value(statistic, df, df_resid)), explained / estimate.solution.rss
    return judged(
        NAME,
        warns=p < SIGNIFICANT and share > _LEAST_SHARE,
        bad="The residuals follow a curve that the model misses.",
        good="Any missed curve is too slight, or too uncertain, to act on.",
        evidence=(
            f"Powers of the fitted values explain {share:.1%} of the residual variance (RESET F = "
            f"{number(statistic, 3)}, {p_text(p)})."
        ),
        advice=f"{log_advice(estimate)}a log of a predictor, poly(x, 2), or an interaction.",
        reset={"statistic": statistic, "df": df, "p": p},
    )


def _centre_and_spread(estimate: Estimate) -> tuple[float, float]:
    """Of the response, by which the fitted values are standardised."""
    layout, moments = estimate.design.layout, estimate.moments
    centre = moments.means()[layout.target] if layout.intercept else 0.0
    return centre, math.sqrt(total_squares(estimate) / moments.weight) or 1.0

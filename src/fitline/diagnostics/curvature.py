"""Is the relationship straight? Ramsey's RESET adds the square and cube of the fitted values."""

import math
from dataclasses import replace

import numpy as np

from ..block import Block, Layout
from ..display import number
from ..estimate import Estimate
from ..extended import rounded
from ..fitting.precision import Solved
from ..inference.distributions import f_p_value
from ..inference.projection import ProjectedRows
from ..inference.statistics import total_squares
from ..solvers.solution import Problem
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "curvature"
_LEAST_SHARE = 0.01  # of the residual variance


def derived_block(estimate: Estimate, view: ProjectedRows, fitted: np.ndarray) -> Block:
    layout, moments = estimate.design.layout, estimate.moments
    centre = moments.means()[layout.target] if layout.intercept else 0.0
    scaled = (fitted - centre) / (math.sqrt(total_squares(estimate) / moments.weight) or 1.0)
    squares = scaled * scaled
    return replace(
        view.block, predictors=[*view.block.predictors, squares, squares * scaled], responses=[view.residuals]
    )


def derived_layout(working: Layout) -> Layout:
    columns = working.columns + 2 * (working.columns > working.target)
    return Layout(
        working.dense + 2,
        working.sparse,
        np.append(columns, [working.target, working.target + 1]),
        (working.target + 2,),
    )


def finding(estimate: Estimate, layout: Layout, solved: Solved) -> Finding:
    moments, solution = solved.moments, solved.solution
    powers = len(moments.shift) - np.array([3, 2])
    sizes = np.sqrt(moments.gross_squares[powers] + moments.weight * moments.shift[powers] ** 2)
    # Rounding in the fitted values can leave a trace of a power that is really a combination of the design's columns.
    real = ~solution.aliased[-2:] & (rounded(solution.factor).diagonal()[-2:] * sizes < 1e7)
    gains = rounded(Problem.of(moments, layout).gram[-1, :-1] @ solution.factor)[-2:] ** 2
    df, gain, rss = int(real.sum()), float(gains[real].sum()), solution.rss + float(gains[~real].sum())
    if not df:
        return skipped(
            NAME, "the model already fits a mean to each distinct row, so it has no shape to get wrong", reset=None
        )
    if (df_resid := estimate.df_resid - df) < 3:
        return skipped(NAME, "there are too few rows", reset=None)
    statistic = gain / df / (rss / df_resid) if rss else math.inf
    p, share = float(f_p_value(statistic, df, df_resid)), gain / estimate.solution.rss
    return judged(
        NAME,
        p < SIGNIFICANT and share > _LEAST_SHARE,
        "The residuals follow a curve that the model misses.",
        "Any missed curve is too slight, or too uncertain, to act on.",
        (
            f"Powers of the fitted values explain {share:.1%} of the residual variance (RESET F = "
            f"{number(statistic, 3)}, {p_text(p)})."
        ),
        f"{log_advice(estimate)}a log of a predictor, poly(x, 2), or an interaction.",
        reset={"statistic": statistic, "df": df, "p": p},
    )

"""The report's charts of the residuals."""

import altair as alt
import numpy as np

from ..display import counted
from ..estimate import Estimate
from ..inference.distributions import normal_quantile
from . import levels
from .drawing import GREY, RED, AnyChart, axis, guide, layer, titled
from .points import EXTREMES, Points
from .scatter import Detail, flag_caption, scatter

_STANDARDISED = "Standardised residual"
_TREND = "The line joins the means of runs of rows."


def against_fitted(estimate: Estimate, points: Points) -> AnyChart:
    residuals = points["residual"]
    spread = "Rows of low weight may lie further out." if estimate.selection.has_precision_weights else ""
    if category := estimate.design.sole_category:
        marks, height, left_out = levels.strips(category, points, Detail("Residual", residuals))
        zero = layer({"x": [0.0]}).mark_rule(color=GREY).encode(x="x:Q")
        captions = [spread or "Levels of equal spread are good.", left_out, flag_caption(points)]
        return titled(zero + marks, f"Residuals by {category.label}", captions, height)
    marks = _against_fitted(estimate, points, residuals, "Residual", Detail("Residual", residuals))
    zero = layer({"y": [0.0]}).mark_rule(color=GREY).encode(y="y:Q")
    trend = _trend(points, residuals, points["weight"])
    captions = [f"{_TREND} A curve means a missed shape." if trend else "", spread, flag_caption(points)]
    return titled(alt.layer(zero, marks, *trend), "Residuals against fitted", captions)


def scale_location(estimate: Estimate, points: Points) -> AnyChart:
    roots = np.round(np.sqrt(np.abs(points["standardized_residual"])), 4)
    marks = _against_fitted(estimate, points, roots, f"√|{_STANDARDISED.lower()}|", _standardised(points))
    trend = _trend(points, roots, points["weight"] if estimate.selection.has_frequencies else np.ones(len(roots)))
    captions = [f"{_TREND} A slope means that the scatter is unequal." if trend else "", *_of_rows_shown(points)]
    return titled(alt.layer(marks, *trend), "Scale-location", captions)


def normal_quantiles(estimate: Estimate, points: Points) -> AnyChart:
    """The points hold the rows at both ends, so their ranks are known. Those between come from the sample."""
    residuals = points["standardized_residual"]
    order = np.argsort(residuals)[: np.count_nonzero(np.isfinite(residuals))]
    total = estimate.tally.rows - (len(residuals) - len(order))  # the rows that have a standardised residual
    ranks = np.arange(len(order), dtype=float)
    if total > len(order):
        ends = min(EXTREMES, len(order) // 2)
        lowest, middle, highest = order[:ends], order[ends:-ends], order[-ends:]
        middle = middle[points["sampled"][middle] | points["flagged"][middle]]
        middle_ranks = ends + (np.arange(len(middle)) + 0.5) * (total - 2 * ends) / len(middle) - 0.5
        order = np.concatenate([lowest, middle, highest])
        ranks = np.concatenate([np.arange(ends), middle_ranks, np.arange(total - ends, total)])
    expected = np.full(len(residuals), np.nan)
    expected[order] = np.round(normal_quantile((ranks + 0.5) / total), 4)
    axes = axis(alt.X, "x", "Expected if normal"), axis(alt.Y, "y", _STANDARDISED)
    marks = scatter(points, expected, residuals, axes, [_standardised(points), Detail("Expected", expected, ".1f")])
    diagonal = guide(expected[order[[0, -1]]], expected[order[[0, -1]]])
    captions = ["Points near the dashed line mean bell-shaped residuals.", *_of_rows_shown(points)]
    return titled(marks + diagonal, "Normal Q-Q", captions)


def against_leverage(points: Points) -> AnyChart:
    axes = axis(alt.X, "x", "Leverage", padding=14), axis(alt.Y, "y", _STANDARDISED, padding=14)
    details = [
        Detail("Leverage", points["leverage"], ".3~g"),
        _standardised(points),
        Detail("Cook's distance", points["cooks_distance"], ".2~g"),
    ]
    marks = scatter(points, points["leverage"], points["standardized_residual"], axes, details)
    captions = ["A row moves the fit most when it is both far to the right and far from 0.", *_of_rows_shown(points)]
    return titled(marks, "Leverage and influence", captions)


def _standardised(points: Points) -> Detail:
    return Detail(_STANDARDISED, points["standardized_residual"], ".1f")


def _of_rows_shown(points: Points) -> list[str]:
    """Captions for a chart of the standardised residuals, which a row of leverage 1 lacks."""
    has_one = np.isfinite(points["standardized_residual"])
    left_out = f"Left out: {counted(int(np.sum(~has_one)), 'row')} of leverage 1." if not has_one.all() else ""
    return [flag_caption({"flagged": points["flagged"] & has_one}), left_out]


def _against_fitted(estimate: Estimate, points: Points, y: np.ndarray, title: str, detail: Detail) -> AnyChart:
    fitted = Detail(f"Fitted {estimate.design.response}", points["fitted"])
    axes = axis(alt.X, "x", fitted.title), axis(alt.Y, "y", title)
    return scatter(points, fitted.values, y, axes, [fitted, detail])


def _trend(points: Points, y: np.ndarray, weights: np.ndarray) -> list[alt.Chart]:
    """Means in runs of about equal size along the fitted values, of the sampled rows alone; if there are two runs.

    Rows with the same fitted value stay together, since any split of them would be by chance, or by their residuals.
    """
    usable = np.flatnonzero(points["sampled"] & np.isfinite(y))
    order = usable[np.argsort(points["fitted"][usable])]
    fitted, y, weights = points["fitted"][order], y[order], weights[order]
    rounding = max(1e-5 * np.ptp(fitted), 1e-12 * np.abs(points["observed"]).max())
    may_start = np.flatnonzero(np.diff(fitted) > rounding) + 1
    length, starts = len(order) // int(np.clip(len(order) // 25, 1, 16)), [0]
    for start in may_start.tolist():
        if start - starts[-1] >= length and len(order) - start >= length // 2:
            starts.append(start)
    if len(starts) < 2:
        return []
    means = {
        name: np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
        for name, values in (("x", fitted), ("y", y))
    }
    return [layer(means).mark_line(color=RED).encode(x="x:Q", y="y:Q")]

"""The report's charts of the residuals. Each point has its row's `place`, for the tooltip."""

import altair as alt
import numpy as np

from ..estimate import Estimate
from ..inference.distributions import normal_quantile
from .drawing import BLUE, GREY, RED, AnyChart, axis, dots, guide, layer, titled
from .points import EXTREMES, Points

ROW_TOOLTIP = alt.Tooltip("place:N", title="Row")
_TOOLTIP = [ROW_TOOLTIP, alt.Tooltip("x:Q", format=".4~g"), alt.Tooltip("y:Q", format=".4~g")]


def shortened(values: np.ndarray) -> np.ndarray:
    """Rounded far below what a chart can show, which halves the page's data."""
    finite = values[np.isfinite(values)]
    span = np.ptp(finite) if len(finite) else 0
    return np.round(values, 6 - int(np.log10(span))) if span else values


def against_fitted(estimate: Estimate, points: Points) -> AnyChart:
    x_title, residuals = f"Fitted {estimate.design.response}", points["residual"]
    marks = _scatter(points["place"], x=points["fitted"], y=residuals, x_title=x_title, y_title="Residual")
    zero = layer({"y": [0.0]}).mark_rule(color=GREY).encode(y="y:Q")
    caption = "A level, even band is good. A curve means a missed shape."
    return titled(marks + zero + _trend(points, residuals), "Residuals against fitted", caption)


def scale_location(estimate: Estimate, points: Points) -> AnyChart:
    x_title, roots = f"Fitted {estimate.design.response}", shortened(np.sqrt(np.abs(points["standardized_residual"])))
    marks = _scatter(points["place"], x=points["fitted"], y=roots, x_title=x_title, y_title="√|standardised residual|")
    return titled(marks + _trend(points, roots), "Scale-location", "A slope means that the scatter is unequal.")


def normal_quantiles(estimate: Estimate, points: Points) -> AnyChart:
    """The points hold the rows at both ends, so their ranks are known. Those between come from the sample."""
    residuals = points["standardized_residual"]
    order = np.argsort(residuals)[: np.count_nonzero(np.isfinite(residuals))]
    total = estimate.tally.rows - (len(residuals) - len(order))  # the rows that have a standardised residual
    ranks = np.arange(len(order), dtype=float)
    if total > len(order):
        ends = min(EXTREMES, len(order) // 2)
        lowest, middle, highest = order[:ends], order[ends:-ends], order[-ends:]
        middle = middle[points["sampled"][middle]]
        middle_ranks = ends + (np.arange(len(middle)) + 0.5) * (total - 2 * ends) / len(middle) - 0.5
        order = np.concatenate([lowest, middle, highest])
        ranks = np.concatenate([np.arange(ends), middle_ranks, np.arange(total - ends, total)])
    expected = np.round(normal_quantile((ranks + 0.5) / total), 4)
    marks = _scatter(
        points["place"][order],
        x=expected,
        y=residuals[order],
        x_title="Expected if normal",
        y_title="Standardised residual",
    )
    diagonal = guide(expected[[0, -1]], expected[[0, -1]])
    return titled(marks + diagonal, "Normal Q-Q", "Points near the dashed line mean bell-shaped residuals.")


def against_leverage(points: Points) -> AnyChart:
    shown = np.isfinite(points["standardized_residual"])
    fields = {"x": "leverage", "y": "standardized_residual", "cook": "cooks_distance", "place": "place"}
    marks = layer({field: points[name][shown] for field, name in fields.items()}).mark_circle(color=BLUE, opacity=0.45)
    legend = alt.Legend(orient="bottom", tickCount=3, format=".2~g")
    chart = marks.encode(
        x=axis(alt.X, "x", "Leverage", padding=14),
        y=axis(alt.Y, "y", "Standardised residual", padding=14),
        size=alt.Size("cook:Q", title="Cook's distance", scale=alt.Scale(range=[12, 320]), legend=legend),
        tooltip=[*_TOOLTIP, alt.Tooltip("cook:Q", title="Cook's distance", format=".3~g")],
    )
    return titled(chart, "Leverage and influence", "Larger points move the fit more.")


def _scatter(places: np.ndarray, *, x: np.ndarray, y: np.ndarray, x_title: str, y_title: str) -> alt.Chart:
    chart = dots(layer({"x": x, "y": y, "place": places}), len(x))
    return chart.encode(x=axis(alt.X, "x", x_title), y=axis(alt.Y, "y", y_title), tooltip=_TOOLTIP)


def _trend(points: Points, y: np.ndarray) -> alt.Chart:
    """Means in runs of equal size along the fitted values, of the sampled rows alone."""
    fitted, usable = points["fitted"], np.flatnonzero(points["sampled"] & np.isfinite(y))
    runs = np.array_split(usable[np.argsort(fitted[usable])], int(np.clip(len(usable) // 25, 1, 16)))
    means = {"x": np.array([fitted[run].mean() for run in runs]), "y": np.array([y[run].mean() for run in runs])}
    return layer(means).mark_line(color=RED).encode(x="x:Q", y="y:Q")

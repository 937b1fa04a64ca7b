"""The report: one page with the summary, its meaning, the findings and the charts behind them."""

from typing import Any

import altair as alt
import numpy as np

from ..diagnostics.check import check
from ..diagnostics.extract import EXTREMES, Columns, extract
from ..display import printable
from ..estimate import Estimate
from ..fitting.observations import Observations
from ..inference.distributions import normal_quantile
from ..inference.projection import Projection
from ..output import require_output
from ..table import Table
from . import words
from .charts import fit_chart, history_charts
from .drawing import BLUE, GREY, RED, axis, dots, guide, layer, styled, titled
from .pages import render_with_charts, write_text
from .summary import Summary, shown_terms

_TOOLTIP = [alt.Tooltip("place:N", title="Row"), alt.Tooltip("x:Q", format=".4~g"), alt.Tooltip("y:Q", format=".4~g")]
_MOST_COEFFICIENTS = 50


def write_report(
    projection: Projection, observations: Observations, summary: Summary, coefficients: Table, path: Any
) -> None:
    inputs = [*observations.source.paths, *projection.estimate.inputs]
    require_output(path, inputs)
    estimate, observations = projection.estimate, observations.numbered()
    measured = estimate.why_no_inference is None
    findings = list(check(projection, observations) if measured else ())
    rows = extract(projection, observations, measured)
    rows["place"] = np.array(observations.source.short_places(rows["row"].tolist()), object)
    for name in ("observed", "fitted", "residual", "standardized_residual", "leverage", "cooks_distance"):
        if name in rows:
            rows[name] = _shortened(rows[name])
    charts = {"fit": fit_chart(projection, rows, tooltip=_TOOLTIP[:1]), "residuals": _residuals(estimate, rows)}
    if measured and np.isfinite(rows["standardized_residual"]).any():
        charts |= {
            "qq": _quantiles(estimate, rows),
            "spread": _spread(estimate, rows),
            "leverage": _leverage(estimate, rows),
        }
    charts |= {f"history{index}": chart for index, chart in enumerate(history_charts(estimate))}
    if len(estimate.solution.estimates) > estimate.design.layout.intercept and estimate.has_all_moments:
        charts["coefficients"] = _coefficients(estimate, coefficients)
    page = render_with_charts(
        "report.html",
        {name: styled(chart) for name, chart in charts.items()},
        summary=summary,
        meanings=words.meanings(estimate),
        findings=findings,
        unchecked=estimate.why_no_inference,
        shown=len(rows["row"]),
        used=estimate.tally.rows,
    )
    write_text(page, path, inputs)


def _shortened(values: np.ndarray) -> np.ndarray:
    """Rounded far below what a chart can show, which halves the page's data."""
    finite = values[np.isfinite(values)]
    span = np.ptp(finite) if len(finite) else 0
    return np.round(values, 6 - int(np.log10(span))) if span else values


def _scatter(rows: Columns, x: np.ndarray, y: np.ndarray, x_title: str, y_title: str) -> Any:
    chart = dots(layer({"x": x, "y": y, "place": rows["place"]}), len(x))
    return chart.encode(x=axis(alt.X, "x", x_title), y=axis(alt.Y, "y", y_title), tooltip=_TOOLTIP)


def _trend(rows: Columns, y: np.ndarray) -> Any:
    """Means in runs of equal size along the fitted values, of the sampled rows alone."""
    usable = np.flatnonzero(rows["sampled"] & np.isfinite(y))
    runs = np.array_split(usable[np.argsort(rows["fitted"][usable])], int(np.clip(len(usable) // 25, 1, 16)))
    means = {
        "x": np.array([rows["fitted"][run].mean() for run in runs]),
        "y": np.array([y[run].mean() for run in runs]),
    }
    return layer(means).mark_line(color=RED).encode(x="x:Q", y="y:Q")


def _residuals(estimate: Estimate, rows: Columns) -> Any:
    points = _scatter(rows, rows["fitted"], rows["residual"], f"Fitted {estimate.design.response}", "Residual")
    zero = layer({"y": [0.0]}).mark_rule(color=GREY).encode(y="y:Q")
    return titled(
        points + zero + _trend(rows, rows["residual"]),
        "Residuals against fitted",
        "A level, even band is good. A curve means a missed shape.",
    )


def _spread(estimate: Estimate, rows: Columns) -> Any:
    roots = _shortened(np.sqrt(np.abs(rows["standardized_residual"])))
    points = _scatter(rows, rows["fitted"], roots, f"Fitted {estimate.design.response}", "√|standardised residual|")
    return titled(points + _trend(rows, roots), "Scale-location", "A slope means that the scatter is unequal.")


def _quantiles(estimate: Estimate, rows: Columns) -> Any:
    """The extract holds the rows at both ends, so their ranks are known. Those between come from the sample."""
    order = np.argsort(rows["standardized_residual"])[: np.count_nonzero(np.isfinite(rows["standardized_residual"]))]
    total = estimate.tally.rows - (len(rows["row"]) - len(order))
    ranks = np.arange(len(order), dtype=float)
    if total > len(order):
        ends = min(EXTREMES, len(order) // 2)
        middle = order[ends:-ends][rows["sampled"][order[ends:-ends]]]
        between = ends + (np.arange(len(middle)) + 0.5) * (total - 2 * ends) / len(middle) - 0.5
        order, ranks = (
            np.concatenate([order[:ends], middle, order[-ends:]]),
            np.concatenate([ranks[:ends], between, total - ends + ranks[:ends]]),
        )
    expected = np.round(normal_quantile((ranks + 0.5) / total), 4)
    points = _scatter(
        {"place": rows["place"][order]},
        expected,
        rows["standardized_residual"][order],
        "Expected if normal",
        "Standardised residual",
    )
    return titled(
        points + guide(expected[[0, -1]], expected[[0, -1]]),
        "Normal Q-Q",
        "Points near the dashed line mean bell-shaped residuals.",
    )


def _leverage(estimate: Estimate, rows: Columns) -> Any:
    columns = {
        "x": rows["leverage"],
        "y": rows["standardized_residual"],
        "cook": rows["cooks_distance"],
        "place": rows["place"],
    }
    legend = alt.Legend(orient="bottom", tickCount=3, format=".2~g")
    size = alt.Size("cook:Q", title="Cook's distance", scale=alt.Scale(range=[12, 320]), legend=legend)
    hover = [*_TOOLTIP, alt.Tooltip("cook:Q", title="Cook's distance", format=".3~g")]
    shown = np.isfinite(columns["y"])
    points = layer({name: values[shown] for name, values in columns.items()}).mark_circle(color=BLUE, opacity=0.45)
    chart = points.encode(
        x=axis(alt.X, "x", "Leverage", padding=14),
        y=axis(alt.Y, "y", "Standardised residual", padding=14),
        size=size,
        tooltip=hover,
    )
    return titled(chart, "Leverage and influence", "Larger points move the fit more.")


def _coefficients(estimate: Estimate, table: Table) -> Any:
    """A number's coefficient is scaled by its column's spread, so that all are in the response's units."""
    layout = estimate.design.layout
    shown = shown_terms(estimate)[0][layout.intercept :]
    shown = (shown if len(shown) else np.arange(layout.intercept, len(table)))[:_MOST_COEFFICIENTS]
    slots, moments = layout.columns[shown], estimate.moments
    means, spreads = moments.means()[slots], np.sqrt(moments.centred_squares()[slots] / moments.weight)
    scales = np.where((slots > layout.target) & np.isclose(spreads**2, means * (1 - means)), 1, spreads)
    names = np.array([printable(name) for name in table["term"][shown]], object)
    base = layer({"term": names} | {name: table[name][shown] * scales for name in ("estimate", "ci_low", "ci_high")})
    y = alt.Y("term:N", title=None, sort=None, axis=alt.Axis(labelLimit=330))
    x = axis(alt.X, "estimate", f"Change in {estimate.design.response}", zero=True)
    marks = base.mark_circle(color=BLUE, size=50, opacity=1).encode(
        x=x, y=y, tooltip=["term:N", alt.Tooltip("estimate:Q", format=".4~g")]
    )
    bars = base.mark_rule(color=BLUE).encode(x="ci_low:Q", x2=alt.X2(field="ci_high"), y=y)
    zero = layer({"x": [0.0]}).mark_rule(color=GREY).encode(x="x:Q")
    chart = titled(
        marks + bars + zero,
        "Coefficients",
        ["A number: one standard deviation more.", "A level: against its baseline. Bars: 95%."],
    )
    return chart.properties(height=18 * len(shown) + 10)

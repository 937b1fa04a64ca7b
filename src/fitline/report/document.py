"""The report: one page with the summary, its meaning, the findings and the charts behind them."""

from typing import Any

import altair as alt
import numpy as np

from ..diagnostics.check import check
from ..display import printable
from ..estimate import Estimate
from ..inference.projection import Projection
from ..output import require_output
from ..rows.observations import Observations
from ..table import Table
from . import residuals
from .charts import fit_chart
from .drawing import BLUE, GREY, AnyChart, axis, layer, styled, titled
from .history import history_charts
from .meanings import meanings
from .pages import render_with_charts, write_text
from .points import sample_points
from .summary import Summary, listed_terms

_MOST_COEFFICIENTS = 50


def write_report(projection: Projection, observations: Observations, coefficients: Table, path: Any) -> None:
    estimate = projection.estimate
    inputs = [*observations.source.paths, *estimate.inputs]
    require_output(path, inputs)
    observations, can_check = observations.numbered(), estimate.is_least_squares
    findings = list(check(projection, observations)) if can_check else []
    points = sample_points(projection, observations, with_influence=can_check)
    points["place"] = np.array(observations.source.short_places(points["row"].tolist()), object)
    for name in ("observed", "fitted", "residual", "standardized_residual", "leverage", "cooks_distance"):
        if name in points:
            points[name] = residuals.shortened(points[name])

    charts = {
        "fit": fit_chart(projection, points, tooltip=[residuals.ROW_TOOLTIP]),
        "residuals": residuals.against_fitted(estimate, points),
    }
    if can_check and np.isfinite(points["standardized_residual"]).any():
        charts["qq"] = residuals.normal_quantiles(estimate, points)
        charts["spread"] = residuals.scale_location(estimate, points)
        charts["leverage"] = residuals.against_leverage(points)
    charts |= {f"history{index}": chart for index, chart in enumerate(history_charts(estimate))}
    if len(estimate.solution.estimates) > estimate.design.layout.intercept and estimate.has_all_moments:
        charts["coefficients"] = _coefficient_chart(estimate, coefficients)
    page = render_with_charts(
        "report.html",
        {name: styled(chart) for name, chart in charts.items()},
        summary=Summary.of(estimate, coefficients),
        meanings=meanings(estimate),
        findings=findings,
        unchecked=None if can_check else estimate.estimator.limitation(estimate),
        shown=len(points["row"]),
        used=estimate.tally.rows,
    )
    write_text(page, path, inputs)


def _coefficient_chart(estimate: Estimate, table: Table) -> AnyChart:
    """A number's coefficient is scaled by its column's spread, so that all are in the response's units."""
    layout, moments = estimate.design.layout, estimate.moments
    shown = listed_terms(estimate)[0][layout.intercept :]
    if not len(shown):
        shown = np.arange(layout.intercept, len(table))
    shown = shown[:_MOST_COEFFICIENTS]
    slots = layout.columns[shown]
    means, variances = moments.means()[slots], moments.centred_squares()[slots] / moments.weight
    is_dummy = (slots >= layout.dense) & np.isclose(variances, means * (1 - means))
    scales = np.where(is_dummy, 1, np.sqrt(variances))

    names = np.array([printable(name) for name in table["term"][shown]], object)
    base = layer({"term": names} | {name: table[name][shown] * scales for name in ("estimate", "ci_low", "ci_high")})
    x = axis(alt.X, "estimate", f"Change in {estimate.design.response}", zero=True)
    y = alt.Y("term:N", title=None, sort=None, axis=alt.Axis(labelLimit=330))
    tooltip = [alt.Tooltip("term:N"), alt.Tooltip("estimate:Q", format=".4~g")]
    marks = base.mark_circle(color=BLUE, size=50, opacity=1).encode(x=x, y=y, tooltip=tooltip)
    bars = base.mark_rule(color=BLUE).encode(x="ci_low:Q", x2=alt.X2(field="ci_high"), y=y)
    zero = layer({"x": [0.0]}).mark_rule(color=GREY).encode(x="x:Q")
    caption = ["A number: one standard deviation more.", "A level: against its baseline. Bars: 95%."]
    return titled(marks + bars + zero, "Coefficients", caption).properties(height=18 * len(shown) + 10)

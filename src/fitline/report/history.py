"""Pictures of how a fit was reached: the way down, and the choice of alpha."""

import altair as alt
import numpy as np

from ..display import counted
from ..estimate import Estimate
from ..solvers.iteration import Trace
from .drawing import BLUE, GREY, AnyChart, axis, layer, lines_of, titled
from .strength import spreads

_MOST_PATHS = 12
_SHORT_TRACE = 60


def history_charts(estimate: Estimate) -> list[AnyChart]:
    fit, charts = estimate.fit, []
    if fit.trace is not None:
        charts.append(_cost_chart(fit.trace, fit.converged))
    if fit.path is not None:
        charts += _path_charts(fit.path, estimate)
    return charts


def _cost_chart(trace: Trace, converged: bool) -> AnyChart:
    steps, costs, title = trace.rows[:, 0], trace.rows[:, 1], trace.unit.capitalize()
    if trace.steps > _SHORT_TRACE:  # most of the fall comes in the first few steps, so the axis is stretched there
        ticks = [0, *(10**power for power in range(8) if 10**power <= trace.steps)]
        scale = alt.Scale(type="symlog", nice=False)
        x = alt.X("x:Q", title=f"{title} (log scale)", scale=scale, axis=alt.Axis(values=ticks, format=",d"))
    else:
        ticks = list(range(0, trace.steps + 1, trace.steps // 12 + 1))
        x = alt.X("x:Q", title=title, axis=alt.Axis(values=ticks, format="d"))
    falls_far = bool(costs.max() > 30 * costs.min())
    y = axis(alt.Y, "y", "Cost J (log scale)" if falls_far else "Cost J", log=falls_far)
    line = layer({"x": steps, "y": np.maximum(costs, 1e-16 * costs.max())})
    chart = line.mark_line(color=BLUE, point=len(steps) <= _SHORT_TRACE).encode(x=x, y=y)
    outcome = f"{'Converged in' if converged else 'Not converged after'} {counted(trace.steps, trace.unit)}."
    return titled(chart, f"Cost by {trace.unit}", outcome)


def _path_charts(path: np.ndarray, estimate: Estimate) -> list[AnyChart]:
    (alphas, rmse, rmse_error), estimates = path.T[:3], path.T[3:]
    best = estimate.statistics.alpha
    x = axis(alt.X, "x", "alpha (log scale)", log=True, nice=False)
    rule = layer({"x": [best]}).mark_rule(color=GREY, strokeDash=[5, 4]).encode(x=x)

    errors = layer({"x": alphas, "y": rmse, "low": rmse - rmse_error, "high": rmse + rmse_error}).encode(x=x)
    band = errors.mark_area(color=BLUE, opacity=0.15).encode(
        y=axis(alt.Y, "low", "Held-out RMSE"), y2=alt.Y2(field="high")
    )
    choice = band + errors.mark_line(color=BLUE).encode(y="y:Q") + rule

    layout = estimate.design.layout
    scaled = estimates * spreads(estimate)[:, None]
    slopes = np.arange(layout.intercept, len(scaled))
    largest = slopes[np.argsort(-np.abs(scaled[slopes]).max(axis=1))[:_MOST_PATHS]]
    names = np.array(["\n".join(lines_of(estimate.design.names[each], 44)) for each in largest], object)
    lines = layer({"x": np.tile(alphas, len(largest)), "y": scaled[largest].ravel(), "term": names.repeat(len(alphas))})
    legend = alt.Legend(orient="bottom", direction="vertical", labelLimit=0, labelExpr="split(datum.label, '\\n')")
    colour = alt.Color("term:N", title=None, sort=None, scale=alt.Scale(scheme="tableau20"), legend=legend)
    paths = lines.mark_line().encode(x=x, y=axis(alt.Y, "y", "Change for one standard deviation"), color=colour) + rule
    return [
        titled(choice, "Choosing alpha", f"The dashed line is the best, {best:.3g}. The band is one standard error."),
        titled(
            paths,
            "Coefficients by alpha",
            f"The {len(largest)} largest of {len(slopes):,}." if len(largest) < len(slopes) else "",
        ),
    ]

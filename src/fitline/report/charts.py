"""Pictures of a fit: the rows with the line, the way down, and the choice of alpha."""

from typing import Any

import altair as alt
import numpy as np

from ..diagnostics.extract import Columns, extract, grid_counts
from ..display import TIE, counted
from ..estimate import Estimate, Penalised
from ..fitting.observations import Observations
from ..formula.design import SolePredictor
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..solvers.progress import Descent
from . import words
from .drawing import BLUE, GREY, RED, axis, dots, guide, layer, styled, titled

_MILLISECONDS = 86_400_000
_GRID = 70, 46
_MOST_PATHS = 12


def plot(projection: Projection, observations: Observations) -> Any:
    estimate, rows = projection.estimate, extract(projection, observations)
    across, cells = "x" if "x" in rows else "fitted", None
    if len(rows["row"]) > np.count_nonzero(rows["sampled"]):
        spans = [(rows[name].min(), rows[name].max()) for name in (across, "observed")]
        edges = [
            np.linspace(low, high if high > low else low + max(abs(low), 1), bins + 1)
            for (low, high), bins in zip(spans, _GRID)
        ]
        cells = edges, grid_counts(projection, observations, across, edges)
    charts = [fit_chart(projection, rows, cells), *history_charts(estimate)]
    return styled(
        charts[0] if len(charts) == 1 else alt.vconcat(*charts, spacing=30).resolve_scale(color="independent")
    )


def history_charts(estimate: Estimate) -> list[Any]:
    if estimate.descent:
        return [cost_chart(estimate.descent)]
    return (
        path_charts(estimate.penalised, estimate) if estimate.penalised and estimate.penalised.path is not None else []
    )


def fit_chart(projection: Projection, rows: Columns, cells: Any = None, tooltip: Any = alt.Undefined) -> Any:
    """The line over the points for one predictor, and observed against fitted for several."""
    design, name = projection.estimate.design, projection.estimate.design.sole_predictor
    dates = name is not None and name.is_date
    unit, values = _MILLISECONDS if dates else 1, rows["x" if name else "fitted"]
    label = name.label if name else f"Fitted {design.response}"
    x = axis(alt.X, "x", str(label), dates=dates)
    y = axis(alt.Y, "y", design.response if name else f"Observed {design.response}")
    if cells:
        (across, up), counts = cells
        i, j = np.nonzero(counts)
        boxes = layer(
            {"x": across[i] * unit, "x2": across[i + 1] * unit, "y": up[j], "y2": up[j + 1], "rows": counts[i, j]}
        )
        colour = alt.Color("rows:Q", title="Rows", scale=alt.Scale(type="log", range=["#c5dbee", "#0b2f52"]))
        points = boxes.mark_rect().encode(
            x=x, x2=alt.X2(field="x2"), y=y, y2=alt.Y2(field="y2"), color=colour, tooltip="rows:Q"
        )
    else:
        named = {"place": rows["place"]} if "place" in rows else {}
        points = dots(layer({"x": values * unit, "y": rows["observed"]} | named), len(values)).encode(
            x=x, y=y, tooltip=tooltip
        )
    if not name:
        ends = [values.min(), values.max()]
        return titled(
            points + guide(ends, ends), "Observed against fitted", "Points on the dashed line are fitted exactly."
        )
    curve, bands = _curve(projection, name, np.linspace(values.min(), values.max(), 120))
    base = layer(curve | {"x": curve["x"] * unit}).encode(x=x)
    shades = [
        base.mark_area(color=RED, opacity=opacity).encode(
            y=axis(alt.Y, f"{kind}_low", design.response), y2=alt.Y2(field=f"{kind}_high")
        )
        for kind, opacity in zip(bands, (0.25, 0.09))
    ]
    if cells:  # a tint would not show over the cells, so the bands get edges
        edges = (f"{kind}_{side}:Q" for kind in bands for side in ("low", "high"))
        shades += [base.mark_line(color=RED, strokeWidth=1, strokeDash=[4, 3]).encode(y=edge) for edge in edges]
    layers = [points, *shades] if cells else [*shades, points]
    captions = [
        "Band: 95% confidence for the line.",
        "Inner band: 95% confidence for the line. Outer band: 95% of new rows.",
    ]
    chart = alt.layer(*layers, base.mark_line(color=RED, strokeWidth=2).encode(y=y))
    return titled(
        chart, words.equation(projection.estimate).replace(TIE, " "), captions[len(bands) - 1] if bands else ""
    )


def _curve(projection: Projection, along: SolePredictor, grid: np.ndarray) -> tuple[Columns, list[str]]:
    estimate = projection.estimate
    batch = along.batch_at(grid)
    curve = {"x": grid, "y": Predictor(projection, "missing").columns(batch)["prediction"]}
    predictors = [Predictor(projection, "missing", kind=kind) for kind in ("confidence", "prediction")]
    usable = (
        [each for each in predictors if not each.needs_weights]
        if not estimate.why_no_inference and estimate.df_resid > 0
        else []
    )
    for predictor in usable:
        limits = predictor.columns(batch)
        curve |= {f"{predictor.kind}_{side}": limits[side] for side in ("low", "high")}
    return curve, [str(predictor.kind) for predictor in usable]


def cost_chart(descent: Descent) -> Any:
    steps, costs = descent.trace[:, 0], descent.trace[:, 1]
    unit, log = "Epoch" if "stochastic" in descent.method else "Step", costs.max() > 30 * costs.min()
    costs = np.maximum(costs, 1e-16 * costs.max())
    # Most of the fall comes in the first few steps, so a long run's axis is stretched there.
    ticks = [0, *(10**power for power in range(8) if 10**power <= steps[-1])]
    long = alt.X(
        "x:Q",
        title=f"{unit} (log scale)",
        scale=alt.Scale(type="symlog", nice=False),
        axis=alt.Axis(values=ticks, format=",d"),
    )
    x = (
        long
        if steps[-1] > 60
        else alt.X(
            "x:Q",
            title=unit,
            axis=alt.Axis(values=list(range(0, descent.steps + 1, descent.steps // 12 + 1)), format="d"),
        )
    )
    line = layer({"x": steps, "y": costs}).mark_line(color=BLUE, point=len(steps) <= 60)
    outcome = (
        f"{'Converged in' if descent.converged else 'Not converged after'} {counted(descent.steps, unit.lower())}."
    )
    return titled(
        line.encode(x=x, y=axis(alt.Y, "y", "Cost J" + " (log scale)" * bool(log), log=bool(log))),
        f"Cost by {unit.lower()}",
        outcome,
    )


def path_charts(chosen: Penalised, estimate: Estimate) -> list[Any]:
    assert chosen.path is not None
    layout, (alphas, rmse, doubt), paths = estimate.design.layout, chosen.path.T[:3], chosen.path.T[3:]
    x = axis(alt.X, "x", "alpha (log scale)", log=True, nice=False)
    rule = layer({"x": [chosen.alpha]}).mark_rule(color=GREY, strokeDash=[5, 4]).encode(x=x)
    errors = layer({"x": alphas, "y": rmse, "low": rmse - doubt, "high": rmse + doubt}).encode(x=x)
    band = errors.mark_area(color=BLUE, opacity=0.15).encode(
        y=axis(alt.Y, "low", "Held-out RMSE"), y2=alt.Y2(field="high")
    )
    choice = band + errors.mark_line(color=BLUE).encode(y="y:Q") + rule
    scaled = paths * np.sqrt(estimate.moments.centred_squares()[layout.columns] / estimate.moments.weight)[:, None]
    largest = layout.intercept + np.argsort(-np.abs(scaled[layout.intercept :]).max(axis=1))[:_MOST_PATHS]
    names = np.array(estimate.design.names, object)[largest]
    lines = layer(
        {"x": np.tile(alphas, len(largest)), "y": scaled[largest].ravel(), "term": names.repeat(len(alphas))}
    ).mark_line()
    colour = alt.Color(
        "term:N", title=None, sort=None, scale=alt.Scale(scheme="tableau20"), legend=alt.Legend(labelLimit=260)
    )
    slopes = lines.encode(x=x, y=axis(alt.Y, "y", "Change for one standard deviation"), color=colour) + rule
    return [
        titled(
            choice,
            "Choosing alpha",
            f"The dashed line is the best, {chosen.alpha:.3g}. The band is one standard error.",
        ),
        titled(
            slopes,
            "Coefficients by alpha",
            f"The {len(largest)} largest." if len(largest) < len(paths) - layout.intercept else "",
        ),
    ]

"""Pictures of a fit: the rows with the line."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import altair as alt
import numpy as np

from ..estimate import Estimate
from ..formula.design import SolePredictor
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..solvers.solution import recentred
from . import words
from .drawing import AMBER, MILLISECONDS_A_DAY, RED, AnyChart, axis, guide, layer, styled, titled
from .history import history_charts
from .levels import by_level
from .points import Points, grid_counts, sample_points
from .scatter import Detail, flag_caption, scatter

_CELLS_ACROSS, _CELLS_UP = 70, 46
_BAND_OPACITY = {"confidence": 0.25, "prediction": 0.09}
_CAPTIONS = {
    (): "",
    ("confidence",): "Band: 95% confidence for the line.",
    ("prediction",): "Band: 95% of new rows.",
    ("confidence", "prediction"): "Inner band: 95% confidence for the line. Outer band: 95% of new rows.",
}


class Grid(NamedTuple):
    """Counts of rows, in place of points that would be too many to draw."""

    x_edges: np.ndarray
    y_edges: np.ndarray
    counts: np.ndarray


def plot(projection: Projection, observations: Observations) -> AnyChart:
    points, grid = sample_points(projection, observations), None
    if not points["sampled"].all() and not projection.estimate.design.sole_category:
        across = "x" if "x" in points else "fitted"
        x_edges, y_edges = _edges(points[across], _CELLS_ACROSS), _edges(points["observed"], _CELLS_UP)
        grid = Grid(x_edges, y_edges, grid_counts(projection, observations, across, x_edges, y_edges))
    chart = fit_chart(projection, points, grid=grid)
    if others := history_charts(projection.estimate):
        for part in (chart, *others):
            part.usermeta = alt.Undefined  # only a whole chart may have it
        chart = alt.vconcat(chart, *others, spacing=30).resolve_scale(color="independent")
    return styled(chart)


def fit_chart(
    projection: Projection, points: Points, *, grid: Grid | None = None, resistant: list[float] | None = None
) -> AnyChart:
    """The line over the points for one number, strips for one category, and otherwise observed against fitted.

    `resistant` are the estimates of an MM fit, for a second line.
    """
    design, along = projection.estimate.design, projection.estimate.design.sole_predictor
    if design.sole_category:
        return by_level(projection.estimate, design.sole_category, points)
    observed, fitted = (
        Detail(design.response, points["observed"]),
        Detail(f"Fitted {design.response}", points["fitted"]),
    )
    if along:
        values, unit = points["x"], MILLISECONDS_A_DAY if along.is_date else 1
        x, y = axis(alt.X, "x", along.label, dates=along.is_date), axis(alt.Y, "y", design.response)
        across = Detail(along.label, _dates(values), "text") if along.is_date else Detail(along.label, values, ".12~g")
        details = [across, observed, fitted]
    else:
        values, unit = fitted.values, 1
        x, y = axis(alt.X, "x", fitted.title), axis(alt.Y, "y", f"Observed {design.response}")
        details = [observed, fitted]
    if grid:
        rows: AnyChart = _cells(grid, unit).encode(x=x, y=y)
    else:
        rows = scatter(points, values if unit == 1 else values * unit, observed.values, (x, y), details)
    if not along:
        ends = [values.min(), values.max()]
        captions = ["Points on the dashed line are fitted exactly.", flag_caption(points)]
        return titled(rows + guide(ends, ends), "Observed against fitted", captions)

    curve, bands = _curve(projection, along, np.linspace(values.min(), values.max(), 120))
    base = layer(curve | {"x": curve["x"] * unit}).encode(x=x)
    shades = [
        base.mark_area(color=RED, opacity=_BAND_OPACITY[band]).encode(
            y=axis(alt.Y, f"{band}_low", design.response), y2=alt.Y2(field=f"{band}_high")
        )
        for band in bands
    ]
    if grid:  # a tint would not show over the cells, so the bands get edges
        dashes = base.mark_line(color=RED, strokeWidth=1, strokeDash=[4, 3])
        layers = [rows, *shades, *(dashes.encode(y=f"{band}_{side}:Q") for band in bands for side in ("low", "high"))]
    else:
        layers = [*shades, rows]
    layers.append(base.mark_line(color=RED, strokeWidth=2).encode(y=y))
    captions = [_CAPTIONS[tuple(bands)], flag_caption(points)]
    if resistant:
        other = _with_estimates(projection.estimate, np.array(resistant))
        heights = Predictor(Projection(other), unseen="missing").columns(along.batch_at(curve["x"]))["prediction"]
        # Rows far out in x could take this line a long way off the chart.
        low, high = observed.values.min(), observed.values.max()
        shown = np.abs(heights - (low + high) / 2) <= 0.75 * (high - low)
        line = layer({"x": curve["x"][shown] * unit, "y": heights[shown]})
        layers.append(line.mark_line(color=AMBER, strokeWidth=2, strokeDash=[7, 4]).encode(x=x, y=y))
        captions.append(f"Dashed: the MM fit, which follows the rest: {words.equation(other)}.")
    return titled(alt.layer(*layers), words.equation(projection.estimate), captions)


def _with_estimates(estimate: Estimate, estimates: np.ndarray) -> Estimate:
    """For predicting only."""
    solution = estimate.solution
    centred = recentred(estimate.design.layout, solution.shift, np.nan_to_num(estimates))
    return replace(
        estimate, fit=estimate.fit._replace(solution=solution._replace(centred=centred, estimates=estimates))
    )


def _edges(values: np.ndarray, cells: int) -> np.ndarray:
    low, high = values.min(), values.max()
    return np.linspace(low, high if high > low else low + max(abs(low), 1), cells + 1)


def _cells(grid: Grid, unit: float) -> alt.Chart:
    i, j = np.nonzero(grid.counts)
    x_edges, y_edges = grid.x_edges * unit, grid.y_edges
    boxes = layer(
        {"x": x_edges[i], "x2": x_edges[i + 1], "y": y_edges[j], "y2": y_edges[j + 1], "rows": grid.counts[i, j]}
    )
    colour = alt.Color("rows:Q", title="Rows", scale=alt.Scale(type="log", range=["#c5dbee", "#0b2f52"]))
    return boxes.mark_rect().encode(x2=alt.X2(field="x2"), y2=alt.Y2(field="y2"), color=colour, tooltip="rows:Q")


def _curve(projection: Projection, along: SolePredictor, values: np.ndarray) -> tuple[Points, list[str]]:
    """The line and its bands at these values, and which bands it has."""
    estimate, batch = projection.estimate, along.batch_at(values)
    bands = []
    if estimate.covariance and estimate.df_resid > 0:
        bands.append("confidence")
        # With precision weights, how far a new row may lie depends on its own.
        if not estimate.selection.has_precision_weights and estimate.estimator.error_variance(estimate) is not None:
            bands.append("prediction")
    curve = {"x": values, "y": Predictor(projection, unseen="missing").columns(batch)["prediction"]}
    drawn = []
    for band in bands:
        limits = Predictor(projection, unseen="missing", interval=band).columns(batch)
        if (limits["high"] > limits["low"]).any():  # an exact fit has none, and robust errors may be undefined
            curve |= {f"{band}_low": limits["low"], f"{band}_high": limits["high"]}
            drawn.append(band)
    return curve, drawn


def _dates(days: np.ndarray) -> np.ndarray:
    moments = np.rint(days * MILLISECONDS_A_DAY).astype("datetime64[ms]")
    return np.char.replace(np.datetime_as_string(moments, unit="auto"), "T", " ").astype(object)

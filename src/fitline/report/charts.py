"""Pictures of a fit: the rows with the line."""

from __future__ import annotations

from typing import Any, NamedTuple

import altair as alt
import numpy as np

from ..display import TIE
from ..formula.design import SolePredictor
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..rows.observations import Observations
from . import words
from .drawing import RED, AnyChart, axis, dots, guide, layer, styled, titled
from .history import history_charts
from .points import Points, grid_counts, sample_points

_MILLISECONDS_A_DAY = 86_400_000  # charts take dates in milliseconds
_CELLS_ACROSS, _CELLS_UP = 70, 46
_BAND_OPACITY = {"confidence": 0.25, "prediction": 0.09}
# By the number of bands.
_CAPTIONS = [
    "",
    "Band: 95% confidence for the line.",
    "Inner band: 95% confidence for the line. Outer band: 95% of new rows.",
]


class Grid(NamedTuple):
    """Counts of rows, in place of points that would be too many to draw."""

    x_edges: np.ndarray
    y_edges: np.ndarray
    counts: np.ndarray


def plot(projection: Projection, observations: Observations) -> AnyChart:
    points, grid = sample_points(projection, observations), None
    if not points["sampled"].all():
        across = "x" if "x" in points else "fitted"
        x_edges, y_edges = _edges(points[across], _CELLS_ACROSS), _edges(points["observed"], _CELLS_UP)
        grid = Grid(x_edges, y_edges, grid_counts(projection, observations, across, x_edges, y_edges))
    chart = fit_chart(projection, points, grid=grid)
    if others := history_charts(projection.estimate):
        chart = alt.vconcat(chart, *others, spacing=30).resolve_scale(color="independent")
    return styled(chart)


def fit_chart(
    projection: Projection, points: Points, *, grid: Grid | None = None, tooltip: Any = alt.Undefined
) -> AnyChart:
    """The line over the points for one predictor, and observed against fitted for several."""
    design, along = projection.estimate.design, projection.estimate.design.sole_predictor
    if along:
        values, unit = points["x"], _MILLISECONDS_A_DAY if along.is_date else 1
        x, y = axis(alt.X, "x", along.label, dates=along.is_date), axis(alt.Y, "y", design.response)
    else:
        values, unit = points["fitted"], 1
        x, y = axis(alt.X, "x", f"Fitted {design.response}"), axis(alt.Y, "y", f"Observed {design.response}")
    if grid:
        rows = _cells(grid, unit).encode(x=x, y=y)
    else:
        columns = {"x": values * unit, "y": points["observed"]}
        if "place" in points:
            columns["place"] = points["place"]
        rows = dots(layer(columns), len(values)).encode(x=x, y=y, tooltip=tooltip)
    if not along:
        ends = [values.min(), values.max()]
        return titled(
            rows + guide(ends, ends), "Observed against fitted", "Points on the dashed line are fitted exactly."
        )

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
    chart = alt.layer(*layers, base.mark_line(color=RED, strokeWidth=2).encode(y=y))
    return titled(chart, words.equation(projection.estimate).replace(TIE, " "), _CAPTIONS[len(bands)])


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
    for band in bands:
        limits = Predictor(projection, unseen="missing", interval=band).columns(batch)
        curve |= {f"{band}_low": limits["low"], f"{band}_high": limits["high"]}
    return curve, bands

"""Pictures of what one column does: the mean prediction along it, with its band and the partial residuals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from ..display import counted, printable
from ..estimate import Estimate
from ..fitted_rows import fitted_rows
from ..formula import Design
from ..inference.distributions import t_critical
from ..inference.projection import Projection
from ..marginal.curves import Axes, Curves
from ..marginal.population import grouping_of
from ..sources import Batch
from ..sources.columns import DATE
from ..subsets.grouping import Grouping
from .drawing import GREY, MILLISECONDS_A_DAY, RED, AnyChart, axis, dots, layer, named_rows, styled, titled, tooltip
from .levels import jitter
from .points import Points, sample_points

_COLOURS = ["#3b82c4", "#e07b1a", "#2a9d6f", "#c44e9c", "#8c6d31", "#7b68d9", "#d1495b", "#7d8794"]
_MOST_LEVELS = 40


def plot_curves(projection: Projection, data: Any, x: Any, by: Any) -> AnyChart:
    estimate, axes = projection.estimate, Axes.of(projection.estimate, x, by)
    (sample,) = samples_for(projection, data, [axes])
    return styled(curve_chart(estimate, Curves.of(estimate, data, axes, sample), sample))


def samples_for(projection: Projection, data: Any, pictures: Sequence[Axes]) -> list[Points]:
    """The same rows for each picture, from one pass, with its own `x` and `by`."""
    estimate = projection.estimate
    observations = fitted_rows(estimate, data, labels=[name for axes in pictures for name in axes.labels])
    groupings = [
        grouping_of(estimate.design, observations.source, [axes.by]) if axes.by and not axes.by_number else None
        for axes in pictures
    ]
    points = sample_points(projection, observations, describe=partial(_described, estimate.design, pictures, groupings))
    return [
        points | {name: points[f"{name} {index}"] for name in ("x", "by") if f"{name} {index}" in points}
        for index in range(len(pictures))
    ]


def _described(design: Design, pictures: Sequence[Axes], groupings: Sequence[Grouping | None], batch: Batch) -> Points:
    return {
        f"{name} {index}": values
        for index, (axes, grouping) in enumerate(zip(pictures, groupings))
        for name, values in axes.on_rows(design.as_table(batch, axes.labels), grouping).items()
    }


def curve_chart(estimate: Estimate, curves: Curves, sample: Points) -> AnyChart:
    along, by, response = curves.axes.along, curves.axes.by, estimate.design.response
    shown = _commonest(curves.curve_of_row, len(curves.names), len(_COLOURS))
    margins = curves.errors * (t_critical(0.95, estimate.covariance.df) if estimate.covariance else np.nan)
    picture = _Picture(curves, sample, shown, margins, response)
    chart, height, hidden_levels = picture.by_level() if along.is_category else (picture.along_number(), None, 0)

    captions = [f"The mean prediction, with {along.name} set to each value and the other columns as they are."]
    if curves.axes.by_number:
        captions.append(f"Each colour has {by} set to one value, and a dot takes the nearest.")
    if (margins > 0).any():
        captions.append(f"{'Bars' if along.is_category else 'Band'}: 95% confidence.")
    elif estimate.effects:
        captions.append("There is no interval, since the absorbed effects have no errors.")
    captions.append("Dots: that mean plus a row's residual" + ("." if sample["sampled"].all() else ", for a sample."))
    if np.isnan(curves.means[shown]).any():
        captions.append("What the data cannot determine is not drawn.")
    for count, noun in ((len(curves.names) - len(shown), "group"), (hidden_levels, "level")):
        captions += [f"Left out: the {counted(count, noun)} with the fewest rows."] if count else []
    return titled(chart, f"{response} by {along.name}" + (f" and {by}" if by else ""), captions, height)


class _Picture(NamedTuple):
    curves: Curves
    sample: Points
    shown: np.ndarray  # the curves to draw
    margins: np.ndarray
    response: str

    def along_number(self) -> AnyChart:
        """Each group's curve spans only its own rows."""
        curves, along = self.curves, self.curves.axes.along
        is_date = along.kind == DATE and not along.is_duration
        unit = MILLISECONDS_A_DAY if is_date else 1
        x, y = axis(alt.X, "x", along.name, dates=is_date), axis(alt.Y, "y", self.response)
        curve, place = np.array(list(self._within_own_rows())).T
        lines = self._means(curve, place, "y", x=curves.places[place] * unit).encode(x=x)
        rows = self._dots(x=curves.row_places * unit, y=curves.partial_residuals).encode(x=x, y=y)
        layers = [rows, lines.mark_line(color=RED, strokeWidth=2).encode(y=y, **self._colour())]
        if (self.margins > 0).any():
            band = lines.mark_area(color=RED, opacity=0.22).encode(y="low:Q", y2=alt.Y2(field="high"), **self._colour())
            layers.insert(1, band)
        return alt.layer(*layers)

    def by_level(self) -> tuple[AnyChart, int, int]:
        """With its height, and how many levels are left out."""
        curves, count = self.curves, len(self.shown)
        levels = _commonest(curves.row_places, len(curves.places), _MOST_LEVELS)
        line_of_level, lane = np.full(len(curves.places) + 1, np.nan), np.zeros(len(curves.names))
        line_of_level[levels], lane[self.shown] = np.arange(len(levels)), (np.arange(count) - (count - 1) / 2) / count
        step = max(8 + 14 * count, min(240 // len(levels), 60))
        x, (y, height) = axis(alt.X, "x", self.response), named_rows(curves.places[levels].tolist(), step)

        up = line_of_level[curves.row_places] + 0.8 * lane[curves.curve_of_row] + 0.5 * jitter(self.sample) / count
        layers = [self._dots(x=curves.partial_residuals, y=np.round(up, 3)).encode(x=x, y=y)]
        curve, place = (each.ravel() for each in np.meshgrid(self.shown, levels))
        means = self._means(curve, place, "x", y=line_of_level[place] + 0.8 * lane[curve], level=curves.places[place])
        means = means.encode(y=y, **self._colour())
        tooltips = [tooltip("level", curves.axes.along.name, "text"), tooltip("x", f"Mean {self.response}")]
        if (self.margins > 0).any():
            layers.append(means.mark_rule(color=RED, strokeWidth=2).encode(x="low:Q", x2=alt.X2(field="high")))
            tooltips += [tooltip("low", "95% low"), tooltip("high", "95% high")]
        diamonds = means.mark_point(color=RED, shape="diamond", filled=True, size=100, opacity=1, stroke=GREY)
        return alt.layer(*layers, diamonds.encode(x=x, tooltip=tooltips)), height, len(curves.places) - len(levels)

    def _within_own_rows(self) -> Iterator[tuple[int, int]]:
        curves = self.curves
        for curve in self.shown:
            own = curves.row_places[(curves.curve_of_row == curve) & ~np.isnan(curves.row_places)]
            first, last = 0, len(curves.places) - 1
            if len(own):
                first = max(curves.places.searchsorted(own.min(), "right") - 1, first)
                last = min(curves.places.searchsorted(own.max()), last)
            yield from ((curve, place) for place in range(first, last + 1))

    def _means(self, curve: np.ndarray, place: np.ndarray, field: str, **columns: np.ndarray) -> alt.Chart:
        means, margins = self.curves.means[curve, place], self.margins[curve, place]
        limits = {field: means, "low": means - margins, "high": means + margins}
        return layer(columns | limits | {"curve": self._names[curve]})

    def _dots(self, *, x: np.ndarray, y: np.ndarray) -> alt.Chart:
        curve_of_row = self.curves.curve_of_row
        drawn = np.isfinite(x) & np.isfinite(y) & np.isin(curve_of_row, self.shown)
        columns = {"x": x[drawn], "y": y[drawn], "row": self.sample["row"][drawn] + 1}
        if self.curves.axes.by:
            columns["curve"] = self._names[curve_of_row[drawn]]
        marks = dots(layer(columns), 3 * max(int(drawn.sum()), 1))  # fainter than usual, behind the curves
        return marks.encode(tooltip=[tooltip("row", "Data row", "d")], **self._colour())

    @property
    def _names(self) -> np.ndarray:
        return np.array(list(map(printable, self.curves.names)), object)

    def _colour(self) -> dict[str, Any]:
        if not self.curves.axes.by:
            return {}
        scale = alt.Scale(domain=self._names[self.shown].tolist(), range=_COLOURS[: len(self.shown)])
        legend = alt.Legend(title=printable(self.curves.axes.by), orient="top", columns=3, symbolOpacity=1)
        return {"color": alt.Color("curve:N", scale=scale, legend=legend)}


def _commonest(codes: np.ndarray, count: int, most: int) -> np.ndarray:
    """In their own order."""
    return np.sort(np.argsort(-np.bincount(codes[codes >= 0], minlength=count), kind="stable")[:most])

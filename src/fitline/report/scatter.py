"""Rows as dots: each with a tooltip that names it, and the flagged ones ringed and labelled."""

from collections.abc import Sequence
from typing import NamedTuple

import altair as alt
import numpy as np

from .drawing import AMBER, AnyChart, dots, layer, tooltip
from .points import Points

# The size of the smallest chart, and of a label's line and characters, in pixels.
_ACROSS, _UP, _LINE, _CHARACTER = 270, 200, 13, 6.5


class Detail(NamedTuple):
    """A line of a tooltip."""

    title: str
    values: np.ndarray
    form: str = ".6~g"  # as `tooltip` takes it


def scatter(
    points: Points, x: np.ndarray, y: np.ndarray, axes: tuple[alt.X, alt.Y], details: Sequence[Detail]
) -> AnyChart:
    """A row is left out if either of its values is not finite."""
    shown = np.isfinite(x) & np.isfinite(y)
    place = Detail("Row", points["place"], "text") if "place" in points else Detail("Data row", points["row"] + 1, "d")
    columns, tooltips = {"x": x[shown], "y": y[shown]}, []
    for index, detail in enumerate([place, *details]):
        # A value that is drawn is not held twice.
        field = "x" if detail.values is x else "y" if detail.values is y else f"d{index}"
        columns[field] = detail.values[shown]
        tooltips.append(tooltip(field, detail.title, detail.form))
    marks = dots(layer(columns), len(columns["x"])).encode(x=axes[0], y=axes[1], tooltip=tooltips)
    flagged = np.flatnonzero(points["flagged"][shown] if "flagged" in points else [])
    if not len(flagged):
        return alt.layer(marks)
    return alt.layer(marks, *_flags(columns["x"], columns["y"], flagged, points["row"][shown], axes[1]))


def flag_caption(points: Points) -> str:
    return "Ringed: flagged rows, by data row." if "flagged" in points and points["flagged"].any() else ""


def _flags(x: np.ndarray, y: np.ndarray, flagged: np.ndarray, rows: np.ndarray, y_axis: alt.Y) -> list[alt.Chart]:
    """Each label goes on the side of its ring that has more room, and moves towards the middle until it is clear."""
    across, up = _shares(x)[flagged] * _ACROSS, _shares(y)[flagged] * _UP
    if isinstance(domain := y_axis["scale"].domain, list) and domain[0] > domain[1]:
        up = _UP - up
    rings = layer({"x": x[flagged], "y": y[flagged]}).mark_point(color=AMBER, size=110, opacity=1, strokeWidth=1.5)
    layers, taken = [rings.encode(x="x:Q", y="y:Q")], [(left - 6, left + 6, level) for left, level in zip(across, up)]
    for row, at, level in zip(flagged, across, up):
        label, to_left = str(rows[row] + 1), at > _ACROSS / 2
        start = at - 9 - _CHARACTER * len(label) if to_left else at + 9
        stop, rise = start + _CHARACTER * len(label), 0
        while any(
            left < stop and start < right and abs(other - level - rise) < _LINE - 2 for left, right, other in taken
        ):
            rise += -4 if level > _UP / 2 else 4
        taken.append((start, stop, level + rise))
        text = layer({"x": x[[row]], "y": y[[row]], "label": [label]}).mark_text(
            color=AMBER, fontWeight="bold", align="right" if to_left else "left", dx=-9 if to_left else 9, dy=-rise
        )
        layers.append(text.encode(x="x:Q", y="y:Q", text="label:N"))
    return layers


def _shares(values: np.ndarray) -> np.ndarray:
    """Of the way from the least to the greatest."""
    return (values - values.min()) / (np.ptp(values) or 1)

"""Rows as dots: each with a tooltip that names it, and the flagged ones ringed and labelled."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import altair as alt
import numpy as np

from .drawing import AMBER, AnyChart, dots, layer, tooltip
from .points import Points

# The size of the smallest chart, a label's line and characters, and a ring's radius, in pixels.
_ACROSS, _UP, _LINE, _CHARACTER, _RING = 270, 200, 12, 6.5, 6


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
    across, up = _shares(x)[flagged] * _ACROSS, _shares(y)[flagged] * _UP
    if isinstance(domain := y_axis["scale"].domain, list) and domain[0] > domain[1]:
        up = _UP - up
    rings = layer({"x": x[flagged], "y": y[flagged]}).mark_point(color=AMBER, size=110, opacity=1, strokeWidth=1.5)
    layers = [rings.encode(x="x:Q", y="y:Q")]
    taken = [_Box(at - _RING, at + _RING, level) for at, level in zip(across, up)]
    for row, at, level in zip(flagged, across, up):
        label = str(rows[row] + 1)
        for dx, rise in _offsets(at, level):
            left = at + dx if dx > 0 else at + dx - _CHARACTER * len(label)
            box = _Box(left, left + _CHARACTER * len(label), level + rise)
            if box.left > -_RING and box.right < _ACROSS + _RING and not any(map(box.overlaps, taken)):
                break
        taken.append(box)
        point = layer({"x": x[[row]], "y": y[[row]], "label": [label]}).encode(x="x:Q", y="y:Q")
        if rise:  # a line ties it to its own ring
            leader = point.mark_rule(color=AMBER, x2Offset=dx, y2Offset=-rise)
            layers.append(leader.encode(x2=alt.X2(field="x"), y2=alt.Y2(field="y")))
        text = point.mark_text(color=AMBER, fontWeight="bold", align="left" if dx > 0 else "right", dx=dx, dy=-rise)
        layers.append(text.encode(text="label:N"))
    return layers


class _Box(NamedTuple):
    """The room that a ring or a label takes."""

    left: float
    right: float
    level: float

    def overlaps(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and abs(self.level - other.level) < _LINE


def _offsets(across: float, up: float) -> Iterator[tuple[int, int]]:
    """Places for a label, the best first: beside its ring, and then further and further towards the middle."""
    inwards, towards_middle = 1 if across < _ACROSS / 2 else -1, 1 if up < _UP / 2 else -1
    yield from ((side * (_RING + 3), 0) for side in (inwards, -inwards))
    yield from ((inwards * 2 * _RING, towards_middle * rise) for rise in range(2 * _LINE, _UP // 2, 4))


def _shares(values: np.ndarray) -> np.ndarray:
    """Of the way from the least to the greatest."""
    return (values - values.min()) / (np.ptp(values) or 1)

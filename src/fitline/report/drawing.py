"""What the charts share. Fields have fixed names, so users' text is only ever a title or a value."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

from ..display import TIE, printable, width
from ..table import Table

AnyChart: TypeAlias = alt.Chart | alt.LayerChart | alt.FacetChart | alt.VConcatChart
Channel = TypeVar("Channel", alt.X, alt.Y)

BLUE, RED, GREY, AMBER = "#2f6690", "#d1495b", "#6b7280", "#b45309"  # page.css has their dark versions
MILLISECONDS_A_DAY = 86_400_000  # charts take dates in milliseconds
WIDTH, HEIGHT = 520, 340
# How many characters fit on a line, even on a phone.
_AXIS_TITLE, _ROW_LABEL = 34, 24
_LINE_HEIGHT = 13


def layer(columns: Mapping[str, Any]) -> alt.Chart:
    """A chart of these columns. They go in as a plain dict, since Altair would validate every row of its own types."""
    chart = alt.Chart()
    chart.data = {"values": Table(columns).to_dicts()}
    return chart


def lines_of(text: str, length: int) -> list[str]:
    """A chart cuts short any text that does not fit, and breaks none. So it is broken here, and never at a tie."""
    text = printable(text)
    length = length * len(text) // max(width(text), len(text), 1)  # wide characters take two places
    lines = textwrap.wrap(text, max(length, 1), break_on_hyphens=False)
    return [line.replace(TIE, " ") for line in lines] or [""]


def axis(
    channel: type[Channel], field: str, title: str, *, dates: bool = False, log: bool = False, **scale: Any
) -> Channel:
    """`scale` overrides the usual settings of its `alt.Scale`."""
    lines = lines_of(title, _AXIS_TITLE)
    heading = lines if len(lines) > 1 else lines[0]
    if dates:
        ticks = alt.Axis(title=heading, tickCount=5, labelOverlap=True, labelSeparation=6)
        return channel(f"{field}:T", scale=alt.Scale(type="utc", padding=10), axis=ticks, title=field)
    usual: dict[str, Any] = {"type": "log"} if log else {"zero": False, "nice": False, "padding": 10}
    ticks = alt.Axis(
        title=heading,
        tickCount=6,
        format="~g" if log else alt.Undefined,
        labelOverlap=True,
        labelSeparation=6,
        labelFlush=False,
    )
    return channel(f"{field}:Q", scale=alt.Scale(**usual | scale), axis=ticks, title=field)


def named_rows(names: Sequence[str], least_step: int) -> tuple[alt.Y, int]:
    """An axis on which the field `y` counts the names from 0, downwards; and the height that it needs."""
    labels = [lines_of(name, _ROW_LABEL) for name in names]
    step = max(least_step, _LINE_HEIGHT * max(map(len, labels)) + 5)
    by_row = f"{_literal(labels)}[datum.value]"
    ticks = alt.Axis(
        title=None,
        values=list(range(len(names))),
        tickCount=len(names),
        labelExpr=by_row,
        labelLimit=0,
        labelOverlap=False,
        labelLineHeight=_LINE_HEIGHT,
        labelOffset=alt.ExprRef(f"(1 - length({by_row})) * {_LINE_HEIGHT / 2}"),
    )
    scale = alt.Scale(domain=[len(names) - 0.5, -0.5], nice=False, zero=False)
    return alt.Y("y:Q", scale=scale, axis=ticks), step * len(names)


def _literal(value: str | Sequence[Any]) -> str:
    """Text, or lists of it, in a chart's expression language. Anything but a plain character is escaped."""
    if not isinstance(value, str):
        return f"[{', '.join(map(_literal, value))}]"
    units = value.encode("utf-16-be", "surrogatepass").hex()
    characters = [(chr(int(unit, 16)), unit) for unit in re.findall("....", units)]
    return (
        "'" + "".join(each if re.fullmatch("[A-Za-z0-9 _.]", each) else f"\\u{unit}" for each, unit in characters) + "'"
    )


def tooltip(field: str, title: str, form: str = ".6~g") -> alt.Tooltip:
    """`form` is a number's format, or "text"."""
    title = printable(title).replace("\\", "⧵")  # a chart would take a backslash in a title as an escape
    if form == "text":
        return alt.Tooltip(f"{field}:N", title=title)
    return alt.Tooltip(f"{field}:Q", title=title, format=form)


def dots(chart: alt.Chart, count: int) -> alt.Chart:
    """The more there are, the smaller and fainter."""
    size, opacity = np.clip(3000 / count**0.7, 14, 70), np.clip(6 / count**0.36, 0.3, 0.9)
    return chart.mark_circle(color=BLUE, size=float(size), opacity=float(opacity))


def guide(x: ArrayLike, y: ArrayLike) -> alt.Chart:
    """A dashed line to judge the points against."""
    line = layer({"x": np.array(x, float), "y": np.array(y, float)})
    return line.mark_line(color=RED, strokeDash=[5, 4]).encode(x="x:Q", y="y:Q")


def titled(chart: AnyChart, text: str, captions: str | Sequence[str] = (), height: int | None = None) -> AnyChart:
    """A `height` is that of a chart of named rows, which it keeps at any width."""
    caption = " ".join(filter(None, [captions] if isinstance(captions, str) else captions))
    title = alt.Title(
        lines_of(text, 66),
        subtitle=lines_of(caption, 90) if caption else alt.Undefined,
        anchor="start",
        subtitleColor=GREY,
    )
    # A page sets the same words as its own text, which wraps to any width.
    words = {"title": printable(text), "caption": printable(caption), "rows": height is not None}
    return chart.properties(title=title, width=WIDTH, height=height or HEIGHT, usermeta=words)


def styled(chart: AnyChart) -> AnyChart:
    return chart.configure_axis(
        gridColor="#eceff3", titleFontWeight="normal", titleFontSize=12, labelFontSize=11, labelLimit=0
    ).configure_view(stroke=None)

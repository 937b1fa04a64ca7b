"""What the charts share. Fields have fixed names, so users' text is only ever a title or a value."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

from ..display import printable
from ..table import Table

AnyChart: TypeAlias = alt.Chart | alt.LayerChart | alt.FacetChart | alt.VConcatChart
Channel = TypeVar("Channel", alt.X, alt.Y)

BLUE, RED, GREY = "#2f6690", "#d1495b", "#6b7280"
WIDTH, HEIGHT = 520, 340


def layer(columns: Mapping[str, Any]) -> alt.Chart:
    """A chart of these columns. They go in as a plain dict, since Altair would validate every row of its own types."""
    chart = alt.Chart()
    chart.data = {"values": Table(columns).to_dicts()}
    return chart


def axis(
    channel: type[Channel], field: str, title: str, *, dates: bool = False, log: bool = False, **scale: Any
) -> Channel:
    """`scale` overrides the usual settings of its `alt.Scale`."""
    if dates:
        return channel(f"{field}:T", title=printable(title), scale=alt.Scale(type="utc", **scale))
    usual: dict[str, Any] = {"type": "log"} if log else {"zero": False, "nice": False, "padding": 10}
    ticks = alt.Axis(
        tickCount=6, format="~g" if log else alt.Undefined, labelOverlap=True, labelSeparation=6, labelFlush=False
    )
    return channel(f"{field}:Q", title=printable(title), scale=alt.Scale(**usual | scale), axis=ticks)


def dots(chart: alt.Chart, count: int) -> alt.Chart:
    """The more there are, the smaller and fainter."""
    size, opacity = np.clip(3000 / count**0.7, 14, 70), np.clip(6 / count**0.36, 0.3, 0.9)
    return chart.mark_circle(color=BLUE, size=float(size), opacity=float(opacity))


def guide(x: ArrayLike, y: ArrayLike) -> alt.Chart:
    """A dashed line to judge the points against."""
    line = layer({"x": np.array(x, float), "y": np.array(y, float)})
    return line.mark_line(color=RED, strokeDash=[5, 4]).encode(x="x:Q", y="y:Q")


def titled(chart: AnyChart, text: str, subtitle: str | list[str] = "") -> AnyChart:
    lines = [printable(line) for line in ([subtitle] if isinstance(subtitle, str) else subtitle) if line]
    title = alt.Title(
        printable(text), subtitle=lines or alt.Undefined, anchor="start", subtitleColor=GREY, limit=WIDTH + 60
    )
    return chart.properties(title=title, width=WIDTH, height=HEIGHT)


def styled(chart: AnyChart) -> AnyChart:
    return chart.configure_axis(
        gridColor="#eceff3", titleFontWeight="normal", titleFontSize=12, labelFontSize=11, titleLimit=WIDTH
    ).configure_view(stroke=None)

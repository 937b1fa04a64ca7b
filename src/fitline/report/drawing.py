"""What the charts share. Fields have fixed names, so users' text is only ever a title or a value."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np

from ..display import printable
from ..table import Table

BLUE, RED, GREY = "#2f6690", "#d1495b", "#6b7280"
WIDTH, HEIGHT = 520, 340


def layer(columns: Mapping[str, Any]) -> alt.Chart:
    """A chart of these columns. They go in as a plain dict, since Altair would validate every row of its own types."""
    chart = alt.Chart()
    chart.data = {"values": Table(columns).to_dicts()}
    return chart


def axis(channel: Any, field: str, title: str, *, dates: bool = False, log: bool = False, **scale: Any) -> Any:
    if dates:
        return channel(f"{field}:T", title=printable(title), scale=alt.Scale(type="utc", **scale))
    usual: dict[str, Any] = {"type": "log"} if log else {"zero": False, "nice": False, "padding": 10}
    scaled = alt.Scale(**usual | scale)
    ticks = alt.Axis(
        tickCount=6, format="~g" if log else alt.Undefined, labelOverlap=True, labelSeparation=6, labelFlush=False
    )
    return channel(f"{field}:Q", title=printable(title), scale=scaled, axis=ticks)


def dots(chart: alt.Chart, count: int) -> alt.Chart:
    return chart.mark_circle(
        color=BLUE, size=float(np.clip(3000 / count**0.7, 14, 70)), opacity=float(np.clip(6 / count**0.36, 0.3, 0.9))
    )


def guide(x: Any, y: Any) -> alt.Chart:
    """A dashed line to judge the points against."""
    return (
        layer({"x": np.array(x, float), "y": np.array(y, float)})
        .mark_line(color=RED, strokeDash=[5, 4])
        .encode(x="x:Q", y="y:Q")
    )


def titled(chart: Any, text: str, subtitle: str | list[str] = "") -> Any:
    lines = [printable(line) for line in ([subtitle] if isinstance(subtitle, str) else subtitle) if line]
    title = alt.Title(
        printable(text), subtitle=lines or alt.Undefined, anchor="start", subtitleColor=GREY, limit=WIDTH + 60
    )
    return chart.properties(title=title, width=WIDTH, height=HEIGHT)


def styled(chart: Any) -> Any:
    return chart.configure_axis(
        gridColor="#eceff3", titleFontWeight="normal", titleFontSize=12, labelFontSize=11, titleLimit=WIDTH
    ).configure_view(stroke=None)

"""HTML from the templates. Every value is escaped, and a page fetches nothing."""

from __future__ import annotations

import errno
import mmap
import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from ..display import quote
from ..errors import FitlineError, OptionError
from ..output import atomic

if TYPE_CHECKING:
    from .drawing import AnyChart

PICTURES = (".png", ".svg", ".pdf", ".html")
# Given no snippet, vl-convert would start its JavaScript engine just to make the bundle.
_BUNDLE_SNIPPET = "window.vegaEmbed = vegaEmbed; window.vega = vega; window.vegaLite = vegaLite;"
_DIGITS = r"\d[\d,]{0,20}(?:\.\d{1,20})?(?:e[-+]?\d+)?%?"
_NUMBER = re.compile(rf"((?<![\w.])(?:[-+]\s?)?{_DIGITS}|(?<!\S)[-+]\s?\S)")
_ENGINE_GIB = 65  # the address space that the engine reserves as it starts, though it uses little


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["unbroken"] = unbroken
    return environment


def unbroken(text: str) -> Any:
    """The text as HTML in which no line ends between a sign and its term, or within a number."""
    from markupsafe import Markup

    held = Markup('<span style="white-space:nowrap">{}</span>')
    return Markup().join(held.format(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(text)))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def render_with_charts(template: str, charts: Mapping[str, Any], **values: Any) -> str:
    specs = {name: specification(chart) for name, chart in charts.items()}
    return render(template, charts=specs, vega=_vega_script(), **values)


@cache
def _vega_script() -> str:
    """It takes about a second to make."""
    import vl_convert

    return vl_convert.javascript_bundle(_BUNDLE_SNIPPET).replace("</script", "<\\/script")


def specification(chart: Any) -> dict[str, Any]:
    return chart.to_dict(validate=False)


def write_text(text: str, path: Any, inputs: Iterable[Any] = ()) -> None:
    with atomic(path, inputs) as file:
        file.write(text.encode(errors="backslashreplace"))


def require_picture(path: Any) -> str:
    suffix = os.path.splitext(str(path))[1].lower()
    if suffix not in PICTURES:
        raise OptionError(f"{quote(path)} must end in one of {', '.join(PICTURES)}.")
    return suffix


@cache  # the engine starts only once
def _require_room_for_engine() -> None:
    """The engine ends the process if it cannot have its address space, so the same is asked for first."""
    if sys.platform != "linux":
        return
    try:
        mmap.mmap(-1, _ENGINE_GIB * 2**30, flags=mmap.MAP_PRIVATE, prot=0).close()
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise FitlineError(
                f"Drawing a .png, .svg or .pdf reserves {_ENGINE_GIB} GiB of address space, and this process may not "
                "have that much. Write the chart as .html, or raise the limit with `ulimit -v unlimited`."
            ) from None


def save_chart(chart: AnyChart, path: str | os.PathLike[str]) -> None:
    """Write a chart to a file, with no browser or network.

    Args:
        chart: any Altair chart, such as `Model.plot` gives.
        path: its suffix chooses the format: .png, .svg, .pdf, or .html for a page that works offline.

    Example:
        >>> points = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
        >>> fitline.save_chart(fitline.fit("y ~ x", points).plot(points), "line.svg")
    """
    import vl_convert

    suffix = require_picture(path)
    if suffix != ".html":
        _require_room_for_engine()
    if suffix == ".html":
        contents = render_with_charts("chart.html", {"chart": chart}).encode(errors="backslashreplace")
    elif suffix == ".svg":
        contents = vl_convert.vegalite_to_svg(specification(chart)).encode(errors="backslashreplace")
    elif suffix == ".png":
        contents = vl_convert.vegalite_to_png(specification(chart), scale=2)
    else:
        contents = vl_convert.vegalite_to_pdf(specification(chart))
    with atomic(path) as file:
        file.write(contents)

"""HTML from the templates. Every value is escaped, and a page fetches nothing."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from ..display import quote
from ..errors import OptionError
from ..output import atomic

PICTURES = (".png", ".svg", ".pdf", ".html")


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def render_with_charts(template: str, charts: Mapping[str, Any], **values: Any) -> str:
    import vl_convert

    specs = {name: specification(chart) for name, chart in charts.items()}
    bundle: Any = vl_convert.javascript_bundle  # its type stub demands an argument that it does not need
    return render(template, charts=specs, vega=bundle().replace("</script", "<\\/script"), **values)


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


def save_chart(chart: Any, path: Any) -> None:
    """Write an Altair chart as PNG, SVG, PDF or offline HTML, by the path's suffix."""
    import vl_convert

    suffix = require_picture(path)
    if suffix == ".html":
        return write_text(render_with_charts("chart.html", {"chart": chart}), path)
    if suffix == ".svg":
        return write_text(vl_convert.vegalite_to_svg(specification(chart)), path)
    spec = specification(chart)
    picture = vl_convert.vegalite_to_png(spec, scale=2) if suffix == ".png" else vl_convert.vegalite_to_pdf(spec)
    with atomic(path) as file:
        file.write(picture)

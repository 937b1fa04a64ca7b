"""The HTML pages, in a browser."""

import numpy as np
import pytest
from helpers import panel

import fitline

MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}"


@pytest.fixture
def visit(browser):
    pages, troubles = [], []

    def visit(path, width=1100):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        assert not page.evaluate("window.hit")
        assert not page.query_selector("img")
        assert MARKUP in page.inner_text("h1")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert not troubles


@pytest.mark.parametrize("rest", ["", " - 1", " + z"])
def test_the_explanation_page(visit, frame, tmp_path, rest):
    fitline.explain(f"y ~ `{MARKUP}`{rest}", frame.assign(**{MARKUP: frame.x})).save(tmp_path / "page.html")
    page = visit(tmp_path / "page.html", 375)

    def panels():
        return [page.inner_html(f"#{name}") for name in ("fit", "bowl", "readout")]

    seen = [panels()]
    page.fill("#step", "20")
    seen.append(panels())
    page.select_option("#rate", index=5 if rest != " + z" else 4)
    seen.append(panels())
    assert all(len(set(states)) == 3 for states in zip(*seen))
    assert "diverges" in page.input_value("#rate")


@pytest.mark.parametrize("width", [375, 1100])
def test_the_report(visit, tmp_path, width):
    frame = panel(200_000)
    frame[MARKUP] = np.where(frame.g == "a", MARKUP, frame.g)
    frame.loc[123_456, "y"] = 400
    fitline.fit(f"y ~ x + `{MARKUP}`", frame).report(frame, path := tmp_path / "report.html")
    page = visit(path, width)
    page.wait_for_function("() => document.querySelectorAll('figure svg').length == 6")
    assert path.stat().st_size < 3e6
    assert "holds rows of the data" in page.inner_text("body")
    assert "data row 123457" in page.inner_text("body")
    page.hover("#residuals path[aria-label*='data row 123457']")
    assert "data row 123457" in page.inner_text("#vg-tooltip-element")

"""Summaries, explanations, pictures and pages."""

import numpy as np
import pyarrow as pa
import pytest
from conftest import HOUSES, close, panel

import fitline
from fitline import GradientDescent

MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}"


@pytest.mark.parametrize("scale", [1, 1e-30, -1e40])
def test_a_summary_fits_80_columns_and_cuts_nothing(frame, scale):
    frame = frame.assign(y=frame.y * scale, **{"a_long_name_" * 5: frame.z + 1e9, "価格": frame.g})
    model = fitline.fit(f"y ~ x*価格 + {'a_long_name_' * 5}", frame, se="hc1")
    lines = str(model).split("\n")
    assert max(len(line) + line.count("価格") * 2 for line in lines) <= 80
    assert all(any(line.startswith(name) for line in lines) for name in model.names)
    row = next(line for line in lines if line.startswith("x "))
    close(row.split()[1:3], [model.coef["x"], model.std_errors[1]], 5e-3)


def test_models_and_tables(frame):
    model = fitline.fit(f"y ~ `{MARKUP}`", frame.assign(**{MARKUP: frame.x}))
    table = model.coefficients()
    assert "<img" not in model._repr_html_() + table._repr_html_() and "&lt;img" in model._repr_html_()
    assert (
        pa.table(table).to_pylist()
        == table.to_polars().to_dicts()
        == table.to_pandas().to_dict("records")
        == model.to_dict()["coefficients"]
    )
    with pytest.raises(AttributeError):
        model.n = 3
    with pytest.raises(ValueError, match="read-only"):
        model.estimates[0] = 3


def test_an_explanation_uses_the_users_numbers():
    text = str(
        fitline.explain("score ~ hours", {"hours": [1, 2, 3, 6], "score": [2, 3, 5, 10]}, solver=GradientDescent(0.1))
    )
    for words in (
        "12 / 4 = 3",
        "20 / 4 = 5",
        "m = 23 / 14 = 1.642857",
        "c = 5 − 1.642857 × 3 = 0.07142857",
        "Where hours is 1 higher",
        "arrived at the same line",
    ):
        assert words in text
    assert ["1", "0.5", "2.075"] in [line.split()[:3] for line in text.split("\n")]
    several = str(fitline.explain("price ~ area + rooms + type", HOUSES))
    assert "X'X b = X'y" in several and max(map(len, several.split("\n"))) <= 80


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<svg"), ("pdf", b"%PDF"), ("html", b"<!doctype")]
)
def test_pictures(tmp_path, suffix, start):
    fitline.save_chart(
        fitline.fit("price ~ area", HOUSES, solver=GradientDescent()).plot(HOUSES), tmp_path / f"fit.{suffix}"
    )
    assert (tmp_path / f"fit.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize("formula", ["y ~ log(z)", "y ~ x + g"])
def test_many_rows_are_binned(formula):
    frame = panel(50_000)
    (cells, *_) = sorted(fitline.fit(formula, frame).plot(frame).to_dict()["datasets"].values(), key=len, reverse=True)
    assert len(cells) < 3300 and sum(cell["rows"] for cell in cells) == 50_000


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
        assert not page.evaluate("window.hit") and not page.query_selector("img") and MARKUP in page.inner_text("h1")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert not troubles


@pytest.mark.parametrize("rest", ["", " - 1", " + z"])
def test_the_explanation_page(visit, frame, tmp_path, rest):
    fitline.explain(f"y ~ `{MARKUP}`{rest}", frame.assign(**{MARKUP: frame.x})).save(tmp_path / "page.html")
    page, seen = visit(tmp_path / "page.html", 375), []
    for change in (
        lambda: None,
        lambda: page.fill("#step", "20"),
        lambda: page.select_option("#rate", index=5 if rest != " + z" else 4),
    ):
        change()
        seen.append([page.inner_html(f"#{name}") for name in ("fit", "bowl", "readout")])
    assert all(len(set(states)) == 3 for states in zip(*seen)) and "diverges" in page.input_value("#rate")


@pytest.mark.parametrize("width", [375, 1100])
def test_the_report(visit, tmp_path, width):
    frame = panel(200_000)
    frame[MARKUP], frame.loc[123_456, "y"] = np.where(frame.g == "a", MARKUP, frame.g), 400
    fitline.fit(f"y ~ x + `{MARKUP}`", frame).report(frame, path := tmp_path / "report.html")
    page = visit(path, width)
    page.wait_for_function("() => document.querySelectorAll('figure svg').length == 6")
    assert (
        path.stat().st_size < 3e6
        and "holds rows of the data" in page.inner_text("body")
        and "data row 123457" in page.inner_text("body")
    )
    page.hover("#residuals path[aria-label*='data row 123457']")
    assert "data row 123457" in page.inner_text("#vg-tooltip-element")

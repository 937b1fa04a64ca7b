"""The report, in a browser."""

import re

import numpy as np
import pytest
from helpers import HOUSES, close, panel

import fitline

MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}\"'\\"


@pytest.fixture
def visit(browser):
    pages, troubles = [], []

    def visit(path, width=1100, **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.goto(path.as_uri())
        page.wait_for_function(
            "() => [...document.querySelectorAll('figure')].every(each => each.querySelector('path'))"
        )
        return page

    yield visit
    for page in pages:
        assert not page.evaluate("window.hit")
        assert not page.query_selector("img")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert not troubles


@pytest.mark.parametrize("width", [390, 1100])
def test_the_report(visit, tmp_path, width):
    frame = panel(200_000)
    frame[MARKUP] = np.where(frame.g == "a", MARKUP, frame.g)
    frame.loc[123_456, "y"] = 400
    fitline.fit(f"y ~ x + `{MARKUP}`", frame).report(frame, path := tmp_path / "report.html")
    page = visit(path, width)
    page.wait_for_function("() => document.querySelectorAll('figure svg').length == 6")
    assert path.stat().st_size < 3e6
    assert MARKUP in page.inner_text("h1")
    assert "holds rows of the data" in page.inner_text("body")
    assert "data row 123457" in page.inner_text("body")
    page.hover("#residuals path[aria-label*='data row 123457']")
    assert "data row 123457" in page.inner_text("#vg-tooltip-element")


@pytest.fixture
def report(visit, tmp_path):
    def report(formula, data, width=1100, page=None, **options):
        model = fitline.fit(formula, data, **options)
        model.report(data, path := tmp_path / "report.html")
        return model, visit(path, width, **page or {})

    return report


def drawn(page, figure, mark):
    """The rows of the figure's layers that have this kind of mark."""
    spec = page.evaluate(f"CHARTS.{figure}")

    def rows(chart, data):
        data = chart.get("data", data)
        if "layer" in chart:
            return [row for each in chart["layer"] for row in rows(each, data)]
        return spec["datasets"][data["name"]] if chart["mark"]["type"] == mark else []

    return rows(spec, None)


def test_tied_fitted_values_stay_together_in_the_trend(report):
    _, page = report("price ~ type*central_air", HOUSES)
    trend = drawn(page, "residuals", "line")
    assert len(trend) >= 2
    close([row["y"] for row in trend], 0, atol=0.01)


@pytest.mark.parametrize("right", ["type", "0 + type"])
def test_one_category_is_drawn_by_level(report, right):
    model, page = report(f"price ~ {right}", HOUSES)
    means = drawn(page, "fit", "point")
    means = [row for row in means if "level" in row]
    expected = model.intervals({"type": [row["level"] for row in means]}, "confidence")
    close([[row["x"], row["low"]] for row in means], np.column_stack([expected["prediction"], expected["low"]]))
    for figure in ("fit", "residuals"):
        assert all(level in page.text_content(f"#{figure} svg") for level in ("Duplex", "OneFam", "TwoFmCon"))
    assert ("baseline" in page.inner_text("body")) == (right == "type")


def test_every_level_is_named(report):
    _, page = report("price ~ neighborhood", HOUSES, 390)
    for figure, count in {"fit": 28, "coefficients": 27}.items():
        assert page.locator(f"#{figure} [aria-label^='Y-axis'] .role-axis-label text").count() == count


def sixty_predictors():
    rng = np.random.default_rng(0)
    rows = {f"x{index}": rng.normal(size=400) for index in range(60)}
    return rows | {"y": 3 * rows["x57"] + rng.normal(size=400)}


def test_the_strongest_come_first_and_the_rest_are_counted(report):
    model, page = report("y ~ .", sixty_predictors())
    row = model.coefficients().to_dicts()[58]
    found = re.search(r"x57 is 1 higher, y is (\S+) higher.*interval (\S+) to (\S+)\)", page.inner_text("#answer li"))
    close(found.groups(), [row["estimate"], row["ci_low"], row["ci_high"]], 1e-3)
    close(re.search(r"miss by about (\S+)", page.inner_text("#answer"))[1], model.sigma, 1e-4)
    first = drawn(page, "coefficients", "circle")[0]
    assert first["term"] == "x57"
    close([first["estimate"], first["x"]], np.array([1, sixty_predictors()["x57"].std(ddof=1)]) * row["estimate"])
    assert "40 weaker terms" in page.inner_text("body")
    assert "of 60 coefficients: 30 weaker" in page.inner_text("#coefficients")


def test_captions_are_true_of_a_lasso(report):
    model, page = report("y ~ .", sixty_predictors(), penalty=fitline.Lasso(0.1))
    text = page.inner_text("body")
    assert not re.search(r"95%|baseline| 0 (higher|lower)", text)
    assert f"{np.sum(model.estimates == 0)} that the penalty dropped" in text


def test_the_answer_is_in_the_units_of_a_logged_response_itself(report):
    model, page = report("log(price) ~ log(area)", HOUSES)
    misses = np.genfromtxt(HOUSES, delimiter=",", names=True)["price"] - model.predict(HOUSES, back_transform=True)
    close(
        re.search(r"price itself typically miss by about (\S+)", page.inner_text("#answer"))[1],
        np.sqrt(np.mean(misses**2)),
        1e-4,
    )


def test_a_flagged_row_is_labelled_and_a_tap_near_it_gives_the_findings_numbers(report):
    frame = panel(40)
    frame.loc[7, "y"] += 30
    _, page = report("y ~ x", frame, 390, page={"has_touch": True})
    distance, residual = re.search(
        r"data row 8: Cook's distance (\S+), standardised residual (\S+)\.", page.inner_text("body")
    ).groups()
    for figure in ("fit", "residuals", "qq", "spread", "leverage"):
        assert page.locator(f"#{figure} .mark-text.role-mark text").all_text_contents() == ["8"]
    for figure, expected in {"leverage": [distance, residual], "fit": ["x", "y", "Fitted y"]}.items():
        dot = page.locator(f"#{figure} path[aria-label*='data row 8']")
        dot.scroll_into_view_if_needed()
        box = dot.bounding_box()
        page.touchscreen.tap(box["x"] + 4, box["y"] + 22)
        cells = page.locator("#vg-tooltip-element.visible td").all_text_contents()
        assert {"data row 8", *expected} <= set(cells)


CUT_OFF = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
  const found = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, holder = node.parentElement.closest("svg, .scroll, body").getBoundingClientRect();
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    const isOutside = box.left < holder.left - 1 || box.right > holder.right + 1;
    if (box.width && (isOutside || node.data.includes("…"))) found.push(node.data);
  }
  return found;
}"""
SPLIT_NUMBERS = """() => {
  const range = document.createRange(), pre = document.querySelector("pre"), lines = [];
  const walker = document.createTreeWalker(pre, NodeFilter.SHOW_TEXT);
  let top;
  while (walker.nextNode()) [...walker.currentNode.data].forEach((character, index) => {
    range.setStart(walker.currentNode, index), range.setEnd(walker.currentNode, index + 1);
    const box = range.getBoundingClientRect();
    if (top === undefined || box.top > top + 5) lines.push("");
    top = box.top, lines[lines.length - 1] += character;
  });
  return lines.map(line => line.trim()).filter(line => /([-+]|\\de)$/.test(line));
}"""


@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (1100, "screen"), (700, "print")])
@pytest.mark.parametrize("penalty", [None, fitline.Ridge()], ids=["plain", "ridge"])
def test_nothing_is_cut_off_and_no_sign_leaves_its_number(report, width, media, penalty):
    long, response = "Total household income before taxes and transfers, in thousands", "a_long_name_" * 5
    frame = panel(200).assign(g=lambda rows: rows.g + " is a level with a name that goes on and on")
    frame = frame.assign(**{long: frame.z * 1e7, response: frame.y - frame.w - frame.f})
    _, page = report(f"{response} ~ `{long}` + w + f + g", frame, width, penalty=penalty)
    page.emulate_media(media=media)
    assert page.evaluate(CUT_OFF) == []
    for characters in range(20, 60):
        page.evaluate(f"document.querySelector('pre').style.width = 'min({characters}ch, 90%)'")
        assert page.evaluate(SPLIT_NUMBERS) == []


def test_it_follows_dark_mode_but_prints_light(report):
    _, page = report("y ~ x", panel(), page={"color_scheme": "dark"})

    def brightness(selector, of):
        colour = page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{of}")
        return np.mean(list(map(int, re.findall(r"\d+", colour)[:3])))

    assert brightness("body", "backgroundColor") < 60 < 180 < brightness("#fit .role-axis text", "fill")
    page.emulate_media(media="print")
    assert brightness("body", "backgroundColor") > 180 > 60 > brightness("#fit .role-axis text", "fill")

"""The explanation's page, in a browser."""

import re
import shlex

import numpy as np
import pytest
from explanations import CASES, NUMBER, dated, explain, follows, tables_in_text
from helpers import command, panel

import fitline

MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}@%0@%"
LONG = "the_total_floor_area_of_the_dwelling_above_ground_in_square_feet_as_it_was_recorded"
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter(element => {
    const box = element.getBoundingClientRect(), svg = element.closest("svg");
    if (!box.width || (svg && element !== svg && element.tagName !== "text")) return false;
    const room = svg && element !== svg ? svg.getBoundingClientRect() : {left: 0, right: innerWidth};
    return box.left < room.left - 1 || box.right > room.right + 1;
}).map(element => element.outerHTML.slice(0, 200))"""


@pytest.fixture
def visit(browser, tmp_path):
    contexts, troubles = [], []

    def visit(explanation, width=1100, **options):
        explanation.save(path := tmp_path / f"{len(contexts)}.html")
        contexts.append(browser.new_context(viewport={"width": width, "height": 1400}, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url.startswith(tmp_path.as_uri()) or troubles.append(request.url))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not troubles


def readout(page):
    text = page.inner_text("#readout")
    return dict(re.findall(rf"(\S+) = ({NUMBER})", text)) | {"step": re.match(r"Step (\d+)", text)[1]}


def choose(page, label):
    (option,) = (text for text in page.locator("#rate option").all_inner_texts() if f"({label})" in text)
    page.select_option("#rate", option)


def read_off(page, picture, selector):
    """Where the marks are, going by the labels on the axes."""

    def axis(name):
        ticks = page.locator(f"#{picture} .tick-{name}").all()
        powers = {"K": "e3", "M": "e6", "B": "e9"}
        values = [float(tick.text_content().replace(",", "").translate(str.maketrans(powers))) for tick in ticks]
        scale = np.polyfit([float(tick.get_attribute(name)) for tick in ticks], values, 1)
        pixels = [float(mark.get_attribute(f"c{name}")) for mark in page.locator(f"#{picture} {selector}").all()]
        return [pytest.approx(value, abs=abs(scale[0]) / 2) for value in np.polyval(scale, pixels)]

    return list(zip(axis("x"), axis("y")))


def assert_pictures_agree(page):
    shown = {name: float(value) for name, value in readout(page).items()}
    m, c = shown["m"], shown.get("c", 0)
    point = (shown.get("m′", m), shown.get("c′", shown.get("c", shown["J"])))
    assert read_off(page, "bowl", ".handle .current") == [point]
    for x, y in read_off(page, "fit", ".handle:not(.outside) .current"):
        assert m * x.expected + c == y


def assert_repeats(page, data, which=0):
    """The Python call that the page gives prints the readout's numbers."""
    shown = readout(page)
    calls = [text for text in page.locator("#repeat code").all_inner_texts() if text.startswith("fitline.")]
    text = str(eval(calls[which], {"fitline": fitline, "data": data}))
    if which:
        shown = dict(re.findall(rf"(\S+)\s=\s({NUMBER})", page.inner_text("#valley-note"))) | {"step": shown["step"]}
    assert_in_table(text, shown)


def assert_in_table(text, shown):
    (table,) = (table for table in tables_in_text(text) if "step" in table)
    row = table["step"].index(shown["step"])
    table["J"] = table.pop("cost J")
    assert len(table.keys() & shown.keys()) >= 2
    for name in table.keys() & shown.keys():
        shorter, longer = sorted([table[name][row], shown[name]], key=lambda text: len(text.split("e")[0].rstrip("0")))
        follows(longer, shorter, size=0 if float(shorter) else max(abs(float(cell)) for cell in table[name]))


@pytest.mark.parametrize("case", CASES)
def test_each_run_is_the_one_that_its_call_gives(visit, case):
    page = visit(explain(case), 390)
    assert readout(page)["step"] == page.input_value("#step") == "0"
    assert page.evaluate(CUT_OFF) == []
    assert_repeats(page, CASES[case][1])
    for label, step in [("good", 3), ("diverges", 12)]:
        choose(page, label)
        page.fill("#step", str(step))
        assert_repeats(page, CASES[case][1])
    if page.query_selector("#valley"):
        assert_repeats(page, CASES[case][1], which=1)


@pytest.mark.parametrize("case", ["origin", "points", "houses", "years", "rate, standardised"])
def test_the_pictures_agree_with_the_readout(visit, case):
    page, model = visit(explain(case)), fitline.fit(*CASES[case][:2])
    for step in (0, 1, 2, 9):
        page.fill("#step", str(step))
        assert_pictures_agree(page)
        shown = readout(page)
        follows(model.cost(dict(zip(model.names[::-1], map(float, [shown["m"], shown.get("c", 0)])))), shown["J"])
        if "c′" in shown:
            mean, s = map(float, re.findall(rf"\xa0({NUMBER})", page.inner_text("#bowl-note")))
            follows(float(shown["m′"]) / s, shown["m"])
            follows(float(shown["c′"]) - float(shown["m"]) * mean, shown["c"])


@pytest.mark.parametrize("case", ["origin", "houses", "several"])
def test_a_run_that_leaves_the_picture_says_so(visit, case):
    page = visit(explain(case))
    page.fill("#step", "60")
    assert "picture" not in page.text_content("#bowl") + page.text_content("#fit")
    choose(page, "diverges")
    assert "The run left the picture at step" in page.text_content("#bowl")
    assert "overshoots the bottom by more than the last" in page.inner_text("#effect")


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def by_mouse(page, handle):
    x, y = centre(handle)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 25, y - 40, steps=3)
    page.mouse.up()


def by_touch(page, handle):
    x, y = centre(handle)
    session = page.context.new_cdp_session(page)
    for kind, share in [("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)]:
        session.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x + 25 * share, "y": y - 40 * share}]}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def by_keyboard(page, handle):
    assert "arrow keys" in handle.get_attribute("aria-label")
    for _ in range(6):
        handle.press("ArrowUp")


@pytest.mark.parametrize("drag", [by_mouse, by_touch, by_keyboard])
@pytest.mark.parametrize("picture", ["fit", "bowl"])
@pytest.mark.parametrize("case", ["origin", "houses"])
def test_descent_starts_where_it_is_dragged_to(visit, case, picture, drag):
    page = visit(explain(case), 390, has_touch=True)
    opening = readout(page)
    page.fill("#step", "1")
    handle, before = page.locator(f"#{picture} .handle").last, readout(page)
    (place,) = read_off(page, picture, ".handle:last-child .current")
    squares = page.locator("#fit .square").first.get_attribute("height")
    drag(page, handle)
    after = readout(page)
    assert after["step"] == "0"
    assert after["J"] not in (before["J"], opening["J"])
    assert page.locator("#fit .square").first.get_attribute("height") != squares
    moved = 0 if (case, picture) == ("origin", "bowl") else 1  # along a curve, the point moves across
    assert read_off(page, picture, ".handle:last-child .current")[0][moved].expected > place[moved].expected
    assert_pictures_agree(page)
    page.click("#next")
    assert_repeats(page, None)
    page.click("#reset")
    assert readout(page) == opening


def test_the_command_repeats_a_dragged_run(visit):
    page = visit(explain("where"))
    by_mouse(page, page.locator("#bowl .handle"))
    choose(page, "diverges")
    page.fill("#step", "7")
    program, *arguments = shlex.split(page.locator("#repeat code").first.inner_text())
    assert program == "fitline"
    assert "--start" in arguments
    assert_in_table(command(*arguments).stdout, readout(page))


def test_after_back_the_controls_and_the_picture_agree(visit, tmp_path):
    page = visit(explain("origin"))
    choose(page, "slow")
    page.fill("#step", "9")
    (other := tmp_path / "other.html").write_text("<link rel=icon href=data:,>")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_function("() => document.getElementById('readout').textContent.startsWith(`Step ${step.value}:`)")
    assert page.input_value("#rate") in page.inner_text("#effect")
    assert_pictures_agree(page)


@pytest.mark.parametrize("rest", ["", " - 1", " + z"])
def test_a_users_text_stays_text(visit, rest):
    data = panel().assign(**{MARKUP: panel().x})
    page = visit(fitline.explain(f"y ~ `{MARKUP}`{rest}", data))
    assert MARKUP in page.inner_text("h1")
    assert not page.evaluate("window.hit")
    assert not page.query_selector("img")
    if rest != " + z":
        by_keyboard(page, page.locator("#bowl .handle"))
    assert_repeats(page, data)


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 700), ("screen", 1100), ("print", 680)])
@pytest.mark.parametrize("right", [LONG, f"{LONG} + z + I(z^2) + I(z^3) + log(z)"])
def test_nothing_is_cut_off(visit, media, width, right):
    data = dated(40).rename(columns={"day": LONG, "sales": LONG.upper()})
    page = visit(fitline.explain(f"{LONG.upper()} ~ {right}", data, weights="z"), width)
    page.emulate_media(media=media)
    assert page.evaluate(CUT_OFF) == []
    if right == LONG:
        assert re.fullmatch(r"202\d-\d\d-01", page.text_content("#fit .tick-x"))


def test_the_pictures_take_their_colours_from_the_theme(visit):
    page = visit(explain("origin"))
    page.add_style_tag(content=":root { --red: rgb(1, 2, 3) !important; --quiet: rgb(4, 5, 6) !important }")
    assert page.eval_on_selector("#fit .line", "line => getComputedStyle(line).stroke") == "rgb(1, 2, 3)"
    assert page.eval_on_selector("#fit text", "text => getComputedStyle(text).fill") == "rgb(4, 5, 6)"

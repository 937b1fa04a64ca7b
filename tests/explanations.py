"""Inputs to explain, and a reader with a calculator, who knows only what an explanation prints."""

import html
import re
from decimal import Decimal, localcontext
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from helpers import HOUSES, ROOT, panel

import fitline
from fitline import GradientDescent

POINTS = str(ROOT / "examples" / "points.csv")
NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"


def line(x, slope, intercept, noise):
    x = np.asarray(x, float)
    return {"x": x, "y": intercept + slope * x + noise * np.random.default_rng(1).normal(size=len(x))}


def dated(rows):
    days = pd.date_range("2023-01-01", periods=rows, freq="9D")
    return pd.DataFrame({"day": days, "sales": line(range(rows), 2, 100, 9)["y"].round(1), "z": panel(rows).z})


# Each is a formula, its data, and `explain`'s keywords.
CASES = {
    "origin": ("y ~ 0 + x", POINTS, {}),
    "points": ("y ~ x", POINTS, {}),
    "houses": ("price ~ area", HOUSES, {}),
    "years": ("price ~ built", HOUSES, {}),
    "several": ("price ~ area + built + rooms", HOUSES, {}),
    "category": ("price ~ area + type", HOUSES, {}),
    "two levels": ("price ~ central_air", HOUSES, {}),
    "many terms": ("price ~ area + neighborhood", HOUSES, {}),
    "many, no intercept": ("price ~ 0 + neighborhood", HOUSES, {}),
    "two, no intercept": ("price ~ 0 + area + rooms", HOUSES, {}),
    "powers": ("price ~ built + I(built^2)", HOUSES, {}),
    "weights": ("price ~ area", HOUSES, {"weights": "1/area"}),
    "few weights": ("y ~ x", panel(7), {"weights": "w"}),
    "weights, several": ("y ~ x + z", panel(9), {"weights": "w"}),
    "frequencies": ("y ~ x", panel(40), {"frequencies": "f"}),
    "dates": ("sales ~ day", dated(40), {}),
    "few dates": ("sales ~ day + z", dated(6), {}),
    "log": ("log(price) ~ log(area)", HOUSES, {}),
    "negative": ("y ~ x", line(range(-30, -22), -3, -50, 2), {}),
    "huge": ("y ~ x", line(np.arange(1, 30) * 1e40, 2e20, 1e61, 1e60), {}),
    "tiny": ("y ~ x", line(np.arange(1, 9) * 1e-30, 2e-9, 1e-38, 1e-39), {}),
    "offsets": ("y ~ x", line(1e9 + np.arange(50), 0.5, 1e7, 1), {}),
    "exact": ("y ~ x", line(np.arange(1, 8) / 10, 3, 0.1, 0), {}),
    "exact, many rows": ("y ~ x + z", panel(50).assign(y=lambda rows: rows.x / 3), {}),
    "nearly exact": ("y ~ x + z", panel(50).assign(y=lambda rows: 1 + rows.x + rows.z + 1e-7 * rows.y), {}),
    "no slope": ("y ~ x", {"x": [0.1, 0.2, 0.3], "y": [1, 5, 1]}, {}),
    "constant": ("y ~ x", {"x": [1, 2, 4], "y": [7, 7, 7]}, {}),
    "zeros": ("y ~ x", {"x": [1, 2, 4], "y": [0, 0, 0]}, {}),
    "aliased": ("y ~ x + z + I(x + z)", panel(30), {}),
    "aliased line": ("y ~ x + I(2 * x)", panel(30), {}),
    "mean": ("price ~ 1", HOUSES, {}),
    "where": ("price ~ area", HOUSES, {"where": "area < 1000 & type == 'OneFam'"}),
    "rate": ("y ~ x", POINTS, {"solver": GradientDescent(0.1, steps=7)}),
    "rate, raw": ("price ~ area", HOUSES, {"solver": GradientDescent(1e-7)}),
    "rate, raw, several": ("y ~ x + z", panel(30), {"solver": GradientDescent(0.02)}),
    "rate, standardised": ("y ~ 0 + x", POINTS, {"solver": GradientDescent(0.5, standardize=True)}),
    "diverging": ("y ~ 0 + x", POINTS, {"solver": GradientDescent(0.7, steps=30)}),
    "start": ("price ~ area", HOUSES, {"solver": GradientDescent(start={"area": -50, "Intercept": 3e5})}),
    "random start": ("y ~ x + z", panel(30), {"solver": GradientDescent(start="random")}),
}


def explain(case):
    formula, data, keywords = CASES[case]
    return fitline.explain(formula, data, **keywords)


def lines_in_text(text):
    """The lines of mathematics, with those that were wrapped put together again."""
    joined = re.sub(r"\n {8}(?=\S)", " ", text)
    return [line.strip() for line in joined.split("\n") if re.match(r" {4}\S", line)]


def tables_in_text(text):
    """Each as a dict of columns. One that was cut in two is put together again."""
    tables = []
    for block in text.split("\n\n"):
        if not re.match(r"  (row|step|b) ", block):
            continue
        head, *rows = (row.replace("\u0304", "\0") for row in block.split("\n"))
        headings = [
            (match[0], len(head[: match.end()].replace("\0", ""))) for match in re.finditer(r"\S+( \S+)*", head)
        ]
        table = {heading.replace("\0", "\u0304"): [""] * len(rows) for heading, _ in headings}
        for index, row in enumerate(rows):
            cells = list(re.finditer(r"\S+( \S+)*", row))
            for place, cell in enumerate(cells):
                if place and len(cells) < len(headings):  # a cell is under the first heading that ends after its start
                    place = next(place for place, (_, end) in enumerate(headings) if end > cell.start())
                table[list(table)[place]][index] = cell[0]
        if previous_is_half(tables, text, block):
            tables[-1] |= table
        else:
            tables.append(table)
    return tables


def previous_is_half(tables, text, block):
    before = text[: text.index(block)].rstrip("\n").rpartition("\n\n")[2]
    return bool(tables) and before.split()[:1] == block.split()[:1] and before.startswith("  ")


def lines_in_page(page):
    """The MathML itself, as text."""

    def read(element):
        parts = [read(child) for child in element]
        match element.tag:
            case "mfrac":
                return f"(({parts[0]})/({parts[1]}))"
            case "msqrt":
                return f"√({parts[0]})"
            case "msup":
                return f"{parts[0]}²"
        return "".join(parts) or element.text or ""

    return [read(ElementTree.fromstring(each)) for each in re.findall(r"<math .*?</math>", page)]


def tables_in_page(page):
    tables = []
    for table in re.findall(r"<table.*?</table>", page, re.DOTALL):
        rows = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>(.*?)</tr>", table)]
        tables.append({html.unescape(heading): list(cells) for heading, *cells in zip(*rows)})
    return tables


def calculate(text):
    """The value of printed arithmetic, or None if it has symbols in it."""
    if re.sub(rf"{NUMBER}|[ +−×/()²√]", "", text):
        return None
    python = re.sub(NUMBER, lambda match: f"Decimal('{match[0]}')", text).replace("√", "root")
    python = python.translate(str.maketrans({"−": "-", "×": "*", "²": "**2"}))
    with localcontext(prec=60):
        return eval(python, {"Decimal": Decimal, "root": lambda value: max(value, Decimal(0)).sqrt()})


def follows(found, printed, size=1):
    """To 1 in the last printed digit, and at least to the third. A 0 is held to the `size` of what cancelled."""
    value = Decimal(printed.replace("−", "-"))
    allowed = Decimal(1).scaleb(value.as_tuple().exponent) if value else Decimal(size) / 10_000
    if abs(value) > Decimal(size) / 10_000:
        allowed = min(allowed, abs(value) / 100)
    assert abs(Decimal(found) - value) <= allowed, f"the calculator says {found:.15g}, and the explanation {printed}"

"""Every printed number follows, on a calculator, from those printed before it."""

import re
from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import pytest
from explanations import (
    CASES,
    NUMBER,
    calculate,
    explain,
    follows,
    lines_in_page,
    lines_in_text,
    tables_in_page,
    tables_in_text,
)

import fitline

pytestmark = pytest.mark.parametrize("case", CASES)
HIDDEN = ("many terms", "many, no intercept")


@pytest.fixture(autouse=True)
def long_calculator():
    with localcontext(prec=60):
        yield


class Reader:
    """What has been printed, by name."""

    def __init__(self, case):
        explanation = explain(case)
        self.text, self.page = str(explanation), explanation._repr_html_()
        self.lines, self.tables = lines_in_text(self.text), tables_in_text(self.text)
        self.rows = {}  # the columns of the tables of rows; a later one does not replace an earlier
        self.printed = {"n": re.search(r"n\s=\s([\d,]+)", self.text)[1].replace(",", "")}
        for table in self.tables:
            if "row" in table:
                self.rows = table | self.rows
                self.printed |= {f"Σ {heading}": cells[-1] for heading, cells in table.items() if cells[-1]}
            if "term" in table:
                self.printed |= dict(zip(table["b"], table["value"]))
        for line in self.lines:
            name, value = line.partition(" = ")[0], line.rpartition(" = ")[2]
            if re.fullmatch(NUMBER, value):
                self.printed.setdefault(name, value)
        (self.steps,) = (table for table in self.tables if "step" in table)
        self.w = "w " if "w" in self.rows else ""
        self.terms = re.search(r"ŷ = (.*)", "\n".join(self.lines))[1].removesuffix(" + …").split(" + ")
        self.slopes = dict(term.split() for term in self.terms if " " in term)  # from coefficient to column
        self.intercept = next((term for term in self.terms if " " not in term), None)

    def __getitem__(self, name):
        return Decimal(self.printed[name])

    def system(self):
        """The printed normal equations."""
        equations = [line.split(" = ") for line in self.lines if re.match(rf"{NUMBER} b1 ", line)]
        left = [re.findall(rf"({NUMBER}) b", side.replace("− ", "-")) for side, _ in equations]
        return np.vectorize(Decimal)(left), np.array([calculate(side) for _, side in equations])


reader_of = cache(Reader)


def largest(text):
    return max(abs(Decimal(number)) for number in re.findall(NUMBER, text))


@pytest.mark.parametrize("form", ["text", "page"])
def test_each_line(case, form):
    reader, checked = reader_of(case), 0
    for line in reader.lines if form == "text" else lines_in_page(reader.page):
        *_, sums, result = ["", *re.split("[=←]", line)]
        if re.search(r"\d", sums) and (found := calculate(sums)) is not None:
            follows(found, result.strip(), size=largest(sums) if result.strip() == "0" else 0)
            checked += 1
    assert checked >= 15


def test_each_operand_was_printed_before(case):
    reader = reader_of(case)
    text = re.sub(r"\n {8}(?=\S)", " ", reader.text)
    for line in reader.lines:
        *_, sums, _ = ["", *re.split("[=←]", line)]
        if re.search(r"\d", sums) and calculate(sums) is not None:
            before = text[: text.index(line)].replace(",", "")
            known = {"1", "2", *(number.lstrip("-") for number in re.findall(NUMBER, before))}
            new = {number.lstrip("-") for number in re.findall(NUMBER, sums)} - known
            assert len(new) <= (case in HIDDEN and "− …" in line), line


def test_the_page_has_the_same_tables(case):
    reader = reader_of(case)
    assert tables_in_page(reader.page) == reader.tables


def test_the_rows(case):
    reader = reader_of(case)
    rows, w = reader.rows, reader.w
    labels = rows["row"][:-1]
    for index in range(len(labels) - ("…" in labels)):
        row = {name: Decimal(cells[index]) for name, cells in rows.items() if re.fullmatch(NUMBER, cells[index])}
        weight, y = row.get("w", 1), row["y"]
        fitted = sum(reader[b] * row[x] for b, x in reader.slopes.items()) + row.get("the rest", 0)
        expected = {"ŷ": fitted + (reader[reader.intercept] if reader.intercept else 0), "y − ŷ": y - row["ŷ"]}
        if "so far from 0" in " ".join(reader.text.split()):
            expected["ŷ"] = reader["ȳ"] + reader["m"] * row["x − x̄"]
        expected |= {f"{w}(y − ŷ)²": weight * row["y − ŷ"] ** 2, f"{w}y²": weight * y**2, "w y": weight * y}
        if reader.intercept:
            expected["y − ȳ"] = y - reader["ȳ"]
            expected[f"{w}(y − ȳ)²"] = weight * row.get("y − ȳ", y - reader["ȳ"]) ** 2
        if "x" in row:
            x = row["x"]
            expected |= {"w x": weight * x, f"{w}x y": weight * x * y, f"{w}x²": weight * x * x}
        if "x − x̄" in row:
            expected["x − x̄"] = row["x"] - reader["x̄"]
            expected[f"{w}(x − x̄)(y − ȳ)"] = weight * row["x − x̄"] * row["y − ȳ"]
            expected[f"{w}(x − x̄)²"] = weight * row["x − x̄"] ** 2
        for name in expected.keys() & row.keys():
            follows(expected[name], rows[name][index], size=0 if row[name] else abs(y))
    if "…" not in labels:
        for *cells, total in (cells for name, cells in rows.items() if name != "row" and cells[-1]):
            size = 0 if Decimal(total) else 10 * largest(" ".join(cells))
            follows(sum(map(Decimal, cells)), total, size=size)


def test_the_answer_is_the_fit(case):
    reader = reader_of(case)
    formula, data, keywords = CASES[case]
    model = fitline.fit(formula, data, **{name: value for name, value in keywords.items() if name != "solver"})
    estimates = model.estimates[~np.isnan(model.estimates)]
    for symbol, estimate in zip([*filter(None, [reader.intercept]), *reader.slopes], estimates):
        follows(estimate, reader.printed[symbol], size=0 if reader[symbol] else 1e-9)
    if len(reader.slopes) > 1:
        matrix, right = reader.system()
        for pivot in range(len(right)):
            for other in set(range(len(right))) - {pivot}:
                factor = matrix[other, pivot] / matrix[pivot, pivot]
                matrix[other], right[other] = (
                    matrix[other] - factor * matrix[pivot],
                    right[other] - factor * right[pivot],
                )
        for symbol, solved in zip(reader.slopes, right / matrix.diagonal()):
            follows(solved, reader.printed[symbol], size=0 if reader[symbol] else 1)


def test_the_steps_are_the_solvers(case):
    """The printed settings, given to `fit`, take the printed steps."""
    reader = reader_of(case)
    formula, data, keywords = CASES[case]
    solver = eval(re.search(r"solver=(.*)\)\n", reader.text, re.DOTALL)[1].split("\n\n")[0], {"fitline": fitline})
    if case == "diverging":
        with pytest.raises(fitline.ConvergenceError):
            fitline.fit(formula, data, solver=solver)
        return
    trace = fitline.fit(formula, data, **keywords | {"solver": solver}).trace
    traced = dict(zip(trace["step"].tolist(), trace["cost"]))
    is_exact = reader["J"] == 0
    for step, cost in zip(reader.steps["step"], reader.steps["cost J"]):
        if int(step) in traced:
            follows(traced[int(step)], cost, size=(traced[0] or 1) if is_exact else 0)


def test_each_step_follows_from_the_one_before(case):
    reader = reader_of(case)
    if case in HIDDEN:
        assert "cannot be redone" in " ".join(reader.text.split())
        return
    prime = "′" if any("′" in heading for heading in reader.steps) else ""
    columns = {b + prime: x.replace("x", "z" if prime else "x") for b, x in reader.slopes.items()}
    if reader.intercept:
        columns[reader.intercept + prime] = ""

    def summed(first, second):
        first, second = sorted([first, second], key=lambda name: (name == "y", name))
        if first == second and (prime or not first):
            return reader["Σ w" if reader.w else "n"]
        if prime and not first and second != "y":
            return 0
        name = f"Σ {reader.w}" + (f"{first}²" if first == second else f"{first} {second}".strip())
        if name in reader.printed:
            return reader[name]
        matrix, right = reader.system()
        return right[int(first[1:]) - 1] if second == "y" else matrix[int(first[1:]) - 1, int(second[1:]) - 1]

    gram = np.array([[summed(a, b) for b in columns.values()] for a in columns.values()])
    cross = np.array([summed(a, "y") for a in columns.values()])
    rate = Decimal(re.search(r"learning_rate=([^,]+)", reader.text)[1])
    numbers = list(map(int, reader.steps["step"]))
    for index in range(1, len(numbers)):
        point = np.array([Decimal(reader.steps[b][index - 1]) for b in columns])
        for _ in range(numbers[index] - numbers[index - 1]):
            point = point - rate * (gram @ point - cross) / reader["n"]
        for b, value in zip(columns, point):
            printed = reader.steps[b]
            if index == 1:  # it was worked in three stages, each good to 1 in its last digit
                assert float(printed[1]) == pytest.approx(float(value), rel=3e-4, abs=1e-12)
            else:
                follows(value, printed[index], size=largest(" ".join([*printed, *reader.steps["cost J"][:1]])))
        if prime and "m" in reader.steps:
            row = {name: Decimal(cells[index]) for name, cells in reader.steps.items()}
            follows(row["m′"] / reader["s"], reader.steps["m"][index], size=largest(" ".join(reader.steps["m"])))
            if "c" in row:
                found = row["c′"] - row["m"] * reader["x̄"]
                follows(found, reader.steps["c"][index], size=largest(" ".join(reader.steps["c′"])))

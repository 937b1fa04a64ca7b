"""Models side by side: what the table says, and that names stay text in each format."""

import csv
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close, panel
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import fitline
from fitline.display import printable
from fitline.estimate import Fit
from fitline.estimators.least_squares import LeastSquares
from fitline.estimators.protocol import Estimator
from fitline.report.tabulation.contents import estimate_cell, share_cell, significant
from fitline.report.tabulation.latex import escaped

AWKWARD = [
    "a & b % c $d$ #e _f_ {g} ~~h~~ ^i \\j <k> |l|",
    "[start](link) ![a][b] www.a.b",
    "*star* `code` &amp;",
    "m² café αβ 面积",
    "two\nlines\x1b[31m",
    "\\input{nothing}",
    "=1+1",
    "<img src=x onerror=window.hit=1>{{7*7}}",
]


def rows(table):
    """The text's cells, line by line, without the empty ones."""
    return [re.split(r" {2,}", line.strip()) for line in str(table).splitlines()]


def row(table, label):
    (found,) = (cells[1:] for cells in rows(table) if cells[0] == label)
    return found


def written(table, path):
    table.write(path)
    return path.read_text(encoding="utf-8")


@pytest.fixture
def sheet(tmp_path):
    def sheet(table):
        lines = csv.reader(written(table, tmp_path / "table.csv").splitlines())
        return {(term, statistic): cells for term, statistic, *cells in lines}

    return sheet


@pytest.fixture
def terms(sheet):
    return lambda *models, **options: [
        t for t, kind in sheet(fitline.tabulate(models, **options)) if kind == "estimate"
    ]


@pytest.fixture
def awkward():
    rng = np.random.default_rng(0)
    model = fitline.fit_arrays(pd.DataFrame(rng.normal(size=(40, len(AWKWARD))), columns=AWKWARD), rng.normal(size=40))
    return fitline.tabulate({AWKWARD[-1]: model, "@SUM(A1)": model}, stars=True)


def test_numbers_and_stars_are_those_of_statsmodels(frame, sheet):
    models = [fitline.fit("y ~ x + z", frame), fitline.fit("y ~ x + w + g", frame, se="hc3")]
    truths = [smf.ols("y ~ x + z", frame).fit(), smf.ols("y ~ x + w + g", frame).fit(cov_type="HC3", use_t=True)]
    cells = sheet(fitline.tabulate(models, stars=(0.01, 0.5, 0.1)))
    for index, truth in enumerate(truths):
        for term, p in truth.pvalues.items():
            close(float(cells[term, "estimate"][index]), truth.params[term])
            close(float(cells[term, "std_error"][index]), truth.bse[term])
            assert cells[term, "stars"][index] == "*" * ((p < 0.5) + (p < 0.1) + (p < 0.01))
        close(float(cells["", "R²"][index]), truth.rsquared)
    assert cells["z", "estimate"][1] == cells["w", "estimate"][0] == ""

    table, first = fitline.tabulate(models, stars=True), truths[0]
    at = rows(table).index(["z", f"{first.params['z']:.4f}***"])
    assert rows(table)[at + 1] == [f"({first.bse['z']:.4f})"]
    assert row(table, "Standard errors") == ["classical", "HC3"]
    assert "* p < 0.05, ** p < 0.01, *** p < 0.001" in str(table)
    assert "*" not in str(fitline.tabulate(models))


def test_each_way_of_giving_models(frame):
    model = fitline.fit("y ~ x", frame)
    assert rows(fitline.tabulate(model))[:2] == [["(1)"], ["y"]]
    assert rows(fitline.tabulate(each for each in (model, model)))[0] == ["(1)", "(2)"]
    assert rows(fitline.tabulate({"All": model, 2020: model}))[:2] == [["All", "2020"], ["y", "y"]]
    several = rows(fitline.tabulate(fitline.fit_responses("y + z ~ x", frame), rename={"z": "Size"}))
    assert several[0] == ["y", "Size"] and several[1][0].startswith("---")


def test_panels_and_their_warnings_survive_saving(frame, tmp_path):
    frame["gappy"] = frame.z.mask(frame.index < 100)
    models = [
        fitline.fit("y ~ x + gappy", frame, weights="w", where="z > 1.5"),
        fitline.fit("y ~ x | firm + g:h", frame, se=fitline.Cluster("firm")),
        fitline.fit("y ~ 1 | firm | x ~ w", frame.reset_index(), time="index", se=fitline.NeweyWest(2)),
    ]
    table = fitline.tabulate(models)
    assert row(table, "firm effects") == ["no", "yes", "yes"]
    assert row(table, "g:h effects") == ["no", "yes", "no"]
    assert row(table, "n") == [str(model.n) for model in models]
    assert row(table, "Within R²") == [f"{model.within_r_squared:.3f}" for model in models[1:]]
    assert row(table, "Standard errors") == ["classical", "clustered", "Newey-West"]
    assert [row(table, label) for label in ("Clusters", "Instruments", "Weights", "Rows where")] == [
        ["firm (39)"], ["w"], ["w"], ["z > 1.5"],
    ]  # fmt: skip
    close(float(row(table, "First-stage F, x")[0]), models[2].first_stage_f["x"], rtol=5e-3)
    for suffix in ("txt", "md", "tex", "html", "csv"):
        text = written(table, tmp_path / f"table.{suffix}")
        assert "For (1): Only " in text and "For (3): The instruments are weak" in text and "2 lags" in text

    for index, model in enumerate(models):
        model.save(tmp_path / f"{index}.json")
    assert str(fitline.tabulate([fitline.load(tmp_path / f"{index}.json") for index in range(3)])) == str(table)


@dataclass(frozen=True)
class Bare(Estimator):
    method = "some other means"

    def fit(self, rows):
        direct = LeastSquares().fit(rows)
        return Fit(direct.moments, direct.solution)


def test_what_a_model_lacks_is_not_shown(frame, sheet):
    stopped = fitline.GradientDescent(steps=1, learning_rate=1e-3)
    options = [{"penalty": fitline.Lasso(0.1)}, {"solver": stopped}, {"solver": Bare()}]
    table = fitline.tabulate([fitline.fit("y ~ x + z", frame, **each) for each in options], stars=True)
    assert "*" not in str(table) and "parentheses" not in str(table)
    cells = sheet(table)
    assert cells["x", "std_error"] == [""] * 3 and cells["", "Standard errors"] == ["none"] * 3
    assert cells["", "Method"] == ["Lasso", "gradient descent", "some other means"]
    assert cells["", "Penalty alpha"] == ["0.1", "", ""]
    assert [bool(cell) for cell in cells["", "R²"]] == [True, True, False]
    assert any(note.startswith("For (2)") and "not converged" in note for note in table.notes)


def test_aliased_terms_and_undefined_errors(frame):
    table = fitline.tabulate([fitline.fit("y ~ 0 + x + I(2*x)", frame), fitline.fit("y ~ x", frame[:2])])
    assert row(table, "I(2 * x)") == ["aliased"]
    assert str(table).count("(undefined)") == 2 and "nan" not in str(table)
    assert table.notes == ["For (1): R² is uncentred, as there is no intercept."]


def test_keeping_and_dropping(frame, terms):
    first, second = fitline.fit("y ~ x*h + x^2", frame), fitline.fit("y ~ 0 + z + C(f) + z:x", frame)
    assert terms(first, keep=["x**2", "h", "Intercept"]) == ["I(x^2)", "h[T.q]", "h[T.r]", "Intercept"]
    assert terms(first, keep="h:x", drop="x:h[T.q]") == ["x:h[T.r]"]
    assert terms(second, drop="f") == ["z", "z:x"]
    assert terms(second, fitline.fit("y ~ x:z", frame), drop="C(f)") == ["Intercept", "z", "z:x"]
    assert terms(first, keep=[]) == []
    alike = fitline.fit_arrays(frame[["x", "z"]].set_axis(["a b", "ab"], axis=1), frame.y)
    assert terms(alike, keep="ab") == ["ab"]


def test_renaming(frame, terms):
    model = fitline.fit("y ~ x*h + poly(z, 2)", frame)
    assert terms(model, rename={"x": "Dose", "h": "Site", "h[T.r]": "Rome", "poly(z,2)": "Age"}) == [
        "Intercept", "Dose", "Site: q", "Rome", "Age: 1", "Age: 2", "Dose × Site: q", "Dose × Rome",
    ]  # fmt: skip
    assert terms(model, keep="x:h", rename={"x:h": "Slope"}) == ["Slope: q", "Slope: r"]
    pair = [fitline.fit("y ~ x | firm", frame), fitline.fit("y ~ z | firm", frame)]
    table = fitline.tabulate(pair, rename={"x": "Dose", "z": "Dose", "firm": "Firm"})
    assert len(row(table, "Dose")) == 2 and row(table, "Firm effects") == ["yes", "yes"]


def test_baselines_are_named_for_the_rows_shown(frame):
    models = [fitline.fit("y ~ x + g", frame), fitline.fit("y ~ x + g", frame, where="g != 'a'")]
    assert fitline.tabulate(models).notes == [
        'For (1): The baseline of g is "a".',
        'For (2): The baseline of g is "b".',
    ]
    assert fitline.tabulate(models, drop="g").notes == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "yaer"}, 'keep names "yaer".*Did you mean "year"'),
        ({"drop": ["x", "firms"]}, 'drop names "firms".*Choose from'),
        ({"rename": {"yeer": "Year"}}, 'rename names "yeer".*Did you mean "year"'),
        ({"rename": {"x": "year"}}, 'both "x" and "year"'),
        ({"rename": {"x": " "}}, "empty name"),
        ({"rename": ["x"]}, "mapping"),
        ({"keep": [1]}, "names of terms"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"stars": "yes"}, "between 0 and 1"),
        ({"digits": 0}, "digits must be"),
        ({"models": []}, "no models"),
        ({"models": "model.json"}, "not a str"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(fitline.OptionError, match=message):
        fitline.tabulate(**{"models": fitline.fit("y ~ x + year", frame)} | options)


def test_where_it_will_not_write(frame, tmp_path):
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    table = fitline.tabulate(fitline.fit("y ~ x", data))
    with pytest.raises(fitline.OptionError, match="is an input"):
        table.write(data)
    with pytest.raises(fitline.OptionError, match=r"\.tex.*maketables"):
        table.write(tmp_path / "table.docx")


@given(st.floats(-1e300, 1e300, allow_subnormal=False), st.integers(1, 8))
def test_no_number_loses_its_digits(value, digits):
    text = significant(value, digits)
    assert abs(float(text) - value) <= 0.50001 * 10 ** (1 - digits) * abs(value)
    assert len(text) <= digits + 9


def test_digits():
    values = (9.996, 0.5, -0.0, 123456.7, 1.2e-4, 1.2e-5, 2e9)
    expected = ["10.0", "0.500", "0", "123457", "0.000120", "1.20e-05", "2.00e+09"]
    assert [significant(each, 3) for each in values] == expected
    assert [estimate_cell(1234.56789123, error, 0, 3).text for error in (1e4, 0.05, 1e-15, 0)] == [
        "1235", "1234.5679", "1234.56789", "1235",
    ]  # fmt: skip
    assert [share_cell(each, 3).text for each in (0.99996, 1.0, -1e-17)] == ["0.99996", "1.000", "0.000"]


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(awkward, sheet):
    assert "\x1b" not in str(awkward) and "two\\nlines\\x1b[31m" in str(awkward)
    cells = sheet(awkward)
    assert cells["term", "statistic"] == [AWKWARD[-1], "'@SUM(A1)"]
    assert [term for term, kind in cells if kind == "estimate"][1:] == [
        "'=1+1" if name == "=1+1" else printable(name) for name in AWKWARD
    ]


def test_names_stay_text_in_markdown(awkward):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(awkward.to_markdown())
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} == {"text"}
    assert set(map(printable, AWKWARD)) <= {"".join(part.content for part in parts) for parts in inline}
    assert "list" not in " ".join(token.type for token in tokens)


def test_names_stay_text_in_a_page(awkward, browser, tmp_path):
    awkward.write(path := tmp_path / "table.html")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto(path.as_uri())
    assert set(map(printable, AWKWARD)) <= set(page.locator("th").all_inner_texts())
    assert not page.query_selector("img, script")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()
    assert awkward._repr_html_() in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("& % $ # _ { }", r"\& \% \$ \# \_ \{ \}"),
        ("~^\\x", r"{\textasciitilde}{\textasciicircum}{\textbackslash}x"),
        ("<>|", r"{\textless}{\textgreater}{\textbar}"),
        ("a--b", "a-{}-b"),
        ("m² é e\u0301 ß", r"m\textsuperscript{2} \'{e} \'{e} {\ss}"),
        ("βή", r"\ensuremath{\beta}\ensuremath{\acute{\eta}}"),
        ("面", r"\unicodechar{面}{9762}"),
    ],
)
def test_latex_spellings(text, latex):
    assert escaped(text) == latex


def test_names_stay_text_in_latex(awkward):
    latex = awkward.to_latex()
    lines = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", line)) for line in lines} == {2}
    assert not any(line.lstrip().startswith(("[", "*")) for line in lines)
    assert r"\input" not in latex and r"\providecommand{\unicodechar}" in latex
    assert re.sub(r"\\unicodechar\{.\}", "", latex).isascii()
    unescaped = re.sub(r"\\[{}%]", "", latex)
    assert unescaped.count("{") == unescaped.count("}") and "%" not in unescaped


def test_a_long_latex_table_breaks_between_terms():
    latex = fitline.tabulate(fitline.fit("y ~ I(x * 1e9) + C(firm)", panel())).to_latex()
    pages = re.findall(r"\\midrule\n(.*?)\\bottomrule", latex, re.DOTALL)
    assert len(pages) == 3 and all(page.count("\n") <= 41 and not page.startswith(" &") for page in pages)
    assert latex.count("C(firm)[T.") == 38 and r"\times10^{-9}$" in latex


@pytest.mark.parametrize(
    "spelling", ["C({})", "factor({})", "as.factor({})", "relevel({}, 'b)')", "relevel(factor({}), ref='b)')"]
)
@pytest.mark.parametrize("column", ["g", "dose (mg)"])
def test_a_category_goes_by_its_column_in_any_spelling(terms, spelling, column):
    rows = panel(60).replace({"g": {"b": "b)"}}).rename(columns={"g": column})
    model = fitline.fit(f"y ~ x + {spelling.format(f'`{column}`')}", rows)
    assert terms(model, drop=column) == ["Intercept", "x"]
    close(model.test(f"`{column}`").p, model.anova()["p"][1])


def test_offsets_and_filled_gaps_are_shown():
    rows = panel(60).assign(x=lambda rows: rows.x.mask(rows.index % 9 == 0))
    filled = fitline.fit("y ~ x + offset(log(w))", rows, fill_missing=True)
    table = fitline.tabulate([filled, fitline.fit("y ~ z", rows, fill_missing=True)])
    assert row(table, "Offset") == ["log(w)"]
    assert "For (1): R² is that of y - offset(log(w))." in table.notes
    assert any(note.startswith("For (1): Gaps were filled") for note in table.notes)

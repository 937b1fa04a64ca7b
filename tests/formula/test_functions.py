"""R's other functions and the habitual spellings, against columns made by NumPy and pandas."""

import numpy as np
import pandas as pd
import polars
import pytest
from helpers import close, close_with_gaps, panel, same_fit

import fitline

ROWS = panel().assign(day=pd.date_range("1969-06-01 18:00", periods=400, freq="53h"))
x, z, g, day = ROWS.x, ROWS.z, ROWS.g, ROWS.day.dt


def reopened(model, tmp_path):
    model.save(tmp_path / "model.json")
    return fitline.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("ifelse(x > 0, log(x), -1)", np.log(x.where(x > 0)).fillna(-1)),
        ("np.where(g == 'a', x, z)", x.where(g == "a", z)),
        ("pmin(x, 0.5, z - 2)", np.minimum(x.clip(upper=0.5), z - 2)),
        ("np.maximum(x, 0)", x.clip(lower=0)),
        ("asinh(x)", np.arcsinh(x)),
        ("log(z, 10)", np.log10(z)),
        ("log(z, base=3)", np.log(z) / np.log(3)),
        ("ln(z)", np.log(z)),
        ("np.log1p(z)", np.log1p(z)),
        ("np.power(z, 1.5)", z**1.5),
        ("sin(2*pi*z)", np.sin(2 * np.pi * z)),
        ("cos(np.pi*month(day)/6)", np.cos(np.pi * day.month / 6)),
        ("year(day)", day.year),
        ("(x > 1)", x > 1),
        ("x > 1", x > 1),
        ("(x > 1 | z < 3)", (x > 1) | (z < 3)),
        ("(day >= '1970-03-01')", ROWS.day >= "1970-03-01"),
        ("g %in% c('a', 'd')", g.isin(["a", "d"])),
        ("(!f %in% c(1, 3))", ~ROWS.f.isin([1, 3])),
        ("weekday(day) %in% c('Saturday', 'Sunday')", day.day_of_week >= 5),
        ("month(day)", pd.Categorical(day.month)),
        ("factor(year(day))", pd.Categorical(day.year)),
        ("weekday(day)", pd.Categorical(day.day_of_week)),
        ("C(weekday(day), ref='Sunday')", pd.Categorical((day.day_of_week + 1) % 7)),
        ("as.factor(f)", pd.Categorical(ROWS.f)),
        ("relevel(factor(f), ref=2)", pd.Categorical(ROWS.f, [2, 1, 3])),
        ("relevel(g, 'c')", pd.Categorical(g, list("cabd"))),
        ("cut(year, c(-Inf, 2, 10, Inf))", pd.cut(ROWS.year, [-np.inf, 2, 10, np.inf])),
        ("cut(year, c(1, 4, 11), right=FALSE, include.lowest=TRUE)", ROWS.year >= 4),
        ("ifelse(x > 1, 'high', ifelse(x < -1, 'low', g))", g.mask(x > 1, "high").mask(x < -1, "low")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_term_is_its_column(term, column, tmp_path):
    model, expected = fitline.fit(f"y ~ {term}", ROWS), fitline.fit("y ~ made", ROWS.assign(made=column))
    close(model.estimates, expected.estimates)
    close(reopened(model, tmp_path).predict(ROWS), expected.predict(ROWS.assign(made=column)))
    assert not model.notes


def test_names():
    model = fitline.fit("y ~ np.log(z) + factor(f) + cut(z, c(0, 5, 10)) + x:(z > 2)", ROWS)
    assert model.names[1:5] == ["np.log(z)", "factor(f)[T.2]", "factor(f)[T.3]", "cut(z, c(0, 5, 10))[T.(5,10]]"]
    assert model.names[-1] == "x:I(z > 2)[True]"


def test_a_value_beyond_the_breaks_is_missing():
    formula, inside = "y ~ cut(z, c(2, 5, 8))", (z > 2) & (z <= 8)
    model = fitline.fit(formula, ROWS)
    same_fit(model, fitline.fit(formula, ROWS[inside]))
    assert f"{(~inside).sum()} in cut(z, c(2, 5, 8))" in model.notes[0]
    assert np.isnan(model.predict({"z": [2, 8, 9, None]})).tolist() == [True, False, True, True]
    assert fitline.compare(["y ~ x", formula], ROWS)["n"].tolist() == [inside.sum()] * 2


@pytest.mark.parametrize("table", [pd.DataFrame, polars.from_pandas])
def test_a_choice_that_is_not_taken_may_be_missing(table):
    rows = ROWS.assign(z=z.mask((g == "a") | (x > 2)))
    made = rows.assign(made=rows.z.mask(g == "a", 0), zeroed=rows.z.fillna(0), lacks=rows.z.isna())
    for formula, same in {
        "y ~ ifelse(g == 'a', 0, z)": "y ~ made",
        "y ~ cut(ifelse(g == 'a', 0, z), c(1, 5, 9))": "y ~ cut(made, c(1, 5, 9))",
        "ifelse(g == 'a', 0, z) ~ x": "made ~ x",
        "y ~ ifelse(is.na(z), 0, z) + is.na(z)": "y ~ zeroed + lacks",
    }.items():
        model, expected = fitline.fit(formula, table(rows)), fitline.fit(same, made)
        close([model.n, *model.estimates], [expected.n, *expected.estimates])
        close_with_gaps(model.predict(table(rows)), expected.predict(made))
    same_fit(fitline.fit("y ~ x", table(rows), where="!is.na(z)"), fitline.fit("y ~ x", rows.dropna()))


def test_a_category_is_no_response():
    with pytest.raises(fitline.DataError, match="needs numbers"):
        fitline.fit("cut(z, c(0, 5, 9)) ~ x", ROWS)


def test_a_column_named_pi_wins(tmp_path):
    rows = ROWS.assign(pi=z)
    model = reopened(fitline.fit("y ~ log(pi)", rows, where="pi > 2"), tmp_path)
    close(model.influence(rows)["fitted"], fitline.fit("y ~ log(z)", ROWS[z > 2]).predict(ROWS[z > 2]))
    model = reopened(fitline.fit("y ~ lag(x*pi)", ROWS, where="z > pi"), tmp_path)
    assert len(model.influence(rows)) == (z[1:] > np.pi).sum()


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("g %in% c('a', 'b') & !(f %in% c(1))", g.isin(["a", "b"]) & (ROWS.f != 1)),
        ("month(day) %in% c(6, 7, 8) | year(day) == 1971", day.month.isin([6, 7, 8]) | (day.year == 1971)),
        ("weekday(day) != 'Monday'", day.day_of_week != 0),
        ("cut(z, c(2, 4, 6)) != '(2,4]'", (z > 4) & (z <= 6)),
        ("ifelse(g == 'a', x, pmin(z, 3) - pi) > -1", x.where(g == "a", z.clip(upper=3) - np.pi) > -1),
    ],
    ids=range(5),
)
def test_in_a_filter(where, passes):
    same_fit(fitline.fit("y ~ x", ROWS, where=where), fitline.fit("y ~ x", ROWS[passes]))


def test_in_weights():
    expected = fitline.fit("y ~ x", ROWS.assign(w=np.where(g == "a", 2, np.log10(z))), weights="w")
    same_fit(fitline.fit("y ~ x", ROWS, weights="ifelse(g %in% c('a'), 2, log(z, 10))"), expected)


@pytest.mark.parametrize("left", ["log(z, 3)", "np.log(z)", "ln(z)"])
def test_any_logarithm_is_undone(left):
    expected = fitline.fit("log(z) ~ x", ROWS).predict(ROWS, back_transform=True)
    close(fitline.fit(f"{left} ~ x", ROWS).predict(ROWS, back_transform=True), expected)


def test_a_missing_date_has_no_month():
    model = fitline.fit("y ~ month(day) + weekday(day)", ROWS)
    close_with_gaps(model.predict({"day": [ROWS.day[0], None]}), [model.predict(ROWS)[0], np.nan])


@pytest.mark.parametrize(
    ("right", "pattern"),
    [
        ("x + z > 5", "in parentheses"),
        ("x + (1 | g)", "not a term"),
        ("g %in% h", "write b/a"),
        ("month(z)", "needs dates"),
        ("log(weekday(day))", "needs numbers"),
        ("lag(month(day))", "Put it outside"),
        ("cut(z, 3)", "two or more different breaks"),
        ("cut(scale(z), c(0, 1))", "Give cut the column itself"),
        ("ifelse(x > 0, 'a', 1)", "one kind"),
        ("ifelse(x < 0, log(x), 1)", r"log\(x\) is not a finite"),
        ("log(z, x)", "a base that is a number"),
        ("log(c(1, 2) + z)", "A list goes only"),
        ("c(g)", 'Did you mean "C"'),
        ("np.diff(x)", "no function"),
    ],
)
def test_refusals(right, pattern):
    with pytest.raises(fitline.FitlineError, match=pattern):
        fitline.fit(f"y ~ {right}", ROWS)

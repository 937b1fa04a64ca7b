"""The picture of what one column does, and the report's sentences about it, against statsmodels' predictions."""

import html
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import close, panel
from scipy import stats

import fitline
from fitline import DataError, OptionError

ROWS = panel(300)
MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}\"'\\"


def drawn(chart, mark):
    """The rows of the layer that has this kind of mark, or None."""
    spec = chart.to_dict()
    names = [layer["data"]["name"] for layer in spec["layer"] if layer["mark"]["type"] == mark]
    return pd.DataFrame(spec["datasets"][names[0]]) if names else None


def caption(chart):
    return chart.to_dict()["usermeta"]["caption"]


def sentences(model, rows, tmp_path):
    model.report(rows, path := tmp_path / "report.html")
    meanings = path.read_text(encoding="utf-8").split("What the coefficients mean")[1].split("</ul>")[0]
    return [html.unescape(re.sub("<[^>]*>", "", each)) for each in re.findall("<li>(.*?)</li>", meanings, re.S)]


def numbers_in(sentence):
    return [float(each) for each in re.findall(r"-?\d+\.?\d*", sentence.replace("95%", ""))]


def test_curves_bands_and_partial_residuals():
    formula = "y ~ g * z + I(z**2) + x"
    theirs = smf.ols(formula, ROWS).fit(cov_type="HC1", use_t=True)
    chart = fitline.fit(formula, ROWS, se="hc1").plot(ROWS, x="z", by="g")
    typical = ROWS.groupby("g").x.mean()  # the model is linear in x, so a group's mean row has its mean x

    line = drawn(chart, "area")
    expected = theirs.get_prediction(pd.DataFrame({"g": line.curve, "z": line.x, "x": line.curve.map(typical)}))
    close(line.y, expected.predicted_mean)
    close(line[["low", "high"]], expected.conf_int())
    for ends, inwards in ((pd.Series.min, 1), (pd.Series.max, -1)):
        beyond = inwards * (ROWS.groupby("g").z.agg(ends) - line.groupby("curve").x.agg(ends))
        assert beyond.between(0, 0.07).all()  # a curve spans its own rows, to within a step

    dots = drawn(chart, "circle").sort_values("row")
    assert dots.curve.tolist() == ROWS.g.tolist()
    close(dots.x, ROWS.z)
    close(dots.y, theirs.predict(ROWS.assign(x=ROWS.g.map(typical))) + theirs.resid, rtol=0, atol=1e-3)


def test_a_number_parts_the_curves_at_typical_values():
    theirs = smf.ols("y ~ x * z", ROWS).fit()
    line = drawn(fitline.fit("y ~ x * z", ROWS).plot(ROWS, x="z", by="x"), "line")
    close(line.curve.astype(float).unique(), np.quantile(ROWS.x, [0.1, 0.5, 0.9], method="nearest"))
    close(line.y, theirs.predict(pd.DataFrame({"z": line.x, "x": line.curve.astype(float)})))


def test_an_empty_cell_is_not_drawn():
    rows = ROWS.query("not (g == 'c' and h == 'q')")
    chart = fitline.fit("y ~ g * h", rows).plot(rows, x="g", by="h")
    means = drawn(chart, "point").dropna().set_index(["level", "curve"]).x.sort_index()
    expected = rows.groupby(["g", "h"]).y.mean()
    assert means.index.tolist() == expected.index.tolist()
    close(means, expected)
    assert "cannot determine is not drawn" in caption(chart)


def test_a_date_is_drawn_as_a_date():
    rows = ROWS.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta((ROWS.z * 90).round(), "D"))
    model = fitline.fit("y ~ ns(day, 3)", rows)
    line = drawn(model.plot(rows, x="day"), "line")
    close(line.y, model.predict({"day": pd.to_datetime(line.x, unit="ms")}))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ z + I(z^2) + offset(w) | firm", {}), ("y ~ ns(z, 3) + x", {"penalty": fitline.Lasso(0.01)})],
)
def test_a_model_without_errors_has_no_band(formula, options):
    model = fitline.fit(formula, ROWS, **options)
    chart = model.plot(ROWS, x="z")
    line = drawn(chart, "line")[::30]
    close(line.y, [model.predict(ROWS.assign(z=z)).mean() for z in line.x])
    assert drawn(chart, "area") is None
    assert "95%" not in caption(chart)


def test_many_rows_from_any_source_give_one_picture(tmp_path):
    rows = panel(70_000)
    rows.to_parquet(path := tmp_path / "rows.parquet")
    fitline.fit("y ~ g * ns(z, 3) + x", rows, where="w > 1").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    charts = [model.plot(each, x="z", by="g") for each in (rows, path, pl.from_pandas(rows), dd.from_pandas(rows, 3))]
    first, *others = (drawn(chart, "circle").sort_values("row") for chart in charts)
    assert len(first) < 3100
    assert "for a sample" in caption(charts[0])
    sampled = rows.iloc[first.row - 1]
    assert (sampled.w > 1).all()
    assert first.curve.tolist() == sampled.g.tolist()
    close(first.x, sampled.z)
    for dots in others:
        close(dots[["x", "y", "row"]], first[["x", "y", "row"]], atol=1e-9)


def test_only_the_commonest_groups_are_drawn():
    chart = fitline.fit("y ~ z", ROWS).plot(ROWS, x="z", by="year")
    sizes, shown = ROWS.year.value_counts(), drawn(chart, "line").curve.astype(int).unique()
    assert sorted(sizes[shown]) == sorted(sizes.nlargest(8))
    assert "Left out: the 3 groups with the fewest rows." in caption(chart)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "g"}, "Name that column too"),
        ({"x": "z", "by": "z"}, "one other column"),
        ({"x": "w"}, 'No term uses a column "w"'),
        ({"x": "z", "by": "nowhere"}, 'no column "nowhere"'),
        ({"x": "x"}, 'No row to be drawn has a value of "x"'),
        ({"x": "z", "by": "x"}, 'No row to be drawn has a value of "x"'),
    ],
)
def test_refusals(options, message):
    with pytest.raises((OptionError, DataError), match=message):
        fitline.fit("y ~ x + z + g", ROWS, fill_missing=True).plot(ROWS.assign(x=np.nan), **options)


def test_the_report_says_what_a_square_does(tmp_path):
    rows = ROWS.assign(z=ROWS.z.round(2), pay=lambda rows: np.exp((rows.y - (rows.z - 5) ** 2) / 20))
    formula = "np.log(pay) ~ z + I(z**2) + x"
    (sentence,) = [each for each in sentences(fitline.fit(formula, rows), rows, tmp_path) if each.startswith("As z")]
    assert re.search("pay is .*% higher .*; and from there to .*% lower", sentence)

    theirs, (low, middle, high) = smf.ols(formula, rows).fit(), np.quantile(rows.z, [0.1, 0.5, 0.9], method="nearest")

    def percentages(start, end):
        test = theirs.t_test([0, end - start, end**2 - start**2, 0])
        return [100 * abs(np.expm1(test.effect[0])), *sorted(100 * np.abs(np.expm1(test.conf_int()[0])))]

    close(numbers_in(sentence), [low, middle, *percentages(low, middle), high, *percentages(middle, high)], 5e-3)


@pytest.mark.parametrize(("g", "h", "baseline"), [("c", "q", "a"), ("a", "q", "b"), ("a", "p", "b")])
def test_the_report_compares_levels_around_an_empty_cell(tmp_path, g, h, baseline):
    rows = ROWS.query(f"not (g == '{g}' and h == '{h}')")
    found = sentences(fitline.fit("y ~ g * h", rows), rows, tmp_path)
    (sentence,) = [each for each in found if each.startswith(f'Where h is "{h}", compared with g "{baseline}"')]
    assert sentence.endswith(f'The data cannot determine it for "{g}".')

    cells, theirs = rows[rows.h == h].groupby("g").y, smf.ols("y ~ 0 + cell", rows.assign(cell=rows.g + rows.h)).fit()
    rises = (cells.mean() - cells.mean()[baseline]).drop(baseline)
    size, direction, level, limit = re.search(r'y is (\S+) (\w+) for "(.)" \(95% interval (\S+)', sentence).groups()
    assert (level, direction) == (rises.idxmax(), "higher" if rises.max() > 0 else "lower")
    margin = stats.t.ppf(0.975, theirs.df_resid) * np.sqrt(theirs.scale * (1 / cells.size()[[level, baseline]]).sum())
    limits = rises.max() - margin, rises.max() + margin
    first_limit = limits[0] if limits[0] * limits[1] < 0 else min(limits, key=abs)
    close([float(size), float(limit)], np.abs([rises.max(), first_limit]), 1e-3)
    # Only an empty cell at a baseline makes the other coefficients depend on what was left out.
    assert any("depend on which aliased term" in each for each in found) == (g == "a")


def test_users_text_stays_text(browser, tmp_path):
    number, category = f"z{MARKUP}", f"g{MARKUP}"
    rows = ROWS.assign(g=ROWS.g.replace("a", MARKUP)).rename(columns={"z": number, "g": category})
    model = fitline.fit(f"y ~ `{number}` * `{category}`", rows)
    model.report(rows, tmp_path / "report.html")
    fitline.save_chart(model.plot(rows, x=number, by=category), tmp_path / "number.html")
    fitline.save_chart(model.plot(rows, x=category, by=number), tmp_path / "category.html")
    for name, figure in (("report", "#curve0 svg"), ("number", "svg.marks"), ("category", "svg.marks")):
        page, errors = browser.new_page(viewport={"width": 1100, "height": 800}), []
        page.on("pageerror", errors.append)
        page.goto((tmp_path / f"{name}.html").as_uri())
        words = page.wait_for_selector(figure).text_content()
        assert "<img" in words
        assert "{{7*7}}" in words
        assert not (errors or page.query_selector("img") or page.evaluate("window.hit"))
        if name == "report":
            assert f"Where {category} is" in page.inner_text("#answer")
        page.close()


def test_a_difference_in_differences_is_read_alone(tmp_path):
    rows = ROWS.assign(treated=(ROWS.firm > 20) * 1, after=(ROWS.year > 6) * 1)
    found = sentences(fitline.fit("y ~ treated * after | firm + year", rows), rows, tmp_path)
    (sentence,) = [each for each in found if each.startswith("Where treated:after is 1 higher")]
    theirs = smf.ols("y ~ treated:after + C(firm) + C(year)", rows).fit()
    close(numbers_in(sentence)[1], abs(theirs.params["treated:after"]), 1e-3)
    assert not any("none can be read alone" in each for each in found)

"""lag and diff, against merges on unit and time in pandas."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, close_with_gaps, command, firm_years, reference_json, same_fit

import fitline
from fitline import DataError, FormulaError, NeweyWest, OptionError

ALONG = {"unit": "firm", "time": "year"}


@pytest.fixture
def rows():
    return firm_years()


def earlier(rows, values, periods=1):
    """By a merge with the same rows, moved so many years on."""
    moved = pd.DataFrame({"firm": rows.firm, "year": rows.year + periods, "value": values}).dropna()
    return rows[["firm", "year"]].merge(moved, how="left")["value"].to_numpy()


def same_numbers(found, expected):
    assert found.n == expected.n
    close(found.estimates, expected.estimates)
    close(found.std_errors, expected.std_errors)


def test_the_case_from_r():
    (case,) = (each for each in reference_json("r-models/cases.json") if each["kind"] == "lags")
    path, errors = REFERENCE / "r-models" / case["file"], NeweyWest(case["newey_west"])
    model = fitline.fit(case["formula"], path, unit=case["unit"], time=case["time"], se=errors)
    assert model.n == case["expected"]["n"]
    close(model.estimates, case["expected"]["estimates"], 1e-11)
    close(model.std_errors, case["expected"]["newey_west"], 1e-11)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("lag(x)", lambda d: earlier(d, d.x)),
        ("lag(x, 1)", lambda d: earlier(d, d.x)),
        ("lag(x, 3)", lambda d: earlier(d, d.x, 3)),
        ("lag(x, -2)", lambda d: earlier(d, d.x, -2)),
        ("lag(x, 0)", lambda d: d.x),
        ("lag(y)", lambda d: earlier(d, d.y)),
        ("diff(x)", lambda d: d.x - earlier(d, d.x)),
        ("diff(x, 2)", lambda d: d.x - earlier(d, d.x, 2)),
        ("lag(log(z))", lambda d: earlier(d, np.log(d.z))),
        ("log(lag(z))", lambda d: np.log(earlier(d, d.z))),
        ("lag(x + z * 2)", lambda d: earlier(d, d.x + d.z * 2)),
        ("lag(diff(x))", lambda d: earlier(d, d.x - earlier(d, d.x))),
        ("diff(diff(x))", lambda d: d.x - 2 * earlier(d, d.x) + earlier(d, d.x, 2)),
        ("lag(x):z", lambda d: earlier(d, d.x) * d.z),
    ],
)
def test_a_term_is_its_column(rows, term, column, in_order):
    rows = rows.sort_values(["firm", "year"]) if in_order else rows
    model = fitline.fit(f"y ~ {term}", rows, **ALONG)
    assert model.names == ["Intercept", term]
    same_numbers(model, fitline.fit("y ~ made", rows.assign(made=column(rows))))


@pytest.mark.parametrize(
    ("formula", "options", "plain", "plain_options"),
    [
        ("diff(log(z)) ~ x", {}, "I(log(z) - log(z1)) ~ x", {}),
        ("y ~ lag(x):g", {}, "y ~ x1:g", {}),
        ("y ~ lag(g)", {}, "y ~ g1", {}),
        ("y ~ C(lag(g), ref='b')", {}, "y ~ C(g1, ref='b')", {}),
        ("y ~ lag(z > 5)", {}, "y ~ I(z1 > 5)", {}),
        ("y ~ lag(flag)", {}, "y ~ I(z1 > 5)", {}),
        ("y ~ poly(lag(x), 2)", {}, "y ~ poly(x1, 2)", {}),
        ("y ~ lag(x)", {"where": "year > 2003 & z > 3"}, "y ~ x1", {"where": "year > 2003 & z > 3"}),
        ("y ~ x", {"where": "diff(z) > 0 & lag(g) != 'a'"}, "y ~ x", {"where": "z > z1 & g1 != 'a'"}),
        ("y ~ x", {"weights": "lag(z)"}, "y ~ x", {"weights": "z1"}),
        ("y ~ lag(x) | firm + year", {}, "y ~ x1 | firm + year", {}),
        ("y ~ 1 | firm | lag(y) ~ lag(y, 2)", {}, "y ~ 1 | firm | y1 ~ y2", {}),
    ],
)
def test_lags_stand_wherever_columns_do(rows, tmp_path, formula, options, plain, plain_options):
    made = rows.assign(**{f"{name}1": earlier(rows, rows[name]) for name in "xyzg"}, y2=earlier(rows, rows.y, 2))
    rows = rows.assign(flag=rows.z > 5)
    expected = fitline.fit(plain, made, **plain_options)
    fitline.fit(formula, rows, **ALONG, **options).save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    same_numbers(model, expected)
    close_with_gaps(model.predict(rows, unseen="missing"), expected.predict(made, unseen="missing"))
    close_with_gaps(model.residuals(rows, unseen="missing"), expected.residuals(made, unseen="missing"), atol=1e-10)
    if "|" not in formula:
        close(model.influence(rows)["leverage"], expected.influence(made)["leverage"])


def test_dot_leaves_out_what_is_followed(rows):
    model = fitline.fit("diff(y) ~ . + lag(x)", rows[["firm", "year", "x", "y"]], **ALONG)
    assert model.names == ["Intercept", "x", "lag(x)"]


@pytest.mark.parametrize("kind", ["polars", "dict", "csv", "files", "parquet", "dask", "index"])
def test_every_source(rows, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("fitline.sources.streams._HELD_BYTES", 0)
    monkeypatch.setattr("fitline.sources.streams._JOINED_BYTES", 0)
    data = str(tmp_path / f"rows*.{'parquet' if kind == 'parquet' else 'csv'}")
    match kind:
        case "polars":
            data = pytest.importorskip("polars").from_pandas(rows)
        case "dict":
            data = rows.to_dict("list")
        case "dask":
            data = pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=4)
        case "index":
            data = rows.set_index(["firm", "year"])
        case "parquet":
            rows.to_parquet(tmp_path / "rows.parquet", row_group_size=40)
        case _:
            for start in range(0, len(rows), step := 50 if kind == "files" else len(rows)):
                rows[start : start + step].to_csv(tmp_path / f"rows{start:03}.csv", index=False)
    formula, options = "y ~ lag(x) + diff(z) + lag(g)", ALONG | {"where": "lag(z) > 2", "se": NeweyWest(2)}
    model, expected = fitline.fit(formula, data, **options), fitline.fit(formula, rows, **options)
    same_fit(model, expected)
    close_with_gaps(model.predict(data), expected.predict(rows))
    written = io.BytesIO()
    model.write_predictions(data, written)
    close_with_gaps(pd.read_csv(io.BytesIO(written.getvalue()))["prediction"], expected.predict(rows))


def test_without_a_time_it_is_row_order(rows):
    for options, column in [({}, rows.x.shift(2)), ({"unit": "firm"}, rows.groupby("firm").x.shift(2))]:
        same_numbers(fitline.fit("y ~ lag(x, 2)", rows, **options), fitline.fit("y ~ x", rows.assign(x=column)))


def test_dates_step_by_those_in_the_data(rows):
    expected = fitline.fit("y ~ lag(x)", rows, **ALONG)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta((rows.year - 2000) ** 2, "D")
    quarters = (rows.year // 4 + 1500).astype(str) + "Q" + (rows.year % 4 + 1).astype(str)
    for times in (dates, dates.dt.strftime("%Y-%m-%d"), quarters, rows.year.astype("category"), rows.year + 2**60):
        same_fit(fitline.fit("y ~ lag(x)", rows.assign(year=times), **ALONG), expected)


def test_times_far_apart(rows):
    rows = rows.assign(year=rows.year + (rows.year > 2005) * 10**17)
    same_numbers(fitline.fit("y ~ lag(x)", rows, **ALONG), fitline.fit("y ~ x", rows.assign(x=earlier(rows, rows.x))))


def test_a_row_with_no_unit_or_time_has_no_lag(rows):
    rows = rows.assign(firm=rows.firm.mask(rows.index % 9 == 0), year=rows.year.mask(rows.index % 7 == 0))
    expected = fitline.fit("y ~ x", rows.assign(x=earlier(rows, rows.x)))
    same_numbers(fitline.fit("y ~ lag(x)", rows, **ALONG), expected)
    same_numbers(fitline.fit("y ~ lag(x)", rows.convert_dtypes(dtype_backend="pyarrow"), **ALONG), expected)


def test_a_difference_of_long_numbers_is_exact():
    steps = np.random.default_rng(0).integers(1, 9, 30)
    model = fitline.fit("y ~ diff(x)", {"x": 2**60 + steps.cumsum(), "y": 1 + 3 * steps})
    close(model.estimates, [1, 3], 1e-13)


def test_a_repeat_is_refused_with_its_rows(tmp_path):
    (tmp_path / "a.csv").write_text("firm,year,x,y\nk,2001,1,2\nk,2002,2,5\nm,2001,4,4\n")
    (tmp_path / "b.csv").write_text("firm,year,x,y\nk,2002,3,1\nm,2002,1,7\n")
    files = str(tmp_path / "*.csv")
    for formula, se in [("y ~ lag(x)", "classical"), ("y ~ x", NeweyWest(1))]:
        with pytest.raises(DataError, match=r'"k" and year is 2002 at .*a.csv, line 3 .* and at .*b.csv, line 2'):
            fitline.fit(formula, files, se=se, **ALONG)
    with pytest.raises(DataError, match=r"same time: year is 2001 .* with unit"):
        fitline.fit("y ~ lag(x)", files, time="year")
    same_fit(fitline.fit("y ~ x", files, **ALONG), fitline.fit("y ~ x", files))


@pytest.mark.parametrize(
    ("formula", "changes", "options", "error", "message"),
    [
        ("y ~ lag(x)", {"year": 2001.5}, ALONG, DataError, "2001.5 at data row 1, which is neither"),
        ("y ~ lag(x)", {"year": "spring"}, ALONG, DataError, '"spring" at data row 1, which is neither'),
        ("y ~ lag(x)", {"year": lambda d: 5 * d.year}, ALONG, DataError, "No row has lag.x.*steps by 1"),
        ("y ~ lag(x)", {"lag(x)": 1.0}, ALONG, DataError, "backticks"),
        ("y ~ x", {}, {"time": "yaer"}, DataError, 'Did you mean "year"'),
        ("y ~ lag(xx)", {}, {}, DataError, 'no column "xx"'),
        ("y ~ x", {}, {"unit": [1, 2]}, OptionError, "name of one column"),
        ("y ~ diff(g)", {}, ALONG, DataError, "needs numbers"),
        ("y ~ lag(x, 1.5)", {}, {}, FormulaError, "whole number"),
        ("y ~ lag(x, z)", {}, {}, FormulaError, "whole number"),
        ("y ~ lag(lag(x, 9000), 9000)", {}, {}, FormulaError, "limit"),
        ("y ~ diff(scale(x))", {}, {}, FormulaError, r"scale\(diff\("),
        ("y ~ lag(C(g))", {}, {}, FormulaError, r"C\(lag\("),
        ("y ~ " + "diff(" * 20 + "x" + ")" * 20, {}, {}, FormulaError, "too many differences"),
    ],
)
def test_refusals(rows, formula, changes, options, error, message):
    with pytest.raises(error, match=message):
        fitline.fit(formula, rows.assign(**changes), **options)


def test_a_model_with_lags_is_not_updated(rows):
    with pytest.raises(OptionError, match="lags may lie in the old rows"):
        fitline.fit("y ~ lag(x)", rows, **ALONG).update(rows)


def test_the_notes_say_what_was_followed_and_lost(rows):
    notes = " ".join(fitline.fit("y ~ lag(x)", rows, **ALONG).notes)
    assert "Lags follow year within firm" in notes
    assert f"{np.isnan(earlier(rows, rows.x)).sum()} in lag(x)" in notes


def test_a_first_period_has_no_prediction(rows):
    model = fitline.fit("y ~ lag(x)", rows, **ALONG)
    found = model.predict({"firm": "new", "year": [2031, 2030], "x": [0, 2]})
    close_with_gaps(found, [model.estimates @ [1, 2], np.nan])
    assert np.isnan(model.predict({"firm": "new", "year": 2031, "x": 0})).all()


def test_the_relatives_of_fit(rows):
    made = rows.assign(x1=earlier(rows, rows.x), x2=earlier(rows, rows.x, 2))
    same_numbers(fitline.fit_responses("y + z ~ lag(x)", rows, **ALONG)["z"], fitline.fit("z ~ x1", made))
    close(fitline.cross_validate("y ~ lag(x)", rows, 5, **ALONG).rmse, fitline.cross_validate("y ~ x1", made, 5).rmse)
    compared = fitline.compare(["y ~ lag(x)", "y ~ lag(x, 2)"], rows, 10, **ALONG)
    close(compared["rmse"], fitline.compare(["y ~ x1", "y ~ x2"], made)["rmse"])
    assert 'unit="firm", time="year"' in " ".join(str(fitline.explain("y ~ lag(x)", rows, **ALONG)).split())
    for by, options in [("g", ALONG), ("firm", {"time": "year"})]:
        found = fitline.fit_groups("y ~ lag(x)", rows, by, **options)
        close_with_gaps(found["estimate"], fitline.fit_groups("y ~ x1", made, by)["estimate"])


def test_windows_take_lags_along_time(rows):
    rows = rows.sort_values("year")
    found = fitline.fit_rolling("y ~ lag(x)", rows, 6, by="firm", time="year")
    close_with_gaps(
        found["lag(x)"], fitline.fit_rolling("y ~ x", rows.assign(x=earlier(rows, rows.x)), 6, by="firm")["x"]
    )


def test_the_check_of_serial_correlation_follows_time(rows):
    rows = rows.sort_values(["firm", "year"])
    rows = rows.assign(y=np.random.default_rng(0).normal(size=len(rows)).cumsum()).sample(frac=1, random_state=0)
    model = fitline.fit("y ~ x", rows, **ALONG)
    residuals = model.residuals(rows)
    steps = residuals - earlier(rows, residuals)
    finding = model.check(rows)["serial_correlation"]
    assert finding.status == "warning"
    close(finding.numbers["durbin_watson"], np.nanmean(steps**2) * (model.n - 1) / np.nansum(residuals**2))
    assert fitline.fit("y ~ x", rows).check(rows)["serial_correlation"].status == "ok"
    assert fitline.fit("y ~ x", rows, time="year").check(rows)["serial_correlation"].status == "skipped"


def test_the_command_line(rows):
    flags = ["--unit", "firm", "--time", "year", "--newey-west", "auto", "--json"]
    result = command("fit", "y ~ lag(x)", "-", *flags, input=rows.to_csv(index=False))
    errors = [row["std_error"] for row in json.loads(result.stdout)["coefficients"]]
    close(errors, fitline.fit("y ~ lag(x)", rows, se=NeweyWest(), **ALONG).std_errors)
    assert "with --unit" in command("fit", "y ~ lag(x)", "-", "--time", "year", input=rows.to_csv(index=False)).stderr

"""Windows that follow time, and exponential weights, against rational arithmetic and pandas."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, close_with_gaps, panel
from subset_truths import exact_estimates

import fitline

DAY = pd.Timedelta("1D")


def dated(rows=90, days=120):
    """In no order, with gaps, repeated dates and a few missing values."""
    frame = panel(rows).assign(near=lambda frame: frame.x + 1e-7 * frame.z, g=np.resize(["a", "b"], rows))
    frame["day"] = np.random.default_rng(1).integers(0, days, rows)
    frame["date"] = pd.Timestamp("2024-01-01") + frame.day * DAY
    frame.loc[[18, 27, 28], "y"] = np.nan
    return frame


def check_row(table, row, formula, rows, weights, least=None):
    names = table.columns[: table.columns.get_loc("n")].drop(["g", "date", "day"], errors="ignore")
    found, rows = table.loc[row, names].astype(float), rows.assign(weight=weights).dropna()
    assert table.n[row] == len(rows)
    if len(rows) < (least or len(names)):
        assert found.isna().all()
        return
    expected = np.array(exact_estimates(formula, rows, names, weights="weight"))
    if "h" in formula and "p" not in set(rows.h):
        expected[names != "x"] = np.nan
    close_with_gaps(found, expected, 1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + h", "y ~ scale(x)", "y ~ x + near"])
@pytest.mark.parametrize(("window", "halflife"), [("30D", None), ("30D", "1W"), (None, "1W")])
def test_spans_equal_fresh_fits(formula, window, halflife):
    frame = dated()
    table = fitline.fit_rolling(formula, frame, window, by="g", time="date", halflife=halflife, weights="w").to_pandas()
    assert table.g.tolist() == frame.g.tolist()
    assert table.date.tolist() == frame.date.tolist()
    for row in frame.index:
        ages = frame.day[row] - frame.day
        rows = frame[(frame.g == frame.g[row]) & (ages >= 0) & (ages < (30 if window else np.inf))]
        check_row(table, row, formula, rows, rows.w * 0.5 ** (ages / 7 if halflife else 0))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + near"])
@pytest.mark.parametrize("window", [12, None])
def test_a_halflife_in_rows_counts_incomplete_rows_too(formula, window):
    frame = dated(60)
    frame.loc[36, "y"] = 1e6
    table = fitline.fit_rolling(formula, frame, window, halflife=2.5, frequencies="f").to_pandas()
    for row in frame.index[11:]:
        rows = frame[row + 1 - window if window else 0 : row + 1]
        check_row(table, row, formula, rows, rows.f * 0.5 ** ((row - rows.index) / 2.5))


@pytest.mark.parametrize("window", [None, 2000])
@pytest.mark.parametrize("halflife", [1.7, 20])
def test_weights_do_not_drift_along_a_wandering_series(window, halflife, monkeypatch):
    frame = panel(200_000)
    frame["x"] = 1e6 + 50 * frame.index + 100 * frame.x.cumsum()
    frame.loc[100_000, "z"] = 1e4
    frame["y"] += 0.01 * frame.x
    fresh = []
    monkeypatch.setattr("fitline.subsets.window_refits.Refits.fresh_fit", lambda *_: fresh.append(1))
    table = fitline.fit_rolling("y ~ x + z", frame, window, halflife=halflife).to_pandas().drop(columns="n")
    assert len(fresh) < 200  # the running sums vouch for nearly all
    for row in (2500, 52_429, 52_431, 99_999, 100_000, 100_001, 100_300, 199_999):
        rows = frame[row + 1 - int(100 * halflife) : row + 1]
        rows = rows.assign(w=0.5 ** ((row - rows.index) / halflife))
        close(table.loc[row], exact_estimates("y ~ x + z", rows, table.columns, weights="w"), 1e-9)


def test_a_long_halflife():
    frame = panel(100_000)
    table = fitline.fit_rolling("y ~ x", frame, halflife=30_000).to_pandas().drop(columns="n")
    rows = frame.assign(w=0.5 ** ((99_999 - frame.index) / 30_000))
    close(table.iloc[-1], exact_estimates("y ~ x", rows, table.columns, weights="w"), 1e-13)


def test_long_ill_conditioned_series_are_merged_with_their_weights():
    frame = panel(1100).assign(near=lambda frame: frame.x + 1e-7 * frame.z)
    table = fitline.fit_rolling("y ~ x + near", frame, halflife=20, min_rows=990).to_pandas()
    for row in (995, 1000, 1001, 1040, 1099):
        rows = frame[: row + 1]
        check_row(table, row, "y ~ x + near", rows, 0.5 ** ((row - rows.index) / 20))


def test_rows_before_a_vast_gap_count_for_nothing():
    frame = panel(40).assign(day=np.r_[:20, 10**12 : 10**12 + 20])
    frame.loc[:19, "x"] += 1e9
    found = fitline.fit_rolling("y ~ x", frame, time="day", halflife="5 periods")
    close(found["x"][22:], fitline.fit_rolling("y ~ x", frame[20:], halflife=5)["x"][2:], 1e-12)


def test_a_baseline_that_has_faded_away_has_no_contrasts():
    frame = panel(200)
    frame.loc[20:, "h"] = np.resize(["q", "r"], 180)
    table = fitline.fit_rolling("y ~ x + h", frame, halflife=1).to_pandas()
    check_row(table, 60, "y ~ x + h", frame[:61], 0.5 ** (60 - frame.index[:61]))
    assert table.loc[199].dropna().index.tolist() == ["x", "n"]
    close(
        table.x[199], exact_estimates("y ~ x + h", frame.assign(w=2.0 ** frame.index.to_numpy()), table.columns, "w")[1]
    )


def test_means_are_those_of_pandas():
    frame = dated(3000, 10**6).drop_duplicates("day").sort_values("day").reset_index(drop=True)
    frame["date"] = pd.Timestamp("2024-01-01") + frame.day * pd.Timedelta("1min")
    for window in ("36h", "90min", "7D", "1.5D"):
        table = fitline.fit_rolling("y ~ 1", frame, window, time="date")
        close_with_gaps(table["Intercept"], frame.rolling(window, on="date").y.mean())
    close(fitline.fit_rolling("y ~ 1", frame, halflife=9)["Intercept"], frame.y.ewm(halflife=9).mean())
    table = fitline.fit_rolling("y ~ 1", frame, halflife="2D", time="date")
    close(table["Intercept"], frame.y.ewm(halflife="2D", times=frame.date).mean())


@pytest.mark.parametrize(
    "window", ["2W", "14 days", "336h", datetime.timedelta(14), pd.Timedelta("14D"), np.timedelta64(2, "W"), "13.01D"]
)
@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_spellings_and_units_of_one_span(window, unit):
    frame = dated().dropna()
    rows = {"y": frame.y.to_numpy(), "date": frame.date.to_numpy().astype(f"M8[{unit}]")}
    expected = [frame.day.between(day - 13, day).sum() for day in frame.day]
    assert fitline.fit_rolling("y ~ 1", rows, window, time="date")["n"].tolist() == expected


def counts(times, window, **options):
    return fitline.fit_rolling("y ~ 1", {"y": np.ones(len(times)), "t": times}, window, time="t", **options)[
        "n"
    ].tolist()


@pytest.mark.parametrize("frequency", ["ME", "MS"])
def test_calendar_months_hold_as_many_monthly_rows(frequency):
    dates = pd.date_range("1967-01-01 16:00", periods=80, freq=frequency)
    for window, months in [("1M", 1), ("3 months", 3), ("2Q", 6), ("1Y", 12), ("9999 years", 80)]:
        assert counts(dates, window) == np.minimum(np.arange(1, 81), months).tolist()


def test_a_month_of_days():
    dates = pd.date_range("2023-01-01", "2024-12-31")
    found = pd.Series(counts(dates, "1 month"), dates)
    for date in dates[31:]:
        assert found[date] == (date.day if date.is_month_end else (date - (date - pd.DateOffset(months=1))).days)


def test_periods():
    assert counts([2005, 2001, 2002, 2003, 2030], "3 periods") == [2, 1, 2, 3, 1]
    assert counts([2005, 2001, 2002, 2003, 2030], 3) == [3, 1, 2, 3, 3]
    assert counts([0, 50_000, 100_000], "60000 periods") == [1, 2, 2]
    assert counts(pd.Categorical([2005, 2001, 2004]), "2 periods") == [2, 1, 1]
    assert counts(pd.to_datetime(["2024-01-05", "2024-01-08", "2024-01-08", "2024-03-01"]), "2 periods") == [1, 3, 3, 3]


def test_centuries_of_nanoseconds():
    dates = np.array(["1700-01-01", "1900-01-01", "2200-01-01"], "M8[ns]")
    assert counts(dates, "400 years") == counts(dates, "146000D") == [1, 2, 2]
    assert counts(dates, "999999D") == [1, 2, 3]


def test_rows_with_the_same_time():
    assert counts([1, 2, 2, 3], "expanding") == [1, 3, 3, 4]
    assert counts([1, 2, 2, 3], None, halflife=4) == [1, 2, 3, 4]
    table = fitline.fit_rolling("y ~ 1", {"y": [1, 2, 4, 8], "t": [2, 1, 2, 3]}, 2, time="t")
    close_with_gaps(table["Intercept"], [1.5, None, 2.5, 6])
    assert "Rows with the same t are counted one by one" in table.notes[0]


@pytest.mark.parametrize("times", [[1, None, 2, 3], pd.to_datetime(["2024-01-01", None, "2024-01-02", "2024-01-03"])])
def test_a_row_with_no_time_is_in_no_window(times):
    table = fitline.fit_rolling("y ~ 1", {"y": [1, 100, 2, 4], "t": times}, 2, time="t")
    close_with_gaps(table["Intercept"], [None, None, 1.5, 3])
    assert table["n"].tolist() == [1, 0, 2, 2]
    assert table.notes == ["1 row left out of every window, for having no t."]


@pytest.mark.parametrize("options", [{"window": 30}, {"window": "90D"}, {"halflife": 15}, {"window": "expanding"}])
def test_the_order_of_the_rows_does_not_matter(options, tmp_path):
    frame = panel(60_000).assign(firm=np.repeat(np.arange(200), 300))
    frame["date"] = np.tile(pd.bdate_range("2020-01-01", periods=300), 200)
    options |= {"by": "firm", "time": "date", "where": "z < 8"}
    expected = fitline.fit_rolling("y ~ x + lag(x)", frame, **options).to_pandas().set_index(["firm", "date"])
    assert len(expected) == (frame.z < 8).sum()
    alone = fitline.fit_rolling("y ~ x + lag(x)", frame[frame.firm == 150], **options)
    close_with_gaps(expected.x[150], alone["x"], 1e-10)
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "rows.csv", index=False)
    keys = pd.MultiIndex.from_frame(shuffled.loc[shuffled.z < 8, ["firm", "date"]])
    for data in (pl.from_pandas(shuffled), tmp_path / "rows.csv"):
        found = fitline.fit_rolling("y ~ x + lag(x)", data, **options).to_pandas().set_index(["firm", "date"])
        assert found.index.tolist() == keys.tolist()
        close_with_gaps(found.x, expected.x[keys], 1e-10)


def test_other_estimators_get_the_weights():
    frame = panel(40).assign(fade=0.5 ** (np.arange(39, -1, -1) / 8))
    for formula, options in [("y ~ x + z", {"penalty": fitline.Ridge(0.5)}), ("y ~ x | h", {}), ("y ~ 1 | x ~ z", {})]:
        table = fitline.fit_rolling(formula, frame, halflife=8, min_rows=38, **options)
        close(table["x"][-1], fitline.fit(formula, frame, weights="fade", **options).coef["x"])


def test_a_term_keeps_its_name_beside_the_time():
    table = fitline.fit_rolling("y ~ t", {"y": [1, 2, 4], "t": [1, 2, 3], "n": "a"}, 2, time="t", by="n")
    assert table.columns == ["n_", "t_", "Intercept", "t", "n"]
    close_with_gaps(table["t"], [None, 1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "30D"}, 'window="30D" is a span of time. Name the column of times with time.'),
        ({"halflife": "30D"}, 'halflife="30D" is a span of time'),
        ({"window": "30D", "time": "day"}, "day holds whole numbers. Give the span in steps of 1, as in window="),
        ({"window": "1Y", "time": "age"}, "age holds durations"),
        ({"window": "5m", "time": "date"}, "not '5m'. The units are s, min"),
        ({"window": "0D", "time": "date"}, "must be longer than 0"),
        ({"window": -DAY, "time": "date"}, "must be longer than 0"),
        ({"window": "1.5 months", "time": "date"}, "not a whole number of months"),
        ({"window": 2.5}, "must be a whole number of at least 1, not 2.5"),
        ({"halflife": 0}, "halflife must be a number above 0"),
        ({"halflife": float("inf")}, "halflife must be a number above 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fitline.OptionError, match=re.escape(message)):
        fitline.fit_rolling("y ~ x", dated().assign(age=lambda frame: frame.day * DAY), **options)

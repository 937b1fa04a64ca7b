"""Each window's estimates, against rational arithmetic."""

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, close, close_with_gaps, panel
from subset_truths import exact_estimates

import fitline


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + h", "y ~ scale(x)", "y ~ x + near"])
@pytest.mark.parametrize(("window", "by"), [(9, ()), (9, "g"), ("expanding", ()), ("expanding", "g")])
def test_windows_equal_fresh_fits(formula, window, by):
    frame = panel(70).assign(near=lambda frame: frame.x + 1e-7 * frame.z)
    frame.loc[[18, 27, 28], "y"] = np.nan
    frame.loc[36, "x"] = 1e13
    table = fitline.fit_rolling(formula, frame, window, by=by, weights="w").to_pandas()
    counts = table.pop("n")
    if by:
        assert table.pop(by).tolist() == frame.g.tolist()
    for row in frame.index:
        rows = frame[: row + 1]
        if by:
            rows = rows[rows.g == frame.g[row]]
        if len(rows) < (table.shape[1] if window == "expanding" else window):
            assert table.loc[row].isna().all()
            continue
        rows = rows if window == "expanding" else rows[-window:]
        assert counts[row] == len(rows.dropna())
        expected = np.array(exact_estimates(formula, rows, table.columns, weights="w"))
        if "h" in formula and "p" not in set(rows.dropna().h):
            expected[table.columns != "x"] = np.nan
        close_with_gaps(table.loc[row], expected, 1e-9)


@pytest.mark.parametrize("window", [100, 3000, None])
def test_long_series(window):
    frame = panel(60_000)
    frame.loc[20_000, "x"] = 1e15
    table = fitline.fit_rolling("y ~ x + z", frame, window).to_pandas().drop(columns="n")
    for row in (2999, 19_999, 20_000, 20_099, 20_100, 23_000, 41_234, 59_999):
        start = row + 1 - window if window else 0
        close(table.loc[row], exact_estimates("y ~ x + z", frame[start : row + 1], table.columns), 1e-9)


def test_a_window_with_few_usable_rows_has_no_estimates():
    rows = pd.read_csv(DATA / "misleading" / "rolling_gaps.csv")
    table = fitline.fit_rolling("y ~ x", rows, 6)
    assert table["n"].tolist() == [1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1, 1, 2]
    assert np.flatnonzero(np.isfinite(table["x"])).tolist() == [5, 6, 7, 8]
    close(fitline.fit_rolling("y ~ x", rows, 6, min_rows=2)["x"][-1], -0.1)
    assert np.flatnonzero(np.isfinite(fitline.fit_rolling("y ~ x", rows, "expanding", min_rows=7)["x"])).tolist() == [
        11,
        12,
    ]
    with pytest.raises(fitline.OptionError, match="min_rows must be a whole number from 1 to 6"):
        fitline.fit_rolling("y ~ x", rows, 6, min_rows=7)
    assert fitline.fit_rolling("y ~ n", rows.rename(columns={"x": "n"}), 6).columns == ["Intercept", "n", "n_"]


@pytest.mark.parametrize("window", [40, "expanding"])
@pytest.mark.parametrize(
    ("formula", "defined"),
    [
        ("y ~ x + g", ["x"]),
        ("y ~ x + C(g, ref='a')", ["x"]),
        ("y ~ center(z) + x*g", ["center(z)"]),
        ("y ~ h + g", ["h[T.q]", "h[T.r]"]),
        ("y ~ 0 + h + g + x", ["x"]),
        ("y ~ 0 + g + x", ["g[b]", "g[c]", "x"]),
    ],
)
def test_a_window_without_the_baseline_has_no_contrasts(formula, defined, window):
    frame = panel(1200)
    frame["g"] = np.resize(["b", "c"], 1200)
    frame.loc[1180::3, "g"] = "a"
    table = fitline.fit_rolling(formula, frame, window).to_pandas().drop(columns="n")
    for end in (60, 1000, 1001, 1100):
        rows = frame[0 if window == "expanding" else end + 1 - window : end + 1]
        assert table.columns[table.loc[end].notna()].tolist() == defined
        own = fitline.fit(formula.replace("'a'", "'b'"), rows)
        close(table.loc[end, defined], [own.coef[name] for name in defined])
    close(table.iloc[-1], fitline.fit(formula, frame if window == "expanding" else frame[-window:]).estimates)


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_values_whose_squares_underflow_are_refused_as_a_single_fit_refuses_them(formula, column):
    frame = panel(40)
    frame[column] *= 1e-170
    windows, groups = fitline.fit_rolling(formula, frame, 30), fitline.fit_groups(formula, frame, "g")
    assert np.isnan(windows["x"]).all()
    assert windows.notes[0].startswith("11 windows could not be fitted")
    assert all(f"The largest value of {column} is about" in text for text in [*windows.notes, *groups["status"]])

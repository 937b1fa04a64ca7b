"""Each group's fit, against rational arithmetic and statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from exact import exact_fit, exact_r_squared
from helpers import close, close_with_gaps, panel
from subset_truths import exact_design, exact_estimates

import fitline


def check_group(found, formula, rows, options):
    """One group's lines of the table, against rational arithmetic, or for HC1 errors against statsmodels."""
    if "x" in formula:
        rows = rows.dropna()
    if "frequencies" in options:
        rows = rows.loc[rows.index.repeat(rows.f)]
    y = rows[formula.split()[0]].to_numpy()
    weights = rows.w.to_numpy() if "weights" in options else None
    design = exact_design(formula, rows)
    names = list(design)
    estimates, errors = exact_fit(design.values(), y, weights, intercept=False)
    if len(rows) == len(names):
        assert found.std_error.isna().all()
        errors = 0
    else:
        if options.get("se") == "hc1":
            errors = sm.OLS(y, np.column_stack(list(design.values()))).fit(cov_type="HC1").bse
        close(found.std_error[names], errors, 1e-10)
    close(found.estimate[names], estimates, 1e-10, 1e-10 * np.max(errors))
    assert found.drop(names)[["estimate", "std_error"]].isna().all(axis=None)
    assert (found.n == len(rows)).all()
    slopes = [column for name, column in design.items() if name != "Intercept"]
    close(found.r_squared, exact_r_squared(slopes, y, weights, "Intercept" in design), atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 0 + x", {"weights": "w"}),
        ("y ~ x + h", {"frequencies": "f"}),
        ("y ~ center(x)", {}),
        ("y ~ x", {"se": "hc1"}),
        ("y ~ t", {}),
        ("y ~ near + x", {}),
        ("exact ~ x", {}),
    ],
)
@pytest.mark.parametrize("by", [["firm"], ["g", "f"]])
def test_groups_equal_separate_fits(frame, formula, options, by):
    frame = frame.assign(
        t=pd.Timestamp("2026-01-01") + pd.to_timedelta(frame.index, "s"),
        near=frame.x + 1e-7 * frame.z,
        exact=3 * frame.x + 1,
    )
    frame.loc[::11, "x"] = np.nan
    table = fitline.fit_groups(formula, frame, by, **options).to_pandas().set_index([*by, "term"])
    for key, rows in frame.groupby(by):
        check_group(table.loc[key], formula, rows, options)


@pytest.mark.parametrize("groups", [3, 9000])
def test_groups_from_a_streamed_file(groups, tmp_path):
    frame = panel(120_000).assign(term=lambda frame: frame.index % groups)
    frame.loc[frame.term == 1, "z"] = frame.x * 2
    frame.to_csv(tmp_path / "rows.csv", index=False)
    table = fitline.fit_groups("y ~ x + z", tmp_path / "rows.csv", "term")
    assert table["term"].tolist() == np.arange(groups).repeat(3).tolist()
    assert table["term_"][1] == "x"
    for group in range(3):
        expected = exact_estimates("y ~ x + z", frame[frame.term == group], ["Intercept", "x", "z"])
        close_with_gaps(table["estimate"][3 * group : 3 * group + 3], expected)
    assert "no estimate for z" in table["status"][3]
    assert table["status"][0] == "ok"


def test_rows_without_a_label_are_a_group():
    table = fitline.fit_groups("y ~ 1", {"y": [1, 2, 4, None], "g": ["b", None, "b", "a"]}, "g")
    assert table["g"].tolist() == ["a", "b", None]
    assert table["status"][0] == "no complete rows"
    close_with_gaps(table["estimate"], [None, 2.5, 2])


@pytest.mark.parametrize("kind", [float, int])
def test_a_null_is_missing_in_a_group_that_is_fitted_by_itself(frame, kind):
    frame["x"] = (10 * frame.x).round().mask(frame.index % 5 == 0)
    with_nulls = pl.from_pandas(frame).with_columns(pl.Series("x", [None if x != x else kind(x) for x in frame.x]))
    found, expected = (fitline.fit_groups("y ~ x", data, by="g", se="hc1") for data in (with_nulls, frame))
    assert list(found["n"]) == list(expected["n"])
    close(found["estimate"], expected["estimate"])


def test_filled_gaps_are_noted():
    rows = panel(120).assign(x=lambda rows: rows.x.mask(rows.index % 5 == 0))
    assert "Gaps were filled" in fitline.fit_groups("y ~ x", rows, by="h", fill_missing=True).notes[-1]
    assert fitline.fit_groups("y ~ z", rows, by="h", fill_missing=True).notes == []


def test_the_status_says_why_a_quantile_fit_has_no_errors():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [30, 30, 2, 30])
    x, y = rng.normal(size=(2, len(groups)))
    y[groups % 2 == 1], x[groups == 3] = 4.0, 1.0
    table = fitline.fit_groups("y ~ x", {"g": groups, "x": x, "y": y}, "g", loss=fitline.Quantile(0.5))
    fine, tied, exact, aliased = table["status"][::2]
    assert fine == "ok" and np.isnan(table["std_error"][2:]).all()
    assert tied.startswith("no standard errors: so many rows lie exactly on the line")
    assert exact.startswith("no standard errors: the fit passes through every row")
    assert aliased.startswith("no estimate for x") and aliased.endswith(tied)


@pytest.mark.parametrize("penalty", [None, fitline.Ridge(1.0)], ids=str)
@pytest.mark.parametrize("values", [[1e-200], [9e-121] * 3, [1e130], [2.0**400] * 2, [1e130, -1e130], [1e300, 1e300]])
@pytest.mark.parametrize("column", ["z", "y"])
def test_a_tiny_group_with_values_out_of_range_is_refused(column, values, penalty):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [len(values), 8])
    columns = {name: rng.normal(size=len(groups)) for name in "xzy"}
    columns[column][: len(values)] = values
    table = fitline.fit_groups("y ~ x + z", columns | {"g": groups}, "g", penalty=penalty)
    assert np.isnan(table["estimate"][:3]).all() and table["status"][0].startswith(f"The largest value of {column}")
    assert table["status"][3] == "ok"

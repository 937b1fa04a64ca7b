"""Many levels, groups, windows and updates all equal plain fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import close, close_with_gaps, panel, same_fit
from exact import exact_fit, exact_r_squared
from scipy import sparse
from scipy.sparse.linalg import splu
from subset_truths import exact_design, exact_estimates

import fitline


@pytest.mark.parametrize("formula", ["y ~ C(many) + x", "y ~ 0 + C(many) + C(many):x"])
def test_many_levels(formula):
    frame = panel(30_000).assign(many=lambda frame: frame.index % 700)
    dummies = sparse.csr_array((np.ones(30_000), (frame.index, frame.many)))
    x = frame.x.to_numpy()[:, None]
    X = sparse.hstack([dummies, dummies * x] if ":" in formula else [np.ones_like(x), dummies[:, 1:], x]).tocsr()
    inverse = splu((X.T @ X).tocsc()).solve(np.eye(X.shape[1]))
    residuals = frame.y.to_numpy() - X @ (inverse @ (X.T @ frame.y))
    model = fitline.fit(formula, frame, se="hc0")
    close(model.residuals(frame), residuals, atol=1e-9)
    close(model.std_errors, np.sqrt(np.diag(inverse @ (X.T @ (X * residuals[:, None] ** 2)) @ inverse)))
    assert len(str(model).split("\n")) < 25 and len(model.coefficients()) == X.shape[1]


def test_a_column_constant_within_many_levels_is_aliased():
    frame = panel(20_000).assign(many=lambda frame: frame.index % 150)
    frame["size"] = np.sqrt(frame.many + 1)
    model = fitline.fit("y ~ x + C(many) + size", frame, se="hc2")
    close_with_gaps(model.std_errors, [*fitline.fit("y ~ x + C(many)", frame, se="hc2").std_errors, None])


def check_group(found, formula, rows, options):
    """One group's lines of the table, against rational arithmetic, or for HC1 errors against statsmodels."""
    if "x" in formula:
        rows = rows.dropna()
    if "frequencies" in options:
        rows = rows.loc[rows.index.repeat(rows.f)]
    y, weights = rows[formula.split()[0]].to_numpy(), rows.w.to_numpy() if "weights" in options else None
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
    assert table["term"].tolist() == np.arange(groups).repeat(3).tolist() and table["term_"][1] == "x"
    for group in range(3):
        expected = exact_estimates("y ~ x + z", frame[frame.term == group], ["Intercept", "x", "z"])
        close_with_gaps(table["estimate"][3 * group : 3 * group + 3], expected)
    assert "no estimate for z" in table["status"][3] and table["status"][0] == "ok"


def test_rows_without_a_label_are_a_group():
    table = fitline.fit_groups("y ~ 1", {"y": [1, 2, 4, None], "g": ["b", None, "b", "a"]}, "g")
    assert table["g"].tolist() == ["a", "b", None] and table["status"][0] == "no complete rows"
    close_with_gaps(table["estimate"], [None, 2.5, 2])


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + h", "y ~ scale(x)", "y ~ x + near"])
@pytest.mark.parametrize(("window", "by"), [(9, ()), (9, "g"), ("expanding", ()), ("expanding", "g")])
def test_windows_equal_fresh_fits(formula, window, by):
    frame = panel(70).assign(near=lambda frame: frame.x + 1e-7 * frame.z)
    frame.loc[[18, 27, 28], "y"], frame.loc[36, "x"] = np.nan, 1e13
    table = fitline.fit_rolling(formula, frame, window, by=by, weights="w").to_pandas()
    for row in frame.index:
        rows = frame[: row + 1]
        if by:
            rows = rows[rows.g == frame.g[row]]
        if len(rows) < (table.shape[1] if window == "expanding" else window):
            assert table.loc[row].isna().all()
            continue
        rows = rows if window == "expanding" else rows[-window:]
        close_with_gaps(table.loc[row], exact_estimates(formula, rows, table.columns, weights="w"), 1e-9)


@pytest.mark.parametrize("window", [100, 3000, None])
def test_long_series(window):
    frame = panel(60_000)
    frame.loc[20_000, "x"] = 1e15
    table = fitline.fit_rolling("y ~ x + z", frame, window).to_pandas()
    for row in (2999, 19_999, 20_000, 20_099, 20_100, 23_000, 41_234, 59_999):
        start = row + 1 - window if window else 0
        close(table.loc[row], exact_estimates("y ~ x + z", frame[start : row + 1], table.columns), 1e-9)


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ x*g + h", "y ~ g:h", "y ~ x + z + I(x + z)", "y ~ 0 + g + x", "I(3*x + 0.1) ~ x"]
)
def test_updates_equal_one_fit(frame, formula, tmp_path):
    first = (frame.g != "a") & (frame.index < 200)
    fitline.fit(formula, frame[first], weights="w").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json").update(frame[~first][:1]).update(frame[~first][1:])
    whole = fitline.fit(formula, frame, weights="w")
    same_fit(model, whole, aliased=["I(x + z)"] if "I(x + z)" in formula else [])
    close(model.r_squared, whole.r_squared)
    if formula == "I(3*x + 0.1) ~ x":  # a perfect fit has no likelihood
        assert model.aic is None and whole.aic is None
    else:
        close(model.aic, whole.aic)


def test_updates_keep_their_constants_and_their_penalty(frame):
    model = fitline.fit("y ~ center(z)", frame[:50]).update(frame[50:])
    close(model.estimates, fitline.fit_arrays(frame.z - frame.z[:50].mean(), frame.y).estimates)
    lasso = {"penalty": fitline.Lasso(0.1)}
    close(
        fitline.fit("y ~ x + g", frame[:50], **lasso).update(frame[50:]).estimates,
        fitline.fit("y ~ x + g", frame, **lasso).estimates,
    )


def test_impossible_updates_are_refused(frame):
    with pytest.raises(fitline.FitlineError, match="Robust errors"):
        fitline.fit("y ~ x", frame, se="hc3").update(frame)
    with pytest.raises(fitline.FitlineError, match="more precision"):
        fitline.fit("y ~ x + z", frame).update({"x": [1e9, -1e9], "z": [1e9, -1e9], "y": [1.5e9, -1.5e9]})

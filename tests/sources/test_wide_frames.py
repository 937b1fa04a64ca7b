"""Frames with many columns, whose neighbouring numbers are held as matrices."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import fitline
from fitline.sources import Request, frames, open_table, source

NAMES = [f"x{index}" for index in range(100)]
FORMULA = "y ~ " + " + ".join(NAMES)


def _patched(columns):
    """Consolidated, and then with one column in the middle replaced."""
    frame = pd.DataFrame(columns)
    frame["x70"] = frame["x70"] + 0.0
    return frame


FORMS = {
    "consolidated": pd.DataFrame,
    "row-major": lambda each: pd.DataFrame(np.column_stack(list(each.values())), columns=list(each), copy=False),
    "fragmented": lambda each: pd.DataFrame(each, copy=False),
    "patched": _patched,
    "reversed": lambda each: pd.DataFrame(dict(reversed(each.items()))),
    "Polars": lambda each: pl.DataFrame(each).fill_nan(None),
    "Arrow": pa.table,
    "dict": dict,
}


@pytest.fixture(params=[600, 2500], ids=["short", "long"])
def columns(request):
    rng, size = np.random.default_rng(0), request.param
    X = rng.normal(1, 1, (len(NAMES), size))
    y = 2 + rng.normal(size=len(NAMES)) @ X + 3 * rng.normal(size=size)
    X[[3, 3, 50, 99], [7, 8, 8, size - 1]] = y[11] = np.nan
    return {"y": y} | {name: values.copy() for name, values in zip(NAMES, X)}


def _matrix(columns):
    return np.column_stack([np.ones(len(columns["y"])), *map(columns.get, NAMES)])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_fits_and_predictions_are_numpy_s(columns, form, compiled, monkeypatch):
    monkeypatch.setattr(source, "COMPILED_VALUES", 0 if compiled else 10**9)
    data, X, y = FORMS[form](columns), _matrix(columns), columns["y"]
    used = ~np.isnan(X.sum(axis=1) + y)
    expected, (rss,), *_ = np.linalg.lstsq(X[used], y[used])
    model = fitline.fit(FORMULA, data)
    np.testing.assert_allclose(model.estimates, expected, atol=1e-11)
    assert model.notes == ["4 rows dropped for missing values: 2 in x3, 1 in y, 1 in x50 and 1 in x99."]
    np.testing.assert_allclose(model.predict(data), X @ expected, atol=1e-10)
    np.testing.assert_allclose(model.residuals(data), y - X @ expected, atol=1e-10)
    leverages = np.einsum("ij,ji->i", X, np.linalg.solve(X[used].T @ X[used], X.T))
    table = model.intervals(data, "confidence")
    ratios = (table["high"] - table["prediction"]) / np.sqrt(leverages * rss / model.df_resid)
    np.testing.assert_allclose(ratios[used], stats.t.ppf(0.975, model.df_resid))


@pytest.mark.parametrize("form", [form for form in FORMS if form != "dict"])
def test_frames_as_arrays(columns, form):
    y = columns["y"]
    expected = fitline.fit_arrays(_matrix(columns)[:, 1:], y).estimates
    model = fitline.fit_arrays(FORMS[form]({name: columns[name] for name in NAMES}), y)
    np.testing.assert_allclose([model.coef[name] for name in ["Intercept", *NAMES]], expected, atol=1e-11)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . + x40:g + abs(x2)", {"weights": "abs(x60)"}),
        ("y ~ . - x5 - k + C(k)", {"where": "x80 > 0"}),
        ("y ~ . | g", {}),
        ("y ~ . + lag(x1)", {"se": "hc1"}),
        ("y ~ .", {"fill_missing": True}),
        ("y ~ .", {"penalty": fitline.Lasso(0.7)}),
    ],
)
def test_matrices_give_what_single_columns_do(columns, formula, options, monkeypatch):
    frame, rows = pd.DataFrame(columns), np.arange(len(columns["y"]))
    frame.insert(40, "k", rows % 3)
    frame["g"] = np.array(list("abcd"))[rows % 4]
    frame.loc[:20, "x90"] = -999.0
    model = fitline.fit(formula, frame, **options)
    predictions = model.predict(frame)
    monkeypatch.setattr(frames, "FEWEST_COLUMNS", 10**9)
    single = fitline.fit(formula, frame, **options)
    assert model.names == single.names
    assert all(own == other or "duality gap" in own for own, other in zip(model.notes, single.notes, strict=True))
    assert any(note.startswith("x90 is -999") for note in model.notes)
    np.testing.assert_allclose(model.estimates, single.estimates, atol=1e-10)
    np.testing.assert_allclose(predictions, single.predict(frame), atol=1e-9)


def test_a_lasso_needs_only_the_columns_that_it_kept(columns):
    frame = pd.DataFrame(columns)
    model = fitline.fit(FORMULA, frame, penalty=fitline.Lasso(0.7))
    kept = [name for name in NAMES if model.coef[name]]
    assert 0 < len(kept) < 90
    expected = model.estimates[0] + frame[kept].to_numpy() @ [model.coef[name] for name in kept]
    np.testing.assert_allclose(model.predict(frame[kept]), expected, atol=1e-11)


@pytest.mark.parametrize("form", FORMS)
def test_an_infinity_is_named(columns, form):
    model = fitline.fit(FORMULA, columns)
    columns["x20"][7] = np.inf  # in a row that lacks a value, where it does not matter
    assert np.isnan(model.predict(FORMS[form](columns))[7])
    columns["x20"][30], columns["x21"][30] = np.inf, -np.inf * np.sign(model.coef["x20"] * model.coef["x21"])
    for call in (model.predict, lambda data: fitline.fit(FORMULA, data)):
        with pytest.raises(fitline.DataError, match="x20 is not a finite number at data row 31"):
            call(FORMS[form](columns))


@pytest.mark.parametrize("form", ["consolidated", "row-major", "fragmented", "patched"])
@pytest.mark.parametrize("columns", [2500], indirect=True)
def test_a_long_frame_is_not_copied(columns, form):
    frame = FORMS[form](columns)
    values = open_table(frame, NAMES).select(Request(NAMES)).whole.values
    assert all(np.shares_memory(values[name], frame[name].to_numpy()) for name in NAMES)
    assert hasattr(values, "matrices") == (form != "fragmented")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(values))["x9"], columns["x9"])


def test_columns_of_unequal_length(columns):
    columns["x77"] = columns["x77"][:-1]
    with pytest.raises(fitline.DataError, match=r'lengths differ: "y" has .* and "x77" has'):
        fitline.fit(FORMULA, columns)


def test_residuals_far_from_zero_keep_their_digits():
    rng = np.random.default_rng(1)
    X = rng.integers(-99, 99, (500, 40)).astype(float)
    y = X.sum(axis=1) + rng.integers(-9, 9, 500)
    near, far = (pd.DataFrame(X + offset).add_prefix("x").assign(y=y) for offset in (0, 2.0**40))
    np.testing.assert_allclose(
        fitline.fit("y ~ .", far).residuals(far), fitline.fit("y ~ .", near).residuals(near), atol=1e-10
    )


@pytest.mark.parametrize("form", [dict, pa.table, pl.DataFrame])
@pytest.mark.parametrize("values", [["a", "b", "c"], [True, False, None], [1.5, None, 3.0]], ids=str)
def test_a_column_of_another_kind_after_many_numbers_keeps_its_kind(columns, form, values):
    columns["z"] = (values * len(columns["y"]))[: len(columns["y"])]
    model = fitline.fit(FORMULA + " + z", form(columns))
    assert model.coef == pytest.approx(fitline.fit(FORMULA + " + z", pd.DataFrame(columns)).coef, rel=1e-9)

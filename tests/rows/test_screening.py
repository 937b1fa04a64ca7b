"""Missing values that the kernel finds are those that a scan finds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fitline
from fitline.rows import recipe
from fitline.sources import source

NAMES = [f"x{index}" for index in range(5)]
FORMULA = "y ~ " + " + ".join(NAMES)


@pytest.fixture
def columns():
    rng, size = np.random.default_rng(0), 40_003
    found = {name: rng.normal(3, 1, size) for name in [*NAMES, "y", "u"]}
    for name in ("y", "x0", "x3", "u"):
        found[name][rng.random(size) < 0.02] = np.nan
    found["x1"][[0, -1]] = found["x2"][[5, 6]] = np.nan
    found["x4"] = np.round(10 * found["x4"])
    return found


@pytest.fixture
def both_ways(monkeypatch):
    """Fits with and without the kernel's screening, holds one to the other, and says whether it screened.

    The same batches give the same bits. Summing in place cuts the rows otherwise, and so is held to rounding.
    """
    monkeypatch.setattr(source, "COMPILED_VALUES", 0)
    monkeypatch.setattr("fitline.moments.parts._LEAST_VALUES", 1)
    screen = recipe.screened_moments

    def compare(fit):
        in_place, results = fit(), []
        monkeypatch.setattr(recipe.Recipe, "sums_in_place", lambda *given: None)
        monkeypatch.setattr(recipe, "screened_moments", lambda *given: results.append(screen(*given)) or results[-1])
        screened = fit()
        monkeypatch.setattr(recipe, "screened_moments", lambda *given: None)
        scanned = fit()
        np.testing.assert_array_equal(screened.estimates, scanned.estimates)
        np.testing.assert_array_equal(screened.std_errors, scanned.std_errors)
        np.testing.assert_allclose(in_place.estimates, scanned.estimates, rtol=1e-12)
        np.testing.assert_allclose(in_place.std_errors, scanned.std_errors, rtol=1e-13)
        assert str(in_place) == str(screened) == str(scanned)
        assert in_place.notes == screened.notes == scanned.notes
        return screened, any(results)

    return compare


def _with_nulls(columns):
    """Arrow, with numbers under the nulls, one of them in integers, a NaN as well, and bits that start mid-byte."""
    arrays = {}
    for name, values in columns.items():
        values = np.concatenate([np.zeros(3), values])
        is_null = np.isnan(values) & (name != "x2")
        stored = np.where(is_null, 999, values)
        arrays[name] = pa.array(stored.astype(int) if name == "x4" else stored, mask=is_null)
    return pa.table(arrays).slice(3)


FORMS = {"pandas": pd.DataFrame, "Polars": lambda each: pl.DataFrame(each).fill_nan(None), "Arrow": _with_nulls}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("where", [None, "u < 4 & x0 > 1"])
def test_frames(columns, both_ways, form, where):
    columns["x4"][100:400] = np.nan
    model, screened = both_ways(lambda: fitline.fit(FORMULA, FORMS[form](columns), where=where))
    assert screened
    frame = pd.DataFrame(columns)
    used = (frame.query(where) if where else frame).dropna(subset=[*NAMES, "y"])
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(used)), used[NAMES]]), used["y"])[0]
    np.testing.assert_allclose(model.estimates, expected, atol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays(columns, both_ways, order, intercept):
    X = np.column_stack([columns[name] for name in NAMES]).astype("f4", order=order)
    assert both_ways(lambda: fitline.fit_arrays(X, columns["y"], intercept=intercept))[1]


@pytest.mark.parametrize("formula", ["y ~ x0 * x1", "y ~ x1 + offset(x0)", "y ~ x1 + abs(x0)"])
def test_computed_columns_are_scanned(columns, both_ways, formula):
    table = _with_nulls(columns | {"abs(x0)": columns["u"]})
    assert not both_ways(lambda: fitline.fit(formula, table))[1]


def test_an_infinity_is_still_named(columns, monkeypatch):
    monkeypatch.setattr(source, "COMPILED_VALUES", 0)
    row = np.flatnonzero(pd.DataFrame(columns).notna().all(axis=1))[30_000]
    columns["x2"][row] = np.inf
    with pytest.raises(fitline.DataError, match=f"x2 is not a finite number at data row {row + 1}"):
        fitline.fit(FORMULA, _with_nulls(columns))


def test_no_complete_row(columns, monkeypatch):
    monkeypatch.setattr(source, "COMPILED_VALUES", 0)
    columns["x4"][:] = np.nan
    with pytest.raises(fitline.DataError, match=r"no rows to fit.*40,003 lack x4"):
        fitline.fit(FORMULA, columns)

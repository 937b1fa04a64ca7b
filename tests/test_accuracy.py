"""The accuracy promise, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from exact import exact_fit, worst_error
from helpers import close, close_with_gaps, conditioned, same_fit

import fitline


def wild(seed, rows):
    """Random units, offsets, near-dependence, order, coarseness, noise and weights."""
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 6))
    base = rng.normal(size=(rows, p))
    base = np.round(base, 1) if rng.random() < 0.3 else base
    base = base[np.argsort(base[:, 0])] if rng.random() < 0.3 else base
    if p > 1 and rng.random() < 0.5:
        base[:, -1] = base[:, 0] + base[:, -1] * 10.0 ** -rng.uniform(0, 6)
    slopes = rng.normal(size=p) * (rng.random(p) < 0.8)
    noise = rng.normal(size=rows) * 10.0 ** -rng.choice([0, 0, 1, 2, 4, 8])
    y = base @ slopes + noise
    X = (base + 10.0 ** rng.uniform(0, 6, p) * (rng.random(p) < 0.5)) * 10.0 ** rng.uniform(-40, 40, p)
    y = (y + rng.choice([0, 0, 1e3, 1e6])) * 10.0 ** rng.uniform(-40, 40)
    weights = 10.0 ** rng.uniform(-3, 3, rows) if rng.random() < 0.3 else None
    intercept = bool(rng.random() < 0.85)
    return X, y, weights, intercept


@pytest.mark.parametrize("seed", range(150))
def test_small_fits_have_13_digits(seed):
    X, y, weights, intercept = wild(seed, [8, 30, 200, 1500][seed % 4])
    model = fitline.fit_arrays(X, y, weights=weights, intercept=intercept)
    assert worst_error(model, *exact_fit(X.T, y, weights, intercept)) <= 1e-13


@pytest.mark.parametrize("seed", range(200))
def test_repeated_values_whose_roundings_lean_one_way(seed):
    rng = np.random.default_rng(seed)
    rows = [400, 1900][seed % 2]
    X = (rng.integers(0, 2, (rows, int(rng.integers(1, 5)))) * 0.1 + 0.7) / 0.05
    slopes = rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.7)
    noise = rng.normal(size=rows) * 10 ** -rng.uniform(0, 3)
    y = X @ slopes + noise
    assert worst_error(fitline.fit_arrays(X, y), *exact_fit(X.T, y)) <= 1e-13


@pytest.mark.parametrize("seed", range(1000, 1016))
def test_large_fits_have_10_digits(seed):
    X, y, weights, intercept = wild(seed, [20_000, 260_000][seed % 2])
    model = fitline.fit_arrays(X, y, weights=weights, intercept=intercept)
    assert worst_error(model, *exact_fit(X.T, y, weights, intercept)) <= 1e-10
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = fitline.fit_arrays(
        X[order], y[order], weights=None if weights is None else weights[order], intercept=intercept
    )
    same_fit(shuffled, model, 2e-10)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "u1", "?", ">f8", "g"])
@pytest.mark.parametrize("rows", [50, 130_003])
def test_every_type_and_layout(dtype, rows):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 2 if dtype == "?" else 100, (rows, 4)).astype(dtype)
    y = X.astype(float) @ [1, -2, 3, 0.5] + rng.normal(size=rows) * 30
    truth = exact_fit(X.astype(np.int64).T, y)
    for form in (X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]):
        model = fitline.fit_arrays(form, y)
        assert worst_error(model, *truth) <= 1e-10
        close(model.predict(form), X.astype(float) @ truth[0][1:] + truth[0][0], atol=1e-9)


@pytest.mark.parametrize("columns", [40, 130, 400])
def test_wide_fits(columns):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(6000, columns))
    y = X @ rng.normal(size=columns) + rng.normal(size=6000)
    ones = np.column_stack([np.ones(6000), X])
    close(fitline.fit_arrays(X, y).estimates, np.linalg.lstsq(ones, y)[0], atol=1e-12)
    aliased = fitline.fit_arrays(np.column_stack([X, X[:, 3] - X[:, -2]]), y)
    close_with_gaps(aliased.estimates, [*np.linalg.lstsq(ones, y)[0], np.nan], atol=1e-12)


def test_close_timestamps_and_long_integers():
    rng = np.random.default_rng(3)
    ticks = 1_767_225_600 * 10**9 + np.arange(60) * 1_000_003
    y = np.arange(60) * 0.1 + rng.normal(size=60)
    days = [Fraction(int(tick), 86_400 * 10**9) for tick in ticks]
    model = fitline.fit("y ~ t", {"t": ticks.view("datetime64[ns]"), "y": y})
    assert worst_error(model, *exact_fit([days], y)) <= 1e-13
    assert worst_error(fitline.fit_arrays(ticks, y), *exact_fit([ticks], y)) <= 1e-13
    plain = fitline.fit_arrays(np.arange(60), y)
    close(model.intervals({"t": ticks.view("datetime64[ns]")})["low"], plain.intervals(np.arange(60))["low"], 1e-10)


@pytest.mark.parametrize("rows", [30, 200_000])
def test_totals_typed_in_decimals_are_aliased(rows):
    rng = np.random.default_rng(4)
    a, b = rng.integers(0, 10**6, (2, rows))
    data = {
        "a": a / 100 + 1e6,
        "b": b / 100,
        "total": (a + b + 10**8) / 100,
        "same": np.full(rows, 0.1),
        "y": rng.normal(size=rows),
    }
    model = fitline.fit("y ~ a + b + total + same", data)
    assert np.isnan(model.estimates).tolist() == [False, False, False, True, True]
    assert np.isfinite(model.predict(data)).all()


def test_exact_fits():
    line = fitline.fit_arrays([1, 2, 3], [1, 2, 3])
    assert (line.estimates.tolist(), line.std_errors.tolist(), line.r_squared) == ([0, 1], [0, 0], 1)
    two = fitline.fit("y ~ x", {"x": [1, 3], "y": [2, 8]})
    assert two.estimates.tolist() == [-1, 3]
    assert np.isnan(two.std_errors).all()
    assert two.sigma is None
    flat = fitline.fit_arrays([1, 2, 4], [0.1, 0.1, 0.1])
    assert flat.estimates.tolist() == [0.1, 0]
    assert flat.r_squared is None


def test_a_fit_beyond_the_promise_gives_its_digits():
    x = np.linspace(10, 11, 60)
    y = np.sin(7 * x) + np.random.default_rng(5).normal(size=60)
    model = fitline.fit("y ~ poly(x, 7, raw=True)", {"x": x, "y": y})
    digits = int(model.notes[0].split(" digit")[0].split()[-1])
    assert worst_error(model, *exact_fit([[Fraction(v) ** k for v in x] for k in range(1, 8)], y)) <= 10.0**-digits


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_beyond_the_range_are_refused(scale):
    with pytest.raises(fitline.DataError, match=r"x0.*units"):
        fitline.fit_arrays(np.array([-1, 1, 2, -2]) * scale, [1, 2, 4, 3])


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_response_in_extreme_units_loses_no_digits(scale):
    X, y = conditioned(1e9, 0, columns=3)
    assert worst_error(fitline.fit_arrays(X, y * scale), *exact_fit(list(X.T), y * scale)) < 1e-13

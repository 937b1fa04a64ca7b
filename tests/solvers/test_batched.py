"""The solver of many small fits, against LAPACK and rational arithmetic."""

import math

import numpy as np
import pytest
from exact import exact_fit
from numpy.testing import assert_allclose, assert_array_equal

from fitline import jit
from fitline.extended import running_roundoff
from fitline.solvers import batched
from fitline.solvers.batched import LANES, solve_many
from fitline.solvers.precision import PROMISE


def solve(datasets, intercept=True, column_rounding=0.0):
    """Fit each (X, y), from its sums about its first row."""
    products, shifts = [], []
    for X, y in datasets:
        columns = np.column_stack([np.ones(len(y)), X, y])
        shift = np.zeros(columns.shape[1])
        if intercept:
            shift[1:] = columns[0, 1:]
        shifted = columns - shift
        products.append((shifted.T @ shifted)[np.triu_indices(len(shift))])
        shifts.append(shift)
    counts = np.array([len(y) for _, y in datasets], float)
    return solve_many(
        products=np.array(products),
        shifts=np.array(shifts),
        counts=counts,
        intercept=intercept,
        roundoffs=running_roundoff(counts),
        column_rounding=np.full(len(shifts[0]), column_rounding),
    )


def dataset(seed, rows=12, gap=None):
    """Three predictors away from the origin. With a `gap`, the last is only that far from the first."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)) + np.array([3, -2, 1])
    if gap is not None:
        X[:, 2] = X[:, 0] + gap * rng.normal(size=rows)
    return X, 4 + X @ [1, -2, 0.5] + rng.normal(size=rows)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.mark.parametrize("intercept", [True, False])
def test_more_fits_than_lanes(intercept):
    datasets = [dataset(seed, rows=10 + seed % 7) for seed in range(2 * LANES + 5)]
    fits = solve(datasets, intercept)
    for fit, (X, y) in enumerate(datasets):
        design = with_ones(X) if intercept else X
        estimates, (rss,), rank, _ = np.linalg.lstsq(design, y)
        centre = y.mean() if intercept else 0
        assert_allclose(fits.estimates[fit], estimates, rtol=1e-9)
        assert_allclose(fits.variances[fit], np.linalg.inv(design.T @ design).diagonal(), rtol=1e-9)
        assert_allclose(fits.rss[fit], rss, rtol=1e-9)
        assert_allclose(fits.total_squares[fit], np.sum((y - centre) ** 2), rtol=1e-12)
        assert fits.rank[fit] == rank
    assert np.all(fits.overall_error <= PROMISE)


def test_a_constant_column_is_left_out_of_its_own_fit_only():
    datasets = [dataset(seed) for seed in range(LANES + 2)]
    X, y = datasets[1]
    X[:, 1] = 0.1
    fits = solve(datasets)
    expected = np.linalg.lstsq(with_ones(X[:, [0, 2]]), y)[0]
    assert_allclose(fits.estimates[1, [0, 1, 3]], expected, rtol=1e-10)
    assert np.argwhere(np.isnan(fits.estimates)).tolist() == [[1, 2]]
    assert np.argwhere(np.isnan(fits.variances)).tolist() == [[1, 2]]
    assert fits.rank.tolist() == [4, 3] + [4] * LANES
    assert fits.overall_error[1] <= PROMISE


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
def test_too_few_rows_fit_the_first_terms_exactly(rows):
    X, y = dataset(0, rows)
    fits = solve([(X, y)])
    assert_allclose(fits.estimates[0, :rows], np.linalg.solve(with_ones(X)[:, :rows], y), rtol=1e-9)
    assert np.isnan(fits.estimates[0, rows:]).all()
    assert (fits.rank[0], fits.rss[0]) == (rows, 0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 1e-6])
def test_the_error_estimates_cover_the_true_errors(gap, intercept):
    datasets = [dataset(seed, rows=30, gap=gap) for seed in range(20)]
    fits = solve(datasets, intercept)
    for fit, (X, y) in enumerate(datasets):
        estimates, std_errors = exact_fit(list(X.T), y, intercept=intercept)
        found_std_errors = np.sqrt(fits.variances[fit] * fits.rss[fit] / (len(y) - fits.rank[fit]))
        size = np.maximum(np.abs(estimates), std_errors)
        assert np.max(np.abs(fits.estimates[fit] - estimates) / size) <= fits.estimate_error[fit]
        assert np.max(np.abs(found_std_errors / std_errors - 1)) <= fits.overall_error[fit]


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-12, 0])
def test_near_dependence_is_flagged(gap):
    fits = solve([dataset(seed, gap=gap) for seed in range(20)] + [dataset(0)])
    assert (fits.estimate_error <= PROMISE).tolist() == [False] * 20 + [True]


def test_a_nearly_perfect_fit_has_good_estimates_but_doubtful_standard_errors():
    X, y = dataset(0)
    fits = solve([(X, 4 + X @ [1, -2, 0.5] + 1e-7 * y[::-1])])
    assert fits.estimate_error[0] <= PROMISE < fits.overall_error[0]


def test_a_rounded_column_far_from_zero_is_flagged():
    X, y = dataset(0)
    X[:, 0] += 1e9
    assert solve([(X, y)], intercept=True, column_rounding=0.0).estimate_error[0] <= PROMISE
    assert solve([(X, y)], intercept=True, column_rounding=1.0).estimate_error[0] > PROMISE


@pytest.mark.parametrize("scale", [1e-130, 1e130])
def test_squares_near_the_limits_of_float64_are_flagged(scale):
    X, y = dataset(0)
    X[:, 1] *= scale
    assert solve([(X, y)]).estimate_error[0] == math.inf


@pytest.mark.parametrize("intercept", [True, False])
def test_interpreted_and_compiled_give_the_same_bits(monkeypatch, intercept):
    datasets = [dataset(seed, rows=1 + seed % 12, gap=[None, 1e-5, 0][seed % 5 % 3]) for seed in range(LANES + 9)]
    datasets[10][0][:, 1] = 0
    loop = type(batched._solve)(
        batched._solve._function
    )  # a fresh one, since another test may have compiled the module's
    monkeypatch.setattr(batched, "_solve", loop)

    monkeypatch.setattr(jit, "_PATIENCE", math.inf)
    interpreted = solve(datasets, intercept, column_rounding=1.0)
    assert loop._compiled is None
    monkeypatch.setattr(jit, "_PATIENCE", 0)
    compiled = solve(datasets, intercept, column_rounding=1.0)
    assert loop._compiled is not None

    for name in interpreted._fields:
        assert_array_equal(getattr(compiled, name), getattr(interpreted, name), err_msg=name)

"""The algebra that only many columns use, held to NumPy's and to that for few columns."""

from functools import reduce

import numpy as np
import pytest

import fitline
from fitline.block import Block, Layout
from fitline.extended import ALL_SLICES, rounded
from fitline.moments import Moments, moments_of
from fitline.moments.moments import pooled
from fitline.solvers import direct, ridge, ridge_path
from fitline.solvers.cholesky import upper_factor, upper_inverse
from fitline.solvers.penalised import PenalisedCost
from fitline.solvers.precision import SummedRows
from fitline.solvers.problem import Problem
from fitline.solvers.shifted_cg import ShiftedSystems


def regression(rows, columns, correlation=0.0):
    generator = np.random.default_rng(columns)
    X = generator.standard_normal((rows, columns))
    X += correlation * X.cumsum(axis=1) + generator.standard_normal(columns)
    return X, X @ generator.standard_normal(columns) + 5 * generator.standard_normal(rows)


def moments_and_layout(X, y, slices=0):
    layout = Layout(dense=X.shape[1] + 2, sparse=0, columns=np.arange(X.shape[1] + 1), targets=(X.shape[1] + 1,))
    return moments_of(Block(size=len(y), predictors=[X], responses=[y]), slices), layout


def assert_close(found, expected, share):
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("size", [1, 192, 193, 700])
def test_the_factor_and_its_inverse_are_numpys(size):
    X, _ = regression(2 * size + 1, size)
    gram = X.T @ X
    upper = upper_factor(gram)
    assert_close(upper, np.linalg.cholesky(gram).T, 1e-12)
    assert_close(upper_inverse(upper), np.linalg.inv(upper), 1e-12)
    gram[-1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        upper_factor(gram)


def test_the_sensitivity_is_that_for_few_columns_and_within_its_bound(monkeypatch):
    X, y = regression(900, 400, correlation=0.3)
    problem = Problem.of(*moments_and_layout(X * np.geomspace(1e-3, 1e3, 400), y))
    found, bounded = direct.solve(problem), direct.solve(problem, is_accurate=lambda _: True)
    refused = direct.solve(problem, is_accurate=lambda _: False)
    monkeypatch.setattr(direct, "_WIDEST_NUMPY", 1000)
    expected = direct.solve(problem)
    np.testing.assert_allclose(found.variances, expected.variances, rtol=1e-8)
    np.testing.assert_allclose(found.sensitivity.amplification, expected.sensitivity.amplification, rtol=1e-8)
    np.testing.assert_array_equal(refused.sensitivity.amplification, found.sensitivity.amplification)
    assert (bounded.sensitivity.amplification >= found.sensitivity.amplification).all()


def test_wide_moments_pool_as_they_merge_in_extended_precision():
    X, y = regression(400, 150)
    X += 1e6 + np.arange(400)[:, None] / 50
    parts = [moments_and_layout(X[start : start + 100], y[start : start + 100])[0] for start in range(0, 400, 100)]
    found, expected = pooled(parts), reduce(Moments.merge, map(Moments.extended, parts))
    assert_close(found.dense_products, rounded(expected.about(found.shift).dense_products), 1e-14)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("alpha", "is_quick"), [(0.5, True), (1e-9, False)])
def test_ridge_skips_the_inverse_only_where_the_penalty_vouches_for_it(alpha, is_quick, standardize):
    X, y = regression(300, 200, correlation=0.2)
    X[:, 7], X[:, 8] = 0.1, X[:, 9]
    rows = SummedRows(*moments_and_layout(X, y), n=300)
    assert (ridge._if_well_conditioned(rows, alpha, standardize) is not None) == is_quick
    exact = SummedRows(*moments_and_layout(X, y, ALL_SLICES), n=300)
    found = fitline.fit_arrays(X, y, penalty=fitline.Ridge(alpha, standardize=standardize))
    assert_close(found.estimates, ridge.solve_ridge(exact, alpha, standardize=standardize)[1].estimates[0], 1e-10)


@pytest.mark.parametrize(
    ("columns", "correlation", "units", "is_iterated"),
    [(2, 0, 1e6, False), (60, 0.2, 1e6, False), (260, 0, 1, True), (260, 1, 1, False), (260, 0, 1e6, False)],
)
def test_a_ridge_path_is_a_solve_at_each_alpha(columns, correlation, units, is_iterated):
    X, y = regression(2000, columns, correlation)
    spreads = np.random.default_rng(0).permutation(np.geomspace(1 / units, units, columns))
    X = (X - X.mean(axis=0)) / X.std(axis=0) * spreads
    hessian, covariances = X.T @ X / len(y), y @ X / len(y)
    alphas = np.geomspace(1e3 * units**2, 1e-6 / units**2, 12)
    assert (ridge_path._by_iteration(hessian, covariances, alphas) is not None) == is_iterated
    for found, alpha in zip(ridge_path.ridge_path(hessian, covariances, alphas), alphas):
        scales = np.sqrt(spreads**2 + alpha)
        scaled = (hessian + alpha * np.eye(columns)) / scales / scales[:, None]
        assert_close(found * spreads, np.linalg.solve(scaled, covariances / scales) / scales * spreads, 1e-8)


def test_shifted_systems_with_nothing_to_solve_stay_at_zero():
    systems = ShiftedSystems(lambda vector: vector, np.zeros(3), np.array([1.0, 2.0]), 1e-10)
    systems.advance()
    assert not systems.shortfall and not systems.solutions.any()


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(("rows", "correlation"), [(900, 0), (290, 0), (600, 1)], ids=["descent", "solve", "active"])
def test_a_lasso_of_many_columns_meets_the_optimality_conditions(rows, correlation, l1_ratio):
    X, y = regression(rows, 150, correlation)
    cost = PenalisedCost(*moments_and_layout(X, y), standardize=False)
    for slopes in cost.minimise(0.01, l1_ratio)[0], cost.exact_path(np.geomspace(10, 0.01, 20), l1_ratio)[-1]:
        residuals = y - X @ slopes
        pulls = (residuals - residuals.mean()) @ X / len(y) - 0.01 * (1 - l1_ratio) * slopes
        assert np.count_nonzero(slopes) > 100
        assert np.abs(pulls - 0.01 * l1_ratio * np.sign(slopes))[slopes != 0].max() < 1e-10
        assert np.abs(pulls).max() < 0.01 * l1_ratio + 1e-10


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    X, y = regression(2400, 700)

    def results():
        plain, chosen = fitline.fit_arrays(X, y), fitline.fit_arrays(X, y, penalty=fitline.Ridge())
        return np.concatenate([plain.estimates, plain.std_errors, chosen.estimates, chosen.path["rmse"]])

    shared = results()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(results(), shared)

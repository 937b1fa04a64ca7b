"""Stochastic descent, against direct solutions."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, conditioned
from scipy import sparse
from scipy.sparse.linalg import lsqr

import fitline
from fitline import StochasticGradientDescent
from fitline.estimators import stochastic
from fitline.solvers import iteration


@pytest.mark.parametrize("seed", range(4))
def test_stochastic_descent_on_sorted_weighted_rows(seed):
    X, y = conditioned(100, seed)
    order = np.argsort(y)
    weights = np.random.default_rng(seed).lognormal(size=300)
    options = {"weights": weights, "intercept": seed > 0}
    model = fitline.fit_arrays(X[order], y[order], solver=StochasticGradientDescent(seed=seed), **options)
    close(model.estimates, fitline.fit_arrays(X[order], y[order], **options).estimates, 1e-5)


@pytest.mark.parametrize("formula", ["y ~ . - w", "y ~ 0 + x0 + x1:kind", "y ~ x0 + I(2 * x0) + x2"])
def test_rows_that_are_held_give_the_same_bits(formula, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(5, 1, (200, 20))).add_prefix("x")
    frame = frame.assign(y=frame.sum(axis=1) + rng.normal(size=200), kind=rng.choice(list("abc"), 200), w=frame.x0**2)
    frame.loc[7, "x0"] = np.nan
    held = fitline.fit(formula, frame, weights="w", solver=StochasticGradientDescent())
    np.testing.assert_allclose(held.estimates, fitline.fit(formula, frame, weights="w").estimates, 1e-6)
    monkeypatch.setattr(stochastic, "_MOST_HELD", 0)
    again = fitline.fit(formula, frame, weights="w", solver=StochasticGradientDescent())
    np.testing.assert_array_equal(held.estimates, again.estimates)


def test_a_long_trace_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(iteration, "_MOST_TRACED_STEPS", 20)
    model = fitline.fit("price ~ area", "examples/houses.csv", solver=StochasticGradientDescent(steps=70))
    assert list(model.trace[model.trace.columns[0]]) == [*range(8), *range(8, 70, 8), 70]


def test_a_wide_sparse_design(tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((60_000, 12_000), density=1e-3, rng=rng, format="csr") * 10.0 ** rng.uniform(-3, 3, 12_000)
    y = 5 + X @ (rng.normal(size=12_000) / X.max(axis=0).toarray()) + rng.normal(size=60_000)
    model = fitline.fit_arrays(X, y, solver=StochasticGradientDescent())
    scaled = sparse.hstack([np.ones((60_000, 1)) / 30, X / X.max(axis=0).toarray()])
    close(model.predict(X), scaled @ lsqr(scaled, y, atol=1e-13, btol=1e-13)[0], atol=1e-4)
    assert model.converged
    assert model.covariance is None
    assert (np.diff(model.trace["cost"]) <= 1e-12).all()
    assert np.array_equal(fitline.fit_arrays(X, y, solver=StochasticGradientDescent()).estimates, model.estimates)
    assert not fitline.fit_arrays(X, y, solver=StochasticGradientDescent(steps=1)).converged
    model.save(tmp_path / "wide.json")
    assert str(fitline.load(tmp_path / "wide.json")) == str(model)
    with pytest.raises(fitline.FitlineError, match="too wide"):
        model.cost({"x0": 1})

"""A wide fit that keeps its float64 factor agrees with one that is solved wholly in extended precision."""

import numpy as np
import pytest

import fitline
from fitline.estimators.least_squares import LeastSquares
from fitline.solvers import precision


@pytest.fixture
def refinements(monkeypatch):
    """The worst error that each refinement claims."""
    claimed, refined = [], precision.refined

    def recorded(*arguments):
        solutions, errors = refined(*arguments)
        claimed.append(errors.max())
        return solutions, errors

    monkeypatch.setattr(precision, "refined", recorded)
    return claimed


def _levels(noise, size=30_000, count=150):
    """The baseline is rare."""
    rng = np.random.default_rng(4)
    codes = np.concatenate([[0, 0], rng.integers(1, count, size - 2)])
    x = rng.normal(1e4, 1, size)
    y = 3 * x + (5 * rng.normal(size=count) * (rng.random(count) < 0.5))[codes] + noise * rng.normal(size=size)
    return {"y": y, "x": x, "g": codes, "w": rng.uniform(0.5, 2, size)}


def _assert_agree(model, exact, tolerance):
    scale = np.maximum(np.abs(exact.estimates), exact.std_errors)
    assert (np.abs(model.estimates - exact.estimates) <= tolerance * scale).all()
    np.testing.assert_allclose(model.std_errors, exact.std_errors, rtol=tolerance)


@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ 0 + I(x - 10000) + C(g)"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_many_levels(refinements, formula, weights):
    data = _levels(noise=0.002 if "0 +" not in formula else 0.5)
    model = fitline.fit(formula, data, weights=weights)
    (claimed,) = refinements
    assert claimed <= precision.PROMISE
    exact = fitline.fit(formula, data, weights=weights, solver=LeastSquares(extended=True))
    _assert_agree(model, exact, claimed)


def test_it_can_be_saved_and_updated(refinements, tmp_path):
    data = _levels(noise=0.002)
    first, second = ({name: column[rows] for name, column in data.items()} for rows in np.split(np.arange(30_000), 2))
    fitline.fit("y ~ x + C(g)", first).save(tmp_path / "model.json")
    assert refinements[0] <= precision.PROMISE
    exact = fitline.fit("y ~ x + C(g)", data, solver=LeastSquares(extended=True))
    _assert_agree(fitline.load(tmp_path / "model.json").update(second), exact, precision.PROMISE)


def test_an_exact_fit_climbs_on(refinements):
    X = np.random.default_rng(5).integers(-9, 9, (500, 40)).astype(float)
    model = fitline.fit_arrays(X, X @ np.arange(40.0))
    assert min(refinements) > precision.PROMISE
    np.testing.assert_array_equal(model.estimates, [0, *range(40)])
    assert model.sigma == 0

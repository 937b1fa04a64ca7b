"""Gradient descent, against the textbook's steps and direct solutions."""

import numpy as np
import pytest
from helpers import HOUSES, close, close_with_gaps, conditioned

import fitline
from fitline import ConvergenceError, GradientDescent, StochasticGradientDescent

POINTS = {"x": [1, 2, 3], "y": [1, 2, 3]}


def test_the_worked_example():
    model = fitline.fit("y ~ 0 + x", POINTS, solver=GradientDescent(learning_rate=0.1))
    assert model.cost({"x": 1}) == 0
    close([model.cost({"x": 0.5}), model.trace["x"][1], model.coef["x"]], [7 / 12, 7 / 15, 1])
    assert fitline.fit("y ~ 0 + x", POINTS, solver=GradientDescent(learning_rate=0.428)).converged
    with pytest.raises(ConvergenceError, match=r"largest stable rate is 0\.4286"):
        fitline.fit("y ~ 0 + x", POINTS, solver=GradientDescent(learning_rate=0.429))


@pytest.mark.parametrize("standardize", [None, True])
def test_a_given_rate_takes_the_textbook_steps(frame, standardize):
    solver = GradientDescent(0.01, standardize, {"x": 1.0, "Intercept": -2.0}, steps=200)
    model = fitline.fit("y ~ x + z", frame, solver=solver)
    X = np.column_stack([np.ones(len(frame)), frame.x, frame.z])
    y = frame.y.to_numpy()
    to_plain = np.eye(3)
    if standardize:
        to_plain[1:, 1:] = np.diag(1 / X[:, 1:].std(0))
        to_plain[0, 1:] = -X[:, 1:].mean(0) / X[:, 1:].std(0)
    X, b = X @ to_plain, np.linalg.solve(to_plain, [-2, 1, 0])
    for row in model.trace.to_dicts():
        gradient = X.T @ (X @ b - y) / len(y)
        close(
            list(row.values())[1:], [np.mean((X @ b - y) ** 2) / 2, np.linalg.norm(gradient), *to_plain @ b], atol=1e-13
        )
        b = b - 0.01 * gradient
    assert len(model.trace) == 201
    assert not model.converged
    assert "not converged" in model.notes[0]
    assert model.std_errors is None
    assert np.isnan(model.coefficients()["p"]).all()


@pytest.mark.parametrize(("condition", "seed"), [(1, 0), (30, 1), (999, 2), (999, 3), (8000, 4)])
def test_default_descent_arrives(condition, seed):
    X, y = conditioned(condition, seed)
    model = fitline.fit_arrays(X, y, solver=GradientDescent(start="random", seed=seed))
    direct = fitline.fit_arrays(X, y)
    close(model.estimates, direct.estimates, 1e-8)
    close(model.std_errors, direct.std_errors, 1e-8)
    assert len(model.trace) <= 2048
    assert model.trace["step"][0] == 0


@pytest.mark.parametrize("solver", [GradientDescent(), StochasticGradientDescent()])
def test_the_houses(solver):
    formula = "log(price) ~ log(area) + rooms + built + neighborhood + I(rooms + built)"
    model = fitline.fit(formula, HOUSES, solver=solver, weights="baths")
    direct = fitline.fit(formula, HOUSES, weights="baths")
    close_with_gaps(model.estimates, direct.estimates, 100 * solver.tolerance)
    close(model.trace["cost"][-1], direct.cost())


def test_hopeless_descents_are_refused():
    with pytest.raises(ConvergenceError, match="nearly dependent"):
        fitline.fit_arrays(*conditioned(1e9, 0), solver=GradientDescent())
    with pytest.raises(ConvergenceError, match=r"about [\d,]+ steps"):
        fitline.fit("y ~ x", POINTS, solver=GradientDescent(1e-7))
    with pytest.raises(ConvergenceError, match="Standardising"):
        fitline.fit("price ~ area", HOUSES, solver=GradientDescent(0.01))

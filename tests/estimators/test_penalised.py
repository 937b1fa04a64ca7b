"""Penalised fits, against scikit-learn and their optimality conditions."""

import numpy as np
import pytest
from helpers import HOUSES, close
from sklearn import linear_model

import fitline
from fitline import ElasticNet, Lasso, Ridge


def regression(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return (
        (X + 3) * rng.uniform(0.2, 5, columns),
        X[:, :4] @ [3, -2, 1, 0.5] + rng.normal(size=rows),
        rng.uniform(0.5, 2, rows),
    )


@pytest.mark.parametrize("shape", [(200, 12), (25, 80)])
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [0.01, 0.4])
def test_penalties(shape, l1_ratio, standardize, alpha):
    X, y, weights = regression(*shape)
    model = fitline.fit_arrays(X, y, weights=weights, penalty=ElasticNet(alpha, l1_ratio, standardize=standardize))
    scales = np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True))) if standardize else np.ones(shape[1])
    theirs = (
        linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6)
        if l1_ratio
        else linear_model.Ridge(alpha * weights.sum())
    )
    theirs.fit(X / scales, y, weights)
    close(model.estimates, [theirs.intercept_, *theirs.coef_ / scales], 1e-7, 1e-8)
    slopes = model.estimates[1:] * scales
    pull = (X / scales).T @ (weights * model.residuals(X, y)) / weights.sum() - alpha * (1 - l1_ratio) * slopes
    close(pull[slopes != 0], alpha * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-10)
    assert (np.abs(pull) <= alpha * l1_ratio + 1e-10).all()
    assert model.std_errors is None
    assert model.aic is None


@pytest.mark.parametrize("kind", [Ridge, Lasso, ElasticNet])
@pytest.mark.parametrize("shape", [(200, 12), (30, 60)])
def test_alpha_is_chosen_by_held_out_error(kind, shape):
    X, y, _ = regression(*shape)
    model = fitline.fit_arrays(X, y, penalty=kind())
    data = {f"x{i}": column for i, column in enumerate(X.T)} | {"y": y}
    best = np.argmin(model.path["rmse"])
    assert model.alpha == model.path["alpha"][best]
    close(model.path["rmse"][best], fitline.cross_validate("y ~ .", data, penalty=kind(model.alpha)).rmse, 1e-3)
    close(model.estimates, fitline.fit_arrays(X, y, penalty=kind(model.alpha)).estimates)


def test_the_path_reaches_columns_of_small_spread():
    formula = "price ~ lot + rooms + baths + garage"
    for penalty in (Lasso(standardize=False), ElasticNet(None, 1e-4)):
        assert fitline.fit(formula, HOUSES, penalty=penalty).r_squared > 0.97 * fitline.fit(formula, HOUSES).r_squared


def test_constant_columns_and_too_few_rows():
    X, y, _ = regression(10, 30)
    X[:, 2] = 0.1
    assert all(fitline.fit_arrays(X, y, penalty=kind(0.1)).coef["x2"] == 0 for kind in (Ridge, Lasso))
    assert "Ridge()" in fitline.fit_arrays(X, y).notes[0]
    with pytest.raises(fitline.DataError, match="more columns"):
        fitline.fit_arrays(*regression(10, 900)[:2])


def test_a_sparse_column_with_a_large_offset_loses_no_digits():
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(500, 3)) * 64) / 64
    y = X @ [1, -2, 0.5] + rng.normal(size=500)
    centred, offset = (fitline.fit_arrays(each, y, penalty=fitline.Lasso(0.1)) for each in (X, csr_array(X + 3e5)))
    close(offset.estimates[1:], centred.estimates[1:])

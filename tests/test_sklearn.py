"""Changing the import is enough."""

import pickle

import numpy as np
import pytest
from helpers import close
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fitline.sklearn as ours

NAMES = ["LinearRegression", "Ridge", "Lasso", "ElasticNet"]
RNG = np.random.default_rng(0)
X = RNG.normal(2, 3, (60, 5))
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(60, 2))
WEIGHTS = RNG.uniform(0, 2, 60)


@parametrize_with_checks([getattr(ours, name)() for name in [*NAMES, "GradientDescentRegressor"]])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["vector", "column", "two"])
def test_same_answers(name, options, y):
    assert getattr(ours, name)().get_params() == getattr(linear_model, name)().get_params()
    tight = {} if name == "LinearRegression" else {"tol": 1e-13}
    theirs = getattr(linear_model, name)(**options, **tight).fit(X, y, WEIGHTS)
    for form in (np.asarray, sparse.csc_array):
        model = pickle.loads(pickle.dumps(getattr(ours, name)(**options).fit(form(X), y, WEIGHTS)))
        for found, expected in (
            (model.coef_, theirs.coef_),
            (model.intercept_, theirs.intercept_),
            (model.predict(form(X)), theirs.predict(X)),
        ):
            assert np.shape(found) == np.shape(expected)
            close(found, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("rows", [4, 60])
def test_least_norm(rows):
    wide = np.column_stack([X, X[:, 0] * 2, np.ones(60)])[:rows]
    model, theirs = (home.LinearRegression().fit(wide, Y[:rows, 0]) for home in (ours, linear_model))
    close([model.intercept_, *model.coef_], [theirs.intercept_, *theirs.coef_], atol=1e-12)
    assert model.rank_ == theirs.rank_
    close(model.singular_[: model.rank_], theirs.singular_[: model.rank_])


@pytest.mark.parametrize("y", [Y, X @ [1, 2, 3, 4, 5]], ids=["noisy", "exact"])
def test_partial_fit_is_exact(y):
    model = ours.LinearRegression()
    for start, stop in ((0, 1), (1, 3), (3, 40), (40, 60)):
        model.partial_fit(X[start:stop], y[start:stop])
    close(model.coef_, ours.LinearRegression().fit(X, y).coef_, 1e-12)
    close(ours.LinearRegression().fit(X[:30], y[:30]).partial_fit(X[30:], y[30:]).coef_, model.coef_, 1e-10)


def test_partial_fit_keeps_the_constraint_and_offsets_do_not_matter():
    model = ours.LinearRegression(positive=True).partial_fit(X[:20], Y[:20, 0]).partial_fit(X[20:], Y[20:, 0])
    close(model.coef_, linear_model.LinearRegression(positive=True).fit(X, Y[:, 0]).coef_)
    wide = np.round(X.T * 8) / 8
    plain = ours.LinearRegression().fit(wide, Y[:5, 0])
    moved = ours.LinearRegression().fit(wide + 1e6, Y[:5, 0])
    close(plain.coef_, moved.coef_, atol=1e-12)


def test_in_a_grid_search():
    found, expected = (
        GridSearchCV(make_pipeline(StandardScaler(), home.Ridge()), {"ridge__alpha": [0.1, 10]}).fit(X, Y[:, 0])
        for home in (ours, linear_model)
    )
    close(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize("rows", [4, 60])
@pytest.mark.parametrize(
    ("name", "options"), [("LinearRegression", {}), ("Ridge", {"alpha": np.arange(130) % 3 + 0.5}), ("Lasso", {})]
)
def test_many_targets(name, options, rows):
    dependent = np.column_stack([X, X[:, 0] - X[:, 1]] if name == "LinearRegression" else [X])[:rows]
    targets = (Y[:, :1] * np.arange(130) + np.random.default_rng(1).normal(size=(60, 130)))[:rows]
    tight = {"tol": 1e-15, "max_iter": 10**6} if name == "Lasso" else {}
    model = getattr(ours, name)(**options).fit(dependent, targets)
    theirs = getattr(linear_model, name)(**options, **tight).fit(dependent, targets)
    close(model.coef_, theirs.coef_, 1e-7, 1e-8)
    close(model.intercept_, theirs.intercept_, 1e-7, 1e-8)
    if rows == 60:
        close([each.predict(dependent) for each in model.model_], theirs.predict(dependent).T, 1e-7, 1e-8)


def test_a_gap_in_any_target_is_refused():
    holed = Y.copy()
    holed[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN, in y"):
        ours.LinearRegression().fit(X, holed)

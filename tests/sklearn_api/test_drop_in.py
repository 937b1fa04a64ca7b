"""Changing the import is enough."""

import inspect
import pickle

import numpy as np
import pytest
from helpers import close
from scipy import sparse
from sklearn import clone, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fitline.sklearn as ours

NAMES = ["LinearRegression", "Ridge", "Lasso", "ElasticNet"]
CV_NAMES = ["RidgeCV", "LassoCV", "ElasticNetCV"]
RNG = np.random.default_rng(0)
X = RNG.normal(2, 3, (60, 5))
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(60, 2))
WEIGHTS = RNG.uniform(0, 2, 60)


@parametrize_with_checks([getattr(ours, name)() for name in [*NAMES, *CV_NAMES, "GradientDescentRegressor"]])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["vector", "column", "two"])
def test_same_answers(name, options, y):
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


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def converged(name, **options):
    """scikit-learn's estimator, run until its answer is the minimum."""
    if "Lasso" in name or "ElasticNet" in name:
        options |= {"tol": 1e-14, "max_iter": 10**5}
    return getattr(linear_model, name)(**options)


@pytest.mark.parametrize("name", NAMES + CV_NAMES)
def test_same_signatures_and_attributes(name):
    kind, theirs = getattr(ours, name), getattr(linear_model, name)
    assert parameters(kind) == parameters(theirs)
    assert parameters(kind.fit) == parameters(theirs.fit)
    if hasattr(theirs, "path"):
        assert parameters(kind.path) == parameters(theirs.path)
    model = pickle.loads(pickle.dumps(clone(kind()).fit(X, Y[:, 0])))
    assert type(model) is kind
    for attribute, value in vars(theirs().fit(X, Y[:, 0])).items():
        assert np.shape(getattr(model, attribute)) == np.shape(value), attribute
    close(model.model_.predict(X), model.predict(X))


def test_only_alpha_is_positional():
    with pytest.raises(TypeError):
        ours.ElasticNet(1, 0.9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"fit_intercept": "False"}) for name in NAMES + CV_NAMES),
        ("LinearRegression", {"positive": 1}),
        ("Ridge", {"alpha": -1}),
        ("Ridge", {"alpha": [1, 2, 3]}),
        ("Ridge", {"solver": "qr"}),
        ("Ridge", {"solver": "lbfgs"}),
        ("Ridge", {"solver": "svd", "positive": True}),
        ("Lasso", {"alpha": [1]}),
        ("Lasso", {"tol": -1}),
        ("Lasso", {"precompute": np.eye(5), "fit_intercept": False}),
        ("ElasticNet", {"l1_ratio": 2}),
        ("RidgeCV", {"alphas": [1, 0]}),
        ("RidgeCV", {"cv": 3, "alpha_per_target": True}),
        ("RidgeCV", {"cv": 3, "store_cv_results": True}),
        ("LassoCV", {"alphas": [1, -1]}),
        ("LassoCV", {"cv": 1}),
        ("ElasticNetCV", {"l1_ratio": 0}),
    ],
)
def test_same_refusals(name, options):
    for home in (linear_model, ours):
        with pytest.raises(ValueError):
            getattr(home, name)(**options).fit(X, Y[:, 0])


def test_further_refusals():
    with pytest.raises(ValueError, match="l1_ratio"):
        ours.ElasticNetCV(l1_ratio=[0.5, 2]).fit(X, Y[:, 0])
    with pytest.raises(ValueError, match="fit_intercept"):
        ours.GradientDescentRegressor(fit_intercept="False").fit(X, Y[:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("solver", ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}, {"tol": 1e-2}])
def test_ridge_names_the_same_solver(solver, form, options):
    def outcome(home):
        try:
            return home.Ridge(solver=solver, random_state=0, **options).fit(form(X), Y).solver_
        except (TypeError, ValueError):
            return "refused"

    assert outcome(ours) == outcome(linear_model)


@pytest.mark.parametrize("name", NAMES + CV_NAMES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_same_types(name, dtype, form):
    matrix = form(X.astype(dtype))
    model, theirs = (getattr(home, name)().fit(matrix, Y[:, 0]) for home in (ours, linear_model))
    assert model.coef_.dtype == theirs.coef_.dtype == model.intercept_.dtype == model.predict(matrix).dtype
    close(model.coef_, converged(name).fit(X.astype(dtype).astype(float), Y[:, 0]).coef_, 1e-7)


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"l1_ratio": 0}, {"l1_ratio": 0, "positive": True}])
def test_each_target_has_a_gap_of_nearly_nothing(options):
    model = ours.ElasticNet(**options).fit(X, Y, check_input=False)
    close(model.dual_gap_, [0, 0], atol=1e-10)
    assert model.n_iter_ == [1, 1]


@pytest.mark.parametrize("name", NAMES + CV_NAMES)
def test_inside_other_estimators(name):
    y = Y[:, 0] + 40 * (np.arange(60) % 9 == 0)
    least_rows = None if name == "LinearRegression" else 12

    def results(estimator):
        ransac = linear_model.RANSACRegressor(estimator, min_samples=least_rows, max_trials=5, random_state=0)
        transformed = TransformedTargetRegressor(estimator, transformer=StandardScaler())
        return [
            ransac.fit(X, y, sample_weight=WEIGHTS).predict(X),
            transformed.fit(X, y).predict(X),
            SelectFromModel(estimator).fit(X, y).get_support(),
            RFE(estimator, n_features_to_select=2).fit(X, y).ranking_,
        ]

    for found, expected in zip(results(getattr(ours, name)()), results(converged(name))):
        close(found, expected, 1e-8, 1e-8)

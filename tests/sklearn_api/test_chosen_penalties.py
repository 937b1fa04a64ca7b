"""Paths and cross-validated penalties, against scikit-learn at a tight tolerance and against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from exact import cross_products, sweep
from helpers import close
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import fitline.sklearn as ours

TIGHT = {"tol": 1e-14, "max_iter": 10**6}
FORMS = [np.asarray, sparse.csr_array]
ALPHAS = [3.0, 0.01, 30.0, 0.3]
SPLITTERS = {
    "default": 5,
    "shuffled": KFold(4, shuffle=True, random_state=0),
    "repeated": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    "sampled": ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
    "in time": TimeSeriesSplit(3, gap=2),
    "with repeats": [([0, 0, 1, 2, 3, 3, 5, 8, 13, 21, -1], [4, 6, 6, 7]), (list(range(20)), list(range(15, 30)))],
    "masks": [(np.arange(60) % 3 != fold, np.arange(60) % 3 == fold) for fold in range(3)],
}


def regression(rows=60, columns=6, targets=()):
    rng = np.random.default_rng(rows + columns)
    X = (rng.normal(1, 1, (rows, columns)) + rng.normal(size=(rows, 1))) * (rng.random((rows, columns)) < 0.7)
    y = X[:, :3] @ rng.normal(size=(3, *targets)) + rng.normal(2, 1, (rows, *targets))
    return X, y, rng.uniform(0.2, 3, rows)


def same_attributes(model, theirs, rtol=1e-8, atol=1e-10):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and name not in ("n_iter_", "dual_gap_", "feature_names_in_"):
            assert np.shape(getattr(model, name)) == np.shape(expected), name
            close(getattr(model, name), expected, rtol, atol)


def exact_ridge(X, y, alpha):
    """The intercept and the slopes, as fractions."""
    matrix = cross_products([[1] * len(y), *X.T, y])
    for k in range(1, len(matrix) - 1):
        matrix[k][k] += Fraction(alpha)
    for k in range(len(matrix) - 1):
        sweep(matrix, k)
    return [row[-1] for row in matrix[:-1]]


def exact_error(coefficients, row, value):
    return float(Fraction(value) - sum(b * Fraction(x) for b, x in zip(coefficients, [1, *row])))


@pytest.mark.parametrize("shape", [(60, 6), (15, 25)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options", [{"alphas": 12}, {"alphas": 12, "eps": 0.1, "l1_ratio": 1, "positive": True}, {"alphas": ALPHAS}]
)
def test_path(shape, form, options):
    X, y, _ = regression(*shape)
    alphas, slopes, gaps = ours.ElasticNet.path(form(X), y, **options)
    expected = linear_model.enet_path(X, y, **options, **TIGHT)
    close(alphas, expected[0], 1e-13)
    close(slopes, expected[1], 1e-8, 1e-9)
    close(gaps, 0, atol=1e-10)
    assert not slopes[:, 0].any()


def test_path_options():
    X, y, _ = regression()
    alphas, slopes, _, steps = ours.LassoCV.path(X.astype(np.float32), y, return_n_iter=True, tol=1)
    assert (slopes.dtype, slopes.shape, len(steps)) == (np.float32, (6, 100), 100)
    close(alphas, linear_model.lasso_path(X.astype(np.float32).astype(float), y)[0])
    close(ours.enet_path(X, y, l1_ratio=0, alphas=[2])[1][:, 0], np.linalg.solve(X.T @ X + 120 * np.eye(6), X.T @ y))
    two = np.column_stack([y, y**2])
    close(ours.lasso_path(X, two, alphas=3)[1], linear_model.lasso_path(X, two, alphas=3)[1])
    with pytest.warns(FutureWarning, match="n_alphas"):
        assert len(ours.lasso_path(X, y, n_alphas=7)[0]) == 7
    for options in ({"alphas": 0}, {"alphas": 0.5}, {"alphas": [-1]}, {"eps": 0}, {"positive": "no"}, {"tl": 1}):
        with pytest.raises(ValueError):
            ours.enet_path(X, y, **options)


@pytest.mark.parametrize("shape", [(60, 6), (20, 24)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 10, "eps": 0.01}),
        ("LassoCV", {"alphas": 10, "positive": True}),
        ("ElasticNetCV", {"alphas": 10, "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": 10, "eps": 0.01, "l1_ratio": [0.1, 0.9, 1]}),
        ("ElasticNetCV", {"alphas": ALPHAS, "l1_ratio": [0, 0.5]}),
    ],
)
def test_elastic_net_cv(shape, form, weighted, name, options):
    X, y, weights = regression(*shape)
    weights = weights * (np.arange(len(y)) % 7 > 0) if weighted else None
    model = getattr(ours, name)(**options).fit(form(X), y, weights)
    same_attributes(model, getattr(linear_model, name)(**options, **TIGHT).fit(X, y, weights), 1e-6, 1e-7)


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("form", FORMS)
def test_any_splits(cv, form):
    X, y, weights = regression()
    model = ours.LassoCV(alphas=8, cv=cv).fit(form(X), y, weights)
    same_attributes(model, linear_model.LassoCV(alphas=8, cv=cv, **TIGHT).fit(X, y, weights))
    model = ours.RidgeCV(ALPHAS, cv=cv).fit(form(X), y, weights)
    same_attributes(model, linear_model.RidgeCV(ALPHAS, cv=cv).fit(X, y, weights))


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3), None])
@pytest.mark.parametrize("form", FORMS)
def test_rows_in_several_batches(cv, form):
    X, y, weights = regression(140_000, 5)
    weights[::5] = 0
    same_attributes(ours.RidgeCV(cv=cv).fit(form(X), y, weights), linear_model.RidgeCV(cv=cv).fit(X, y, weights))
    theirs = linear_model.LassoCV(alphas=5, cv=cv, **TIGHT).fit(X, y, weights)
    same_attributes(ours.LassoCV(alphas=5, cv=cv).fit(form(X), y, weights), theirs)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y, weights = regression()
    groups, tight = np.arange(60) % 7, TIGHT if name == "LassoCV" else {}
    with pytest.raises(ValueError, match="routing"):
        getattr(ours, name)(cv=GroupKFold(3)).fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        model, theirs = (
            getattr(home, name)(cv=GroupKFold(3), **tight).fit(X, y, weights, groups=groups)
            for home in (ours, linear_model)
        )
    same_attributes(model, theirs)


@pytest.mark.parametrize("shape", [(60, 6), (9, 8), (9, 20)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha_per_target": True}])
def test_leave_one_out(shape, targets, scoring, options):
    X, y, weights = regression(*shape, targets)
    options = options | {"alphas": np.geomspace(0.01, 100, 18), "scoring": scoring, "store_cv_results": True}
    if not targets:
        options.pop("alpha_per_target", None)
    for form, sample_weight in zip(FORMS, (None, weights)):
        theirs = linear_model.RidgeCV(**options).fit(X, y, sample_weight)
        same_attributes(ours.RidgeCV(**options).fit(form(X), y, sample_weight), theirs)


@pytest.mark.parametrize("shape", [(30, 4), (8, 12)])
def test_a_row_of_no_weight_is_predicted_by_the_fit(shape):
    X, y, weights = regression(*shape)
    weights[2] = 0
    model = ours.RidgeCV([2], scoring="r2", store_cv_results=True).fit(X, y, weights)
    close(model.cv_results_[2], linear_model.Ridge(2).fit(X, y, weights).predict(X[2:3]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scoring", [None, "neg_median_absolute_error", lambda model, X, y: -abs(model.predict(X) - y).max().max()]
)
def test_scorers_see_the_frame(scoring):
    X, y, weights = regression(targets=(2,))
    frame = pd.DataFrame(X, columns=list("abcdef"))
    options = {"alphas": [0, *ALPHAS], "cv": 3, "scoring": scoring}
    same_attributes(*(home.RidgeCV(**options).fit(frame, y, weights) for home in (ours, linear_model)))


@pytest.mark.filterwarnings("ignore")
def test_with_no_score_the_first_alpha_is_taken():
    X, y, _ = regression(8)
    for options in ({"cv": LeaveOneOut()}, {"cv": 2, "scoring": "neg_mean_squared_log_error"}):
        model, theirs = (home.RidgeCV(ALPHAS, **options).fit(X, -y - 9) for home in (ours, linear_model))
        assert model.alpha_ == theirs.alpha_
        assert np.isnan([model.best_score_, theirs.best_score_]).all()


@pytest.mark.parametrize("rows", [4, 25])
def test_leave_one_out_on_unscaled_columns(rows):
    X, y, _ = regression(rows, 5)
    X = X * [1e6, 1e-3, 1, 1e3, 0] + [1.7e9, 0, 1e6, 0, 1e12 / 3]
    alphas = [1e-6, 1, 1e6]
    model = ours.RidgeCV(alphas, store_cv_results=True).fit(X, y)
    expected = [
        [exact_error(exact_ridge(np.delete(X, row, 0), np.delete(y, row), alpha), X[row], y[row]) for alpha in alphas]
        for row in range(rows)
    ]
    close(model.cv_results_, np.square(expected), 1e-8)


@pytest.mark.parametrize(("form", "noise"), [(np.asarray, 1), (np.asarray, 1e-6), (sparse.csr_array, 1)])
def test_held_out_errors_on_unscaled_columns(form, noise):
    X, y, _ = regression(30, 3)
    y = X @ [1, 2, 3] + noise * y
    X = X * [1e5, 1e-2, 1] + [1.7e9, 0, 1e6]
    model = ours.ElasticNetCV(l1_ratio=0, alphas=[1e-3, 1e-13], cv=3).fit(form(X), y)
    for fold, (training, held_out) in enumerate(KFold(3).split(X)):
        for index, alpha in enumerate(model.alphas_):
            coefficients = exact_ridge(X[training], y[training], alpha * len(training))
            errors = [exact_error(coefficients, X[row], y[row]) for row in held_out]
            close(model.mse_path_[index, fold], np.mean(np.square(errors)), 1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_offsets_do_not_matter(form):
    X, y, _ = regression()
    X = np.round(X * 64) / 64
    theirs, model = linear_model.LassoCV(**TIGHT).fit(X, y), ours.LassoCV().fit(form(X + 2.0**20), y)
    close(model.mse_path_, theirs.mse_path_, 1e-8)
    close(model.coef_, theirs.coef_, 1e-8)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_nothing_varies(name):
    X, y, _ = regression()
    for matrix, target in ((np.ones_like(X), y), (X, np.ones_like(y))):
        model = getattr(ours, name)().fit(matrix, target)
        close([model.intercept_, *model.coef_], [target.mean(), *np.zeros(6)], atol=1e-14)


@pytest.mark.parametrize("cv", [None, 3, ShuffleSplit(2, random_state=0)])
@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_a_nan_is_refused(name, cv):
    X, y, weights = regression()
    X[7, 1], weights[7] = np.nan, 0
    with pytest.raises(ValueError, match="NaN, in x1"):
        getattr(ours, name)(cv=cv).fit(X, y, weights)

"""Penalised fits on the rows: held to scikit-learn, to exact arithmetic, and to the same fits from the moments."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit

import fitline
import fitline.sklearn
from fitline import ElasticNet, Lasso, Ridge
from fitline.estimators.penalised import Penalty
from fitline.rows import holding
from fitline.solvers import dual_newton, penalised_rows

PENALTIES = [Ridge(0.3), Lasso(0.05), ElasticNet(0.05, 0.3), Ridge(2, standardize=False), Lasso(0.1, standardize=False)]


def wide(rows=40, columns=520, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((rows, columns)) + 0.5 * generator.standard_normal((rows, 1))
    y = X[:, :4] @ [3, -2, 1, 1] + generator.standard_normal(rows) + 7
    return X * generator.uniform(0.5, 2, columns) + generator.standard_normal(columns), y


def table(rows=60):
    X, y = wide(rows)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, kind=np.array(list("abc"))[np.arange(rows) % 3])
    frame.loc[5, "x7"] = np.nan
    return frame.assign(w=1 + np.arange(rows) % 4, t=np.arange(rows) // 2, y=y + 3 * (frame.kind == "b"))


def estimates(model):
    return np.array(list(model.coef.values()))


def assert_same(found, expected, digits=9):
    found, expected = (estimates(each) if hasattr(each, "coef") else each for each in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=10.0**-digits * np.abs(expected).max())


@pytest.fixture
def on_moments(monkeypatch):
    def call(function, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(Penalty, "prefers_rows", lambda *_: False)
            return function(*arguments, **keywords)

    return call


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_the_rows_give_what_the_moments_do(penalty, intercept, on_moments):
    X, y = wide()
    X[:, 10], X[:, 11], X[3, 2] = 0.1, 0, np.nan
    options = {"penalty": penalty, "intercept": intercept, "weights": np.arange(40) % 3}
    found, expected = fitline.fit_arrays(X, y, **options), on_moments(fitline.fit_arrays, X, y, **options)
    assert not found._estimate.has_all_moments and expected._estimate.has_all_moments
    assert_same(found, expected)
    assert (found.n, found.r_squared) == (expected.n, pytest.approx(expected.r_squared, rel=1e-10))


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("positive", [False, True])
def test_a_lasso_is_scikit_learns(l1_ratio, positive):
    X, y = wide()
    options = {"alpha": 0.1, "l1_ratio": l1_ratio, "positive": positive}
    found = fitline.sklearn.ElasticNet(**options).fit(X, y)
    expected = linear_model.ElasticNet(**options, tol=1e-14, max_iter=10**6).fit(X, y)
    assert_same(found.coef_, expected.coef_)
    assert found.dual_gap_ <= 1e-12 * y.var()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("alpha", "l1_ratio", "positive"), [(1, 0.5, True), (0.1, 0.6, False), (0.02, 0.1, True), (1e-4, 0.5, False)]
)
def test_newtons_method_finds_what_the_active_set_does(alpha, l1_ratio, positive, intercept, monkeypatch):
    X, y = wide()
    X[:, 10], X[:, 20] = 0.1, X[:, 0]
    net = fitline.sklearn.ElasticNet(alpha, l1_ratio=l1_ratio, positive=positive, fit_intercept=intercept)
    with monkeypatch.context() as patch:
        patch.setattr(penalised_rows.RowsCost, "_by_working_set", lambda *_, **__: [])
        patch.setattr(penalised_rows.RowsCost, "path", None)  # so that it cannot fall back
        found = net.fit(X, y, sample_weight=np.arange(40) % 4).coef_
    monkeypatch.setattr(dual_newton, "_MOST_STEPS", 0)
    expected = net.fit(X, y, sample_weight=np.arange(40) % 4).coef_
    assert_same(found, expected, digits=8)
    assert np.array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("seed", range(8))
def test_the_duality_gap_is_reached_with_ties_and_dependent_columns(seed):
    generator = np.random.default_rng(seed)
    X = generator.integers(0, 2, (12 + 6 * seed, 600)).astype(float)
    X[:, 300:400], X[:, 400:450], X[-1] = X[:, :100], X[:, :50] - X[:, 50:100], X[0]
    y, alpha = X[:, :3].sum(axis=1) + generator.integers(0, 3, len(X)), 10.0 ** -(1 + seed % 6)
    slopes = fitline.sklearn.Lasso(alpha).fit(X, y).coef_
    X, y = X - X.mean(axis=0), y - y.mean()
    residuals = y - X @ slopes
    dual = residuals * min(1, alpha / np.abs(residuals @ X / len(y)).max())
    gap = (residuals @ residuals / 2 - dual @ y + dual @ dual / 2) / len(y) + alpha * np.abs(slopes).sum()
    assert gap <= 1e-12 * y.var()


@pytest.mark.parametrize(("unit", "alpha"), [(1, 1e-9), (1e5, 1), (1e10, 1)])
def test_ridge_keeps_its_digits_whatever_the_units(unit, alpha, on_moments):
    X, y = wide()
    X[:, :2] *= unit
    X[:, 5] += 1e9
    penalty = Ridge(alpha, standardize=False)
    found, expected = fitline.fit_arrays(X, y, penalty=penalty), on_moments(fitline.fit_arrays, X, y, penalty=penalty)
    assert_same(estimates(found)[1:] * X.std(axis=0), estimates(expected)[1:] * X.std(axis=0), digits=10)
    assert_same(found.predict(X), expected.predict(X), digits=10)
    assert len(pickle.dumps(found._estimate)) < 200 * X.shape[1]  # the moments would take 4,000 a column


@pytest.mark.parametrize("options", [{}, {"time": "t"}, {"weights": "w", "where": "t > 2"}, {"frequencies": "w"}])
@pytest.mark.parametrize("penalty", [Ridge(), Lasso(), ElasticNet()], ids=repr)
def test_alpha_is_chosen_as_from_the_moments(penalty, options, on_moments):
    found = fitline.fit("y ~ kind + .", table(), penalty=penalty, **options)
    expected = on_moments(fitline.fit, "y ~ kind + .", table(), penalty=penalty, **options)
    for name in ("alpha", "rmse", "rmse_error", "Intercept", "kind[T.b]", "x0"):
        assert_same(found.path[name], expected.path[name], digits=7)
    assert_same(found, expected)
    assert [note.split("duality")[0] for note in found.notes] == [note.split("duality")[0] for note in expected.notes]


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_a_grid_that_stops_early_chooses_the_same_alpha(noise, on_moments):
    X, y = wide(700, 501)
    y = X[:, :4].sum(axis=1) + noise * np.random.default_rng(1).standard_normal(700)
    X[:, 9] = np.arange(700) == 3  # constant in one fold's training rows
    found, expected = fitline.fit_arrays(X, y, penalty=Lasso()), on_moments(fitline.fit_arrays, X, y, penalty=Lasso())
    assert found.alpha == pytest.approx(expected.alpha, rel=1e-12)
    assert_same(found.path["rmse"], expected.path["rmse"][: len(found.path)], digits=8)


@pytest.mark.parametrize("most_rows", [10, 4096], ids=["iterated", "factorised"])
@pytest.mark.parametrize("penalty", [*PENALTIES, Ridge(), Lasso()], ids=repr)
def test_sparse_rows_give_the_same(penalty, most_rows, monkeypatch):
    X, y = wide()
    X[:, 4:] *= np.random.default_rng(2).random((40, 516)) < 0.2
    X[:, 1] += 1e7
    expected = fitline.fit_arrays(X, y, penalty=penalty, weights=1 + np.arange(40))
    monkeypatch.setattr(holding, "_MOST_EXPANDED", 0)
    monkeypatch.setattr(penalised_rows, "_MOST_WORKING", most_rows)
    monkeypatch.setattr(Penalty, "_fit_at", None)  # so that it cannot fall back on the moments
    found = fitline.fit_arrays(sparse.csr_array(X), y, penalty=penalty, weights=1 + np.arange(40))
    assert_same(estimates(found)[1:], estimates(expected)[1:], digits=8)
    assert_same(found.predict(sparse.csr_array(X)), expected.predict(X), digits=8)


def test_a_working_set_that_grows_too_large_is_iterated_on(monkeypatch):
    X, y = wide()
    expected = fitline.fit_arrays(X, y, penalty=ElasticNet(0.5, 0.05))
    monkeypatch.setattr(penalised_rows, "_MOST_WORKING", 40)
    monkeypatch.setattr(Penalty, "_fit_at", None)
    assert_same(fitline.fit_arrays(X, y, penalty=ElasticNet(0.5, 0.05)), expected, digits=6)


@pytest.mark.parametrize("penalty", [Ridge(1), Lasso()], ids=repr)
def test_a_wide_model_from_a_file_is_saved_small_and_plots(penalty, tmp_path):
    frame = table()
    frame.to_csv(tmp_path / "wide.csv", index=False)
    model = fitline.fit("y ~ .", tmp_path / "wide.csv", penalty=penalty)
    assert_same(model, fitline.fit("y ~ .", frame, penalty=penalty))
    model.save(tmp_path / "model.json")
    loaded = fitline.load(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 1500 * len(model.coef)  # the moments would take 5,600 a column
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert str(loaded) == str(model)
    assert loaded.plot(frame).to_dict()
    with pytest.raises(fitline.OptionError, match="so this model cannot be updated"):
        loaded.update(frame)


def test_a_long_file_of_many_columns_keeps_its_moments(tmp_path):
    X, y = wide(600, 501)
    pd.DataFrame(X.round(2)).add_prefix("x").assign(y=y).to_csv(tmp_path / "long.csv", index=False)
    model = fitline.fit("y ~ .", tmp_path / "long.csv", penalty=Ridge(1))
    assert_same(model, fitline.fit_arrays(X.round(2), y, penalty=Ridge(1)))
    assert model.update(tmp_path / "long.csv").n == 1200


@pytest.mark.parametrize("shape", [(60, 900), (620, 510)])
def test_the_bits_do_not_depend_on_the_threads(shape, monkeypatch):
    X, y = wide(*shape)
    shared = fitline.fit_arrays(X, y, penalty=Lasso())
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = fitline.fit_arrays(X, y, penalty=Lasso())
    np.testing.assert_array_equal(alone.path["rmse"], shared.path["rmse"])
    assert alone.coef == shared.coef


def test_a_model_of_few_columns_still_updates_however_few_its_rows():
    X, y = wide(columns=500)
    updated = fitline.fit_arrays(X[:20], y[:20], penalty=Lasso(0.1)).update(X[20:], y[20:])
    assert_same(updated, fitline.fit_arrays(X, y, penalty=Lasso(0.1)))


def test_cross_validation_and_several_responses_use_the_rows(on_moments):
    frame = table().assign(z=lambda rows: rows.x1.where(rows.t != 9), v=lambda rows: rows.x2**2)
    found = fitline.cross_validate("y ~ . - z", frame, 3, penalty=Ridge(1))
    assert found.rmse == pytest.approx(on_moments(fitline.cross_validate, "y ~ . - z", frame, 3, penalty=Ridge(1)).rmse)
    for formula, others in (("y + z ~ . - v", "y + z + v"), ("y + v ~ . - z", "y + z + v")):
        for name, model in fitline.fit_responses(formula, frame, penalty=Ridge(1)).items():
            alone = frame.drop(columns=[each for each in others.split(" + ") if each != name])
            assert_same(model, fitline.fit(f"{name} ~ .", alone, penalty=Ridge(1)))


def test_there_may_be_over_ten_thousand_columns_or_levels():
    X, y = wide(20, 12_000)
    assert_same(fitline.sklearn.Ridge().fit(X, y).coef_, linear_model.Ridge().fit(X, y).coef_)
    levels = np.arange(24_000) % 12_000
    rows = {"g": [f"g{level:05}" for level in levels], "y": np.sin(levels) + np.cos(np.arange(24_000))}
    model = fitline.fit("y ~ 0 + g", rows, penalty=Ridge(1 / 24_000, standardize=False))
    assert_same(estimates(model), np.bincount(levels, rows["y"]) / 3)
    with pytest.raises(fitline.DataError, match="Absorb its effects"):
        fitline.fit("y ~ g", rows)
    with pytest.raises(fitline.OptionError, match="alpha cannot be 0"):
        fitline.fit_arrays(X, y, penalty=Lasso(0))


@pytest.mark.parametrize(("value", "message"), [(np.inf, "x3 is inf"), (1e200, "largest value of x3")])
def test_a_bad_value_is_named(value, message):
    X, y = wide()
    X[2, 3] = value
    with pytest.raises(fitline.DataError, match=message):
        fitline.fit_arrays(X, y, penalty=Lasso(0.1))


@pytest.mark.parametrize("penalty", [Ridge(1), Lasso(1), Ridge(), Lasso()], ids=repr)
def test_a_constant_response_or_constant_columns_give_the_mean(penalty):
    X, y = wide()
    assert_same(fitline.fit_arrays(X, 0 * y + 3, penalty=penalty).predict(X), np.full(40, 3.0))
    assert_same(fitline.fit_arrays(0 * X + 2, y, penalty=penalty).predict(X), np.full(40, y.mean()))


@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("intercept", [True, False])
def test_scikit_learns_choices_of_alpha(cv, intercept):
    (X, y), weights = wide(), np.arange(40) % 4
    options = {"cv": cv, "fit_intercept": intercept, "alphas": 6, "eps": 0.03, "l1_ratio": [0.5, 1]}
    found = fitline.sklearn.ElasticNetCV(**options).fit(X, y, weights)
    expected = linear_model.ElasticNetCV(**options, tol=1e-13, max_iter=10**6).fit(X, y, weights)
    assert_same(found.mse_path_, expected.mse_path_, digits=8)
    assert_same(found.coef_, expected.coef_, digits=8)
    for its_cv in (cv, None):
        options = {"cv": its_cv, "fit_intercept": intercept, "alphas": [1, 300, 1e4]}
        targets = np.column_stack([y, X[:, 0]])
        found, expected = (
            each.RidgeCV(**options).fit(X, targets, 1 + weights) for each in (fitline.sklearn, linear_model)
        )
        assert found.best_score_ == pytest.approx(expected.best_score_, rel=1e-9)
        assert_same(found.coef_, expected.coef_)


@pytest.mark.parametrize("cv", [3, [(np.arange(900) % 600, np.arange(600, 700))]], ids=["folds", "repeated rows"])
def test_scikit_learns_choice_with_a_few_more_rows_than_columns(cv):
    (X, y), options = wide(700, 501), {"cv": cv, "alphas": 4, "eps": 0.01}
    found = fitline.sklearn.LassoCV(**options).fit(X, y)
    expected = linear_model.LassoCV(**options, tol=1e-13, max_iter=10**6).fit(X, y)
    assert_same(found.mse_path_, expected.mse_path_, digits=8)
    assert_same(found.coef_, expected.coef_, digits=8)


def test_scikit_learns_path():
    X, y = wide()
    found = fitline.sklearn.lasso_path(X, y, alphas=5, eps=0.01)
    assert_same(found[1], linear_model.lasso_path(X, y, alphas=5, eps=0.01, tol=1e-14, max_iter=10**6)[1], digits=8)


@pytest.mark.parametrize("columns", [8, 520])
@pytest.mark.parametrize("penalty", [Ridge(0.1), Lasso(0.05), Ridge(), Lasso()], ids=repr)
def test_integers_keep_every_digit(penalty, columns):
    X, y = wide(columns=columns)
    X = np.rint(5 * X).astype(np.int64)
    X[:, 6] = 3
    expected = estimates(fitline.fit_arrays(X * 1.0, y, penalty=penalty))[1:]
    assert_same(estimates(fitline.fit_arrays(X + 2**60, y, penalty=penalty))[1:], expected)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, x0=X[:, 0] + 2**60, x5=X[:, 5] * 1.0)
    assert_same(estimates(fitline.fit("y ~ .", frame, penalty=penalty))[1:], expected)


@pytest.mark.parametrize("columns", [20, 200])
@pytest.mark.parametrize("penalty", [Ridge(0.1), Lasso(0.05), Ridge(), Lasso()], ids=repr)
def test_a_sparse_column_may_have_a_mean_that_dwarfs_its_spread(penalty, columns):
    X, y = wide(500, columns)
    X[:, 1], X[:, 2] = X[:, 1] + 1e9, 1e-3 * X[:, 2] + 1e7
    found, expected = (fitline.fit_arrays(each, y, penalty=penalty) for each in (sparse.csr_array(X), X))
    assert found.alpha == pytest.approx(expected.alpha, rel=1e-9)
    assert_same(estimates(found)[1:] * X.std(axis=0), estimates(expected)[1:] * X.std(axis=0))


@pytest.mark.parametrize("penalty", [Ridge(), Lasso()], ids=repr)
def test_a_path_of_many_columns_scores_what_refits_would(penalty):
    X, y = wide(400, 150)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    path = fitline.fit("y ~ .", frame, penalty=penalty).path
    for index in (20, 99):
        at_alpha = type(penalty)(float(path["alpha"][index]))
        assert path["rmse"][index] == pytest.approx(fitline.cross_validate("y ~ .", frame, penalty=at_alpha).rmse, 1e-9)


def test_a_grid_that_is_taken_up_again_gives_the_whole_path(on_moments):
    X, _ = wide(700, 501)
    generator = np.random.default_rng(1)
    y = X @ generator.standard_normal(501) + 0.01 * generator.standard_normal(700)
    found, expected = fitline.fit_arrays(X, y, penalty=Lasso()), on_moments(fitline.fit_arrays, X, y, penalty=Lasso())
    np.testing.assert_allclose(found.path["rmse"], expected.path["rmse"], rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("first_weight", [0, 1, 1e8])
def test_leave_one_out_on_the_rows_is_refitting(first_weight, intercept):
    (X, y), weights = wide(9), np.append(first_weight, 1 + np.arange(8) % 3)
    options = {"fit_intercept": intercept, "scoring": "neg_mean_squared_error", "store_cv_results": True}
    found = fitline.sklearn.RidgeCV([3.0], **options).fit(X, y, weights)
    peer = linear_model.Ridge(3.0, fit_intercept=intercept, solver="svd")
    expected = [peer.fit(X, y, weights * (np.arange(9) != row)).predict(X[[row]]) for row in range(9)]
    assert_same(found.cv_results_, np.array(expected))
    assert_same(found.coef_, peer.fit(X, y, weights).coef_)


@pytest.mark.parametrize("shape", [(10, 30), (30, 90), (40, 120), (60, 700)])
@pytest.mark.parametrize("unit", [1e8, 1e11, 1e15])
def test_a_penalty_lost_in_rounding_still_picks_the_exact_fit_of_least_size(shape, unit):
    rng = np.random.default_rng(shape[0])
    X = rng.normal(size=shape)
    y = X[:, :10] @ rng.normal(size=10) + rng.normal(size=len(X))
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    parts = linprog(np.ones(2 * shape[1]), A_eq=np.hstack([Z, -Z])[1:], b_eq=(y - y.mean())[1:]).x
    model = fitline.fit_arrays(X, unit * y, penalty=fitline.Lasso(1))
    np.testing.assert_allclose(model.estimates[1:] * X.std(axis=0) / unit, np.subtract(*np.split(parts, 2)), atol=1e-5)

"""Cross-validation against real refits, and penalties against scikit-learn."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from conftest import HOUSES, close, close_with_gaps, panel
from sklearn import linear_model

import fitline
from fitline import ElasticNet, Lasso, Ridge


def refitted(formula, frame, folds, **options):
    errors = np.full(len(frame), np.nan)
    for fold in np.unique(folds):
        errors[folds == fold] = fitline.fit(formula, frame[folds != fold], **options).residuals(
            frame[folds == fold], unseen="missing"
        )
    return errors


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ poly(z, 3)*h", {"weights": "w"}),
        ("y ~ x + rare", {}),
        ("y ~ 0 + center(z)", {}),
        ("y ~ center(z):x", {}),
        ("y ~ x + near + I(x - near)", {}),
        ("y ~ x + z + g", {"penalty": Lasso(0.1)}),
        ("y ~ x + rare", {"penalty": Ridge(0.5)}),
        ("y ~ x", {"frequencies": "f"}),
    ],
)
@pytest.mark.parametrize("folds", ["f", "loo"])
def test_equal_to_refits(formula, options, folds):
    frame = panel(60).assign(
        near=lambda frame: frame.x + 1e-7 * frame.z, rare=lambda frame: frame.h.where(frame.index != 9, "a")
    )
    frame.loc[3, "y"] = np.nan
    errors = refitted(formula, frame, frame.f.to_numpy() if folds == "f" else np.arange(60), **options)
    scored = ~np.isnan(errors)
    weights = (frame.w if "weights" in options else frame.f if "frequencies" in options else np.ones(60))[scored]
    found, squared = (
        fitline.cross_validate(formula, frame, folds, **options),
        np.average(errors[scored] ** 2, weights=weights),
    )
    close(
        [found.rmse**2, found.r_squared], [squared, 1 - squared / np.cov(frame.y[scored], aweights=weights, bias=True)]
    )
    assert found.unscored == ("rare" in formula) and ("could not be scored" in str(found)) == ("rare" in formula)


def test_a_seed_gives_the_same_even_folds_from_any_source(tmp_path):
    frame = panel(150_003)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    first, second, other = (
        fitline.cross_validate("y ~ x + g", data, 7, seed)
        for data, seed in ((frame, 3), (tmp_path / "rows.csv", 3), (frame, 4))
    )
    close(first.folds["rmse"], second.folds["rmse"])
    assert np.ptp(first.folds["n"]) <= 1 and not np.allclose(first.folds["rmse"], other.folds["rmse"])


def test_compare(frame):
    frame.loc[::9, "z"] = np.nan
    table, used = fitline.compare(["y ~ x", "y ~ poly(x, 2) + z", "y ~ g + h"], frame, "f"), frame.dropna()
    small, large = smf.ols("y ~ x", used).fit(), smf.ols("y ~ x + I(x**2) + z", used).fit()
    close([table[name][1] for name in ("f", "p", "df")], large.compare_f_test(small))
    close(table["rmse"][0], fitline.cross_validate("y ~ x", used, "f").rmse)
    close_with_gaps(table["against"], [None, 1, None])
    assert table["rank"].tolist() == [2, 1, 3] and set(table["n"]) == {len(used)}
    lonely = fitline.compare(["y ~ x", "y ~ x + g"], frame.assign(g=frame.g.where(frame.index != 1, "alone")), "loo")
    errors = refitted("y ~ x", frame, np.arange(len(frame)))
    close(lonely["rmse"][0] ** 2, np.mean(np.delete(errors, 1) ** 2))
    assert sorted(lonely["rank"]) == [1, 2]
    scales = fitline.compare(["z ~ x", "log(z) ~ x + w"], frame)
    assert np.isnan(scales["rank"]).all() and np.isnan(scales["f"]).all() and "log(z)" in scales["note"][1]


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
    assert (np.abs(pull) <= alpha * l1_ratio + 1e-10).all() and model.std_errors is None and model.aic is None


@pytest.mark.parametrize("kind", [Ridge, Lasso, ElasticNet])
@pytest.mark.parametrize("shape", [(200, 12), (30, 60)])
def test_alpha_is_chosen_by_held_out_error(kind, shape):
    X, y, _ = regression(*shape)
    model, data = fitline.fit_arrays(X, y, penalty=kind()), {f"x{i}": column for i, column in enumerate(X.T)} | {"y": y}
    best = np.argmin(model.path["rmse"])
    assert model.alpha == model.path["alpha"][best]
    close(model.path["rmse"][best], fitline.cross_validate("y ~ .", data, penalty=kind(model.alpha)).rmse, 1e-3)
    close(model.estimates, fitline.fit_arrays(X, y, penalty=kind(model.alpha)).estimates)


def test_the_path_reaches_columns_of_small_spread():
    formula = "price ~ lot + rooms + baths + garage"
    for penalty in (Lasso(standardize=False), ElasticNet(None, 1e-4)):
        assert fitline.fit(formula, HOUSES, penalty=penalty).r_squared > 0.97 * fitline.fit(formula, HOUSES).r_squared


def test_a_penalised_fit_that_is_nearly_exact(frame):
    frame, options = frame.assign(y=1e3 * frame.x + 1e-4 * frame.z), {"penalty": Ridge(1e-12)}
    errors = refitted("y ~ x", frame, frame.f.to_numpy(), **options)
    close(fitline.cross_validate("y ~ x", frame, "f", **options).rmse ** 2, np.mean(errors**2), 1e-7)


def test_constant_columns_and_too_few_rows():
    X, y, _ = regression(10, 30)
    X[:, 2] = 0.1
    assert all(fitline.fit_arrays(X, y, penalty=kind(0.1)).coef["x2"] == 0 for kind in (Ridge, Lasso))
    assert "Ridge()" in fitline.fit_arrays(X, y).notes[0]
    with pytest.raises(fitline.DataError, match="more columns"):
        fitline.fit_arrays(*regression(10, 900)[:2])

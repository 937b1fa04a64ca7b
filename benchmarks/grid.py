"""Every public call over the grid's pandas frames, beside the fastest peers that do its job.

A call is a function from the data to fitline's job and the peers'. A peer makes its matrix from the same frame, and
drops the incomplete rows, within its time. "NumPy" is the bare algebra, written out.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fereg
import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from grid_data import SHAPES, Data
from harness import Case
from peers import HAS_R, R, normal_equations, statsmodels_checks
from sklearn import linear_model, metrics
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import SplineTransformer, StandardScaler
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats.multitest import multipletests

import fitline
import fitline.sklearn

FOLDER = tempfile.TemporaryDirectory()
PATH = Path(FOLDER.name, "file")


class Call(NamedTuple):
    name: str
    jobs: Callable
    suits: Callable
    tolerance: float | None


CALLS = []


def call(name, suits, tolerance=1e-6):
    """Enter the function as a call, to be timed on the data that it `suits`."""
    return lambda jobs: CALLS.append(Call(name, jobs, suits, tolerance))


def grid():
    for shape in SHAPES:
        data = Data(*shape)
        for name, jobs, suits, tolerance in CALLS:
            if suits(data):
                yield Case(f"{name}, {data.name}", *jobs(data), tolerance, brief=True)


# Which data suit a call. The bounds keep each peer to seconds.


def always(data):
    return True


def tall(data):
    return data.rows > data.columns


def moderate(data):
    return data.rows * data.columns <= 4e7


def tall_and_moderate(data):
    return tall(data) and data.columns <= 1000


def narrow(data):
    return tall(data) and data.columns <= 300


def with_levels(data):
    return tall(data) and data.levels > 0


def numbers_only(data):
    return data.levels == 0 and data.rows >= 100 * data.columns


# Fitting


def slopes(model):
    return model.estimates[1:] + 0 * model.std_errors[1:]


@call("fit", tall)
def _(data):
    return lambda: slopes(data.fit()), {"NumPy": lambda: normal_equations(*data.complete())}


@call("where", tall_and_moderate)
def _(data):
    def numpy():
        X, y, w = data.complete("w")
        return normal_equations(X[w < 1.9], y[w < 1.9])

    return lambda: slopes(data.fit(where="w < 1.9")), {"NumPy": numpy}


@call("weights", tall_and_moderate)
def _(data):
    return lambda: slopes(data.fit(weights="w")), {"NumPy": lambda: normal_equations(*data.complete("w"))}


@call("fill_missing", lambda data: tall_and_moderate(data) and data.missing, None)
def _(data):
    def theirs():
        return normal_equations(SimpleImputer(add_indicator=True).fit_transform(data.matrix()), data.y)

    return lambda: slopes(data.fit(fill_missing=True)), {"SimpleImputer + NumPy": theirs}


@call("a spline", tall_and_moderate, None)
def _(data):
    def theirs():
        X, y = data.complete()
        basis = SplineTransformer(4, knots="quantile", include_bias=False).fit_transform(X[:, :1])
        return normal_equations(np.hstack([basis, X[:, 1:]]), y)

    formula = data.formula.replace("x0", "bs(x0, df=5)")
    return lambda: slopes(fitline.fit(formula, data.frame)), {"SplineTransformer + NumPy": theirs}


@call("a lag", tall_and_moderate)
def _(data):
    def theirs():
        X = np.column_stack([data.frame.x0.shift(), data.matrix()])
        keep = ~np.isnan(X @ np.ones(X.shape[1]))
        return normal_equations(X[keep], data.y[keep])

    formula = data.formula.replace("~", "~ lag(x0) +")
    return lambda: slopes(fitline.fit(formula, data.frame)), {"pandas + NumPy": theirs}


@call("absorbed effects", narrow)
def _(data):
    formula = f"y ~ {' + '.join(data.names)} | firm" + " + g" * bool(data.levels)
    peers = {"fereg": lambda: fereg.feols(formula, data=data.frame, vcov="iid").coef()["x0"]}
    return lambda: fitline.fit(formula, data.frame).coef["x0"], peers


@call("an instrument", lambda data: narrow(data) and data.width > 1)
def _(data):
    formula = data.formula.replace("x0 + ", "") + " | x0 ~ z"
    peers = {"fereg": lambda: fereg.feols(formula, data=data.frame, vcov="iid").coef()["x0"]}
    return lambda: fitline.fit(formula, data.frame).coef["x0"], peers


@call("fit_responses", tall_and_moderate)
def _(data):
    def numpy():
        X, y, second = data.complete("y2")
        X = X - X.mean(axis=0)
        return np.linalg.solve(X.T @ X, X.T @ np.column_stack([y, second]))[:, 1]

    formula = data.formula.replace("y ~", "y + y2 ~")
    return lambda: slopes(fitline.fit_responses(formula, data.frame)["y2"]), {"NumPy": numpy}


@call("update", tall_and_moderate)
def _(data):
    """The peer fits only the new rows, which here are the old ones again."""
    return lambda: slopes(data.model.update(data.frame)), {"NumPy": lambda: normal_equations(*data.complete())}


@call("fit_groups", numbers_only)
def _(data):
    def theirs():
        fit = pds.lin_reg(*data.names, target="y", add_bias=True, singular_x_tol=0).alias("fit")
        frame = pl.from_pandas(data.frame[[*data.names, "y", "firm"]]).drop_nulls()
        return frame.group_by("firm").agg(fit).sort("firm")["fit"].explode()[:: data.width + 1]

    def ours():
        return fitline.fit_groups(data.formula, data.frame, "firm")["estimate"][1 :: data.width + 1]

    return ours, {"polars-ds": theirs}


@call("fit_rolling", lambda data: numbers_only(data) and data.width < 100, None)
def _(data):
    def theirs():
        options = {"window_size": 250, "add_bias": True, "null_policy": "skip", "min_valid_rows": 125}
        frame = pl.from_pandas(data.frame[[*data.names, "y"]])
        return frame.select(pds.rolling_lin_reg(*data.names, target="y", **options))

    peers, x, y = {"polars-ds": theirs}, data.frame.x0, data.frame.y
    if data.width == 1:
        peers["pandas"] = lambda: x.rolling(250, 125).cov(y) / x.rolling(250, 125).var()
    return lambda: fitline.fit_rolling(data.formula, data.frame, 250), peers


# Other ways of fitting


def on_complete(data, estimator):
    return lambda: estimator.fit(*data.complete()).coef_


def standardised(data, estimator):
    """As descent needs, with the slopes in the columns' own units."""

    def theirs():
        X, y = data.complete()
        scaler = StandardScaler(copy=not data.missing and not data.levels)
        return estimator.fit(scaler.fit_transform(X), y).coef_ / scaler.scale_

    return theirs


def penalised(data, penalty):
    return lambda: data.fit(penalty=penalty).estimates[1:]


@call("ridge", moderate, None)
def _(data):
    return penalised(data, fitline.Ridge(0.1)), {"scikit-learn": on_complete(data, linear_model.Ridge(0.1 * data.rows))}


@call("lasso", moderate, None)
def _(data):
    theirs = linear_model.Lasso(0.1, precompute=tall(data))
    return penalised(data, fitline.Lasso(0.1)), {"scikit-learn": on_complete(data, theirs)}


@call("elastic net", moderate, None)
def _(data):
    theirs = linear_model.ElasticNet(0.1, precompute=tall(data))
    return penalised(data, fitline.ElasticNet(0.1)), {"scikit-learn": on_complete(data, theirs)}


@call("ridge with alpha chosen", moderate, None)
def _(data):
    return penalised(data, fitline.Ridge()), {"RidgeCV": on_complete(data, linear_model.RidgeCV())}


@call("lasso with alpha chosen", lambda data: data.rows * data.columns <= 2e7, None)
def _(data):
    peers = {"LassoCV": on_complete(data, linear_model.LassoCV(cv=10, precompute=tall(data)))}
    if HAS_R and data.columns > 1:
        peers["cv.glmnet"] = in_r(data, "coef(cv.glmnet(X, y))[-1]")
    return penalised(data, fitline.Lasso()), peers


@call("fitline.sklearn.LinearRegression", tall_and_moderate)
def _(data):
    return on_complete(data, fitline.sklearn.LinearRegression()), {
        "scikit-learn": on_complete(data, linear_model.LinearRegression())
    }


@call("gradient descent", tall_and_moderate, 0.02)
def _(data):
    peers = {"SGDRegressor": standardised(data, linear_model.SGDRegressor(random_state=0))}
    return lambda: data.fit(solver=fitline.GradientDescent()).estimates[1:], peers


@call("stochastic descent, 5 epochs", tall_and_moderate, None)
def _(data):
    peers = {"SGDRegressor": standardised(data, linear_model.SGDRegressor(random_state=0, max_iter=5, tol=None))}
    return lambda: data.fit(solver=fitline.StochasticGradientDescent(steps=5)), peers


def in_r(data, code):
    """The peer's job. R is given the complete rows as a matrix, outside its time."""
    if not hasattr(data, "r"):
        X, y = data.complete()
        data.r = R("library(quantreg); library(MASS); library(robustbase); library(glmnet)", X=X, y=y)
    return lambda: data.r(code)


@call("median", lambda data: narrow(data) and HAS_R, 0.05)
def _(data):
    methods = ["fn"] if data.rows < 100 * data.columns or data.levels else ["pfn"]
    peers = {
        f"quantreg {method}": in_r(data, f"coef(summary(rq(y ~ X, method = '{method}'), se = 'ker'))[2, 1]")
        for method in methods
    }
    return lambda: slopes(data.fit(loss=fitline.Quantile(0.5)))[0], peers


@call("Huber", narrow, None)
def _(data):
    peers = {"scikit-learn, with no errors": on_complete(data, linear_model.HuberRegressor())}
    peers |= {"rlm": in_r(data, "coef(summary(rlm(y ~ X)))[-1, 1]")} if HAS_R and data.rows < 10**7 else {}
    return lambda: slopes(data.fit(loss=fitline.Huber())), peers


@call("MM", lambda data: narrow(data) and HAS_R and data.columns < 100 and data.rows < 10**7, 0.2)
def _(data):
    peers = {"lmrob": in_r(data, "coef(summary(lmrob(y ~ X)))[-1, 1]")}
    return lambda: slopes(data.fit(loss=fitline.MM())), peers


# Errors and tests, with the fit included


@call("HC1", tall_and_moderate)
def _(data):
    return lambda: data.fit(se="hc1").std_errors, {"statsmodels": lambda: data.statsmodels(cov_type="HC1").bse}


@call("HC3", tall_and_moderate)
def _(data):
    return lambda: data.fit(se="hc3").std_errors, {"statsmodels": lambda: data.statsmodels(cov_type="HC3").bse}


@call("clustered errors", tall_and_moderate)
def _(data):
    def theirs():
        X, y, firm = data.complete("firm")
        return sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": firm}).bse

    return lambda: data.fit(se=fitline.Cluster("firm")).std_errors, {"statsmodels": theirs}


@call("Newey-West", tall_and_moderate, 0.05)
def _(data):
    peers = {"statsmodels": lambda: data.statsmodels(cov_type="HAC", cov_kwds={"maxlags": 4}).bse}
    return lambda: data.fit(se=fitline.NeweyWest(4)).std_errors, peers


@call("summary", tall_and_moderate, None)
def _(data):
    return lambda: str(data.fit()), {"statsmodels": lambda: str(data.statsmodels().summary())}


@call("influence", tall_and_moderate)
def _(data):
    peers = {"statsmodels": lambda: data.statsmodels().get_influence().cooks_distance[0]}
    return lambda: data.fit().influence(data.frame)["cooks_distance"], peers


@call("check", tall_and_moderate, None)
def _(data):
    return lambda: data.fit().check(data.frame), {"statsmodels": lambda: statsmodels_checks(data.statsmodels())}


@call("anova", tall_and_moderate)
def _(data):
    def theirs():
        result = data.statsmodels()
        if data.levels:
            result.f_test(np.eye(data.columns + 1)[data.width + 1 :])
        return result.tvalues[1 : data.width + 1] ** 2

    return lambda: data.fit().anova()["f"][: data.width], {"statsmodels": theirs}


@call("vif", lambda data: tall_and_moderate(data) and data.columns > 1)
def _(data):
    def numpy():
        return np.linalg.inv(np.corrcoef(data.complete()[0].T)).diagonal()[: data.width]

    return lambda: data.fit().vif()["gvif"][: data.width], {"NumPy": numpy}


@call("cross_validate", tall_and_moderate, None)
def _(data):
    peers = {"scikit-learn": lambda: cross_val_score(linear_model.Ridge(0), *data.complete())}
    return lambda: fitline.cross_validate(data.formula, data.frame, 5), peers


@call("compare", tall_and_moderate, None)
def _(data):
    def theirs():
        X, y = data.complete()
        return [cross_val_score(linear_model.Ridge(0), part, y) for part in (X[:, :1], X)]

    return lambda: fitline.compare(["y ~ x0", data.formula], data.frame, 5), {"scikit-learn": theirs}


# Using a model that is fitted already


def by_numpy(data):
    return data.matrix() @ data.model.estimates[1:] + data.model.estimates[0]


@call("predict", always)
def _(data):
    return partial(data.model.predict, data.frame), {"NumPy": lambda: by_numpy(data)}


@call("residuals", always)
def _(data):
    return lambda: data.model.residuals(data.frame), {"NumPy": lambda: data.y - by_numpy(data)}


@call("score", always)
def _(data):
    def theirs():
        predicted = by_numpy(data)
        keep = ~np.isnan(predicted)
        measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
        return [measure(data.y[keep], predicted[keep]) for measure in measures][1]

    return lambda: data.model.score(data.frame).mae, {"NumPy + scikit-learn": theirs}


@call("intervals", tall_and_moderate)
def _(data):
    def theirs():
        return data.result.get_prediction(sm.add_constant(data.matrix())).conf_int(obs=True)[:, 0]

    return lambda: data.model.intervals(data.frame)["low"], {"statsmodels": theirs}


@call("write_predictions", moderate, None)
def _(data):
    path = PATH.with_suffix(".csv")
    peers = {"Polars": lambda: pl.from_pandas(data.frame).with_columns(prediction=by_numpy(data)).write_csv(path)}
    return lambda: data.model.write_predictions(data.frame, path), peers


@call("test", tall_and_moderate)
def _(data):
    return lambda: data.model.test("x0 = 1").statistic, {"statsmodels": lambda: data.result.f_test("x1 = 1").fvalue}


@call("estimate", tall_and_moderate)
def _(data):
    return lambda: data.model.estimate("2 * x0")["std_error"], {"statsmodels": lambda: data.result.t_test("2 * x1").sd}


@call("slopes", tall_and_moderate)
def _(data):
    """The slope of the square term at the mean, by hand."""
    model = fitline.fit(data.formula.replace("x0", "x0 + I(x0^2)"), data.frame)

    def numpy():
        gradient = np.array([1, 2 * data.complete()[0][:, 0].mean()])
        return np.sqrt(gradient @ model.covariance[1:3, 1:3] @ gradient)

    return lambda: model.slopes(data.frame, "x0")["std_error"], {"NumPy": numpy}


def level_rows(data):
    """The mean row of the model matrix, with the category set to each level."""
    means = np.append(1, data.complete()[0][:, : data.width].mean(axis=0))
    return np.hstack([np.tile(means, (data.levels, 1)), np.eye(data.levels)[:, 1:]])


@call("means", with_levels)
def _(data):
    peers = {"statsmodels": lambda: data.result.t_test(level_rows(data)).sd}
    return lambda: data.model.means(data.frame, "g")["std_error"], peers


@call("contrasts", lambda data: with_levels(data) and data.levels <= 100)
def _(data):
    def theirs():
        rows, (first, second) = level_rows(data), np.triu_indices(data.levels, 1)
        return np.sort(multipletests(data.result.t_test(rows[second] - rows[first]).pvalue, method="holm")[1])

    return lambda: np.sort(data.model.contrasts(data.frame, "g", adjust="holm")["p"]), {"statsmodels": theirs}


@call("tabulate", tall_and_moderate, None)
def _(data):
    peers = {"statsmodels": lambda: str(summary_col([data.result] * 3))}
    return lambda: str(fitline.tabulate([data.model] * 3)), peers


@call("save and load", tall_and_moderate, None)
def _(data):
    """The peer's file holds its rows too, as it does by default."""

    def theirs():
        data.result.save(PATH)
        return sm.load(PATH)

    return lambda: (data.model.save(PATH), fitline.load(PATH)), {"statsmodels": theirs}


@call("plot", tall_and_moderate, None)
def _(data):
    return lambda: data.model.plot(data.frame), {}


@call("report", tall_and_moderate, None)
def _(data):
    return lambda: data.model.report(data.frame, PATH), {}


@call("explain", tall_and_moderate, None)
def _(data):
    return lambda: str(fitline.explain(data.formula, data.frame)), {}

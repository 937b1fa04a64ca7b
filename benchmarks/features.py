"""Descent, inference, groups, windows and model selection."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401  (adds the least_squares namespace)
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import Case, count, named, regression
from peers import polars_fit, polars_report, statsmodels_checks
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats import outliers_influence

import fitline
import fitline.sklearn


def correlated(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1))
    y = X @ (rng.normal(size=columns) * (rng.random(columns) < 0.5)) + 3 * rng.normal(size=rows)
    return (X + rng.normal(size=columns)) * 10.0 ** rng.uniform(-2, 2, columns), y


def descent():
    X, y = correlated(500_000, 50)
    direct, theirs = (
        fitline.fit_arrays(X, y),
        make_pipeline(StandardScaler(), linear_model.SGDRegressor(random_state=0)),
    )

    def ours():
        return fitline.fit_arrays(X, y, solver=fitline.GradientDescent()).estimates

    def note():
        excess = np.mean((theirs.predict(X) - y) ** 2) / 2 / direct.cost() - 1
        return (
            f"fitline is within {np.abs(ours() / direct.estimates - 1).max():.0e}, "
            f"and the peer {excess:.1%} above the least cost"
        )

    yield Case(
        "gradient descent, 500k × 50", ours, {"StandardScaler + SGDRegressor": lambda: theirs.fit(X, y)}, None, note
    )
    rng = np.random.default_rng(0)
    wide = sparse.random_array((10**6, 10**5), density=2e-4, rng=rng, format="csr", data_sampler=rng.standard_normal)
    wide.indices, wide.indptr = wide.indices.astype("i4"), wide.indptr.astype("i4")
    target = wide @ rng.normal(size=10**5) + rng.normal(size=10**6)
    peer = linear_model.SGDRegressor(random_state=0, max_iter=20)  # left to stop by itself it takes a minute
    cost = np.mean((peer.fit(wide, target).predict(wide) - target) ** 2) / 2

    def stochastic(steps=None):
        return fitline.fit_arrays(wide, target, solver=fitline.StochasticGradientDescent(steps=steps))

    trace, peers = stochastic().trace, {"SGDRegressor, 20 epochs": lambda: peer.fit(wide, target)}
    epochs = int(np.argmax(trace["cost"] <= cost))
    yield Case(
        "stochastic descent, 1M × 100k, to the peer's cost",
        lambda: stochastic(epochs),
        peers,
        None,
        lambda: f"epochs needed: {epochs}",
    )
    yield Case(
        "stochastic descent, 1M × 100k, to convergence",
        stochastic,
        peers,
        None,
        lambda: f"cost {trace['cost'][-1]:.3f} against {cost:.3f}",
    )


def inference():
    for rows in (10**6, 1000):
        yield from _inference(rows, rows > 1000)


def _inference(rows, large):
    X, y = regression(rows, 5)
    columns, names, formula = named(
        X, y, firm=np.random.default_rng(1).integers(0, rows // 100 + 20, rows) % max(rows // 100, 30)
    )
    frame, pandas, constant, size = (
        pl.DataFrame(columns),
        pd.DataFrame(columns),
        sm.add_constant(X),
        f"{count(rows)} × 5",
    )

    def errors(se):
        return lambda: fitline.fit(formula, frame, se=se).std_errors[1:]

    def theirs(**options):
        return sm.OLS(y, constant).fit(**options)

    peers = {
        "polars-ds": lambda: polars_report(frame, names, std_err="hc3")["hc3_se"],
        "statsmodels": lambda: theirs(cov_type="HC3").bse[1:],
    }
    yield Case(f"HC3, {size}", errors("hc3"), peers)
    peers = {"pyfixest": lambda: pyfixest.feols(formula, pandas, vcov={"CRV1": "firm"}).se()[1:]}
    peers |= (
        {}
        if large
        else {"statsmodels": lambda: theirs(cov_type="cluster", cov_kwds={"groups": columns["firm"]}).bse[1:]}
    )
    yield Case(f"{max(rows // 100, 30):,} clusters, {size}", errors(fitline.Cluster("firm")), peers)
    peers = {"statsmodels": lambda: theirs(cov_type="HAC", cov_kwds={"maxlags": 4}).bse[1:]}
    yield Case(f"Newey-West, {size}", errors(fitline.NeweyWest(4)), peers)
    peers = {"statsmodels": lambda: theirs().get_influence().cooks_distance[0]}
    yield Case(
        f"influence, {size}",
        lambda: fitline.fit(formula, frame).influence(frame)["cooks_distance"],
        peers,
    )
    peers = {"statsmodels": lambda: theirs().get_prediction(constant).conf_int(obs=True)[:, 0]}
    yield Case(f"intervals, {size}", lambda: fitline.fit(formula, frame).intervals(frame)["low"], peers)

    yield Case(
        f"check, {size}",
        lambda: fitline.fit(formula, frame).check(frame).to_dict()["breusch_pagan"]["statistic"],
        {"statsmodels": lambda: statsmodels_checks(theirs())},
    )
    peers = {"statsmodels": lambda: sm.stats.anova_lm(smf.ols(formula, pandas).fit(), typ=2)["sum_sq"]}
    yield Case(f"anova, {size}", lambda: fitline.fit(formula, frame).anova()["sum_sq"], peers)
    peers = {
        "statsmodels": lambda: [outliers_influence.variance_inflation_factor(constant, index) for index in range(1, 6)]
    }
    yield Case(f"vif, {size}", lambda: fitline.fit(formula, frame).vif()["gvif"], peers)
    peers = {"statsmodels": lambda: theirs().f_test("x1 = x2").fvalue}
    yield Case(f"test, {size}", lambda: fitline.fit(formula, frame).test("x0 = x1").statistic, peers)
    yield Case(
        f"residuals, {size}", lambda: fitline.fit_arrays(X, y).residuals(X, y), {"statsmodels": lambda: theirs().resid}
    )
    yield Case(
        f"summary, {size}",
        lambda: str(fitline.fit(formula, frame)),
        {"statsmodels": lambda: str(theirs().summary())},
        None,
    )
    model, folder = fitline.fit(formula, frame), tempfile.TemporaryDirectory()
    path = Path(folder.name) / "file"
    yield Case(f"save and load, {size}", lambda: (model.save(path), fitline.load(path)), {}, None)
    yield Case(f"update, {size}", lambda: model.update(frame), {}, None)
    yield Case(f"explain, {size}", lambda: str(fitline.explain(formula, frame)), {}, None)
    yield Case(f"plot, {size}", lambda: model.plot(frame), {}, None)
    yield Case(
        f"report, {size}", lambda: model.report(frame, path), {}, None, lambda: f"{path.stat().st_size / 1e6:.1f} MB"
    )


def subsets():
    for rows in (10**6, 2000):
        yield from _subsets(rows, rows > 2000)


def _subsets(rows, large):
    rng, (X, y), size = np.random.default_rng(1), regression(rows, 5), f"{count(rows)} × 5"
    groups = 9000 if large else 20
    levels = np.array([f"{level:04}a" for level in range(900 if large else 20)])
    columns, names, formula = named(X, y, level=rng.choice(levels, rows), group=rng.integers(0, groups, rows))
    frame = pl.DataFrame(columns)
    pandas = frame.to_pandas().astype({"level": "category"})
    peers = {
        "glum": lambda: GeneralizedLinearRegressor(drop_first=True).fit(pandas[[*names, "level"]], y).coef_[:5],
        "pyfixest": lambda: pyfixest.feols(f"{formula} | level", pandas).coef(),
    }

    def with_levels():
        model = fitline.fit(f"{formula} + level", pandas)
        return model.estimates[1:6] + 0 * model.std_errors[1:6]

    yield Case(f"{size} and {len(levels):,} levels", with_levels, peers)

    if large:
        shares = 1 / np.arange(len(levels), 0, -1)
        pandas["level"] = pd.Categorical(rng.choice(levels, rows, p=shares / shares.sum()))
        yield Case(f"{size} and {len(levels):,} levels, unbalanced", with_levels, peers)

    def grouped(expression):
        return lambda: frame.group_by("group").agg(expression.alias("fit")).sort("group")["fit"]

    by_ds = grouped(pds.lin_reg(*names, target="y", add_bias=True))
    peers = {"polars-ds": lambda: by_ds().explode().to_numpy()[::6]}
    yield Case(
        f"{size} in {groups:,} groups",
        lambda: fitline.fit_groups(formula, frame, "group")["estimate"][1::6],
        peers,
    )
    yield Case(
        f"{size} in {groups:,} groups, HC3",
        lambda: fitline.fit_groups(formula, frame, "group", se="hc3")["std_error"][1::6],
        {"fitline with classical errors": lambda: fitline.fit_groups(formula, frame, "group")},
        None,
    )
    plain = {"fitline without that term": lambda: fitline.fit_groups(formula, frame, "group")}
    doubled = frame.with_columns(twice=2 * pl.col("x0"))
    yield Case(
        f"{size} in {groups:,} groups, with an aliased term",
        lambda: fitline.fit_groups(f"{formula} + twice", doubled, "group"),
        plain,
        None,
    )
    yield Case(
        f"{size}, window of 250, with an aliased term",
        lambda: fitline.fit_rolling(f"{formula} + twice", doubled, 250),
        {"fitline without that term": lambda: fitline.fit_rolling(formula, frame, 250)},
        None,
    )
    if large:
        yield from _other_windows(pandas)
    rolling = pl.col("y").least_squares.rolling_ols(*names, window_size=250, add_intercept=True, mode="coefficients")
    peers = {
        "polars-ols": lambda: frame.select(rolling).to_series().struct.field("x0")[249:],
        "polars-ds": lambda: (
            frame.select(pds.rolling_lin_reg(*names, target="y", window_size=250, add_bias=True))
            .to_series()
            .struct[0]
            .list.first()[249:]
        ),
    }
    yield Case(f"{size}, window of 250", lambda: fitline.fit_rolling(formula, frame, 250)["x0"][249:], peers)


def _other_windows(frame):
    x, y = frame.x0, frame.y
    yield Case(
        "1M × 1, window of 100",
        lambda: fitline.fit_rolling("y ~ x0", frame, 100)["x0"][99:],
        {"pandas, slopes only": lambda: (x.rolling(100).cov(y) / x.rolling(100).var())[99:]},
    )
    yield Case(
        "1M × 1, half-life of 100",
        lambda: fitline.fit_rolling("y ~ x0", frame, halflife=100)["x0"][99:],
        {"pandas, slopes only": lambda: (x.ewm(halflife=100).cov(y) / x.ewm(halflife=100).var())[99:]},
    )
    columns, names, formula = named(*regression(20_000, 50))
    wide, theirs = pl.DataFrame(columns), pds.rolling_lin_reg(*names, target="y", window_size=250, add_bias=True)
    yield Case(
        "20k × 50, window of 250",
        lambda: fitline.fit_rolling(formula, wide, 250)["x0"][249:],
        {"polars-ds": lambda: wide.select(theirs).to_series().struct[0].list.first()[249:]},
    )


def selection():
    for rows, width in ((500_000, 50), (1000, 7)):
        yield from _selection(rows, width)


def _selection(rows, width):
    (X, y), size = correlated(rows, width), f"{count(rows)} × {width}"
    X, folds = X / X.std(axis=0), np.random.default_rng(1).integers(0, 10, rows)
    columns, _, formula = named(X, y, fold=folds)
    frame, scoring = pl.DataFrame(columns), {"cv": PredefinedSplit(folds), "scoring": "neg_root_mean_squared_error"}
    peers = {"cross_val_score": lambda: -cross_val_score(linear_model.LinearRegression(), X, y, **scoring)}
    yield Case(
        f"10-fold cross-validation, {size}",
        lambda: fitline.cross_validate(formula, frame, "fold").folds["rmse"],
        peers,
    )
    their_lasso = partial(linear_model.LassoCV, precompute=True, cv=10)
    for ours, theirs in ((fitline.Lasso, their_lasso), (fitline.Ridge, linear_model.RidgeCV)):
        # Each picks from its own grid of alphas, so the coefficients agree only roughly.
        peers = {f"{ours.__name__}CV": lambda theirs=theirs: theirs().fit(X, y).coef_}
        yield Case(
            f"{ours.__name__.lower()} with alpha chosen, {size}",
            lambda ours=ours: fitline.fit_arrays(X, y, penalty=ours()).estimates[1:],
            peers,
            0.05,
        )
    for ours, theirs in (
        (fitline.Lasso(0.1), linear_model.Lasso(0.1, precompute=True)),
        (fitline.Ridge(0.1), linear_model.Ridge(0.1 * rows)),
    ):
        peers = {"scikit-learn": lambda theirs=theirs: theirs.fit(X, y).coef_}
        yield Case(
            f"{type(ours).__name__.lower()}, {size}",
            lambda ours=ours: fitline.fit_arrays(X, y, penalty=ours).estimates[1:],
            peers,
            0.05,
        )
    peers = {
        "cross_val_score": lambda: [
            cross_val_score(linear_model.LinearRegression(), part, y, **scoring) for part in (X[:, :2], X)
        ]
    }
    yield Case(
        f"compare two formulas, {size}",
        lambda: fitline.compare(["y ~ x0 + x1", formula], frame, "fold"),
        peers,
        None,
    )


def rows():
    for size, width in ((1000, 5), (2_000_000, 5), (200_000, 40)):
        X, y = regression(size, width)
        columns, names, formula = named(X, y, u=np.random.default_rng(1).uniform(1, 2, size))
        frame = pl.DataFrame(columns)

        def filtered(frame=frame, names=names):
            passing = frame.filter((pl.col("u") < 1.9) & (pl.col("x0") > -1))
            return polars_fit(passing, names)

        def weighted(X=X, y=y, u=columns["u"]):
            return linear_model.LinearRegression().fit(X, y, 1 / u).coef_

        yield Case(
            f"where, {count(size)} × {width}",
            lambda f=formula, d=frame: fitline.fit(f, d, where="u < 1.9 & x0 > -1").estimates[1:],
            {"Polars filter + polars-ds": filtered},
        )
        yield Case(
            f"weights of 1/u, {count(size)} × {width}",
            lambda f=formula, d=frame: fitline.fit(f, d, weights="1/u").estimates[1:],
            {"scikit-learn": weighted},
        )


def responses():
    for size, width, targets in ((2500, 5, 500), (200, 3, 4), (500_000, 10, 10), (20_000, 100, 200)):
        rng = np.random.default_rng(0)
        X = rng.normal(1, 1, (size, width))
        Y = X @ rng.normal(size=(width, targets)) + rng.normal(size=(size, targets))
        shape = f"{count(size)} × {width}, {targets} targets"
        for name in ("LinearRegression", "Ridge"):
            yield Case(
                f"{name}, {shape}",
                lambda name=name, X=X, Y=Y: getattr(fitline.sklearn, name)().fit(X, Y).coef_,
                {"scikit-learn": lambda name=name, X=X, Y=Y: getattr(linear_model, name)().fit(X, Y).coef_},
            )
        columns, names, _ = named(X, Y[:, 0])
        labels = [f"y{index}" for index in range(targets)]
        frame, right = pl.DataFrame(columns | dict(zip(labels, Y.T.copy()))), " + ".join(names)

        def together(frame=frame, labels=labels, right=right):
            return [
                model.std_errors for model in fitline.fit_responses(f"{' + '.join(labels)} ~ {right}", frame).values()
            ]

        def apart(frame=frame, labels=labels, right=right):
            return [fitline.fit(f"{label} ~ {right}", frame).std_errors for label in labels]

        yield Case(f"fit_responses, {shape}", together, {"a fit of each": apart})

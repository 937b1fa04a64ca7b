"""Robust errors, tests, checks and pages."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import Case, count, named, regression
from peers import polars_report, statsmodels_checks
from statsmodels.stats import outliers_influence

import fitline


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

"""Levels, groups and windows."""

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401  (adds the least_squares namespace)
import pyfixest
from glum import GeneralizedLinearRegressor
from harness import Case, count, named, regression

import fitline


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

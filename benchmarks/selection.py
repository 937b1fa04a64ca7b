"""Cross-validation and penalties."""

from functools import partial

import numpy as np
import polars as pl
from harness import Case, correlated, count, named
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import fitline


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

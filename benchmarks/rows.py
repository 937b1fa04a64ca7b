"""Filters, weights and several responses."""

import numpy as np
import polars as pl
from harness import Case, count, named, regression
from peers import polars_fit
from sklearn import linear_model

import fitline
import fitline.sklearn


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

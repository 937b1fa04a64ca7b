"""The public calls over a grid of rows, columns, levels and missing values, on a pandas frame.

A peer makes its matrix from the same frame, and drops the incomplete rows, within its time.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, count, named, regression
from peers import normal_equations
from sklearn import linear_model
from sklearn.model_selection import cross_val_score

import fitline

# Rows, numeric columns, levels of a category, and the share of rows that lack a value.
SHAPES = [
    (100, 30, 0, 0),
    (3000, 1, 300, 0.2),
    (3000, 1000, 0, 0),
    (12_000, 3000, 0, 0.01),
    (30_000, 8, 30, 0),
    (30_000, 200, 0, 0.2),
    (300_000, 3, 100, 0.01),
    (10**7, 1, 0, 0.2),
]


class Job:
    def __init__(self, rows, width, levels, missing):
        rng, (X, self.y) = np.random.default_rng(1), regression(rows, width)
        lacking = np.flatnonzero(rng.random(rows) < missing)
        X[lacking, rng.integers(0, width, len(lacking))] = np.nan
        columns, self.names, self.formula = named(X, self.y)
        self.frame, self.missing = pd.DataFrame(columns), missing
        if levels:
            self.frame["g"] = pd.Categorical.from_codes(
                rng.permutation(rows) % levels, [f"g{i:03}" for i in range(levels)]
            )
            self.formula += " + g"
        self.name = (
            f"{count(rows)} × {width:,}"
            + f", {levels} levels" * bool(levels)
            + f", {missing:.0%} incomplete" * bool(missing)
        )

    @property
    def X(self):
        X = self.frame[self.names].to_numpy()
        return np.hstack([X, pd.get_dummies(self.frame.g, drop_first=True, dtype=float)]) if "g" in self.frame else X

    def complete(self):
        X = self.X
        keep = ~np.isnan(X @ np.ones(X.shape[1])) if self.missing else slice(None)
        return X[keep], self.y[keep]

    def fit(self, **options):
        return fitline.fit(self.formula, self.frame, **options)

    def statsmodels(self, **options):
        X, y = self.complete()
        return sm.OLS(y, sm.add_constant(X)).fit(**options)

    @cached_property
    def model(self):
        return self.fit()

    @cached_property
    def result(self):
        return self.statsmodels()

    def calls(self):
        """For each, fitline's and the peer's name and function."""
        frame, slopes = self.frame, self.model.estimates[1:]
        yield "fit", lambda: self.fit().std_errors, "NumPy", lambda: normal_equations(*self.complete())
        yield "predict", lambda: self.model.predict(frame), "NumPy", lambda: self.X @ slopes + 1
        yield "residuals", lambda: self.model.residuals(frame), "NumPy", lambda: self.y - (self.X @ slopes + 1)
        for ours, theirs in (
            (fitline.Ridge, linear_model.Ridge()),
            (fitline.Lasso, linear_model.Lasso(0.1, precompute=True)),
        ):
            name = ours.__name__.lower()
            yield (
                name,
                lambda k=ours: self.fit(penalty=k(0.1)),
                "scikit-learn",
                lambda m=theirs: m.fit(*self.complete()),
            )
        if self.X.shape[1] > 1000:  # statsmodels would take minutes
            return
        yield "summary", lambda: str(self.fit()), "statsmodels", lambda: str(self.statsmodels().summary())
        yield "HC1", lambda: self.fit(se="hc1").std_errors, "statsmodels", lambda: self.statsmodels(cov_type="HC1").bse
        yield (
            "intervals",
            lambda: self.model.intervals(frame),
            "statsmodels",
            lambda: self.result.get_prediction(sm.add_constant(self.X)).conf_int(obs=True),
        )
        yield (
            "influence",
            lambda: self.fit().influence(frame),
            "statsmodels",
            lambda: self.statsmodels().get_influence().cooks_distance,
        )
        yield (
            "cross_validate",
            lambda: fitline.cross_validate(self.formula, frame, 5),
            "scikit-learn",
            lambda: cross_val_score(linear_model.Ridge(0), *self.complete()),
        )
        yield (
            "ridge with alpha chosen",
            lambda: self.fit(penalty=fitline.Ridge()),
            "RidgeCV",
            lambda: linear_model.RidgeCV().fit(*self.complete()),
        )


def grid():
    for shape in SHAPES:
        job = Job(*shape)
        for name, ours, peer, theirs in job.calls():
            yield Case(f"{name}, {job.name}", ours, {peer: theirs}, None)

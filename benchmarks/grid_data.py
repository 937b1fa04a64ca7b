"""The tables of the grid, which crosses rows, columns, levels and missing values."""

from functools import cached_property

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import count, named, regression

import fitline

# Rows, numeric columns, levels of a category, and the share of rows that lack a value.
SHAPES = [
    (100, 30, 0, 0),
    (100, 9_999, 0, 0),
    (1000, 5000, 30, 0.01),
    (3000, 1, 300, 0.2),
    (3000, 1000, 0, 0),
    (12_000, 3000, 0, 0.01),
    (15_000, 9_999, 0, 0),
    (30_000, 8, 30, 0),
    (30_000, 200, 0, 0.2),
    (300_000, 3, 100, 0.01),
    (10**6, 12, 0, 0.01),
    (10**7, 1, 0, 0.2),
]


class Data:
    """A pandas frame of x0, x1, ..., y and perhaps a category g, with the forms of it that the peers need.

    `others` are the columns that only some calls use: a cluster, a weight, an instrument for x0 and a second response.
    """

    def __init__(self, rows, width, levels, missing):
        self.rows, self.width, self.levels, self.missing = rows, width, levels, missing
        self.columns = width + max(levels - 1, 0)  # of the model matrix
        self.name = f"{count(rows)} × {width:,}"
        self.name += f", {levels} levels" if levels else ""
        self.name += f", {missing:.0%} incomplete" if missing else ""

        rng, (X, self.y) = np.random.default_rng(1), regression(rows, width)
        self.others = {
            "firm": rng.permutation(rows) % max(rows // (20 * self.columns), 5),
            "w": rng.uniform(1, 2, rows),
            "z": X[:, 0] + rng.normal(size=rows),
            "y2": self.y + rng.normal(size=rows),
        }
        lacking = np.flatnonzero(rng.random(rows) < missing)
        X[lacking, rng.integers(0, width, len(lacking))] = np.nan
        columns, self.names, self.formula = named(X, self.y, **self.others)
        self.frame = pd.DataFrame(columns)
        if levels:
            labels = [f"g{level:03}" for level in range(levels)]
            self.frame["g"] = pd.Categorical.from_codes(rng.permutation(rows) % levels, labels)
            self.formula += " + g"

    def matrix(self):
        """Of all the rows, with dummies for the category. A peer makes it within its time."""
        X = self.frame[self.names].to_numpy()
        return np.hstack([X, pd.get_dummies(self.frame.g, drop_first=True, dtype=float)]) if self.levels else X

    def complete(self, *others):
        """X, y and any of the other columns, in the rows that lack nothing."""
        X = self.matrix()
        keep = ~np.isnan(X @ np.ones(X.shape[1])) if self.missing else slice(None)
        return X[keep], self.y[keep], *(self.others[name][keep] for name in others)

    def fit(self, **options):
        return fitline.fit(self.formula, self.frame, **options)

    def statsmodels(self, **options):
        X, y = self.complete()
        return sm.OLS(y, sm.add_constant(X)).fit(**options)

    @cached_property
    def model(self):
        """Least squares, or ridge if the rows are too few for that."""
        return self.fit() if self.rows > self.columns else self.fit(penalty=fitline.Ridge(0.1))

    @cached_property
    def result(self):
        return self.statsmodels()

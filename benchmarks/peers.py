"""Least squares by each peer, on its native input and in float64. Each gives the slopes."""

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from harness import named
from sklearn.linear_model import LinearRegression

try:
    from sklearnex.linear_model import LinearRegression as IntelRegression
except ImportError:
    IntelRegression = None


def normal_equations(X, y, weights=None):
    """With an intercept, and without a copy of X to hold a column of ones."""
    left, ones = (X, np.ones(len(y))) if weights is None else (X * weights[:, None], weights)
    sums = ones @ X
    gram = np.block([[ones.sum(), sums], [sums[:, None], left.T @ X]])
    return np.linalg.solve(gram, np.append(ones @ y, y @ left))[1:]


def polars_fit(frame, names, **options):
    found = frame.select(pds.lin_reg(*names, target="y", add_bias=True, **options)).item()
    return [] if found is None else found.to_numpy()[:-1]


def polars_report(frame, names, **options):
    return (
        frame.select(pds.lin_reg_report(*names, target="y", add_bias=True, **options)).to_series().struct.unnest()[:-1]
    )


def on_arrays(prepare, polars=None, slow=True):
    """`prepare` gives (X, y, weights) as the peers need them, and is timed with each."""

    def estimator(kind):
        return lambda: kind().fit(*prepare()).coef_

    def statsmodels():
        X, y, weights = prepare()
        model = sm.OLS(y, sm.add_constant(X)) if weights is None else sm.WLS(y, sm.add_constant(X), weights)
        return model.fit().params[1:]

    peers = {
        "NumPy": lambda: normal_equations(*prepare()),
        "polars-ds": polars,
        "intelex": IntelRegression and estimator(IntelRegression),
    }
    peers |= {"scikit-learn": estimator(LinearRegression), "statsmodels": statsmodels} if slow else {}
    return {name: peer for name, peer in peers.items() if peer}


def all_peers(X, y, slow=True):
    columns, names, _ = named(X, y)
    frame = pl.DataFrame(columns)
    return on_arrays(lambda: (X, y, None), lambda: polars_fit(frame, names), slow)

"""Least squares by each peer, on its native input and in float64, which gives the slopes; and a way to time R."""

import shutil
import subprocess
import tempfile

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from harness import named
from sklearn.linear_model import LinearRegression
from statsmodels.stats import diagnostic, stattools

try:
    from sklearnex.linear_model import LinearRegression as IntelRegression
except ImportError:
    IntelRegression = None


HAS_R = bool(shutil.which("R"))


class R:
    """One R process that holds some arrays, so that only the work on them is timed."""

    def __init__(self, setup, **arrays):
        self._process = subprocess.Popen(["R", "--no-echo"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for name, array in arrays.items():
            with tempfile.NamedTemporaryFile() as file:
                np.asarray(array, float).T.tofile(file.name)
                self(f"{name} = drop(matrix(readBin('{file.name}', 'double', {array.size}), {len(array)})); 0")
        self(f"options(warn = -1); suppressMessages({{{setup}}}); 0")

    def __call__(self, code):
        """The numbers that the code ends with."""
        line = f"cat(sprintf('%.17g', {{{code}}}), '\\n'); flush(stdout())"
        print(line, file=self._process.stdin, flush=True)
        return np.array(self._process.stdout.readline().split(), float)

    def close(self):
        self._process.communicate()


def normal_equations(X, y, weights=None):
    """With an intercept, and without a copy of X to hold a column of ones."""
    left, ones = (X, np.ones(len(y))) if weights is None else (X * weights[:, None], weights)
    sums = ones @ X
    gram = np.block([[ones.sum(), sums], [sums[:, None], left.T @ X]])
    return np.linalg.solve(gram, np.append(ones @ y, y @ left))[1:]


def polars_fit(frame, names, **options):
    found = frame.select(pds.lin_reg(*names, target="y", add_bias=True, singular_x_tol=0, **options)).item()
    return [] if found is None else found.to_numpy()[:-1]


def polars_report(frame, names, **options):
    return (
        frame.select(pds.lin_reg_report(*names, target="y", add_bias=True, **options)).to_series().struct.unnest()[:-1]
    )


def statsmodels_checks(result):
    """The tests that `check` makes and statsmodels has, of which it gives Breusch and Pagan's statistic."""
    diagnostic.linear_reset(result)
    stattools.jarque_bera(result.resid)
    stattools.durbin_watson(result.resid)
    result.get_influence().cooks_distance  # noqa: B018
    return diagnostic.het_breuschpagan(result.resid, result.model.exog)[0]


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

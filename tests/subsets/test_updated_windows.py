"""Wide windows, most of which are found from the one before: against exact arithmetic, and those solved afresh."""

import math

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit
from helpers import close_with_gaps
from numpy.testing import assert_array_equal

import fitline
from fitline import jit
from fitline.solvers import batched_updates
from fitline.subsets import window_sums
from fitline.subsets.window_refits import Refits

NAMES = [f"x{column}" for column in range(8)]
FORMULA = "y ~ " + " + ".join(NAMES)


def series(kind="plain", rows=500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(1.5, (rows, 8)) if kind == "heavy tails" else rng.normal(size=(rows, 8))
    if kind == "wandering":
        X = 1e6 + X.cumsum(axis=0)
    elif kind == "nearly dependent":
        X[:, 3] = X[:, 2] + 0.01 * X[:, 3]
    elif kind == "fading":
        X[:, 1] *= 0.9 ** (np.arange(rows) % 200)
    elif kind == "sometimes constant":
        X[100:260, 4] = 0.1
    y = X @ rng.normal(size=8) + rng.normal(size=rows) * (1e-6 if kind == "nearly perfect" else 1)
    if kind == "huge values":
        X[150, 2], X[230, 5], y[300] = 1e12, 1e3, 1e9
    frame = pd.DataFrame(X, columns=NAMES).assign(y=y, w=rng.lognormal(size=rows), f=rng.integers(0, 4, rows))
    return frame.assign(g=np.arange(rows) // 170, t=np.sort(rng.integers(0, rows, rows)), copy=frame.x0)


KINDS = ["plain", "heavy tails", "wandering", "nearly dependent", "fading", "nearly perfect", "huge values"]


@pytest.fixture
def updates(monkeypatch):
    """The estimates and errors of each call."""
    found, update_many = [], window_sums.update_many
    monkeypatch.setattr(window_sums, "update_many", lambda **given: found.append(update_many(**given)) or found[-1])
    return found


@pytest.mark.parametrize("window", [14, 60])
@pytest.mark.parametrize("kind", KINDS)
def test_the_error_estimates_cover_the_true_errors(updates, kind, window):
    frame = series(kind, rows=400)
    fitline.fit_rolling(FORMULA, frame, window)
    estimates, errors = updates[0]
    checked = np.flatnonzero(errors < 1e-6)
    for first in checked[np.linspace(1, len(checked) - 1, 10).astype(int)]:
        rows = frame[first : first + window]
        exact, std_errors = exact_fit([rows[name].to_numpy() for name in NAMES], rows.y.to_numpy())
        assert np.max(np.abs(estimates[:, first] - exact) / np.maximum(np.abs(exact), std_errors)) <= errors[first]


@pytest.mark.parametrize("kind", [*KINDS[1:], "sometimes constant"])
@pytest.mark.parametrize("window", [40, "expanding"])
def test_awkward_series_equal_windows_solved_afresh(monkeypatch, kind, window):
    check(monkeypatch, FORMULA, series(kind), window)


@pytest.mark.parametrize(
    ("formula", "window", "options"),
    [
        (FORMULA, 300, {}),
        (FORMULA + " + 0", 40, {"weights": "w"}),
        (FORMULA, 40, {"frequencies": "f"}),
        (FORMULA, 40, {"by": "g"}),
        (FORMULA, "expanding", {"by": "g", "weights": "w"}),
        (FORMULA, "50 periods", {"time": "t"}),
        (FORMULA + " + copy", 40, {}),
        (FORMULA + " + C(f)", 60, {}),
    ],
)
def test_options_equal_windows_solved_afresh(monkeypatch, updates, formula, window, options):
    frame = series()
    frame.loc[::23, "y"] = np.nan
    check(monkeypatch, formula, frame, window, **options)
    assert sum(np.count_nonzero(errors < 1e-10) for _, errors in updates) > 180


def check(monkeypatch, *arguments, **options):
    updated = fitline.fit_rolling(*arguments, **options)
    monkeypatch.setattr(window_sums, "_LEAST_UPDATED", math.inf)
    afresh = fitline.fit_rolling(*arguments, **options)
    close_with_gaps(updated.to_pandas().to_numpy(), afresh.to_pandas().to_numpy(), 1e-8)


@pytest.mark.parametrize("window", [700, "expanding"])
def test_windows_in_later_runs(window):
    frame = series(rows=12_000)
    table = fitline.fit_rolling(FORMULA, frame, window).to_pandas().drop(columns="n")
    for last in range(699, 12_000, 353):
        rows = frame[0 if window == "expanding" else last - 699 : last + 1]
        close_with_gaps(table.loc[last], np.linalg.lstsq(np.c_[np.ones(len(rows)), rows[NAMES]], rows.y)[0], 1e-9)


def test_interpreted_and_compiled_give_the_same_bits(monkeypatch):
    frame, tables = series("huge values")[:200], []
    loop = type(batched_updates._update)(batched_updates._update._function)
    monkeypatch.setattr(batched_updates, "_update", loop)
    for patience in (math.inf, 0):
        monkeypatch.setattr(jit, "_PATIENCE", patience)
        tables.append(fitline.fit_rolling(FORMULA, frame, 30, weights="w").to_pandas())
        assert (loop._compiled is None) == bool(patience)
    assert_array_equal(*tables)


@pytest.mark.parametrize("by", [None, "g"])
def test_expanding_windows_of_a_drifting_series_keep_their_digits_without_fits_of_their_own(monkeypatch, by):
    rng, rows = np.random.default_rng(1), 9000
    X = rng.normal(0.1, 1, (rows, 8)).cumsum(axis=0)
    frame = pd.DataFrame(X, columns=NAMES).assign(y=X @ rng.normal(size=8) + rng.normal(size=rows).cumsum())
    if by:
        frame = pd.concat([frame[:700].assign(g=0), frame.assign(g=1)])
    refitted, estimates = [], Refits.estimates
    monkeypatch.setattr(Refits, "estimates", lambda self, chosen: refitted.extend(chosen) or estimates(self, chosen))
    table = fitline.fit_rolling(FORMULA, frame, by=by).to_pandas()[["Intercept", *NAMES]].to_numpy()[-rows:]
    assert len(refitted) < 100
    for stop in (2500, 5000, rows):
        exact, std_errors = exact_fit(list(X[:stop].T), frame.y.to_numpy()[-rows:][:stop])
        assert np.max(np.abs(table[stop - 1] - exact) / np.maximum(np.abs(exact), std_errors)) < 1e-10


def test_an_updated_window_with_a_value_out_of_range_is_refused():
    frame = series(rows=90)
    frame.loc[70, "y"] = 1e130
    table = fitline.fit_rolling(FORMULA, frame, 40)
    assert np.isnan(table["x0"][70:]).all() and np.isfinite(table["x0"][39:70]).all()

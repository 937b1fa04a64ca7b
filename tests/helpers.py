"""Paths, comparisons and made-up data that the tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitline

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
HOUSES = str(ROOT / "examples" / "houses.csv")
REFERENCE = Path(os.environ.get("FITLINE_REFERENCE", ROOT.parent / "shared" / "reference"))


def unavailable(reason):
    """Skip, unless every test is required to run."""
    (pytest.fail if os.environ.get("FITLINE_NO_SKIPS") else pytest.skip)(reason)


def reference_json(name):
    if not (REFERENCE / name).exists():
        unavailable(f"no reference data in {REFERENCE}; set FITLINE_REFERENCE")
    return json.loads((REFERENCE / name).read_text())


def numbers(found, expected):
    """Both as float arrays of one shape, with NaN for None. A single expected number stands for every place."""
    found = np.array(found, float)
    expected = np.array(expected, float)
    assert expected.ndim == 0 or found.shape == expected.shape, f"shape {found.shape}, not {expected.shape}"
    assert found.size, "there is nothing to compare"
    return found, np.broadcast_to(expected, found.shape)


def close(found, expected, rtol=1e-9, atol=0.0):
    """The numbers agree, and none is missing."""
    found, expected = numbers(found, expected)
    assert np.isfinite(found).all(), f"found a missing or infinite value: {found}"
    assert np.isfinite(expected).all(), f"expected a missing or infinite value: {expected}"
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)


def close_with_gaps(found, expected, rtol=1e-9, atol=0.0):
    """The same places are missing, and the rest agree. Where all are meant to be missing, assert that with isnan."""
    found, expected = numbers(found, expected)
    gaps = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(found), gaps, "different places are missing")
    assert not gaps.all(), "every value is missing"
    close(found[~gaps], expected[~gaps], rtol, atol)


def same_fit(found, expected, rtol=1e-10, aliased=(), without_error=()):
    """The estimates and standard errors agree. Only the terms named as `aliased` or `without_error` lack them."""
    for name in ("names", "n", "rank"):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name), name)
    assert {*aliased, *without_error} <= set(expected.names), f"the terms are {expected.names}"
    no_estimate = [name in aliased for name in expected.names]
    no_error = [name in aliased or name in without_error for name in expected.names]
    for model in (found, expected):
        assert np.isnan(model.estimates).tolist() == no_estimate, f"estimates of {model.names}: {model.estimates}"
        assert np.isnan(model.std_errors).tolist() == no_error, f"errors of {model.names}: {model.std_errors}"
    size = np.fmax(np.abs(expected.estimates), expected.std_errors)
    close_with_gaps((found.estimates - expected.estimates) / size, np.where(no_estimate, np.nan, 0), atol=rtol)
    close_with_gaps(found.std_errors, expected.std_errors, rtol)


def command(*arguments, **options):
    line = [sys.executable, "-m", "fitline", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)


def panel(rows=400, seed=0):
    """Made-up rows with numbers, categories, weights and unequal scatter."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(1, 9, rows), "w": rng.uniform(0.5, 3, rows)})
    frame["g"] = rng.choice(list("abcd"), rows)
    frame["h"] = rng.choice(["p", "q", "r"], rows)
    frame["firm"], frame["year"], frame["f"] = (rng.integers(1, top, rows) for top in (40, 12, 4))
    frame["y"] = 1 + 2 * frame.x - 0.5 * frame.z + (frame.g == "b") + rng.normal(size=rows) * (1 + frame.z / 5)
    return frame


def firm_years(seed=0):
    """A panel in no order, with gaps in the years and a few missing values of x."""
    rng = np.random.default_rng(seed)
    frame = panel(240, seed)[["x", "z", "g", "y"]]
    frame["firm"], frame["year"] = np.repeat([f"f{firm}" for firm in range(20)], 12), np.tile(range(2000, 2012), 20)
    frame["x"] = frame.x.mask(rng.random(240) < 0.03)
    return frame.sample(frac=0.85, random_state=seed).reset_index(drop=True)


def conditioned(condition, seed, columns=6):
    """X and y, where X has about this condition number before it is given wild units and offsets."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(rows, columns)))[0] for rows in (300, columns))
    X = left * np.geomspace(1, 1 / condition, columns) @ right
    y = X @ rng.normal(size=columns) + 0.01 * rng.normal(size=300)
    return (X + rng.normal(size=columns)) * 10.0 ** rng.uniform(-6, 6, columns), y


def simulated(seed, rows, fault=None):
    """X and y with slopes 2 and 1, and the named fault planted."""
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(rows, 2)), rng.normal(size=rows)
    match fault:
        case "curvature":
            noise += 0.6 * X[:, 0] ** 2
        case "unequal_variance":
            noise *= np.exp(0.5 * X[:, 0])
        case "normality":
            noise = rng.exponential(size=rows)
        case "serial_correlation":
            noise += 0.8 * np.roll(noise, 1)
        case "collinearity":
            X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
        case "influential_rows":
            X[7, 0], noise[7] = 5, 12
    return X, 1 + X @ [2, 1] + noise


def refitted(formula, frame, folds, **options):
    """Each row's error from a fit to the other folds."""
    errors = np.full(len(frame), np.nan)
    for fold in np.unique(folds):
        model = fitline.fit(formula, frame[folds != fold], **options)
        errors[folds == fold] = model.residuals(frame[folds == fold], unseen="missing")
    return errors

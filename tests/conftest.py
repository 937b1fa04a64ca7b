import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
HOUSES = str(ROOT / "examples" / "houses.csv")
REFERENCE = Path(os.environ.get("FITLINE_REFERENCE", ROOT.parent / "shared" / "reference"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip, unless every test is required to run."""
    (pytest.fail if os.environ.get("FITLINE_NO_SKIPS") else pytest.skip)(reason)


def reference_json(name):
    if not (REFERENCE / name).exists():
        unavailable(f"no reference data in {REFERENCE}; set FITLINE_REFERENCE")
    return json.loads((REFERENCE / name).read_text())


def numbers(found, expected):
    """Both as float arrays of one shape, with NaN for None. A single expected number stands for every place."""
    found, expected = np.array(found, float), np.array(expected, float)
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
    assert (found.names, found.n, found.rank) == (expected.names, expected.n, expected.rank)
    assert {*aliased, *without_error} <= set(expected.names)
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
    frame["g"], frame["h"] = rng.choice(list("abcd"), rows), rng.choice(["p", "q", "r"], rows)
    frame["firm"], frame["year"], frame["f"] = (rng.integers(1, top, rows) for top in (40, 12, 4))
    frame["y"] = 1 + 2 * frame.x - 0.5 * frame.z + (frame.g == "b") + rng.normal(size=rows) * (1 + frame.z / 5)
    return frame


@pytest.fixture
def frame():
    return panel()


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        unavailable("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])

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


def close(found, expected, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=rtol, atol=atol)


def same_fit(found, expected, rtol=1e-10):
    assert (found.names, found.n, found.rank) == (expected.names, expected.n, expected.rank)
    size = np.fmax(np.abs(expected.estimates), expected.std_errors)
    assert np.array_equal(np.isnan(found.estimates), np.isnan(expected.estimates))
    assert np.nanmax(np.abs(found.estimates - expected.estimates) / size) <= rtol
    close(found.std_errors, expected.std_errors, rtol)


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

"""Numba's settings and the state of its cache change no result."""

import json
import os
import subprocess
import sys

import pytest
from helpers import close

# It prints its result, and how many times it was loaded from the cache.
LOOP = """
from fitline.jit import compiled

@compiled
def scaled(value):
    return value * {factor}

print(scaled(7), sum(scaled.stats.cache_hits.values()))
"""

EVERY_KIND_OF_FIT = """
import json, numpy as np, fitline
from fitline import jit
from fitline.sources import source

if {treated_as_large}:
    source.COMPILED_VALUES = jit._PATIENCE = 0
rng = np.random.default_rng(0)
rows = dict(zip("xzy", rng.normal(size=(3, 400))), g=np.arange(400) % 8, h=np.arange(400) % 7)
model = fitline.fit("y ~ x + z + C(g)", rows, se="hc3")
plain = fitline.fit("y ~ x + z", rows, se=fitline.Cluster("h"))
results = [
    model.estimates, model.std_errors, model.intervals(rows)["high"], plain.std_errors, plain.predict(rows),
    plain.influence(rows)["leverage"],
    fitline.fit_groups("y ~ x", rows, "g")["estimate"],
    fitline.fit_rolling("y ~ x", rows, 50)["x"][49:],
    fitline.fit("y ~ x + z", rows, penalty=fitline.Lasso(0.001)).estimates,
    fitline.fit("y ~ x + C(g)", rows, solver=fitline.StochasticGradientDescent()).estimates,
]
print(json.dumps(np.concatenate(results).tolist()))
"""


def python(*arguments, **environment):
    line = [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def run_loop(tmp_path):
    def run(factor=2, before=""):
        path = tmp_path / "loop.py"
        if not path.exists() or path.read_text() != LOOP.format(factor=factor):
            path.write_text(LOOP.format(factor=factor))
        code = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{before}\nimport loop"
        return python("-B", "-c", code, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split()

    return run


def flip_a_byte_of_code(contents):
    place = len(contents) // 10
    return contents[:place] + bytes([contents[place] ^ 0xFF]) + contents[place + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", lambda contents: contents[:40]), ("nbc", bytes.upper), ("nbc", flip_a_byte_of_code)]
)
def test_a_damaged_cache_is_replaced(run_loop, tmp_path, suffix, damage):
    assert run_loop() == ["14", "0"]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert run_loop() == ["14", "0"]
    assert run_loop() == ["14", "1"]


@pytest.mark.skipif(sys.platform == "win32", reason="no resource limits")
def test_a_failed_write_neither_stops_the_work_nor_revives_older_code(run_loop):
    assert run_loop(factor=2) == ["14", "0"]
    room_for_only_the_index = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert run_loop(factor=30, before=room_for_only_the_index) == ["210", "0"]
    assert run_loop(factor=30) == ["210", "0"]


@pytest.mark.parametrize(("features", "width"), [("", "4"), ("+avx2,-avx512f", "4"), ("+avx2,+avx512f", "8")])
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the features are x86's")
def test_the_width_follows_numbas_target_and_not_the_host(features, width):
    code = "from fitline.moments.lanes import WIDTH; print(WIDTH)"
    assert python("-c", code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features).strip() == width


def test_every_kind_of_fit_works_with_compilation_off():
    expected = python("-c", EVERY_KIND_OF_FIT.format(treated_as_large=False))
    found = python("-c", EVERY_KIND_OF_FIT.format(treated_as_large=True), NUMBA_DISABLE_JIT="1")
    close(json.loads(found), json.loads(expected), atol=1e-12)

"""A fit is a good guest in its process: memory, threads, imports and forks."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from helpers import HOUSES

import fitline


def test_large_arrays_are_not_copied_and_threads_are_left_as_found():
    rng = np.random.default_rng(0)
    X = rng.random((3_000_000, 8), np.float32)
    y = rng.random(3_000_000)
    first = fitline.fit_arrays(X, y)
    limits = threadpoolctl.threadpool_info()
    tracemalloc.start()
    with ThreadPoolExecutor(3) as pool:
        others = list(pool.map(lambda _: fitline.fit_arrays(X, y), range(3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with threadpoolctl.threadpool_limits(1):
        others.append(fitline.fit_arrays(X, y))
    assert peak < 8e6
    assert threadpoolctl.threadpool_info() == limits
    assert all(np.array_equal(other.estimates, first.estimates) for other in others)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, check=True).stdout


def test_small_jobs_load_nothing_heavy():
    code = f"import sys, fitline; str(fitline.fit('price ~ area + type', {HOUSES!r})); print(*sys.modules)"
    loaded = set(python(code).split())
    assert "fitline" in loaded
    assert not {"numba", "pandas", "altair", "scipy.stats"} & loaded


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_fork():
    code = """if True:
        import os, numpy as np, fitline
        X = np.random.default_rng(0).random((400_000, 3))
        before = fitline.fit_arrays(X[:, 1:], X[:, 0]).estimates
        if os.fork() == 0:
            print((fitline.fit_arrays(X[:, 1:], X[:, 0]).estimates == before).all(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == "True\n"

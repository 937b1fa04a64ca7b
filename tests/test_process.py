"""A fit is a good guest in its process: memory, threads, imports and forks."""

import os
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


def python(code, **environment):
    line, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(line, capture_output=True, text=True, timeout=120, check=True, env=environment).stdout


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


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_a_fork_during_another_threads_fit_has_blas_back():
    code = """if True:
        import os, numpy, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        from fitline.threads import serial_blas
        threadpoolctl.threadpool_limits(3)
        ThreadPoolExecutor(1).submit(serial_blas().__enter__).result()
        if os.fork() == 0:
            with serial_blas():
                pass
            print(threadpoolctl.threadpool_info()[0]["num_threads"], flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == "3\n"


@pytest.mark.parametrize("first", ["", "work()"])
@pytest.mark.parametrize(
    "later", ["atexit.register(work)", "threading.Thread(target=lambda: (main.join(), work())).start()"]
)
def test_a_fit_after_the_main_thread_has_ended(first, later):
    code = f"""if True:
        import atexit, threading
        main = threading.main_thread()
        def work():
            import numpy as np, fitline
            X = np.random.default_rng(0).random((300_000, 3))
            print(fitline.fit_arrays(X[:, 1:], X[:, 0]).n)
        {first}
        {later}
    """
    assert python(code).split() == ["300000"] * (2 if first else 1)


def test_scipys_blas_is_held_by_the_fit_that_loads_it():
    code = """if True:
        import numpy as np, fitline, threadpoolctl
        from fitline.solvers import direct
        cholesky = direct._cholesky
        def watched(*arguments):
            result = cholesky(*arguments)
            print(*{each["num_threads"] for each in threadpoolctl.threadpool_info()})
            return result
        direct._cholesky = watched
        X = np.random.default_rng(0).random((600, 200))
        fitline.fit_arrays(X[:, 1:], X[:, 0])
    """
    assert set(python(code).split()) == {"1"}


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
def test_a_limit_of_one_starts_no_thread_of_fitlines(tmp_path, name):
    code = f"""if True:
        import threading, numpy as np, fitline
        X = np.random.default_rng(0).random((200_000, 3))
        for path in ({str(tmp_path / "a.csv")!r}, {str(tmp_path / "a.parquet")!r}):
            fitline.Table(dict(zip("xyz", X.T))).write(path)
            fitline.fit("y ~ x + z", path).write_predictions(path, {str(tmp_path / "b.csv")!r})
        print(threading.active_count())
    """
    assert python(code, **{name: "1"}) == "1\n"

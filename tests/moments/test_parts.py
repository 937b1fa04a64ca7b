"""A block that threads share in parts, against exact sums."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import exact_fit
from threadpoolctl import threadpool_limits

import fitline
from fitline import threads
from fitline.block import Block
from fitline.moments import parts
from fitline.moments.summing import moments_of_complete
from fitline.rows import recipe


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_VALUES", 1)
    monkeypatch.setattr(parts, "_LEAST_ROWS", 256)
    monkeypatch.setattr(threads, "_CORES", 3)


def summed(X):
    return moments_of_complete(Block(size=len(X), predictors=[X], compiled=True), [], shared=True)


@pytest.mark.parametrize("size", [1, 255, 513, 8192, 20_001])
@pytest.mark.parametrize("lacking", [[], [0], [-1], [300, 301, 5000, -1]])
def test_the_sums_and_the_gaps_are_exact_wherever_the_gaps_are(size, lacking):
    X = np.random.default_rng(size).integers(-50, 90, (size, 5)).astype(float)
    rows = sorted({row % size for row in lacking})
    X[rows, 3] = X[rows[:1], 1] = np.nan
    used = np.delete(np.column_stack([np.ones(size), X]), rows, axis=0)
    found = []
    for limit in (1, 2, 3):
        with threadpool_limits(limit):
            moments, counts = summed(X)
        assert counts == [len(rows), 0, len(rows[:1]), 0, len(rows), 0]
        np.testing.assert_allclose(moments.about(np.zeros(6)).dense_products, used.T @ used, rtol=1e-15, atol=1e-8)
        found.append(moments.dense_products.tobytes())
    assert len(set(found)) == 1


def test_an_infinity_in_any_part_shows():
    for row in (1, 5001, 9999):
        X = np.ones((10_000, 2))
        X[row, 1] = np.inf
        assert not summed(X)[0].finite


def test_callers_on_many_threads_do_not_mix():
    matrices = [np.random.default_rng(seed).normal(size=(30_000, 4)) for seed in range(6)]
    alone = [summed(X)[0].dense_products for X in matrices]
    with ThreadPoolExecutor(6) as pool:
        together = [moments.dense_products for moments, _ in pool.map(summed, matrices * 10)]
    np.testing.assert_array_equal(together, alone * 10)


def test_the_caller_waits_for_a_helper_that_has_not_finished():
    started, led, finished = threading.Event(), threading.Event(), []

    def assist():
        started.set()
        led.wait()
        finished.append(sum(range(10**5)))

    def lead():
        started.wait()
        led.set()
        return False

    with threadpool_limits(2):
        threads.with_help(lead, assist, most=1)
    assert finished


def test_a_trend_in_several_runs_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(recipe, "_BATCHES_AT_ONCE", 1)
    monkeypatch.setattr(recipe.Recipe, "batch_rows", 70_000)
    rng, time = np.random.default_rng(0), 1e9 + np.arange(200_000.0)
    X = np.column_stack([time, rng.normal(size=len(time))])
    y = 1e-4 * time + X[:, 1] + rng.normal(size=len(time))
    model, (estimates, errors) = fitline.fit_arrays(X, y), exact_fit(list(X.T), y)
    np.testing.assert_allclose(model.estimates, estimates, rtol=1e-10)
    np.testing.assert_allclose(model.std_errors, errors, rtol=1e-10)

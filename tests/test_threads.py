"""Ordered work on threads. Events force each interleaving, so nothing here depends on timing."""

import itertools
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (it loads the second BLAS whose limits are checked)
from helpers import close
from threadpoolctl import threadpool_info, threadpool_limits

from fitline import threads
from fitline.threads import blas, merge_in_order, ordered_map, serial_blas, thread_count
from fitline.threads.products import matrix_product, times_transpose

# Seconds after which a test that would hang fails.
DEADLINE = 60


@pytest.fixture(params=[1, 2, 4])
def workers(request, monkeypatch):
    """That many threads, the caller among them, whatever the machine has."""
    with ThreadPoolExecutor(max(1, request.param - 1)) as pool:
        monkeypatch.setattr(threads, "thread_count", lambda: request.param)
        monkeypatch.setattr(threads, "_pool", lambda helpers: pool)
        yield request.param


def blas_limits():
    """The limits of NumPy's BLAS, and of any other that fitline has found."""
    found = {library.path for library in blas._libraries()}
    return {library["num_threads"] for library in threadpool_info() if library["filepath"] in found}


@pytest.mark.parametrize("count", [0, 1, 2, 3, 100])
def test_each_item_is_mapped_once_and_in_order(workers, count):
    calls = []

    def square(item):
        calls.append(item)
        return item * item

    assert list(ordered_map(square, range(count))) == [item * item for item in range(count)]
    assert sorted(calls) == list(range(count))


@pytest.mark.parametrize("workers", [2, 4], indirect=True)
def test_order_holds_when_a_later_item_finishes_first(workers):
    third_started = threading.Event()

    def work(item):
        if item == 0:
            assert third_started.wait(DEADLINE)
        if item == 2:
            third_started.set()
        return item

    assert list(ordered_map(work, range(10))) == list(range(10))


def test_items_are_read_lazily_by_the_caller_and_only_a_little_ahead(workers):
    readers = []

    def items():
        for item in range(1000):
            readers.append(threading.get_ident())
            yield item

    results = ordered_map(str, items())
    assert readers == []
    for taken in range(30):
        assert next(results) == str(taken)
        assert len(readers) <= taken + 2 * workers
    results.close()
    assert set(readers) == {threading.get_ident()}


def test_the_first_exception_comes_after_the_results_before_it(workers):
    def work(item):
        if item >= 5:
            raise KeyError(item)
        return item

    results = ordered_map(work, range(20))
    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(KeyError, match="5"):
        next(results)
    assert list(results) == []


def test_an_exception_from_the_items_reaches_the_caller(workers):
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(str, (1 / item for item in range(20, -1, -1))))


def test_nested_calls_do_not_starve(workers):
    def row(i):
        return list(ordered_map(lambda j: (i, j), range(10)))

    found = []
    caller = threading.Thread(target=lambda: found.extend(ordered_map(row, range(10))), daemon=True)
    caller.start()
    caller.join(DEADLINE)
    assert found == [[(i, j) for j in range(10)] for i in range(10)]


@pytest.mark.parametrize("workers", [2], indirect=True)
def test_closing_early_drops_the_items_not_yet_started(workers):
    calls = []
    release = threading.Event()
    pool = threads._pool(1)
    pool.submit(release.wait, DEADLINE)  # the pool's one thread is busy until after the close

    results = ordered_map(calls.append, range(100))
    next(results)
    results.close()
    release.set()
    pool.shutdown()
    assert calls == [0]


@pytest.fixture
def other_thread():
    """Calls a function on one long-lived thread, and gives its result."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result(DEADLINE)


def test_blas_is_serial_during_the_work_and_restored_afterwards(workers):
    with threadpool_limits(2, user_api="blas"):
        assert list(ordered_map(lambda item: blas_limits(), range(6))) == [{1}] * 6
        assert blas_limits() == {2}
        with pytest.raises(ZeroDivisionError):
            list(ordered_map(lambda item: 1 / item, range(-9, 9)))
        assert blas_limits() == {2}


def test_an_abandoned_map_does_not_hold_blas(workers):
    with threadpool_limits(2, user_api="blas"):
        results = ordered_map(str, range(100))
        next(results)
        threads._pool(workers - 1).shutdown()  # the few items that were read ahead are finished
        assert blas_limits() == {2}


def test_the_last_thread_to_leave_restores_blas(other_thread):
    with threadpool_limits(3, user_api="blas"):
        other_thread(serial_blas().__enter__)
        with serial_blas():
            other_thread(serial_blas().__exit__)
            assert blas_limits() == {1}
            assert set(blas.blas_limits()) == {3}
        assert blas_limits() == {3}


def test_any_thread_can_set_limits_afterwards(other_thread):
    def limited():
        with threadpool_limits(5, user_api="blas"):
            return blas_limits()

    with serial_blas():
        pass
    assert other_thread(limited) == {5}


def test_a_limit_that_is_lifted_meanwhile_is_not_put_back(other_thread):
    with threadpool_limits(3, user_api="blas"):
        with threadpool_limits(2, user_api="blas"):
            other_thread(serial_blas().__enter__)
        other_thread(serial_blas().__exit__)
        assert blas_limits() == {3}


def test_a_limit_that_each_thread_has_is_held_and_restored_by_each(monkeypatch, other_thread):
    limits = {}
    library = blas._Library(
        "as in MKL",
        get_limit=lambda: limits.get(threading.get_ident(), 8),
        set_limit=lambda limit: limits.update({threading.get_ident(): limit}),
        per_thread=True,
    )
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    with serial_blas():
        other_thread(serial_blas().__enter__)
        assert list(limits.values()) == [1, 1]
    assert list(limits.values()) == [8, 1]
    other_thread(serial_blas().__exit__)
    assert list(limits.values()) == [8, 8]


def test_nested_and_chained_maps_keep_to_the_limit_together(monkeypatch):
    monkeypatch.setattr(threads, "_CORES", 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    working = set()

    def work(item):
        working.add(threading.get_ident())
        return np.sort(np.arange(50_000.0)[::-1])[0]  # which lets other threads run

    with threadpool_limits(8, user_api="blas"):
        list(ordered_map(lambda item: list(ordered_map(work, range(4))), ordered_map(work, range(50))))
    assert len(working) <= 2


@pytest.mark.parametrize("order", ["C", "F"])
def test_shared_products_are_right(workers, order):
    rng = np.random.default_rng(0)
    tall = np.asarray(rng.random((7001, 301)), order=order)
    for right in (rng.random(301), rng.random((301, 2)), rng.random((301, 40))):
        close(matrix_product(tall, right), tall @ right, 1e-13)
    square = times_transpose(tall.T)
    close(square, tall.T @ tall, 1e-13)
    assert np.array_equal(square, square.T)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(("setting", "expected"), [("1", 1), ("2", 2), ("0", 1), ("2,1", 2), ("99", 3), ("many", 3)])
def test_the_environment_can_only_lower_the_thread_count(monkeypatch, name, setting, expected):
    monkeypatch.setattr(threads, "_CORES", 3)
    monkeypatch.setattr(threads, "blas_limits", list)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv(name, setting)
    assert thread_count() == expected


@pytest.mark.parametrize(
    ("letters", "tree"),
    [
        ("a", "a"),
        ("abc", "((ab)c)"),
        ("abcd", "((ab)(cd))"),
        ("abcdefg", "(((ab)(cd))((ef)g))"),
        ("abcdefghi", "((((ab)(cd))((ef)(gh)))i)"),
    ],
)
def test_the_shape_of_the_merge(letters, tree):
    assert merge_in_order(iter(letters), lambda left, right: f"({left}{right})") == tree


def test_a_merge_keeps_order_and_is_balanced():
    for count in range(1, 70):
        assert merge_in_order(([item] for item in range(count)), operator.add) == list(range(count))
        depth = merge_in_order([0] * count, lambda left, right: max(left, right) + 1)
        assert depth == (count - 1).bit_length()

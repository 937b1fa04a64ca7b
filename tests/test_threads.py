"""Ordered work on threads. Events force each interleaving, so nothing here depends on timing."""

import itertools
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np  # noqa: F401  (it loads the BLAS whose limits are checked)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fitline import threads
from fitline.threads import merge_in_order, ordered_map, thread_count

# Seconds after which a test that would hang fails.
DEADLINE = 60


@pytest.fixture(params=[1, 2, 4])
def workers(request, monkeypatch):
    """That many threads, the caller among them, whatever the machine has."""
    with ThreadPoolExecutor(max(1, request.param - 1)) as pool:
        monkeypatch.setattr(threads, "thread_count", lambda: request.param)
        monkeypatch.setattr(threads._shared, "pool", pool)
        yield request.param


def blas_limits():
    """The limits of NumPy's BLAS, and of any other that fitline has found."""
    found = {library.filepath for library, _ in threads._user_limits()}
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
    pool = threads._shared.pool
    pool.submit(release.wait, DEADLINE)  # the pool's one thread is busy until after the close

    results = ordered_map(calls.append, range(100))
    next(results)
    results.close()
    release.set()
    pool.shutdown()
    assert calls == [0]


@pytest.mark.parametrize("ending", ["exhausted", "closed", "raised"])
def test_blas_is_serial_during_the_work_and_restored_afterwards(workers, ending):
    with threadpool_limits(2, user_api="blas"):
        results = ordered_map(lambda item: 1 / item, [3, 2, 1, 0] if ending == "raised" else [3, 2, 1])
        next(results)
        assert blas_limits() == {1}
        if ending == "closed":
            results.close()
        elif ending == "raised":
            with pytest.raises(ZeroDivisionError):
                list(results)
        else:
            list(results)
        assert blas_limits() == {2}


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(("setting", "expected"), [("1", 1), ("2", 2), ("0", 1), ("99", 3), ("many", 3)])
def test_the_environment_can_only_lower_the_thread_count(monkeypatch, name, setting, expected):
    monkeypatch.setattr(threads, "_CORES", 3)
    monkeypatch.setattr(threads, "_user_limits", list)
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

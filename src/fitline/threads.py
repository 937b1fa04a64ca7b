"""Ordered work on threads, within the limits that the user has set."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Shared:
    """What concurrent calls share: the pool, and the BLAS limits that the last one to leave restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max(1, _CORES - 1), "fitline")
        self.callers = 0
        self.limits: list[tuple[Any, int]] = []


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    if _shared.callers:
        _set_limits(_shared.limits)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _blas_libraries(with_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so the search is made again once it is imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limits(limits: list[tuple[Any, int]]) -> None:
    for library, limit in limits:
        library.set_num_threads(limit)


def _user_limits() -> list[tuple[Any, int]]:
    if _shared.callers:
        return _shared.limits
    return [(library, library.num_threads) for library in _blas_libraries("scipy.linalg" in sys.modules)]


def thread_count() -> int:
    """The usable cores, or fewer if the environment or threadpoolctl says so."""
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    with _shared.lock:
        return max(
            1,
            min(
                [
                    _CORES,
                    *(limit for _, limit in _user_limits()),
                    *(int(value) for value in settings if value.isdecimal()),
                ]
            ),
        )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS from starting threads of its own, which would compete with fitline's, and go on spinning afterwards."""
    shared = _shared
    with shared.lock:
        if not shared.callers:
            shared.limits = _user_limits()
            _set_limits([(library, 1) for library, _ in shared.limits])
        shared.callers += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.callers -= 1
            if not shared.callers:
                _set_limits(shared.limits)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads. The caller works too, so nested and concurrent calls cannot starve."""
    source = iter(items)
    first = list(islice(source, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    threads, source = thread_count(), chain(iter(first), source)
    del first
    waiting: deque[Future[Result]] = deque()
    unclaimed: deque[tuple[Item, Future[Result]]] = deque()
    helpers: list[Future[None]] = []

    def work_on_one() -> bool:
        try:
            item, future = unclaimed.popleft()
        except IndexError:
            return False
        try:
            future.set_result(function(item))
        except Exception as error:
            future.set_exception(error)
        return True

    def help_out() -> None:
        while work_on_one():
            pass

    with serial_blas():
        try:
            while True:
                for item in islice(source, 2 * threads - len(waiting)):
                    waiting.append(Future())
                    unclaimed.append((item, waiting[-1]))
                if not waiting:
                    return
                helpers = [helper for helper in helpers if not helper.done()]
                helpers += [
                    _shared.pool.submit(help_out) for _ in range(min(threads, len(unclaimed)) - 1 - len(helpers))
                ]
                while not waiting[0].done() and work_on_one():
                    pass
                yield waiting.popleft().result()
        finally:
            unclaimed.clear()


def merge_in_order(results: Iterable[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge neighbours in a balanced tree whose shape depends only on how many there are."""
    stack: list[Result] = []
    for count, result in enumerate(results, 1):
        for _ in range((count & -count).bit_length() - 1):
            result = merge(stack.pop(), result)
        stack.append(result)
    result = stack.pop()
    while stack:
        result = merge(stack.pop(), result)
    return result

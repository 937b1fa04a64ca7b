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
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import LibController

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each BLAS library, with the number of threads that it may use.
_Limits: TypeAlias = list[tuple["LibController", int]]

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Shared:
    """What concurrent calls share: the pool, and the BLAS limits that the last one to leave restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max_workers=max(1, _CORES - 1), thread_name_prefix="fitline")
        self.callers = 0  # how many are inside `serial_blas`
        self.limits: _Limits = []


_shared = _Shared()


def _after_fork() -> None:
    """A child process has none of its parent's threads, so it starts afresh."""
    global _shared
    if _shared.callers:
        _set_limits(_shared.limits)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _blas_libraries(with_scipy: bool) -> list["LibController"]:
    """SciPy brings a BLAS of its own, so the search is made again once it is imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limits(limits: _Limits) -> None:
    for library, limit in limits:
        library.set_num_threads(limit)


def _user_limits() -> _Limits:
    """The limits as they are outside `serial_blas`."""
    if _shared.callers:
        return _shared.limits
    return [(library, library.num_threads) for library in _blas_libraries("scipy.linalg" in sys.modules)]


def thread_count() -> int:
    """The usable cores, or fewer if the environment or threadpoolctl says so."""
    limits = [_CORES]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        setting = os.environ.get(name, "")
        if setting.isdecimal():
            limits.append(int(setting))
    with _shared.lock:
        limits += [limit for _, limit in _user_limits()]
    return max(1, min(limits))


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


class _Tasks(Generic[Item, Result]):
    """The items of one `ordered_map` that have been read, and whose results have not yet been handed on."""

    def __init__(self, function: Callable[[Item], Result], threads: int) -> None:
        self._function = function
        self._threads = threads
        self._results: deque[Future[Result]] = deque()  # in the items' order
        self._unclaimed: deque[tuple[Item, Future[Result]]] = deque()  # those that no thread has started on
        self._helpers: list[Future[None]] = []  # the pool's threads that are working on them

    def __len__(self) -> int:
        return len(self._results)

    def add(self, item: Item) -> None:
        result: Future[Result] = Future()
        self._results.append(result)
        self._unclaimed.append((item, result))

    def next_result(self) -> Result:
        """The oldest item's result, or its exception. The calling thread works on the items until that is ready."""
        self._call_helpers()
        oldest = self._results.popleft()
        while not oldest.done() and self._work_on_one():
            pass
        return oldest.result()

    def drop_unclaimed(self) -> None:
        self._unclaimed.clear()

    def _call_helpers(self) -> None:
        self._helpers = [helper for helper in self._helpers if not helper.done()]
        wanted = min(self._threads, len(self._unclaimed)) - 1  # the caller is a worker too
        for _ in range(wanted - len(self._helpers)):
            self._helpers.append(_shared.pool.submit(self._work_on_all))

    def _work_on_all(self) -> None:
        while self._work_on_one():
            pass

    def _work_on_one(self) -> bool:
        """Whether there was an item to claim."""
        try:
            item, result = self._unclaimed.popleft()  # atomic, so no two threads claim the same one
        except IndexError:
            return False
        try:
            result.set_result(self._function(item))
        except Exception as error:
            result.set_exception(error)
        return True


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads, reading ahead by at most two items a thread.

    The caller works too, so nested and concurrent calls cannot starve. Only the caller reads from `items`.
    """
    source = iter(items)
    first_two = list(islice(source, 2))
    if len(first_two) < 2:
        yield from map(function, first_two)
        return
    source = chain(iter(first_two), source)
    del first_two  # or they would stay in memory to the end

    threads = thread_count()
    tasks = _Tasks(function, threads)
    with serial_blas():
        try:
            while True:
                for item in islice(source, 2 * threads - len(tasks)):
                    tasks.add(item)
                if not tasks:
                    return
                yield tasks.next_result()
        finally:
            tasks.drop_unclaimed()


def merge_in_order(results: Iterable[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge neighbours in a balanced tree whose shape depends only on how many there are: one or more."""
    # The stack works like a binary counter: it holds a merge of 2^k results for each 1 among the digits of `count`.
    stack: list[Result] = []
    for count, result in enumerate(results, 1):
        carry = count
        while carry % 2 == 0:
            result = merge(stack.pop(), result)
            carry //= 2
        stack.append(result)
    result = stack.pop()
    while stack:
        result = merge(stack.pop(), result)
    return result

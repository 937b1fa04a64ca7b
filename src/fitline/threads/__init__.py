"""Ordered work on threads, within the limits that the user has set."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from typing import Generic, TypeVar

from .blas import blas_limits, serial_blas, with_serial_blas

__all__ = ["merge_in_order", "ordered_map", "serial_blas", "thread_count", "with_help", "with_serial_blas"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """The usable cores, or fewer if the environment or threadpoolctl says so."""
    limits = [_CORES, *blas_limits()]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        setting = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a list, with the outermost first
        if setting.isdecimal():
            limits.append(int(setting))
    return max(1, min(limits))


@cache
def _pool(helpers: int) -> Executor:
    """Calls under the same limit share a pool, so that nested and chained ones keep to it together."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max_workers=helpers, thread_name_prefix="fitline")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child process has none of its parent's threads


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
        oldest = self._results.popleft()
        with serial_blas():
            self._call_helpers()
            while not oldest.done() and self._work_on_one():
                pass
            return oldest.result()

    def drop_unclaimed(self) -> None:
        self._unclaimed.clear()

    def wait_for_helpers(self) -> None:
        """One that has not started is called off, since the pool may be busy with the caller's own caller."""
        wait([helper for helper in self._helpers if not helper.cancel()])

    def _call_helpers(self) -> None:
        self._helpers = [helper for helper in self._helpers if not helper.done()]
        wanted = min(self._threads, len(self._unclaimed)) - 1  # the caller is a worker too
        # Once the main thread has ended, or where no thread can be started, the caller does all the work.
        with suppress(RuntimeError):
            for _ in range(wanted - len(self._helpers)):
                context = copy_context()  # which holds the caller's `np.errstate`
                self._helpers.append(_pool(self._threads - 1).submit(context.run, self._work_on_all))

    def _work_on_all(self) -> None:
        with serial_blas():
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
    try:
        while True:
            for item in islice(source, 2 * threads - len(tasks)):
                tasks.add(item)
            if not tasks:
                break
            yield tasks.next_result()
    except GeneratorExit:  # it may come from the garbage collector, on any thread, so this must not wait
        tasks.drop_unclaimed()
        raise
    except BaseException:
        tasks.drop_unclaimed()
        tasks.wait_for_helpers()
        raise
    tasks.wait_for_helpers()  # so that BLAS is restored by the time that the call returns


def with_help(lead: Callable[[], bool], assist: Callable[[], None], most: int) -> None:
    """Run `lead` here, and `assist` on up to `most` other threads. All claim their work from one store.

    `lead` goes on until nothing is left to claim, and says whether the others have finished too.
    """
    helpers: list[Future[None]] = []
    if most > 0:
        others = thread_count() - 1
        with suppress(RuntimeError):  # as in `_Tasks`
            for _ in range(min(most, others)):
                helpers.append(_pool(others).submit(assist))
    is_finished = lead()
    for helper in helpers:
        if not helper.cancel() and not is_finished:
            helper.result()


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

"""Holding BLAS to one thread, because how it shares out a sum changes the last bits.

threadpoolctl finds the libraries, and their limits are then set directly. Its own setter obeys only one thread at a
time, so it would ignore fitline in some threads, and the user in others.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Library(NamedTuple):
    path: str
    get_limit: Callable[[], int]
    set_limit: Callable[[int], Any]
    per_thread: bool  # whether each thread has a limit of its own, or the process has one


def _controls(controller: Any) -> _Library:
    path, code = controller.filepath, controller.dynlib
    if controller.internal_api == "mkl":
        return _Library(path, code.MKL_Get_Max_Threads, code.MKL_Set_Num_Threads_Local, per_thread=True)
    if controller.internal_api != "openblas":
        return _Library(path, controller.get_num_threads, controller.set_num_threads, per_thread=False)
    if controller.threading_layer == "openmp" and hasattr(code, "omp_set_num_threads"):
        return _Library(path, code.omp_get_max_threads, code.omp_set_num_threads, per_thread=True)
    getter = next(name for name in controller.check_symbols if hasattr(code, name))  # builds differ in their prefixes
    return _Library(path, getattr(code, getter), getattr(code, getter.replace("_get_", "_set_")), per_thread=False)


@cache
def _find_libraries(with_scipy: bool) -> list[_Library]:
    from threadpoolctl import ThreadpoolController

    return list(map(_controls, ThreadpoolController().select(user_api="blas").lib_controllers))


def _libraries() -> list[_Library]:
    """SciPy brings a BLAS of its own, so the search is made again once that is loaded."""
    return _find_libraries("scipy.linalg._flapack" in sys.modules)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.entered: list[list[_Library]] = []  # for each `serial_blas` that it is inside, the libraries held
        self.lowered: dict[str, tuple[_Library, int]] = {}  # as `_SerialBlas._lowered`, for those that are per thread


class _SerialBlas:
    """A context that any threads may enter, in any order and to any depth. The last to leave restores the limits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread = _ThreadState()
        self._threads_inside = 0
        self._lowered: dict[str, tuple[_Library, int]] = {}  # by path, each library with the limit that it had

    def __enter__(self) -> None:
        thread, libraries = self._thread, _libraries()
        entered = thread.entered
        if not entered or entered[-1] is not libraries:
            with self._lock:
                for library in libraries:
                    limit = library.get_limit()
                    if limit > 1:
                        lowered = thread.lowered if library.per_thread else self._lowered
                        lowered[library.path] = library, limit
                        library.set_limit(1)
                if not entered:
                    self._threads_inside += 1
        entered.append(libraries)

    def __exit__(self, *exception: object) -> None:
        thread = self._thread
        thread.entered.pop()
        if thread.entered:
            return
        if thread.lowered:
            _restore(thread.lowered)
        with self._lock:
            self._threads_inside -= 1
            if not self._threads_inside:
                _restore(self._lowered)

    def user_limits(self) -> list[int]:
        limits = []
        with self._lock:
            lowered = self._lowered | self._thread.lowered
            for library in _libraries():
                limits.append(lowered[library.path][1] if library.path in lowered else library.get_limit())
        return limits

    def after_fork(self) -> None:
        """A child process has only the thread that forked."""
        self._lock = threading.Lock()
        self._threads_inside = 1 if self._thread.entered else 0
        if not self._threads_inside:
            _restore(self._lowered)


def _restore(lowered: dict[str, tuple[_Library, int]]) -> None:
    for library, limit in lowered.values():
        if library.get_limit() == 1:  # or else the user has set another since
            library.set_limit(limit)
    lowered.clear()


_serial = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial.after_fork)


def serial_blas() -> _SerialBlas:
    """A context in which the BLAS libraries that are already loaded use one thread. Never `yield` inside it."""
    return _serial


def with_serial_blas(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run the function inside `serial_blas`. Every public call that computes has this decorator."""

    @wraps(function)
    def held(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _serial:
            return function(*arguments, **keywords)

    return held


def blas_limits() -> list[int]:
    """How many threads each library may use outside `serial_blas`."""
    return _serial.user_limits()

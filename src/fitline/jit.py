"""Compilation with Numba, put off until the work repays the second that loading it takes."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# Interpreted inner-loop steps that take about as long as loading Numba.
_PATIENCE = 1_000_000
_lock = threading.Lock()
_helpers: list[Callable[..., Any]] = []


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """The function may not allocate. In return its arrays need no reference counts, which would slow inner loops."""
    import numba

    options |= {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return numba.njit(**options)(function)


def helper(function: Function) -> Function:
    """Mark a plain function as one that a `Loop` calls."""
    _helpers.append(function)
    return function


class Loop:
    """A function that is interpreted until that has cost as much as compiling. Both ways give the same bits."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        self._spent = 0.0

    def __call__(self, steps: float, *arguments: Any) -> Any:
        """Run it, where `steps` is about how many inner-loop steps the whole job takes."""
        if self._compiled is None:
            self._spent += steps
            if self._spent < _PATIENCE:
                return self._function(*arguments)
            self._compile()
        return self._compiled(*arguments)

    def _compile(self) -> None:
        from numba.extending import register_jitable

        with _lock:
            while _helpers:
                register_jitable(error_model="numpy", forceinline=True, _nrt=False)(_helpers.pop())
            self._compiled = self._compiled or compiled(self._function)

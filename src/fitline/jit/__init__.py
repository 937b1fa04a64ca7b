"""Compilation with Numba, put off until the work repays the second that loading it takes.

Numba's cache watches only the file that a compiled function is in. After changing a helper or a `NamedTuple` that it
takes from another file, delete the `__pycache__` folders.
"""

import math
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Interpreted inner-loop steps that take about as long as loading Numba.
_PATIENCE = 1_000_000
_ONCE_LOADED = 0.02  # the share of that time that one more cached loop then takes
_CACHE_LINE = 64  # bytes
_lock = threading.Lock()
_unregistered_helpers: list[Callable[..., Any]] = []


def can_compile() -> bool:
    """False under NUMBA_DISABLE_JIT, when the kernels cannot run at all. Asking loads Numba."""
    from numba.core import config

    return not getattr(config, "DISABLE_JIT", False)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """The function as Numba compiles it, on its first call. `options` are those of `numba.njit`.

    It may not allocate. In return its arrays need no reference counts, which would slow inner loops.
    """
    import numba

    from .cache import attach_cache

    options |= {
        "nogil": True,
        "_nrt": False,  # no run-time library, which is what allocates and counts references
        "error_model": "numpy",  # division by zero gives an infinity, and does not raise
        "no_cfunc_wrapper": True,
    }
    dispatcher = numba.njit(**options)(function)
    if can_compile():
        attach_cache(dispatcher)
    return dispatcher


def helper(function: Function) -> Function:
    """Mark a plain function as one that a `Loop` calls."""
    _unregistered_helpers.append(function)
    return function


class Loop:
    """A function that is interpreted until that has cost as much as compiling. Both ways give the same bits.

    It is used as a decorator. A call then has one more argument than the function, `steps`, which comes first.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Callable[..., Any] | None = None
        self._spent = 0.0

    def __call__(self, steps: float, *arguments: Any) -> Any:
        """Run it, where `steps` is about how many inner-loop steps the whole job takes."""
        if self._compiled is not None:
            return self._compiled(*arguments)
        self._spent += steps
        if self._spent < _PATIENCE * (_ONCE_LOADED if "numba" in sys.modules else 1):
            return self._function(*arguments)
        return self._compile()(*arguments)

    def _compile(self) -> Callable[..., Any]:
        from numba.extending import register_jitable

        with _lock:
            while _unregistered_helpers:
                register_jitable(error_model="numpy", forceinline=True, _nrt=False)(_unregistered_helpers.pop())
            if self._compiled is None:  # another thread may have got here first
                self._compiled = compiled(self._function)
            return self._compiled


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float64 work space that starts on a cache line, so that no vector that a loop loads from it straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE // 8)
    start = -buffer.ctypes.data % _CACHE_LINE // 8
    return buffer[start : start + size].reshape(shape)

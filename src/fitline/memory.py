"""Refusing a result that could not fit in memory, before it is built."""

import math
import os
from contextlib import suppress
from pathlib import Path

from .errors import DataError

_SURE_TO_FIT = 2**28  # bytes
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, what: str, remedy: str) -> None:
    """`size` is in bytes, and `what` starts a sentence."""
    if size > _SURE_TO_FIT and size > (limit := _limit()):
        raise DataError(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and there is {limit / 1e9:,.1f} GB. {remedy}"
        )


def _limit() -> float:
    """The least of the machine's memory, a container's, and the address space that the process is allowed."""
    limits = [math.inf]
    with suppress(ImportError):  # Windows has none of these
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)

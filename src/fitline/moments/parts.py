"""Sharing one block's cross products among threads, with no Python between a thread's start and its end.

A pass over memory takes so little time that the threads would spend much of it waiting for the interpreter. So the rows
are cut into parts, by their number alone, and each thread claims the next part until none is left. A part has sums of
its own, and those are added in order, so the bits do not depend on who summed which. Importing this module loads Numba.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import aligned_zeros, compiled
from .cross_products import Work, round_sums, rounded_length, sum_rows, unpack
from .lanes import WIDTH, add, add_atomically, add_compensated, load, store, zeros
from .screening import Gaps
from .tile import ROWS, Dense

_MOST_PARTS = 32
_LEAST_VALUES, _LEAST_ROWS = 2**16, 2048  # in a part, so that rounding its sums takes little of its time
_CLAIMED, _FINISHED = range(2)
_LOOKS = 100_000  # at the other threads' progress, before the caller goes to sleep: about half a millisecond


class Parts(NamedTuple):
    rows: int  # in each but the last
    sums: np.ndarray  # (parts, rounded sums)
    counts: np.ndarray  # (parts, slots): `Gaps.counts` for each
    progress: np.ndarray  # how many are _CLAIMED, and how many _FINISHED


def new_parts(dense: Dense, gaps: Gaps, shared: bool) -> Parts:
    """Just one, unless they are to be `shared`."""
    columns = len(dense.columns)
    wanted = min(_MOST_PARTS, dense.size * columns // _LEAST_VALUES, dense.size // _LEAST_ROWS) if shared else 1
    rows = math.ceil(dense.size / max(wanted, 1) / ROWS) * ROWS
    count = math.ceil(dense.size / rows)
    return Parts(
        rows=rows,
        sums=aligned_zeros(count, rounded_length(columns)),
        counts=np.zeros((count, len(gaps.counts)), np.int64),
        progress=np.zeros(2, np.int64),
    )


@compiled
def sum_parts(dense: Dense, nulls: np.ndarray, shift: np.ndarray, parts: Parts, work: Work, lingers: bool) -> bool:
    """Sum parts until none is left, and say whether the other threads have finished theirs too.

    A thread that `lingers` waits a little for that, since it would take longer to wake. `nulls` is `Gaps.nulls`.
    """
    screened = False  # most data are clean, and screening changes nothing in clean rows, so it waits for a NaN
    for slot in range(len(nulls)):
        screened |= nulls[slot] != 0
    count = len(parts.sums)
    part = add_atomically(parts.progress, _CLAIMED, 1)
    while part < count:
        first, stop = part * parts.rows, min((part + 1) * parts.rows, dense.size)
        gaps = Gaps(nulls, parts.counts[part])
        is_finite = sum_rows(dense, gaps, shift, work, first, stop, screened)
        if not is_finite and not screened and len(nulls) > 0:
            screened = True
            continue
        round_sums(work.sums, parts.sums[part])
        add_atomically(parts.progress, _FINISHED, 1)
        part = add_atomically(parts.progress, _CLAIMED, 1)
    looks_left = _LOOKS if lingers else 0
    while add_atomically(parts.progress, _FINISHED, 0) < count:
        if looks_left == 0:
            return False
        looks_left -= 1
    return True


@compiled
def add_parts(sums: np.ndarray, room: np.ndarray, products: np.ndarray) -> None:
    """Fill `products` with the total of `Parts.sums`, whose first row it spoils. It needs `room` for two vectors."""
    for at in range(0, sums.shape[1], WIDTH):
        store(room, 0, zeros())
        store(room, WIDTH, zeros())
        for part in range(len(sums)):
            add_compensated(room, 0, load(sums[part], at))
        store(sums[0], at, add(load(room, 0), load(room, WIDTH)))
    unpack(sums[0], products)

"""Leaving out the rows that lack a value while they are in the tile, which saves a scan of the data for them.

Rows are taken 64 at a time, as the bits of a word. Importing this module loads Numba.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .lanes import (
    WIDTH,
    count_bits,
    inlined,
    lanes_not_numbers,
    lanes_positive,
    load,
    prefetch,
    read_bits,
    store,
    subroutine,
    without_lanes,
)
from .tile import PITCH, ROWS, Dense, gather_unweighted, weigh_columns

_WORD = 64


class Gaps(NamedTuple):
    """Both are by slot, and empty if the rows may not be screened."""

    nulls: np.ndarray  # the place, as `read_bits` takes it, of a bit for each row that marks the nulls; or 0
    counts: np.ndarray  # of the rows with a weight that lack the column; in slot 0, of those that lack any


@subroutine
def gather_complete(
    dense: Dense, gaps: Gaps, shift: np.ndarray, start: int, step: int, count: int, screened: bool
) -> None:
    """`gather`. If `screened`, each row that has a NaN or a null gets a weight of 0, and adds to the counts."""
    weighted = gather_unweighted(dense, shift, start, step, count, screened)
    if screened:
        _drop_incomplete(dense.tile, gaps, start, step, count)
    if weighted:
        weigh_columns(dense)


@inlined
def _drop_incomplete(tile: np.ndarray, gaps: Gaps, start: int, step: int, count: int) -> None:
    for first in range(0, count, _WORD):
        weighted = incomplete = np.uint64(0)
        for row in range(0, _WORD, WIDTH):
            weighted |= lanes_positive(load(tile, first + row)) << np.uint64(row)
        for slot in range(1, len(gaps.counts)):
            lacking = np.uint64(0)
            for row in range(0, _WORD, WIDTH):
                lacking |= lanes_not_numbers(load(tile, slot * PITCH + first + row)) << np.uint64(row)
            if gaps.nulls[slot]:
                lacking |= _marks(gaps.nulls[slot] + start + first * step, step, min(_WORD, count - first))
            lacking &= weighted
            gaps.counts[slot] += count_bits(lacking)
            incomplete |= lacking
        gaps.counts[0] += count_bits(incomplete)
        for row in range(0, _WORD, WIDTH):
            store(tile, first + row, without_lanes(load(tile, first + row), incomplete >> np.uint64(row)))


@inlined
def _marks(place: int, step: int, count: int) -> np.uint64:
    """`count` bits that lie `step` apart. Any after them in the word mean nothing."""
    if step == 1:
        prefetch((place + 4 * ROWS) >> 3)
        return read_bits(place)
    bits = np.uint64(0)
    for row in range(count):
        bits |= (read_bits(place + row * step) & np.uint64(1)) << np.uint64(row)
    return bits

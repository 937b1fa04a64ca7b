"""Seeded samples of the rows, the same whatever the source and its batches.

A row's chance is half by count and half by its *importance*, such as its leverage, so that rare levels are not missed.
A row that is drawn stands for as many as the reciprocal of its chance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..rows.folds import scramble


class Drawn(NamedTuple):
    """The rows that were drawn from one block."""

    block: Block
    places: np.ndarray  # in that block
    shares: np.ndarray  # of all the rows' chances
    lots: np.ndarray  # a row is in a sample of any size that is above its lot


def draw(
    estimate: Estimate, block: Block, positions: np.ndarray, importance: np.ndarray | None, size: float, seed: int
) -> Drawn:
    """From the rows used. `importance` sums to 1 over all of them, and is needless if they are few."""
    counts = block.row_weights() if estimate.selection.has_frequencies else 1.0
    by_count = counts / estimate.tally.n
    shares = np.full(block.size, by_count) if importance is None else (by_count + importance) / 2
    lots = (scramble(positions, seed) >> np.uint64(11)).view(np.int64) * 2.0**-53 / shares
    taken = np.flatnonzero(lots < (size if estimate.tally.rows > size else np.inf))
    return Drawn(block.take(taken), taken, shares[taken], lots[taken])


def chances(shares: np.ndarray, size: float) -> np.ndarray:
    """Of being in a sample of that size."""
    return np.minimum(size * shares, 1)

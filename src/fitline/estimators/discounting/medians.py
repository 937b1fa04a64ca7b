"""The median of any number of values in bounded memory, from one pass that is told roughly where it lies."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...moments.quantiles import Histogram

EVERYWHERE = (0.0, math.inf)


class Bracketed(NamedTuple):
    """Values that are not negative: a count of those below a bracket, and a histogram of those within it."""

    below: float
    within: Histogram

    @classmethod
    def of(cls, values: np.ndarray, frequencies: np.ndarray | None, bracket: tuple[float, float]) -> Bracketed:
        if bracket == EVERYWHERE:
            return cls(0.0, Histogram.of(values, frequencies))
        is_below = values < bracket[0]
        within = np.flatnonzero((values <= bracket[1]) ^ is_below)
        if frequencies is None:
            return cls(float(np.count_nonzero(is_below)), Histogram.of(values[within], None))
        return cls(float(frequencies @ is_below), Histogram.of(values[within], frequencies[within]))

    def merge(self, other: Bracketed) -> Bracketed:
        return Bracketed(self.below + other.below, self.within.merge(other.within))

    def median(self, n: int) -> tuple[float, float] | None:
        """Of all n values, and the most by which that may be wrong; or None if it lies outside the bracket."""
        bins, counts, dropped_bits, _, _ = self.within
        ranks = [(n - 1) // 2 - self.below, n // 2 - self.below]
        places = counts.cumsum().searchsorted(ranks, "right")
        if ranks[0] < 0 or places[1] == len(bins):
            return None
        keys = bins[places] << dropped_bits  # which are the bits of a value that is not negative
        least, greatest = (sum(each.view(float).tolist()) / 2 for each in (keys, keys + (2**dropped_bits - 1)))
        return (least + greatest) / 2, (greatest - least) / 2

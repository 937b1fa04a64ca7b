"""Exact quantiles of any number of rows, in bounded memory.

A pass counts the values in bins, which are as narrow as their limited number allows. If each holds one value, the
quantiles are read off. Otherwise the next pass looks only within the bins that hold them. A million distinct values
take two passes. Nothing is sampled or rounded, so the result is the same however the rows are cut into batches.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_MOST_BINS = 2**14
_ALL_BUT_SIGN = np.int64(2**63 - 1)


class Histogram(NamedTuple):
    """A value's *key* is its bits, as an integer that sorts as it does. Its bin is the key less its last bits."""

    bins: np.ndarray  # those that have a value, in order
    counts: np.ndarray
    dropped_bits: int  # the fewest that leave few enough bins
    least: float
    greatest: float

    @classmethod
    def of(cls, values: np.ndarray, frequencies: np.ndarray | None, search: Search | None = None) -> Histogram:
        """Of finite values: all of them, or those that a search has been narrowed to."""
        values = np.add(values, 0.0, dtype=float)  # a copy, with no negative zero
        if frequencies is None:
            values.sort()
        else:
            order = values.argsort()
            values, frequencies = values[order], frequencies[order]
        least, greatest = (float(values[0]), float(values[-1])) if len(values) else (math.inf, -math.inf)
        keys = _flipped(values.view(np.int64))
        if search:
            spans = zip(keys.searchsorted(search.lows), keys.searchsorted(search.highs, "right"))
            within = np.concatenate([np.arange(start, stop) for start, stop in spans])
            keys, frequencies = keys[within], None if frequencies is None else frequencies[within]
        return cls(*_pooled(keys, frequencies), least, greatest)

    def merge(self, other: Histogram) -> Histogram:
        dropped = max(self.dropped_bits, other.dropped_bits)
        bins = np.concatenate([each.bins >> (dropped - each.dropped_bits) for each in (self, other)])
        order = bins.argsort(kind="stable")
        bins, counts, more = _pooled(bins[order], np.concatenate([self.counts, other.counts])[order])
        return Histogram(bins, counts, dropped + more, min(self.least, other.least), max(self.greatest, other.greatest))


class Search(NamedTuple):
    """Each quantile lies some fraction of the way from one order statistic to the next."""

    ranks: np.ndarray  # (quantiles, 2): of those two, from 0, among the values that are still looked at
    fractions: np.ndarray
    lows: np.ndarray  # the ranges of keys that are still looked at, in order
    highs: np.ndarray

    @classmethod
    def for_equal_parts(cls, parts: int, histogram: Histogram) -> Search:
        """For the quantiles at 1/parts, 2/parts and so on, by R's default definition, which is its type 7."""
        last = int(histogram.counts.sum()) - 1
        places = [divmod(last * step, parts) for step in range(1, parts)]
        return cls(
            ranks=np.array([(rank, rank + (remainder > 0)) for rank, remainder in places], float).reshape(-1, 2),
            fractions=np.array([remainder / parts for _, remainder in places]),
            lows=np.array([-_ALL_BUT_SIGN - 1]),
            highs=np.array([_ALL_BUT_SIGN]),
        )

    def after(self, histogram: Histogram) -> Search | list[float]:
        """The quantiles, or else a narrower search."""
        bins, counts, dropped_bits, _, _ = histogram
        up_to = counts.cumsum()
        holding = np.minimum(up_to.searchsorted(self.ranks, "right"), len(bins) - 1)
        if not dropped_bits or not len(holding):
            below, above = _flipped(bins[holding]).view(float).T
            return (below + self.fractions * (above - below)).tolist()
        kept = np.unique(holding)
        left_out_before = up_to[holding] - counts[kept].cumsum()[kept.searchsorted(holding)]
        lows = bins[kept] << dropped_bits
        return Search(self.ranks - left_out_before, self.fractions, lows, highs=lows + (2**dropped_bits - 1))


def _flipped(bits: np.ndarray) -> np.ndarray:
    """Keys from the bits of floats, or those from keys: the negative ones run the other way."""
    return bits ^ (bits >> 63 & _ALL_BUT_SIGN)


def _pooled(keys: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, int]:
    """For keys in order: their bins, the count in each, and how many bits were dropped."""
    if not len(keys):
        return keys, np.empty(0), 0
    changes, dropped = (keys[1:] ^ keys[:-1]).view(np.uint64), 0  # the bits that differ between neighbours
    if np.count_nonzero(changes) >= _MOST_BINS:
        dropped = int(np.partition(changes, -_MOST_BINS)[-_MOST_BINS]).bit_length()
    starts = np.append(0, np.flatnonzero(changes >= np.uint64(2**dropped)) + 1)
    pooled = np.diff(starts, append=len(keys)).astype(float) if counts is None else np.add.reduceat(counts, starts)
    return keys[starts] >> dropped, pooled, dropped

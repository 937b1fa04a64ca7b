"""Sums by whole-number key, for when few of the possible keys occur."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from ..extended import Numbers, like
from ..threads import merge_in_order

_LEAST_TO_ADD_UP = 2**21  # keys


class KeyedSums(NamedTuple):
    keys: np.ndarray  # sorted, distinct and not negative
    sums: Numbers  # a value or a row for each key

    def merge(self, other: KeyedSums) -> KeyedSums:
        if np.array_equal(self.keys, other.keys):
            return KeyedSums(self.keys, self.sums + other.sums)
        keys = sorted_union(self.keys, other.keys)
        finer_precision = self.sums[:0] + other.sums[:0]
        sums = like(finer_precision, np.zeros((len(keys), *self.sums.shape[1:])))
        sums[keys.searchsorted(self.keys)] = self.sums
        places = keys.searchsorted(other.keys)
        sums[places] = sums[places] + other.sums
        return KeyedSums(keys, sums)


class PendingSums(NamedTuple):
    """Float64 sums by key from several batches. They are added up only once there are enough of them to repay it."""

    possible: int  # every key is below this
    parts: list[KeyedSums]

    def merge(self, other: PendingSums) -> PendingSums:
        merged = PendingSums(self.possible, self.parts + other.parts)
        sizes = [len(part.keys) for part in merged.parts]
        if sum(sizes) < 2 * min(self.possible, max(*sizes, _LEAST_TO_ADD_UP)):
            return merged
        return PendingSums(self.possible, [merged.total()])

    def total(self) -> KeyedSums:
        """It has every possible key, unless few of them occur."""
        if 2 * sum(len(part.keys) for part in self.parts) < self.possible:
            return merge_in_order(self.parts, KeyedSums.merge)
        return KeyedSums(np.arange(self.possible), self.table())

    def table(self) -> np.ndarray:
        """With a row for every possible key."""
        whole = [part.sums for part in self.parts if len(part.keys) == self.possible]
        if len(whole) == len(self.parts):
            return reduce(np.add, whole)
        example = self.parts[0].sums
        table = np.zeros((self.possible, *example.shape[1:]), example.dtype)
        for keys, sums in self.parts:
            is_a_range = len(keys) and keys[-1] - keys[0] == len(keys) - 1
            table[slice(keys[0], keys[-1] + 1) if is_a_range else keys] += sums
        return table


def sorted_union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two arrays that are in order already, which a stable sort merges quickly."""
    both = np.sort(np.concatenate([first, second]), kind="stable")
    return both[np.append(True, both[1:] != both[:-1])[: len(both)]]

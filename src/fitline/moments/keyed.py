"""Sums by whole-number key, for when few of the possible keys occur."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..extended import Numbers, like


class KeyedSums(NamedTuple):
    keys: np.ndarray  # sorted, distinct and not negative
    sums: Numbers  # a value or a row for each key

    def merge(self, other: KeyedSums) -> KeyedSums:
        if np.array_equal(self.keys, other.keys):
            return KeyedSums(self.keys, self.sums + other.sums)
        both = np.sort(np.concatenate([self.keys, other.keys]), kind="stable")  # quick, on two sorted runs
        keys = both[np.diff(both, prepend=-1) != 0]
        finer_precision = self.sums[:0] + other.sums[:0]
        sums = like(finer_precision, np.zeros((len(keys), *self.sums.shape[1:])))
        sums[keys.searchsorted(self.keys)] = self.sums
        places = keys.searchsorted(other.keys)
        sums[places] = sums[places] + other.sums
        return KeyedSums(keys, sums)

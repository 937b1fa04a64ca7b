"""The sums of one column by code, in NumPy, without the loss that a large mean would cause."""

import numpy as np

from ..extended import Extended, Numbers, exact_sum, extend, power_of_two, rounded


class SumsByCode:
    """For rows with codes from 0 to `count`. Those with the code `count` itself are left out, and may hold anything."""

    def __init__(self, rows: int, codes: np.ndarray | None, count: int, frequencies: np.ndarray | None) -> None:
        """With no `codes`, all the rows have 0."""
        self._codes, self._count, self._frequencies = codes, count, frequencies
        self._first = 0 if codes is None or not rows or codes[0] < count else int(np.argmax(codes < count))
        if frequencies is not None:
            self.counts = self._plain(frequencies)
        elif codes is None:
            self.counts = np.eye(1, count)[0] * rows
        else:
            self.counts = np.bincount(codes, minlength=count + 1)[:count].astype(float)

    def of(self, values: Numbers) -> Extended:
        """`values` may be a scalar. They are summed about the first of them, in their own precision."""
        if not self.counts.any():
            return extend(self.counts)
        if not np.ndim(rounded(values)):
            return extend(values) * self.counts
        origin = float(rounded(values)[self._first])
        with np.errstate(all="ignore"):
            rest = values - origin if isinstance(values, Extended) else np.subtract(values, origin, dtype=float)
            if self._frequencies is not None:
                rest = rest * self._frequencies
            sums = self._precise(rest) if isinstance(rest, Extended) else self._plain(rest)
        return extend(origin) * self.counts + sums

    def _plain(self, values: np.ndarray) -> np.ndarray:
        if self._codes is None:
            return np.eye(1, self._count)[0] * values.sum()
        return np.bincount(self._codes, values, self._count + 1)[: self._count]

    def _precise(self, values: Extended) -> Extended:
        """The leading digits are put on a grid so coarse that their sums are exact."""
        sizes = np.abs(values.high if self._codes is None else values.high[self._codes < self._count])
        rounder = 3 * power_of_two(sizes.sum())
        leading = (values.high + rounder) - rounder
        return exact_sum(self._plain(leading), self._plain((values.high - leading) + values.low))

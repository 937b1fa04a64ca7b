"""The weighted sums of products of `[1 X y]` about a point near the means, and their merge."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..extended import Extended, Numbers, extend, like, rearranged, rounded
from .keyed import KeyedSums

NO_PAIRS = KeyedSums(np.empty(0, np.int64), np.empty(0))


class Moments(NamedTuple):
    """Indexed by slot (see `fitline.block`). The dense slots are shifted; the ones and the sparse slots are not."""

    shift: np.ndarray  # (dense slots,)
    head: Numbers  # (dense slots, all slots): their products; row 0 holds the total weight and the sums
    tail: KeyedSums  # the upper triangle of products between sparse columns, keyed by row * width + column
    bulk: np.ndarray  # (dense slots,): the sums of squares that passed through the arithmetic, before any cancelled
    roundoff: float  # a product's typical error, relative to the root of its two bulks

    @property
    def weight(self) -> float:
        return float(rounded(self.head)[0, 0])

    @property
    def precise(self) -> bool:
        return isinstance(self.head, Extended)

    @property
    def finite(self) -> bool:
        return math.isfinite(sum(self.bulk.tolist()) + (rounded(self.tail.sums).sum() if len(self.tail.keys) else 0))

    @property
    def sparse_width(self) -> int:
        return self.head.shape[1] - len(self.shift)

    def means(self) -> np.ndarray:
        """Of every slot."""
        means = rounded(self.head)[0] / self.weight
        means[: len(self.shift)] += self.shift
        return means

    def centred_squares(self) -> np.ndarray:
        """Every slot's sum of squares about its mean."""
        sums = self.head[0]
        return np.maximum(rounded(self.squares() - sums * (sums / sums[0])), 0)

    def squares(self) -> Numbers:
        """Every slot's sum of squares about the shift."""
        height, width = len(self.shift), self.sparse_width
        squares = like(self.head, np.zeros(height + width))
        squares[:height] = rearranged(np.diagonal, self.head)
        if width:
            rows, columns = np.divmod(self.tail.keys, width)
            squares[height + rows[rows == columns]] = self.tail.sums[rows == columns]
        return squares

    def all_bulk(self) -> np.ndarray:
        if not self.sparse_width:
            return self.bulk
        return np.concatenate([self.bulk, rounded(self.squares())[len(self.shift) :]])

    def about(self, shift: np.ndarray) -> Moments:
        """The same rows, about another point."""
        step = like(self.head, self.shift) - shift
        head = self.head + step[:, None] * self.head[0]
        head[:, : len(shift)] = head[:, : len(shift)] + head[:, :1] * step
        return Moments(shift, head, self.tail, self.bulk + self.weight * rounded(step) ** 2, self.roundoff)

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows."""
        if other.weight == 0 or self.weight == 0:
            return other if self.weight == 0 else self
        with np.errstate(all="ignore"):  # an overflow is found and named once the pass is over
            shift = self.shift + (other.shift - self.shift) * (other.weight / (self.weight + other.weight))
            first, second = self.about(shift), other.about(shift)
            tail = self.tail.merge(other.tail) if self.sparse_width else self.tail
            roundoff = max(self.roundoff, other.roundoff)
            return Moments(shift, first.head + second.head, tail, first.bulk + second.bulk, roundoff)

    def extended(self) -> Moments:
        """The same values, no more accurate, in the type whose arithmetic loses nothing more."""
        return self._replace(head=extend(self.head), tail=KeyedSums(self.tail.keys, extend(self.tail.sums)))

    def gram(self, slots: np.ndarray) -> Numbers:
        """The square matrix of products of the given slots."""
        height, width = len(self.shift), self.sparse_width
        if not width:
            return self.head[slots[:, None], slots] if self.precise else self.head.take(slots, 0).take(slots, 1)
        place = np.full(height + width, -1)
        place[slots] = np.arange(len(slots))
        rows, columns = (place[height + index] for index in np.divmod(self.tail.keys, width))
        wanted = (rows >= 0) & (columns >= 0)
        dense = np.flatnonzero(slots < height)
        matrix = like(self.head, np.zeros((len(slots), len(slots))))
        matrix[rows[wanted], columns[wanted]] = matrix[columns[wanted], rows[wanted]] = self.tail.sums[wanted]
        matrix[dense] = products = self.head[slots[dense]][:, slots]
        matrix[:, dense] = products.T
        return matrix

    def widened(self, places: np.ndarray, width: int) -> Moments:
        """With the sparse columns moved to `places` among `width`, as when new levels appear."""
        height = len(self.shift)
        head = like(self.head, np.zeros((height, height + width)))
        head[:, np.concatenate([np.arange(height), height + places])] = self.head
        rows, columns = (places[index] for index in np.divmod(self.tail.keys, len(places)))
        keys = np.minimum(rows, columns) * width + np.maximum(rows, columns)
        order = np.argsort(keys)
        return self._replace(head=head, tail=KeyedSums(keys[order], self.tail.sums[order]))

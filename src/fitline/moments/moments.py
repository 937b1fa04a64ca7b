"""The weighted sums of products of some columns about a point near their means, and the merge of two such sets."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..extended import Extended, Numbers, extend, like, rearranged, rounded
from .keyed import KeyedSums

NO_PAIRS = KeyedSums(np.empty(0, np.int64), np.empty(0))


class Moments(NamedTuple):
    """Z'WZ, where Z has a column for each slot (see `fitline.block`). No column is marked as a response.

    The dense columns are taken less `shift`, which keeps their products from cancelling. The ones and the sparse
    columns are not shifted.
    """

    shift: np.ndarray  # (dense slots,)
    dense_products: Numbers  # (dense slots, all slots); row 0 holds the total weight and each column's sum
    sparse_products: KeyedSums  # the upper triangle among the sparse columns, keyed by row * width + column
    gross_squares: np.ndarray  # (dense slots,): the squares that passed through the arithmetic, before any cancelled
    roundoff: float  # a product's typical error, relative to the root of its two columns' gross squares

    @property
    def weight(self) -> float:
        return float(rounded(self.dense_products)[0, 0])

    @property
    def precise(self) -> bool:
        """Whether they are held in extended precision."""
        return isinstance(self.dense_products, Extended)

    @property
    def finite(self) -> bool:
        total = sum(self.gross_squares.tolist())
        if len(self.sparse_products.keys):
            total += rounded(self.sparse_products.sums).sum()
        return math.isfinite(total)

    @property
    def sparse_width(self) -> int:
        return self.dense_products.shape[1] - len(self.shift)

    def means(self) -> np.ndarray:
        """Of every slot."""
        means = rounded(self.dense_products)[0] / self.weight
        means[: len(self.shift)] += self.shift
        return means

    def centred_squares(self) -> np.ndarray:
        """Every slot's sum of squares about its mean: Σwz² − (Σwz)² / Σw."""
        sums = self.dense_products[0]
        return np.maximum(rounded(self.squares() - sums * (sums / sums[0])), 0)

    def squares(self) -> Numbers:
        """Every slot's sum of squares about the shift."""
        dense = len(self.shift)
        squares = like(self.dense_products, np.zeros(dense + self.sparse_width))
        squares[:dense] = rearranged(np.diagonal, self.dense_products)
        if self.sparse_width:
            rows, columns = self._sparse_pairs()
            diagonal = rows == columns
            squares[dense + rows[diagonal]] = self.sparse_products.sums[diagonal]
        return squares

    def all_gross_squares(self) -> np.ndarray:
        """Of every slot. A sparse column is never shifted, so nothing in its squares has cancelled."""
        if not self.sparse_width:
            return self.gross_squares
        return np.concatenate([self.gross_squares, rounded(self.squares())[len(self.shift) :]])

    def gram(self, slots: np.ndarray) -> Numbers:
        """The square matrix of products of the given slots."""
        if not self.sparse_width:
            return self.products(slots, slots)
        dense = len(self.shift)
        position_of = np.full(dense + self.sparse_width, -1)
        position_of[slots] = np.arange(len(slots))
        matrix = like(self.dense_products, np.zeros((len(slots), len(slots))))

        rows, columns = (position_of[dense + index] for index in self._sparse_pairs())
        wanted = (rows >= 0) & (columns >= 0)
        rows, columns = rows[wanted], columns[wanted]
        matrix[rows, columns] = matrix[columns, rows] = self.sparse_products.sums[wanted]

        dense_positions = np.flatnonzero(slots < dense)
        products = self.products(slots[dense_positions], slots)
        matrix[dense_positions] = products
        matrix[:, dense_positions] = products.T
        return matrix

    def products(self, dense_slots: np.ndarray, slots: np.ndarray) -> Numbers:
        """The products of some dense slots, one to a row, with any slots."""
        if self.precise:
            return self.dense_products[dense_slots[:, None], slots]
        return self.dense_products.take(dense_slots, axis=0).take(slots, axis=1)

    def about(self, shift: np.ndarray) -> Moments:
        """The same rows, about another point: each dense column z becomes z + step."""
        step = like(self.dense_products, self.shift) - shift
        products = self.dense_products + step[:, None] * self.dense_products[0]  # the left factor of each product
        products[:, : len(shift)] = products[:, : len(shift)] + products[:, :1] * step  # and the right one
        return Moments(
            shift=shift,
            dense_products=products,
            sparse_products=self.sparse_products,
            gross_squares=self.gross_squares + self.weight * rounded(step) ** 2,
            roundoff=self.roundoff,
        )

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows, about their joint means."""
        if self.weight == 0:
            return other
        if other.weight == 0:
            return self
        with np.errstate(all="ignore"):  # an overflow is found and named once the pass is over
            shift = self.shift + (other.shift - self.shift) * (other.weight / (self.weight + other.weight))
            first, second = self.about(shift), other.about(shift)
            pairs = self.sparse_products.merge(other.sparse_products) if self.sparse_width else self.sparse_products
            return Moments(
                shift=shift,
                dense_products=first.dense_products + second.dense_products,
                sparse_products=pairs,
                gross_squares=first.gross_squares + second.gross_squares,
                roundoff=max(self.roundoff, other.roundoff),
            )

    def extended(self) -> Moments:
        """The same values, no more accurate, in the type whose arithmetic loses nothing more."""
        return self._converted(extend)

    def in_float64(self) -> Moments:
        """The nearest values in float64."""
        return self._converted(rounded)

    def select(self, dense_slots: np.ndarray) -> Moments:
        """The moments of some of the dense columns, with all the sparse ones."""
        sparse_slots = len(self.shift) + np.arange(self.sparse_width)
        return self._replace(
            shift=self.shift[dense_slots],
            dense_products=self.products(dense_slots, np.concatenate([dense_slots, sparse_slots])),
            gross_squares=self.gross_squares[dense_slots],
        )

    def widened(self, places: np.ndarray, width: int) -> Moments:
        """With the sparse columns moved to `places` among `width`, as when new levels appear."""
        dense = len(self.shift)
        products = like(self.dense_products, np.zeros((dense, dense + width)))
        products[:, np.concatenate([np.arange(dense), dense + places])] = self.dense_products
        rows, columns = (places[index] for index in self._sparse_pairs())
        keys = np.minimum(rows, columns) * width + np.maximum(rows, columns)
        order = np.argsort(keys)
        pairs = KeyedSums(keys[order], self.sparse_products.sums[order])
        return self._replace(dense_products=products, sparse_products=pairs)

    def _sparse_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two sparse columns that make each of `sparse_products`."""
        return np.divmod(self.sparse_products.keys, self.sparse_width)

    def _converted(self, convert: Callable[[Numbers], Numbers]) -> Moments:
        pairs = KeyedSums(self.sparse_products.keys, convert(self.sparse_products.sums))
        return self._replace(dense_products=convert(self.dense_products), sparse_products=pairs)

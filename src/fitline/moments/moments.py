"""The weighted sums of products of some columns about a point near their means, and the merge of two such sets."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..extended import Extended, Numbers, extend, like, rearranged, rounded
from .keyed import KeyedSums

MANY_SLOTS = 129  # from here on, each pass over the products counts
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
        """The square matrix of products of the given slots. It may be the moments' own, so do not change it."""
        if not self.sparse_width:
            if len(slots) >= MANY_SLOTS and np.array_equal(slots, np.arange(len(self.shift))):
                return self.dense_products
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
        """The same rows, about another point."""
        return _about([self], shift, self.sparse_products)

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows, about their joint means."""
        return pooled([self, other])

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


def pooled(parts: Sequence[Moments]) -> Moments:
    """The merge of any number of them, in one step."""
    filled = [part for part in parts if part.weight != 0]
    if len(filled) < 2:
        return filled[0] if filled else parts[-1]
    shift, weight, pairs = filled[0].shift, filled[0].weight, filled[0].sparse_products
    with np.errstate(all="ignore"):  # an overflow is found and named once the pass is over
        for part in filled[1:]:
            weight += part.weight
            shift = shift + (part.shift - shift) * (part.weight / weight)
            pairs = pairs.merge(part.sparse_products) if part.sparse_width else pairs
        return _about(filled, shift, pairs)


def _about(parts: list[Moments], shift: np.ndarray, sparse_products: KeyedSums) -> Moments:
    """The sum of some moments about one point. In each of them, a dense column z becomes z + step."""
    steps = [like(part.dense_products, part.shift) - shift for part in parts]
    if len(shift) >= MANY_SLOTS and not any(part.precise for part in parts):
        products = _moved_together([part.dense_products for part in parts], steps)
    else:
        products = reduce(operator.add, [_moved(part.dense_products, step) for part, step in zip(parts, steps)])
    gross_squares = [part.gross_squares + part.weight * rounded(step) ** 2 for part, step in zip(parts, steps)]
    return Moments(
        shift=shift,
        dense_products=products,
        sparse_products=sparse_products,
        gross_squares=reduce(operator.add, gross_squares),
        roundoff=max([part.roundoff for part in parts]),
    )


def _moved(products: Numbers, step: Numbers) -> Numbers:
    moved = products + step[:, None] * products[0]  # the left factor of each product
    moved[:, : len(step)] = moved[:, : len(step)] + moved[:, :1] * step  # and the right one
    return moved


def _moved_together(parts: list[np.ndarray], steps: list[np.ndarray]) -> np.ndarray:
    """The sum of each one `_moved`, with all the outer products taken as one matrix product."""
    lefts, rights = [], []
    for products, step in zip(parts, steps):
        lefts += [step, products[:, 0] + step * products[0, 0]]
        rights += [products[0], np.concatenate([step, np.zeros(products.shape[1] - len(step))])]
    total = np.array(lefts).T @ np.array(rights)
    for products in parts:
        total += products
    return total

"""The equations for the other factors' effects, once the largest factor's are eliminated.

With W the weights of the largest factor's levels, and C the weights of its pairs with the others' levels, their matrix
is S = D'D − C'W⁻¹C. The block of each factor with itself is a graph's Laplacian.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from ..jit import Loop
from .pairs import PairTable
from .products import add_product, reciprocal, shared, through, transposed_product

_MOST_DIRECT = 1500  # levels, for a direct solution
_CHEAP_PRODUCTS = 2**22
_NULL = 1e-11  # a level with less than this share of its weight left is determined by the others

Preconditioner = Callable[[np.ndarray], np.ndarray]


class ReducedSystem:
    """Factor 0 is the largest. A vector has the levels of factors 1, 2, … one after another."""

    def __init__(
        self, weights: Sequence[np.ndarray], pairs: Mapping[tuple[int, int], PairTable], reciprocals: np.ndarray
    ) -> None:
        """`weights` are by factor and level, `pairs` has a table for every two factors, and `reciprocals` is W⁻¹."""
        self._weights, self._pairs, self.reciprocals = weights, pairs, reciprocals
        bounds = np.cumsum([0, *map(len, weights[1:])]).tolist()
        self.spans = {factor: slice(*span) for factor, span in enumerate(pairwise(bounds), 1)}
        self.size = bounds[-1]
        sparse = [table for (first, _), table in pairs.items() if first == 0 and not isinstance(table, np.ndarray)]
        is_direct = self.size <= _MOST_DIRECT and sum(map(_products_in_square, sparse)) <= _CHEAP_PRODUCTS

        # A block is a matrix if that is cheap. The others are applied through the tables of pairs.
        self._blocks: dict[tuple[int, int], Any] = {}
        for first, second in combinations_with_replacement(self.spans, 2):
            if is_direct or any(isinstance(pairs[0, factor], np.ndarray) for factor in (first, second)):
                self._blocks[first, second] = self._dense_block(first, second)
        self._weak = [factor for factor in self.spans if (factor, factor) not in self._blocks]

        self.rank: int | None = None  # if it is known
        self._preconditioners: dict[tuple[int, int], Preconditioner] = {}  # by the bounds of what each is for
        if not self._weak and len(self._blocks) == len(self.spans) * (len(self.spans) + 1) // 2:
            whole = np.block([[self._block(first, second) for second in self.spans] for first in self.spans])
            self._preconditioners[0, self.size], self.rank = _inverse(whole, np.concatenate(weights[1:]))
            return
        for factor, span in self.spans.items():
            if factor in self._weak:
                self._preconditioners[span.start, span.stop] = self._diagonal(factor)
            else:
                self._preconditioners[span.start, span.stop], _ = _inverse(
                    self._blocks[factor, factor], weights[factor]
                )

    def times(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros(vectors.shape)
        for first, rows in self.spans.items():
            for second, columns in self.spans.items():
                product[rows] += self._block_times(first, second, vectors[columns])
        return product

    def preconditioned(self, residuals: np.ndarray) -> np.ndarray:
        return np.vstack([solve(residuals[start:stop]) for (start, stop), solve in self._preconditioners.items()])

    def strengthen(self) -> bool:
        """A thin graph needs more than its diagonal: its Laplacian is made, and factorised approximately."""
        affordable = [
            factor
            for factor in self._weak
            if _products_in_square(self._pairs[0, factor]) <= 64 * self._pairs[0, factor].size + _CHEAP_PRODUCTS
        ]
        self._weak = []
        for factor in affordable:
            span, laplacian = self.spans[factor], _laplacian(self._pairs[0, factor], self.reciprocals)
            self._blocks[factor, factor] = laplacian
            self._preconditioners[span.start, span.stop] = _approximate_inverse(laplacian)
        return bool(affordable)

    def _block(self, first: int, second: int) -> Any:
        return self._blocks[first, second] if first <= second else self._blocks[second, first].T

    def _block_times(self, first: int, second: int, vectors: np.ndarray) -> np.ndarray:
        if (block := self._blocks.get((min(first, second), max(first, second)))) is not None:
            if isinstance(block, np.ndarray):
                return self._block(first, second) @ vectors
            return transposed_product(block, vectors)  # a Laplacian, which is its own transpose
        own = np.zeros((len(self._weights[first]), vectors.shape[1]))
        if first == second:
            own = self._weights[first][:, None] * vectors
        elif first > second:
            own = transposed_product(self._pairs[second, first], vectors)
        else:
            add_product(self._pairs[first, second], np.ones(len(own)), vectors, own)
        return own - through(self._pairs[0, first], self._pairs[0, second], self.reciprocals, vectors)

    def _dense_block(self, first: int, second: int) -> np.ndarray:
        left, right = self._pairs[0, first], self._pairs[0, second]
        if isinstance(right, np.ndarray):
            crossed = transposed_product(left, right, self.reciprocals)
        elif isinstance(left, np.ndarray):
            crossed = transposed_product(right, left, self.reciprocals).T
        else:
            crossed = (left.T @ right.multiply(self.reciprocals[:, None])).toarray()
        if first != second:
            own = self._pairs[first, second]
            return (own if isinstance(own, np.ndarray) else own.toarray()) - crossed
        np.fill_diagonal(crossed, 0)
        return np.diag(crossed.sum(axis=1)) - crossed  # a Laplacian's rows sum to 0, so nothing need cancel

    def _diagonal(self, factor: int) -> Preconditioner:
        table, diagonal = self._pairs[0, factor], np.zeros(len(self._weights[factor]))
        assert not isinstance(table, np.ndarray)
        _add_degrees(table.nnz, table.indptr, table.indices, table.data, self.reciprocals, diagonal)
        reciprocals = reciprocal(diagonal)[:, None]
        return lambda residuals: residuals * reciprocals


def _products_in_square(table: Any) -> float:
    """The multiplications in the product of a sparse table's transpose with itself."""
    lengths = np.diff(table.indptr).astype(float)
    return float(lengths @ lengths)


@Loop
def _add_degrees(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, reciprocals: np.ndarray, degrees: np.ndarray
) -> None:
    """The Laplacian's diagonal. A row with one entry, as of a worker who never moves, adds exactly nothing."""
    for row in range(len(reciprocals)):
        if starts[row + 1] - starts[row] > 1:
            for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                degrees[np.uintp(columns[at])] += weights[at] * max(1 - weights[at] * reciprocals[row], 1e-16)


def _laplacian(table: Any, reciprocals: np.ndarray) -> Any:
    from scipy.sparse import diags_array

    def of_rows(first: int, stop: int) -> Any:
        movers = first + np.flatnonzero(np.diff(table.indptr[first : stop + 1]) > 1)
        scaled = table[movers]
        scaled.data *= np.repeat(np.sqrt(reciprocals[movers]), np.diff(scaled.indptr))
        return scaled.T.tocsr() @ scaled

    crossed = reduce(operator.add, shared(table, of_rows))
    crossed = crossed - diags_array(crossed.diagonal())
    return (diags_array(crossed.sum(axis=1)) - crossed).tocsr()


def _inverse(matrix: np.ndarray, weights: np.ndarray) -> tuple[Preconditioner, int]:
    """A generalised inverse by pivoted Cholesky, and the rank."""
    from scipy.linalg import cho_solve, lapack

    scales = np.sqrt(reciprocal(weights))
    scaled = matrix * scales * scales[:, None]
    if scaled.diagonal().max(initial=0) <= _NULL:
        return np.zeros_like, 0
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_NULL)
    kept, factor = order[:rank] - 1, np.asfortranarray(factor[:rank, :rank])

    def solve(residuals: np.ndarray) -> np.ndarray:
        solved, its_scales = np.zeros(residuals.shape), scales[kept, None]
        solved[kept] = its_scales * cho_solve((factor, False), its_scales * residuals[kept], check_finite=False)
        return solved

    return solve, int(rank)


def _approximate_inverse(laplacian: Any) -> Preconditioner:
    """By approximate Gaussian elimination (Gao, Kyng and Spielman, 2023), from a fixed seed."""
    import approx_chol

    factor = approx_chol.factorize(laplacian / (scale := laplacian.diagonal().mean()))

    def solve(residuals: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(residuals.T)
        return np.column_stack([factor.solve(column) if column.any() else column for column in columns]) / scale

    return solve

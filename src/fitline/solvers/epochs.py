"""The passes that stochastic descent makes over the rows. Below, z is a row less the shift, indexed by slot."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..block import Block, Layout, Sparse
from ..errors import DataError
from ..extended import rounded
from ..jit import Loop
from ..jit.vectors import VectorLoop
from ..moments import Moments, moments_of
from ..threads import merge_in_order, ordered_map
from ..threads.products import equal_slices
from .inner_product import inner_product

_RUN = 8  # rows visited together, which keeps the memory reads in order
_LEAST_SHARED = 2**19  # entries in a block, for its halves to be worth a thread each
# What an epoch keeps for each slot.
_MOVE, _RATE, _GRADIENT_STEP = range(3)

_Entries: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # a sparse block's starts, indices and values


class _Rows(NamedTuple):
    """A block as the loops read it."""

    dense: np.ndarray  # (rows, dense slots), less the shift, with each row's values side by side
    entries: _Entries
    weights: np.ndarray

    def halves(self) -> list[_Rows]:
        """Or just itself, if it is small."""
        starts, indices, values = self.entries
        runs = equal_slices(len(self.dense), 2 if self.dense.size + len(values) >= _LEAST_SHARED else 1)
        return [
            _Rows(self.dense[run], (starts[run.start : run.stop + 1], indices, values), self.weights[run])
            for run in runs
        ]


class RowPasses:
    """Rows that can be read again and again, with the columns' sizes from a first pass."""

    def __init__(
        self, blocks: Callable[[], Iterable[Block]], layout: Layout, known: Moments | None, *, holds: bool
    ) -> None:
        """`known` is the rows' moments, if they have been taken. `holds` is whether to keep a copy of the rows."""
        if holds:
            blocks = partial(iter, list(blocks()))
        self.layout, self.count = layout, 0
        moments, sparse_sums = known, np.zeros((layout.sparse, 2))
        for block in blocks():
            self.count += block.size
            if known is None:
                own = moments_of(replace(block, sparse=None))
                moments = own if moments is None else moments.merge(own)
            if block.sparse:
                _count_and_square(len(block.sparse.indices), _entries(block), _weights(block), sparse_sums)
        assert moments is not None
        self.shift = shift = np.zeros(layout.dense)
        if layout.intercept:
            self.shift[1:] = moments.means()[1 : layout.dense]
        self.moments = moments.about(self.shift)  # of the dense columns alone, unless they were known
        self._pass: Callable[[], Iterable[_Rows]] = lambda: map(partial(_prepared, shift), blocks())
        if holds:
            self._pass = partial(iter, list(ordered_map(partial(_prepared, shift), blocks())))

        # By slot: how many rows have an entry, and Σwz².
        self.occurrences = np.concatenate([np.full(layout.dense, self.count), sparse_sums[:, 0]])
        self.squares = np.concatenate([rounded(self.moments.squares())[: layout.dense], sparse_sums[:, 1]])
        if not np.isfinite(self.squares).all():
            raise DataError("The values are too large for their squares to be summed. Rescale the columns.")
        unshifted_squares = self.squares.copy()
        unshifted_squares[: layout.dense] += moments.weight * self.shift**2
        has_coefficient = layout.by_slot(np.ones(len(layout.columns))) > 0
        self.varying = has_coefficient & (self.squares > 1e-30 * unshifted_squares)
        self._entry_count = float(self.occurrences.sum())

    def product(self, vector: np.ndarray) -> np.ndarray:
        """Z'WZ times a vector."""

        def of_run(rows: _Rows) -> np.ndarray:
            result = np.zeros(len(vector))
            _add_product(self._entry_count, *rows, vector, result)
            return result

        return merge_in_order(ordered_map(of_run, (half for rows in self._pass() for half in rows.halves())), np.add)

    def epoch(self, gradient: np.ndarray, rates: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The sum of a step for every row, in a random order."""
        gradient_steps = rates * gradient / np.maximum(self.occurrences, 1)  # taken at each occurrence
        state, dense = np.array([np.zeros(len(rates)), rates, gradient_steps]), self.layout.dense
        # The dense slots are read in order, and the sparse ones at random, so each of those has its values together.
        dense_state, sparse_state = state[:, :dense].copy(), state[:, dense:].T.copy()
        for rows in self._pass():
            size = len(rows.dense)
            run = _RUN if size > 1000 * _RUN else 1
            run_starts = generator.permutation(-(-size // run)) * run
            _step_rows(self._entry_count, *rows, run_starts, run, dense_state, sparse_state, np.empty(dense))
        return np.concatenate([dense_state[_MOVE], sparse_state[:, _MOVE]])


def _prepared(shift: np.ndarray, block: Block) -> _Rows:
    dense, start = np.empty((block.size, len(shift))), 1
    dense[:, 0] = 1.0
    for piece in map(rounded, block.pieces):
        values = piece[:, None] if piece.ndim == 1 else piece
        dense[:, start : start + values.shape[1]] = values
        start += values.shape[1]
    dense -= shift
    return _Rows(dense, _entries(block), _weights(block))


def _entries(block: Block) -> _Entries:
    sparse = block.sparse or Sparse(np.zeros(block.size + 1, np.int64), np.empty(0, np.int32), np.empty(0), 0)
    starts, indices, values = (np.require(part, requirements=["C", "W"]) for part in sparse[:3])
    return starts.view(np.uint64), indices.view(np.uint32), values  # unsigned, so none is checked for being negative


def _weights(block: Block) -> np.ndarray:
    return block.row_weights().astype(float, copy=block.weights is not None)


@Loop
def _count_and_square(entries: _Entries, weights: np.ndarray, sums: np.ndarray) -> None:
    starts, indices, values = entries
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            sums[indices[entry], 0] += 1
            sums[indices[entry], 1] += weights[row] * values[entry] * values[entry]


@VectorLoop
def _add_product(
    dense: np.ndarray, entries: _Entries, weights: np.ndarray, vector: np.ndarray, result: np.ndarray
) -> None:
    """result += w z (z'vector), for each row."""
    starts, indices, values = entries
    sparse_vector, sparse_result = vector[dense.shape[1] :], result[dense.shape[1] :]
    for row in range(len(dense)):
        own = dense[row]
        inner = inner_product(own, vector)
        for entry in range(starts[row], starts[row + 1]):
            inner += values[entry] * sparse_vector[indices[entry]]
        inner *= weights[row]
        for slot in range(dense.shape[1]):
            result[slot] += inner * own[slot]
        for entry in range(starts[row], starts[row + 1]):
            sparse_result[indices[entry]] += inner * values[entry]


@VectorLoop
def _step_rows(
    dense: np.ndarray,
    entries: _Entries,
    weights: np.ndarray,
    run_starts: np.ndarray,
    run: int,
    dense_state: np.ndarray,
    sparse_state: np.ndarray,
    rated: np.ndarray,
) -> None:
    """move −= rate × w z (z'move) + the full gradient's step, for each row in turn. `rated` is room for rate × z."""
    starts, indices, values = entries
    move, rates, gradient_steps = dense_state[_MOVE], dense_state[_RATE], dense_state[_GRADIENT_STEP]
    for first in run_starts:
        for row in range(first, min(first + run, len(dense))):
            own = dense[row]
            for slot in range(len(own)):
                rated[slot] = own[slot] * rates[slot]
            change = inner_product(own, move)  # in the row's fitted value, since the epoch began
            self_effect = inner_product(own, rated)  # the share of that change which the row's own step would undo
            for entry in range(starts[row], starts[row + 1]):
                change += values[entry] * sparse_state[indices[entry], _MOVE]
                self_effect += values[entry] * values[entry] * sparse_state[indices[entry], _RATE]
            step = weights[row] * change / max(1.0, weights[row] * self_effect)  # an outlying row may not overshoot
            for slot in range(len(own)):
                move[slot] -= step * rated[slot] + gradient_steps[slot]
            for entry in range(starts[row], starts[row + 1]):
                index = indices[entry]
                own_step = step * values[entry] * sparse_state[index, _RATE]
                sparse_state[index, _MOVE] -= own_step + sparse_state[index, _GRADIENT_STEP]

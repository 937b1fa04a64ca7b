"""The passes that stochastic descent makes over the rows. Below, z is a row less the shift, indexed by slot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..block import Block, Layout, Sparse
from ..errors import DataError
from ..jit import Loop
from ..moments import Moments, moments_of
from ..threads import merge_in_order, ordered_map

_RUN = 8  # rows visited together, which keeps the memory reads in order
# The columns of an epoch's state, which has a row for each slot.
_MOVE, _RATE, _GRADIENT_STEP = range(3)

_Entries: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # a sparse block's starts, indices and values


class RowPasses:
    """Rows that can be read again and again, with the columns' sizes from a first pass."""

    def __init__(self, blocks: Callable[[], Iterable[Block]], layout: Layout) -> None:
        self._blocks, self.layout, self.count = blocks, layout, 0
        dense_moments, sparse_sums = [], np.zeros((layout.sparse, 2))
        for block in blocks():
            self.count += block.size
            dense_moments.append(moments_of(replace(block, sparse=None)))
            if block.sparse:
                _count_and_square(len(block.sparse.indices), _entries(block), _weights(block), sparse_sums)
        moments = merge_in_order(dense_moments, Moments.merge)
        self.shift = np.zeros(layout.dense)
        if layout.intercept:
            self.shift[1:] = moments.means()[1:]
        self.moments = moments.about(self.shift)  # of the dense columns alone

        # By slot: how many rows have an entry, and Σwz².
        self.occurrences = np.concatenate([np.full(layout.dense, self.count), sparse_sums[:, 0]])
        self.squares = np.concatenate([self.moments.squares(), sparse_sums[:, 1]])
        if not np.isfinite(self.squares).all():
            raise DataError("The values are too large for their squares to be summed. Rescale the columns.")
        unshifted_squares = self.squares.copy()
        unshifted_squares[: layout.dense] += moments.weight * self.shift**2
        has_coefficient = layout.by_slot(np.ones(len(layout.columns))) > 0
        self.varying = has_coefficient & (self.squares > 1e-30 * unshifted_squares)
        self._entry_count = float(self.occurrences.sum())

    def product(self, vector: np.ndarray) -> np.ndarray:
        """Z'WZ times a vector."""

        def of_run(block: Block) -> np.ndarray:
            result = np.zeros(len(vector))
            _add_product(self._entry_count, self._dense(block), _entries(block), _weights(block), vector, result)
            return result

        return merge_in_order(ordered_map(of_run, self._halves()), np.add)

    def epoch(self, gradient: np.ndarray, rates: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The sum of a step for every row, in a random order."""
        state = np.zeros((len(rates), 3))
        state[:, _RATE] = rates
        state[:, _GRADIENT_STEP] = rates * gradient / np.maximum(self.occurrences, 1)  # taken at each occurrence
        for block in self._blocks():
            run = _RUN if block.size > 1000 * _RUN else 1
            run_starts = generator.permutation(-(-block.size // run)) * run
            _step_rows(self._entry_count, self._dense(block), _entries(block), _weights(block), run_starts, run, state)
        return state[:, _MOVE].copy()

    def _halves(self) -> Iterator[Block]:
        for block in self._blocks():
            yield from block.runs(max(-(-block.size // 2), 2**14))

    def _dense(self, block: Block) -> np.ndarray:
        """Shape (rows, dense slots)."""
        return np.subtract(block.stacked().T, self.shift, order="C")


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


@Loop
def _add_product(
    dense: np.ndarray, entries: _Entries, weights: np.ndarray, vector: np.ndarray, result: np.ndarray
) -> None:
    """result += w z (z'vector), for each row."""
    starts, indices, values = entries
    sparse_vector, sparse_result = vector[dense.shape[1] :], result[dense.shape[1] :]
    for row in range(len(dense)):
        inner = 0.0
        for slot in range(dense.shape[1]):
            inner += dense[row, slot] * vector[slot]
        for entry in range(starts[row], starts[row + 1]):
            inner += values[entry] * sparse_vector[indices[entry]]
        inner *= weights[row]
        for slot in range(dense.shape[1]):
            result[slot] += inner * dense[row, slot]
        for entry in range(starts[row], starts[row + 1]):
            sparse_result[indices[entry]] += inner * values[entry]


@Loop
def _step_rows(
    dense: np.ndarray, entries: _Entries, weights: np.ndarray, run_starts: np.ndarray, run: int, state: np.ndarray
) -> None:
    """move −= rate × w z (z'move) + the full gradient's step, for each row in turn."""
    starts, indices, values = entries
    sparse_state = state[dense.shape[1] :]
    for first in run_starts:
        for row in range(first, min(first + run, len(dense))):
            change = 0.0  # in the row's fitted value, since the epoch began
            self_effect = 0.0  # the share of that change which the row's own step would undo
            for slot in range(dense.shape[1]):
                change += dense[row, slot] * state[slot, _MOVE]
                self_effect += dense[row, slot] * dense[row, slot] * state[slot, _RATE]
            for entry in range(starts[row], starts[row + 1]):
                change += values[entry] * sparse_state[indices[entry], _MOVE]
                self_effect += values[entry] * values[entry] * sparse_state[indices[entry], _RATE]
            step = weights[row] * change / max(1.0, weights[row] * self_effect)  # an outlying row may not overshoot
            for slot in range(dense.shape[1]):
                state[slot, _MOVE] -= step * dense[row, slot] * state[slot, _RATE] + state[slot, _GRADIENT_STEP]
            for entry in range(starts[row], starts[row + 1]):
                index = indices[entry]
                own_step = step * values[entry] * sparse_state[index, _RATE]
                sparse_state[index, _MOVE] -= own_step + sparse_state[index, _GRADIENT_STEP]

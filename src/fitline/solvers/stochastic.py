"""Stochastic descent with variance reduction, for designs too wide for moments.

An epoch takes one step for each row in a random order, corrected by the full gradient (SVRG: Johnson and Zhang, 2013).
A sparse column gets its share of the correction only when it occurs (Mania et al., 2017). The epoch's total move is
then scaled to the least cost along it, conjugate to the last few moves, so the cost never rises at any step size.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..block import Block, Layout, Sparse
from ..display import counted
from ..errors import ConvergenceError, DataError, OptionError
from ..extended import rounded
from ..jit import Loop
from ..moments import Moments, moments_of
from ..threads import merge_in_order, ordered_map
from .progress import Descent, Iteration, Trace, allowed_errors, coefficients_from
from .solution import Solution, origins, recentred, uncentred

MOST_EPOCHS = 1000
_REMEMBERED_VALUES = 2**22
_RUN = 8  # rows visited together, which keeps the memory reads in order


@dataclass(frozen=True)
class StochasticGradientDescent(Iteration):
    """Fit by stochastic descent. It takes `GradientDescent`'s settings, and a step is one epoch.

    The columns are always scaled. `learning_rate` is each row's step as a share of the one that would fit that row
    exactly; left out, it adapts. `seed` fixes the order of the rows.
    """

    tolerance: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.standardize is False:
            raise OptionError(
                "Stochastic descent always scales its columns. For steps on raw ones, use GradientDescent."
            )


class Rows:
    """The passes that stochastic descent makes, and the columns' sizes from a first one."""

    def __init__(self, blocks: Callable[[], Iterable[Block]], layout: Layout) -> None:
        self._blocks, self.height, self.count = blocks, layout.dense, 0
        self.occurrences, self.squares = np.zeros(layout.slots), np.zeros(layout.slots)
        folded = []
        for block in blocks():
            folded.append(moments_of(replace(block, sparse=None)))
            self.count += block.size
            if block.sparse:
                tallies = np.zeros((layout.sparse, 2))
                _tally(len(block.sparse.indices), _entries(block), _weights(block), tallies)
                self.occurrences[self.height :] += tallies[:, 0]
                self.squares[self.height :] += tallies[:, 1]
        moments = merge_in_order(folded, Moments.merge)
        self.shift = moments.means() * (np.arange(self.height) > 0) * layout.intercept
        self.moments = moments.about(self.shift)
        self.occurrences[: self.height], self.squares[: self.height] = self.count, self.moments.squares()
        if not np.isfinite(self.squares).all():
            raise DataError("The values are too large for their squares to be summed. Rescale the columns.")
        sizes = self.squares.copy()
        sizes[: self.height] += moments.weight * self.shift**2
        self.active = layout.by_slot(np.ones(len(layout.columns))) * (self.squares > 1e-30 * sizes) > 0
        self._steps = float(self.occurrences.sum())

    def product(self, vector: np.ndarray) -> np.ndarray:
        """Z'WZ times a vector, where Z is the shifted rows with the response."""

        def part(block: Block) -> np.ndarray:
            result = np.zeros(len(vector))
            _add_product(self._steps, self._dense(block), _entries(block), _weights(block), vector, result)
            return result

        return merge_in_order(ordered_map(part, self._runs()), np.add)

    def epoch(self, gradient: np.ndarray, rates: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The sum of one pass's steps."""
        state = np.column_stack([np.zeros(len(rates)), rates, rates * gradient / np.maximum(self.occurrences, 1)])
        for block in self._blocks():
            run = _RUN if block.size > 1000 * _RUN else 1
            order = generator.permutation(-(-block.size // run)) * run
            _step_rows(self._steps, self._dense(block), _entries(block), _weights(block), order, run, state)
        return state[:, 0].copy()

    def _runs(self) -> Iterator[Block]:
        for block in self._blocks():
            yield from block.runs(max(-(-block.size // 2), 2**14))

    def _dense(self, block: Block) -> np.ndarray:
        return np.subtract(block.stacked().T, self.shift, order="C")


def descend_stochastically(
    settings: StochasticGradientDescent,
    rows: Rows,
    layout: Layout,
    n: float,
    names: Callable[[], Sequence[str]],
    direct: Solution | None,
) -> tuple[Solution, Descent]:
    """Of a `direct` solution, where the design is narrow enough for one, it uses the curvature to judge arrival."""
    active = rows.active.copy()
    if direct:
        active[layout.columns[direct.aliased]] = False
    inverse_squares = np.divide(1, rows.squares, out=np.zeros(layout.slots), where=active)
    # Spread a row's step over all the columns, but no more on one than the row's own few entries can bear.
    even = inverse_squares * rows.count / max(active.sum(), 1)
    bearable = inverse_squares * rows.occurrences * rows.count / max(rows.occurrences[active].sum(), 1)
    generator, rate = np.random.default_rng(settings.seed), settings.learning_rate or 0.5
    point = _start(settings, rows, layout, names, generator, inverse_squares) * active
    point[layout.target] = -1
    spread = math.sqrt(rows.squares[layout.target]) or 1.0

    def estimates() -> np.ndarray:
        return uncentred(layout, rows.shift, point[layout.columns], rows.shift[-1])

    def measure() -> tuple[np.ndarray, float]:
        product = rows.product(point)
        return product * active, max(float(product @ point), 0.0)

    def arrived() -> bool:
        if not direct:
            return bool(math.sqrt(gradient**2 @ inverse_squares) <= settings.tolerance * spread)
        assert direct.variances is not None
        moved = gradient[layout.columns] + (origins(layout, rows.shift) - origins(layout, direct.shift)) * gradient[0]
        errors = uncentred(layout, direct.shift, rounded(direct.factor) @ (moved @ rounded(direct.factor)))
        allowed = allowed_errors(estimates(), direct.variances, math.sqrt(rss / n), 1e3 * spread, settings.tolerance)
        return bool((np.abs(errors) <= allowed).all())

    gradient, rss = measure()
    moves: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=min(max(_REMEMBERED_VALUES // layout.slots, 4), 100))
    trace, epoch = Trace(len(layout.columns)), 0
    while True:
        if (settings.steps is None and arrived()) or epoch == settings.steps:
            gradient, rss = measure()  # the running values have gathered rounding, so only fresh ones can end it
            moves.clear()
        trace.add(epoch, rss / (2 * n), math.sqrt(gradient**2 @ inverse_squares / n), estimates())
        if epoch == settings.steps or (settings.steps is None and arrived()):
            break
        if settings.steps is None and epoch == MOST_EPOCHS:
            raise ConvergenceError(
                f"Stochastic descent has not converged after {epoch:,} epochs, so the columns may be nearly dependent. "
                "Use the direct solver or a larger tolerance, or set steps (--steps) to keep the unfinished fit."
            )
        epoch += 1
        move = rows.epoch(gradient, np.minimum(rate * even, 0.5 * bearable), generator)
        change = rows.product(move) * active
        reach, curvature = -float(gradient @ move), float(change @ move)
        if not settings.learning_rate and curvature > 0:
            rate = min(max(rate * min(max(reach / curvature, 0.25), 2) * 1.1, 1e-6), 1e3)
        for earlier, earlier_change in moves:
            overlap = float(change @ earlier)
            move, change = move - overlap * earlier, change - overlap * earlier_change
        if (remaining := float(change @ move)) <= 1e-12 * curvature or not 0 < curvature < math.inf:
            moves.clear()
            continue
        moves.append((move / math.sqrt(remaining), change / math.sqrt(remaining)))
        length = -float(gradient @ move) / remaining
        point, gradient, rss = point + length * move, gradient + length * change, max(rss - length**2 * remaining, 0.0)
    converged = arrived()
    note = f"Stochastic descent {'converged in' if converged else 'has not converged after'} {counted(epoch, 'epoch')}"
    if not direct:
        share = math.sqrt(gradient**2 @ inverse_squares) / spread
        note += (
            f": the scaled gradient is {share:.1g} of the response's spread. "
            "Nearly dependent columns can hide more error"
        )
    solution = Solution(rows.shift, point[layout.columns], estimates(), rss)
    if direct:
        centred = recentred(layout, direct.shift, solution.estimates)
        solution = Solution(direct.shift, centred, np.where(direct.aliased, np.nan, solution.estimates), rss)
    return solution, Descent("stochastic gradient descent", converged, epoch, rate, trace.array(), note + ".")


def _start(
    settings: Iteration, rows: Rows, layout: Layout, names: Any, generator: Any, inverse_squares: np.ndarray
) -> np.ndarray:
    if isinstance(settings.start, Mapping):
        return layout.by_slot(rounded(recentred(layout, rows.shift, coefficients_from(settings.start, names()))))
    if settings.start:
        return generator.standard_normal(layout.slots) * np.sqrt(inverse_squares * rows.moments.weight)
    return np.zeros(layout.slots)


def _entries(block: Block) -> tuple[np.ndarray, ...]:
    sparse = block.sparse or Sparse(np.zeros(block.size + 1, np.int64), np.empty(0, np.int32), np.empty(0), 0)
    starts, indices, values = (np.require(part, requirements=["C", "W"]) for part in sparse[:3])
    return (
        starts.view(np.uint64),
        indices.view(np.uint32),
        values,
    )  # unsigned, so no index is checked for being negative


def _weights(block: Block) -> np.ndarray:
    return np.ones(block.size) if block.weights is None else block.weights.astype(float)


@Loop
def _tally(entries: Any, weights: Any, tallies: Any) -> None:
    starts, indices, values = entries
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            tallies[indices[entry], 0] += 1
            tallies[indices[entry], 1] += weights[row] * values[entry] * values[entry]


@Loop
def _add_product(dense: Any, entries: Any, weights: Any, vector: Any, result: Any) -> None:
    starts, indices, values = entries
    sparse_vector, sparse_result = vector[dense.shape[1] :], result[dense.shape[1] :]
    for row in range(len(dense)):
        pull = 0.0
        for slot in range(dense.shape[1]):
            pull += dense[row, slot] * vector[slot]
        for entry in range(starts[row], starts[row + 1]):
            pull += values[entry] * sparse_vector[indices[entry]]
        pull *= weights[row]
        for slot in range(dense.shape[1]):
            result[slot] += pull * dense[row, slot]
        for entry in range(starts[row], starts[row + 1]):
            sparse_result[indices[entry]] += pull * values[entry]


@Loop
def _step_rows(dense: Any, entries: Any, weights: Any, order: Any, run: int, state: Any) -> None:
    """`state` holds, for each slot: the move so far, its rate, and the full gradient's step for each occurrence."""
    starts, indices, values = entries
    sparse_state = state[dense.shape[1] :]
    for first in order:
        for row in range(first, min(first + run, len(dense))):
            fitted = reach = 0.0
            for slot in range(dense.shape[1]):
                fitted += dense[row, slot] * state[slot, 0]
                reach += dense[row, slot] * dense[row, slot] * state[slot, 1]
            for entry in range(starts[row], starts[row + 1]):
                fitted += values[entry] * sparse_state[indices[entry], 0]
                reach += values[entry] * values[entry] * sparse_state[indices[entry], 1]
            pull = weights[row] * fitted / max(1.0, weights[row] * reach)  # an outlying row may not overshoot itself
            for slot in range(dense.shape[1]):
                state[slot, 0] -= pull * dense[row, slot] * state[slot, 1] + state[slot, 2]
            for entry in range(starts[row], starts[row + 1]):
                index = indices[entry]
                sparse_state[index, 0] -= pull * values[entry] * sparse_state[index, 1] + sparse_state[index, 2]

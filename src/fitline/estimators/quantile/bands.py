"""The passes that bring a quantile regression of any size down to a small exact one (Portnoy and Koenker, 1997).

Given a line near the answer, only the rows in a *band* about it matter one by one. The others can be *pooled*, those
above into one row and those below into another, so long as each stays on its side.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...block import Block
from ...extended import Numbers, extend, rounded
from ...inference.projection import Projection
from ...moments import KeyedSums
from ...moments.products import times
from ...rows.folds import scramble
from ...rows.recipe import Chunk
from ...solvers.simplex import contradicts
from ...solvers.solution import residual_weights

# A row is held as its weight, and then that times each of: its residual, its jitter and its orthonormal columns. A pool
# is the sum of those, after a count of its rows.
WEIGHT, RESIDUAL, JITTER, COLUMNS = 0, 1, 2, slice(3, None)


class Held(NamedTuple):
    """Rows that count one by one."""

    positions: np.ndarray
    table: np.ndarray  # (3 + rank, rows)

    def merge(self, other: Held) -> Held:
        return Held(np.concatenate([self.positions, other.positions]), np.hstack([self.table, other.table]))


class Reduced(NamedTuple):
    held: Held
    pools: np.ndarray  # (pools, 4 + rank)

    def merge(self, other: Reduced) -> Reduced:
        return Reduced(self.held.merge(other.held), self.pools + other.pools)


class Trial(NamedTuple):
    """A minimum of the reduced rows, to be tried on them all."""

    centred: Numbers
    duals: np.ndarray  # by pool
    tolerance: float
    moves: np.ndarray | None = None  # if its strays were pooled: the new pool of each key


class Strays(NamedTuple):
    """The pooled rows that a trial leaves on the wrong side."""

    room: int  # how many may be held
    held: Held | None  # None if there are more
    sums: KeyedSums  # as pools, by key
    of_basis: KeyedSums  # by position, the residuals of the rows that the trial passes through

    def merge(self, other: Strays) -> Strays:
        held = self.held.merge(other.held) if self.held and other.held else None
        held = held if held and len(held.positions) <= self.room else None
        return Strays(self.room, held, self.sums.merge(other.sums), self.of_basis.merge(other.of_basis))


class _Sample(NamedTuple):
    block: Block
    positions: np.ndarray
    jitter: np.ndarray
    lengths: np.ndarray | None  # of the rows among the effects, if they were needed

    def take(self, rows: np.ndarray) -> _Sample:
        lengths = None if self.lengths is None else self.lengths[rows]
        return _Sample(self.block.take(rows), self.positions[rows], self.jitter[rows], lengths)


@dataclass(frozen=True)
class Stage:
    """Some share of the rows, seen from a line. It holds no data."""

    projection: Projection  # of the least-squares fit
    shift: np.ndarray
    centred: Numbers  # the line
    share: float
    jitter_size: float
    q: float

    def reduced(self, below: float, above: float, chunk: Chunk) -> Reduced:
        """The band's edges are distances, in residuals over a row's length."""
        sample = self._sample(chunk, with_lengths=True)
        residuals = self.residuals(sample.block, self.centred)
        assert sample.lengths is not None
        distances = (residuals + sample.jitter) / (sample.lengths + 1e-300)
        sides = np.array([distances < -below, distances > above])
        pools = np.zeros((2, 4 + self.projection.estimate.rank))
        inside = np.flatnonzero(~sides.any(axis=0))
        if len(inside) == sample.block.size:
            return Reduced(self._held(sample, residuals), pools)
        weights = sides * sample.block.row_weights()
        pools[:, 0], pools[:, 1 + WEIGHT] = sides.sum(axis=1), weights.sum(axis=1)
        pools[:, 1 + RESIDUAL], pools[:, 1 + JITTER] = weights @ residuals, weights @ sample.jitter
        pools[:, 1:][:, COLUMNS] = self._column_sums(sample.block, weights)
        return Reduced(self._held(sample.take(inside), residuals[inside]), pools)

    def strays(self, trials: Sequence[Trial], held: np.ndarray, basis: np.ndarray, room: int, chunk: Chunk) -> Strays:
        """Under the last trial. Replaying the others finds each row's pool. The positions are sorted."""
        sample = self._sample(chunk, with_lengths=False)
        of_basis = self._exact_residuals(sample, trials[-1].centred, basis)
        own = self.residuals(sample.block, self.centred)
        pools = (own + sample.jitter > 0).astype(np.int64)
        for trial in trials:
            residuals = self.residuals(sample.block, trial.centred)
            rows = np.flatnonzero(contradicts(residuals, trial.duals.take(pools), self.q, trial.tolerance))
            found = self._held(sample.take(rows), own[rows])
            keys = self._keys(pools[rows], found, residuals[rows] > 0)
            if trial.moves is not None:
                pools[rows] = trial.moves[keys]
        is_pooled = held.take(held.searchsorted(found.positions), mode="clip") != found.positions
        found = Held(found.positions[is_pooled], found.table[:, is_pooled])
        keys, key_of_row = np.unique(keys[is_pooled], return_inverse=True)
        sums = np.array([np.bincount(key_of_row, each, len(keys)) for each in (None, *found.table)], float).T

        return Strays(room, found if len(found.positions) <= room else None, KeyedSums(keys, sums), of_basis)

    def _exact_residuals(self, sample: _Sample, centred: Numbers, positions: np.ndarray) -> KeyedSums:
        places = sample.positions.searchsorted(positions)
        places = places[sample.positions.take(places, mode="clip") == positions] if sample.block.size else places[:0]
        return KeyedSums(sample.positions[places], self.residuals(sample.block.take(places), extend(centred)))

    @property
    def keys_in_pool(self) -> int:
        return 4 * self.projection.estimate.rank

    def _keys(self, pools: np.ndarray, strays: Held, are_above: np.ndarray) -> np.ndarray:
        """Strays are parted by side, and by the axis that they lie nearest to, which tells levels apart."""
        columns = strays.table[COLUMNS]
        axes = np.abs(columns).argmax(axis=0)
        return pools * self.keys_in_pool + 4 * axes + 2 * (columns[axes, np.arange(len(axes))] > 0) + are_above

    def residuals(self, block: Block, centred: Numbers) -> np.ndarray:
        """In the precision of the coefficients."""
        weights = residual_weights(self.projection.estimate.design.layout, centred[None])[0]
        return rounded(times(block, self.shift, weights)) if block.size else np.empty(0)

    def _sample(self, chunk: Chunk, *, with_lengths: bool) -> _Sample:
        """A row's chance is half by count and half by leverage, so that a rare level is not missed."""
        (block, positions), estimate = chunk.used(), self.projection.estimate
        lengths = np.empty(0) if with_lengths or self.share < 1 else None
        if lengths is not None and block.size:
            lengths = np.sqrt(self.projection.unit_variances(self.projection.working(block)))
        halves = scramble(positions, 0).view(np.int32)
        sample = _Sample(block, positions, halves[::2] * (self.jitter_size / 2**31), lengths)
        if self.share == 1:
            return sample
        assert lengths is not None
        chances = self.share / 2 * (1 + block.row_weights() * lengths**2 * (estimate.tally.rows / estimate.rank))
        rows = np.flatnonzero(halves[1::2].view(np.uint32) < chances * 2**32)
        sample = sample.take(rows)
        sample.block.weights = sample.block.row_weights() / np.minimum(chances[rows], 1)
        return sample

    def _held(self, sample: _Sample, residuals: np.ndarray) -> Held:
        table = np.empty((3 + self.projection.estimate.rank, sample.block.size))
        if sample.block.size:
            table[COLUMNS] = self.projection.in_effects(self.projection.working(sample.block)).T
        table[WEIGHT], table[RESIDUAL], table[JITTER] = 1, residuals, sample.jitter
        table *= sample.block.row_weights()
        return Held(sample.positions, table)

    def _column_sums(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """For each row of weights, among the effects."""
        working, length = self.projection.working(block), max(2**16 // block.height, 256)
        sums = np.zeros((len(weights), len(self.projection.factor)))
        for index, run in enumerate(working.runs(length)):
            own = weights[:, index * length : (index + 1) * length]
            sums[:, : run.height] += own @ run.stacked(less=self.projection.shift).T
        if working.sparse:
            sums[:, working.height :] = weights @ working.sparse.matrix()
        return sums @ self.projection.factor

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
from ...solvers.split_matrix import SplitMatrix, accurate_sums
from ..sampling import chances, draw
from .coordinates import Coordinates

# A pool is a count of its rows, the sum of their weights, and the weighted sums of their other values.
COUNT, WEIGHT, RESIDUAL, JITTER, COLUMNS = 0, 1, 2, 3, slice(4, None)


class Band(NamedTuple):
    """Its edges are distances from a line, in residuals over a row's spread."""

    below: float
    above: float
    spanning: np.ndarray  # the sorted positions of rows that determine every coefficient, and so are always held


class Held(NamedTuple):
    """Rows that count one by one."""

    positions: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray  # from the stage's line
    jitter: np.ndarray
    spreads: np.ndarray  # as a `_Sample` has them
    matrix: SplitMatrix

    def merge(self, other: Held) -> Held:
        positions, weights, residuals, jitter, spreads = map(np.concatenate, zip(self[:-1], other[:-1]))
        return Held(positions, weights, residuals, jitter, spreads, SplitMatrix.stacked([self.matrix, other.matrix]))

    def pooled(self, pools: np.ndarray, count: int) -> np.ndarray:
        """Each row into its own of so many pools."""
        summed = self.weights, self.weights * self.residuals, self.weights * self.jitter
        sums = [np.bincount(pools, minlength=count), *(accurate_sums(pools, each, count) for each in summed)]
        return np.column_stack([*sums, self.matrix.sums_by_code(self.weights, pools, count)])


class Reduced(NamedTuple):
    held: Held
    pools: np.ndarray  # (pools, 4 + rank)

    def merge(self, other: Reduced) -> Reduced:
        return Reduced(self.held.merge(other.held), self.pools + other.pools)


class Trial(NamedTuple):
    """A minimum of the reduced rows, to be tried on them all.

    If it `splits` the pools, each row gets a *key* from its pool and from its side of this line: below, on or above.
    The first split also parts the rows by the axis that they lie nearest to, which tells levels apart.
    """

    centred: Numbers
    duals: np.ndarray  # by pool
    tolerance: float
    splits: bool = False
    keys: np.ndarray | None = None  # those that its pass found, in order: each has become a pool


class Strays(NamedTuple):
    """The pooled rows that a trial leaves on the wrong side."""

    room: int  # how many may be held
    held: Held | None  # None if there are more
    keys: np.ndarray  # of those held; or their pools, unless the trial splits
    pools: KeyedSums  # of all the pooled rows by key, if it does
    of_basis: KeyedSums  # by position, the residuals of the rows that the trial passes through

    def merge(self, other: Strays) -> Strays:
        held, keys = None, self.keys[:0]
        if self.held and other.held and len(self.keys) + len(other.keys) <= self.room:
            held, keys = self.held.merge(other.held), np.append(self.keys, other.keys)
        return Strays(self.room, held, keys, self.pools.merge(other.pools), self.of_basis.merge(other.of_basis))


class _Sample(NamedTuple):
    block: Block
    positions: np.ndarray
    jitter: np.ndarray
    spreads: np.ndarray  # the standard error of each row's fitted value, but for a constant; or 1 if it is not needed

    def take(self, rows: np.ndarray) -> _Sample:
        return _Sample(self.block.take(rows), self.positions[rows], self.jitter[rows], self.spreads[rows])


@dataclass(frozen=True)
class Stage:
    """Some share of the rows, seen from a line. It holds no data."""

    projection: Projection  # of the least-squares fit
    coordinates: Coordinates
    shift: np.ndarray
    centred: Numbers  # the line
    share: float
    jitter_size: float
    q: float

    def reduced(self, band: Band | None, chunk: Chunk) -> Reduced:
        """With no band, every row is held."""
        sample, pools = self._sample(chunk, with_spreads=bool(band)), np.zeros((2, 4 + self.projection.estimate.rank))
        residuals = self._residuals(sample.block, self.centred)
        if not band or not sample.block.size:
            return Reduced(self._held(sample, residuals), pools)
        distances = (residuals + sample.jitter) / (sample.spreads + 1e-300)
        distances[_places(sample.positions, band.spanning)] = 0
        sides = np.array([distances < -band.below, distances > band.above])
        weights, inside = sides * sample.block.row_weights(), np.flatnonzero(~sides.any(axis=0))
        pools[:, COUNT], pools[:, WEIGHT] = sides.sum(axis=1), weights.sum(axis=1)
        pools[:, RESIDUAL], pools[:, JITTER] = weights @ residuals, weights @ sample.jitter
        pools[:, COLUMNS] = self.coordinates.sums(sample.block, weights)
        return Reduced(self._held(sample.take(inside), residuals[inside]), pools)

    def strays(self, trials: Sequence[Trial], held: np.ndarray, basis: np.ndarray, room: int, chunk: Chunk) -> Strays:
        """Under the last trial. Replaying the others' splits finds each row's pool. The positions are sorted."""
        sample = self._sample(chunk, with_spreads=False)
        own, is_pooled = self._residuals(sample.block, self.centred), np.ones(sample.block.size, bool)
        is_pooled[_places(sample.positions, held)] = False
        keys = (own + sample.jitter > 0).astype(np.int64)
        if trials[-1].splits:
            every_row = self._held(sample, own)
            axes, entries = every_row.matrix.largest()
        for index, trial in enumerate(trials):
            pools, residuals = keys, self._residuals(sample.block, trial.centred)
            if trial.splits:
                keys = pools if index else 4 * axes + 2 * (entries > 0) + pools
                keys = 3 * keys + (residuals >= -trial.tolerance) + (residuals > trial.tolerance)
            if trial.keys is not None:
                keys = _ranks(trial.keys, keys)
        rows = np.flatnonzero(contradicts(residuals, trial.duals.take(pools), self.q, trial.tolerance) & is_pooled)
        found = self._held(sample.take(rows), own[rows]) if len(rows) <= room else None
        split = KeyedSums(keys[:0], np.empty((0, 4 + self.projection.estimate.rank)))
        if trial.splits:
            distinct = np.flatnonzero(np.bincount(keys[is_pooled]))
            codes = np.where(is_pooled, _ranks(distinct, keys), len(distinct))
            split = KeyedSums(distinct, every_row.pooled(codes, len(distinct) + 1)[:-1])
        of_basis = self.exact_residuals(trial.centred, basis, chunk)
        return Strays(room, found, keys[rows if found else rows[:0]], split, of_basis)

    def exact_residuals(self, centred: Numbers, wanted: np.ndarray, chunk: Chunk) -> KeyedSums:
        """By position, of those of the wanted rows that the chunk has."""
        block, positions = chunk.used()
        places = _places(positions, wanted)
        return KeyedSums(positions[places], self._residuals(block.take(places), extend(centred)))

    def _residuals(self, block: Block, centred: Numbers) -> np.ndarray:
        """In the precision of the coefficients."""
        weights = residual_weights(self.projection.estimate.design.layout, centred[None])[0]
        return rounded(times(block, self.shift, weights)) if block.size else np.empty(0)

    def _sample(self, chunk: Chunk, *, with_spreads: bool) -> _Sample:
        (block, positions), estimate = chunk.used(), self.projection.estimate
        is_measured = block.size and (with_spreads or self.share < 1)
        variances = (
            self.projection.unit_variances(self.projection.working(block)) if is_measured else np.ones(block.size)
        )
        if self.share < 1:
            size = self.share * estimate.tally.rows
            leverages = variances if block.weights is None else variances * block.weights
            block, places, shares, _ = draw(estimate, block, positions, leverages / estimate.rank, size, seed=0)
            block.weights = block.row_weights() / chances(shares, size)
            positions, variances = positions[places], variances[places]
        jitter = scramble(positions, 0).view(np.int32)[::2] * (self.jitter_size / 2**31)  # the draw took the other half
        return _Sample(block, positions, jitter, np.sqrt(variances) if is_measured else variances)

    def _held(self, sample: _Sample, residuals: np.ndarray) -> Held:
        block, positions, jitter, spreads = sample
        return Held(
            positions, block.row_weights().astype(float), residuals, jitter, spreads, self.coordinates.of(block)
        )


def _places(positions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where among the positions are those of the wanted that are there. Both are sorted."""
    if not len(positions):
        return np.empty(0, int)
    wanted = wanted[wanted.searchsorted(positions[0]) : wanted.searchsorted(positions[-1], "right")]
    places = positions.searchsorted(wanted)
    return places[positions[places] == wanted]


def _ranks(distinct: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's place among the distinct ones. One that is not there, as a held row's may not be, has any place."""
    ranks = np.zeros(distinct.max(initial=0) + 1, np.int64)
    ranks[distinct] = np.arange(len(distinct))
    return ranks.take(keys, mode="clip")

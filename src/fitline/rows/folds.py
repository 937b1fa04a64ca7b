"""Rows dealt into folds, and each fold's moments from one pass."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..memory import require_memory
from ..moments import Moments, moments_of
from ..moments.moments import MANY_SLOTS, pooled
from ..sources import Batch, Source
from .observations import Observations, reduce_batches
from .recipe import Chunk
from .selection import Predicate
from .tally import Tally


class Folds(NamedTuple):
    number: int
    of: Callable[[Batch], np.ndarray]  # each row's fold; the batch must come from a numbered source
    is_forward: bool = False  # whether each is predicted from the earlier folds only, and not from all the others

    @property
    def held_out(self) -> range:
        """The folds that are predicted. The first of forward folds is only trained on."""
        return range(1 if self.is_forward else 0, self.number)

    def trains(self, folds: np.ndarray, held_out: int) -> np.ndarray:
        """Which of these folds are trained on, to predict one."""
        return folds < held_out if self.is_forward else folds != held_out

    def training(self, sums: FoldSums, held_out: int) -> Moments:
        """The moments of those folds."""
        return sums.before(held_out) if self.is_forward else sums.without(held_out)


def seeded_folds(count: int, seed: int, observations: Observations) -> Folds:
    """Rows are dealt by their position. With a filter it is that in the filtered table, which takes a pass."""
    where = observations.selection.where
    if where is None:
        return Folds(count, lambda batch: _deal(count, seed, batch.start, batch.size))
    passing = MarkedRows.of(observations.source.numbered(), where.holds)

    def folds_of(batch: Batch) -> np.ndarray:
        folds, passes = np.zeros(batch.size, np.int16), where.holds(batch)
        folds[passes] = _deal(count, seed, passing.count_before(batch.start), int(np.count_nonzero(passes)))
        return folds

    return Folds(count, folds_of)


class MarkedRows(NamedTuple):
    """Which rows pass a test, as one bit each, in runs. A later pass may cut its batches anywhere."""

    starts: Sequence[int]  # of each run, in the source
    counts_before: Sequence[int]  # each run, and then the end
    bits: Sequence[np.ndarray]

    @classmethod
    def of(cls, source: Source, test: Predicate) -> MarkedRows:
        def run(batch: Batch) -> tuple[int, int, np.ndarray]:
            passes = test(batch)
            return batch.start, int(np.count_nonzero(passes)), np.packbits(passes)

        starts, counts, bits = zip(*source.collect(run, 2**18))
        return cls(starts, counts_before=[0, *accumulate(counts)], bits=bits)

    @property
    def total(self) -> int:
        return self.counts_before[-1]

    def position(self, rank: int) -> int:
        """In the source, of the row that has so many marked ones before it."""
        run = bisect_right(self.counts_before, rank) - 1
        return self.starts[run] + int(np.flatnonzero(np.unpackbits(self.bits[run]))[rank - self.counts_before[run]])

    def count_before(self, position: int) -> int:
        run = bisect_right(self.starts, position) - 1
        within = np.unpackbits(self.bits[run], count=position - self.starts[run])
        return self.counts_before[run] + int(np.count_nonzero(within))


def scramble(positions: np.ndarray, seed: int) -> np.ndarray:
    """A random-looking 64-bit number for each position (SplitMix64), so that no source or batch size matters."""
    offset = np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)
    mixed = (positions.astype(np.uint64) + offset) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)


def _deal(count: int, seed: int, start: int, size: int) -> np.ndarray:
    """Each run of `count` rows gives one to every fold, starting from a random one, so the folds are of equal size."""
    first_run, skipped = divmod(start, count)
    runs = np.arange(first_run, (start + size) // count + 1)
    first_folds = (scramble(runs, seed) % np.uint64(count)).astype(np.int16)
    folds = (first_folds[:, None] + np.arange(count, dtype=np.int16)) % count  # (runs, count)
    return folds.ravel()[skipped : skipped + size]


@dataclass(frozen=True)
class FoldSums:
    held_out: list[Moments]  # by fold
    counts: np.ndarray  # of observations, by fold
    tally: Tally

    def merge(self, other: FoldSums) -> FoldSums:
        held_out = list(map(Moments.merge, self.held_out, other.held_out))
        return FoldSums(held_out, self.counts + other.counts, self.tally.merge(other.tally))

    @cached_property
    def whole(self) -> Moments:
        return self.before(len(self.held_out))

    def before(self, fold: int) -> Moments:
        """The moments of the earlier folds."""
        return pooled(self.held_out[:fold]) if self._are_few_and_large else self._up_to[fold - 1]

    def without(self, fold: int) -> Moments:
        """The moments of all the other folds. They are merged, since a difference could cancel."""
        if self._are_few_and_large:
            return pooled(self.held_out[:fold] + self.held_out[fold + 1 :])
        return pooled(self._up_to[:fold][-1:] + self._from_on[fold + 1 : fold + 2])

    @property
    def _are_few_and_large(self) -> bool:
        """If so, reading them all again is quicker than finding memory for their running sums."""
        first = self.held_out[0]
        return len(self.held_out) <= 16 and len(first.shift) >= MANY_SLOTS and not first.precise

    @cached_property
    def _up_to(self) -> list[Moments]:
        return list(accumulate(self.held_out, Moments.merge))

    @cached_property
    def _from_on(self) -> list[Moments]:
        return list(accumulate(reversed(self.held_out), Moments.merge))[::-1]


def sum_by_fold(observations: Observations, folds: Folds, slices: int = 0) -> FoldSums:
    """One pass: in float64, or in extended precision from that many `slices`."""
    recipe, layout = observations.recipe, observations.layout
    require_memory(
        8 * 3 * folds.number * layout.dense * layout.slots,  # held out, and merged from either end
        f"The sums for {folds.number:,} folds of {layout.slots:,} columns",
        "Use fewer folds, or fewer terms.",
    )
    summarise = partial(_sum_chunk, folds, slices, recipe.selection.has_frequencies)

    def on_batch(batch: Batch) -> FoldSums:
        return recipe.summed(batch, summarise, lambda sums: sums.held_out, precise=slices > 0)

    sums = reduce_batches(observations.source.numbered(), on_batch, FoldSums.merge, recipe.batch_rows)
    observations.record(sums.tally)
    return sums


def _sum_chunk(folds: Folds, slices: int, frequencies: bool, chunk: Chunk) -> FoldSums:
    codes = folds.of(chunk.batch).astype(np.int16, copy=False)
    if chunk.keep is not None:
        codes = np.where(chunk.keep, codes, np.int16(folds.number))  # the rows not used sort last
    by_fold = replace(chunk.block, keep=None)
    if (codes[1:] < codes[:-1]).any():  # rows in time order are sorted already, and need no copy
        order = np.argsort(codes, kind="stable")
        codes, by_fold = codes[order], by_fold.take(order)
    bounds = codes.searchsorted(np.arange(folds.number + 1))
    moments = [moments_of(by_fold.take(slice(start, stop)), slices) for start, stop in pairwise(bounds)]
    counts = np.rint([each.weight for each in moments]) if frequencies else np.diff(bounds)
    return FoldSums(moments, counts, chunk.tally)

"""From a batch of a source to a block of the rows used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

from ..block import Block, Layout
from ..formula import Design
from ..moments import Moments, moments_of
from ..sources import Batch
from ..sources.clock import CLOCK
from ..threads import merge_in_order
from .screening import screened_moments, suits_screening
from .selection import RowSelection
from .tally import Tally

Result = TypeVar("Result")

_BATCHES_AT_ONCE = 32  # compiled code cannot be interrupted, so it is given only so many
_WIDE = 320  # with more columns a scan costs little beside the sums, which a missing value would waste
_LONG, _PEEK_ROWS = 2**16, 1024  # so does a look at the first rows of a long batch


class Chunk(NamedTuple):
    """One batch, as a fit sees it."""

    block: Block
    batch: Batch
    keep: np.ndarray | None  # the batch's rows that are used; None is all
    tally: Tally

    def used(self) -> tuple[Block, np.ndarray]:
        """The rows used, and their positions in the whole source."""
        within = np.arange(self.batch.size) if self.keep is None else np.flatnonzero(self.keep)
        return self.block.kept(), self.batch.start + within

    def ticks(self) -> np.ndarray:
        """The places in time of the rows used, if their timeline has a clock."""
        ticks = self.batch.values[CLOCK]
        return ticks if self.keep is None else ticks[self.keep]


class Sums(NamedTuple):
    moments: Moments
    tally: Tally

    def merge(self, other: Sums) -> Sums:
        return Sums(self.moments.merge(other.moments), self.tally.merge(other.tally))

    def for_responses(self, positions: Sequence[int], of: int) -> Sums:
        """With only some `of` its responses."""
        if len(positions) == of:
            return self
        return Sums(self.moments.select(slots_for_responses(len(self.moments.shift), positions, of)), self.tally)


def slots_for_responses(dense: int, positions: Sequence[int], of: int) -> np.ndarray:
    """The dense slots that are left when only some `of` a design's responses are kept. They are its last ones."""
    first_target = dense - of
    return np.concatenate([np.arange(first_target), np.add(first_target, positions)])


class Scan(IntEnum):
    """What to look for in a batch before making its block."""

    NOTHING = 0
    MISSING = 1
    EVERYTHING = 2  # infinities too


class RowMap(NamedTuple):
    """Other numbers for the same rows: new weights, new columns or a new response."""

    function: Callable[[Chunk], Block]  # its block has the chunk's rows, or just those that are used
    layout: Layout  # of its blocks
    precise: bool  # whether it needs chunks that were made in extended precision
    most_rows: int


class Recipe(NamedTuple):
    """How to make a chunk of any batch. It holds no data, so it can be sent to another machine."""

    design: Design
    selection: RowSelection
    maps: tuple[RowMap, ...] = ()
    complete: bool = False  # whether an earlier pass found nothing missing
    clean: bool = False  # or nothing missing or infinite

    @property
    def layout(self) -> Layout:
        return self.maps[-1].layout if self.maps else self.design.layout

    @property
    def batch_rows(self) -> int:
        return min([self.design.batch_rows, *(each.most_rows for each in self.maps)])

    def chunk(self, batch: Batch, precise: bool = False, scan: Scan = Scan.EVERYTHING) -> Chunk:
        if self.clean:
            scan = Scan.NOTHING
        missing = self.design.missing(batch, response=True) if scan >= Scan.MISSING and not self.complete else {}
        keep, weights, tally = self.selection.apply(batch, missing)
        if scan == Scan.NOTHING and not self.clean and (tally.incomplete or tally.weightless):
            return self.chunk(batch, precise, Scan.MISSING)  # a row that is left out hides its gaps from the sums
        if self.design.fills:
            tally = tally._replace(filled=self.design.filled(batch, keep))
        precise = precise or any(each.precise for each in self.maps)
        block = self.design.block(batch, keep, precise=precise, checked=scan == Scan.EVERYTHING)
        block.weights = weights
        chunk = Chunk(block=block, batch=batch, keep=keep, tally=tally)
        for each in self.maps:
            chunk = chunk._replace(block=each.function(chunk))
        return chunk

    def sums(self, batch: Batch) -> Sums:
        """In float64."""
        if not self.clean and (sums := self._sums_screened(batch)):
            return sums
        return self.summed(batch, lambda chunk: Sums(moments_of(chunk.block), chunk.tally), lambda sums: [sums.moments])

    def sums_in_place(self, whole: Batch) -> Sums | None:
        """Of rows in memory that the kernel can read where they lie, which it shares among the threads itself."""
        if not self.selection.takes_all:
            return None
        found = []
        for run in whole.runs(_BATCHES_AT_ONCE * self.batch_rows):
            if (sums := self._sums_screened(run, shared=True)) is None:
                return None
            found.append(sums)
        return merge_in_order(found, Sums.merge)

    def _sums_screened(self, batch: Batch, shared: bool = False) -> Sums | None:
        """For columns that enter as they are stored, the kernel finds the missing values itself, with no scan."""
        if self.maps or self.selection.weights or not suits_screening(self.design, batch):
            return None
        chunk = self.chunk(batch, scan=Scan.NOTHING)
        found = screened_moments(self.design, chunk.block, batch, shared)
        if found is None:
            return None
        moments, incomplete, missing = found
        return Sums(moments, chunk.tally.less_incomplete(incomplete, missing) if incomplete else chunk.tally)

    def summed(
        self,
        batch: Batch,
        summarise: Callable[[Chunk], Result],
        moments_in: Callable[[Result], Iterable[Moments]],
        precise: bool = False,
    ) -> Result:
        """Summarise the batch's chunk. Where a fault is sure to show in the moments, each scan waits until one does."""
        if self.design.shows_faults and not self.maps:
            for scan in [Scan.MISSING] if self._scans_first(batch) else [Scan.NOTHING, Scan.MISSING]:
                summary = summarise(self.chunk(batch, precise, scan))
                if all(moments.finite for moments in moments_in(summary)):
                    return summary
        return summarise(self.chunk(batch, precise, Scan.EVERYTHING))

    def _scans_first(self, batch: Batch) -> bool:
        """A null that is marked apart has some number in its place, and so would not show in the sums."""
        if batch.nulls or self.layout.dense > _WIDE:
            return True
        return batch.size > _LONG and not self.clean and bool(self.design.missing(batch.slice(0, _PEEK_ROWS), True))

"""A source seen through a design: which rows count, with what weight, as blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

from ..block import Block
from ..display import listing, number
from ..errors import DataError
from ..estimate import Tally, Weights
from ..formula import Design
from ..moments import Moments, moments_of
from ..sources import Batch, Source
from ..threads import merge_in_order

Result = TypeVar("Result")


class RowSelection(NamedTuple):
    """What decides whether a row is used, besides the design's own columns."""

    weights: Weights | None = None
    required: tuple[str, ...] = ()  # other columns that must have a value, such as clusters
    only: Callable[[Batch], np.ndarray] | None = None  # rows outside this are not there at all

    def apply(self, batch: Batch, missing: dict[str, np.ndarray]) -> tuple[np.ndarray | None, np.ndarray | None, Tally]:
        """The rows to keep, the weights, and the tally."""
        if not (missing or self.weights or self.required or self.only):
            return None, None, Tally(batch.size, batch.size)
        numbers = [name for name in self.required if name not in batch.labels and name in batch.values] + (
            [self.weights.column] if self.weights else []
        )
        missing = missing | batch.missing(numbers, (name for name in self.required if name in batch.labels))
        keep = self.only(batch) if self.only else None
        present = rows = batch.size if keep is None else int(np.count_nonzero(keep))
        counts = Counter(
            {name: len(lacks) if keep is None else int(keep[lacks].sum()) for name, lacks in missing.items()}
        )
        if missing:
            keep = np.ones(batch.size, bool) if keep is None else keep.copy()
            for lacks in missing.values():
                keep[lacks] = False
            rows = int(np.count_nonzero(keep))
        if not self.weights:
            return keep, None, Tally(rows, rows, 0.0, present - rows, 0, counts)
        weights, used = self._weights(batch, keep)
        if not used.all():
            keep = weights > 0 if keep is None else keep & (weights > 0)
            used = used[used > 0]
        n, logs = (int(used.sum()), 0.0) if self.weights.frequencies else (len(used), _log_sum(used))
        return keep, weights, Tally(len(used), n, logs, present - rows, rows - len(used), counts)

    def _weights(self, batch: Batch, keep: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        assert self.weights
        name, frequencies = self.weights
        if not isinstance(column := batch.values[name], np.ndarray):
            raise DataError(
                f"The weights must be numbers, and column {name} holds text or dates. Choose another column."
            )
        weights = column.astype(float, copy=False)
        weights = np.where(batch.nulls[name], np.nan, weights) if name in batch.nulls else weights
        used = weights if keep is None else weights[keep]
        if len(used) and (used.min() < 0 or used.max() > 1e60 or (frequencies and (used != np.rint(used)).any())):
            faulty = (weights < 0) | (weights > 1e60) | (frequencies & (weights != np.rint(weights)))
            row = int(np.argmax(faulty if keep is None else faulty & keep))
            rule = (
                "Frequencies are whole numbers, 0 or more; for others use weights"
                if frequencies
                else "Weights cannot be negative or infinite"
            )
            raise DataError(
                f"Column {name} is {number(weights[row])} at {batch.places([row])[0]}. {rule}. "
                "Correct or remove that row."
            )
        return weights, used


class Chunk(NamedTuple):
    block: Block
    batch: Batch
    tally: Tally

    def used(self) -> tuple[Block, np.ndarray]:
        """The rows kept, and their positions in the whole source."""
        keep = self.block.keep
        return self.block.kept(), self.batch.start + (
            np.arange(self.block.size) if keep is None else np.flatnonzero(keep)
        )


class Scan(IntEnum):
    """What to look for in a batch before making its block."""

    NOTHING = 0
    MISSING = 1
    EVERYTHING = 2  # infinities too


class Recipe(NamedTuple):
    """How to make a sample of a batch. It holds no data, so it can be sent to another machine."""

    design: Design
    selection: RowSelection
    clean: bool = False  # whether an earlier pass found nothing missing or infinite

    def chunk(self, batch: Batch, precise: bool = False, scan: Scan = Scan.EVERYTHING) -> Chunk:
        scan = Scan.NOTHING if self.clean else scan
        keep, weights, tally = self.selection.apply(batch, self.design.missing(batch, True) if scan else {})
        if not (scan or self.clean) and keep is not None:  # a row left out would hide its missing values from the sums
            return self.chunk(batch, precise, Scan.MISSING)
        block = self.design.block(batch, keep, precise=precise, checked=scan == Scan.EVERYTHING)
        block.weights = weights
        return Chunk(block, batch, tally)

    def fold(self, batch: Batch) -> tuple[Moments, Tally]:
        def attempt(scan: Scan) -> tuple[Moments, Tally]:
            block, _, tally = self.chunk(batch, scan=scan)
            return moments_of(block), tally

        return self.optimistically(batch, attempt, lambda found: found[:1])

    def optimistically(
        self, batch: Batch, attempt: Callable[[Scan], Result], moments_in: Callable[[Result], Iterable[Moments]]
    ) -> Result:
        """Clean data needs no scan where a fault would show in the sums, so each scan waits until one does."""
        for scan in (Scan.NOTHING, Scan.MISSING)[bool(batch.nulls) :] if self.design.shows_faults else ():
            found = attempt(scan)
            if all(moments.finite for moments in moments_in(found)):
                return found
        return attempt(Scan.EVERYTHING)


@dataclass(slots=True)
class Observations:
    source: Source
    recipe: Recipe

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        precise: bool = False,
        most_rows: int | None = None,
    ) -> Result:
        recipe = self.recipe
        rows = most_rows or recipe.design.batch_rows

        def on_batch(batch: Batch) -> Result:
            return merge_in_order((function(recipe.chunk(run, precise)) for run in batch.runs(rows)), merge)

        return self.source.reduce(on_batch, merge, rows)

    def chunks(self, rows: int | None = None) -> Iterator[Chunk]:
        return map(self.recipe.chunk, self.source.batches(rows or self.recipe.design.batch_rows))

    def first_fold(self) -> tuple[Moments, Tally]:
        moments, tally = self.source.reduce(self.recipe.fold, merge_folds, self.recipe.design.batch_rows)
        self.counted(tally)
        return moments, tally

    def counted(self, tally: Tally) -> None:
        """Take note of a pass over all the rows."""
        require_rows(tally, self.source)
        if not tally.incomplete and not self.recipe.selection.only:
            self.recipe = Recipe(self.recipe.design, self.recipe.selection, True)

    def numbered(self) -> Observations:
        return replace(self, source=self.source.numbered())


def require_rows(tally: Tally, source: Source) -> None:
    if not tally.rows:
        causes = [f"{count:,} lack {name}" for name, count in tally.missing.most_common()]
        causes += [f"{tally.weightless:,} have weight 0"] if tally.weightless else []
        remedy = (
            f": {listing(causes)}. Fill in those columns, or leave them out"
            if causes
            else ". Add some below the header"
        )
        raise DataError(
            f"There are no rows to fit in {source.label}{remedy if causes or source.label != 'the data' else ''}."
        )


def merge_folds(first: tuple[Moments, Tally], second: tuple[Moments, Tally]) -> tuple[Moments, Tally]:
    return first[0].merge(second[0]), first[1].merge(second[1])


def _log_sum(weights: np.ndarray) -> float:
    """Logarithms are slow, so weights are multiplied eight at a time first, where that cannot overflow."""
    if len(weights) > 4096 and weights.min() > 1e-35 and weights.max() < 1e35:
        whole = len(weights) // 8 * 8
        weights = np.concatenate([weights[:whole].reshape(8, -1).prod(axis=0), weights[whole:]])
    return float(np.log(weights).sum())

"""A source seen through a design: what an estimator is given to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from ..block import Block, Layout
from ..formula import Design
from ..moments import Moments
from ..sources import Batch, MemorySource, Source
from ..threads import merge_in_order
from .recipe import Chunk, Recipe, RowMap, Sums
from .selection import Predicate, RowSelection
from .tally import Tally, require_rows

Result = TypeVar("Result")


@dataclass(slots=True)
class Observations:
    """Rows that can be passed over as often as needed, wherever they are."""

    source: Source
    recipe: Recipe
    known_tally: Tally | None = None
    known_moments: Moments | None = None  # in float64, if the pass that learnt the design also took them

    @property
    def design(self) -> Design:
        return self.recipe.design

    @property
    def selection(self) -> RowSelection:
        return self.recipe.selection

    @property
    def layout(self) -> Layout:
        return self.recipe.layout

    @property
    def tally(self) -> Tally:
        """It takes a pass, unless one has counted the rows already."""
        if self.known_tally is None:
            self.record(self.reduce(lambda chunk: chunk.tally, Tally.merge))
        assert self.known_tally
        return self.known_tally

    def filtered(self, predicate: Predicate) -> Observations:
        """Those of the rows that the predicate picks from each batch, under the same design."""
        return Observations(self.source, self.recipe._replace(selection=self.selection.filtered(predicate)))

    def mapped(
        self,
        function: Callable[[Chunk], Block],
        layout: Layout | None = None,
        *,
        precise: bool = False,
        most_rows: int | None = None,
    ) -> Observations:
        """The same rows, with the function's blocks in place of their own. The arguments are `RowMap`'s."""
        added = RowMap(function, layout or self.layout, precise=precise, most_rows=most_rows or self.recipe.batch_rows)
        return replace(self, recipe=self.recipe._replace(maps=(*self.recipe.maps, added)), known_moments=None)

    def numbered(self) -> Observations:
        """With batches that know their position among all the rows."""
        return replace(self, source=self.source.numbered())

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        merge: Callable[[Result, Result], Result],
        *,
        precise: bool = False,
        most_rows: int | None = None,
    ) -> Result:
        """One pass: apply the function to every chunk, wherever suits, and merge the results in order."""
        recipe = self.recipe  # so that the source is not sent along with it
        return reduce_batches(
            self.source, lambda batch: function(recipe.chunk(batch, precise)), merge, most_rows or recipe.batch_rows
        )

    def chunks(self, most_rows: int | None = None) -> Iterator[Chunk]:
        """One pass, in order and on this machine."""
        return map(self.recipe.chunk, self.source.batches(most_rows or self.recipe.batch_rows))

    def sums(self) -> Sums:
        """The float64 moments and the tally. It takes one pass, unless they are known."""
        if self.known_moments and self.known_tally:
            return Sums(self.known_moments, self.known_tally)
        if isinstance(self.source, MemorySource) and (sums := self.recipe.sums_in_place(self.source.whole)):
            return sums
        return reduce_batches(self.source, self.recipe.sums, Sums.merge, self.recipe.batch_rows)

    def record(self, tally: Tally) -> None:
        """Take note of a pass that has checked and counted all the rows, and refuse to go on if there are none."""
        require_rows(tally, self.source)
        self.known_tally = tally
        if not tally.incomplete:
            self.recipe = self.recipe._replace(clean=True)


def reduce_batches(
    source: Source, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], most_rows: int
) -> Result:
    """`Source.reduce`, with the size of a batch as a limit and not only a hint."""

    def on_batch(batch: Batch) -> Result:
        if batch.size <= most_rows:
            return function(batch)
        return merge_in_order(map(function, batch.runs(most_rows)), merge)

    return source.reduce(on_batch, merge, most_rows)

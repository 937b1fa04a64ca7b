"""The passes that learn designs from all the rows that will be used."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from ..formula import Design
from ..formula.learning import Draft, PassSummary
from ..moments import Moments
from ..sources import Batch, MemorySource, Source
from .observations import Observations
from .recipe import Recipe
from .selection import RowSelection
from .tally import Tally, require_rows

LEARNING_ROWS = 2**18


class Seen(NamedTuple):
    """What some rows showed a draft."""

    summary: PassSummary
    tally: Tally

    def merge(self, other: Seen) -> Seen:
        return Seen(self.summary.merge(other.summary), self.tally.merge(other.tally))

    def for_responses(self, positions: Sequence[int], of: int) -> Seen:
        """What responses learn together is about the predictors, and so holds for any of them."""
        return self


def learn_designs(drafts: Sequence[Draft | Design], source: Source, selection: RowSelection) -> list[Design]:
    """Finish each draft. They share their passes, so several take no more of them than the slowest would."""
    return [recipe.design for recipe in learn_recipes(drafts, source, selection)]


def learn_recipes(drafts: Sequence[Draft | Design], source: Source, selection: RowSelection) -> list[Recipe]:
    """The same, with whether those passes found that no row lacks a value."""
    current, complete = list(drafts), [False] * len(drafts)
    while unfinished := {index: draft for index, draft in enumerate(current) if isinstance(draft, Draft)}:
        on_batch = partial(_look_for_each, list(unfinished.values()), selection)
        found = source.reduce(on_batch, lambda first, second: list(map(Seen.merge, first, second)), LEARNING_ROWS)
        for (index, draft), (summary, tally) in zip(unfinished.items(), found):
            if not draft.earlier:
                require_rows(tally, source)
            current[index] = draft.after(summary, tally.rows, source)
            complete[index] = isinstance(source, MemorySource) and not tally.incomplete  # a file might yet change
    return [
        Recipe(design, selection, complete=is_complete)
        for design, is_complete in zip(current, complete)
        if isinstance(design, Design)
    ]


class SeenAndSummed(NamedTuple):
    """The levels that some rows have, and those rows' moments with a slot for each."""

    draft: Draft
    seen: Seen
    design: Design | None  # None if no row is used
    moments: Moments | None

    @classmethod
    def of(cls, draft: Draft, selection: RowSelection, batch: Batch) -> SeenAndSummed:
        seen = look(selection, draft, batch)
        design = draft.with_levels(seen.summary)
        return cls(draft, seen, design, Recipe(design, selection).sums(batch).moments if design else None)

    def merge(self, other: SeenAndSummed) -> SeenAndSummed:
        seen = self.seen.merge(other.seen)
        is_unchanged = all(
            len(each) == len(self.seen.summary.levels[text]) for text, each in seen.summary.levels.items()
        )
        design = self.design if is_unchanged else self.draft.with_levels(seen.summary)
        if design is None:
            return self._replace(seen=seen)
        parts = [each.under(design) for each in (self, other) if each.design]
        return SeenAndSummed(self.draft, seen, design, reduce(Moments.merge, parts))

    def under(self, design: Design) -> Moments:
        """The moments, with the slots of a design that has these levels and perhaps more."""
        assert self.design and self.moments
        return self.moments.widened(self.design.sparse_places(design), design.layout.sparse)


def learn_and_sum(draft: Draft, source: Source, selection: RowSelection) -> Observations:
    """One pass for both the levels and the moments, for a draft that lacks only its levels."""
    found = source.reduce(partial(SeenAndSummed.of, draft, selection), SeenAndSummed.merge, LEARNING_ROWS)
    summary, tally = found.seen
    require_rows(tally, source)
    design = draft.after(summary, tally.rows, source)
    assert isinstance(design, Design)
    observations = Observations(source, Recipe(design, selection), known_moments=found.under(design))
    observations.record(tally)
    return observations


def look(selection: RowSelection, draft: Draft, batch: Batch) -> Seen:
    keep, weights, tally = selection.apply(batch, draft.missing(batch))
    frequencies = weights if selection.has_frequencies else None
    return Seen(draft.summarise(batch, keep, frequencies, weights), tally)


def _look_for_each(drafts: list[Draft], selection: RowSelection, batch: Batch) -> list[Seen]:
    return [look(selection, draft, batch) for draft in drafts]

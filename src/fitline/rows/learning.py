"""The passes that learn designs from all the rows that will be used."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..formula import Design
from ..formula.learning import Draft, PassSummary
from ..sources import Batch, Source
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
    current = list(drafts)
    while unfinished := {index: draft for index, draft in enumerate(current) if isinstance(draft, Draft)}:
        on_batch = partial(_look_for_each, list(unfinished.values()), selection)
        found = source.reduce(on_batch, lambda first, second: list(map(Seen.merge, first, second)), LEARNING_ROWS)
        for (index, draft), (summary, tally) in zip(unfinished.items(), found):
            if not draft.earlier_levels:
                require_rows(tally, source)
            current[index] = draft.after(summary, tally.rows, source)
    return [design for design in current if isinstance(design, Design)]


def look(selection: RowSelection, draft: Draft, batch: Batch) -> Seen:
    keep, weights, tally = selection.apply(batch, draft.missing(batch))
    frequencies = weights if selection.has_frequencies else None
    return Seen(draft.summarise(batch, keep, frequencies), tally)


def _look_for_each(drafts: list[Draft], selection: RowSelection, batch: Batch) -> list[Seen]:
    return [look(selection, draft, batch) for draft in drafts]

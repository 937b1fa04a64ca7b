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

_BATCH_ROWS = 2**18


class _Seen(NamedTuple):
    summary: PassSummary
    tally: Tally

    def merge(self, other: _Seen) -> _Seen:
        return _Seen(self.summary.merge(other.summary), self.tally.merge(other.tally))


def learn_designs(drafts: Sequence[Draft | Design], source: Source, selection: RowSelection) -> list[Design]:
    """Finish each draft. They share their passes, so several take no more of them than the slowest would."""
    current = list(drafts)
    while unfinished := {index: draft for index, draft in enumerate(current) if isinstance(draft, Draft)}:
        look = partial(_look, list(unfinished.values()), selection)
        found = source.reduce(look, lambda first, second: list(map(_Seen.merge, first, second)), _BATCH_ROWS)
        for (index, draft), (summary, tally) in zip(unfinished.items(), found):
            if not draft.earlier_levels:
                require_rows(tally, source)
            current[index] = draft.after(summary, tally.rows, source)
    return [design for design in current if isinstance(design, Design)]


def _look(drafts: list[Draft], selection: RowSelection, batch: Batch) -> list[_Seen]:
    found = []
    for draft in drafts:
        keep, weights, tally = selection.apply(batch, draft.missing(batch))
        frequencies = weights if selection.has_frequencies else None
        found.append(_Seen(draft.summarise(batch, keep, frequencies), tally))
    return found

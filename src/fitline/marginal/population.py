"""The rows that a mean is taken over."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import DataError
from ..estimate import Estimate
from ..fitted_rows import columns_present, reopened
from ..formula import Design
from ..formula.mean_rows import Rows
from ..rows.observations import reduce_batches
from ..rows.selection import RowSelection
from ..sources import Batch, Reading, Source
from ..sources.columns import NUMBER
from ..subsets.grouping import Grouping

Result = TypeVar("Result")

_BATCH_ROWS = 2**16


def grouping_of(design: Design, source: Source, names: Sequence[str]) -> Grouping:
    """For batches that the design has made tables of."""
    return Grouping(source if design.reads_tables else _AsTable(design, source, names), names)


class _AsTable(Source):
    """Arrays, with some columns of X as labels."""

    def __init__(self, design: Design, source: Source, labels: Sequence[str]) -> None:
        self._design, self._source, self._labels = design, source, labels
        self.readings = dict.fromkeys(labels, Reading(NUMBER))

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        design, labels = self._design, self._labels
        return reduce_batches(self._source, lambda batch: function(design.as_table(batch, labels)), merge, _BATCH_ROWS)


class _Choice(NamedTuple):
    """Which rows count. It holds no data, so it can be sent to another machine."""

    design: Design
    selection: RowSelection
    has_response: bool
    labels: Sequence[str]

    def rows(self, batch: Batch, grouping: Grouping | None) -> Rows:
        keep, weights, _ = self.selection.apply(batch, self.design.missing(batch, self.has_response))
        frequencies = weights if self.selection.has_frequencies else None
        batch = self.design.as_table(batch, self.labels)
        if grouping is None:
            return Rows(batch, keep, frequencies)
        return Rows(batch, keep, frequencies, grouping.codes(batch), grouping.count)


@dataclass
class Population:
    """Rows count as they did in the fit, as far as the data have the columns that decided that."""

    source: Source
    _choice: _Choice

    @classmethod
    def of(cls, estimate: Estimate, data: Any, labels: Sequence[str] = ()) -> Population:
        """`labels` are the columns that the rows may be grouped by."""
        design, fitted = estimate.design, estimate.selection
        present = columns_present(estimate, data)
        selection = fitted._replace(
            weights=fitted.weights if fitted.weights and present(fitted.weights.columns) else None,
            where=fitted.where if fitted.where and present(fitted.where.columns) else None,
            required=tuple(name for name in fitted.required if present([name])),
        )
        has_response = present(design.request(response=True).values if design.reads_tables else ["y"])
        source = reopened(estimate, data, selection, response=has_response, labels=labels)
        if estimate.effects:
            selection = selection.filtered(estimate.effects.are_known)
        return cls(source, _Choice(design, selection, has_response, labels))

    def grouping(self, names: Sequence[str]) -> Grouping | None:
        return grouping_of(self._choice.design, self.source, names) if names else None

    def reduce(
        self,
        function: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        grouping: Grouping | None = None,
        least_rows: int = 0,
    ) -> Result:
        """One pass. `least_rows` is how many make it worth merging a result."""
        choice = self._choice
        most_rows = max(min(_BATCH_ROWS, choice.design.batch_rows), least_rows)
        return reduce_batches(self.source, lambda batch: function(choice.rows(batch, grouping)), merge, most_rows)

    def distinct(self, name: str) -> np.ndarray:
        """The values that a column has on the rows that count, in order."""
        grouping = grouping_of(self._choice.design, self.source, [name])
        counts: np.ndarray = self.reduce(
            lambda rows: rows.by_code().counts, operator.add, grouping, least_rows=grouping.count
        )
        self.require_rows(counts)
        return grouping.labels(np.flatnonzero(counts[:-1]))[name]  # the last group is of the missing values

    def require_rows(self, counts: np.ndarray) -> None:
        if not counts.any():
            raise DataError(
                f"There are no rows to average over in {self.source.label}. Each lacks a value, or is one that the fit "
                "would have left out."
            )

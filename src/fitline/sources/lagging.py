"""Lags as ordinary columns. One pass gathers the units, the times and what is lagged; each batch takes its part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from ..display import counted
from ..errors import DataError
from .clock import CLOCK, NOWHERE, Clock, stored_values
from .columns import Batch, Categories, Column, Times, concatenate, float_type_for
from .source import MemorySource, Request, Source
from .timeline import NO_TIMELINE, Timeline

Result = TypeVar("Result")

_BATCH_ROWS = 2**20


def follows_time(request: Request) -> bool:
    """Whether it wants any column that the data do not hold as they stand."""
    timeline = request.timeline
    return timeline.has_clock or not timeline.lags.keys().isdisjoint([*request.values, *request.labels])


def as_stored(request: Request) -> Request:
    """The request for the data's own columns that this one is made from."""
    if not follows_time(request):
        return request
    timeline = request.timeline
    values, labels = timeline.in_data(request.values), timeline.in_data(request.labels)
    times = [] if timeline.time is None or timeline.time in values else [timeline.time]
    units = [name for name in timeline.unit if name not in labels]
    fitted = timeline.in_data(name for name in request.values if name not in request.incidental)
    return request._replace(
        values=[*values, *times],
        labels=[*labels, *units],
        keys=[*request.keys, *units],
        incidental=[name for name in (*values, *times) if name not in fitted],
        timeline=NO_TIMELINE,
    )


def with_lags(stored: Source, request: Request) -> Source:
    """`stored` was selected by `as_stored(request)`."""
    stored = stored.numbered()
    columns = lagged_columns(stored, request)
    lags = request.timeline.lags
    readings = stored.readings | {
        name: stored.readings[lags[name].column] for name in (*columns.values, *columns.labels) if name in lags
    }
    if isinstance(stored, MemorySource):
        stored.whole, stored.readings = beside(columns, stored.whole), readings
        return stored
    lagged = LaggedSource(stored, columns)
    lagged.readings = readings
    return lagged


def lagged_columns(stored: Source, request: Request) -> Batch:
    """The lags that the request wants, and any clock, for all the rows."""
    timeline = request.timeline
    values = {name: timeline.lags[name] for name in request.values if name in timeline.lags}
    labels = {name: timeline.lags[name] for name in request.labels if name in timeline.lags}
    times = [] if timeline.time is None else [timeline.time]
    needed = partial(_only, timeline.in_data([*values, *times]), timeline.in_data([*labels, *timeline.unit]))
    if isinstance(stored, MemorySource):
        whole = needed(stored.whole)
    else:
        whole = concatenate(stored.collect(needed, _BATCH_ROWS), stored.places)

    clock = Clock(whole, timeline)
    earlier_rows = cache(clock.earlier_rows)
    if request.observations and not request.known and whole.size:  # a new fit; a prediction is just missing
        for name, lag in (values | labels).items():
            _require_some(name, lag.periods, earlier_rows(lag.periods), timeline)
    columns = Batch(
        whole.size,
        {name: _taken(whole.values[lag.column], earlier_rows(lag.periods)) for name, lag in values.items()},
        {name: _taken(whole.labels[lag.column], earlier_rows(lag.periods)) for name, lag in labels.items()},
    )
    if timeline.has_clock:
        columns.values[CLOCK] = clock.ticks
    return columns


def beside(columns: Batch, batch: Batch) -> Batch:
    """The batch, with its own rows of these columns of all the rows."""
    own = columns.slice(batch.start, batch.start + batch.size)
    if own.size != batch.size:
        raise DataError("The data changed while they were being read. Use a copy.")
    return replace(batch, values=batch.values | own.values, labels=batch.labels | own.labels)


class LaggedSource(Source):
    """A source that is read on every pass, beside lagged columns that are held."""

    def __init__(self, stored: Source, columns: Batch) -> None:
        self._stored, self._columns = stored, columns
        self.notes, self.options, self.label, self.paths = stored.notes, stored.options, stored.label, stored.paths
        self.partitions = stored.partitions

    def batches(self, rows: int) -> Iterator[Batch]:
        return (beside(self._columns, batch) for batch in self._stored.batches(rows))

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        columns = self._columns  # so that the source is not sent along with it
        return self._stored.reduce(lambda batch: function(beside(columns, batch)), merge, rows)

    def regroup(
        self, split: Callable[[Batch, Sequence[int]], list[Any]], shares: Sequence[Callable[[list[Any]], Result]]
    ) -> Iterable[Result]:
        columns = self._columns
        return self._stored.regroup(lambda batch, wanted: split(beside(columns, batch), wanted), shares)

    def places(self, rows: Sequence[int]) -> list[str]:
        return self._stored.places(rows)


def _only(values: Sequence[str], labels: Sequence[str], batch: Batch) -> Batch:
    return Batch(
        batch.size,
        {name: stored_values(batch, name) for name in values},
        {name: batch.labels[name] for name in labels},
        locate=batch.locate,
    )


def _taken(column: Column, rows: np.ndarray) -> Column:
    """The column's values in those rows, and missing for `NOWHERE`."""

    def filled(values: np.ndarray, blank: object) -> np.ndarray:
        taken = values.take(rows)
        taken[rows == NOWHERE] = blank
        return taken

    if isinstance(column, Categories):
        return Categories(filled(column.codes, -1), column.labels)
    if isinstance(column, Times):
        return Times(filled(column.moments, "NaT"))
    return filled(column.astype(float_type_for(column), copy=False), np.nan)


def _require_some(name: str, periods: int, rows: np.ndarray, timeline: Timeline) -> None:
    if rows.max() == NOWHERE:
        remedy = "Use a shorter lag"
        if timeline.time is not None:
            remedy = "A whole-number time steps by 1, so number the periods in that way, or change the lag"
        raise DataError(
            f"No row has {name}: along {timeline.description}, no two rows are {counted(abs(periods), 'period')} "
            f"apart. {remedy}."
        )

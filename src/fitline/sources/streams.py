"""Parts read piece by piece, on threads, so that memory does not grow with the rows."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple, TypeVar

from ..advice import file_option
from ..errors import DataError
from ..threads import merge_in_order, ordered_map, serial_blas
from .columns import Batch, Places, Reading
from .file import File
from .parsing.converting import StrayText, Unsettled, all_to_values, to_labels
from .parsing.settling import reading_notes, settle
from .part import PEEK_ROWS, Part, Piece, RawColumns
from .progress import progress
from .source import Request, Source
from .watch import Totals, Watch

Result = TypeVar("Result")

# Below this many values, reading a file takes less time than loading Numba would save.
_COMPILED_VALUES = 10**8
_HELD_BYTES = 2**23  # files that come to less are read whole, and treated as a table in memory
_KEPT_MULTIPLE = 8  # of that: smaller files keep their converted batches between passes, if those too are smaller
_JOINED_BYTES = 2**20  # text files are joined up to about this size, since each batch has a cost of its own


class Converter(NamedTuple):
    """All that it takes to turn raw columns into a batch, here or on another machine."""

    request: Request
    readings: dict[str, Reading]
    options: File
    compiled: bool = False

    def batch(self, columns: RawColumns, start: int, locate: Places) -> Batch:
        raw = dict(zip(self.readings, columns))
        values = all_to_values({name: raw[name] for name in self.request.values}, self.readings, self.options)
        labels = {
            name: to_labels(name, raw[name], self.readings[name], self.options, is_key=name in self.request.keys)
            for name in self.request.labels
        }
        return Batch(len(columns[0]), values, labels, start, self.compiled, locate)


class _Job(NamedTuple):
    """What one thread reads at a time. Where it starts is known once the job before it has counted its own rows."""

    pieces: list[tuple[int, Piece]]  # each with the position of its part
    start: Future[int]
    stop: Future[int]
    is_first: bool


class StreamSource(Source):
    shows_progress = True

    def __init__(
        self, parts: list[Part], request: Request, options: File, extras: Sequence[Sequence[int]] = ()
    ) -> None:
        """`extras` has, for each part, the positions of more columns that `mapped` is to pass on raw."""
        self.parts, self.options = parts, options
        self.label = parts[0].label if len(parts) == 1 else f"the {len(parts)} files"
        self.paths = [part.path for part in parts if part.path]
        self._names = list(dict.fromkeys([*request.values, *request.labels]))
        self._positions = [part.positions(self._names) for part in parts]
        for positions, more in zip(self._positions, extras):
            positions += more
        self._starts = {0: 0}  # by part, as a pass reaches it
        self._surveyed = self._confirmed = False
        self._watch_notes: list[str] = []
        self._held: list[RawColumns] | None = None
        self._peeked: list[Any] = []  # what the peek parsed, until the first pass takes it
        self.converter = Converter(request, {}, options)
        self._kept: list[list[Batch]] | None = None  # by job
        size = sum(part.size for part in parts)
        self._room = _KEPT_MULTIPLE * _HELD_BYTES if size < _KEPT_MULTIPLE * _HELD_BYTES else 0  # in bytes, for those
        if size < _HELD_BYTES:
            self._held = list(self._all_raw())
        self.retrying(self._peek)
        self._rows = None if any(part.rows is None for part in parts) else sum(part.rows or 0 for part in parts)
        self.converter = self.converter._replace(compiled=(self._rows or 0) * len(self._names) >= _COMPILED_VALUES)

    @property
    def is_small(self) -> bool:
        return self._held is not None

    @property
    def readings(self) -> dict[str, Reading]:  # type: ignore[override]
        return self.converter.readings

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return reading_notes(self.readings, self.converter.request) + self._watch_notes

    def take_over(self, earlier: StreamSource) -> None:
        """Use the batches that an earlier source of the same files has kept, if they have these columns read alike."""
        new, old = self.converter.request, earlier.converter.request
        if (
            earlier._kept
            and self.options == earlier.options
            and [part.names for part in self.parts] == [part.names for part in earlier.parts]
            and self.readings.items() <= earlier.readings.items()
            and set(new.values) <= set(old.values)
            and {(name, name in new.keys) for name in new.labels} <= {(name, name in old.keys) for name in old.labels}
        ):
            self.parts, self._starts = earlier.parts, earlier._starts
            self._kept = [[batch.only(new.values, new.labels) for batch in batches] for batches in earlier._kept]

    def batches(self, rows: int) -> Iterator[Batch]:
        if not self._confirmed:  # a value further on could change a reading, and this caller cannot start again
            self.reduce(lambda batch: None, lambda first, second: None, rows)
        if self._kept:
            yield from chain.from_iterable(self._kept)
            return
        for index, part in enumerate(self.parts):
            start = self._starts.get(index, 0)
            for columns in raw_batches(part, self._positions[index]):
                yield self.converter.batch(columns, start, self.places)
                start += len(columns[0])

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        request = self.converter.request
        if self._confirmed or not request.observations:
            result = self.retrying(lambda: self._reduce(function, merge, rows))
        else:
            result, watch = self.retrying(
                lambda: self._reduce(
                    lambda batch: (function(batch), Watch.of(batch, request)),
                    lambda first, second: (merge(first[0], second[0]), first[1].merge(second[1])),
                    rows,
                    watched=True,
                )
            )
            notes = [*watch.notes, *(note for part in self.parts for note in part.notes())]
            for index, totals in watch.totals.items():
                notes += totals.notes(self._starts[index], self.parts[index].last_cells, self)
            self._watch_notes = _at_most(8, list(dict.fromkeys(notes))) + watch.notes_on_codes(request.values)
        self._confirmed = True
        return result

    def mapped(self, function: Callable[[Batch, RawColumns], Result]) -> Iterator[list[Result]]:
        """One pass, with each job's results in order. The function also gets the batch's `extras`."""

        def convert(columns: RawColumns, start: int) -> Result:
            return function(self.converter.batch(columns, start, self.places), columns[len(self._names) :])

        def work(job: _Job) -> tuple[list[Result], int]:
            try:
                batches, start = self._read(job)
            except BaseException as error:
                job.stop.set_exception(error)
                raise
            results = []
            for columns in batches:
                results.append(convert(columns, start))
                start += len(columns[0])
            return results, start

        if self._held:
            starts = accumulate((len(columns[0]) for columns in self._held), initial=0)
            yield list(map(convert, self._held, starts))
            return
        is_empty = True
        with progress(self._rows, self.shows_progress) as show:
            for results, rows_so_far in ordered_map(work, self._jobs()):
                if results:
                    is_empty = False
                    yield results
                show(rows_so_far)
        if is_empty:
            yield [convert(no_rows(self._positions[0]), 0)]

    def places(self, rows: Sequence[int]) -> list[str]:
        found: dict[int, str] = {}
        for index, its_rows in groupby(sorted(set(rows)), self._part_of):
            own = list(its_rows)
            found |= dict(zip(own, self.parts[index].places([row - self._starts[index] for row in own])))
        return [found[row] for row in rows]

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do the work. If a value does not fit its column's reading, survey all the values and start again."""
        try:
            return work()
        except Unsettled:
            if self._surveyed:
                raise DataError(f"{self.label} gave different values on a second reading. Use a copy.") from None
        self._settle(self._all_raw(), complete=True)
        self._surveyed = True
        return self.retrying(work)

    def _reduce(
        self, function: Callable[[Batch], Any], merge: Callable[[Any, Any], Any], rows: int, watched: bool = False
    ) -> Any:
        """With `watched`, each result is a pair that ends in a `Watch`."""

        def on_batch(batch: Batch) -> Any:
            result = function(batch)
            if watched and batch.size:
                return result[0], result[1]._replace(totals=self._totals(batch))
            return result

        with serial_blas():
            return merge_in_order((merge_in_order(results, merge) for results in self._results(on_batch)), merge)

    def _results(self, function: Callable[[Batch], Result]) -> Iterator[list[Result]]:
        """As `mapped`. A pass over a modest file keeps its batches, so that the next need not parse it."""
        if self._kept:
            for part in self.parts:
                part.require_unchanged()
            yield from ordered_map(lambda batches: list(map(function, batches)), self._kept)
            return
        kept, room = [], self._room
        for pairs in self.mapped(lambda batch, extras: (function(batch), batch if self._room else None)):
            yield [result for result, _ in pairs]
            kept.append([batch for _, batch in pairs if batch])
            if (room := room - 8 * len(self._names) * sum(batch.size for batch in kept[-1])) <= 0:
                kept, self._room = [], 0
        self._kept = kept

    def _totals(self, batch: Batch) -> dict[int, Totals]:
        """For each file of text that has rows in the batch, by its position, the totals of those rows."""
        totals, end = {}, batch.start + batch.size
        for index in range(self._part_of(batch.start), self._part_of(end - 1) + 1):
            if not self.parts[index].typed:
                first, stop = max(self._starts[index], batch.start), self._starts.get(index + 1, end)
                totals[index] = Totals.of(batch.slice(first - batch.start, stop - batch.start), self.converter.request)
        return totals

    def _jobs(self) -> Iterator[_Job]:
        start: Future[int] = Future()
        start.set_result(0)
        for index, pieces in enumerate(self._grouped_pieces()):
            job = _Job(pieces, start, Future(), is_first=index == 0)
            start = job.stop
            yield job

    def _grouped_pieces(self) -> Iterator[list[tuple[int, Piece]]]:
        small: list[tuple[int, Piece]] = []
        size = 0.0
        for index, part in enumerate(self.parts):
            is_small = bool(part.separator) and part.size < _JOINED_BYTES
            if small and (not is_small or size > _JOINED_BYTES):
                yield small
                small, size = [], 0
            for piece in part.pieces(self._positions[index] or [0]):
                if is_small:
                    small.append((index, piece))
                    size += part.size
                else:
                    yield [(index, piece)]
        if small:
            yield small

    def _read(self, job: _Job) -> tuple[Iterable[RawColumns], int]:
        """Its batches, and where they start. Unless a piece knows its length, it is read at once to count it."""
        if job.is_first and self._peeked:
            read, self._peeked = self._peeked, []
        else:
            read = [piece.read() if piece.rows is not None else list(piece.read()) for _, piece in job.pieces]
            if job.is_first and not self.readings and all(piece.rows is None for _, piece in job.pieces):
                self._peeked = read
        counts = [
            sum(len(columns[0]) for columns in batches) if piece.rows is None else piece.rows
            for (_, piece), batches in zip(job.pieces, read)
        ]
        starts = list(accumulate(counts, initial=job.start.result()))
        for (index, _), start in zip(job.pieces, starts):
            for reached in range(len(self._starts), index + 1):  # a part with no rows may have no pieces
                self._starts[reached] = start
        job.stop.set_result(starts[-1])
        if len(read) == 1:
            return read[0], starts[0]
        import pyarrow as pa

        by_column = zip(*(columns for batches in read for columns in batches))
        joined = [pa.concat_arrays([chunk for each in column for chunk in each.chunks]) for column in by_column]
        return [joined], starts[0]

    def _part_of(self, row: int) -> int:
        return bisect_right(range(len(self._starts)), row, key=self._starts.__getitem__) - 1

    def _all_raw(self) -> Iterator[RawColumns]:
        if self._held is not None:
            return iter(self._held)
        return (columns for job in self._jobs() for columns in self._read(job)[0])

    def _first_rows(self) -> RawColumns | None:
        return next((columns for columns in self._all_raw() if len(columns[0])), None)

    def _peek(self) -> None:
        if not self._surveyed:
            if (first := self._first_rows()) is None:
                raise Unsettled
            self._settle([[column[:PEEK_ROWS] for column in first]], complete=False)

    def _settle(self, batches: Iterable[RawColumns], complete: bool) -> None:
        request, first = self.converter.request, self.parts[0]
        try:
            readings = settle(
                self._names, batches, request, first, self.options, self.places, complete=complete, kinds=self.readings
            )
        except StrayText as stray:
            index = self._part_of(stray.row)
            raise self.parts[index].second_table(stray.row - self._starts[index]) or DataError(str(stray)) from None
        mixed = len({part.separator for part in self.parts} - {None}) > 1 and not self.options.decimal_mark
        if mixed and (commas := [name for name, reading in readings.items() if reading.decimal == ","]):
            raise DataError(
                f"Column {commas[0]} has decimal commas, and the files have different separators, so they may not all "
                f"spell numbers alike. Pass {file_option('decimal')} if they do, or save them in one way."
            )
        self.converter, self._kept = self.converter._replace(readings=readings), None


def raw_batches(part: Part, positions: Sequence[int]) -> Iterator[RawColumns]:
    """At least one."""
    batches = part.read(positions or [0])
    yield next(batches, []) or no_rows(positions)
    yield from batches


def no_rows(positions: Sequence[int]) -> RawColumns:
    import pyarrow as pa

    return [pa.nulls(0)] * max(len(positions), 1)


def _at_most(count: int, notes: list[str]) -> list[str]:
    return (
        notes if len(notes) <= count else [*notes[:count], f"There are {len(notes) - count:,} more notes like these."]
    )

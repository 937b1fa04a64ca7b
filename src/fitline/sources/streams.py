"""Parts read batch by batch on every pass, so that memory does not grow with the rows."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ..errors import DataError
from ..threads import merge_in_order, ordered_map, serial_blas
from .columns import NUMBER, Batch, Places, Reading
from .converting import Unsettled, to_labels, to_values
from .file import File
from .part import PEEK_ROWS, Part, ReadAgain
from .progress import progress
from .settling import reading_notes, settle
from .source import Request, Source
from .totals import Totals

Result = TypeVar("Result")

# Below this many values, reading a file takes less time than loading Numba would save.
_COMPILED_VALUES = 10**8


class Converter(NamedTuple):
    """All that it takes to turn a part into batches, here or on another machine."""

    request: Request
    readings: dict[str, Reading]
    options: File
    compiled: bool = False
    plain: bool = True  # whether a text format may parse the plain-looking numbers itself

    def batch(self, columns: Sequence[Any], start: int, locate: Places) -> Batch:
        raw = dict(zip(self.readings, columns))
        values = {name: to_values(name, raw[name], self.readings[name], self.options) for name in self.request.values}
        labels = {name: to_labels(name, raw[name], self.readings[name], self.options) for name in self.request.labels}
        return Batch(len(columns[0]), values, labels, start, self.compiled, locate)

    def batches(self, part: Part, start: int, locate: Places) -> Iterator[Batch]:
        """At least one batch, from a part that must not have changed."""
        positions = {name: part.position(name) for name in self.readings}
        numeric = {
            positions[name]
            for name, reading in self.readings.items()
            if self.plain and reading[:3] in ((NUMBER, None, ""), (NUMBER, ".", ""))
        } - {positions[name] for name in self.request.labels}
        for columns in raw_batches(part, list(positions.values()), numeric):
            yield self.batch(columns, start, locate)
            start += len(columns[0])


def raw_batches(part: Part, positions: list[int], numeric: Any = ()) -> Iterator[list[Any]]:
    part.check_unchanged()
    empty = True
    for columns in part.read(positions or [0], numeric):
        empty = False
        yield columns
    part.check_unchanged()
    if empty:
        import pyarrow as pa

        yield [pa.nulls(0)] * max(len(positions), 1)


class StreamSource(Source):
    def __init__(self, parts: list[Part], request: Request, options: File) -> None:
        self.parts, self.options = parts, options
        self.label = parts[0].label if len(parts) == 1 else f"the {len(parts)} files"
        self.paths = [part.path for part in parts if part.path]
        self._names = list(dict.fromkeys([*request.values, *request.labels]))
        self._positions = [[part.position(name) for name in self._names] for part in parts]
        self._starts = [0] * len(parts)  # each is filled in as a pass reaches its part
        self._reached = 1
        self._rows = None if any(part.rows is None for part in parts) else sum(part.rows or 0 for part in parts)
        self._surveyed = self._confirmed = False
        self._total_notes: list[str] = []
        compiled = (self._rows or 0) * len(self._names) >= _COMPILED_VALUES
        self.converter = Converter(request, {}, options, compiled)
        self.retrying(self._peek)

    @property
    def readings(self) -> dict[str, Reading]:  # type: ignore[override]
        return self.converter.readings

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return reading_notes(self.readings, self.converter.request) + self._total_notes

    def batches(self, rows: int) -> Iterator[Batch]:
        self.confirm()
        return self._in_turn()

    def confirm(self) -> None:
        """Make sure that no value further on can change a reading, for a caller that cannot start again."""
        if not self._confirmed:
            self.reduce(lambda batch: None, lambda first, second: None, 2**30)

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        def one_pass() -> Result:
            with serial_blas():
                results = self._together(function, merge) if self._rows else map(function, self._in_turn())
                return merge_in_order(results, merge)

        result = self.retrying(one_pass)
        self._confirmed = True
        return result

    def places(self, rows: Sequence[int]) -> list[str]:
        owners = [bisect_right(self._starts, row, hi=self._reached) - 1 for row in rows]
        found = {
            owner: iter(
                self.parts[owner].places([row - self._starts[owner] for row, o in zip(rows, owners) if o == owner])
            )
            for owner in set(owners)
        }
        return [next(found[owner]) for owner in owners]

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do the work, starting again whenever it turns up something that changes how the rows are read."""
        unsettled = False
        while True:
            try:
                if unsettled:
                    self._survey()
                    unsettled = False
                return work()
            except ReadAgain:
                pass
            except Unsettled:
                if self._surveyed:
                    raise DataError(f"{self.label} gave different values on a second reading. Use a copy.") from None
                unsettled = True

    def _peek(self) -> None:
        if not self._surveyed:
            first = self.parts[0].peek(self._positions[0] or [0], PEEK_ROWS)
            if not first:
                raise Unsettled
            self._settle(iter([first]), complete=False)

    def _survey(self) -> None:
        def everything() -> Iterator[list[Any]]:
            start = 0
            for index, part in enumerate(self.parts):
                self._reach(index, start)
                for columns in raw_batches(part, self._positions[index]):
                    start += len(columns[0])
                    yield columns

        self._settle(everything(), complete=True)
        self._surveyed = True

    def _settle(self, batches: Iterator[list[Any]], complete: bool) -> None:
        request = self.converter.request
        readings = settle(
            self._names,
            batches,
            request,
            self.parts[0],
            self.options,
            self.places,
            complete=complete,
            kinds=self.readings,
        )
        mixed = len({part.separator for part in self.parts} - {None}) > 1 and not self.options.decimal_mark
        if mixed and (commas := [name for name, reading in readings.items() if reading.decimal == ","]):
            raise DataError(
                f"Column {commas[0]} has decimal commas, and the files have different separators, so they may not all "
                "spell numbers alike. Pass --decimal if they do, or save them in one way."
            )
        self.converter = self.converter._replace(readings=readings, plain=not complete)

    def _reach(self, index: int, start: int) -> None:
        self._starts[index], self._reached = start, max(self._reached, index + 1)

    def _in_turn(self) -> Iterator[Batch]:
        start, notes, request = 0, [], self.converter.request
        with progress(self._rows) as advance:
            for index, part in enumerate(self.parts):
                self._reach(index, start)
                is_watched = request.observations and not part.typed and not self._confirmed
                totals = Totals(request.passes) if is_watched else None
                for batch in self.converter.batches(part, start, self.places):
                    if totals:
                        totals.add(batch)
                    start += batch.size
                    yield batch
                    advance(batch.size)
                notes += [note] if totals and (note := totals.note(self._starts[index], part.last_cells())) else []
        self._total_notes = self._total_notes or notes

    def _together(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Iterator[Result]:
        """A result for each piece, on threads. That takes knowing beforehand where each piece starts."""
        pieces, start = [], 0
        for index, part in enumerate(self.parts):
            self._reach(index, start)
            for piece in part.pieces():
                pieces.append((piece, start))
                start += piece.rows or 0

        def reduce_piece(job: tuple[Part, int]) -> Result:
            return merge_in_order(map(function, self.converter.batches(*job, self.places)), merge)

        with progress(self._rows) as advance:
            for (piece, _), result in zip(pieces, ordered_map(reduce_piece, pieces)):
                advance(piece.rows)
                yield result

"""A lazy Polars frame or a DuckDB relation. Neither promises the same rows twice, so it is run once, into a file."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa

from ..errors import DataError
from .formats.ipc import pieces_of
from .frames import exportable, in_declared_order, is_a
from .part import Part, Piece
from .spool import Spool

_BATCH_ROWS = 2**18


class QueryPart(Part):
    def __init__(self, query: Any) -> None:
        self._query, self._is_polars = query, is_a(query, "polars", "LazyFrame")
        with _faults():
            self.names = query.collect_schema().names() if self._is_polars else list(query.columns)
        self._spooled: list[int] = []  # the positions of the columns in the file

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        if not set(positions) <= set(self._spooled):
            self._run(sorted(set(positions)))
        if self.rows:
            with pa.OSFile(self._spool.path) as file:
                for batch in pa.ipc.open_stream(file):
                    yield from pieces_of(batch, [self._spooled.index(position) for position in positions])

    def _run(self, positions: list[int]) -> None:
        self._spool, rows = Spool(), 0
        with _faults():
            batches = self._batches(positions)
            if (first := next(batches, None)) is not None:
                with pa.ipc.new_stream(self._spool.path, first.schema) as writer:
                    for batch in chain([first], batches):
                        writer.write(batch)
                        rows += len(batch)
        self._spooled, self.rows = positions, rows

    def _batches(self, positions: list[int]) -> Iterator[Any]:
        names = [self.names[position] for position in positions]
        if self._is_polars:
            for frame in self._query.select(sys.modules["polars"].nth(positions)).collect_batches(
                chunk_size=_BATCH_ROWS
            ):
                yield pa.table([pa.chunked_array(exportable(series)) for series in frame], names)
            return
        query = self._query
        # DuckDB counts a join's columns in its own way, and takes a name in any letter case.
        if len(set(map(str.casefold, self.names))) == len(self.names):
            query = query.project(", ".join('"{}"'.format(name.replace('"', '""')) for name in names))
            positions = list(range(len(names)))
        for batch in query.to_arrow_reader(_BATCH_ROWS):
            yield pa.record_batch([in_declared_order(batch.column(position)) for position in positions], names)


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has its own
        raise DataError(f"The query could not be run: {error}") from error

"""Writing a table, batch by batch, as CSV or Parquet."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, groupby
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..display import printable, quote
from ..errors import DataError, OptionError
from ..threads import ordered_map
from .cells import as_cells, scalar, spreadsheet_text, text_of
from .files import atomic, is_input
from .numbers import number_rows

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_PARQUET_SUFFIXES = (".parquet", ".pq")
_NUMBER_TYPES = {np.dtype(code) for code in ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]}
_RUN_VALUES = 2**18  # orjson holds the interpreter, so shorter runs keep the threads waiting on each other
_VALUES_PER_COLUMN = 512  # fewer than this take less time to write than to pick out of their column


class Rows(NamedTuple):
    """A batch of a table.

    A column is an Arrow array, or a NumPy array in which NaN is missing. A matrix stands for several columns.
    """

    names: Sequence[str]
    columns: Sequence[Any]
    verbatim: int = 0  # how many of the first columns are a delimited file's, to be passed on. The rest are numbers
    are_joined: bool = False  # whether those come as one column, of a line feed and then the row's CSV text

    @property
    def size(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def runs(self) -> Iterator[Rows]:
        """The same rows, a few at a time."""
        width = sum(column.shape[1] if _is_matrix(column) else 1 for column in self.columns)
        length = max(_RUN_VALUES, _VALUES_PER_COLUMN * len(self.columns), width) // max(width, 1)
        for start in range(0, self.size, length):
            yield self._replace(columns=[column[start : start + length] for column in self.columns])


def csv_separator(destination: Any) -> str | None:
    """What `write_batches` puts between the fields, or None if it does not write text there."""
    return "," if hasattr(destination, "write") else _SEPARATORS.get(_suffix(destination))


def _suffix(path: Any) -> str:
    return os.path.splitext(str(path))[1].lower()


def write_batches(batches: Iterator[Rows], destination: Any, inputs: Iterable[Any] = ()) -> None:
    """Write one or more batches to a path, by its suffix, or as CSV to a binary stream.

    In CSV, text that a spreadsheet would run gets a leading apostrophe, unless it is verbatim.
    """
    separator = csv_separator(destination)
    if hasattr(destination, "write"):
        with suppress(AttributeError, OSError):  # not every stream has a descriptor
            if is_input(destination.fileno(), inputs):
                raise OptionError("The output goes to a file that is also an input. Send it to another.")
    elif not separator and _suffix(destination) not in _PARQUET_SUFFIXES:
        raise OptionError(f"{quote(destination)} must end in .csv, .tsv or .parquet.")
    with nullcontext(destination) if hasattr(destination, "write") else atomic(destination, inputs) as file:
        if separator:
            _write_csv(batches, file, separator)
        else:
            _write_parquet(map(_record_batch, batches), file)


def _write_parquet(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(batches)
    with pq.ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], batches):
            try:
                writer.write(batch if batch.schema == first.schema else batch.cast(first.schema))
            except (ValueError, NotImplementedError) as error:
                raise DataError(
                    f"The inputs' columns have different types ({error}). Write CSV, or predict for each separately."
                ) from None


def _record_batch(rows: Rows) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(in_arrow, _one_by_one(rows.columns))), rows.names)


def in_arrow(column: Any) -> pa.Array:
    """With a null for each NaN of a NumPy array."""
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype != float:
        return pa.array(
            column if column.dtype.isnative else column.astype(column.dtype.newbyteorder()), from_pandas=True
        )
    valid = np.packbits(~np.isnan(column), bitorder="little")  # Arrow's own conversion would import pandas
    buffers = [pa.py_buffer(valid), pa.py_buffer(np.ascontiguousarray(column))]
    return pa.Array.from_buffers(pa.float64(), len(column), buffers)


def _write_csv(batches: Iterator[Rows], file: IO[bytes], separator: str) -> None:
    first, terminal = next(batches), file.isatty()
    runs = (run for rows in chain([first], batches) for run in rows.runs())
    lines = ordered_map(partial(_csv_lines, separator=separator), runs)
    for text in chain([_csv_header(first, separator)], lines, [b"\n"]):
        _write_all(file, _printable_lines(bytes(text)) if terminal else text)
    file.flush()


def _csv_header(rows: Rows, separator: str) -> bytes:
    names = [*rows.names[: rows.verbatim], *map(spreadsheet_text, rows.names[rows.verbatim :])]
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\r\n").writerow(names)  # so that it quotes either mark
    return line.getvalue().removesuffix("\r\n").encode()


def _csv_lines(rows: Rows, separator: str) -> memoryview:
    """Each row follows a line feed. Neighbouring numbers of one type become text together."""
    parts = [rows.columns[0].cast(pa.large_string())] if rows.are_joined else []
    for kind, group in groupby(rows.columns[len(parts) :], _number_type):
        if kind:
            parts.append(number_rows(_side_by_side(list(group)), separator if parts else "\n", separator))
            continue
        for column in _one_by_one(group):
            cells = as_cells(in_arrow(column), separator, guard=not rows.verbatim)
            parts += [scalar(separator if parts else "\n"), cells]
    if len(parts) == 1:
        return text_of(parts[0])
    return text_of(pc.binary_join_element_wise(*parts, scalar(""), null_handling="replace"))


def _number_type(column: Any) -> str | None:
    """The type of a NumPy array that `number_rows` takes."""
    return column.dtype.str if isinstance(column, np.ndarray) and column.dtype in _NUMBER_TYPES else None


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([column.reshape(len(column), -1).T for column in columns]).T


def _one_by_one(columns: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(column.T if _is_matrix(column) else [column] for column in columns)


def _is_matrix(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 2


def _write_all(file: IO[bytes], data: Any) -> None:
    """An unbuffered stream may take only a part, without an error, as when a pipe's reader leaves midway."""
    written = file.write(data)
    while isinstance(file, io.RawIOBase) and written < len(data):
        data = memoryview(data)[written:]
        written = file.write(data)


def _printable_lines(text: bytes) -> bytes:
    return "\n".join(map(printable, text.decode().split("\n"))).encode()

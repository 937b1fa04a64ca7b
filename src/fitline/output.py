"""Writing files: whole or not at all, and never over an input."""

from __future__ import annotations

import csv
import io
import os
import re
import shutil
import sys
import uuid
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

from .display import printable, quote
from .errors import DataError, FitlineError, OptionError
from .threads import ordered_map

if TYPE_CHECKING:
    import pyarrow as pa

# What a spreadsheet would run as a formula, unless it is just a number.
_FORMULA = (
    r"^(\s*[=@]."  # =A1, @SUM(A1)
    r"|\s*[-+].*[^\d.,\s%eE+-]"  # a sign, and later something that no number holds
    r"|\s*[-+].*\d\s*[-+]\s*\d"  # a sign, and later arithmetic: -1+2
    r"|[\t\r])"
)
_AS_PLAIN_TEXT = r"'\1"  # a leading apostrophe stops that
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_PARQUET_SUFFIXES = (".parquet", ".pq")
_DESCRIPTOR = re.compile(r"(/dev|(?P<process>/proc/\d+)(/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # as in Linux


def require_output(path: Any, inputs: Iterable[Any]) -> None:
    """Refuse what is not a path, cannot be a file, or is the same file as one of the paths in `inputs`."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The output must be a path, not a {type(path).__name__}.")
    if os.path.isdir(path):
        raise OptionError(f"{quote(path)} cannot be written: it is a folder. Choose another path.")
    if _descriptor_named(path):
        if not os.path.exists(path):
            raise OptionError(f"{quote(path)} cannot be written: it is not open. Choose another path.")
    elif not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise OptionError(f"{quote(path)} cannot be written: its folder does not exist. Choose another path.")
    if _is_input(path, inputs):
        raise OptionError(f"{quote(path)} is an input, and would be overwritten. Choose another name for the output.")


def is_replaceable(path: str | os.PathLike[str]) -> bool:
    """Whether the path is an ordinary file or nothing yet, and so not a device, a pipe or an open descriptor."""
    return not _descriptor_named(path) and (os.path.isfile(path) or not os.path.exists(path))


def _is_input(output: Any, inputs: Iterable[Any]) -> bool:
    """Whether a path or descriptor is the same ordinary file as one of the inputs, where "-" is standard input."""
    files = (0 if each == "-" else each for each in inputs)
    return os.path.isfile(output) and any(os.path.isfile(file) and os.path.samefile(output, file) for file in files)


def _descriptor_named(path: str | os.PathLike[str]) -> re.Match[str] | None:
    """The match of `_DESCRIPTOR` that a name such as /dev/stdout leads to, if any.

    Links are followed one at a time, because the last leads on to the file behind the descriptor.
    """
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        match = _DESCRIPTOR.fullmatch(path)
        if match or not os.path.islink(path):
            return match
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _open_in_place(path: str | os.PathLike[str]) -> IO[bytes]:
    """A descriptor of this process is written through, so that its position moves as it would for `print`."""
    match = _descriptor_named(path)
    if not match:
        return open(path, "wb")
    if match["process"] and not os.path.samefile(match["process"], "/proc/self"):
        return open(path, "ab")
    for stream in (sys.stdout, sys.stderr):  # what was printed earlier comes first
        if stream and not stream.closed:
            stream.flush()
    return open(int(match["number"]), "wb", closefd=False)


@contextmanager
def atomic(path: Any, inputs: Iterable[Any] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete. What is not replaceable is written directly."""
    require_output(path, inputs)
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fitline-{uuid.uuid4().hex}.tmp")
    try:
        if not is_replaceable(path):
            with _open_in_place(path) as file:
                yield file
            return
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FitlineError(f"{quote(path)} cannot be written: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            os.remove(temporary)


def csv_separator(destination: Any) -> str | None:
    """What `write_batches` puts between the fields, or None if it does not write text there."""
    return "," if hasattr(destination, "write") else _SEPARATORS.get(_suffix(destination))


def _suffix(path: Any) -> str:
    return os.path.splitext(str(path))[1].lower()


def write_batches(
    batches: Iterator[pa.RecordBatch],
    destination: Any,
    inputs: Iterable[Any] = (),
    verbatim: int = 0,
    row_names: Sequence[str] = (),
) -> None:
    """Write one or more Arrow batches to a path, by its suffix, or as CSV to a binary stream.

    In CSV, text that a spreadsheet would run gets a leading apostrophe, except in the first `verbatim` columns. With
    `row_names`, the first column has a line feed and then the CSV text of columns of those names. The rest are numbers.
    """
    separator = csv_separator(destination)
    if hasattr(destination, "write"):
        with suppress(AttributeError, OSError):  # not every stream has a descriptor
            if _is_input(destination.fileno(), inputs):
                raise OptionError("The output goes to a file that is also an input. Send it to another.")
    elif not separator and _suffix(destination) not in _PARQUET_SUFFIXES:
        raise OptionError(f"{quote(destination)} must end in .csv, .tsv or .parquet.")
    with nullcontext(destination) if hasattr(destination, "write") else atomic(destination, inputs) as file:
        if separator:
            _write_csv(batches, file, separator, verbatim, row_names)
        else:
            _write_parquet(batches, file)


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


def _write_csv(
    batches: Iterator[pa.RecordBatch], file: IO[bytes], separator: str, verbatim: int, row_names: Sequence[str]
) -> None:
    first = next(batches)
    batches, terminal = chain([first], batches), file.isatty()
    header = _csv_header([*row_names, *first.schema.names[bool(row_names) :]], separator, verbatim)
    if row_names:
        texts = chain([header[:-1]], ordered_map(partial(_extended_rows, separator=separator), batches), [b"\n"])
    else:
        texts = chain([header], ordered_map(partial(_csv_rows, separator=separator, verbatim=verbatim), batches))
    for text in texts:
        _write_all(file, _printable_lines(bytes(text)) if terminal else text)
    file.flush()


def _write_all(file: IO[bytes], data: Any) -> None:
    """An unbuffered stream may take only a part, without an error, as when a pipe's reader leaves midway."""
    written = file.write(data)
    while isinstance(file, io.RawIOBase) and written < len(data):
        data = memoryview(data)[written:]
        written = file.write(data)


def spreadsheet_text(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would run it."""
    return re.sub(_FORMULA, _AS_PLAIN_TEXT, text)


def _csv_header(names: list[str], separator: str, verbatim: int) -> bytes:
    guarded = [spreadsheet_text(name) for name in names[verbatim:]]
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(names[:verbatim] + guarded)
    return line.getvalue().encode()


def _csv_rows(batch: pa.RecordBatch, separator: str, verbatim: int) -> pa.Buffer:
    import pyarrow as pa
    import pyarrow.csv

    columns = [_as_cells(column, guard=index >= verbatim) for index, column in enumerate(batch.columns)]
    table = pa.Table.from_arrays(columns, batch.schema.names)

    def written(quoting: str) -> pa.Buffer:
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, options)
        return text.getvalue()

    try:
        return written(quoting="none")
    except pa.ArrowInvalid:  # Arrow quotes either all text or none, and some of this needs it
        return written(quoting="needed")


def _extended_rows(batch: pa.RecordBatch, separator: str) -> pa.Buffer:
    """The text in the first column, with the numbers in the others after it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # Making a scalar from Python's own text would import pandas.
    buffers = [None, pa.py_buffer(array("i", [0, 1])), pa.py_buffer(separator.encode())]
    between = pa.Array.from_buffers(pa.string(), 1, buffers)[0]
    cells = (column.cast(pa.string()) for column in batch.columns)
    lines = pc.binary_join_element_wise(*cells, between, null_handling="replace")
    _, offsets, text = lines.buffers()
    return text[: memoryview(offsets).cast("i")[len(lines)]]


def _as_cells(column: pa.Array, guard: bool) -> pa.Array:
    """The column as Arrow's CSV writer should get it. With `guard`, no text in it will run as a formula."""
    import pyarrow.compute as pc

    if _is_plain(column.type):
        return column
    text = as_text(column)
    if guard:
        return pc.replace_substring_regex(text, _FORMULA, _AS_PLAIN_TEXT, max_replacements=1)
    return text


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings: by Arrow's cast where that reads well, and otherwise by Python's `str`."""
    import pyarrow as pa

    if pa.types.is_string(column.type):
        return column
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    outer_name = str(kind).partition("<")[0]  # "list", of "list<item: string>"
    if _is_plain(kind) or "string" in outer_name or pa.types.is_null(kind):
        return column.cast(pa.large_string())
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.large_string())


def _is_plain(kind: pa.DataType) -> bool:
    """Whether Arrow writes the type as people would."""
    from pyarrow import types

    if types.is_duration(kind) or types.is_null(kind):
        return False
    return types.is_primitive(kind) or types.is_decimal(kind)


def _printable_lines(text: bytes) -> bytes:
    return "\n".join(map(printable, text.decode().split("\n"))).encode()

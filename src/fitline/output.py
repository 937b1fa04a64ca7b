"""Writing files: whole or not at all, and never over an input."""

import csv
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

from .display import printable, quote
from .errors import FitlineError, OptionError

# What a spreadsheet would run as a formula, unless it is just a number.
_FORMULA = r"^(\s*[=@].|\s*[-+].*[^\d.,\s%eE+-]|\s*[-+].*\d\s*[-+]\s*\d|[\t\r])"


def require_output(path: Any, inputs: Iterable[Any]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The output must be a path, not a {type(path).__name__}.")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise OptionError(f"{quote(path)} cannot be written: {cause}. Choose another path.")
    if os.path.isfile(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise OptionError(f"{quote(path)} is an input, and would be overwritten. Choose another name for the output.")


@contextmanager
def atomic(path: Any, inputs: Iterable[Any] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete. A device or a pipe is written to directly."""
    require_output(path, inputs)
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fitline-{uuid.uuid4().hex}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:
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


def write_batches(batches: Iterator[Any], destination: Any, inputs: Iterable[Any] = (), verbatim: int = 0) -> None:
    """Write Arrow batches to a path, by its suffix, or as CSV to a binary stream.

    In CSV, text that a spreadsheet would run gets a leading apostrophe, except in the first `verbatim` columns.
    """
    if hasattr(destination, "write"):
        return _write_csv(batches, destination, ",", verbatim)
    suffix = os.path.splitext(str(destination))[1].lower()
    if suffix not in (".csv", ".tsv", ".txt", ".parquet", ".pq", ""):
        raise OptionError(f"{quote(destination)} must end in .csv, .tsv or .parquet.")
    with atomic(destination, inputs) as file:
        if suffix not in (".parquet", ".pq"):
            return _write_csv(batches, file, "\t" if suffix == ".tsv" else ",", verbatim)
        import pyarrow.parquet as pq

        first = next(batches)
        with pq.ParquetWriter(file, first.schema) as writer:
            for batch in chain([first], batches):
                writer.write(batch if batch.schema == first.schema else batch.cast(first.schema))


def _write_csv(batches: Iterator[Any], file: IO[bytes], separator: str, verbatim: int) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    terminal = file.isatty()
    for number, batch in enumerate(batches):
        if number == 0:
            names = [
                name if i < verbatim else re.sub(_FORMULA, r"'\1", name) for i, name in enumerate(batch.schema.names)
            ]
            csv.writer(header := io.StringIO(), delimiter=separator, lineterminator="\n").writerow(names)
            file.write(_shown(header.getvalue().encode(), terminal))
        columns = [_as_cells(column, index >= verbatim) for index, column in enumerate(batch.columns)]
        cells = pa.Table.from_arrays(columns, batch.schema.names)
        # Arrow quotes either all text or none, and none is what most files need.
        texts = (column for column in columns if pa.types.is_large_string(column.type))
        quoted = any(pc.any(pc.match_substring_regex(text, f'["\r\n{separator}]')).as_py() for text in texts)
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
        )
        pyarrow.csv.write_csv(cells, text := io.BytesIO(), options)
        file.write(_shown(text.getvalue(), terminal))
    file.flush()


def _as_cells(column: Any, guard: bool) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    column = column.cast(pa.large_string())
    return pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1) if guard else column


def _shown(text: bytes, terminal: bool) -> bytes:
    return "\n".join(map(printable, text.decode().split("\n"))).encode() if terminal else text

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
from .errors import DataError, FitlineError, OptionError
from .threads import ordered_map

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


def is_replaceable(path: Any) -> bool:
    return os.path.isfile(path) or not os.path.exists(path)


@contextmanager
def atomic(path: Any, inputs: Iterable[Any] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete. A device or a pipe is written to directly."""
    require_output(path, inputs)
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fitline-{uuid.uuid4().hex}.tmp")
    try:
        if not is_replaceable(path):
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
                try:
                    writer.write(batch if batch.schema == first.schema else batch.cast(first.schema))
                except (ValueError, NotImplementedError) as error:
                    raise DataError(
                        f"The inputs' columns have different types ({error}). Write CSV, "
                        "or predict for each separately."
                    ) from None


def _write_csv(batches: Iterator[Any], file: IO[bytes], separator: str, verbatim: int) -> None:
    import pyarrow as pa
    import pyarrow.csv

    def lines(batch: Any, quoting: str = "none") -> bytes:
        columns = [_as_cells(column, index >= verbatim) for index, column in enumerate(batch.columns)]
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        try:
            pyarrow.csv.write_csv(pa.Table.from_arrays(columns, batch.schema.names), text := io.BytesIO(), options)
        except pa.ArrowInvalid:  # Arrow quotes either all text or none, and some of this needs it
            if quoting != "none":
                raise
            return lines(batch, "needed")
        return text.getvalue()

    first, header, terminal = next(batches), io.StringIO(), file.isatty()
    names = [name if i < verbatim else re.sub(_FORMULA, r"'\1", name) for i, name in enumerate(first.schema.names)]
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    for text in chain([header.getvalue().encode()], ordered_map(lines, chain([first], batches))):
        file.write(_shown(text, terminal))
    file.flush()


def as_text(column: Any) -> Any:
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (_is_plain(kind) or "string" in str(kind).partition("<")[0] or pa.types.is_null(kind)):
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.large_string())
    return column if pa.types.is_string(column.type) else column.cast(pa.large_string())


def _is_plain(kind: Any) -> bool:
    """Whether Arrow writes the type as people would."""
    from pyarrow import types

    return (
        not types.is_duration(kind) and not types.is_null(kind) and (types.is_primitive(kind) or types.is_decimal(kind))
    )


def _as_cells(column: Any, guard: bool) -> Any:
    import pyarrow.compute as pc

    if _is_plain(column.type):
        return column
    return (
        pc.replace_substring_regex(as_text(column), _FORMULA, r"'\1", max_replacements=1) if guard else as_text(column)
    )


def _shown(text: bytes, terminal: bool) -> bytes:
    return "\n".join(map(printable, text.decode().split("\n"))).encode() if terminal else text

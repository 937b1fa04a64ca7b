"""Streaming a table's own columns out again, with its predictions beside them."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import DataError
from .inference.prediction import Columns, Predictor
from .output import is_replaceable
from .output.cells import as_text
from .output.tables import Rows, csv_separator, in_arrow, write_batches
from .sources import Batch, Request, open_table
from .sources.formats.delimited import WHOLE_ROW, DelimitedPart
from .sources.frames import MemoryPart
from .sources.lagging import as_stored, beside, follows_time, lagged_columns
from .sources.opening import OpenTable
from .sources.parsing.arrow import numbers, whole
from .sources.part import Part, RawColumns
from .sources.streams import StreamSource
from .table import joined, unused_name


def write_predictions(predictor: Predictor, data: Any, destination: Any) -> list[str]:
    """It returns the notes on any lines that were left out."""
    wanted = predictor.design.request(response=False, values=predictor.weight_columns)
    wanted = wanted._replace(timeline=predictor.timeline)
    stored = as_stored(wanted)
    table = open_table(data, [*stored.values, *stored.labels], predictor.estimate.options)
    if isinstance(frame := table.parts[0], MemoryPart):
        predicted = joined(table.select(wanted).collect(partial(_predicted, predictor), predictor.most_rows))
        rows = _with_predictions(frame.names, _columns_of(frame), predicted, destination)
        write_batches(iter([rows]), destination, predictor.estimate.inputs)
    else:
        _write_streamed(predictor, table, wanted, destination)
    return [note for part in table.parts for note in part.notes()]


def _columns_of(frame: MemoryPart) -> RawColumns:
    """With a matrix for neighbours that the frame holds as one, if their names tell them apart."""
    if len(set(frame.names)) < len(frame.names):
        return next(frame.read(range(len(frame.names))))
    return [piece.values for piece in frame.named_pieces(frame.names)]


def _write_streamed(predictor: Predictor, table: OpenTable, wanted: Request, destination: Any) -> None:
    first, names = table.parts[0], table.parts[0].names
    # Rows of text that need no change are passed on whole, which is quicker than taking them apart and joining them.
    are_whole = all(
        isinstance(part, DelimitedPart) and part.has_rows_for(csv_separator(destination)) and part.names == names
        for part in table.parts
    )
    extras = [[WHOLE_ROW] if are_whole else _in_order_of(first, part) for part in table.parts]
    source = StreamSource(table.parts, as_stored(wanted), table.options, extras=extras)
    source.shows_progress = not (hasattr(destination, "isatty") and destination.isatty())
    lagged = lagged_columns(source, wanted) if follows_time(wanted) else None
    mixed_formats = len({type(part) for part in table.parts}) > 1
    # A cell of a delimited file is passed on as it was. Text from any other format was never a formula, and stays text.
    verbatim = len(names) if all(part.separator for part in table.parts) else 0

    def rows_of(batch: Batch, columns: RawColumns) -> Rows:
        predicted = _predicted(predictor, batch if lagged is None else beside(lagged, batch))
        if mixed_formats or verbatim:
            columns = [as_text(in_arrow(whole(column))).cast(pa.string()) for column in columns]
        if verbatim:  # the only null is a bare NA
            columns = [column.fill_null("NA") if column.null_count else column for column in columns]
        rows = _with_predictions(names, columns, predicted, destination)
        return rows._replace(verbatim=verbatim, are_joined=are_whole)

    def batches() -> Iterator[Rows]:
        return chain.from_iterable(source.mapped(rows_of))

    if hasattr(destination, "write") or not is_replaceable(destination):
        # A stream cannot be begun again or taken back, so a first pass finds every fault.
        source.retrying(lambda: deque(batches(), maxlen=0))
    source.retrying(lambda: write_batches(batches(), destination, [*source.paths, *predictor.estimate.inputs]))


def _predicted(predictor: Predictor, batch: Batch) -> Columns:
    return joined([predictor.columns(predictor.design.from_table(run)) for run in batch.runs(predictor.most_rows)])


def _with_predictions(names: list[str], columns: RawColumns, predicted: Columns, destination: Any) -> Rows:
    is_csv = csv_separator(destination) is not None
    return Rows(
        names=[*names, *(unused_name(name, names) for name in predicted)],
        columns=[*(_to_write(column, is_csv) for column in columns), *predicted.values()],
    )


def _to_write(column: Any, is_csv: bool) -> Any:
    """CSV is quicker from NumPy's numbers. Parquet keeps a column's own type, and its NaN apart from its nulls."""
    if isinstance(column, np.ndarray):
        return column
    array = whole(column)
    if is_csv and (pa.types.is_floating(array.type) or (pa.types.is_integer(array.type) and not array.null_count)):
        return numbers(array)
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array


def _in_order_of(first: Part, part: Part) -> list[int]:
    """The positions of the part's columns, in the first part's order."""
    if part.names == first.names:
        return list(range(len(part.names)))
    if len(part.names) != len(first.names):
        raise DataError(
            f"{part.label} has {len(part.names)} columns and {first.label} has {len(first.names)}. "
            "Predict for each separately."
        )
    return [part.position(name) for name in first.names]

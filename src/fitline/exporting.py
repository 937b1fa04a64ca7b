"""Streaming a table's own columns out again, with its predictions beside them."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import DataError
from .inference.prediction import Predictor
from .output import as_text, csv_separator, is_replaceable, write_batches
from .sources import Batch, open_table
from .sources.formats.delimited import WHOLE_ROW, DelimitedPart
from .sources.lagging import as_stored, beside, follows_time, lagged_columns
from .sources.parsing.arrow import from_floats, whole
from .sources.part import Part, RawColumns
from .sources.streams import StreamSource
from .table import joined, unused_name


def write_predictions(predictor: Predictor, data: Any, destination: Any) -> list[str]:
    """It returns the notes on any lines that were left out."""
    estimate = predictor.estimate
    wanted = predictor.design.request(response=False, values=predictor.weight_columns)
    wanted = wanted._replace(timeline=predictor.timeline)
    request = as_stored(wanted)
    table = open_table(data, [*request.values, *request.labels], estimate.options)
    first, names = table.parts[0], table.parts[0].names
    # Rows of text that need no change are passed on whole, which is quicker than taking them apart and joining them.
    are_whole = all(
        isinstance(part, DelimitedPart) and part.has_rows_for(csv_separator(destination)) and part.names == names
        for part in table.parts
    )
    extras = [[WHOLE_ROW] if are_whole else _in_order_of(first, part) for part in table.parts]
    source = StreamSource(table.parts, request, table.options, extras=extras)
    source.shows_progress = not (hasattr(destination, "isatty") and destination.isatty())
    lagged = lagged_columns(source, wanted) if follows_time(wanted) else None
    mixed_formats = len({type(part) for part in table.parts}) > 1
    # A cell of a delimited file is passed on as it was. Text from any other format was never a formula, and stays text.
    verbatim = len(names) if all(part.separator for part in table.parts) else 0

    def with_predictions(batch: Batch, raw: RawColumns) -> pa.RecordBatch:
        runs = (batch if lagged is None else beside(lagged, batch)).runs(predictor.most_rows)
        predicted = joined([predictor.columns(predictor.design.from_table(run)) for run in runs])
        columns = [_as_arrow(column, mixed_formats) for column in raw]
        if verbatim:  # the only null is a bare NA
            columns = [column.fill_null("NA") if column.null_count else column for column in columns]
        columns += map(from_floats, predicted.values())
        own_names = [""] if are_whole else names
        return pa.RecordBatch.from_arrays(columns, [*own_names, *(unused_name(name, names) for name in predicted)])

    def batches() -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(source.mapped(with_predictions))

    if hasattr(destination, "write") or not is_replaceable(destination):
        # A stream cannot be begun again or taken back, so a first pass finds every fault.
        source.retrying(lambda: deque(batches(), maxlen=0))
    inputs = [*source.paths, *estimate.inputs]
    source.retrying(lambda: write_batches(batches(), destination, inputs, verbatim, names if are_whole else ()))
    return [note for part in table.parts for note in part.notes()]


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


def _as_arrow(column: Any, mixed_formats: bool) -> pa.Array:
    array = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else whole(column)
    return as_text(array).cast(pa.string()) if mixed_formats or pa.types.is_null(array.type) else array

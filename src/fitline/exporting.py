"""Streaming a table's own columns out again, with its predictions beside them."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import DataError
from .inference.prediction import Predictor
from .output import as_text, is_replaceable, write_batches
from .sources import Batch, open_table
from .sources.arrow import from_floats, whole
from .sources.part import Part
from .sources.progress import progress
from .sources.streams import StreamSource, raw_batches
from .table import unused_name


def write_predictions(predictor: Predictor, data: Any, destination: Any) -> None:
    estimate = predictor.projection.estimate
    request = estimate.design.request(
        response=False, values=[estimate.weights.column] if estimate.weights and predictor.needs_weights else []
    )
    table = open_table(data, [*request.values, *request.labels], estimate.options)
    source, first = StreamSource(table.parts, request, table.options), table.parts[0]
    layouts = [_shared_columns(first, part) for part in table.parts]
    to_terminal = hasattr(destination, "isatty") and destination.isatty()
    mixed = len({type(part) for part in table.parts}) > 1

    def predicted(batch: Batch) -> list[dict[str, np.ndarray]]:
        return [predictor.columns(estimate.design.from_table(run)) for run in batch.runs(predictor.rows)]

    def batches() -> Iterator[Any]:
        with progress(None, shown=not to_terminal) as advance:
            for part, layout in zip(table.parts, layouts):
                needed, start = [layout.index(part.position(name)) for name in source.readings] or [0], 0
                for raw in raw_batches(part, layout):
                    found = predicted(source.converter.batch([raw[place] for place in needed], start, part.places))
                    columns = [_as_arrow(column, mixed) for column in raw]
                    columns += [from_floats(np.concatenate([run[name] for run in found])) for name in found[0]]
                    yield pa.RecordBatch.from_arrays(
                        columns, [*first.names, *(unused_name(name, first.names) for name in found[0])]
                    )
                    start += len(raw[0])
                    advance(len(raw[0]))

    # A cell of a delimited file is passed on as it was. Text from any other format was never a formula, and stays text.
    verbatim = len(first.names) if all(part.separator for part in table.parts) else 0
    write = partial(write_batches, destination=destination, inputs=[*source.paths, *estimate.inputs], verbatim=verbatim)
    if hasattr(destination, "write") or not is_replaceable(destination):
        # A stream cannot be begun again or taken back, so a first pass finds every fault, reading just as the second
        # will.
        source.retrying(lambda: deque(batches(), 0))
    source.retrying(lambda: write(batches()))


def _shared_columns(first: Part, part: Part) -> list[int]:
    """The part's columns, in the first part's order."""
    if part.names == first.names:
        return list(range(len(part.names)))
    if len(part.names) != len(first.names):
        raise DataError(
            f"{part.label} has {len(part.names)} columns and {first.label} has {len(first.names)}. "
            "Predict for each separately."
        )
    return [part.position(name) for name in first.names]


def _as_arrow(column: Any, mixed: bool) -> Any:
    array = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else whole(column)
    return as_text(array).cast(pa.string()) if mixed or pa.types.is_null(array.type) else array

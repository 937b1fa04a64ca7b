"""Streaming a table's own columns out again, with its predictions beside them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import DataError
from .formula import NamedDesign
from .inference.prediction import Predictor
from .job import request_for
from .output import write_batches
from .sources import Batch, open_table
from .sources.arrow import from_floats, whole
from .sources.part import Part
from .sources.streams import StreamSource, raw_batches
from .table import unused_name


def write_predictions(predictor: Predictor, data: Any, destination: Any) -> None:
    estimate = predictor.geometry.estimate
    request = request_for(estimate, response=False, weights=predictor.needs_weights)
    table = open_table(data, [*request.values, *request.labels], estimate.options)
    source, first = StreamSource(table.parts, request, table.options), table.parts[0]
    # A first pass finds every fault, so that a stream is never left half written.
    source.reduce(
        lambda batch: [predictor.columns(_for_design(predictor, run)) for run in batch.runs(predictor.rows)] and None,
        lambda a, b: None,
        0,
    )
    layouts = [_shared_columns(first, part) for part in table.parts]
    mixed = len({type(part) for part in table.parts}) > 1

    def batches() -> Iterator[Any]:
        for part, layout in zip(table.parts, layouts):
            needed = [layout.index(part.position(name)) for name in source.readings] or [0]
            for raw in raw_batches(part, layout):
                batch = source.converter.batch([raw[place] for place in needed], 0, part.places)
                found = [predictor.columns(_for_design(predictor, run)) for run in batch.runs(predictor.rows)]
                columns = [_as_arrow(column, mixed) for column in raw]
                columns += [from_floats(np.concatenate([run[name] for run in found])) for name in found[0]]
                yield pa.RecordBatch.from_arrays(
                    columns, [*first.names, *(unused_name(name, first.names) for name in found[0])]
                )

    # A cell of a delimited file is passed on as it was. Text from any other format was never a formula, and stays text.
    verbatim = len(first.names) if all(part.separator for part in table.parts) else 0
    write_batches(batches(), destination, [*source.paths, *estimate.inputs], verbatim)


def _for_design(predictor: Predictor, batch: Batch) -> Batch:
    """A model of arrays finds its matrix in the columns x0, x1, ..."""
    design = predictor.geometry.estimate.design
    if not isinstance(design, NamedDesign):
        batch.values["X"] = np.column_stack([batch.values[name] for name in design.names[design.layout.intercept :]])
    return batch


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


def _as_arrow(column: Any, as_text: bool) -> Any:
    array = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else whole(column)
    return array.cast(pa.string()) if as_text or pa.types.is_null(array.type) else array

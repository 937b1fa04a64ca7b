"""The matrix and vectors of `fit_arrays` as a source. Nothing is copied or converted unless it must be."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..display import quote
from ..errors import DataError
from .columns import BOOLEAN, LARGEST_EXACT, NUMBER, Batch, Categories, Reading, holds_long_integers, stored_as
from .file import NO_OPTIONS
from .frames import MemoryPart, frame_part, is_a, is_numpy_number, raw_column
from .matrices import Named
from .opening import is_dask
from .parsing.converting import declared_reading, to_labels, to_values
from .source import MemorySource, Source


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def frame_names(values: Any) -> tuple[str, ...] | None:
    """Those of a frame's columns, unless they are just the positions that pandas gives."""
    if type(values) is np.ndarray or is_a(values, "polars", "LazyFrame"):
        return None
    labels = values.column_names if hasattr(type(values), "column_names") else getattr(values, "columns", ())
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def column_types(given: Any, matrix: Any) -> tuple[str | None, ...] | None:
    """`Reading.stored_as` for each column of the matrix that was made from what was given; None if none has any."""
    types: Any = None
    if given is not matrix and not is_a(given, "polars", "LazyFrame"):
        types = given.schema.types if hasattr(type(given), "column_names") else getattr(given, "dtypes", None)
    if hasattr(types, "__len__") and not isinstance(types, np.dtype):
        found = tuple(map(stored_as, types))
        return found if any(found) else None
    of_all = stored_as(matrix.dtype)
    return (of_all,) * matrix.shape[1] if of_all else None


def with_columns(frame: Any, names: Sequence[str]) -> Any:
    """The frame's columns of those names, in that order."""
    if is_dask(frame):
        return frame[list(names)]
    part = frame_part(frame)
    if is_a(frame, "pandas", "DataFrame"):
        positions = part.positions(names)
        frame = frame if positions == list(range(len(part.names))) else frame.iloc[:, positions]
        matrix = frame.values  # often with no copy
        if matrix.dtype.kind in "iu" or (matrix.dtype.kind == "f" and not _may_be_rounded(matrix)):
            return matrix
        part = frame_part(frame)
    if isinstance(part, MemoryPart):
        return _side_by_side(part.named_pieces(list(names)))
    batches = [_side_by_side(list(map(Named, zip(names), columns))) for columns in part.read(part.positions(names))]
    return batches[0] if len(batches) == 1 else np.vstack([np.empty((0, len(names))), *batches])


def _may_be_rounded(matrix: np.ndarray) -> bool:
    """Whether pandas may have put long integers into float64. That matters only if they are all long."""
    return matrix.dtype == float and bool((np.abs(matrix[:1]) >= LARGEST_EXACT).any())


def _side_by_side(pieces: list[Named]) -> np.ndarray:
    """One matrix is not copied."""
    if len(pieces) == 1 and pieces[0].is_matrix:
        return pieces[0].values
    parts = [raw.T if len(names) > 1 else _numbers_in(names[0], raw)[None] for names, raw in pieces]
    are_long = any(holds_long_integers(part[:, :1]) for part in parts)
    return np.concatenate(parts, dtype=np.longdouble if are_long else None).T


def _numbers_in(name: str, raw: Any) -> np.ndarray:
    if is_numpy_number(getattr(raw, "dtype", None)):
        return raw
    is_category_of_numbers = str(getattr(raw, "type", "")).startswith(
        ("dictionary<values=int", "dictionary<values=double")
    )
    if is_category_of_numbers:
        raw = raw.cast(raw.type.value_type)
    reading = declared_reading(name, raw)
    if reading is None and raw.null_count == len(raw):
        reading = Reading(NUMBER)
    if reading is None or reading.kind not in (NUMBER, BOOLEAN):
        raise DataError(f"Column {quote(name)} of X must hold real numbers. For text or dates, use fit with a formula.")
    return to_values(name, raw, reading, NO_OPTIONS)


def as_matrix(values: Any, columns: int | None = None) -> Any:
    """Rows by columns. A vector is one column, or one row if there must be several `columns`."""
    if is_sparse(values):
        matrix = (values if values.ndim == 2 else values.reshape(-1, 1)).tocsr()
        _require_real("X", matrix.dtype)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    else:
        matrix = _as_numbers("X", values)
        if matrix.ndim < 2:
            matrix = matrix.reshape(1, -1) if columns and columns > 1 else matrix.reshape(-1, 1)
    if matrix.ndim != 2:
        raise DataError(f"X must have one or two dimensions, but its shape is {matrix.shape}.")
    if columns is not None and matrix.shape[1] != columns:
        raise DataError(f"X has {matrix.shape[1]:,} columns, but the model was fitted to {columns:,}.")
    return matrix


def array_source(matrix: Any, vectors: dict[str, Any], labels: dict[str, Any], responses: int = 1) -> Source:
    """With several `responses`, the vector y is a matrix."""
    values, distributed = {"X": matrix}, type(matrix) is not np.ndarray and is_dask(matrix)
    for name, given in vectors.items():
        vector = _as_numbers(name, given)
        if vector.ndim != 1 and not (name == "y" and responses > 1):
            if vector.ndim > 2 or vector.shape[1:] not in ((), (1,)):
                raise DataError(f"{name} must have one value a row, but its shape is {vector.shape}.")
            vector = vector.reshape(-1)
        values[name] = vector if distributed else np.asarray(vector)
    for name, vector in (*values.items(), *labels.items()):
        if name != "X" and matrix.shape[0] == matrix.shape[0] and (length := _length(vector)) != matrix.shape[0]:
            remedy = "Give each one value a row" if length == length else "Call its compute_chunk_sizes()"
            raise DataError(f"The lengths differ: X has {matrix.shape[0]:,} rows and {name} has {length:,}. {remedy}.")
    if distributed:
        from .cluster import ArrayClusterSource

        return ArrayClusterSource(values, labels, _of_chunks)
    return _in_memory(values, labels, 0)


def _length(vector: Any) -> float:
    """NaN for a Dask array whose chunks are of unknown size."""
    return vector.shape[0] if hasattr(vector, "compute_chunk_sizes") else len(vector)


def _of_chunks(values: dict[str, Any], labels: dict[str, Any], start: int) -> MemorySource:
    """A Dask array does not show whether its chunks are masked until they are computed."""
    values = {name: each if is_sparse(each) else _as_numbers(name, each) for name, each in values.items()}
    return _in_memory(values, labels, start)


def _in_memory(values: dict[str, Any], labels: dict[str, Any], start: int) -> MemorySource:
    matrix = values["X"]
    rows = matrix.shape[0]
    width = matrix.shape[1] if isinstance(matrix, np.ndarray) else matrix.nnz // max(rows, 1)
    responses = values["y"].size // max(rows, 1) if "y" in values else 1
    categories = {name: _categories(name, column) for name, column in labels.items()} if labels else {}
    return MemorySource(Batch(rows, values, categories, start), {}, width + responses)


def _categories(name: str, values: Any) -> Categories:
    raw = raw_column(name, values)
    return to_labels(name, raw, declared_reading(name, raw) or Reading("text"), NO_OPTIONS)


def _as_numbers(name: str, values: Any) -> Any:
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if is_dask(values):
        array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
    elif isinstance(values, np.ma.MaskedArray):
        array = np.ma.filled(values.astype(float), np.nan)
    else:
        try:
            array = np.asarray(values)
            if array.dtype.kind == "O" and not any(isinstance(cell, str) for cell in array.flat):
                array = values.to_numpy(float, na_value=np.nan) if hasattr(values, "iloc") else array.astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"{name} must be a rectangle of numbers ({error}). For text or dates, use a formula."
            ) from None
    _require_real(name, array.dtype)
    return array


def _require_real(name: str, dtype: Any) -> None:
    if dtype.kind not in "fiub":
        raise DataError(f"{name} must hold real numbers, not {dtype}. For text or dates, use fit with a formula.")

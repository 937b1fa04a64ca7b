"""Tables that are already in Python: dicts, data frames, and the lazy kinds that can be run again."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Any

import numpy as np

from ..display import quote
from ..errors import DataError
from .part import BATCH_ROWS, Part


class MemoryPart(Part):
    small = True

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        columns = [self._column(position) for position in positions]
        for position, column in zip(positions, columns):
            if len(column) != len(columns[0]):
                raise DataError(
                    f"The columns' lengths differ: {quote(self.names[positions[0]])} has {len(columns[0]):,} values "
                    f"and {quote(self.names[position])} has {len(column):,}. Give each column one value a row."
                )
        yield columns

    def _column(self, position: int) -> Any:
        raise NotImplementedError


class DictPart(MemoryPart):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.names, self._values = list(map(str, columns)), list(columns.values())

    def _column(self, position: int) -> Any:
        values = self._values[position]
        if _is_scalar(values):  # one row, or the same value on each of the other columns' rows
            values = [values] * next((len(other) for other in self._values if not _is_scalar(other)), 1)
        return raw_column(self.names[position], values)


class FramePart(MemoryPart):
    """A pandas, Polars or PyArrow table."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._labels = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
        self.names, self._is_polars = list(map(str, self._labels)), hasattr(type(frame), "get_column")

    def _column(self, position: int) -> Any:
        label = self._labels[position]
        return raw_column(
            self.names[position], self._frame.get_column(label) if self._is_polars else self._frame[label]
        )


class LazyPolarsPart(Part):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        selection = self._frame.select(sys.modules["polars"].nth(list(positions)))
        for batch in selection.collect_batches(chunk_size=4 * BATCH_ROWS):
            yield [raw_column(series.name, series) for series in batch]


class RelationPart(Part):
    def __init__(self, relation: Any) -> None:
        self._relation, self.names = relation, list(relation.columns)

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        selection = self._relation.project(", ".join(f"#{position + 1}" for position in positions))
        for batch in selection.to_arrow_reader(BATCH_ROWS):
            yield [_in_declared_order(column) for column in batch.columns]


def frame_part(data: Any) -> Part:
    if kind := _part_for(type(data)):  # type: ignore[arg-type]
        return kind(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return DictPart({name: data[name] for name in data.dtype.names})
    if hasattr(data, "__arrow_c_stream__") and type(data).__name__ != "Series":
        import pyarrow as pa

        return FramePart(pa.table(data))
    raise DataError(
        f"The data must be a path, a data frame or a dict of columns, not a {type(data).__name__}. "
        "For a matrix and a response, use fit_arrays."
    )


@cache
def _part_for(data_type: type) -> Any:
    """By name, so that no library is imported just to be ruled out."""
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in data_type.__mro__}
    if kinds & {"pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"}:
        return FramePart
    if data_type.__name__ == "DuckDBPyRelation":
        return RelationPart
    return LazyPolarsPart if "polars.LazyFrame" in kinds else DictPart if issubclass(data_type, Mapping) else None


def raw_column(name: str, values: Any) -> Any:
    """A NumPy array of numbers, booleans or moments, or else an Arrow array. Numbers are not copied."""
    dtype = getattr(values, "dtype", None)
    if isinstance(values, (Mapping, Set, Iterator)):
        raise DataError(f"Column {quote(name)} must be a list or an array, not a {type(values).__name__}. Convert it.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan) if values.dtype.kind in "fiub" else values.tolist()
    elif hasattr(dtype, "is_float"):  # Polars
        if (dtype.is_float() or dtype.is_integer()) and not values.has_nulls():  # type: ignore[union-attr]
            return (values.cast(float) if str(dtype).endswith("128") else values).to_numpy()
    elif isinstance(dtype, np.dtype) and not isinstance(values, np.ndarray):  # pandas
        values = np.asarray(values.values if hasattr(values, "iloc") else values)
    elif isinstance(values, list | tuple | range) and all(
        type(value) in (int, float, np.datetime64) for value in values
    ):
        values = np.array(values)
        values = values.astype(float) if values.dtype == object and type(values[0]) in (int, float) else values
    elif str(dtype).startswith("period") and hasattr(values, "dt"):
        values = values.dt.to_timestamp().to_numpy()
    elif getattr(dtype, "name", None) == "category" and str(values.dtype.categories.dtype).startswith(
        ("interval", "period")
    ):
        values = getattr(values, "cat", values).rename_categories(str)
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind == "c":
            found = f"an array of {values.dtype} with shape {values.shape}"
            raise DataError(f"Column {quote(name)} must be one real value a row, not {found}.")
        if values.dtype.kind in "fiubMm":
            return values
    return _arrow_column(name, values, declared=getattr(dtype, "name", None) == "category")


def _arrow_column(name: str, values: Any, declared: bool) -> Any:
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        return pa.chunked_array(values)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types: as text, the survey will name the stray one
        array = pa.array([None if _is_null(value) else str(value) for value in values], pa.string())
    except TypeError:
        raise DataError(f"Column {quote(name)} must be a list or an array, not a {type(values).__name__}.") from None
    return _in_declared_order(array) if declared else array


def _in_declared_order(array: Any) -> Any:
    import pyarrow as pa

    if not isinstance(array, pa.DictionaryArray):
        return array
    return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True, safe=False)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0


def _is_null(value: Any) -> bool:
    return value is None or str(value) in ("nan", "<NA>", "NaT")

"""Tables that are already in Python. A column is taken as the NumPy array that it is, or else through Arrow."""

import datetime
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from itertools import groupby
from numbers import Number
from typing import Any

import numpy as np

from ..display import quote
from ..errors import DataError
from .matrices import FEWEST_COLUMNS, Named, consecutive
from .part import Part, Piece, RawColumns

# Up to this many rows, copying a column into a matrix costs less than handling it by itself at each later step.
_SHORT = 1024
_POLARS_NUMBERS = {f"{kind}{bits}" for kind in ("Float", "Int", "UInt") for bits in (8, 16, 32, 64)}


class MemoryPart(Part):
    """`column_at` gives each column by its position, in any form."""

    def __init__(self, names: Iterable[Any], column_at: Any) -> None:
        self.names, self._column_at = list(map(str, names)), column_at

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        columns = self._raw_columns(positions)
        _require_equal_lengths([self.names[position] for position in positions], columns)
        yield Piece.of(columns)

    def named_pieces(self, names: list[str], apart: Collection[str] = ()) -> list[Named]:
        """Raw columns in order. Many numbers of one type may come as one matrix, unless they are to be `apart`."""
        pieces: list[Named] = []
        for is_apart, group in groupby(names, apart.__contains__) if apart else [(False, names)]:
            positions = self.positions(group)
            is_wide = len(positions) >= FEWEST_COLUMNS and not is_apart
            pieces += self._wide_pieces(positions) if is_wide else self._one_by_one(positions)
        _require_equal_lengths([piece.names[0] for piece in pieces], [piece.values for piece in pieces])
        return pieces

    def _wide_pieces(self, positions: list[int]) -> list[Named]:
        columns = self._raw_columns(positions)
        if len(columns[0]) > _SHORT:
            return self._one_by_one(positions, columns)
        names = [self.names[position] for position in positions]
        _require_equal_lengths(names, columns)
        pieces, start = [], 0
        for dtype, group in groupby(map(_type_of_numbers, columns)):
            run = slice(start, start := start + len(list(group)))
            if dtype and run.stop - run.start >= FEWEST_COLUMNS:
                pieces.append(Named(names[run], np.array(columns[run]).T))
            else:
                pieces += self._one_by_one(positions[run], columns[run])
        return pieces

    def _one_by_one(self, positions: Sequence[int], columns: RawColumns | None = None) -> list[Named]:
        columns = columns or self._raw_columns(positions)
        return [Named([self.names[position]], column) for position, column in zip(positions, columns)]

    def _raw_columns(self, positions: Sequence[int]) -> RawColumns:
        return [raw_column(self.names[position], self._column_at(position)) for position in positions]


class PandasPart(MemoryPart):
    """pandas is slow to hand out a column, and quick to hand out a view of any that it keeps as one matrix."""

    def __init__(self, frame: Any, wanted: Collection[str]) -> None:
        self._frame, self._labels = frame, frame.columns.tolist()
        self._levels = [name for name in frame.index.names if name in wanted and name not in self._labels]
        self.names = list(map(str, self._labels + self._levels))

    def _column_at(self, position: int) -> Any:
        if position < len(self._labels):
            return self._frame[self._labels[position]]
        return self._frame.index.get_level_values(self._levels[position - len(self._labels)])

    def _wide_pieces(self, positions: list[int]) -> list[Named]:
        dtypes = self._frame.dtypes.tolist() + [None] * len(self._levels)
        places, kinds = np.array(positions), np.fromiter(map(id, dtypes), np.intp, len(dtypes))
        pieces = []
        for start, stop in consecutive(places, kinds[places]):
            run = range(positions[start], positions[stop - 1] + 1)
            pieces += self._numbers(run) if is_numpy_number(dtypes[run.start]) else self._one_by_one(run)
        return pieces

    def _numbers(self, run: range) -> list[Named]:
        """Neighbours of one type. A long frame is never copied, so a run that is not one matrix is halved."""
        if len(run) < FEWEST_COLUMNS:
            return self._one_by_one(run)
        columns = slice(run.start, run.stop)
        if len(self._frame) > _SHORT:
            if not (self._is_one_matrix(run[:2]) or self._is_one_matrix(run[-2:])):  # each column is likely by itself
                return self._one_by_one(run)
            if not self._is_one_matrix(run):
                return self._numbers(run[: len(run) // 2]) + self._numbers(run[len(run) // 2 :])
        elif 2 * len(run) > len(self._labels) and len(set(self._frame.dtypes.tolist())) == 1:
            # Selecting columns that are each by themselves is slower than copying them all.
            return [Named(self.names[columns], self._frame.to_numpy()[:, columns])]
        return [Named(self.names[columns], self._frame.iloc[:, columns].to_numpy())]

    def _is_one_matrix(self, run: range) -> bool:
        """If so, the first row comes as a view each time that it is asked for."""
        head = self._frame.iloc[:, run.start : run.stop].iloc[:1]
        return np.may_share_memory(head.to_numpy(), head.to_numpy())


def is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _type_of_numbers(column: Any) -> str:
    """Empty for any other column. It is text, since NumPy's float64 is equal to None."""
    return column.dtype.str if is_numpy_number(getattr(column, "dtype", None)) else ""


def _require_equal_lengths(names: Sequence[str], columns: RawColumns) -> None:
    if len(set(map(len, columns))) > 1:
        name, column = next((name, each) for name, each in zip(names, columns) if len(each) != len(columns[0]))
        raise DataError(
            f"The columns' lengths differ: {quote(names[0])} has {len(columns[0]):,} values and {quote(name)} has "
            f"{len(column):,}. Give each column one value a row."
        )


def frame_part(data: Any, wanted: Collection[str] = ()) -> Part:
    """A level of a pandas index is a column only if it is `wanted`, so that "." does not take it in."""
    if is_a(data, "pandas", "DataFrame"):
        return PandasPart(data, wanted)
    if is_a(data, "polars", "DataFrame"):
        return MemoryPart(data.columns, data.to_series)
    if isinstance(data, Mapping) or is_a(data, "pandas", "Series"):  # a series is one row
        return _of_mapping(dict(data.items()))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _of_mapping({name: data[name] for name in data.dtype.names})
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return MemoryPart(names, lambda at: [row.get(names[at]) for row in data])
    if is_a(data, "polars", "LazyFrame") or is_a(data, "duckdb", "DuckDBPyRelation"):
        from .queries import QueryPart

        return QueryPart(data)
    if hasattr(data, "__arrow_c_stream__") and type(data).__name__ not in ("Series", "ChunkedArray"):
        import pyarrow as pa

        table = data if isinstance(data, pa.Table | pa.RecordBatch) else pa.table(data)
        return MemoryPart(table.column_names, table.column)
    raise DataError(
        f"The data must be a path, a data frame, a dict of columns or a list of rows, not a {type(data).__name__}. "
        "For a matrix and a response, use fit_arrays."
    )


def is_a(data: Any, library: str, name: str) -> bool:
    """No library is imported just to be ruled out."""
    return isinstance(data, getattr(sys.modules.get(library), name, ()))


def require_same_order(by_name: Mapping[Any, Any]) -> None:
    """Rows are paired by position. Where pandas' labels would pair the same rows otherwise, that cannot be meant."""
    indexes = [
        (name, each.index)
        for name, each in by_name.items()
        if hasattr(each, "iloc") and (is_a(each, "pandas", "Series") or is_a(each, "pandas", "DataFrame"))
    ]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise DataError(
                f"{first_name} and {name} have the same row labels in different orders. Put them in one order with "
                ".reindex(), or to pair them as they stand, use .to_numpy()."
            )


def _of_mapping(columns: dict[Any, Any]) -> MemoryPart:
    """A single value stands for itself on every row."""
    require_same_order(columns)
    values = list(columns.values())

    def column_at(position: int) -> Any:
        if getattr(values[position], "ndim", 0) or not _is_scalar(values[position]):
            return values[position]
        return [values[position]] * next((len(other) for other in values if not _is_scalar(other)), 1)

    return MemoryPart(columns, column_at)


def raw_column(name: str, values: Any) -> Any:
    """A NumPy array of numbers, booleans or moments, or else an Arrow array. Numbers are not copied."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiu":
        return values
    if not hasattr(values, "dtype") and isinstance(values, (Mapping, Set, Iterator)):
        raise DataError(f"Column {quote(name)} must be a list or an array, not a {type(values).__name__}. Convert it.")
    values = _unwrapped(values)
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind in "cV":
            found = f"an array of {values.dtype} with shape {values.shape}"
            raise DataError(f"Column {quote(name)} must be one real value a row, not {found}.")
        if values.dtype.kind in "fiubMm":
            return values
    import pyarrow as pa

    try:
        return _in_arrow(values)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(f"Column {quote(name)} must hold numbers, text, booleans or dates ({error}).") from None


def exportable(series: Any) -> Any:
    """A Polars column in a type that Arrow has."""
    if not str(series.dtype).endswith("Int128"):
        return series
    exact = series.cast(sys.modules["polars"].Decimal(38, 0), strict=False)
    return exact if exact.null_count() == series.null_count() else series.cast(float)


def _unwrapped(values: Any) -> Any:
    """As NumPy, where that loses nothing."""
    dtype = getattr(values, "dtype", None)
    if type(dtype).__name__ in _POLARS_NUMBERS and hasattr(values, "has_nulls"):
        return values if values.has_nulls() else values.to_numpy()
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "fMm":
            return values.filled(values.dtype.type("NaT" if values.dtype.kind in "Mm" else "nan"))
        return values.tolist()
    if isinstance(values, (list, tuple, range)):
        kinds = set(map(type, values))
        if kinds <= {int, float} or kinds == {np.datetime64} or kinds == {np.timedelta64}:
            array = np.array(values)
            return list(values) if kinds == {int} and array.dtype.kind in "fO" else array
        return list(values)
    if is_a(values, "pyarrow", "ChunkedArray"):
        from .parsing.arrow import unwrapped

        return unwrapped(values)
    if hasattr(dtype, "is_float"):  # Polars' other types
        return values
    if isinstance(dtype, np.dtype) or str(dtype).startswith("Sparse"):
        return np.asarray(values.values if hasattr(values, "iloc") else values)
    if str(dtype).startswith("period"):
        return getattr(values, "array", values).to_timestamp().to_numpy()
    return values


def _in_arrow(values: Any) -> Any:
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "polars", "Series"):
        return pa.chunked_array(exportable(values))
    if str(getattr(values, "dtype", "")) == "category":
        categorical = getattr(values, "array", values)
        if str(categorical.categories.dtype).startswith(("interval", "period", "object")):
            categorical = categorical.rename_categories(str)
        return in_declared_order(pa.array(categorical))
    if isinstance(values, list) or getattr(values, "dtype", None) == np.dtype(object):
        return _of_objects(values)
    return pa.chunked_array(values) if hasattr(values, "__arrow_c_stream__") else pa.array(values, from_pandas=True)


def _of_objects(values: Any) -> Any:
    """Arrow would go by the first value's type, so a mixture goes as text, where the survey names any stray one."""
    import pyarrow as pa

    kinds = set(map(type, values))
    has_times = any(issubclass(kind, datetime.date | datetime.timedelta) for kind in kinds)
    if not has_times or len({_temporal_kind(value) for value in values if not _is_null(value)}) == 1:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
    texts = [None if _is_null(value) else str(value) for value in values]
    if any(issubclass(kind, Number) for kind in kinds) and all(text is None or text.isdecimal() for text in texts):
        return pa.array([text and Decimal(text) for text in texts])
    return pa.array(texts, pa.string())


def in_declared_order(array: Any) -> Any:
    import pyarrow as pa

    if not isinstance(array, pa.DictionaryArray):
        return array
    return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True, safe=False)


def _temporal_kind(value: Any) -> type | None:
    return next(
        (kind for kind in (datetime.datetime, datetime.date, datetime.timedelta) if isinstance(value, kind)), None
    )


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0

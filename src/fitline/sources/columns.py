"""The forms that a column takes once it is read, and a batch of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .matrices import MatrixColumns, Named, gaps_by_column
from .nulls import PackedNulls

NUMBER, DATE, TEXT, BOOLEAN = "number", "date", "text", "boolean"

ENDLESS = np.iinfo(np.int64).max
LARGEST_EXACT = 2**53  # float64 holds every whole number up to this
_STORED_AS = {
    **dict.fromkeys(["float16", "halffloat"], "float16"),
    **dict.fromkeys(["float32", "float"], "float32"),
    "int64": "int64",
    **dict.fromkeys(["datetime64", "timestamp", "date32", "date64"], "datetime"),
    **dict.fromkeys(["timedelta64", "duration"], "timedelta"),
}

# Names each of some rows for an error message, such as "houses.csv, line 4 (data row 3)".
Places: TypeAlias = Callable[[Sequence[int]], list[str]]


class Reading(NamedTuple):
    """What a column holds, and how its text spells that. A model keeps these, to read new files in the same way."""

    kind: str
    decimal: str | None = None  # None until a value has shown which mark is used
    unit: str = ""  # "%" or a currency
    date_format: str | None = None  # "day", "month" or "year" for what comes first, or a strptime format
    order: tuple[str, ...] | None = None  # for a frame's own categories: the levels, if it declares their order
    stored_as: str | None = None  # "float16", "float32", "int64", "datetime" or "timedelta"; None for anything else


@lru_cache(maxsize=64)  # naming a type is slow
def stored_as(dtype: Any) -> str | None:
    """`Reading.stored_as` for a column's type in NumPy, pandas, Polars or Arrow."""
    name = str(dtype).lower().removeprefix("u").partition("[")[0]
    return _STORED_AS.get(name)


def holds_long_integers(values: Any) -> bool:
    """Whether float64 would round some of these whole numbers. Beside gaps, such numbers are held as long doubles."""
    if not isinstance(values, np.ndarray) or not values.size:
        return False
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return values.max() > LARGEST_EXACT or values.min() < -LARGEST_EXACT
    return values.dtype == np.longdouble


def float_type_for(values: np.ndarray) -> Any:
    """One that holds these numbers exactly, and NaN too."""
    if values.dtype.kind == "f":
        return values.dtype
    return np.longdouble if holds_long_integers(values) else np.float64


@dataclass(frozen=True, slots=True)
class Categories:
    codes: np.ndarray  # positions in `labels`; -1 is missing
    labels: np.ndarray  # distinct numbers, booleans or strings, some of which may not occur in these rows
    is_complete: bool = False  # whether it is known that none is missing

    def __getitem__(self, rows: Any) -> Categories:
        return Categories(self.codes[rows], self.labels, self.is_complete)

    @classmethod
    def as_own_codes(cls, values: np.ndarray) -> Categories | None:
        """Whole numbers as they are, if they start near 0 and most numbers up to the largest seem to occur."""
        if values.dtype not in (np.int32, np.int64) or len(values) < 2**16:
            return None
        largest = int(values.view(f"u{values.itemsize}").max())  # a negative one is then huge
        if largest > len(values) // 2:
            return None
        sample = np.unique(values[:: len(values) // 1000 | 1])
        if largest > 8 * len(sample) and len(sample) < 900:  # a few numbers with wide gaps, such as years
            return None
        return cls(values, np.arange(largest + 1), is_complete=True)

    @classmethod
    def of(cls, values: np.ndarray) -> Categories:
        """Numbers or booleans as categories, with the labels in order."""
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            present, codes = cls.of(values[~missing]), np.full(len(values), -1)
            codes[~missing] = present.codes
            return cls(codes, present.labels)
        if len(values) and (low := values.min().item()) > -(2**53) and (high := values.max().item()) < 2**53:
            whole = values.astype(np.int64, copy=False)
            if high - low <= 4 * len(values) and (values.dtype.kind != "f" or (whole == values).all()):
                offsets = whole - int(low)
                occurs = np.zeros(int(high - low) + 1, bool)
                occurs[offsets] = True
                labels = (np.flatnonzero(occurs) + int(low)).astype(values.dtype)
                return cls(offsets if occurs.all() else (np.cumsum(occurs) - 1)[offsets], labels)
        labels, codes = np.unique(values, return_inverse=True)
        return cls(codes, labels)

    def texts(self, which: Any = slice(None)) -> list[str]:
        """Labels as levels are named: a whole number reads the same from any source."""
        labels = self.labels[which]
        if labels.dtype.kind == "f":
            return [str(int(label)) if label.is_integer() and abs(label) < 1e16 else str(label) for label in labels]
        return labels.tolist() if labels.dtype == object else list(map(str, labels.tolist()))

    def totals(self, keep: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
        """For each label, the weight or the count of the rows kept that have it. Those must all have one."""
        if keep is None:
            return np.bincount(self.codes, weights, len(self.labels))
        return np.bincount(self.codes[keep], None if weights is None else weights[keep], len(self.labels))

    def occurring(self, keep: np.ndarray | None = None) -> np.ndarray:
        """The positions of the labels that the kept rows have."""
        occurs = np.zeros(len(self.labels) + 1, bool)
        for rows in (slice(4096), slice(4096, None)):  # the first few rows often have them all
            if not occurs[:-1].all():
                occurs[self.codes[rows] if keep is None else self.codes[rows][keep[rows]]] = True
        return np.flatnonzero(occurs[:-1])


@dataclass(frozen=True, slots=True)
class Times:
    moments: np.ndarray  # datetime64, in UTC; or timedelta64

    def __getitem__(self, rows: Any) -> Times:
        return Times(self.moments[rows])

    @property
    def per_day(self) -> float:
        unit, count = np.datetime_data(self.moments.dtype)
        return float(np.timedelta64(1, "D") / np.timedelta64(count, unit))  # type: ignore[call-overload]

    def days(self) -> np.ndarray:
        """The largest count of either sign stands for infinity, as databases export it."""
        counts = self.moments.view(np.int64)
        days = np.where(np.isnat(self.moments), np.nan, counts / self.per_day)
        return np.where(np.abs(counts) == ENDLESS, np.copysign(np.inf, days), days)

    def categories(self) -> Categories:
        labels, codes = np.unique(self.moments, return_inverse=True)
        known = labels[~np.isnat(labels)]
        texts = np.datetime_as_string(known, unit="auto") if known.dtype.kind == "M" else known.astype(str)
        return Categories(np.where(codes < len(known), codes, -1), texts.astype(object))


# Numbers are an array of any real type, in which NaN is missing. A matrix stands for several columns.
Column: TypeAlias = Any


def data_rows(rows: Sequence[int]) -> list[str]:
    return [f"data row {row + 1}" for row in rows]


@dataclass(slots=True)
class Batch:
    size: int
    values: dict[str, Column]
    labels: dict[str, Categories] = field(default_factory=dict)  # columns that were asked for as categories
    start: int = 0  # the position of the first row in the whole source
    compiled: bool = False
    locate: Places = data_rows  # takes positions in the whole source
    # For numbers whose source marks its nulls apart, those marks. Writing NaN in their place would take a copy.
    nulls: Mapping[str, np.ndarray] = field(default_factory=dict)

    def missing(self, values: Iterable[str], labels: Iterable[str] = ()) -> dict[str, np.ndarray]:
        """For each of these columns that lacks values, the positions of the rows that do."""
        found: dict[str, np.ndarray] = {}
        for names, column in [*self.in_pieces(list(values)), *(([name], self.labels[name]) for name in labels)]:
            if len(names) > 1:
                found |= {names[position]: rows for position, rows in gaps_by_column(column).items()}
                continue
            lacks = self.nulls.get(names[0]) if self.nulls else None
            if isinstance(column, Categories):
                lacks = None if column.is_complete else column.codes < 0
            elif isinstance(column, Times):
                lacks = np.isnat(column.moments)
            elif column.dtype.kind == "f":
                lacks = np.isnan(column) if lacks is None else np.isnan(column) | lacks
            if lacks is not None and len(rows := lacks.nonzero()[0]):
                found[names[0]] = rows
        return found

    def incomplete(self, numbers: list[str]) -> np.ndarray:
        """For each row, whether it lacks any of these columns of numbers."""
        found = np.zeros(self.size, bool)
        for names, piece in self.in_pieces(numbers):
            found |= np.isnan(piece).any(axis=1) if len(names) > 1 else np.isnan(piece)
        for name in self.nulls.keys() & numbers if self.nulls else ():
            found |= self.nulls[name]
        return found

    def in_pieces(self, names: list[str]) -> Iterable[tuple[Sequence[str], Column]]:
        """Those of the `values` in order, with their names. Any that are neighbours in a matrix are one piece."""
        if isinstance(self.values, MatrixColumns):
            return self.values.in_pieces(names)
        return zip(zip(names), map(self.values.__getitem__, names))

    def only(self, values: Sequence[str], labels: Sequence[str]) -> Batch:
        pieces = list(map(Named._make, self.in_pieces(list(values)))) if values else []
        matrices = [piece for piece in pieces if piece.is_matrix]
        others = {piece.names[0]: piece.values for piece in pieces if not piece.is_matrix}
        kept = MatrixColumns(matrices, others) if matrices else others
        return replace(self, values=kept, labels={name: self.labels[name] for name in labels})

    def places(self, rows: Any) -> list[str]:
        return self.locate([self.start + int(row) for row in rows])

    def slice(self, start: int, stop: int) -> Batch:
        size = min(stop, self.size) - start
        return self._select(slice(start, stop), size, self.start + start, self.compiled, self.locate)

    def runs(self, length: int) -> list[Batch]:
        return [self] if self.size <= length else [self.slice(at, at + length) for at in range(0, self.size, length)]

    def take(self, rows: np.ndarray) -> Batch:
        """Some rows as a table of their own, whose errors still name the rows' first places."""
        return self._select(rows, len(rows), 0, False, lambda chosen: self.places(rows[list(chosen)]))

    def _select(self, rows: Any, size: int, start: int, compiled: bool, locate: Places) -> Batch:
        def part(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {name: column[rows] for name, column in columns.items()}

        nulls: Mapping[str, np.ndarray]
        if isinstance(self.nulls, PackedNulls) and isinstance(rows, slice):
            nulls = self.nulls.rows(rows.start, size)
        else:
            nulls = part(self.nulls)
        values = self.values.rows(rows) if isinstance(self.values, MatrixColumns) else part(self.values)
        return Batch(size, values, part(self.labels), start, compiled, locate, nulls)


def concatenate(batches: Sequence[Batch], locate: Places) -> Batch:
    first, values = batches[0], _joined_values([batch.values for batch in batches])
    labels = {name: _joined([batch.labels[name] for batch in batches]) for name in first.labels}
    nulls = {name: _joined([batch.nulls[name] for batch in batches]) for name in first.nulls}
    return Batch(sum(batch.size for batch in batches), values, labels, 0, first.compiled, locate, nulls)


def _joined_values(tables: list[Any]) -> dict[str, Column]:
    """Matrices stay whole if every batch has the same ones."""
    layouts = [[names for names, _ in getattr(table, "matrices", ())] for table in tables]
    if not layouts[0] or any(layout != layouts[0] for layout in layouts):
        return {name: _joined([table[name] for table in tables]) for name in tables[0]}
    matrices = [
        Named(names, _joined([table.matrices[index].values for table in tables]))
        for index, names in enumerate(layouts[0])
    ]
    return MatrixColumns(matrices, _joined_values([table.others for table in tables]))


def _joined(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], Times):
        return Times(np.concatenate([column.moments for column in columns]))
    if not isinstance(columns[0], Categories):
        return np.concatenate(columns)
    if all(column.labels is columns[0].labels for column in columns):
        return Categories(np.concatenate([column.codes for column in columns]), columns[0].labels)
    index: dict[str, int] = {}
    codes = [np.array([*(index.setdefault(text, len(index)) for text in c.texts()), -1])[c.codes] for c in columns]
    return Categories(np.concatenate(codes), np.array(list(index), dtype=object))

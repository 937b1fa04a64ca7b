"""A raw column, from NumPy or Arrow, in the form that its reading calls for."""

import re
from decimal import Context, Decimal
from itertools import groupby
from typing import Any
from unicodedata import normalize

import numpy as np

from ...display import quote
from ...errors import DataError
from ..columns import (
    BOOLEAN,
    DATE,
    ENDLESS,
    NUMBER,
    TEXT,
    Categories,
    Column,
    Reading,
    Times,
    float_type_for,
    stored_as,
)
from ..file import File
from ..matrices import FEWEST_COLUMNS, MatrixColumns, Named

_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_CODE = re.compile(rf"{_DECIMAL.pattern}(?:[eE][-+]?\d+)?")
_KINDS = {NUMBER: "numbers", DATE: "dates", TEXT: "text", BOOLEAN: "booleans"}
# Among so many labels, it pays to see first whether any needs tidying: as text, and as a number.
_MANY_LABELS, _TIDY = 1000, (r"[0-9A-Za-z](?:[ -~]*[!-~])?", r"\d+")
_TIMES = {"datetime": "dates", "timedelta": "durations"}


class Unsettled(Exception):
    """A value does not fit the reading that the first rows suggested, so the whole column must be surveyed."""


class StrayText(DataError):
    """Text where a number, a date or a boolean should be."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def declared_reading(name: str, raw: Any) -> Reading | None:
    """The reading that the column's type gives, or None for text, whose values must say."""
    if isinstance(raw, np.ndarray):
        return Reading({"b": BOOLEAN, "M": DATE, "m": DATE}.get(raw.dtype.kind, NUMBER), stored_as=stored_as(raw.dtype))
    from pyarrow import types

    from . import arrow

    kind = raw.type
    if arrow.is_text(kind) or types.is_null(kind):
        return None
    if types.is_dictionary(kind):
        return Reading(TEXT, order=tuple(_categories(name, raw, Reading(TEXT), ()).texts() if kind.ordered else ()))
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return Reading(DATE, stored_as=stored_as(kind))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return Reading(BOOLEAN if types.is_boolean(kind) else NUMBER, stored_as=stored_as(kind))
    raise DataError(f"Column {quote(name)} has the type {kind}. Convert it to numbers, text, booleans or dates.")


def to_values(name: str, raw: Any, reading: Reading, options: File) -> Column:
    if reading.kind == TEXT:
        return to_labels(name, raw, reading, options)
    if not isinstance(raw, np.ndarray):
        declared = declared_reading(name, raw)
        if declared is None or declared.kind == TEXT:
            return _of_same_kind(name, _parsed(raw, reading, options), reading)
        raw = _native(raw)
    if (raw.dtype.kind in "Mm") != (reading.kind == DATE):
        if raw.dtype.kind == "f" and np.isnan(raw).all():
            return Times(np.full(len(raw), "NaT", "datetime64[s]"))
        found = "dates" if reading.kind != DATE else "numbers"
        raise DataError(f"Column {quote(name)} holds {found} here, but {_KINDS[reading.kind]} elsewhere. Convert it.")
    if reading.kind == DATE:
        return _of_same_kind(name, _times(name, raw), reading)
    return _without_codes(raw, options)


def all_to_values(raw: dict[str, Any], readings: dict[str, Reading], options: File) -> dict[str, Column]:
    """`to_values` of each. Many neighbouring columns of numbers that are stored alike become one matrix."""

    def form(name: str) -> tuple[Any, bool] | None:
        reading = readings[name]
        if reading.kind != NUMBER or reading.unit or isinstance(raw[name], np.ndarray):
            return None
        return raw[name].type, reading.decimal == ","

    matrices: list[Named] = []
    others: dict[str, Column] = {}
    for shared, group in groupby(raw, form) if len(raw) >= FEWEST_COLUMNS else [(None, raw)]:
        names = list(group)
        is_wide = shared and len(names) >= FEWEST_COLUMNS
        if is_wide and (matrix := _matrix(names, raw, readings, options)) is not None:
            matrices.append(Named(names, matrix.T))
        else:
            others |= {name: to_values(name, raw[name], readings[name], options) for name in names}
    return MatrixColumns(matrices, others) if matrices else others


def _matrix(names: list[str], raw: dict[str, Any], readings: dict[str, Reading], options: File) -> np.ndarray | None:
    """With a row for each column. It is None if their values may need different types."""
    from pyarrow import types

    from . import arrow, numbers

    columns, decimal = [raw[name] for name in names], readings[names[0]].decimal
    kind, shape = columns[0].type, (len(columns), len(columns[0]))
    are_whole = types.is_integer(kind) and not options.missing and not any(each.null_count for each in columns)
    if are_whole or types.is_floating(kind):
        return _without_codes(arrow.numbers(arrow.end_to_end(columns)), options).reshape(shape)
    if not (types.is_string(kind) or types.is_large_string(kind)):
        return None
    matrix, is_read = np.empty(shape), np.zeros(len(columns), bool)
    for run in numbers.plain_runs(columns, decimal):
        matrix[run.columns], is_read[run.columns] = _without_codes(run.values, options, decimal), True
    for position in np.flatnonzero(~is_read):
        values = to_values(names[position], columns[position], readings[names[position]], options)
        if values.dtype != np.float64:
            return None
        matrix[position] = values
    return matrix


def _of_same_kind(name: str, column: Column, reading: Reading) -> Column:
    """Dates and durations are both counted in days, but one cannot stand for the other."""
    if not isinstance(column, Times) or reading.stored_as in (None, found := stored_as(column.moments.dtype)):
        return column
    if np.isnat(column.moments).all():
        return column
    raise DataError(
        f"Column {quote(name)} holds {_TIMES[str(found)]} here, but {_TIMES[str(reading.stored_as)]} elsewhere. "
        "Convert it, by adding or subtracting the date that the durations start from."
    )


def to_labels(name: str, raw: Any, reading: Reading, options: File, *, is_key: bool = False) -> Categories:
    """A key may be given labels that no row has."""
    if is_key and (reading.stored_as == "int64" or str(getattr(raw, "dtype", "")) == "int32"):
        whole = raw if isinstance(raw, np.ndarray) else declared_reading(name, raw) and _native(raw)
        if isinstance(whole, np.ndarray) and (found := Categories.as_own_codes(whole)):
            return found
    if reading.kind in (DATE, BOOLEAN):
        column = to_values(name, raw, reading, options)
        return column.categories() if isinstance(column, Times) else boolean_categories(column)
    return _categories(name, raw, reading, options.missing_words)


def boolean_categories(values: np.ndarray) -> Categories:
    found = Categories.of(values)
    texts = [{"0": "False", "1": "True"}.get(text, text) for text in found.texts()]
    return Categories(found.codes, np.array(texts, dtype=object))


def _categories(name: str, raw: Any, reading: Reading, missing_words: tuple[str, ...]) -> Categories:
    if isinstance(raw, np.ndarray):
        return _times(name, raw).categories() if raw.dtype.kind in "Mm" else Categories.of(raw)
    import pyarrow as pa

    from . import arrow, numbers

    if not raw.null_count and (pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type)):
        return Categories.of(_native(raw))
    if pa.types.is_null(raw.type):
        return Categories(np.full(len(raw), -1), np.empty(0, object))
    if pa.types.is_decimal(raw.type):  # float64 would run long ids together
        codes, distinct = arrow.encode(raw.cast(pa.string()))
        return _merged(codes, [f"{Decimal(text).normalize(Context(prec=80)):f}" for text in distinct.to_pylist()])
    codes, distinct = arrow.encode(raw)
    if not len(distinct):
        return Categories(codes, np.empty(0, object))
    if not arrow.is_text(distinct.type):
        declared_reading(name, distinct)
        texts = (inner := _categories(name, _native(distinct), reading, ())).texts()
        return _merged(codes, [texts[code] if code >= 0 else None for code in inner.codes])
    if (
        len(distinct) > _MANY_LABELS
        and not (missing_words or distinct.null_count)
        and arrow.matches(distinct, _TIDY[reading.kind == NUMBER]).all()
    ):
        return Categories(codes, np.array(distinct.to_pylist(), dtype=object))
    labels = [normalize("NFC", label or "").strip() for label in distinct.to_pylist()]
    absent = {"", "#N/A", *missing_words}
    if reading.kind == NUMBER:
        missing = numbers.is_missing(arrow.pc.utf8_trim_whitespace(distinct), missing_words)
        absent.update(label for label, flag in zip(labels, missing) if flag)
        labels = [_plain_number(label, reading.decimal or ".") for label in labels]
    return _merged(codes, [None if label in absent else label for label in labels])


def _merged(codes: np.ndarray, labels: list[str | None]) -> Categories:
    """Categories from labels that may repeat, or be None for missing."""
    index: dict[str, int] = {}
    recode = [-1 if label is None else index.setdefault(label, len(index)) for label in labels]
    if len(index) < len(labels):
        codes = np.array([*recode, -1])[codes]
    return Categories(codes, np.array(list(index), dtype=object))


def _plain_number(label: str, decimal: str) -> str:
    """ "6.0" and "6" are one level, but "007", "1.10" and a long id keep every digit."""
    if decimal in label and _DECIMAL.fullmatch(pointed := label.replace(decimal, ".")):
        return re.sub(r"\.0+$", "", pointed)
    return label


def _native(raw: Any) -> np.ndarray:
    import pyarrow as pa

    from . import arrow

    array, kind = arrow.whole(raw), raw.type
    if pa.types.is_date32(kind):
        days = arrow.values(array, np.iinfo(np.int64).min, np.int64).astype(np.int64)
        return np.where(np.abs(days) == np.iinfo(np.int32).max, np.sign(days) * ENDLESS, days).view("M8[D]")
    if pa.types.is_date64(kind):
        array, kind = array.cast(pa.timestamp("ms")), pa.timestamp("ms")
    if pa.types.is_temporal(kind):
        letter = "m" if pa.types.is_duration(kind) else "M"
        return arrow.values(array, np.iinfo(np.int64).min).view(f"{letter}8[{kind.unit}]")
    if pa.types.is_decimal(kind):  # through text, which is the only conversion that rounds correctly
        array = array.cast(pa.string()).cast(pa.float64())
    return arrow.numbers(array)


def _times(name: str, raw: np.ndarray) -> Times:
    """In this machine's byte order, and in one unit that divides a day."""
    unit, _ = np.datetime_data(raw.dtype)
    if unit in ("ps", "fs", "as") or (raw.dtype.kind == "m" and unit in ("Y", "M", "generic")):
        raise DataError(
            f"Column {quote(name)} has the type {raw.dtype}. Convert it to a unit from days to nanoseconds."
        )
    return Times(raw.astype(f"{raw.dtype.kind}8[{'D' if unit in ('Y', 'M', 'W', 'generic') else unit}]", copy=False))


def _without_codes(values: np.ndarray, options: File, decimal: str | None = None) -> np.ndarray:
    """With NaN for the numbers that were declared to mean missing, such as -999."""
    if not options.missing:
        return values
    words = list(options.missing_words)
    if decimal == ",":  # the marks may be the file's own, or a program's
        words += [word.replace(".", "").replace(",", ".") for word in words if "," in word]
    codes = np.array([float(word) for word in words if _CODE.fullmatch(word)])
    with np.errstate(over="ignore"):
        is_code = np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)
    return np.where(is_code, np.nan, values.astype(float_type_for(values))) if is_code.any() else values


def _parsed(raw: Any, reading: Reading, options: File) -> Column:
    from . import arrow, dates, numbers
    from .survey import Words, read_as

    raw = arrow.whole(arrow.as_text(raw))
    if reading.kind == NUMBER and reading.unit != "%":
        plain = numbers.read_plain(raw, reading.decimal)
        if plain is not None:
            return _without_codes(plain, options, reading.decimal)
    if (
        reading.kind == DATE
        and not options.missing
        and (moments := dates.read_plain(raw, reading.date_format)) is not None
    ):
        return Times(moments)
    codes, texts = Words.of(raw)
    missing = numbers.is_missing(texts, options.missing_words)
    values = read_as(reading.kind, reading.decimal or reading.date_format, texts, options)
    values[missing] = None
    if (np.isnan(values) & ~missing).any():
        raise Unsettled
    if reading.kind == DATE:
        return Times(np.append(values, np.datetime64("NaT", "s"))[codes])
    if reading.kind == NUMBER:
        allowed = {"%"} if reading.unit == "%" else {reading.unit, ""}
        undecided = reading.decimal is None and arrow.matches(texts, ".*,.*")[~missing].any()
        if undecided or not allowed.issuperset(numbers.units(texts, values)):
            raise Unsettled
    return _without_codes(np.append(values, np.nan)[codes], options, reading.decimal)

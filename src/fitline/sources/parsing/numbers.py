"""Numbers as people write them: grouped digits, decimal commas, currencies and percentages."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import LARGEST_EXACT
from . import arrow

# In a column of numbers or dates, in any letter case. "-" is not here: accounting formats write 0 that way.
MISSING_WORDS = ("", "NA", "N/A", "#N/A", "#NA", "N.A.", "<NA>", "NaN", "-NaN", "NaT", "null", "None", "\\N", ".")
_USUAL_GAPS = arrow.from_texts(MISSING_WORDS)
_RUN_VALUES = 2**14  # with more, Arrow holds on to memory and is no quicker

_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_SIGN = r"[-+\x{2212}]"
_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|kr|zł|Kč)"


def literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def is_missing(texts: Any, words: tuple[str, ...]) -> np.ndarray:
    return arrow.matches(texts, "|".join(map(literal, MISSING_WORDS + words)), ignore_case=True)


def _pattern(decimal: str, thousands: str | None) -> str:
    marks = [literal(thousands)] if thousands and thousands != " " else [_SPACE, r"['\x{2019}]"]
    marks += [] if thousands else [r"\." if decimal == "," else ","]
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}" for mark in marks)
    digits = rf"(?:(?:{grouped}|\d+)(?:\{decimal}\d*)?|\{decimal}\d+)"
    amount = rf"(?:{_CURRENCY}{_SPACE}*{digits}|{digits}(?:{_SPACE}*(?:{_CURRENCY}|%))?)"
    signed = rf"{_SIGN}?{amount}|{_CURRENCY}{_SPACE}*(?:{_SIGN}{digits}|\({digits}\))|\({amount}\)|{digits}-"
    return rf"{signed}|{_SIGN}?{digits}[eE][-+]?\d+"


def read_plain(texts: Any, decimal: str | None) -> np.ndarray | None:
    """The values if all are written as a program would write them, gaps included, which is quick to find out."""
    if decimal == ",":
        if arrow.values(pc.match_substring(texts, "."), False).any():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _cast(arrow.with_empty_as_null(texts))
    texts = pc.ascii_trim_whitespace(texts)
    is_gap = pc.is_in(texts, _USUAL_GAPS)
    with suppress(pa.ArrowInvalid):
        return _cast(pc.if_else(is_gap, pa.nulls(len(texts), texts.type), texts))
    return None


class PlainRun(NamedTuple):
    """Neighbouring columns that `read_plain` took together."""

    columns: slice
    texts: Any  # end to end
    values: np.ndarray  # a row for each column


def plain_runs(columns: Sequence[Any], decimal: str | None) -> Iterator[PlainRun]:
    """Columns of text of one type and length, many at a time, since a call for each can cost more than its values.

    A run is passed over if it is not plain, or has a value that is too large for float64 to hold every digit of.
    """
    width = max(_RUN_VALUES // max(len(columns[0]), 1), 1)
    for start in range(0, len(columns), width):
        run = columns[start : start + width]
        values = read_plain(texts := arrow.end_to_end(run), decimal)
        if values is not None and _largest(values) < LARGEST_EXACT:
            yield PlainRun(slice(start, start + len(run)), texts, values.reshape(len(run), len(run[0])))


def _largest(values: np.ndarray) -> float:
    return max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))


def _cast(texts: Any) -> np.ndarray:
    """In float64, unless they are 64-bit integers that it would round."""
    floats = arrow.values(texts.cast(pa.float64()), np.nan)
    if _largest(floats) >= LARGEST_EXACT:
        with suppress(pa.ArrowInvalid):
            return arrow.values(texts.cast(pa.int64()), np.nan, np.longdouble).astype(np.longdouble)
    return floats


def read_numbers(texts: Any, decimal: str, thousands: str | None) -> np.ndarray:
    """Each text's value with this decimal mark, or NaN where it has none."""
    if (plain := read_plain(texts, decimal)) is not None:
        return plain.copy()
    mask = pc.match_substring_regex(texts, f"^(?:{_pattern(decimal, thousands)})$")
    readable = texts.filter(mask)
    bare = pc.replace_substring_regex(readable, rf"{_CURRENCY}|^[-+]|-$|[^\d\{decimal}eE%+-]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2")
    negative = arrow.matches(readable, r"[^\d]*[-(\x{2212}].*|.*-")
    values = np.full(len(texts), np.nan)
    values[arrow.flags(mask)] = np.abs(arrow.values(bare.cast(pa.float64()), np.nan)) * np.where(negative, -1, 1)
    values[arrow.matches(texts, r"\+?inf(?:inity)?", ignore_case=True)] = np.inf
    values[arrow.matches(texts, "-inf(?:inity)?", ignore_case=True)] = -np.inf
    return values


def units(texts: Any, values: np.ndarray) -> dict[str, int]:
    """Each unit among the readable values, with its first position. A bare number's is "", and a zero has none."""
    marked = pc.extract_regex(texts, rf"(?P<unit>{_CURRENCY}|%)")
    codes, distinct = arrow.encode(pc.struct_field(marked, "unit"))
    positions = np.flatnonzero(np.abs(values) > 0)
    found, first = np.unique(codes[positions], return_index=True)
    names = [*distinct.to_pylist(), ""]
    return {names[code]: int(positions[index]) for code, index in zip(found, first)}

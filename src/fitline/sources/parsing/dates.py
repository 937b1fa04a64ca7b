"""Dates and times as people write them. One without a zone is taken as UTC, whatever the machine's zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from . import arrow

ORDERS = {"day": "%d/%m/%Y", "month": "%m/%d/%Y", "year": "%y-%m-%d"}

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_PARTS = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/., ]{1,2})(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?([-/., ]{1,2})(\d{1,4})"
    r"(?:(?:t|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? *([ap]m)?"
    r" *(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?)?",
    re.ASCII,
)
# A month or a quarter stands for its first day, and SAS writes 25DEC2025.
_SHORTHANDS: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern, re.ASCII), spelled_out)
    for pattern, spelled_out in [
        (r"^((?:19|20)\d\d-\d\d)$", r"\1-01"),
        (r"^([a-z]{3,9}[- ]\d{4})$", r"1 \1"),
        (r"^(\d\d)([a-z]{3})(\d{4})\b", r"\1 \2 \3"),
        (r"^q([1-4])[- ](\d{4})$", r"\2q\1"),
        (r"^([12]\d{3})[- :]?q([1-4])$", lambda match: f"{match[1]}-{3 * int(match[2]) - 2}-01"),
        (r"^([12]\d{3})[- ]?m(\d\d?)$", r"\1-\2-01"),
        (r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)", r"\1-\2-\3t\4:\5:\6"),
    ]
]
# January 2015, or the 15th of January.
MONTH_AND_NUMBER = rf"(?:{'|'.join(_MONTHS)})[- ]\d\d?|\d\d?[- ](?:{'|'.join(_MONTHS)})"
# Spellings that are better names for levels than the dates that they stand for.
PERIODS = rf"\d{{4}}[- :]?[qm]\d\d?|q\d[- ]\d{{4}}|\d{{8}}t\d{{6}}.*|{MONTH_AND_NUMBER}"


def read_plain(texts: Any, date_format: str | None) -> np.ndarray | None:
    """The moments if all are written in ISO's way, which is quick to find out."""
    if date_format is None or date_format in ORDERS:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.timestamp("ns", zone))  # a cast is slow to fail on every value
                return arrow.values(texts.cast(pa.timestamp("ns", zone)), np.iinfo(np.int64).min).view("datetime64[ns]")
    return None


def read_dates(texts: Any, date_format: str | None) -> np.ndarray:
    """Each text's moment, or NaT where it has none. Without a format, only spellings with one meaning are read."""
    if (plain := read_plain(texts, date_format)) is not None:
        return plain.copy()
    return np.array([_read(text, date_format) for text in texts.to_pylist()], dtype="datetime64[us]")


def read_date(text: str) -> np.datetime64:
    """The same for one text."""
    return np.datetime64(_read(text.strip(), None), "us")


def _read(text: str, date_format: str | None) -> datetime | None:
    if date_format and date_format not in ORDERS:
        with suppress(ValueError, OverflowError, re.error):
            moment = datetime.strptime(text, date_format)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    if text.isalnum() and not text[0].isdigit():  # an id such as w1234, which is quick to rule out
        return None
    text = text.lower()
    for shorthand, spelled_out in _SHORTHANDS:
        text = shorthand.sub(spelled_out, text)
    match = _PARTS.fullmatch(text)
    if not match:
        return None
    first, mark, second, other_mark, third, hour, minute, seconds, fraction, half, sign, *zone = match.groups("")
    if first in _MONTHS or second in _MONTHS:
        order = "month" if first in _MONTHS else "year" if len(first) == 4 else "day"
    elif mark != other_mark or mark not in ("-", "/", ".", ". "):
        return None
    elif len(first) == 4 or (date_format == "year" and mark == "-"):
        order = "year"
    elif date_format in ("day", "month"):
        order = date_format
    elif first.isdigit() and second.isdigit() and int(first) == int(second):
        order = "day"
    else:
        return None
    year, month, day = {"year": (first, second, third), "month": (third, first, second), "day": (third, second, first)}[
        order
    ]
    if len(year) not in (2, 4) or (half and not 1 <= int(hour) <= 12):
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as strptime has it
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        clock = hours, int(minute or 0), int(seconds or 0), int(fraction[:6].ljust(6, "0"))
        offset = timedelta(hours=int(zone[0] or 0), minutes=int(zone[1] or 0))
        moment = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day), *clock)
        return moment + offset if sign == "-" else moment - offset
    except (ValueError, OverflowError):
        return None

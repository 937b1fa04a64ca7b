"""How long a window or a half-life is: so many rows, periods, nanoseconds or calendar months."""

from __future__ import annotations

import datetime
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..advice import option, spelt
from ..errors import OptionError
from ..limits import require_between, require_whole

ROWS, PERIODS, NANOSECONDS, MONTHS = "rows", "periods", "nanoseconds", "months"

_SECOND = 10**9
DAY = 86_400 * _SECOND
# A lone "m" is left out, since it means minutes to some and months to others.
_UNITS = {
    spelling: (size, unit)
    for spellings, size, unit in [
        ("period periods", 1, PERIODS),
        ("ns nanosecond nanoseconds", 1, NANOSECONDS),
        ("us microsecond microseconds", 10**3, NANOSECONDS),
        ("ms millisecond milliseconds", 10**6, NANOSECONDS),
        ("s S sec second seconds", _SECOND, NANOSECONDS),
        ("min minute minutes", 60 * _SECOND, NANOSECONDS),
        ("h H hour hours", 3600 * _SECOND, NANOSECONDS),
        ("D d day days", DAY, NANOSECONDS),
        ("W w week weeks", 7 * DAY, NANOSECONDS),
        ("M mo month months", 1, MONTHS),
        ("Q q quarter quarters", 3, MONTHS),
        ("Y y year years", 12, MONTHS),
    ]
    for spelling in spellings.split()
}
_SPAN = re.compile(r"\s*(\d{1,18}(?:\.\d{1,18})?)?\s*([A-Za-z]+)\s*")


class Span(NamedTuple):
    amount: Fraction
    unit: str
    keyword: str  # of the option that gave it
    text: str  # as it was given

    @property
    def is_time(self) -> bool:
        return self.unit != ROWS

    @property
    def as_option(self) -> str:
        return option(self.keyword, self.text)


def window_span(window: Any) -> Span | None:
    """None for an expanding window."""
    if window is None or (isinstance(window, str) and window == "expanding"):
        return None
    keyword = spelt(python="window", command="rolling")
    if (span := _of_time(window, keyword, 'a number of rows, "expanding",')) is None:
        require_whole(f"{option(keyword)}, as a number of rows,", window, 1)
        return Span(Fraction(int(window)), ROWS, keyword, str(window))
    if span.unit != NANOSECONDS and span.amount.denominator != 1:
        raise OptionError(f"{span.as_option} is not a whole number of {span.unit}. Round it.")
    return span


def halflife_span(halflife: Any) -> Span | None:
    if halflife is None:
        return None
    if span := _of_time(halflife, "halflife", "a number of rows,"):
        return span
    require_between(option("halflife"), halflife, 0)
    return Span(Fraction(float(halflife)), ROWS, "halflife", str(halflife))


def _of_time(given: Any, keyword: str, other_forms: str) -> Span | None:
    """None if it is neither text nor a duration."""
    if isinstance(given, datetime.timedelta):
        count, unit = Fraction(given // datetime.timedelta(microseconds=1) * 1000), NANOSECONDS
        count += getattr(given, "nanoseconds", 0)  # pandas' has these too
    elif isinstance(given, str | np.timedelta64):
        found = _SPAN.fullmatch(str(given))
        spelling = found and (found[2].lower() if len(found[2]) > 2 else found[2])
        if not found or spelling not in _UNITS:
            raise OptionError(
                f'{option(keyword)} must be {other_forms} or a span of time such as "365D", not {given!r}. The units '
                "are s, min, h, D, W, months, quarters, years and periods."
            )
        size, unit = _UNITS[spelling]
        count = size * Fraction(found[1] or 1)
    else:
        return None
    if count <= 0:
        raise OptionError(f"{option(keyword)} must be longer than 0, not {given!r}.")
    return Span(count, unit, keyword, str(given))

"""Dates that an expression quotes, and their comparison with a column's."""

from functools import lru_cache

import numpy as np

from ..extended import Extended, Numbers, extend, rounded
from ..sources import Times

_SECONDS_A_DAY = 86_400
MICROSECONDS_A_DAY = _SECONDS_A_DAY * 10**6
_SAME_MOMENT = 1e-15  # days: a tenth of a nanosecond, and far above the rounding of extended precision


def date_text(days: float) -> str:
    """With the time of day, if there is one."""
    return str(np.datetime64(round(days * _SECONDS_A_DAY), "s")).removesuffix("T00:00:00")


def is_date(text: str) -> bool:
    return not np.isnat(_moment(text))


def days_of(text: str) -> Extended:
    return exact_days(Times(np.array([_moment(text)])))[0]


def exact_days(times: Times) -> Extended:
    days = extend(times.moments.view(np.int64)) / times.per_day
    days[np.isnat(times.moments)] = np.nan
    return days


def days_between(later: Numbers, earlier: Numbers) -> np.ndarray:
    """It is exactly 0 for one moment, whatever units the two were counted in."""
    difference = rounded(extend(later) - earlier)
    return np.where(np.abs(difference) < _SAME_MOMENT, 0.0, difference)


@lru_cache(maxsize=256)
def _moment(text: str) -> np.datetime64:
    """NaT if the text is not a date."""
    if not any(map(str.isdigit, text)):
        return np.datetime64("NaT")
    from ..sources.parsing.dates import read_date

    return read_date(text)

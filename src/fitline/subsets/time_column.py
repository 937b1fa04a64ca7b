"""The time column as windows measure it. Each time is a whole number, its *tick*."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..advice import option
from ..errors import DataError, OptionError
from ..sources import Batch, Categories, Times
from ..sources.clock import NOWHERE, periods_of, stored_values
from ..sources.columns import ENDLESS
from .spans import DAY, MONTHS, NANOSECONDS, PERIODS, Span

_LARGEST_TICK = 2**62 - 1  # so that the difference of any two fits in 64 bits
_AVERAGE_MONTH = Fraction(146_097, 4800) * DAY  # the calendar repeats after that many days and months


class TimeColumn:
    """Dates, durations or whole numbers. Where `is_known` is false, a tick means nothing."""

    def __init__(self, whole: Batch, name: str, is_from_file: bool) -> None:
        self.name, column = name, stored_values(whole, name)
        self._per_day = 0  # ticks; it stays 0 for whole numbers
        if isinstance(column, Times):
            self._read_dates(column, is_from_file)
            return
        self.is_known = periods_of(whole, name) != NOWHERE  # which refuses any other number
        if isinstance(column, Categories):
            column = np.array([*map(float, column.texts()), np.nan])[column.codes]
        numbers = np.where(self.is_known, column, 0)
        if max(-int(numbers.min(initial=0)), int(numbers.max(initial=0))) > _LARGEST_TICK:
            raise DataError(f"The time column {name} has numbers beyond {_LARGEST_TICK:.1e}. Count in a longer unit.")
        self.ticks = numbers.astype(np.int64, copy=False)
        self.values = self.ticks if self.is_known.all() else np.array(column, float)  # for the table

    def _read_dates(self, column: Times, is_from_file: bool) -> None:
        self.values, ticks = column.moments.copy(), column.moments.view(np.int64)
        self.is_known = (ticks > -ENDLESS) & (ticks < ENDLESS)
        self.ticks, self._per_day = np.where(self.is_known, ticks, 0), int(column.per_day)
        if max(-self.ticks.min(initial=0), self.ticks.max(initial=0)) > _LARGEST_TICK:  # centuries, in nanoseconds
            self.ticks, self._per_day = self.ticks // 1000, self._per_day // 1000
        # Text is parsed to a fine unit whatever it holds, so dates would come out with a time of day.
        if is_from_file and self.values.dtype.kind == "M" and not (self.ticks % self._per_day).any():
            self.values = self.values.astype("datetime64[D]")

    def require_unit_of(self, span: Span) -> None:
        if span.unit in (NANOSECONDS, MONTHS) and not self._per_day:
            raise OptionError(
                f"{span.as_option} needs dates, and {self.name} holds whole numbers. Give the span in steps of 1, as "
                f"in {option(span.keyword, '12 periods')}."
            )
        if span.unit == MONTHS and self.values.dtype.kind == "m":
            raise OptionError(f"{span.as_option} needs dates, and {self.name} holds durations. Give the span in days.")

    def ticks_for(self, span: Span) -> np.ndarray:
        """As with lags, the periods of dates are the distinct dates that the data have."""
        if span.unit != PERIODS or not self._per_day:
            return self.ticks
        periods = np.zeros(len(self.ticks), np.int64)
        periods[self.is_known] = Categories.of(self.ticks[self.is_known]).codes
        return periods

    def length(self, span: Span) -> Fraction:
        """In the ticks for that span, with months of average length."""
        if span.unit == PERIODS:
            return span.amount
        return span.amount * (_AVERAGE_MONTH if span.unit == MONTHS else 1) * self._per_day / DAY

    def cutoffs(self, span: Span, ticks: np.ndarray) -> np.ndarray:
        """For each of the ticks for that span, the last one that is too early for its window."""
        if span.unit == MONTHS:
            return self._months_before(ticks, int(span.amount))
        whole_range = int(ticks.max(initial=0)) - int(ticks.min(initial=0)) + 1
        length = min(math.ceil(self.length(span)), whole_range)
        return np.maximum(ticks, length - ENDLESS) - length

    def _months_before(self, ticks: np.ndarray, months: int) -> np.ndarray:
        """The same day and time of an earlier month.

        From a month's last day, or from a day that the earlier month lacks, it is that month's end. So twelve months
        never hold thirteen month ends.
        """
        found = Categories.of(ticks // self._per_day)
        days = found.labels.astype("datetime64[D]")
        month = days.astype("datetime64[M]")
        earlier = month - min(months, 2**40)
        same_day = earlier.astype(days.dtype) + (days - month.astype(days.dtype))
        last_day = (earlier + 1).astype(days.dtype) - 1
        is_end = (same_day > last_day) | ((days + 1).astype(month.dtype) != month)
        cutoff_days = np.where(is_end, last_day, same_day).view(np.int64)
        cutoff_days = np.maximum(cutoff_days, found.labels.min(initial=0) - 1)  # an earlier day might have no tick
        time_of_day = np.where(is_end[found.codes], self._per_day - 1, ticks % self._per_day)
        return cutoff_days[found.codes] * self._per_day + time_of_day

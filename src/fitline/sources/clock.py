"""Each row's unit and time as one whole number, its *tick*.

Two rows are k periods apart in the same unit exactly when their ticks differ by k, for any k up to `limits.LAGS`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from .. import limits
from ..advice import option
from ..display import quote
from ..errors import DataError
from .columns import Batch, Categories, Column, Times, float_type_for
from .timeline import Timeline

CLOCK = "(unit and time)"  # the name of the ticks among a batch's columns
NOWHERE = -1  # the tick or period of a row that lacks its unit or time; also the position of a row that is not there
_APART = limits.LAGS + 1  # further than any lag reaches
_LARGEST = 2**62


class Clock:
    """The ticks of all the rows of some data. A repeated unit and time is refused."""

    def __init__(self, whole: Batch, timeline: Timeline) -> None:
        self.ticks = _ticks(whole, timeline)
        self._order: np.ndarray | None = None  # the rows that have a tick, by tick; None if that is all, as they stand
        self._sorted = self.ticks
        if not whole.size or (self.ticks[0] != NOWHERE and is_increasing(self.ticks)):
            return
        self._order = np.argsort(self.ticks)[np.count_nonzero(self.ticks == NOWHERE) :]
        self._sorted = self.ticks[self._order]
        if not is_increasing(self._sorted):
            repeated = self._sorted[1:][self._sorted[1:] == self._sorted[:-1]]
            raise _repeat_error(whole, timeline, np.flatnonzero(self.ticks == repeated[0]), len(repeated))

    def earlier_rows(self, periods: int) -> np.ndarray:
        """For each row, the position of its unit's row so many periods earlier, or `NOWHERE`."""
        ticks = self._sorted
        wanted = ticks - periods
        found = np.arange(-periods, len(ticks) - periods)  # which is right unless a gap lies between
        misses = np.flatnonzero(ticks.take(found, mode="clip") != wanted)
        nearest = ticks.searchsorted(wanted[misses])
        np.clip(found, 0, len(ticks) - 1, out=found)
        found[misses] = np.where(ticks.take(nearest, mode="clip") == wanted[misses], nearest, NOWHERE)
        if self._order is None:
            return found
        rows = np.full(len(self.ticks), NOWHERE)
        rows[self._order] = np.append(self._order, NOWHERE)[found]
        return rows


def is_increasing(ticks: np.ndarray) -> bool:
    return bool((ticks[1:] > ticks[:-1]).all())


def count_series(sorted_ticks: np.ndarray) -> int:
    """The units. One with a gap that no lag could span counts as two."""
    return 1 + int(np.count_nonzero(np.diff(sorted_ticks) >= _APART))


def periods_of(whole: Batch, time: str) -> np.ndarray:
    """Each row's period, from 0, or `NOWHERE`. Whole numbers step by 1, and dates by those that the rows have."""
    column = stored_values(whole, time)
    if isinstance(column, Times):
        is_known = ~np.isnat(column.moments)
        known = Categories.of(column.moments.view(np.int64)[is_known]).codes
    else:
        numbers = _whole_numbers(whole, time, column)
        if numbers.dtype.kind != "f":
            return _from_first(numbers)
        is_known = ~np.isnan(numbers)
        known = _from_first(numbers[is_known])
    periods = np.full(whole.size, NOWHERE)
    periods[is_known] = known
    return periods


def _from_first(times: np.ndarray) -> np.ndarray:
    """Whole numbers, less the least. Where they are spread thinly, gaps that no lag could span are shortened."""
    if not len(times):
        return times.astype(np.int64)
    first, last = int(times.min()), int(times.max())
    if max(-first, last) < _LARGEST and last - first <= _APART * len(times):
        return times.astype(np.int64, copy=False) - first
    distinct, codes = np.unique(times, return_inverse=True)
    gaps = np.minimum(np.diff(distinct.astype(np.longdouble)), _APART).astype(np.int64)
    return np.append(0, np.cumsum(gaps))[codes]


def _whole_numbers(whole: Batch, time: str, column: Column) -> np.ndarray:
    """With NaN where one is missing. A category whose labels are all whole numbers is taken as those."""
    numbers = column
    if isinstance(column, Categories):
        texts = column.texts()
        by_label = [float(text) if re.fullmatch(r"-?\d{1,15}", text) else np.inf for text in texts]
        numbers = np.array([*by_label, np.nan])[column.codes]
    if numbers.dtype.kind == "f" and (faulty := np.isinf(numbers) | (numbers > np.floor(numbers))).any():
        row = int(np.argmax(faulty))
        raise DataError(
            f"The time column {time} is {_shown(column, row)} at {whole.places([row])[0]}, which is neither a whole "
            "number nor a date. Give dates, or number the periods so that each is 1 more than the last, as "
            "4 * year + quarter does."
        )
    return numbers


def _ticks(whole: Batch, timeline: Timeline) -> np.ndarray:
    units = _units(whole, timeline.unit)
    if timeline.time is None:
        periods = np.arange(whole.size) if units is None else _counted_within(units)
    else:
        periods = periods_of(whole, timeline.time)
    if units is None or not whole.size:
        return periods
    stride = int(periods.max()) + _APART
    if stride * int(units.max()) >= _LARGEST:
        raise DataError(f"There are too many units and periods to follow {timeline.description}. Use fewer rows.")
    ticks = np.multiply(units, stride, dtype=np.int64)
    ticks += periods
    if min(units.min(), periods.min()) < 0:
        ticks[(units < 0) | (periods < 0)] = NOWHERE
    return ticks


def _units(whole: Batch, names: Sequence[str]) -> np.ndarray | None:
    """A number for each row's unit, which is negative if it has none."""
    if not names:
        return None
    units = whole.labels[names[0]].codes
    for name in names[1:]:
        column = whole.labels[name]
        combined = Categories.of(units.astype(np.int64) * len(column.labels) + column.codes).codes
        units = np.where((units < 0) | (column.codes < 0), NOWHERE, combined)
    return units


def _counted_within(units: np.ndarray) -> np.ndarray:
    """How many rows of its own unit come before each row."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units + 1)
    counts = np.empty(len(units), np.int64)
    counts[order] = np.arange(len(units)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return counts


def stored_values(batch: Batch, name: str) -> Column:
    """The column, with NaN for any nulls that its source marks apart."""
    column, nulls = batch.values[name], batch.nulls.get(name)
    return column if nulls is None else np.where(nulls, np.nan, column.astype(float_type_for(column), copy=False))


def _repeat_error(whole: Batch, timeline: Timeline, rows: np.ndarray, repeats: int) -> DataError:
    assert timeline.time is not None
    row = int(rows[0])
    values = [f"{name} is {_shown(whole.labels[name], row)}" for name in timeline.unit]
    values.append(f"{timeline.time} is {_shown(whole.values[timeline.time], row)}")
    first, second = whole.places(rows[:2])
    others = f" In all, {repeats:,} rows repeat another's." if repeats > 1 else ""
    remedy = "Remove or combine such rows"
    if not timeline.unit:
        remedy = f"If they belong to different series, name the column that says which with {option('unit')}"
    return DataError(
        f"Two rows have the same {'unit and time' if timeline.unit else 'time'}: {' and '.join(values)} at {first}, "
        f"and at {second}.{others} {remedy}."
    )


def _shown(column: Column, row: int) -> str:
    one = column[row : row + 1]
    if isinstance(one, Categories):
        (text,) = one.texts(one.codes)
        return text if text.isdecimal() else quote(text)
    return (one.categories() if isinstance(one, Times) else Categories.of(one)).texts()[0]

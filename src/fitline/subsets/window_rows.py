"""Which rows each window has, and how much each counts.

Rows are put in order of group and then of time. A window is then a run of them, and never starts or ends before the
window of an earlier row does.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..advice import option
from ..display import counted
from ..errors import OptionError
from ..jit import Loop
from ..limits import require_whole
from ..rows.keys import stable_order
from ..sources import Categories
from .running_sums import Decay
from .spans import Span, halflife_span, window_span
from .time_column import TimeColumn

_STEEPEST_RATE = Fraction(1000)  # by which one tick already takes a weight to 0
_FADED_AWAY = 64 * math.log(2)  # not many more half-lives, and the solver could not tell such a row from none


class WindowRule(NamedTuple):
    """The options of a rolling fit, checked."""

    window: Span | None  # None if it expands
    halflife: Span | None
    min_rows: int | None  # None for a row for each term

    @classmethod
    def of(cls, window: Any, halflife: Any, min_rows: Any, has_time: bool) -> WindowRule:
        rule = cls(window_span(window), halflife_span(halflife), min_rows)
        if rule.spans_of_time and not has_time:
            raise OptionError(
                f"{rule.spans_of_time[0].as_option} is a span of time. Name the column of times with {option('time')}."
            )
        if min_rows is not None:
            require_whole(option("min_rows"), min_rows, 1, rule.rows or math.inf)
        elif rule.rows or not (rule.window or rule.halflife):
            rule = rule._replace(min_rows=((rule.rows or 1) + 1) // 2)
        return rule

    @property
    def spans_of_time(self) -> list[Span]:
        return [span for span in (self.window, self.halflife) if span and span.is_time]

    @property
    def rows(self) -> int | None:
        """In a window, if that is how it is measured."""
        return int(self.window.amount) if self.window and not self.window.is_time else None

    @property
    def counts_rows(self) -> bool:
        """If so, a row's window ends with that row. Otherwise it ends with the last row of the same time."""
        span = self.window or self.halflife
        return span is not None and not span.is_time


class Windows(NamedTuple):
    """The distinct windows that are to be fitted, and the rows of the table that they belong to."""

    used: np.ndarray | None  # the rows that can be fitted, in order; None if that is all, as they stand
    begins: np.ndarray  # for each window, its first among those
    stops: np.ndarray  # and one past its last
    owners: np.ndarray  # and the first row whose window it is
    sharers: np.ndarray  # the rows whose window has another owner
    shared: np.ndarray  # and that owner
    n: np.ndarray  # for each row of the table, how many rows its window uses
    decay: Decay | None
    notes: list[str]

    def only(self, chosen: np.ndarray) -> Windows:
        """Some of the windows, which are in order."""
        return self._replace(begins=self.begins[chosen], stops=self.stops[chosen], owners=self.owners[chosen])

    def lack(self, marked: np.ndarray) -> np.ndarray:
        """Whether each window has none of the marked ones of the rows used, or none that has not faded away."""
        latest = np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))[self.stops - 1]
        lacks = latest < self.begins
        if self.decay:
            lacks |= self.decay.rate * (self.decay.ticks[self.stops - 1] - self.decay.ticks[latest]) > _FADED_AWAY
        return lacks


class Series:
    """The table's rows in order of group and time. A row with no time has no place in that order."""

    def __init__(self, size: int, groups: np.ndarray | None, time: TimeColumn | None, passing: Any) -> None:
        """`passing` picks the table's rows from those of the time column."""
        self._table_size, self._time, self._passing = size, time, passing
        self._order: np.ndarray | None = None  # None for all the rows, as they stand
        if time and not (is_known := time.is_known[passing]).all():
            self._order = np.flatnonzero(is_known)
        self._sort_by(groups)
        self._size = size if self._order is None else len(self._order)
        changes = np.empty(0, int) if groups is None else np.flatnonzero(np.diff(self._ordered(groups))) + 1
        self._group_firsts = np.append(0, changes)
        self._same_time = np.empty(0, int)  # the places that have the group and time of the next
        if time:
            if (steps := self._steps(time)).min(initial=0) < 0:
                self._sort_by(time.ticks[passing])
                self._sort_by(groups)
                steps = self._steps(time)
            self._same_time = np.flatnonzero(steps == 0)

    def windows(self, rule: WindowRule, keep: np.ndarray | None, terms: int) -> Windows:
        """`keep` marks the table's rows that can be fitted."""
        begins, stops = self._extents(rule)
        n = stops - begins
        is_fitted = n >= (rule.rows or terms)
        used, kept = self._order, slice(None) if keep is None else np.flatnonzero(self._ordered(keep))
        if keep is not None:
            before = counts_before(self._ordered(keep))
            used, begins, stops = self._table_rows(kept), before[begins], before[stops]
            n = stops - begins
        is_fitted &= n >= (rule.min_rows or terms or 1)

        repeats = np.flatnonzero(stops[1:] == stops[:-1]) + 1
        repeats = repeats[(begins[repeats] == begins[repeats - 1]) & is_fitted[repeats] & is_fitted[repeats - 1]]
        is_fitted[repeats] = False
        firsts = np.flatnonzero(is_fitted)
        chosen = as_slice(firsts)
        if self._order is not None:
            n, in_order = np.zeros(self._table_size, np.int64), n
            n[self._order] = in_order
        return Windows(
            used=used,
            begins=begins[chosen],
            stops=stops[chosen],
            owners=self._table_rows(firsts),
            sharers=self._table_rows(repeats),
            shared=self._table_rows(firsts[firsts.searchsorted(repeats) - 1]),
            n=n,
            decay=self._decay(rule.halflife, kept) if rule.halflife else None,
            notes=self._notes(rule),
        )

    def _extents(self, rule: WindowRule) -> tuple[np.ndarray, np.ndarray]:
        """For each place in the order, where its window begins and stops."""
        stops = np.arange(1, self._size + 1)
        begins = self._group_firsts.repeat(np.diff(self._group_firsts, append=self._size))
        if rule.rows:
            np.maximum(begins, stops - min(rule.rows, self._size), out=begins)
        elif rule.window:
            assert self._time
            ticks = self._ticks_for(rule.window)
            _pass_cutoffs(self._size, ticks, self._time.cutoffs(rule.window, ticks), begins)
        if len(self._same_time) and not rule.counts_rows:
            stops[self._same_time] = self._size
            stops = np.minimum.accumulate(stops[::-1])[::-1]
        return begins, stops

    def _decay(self, halflife: Span, kept: Any) -> Decay:
        ticks, length = np.arange(self._size), halflife.amount
        if halflife.is_time:
            assert self._time
            ticks, length = self._ticks_for(halflife), self._time.length(halflife)
        return Decay.of(ticks[kept], rate=float(min(Fraction(math.log(2)) / length, _STEEPEST_RATE)))

    def _notes(self, rule: WindowRule) -> list[str]:
        notes = []
        if self._time and (timeless := self._table_size - self._size):
            notes.append(f"{counted(timeless, 'row')} left out of every window, for having no {self._time.name}.")
        if self._time and len(self._same_time) and rule.counts_rows:
            notes.append(
                f"Rows with the same {self._time.name} are counted one by one, in the order given. If they belong to "
                f"different series, name the column that says which with {option('by')}. To take them together, give "
                "a span of time in place of a number of rows."
            )
        return notes

    def _steps(self, time: TimeColumn) -> np.ndarray:
        """From each place's tick to the next one's; or 1 where a group ends."""
        steps = np.diff(self._ordered(time.ticks[self._passing]))
        steps[self._group_firsts[1:] - 1] = 1
        return steps

    def _sort_by(self, keys: np.ndarray | None) -> None:
        """Rows with equal keys stay in their order."""
        if keys is None or not ((keys := self._ordered(keys))[1:] < keys[:-1]).any():
            return
        keys = keys - least if keys.max() - (least := keys.min()) < 2**16 else Categories.of(keys).codes
        self._order = self._table_rows(stable_order(keys))

    def _ticks_for(self, span: Span) -> np.ndarray:
        assert self._time
        return self._ordered(self._time.ticks_for(span)[self._passing])

    def _ordered(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self._order is None else by_row.take(self._order)

    def _table_rows(self, places: Any) -> np.ndarray:
        return places if self._order is None else self._order.take(places)


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """Positions that follow one another as a slice, which is much the quicker to index with."""
    is_run = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if is_run and (positions[1:] > positions[:-1]).all() else positions


def counts_before(marked: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(marked) + 1, np.int64)
    np.cumsum(marked, out=counts[1:])
    return counts


@Loop
def _pass_cutoffs(ticks: np.ndarray, cutoffs: np.ndarray, begins: np.ndarray) -> None:
    """Move each of `begins` on from the start of its group, to the first tick after its cutoff."""
    begin = 0
    for place in range(len(ticks)):
        begin = max(begin, begins[place])
        while ticks[begin] <= cutoffs[place]:
            begin += 1
        begins[place] = begin

"""What is noticed as the rows to fit go by: a last row that is their total, and codes such as -999 among the values."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..advice import file_option
from ..display import counted, number, quote
from ..errors import DataError
from .columns import Batch
from .nulls import PackedNulls
from .source import Request, Source

_SUMMED_COLUMNS = 3
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)(:| \(.*\))?", re.IGNORECASE)
# Such as 99, 998, -9, 999.9 and -999.25. Any negative whole number, and any huge number, may be a code too.
_USUAL_CODE = re.compile(r"(-9|-?(9+[789]|7{2,}|8{2,}))(\.9+|\.25)?|9|32767|65535|2147483647")
# Surveys use several at once, as 997, 998 and 999, so none of these counts among a column's other values.
_FAMILY = [
    int(text)
    for digits in range(1, 7)
    for text in ("7" * digits + "7", "8" * digits + "8", *(f"{'9' * digits}{last}" for last in "789"))
]
_SIDE_CODES = {1: [-7, -8, -9, *(-code for code in _FAMILY)], -1: _FAMILY}
_RUNS, _RUN_ROWS = 8, 256  # the sample of a long column in memory


class End(NamedTuple):
    """A column's least value; or with a `sign` of -1, the least of its negative."""

    sign: int
    value: float
    rows: int = 0  # that have it. Like the next, it is found only for a value that could be a code
    nearest: float = math.inf  # among the other values

    @classmethod
    def of(cls, values: np.ndarray, value: float, sign: int) -> End:
        if not _may_be_code(value):
            return cls(sign, sign * value)
        is_end = values == values.dtype.type(value)
        others = np.where(is_end, np.nan, values)
        nearest_of = np.fmin.reduce if sign > 0 else np.fmax.reduce
        while (nearest := float(nearest_of(others))) in _SIDE_CODES[sign]:
            others[others == nearest] = np.nan
        return cls(
            sign, sign * value, int(np.count_nonzero(is_end)), math.inf if math.isnan(nearest) else sign * nearest
        )

    def merge(self, other: End) -> End:
        if self.value == other.value:
            return self._replace(rows=self.rows + other.rows, nearest=min(self.nearest, other.nearest))
        least, rest = sorted([self, other])
        next_value = rest.nearest if self.sign * rest.value in _SIDE_CODES[self.sign] else rest.value
        return least._replace(nearest=min(least.nearest, next_value)) if least.rows else least

    def note(self, name: str, opposite: End) -> list[str]:
        """A code repeats, and stands far from the other values: the usual ones, less far than any other number."""
        is_opposite_a_code = opposite.rows > 1 and -opposite.nearest > self.nearest
        furthest = -opposite.nearest if is_opposite_a_code else -opposite.value
        code, gap, spread = _text(self.sign * self.value), self.nearest - self.value, furthest - self.nearest
        is_usual = bool(_USUAL_CODE.fullmatch(code))
        is_far = gap > (0.75 if is_usual and abs(self.value) > 90 else 2) * spread
        is_out_of_sign = self.sign > 0 and self.nearest >= 0 > self.value and (is_usual or self.value <= -100)
        if self.rows < 2 or not spread > 0 or not (is_far or is_out_of_sign):
            return []
        low, high = sorted([self.sign * self.nearest, self.sign * furthest])
        return [
            f"{name} is {code} in {counted(self.rows, 'row')}, far outside its usual values ({number(low)} to "
            f"{number(high)}). If that stands for a missing value, pass {file_option('missing', str(code))}, or in a "
            "frame replace it with NaN."
        ]


class Totals(NamedTuple):
    """The sums of a file's first few numeric columns, starting with the response; and its last row that has one."""

    sums: dict[str, float]
    last: dict[str, float]
    last_row: int = -1
    last_is_used: bool = False

    @classmethod
    def of(cls, batch: Batch, request: Request) -> Totals:
        numeric = (name for name in request.values if isinstance(batch.values[name], np.ndarray))
        columns = {name: batch.values[name] for name in islice(numeric, _SUMMED_COLUMNS)}
        with np.errstate(all="ignore"):
            sums = {name: float(column.sum()) for name, column in columns.items()}
            sums = {
                name: float(np.nansum(columns[name])) if math.isnan(total) else total for name, total in sums.items()
            }
        if not columns or not len(present := np.flatnonzero(~np.isnan(next(iter(columns.values()))))):
            return cls(sums, {})
        row = int(present[-1])
        is_used = request.passes is None or bool(request.passes(batch.slice(row, row + 1))[0])
        return cls(sums, {name: float(column[row]) for name, column in columns.items()}, batch.start + row, is_used)

    def merge(self, other: Totals) -> Totals:
        sums = {name: total + other.sums[name] for name, total in self.sums.items()}
        return (other if other.last else self)._replace(sums=sums)

    def notes(self, first_row: int, last_cells: Sequence[str], source: Source) -> list[str]:
        """Refuse a row that is surely a total, and say so of one that may be."""
        others, last = self.last_row - first_row, self.last
        if others < 2 or not self.last_is_used or any(map(math.isnan, last.values())):
            return []
        matches = [name for name, value in last.items() if abs(self.sums[name] - 2 * value) < 1e-3 * abs(value)]
        label = next((cell.strip() for cell in last_cells if _TOTAL.fullmatch(cell.strip())), None)
        if not label and not (others > 2 and next(iter(last)) in matches):
            return []
        place = source.places([self.last_row])[0]
        found = f"The last row, {place}, has the total of the rows above it in {', '.join(matches)}"
        if matches and (label or (len(matches) > 1 and others >= 8)):
            raise DataError(f"{found}. A total is not an observation: delete that row.")
        found = found if matches else f"A row at or just before {place} says {quote(label)}"
        return [f"{found}. If it is a total and not an observation, delete it and fit again."]


class Watch(NamedTuple):
    ends: dict[str, tuple[End, End]]  # by column
    totals: dict[int, Totals]  # by the position of the file
    notes: tuple[str, ...] = ()  # from files that were read on another machine

    @classmethod
    def of(cls, batch: Batch, request: Request, *, sampled: bool = False) -> Watch:
        """With `sampled`, a long column is examined only if some runs of its rows show a code."""
        ends = {}
        numeric = (name for name, values in batch.values.items() if isinstance(values, np.ndarray))
        names = [name for name in numeric if name not in request.incidental and batch.size]
        if sampled and names and (batch.size > _RUNS * _RUN_ROWS or not request.passes):
            names = _with_codes_in_sample(batch, names)
        passes = request.passes(batch) if request.passes and names else None
        for own, piece in batch.in_pieces(names) if names else ():
            used = passes
            if own[0] in batch.nulls:
                used = ~batch.nulls[own[0]] if passes is None else passes & ~batch.nulls[own[0]]
            by_column = np.atleast_2d((piece if used is None else piece[used]).T)
            if not by_column.size:
                continue
            for name, values, least, greatest in zip(own, by_column, *_extremes(by_column)):
                if not math.isnan(least):
                    ends[name] = End.of(values, least, 1), End.of(values, greatest, -1)
        return cls(ends, {})

    def merge(self, other: Watch) -> Watch:
        ends, totals = self.ends | other.ends, self.totals | other.totals
        for name in self.ends.keys() & other.ends.keys():
            ends[name] = self.ends[name][0].merge(other.ends[name][0]), self.ends[name][1].merge(other.ends[name][1])
        for index in self.totals.keys() & other.totals.keys():
            totals[index] = self.totals[index].merge(other.totals[index])
        return Watch(ends, totals, self.notes + other.notes)

    def notes_on_codes(self, names: Sequence[str]) -> list[str]:
        pairs = [(name, self.ends[name]) for name in names if name in self.ends]
        return [note for name, (low, high) in pairs for note in (*low.note(name, high), *high.note(name, low))]


def _with_codes_in_sample(batch: Batch, names: list[str]) -> list[str]:
    """The sample of a short column is all of it."""
    is_short = batch.size <= _RUNS * _RUN_ROWS
    runs, length = (1, batch.size) if is_short else (_RUNS, _RUN_ROWS)
    stride = length if is_short else batch.size // (8 * _RUNS) * 8  # whole bytes of the nulls' bits
    samples, at = np.empty((len(names), runs, length)), 0
    for own, piece in batch.in_pieces(names):
        samples[at : at + len(own)] = piece.T[..., : runs * stride].reshape(len(own), runs, stride)[..., :length]
        if isinstance(batch.nulls, PackedNulls) and own[0] in batch.nulls:
            name = own[0]
            nulls = (
                batch.nulls[name] if is_short else batch.nulls.in_runs(name, count=runs, stride=stride, length=length)
            )
            samples[at][nulls.reshape(runs, length)] = np.nan
        at += len(own)
    by_column = samples.reshape(len(names), runs * length)
    return [
        name
        for position, (name, low, high) in enumerate(zip(names, *_extremes(by_column)))
        if (_may_be_code(low) or _may_be_code(high)) and _has_code(by_column[position], low, high)
    ]


def _has_code(values: np.ndarray, least: float, greatest: float) -> bool:
    low, high = End.of(values, least, 1), End.of(values, greatest, -1)
    # In a sample, once is enough.
    return any(end.rows and end._replace(rows=2).note("", other) for end, other in ((low, high), (high, low)))


def _extremes(by_column: np.ndarray) -> tuple[list[float], list[float]]:
    least, greatest = np.fmin.reduce(by_column, axis=1), np.fmax.reduce(by_column, axis=1)
    return least.astype(float).tolist(), greatest.astype(float).tolist()


def _may_be_code(value: float) -> bool:
    if (-9 < value < 9 and not value.is_integer()) or not math.isfinite(value):
        return False
    return (value < 0 and value.is_integer()) or abs(value) >= 1e20 or bool(_USUAL_CODE.fullmatch(_text(value)))


def _text(value: float) -> str:
    """As it was typed, even if it has been through float32."""
    return f"{value:.15g}" if value.is_integer() and abs(value) < 1e15 else f"{value:.7g}"

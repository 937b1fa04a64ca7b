"""What is noticed as the rows to fit go by: a last row that is their total, and codes such as -999 among the values."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..display import counted, number, quote
from ..errors import DataError
from .columns import Batch
from .source import Request, Source

_SUMMED_COLUMNS = 3
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)(:| \(.*\))?", re.IGNORECASE)
# Such as 99, 998, 999.9, -99.99, -999.25 and 32767. Any negative whole number, and any huge number, may be a code too.
_CODE = re.compile(r"-?(9+[789]?|7{2,}|8{2,})(\.9+|\.25)?|32767|65535|2147483647")
_RUNS, _RUN_ROWS = 16, 256  # the sample of a long column in memory


class End(NamedTuple):
    """The least value of a column, or for its other end, of the column's negative."""

    value: float
    rows: int = 0  # that have it. Like the next, it is found only for a value that could be a code
    nearest: float = math.inf  # among the other values

    @classmethod
    def of(cls, values: np.ndarray, value: float, sign: int) -> End:
        if not _may_be_code(value):
            return cls(sign * value)
        others = values[values != value]
        nearest = (np.fmin if sign > 0 else np.fmax).reduce(others.astype(float), initial=sign * math.inf)
        return cls(sign * value, len(values) - len(others), sign * float(nearest))

    def merge(self, other: End) -> End:
        if self.value == other.value:
            return End(self.value, self.rows + other.rows, min(self.nearest, other.nearest))
        least, rest = sorted([self, other])
        return least._replace(nearest=min(least.nearest, rest.value)) if least.rows else least


class Totals(NamedTuple):
    """The sums of a file's first few numeric columns, starting with the response; and its last row that has one."""

    sums: dict[str, float]
    last: dict[str, float]
    last_row: int = -1
    last_is_used: bool = False

    @classmethod
    def of(cls, batch: Batch, request: Request) -> Totals:
        columns = dict([item for item in batch.values.items() if isinstance(item[1], np.ndarray)][:_SUMMED_COLUMNS])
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
        """With `sampled`, a long column is examined only if some runs of its rows end in what could be a code."""
        ends, passes = {}, None
        for name, values in batch.values.items():
            if not isinstance(values, np.ndarray) or name in request.incidental or not batch.size:
                continue
            if sampled and batch.size > _RUNS * _RUN_ROWS:
                sample = values[: batch.size // _RUNS * _RUNS].reshape(_RUNS, -1)[:, :_RUN_ROWS]
                if not any(map(_may_be_code, _extremes(sample))):
                    continue
            if request.passes and passes is None:
                passes = request.passes(batch)
            used = passes
            if name in batch.nulls:
                used = ~batch.nulls[name] if passes is None else passes & ~batch.nulls[name]
            values = values if used is None else values[used]
            if len(values) and not math.isnan((extremes := _extremes(values))[0]):
                ends[name] = End.of(values, extremes[0], 1), End.of(values, extremes[1], -1)
        return cls(ends, {})

    def merge(self, other: Watch) -> Watch:
        ends, totals = self.ends | other.ends, self.totals | other.totals
        for name in self.ends.keys() & other.ends.keys():
            ends[name] = self.ends[name][0].merge(other.ends[name][0]), self.ends[name][1].merge(other.ends[name][1])
        for index in self.totals.keys() & other.totals.keys():
            totals[index] = self.totals[index].merge(other.totals[index])
        return Watch(ends, totals, self.notes + other.notes)

    def notes_on_codes(self, names: Sequence[str]) -> list[str]:
        """A code repeats, and is twice as far from the rest as they spread, or is well below 0 where they are not."""
        notes = []
        for name in (name for name in names if name in self.ends):
            low, high = self.ends[name]
            for end, opposite, sign in ((low, high, 1), (high, low, -1)):
                furthest = (
                    -opposite.nearest if opposite.rows > 1 and -opposite.nearest > end.nearest else -opposite.value
                )
                is_far = end.nearest - end.value > 2 * (furthest - end.nearest) > 0
                is_out_of_sign = sign > 0 and end.value <= -9 and 0 <= end.nearest < furthest
                if end.rows > 1 and (is_far or is_out_of_sign):
                    code, span = f"{sign * end.value:.15g}", sorted([sign * end.nearest, sign * furthest])
                    notes.append(
                        f"{name} is {code} in {counted(end.rows, 'row')}, far outside its other values "
                        f"({number(span[0])} to {number(span[1])}). If that stands for a missing value, pass "
                        f"--missing {code} (missing= in File), or in a frame replace it with NaN."
                    )
        return notes


def _extremes(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if math.isnan(low):
        return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
    return low, high


def _may_be_code(value: float) -> bool:
    if not math.isfinite(value):
        return False
    return (
        (value < 0 and value.is_integer())
        or abs(value) >= 1e20
        or bool(_CODE.fullmatch(f"{value:.7g}" if abs(value) < 1e6 else f"{value:.15g}"))
    )

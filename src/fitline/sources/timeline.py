"""Where rows stand in time, and which columns are wanted from other periods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..display import listing


class Lag(NamedTuple):
    """A column of the data, so many periods earlier. A lead has a negative count."""

    column: str
    periods: int


class Timeline(NamedTuple):
    """With no unit all the rows are one series, and with no time each series is in the order of its rows."""

    unit: tuple[str, ...] = ()  # the columns whose values together make a unit
    time: str | None = None
    lags: Mapping[str, Lag] = {}  # by the name that each has among a batch's columns, such as "lag(x, 2)"
    has_clock: bool = False  # whether batches are to carry each row's place in time, as the column `CLOCK`

    @property
    def is_followed(self) -> bool:
        """If it is not, its columns are not even read."""
        return bool(self.lags) or self.has_clock

    @property
    def columns(self) -> list[str]:
        return [*self.unit] if self.time is None else [*self.unit, self.time]

    @property
    def description(self) -> str:
        """Such as "year within firm"."""
        order = "row order" if self.time is None else self.time
        return f"{order} within {listing(self.unit)}" if self.unit else order

    def in_data(self, names: Iterable[str]) -> list[str]:
        """The names, with the column that each lag is taken from in its place."""
        return list(dict.fromkeys(self.lags[name].column if name in self.lags else name for name in names))


NO_TIMELINE = Timeline()

"""One file or frame, as raw columns: what each format must supply."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from ..advice import suggestion
from ..display import listing, quote
from ..errors import DataError
from .columns import data_rows

PEEK_ROWS = 2048  # the rows that decide what kind of values a column holds

# Some rows of some columns. Each is a NumPy array of numbers, booleans or moments, or else an Arrow array.
RawColumns: TypeAlias = list[Any]


class Piece(NamedTuple):
    """A run of a part's rows. Pieces can be read at the same time."""

    read: Callable[[], Iterable[RawColumns]]
    rows: int | None = None  # known without reading, for some formats

    @classmethod
    def of(cls, columns: RawColumns) -> Piece:
        """Those that have been read already."""
        return cls(lambda: [columns], len(columns[0]))


class Part:
    label = "the data"
    names: list[str]
    path: str | None = None
    rows: int | None = None  # known without reading, for some formats
    size: float = float("inf")  # about how many bytes its columns would take in memory
    typed = True  # whether the format tells numbers from text
    separator: str | None = None
    decimal: str | None = None  # where the format fixes the mark
    last_cells: Sequence[str] = ()  # the text in the last few rows, where a spreadsheet would label its totals

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        """The columns at `positions`, in order. There is at least one position."""
        raise NotImplementedError

    def read(self, positions: Sequence[int]) -> Iterator[RawColumns]:
        return (columns for piece in self.pieces(positions) for columns in piece.read())

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.label}, {place}" if self.path else place for place in data_rows(rows)]

    def require_unchanged(self) -> None:
        """Refuse a file that has changed since it was opened."""

    def notes(self) -> list[str]:
        """On what reading it has left out or assumed."""
        return []

    def second_table(self, row: int) -> DataError | None:
        """The refusal, if text in this row is there because another table begins."""
        return None

    def matches(self, name: str) -> list[int]:
        """The positions of the columns of that name. In a file that has none, of those in another letter case."""
        if name in self._sole_positions:
            return [self._sole_positions[name]]
        found = [position for position, other in enumerate(self.names) if other == name] if self._has_duplicates else []
        if not found and self.path:
            found = [position for position, other in enumerate(self.names) if loose(other) == loose(name)]
        return found

    def positions(self, names: Iterable[str]) -> list[int]:
        sole = self._sole_positions
        return [sole[name] if name in sole else self.position(name) for name in names]

    def position(self, name: str) -> int:
        """Of the one column that matches."""
        found = self.matches(name)
        if not found:
            hint = suggestion(name, [other for other in self.names if other])
            raise DataError(f"There is no column {quote(name)} in {self.label}. {hint}")
        if len(found) > 1:
            columns = listing(f"{position + 1} ({quote(self.names[position])})" for position in found)
            raise DataError(f"The header {quote(name)} is duplicated in {self.label}: columns {columns}. Rename one.")
        return found[0]

    @property
    def _has_duplicates(self) -> bool:
        return len(self._sole_positions) < len(self.names)

    @cached_property
    def _sole_positions(self) -> dict[str, int]:
        """Of the columns whose names no other has."""
        positions = dict(zip(self.names, range(len(self.names))))
        if len(positions) == len(self.names):
            return positions
        return {name: positions[name] for name, count in Counter(self.names).items() if count == 1}


def batch_rows(columns: int) -> int:
    return max(min(2**16, 2**22 // max(columns, 1)), PEEK_ROWS)


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()

"""One file or frame, as raw columns: what each format must supply."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..display import listing, printable, quote, suggestion
from ..errors import DataError
from .columns import data_rows

BATCH_ROWS = 2**16
PEEK_ROWS = 2048  # the rows that decide what kind of values a column holds


class ReadAgain(Exception):
    """The part has changed how it reads, and the pass must start again."""


def batch_rows(columns: int) -> int:
    return max(min(BATCH_ROWS, 2**22 // max(columns, 1)), 2048)


class Part:
    label = "the data"
    names: list[str]
    rows: int | None = None  # known without reading, for some formats
    small = False  # whether to read it once and keep it
    typed = True  # whether the format tells numbers from text
    separator: str | None = None
    decimal: str | None = None  # where the format fixes the mark
    path: str | None = None
    _index: dict[str, list[int]] | None = None

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        """Batches of the columns at `positions`. Those in `numeric` may come as numbers even from a text format."""
        raise NotImplementedError

    def peek(self, positions: Sequence[int], rows: int) -> list[Any]:
        """The first rows of those columns, or an empty list if there are none."""
        return [column[:rows] for column in next(self.read(positions), [])]

    def pieces(self) -> Sequence[Part]:
        """Parts that can be read at the same time, and that hold this one's rows in order."""
        return [self]

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.label}, {place}" if self.path else place for place in data_rows(rows)]

    def last_cells(self) -> list[str]:
        """The text in the last few rows, where a spreadsheet would label its totals."""
        return []

    def check_unchanged(self) -> None:
        """Refuse a file that is no longer what the first pass read."""

    def matches(self, name: str) -> list[int]:
        """The positions of the columns of that name. In a file that has none, of those in another letter case."""
        if self._index is None:
            self._index = {}
            for position, other in enumerate(self.names):
                self._index.setdefault(other, []).append(position)
        found = self._index.get(name, [])
        if not found and self.path:
            found = [position for position, other in enumerate(self.names) if loose(other) == loose(name)]
        return found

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


class FilePart(Part):
    def __init__(self, path: str, label: str) -> None:
        self.path: str = os.path.abspath(path)
        self.label = printable(label)
        self._stamp = self._current_stamp()
        self.size = os.path.getsize(path)
        if not self.size:
            raise DataError(f"{self.label} is empty: it has no header and no rows.")

    def check_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise DataError(f"{self.label} changed while it was being read. Wait until it is written, or use a copy.")

    def unreadable(self, kind: str, error: Exception) -> DataError:
        self.check_unchanged()
        reason = printable(str(error).strip().partition("\n")[0])[:300]
        return DataError(f"{self.label} cannot be read as {kind}. It may be truncated or damaged: {reason}")

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns


def loose(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()

"""Which of a sheet's or text file's first rows is the header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from ..errors import DataError
from .part import loose

HEADER_ROWS = 100
_NUMBER = re.compile(r"[-+$€£]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?%?")


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The row that holds the most of the wanted names, and how many. With none, the first row as wide as the data."""
    names = set(map(loose, wanted))
    usual = Counter(filled(row) for row in rows if filled(row)).most_common(1)
    width = usual[0][0] if usual else 0

    def merit(index: int) -> tuple[int, bool, bool, int]:
        cells = filled(rows[index])
        return len(names.intersection(map(loose, rows[index]))), cells >= min(width, 2), cells >= width - 1, -index

    best = max(range(len(rows)), key=merit)
    return best, merit(best)[0]


def require_header(cells: Sequence[str], found: int, place: str) -> None:
    """Refuse a first row that holds none of the wanted names and looks like data."""
    if not found and 2 * sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells) >= max(filled(cells), 1):
        raise DataError(
            f"The header is missing: {place} holds values, not column names. Add a first line that names the columns."
        )

"""Numbers and users' text, made fit to be shown."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

LINE = 80  # the width of a terminal
TIE = "\u00a0"  # a space at which `wrapped` does not break
# Control characters, line and paragraph separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Where the whole part of a formatted number ends: at a decimal point or an exponent.
_POINT = re.compile(r"(?<=\d)[.e]")
_SIGN = re.compile(r"(?<= )([-+]) ")  # left at the end of a line, it would not be read with its term
_LONGEST_QUOTE = 80


def printable(text: str) -> str:
    """The text with anything that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quote(value: object) -> str:
    """A user's value in double quotes, printable and cut short if it is long."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "..."
    return f'"{printable(text)}"'


def width(text: str) -> int:
    """The terminal cells that the text takes."""
    if text.isascii():
        return len(text)
    return sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in ("W", "F"):  # wide or full-width
        return 2
    return 1


def listing(items: Iterable[str], most: int = 6) -> str:
    """The items as in "a, b and c". Any after the first `most` are only counted."""
    shown = list(items)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    if not shown:
        return ""
    parts = [", ".join(shown[:-1]), shown[-1]]
    return " and ".join(part for part in parts if part)


def counted(number: float, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    ending = "" if number == 1 else "s"
    return f"{number:,.0f} {noun}{ending}"


def number(value: float | None, digits: int = 5) -> str:
    """Rounded to significant digits, keeping every whole digit below a billion."""
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding 0 turns -0 into 0


def digits_within(error: float) -> int:
    """How many digits a relative error leaves correct."""
    return int(-math.log10(min(error, 1)))


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def on_the_point(cells: Sequence[str]) -> list[str]:
    """Formatted numbers, padded on the right so that their decimal points line up when right-aligned."""
    tails = [_length_from_point(cell) for cell in cells]
    longest = max(tails, default=0)
    padded = []
    for cell, tail in zip(cells, tails):
        if cell.isalpha():  # a word, such as "inf", stays at the right edge
            padded.append(cell)
        else:
            padded.append(cell + " " * (longest - tail))
    return padded


def _length_from_point(cell: str) -> int:
    point = _POINT.search(cell)
    return len(cell) - point.start() if point else 0


def grid(columns: Sequence[Sequence[str]], left: Sequence[bool]) -> list[str]:
    """Lines of aligned text. Each column starts with its heading, and `left` says whether it is aligned to the left."""
    padded = []
    for cells, is_left in zip(columns, left):
        room = max(map(width, cells))
        padded.append([_padded(cell, room, is_left) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*padded)]


def _padded(cell: str, room: int, left: bool) -> str:
    spaces = " " * (room - width(cell))
    return cell + spaces if left else spaces + cell


def wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    """Lines for an 80-column terminal, broken only at spaces unless a word is longer than a line.

    The first line starts with `first`, and the others with `later`.
    """
    lines = []
    line = first
    for word in _SIGN.sub(rf"\1{TIE}", printable(text)).split(" "):
        has_words = line not in (first, later)
        if has_words and width(line + word) > LINE:
            lines.append(line)
            line = later
        while width(line + word) > LINE:
            fitting = max(count for count in range(LINE + 1) if width(line + word[:count]) <= LINE)
            lines.append(line + word[:fitting])
            line = later
            word = word[fitting:]
        line += word + " "
    lines.append(line)
    return [line.rstrip().replace(TIE, " ") for line in lines]

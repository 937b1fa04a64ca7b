"""Numbers and users' text, made fit to be shown."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

LINE = 80
TIE = "\u00a0"  # a space at which `wrapped` does not break
# Control characters, line and paragraph separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with anything that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quote(value: object) -> str:
    text = str(value)
    return '"' + printable(text if len(text) <= 80 else text[:77] + "...") + '"'


def width(text: str) -> int:
    """The terminal cells that the text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def listing(items: Iterable[str], most: int = 6) -> str:
    shown = list(items)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest choice, or else lists the choices."""
    folded = {choice.casefold(): choice for choice in choices[:10_000]}
    if nearest := difflib.get_close_matches(name[:200].casefold(), folded, n=1):
        return f"Did you mean {quote(folded[nearest[0]])}?"
    return f"Choose from {listing(map(quote, choices), 12)}." if choices else ""


def number(value: float | None, digits: int = 5) -> str:
    """Rounded to significant digits, keeping every whole digit below a billion."""
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def on_the_point(cells: Sequence[str]) -> list[str]:
    """Formatted numbers, padded on the right so that their decimal points line up when right-aligned."""
    tails = [len(cell) - match.start() if (match := re.search(r"(?<=\d)[.e]", cell)) else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) * (not cell.isalpha()) for cell, tail in zip(cells, tails)]


def grid(columns: Sequence[Sequence[str]], left: Sequence[bool]) -> list[str]:
    """Lines of aligned text. Each column starts with its heading."""
    padded = []
    for cells, is_left in zip(columns, left):
        room = max(map(width, cells))
        padded.append([c + " " * (room - width(c)) if is_left else " " * (room - width(c)) + c for c in cells])
    return ["  ".join(row).rstrip() for row in zip(*padded)]


def wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    """Lines for an 80-column terminal, broken only at spaces unless a word is longer than a line."""
    lines: list[str] = []
    line = first
    for word in printable(text).split(" "):
        if line not in (first, later) and width(line + word) > LINE:
            lines, line = [*lines, line], later
        while width(line + word) > LINE:
            fits = max(count for count in range(LINE + 1) if width(line + word[:count]) <= LINE)
            lines, line, word = [*lines, line + word[:fits]], later, word[fits:]
        line += word + " "
    return [line.rstrip().replace(TIE, " ") for line in (*lines, line)]

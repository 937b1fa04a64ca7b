"""What a table of models says, in no particular format. All its text is printable, and none is escaped yet."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

_MOST_DIGITS = 9  # that an estimate is given so that its error shows


class Cell(NamedTuple):
    text: str = ""
    value: float | None = None  # unrounded, if the text is a number
    stars: int = 0


class Row(NamedTuple):
    label: str
    cells: list[Cell]  # one for each model


class TermRows(NamedTuple):
    label: str
    estimates: list[Cell]
    errors: list[Cell]


class Contents(NamedTuple):
    titles: list[str]
    responses: list[str]
    terms: list[TermRows]
    facts: list[Row]
    star_key: str  # what the stars mean, if they were asked for
    notes: list[str]

    @property
    def headings(self) -> list[list[str]]:
        """The titles, and beneath them the responses unless those are the titles."""
        return [self.titles] if self.titles == self.responses else [self.titles, self.responses]

    @property
    def legend(self) -> str:
        """What the parentheses and the stars mean."""
        has_errors = any(cell.text for term in self.terms for cell in term.errors)
        return f"Standard errors are in parentheses. {self.star_key}".rstrip() if has_errors else ""

    @property
    def footnotes(self) -> list[str]:
        return [self.legend, *self.notes] if self.legend else self.notes

    def term_rows(self) -> Iterator[Row]:
        """Each term's estimates, and beneath them its errors if it has any."""
        for term in self.terms:
            yield Row(term.label, term.estimates)
            if any(cell.text for cell in term.errors):
                yield Row("", term.errors)


def estimate_cell(estimate: float, error: float, stars: int, digits: int) -> Cell:
    """It has more than `digits` where that is needed to reach the last digit shown of its error."""
    if math.isnan(estimate):
        return Cell("aliased")
    if estimate and error > 0:
        further = _exponent(estimate, digits) - _exponent(error, digits)
        digits = max(digits, min(digits + further, _MOST_DIGITS))
    return Cell(significant(estimate, digits), estimate, stars)


def error_cell(error: float, digits: int) -> Cell:
    return Cell("(undefined)") if math.isnan(error) else Cell(f"({significant(error, digits)})", error)


def share_cell(value: float | None, places: int) -> Cell:
    """An R², with enough places to show that it is short of 1."""
    if value is None:
        return Cell()
    if value < 1 and round(value, places) == 1:
        places = 1 - int(math.log10(1 - value))
    return Cell(f"{value:z.{places}f}", value)


def significant(value: float, digits: int) -> str:
    """With that many significant digits, trailing zeros included, and every whole digit below a billion."""
    if value == 0 or not math.isfinite(value):
        return f"{value:zg}"
    exponent = _exponent(value, digits)
    if -5 < exponent < 9:
        return f"{value:.{max(digits - 1 - exponent, 0)}f}"
    return f"{value:.{digits - 1}e}"


def _exponent(value: float, digits: int) -> int:
    """The power of ten of the leading digit after rounding, so 1 for 9.996 to three digits."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)

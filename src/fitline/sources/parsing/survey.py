"""Deciding what a column of text holds, from the readings that all of its values allow."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...advice import file_option
from ...display import quote
from ...errors import DataError
from ..columns import BOOLEAN, DATE, NUMBER, TEXT, Places, Reading
from ..file import File
from . import arrow
from .converting import StrayText
from .dates import MONTH_AND_NUMBER, ORDERS, PERIODS, read_dates
from .numbers import is_missing, read_numbers, units

_STRAY = {NUMBER: "a number", DATE: "a date", BOOLEAN: "true or false"}


class Sighting(NamedTuple):
    row: int
    text: str


class Words(NamedTuple):
    """A column of text as its distinct values, trimmed, and each row's code among them."""

    codes: np.ndarray
    texts: Any

    @classmethod
    def of(cls, array: Any) -> "Words":
        codes, distinct = arrow.encode(array)
        return cls(codes, pc.utf8_trim_whitespace(distinct))


def read_booleans(texts: Any) -> np.ndarray:
    values = np.full(len(texts), np.nan)
    values[arrow.matches(texts, "true|1", ignore_case=True)] = 1
    values[arrow.matches(texts, "false|0", ignore_case=True)] = 0
    return values


def read_as(kind: str, spelling: str | None, texts: Any, options: File) -> np.ndarray:
    """Numbers or moments, with NaN or NaT for a text that has no such reading."""
    if kind == NUMBER:
        return read_numbers(texts, spelling or ".", options.thousands)
    return read_dates(texts, spelling) if kind == DATE else read_booleans(texts)


@dataclass
class Survey:
    """The evidence about one column so far. Its kind is fixed by the first values that it is shown."""

    name: str
    options: File
    kind: str | None = None
    typed: bool = False  # whether the source has number types, so that digits in text were meant as text
    is_label: bool = False  # whether it is wanted only as a category
    failures: Counter[str | None] = field(default_factory=Counter)
    first_failure: dict[str | None, Sighting] = field(default_factory=dict)
    first_ambiguous: Sighting | None = None
    first_of_unit: dict[str, Sighting] = field(default_factory=dict)
    has_long_integers: bool = False

    def add(self, array: Any, start: int) -> None:
        if self.kind == TEXT:
            return
        codes, texts = Words.of(array)
        present = ~is_missing(texts, self.options.missing_words)
        if not present.any():
            return
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:] * present
        if self.kind is None and self.is_label and arrow.matches(texts, PERIODS, ignore_case=True)[present].all():
            self.kind = TEXT
        self.kind = self.kind or self._likeliest_kind(texts, counts)
        if self.kind == TEXT:
            return

        def sighting(position: Any) -> Sighting:
            return Sighting(start + int(np.argmax(codes == position)), texts[int(position)].as_py())

        readings = [read_as(self.kind, spelling, texts, self.options) for spelling in self.spellings(self.kind)]
        agreed = readings[0]
        for spelling, values in zip(self.spellings(self.kind), readings):
            if (failed := np.isnan(values) & present).any():
                self.failures[spelling] += int(counts[failed].sum())
                self.first_failure.setdefault(spelling, sighting(np.argmax(failed)))
            differs = present & ~np.isnan(values) & ~np.isnan(agreed) & (values != agreed)
            if differs.any() and not self.first_ambiguous:
                self.first_ambiguous = sighting(np.argmax(differs))
            agreed = np.where(np.isnan(agreed), values, agreed)
        if self.kind == NUMBER:
            self.has_long_integers |= agreed.dtype == np.longdouble
            for unit, position in units(texts, np.where(present, agreed, np.nan)).items():
                self.first_of_unit.setdefault(unit, sighting(position))

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether plain numbers would be numbers here, and not labels or dates."""
        return self.kind == NUMBER or not (self.kind or self.typed or self.is_label or self.options.date_format)

    def possible(self) -> list[str | None]:
        """The spellings that every value so far allows."""
        return [spelling for spelling in self.spellings(self.kind) if not self.failures[spelling]]

    def reading(self, preferred: str | None, locate: Places) -> Reading:
        """The one reading that is left. `preferred` settles a tie."""
        if self.kind in (None, TEXT):
            return Reading(self.kind or NUMBER)
        possible = self.possible()
        if not possible:
            raise self._stray(locate)
        spelling = possible[0] if len(possible) == 1 else preferred if preferred in possible else None
        if spelling is None and self.first_ambiguous:
            if self.kind != NUMBER or not self.first_of_unit.keys() & set("$£¥₹"):
                raise self._ambiguous(possible, locate)
            spelling = "."
        if self.kind == DATE:
            return Reading(DATE, date_format=spelling or self.options.date_format, stored_as="datetime")
        if self.kind == BOOLEAN:
            return Reading(BOOLEAN)
        found = sorted((seen, unit) for unit, seen in self.first_of_unit.items() if unit or "%" in self.first_of_unit)
        if len(found) > 1:
            (first, _), (second, _) = found[:2]
            raise DataError(
                f"Column {quote(self.name)} mixes units: {quote(first.text)} at {locate([first.row])[0]}, and "
                f"{quote(second.text)} at {locate([second.row])[0]}. Write every value in one unit."
            )
        return Reading(
            NUMBER, spelling, found[0][1] if found else "", stored_as="int64" if self.has_long_integers else None
        )

    def require_like(self, fitted: Reading, reading: Reading, locate: Places) -> None:
        """Refuse new rows whose values would not mean what the fitted ones did."""
        units = {fitted.unit, reading.unit}
        if self.first_of_unit and len(units) > 1 and ("%" in units or "" not in units):
            (row, text), how = (
                min(self.first_of_unit.values()),
                f"in {fitted.unit}" if fitted.unit else "without a unit",
            )
            remedy = "Write them in the same way"
        elif self.first_ambiguous and fitted.date_format in ORDERS and reading.date_format != fitted.date_format:
            if self.options.date_format or fitted.date_format not in self.first_failure:
                return
            (row, text), how = self.first_failure[fitted.date_format], f"{fitted.date_format} first"
            remedy = f"Correct it, or pass {file_option('date_format')}"
        else:
            return
        raise DataError(
            f"Column {quote(self.name)} has {quote(text)} at {locate([row])[0]}, "
            f"but the fitted rows were written {how}. {remedy}."
        )

    def spellings(self, kind: str | None) -> list[str | None]:
        if kind == NUMBER:
            return [self.options.decimal_mark] if self.options.decimal_mark else [".", ","]
        if kind == DATE:
            return [self.options.date_format] if self.options.date_format else list(ORDERS)
        return [None]

    def _likeliest_kind(self, texts: Any, counts: np.ndarray) -> str:
        present = counts > 0
        if self.typed and arrow.matches(texts, r"\d+")[present].all() and not self.options.date_format:
            return TEXT
        if arrow.matches(texts, "true|false", ignore_case=True)[present].all():
            return BOOLEAN
        if arrow.matches(texts, MONTH_AND_NUMBER, ignore_case=True)[present].all():
            return DATE
        worded = arrow.matches(texts, r"\D*") & present
        if 2 * counts[worded].sum() > counts.sum() and 2 * worded.sum() >= present.sum():
            return TEXT
        for kind in (DATE, NUMBER) if self.options.date_format else (NUMBER, DATE):
            readable = np.zeros(len(texts), bool)
            for spelling in self.spellings(kind):
                readable |= ~np.isnan(read_as(kind, spelling, texts, self.options)) & present
            if 2 * counts[readable].sum() >= counts.sum() or 2 * readable.sum() > present.sum():
                return kind
        return TEXT

    def _stray(self, locate: Places) -> DataError:
        spelling = min(self.spellings(self.kind), key=self.failures.__getitem__)
        row, text = self.first_failure[spelling]
        if re.fullmatch(MONTH_AND_NUMBER, text, re.IGNORECASE) and self.kind == DATE and not self.options.date_format:
            by_year, by_day = (re.sub(r"\d+", code, re.sub("[A-Za-z]+", "%b", text)) for code in ("%y", "%d"))
            return DataError(
                f"Column {quote(self.name)} is ambiguous: in {quote(text)} at {locate([row])[0]}, the number may be a "
                f"year or a day. Pass {file_option('date_format', by_year)} or {quote(by_day)}, or "
                f"for a category write C({self.name})."
            )
        remedy = f"Correct it, or pass {file_option('missing', text)} if it stands for a missing value."
        if self.kind == DATE:
            remedy += f" If it is a date, give its format with {file_option('date_format')}."
        elif self.kind == NUMBER:
            remedy += f" If the column is a category, write C({self.name}) in the formula."
            if text.strip("0123456789., '") == "" and any(map(str.isdigit, text)):
                marks = f"{file_option('decimal')} and {file_option('thousands')}"
                remedy += f" The others have the decimal mark {quote(spelling)}; see {marks}."
        what = _STRAY[str(self.kind)]
        return StrayText(
            f"{quote(text)} is not {what}, in column {quote(self.name)} at {locate([row])[0]}. {remedy}", row
        )

    def _ambiguous(self, possible: list[str | None], locate: Places) -> DataError:
        assert self.first_ambiguous
        row, text = self.first_ambiguous
        if self.kind == DATE:
            mark = next(character for character in text if not character.isdigit())
            year = "%Y" if len(text.split()[0].split(mark)[-1]) >= 4 else "%y"
            formats = [ORDERS[str(order)].replace("/", mark).replace("%Y", year) for order in possible]
            choice = " or ".join(file_option("date_format", each) for each in formats)
        else:
            mark = "," if "," in text else "."
            choice = (
                f"{file_option('thousands', mark)} if that mark groups digits, or else {file_option('decimal', mark)}"
            )
        return DataError(
            f"Column {quote(self.name)} is ambiguous: {quote(text)} at {locate([row])[0]} can be read in two ways, "
            f"and no other value settles it. Pass {choice}."
        )

"""The readings of a table's columns: from their types, from a peek at the first rows, or from every row."""

from collections.abc import Iterable
from typing import Any

from ...errors import DataError
from ..columns import DATE, NUMBER, TEXT, Places, Reading
from ..file import File
from ..part import Part
from ..source import Request
from .converting import Unsettled, declared_reading


def settle(
    names: list[str],
    batches: Iterable[list[Any]],
    request: Request,
    part: Part,
    options: File,
    locate: Places,
    *,
    complete: bool,
    kinds: dict[str, Reading] | None = None,
) -> dict[str, Reading]:
    """Unless the batches are `complete`, a doubt raises `Unsettled`. `kinds` holds what an earlier peek decided."""
    known = {**(kinds or {}), **request.known}
    kind_of = {name: known[name].kind for name in names if name in known}
    readings: dict[str, Reading] = {}
    surveys: dict[str, Any] = {}
    as_values, start = set(request.values), 0
    for columns in batches:
        texts = {}
        for name, raw in zip(names, columns):
            declared = declared_reading(name, raw)
            if declared and not (declared.kind == TEXT and kind_of.get(name, TEXT) != TEXT):
                readings.setdefault(name, known.get(name, declared))
            else:
                texts[name] = raw
        if texts:
            from .plain_survey import add_columns
            from .survey import Survey

            for name in texts:
                if name not in surveys:
                    is_label = name not in as_values
                    surveys[name] = Survey(name, options, kind_of.get(name), typed=part.typed, is_label=is_label)
            add_columns([(surveys[name], raw) for name, raw in texts.items()], start, complete=complete)
        start += len(columns[0])
    marks = {
        survey.possible()[0] for survey in surveys.values() if survey.kind == NUMBER and len(survey.possible()) == 1
    }
    for name, survey in surveys.items():
        if survey.kind is None and not complete and name not in readings:
            raise Unsettled
        earlier = request.known.get(name)
        preferred = earlier and (earlier.decimal or earlier.date_format)
        if survey.kind == NUMBER:
            preferred = _likelier_mark(survey, marks, part.separator, preferred)
        if survey.kind == NUMBER and name not in as_values:  # as a label, nothing in it is stray or ambiguous
            readings[name] = Reading(NUMBER, "," if survey.possible() == [","] else None)
            continue
        try:
            reading = survey.reading(preferred, locate)
        except DataError:
            if complete or not survey.possible():
                raise
            raise Unsettled from None
        if earlier and survey.kind == earlier.kind:
            survey.require_like(earlier, reading, locate)
        if survey.kind is not None or name not in readings:
            readings[name] = reading._replace(stored_as=earlier.stored_as) if earlier else reading
    return {name: readings.get(name) or known.get(name) or Reading(NUMBER) for name in names}


def _likelier_mark(survey: Any, marks: set[str], separator: str | None, earlier: str | None) -> str | None:
    """The decimal mark for a column such as 1.234 or 1,234, if the rest of the file or the fitted rows give it."""
    others = marks.copy().pop() if len(marks) == 1 else None
    text = survey.first_ambiguous.text if survey.first_ambiguous else ""
    if earlier and others in (None, earlier):
        return None if (earlier, separator) == (",", ",") and "." in text else earlier
    if separator == ";" or (others == "," and separator in ("\t", "|")):
        return others
    # Outside files from decimal-comma countries, a bare 1.234 is just a number. Money seldom has three decimals.
    bare = not text.strip("+-−(). %0123456789")
    return "." if "." in text and (bare or others == ".") else None


def reading_notes(readings: dict[str, Reading], request: Request) -> list[str]:
    notes = []
    for name in request.values:
        if readings[name].unit == "%":
            notes.append(f"{name} is written in percent, so 5% is read as 0.05.")
        elif readings[name].kind == DATE and name not in request.incidental and name not in request.not_in_days:
            notes.append(f"{name} is in days (since 1970-01-01 for a date), so its coefficient is a change per day.")
    return notes

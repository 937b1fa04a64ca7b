"""Categories: which factors are one, the order of their levels, and what a reader should be told about them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np

from ..advice import file_option, suggestion
from ..display import listing, quote
from ..errors import DataError
from ..extended import rounded
from ..sources import Batch, Categories, Reading, Source
from ..sources.columns import BOOLEAN, TEXT
from ..sources.parsing.converting import boolean_categories
from .expressions import Evaluator, makes_category
from .filling import MISSING_LEVEL
from .syntax import Node
from .terms import Formula
from .transforms import transform_of

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?|-?inf")
_MEASUREMENT = re.compile(r"[<>~≈]?\W{0,3}\d[\d.,:/ -]*(\s*[^\W\d]{1,5}[.²³23]?|[%+°])?")  # such as "12 kg" or "<5"
_IDENTIFIER_NAME = re.compile(r"(?i:id|uuid|index|unnamed: \d+|.*[_ .]id)|.*[a-z]I[Dd]")
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_LIKE_MISSING = {"na", "n/a", "nan", "null", "<na>", "?", "-", "."}
_FEW_LEVELS = 20


def is_category(factor: Node, readings: Mapping[str, Reading]) -> bool:
    if factor.kind == "name":
        return readings[factor.value].kind in (TEXT, BOOLEAN)
    return makes_category(factor)


def label_column(factor: Node) -> str | None:
    """The column whose values are a category's levels, just as they are written."""
    if transform := transform_of(factor):
        return transform.label_column(factor)
    return factor.value if factor.kind == "name" else None


def categories(factor: Node, evaluator: Evaluator) -> Categories:
    if factor.kind == "name":
        column = evaluator.batch.values[factor.value]
        if isinstance(column, Categories):
            return column
        nulls = evaluator.batch.nulls.get(factor.value)
        return boolean_categories(column if nulls is None else np.where(nulls, np.nan, column))
    transform = transform_of(factor)
    if transform and transform.categorical:
        with np.errstate(all="ignore"):
            return transform.categories(factor, evaluator)
    return boolean_categories(rounded(evaluator.columns(factor)[0]))


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label))


def sort_labels(labels: Iterable[str]) -> list[str]:
    """By code point, or as numbers if all are numbers."""
    ordered = sorted(labels)
    return sorted(ordered, key=_as_number) if all(map(is_number, ordered)) else ordered


def _as_number(label: str) -> float:
    return int(label) if label.isdecimal() and len(label) < 100 else float(label)


def ordered_levels(factor: Node, seen: set[str], readings: Mapping[str, Reading]) -> list[str]:
    """The baseline, then any in an order that the data declare, then the rest sorted, and last that of the gaps."""
    transform = transform_of(factor)
    column = label_column(factor)
    declared = (column and readings[column].order) or (transform.order(factor) if transform else ())
    last = [MISSING_LEVEL] if MISSING_LEVEL in seen.difference(declared) else []
    levels = [level for level in declared if level in seen] + sort_labels(seen.difference(declared, last)) + last
    baseline = transform.baseline(factor) if transform else None
    if baseline is None:
        return levels
    if baseline not in seen:
        raise DataError(
            f"In {factor.text}, no row used has the level {quote(baseline)}. {suggestion(baseline, levels)}"
        )
    return [baseline, *(level for level in levels if level != baseline)]


def level_notes(category: str, levels: Sequence[str]) -> list[str]:
    notes = []
    if len(levels) == 1:
        notes.append(f"{category} has the one level {quote(levels[0])}, so there is nothing to compare it with.")
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(_plain_spelling(level), []).append(level)
    if len(spellings) < len(levels):
        alike = listing("/".join(map(quote, group)) for group in spellings.values() if len(group) > 1)
        notes.append(
            f"Levels of {category} that differ only in letter case, spacing or punctuation are fitted separately: "
            f"{alike}."
        )
    if words := sorted(level for level in levels if level.casefold() in _LIKE_MISSING):
        notes.append(
            f"In {category}, {listing(map(quote, words))} is kept as a level. "
            f"If it means missing, pass {file_option('missing', words[0])}."
        )
    return notes


def _plain_spelling(level: str) -> str:
    return " ".join(normalize("NFKC", level).casefold().translate(_PLAIN_MARKS).removesuffix(".").split())


def require_no_identifier_names(formula: Formula) -> None:
    for name in filter(_IDENTIFIER_NAME.fullmatch, formula.others):
        if name in formula.inputs.values and formula.is_by_dot(name):
            raise _identifier_error(name, "is named like an identifier")


def require_real_category(factor: Node, levels: Collection[str], rows: int, formula: Formula, source: Source) -> None:
    """Refuse text that is really identifiers or measurements. C(...) is the way to insist."""
    if factor.kind != "name" or source.readings[factor.value].kind != TEXT:
        return
    name, levels = factor.value, [level for level in levels if level != MISSING_LEVEL]
    many, mostly_distinct = len(levels) > _FEW_LEVELS, 2 * len(levels) > rows
    if formula.is_by_dot(name) and mostly_distinct and (many or len(levels) == rows):
        raise _identifier_error(name, f"has {len(levels):,} different values in {rows:,} rows, as identifiers do")
    are_codes = all(map(str.isdecimal, levels)) and not (many and mostly_distinct)  # a typed source holds them as text
    if source.readings[name].order is not None or are_codes:
        return
    pattern = _MEASUREMENT if many else _NUMBER
    if sum(bool(pattern.fullmatch(level)) for level in levels) > max(len(levels) / 2, 3):
        stray = min((level for level in levels if not is_number(level)), default=min(levels))
        raise DataError(
            f"Column {quote(name)} looks like numbers, but {quote(stray)} at {_first_place(source, name, stray)} is "
            f"text. Make every value a plain number, pass {file_option('missing')} for one that means missing, or "
            f"{file_option('date_format')} for times. If it is a category, write C({factor.text})."
        )


def _first_place(source: Source, name: str, label: str) -> str:
    def first_row(batch: Batch) -> np.ndarray:
        column = batch.values[name]
        return batch.start + np.flatnonzero(np.isin(column.codes, np.flatnonzero(column.labels == label)))[:1]

    source = source.numbered()
    rows = np.concatenate(source.collect(first_row, 2**18))
    return listing(source.places(rows[:1].tolist()))


def _identifier_error(name: str, reason: str) -> DataError:
    return DataError(
        f'"." takes in the column {quote(name)}, which {reason}. Add "- `{name}`" to the formula, '
        "or name it to keep it."
    )

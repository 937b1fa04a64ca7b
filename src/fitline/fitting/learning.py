"""Learning a design's levels and constants from all the rows that will be used."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from ..block import Block
from ..display import listing, quote, suggestion
from ..errors import DataError
from ..estimate import Tally
from ..extended import rounded
from ..formula import Formula, NamedDesign
from ..formula.design import require_width
from ..formula.functions import Evaluator, Spread, passes_needed
from ..formula.named import categories, is_category, missing_inputs
from ..formula.syntax import Node
from ..limits import COLUMNS
from ..moments import Moments, moments_of
from ..sources import Batch, Reading, Source
from ..sources.columns import TEXT
from .observations import RowSelection, require_rows

_BATCH_ROWS = 2**18
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?|-?inf")
_MEASUREMENT = re.compile(r"[<>~≈]?\W{0,3}\d[\d.,:/ -]*(\s*[^\W\d]{1,5}[.²³23]?|[%+°])?")
_ID = re.compile(r"(?i:id|uuid|index|unnamed: \d+|.*[_ .]id)|.*[a-z]I[Dd]")
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_LIKE_MISSING = {"na", "n/a", "nan", "null", "<na>", "?", "-", "."}


class Found(NamedTuple):
    """What one pass learns."""

    tally: Tally
    levels: dict[str, set[str]]
    spreads: dict[str, Moments]

    def merge(self, other: Found, most: int) -> Found:
        levels = {text: _few_enough(text, seen | other.levels[text], most) for text, seen in self.levels.items()}
        spreads = {text: moments.merge(other.spreads[text]) for text, moments in self.spreads.items()}
        return Found(self.tally.merge(other.tally), levels, spreads)


def learn(
    formula: Formula, source: Source, selection: RowSelection, most: int = COLUMNS, earlier: NamedDesign | None = None
) -> NamedDesign:
    """With an `earlier` design, keep its constants and add to its levels."""
    readings = source.readings
    if not formula.others and not earlier and (design := _fixed_design(formula, tuple(readings.items()), most)):
        return design
    constants: dict[str, Any] = dict(earlier.constants) if earlier else {}
    levels: dict[str, list[str]] = {}
    for name in formula.others:
        if _ID.fullmatch(name) and name in formula.inputs[0] and _by_dot(name, formula):
            raise _identifier(name, "is named like an identifier")
    categorical = [factor for factor in formula.factors if is_category(factor, readings)]

    def unlearnt(node: Node) -> bool:
        return len(constants.get(node.text, ())) < passes_needed(node)

    def ready(node: Node) -> bool:
        return not any(unlearnt(inner) for part in node.parts for inner in part.walk())

    while True:
        factors = [factor for factor in categorical if factor.text not in levels and ready(factor)]
        functions = [node for node in formula.learners if unlearnt(node) and ready(node)]
        if not factors and not functions:
            return NamedDesign(formula, earlier.readings if earlier else readings, levels, constants, most)
        look = partial(_look, formula, selection, dict(constants), factors, functions, most)
        found = source.reduce(look, partial(Found.merge, most=most), _BATCH_ROWS)
        if not earlier:
            require_rows(found.tally, source)
        for factor in factors:
            seen = found.levels[factor.text].union(earlier.levels[factor.text] if earlier else ())
            if not earlier:
                _require_real_category(factor, seen, found.tally.rows, formula, source)
            levels[factor.text] = _ordered(factor, seen, (earlier.readings if earlier else readings))
        for node in functions:
            constants[node.text] = (*constants.get(node.text, ()), _spread(node, found.spreads[node.text], constants))


@lru_cache(maxsize=64)
def _fixed_design(formula: Formula, columns: tuple[tuple[str, Reading], ...], most: int) -> NamedDesign | None:
    """The design, if there is nothing to learn. Building one takes as long as a small fit, so it is kept."""
    readings = dict(columns)
    if formula.learners or any(is_category(factor, readings) for factor in formula.factors):
        return None
    return NamedDesign(formula, readings, {}, {}, most)


def level_notes(design: NamedDesign) -> list[str]:
    notes = []
    for text, levels in design.levels.items():
        if len(levels) == 1:
            notes.append(f"{text} has the one level {quote(levels[0])}, so there is nothing to compare it with.")
        by_case: dict[str, list[str]] = {}
        for level in levels:
            by_case.setdefault(_likeness(level), []).append(level)
        if len(by_case) < len(levels):
            alike = listing("/".join(map(quote, group)) for group in by_case.values() if len(group) > 1)
            notes.append(
                f"Levels of {text} that differ only in letter case, "
                f"spacing or punctuation are fitted separately: {alike}."
            )
        if words := [level for level in levels if level.casefold() in _LIKE_MISSING]:
            notes.append(
                f"In {text}, {listing(map(quote, sorted(words)))} is kept as a level. If it means missing, "
                "pass --missing."
            )
    return notes


def _likeness(level: str) -> str:
    return " ".join(normalize("NFKC", level).casefold().translate(_PLAIN_MARKS).removesuffix(".").split())


def sort_labels(labels: Any) -> list[str]:
    """By code point, or as numbers if all are numbers."""
    ordered = sorted(labels)
    return sorted(ordered, key=_as_number) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def _as_number(label: str) -> float:
    return int(label) if label.isdecimal() and len(label) < 100 else float(label)


def _look(
    formula: Formula,
    selection: RowSelection,
    constants: Mapping[str, Sequence[Spread]],
    factors: list[Node],
    functions: list[Node],
    most: int,
    batch: Batch,
) -> Found:
    keep, weights, tally = selection.apply(batch, missing_inputs(formula, batch, True))
    evaluator, found = Evaluator(batch, constants, keep), Found(tally, {}, {})
    for factor in factors:
        column = categories(factor, evaluator)
        found.levels[factor.text] = set(column.texts(_few_enough(factor.text, column.occurring(keep), most)))
    for node in functions:
        # As in R, precision weights play no part in these constants. Frequencies do, since they stand for rows.
        mass = weights if selection.weights and selection.weights.frequencies else None
        argument = evaluator.columns(node.parts[0])[0]
        if node.is_call("poly"):
            with np.errstate(all="ignore"):
                mass = rounded(evaluator.polynomials(node)[-1]) ** 2 * (1 if mass is None else mass)
        found.spreads[node.text] = moments_of(
            Block(size=batch.size, predictors=[argument], weights=mass, keep=keep, compiled=batch.compiled)
        )
    return found


def _few_enough(text: str, levels: Any, most: int) -> Any:
    require_width(len(levels), most, f" or more, one for each level of {text}")
    return levels


def _spread(node: Node, moments: Moments, constants: Mapping[str, Sequence[Spread]]) -> Spread:
    earlier = constants.get(node.text)
    if earlier and not moments.weight > 1e-20 * earlier[0].squares / earlier[0].weight:
        raise DataError(f"{node.text} needs more distinct values than its degree. Lower the degree.")
    spread = Spread(moments.weight, float(moments.means()[1]), float(moments.centred_squares()[1]))
    if not math.isfinite(spread.squares):
        raise DataError(f"The values in {node.text} are too large for their squares to be summed. Rescale them.")
    if not earlier and node.value != "center" and math.sqrt(spread.squares / spread.weight) <= 1e-16 * abs(spread.mean):
        raise DataError(
            f"{node.text} is undefined, because its argument is the same on every row used. Remove the term."
        )
    return spread


def _ordered(factor: Node, seen: set[str], readings: Mapping[str, Reading]) -> list[str]:
    inner = factor.parts[0] if factor.is_call("C") else factor
    declared = (readings[inner.value].order if inner.kind == "name" else None) or ()
    levels = [level for level in declared if level in seen] + sort_labels(seen.difference(declared))
    if factor.is_call("C") and len(factor.parts) > 1:
        reference = factor.parts[1].parts[0]
        baseline = reference.value if reference.kind == "string" else reference.text
        if baseline not in seen:
            raise DataError(
                f"In {factor.text}, no row used has the level {quote(baseline)}. {suggestion(baseline, levels)}"
            )
        levels.sort(key=baseline.__ne__)
    return levels


def _require_real_category(factor: Node, levels: set[str], rows: int, formula: Formula, source: Source) -> None:
    """Refuse text that is really measurements or identifiers. C(...) is the way to insist."""
    if factor.kind != "name" or (reading := source.readings[factor.value]).kind != TEXT:
        return
    name, ordered = factor.value, sorted(levels)
    if _by_dot(name, formula) and 2 * len(levels) > rows and (len(levels) == rows or len(levels) > 20):
        raise _identifier(name, f"has {len(levels):,} different values in {rows:,} rows, as identifiers do")
    if reading.order or (all(map(str.isdecimal, levels)) and (len(levels) <= 20 or 2 * len(levels) <= rows)):
        return  # declared levels, or codes that a typed source holds as text
    numbers = sum(bool((_MEASUREMENT if len(levels) > 20 else _NUMBER).fullmatch(level)) for level in levels)
    if numbers > max(len(levels) / 2, 3):
        stray = next((level for level in ordered if not _NUMBER.fullmatch(level)), ordered[0])

        def rows_with_stray(batch: Batch) -> Any:
            column = batch.values[name]
            return batch.start + np.flatnonzero(np.isin(column.codes, np.flatnonzero(column.labels == stray)))[:1]

        source = source.numbered()
        place = source.places(np.concatenate(source.collect(rows_with_stray, _BATCH_ROWS))[:1].tolist())
        raise DataError(
            f"Column {quote(name)} looks like numbers, but {quote(stray)} at {listing(place)} is text. "
            "Make every value a plain number, pass --missing for one that means missing, or --date-format for times. "
            f"If it is a category, write C({factor.text})."
        )


def _by_dot(name: str, formula: Formula) -> bool:
    return name in formula.others and name not in Formula.named_columns(formula.text)[0]


def _identifier(name: str, reason: str) -> DataError:
    return DataError(
        f'"." takes in the column {quote(name)}, which {reason}. Add "- `{name}`" to the formula, '
        "or name it to keep it."
    )

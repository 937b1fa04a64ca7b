"""A design whose levels and constants are still being learnt, one pass over the rows at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from ..limits import COLUMNS, STOCHASTIC_COLUMNS
from ..sources import Batch, Reading, Source
from .design import Design, require_width
from .expressions import Evaluator
from .levels import categories, is_category, ordered_levels, require_no_identifier_names, require_real_category
from .named import NamedDesign
from .panel import PanelDesign, design_of
from .syntax import Node
from .terms import Formula, Product
from .transforms import TRANSFORMS, Constants, Mergeable, transform_of

# What a model is before any row is read. The design of a matrix has nothing to learn.
Template: TypeAlias = Formula | Design


class PassSummary(NamedTuple):
    """What some rows show. Both mappings are by an expression's text."""

    levels: dict[str, set[str]]
    for_transforms: dict[str, Mergeable]
    most_levels: int

    def merge(self, other: PassSummary) -> PassSummary:
        levels = {text: seen | other.levels[text] for text, seen in self.levels.items()}
        for text, seen in levels.items():
            _require_few_levels(text, len(seen), self.most_levels)
        merged = {text: summary.merge(other.for_transforms[text]) for text, summary in self.for_transforms.items()}
        return PassSummary(levels, merged, self.most_levels)


@dataclass(frozen=True)
class Draft:
    """A formula with what has been learnt so far. It holds no data, so it can be sent to another machine."""

    formula: Formula
    readings: Mapping[str, Reading]
    most_columns: int
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    constants: Mapping[str, Constants] = field(default_factory=dict)
    earlier_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of a design that is gaining rows
    all_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the rows that these are a part of

    def missing(self, batch: Batch) -> dict[str, np.ndarray]:
        return self.formula.missing(batch, response=True)

    @property
    def responses(self) -> Sequence[Node]:
        return self.formula.responses

    @property
    def responses_that_learn(self) -> Sequence[int]:
        return self.formula.responses_that_learn

    @property
    def terms(self) -> Sequence[Product]:
        return self.formula.terms

    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        return self.formula.response_gaps(batch)

    def for_responses(self, positions: Sequence[int]) -> Draft:
        return replace(self, formula=self.formula.for_responses(positions))

    def summarise(self, batch: Batch, keep: np.ndarray | None, frequencies: np.ndarray | None) -> PassSummary:
        """What one batch gives to the next pass."""
        evaluator = Evaluator(batch, self.constants, keep)
        levels = {}
        for factor in self._next_categories:
            column = categories(factor, evaluator)
            occurring = column.occurring(keep)
            _require_few_levels(factor.text, len(occurring), self.most_columns)
            levels[factor.text] = set(column.texts(occurring))
        summaries = {
            call.text: TRANSFORMS[call.value].summarise(call, evaluator, frequencies) for call in self._next_calls
        }
        return PassSummary(levels, summaries, self.most_columns)

    def after(self, summary: PassSummary, rows: int, source: Source) -> Draft | Design:
        """With what a pass over that many rows has shown."""
        levels, constants = dict(self.levels), dict(self.constants)
        for factor in self._next_categories:
            seen = summary.levels[factor.text]
            if self.all_levels:
                levels[factor.text] = [level for level in self.all_levels[factor.text] if level in seen]
                continue
            if self.earlier_levels:
                seen = seen.union(self.earlier_levels[factor.text])
            else:
                require_real_category(factor, seen, rows, self.formula, source)
            levels[factor.text] = ordered_levels(factor, seen, self.readings)
        for call in self._next_calls:
            earlier = constants.get(call.text, ())
            constants[call.text] = TRANSFORMS[call.value].learn(call, summary.for_transforms[call.text], earlier)
        return replace(self, levels=levels, constants=constants).or_design()

    @property
    def lacks_only_levels(self) -> bool:
        return not self._next_calls

    def with_levels(self, summary: PassSummary) -> Design | None:
        """The design of just the rows summarised, with the levels in any order; or None if there are no such rows."""
        if not all(summary.levels.values()):
            return None
        levels = {**self.levels, **{text: sorted(seen) for text, seen in summary.levels.items()}}
        return NamedDesign(self.formula, self.readings, levels, self.constants, self.most_columns)

    def or_design(self) -> Draft | Design:
        """The finished design, if nothing is left to learn."""
        if self._next_categories or self._next_calls:
            return self
        return design_of(NamedDesign(self.formula, self.readings, self.levels, self.constants, self.most_columns))

    @cached_property
    def _next_categories(self) -> list[Node]:
        unlearnt = (factor for factor in self.formula.factors if factor.text not in self.levels)
        return [factor for factor in unlearnt if is_category(factor, self.readings) and self._has_arguments(factor)]

    @cached_property
    def _next_calls(self) -> list[Node]:
        return [call for call in self.formula.learners if self._needs_pass(call) and self._has_arguments(call)]

    def _needs_pass(self, node: Node) -> bool:
        transform = transform_of(node)
        return transform is not None and not transform.is_learnt(node, self.constants.get(node.text, ()))

    def _has_arguments(self, node: Node) -> bool:
        """Whether everything inside the node has been learnt."""
        return not any(self._needs_pass(inner) for part in node.parts for inner in part.walk())


def first_draft(template: Template, readings: Mapping[str, Reading], most_columns: int) -> Draft | Design:
    if isinstance(template, Design):
        return template
    return _first_draft(template, tuple(readings.items()), most_columns)


@lru_cache(maxsize=64)
def _first_draft(formula: Formula, readings: tuple[tuple[str, Reading], ...], most_columns: int) -> Draft | Design:
    """Building a design takes as long as a small fit, so it is kept."""
    require_no_identifier_names(formula)
    return Draft(formula, dict(readings), most_columns).or_design()


def draft_for_more_rows(design: Design) -> Draft | Design:
    """It keeps the design's constants, and adds to its levels."""
    if not isinstance(design, NamedDesign) or not design.levels:
        return design
    return Draft(design.formula, design.readings, COLUMNS, constants=design.constants, earlier_levels=design.levels)


def draft_for_fewer_rows(design: Design) -> Draft | Design:
    """It learns its own constants, and keeps those of the design's levels that it has, with or without the baseline."""
    named = design.whole if isinstance(design, PanelDesign) else design
    if not isinstance(named, NamedDesign) or not (named.levels or named.constants):
        return design
    return Draft(named.formula, named.readings, STOCHASTIC_COLUMNS, all_levels=named.levels)


def _require_few_levels(text: str, count: int, most: int) -> None:
    require_width(count, most, f" or more, one for each level of {text}", category=text)

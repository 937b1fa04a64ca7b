"""A design whose levels and constants are still being learnt, one pass over the rows at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from ..limits import COLUMNS, WIDE_COLUMNS
from ..sources import Batch, Reading, Source
from .design import Design, require_width
from .expansion import Product
from .expressions import Evaluator
from .filling import Observed, filled_numbers, learn_means, observed_rows, with_means, with_missing_level
from .levels import categories, is_category, ordered_levels, require_no_identifier_names, require_real_category
from .named import NamedDesign
from .panel import PanelDesign, design_of
from .syntax import Node, indicator
from .terms import Formula
from .transforms import TRANSFORMS, Constants, Mergeable, transform_of

# What a model is before any row is read. The design of a matrix has nothing to learn.
Template: TypeAlias = Formula | Design


class PassSummary(NamedTuple):
    """What some rows show."""

    levels: dict[str, Counter[str]]  # by a category's text: the weight of the rows at each level
    for_transforms: dict[str, Mergeable]  # by a call's text
    for_filling: dict[str, Observed]  # by column
    most_levels: int

    def merge(self, other: PassSummary) -> PassSummary:
        levels = {text: seen + other.levels[text] for text, seen in self.levels.items()}
        for text, seen in levels.items():
            _require_few_levels(text, len(seen), self.most_levels)
        merged = {text: summary.merge(other.for_transforms[text]) for text, summary in self.for_transforms.items()}
        observed = {name: each.merge(other.for_filling[name]) for name, each in self.for_filling.items()}
        return PassSummary(levels, merged, observed, self.most_levels)


@dataclass(frozen=True)
class Draft:
    """A formula with what has been learnt so far. It holds no data, so it can be sent to another machine."""

    formula: Formula
    readings: Mapping[str, Reading]
    most_columns: int
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    constants: Mapping[str, Constants] = field(default_factory=dict)
    level_weights: Mapping[str, Sequence[float]] = field(default_factory=dict)
    earlier: NamedDesign | None = None  # the design that is gaining rows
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

    def summarise(
        self, batch: Batch, keep: np.ndarray | None, frequencies: np.ndarray | None, weights: np.ndarray | None = None
    ) -> PassSummary:
        """What one batch gives to the next pass. `weights` are of either kind."""
        if self._next_means:
            observed = {name: Observed.of(name, batch, keep, frequencies) for name in self._next_means}
            return PassSummary({}, {}, observed, self.most_columns)
        batch = with_means(batch, self._filled_numbers, self.constants)
        levels = {}
        for factor in self._next_categories:
            column = categories(factor, Evaluator(batch, self.constants, keep))
            column = with_missing_level(column) if self.formula.fills else column
            totals = column.totals(keep, weights)
            occurring = np.flatnonzero(totals)
            _require_few_levels(factor.text, len(occurring), self.most_columns)
            levels[factor.text] = Counter(dict(zip(column.texts(occurring), totals[occurring].tolist())))
        summaries = {}
        for call in self._next_calls:  # filled values would shrink a spread, and draw knots to the mean
            rows = observed_rows(batch, call.columns(), keep) if self.formula.fills else keep
            evaluator = Evaluator(batch, self.constants, rows)
            summaries[call.text] = TRANSFORMS[call.value].summarise(call, evaluator, frequencies)
        return PassSummary(levels, summaries, {}, self.most_columns)

    def after(self, summary: PassSummary, rows: int, source: Source) -> Draft | Design:
        """With what a pass over that many rows has shown."""
        if self._next_means:
            formula, means = learn_means(self.formula, summary.for_filling)
            return replace(self, formula=formula, constants={**self.constants, **means}).or_design()
        levels, level_weights, constants = dict(self.levels), dict(self.level_weights), dict(self.constants)
        for factor in self._next_categories:
            text, seen = factor.text, summary.levels[factor.text]
            if self.all_levels:
                levels[text] = [level for level in self.all_levels[text] if level in seen]
            elif self.earlier:
                levels[text] = ordered_levels(factor, {*seen, *self.earlier.levels[text]}, self.readings)
                if text not in self.earlier.level_weights:
                    continue
                seen = seen + Counter(dict(zip(self.earlier.levels[text], self.earlier.level_weights[text])))
            else:
                require_real_category(factor, seen, rows, self.formula, source)
                levels[text] = ordered_levels(factor, set(seen), self.readings)
            level_weights[text] = [seen[level] for level in levels[text]]
        for call in self._next_calls:
            earlier = constants.get(call.text, ())
            constants[call.text] = TRANSFORMS[call.value].learn(call, summary.for_transforms[call.text], earlier)
        return replace(self, levels=levels, level_weights=level_weights, constants=constants).or_design()

    @property
    def lacks_only_levels(self) -> bool:
        return not (self._next_calls or self.formula.fills)

    def with_levels(self, summary: PassSummary) -> Design | None:
        """The design of just the rows summarised, with the levels in any order; or None if there are no such rows."""
        if not all(summary.levels.values()):
            return None
        levels = {**self.levels, **{text: sorted(seen) for text, seen in summary.levels.items()}}
        return NamedDesign(self.formula, self.readings, levels, self.constants, self.most_columns)

    def or_design(self) -> Draft | Design:
        """The finished design, if nothing is left to learn."""
        if self._next_means or self._next_categories or self._next_calls:
            return self
        return design_of(
            NamedDesign(self.formula, self.readings, self.levels, self.constants, self.most_columns, self.level_weights)
        )

    @cached_property
    def _filled_numbers(self) -> list[str]:
        return filled_numbers(self.formula, self.readings)

    @cached_property
    def _next_means(self) -> list[str]:
        """All else waits for them."""
        return [name for name in self._filled_numbers if indicator(name).text not in self.constants]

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
    return Draft(design.formula, design.readings, COLUMNS, constants=design.constants, earlier=design)


def draft_for_fewer_rows(design: Design) -> Draft | Design:
    """It learns its own constants, and keeps those of the design's levels that it has, with or without the baseline."""
    named = design.whole if isinstance(design, PanelDesign) else design
    if not isinstance(named, NamedDesign) or not (named.levels or named.constants):
        return design
    return Draft(named.formula, named.readings, WIDE_COLUMNS, all_levels=named.levels)


def _require_few_levels(text: str, count: int, most: int) -> None:
    require_width(count, most, f" or more, one for each level of {text}", category=text)

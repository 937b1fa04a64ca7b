"""The design of a formula: its frozen levels and constants, and the block that they make of a batch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..block import Block
from ..errors import DataError, FitlineError
from ..limits import WIDE_COLUMNS
from ..sources import Batch, File, Reading, Request, Source, Times, open_table
from ..sources.columns import BOOLEAN, DATE, NUMBER
from ..sources.lagging import as_stored
from ..sources.timeline import NO_TIMELINE, Timeline
from .blocks import BlockMaker, BlockPlan, StoredRun
from .columns import column_groups
from .dates import MICROSECONDS_A_DAY, date_text
from .design import (
    Design,
    LevelRows,
    ResponseScale,
    SoleCategory,
    SolePredictor,
    Step,
    Term,
    require_width,
    rows_per_batch,
)
from .expressions import Evaluator, column_names, passes_faults_on
from .filling import MISSING_LEVEL, filled_numbers, with_means
from .layout import lay_out
from .levels import level_notes
from .margins import marginal_hypothesis, needing_baseline
from .syntax import Node, indicator
from .terms import Formula, term_label
from .transforms import TRANSFORMS, Constants, Logarithm, transform_of


class NamedDesign(Design):
    def __init__(
        self,
        formula: Formula,
        readings: Mapping[str, Reading],
        levels: Mapping[str, Sequence[str]],
        constants: Mapping[str, Constants],
        most_columns: int = WIDE_COLUMNS,
        level_weights: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        """`levels` and `constants` are by an expression's text, and a category's first level is its baseline.

        `level_weights` has the weight of the fitted rows at each level.
        """
        self.formula, self.readings, self.levels, self.constants = formula, readings, levels, constants
        self.level_weights, self.fills = level_weights or {}, formula.fills
        self.needed, self.averages_unseen = formula, False  # `for_prediction` changes these
        self._filled_numbers = filled_numbers(formula, readings)
        self.responses = [response.label for response in formula.responses]
        self.offsets = [
            Term(each.label, positions=range(0), factors=frozenset([each.text]), columns=frozenset(each.columns()))
            for each in formula.offsets
        ]
        self.groups = column_groups(formula, levels)
        self._require_width(most_columns)
        self.layout = lay_out(formula, self.groups, readings, levels)

        self._kinds = {readings[name].kind for name in formula.columns(response=True).values}
        numeric = not (levels or self.fills) and self._kinds <= {NUMBER, BOOLEAN}
        self.shows_faults = numeric and all(map(passes_faults_on, formula.expressions))
        entries = sum(math.prod(len(column_names(factor)) for factor in group.coding) for group in self.groups)
        computed = self.layout.inexact or levels  # such columns take memory of their own
        self.batch_rows = rows_per_batch(entries + len(self.responses), 2**20 if computed else 2**21)

    @property
    def text(self) -> str:
        return " ".join(self.formula.text.splitlines()).strip()

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = ["Intercept"] if self.formula.intercept else []
        for group in self.groups:
            names += group.coefficient_names(self.levels)
        if names.count("Intercept") > 1:
            raise DataError(
                'A column is named "Intercept", like the model\'s own. Remove it, or start the formula with 0 +.'
            )
        return tuple(names)

    @cached_property
    def terms(self) -> Sequence[Term]:
        widths = [0] * len(self.formula.terms)
        for group in self.groups:
            widths[group.term] += group.coefficient_count
        terms, start = [], int(self.formula.intercept)
        for factors, width in zip(self.formula.terms, widths):
            terms.append(
                Term(
                    label=term_label(factors),
                    positions=range(start, start + width),
                    factors=frozenset(factor.text for factor in factors),
                    columns=frozenset(name for each in factors if not each.is_indicator for name in each.columns()),
                )
            )
            start += width
        return terms

    def for_responses(self, positions: Sequence[int]) -> NamedDesign:
        formula = self.formula.for_responses(positions)
        calls = [*formula.learners, *map(indicator, self._filled_numbers)]
        constants = {call.text: self.constants[call.text] for call in calls}
        return NamedDesign(formula, self.readings, self.levels, constants, level_weights=self.level_weights)

    def request(self, *, response: bool, values: Sequence[str] = (), labels: Sequence[str] = ()) -> Request:
        own = self.needed.columns(response=response)
        return Request(
            values=list(dict.fromkeys([*own.values, *values])) if values else own.values,
            labels=list(dict.fromkeys([*own.labels, *labels])),
            known=self.readings,
            observations=response,
            incidental=[name for name in values if name not in own.values],
            not_in_days=own.values,  # the fit's own notes say what a date's coefficient is
        )

    def open(
        self,
        data: Any,
        options: File,
        *,
        response: bool,
        values: Sequence[str] = (),
        labels: Sequence[str] = (),
        passes: Callable[[Batch], np.ndarray] | None = None,
        timeline: Timeline = NO_TIMELINE,
    ) -> Source:
        request = self.request(response=response, values=values, labels=labels)._replace(
            passes=passes, timeline=timeline
        )
        stored = as_stored(request)
        return open_table(data, [*stored.values, *stored.labels], options).select(request)

    @cached_property
    def plan(self) -> BlockPlan:
        return BlockPlan.of(self)

    @cached_property
    def stored_columns(self) -> Sequence[str] | None:
        if self.plan.factors or self.layout.inexact or any(each.kind != "name" for each in self.formula.responses):
            return None
        return [*self.names[self.formula.intercept :], *self.responses]

    def stored_matrix(self, batch: Batch) -> Any:
        steps = self.plan.steps
        if len(steps) != 1 or not isinstance(run := steps[0], StoredRun) or not run.is_needed:
            return None
        names, values = next(iter(batch.in_pieces(run.names)))
        return values if len(names) == len(run.names) > 1 else None

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        return self.needed.missing(batch, response=response)

    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        return self.formula.response_gaps(batch)

    def block(
        self,
        batch: Batch,
        keep: np.ndarray | None,
        *,
        response: bool = True,
        precise: bool = False,
        checked: bool = True,
        skip_unseen: bool = False,
    ) -> Block:
        return BlockMaker(self, self.evaluator(batch, keep, precise, checked), skip_unseen).block(response)

    def for_prediction(self, unneeded: np.ndarray | None = None, *, average_unseen: bool = False) -> NamedDesign:
        design = copy(self)
        design.averages_unseen = average_unseen
        if unneeded is not None:
            is_unneeded = unneeded.tolist()
            needed = [
                index for index, term in enumerate(self.terms) if not all(map(is_unneeded.__getitem__, term.positions))
            ]
            design.needed = self.formula.with_terms(needed)
            design._filled_numbers = filled_numbers(design.needed, self.readings)
            design.plan = BlockPlan.of(design)
        if average_unseen or self.fills:  # a row may then have an entry for every level
            design.batch_rows = min(self.batch_rows, max(2**23 // max(self.layout.sparse, 1), 64))
        return design

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        """For each category, the position of each level."""
        return {text: {level: code for code, level in enumerate(levels)} for text, levels in self.levels.items()}

    def level_shares(self, category: Node) -> np.ndarray:
        """Of the fitted rows that had a level, by weight."""
        if category.text not in self.level_weights:
            raise FitlineError(
                f"This model was saved without the shares of {category.label}'s levels, so it has no average level. "
                "Fit it again."
            )
        weights = np.array(self.level_weights[category.text], float)
        if self.fills and len(weights) > 1 and MISSING_LEVEL in self.codes[category.text]:
            weights[self.codes[category.text][MISSING_LEVEL]] = 0
        return weights / weights.sum()

    def filled(self, batch: Batch, keep: np.ndarray | None) -> Counter[str]:
        gaps = batch.missing(*self.formula.inputs) if self.fills else {}
        return +Counter({name: len(rows) if keep is None else int(keep[rows].sum()) for name, rows in gaps.items()})

    def without_indicators(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if name in self._filled_numbers and name not in self.formula.indicated]

    @property
    def as_formula(self) -> NamedDesign:
        return self

    @property
    def has_constants(self) -> bool:
        return bool(self.formula.learners or self.formula.indicated)

    @property
    def span_depends_on_constants(self) -> bool:
        return self.formula.span_depends_on_constants

    def baselines(self) -> dict[str, str]:
        contrasted = (factor for group in self.groups for factor, drops in group.coding.items() if drops)
        return {factor.label: self.levels[factor.text][0] for factor in contrasted}

    def against_baselines(self, batch: Batch, keep: np.ndarray | None) -> Iterator[tuple[np.ndarray, list[int]]]:
        maker = BlockMaker(self, self.evaluator(batch, keep))
        for factor in self.formula.factors:
            if factor.text in self.levels and (positions := needing_baseline(factor, self.groups, self.formula)):
                is_baseline = maker.level_codes(factor) == 0
                yield is_baseline if keep is None else is_baseline & keep, positions

    def marginal_hypothesis(self, term: int) -> np.ndarray:
        return marginal_hypothesis(term, self.groups, len(self.layout.columns))

    def sparse_places(self, wider: Design) -> np.ndarray:
        assert isinstance(wider, NamedDesign)
        places = [np.empty(0, int)]
        for group, wider_group in zip(self.groups, wider.groups):
            if group.sparse:
                choices: list[Sequence[int]] = []
                for factor, size in zip(group.coding, group.sizes):
                    if factor.text in self.levels:
                        choices.append([wider.codes[factor.text][level] for level in self.levels[factor.text]])
                    else:
                        choices.append(range(size))
                places.append(wider_group.places(choices))
        return np.concatenate(places)

    @property
    def has_dates(self) -> bool:
        return DATE in self._kinds

    @property
    def has_categories(self) -> bool:
        return bool(self.levels)

    @cached_property
    def response_scale(self) -> ResponseScale | None:
        (response,) = self.formula.responses
        return _scale(response)

    @property
    def sole_predictor(self) -> SolePredictor | None:
        values, labels = self.formula.inputs
        if len(values) != 1 or labels or self.readings[values[0]].kind not in (NUMBER, DATE):
            return None
        if self.formula.indicated:  # some rows have no place along it
            return None
        (name,) = values
        is_date = self.readings[name].kind == DATE

        def batch_at(numbers: np.ndarray) -> Batch:
            if not is_date:
                return Batch(len(numbers), {name: numbers})
            moments = (numbers * MICROSECONDS_A_DAY).astype(np.int64).view("datetime64[us]")
            return Batch(len(numbers), {name: Times(moments)})

        def values_in(batch: Batch) -> np.ndarray:
            return batch.values[name].days() if is_date else batch.values[name]

        return SolePredictor(label=name, is_date=is_date, values=values_in, batch_at=batch_at)

    @property
    def sole_category(self) -> SoleCategory | None:
        if len(self.formula.factors) != 1 or not self.levels or self.offsets:
            return None
        (factor,) = self.formula.factors

        def codes(batch: Batch, keep: np.ndarray | None) -> np.ndarray:
            return BlockMaker(self, self.evaluator(batch, keep)).level_codes(factor)

        return SoleCategory(factor.label, self.levels[factor.text], codes)

    def level_rows(self, term: int) -> LevelRows | None:
        groups = [group for group in self.groups if group.term == term] if self.levels else []
        if len(groups) != 1 or not (group := groups[0]).sparse:
            return None
        by_factor = []
        for (factor, drops_baseline), size in zip(group.coding.items(), group.sizes):
            if factor in group.categories:
                by_factor.append(self.levels[factor.text][drops_baseline:])
            elif size > 1:
                return None
        (category, *more) = group.categories
        baseline = self.levels[category.text][0] if group.coding[category] and not more else None
        return LevelRows(baseline, labels=[":".join(reversed(levels)) for levels in product(*reversed(by_factor))])

    def terms_wider_than(self, columns: int) -> list[Term]:
        return [term for term in self.terms if len(term.positions) > columns]

    def levels_of(self, term: Term) -> Sequence[str] | None:
        text, *others = term.factors
        return None if others else self.levels.get(text)

    def scale_of(self, term: Term) -> ResponseScale | None:
        return _scale(next(factor for factor in self.formula.factors if factor.text in term.factors))

    def step_of(self, term: Term) -> Step:
        (factor,) = (factor for factor in self.formula.factors if factor.text in term.factors)
        transform = transform_of(factor)
        if isinstance(transform, Logarithm) and not transform.offset:
            return Step(f"{factor.parts[0].label} is 10% higher", math.log(1.1) / transform.ln_base)
        if factor.is_indicator:
            return Step(f"{factor.parts[0].label} is missing rather than at its mean", 1.0)
        if factor.kind == "name" and self.readings[factor.value].kind == DATE:
            return Step(f"{term.label} is one day later", 1.0)
        if factor.kind == "name" and self.readings[factor.value].unit == "%":
            return Step(f"{term.label} is one percentage point higher", 0.01)
        return super().step_of(term)

    def notes(self) -> list[str]:
        notes = [note for category, levels in self.levels.items() for note in level_notes(category, levels)]
        for call in self.formula.learners:
            reading = self.readings[call.parts[0].value] if call.parts[0].kind == "name" else Reading(NUMBER)
            in_words = date_text if reading.kind == DATE and reading.stored_as != "timedelta" else "{:.7g}".format
            notes += TRANSFORMS[call.value].notes(call, self.constants[call.text], in_words)
        return notes

    def _require_width(self, most: int) -> None:
        columns = self.formula.intercept + sum(group.coefficient_count for group in self.groups)
        if columns > most:
            widest = max(self.groups, key=lambda group: group.slot_count)
            label = term_label(self.formula.terms[widest.term])
            is_category = len(widest.categories) == len(widest.coding)
            require_width(columns, most, f", most of them from {label}", category=label if is_category else None)

    def evaluator(
        self, batch: Batch, keep: np.ndarray | None, precise: bool = False, checked: bool = True
    ) -> Evaluator:
        if self.formula.fills:
            batch = with_means(batch, self._filled_numbers, self.constants)
        return Evaluator(batch, self.constants, keep, precise=precise, checked=checked)


def _scale(node: Node) -> ResponseScale | None:
    if node.kind == "name":
        return None
    transform = transform_of(node)
    if not isinstance(transform, Logarithm):
        return ResponseScale()
    logarithm, original = transform.of_shifted(node.parts[0])
    return ResponseScale(logarithm, original.label)

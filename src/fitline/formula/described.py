"""What a formula's design can say from its terms, levels and constants, whatever its slots are."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..sources import Batch, File, Reading, Source, Times, open_table
from ..sources.columns import DATE, NUMBER
from ..sources.lagging import as_stored
from ..sources.timeline import NO_TIMELINE, Timeline
from .columns import ColumnGroup
from .dates import MICROSECONDS_A_DAY, date_text
from .design import Design, LevelRows, ResponseScale, SolePredictor, Step, Term
from .levels import level_notes
from .syntax import Node
from .terms import Formula
from .transforms import TRANSFORMS, Constants, Logarithm, transform_of


class FormulaDesign(Design):
    formula: Formula
    readings: Mapping[str, Reading]
    levels: Mapping[str, Sequence[str]]  # by a category's text. The first is its baseline
    constants: Mapping[str, Constants]  # by the text of the call that learnt them
    groups: Sequence[ColumnGroup]

    @property
    def text(self) -> str:
        return " ".join(self.formula.text.splitlines()).strip()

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

    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        return self.formula.response_gaps(batch)

    def filled(self, batch: Batch, keep: np.ndarray | None) -> Counter[str]:
        gaps = batch.missing(*self.formula.inputs) if self.fills else {}
        return +Counter({name: len(rows) if keep is None else int(keep[rows].sum()) for name, rows in gaps.items()})

    @property
    def has_constants(self) -> bool:
        return bool(self.formula.learners or self.formula.indicated)

    @property
    def span_depends_on_constants(self) -> bool:
        return self.formula.span_depends_on_constants

    def baselines(self) -> dict[str, str]:
        contrasted = (factor for group in self.groups for factor, drops in group.coding.items() if drops)
        return {factor.label: self.levels[factor.text][0] for factor in contrasted}

    @property
    def has_dates(self) -> bool:
        return any(self.readings[name].kind == DATE for name in self.formula.columns(response=True).values)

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


def _scale(node: Node) -> ResponseScale | None:
    if node.kind == "name":
        return None
    transform = transform_of(node)
    if not isinstance(transform, Logarithm):
        return ResponseScale()
    logarithm, original = transform.of_shifted(node.parts[0])
    return ResponseScale(logarithm, original.label)

"""The design of a formula: its frozen levels and constants, and the block that they make of a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..block import Block
from ..errors import DataError, FitlineError
from ..limits import WIDE_COLUMNS
from ..sources import Batch, Categories, Reading, Request
from ..sources.columns import BOOLEAN, NUMBER
from .blocks import BlockMaker, BlockPlan, StoredRun
from .columns import ColumnGroup, column_groups
from .described import FormulaDesign
from .design import (
    Design,
    SoleCategory,
    Term,
    require_width,
    rows_per_batch,
)
from .expansion import term_label
from .expressions import Evaluator, passes_faults_on
from .filling import MISSING_LEVEL, filled_numbers, with_means
from .layout import lay_out
from .margins import marginal_hypothesis, needing_baseline
from .syntax import Node, indicator
from .terms import Formula
from .transforms import Constants


class NamedDesign(FormulaDesign):
    def __init__(
        self,
        formula: Formula,
        readings: Mapping[str, Reading],
        levels: Mapping[str, Sequence[str]],
        constants: Mapping[str, Constants],
        most_columns: int = WIDE_COLUMNS,
        level_weights: Mapping[str, Sequence[float]] | None = None,
        groups: Sequence[ColumnGroup] | None = None,
    ) -> None:
        """`level_weights` has the weight of the fitted rows at each level. `groups` are given if they are known."""
        self.formula, self.readings, self.levels, self.constants = formula, readings, levels, constants
        self.level_weights, self.fills = level_weights or {}, formula.fills
        self.needed, self.averages_unseen = formula, False  # `for_prediction` changes these
        self._filled_numbers = filled_numbers(formula, readings)
        self.responses = [response.label for response in formula.responses]
        self.offsets = [
            Term(each.label, positions=range(0), factors=frozenset([each.text]), columns=frozenset(each.columns()))
            for each in formula.offsets
        ]
        self.groups = column_groups(formula, levels) if groups is None else groups
        self._require_width(most_columns)
        self.layout = lay_out(formula, self.groups, readings, levels)

        entries = sum(group.slot_count // group.cells if group.sparse else group.slot_count for group in self.groups)
        computed = self.layout.inexact or levels  # such columns take memory of their own
        self.batch_rows = rows_per_batch(entries + len(self.responses), 2**20 if computed else 2**21)

    @cached_property
    def shows_faults(self) -> bool:  # type: ignore[override]
        formula = self.formula
        if self.levels or self.fills:
            return False
        kinds = {self.readings[name].kind for name in formula.columns(response=True).values}
        return kinds <= {NUMBER, BOOLEAN} and all(map(passes_faults_on, formula.expressions))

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
            widths[group.term] += len(group.positions)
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
        calls = [*formula.learners, *map(indicator, self._filled_numbers)] if self.constants else []
        constants = {call.text: self.constants[call.text] for call in calls}
        return NamedDesign(
            formula, self.readings, self.levels, constants, level_weights=self.level_weights, groups=self.groups
        )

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

    def incomplete(self, batch: Batch, response: bool) -> np.ndarray:
        if self.stored_columns is None or not self.shows_faults:
            return super().incomplete(batch, response)
        return batch.incomplete(self.needed.columns(response=response).values)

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

    def level_codes(self, category: Node, found: Categories) -> np.ndarray:
        """Each row's position among the levels. It is -1 for a new level, and for a gap unless gaps have a level."""
        known = self.codes[category.text]
        for_gaps = known.get(MISSING_LEVEL, -1) if self.fills else -1
        return np.array([*(known.get(label, -1) for label in found.texts()), for_gaps], np.int32).take(found.codes)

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

    def without_indicators(self, columns: Iterable[str]) -> list[str]:
        return [name for name in columns if name in self._filled_numbers and name not in self.formula.indicated]

    @property
    def as_formula(self) -> NamedDesign:
        return self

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
    def sole_category(self) -> SoleCategory | None:
        if len(self.formula.factors) != 1 or not self.levels or self.offsets:
            return None
        (factor,) = self.formula.factors

        def codes(batch: Batch, keep: np.ndarray | None) -> np.ndarray:
            return BlockMaker(self, self.evaluator(batch, keep)).level_codes(factor)

        return SoleCategory(factor.label, self.levels[factor.text], codes)

    def _require_width(self, most: int) -> None:
        columns = self.formula.intercept + sum(len(group.positions) for group in self.groups)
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

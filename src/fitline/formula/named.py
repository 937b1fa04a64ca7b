"""The design of a formula: its frozen levels and constants, and the block that they make of a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from ..advice import option, suggestion
from ..block import Block, Sparse
from ..display import quote
from ..errors import DataError
from ..extended import Numbers, extend, rearranged, rounded
from ..limits import STOCHASTIC_COLUMNS
from ..sources import Batch, File, Reading, Request, Source, Times, open_table
from ..sources.columns import BOOLEAN, DATE, NUMBER
from ..sources.lagging import as_stored
from ..sources.timeline import NO_TIMELINE, Timeline
from .columns import ColumnGroup, column_groups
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
from .expressions import Evaluator, column_names, passes_faults_on, require_finite
from .layout import lay_out
from .levels import categories, level_notes
from .margins import marginal_hypothesis, needing_baseline
from .syntax import Node
from .terms import Formula
from .transforms import Constants, Logarithm, transform_of

_MICROSECONDS_A_DAY = 86_400_000_000


class NamedDesign(Design):
    def __init__(
        self,
        formula: Formula,
        readings: Mapping[str, Reading],
        levels: Mapping[str, Sequence[str]],
        constants: Mapping[str, Constants],
        most_columns: int = STOCHASTIC_COLUMNS,
    ) -> None:
        """`levels` and `constants` are by an expression's text, and a category's first level is its baseline."""
        self.formula, self.readings, self.levels, self.constants = formula, readings, levels, constants
        self.responses = [response.label for response in formula.responses]
        self.offsets = [
            Term(each.label, positions=range(0), factors=frozenset([each.text]), columns=frozenset(each.columns()))
            for each in formula.offsets
        ]
        self._groups = column_groups(formula, levels)
        self._require_width(most_columns)
        self.layout = lay_out(formula, self._groups, readings, levels)

        self._kinds = {readings[name].kind for name in formula.columns(response=True).values}
        numeric = not levels and self._kinds <= {NUMBER, BOOLEAN}
        self.shows_faults = numeric and all(map(passes_faults_on, formula.expressions))
        entries = sum(math.prod(len(column_names(factor)) for factor in group.coding) for group in self._groups)
        computed = self.layout.inexact or levels  # such columns take memory of their own
        self.batch_rows = rows_per_batch(entries + len(self.responses), 2**20 if computed else 2**21)

    @property
    def text(self) -> str:
        return " ".join(self.formula.text.splitlines()).strip()

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = ["Intercept"] if self.formula.intercept else []
        for group in self._groups:
            names += group.coefficient_names(self.levels)
        if names.count("Intercept") > 1:
            raise DataError(
                'A column is named "Intercept", like the model\'s own. Remove it, or start the formula with 0 +.'
            )
        return tuple(names)

    @cached_property
    def terms(self) -> Sequence[Term]:
        widths = [0] * len(self.formula.terms)
        for group in self._groups:
            widths[group.term] += group.coefficient_count
        terms, start = [], int(self.formula.intercept)
        for factors, width in zip(self.formula.terms, widths):
            terms.append(
                Term(
                    label=_label(factors),
                    positions=range(start, start + width),
                    factors=frozenset(factor.text for factor in factors),
                    columns=frozenset(name for factor in factors for name in factor.columns()),
                )
            )
            start += width
        return terms

    def for_responses(self, positions: Sequence[int]) -> NamedDesign:
        formula = self.formula.for_responses(positions)
        constants = {call.text: self.constants[call.text] for call in formula.learners}
        return NamedDesign(formula, self.readings, self.levels, constants)

    def request(self, *, response: bool, values: Sequence[str] = (), labels: Sequence[str] = ()) -> Request:
        own = self.formula.columns(response=response)
        return Request(
            values=list(dict.fromkeys([*own.values, *values])),
            labels=list(dict.fromkeys([*own.labels, *labels])),
            known=self.readings,
            observations=response,
            incidental=[name for name in values if name not in own.values],
            not_in_days=set(own.values) - self.formula.columns_in_days if self.has_dates else (),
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

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        return self.formula.missing(batch, response=response)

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
        evaluator = Evaluator(batch, self.constants, keep, precise=precise, checked=checked)
        factors = self.formula.factors
        codes = {each: self._level_codes(each, evaluator, skip_unseen) for each in factors if each.text in self.levels}
        numeric = {each: evaluator.columns(each) for each in factors if each not in codes}

        dense: list[Numbers] = []
        indices, values = [], []  # a column of each for every sparse entry that a row has
        for group in self._groups:
            if group.sparse:
                cell = sum(codes[each] * stride for each, stride in zip(group.coding, group.strides) if each in codes)
                for offset, column in self._products(group, numeric, evaluator):
                    indices.append(cell + (group.first + offset))
                    values.append(column)
            elif len(group.coding) == 1:
                dense += numeric[next(iter(group.coding))]
            else:
                dense += [column for _, column in self._products(group, numeric, evaluator)]
        responses, known_part = self._responses_and_offset(evaluator, response)
        return Block(
            size=batch.size,
            predictors=dense,
            responses=responses,
            offset=known_part,
            sparse=self._sparse(batch.size, indices, values, precise) if indices else None,
            keep=evaluator.keep,
            compiled=batch.compiled,
        )

    @property
    def has_constants(self) -> bool:
        return bool(self.constants)

    @property
    def span_depends_on_constants(self) -> bool:
        return self.formula.span_depends_on_constants

    def baselines(self) -> dict[str, str]:
        contrasted = (factor for group in self._groups for factor, drops in group.coding.items() if drops)
        return {factor.label: self.levels[factor.text][0] for factor in contrasted}

    def against_baselines(self, batch: Batch, keep: np.ndarray | None) -> Iterator[tuple[np.ndarray, list[int]]]:
        evaluator = Evaluator(batch, self.constants, keep)
        for factor in self.formula.factors:
            if factor.text in self.levels and (positions := needing_baseline(factor, self._groups, self.formula)):
                is_baseline = self._level_codes(factor, evaluator, skip_unseen=False) == 0
                yield is_baseline if keep is None else is_baseline & keep, positions

    def marginal_hypothesis(self, term: int) -> np.ndarray:
        return marginal_hypothesis(term, self._groups, len(self.layout.columns))

    def sparse_places(self, wider: Design) -> np.ndarray:
        assert isinstance(wider, NamedDesign)
        places = [np.empty(0, int)]
        for group, wider_group in zip(self._groups, wider._groups):
            if group.sparse:
                choices: list[Sequence[int]] = []
                for factor, size in zip(group.coding, group.sizes):
                    if factor.text in self.levels:
                        choices.append([wider._codes[factor.text][level] for level in self.levels[factor.text]])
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
        if response.kind == "name":
            return None
        transform = transform_of(response)
        if not isinstance(transform, Logarithm):
            return ResponseScale()
        logarithm, original = transform.of_shifted(response.parts[0])
        return ResponseScale(logarithm, original.label)

    @property
    def sole_predictor(self) -> SolePredictor | None:
        values, labels = self.formula.inputs
        if len(values) != 1 or labels or self.readings[values[0]].kind not in (NUMBER, DATE):
            return None
        (name,) = values
        is_date = self.readings[name].kind == DATE

        def batch_at(numbers: np.ndarray) -> Batch:
            if not is_date:
                return Batch(len(numbers), {name: numbers})
            moments = (numbers * _MICROSECONDS_A_DAY).astype(np.int64).view("datetime64[us]")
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
            return self._level_codes(factor, Evaluator(batch, self.constants, keep), skip_unseen=False)

        return SoleCategory(factor.label, self.levels[factor.text], codes)

    def level_rows(self, term: int) -> LevelRows | None:
        groups = [group for group in self._groups if group.term == term] if self.levels else []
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

    def step_of(self, term: Term) -> Step:
        (factor,) = (factor for factor in self.formula.factors if factor.text in term.factors)
        transform = transform_of(factor)
        if isinstance(transform, Logarithm) and not transform.offset:
            return Step(f"{factor.parts[0].label} is 10% higher", math.log(1.1) / transform.ln_base)
        if factor.kind == "name" and self.readings[factor.value].kind == DATE:
            return Step(f"{term.label} is one day later", 1.0)
        if factor.kind == "name" and self.readings[factor.value].unit == "%":
            return Step(f"{term.label} is one percentage point higher", 0.01)
        return super().step_of(term)

    def notes(self) -> list[str]:
        return [note for category, levels in self.levels.items() for note in level_notes(category, levels)]

    def _require_width(self, most: int) -> None:
        columns = self.formula.intercept + sum(group.coefficient_count for group in self._groups)
        if columns > most:
            widest = max(self._groups, key=lambda group: group.slot_count)
            label = _label(self.formula.terms[widest.term])
            is_category = len(widest.categories) == len(widest.coding)
            require_width(columns, most, f", most of them from {label}", category=label if is_category else None)

    def _responses_and_offset(self, evaluator: Evaluator, response: bool) -> tuple[list[Numbers], np.ndarray | None]:
        """The responses, if they are wanted, less the sum of the offsets; and that sum."""
        responses = self.formula.responses if response else ()
        if not self.offsets:
            return [evaluator.columns(each)[0] for each in responses], None
        with np.errstate(all="ignore"):
            parts = [evaluator.finite(each, evaluator.numbers(each)) for each in self.formula.offsets]
            offset = sum(parts[1:], extend(parts[0]) if evaluator.precise else parts[0])
            rests = [evaluator.finite(each, evaluator.numbers(each)) - offset for each in responses]
        return rests if evaluator.precise else list(map(rounded, rests)), rounded(offset)

    def _products(
        self, group: ColumnGroup, numeric: dict[Node, list[Numbers]], evaluator: Evaluator
    ) -> Iterator[tuple[int, Numbers]]:
        """Each product of the group's numeric factors, with its offset in the group. With no such factors it is 1."""
        choices = [
            [(index * stride, column) for index, column in enumerate(numeric[factor])]
            for factor, stride in zip(group.coding, group.strides)
            if factor in numeric
        ]
        for chosen in product(*reversed(choices)):
            offset, columns = sum(offset for offset, _ in chosen), [column for _, column in chosen]
            if len(columns) < 2:
                yield offset, columns[0] if columns else 1.0
                continue
            widen = extend if evaluator.precise else partial(np.asarray, dtype=float)
            result = widen(columns[0])
            with np.errstate(all="ignore"):
                for column in columns[1:]:
                    result = result * widen(column)
            if evaluator.checked:
                require_finite(rounded(result), evaluator.keep, _label(self.formula.terms[group.term]), evaluator.batch)
            yield offset, result

    def _sparse(self, size: int, indices: list[Any], values: list[Numbers], precise: bool) -> Sparse:
        def row_by_row(*columns: np.ndarray, dtype: type = float) -> np.ndarray:
            rows: np.ndarray = np.empty((size, len(columns)), dtype)
            for place, column in enumerate(columns):
                rows[:, place] = column
            return rows.ravel()

        if precise:
            values = [column if isinstance(column, float) else extend(column) for column in values]
        return Sparse(
            starts=np.arange(0, (size + 1) * len(indices), len(indices)),
            indices=row_by_row(*indices, dtype=np.int32),
            values=rearranged(row_by_row, *values),
            width=self.layout.sparse,
        )

    def _level_codes(self, factor: Node, evaluator: Evaluator, skip_unseen: bool) -> np.ndarray:
        """Each row's position among the levels. A row with no level, or a new one, gets 0 and is not kept."""
        found, known = categories(factor, evaluator), self._codes[factor.text]
        labels = found.texts()
        lookup = np.array([*(known.get(label, -1) for label in labels), 0], np.int32)
        codes = lookup.take(found.codes)
        if lookup.min() >= 0:
            return codes
        unseen = codes < 0 if evaluator.keep is None else (codes < 0) & evaluator.keep
        if unseen.any():
            if not skip_unseen:
                row = np.argmax(unseen)
                level = labels[found.codes[row]]
                raise DataError(
                    f"{factor.label} has the level {quote(level)} at {evaluator.batch.places([row])[0]}, which the "
                    f"model has not seen. {suggestion(level, self.levels[factor.text])} To leave such rows without a "
                    f"prediction, pass {option('unseen', 'missing')}."
                )
            evaluator.keep = ~unseen if evaluator.keep is None else evaluator.keep & ~unseen
        return np.maximum(codes, 0, out=codes)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {text: {level: code for code, level in enumerate(levels)} for text, levels in self.levels.items()}


def _label(factors: Sequence[Node]) -> str:
    return ":".join(factor.label for factor in factors)

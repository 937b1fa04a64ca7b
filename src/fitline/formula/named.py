"""The design of a formula: its frozen levels and constants, and the block that they make of a batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..block import Block, Layout, Sparse
from ..display import quote, suggestion
from ..errors import DataError
from ..extended import Numbers, extend, rearranged, rounded
from ..limits import STOCHASTIC_COLUMNS
from ..sources import Batch, Categories, Reading
from ..sources.columns import BOOLEAN, DATE, NUMBER, TEXT
from ..sources.converting import boolean_categories
from .coding import Coding, code_terms
from .design import Design, Term, require_width, rows_per_batch
from .functions import (
    Evaluator,
    Spread,
    degree,
    is_arithmetic,
    is_comparison,
    is_exact,
    passes_faults_on,
    require_finite,
)
from .syntax import Node
from .terms import Formula


def is_category(factor: Node, readings: Mapping[str, Reading]) -> bool:
    if factor.kind == "name":
        return readings[factor.value].kind in (TEXT, BOOLEAN)
    return factor.is_call("C") or is_comparison(factor)


def categories(factor: Node, evaluator: Evaluator) -> Categories:
    inner = factor.parts[0] if factor.is_call("C") else factor
    if inner.kind == "name":
        column = (evaluator.batch.labels if factor.is_call("C") else evaluator.batch.values)[inner.value]
        return column if isinstance(column, Categories) else boolean_categories(column)
    values = rounded(evaluator.columns(inner)[0])
    return boolean_categories(values) if is_comparison(inner) else Categories.of(values)


def missing_inputs(formula: Formula, batch: Batch, response: bool) -> dict[str, np.ndarray]:
    values, labels = formula.inputs
    return batch.missing((formula.response_columns(formula.text) if response else []) + values, labels)


class _Group(NamedTuple):
    """Columns that are all the products of some factors' columns. The first factor varies fastest."""

    term: int
    coding: Coding
    sizes: list[int]
    sparse: bool
    first: int  # among the dense columns, or among the sparse ones

    @property
    def strides(self) -> list[int]:
        return [math.prod(self.sizes[:index]) for index in range(len(self.sizes))]


class NamedDesign(Design):
    def __init__(
        self,
        formula: Formula,
        readings: Mapping[str, Reading],
        levels: Mapping[str, Sequence[str]],
        constants: Mapping[str, Sequence[Spread]],
        most_columns: int = STOCHASTIC_COLUMNS,
    ) -> None:
        """`levels` and `constants` are by an expression's text, and a category's first level is its baseline."""
        self.formula, self.readings, self.levels, self.constants = formula, readings, levels, constants
        self.response = formula.response.label
        self._groups: list[_Group] = []
        counts, columns, entries = [0, 0], int(formula.intercept), 0
        for term, codings in enumerate(code_terms(formula.terms, formula.intercept, lambda node: node.text in levels)):
            for coding in codings:
                sizes = [len(levels[node.text]) if node.text in levels else degree(node) for node in coding]
                sparse = any(node.text in levels for node in coding)
                self._groups.append(_Group(term, coding, sizes, sparse, counts[sparse]))
                counts[sparse] += math.prod(sizes)
                columns += math.prod(size - reduced for size, reduced in zip(sizes, coding.values()))
                entries += math.prod(degree(node) for node in coding)
        if columns > most_columns:
            widest = max(self._groups, key=lambda group: math.prod(group.sizes))
            require_width(columns, most_columns, f", most of them from {self._label(widest.term)}")
        slots = [np.zeros(int(formula.intercept), int), *(self._slots(group, counts[0]) for group in self._groups)]
        dense = [group for group in self._groups if not group.sparse]
        inexact = [1 + g.first + i for g in dense if not self._is_exact(*g.coding) for i in range(math.prod(g.sizes))]
        inexact += [] if self._is_exact(formula.response) else [counts[0] + 1]
        self.layout = Layout(
            counts[0] + 2, counts[1], np.concatenate(slots), (counts[0] + 1,), tuple(inexact), self._families(dense)
        )
        numeric = not levels and all(reading.kind in (NUMBER, BOOLEAN) for reading in readings.values())
        self.shows_faults = numeric and all(map(passes_faults_on, (formula.response, *formula.factors)))
        self.batch_rows = rows_per_batch(entries + 1, 2**20 if inexact or levels else 2**21)

    @property
    def text(self) -> str:
        return " ".join(self.formula.text.splitlines()).strip()

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = ["Intercept"] if self.formula.intercept else []
        for group in self._groups:
            choices = [self._column_names(factor, reduced) for factor, reduced in group.coding.items()]
            names += [":".join(reversed(parts)) for parts in product(*reversed(choices))]
        if names.count("Intercept") > 1:
            raise DataError(
                'A column is named "Intercept", like the model\'s own. Remove it, or start the formula with 0 +.'
            )
        return tuple(names)

    @cached_property
    def terms(self) -> Sequence[Term]:
        widths = [0] * len(self.formula.terms)
        for group in self._groups:
            widths[group.term] += len(self._slots(group, 0))
        stops = np.cumsum(widths) + self.formula.intercept
        return [
            Term(
                self._label(index),
                range(stop - width, stop),
                frozenset(factor.text for factor in term),
                frozenset(name for factor in term for name in factor.columns()),
            )
            for index, (term, width, stop) in enumerate(zip(self.formula.terms, widths, stops))
        ]

    def baselines(self) -> dict[str, str]:
        reduced = (factor for group in self._groups for factor, is_reduced in group.coding.items() if is_reduced)
        return {factor.label: self.levels[factor.text][0] for factor in reduced}

    def sparse_places(self, wider: NamedDesign) -> np.ndarray:
        """Where each sparse column stands in a design of the same formula with more levels."""
        places = [np.empty(0, int)]
        for group, other in zip(self._groups, wider._groups):
            if group.sparse:
                choices = [
                    [wider._codes[node.text][level] for level in self.levels[node.text]]
                    if node.text in self.levels
                    else range(size)
                    for node, size in zip(group.coding, group.sizes)
                ]
                places.append(other.first + _positions(choices, other.strides))
        return np.concatenate(places)

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        return missing_inputs(self.formula, batch, response)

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
        evaluator = Evaluator(batch, self.constants, keep, precise, checked)
        codes = {
            node: self._level_codes(node, evaluator, skip_unseen)
            for node in self.formula.factors
            if node.text in self.levels
        }
        numeric = {node: evaluator.columns(node) for node in self.formula.factors if node not in codes}
        dense, indices, values = [], [], []
        for group in self._groups:
            if not group.sparse and len(group.coding) == 1:
                dense += numeric[next(iter(group.coding))]
                continue
            cell = sum(codes[node] * stride for node, stride in zip(group.coding, group.strides) if node in codes)
            for offset, column in self._products(group, numeric, evaluator):
                if group.sparse:
                    indices.append(cell + (group.first + offset))
                    values.append(column)
                else:
                    dense.append(column)
        observed = evaluator.columns(self.formula.response) if response else []
        sparse = self._sparse(batch.size, indices, values, precise) if indices else None
        return Block(
            size=batch.size,
            predictors=dense,
            responses=observed,
            sparse=sparse,
            keep=evaluator.keep,
            compiled=batch.compiled,
        )

    def _products(
        self, group: _Group, numeric: dict[Node, list[Numbers]], evaluator: Evaluator
    ) -> Iterator[tuple[int, Numbers]]:
        """Each product of the group's numeric factors, with its offset in the group. It is None if there are none."""
        choices = [
            [(index * stride, column) for index, column in enumerate(numeric[node])]
            for node, stride in zip(group.coding, group.strides)
            if node in numeric
        ]
        for chosen in product(*reversed(choices)):
            offset, columns = sum(offset for offset, _ in chosen), [column for _, column in chosen]
            if len(columns) > 1:
                first = extend(columns[0]) if evaluator.precise else columns[0].astype(float, copy=False)
                with np.errstate(all="ignore"):
                    columns = [reduce(lambda a, b: a * (extend(b) if evaluator.precise else b), columns[1:], first)]
                if evaluator.checked:
                    require_finite(rounded(columns[0]), evaluator.keep, self._label(group.term), evaluator.batch)
            yield offset, columns[0] if columns else None

    def _sparse(self, size: int, indices: list[Any], values: list[Numbers], precise: bool) -> Sparse:
        def interleave(*columns: Any, dtype: Any = float) -> np.ndarray:
            rows = np.empty((size, len(columns)), dtype)
            for place, column in enumerate(columns):
                rows[:, place] = column
            return rows.ravel()

        values = [1.0 if column is None else extend(column) if precise else column for column in values]
        starts = np.arange(0, (size + 1) * len(indices), len(indices))
        return Sparse(starts, interleave(*indices, dtype=np.int32), rearranged(interleave, *values), self.layout.sparse)

    def _level_codes(self, factor: Node, evaluator: Evaluator, skip_unseen: bool) -> np.ndarray:
        found, known = categories(factor, evaluator), self._codes[factor.text]
        texts = found.texts()
        lookup = np.array([*(known.get(text, -1) for text in texts), 0], np.int32)
        codes = lookup.take(found.codes)
        if lookup.min() < 0:
            unseen = codes < 0 if evaluator.keep is None else (codes < 0) & evaluator.keep
            if unseen.any() and not skip_unseen:
                row = np.argmax(unseen)
                level = texts[found.codes[row]]
                raise DataError(
                    f"{factor.label} has the level {quote(level)} at {evaluator.batch.places([row])[0]}, "
                    "which the model "
                    f"has not seen. {suggestion(level, self.levels[factor.text])} To leave such rows without a "
                    'prediction, pass --unseen missing (unseen="missing" in Python).'
                )
            if unseen.any():
                evaluator.keep = ~unseen if evaluator.keep is None else evaluator.keep & ~unseen
            np.maximum(codes, 0, out=codes)
        return codes

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {text: {level: code for code, level in enumerate(levels)} for text, levels in self.levels.items()}

    def _slots(self, group: _Group, dense: int) -> np.ndarray:
        first = group.first + (dense + 2 if group.sparse else 1)
        if group.sizes == [1] and not group.sparse:
            return np.array([first])
        return first + _positions(
            [range(reduced, size) for size, reduced in zip(group.sizes, group.coding.values())], group.strides
        )

    def _column_names(self, factor: Node, reduced: bool) -> list[str]:
        if factor.text in self.levels:
            return [f"{factor.label}[{'T.' * reduced}{level}]" for level in self.levels[factor.text][reduced:]]
        return [f"{factor.label}[{i + 1}]" for i in range(degree(factor))] if factor.is_call("poly") else [factor.label]

    def _families(self, dense: list[_Group]) -> tuple[tuple[int, ...], ...]:
        families: dict[str, list[int]] = {}
        for group in dense:
            factor, *others = group.coding
            if not others and is_arithmetic(factor) and len(columns := factor.columns()) == 1:
                families.setdefault(columns[0], []).extend(range(group.first + 1, group.first + 1 + group.sizes[0]))
        return tuple(tuple(slots) for slots in families.values() if len(slots) > 1)

    def _label(self, term: int) -> str:
        return ":".join(factor.label for factor in self.formula.terms[term])

    def _is_exact(self, factor: Node, *others: Node) -> bool:
        return (
            not others and is_exact(factor) and not (factor.kind == "name" and self.readings[factor.value].kind == DATE)
        )


def _positions(choices: Sequence[Sequence[int]], strides: Sequence[int]) -> np.ndarray:
    positions = np.zeros(1, int)
    for choice, stride in zip(choices, strides):
        positions = np.add.outer(np.array(choice, int) * stride, positions).ravel()
    return positions

"""The mean row of a design, or of its derivative, when some columns of the data are set to chosen values.

Each term is a product of factors. A factor of the set columns alone is the same on every row, and so comes out of the
mean. What is left, the term's *row part*, is summed once, however many settings there are. Only a factor that mixes set
columns with others, as I(x * z) does, has to be summed again for each setting.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from ..advice import suggestion
from ..display import quote
from ..errors import DataError
from ..extended import Extended, Numbers, extend, rearranged, rounded
from ..moments.by_code import SumsByCode
from ..sources import Batch
from .derivatives import Differentiator, varies_smoothly
from .expressions import Evaluator, column_names
from .filling import MISSING_LEVEL
from .levels import categories, label_column
from .named import NamedDesign
from .syntax import Node


class Product(NamedTuple):
    """Of some factors, the first varying fastest. One of them may stand for its derivative."""

    factors: tuple[Node, ...]
    differentiated: Node | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns()))


class _Summand(NamedTuple):
    """What some coefficients' columns are. A derivative has one for each factor that varies."""

    whole: Product
    row_part: Product
    choices: tuple[np.ndarray, ...]  # for each factor, its level or column in each of those coefficients
    positions: range | None  # of the coefficients; None for an offset


class MeanRows:
    """It holds no rows of data, so it can be sent to where they are.

    Args:
        settings: a row for each setting, with the columns that are set.
        slope_in: the columns to differentiate by, if any.
        balanced: the categories whose levels are to weigh equally, whatever their columns hold.
        precise: whether the design's conditioning calls for extended precision.
    """

    def __init__(
        self,
        design: NamedDesign,
        settings: Batch,
        *,
        slope_in: Set[str] = frozenset(),
        balanced: Set[Node] = frozenset(),
        precise: bool = False,
    ) -> None:
        self._design, self._settings, self._slope_in = design, settings, slope_in
        self._balanced, self._precise = balanced, precise
        self._set_columns = settings.values.keys() | settings.labels.keys()
        self._summands = list(self._all_summands())
        self.row_parts = list(dict.fromkeys(summand.row_part for summand in self._summands))
        self._at_settings = self._values_at_settings()

    def sums(self, parts: Sequence[Product], rows: Rows) -> list[Extended]:
        """For each row part, its columns' sums: (settings or 1, cells, columns)."""
        unchanged = _Summing(self._design, rows, self._slope_in, self._precise)
        by_setting = {part: [] if self._set_columns & set(part.columns) else [unchanged.of(part)] for part in parts}
        mixed = [part for part in parts if not by_setting[part]]
        for setting in range(self._settings.size if mixed else 0):
            changed = rows._replace(batch=self._with_setting(rows.batch, setting))
            summing = _Summing(self._design, changed, self._slope_in, self._precise)
            for part in mixed:
                by_setting[part].append(summing.of(part))
        return [rearranged(lambda *each: np.stack(each), *by_setting[part]) for part in parts]

    def assembled(self, means: Sequence[Extended], cells: int) -> tuple[Extended, Extended]:
        """From the means of `row_parts`: the mean rows, (settings, cells, coefficients); and the mean offsets."""
        of_part, shape = dict(zip(self.row_parts, means)), (self._settings.size, cells)
        rows, offsets = extend(np.zeros((*shape, len(self._design.names)))), extend(np.zeros(shape))
        if self._design.formula.intercept and not self._slope_in:
            rows[:, :, 0] = 1.0
        for whole, row_part, choices, positions in self._summands:
            place, stride, constants = np.zeros(len(choices[0]), int), 1, []
            for factor, chosen in zip(whole.factors, choices):
                if factor in row_part.factors:
                    place, stride = place + stride * chosen, stride * _size(self._design, factor)
                else:
                    constants.append(self._at_settings[factor, factor == whole.differentiated][:, None, chosen])
            values = reduce(mul, constants, of_part[row_part][:, :, place])
            if positions is None:
                offsets = offsets + values[:, :, 0]
            else:
                span = slice(positions.start, positions.stop)
                rows[:, :, span] = rows[:, :, span] + values
        return rows, offsets

    def _all_summands(self) -> Iterator[_Summand]:
        products: list[tuple[tuple[Node, ...], tuple[np.ndarray, ...], range | None]] = []
        for group in self._design.groups:
            choices = np.unravel_index(group.coefficient_places() - group.first, group.sizes, order="F")
            products.append((tuple(group.coding), choices, group.positions))
        products += [((offset,), (np.zeros(1, int),), None) for offset in self._design.formula.offsets]
        for factors, choices, positions in products:
            by_row = tuple(factor for factor in factors if not self._is_set(factor))
            varying = [each for each in factors if varies_smoothly(each, self._slope_in)] if self._slope_in else [None]
            for differentiated in varying:
                row_part = Product(by_row, differentiated if differentiated in by_row else None)
                yield _Summand(Product(factors, differentiated), row_part, choices, positions)

    def _is_set(self, factor: Node) -> bool:
        return factor.text in self._settings.labels or self._set_columns >= set(factor.columns())

    def _values_at_settings(self) -> dict[tuple[Node, bool], Extended]:
        """For each factor of the set columns alone, or its derivative: (settings, its levels or columns)."""
        design, count, found = self._design, self._settings.size, {}
        evaluator = design.evaluator(self._settings, None, precise=True)
        for whole, row_part, _, _ in self._summands:
            for factor in whole.factors:
                key, size = (factor, factor == whole.differentiated), _size(design, factor)
                if factor in row_part.factors or key in found:
                    continue
                if factor in self._balanced:
                    found[key] = extend(np.ones((count, size))) / size
                elif factor.text in design.levels:
                    found[key] = extend(_level_codes(design, factor, evaluator)[:, None] == np.arange(size))
                else:
                    found[key] = extend(np.zeros((count, size)))
                    for index, values in enumerate(_numbers(factor, evaluator, self._slope_in if key[1] else None)):
                        found[key][:, index] = values
        return found

    def _with_setting(self, batch: Batch, setting: int) -> Batch:
        same = self._settings.take(np.full(batch.size, setting))
        nulls = {name: marks for name, marks in batch.nulls.items() if name not in self._set_columns}

        def locate(rows: Sequence[int]) -> list[str]:
            return [f"{place}, with {self._settings.places([setting])[0]}" for place in batch.locate(rows)]

        values, labels = batch.values | same.values, batch.labels | same.labels
        return replace(batch, values=values, labels=labels, nulls=nulls, locate=locate)


class Rows(NamedTuple):
    """Some rows to average over, within cells."""

    batch: Batch
    keep: np.ndarray | None = None
    frequencies: np.ndarray | None = None
    cells: np.ndarray | None = None  # each row's, if there are several
    cell_count: int = 1

    def by_code(self, within_cell: np.ndarray | None = None, count: int = 1) -> SumsByCode:
        """For sums by cell, and within that by one of `count` codes."""
        codes = within_cell
        if self.cells is not None:
            codes = self.cells if codes is None else self.cells * count + codes
        if self.keep is not None:
            codes = np.where(self.keep, 0 if codes is None else codes, self.cell_count * count)
        return SumsByCode(self.batch.size, codes, self.cell_count * count, self.frequencies)


class _Summing:
    """Products on one batch. What they share is computed once."""

    def __init__(self, design: NamedDesign, rows: Rows, slope_in: Set[str], precise: bool) -> None:
        self._design, self._rows, self._slope_in = design, rows, slope_in
        self._evaluator = design.evaluator(rows.batch, rows.keep, precise=precise)
        self._by_categories: dict[tuple[Node, ...], SumsByCode] = {}
        self._numbers: dict[tuple[Node, bool], list[Numbers]] = {}

    def of(self, part: Product) -> Extended:
        """(cells, columns)"""
        design, cells = self._design, self._rows.cell_count
        sizes = {factor: _size(design, factor) for factor in part.factors}
        coded = tuple(factor for factor in part.factors if factor.text in design.levels)
        numeric = [factor for factor in part.factors if factor not in coded]
        by_code, sums = self._by_code(coded), []
        for columns in product(*(self._columns(factor, factor == part.differentiated) for factor in numeric)):
            sums.append(by_code.of(self._product(columns)))

        def in_order(*each: np.ndarray) -> np.ndarray:
            axes = [*numeric, None, *coded]  # None is the cells
            table = np.reshape(each, [cells if axis is None else sizes[axis] for axis in axes])
            return table.transpose([axes.index(axis) for axis in (None, *reversed(part.factors))]).reshape(cells, -1)

        return rearranged(in_order, *sums)

    def _by_code(self, coded: tuple[Node, ...]) -> SumsByCode:
        if coded not in self._by_categories:
            codes, sizes = None, [_size(self._design, factor) for factor in coded]
            for factor, size in zip(coded, sizes):
                own = _level_codes(self._design, factor, self._evaluator)
                codes = own if codes is None else codes * size + own
            self._by_categories[coded] = self._rows.by_code(codes, math.prod(sizes))
        return self._by_categories[coded]

    def _columns(self, factor: Node, differentiated: bool) -> list[Numbers]:
        if (factor, differentiated) not in self._numbers:
            slope_in = self._slope_in if differentiated else None
            self._numbers[factor, differentiated] = _numbers(factor, self._evaluator, slope_in)
        return self._numbers[factor, differentiated]

    def _product(self, columns: Sequence[Numbers]) -> Numbers:
        if self._evaluator.precise:
            columns = list(map(extend, columns))
        elif len(columns) > 1:
            columns = [np.asarray(rounded(each), float) for each in columns]
        with np.errstate(all="ignore"):  # a row that is not kept may hold anything
            return reduce(mul, columns) if columns else 1.0


def _size(design: NamedDesign, factor: Node) -> int:
    return len(design.levels[factor.text] if factor.text in design.levels else column_names(factor))


def _numbers(factor: Node, evaluator: Evaluator, slope_in: Set[str] | None) -> list[Numbers]:
    columns = evaluator.columns(factor)  # even for its derivative, which a value out of range may have
    return Differentiator(evaluator, slope_in).of_factor(factor) if slope_in else columns


def _level_codes(design: NamedDesign, factor: Node, evaluator: Evaluator) -> np.ndarray:
    """A row that is not kept may have any code."""
    is_set_apart = factor.kind != "name" and factor.text in evaluator.batch.labels
    found = evaluator.batch.labels[factor.text] if is_set_apart else categories(factor, evaluator)
    codes = design.level_codes(factor, found).astype(int)
    unknown = codes < 0 if evaluator.keep is None else (codes < 0) & evaluator.keep
    if unknown.any():
        row = int(np.argmax(unknown))
        level, place = [*found.texts(), MISSING_LEVEL][found.codes[row]], evaluator.batch.places([row])[0]
        if found.codes[row] < 0 and label_column(factor):
            raise DataError(f"{factor.label} has a gap at {place}, and had none in the fit. Leave such rows out.")
        has = "no level" if found.codes[row] < 0 else f"the level {quote(level)}, which the model has not seen,"
        raise DataError(f"{factor.label} has {has} at {place}. {suggestion(level, design.levels[factor.text])}")
    return codes

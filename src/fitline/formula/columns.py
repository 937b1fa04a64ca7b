"""Where a formula's columns stand among the slots, and what they are called."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from .coding import Coding, code_terms
from .expressions import column_names
from .syntax import Node
from .terms import Formula

_ONE: tuple[int, ...] = (1,)
_NONE: frozenset[Node] = frozenset()


class ColumnGroup(NamedTuple):
    """All the products of some factors' columns. The first factor varies fastest.

    A group that has a category is sparse, and has a slot for every level. A baseline's slot has no coefficient.
    """

    term: int  # its position in the formula
    coding: Coding
    sizes: tuple[int, ...]  # each factor's levels or columns
    categories: frozenset[Node]  # those of its factors that are
    first: int  # where it starts among the dense predictors, or among the sparse ones
    positions: range  # of its coefficients
    slot_count: int
    column: str | None = None  # the column of numbers or dates that it is, if it is nothing more

    @property
    def sparse(self) -> bool:
        return bool(self.categories)

    @property
    def cells(self) -> int:
        """The combinations of its categories' levels."""
        return math.prod(size for factor, size in zip(self.coding, self.sizes) if factor in self.categories)

    def positions_of_level(self, factor: Node, level: int) -> list[int]:
        """Of the coefficients that belong to one level of one of its categories."""
        index = list(self.coding).index(factor)
        levels = (self.coefficient_places() - self.first) // self.strides[index] % self.sizes[index]
        return (self.positions.start + np.flatnonzero(levels == level)).tolist()

    @property
    def strides(self) -> list[int]:
        """For each factor, how many slots apart its levels or columns are."""
        return [math.prod(self.sizes[:index]) for index in range(len(self.sizes))]

    def places(self, choices: Sequence[Sequence[int]]) -> np.ndarray:
        """Counting as `first` does, the place of each combination of the chosen levels or columns of each factor."""
        places = np.array([self.first])
        for chosen, stride in zip(choices, self.strides):
            places = np.add.outer(np.array(chosen, int) * stride, places).ravel()
        return places

    def coefficient_places(self) -> np.ndarray:
        """Counting as `first` does."""
        return self.places([range(drops, size) for size, drops in zip(self.sizes, self.coding.values())])

    def coefficient_names(self, levels: Mapping[str, Sequence[str]]) -> list[str]:
        if name := self.column:
            return [name]
        by_factor = []
        for factor, drops_baseline in self.coding.items():
            if factor.text not in levels:
                by_factor.append(column_names(factor))
            elif drops_baseline:
                by_factor.append([f"{factor.label}[T.{level}]" for level in levels[factor.text][1:]])
            else:
                by_factor.append([f"{factor.label}[{level}]" for level in levels[factor.text]])
        return [":".join(reversed(parts)) for parts in product(*reversed(by_factor))]


def column_groups(formula: Formula, levels: Mapping[str, Sequence[str]]) -> list[ColumnGroup]:
    """In the order of the coefficients."""
    groups, position = [], int(formula.intercept)
    filled = {False: 0, True: 0}  # dense and sparse slots
    coded = code_terms(formula.terms, formula.intercept, lambda factor: factor.text in levels)
    for term, (factors, codings) in enumerate(zip(formula.terms, coded)):
        is_column = len(factors) == 1 and factors[0].kind == "name" and factors[0].text not in levels
        for coding in codings:
            if is_column:  # as thousands of terms may be
                sizes, categories, slot_count, width, column = _ONE, _NONE, 1, 1, factors[0].value
            else:
                sizes = tuple(len(levels[each.text] if each.text in levels else column_names(each)) for each in coding)
                categories, column = frozenset(each for each in coding if each.text in levels), None
                slot_count = math.prod(sizes)
                width = math.prod(map(operator.sub, sizes, coding.values()))  # less the baselines
            sparse, positions = bool(categories), range(position, position + width)
            groups.append(ColumnGroup(term, coding, sizes, categories, filled[sparse], positions, slot_count, column))
            filled[sparse], position = filled[sparse] + slot_count, positions.stop
    return groups

"""Where a formula's columns stand among the slots, and what they are called."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from .coding import Coding, code_terms
from .expressions import column_names
from .syntax import Node
from .terms import Formula


class ColumnGroup(NamedTuple):
    """All the products of some factors' columns. The first factor varies fastest.

    A group that has a category is sparse, and has a slot for every level. A baseline's slot has no coefficient.
    """

    term: int  # its position in the formula
    coding: Coding
    sizes: list[int]  # each factor's levels or columns
    categories: frozenset[Node]  # those of its factors that are
    first: int  # where it starts among the dense predictors, or among the sparse ones
    first_position: int  # and among the coefficients

    @property
    def sparse(self) -> bool:
        return bool(self.categories)

    @property
    def slot_count(self) -> int:
        return math.prod(self.sizes)

    @property
    def cells(self) -> int:
        """The combinations of its categories' levels."""
        return math.prod(size for factor, size in zip(self.coding, self.sizes) if factor in self.categories)

    @property
    def coefficient_count(self) -> int:
        return math.prod(map(len, self._with_coefficients()))

    @property
    def positions(self) -> range:
        """Of its coefficients."""
        return range(self.first_position, self.first_position + self.coefficient_count)

    def positions_of_level(self, factor: Node, level: int) -> list[int]:
        """Of the coefficients that belong to one level of one of its categories."""
        index = list(self.coding).index(factor)
        levels = (self.coefficient_places() - self.first) // self.strides[index] % self.sizes[index]
        return (self.first_position + np.flatnonzero(levels == level)).tolist()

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
        if self.sizes == [1] and not self.sparse:  # a formula may have thousands of these
            return np.array([self.first])
        return self.places(self._with_coefficients())

    def coefficient_names(self, levels: Mapping[str, Sequence[str]]) -> list[str]:
        by_factor = []
        for factor, drops_baseline in self.coding.items():
            if factor.text not in levels:
                by_factor.append(column_names(factor))
            elif drops_baseline:
                by_factor.append([f"{factor.label}[T.{level}]" for level in levels[factor.text][1:]])
            else:
                by_factor.append([f"{factor.label}[{level}]" for level in levels[factor.text]])
        return [":".join(reversed(parts)) for parts in product(*reversed(by_factor))]

    def _with_coefficients(self) -> list[range]:
        """Each factor's levels or columns, less any baseline."""
        return [range(int(drops), size) for size, drops in zip(self.sizes, self.coding.values())]


def column_groups(formula: Formula, levels: Mapping[str, Sequence[str]]) -> list[ColumnGroup]:
    """In the order of the coefficients."""
    groups, position = [], int(formula.intercept)
    filled = {False: 0, True: 0}  # dense and sparse slots
    for term, codings in enumerate(code_terms(formula.terms, formula.intercept, lambda factor: factor.text in levels)):
        for coding in codings:
            sizes = [len(levels[factor.text] if factor.text in levels else column_names(factor)) for factor in coding]
            categories = frozenset(factor for factor in coding if factor.text in levels)
            sparse = bool(categories)
            groups.append(
                ColumnGroup(
                    term=term,
                    coding=coding,
                    sizes=sizes,
                    categories=categories,
                    first=filled[sparse],
                    first_position=position,
                )
            )
            filled[sparse] += groups[-1].slot_count
            position += groups[-1].coefficient_count
    return groups

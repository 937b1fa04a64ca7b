"""How the coefficients of an interaction bear on those of its margins, the terms that it contains."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from .coding import Coding
from .columns import ColumnGroup
from .syntax import Node
from .terms import Formula
from .transforms import transform_of


def marginal_hypothesis(term: int, groups: Sequence[ColumnGroup], coefficients: int) -> np.ndarray:
    """L, such that Lβ = 0 says that the term's coefficients would be 0 under sum-to-zero contrasts."""
    blocks = [np.empty((0, coefficients))]
    for group in (group for group in groups if group.term == term):
        numbers = group.coding.keys() - group.categories
        with_all_levels = [factor for factor in group.coding if factor in group.categories and not group.coding[factor]]
        # A category with all its levels spans both their contrasts and their mean.
        for count in range(len(with_all_levels) + 1):
            for averaged in combinations(with_all_levels, count):
                tested = [factor for factor in group.coding if factor not in averaged]
                parts = [
                    (other.positions, _averaged_contrasts(other, tested))
                    for other in groups
                    if other.coding.keys() - other.categories == numbers and other.coding.keys() >= set(tested)
                ]
                blocks.append(np.zeros((len(parts[0][1]), coefficients)))
                for positions, weights in parts:
                    blocks[-1][:, positions] = weights
    return np.vstack(blocks)


def _averaged_contrasts(group: ColumnGroup, tested: Sequence[Node]) -> np.ndarray:
    """On the group's coefficients: each tested level less its baseline, averaged over the other categories' levels."""
    by_factor: list[Any] = []
    for factor, size in zip(group.coding, group.sizes):
        if factor not in group.categories:
            weights = np.eye(size)
        elif factor in tested:
            weights = np.eye(size)[1:] - np.eye(1, size)
        else:
            weights = np.full((1, size), 1 / size)
        by_factor.append(weights[:, int(group.coding[factor]) :])
    whole = reduce(np.kron, reversed(by_factor))  # the first factor varies fastest
    # The rows must come in one order for every group, however its own factors are ordered.
    factors = list(group.coding)
    order = [factors.index(factor) for factor in (*tested, *(each for each in factors if each not in tested))]
    rows = np.arange(len(whole)).reshape([len(weights) for weights in by_factor], order="F").transpose(order)
    return whole[rows.ravel()]


def needing_baseline(category: Node, groups: Sequence[ColumnGroup], formula: Formula) -> list[int]:
    """The coefficients that are undefined without a row at the category's baseline.

    They are its contrasts, and what those are added to: the intercept for g, and the slope of x for x:g.
    """
    transform = transform_of(category)
    is_named = transform is not None and transform.baseline(category) is not None
    positions: set[int] = set()
    for group in groups:
        if group.coding.get(category) or (is_named and category in group.coding and len(group.coding) > 1):
            positions.update(group.positions)
        if group.coding.get(category):
            margin = {factor: drops for factor, drops in group.coding.items() if factor != category}
            positions.update(each for other in groups if _overlap(other, margin, group) for each in other.positions)
            if formula.intercept and not _required(margin, group):
                positions.add(0)
    return sorted(positions)


def _required(coding: Coding, group: ColumnGroup) -> set[Node]:
    """The factors in every part of the span of some of a group's. A category with all its levels spans a constant."""
    return {factor for factor, drops in coding.items() if drops or factor not in group.categories}


def _overlap(other: ColumnGroup, margin: Coding, group: ColumnGroup) -> bool:
    return _required(other.coding, other) | _required(margin, group) <= other.coding.keys() & margin.keys()

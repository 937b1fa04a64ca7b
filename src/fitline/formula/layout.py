"""A formula's `Layout`: its slots, and what the solvers should know of how each one's column was made."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..block import CrossedTerm, Layout, Storage
from ..sources import Reading
from ..sources.columns import DATE
from .columns import ColumnGroup
from .expressions import is_arithmetic, is_exact
from .syntax import Node
from .terms import Formula
from .transforms import transform_of


def lay_out(
    formula: Formula,
    groups: Sequence[ColumnGroup],
    readings: Mapping[str, Reading],
    levels: Mapping[str, Sequence[str]],
) -> Layout:
    first_target = 1 + sum(group.slot_count for group in groups if not group.sparse)
    dense = first_target + len(formula.responses)
    sparse = sum(group.slot_count for group in groups if group.sparse)

    def slots_of(group: ColumnGroup) -> range:
        start = group.first + (dense if group.sparse else 1)
        return range(start, start + group.slot_count)

    def is_date(node: Node) -> bool:
        return node.kind == "name" and readings[node.value].kind == DATE

    def is_computed(node: Node) -> bool:
        return not is_exact(node) or is_date(node)  # a date's days are a rounded quotient

    inexact = [
        slot for slot, each in enumerate(formula.responses, first_target) if formula.offsets or is_computed(each)
    ]
    exact: list[int] = []
    families: dict[str, list[int]] = {}  # by the column of the data
    for group in (group for group in groups if not group.sparse):
        factor, *others = group.coding
        if others or is_computed(factor):
            inexact += slots_of(group)
        if not others and factor.kind == "name" and (is_date(factor) or readings[factor.value].stored_as == "int64"):
            exact += slots_of(group)
        if not others and is_arithmetic(factor) and len(inputs := factor.columns()) == 1:
            families.setdefault(inputs[0], []).extend(slots_of(group))

    types: dict[int, str | None] = {}
    derived: list[int] = []
    first_use: dict[str, set[Node]] = {}  # for each column of the data, the numeric factors of its first term
    for group in groups:
        numbers = group.coding.keys() - group.categories
        inputs = [name for factor in numbers for name in factor.columns()]
        first_use |= {name: numbers for name in inputs if name not in first_use}
        own = slots_of(group)  # for x:g, each level's x is as much data as x itself
        if any(first_use[name] != numbers for name in inputs):
            own = own[:0]
        elif any(size > 1 for factor, size in zip(group.coding, group.sizes) if factor in numbers):
            own = own[:1]
        derived += slots_of(group)[len(own) :]
        if inputs:
            types |= dict.fromkeys(own, min((readings[name].stored_as for name in inputs), key=_narrowest_first))

    columns = [np.zeros(int(formula.intercept), int)]
    columns += [group.coefficient_places() + (dense if group.sparse else 1) for group in groups]
    return Layout(
        dense=dense,
        sparse=sparse,
        columns=np.concatenate(columns),
        targets=tuple(range(first_target, dense)),
        inexact=tuple(sorted(inexact)),
        families=tuple(tuple(slots) for slots in families.values() if len(slots) > 1),
        exact=tuple(exact),
        storage=Storage.of(dense + sparse, types, derived),
        crossed=_crossed_terms(formula, groups) if levels else (),
        named_baselines=_named_baselines(formula, groups, levels) if levels else (),
    )


def _narrowest_first(stored_as: str | None) -> tuple[bool, bool]:
    return stored_as != "float16", stored_as != "float32"


def _crossed_terms(formula: Formula, groups: Sequence[ColumnGroup]) -> tuple[CrossedTerm, ...]:
    """Those that have a category, and their numeric margins."""
    by_term: dict[int, list[ColumnGroup]] = {}
    for group in groups:
        by_term.setdefault(group.term, []).append(group)
    margins = {frozenset(group.coding.keys() - group.categories) for group in groups if group.categories}
    return tuple(
        CrossedTerm(
            positions=range(own[0].positions.start, own[-1].positions.stop),
            cells=max(group.cells for group in own),
            columns=frozenset(name for factor in formula.terms[index] for name in factor.columns()),
            has_numbers=len(own[0].coding) > len(own[0].categories),
        )
        for index, own in by_term.items()
        if own[-1].categories or frozenset(formula.terms[index]) in margins
    )


def _named_baselines(
    formula: Formula, groups: Sequence[ColumnGroup], levels: Mapping[str, Sequence[str]]
) -> tuple[int, ...]:
    """A baseline has columns where a term takes all its category's levels. Naming it once serves for every term."""
    named = {}  # by the category that names it, and by what that category is of
    for factor in formula.factors:
        if (transform := transform_of(factor)) and (level := transform.baseline(factor)) is not None:
            named[factor] = named[factor.parts[0]] = level
    positions = []
    for group in groups:
        baselines = {
            each: named.get(each) or named.get(each.parts[0] if each.parts else each) for each in group.categories
        }
        for factor, level in baselines.items() if any(baselines.values()) else ():
            if not group.coding[factor]:
                own = levels[factor.text]  # a category beside the named one gives up its first level
                positions += group.positions_of_level(factor, own.index(level) if level in own else 0)
    return tuple(sorted(set(positions)))

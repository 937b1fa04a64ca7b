"""A formula's `Layout`: its slots, and what the solvers should know of how each one's column was made."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..block import NARROW_ROUNDOFFS, CrossedTerm, Layout, Storage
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
    starts = [group.first + (dense if group.sparse else 1) for group in groups]
    slots = [range(start, start + group.slot_count) for start, group in zip(starts, groups)]

    inexact: list[int] = []
    exact: list[int] = []
    families: dict[str, list[int]] = {}  # by the column of the data
    in_arithmetic = {name for factor in formula.factors if factor.kind != "name" for name in factor.columns()}
    columns = [0] if formula.intercept else []
    for group, own in zip(groups, slots):
        if name := group.column:
            is_date = readings[name].kind == DATE
            if is_date:  # its days are a rounded quotient
                inexact += own
            if is_date or readings[name].stored_as == "int64":
                exact += own
            if name in in_arithmetic:
                families.setdefault(name, []).extend(own)
            columns += own
            continue
        columns += (group.coefficient_places() + (own.start - group.first)).tolist()
        if not group.sparse:
            factor, *others = group.coding
            if others or not is_exact(factor):
                inexact += own
            if not others and is_arithmetic(factor) and len(inputs := factor.columns()) == 1:
                families.setdefault(inputs[0], []).extend(own)
    for slot, response in enumerate(formula.responses, first_target):
        is_date = response.kind == "name" and readings[response.value].kind == DATE
        if formula.offsets or is_date or not is_exact(response):
            inexact.append(slot)

    return Layout(
        dense=dense,
        sparse=sparse,
        columns=np.array(columns, int),
        targets=tuple(range(first_target, dense)),
        inexact=tuple(sorted(inexact)),
        families=tuple(tuple(family) for family in families.values() if len(family) > 1),
        exact=tuple(exact),
        storage=_storage(groups, slots, readings, count=dense + sparse),
        crossed=_crossed_terms(formula, groups) if levels else (),
        named_baselines=_named_baselines(formula, groups, levels) if levels else (),
    )


def _storage(
    groups: Sequence[ColumnGroup], slots: Sequence[range], readings: Mapping[str, Reading], count: int
) -> Storage | None:
    """`slots` has each group's, and there are `count` in all."""
    if not any(reading.stored_as in NARROW_ROUNDOFFS for reading in readings.values()):
        return None
    types: dict[int, str | None] = {}
    derived: list[int] = []
    first_use: dict[str, set[Node]] = {}  # for each column of the data, the numeric factors of its first term
    for group, own in zip(groups, slots):
        numbers = group.coding.keys() - group.categories
        inputs = [name for factor in numbers for name in factor.columns()]
        first_use |= {name: numbers for name in inputs if name not in first_use}
        as_data = len(own)  # for x:g, each level's x is as much data as x itself
        if any(first_use[name] != numbers for name in inputs):
            as_data = 0
        elif any(size > 1 for factor, size in zip(group.coding, group.sizes) if factor in numbers):
            as_data = 1
        derived += own[as_data:]
        if inputs:
            narrowest = min((readings[name].stored_as for name in inputs), key=_narrowest_first)
            types |= dict.fromkeys(own[:as_data], narrowest)
    return Storage.of(count, types, derived)


def _narrowest_first(stored_as: str | None) -> tuple[bool, bool]:
    return stored_as != "float16", stored_as != "float32"


def _crossed_terms(formula: Formula, groups: Sequence[ColumnGroup]) -> tuple[CrossedTerm, ...]:
    """Those that have a category, and their numeric margins."""
    crossed = [group for group in groups if group.categories]
    margins = {frozenset(group.coding.keys() - group.categories) for group in crossed} - {frozenset()}
    wanted = {group.term for group in crossed}
    if margins:
        wanted |= {index for index, term in enumerate(formula.terms) if frozenset(term) in margins}
    by_term: dict[int, list[ColumnGroup]] = {}
    for group in groups:
        if group.term in wanted:
            by_term.setdefault(group.term, []).append(group)
    return tuple(
        CrossedTerm(
            positions=range(own[0].positions.start, own[-1].positions.stop),
            cells=max(group.cells for group in own),
            columns=frozenset(name for factor in formula.terms[index] for name in factor.columns()),
            has_numbers=len(own[0].coding) > len(own[0].categories),
        )
        for index, own in by_term.items()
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
    for group in groups if named else ():
        baselines = {
            each: named.get(each) or named.get(each.parts[0] if each.parts else each) for each in group.categories
        }
        for factor, level in baselines.items() if any(baselines.values()) else ():
            if not group.coding[factor]:
                own = levels[factor.text]  # a category beside the named one gives up its first level
                positions += group.positions_of_level(factor, own.index(level) if level in own else 0)
    return tuple(sorted(set(positions)))

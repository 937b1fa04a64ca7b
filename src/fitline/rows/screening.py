"""Finding missing values in the pass that sums the rows, where each slot is a column just as it is stored."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..block import Block
from ..formula import Design
from ..moments import Moments
from ..moments.summing import can_screen, moments_of_complete
from ..sources import Batch
from ..sources.nulls import PackedNulls


class Screened(NamedTuple):
    moments: Moments  # of the complete rows
    incomplete: int
    missing: Counter[str]  # by column


def stored_slots(design: Design, batch: Batch) -> Sequence[str] | None:
    """The name of each slot after the ones; or None if some slot is plainly not one of the batch's columns."""
    layout = design.layout
    if layout.sparse or layout.inexact or (batch.nulls and not isinstance(batch.nulls, PackedNulls)):
        return None
    names = [*design.names[layout.intercept :], *design.responses]
    if design.stored_matrix(batch) is not None:
        return names if len(design.responses) == 1 else None
    return names if all(map(batch.values.__contains__, names)) else None


def screened_moments(design: Design, block: Block, batch: Batch, names: Sequence[str]) -> Screened | None:
    """None if the rows must be scanned after all, as they must for an infinity."""
    if not can_screen(block):
        return None
    if design.stored_matrix(batch) is None:
        stored = [batch.values[name] for name in names]
        if len(stored) != len(block.pieces) or not all(map(operator.is_, stored, block.pieces)):
            return None
    nulls = [0, *map(batch.nulls.place, names)] if isinstance(batch.nulls, PackedNulls) else []
    moments, (incomplete, *counts) = moments_of_complete(block, nulls)
    if not moments.finite:
        return None
    by_column = list(zip(names, counts))
    predictors = len(names) - len(design.responses)
    in_formula_order = by_column[predictors:] + by_column[:predictors]
    return Screened(moments, incomplete, Counter({name: count for name, count in in_formula_order if count}))

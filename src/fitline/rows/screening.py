"""Finding missing values in the pass that sums the rows, where each slot is a column just as it is stored."""

from __future__ import annotations

from collections import Counter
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


def suits_screening(design: Design, batch: Batch) -> bool:
    has_plain_nulls = not batch.nulls or isinstance(batch.nulls, PackedNulls)
    return batch.compiled and design.shows_faults and design.stored_columns is not None and has_plain_nulls


def screened_moments(design: Design, block: Block, batch: Batch, shared: bool) -> Screened | None:
    """None if the rows must be scanned after all, as they must for an infinity."""
    names = design.stored_columns
    if names is None or not can_screen(block, shared):
        return None
    nulls = [0, *map(batch.nulls.place, names)] if isinstance(batch.nulls, PackedNulls) else []
    moments, (incomplete, *counts) = moments_of_complete(block, nulls, shared)
    if not moments.finite:
        return None
    by_column = list(zip(names, counts))
    predictors = len(names) - len(design.responses)
    in_formula_order = by_column[predictors:] + by_column[:predictors]
    return Screened(moments, incomplete, Counter({name: count for name, count in in_formula_order if count}))

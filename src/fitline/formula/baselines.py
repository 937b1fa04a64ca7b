"""What becomes of a design's contrasts on some rows that lack its baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..sources import Batch
from .blocks import BlockMaker
from .design import Design
from .levels import is_number
from .transforms import transform_of


class Contrasts(NamedTuple):
    """Of one category. Rows that lack its first level are measured against the first that they have."""

    label: str
    levels: Sequence[str]
    codes: np.ndarray  # each row's level
    positions: list[list[int]]  # for each level, the coefficients that it would not have as the baseline
    keeps_order: bool  # whether a fresh fit to fewer rows is sure to put its levels in this order


def contrasts_of(design: Design, batch: Batch) -> Iterator[Contrasts]:
    """For each category that has a baseline. The rows must be complete."""
    named = design.as_formula
    maker = BlockMaker(named, named.evaluator(batch, None))
    for factor in named.formula.factors:
        if not (groups := [group for group in named.groups if group.coding.get(factor)]):
            continue
        levels, transform = named.levels[factor.text], transform_of(factor)
        is_named = transform is not None and transform.baseline(factor) is not None
        yield Contrasts(
            label=factor.label,
            levels=levels,
            codes=maker.level_codes(factor),
            positions=[
                [position for group in groups for position in group.positions_of_level(factor, level)]
                for level in range(len(levels))
            ],
            # Among words, numbers are sorted as text. Left to themselves, they are sorted as numbers.
            keeps_order=not is_named and sum(map(is_number, levels)) in (0, 1, len(levels)),
        )

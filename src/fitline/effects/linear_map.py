"""Rows less a shift and their effects, and then combinations of their slots: the within rows, and each stage's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..block import Block, Layout
from ..extended import Extended, Numbers, like, rounded
from ..moments.levels import Levels, less_levels
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..sources import Batch
from .factors import Factor

_RUN_VALUES = 2**17  # so that the new rows stay in the cache


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Since it is linear, a sum of the new rows is the map of a sum of the old. Clustered errors make use of that."""

    shift: np.ndarray  # by old slot
    factors: Sequence[Factor] = ()
    effects: Sequence[Numbers] = ()  # by factor: (levels, padded old slots)
    matrix: Numbers | None = None  # (old slots, new slots); None keeps each as it is
    with_offset: bool = False  # whether each row's offset is what was taken from its response

    @property
    def precise(self) -> bool:
        return any(isinstance(each, Extended) for each in (*self.effects, self.matrix))

    def of(self, observations: Observations, layout: Layout | None = None) -> Observations:
        most_rows = max(_RUN_VALUES // len(self.shift), 1024)
        return observations.mapped(self, layout, precise=self.precise, most_rows=most_rows)

    def __call__(self, chunk: Chunk) -> Block:
        values = less_levels(chunk.block, self.shift, self.levels(chunk.batch), self.precise)
        if self.matrix is not None:
            with np.errstate(all="ignore"):  # a row that is not kept may hold anything
                values = values @ like(values, self.matrix)
        offset = chunk.block.observed - rounded(values[:, -1]) if self.with_offset else None
        return replace(chunk.block, predictors=[values[:, 1:-1]], responses=[values[:, -1]], offset=offset)

    def levels(self, batch: Batch) -> Levels:
        return Levels([factor.codes(batch) for factor in self.factors], self.effects)

    def origins(self) -> np.ndarray:
        """For each new slot, the old one that it is made from; or 0, the ones, if it is made from several."""
        if self.matrix is None:
            return np.arange(len(self.shift))
        parts = rounded(self.matrix)[1:] != 0
        return np.where(parts.sum(axis=0) == 1, parts.argmax(axis=0) + 1, 0)

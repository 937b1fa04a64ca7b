"""The rows of leverage 1. The fit passes through such a row, so its residual shows nothing of its variance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...display import listing
from ...estimate import Estimate
from ...rows.recipe import Chunk
from ...sources import Source
from ..influence import LEVERAGE_ONE, leverages
from ..projection import ProjectedRows, Projection

_NO_RESIDUAL = 1e-6  # in units of sigma


class FixedRows(NamedTuple):
    positions: list[int]
    directions: list[np.ndarray]  # where each lies among the effects

    @classmethod
    def of(cls, projection: Projection, chunk: Chunk, rows: ProjectedRows, scale: float) -> FixedRows:
        """`scale` is one over sigma. Unless the leverages are known, only rows with no residual are looked at."""
        frequencies = projection.estimate.selection.has_frequencies
        if rows.unit_variances is not None:
            fixed = np.flatnonzero(leverages(rows, frequencies) > 1 - LEVERAGE_ONE)
        else:
            sizes = np.abs(rows.residuals if rows.block.weights is None else rows.residuals * rows.block.weights**0.5)
            fixed = np.flatnonzero(sizes < (_NO_RESIDUAL / scale if scale else 0))
            if len(fixed):
                block = rows.block.take(fixed)
                suspects = ProjectedRows(block, rows.residuals[fixed], projection.unit_variances(block))
                fixed = fixed[leverages(suspects, frequencies) > 1 - LEVERAGE_ONE]
        if not len(fixed):
            return cls([], [])
        return cls(chunk.used()[1][fixed].tolist(), list(projection.in_effects(rows.block.take(fixed))))

    def merge(self, other: FixedRows) -> FixedRows:
        return FixedRows(self.positions + other.positions, self.directions + other.directions)

    def undefined(self, estimate: Estimate) -> np.ndarray:
        """As `Sandwich` has it."""
        directions = [direction / np.linalg.norm(direction) for direction in self.directions]
        return np.array(directions).reshape(len(directions), estimate.rank)

    def notes(self, estimate: Estimate, source: Source, errors: str) -> list[str]:
        if not self.positions or estimate.df_resid <= 0:
            return []
        named = source.short_places(self.positions[:6])
        places = listing(named + [""] * (len(self.positions) - len(named)))  # the rest are only counted
        return [
            f"Leverage 1 at {places}: the fit passes through such a row, "
            f"so a term that it determines has no {errors} error."
        ]

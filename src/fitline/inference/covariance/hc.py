"""Errors that allow for unequal variance: White's, and MacKinnon and White's refinements of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...estimate import Sandwich
from ...moments import Moments, moments_of
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ..influence import LEVERAGE_ONE, leverages
from ..projection import Projection
from .fixed_rows import FixedRows
from .sandwich import RobustErrors


class ScoreMoments(NamedTuple):
    moments: Moments  # of the rows, weighted by their squared scores
    fixed: FixedRows

    def merge(self, other: ScoreMoments) -> ScoreMoments:
        return ScoreMoments(self.moments.merge(other.moments), self.fixed.merge(other.fixed))


@dataclass(frozen=True)
class Heteroskedastic(RobustErrors):
    name: str  # "HC0" to "HC3"

    @property
    def uses_leverage(self) -> bool:
        return self.name in ("HC2", "HC3")

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate, summarise = projection.estimate, partial(self._score_moments, projection, scale)
        found = projection.reduce(observations, summarise, ScoreMoments.merge)
        if found.fixed.positions and observations.source.renumbers:  # only now are their true positions worth a pass
            found = projection.reduce(observations.numbered(), summarise, ScoreMoments.merge)

        meat = projection.products_in_effects(found.moments)
        if self.name == "HC1":
            meat *= estimate.tally.n / max(estimate.df_resid, 1)
        sandwich = Sandwich(
            kind="heteroskedastic",
            label=f"{self.name}, robust to unequal variance",
            meat=meat,
            df=estimate.df_resid,
            undefined=found.fixed.undefined(estimate),
        )
        return sandwich, found.fixed.notes(estimate, observations.source, self.name)

    def _score_moments(self, projection: Projection, scale: float, chunk: Chunk) -> ScoreMoments:
        frequencies, uses_leverage = projection.estimate.selection.has_frequencies, self.uses_leverage
        rows = projection.project(chunk.block.kept(), variances=uses_leverage)
        squares = np.square(rows.residuals * scale)
        if rows.block.weights is not None:  # a repeated row adds its square each time; a precise one is squared whole
            squares *= rows.block.weights if frequencies else rows.block.weights**2
        if uses_leverage:
            remaining = 1 - leverages(rows, frequencies)
            remaining[remaining < LEVERAGE_ONE] = np.inf
            squares /= remaining if self.name == "HC2" else remaining * remaining
        moments = moments_of(replace(rows.block, weights=squares))
        return ScoreMoments(moments, FixedRows.of(projection, chunk, rows, scale))

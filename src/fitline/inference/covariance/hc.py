"""Errors that allow for unequal variance: White's, and MacKinnon and White's refinements of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...display import listing
from ...estimate import Sandwich
from ...moments import Moments, moments_of
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ..influence import LEVERAGE_ONE, leverages
from ..projection import Projection
from .sandwich import RobustErrors


class ScoreMoments(NamedTuple):
    moments: Moments  # of the rows, weighted by their squared scores
    fixed_rows: list[int]  # the positions of those with leverage 1
    fixed_directions: list[np.ndarray]  # where each of those lies among the effects

    def merge(self, other: ScoreMoments) -> ScoreMoments:
        return ScoreMoments(
            moments=self.moments.merge(other.moments),
            fixed_rows=self.fixed_rows + other.fixed_rows,
            fixed_directions=self.fixed_directions + other.fixed_directions,
        )


@dataclass(frozen=True)
class Heteroskedastic(RobustErrors):
    name: str  # "HC0" to "HC3"

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate, summarise = projection.estimate, partial(self._score_moments, projection, scale)
        found = projection.reduce(observations, summarise, ScoreMoments.merge)
        if found.fixed_rows and observations.source.renumbers:  # only now are the rows' true positions worth a pass
            found = projection.reduce(observations.numbered(), summarise, ScoreMoments.merge)

        slots = np.flatnonzero(projection.factor.any(axis=1))
        factor = projection.factor[slots]
        meat = factor.T @ found.moments.about(projection.shift).gram(slots) @ factor
        if self.name == "HC1":
            meat *= estimate.tally.n / max(estimate.df_resid, 1)
        directions = [direction / np.linalg.norm(direction) for direction in found.fixed_directions]
        undefined = np.array(directions).reshape(len(directions), estimate.rank)

        notes = []
        if found.fixed_rows and estimate.df_resid > 0:
            named = observations.source.short_places(found.fixed_rows[:6])
            places = listing(named + [""] * (len(found.fixed_rows) - len(named)))  # the rest are only counted
            notes.append(
                f"Leverage 1 at {places}: the fit passes through such a row, "
                f"so a term that it determines has no {self.name} error."
            )
        label = f"{self.name}, robust to unequal variance"
        return Sandwich(label=label, meat=meat, df=estimate.df_resid, undefined=undefined), notes

    def _score_moments(self, projection: Projection, scale: float, chunk: Chunk) -> ScoreMoments:
        frequencies, uses_leverage = projection.estimate.selection.has_frequencies, self.name in ("HC2", "HC3")
        rows = projection.project(chunk.block.kept(), variances=uses_leverage)
        squares = np.square(rows.residuals * scale)
        if rows.block.weights is not None:  # a repeated row adds its square each time; a precise one is squared whole
            squares *= rows.block.weights if frequencies else rows.block.weights**2
        fixed_rows, fixed_directions = [], []
        if uses_leverage:
            remaining = 1 - leverages(rows, frequencies)
            if len(fixed := np.flatnonzero(remaining < LEVERAGE_ONE)):
                remaining[fixed] = np.inf
                fixed_rows = chunk.used()[1][fixed].tolist()
                fixed_directions = list(projection.in_effects(rows.block.take(fixed)))
            squares /= remaining if self.name == "HC2" else remaining * remaining
        return ScoreMoments(moments_of(replace(rows.block, weights=squares)), fixed_rows, fixed_directions)

"""One pass that gathers what every check needs."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..errors import DataError
from ..estimate import Estimate
from ..fitting.fit import derived_fit
from ..fitting.observations import Chunk, Observations
from ..inference.influence import row_measures
from ..inference.projection import Projection
from ..inference.statistics import residual_variance, total_squares
from ..moments import Moments, moments_of
from . import collinearity, correlation, curvature, influential, normality, variance
from .finding import Findings, skipped


class _Evidence(NamedTuple):
    curvature: Moments
    variance: Moments
    powers: np.ndarray
    steps: correlation.Steps
    suspects: influential.Suspects

    def merge(self, other: _Evidence) -> _Evidence:
        return _Evidence(*(a + b if isinstance(a, np.ndarray) else a.merge(b) for a, b in zip(self, other)))  # type: ignore[attr-defined]


def check(projection: Projection, observations: Observations) -> Findings:
    estimate, observations = projection.estimate, observations.numbered()
    if estimate.df_resid <= 0 or estimate.solution.rss <= 1e-26 * total_squares(estimate):
        reason = "the fit is exact, so there are no residuals to examine"
        blank = {"durbin_watson": None, "breusch_pagan": None}
        names = curvature.NAME, variance.NAME, normality.NAME, correlation.NAME, influential.NAME
        *first, last = (skipped(name, reason, **blank) for name in names)
        return Findings((*first, collinearity.finding(estimate), last))
    frequencies = estimate.has_frequencies

    def derive(chunk: Chunk) -> tuple[Block, Block, np.ndarray, dict[str, np.ndarray]]:
        view, measures = row_measures(projection, chunk)
        weights = 1 if frequencies or view.block.weights is None else view.block.weights
        scaled = view.residuals * np.sqrt(weights / residual_variance(estimate))
        return (
            curvature.derived_block(estimate, view, measures["fitted"]),
            variance.derived_block(view, scaled, frequencies),
            scaled,
            measures,
        )

    def gather(chunk: Chunk) -> _Evidence:
        curved, squared, scaled, measures = derive(chunk)
        powers = normality.power_sums(scaled, np.ones(len(scaled)) if squared.weights is None else squared.weights)
        return _Evidence(
            moments_of(curved),
            moments_of(squared),
            powers,
            correlation.Steps.of(scaled),
            influential.Suspects.of(estimate, measures),
        )

    found = observations.reduce(gather, _Evidence.merge, projection.precise, projection.most_rows)
    _require_same_rows(estimate, found.powers)
    working, tally = projection.layout, estimate.tally
    curved = derived_fit(
        observations, lambda chunk: derive(chunk)[0], curvature.derived_layout(working), tally, found.curvature
    )
    squared = derived_fit(
        observations, lambda chunk: derive(chunk)[1], variance.derived_layout(working), tally, found.variance
    )
    return Findings(
        (
            curvature.finding(estimate, curvature.derived_layout(working), curved),
            variance.finding(estimate, squared),
            normality.finding(estimate, found.powers),
            correlation.finding(estimate, found.steps, found.powers[2]),
            collinearity.finding(estimate),
            influential.finding(estimate, found.suspects, observations.source),
        )
    )


def _require_same_rows(estimate: Estimate, powers: np.ndarray) -> None:
    if powers[0] != estimate.tally.n or not math.isclose(powers[2], estimate.df_resid, rel_tol=1e-4):
        difference = (
            f"{powers[0]:,.0f} usable rows, not {estimate.tally.n:,.0f}"
            if powers[0] != estimate.tally.n
            else "other values"
        )
        raise DataError(f"The checks need the rows that the model was fitted to, and these data have {difference}.")

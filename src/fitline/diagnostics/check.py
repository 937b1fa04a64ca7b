"""One pass that gathers what every check needs, and the findings made from that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..block import Block, Layout
from ..estimate import Estimate, Fit, JointFit
from ..estimators.discounting.reweighting import added
from ..estimators.sampling import Drawn
from ..inference.fingerprint import Fingerprint
from ..inference.goodness import residual_variance, total_squares
from ..inference.influence import Influence, measure_influence
from ..inference.projection import Projection
from ..moments import Moments, moments_of
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.summed import summed
from ..solvers.precision import PROMISE, solve_accurately
from . import collinearity, correlation, curvature, influential, masking, normality, variance
from .finding import Findings, skipped


class _Examined(NamedTuple):
    """Some rows' residuals, in the forms that the checks use."""

    influence: Influence
    fingerprint: Fingerprint
    scaled: np.ndarray  # e √w / σ
    for_curvature: Block  # the rows of the two auxiliary regressions
    for_variance: Block


class Evidence(NamedTuple):
    fingerprint: Fingerprint
    curvature: Moments
    variance: Moments
    powers: normality.PowerSums
    differences: correlation.Differences
    suspects: influential.Suspects

    @classmethod
    def of(cls, estimate: Estimate, rows: _Examined) -> Evidence:
        return cls(
            fingerprint=rows.fingerprint,
            curvature=moments_of(rows.for_curvature),
            variance=moments_of(rows.for_variance),
            powers=normality.PowerSums.of(rows.scaled, counts=rows.for_variance.row_weights()),
            differences=correlation.Differences.of(rows.scaled),
            suspects=influential.Suspects.of(estimate, rows.influence),
        )

    def merge(self, other: Evidence) -> Evidence:
        return Evidence(
            fingerprint=self.fingerprint.merge(other.fingerprint),
            curvature=self.curvature.merge(other.curvature),
            variance=self.variance.merge(other.variance),
            powers=self.powers.merge(other.powers),
            differences=self.differences.merge(other.differences),
            suspects=self.suspects.merge(other.suspects),
        )


def check(projection: Projection, observations: Observations) -> Findings:
    estimate, observations = projection.estimate, observations.numbered()
    if estimate.df_resid <= 0 or estimate.solution.rss <= 1e-26 * total_squares(estimate):
        return _of_exact_fit(estimate)
    evidence, drawn = projection.reduce(observations, partial(gather, projection), added)
    evidence.fingerprint.require_fitted(estimate, "The checks")
    observations.known_tally = estimate.tally

    def auxiliary_fit(block_of: Callable[[_Examined], Block], layout: Layout, moments: Moments) -> Fit:
        rows = observations.mapped(
            lambda chunk: block_of(_examine(projection, chunk)), layout, precise=True, most_rows=2**14
        )
        return JointFit(*solve_accurately(replace(summed(rows, moments), goal=PROMISE))).for_target(0)

    curved, squared = curvature.auxiliary_layout(projection.layout), variance.auxiliary_layout(projection.layout)
    curved_fit = auxiliary_fit(lambda rows: rows.for_curvature, curved, evidence.curvature)
    squared_fit = auxiliary_fit(lambda rows: rows.for_variance, squared, evidence.variance)
    return Findings(
        (
            curvature.finding(estimate, curved, curved_fit),
            variance.finding(estimate, squared, squared_fit),
            normality.finding(estimate, evidence.powers),
            correlation.finding(
                estimate,
                observations,
                lambda chunk: _examine(projection, chunk).scaled,
                evidence.differences,
                evidence.powers.second,
            ),
            collinearity.finding(estimate),
            influential.finding(
                estimate, evidence.suspects, masking.compared(projection, observations, drawn), observations.source
            ),
        ),
        notes=tuple(estimate.tally.loss_warning()),
    )


def gather(projection: Projection, chunk: Chunk) -> tuple[Evidence, list[Drawn]]:
    """With the chunk's part of the sample for an MM fit."""
    rows = _examine(projection, chunk)
    return Evidence.of(projection.estimate, rows), masking.drawn(projection.estimate, chunk, rows.influence)


def _examine(projection: Projection, chunk: Chunk) -> _Examined:
    estimate = projection.estimate
    rows, influence = measure_influence(projection, chunk)
    precisions = rows.block.row_weights() if estimate.selection.has_precision_weights else 1
    scaled = rows.residuals * np.sqrt(precisions / residual_variance(estimate))
    return _Examined(
        influence=influence,
        fingerprint=Fingerprint.of(rows, chunk),
        scaled=scaled,
        for_curvature=curvature.auxiliary_block(estimate, rows),
        for_variance=variance.auxiliary_block(estimate, rows, scaled),
    )


def _of_exact_fit(estimate: Estimate) -> Findings:
    unchecked = partial(
        skipped, reason="the fit is exact, so there are no residuals to examine", durbin_watson=None, breusch_pagan=None
    )
    return Findings(
        (
            unchecked(curvature.NAME),
            unchecked(variance.NAME),
            unchecked(normality.NAME),
            unchecked(correlation.NAME),
            collinearity.finding(estimate),
            unchecked(influential.NAME),
        ),
        notes=tuple(estimate.tally.loss_warning()),
    )

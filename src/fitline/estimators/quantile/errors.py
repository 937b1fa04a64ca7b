"""Powell's kernel sandwich, q (1 − q) H⁻¹ J H⁻¹, where J is X'X and H is the same weighted by the residuals' density.

As in quantreg, the kernel is normal with Hall and Sheather's bandwidth, and a precision weight multiplies its row.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...block import Block
from ...estimate import Estimate, Sandwich
from ...inference.covariance import RobustErrors
from ...inference.covariance.fixed_rows import FixedRows
from ...inference.distributions import normal_quantile
from ...inference.projection import Projection
from ...moments import Moments, moments_of
from ...moments.quantiles import Histogram, Search
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ..loss import between, score_sandwich


class ResidualSpread(NamedTuple):
    """Of the residuals, times any precision weights."""

    histogram: Histogram
    # The observations, those on the line, the loss, the residual sum of squares, the sum and the sum of squares.
    sums: np.ndarray

    @classmethod
    def of(cls, projection: Projection, q: float, search: Search | None, chunk: Chunk) -> ResidualSpread:
        block, estimate = chunk.block.kept(), projection.estimate
        residuals = _without_ties(projection.linear.residuals(block), estimate)
        weights, frequencies = block.row_weights(), block.weights if estimate.selection.has_frequencies else None
        scaled = residuals * weights if estimate.selection.has_precision_weights else residuals
        histogram = Histogram.of(scaled, frequencies, search)
        if search:
            return cls(histogram, np.zeros(6))
        counts = np.ones(block.size) if frequencies is None else frequencies
        loss = q * (weights @ residuals) - weights @ np.minimum(residuals, 0)
        sums = counts.sum(), np.count_nonzero(residuals == 0), loss, weights @ residuals**2
        return cls(histogram, np.array([*sums, counts @ scaled, counts @ scaled**2]))

    def merge(self, other: ResidualSpread) -> ResidualSpread:
        return ResidualSpread(self.histogram.merge(other.histogram), self.sums + other.sums)


class KernelSums(NamedTuple):
    by_density: Moments
    by_squared_weight: Moments | None  # J, unless that is the fit's own moments
    fixed: FixedRows

    @classmethod
    def of(cls, projection: Projection, width: float, chunk: Chunk) -> KernelSums:
        rows = projection.project(chunk.block.kept(), variances=False)
        block, estimate = rows.block, projection.estimate
        scaled, weights, squared = rows.residuals, block.weights, None
        if estimate.selection.has_precision_weights:
            scaled, weights = scaled * block.row_weights(), block.row_weights() ** 2
            squared = moments_of(replace(block, weights=weights))
        with np.errstate(over="ignore"):
            densities = np.exp(-np.minimum((scaled / width) ** 2, 400) / 2)  # in units of 1 / (√(2π) width)
        by_density = moments_of(replace(block, weights=densities if weights is None else densities * weights))
        return cls(by_density, squared, FixedRows.of(projection, chunk, rows, 1 / width))

    def merge(self, other: KernelSums) -> KernelSums:
        squared = (
            self.by_squared_weight and other.by_squared_weight and self.by_squared_weight.merge(other.by_squared_weight)
        )
        return KernelSums(self.by_density.merge(other.by_density), squared, self.fixed.merge(other.fixed))


def with_kernel_errors(estimate: Estimate, rows: Observations, errors: RobustErrors | None, q: float) -> Estimate:
    """Its details gain the loss, and the count of rows on the line. With no spread to measure there are no errors."""
    projection, rows = Projection(estimate), rows.numbered()
    spread = projection.reduce(rows, partial(ResidualSpread.of, projection, q, None), ResidualSpread.merge)
    n, on_line, loss, rss, total, squares = spread.sums.tolist()
    details = {**estimate.fit.details, "loss": loss, "on_line": int(on_line)}
    estimate = replace(
        estimate, fit=estimate.fit._replace(details=details, solution=estimate.solution._replace(rss=rss))
    )

    quartiles = Search.for_equal_parts(4, spread.histogram).after(spread.histogram)
    while isinstance(quartiles, Search):
        narrowed = projection.reduce(rows, partial(ResidualSpread.of, projection, q, quartiles), ResidualSpread.merge)
        quartiles = quartiles.after(narrowed.histogram)
    deviation = math.sqrt(max(squares - total**2 / n, 0) / max(n - 1, 1))
    width = _bandwidth(q, n) * min(deviation, (quartiles[2] - quartiles[0]) / 1.34)
    if not width > 0 or estimate.df_resid <= 0:
        return estimate

    sums = projection.reduce(rows, partial(KernelSums.of, projection, width), KernelSums.merge)
    density = projection.products_in_effects(sums.by_density)
    typical = float(np.trace(density)) / len(density)
    if errors:
        inner, notes = score_sandwich(estimate, rows, errors, partial(_psi, estimate, q))
        inner = inner._replace(label=f"Powell's kernel sandwich, {inner.label}")
    else:
        squared = sums.by_squared_weight
        meat = np.eye(len(density)) if squared is None else projection.products_in_effects(squared)
        inner = Sandwich(
            "heteroskedastic", "Powell's kernel sandwich", meat, estimate.df_resid, sums.fixed.undefined(estimate)
        )
        notes = sums.fixed.notes(estimate, rows.source, "standard")
    # The meat is kept near the identity, and its size goes into the variance.
    size = float(np.trace(inner.meat)) / len(density) or 1.0
    inner = inner._replace(
        meat=inner.meat / size, joint_meat=None if inner.joint_meat is None else inner.joint_meat / size
    )
    variance = q * (1 - q) * 2 * math.pi * (width / typical) ** 2 * size
    return replace(
        estimate,
        fit=estimate.fit._replace(details=details | {"variance": variance}),
        sandwich=between(np.linalg.inv(density / typical), inner),
        notes=(*estimate.notes, *notes),
    )


def _bandwidth(q: float, n: float) -> float:
    """In standard deviations of the residuals."""
    at_q, at_level = normal_quantile(q), normal_quantile(0.975)
    density = math.exp(-(at_q**2) / 2) / math.sqrt(2 * math.pi)
    share = (1.5 * density**2 / (2 * at_q**2 + 1) * at_level**2 / n) ** (1 / 3)
    while share >= min(q, 1 - q):
        share /= 2
    return float(normal_quantile(q + share) - normal_quantile(q - share))


def _without_ties(residuals: np.ndarray, estimate: Estimate) -> np.ndarray:
    """With exactly 0 for each row on the line."""
    residuals[np.abs(residuals) <= estimate.fit.details["tolerance"]] = 0
    return residuals


def _psi(estimate: Estimate, q: float, residuals: np.ndarray, block: Block) -> np.ndarray:
    """The slope of the check loss, in units of its standard deviation. It is taken as 0 on the line."""
    residuals = _without_ties(residuals, estimate)
    return (q * (residuals > 0) - (1 - q) * (residuals < 0)) / math.sqrt(q * (1 - q))

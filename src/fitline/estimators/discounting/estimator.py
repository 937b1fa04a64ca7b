"""What Huber and MM fits share: each is least squares under weights that its own residuals give the rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from ...advice import option
from ...block import Block
from ...display import counted
from ...errors import DataError, OptionError
from ...estimate import Covariance, Estimate, Fit, Sandwich
from ...inference.covariance import RobustErrors
from ...inference.covariance.hc import Heteroskedastic
from ...inference.fingerprint import different_rows
from ...inference.projection import Projection
from ...memory import require_memory
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ...solvers.rho import Bisquare, HuberLoss
from ...table import Table, joined
from ..loss import Loss, between, moved, score_sandwich
from .reweighting import Line, Part, Passes, near, refitted

_ON_THE_LINE = 100  # times the least scale: a row's own rounding may be well above a typical one's
_FLAT = 1e-9  # the loss's curvature, as a share of that of squares


class Unfinished(NamedTuple):
    """What a fit leaves for its errors."""

    rows: Observations
    curvature: np.ndarray  # Σ ψ'(u) zz', among the effects
    own: Sandwich | None = None  # the estimator's own errors, unless they are a multiple of the classical ones
    notes: tuple[str, ...] = ()  # on those


class RobustLoss(Loss):
    """Its `details` also count the rows that are `discounted`, and those of them that are `rejected` with weight 0.

    If the scale is 0, the rows that count are those within `tolerance` of the line.
    """

    function: ClassVar[HuberLoss | Bisquare]
    discounted_below: ClassVar[float]  # the weight

    def of_errors(self, errors: np.ndarray, precisions: np.ndarray | float, scale: float) -> np.ndarray:
        """It is e²/2s for a small error e at the scale s."""
        return scale * self.function.loss(errors * np.sqrt(precisions) / scale)

    def covariance(self, estimate: Estimate) -> Covariance:
        df = estimate.sandwich.df if estimate.sandwich else estimate.df_resid
        variance = estimate.fit.details["variance"] if estimate.df_resid > 0 else math.nan
        return Covariance(scale=variance, df=df, sandwich=estimate.sandwich)

    def warnings(self, estimate: Estimate) -> list[str]:
        details, rows = estimate.fit.details, estimate.tally.rows
        if details["scale"] or not details["rejected"]:
            return []
        return [
            f"The scale is 0: {rows - details['rejected']:,} of the {rows:,} rows lie exactly on the fit, and the "
            "others are ignored. So the standard errors are 0, and there are no tests. If that is because the response "
            "has few distinct values, use least squares."
        ]

    def facts(self, estimate: Estimate) -> list[str]:
        details = estimate.fit.details
        share = details["discounted"] / estimate.tally.rows
        fact = f"{counted(details['discounted'], 'row')} discounted ({share:.1%})"
        if details["discounted"]:
            fact += f", to a weight below {self.discounted_below:g}"
        return [f"{fact}, and {details['rejected']:,} of them to 0" if details["rejected"] else fact]

    def with_errors(self, estimate: Estimate, rows: Unfinished | Observations, errors: RobustErrors | None) -> Estimate:
        if isinstance(errors, Heteroskedastic) and errors.uses_leverage:
            raise OptionError(
                f"{errors.name} corrects by the leverages of least squares, which a fit by {self.method} does not "
                f"have. Use {option('se', 'hc1')}."
            )
        if not isinstance(rows, Unfinished):  # the scale is 0, and so is every kind of error
            return estimate
        if errors is None:
            return replace(estimate, sandwich=rows.own, notes=(*estimate.notes, *rows.notes))
        scale = estimate.fit.details["scale"]
        scores = partial(_scores, self.function, scale, estimate.selection.has_precision_weights)
        inner, notes = score_sandwich(estimate, rows.rows, errors, scores)
        bread, flat = inverse(rows.curvature)
        outer = between(bread, inner)
        return replace(
            estimate,
            fit=estimate.fit._replace(details={**estimate.fit.details, "variance": scale**2}),
            sandwich=outer._replace(undefined=np.vstack([outer.undefined, flat])),
            notes=(*estimate.notes, *notes),
        )

    def influence(self, projection: Projection, rows: Callable[[], Observations]) -> Table:
        estimate = projection.estimate
        require_memory(
            2 * 8 * 4 * estimate.tally.rows,
            f"The weight of each of {estimate.tally.rows:,} rows",
            "The summary says how many were discounted.",
        )
        line = Line(estimate.design.layout, estimate.solution.shift, estimate.solution.centred)
        if not projection.linear.precise_residuals:
            line = Line.of(line.layout, estimate.solution)
        found = rows().numbered().reduce(partial(self._weighed, estimate, line), operator.add, precise=line.precise)
        parts, counts, squares = zip(*found)
        rounding = estimate.tally.n * estimate.fit.details["tolerance"] ** 2
        same_residuals = math.isclose(sum(squares), estimate.solution.rss, rel_tol=1e-4, abs_tol=rounding)
        if sum(counts) != estimate.tally.n or not same_residuals:
            raise different_rows("The rows' weights", estimate, sum(counts))
        return Table(joined(list(parts)))

    def _weighed(self, estimate: Estimate, line: Line, chunk: Chunk) -> list[tuple[dict[str, np.ndarray], int, float]]:
        """With the count of observations, and their residual sum."""
        (block, positions), details = chunk.used(), estimate.fit.details
        residuals = line.residuals(block)
        scaled = residuals * np.sqrt(block.row_weights()) if estimate.selection.has_precision_weights else residuals
        weights = self._weights(scaled, details["scale"], details["tolerance"] if details["rejected"] else math.inf)
        columns = {"row": positions, "fitted": block.observed - residuals, "residual": residuals, "weight": weights}
        return [(columns, chunk.tally.n, float(block.row_weights() @ residuals**2))]

    def _weights(self, residuals: np.ndarray, scale: float, tolerance: float) -> np.ndarray:
        return self.function.weights(residuals / scale)[0] if scale else (np.abs(residuals) <= tolerance).astype(float)

    def counts(self, part: Part, residuals: np.ndarray, scale: float, tolerance: float = 0.0) -> np.ndarray:
        """The rows discounted, the rows rejected and the residual sum, as `finished` takes them."""
        scaled = part.standardised(residuals, 1.0)
        weights = self._weights(scaled, scale, tolerance)
        discounted = np.count_nonzero(weights < self.discounted_below)
        return np.array([discounted, np.count_nonzero(weights == 0), part.total(scaled * scaled)])

    def counted(self, passes: Passes, line: Line, scale: float, tolerance: float = 0.0) -> np.ndarray:
        """`counts`, from a pass of their own."""
        return passes.total(lambda part: self.counts(part, line.residuals(part.block), scale, tolerance), line.precise)

    def finished(self, passes: Passes, line: Line, scale: float, variance: float, counts: np.ndarray) -> Fit:
        discounted, rejected, rss = counts.tolist()
        fit = moved(passes.frame, centred=line.centred, target_shift=line.shift[line.layout.target], rss=rss)
        details = {
            "scale": scale,
            "variance": variance,
            "discounted": int(discounted),
            "rejected": int(rejected),
            "tolerance": _ON_THE_LINE * passes.least_scale(line),
        }
        return fit._replace(solution=fit.solution._replace(error=0.0), details=details)

    def exact(self, passes: Passes, line: Line) -> Fit:
        """The fit whose scale is 0. Least squares on the rows of the line clears it of the iteration's rounding."""
        tolerance = _ON_THE_LINE * passes.least_scale(line)
        if not (cleared := refitted(passes.frame, near(passes.rows, line, tolerance))):
            return self.finished(passes, line, 0.0, 0.0, self.counted(passes, line, 0.0, tolerance))
        line = Line(line.layout, cleared.solution.shift, cleared.solution.centred)
        counts = self.counted(passes, line, 0.0, tolerance)
        details = self.finished(passes, line, 0.0, 0.0, counts).details
        solution = cleared.solution._replace(rss=float(counts[2]) if details["rejected"] else 0.0, error=0.0)
        return cleared.fit._replace(solution=solution, details=details)

    def least_squares(self, rows: Observations) -> Estimate:
        start = super().least_squares(rows)
        if not start.rank:
            raise DataError("Every column is 0 in the rows used, so there is nothing to fit. Add an intercept.")
        return start

    def of_every_row(self, start: Estimate, rows: Observations) -> Fit:
        """Where least squares is exact."""
        tolerance = _ON_THE_LINE * Passes(start, rows).least_scale(Line.of(rows.layout, start.solution))
        details = {"scale": 0.0, "variance": 0.0, "discounted": 0, "rejected": 0, "tolerance": tolerance}
        return start.fit._replace(details=details)

    def has_own_moments(self) -> bool:
        return False  # they may lack the furthest rows


def inverse(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its inverse where the loss is curved, and the directions in which the loss is flat."""
    values, vectors = np.linalg.eigh(curvature)
    is_flat = values < _FLAT
    return vectors / np.where(is_flat, 1.0, values) @ vectors.T, vectors.T[is_flat]


def _scores(
    function: HuberLoss | Bisquare, scale: float, has_precisions: bool, residuals: np.ndarray, block: Block
) -> np.ndarray:
    """ψ(u)/√w, since it will be multiplied by the precision w."""
    u = residuals / scale
    return function.weights(u * np.sqrt(block.row_weights()) if has_precisions else u)[0] * u

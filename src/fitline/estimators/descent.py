"""Least squares by gradient descent."""

from __future__ import annotations

from dataclasses import dataclass

from ..estimate import Estimate, Fit, FitStatistics
from ..formula import Design
from ..moments import Moments
from ..rows.observations import Observations
from ..solvers.descent import descend
from ..solvers.iteration import Descent, DescentSettings
from .least_squares import LeastSquares, LeastSquaresTheory


class ByDescent(DescentSettings, LeastSquaresTheory):
    """What the two kinds of descent share."""

    def notes(self, estimate: Estimate) -> list[str]:
        notes = super().notes(estimate)
        if estimate.fit.trace:
            notes.append(estimate.fit.details["note"])
        return notes

    def statistics(self, estimate: Estimate) -> FitStatistics:
        return super().statistics(estimate)._replace(converged=estimate.fit.converged)

    @property
    def why_not_from_moments(self) -> str:
        return f"A fit by {self.method} records one descent on one set of rows"

    def _fit_of(self, descent: Descent, moments: Moments) -> Fit:
        details = {"learning_rate": descent.learning_rate, "note": descent.note}
        return Fit(moments, descent.solution, converged=descent.converged, trace=descent.trace, details=details)


@dataclass(frozen=True)
class GradientDescent(ByDescent):
    """Fit by gradient descent on the cost J = RSS/(2n). Give it to `fit` as `solver`.

    Args:
        learning_rate: the α of b ← b − α ∂J/∂b. Left out, it comes from the curvature and the steps are accelerated.
        standardize: whether to step on columns of mean 0 and variance 1. The default is on unless a rate is given.
        start: a mapping of terms to values in the data's units, or "random". The default is zeros.
        steps: take exactly this many steps, converged or not.
        tolerance: stop when each estimate is surely within this share of its final value.
        seed: for a random start.

    Example:
        >>> points = {"x": [1, 2, 3], "y": [1, 2, 3]}
        >>> model = fitline.fit("y ~ 0 + x", points, solver=fitline.GradientDescent(learning_rate=0.1, steps=1))
        >>> round(model.coef["x"], 5), model.converged
        (0.46667, False)
    """

    method = "gradient descent"

    def fit(self, rows: Observations) -> Fit:
        direct = LeastSquares().fit(rows)
        if direct.solution.aliased.all():
            return direct
        return self._fit_of(self.descend(direct, rows.design, rows.tally.n), direct.moments)

    def descend(self, direct: Fit, design: Design, n: float) -> Descent:
        """The direct fit supplies the moments, the aliased terms and the curvature, but never the estimates."""
        return descend(self, direct.moments, design.layout, direct.solution, n=n, names=design.names)

"""Huber's M-estimate, as R's `MASS::rlm` defines it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..estimate import Estimate, Fit
from ..rows.observations import Observations
from ..solvers.rho import HUBER
from .discounting.estimator import RobustLoss, Unfinished
from .discounting.m_steps import State, huber_estimate, is_positive
from .discounting.reweighting import Line, Passes


@dataclass(frozen=True)
class Huber(RobustLoss):
    """A fit that wild responses pull much less than they do least squares. Give it to `fit` as `loss`.

    A residual beyond 1.345 times the scale counts by its size, not its square. The scale, which is the model's `sigma`,
    is the residuals' median size over 0.6745. A row that is far out among the predictors still pulls it: see `MM`.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", loss=fitline.Huber())
        >>> round(model.coef["area"], 1), round(model.sigma)
        (108.1, 38566)
    """

    method = "Huber's M-estimation"
    function = HUBER
    discounted_below = 1.0

    def of_errors(self, errors: np.ndarray, precisions: np.ndarray | float, scale: float) -> np.ndarray:
        if not scale:  # the limit, as the scale shrinks
            return HUBER.tuning * np.abs(errors) * np.sqrt(precisions)
        return super().of_errors(errors, precisions, scale)

    def fit(self, rows: Observations) -> Fit:
        start = self.least_squares(rows)
        if start.solution.rss == 0:
            return self.of_every_row(start, rows)
        passes = Passes(start, rows)
        line, scale, last = huber_estimate(passes, Line.of(rows.layout, start.solution))
        if not scale:
            return self.exact(passes, line)
        fit = self.finished(passes, line, scale, _variance(start, last), self.counted(passes, line, scale))
        is_unique = is_positive(last.curvature - 1e-9 * last.weighted.gram)
        return fit._replace(details={**fit.details, "is_unique": is_unique}, rows=Unfinished(rows, last.curvature))

    def notes(self, estimate: Estimate) -> list[str]:
        if estimate.fit.details.get("is_unique", True):
            return []
        return [
            "The solution is not unique: some term rests only on discounted rows, as a level of two rows that lie far "
            "apart does, and nearby values of it fit just as well."
        ]


def _variance(start: Estimate, state: State) -> float:
    """What multiplies the inverse of X'WX, with Huber's correction for few rows."""
    n, totals = start.tally.n, state.totals
    inside = 1 - totals.discounted / n  # the mean of ψ', which is 0 or 1
    correction = 1 + start.rank * (1 - inside) / ((n - 1) * inside)
    return state.scale**2 * totals.psi_squares / start.df_resid * (correction / inside) ** 2

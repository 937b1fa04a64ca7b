"""Least squares, solved directly; and the theory that holds however its minimum was reached."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..advice import spelt
from ..errors import DataError
from ..estimate import Covariance, Estimate, Fit, FitStatistics, JointFit
from ..extended import ALL_SLICES
from ..inference import goodness
from ..inference.covariance import RobustErrors, with_sandwich
from ..rows.observations import Observations
from ..rows.summed import summed
from ..solvers.aliases import solve_choosing_aliases
from ..solvers.precision import SummedRows
from .protocol import Estimator

# With more columns than rows, finding which ones to leave out is slow and tells little. Past this it is refused.
_MOST_UNDETERMINED = 500


class LeastSquaresTheory(Estimator):
    """For an estimator that minimises the residual sum of squares, and keeps the direct solver's factor."""

    factor_follows_from_moments = True

    def is_least_squares(self, estimate: Estimate) -> bool:
        return estimate.fit.converged and estimate.has_all_moments

    def limitation(self, estimate: Estimate) -> str:
        if not estimate.fit.converged:
            return "the descent has not converged, so these are not the least-squares estimates"
        return "the design is too wide for its covariance to be kept"

    def notes(self, estimate: Estimate) -> list[str]:
        columns, n = len(estimate.design.layout.columns), estimate.tally.n
        return [too_few_rows(columns, n)] if columns > n else []

    def r_squared(self, estimate: Estimate) -> float:
        return goodness.r_squared(estimate)

    def statistics(self, estimate: Estimate) -> FitStatistics:
        statistics = super().statistics(estimate)
        if estimate.has_all_moments:
            statistics = statistics._replace(df_resid=estimate.df_resid, rank=estimate.rank)
        return goodness.with_normal_theory(statistics, estimate) if self.is_least_squares(estimate) else statistics

    def covariance(self, estimate: Estimate) -> Covariance | None:
        return residual_covariance(estimate) if self.is_least_squares(estimate) else None

    def with_robust_errors(self, estimate: Estimate, rows: Observations, errors: RobustErrors) -> Estimate:
        if self.covariance(estimate) is None:
            return super().with_robust_errors(estimate, rows, errors)
        return with_sandwich(estimate, rows, errors)

    def error_variance(self, estimate: Estimate) -> float:
        if self.is_least_squares(estimate):
            return goodness.residual_variance(estimate)
        return estimate.solution.rss / estimate.tally.n


@dataclass(frozen=True)
class LeastSquares(LeastSquaresTheory):
    """`extended` keeps the moments in the greatest precision whatever this fit needs, so that any rows can be added."""

    extended: bool = False

    method = "least squares"
    fits_from_moments = fits_in_batches = has_leave_one_out_formula = is_equivariant = True

    def fit(self, rows: Observations) -> Fit:
        return self.fit_moments(summed(rows)).for_target(0)

    def fit_moments(self, rows: SummedRows) -> JointFit:
        columns = len(rows.layout.columns)
        if self.extended and not rows.moments.precise:
            rows = replace(rows, moments=rows.resummed(ALL_SLICES))
        if columns > max(rows.n, _MOST_UNDETERMINED) and not rows.moments.precise:
            raise DataError(too_few_rows(columns, rows.n))
        return JointFit(*solve_choosing_aliases(rows))


def residual_covariance(estimate: Estimate) -> Covariance:
    """The one whose scale is the residual variance, with the estimate's sandwich if it has one."""
    df = estimate.sandwich.df if estimate.sandwich else estimate.df_resid
    return Covariance(scale=goodness.residual_variance(estimate), df=df, sandwich=estimate.sandwich)


def too_few_rows(columns: int, n: float) -> str:
    penalties = spelt(python="penalty=Ridge() or penalty=Lasso()", command="--ridge auto or --lasso auto")
    return (
        f"There are more columns ({columns:,}) than rows ({n:,.0f}), so the rows cannot determine them all. "
        f"Use fewer terms, or {penalties}."
    )

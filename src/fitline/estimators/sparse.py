"""Least squares on a sparse matrix with too many columns for the direct solver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..display import counted, listing, printable
from ..errors import DataError
from ..estimate import Estimate, Fit, FitStatistics
from ..inference import goodness
from ..limits import COLUMNS, WIDE_COLUMNS
from ..rows.holding import held
from ..rows.observations import Observations
from ..solvers import normal_cg
from ..solvers.columns import ScaledColumns
from .least_squares import too_few_rows
from .protocol import Estimator


@dataclass(frozen=True)
class SparseLeastSquares(Estimator):
    """It takes the place of `LeastSquares` for such a matrix."""

    method = "least squares, with conjugate gradients"
    most_columns = WIDE_COLUMNS
    why_not_from_moments = f"A sparse fit of over {COLUMNS:,} columns keeps no products of them"

    def fit(self, rows: Observations) -> Fit:
        columns = ScaledColumns(held(rows), standardize=True)
        if (count := int(columns.varies.sum()) + rows.layout.intercept) > rows.tally.n:
            raise DataError(too_few_rows(count, rows.tally.n))
        found = normal_cg.solve(columns)
        is_undetermined = found.misses > normal_cg.UNDETERMINED
        details = {
            "iterations": found.iterations,
            "gradient": found.gradient,
            "error": float(found.misses[~is_undetermined].max(initial=0)),
            "constant": np.flatnonzero(~columns.varies),
            "undetermined": np.flatnonzero(is_undetermined),
        }
        return Fit(columns.rows.moments, columns.solutions(found.slopes[None]).for_target(0), details=details)

    def warnings(self, estimate: Estimate) -> list[str]:
        if not len(positions := estimate.fit.details["undetermined"]):
            return []
        also = ", and perhaps not the intercept" if estimate.design.layout.intercept else ""
        return [
            f"The rows do not determine {counted(len(positions), 'slope')}{also}, since those columns are dependent or "
            f"very nearly so: {_named(estimate, positions)}. Of the estimates that fit equally well, these are the "
            "smallest on standardised columns. Do not interpret them, or predict a row that breaks the dependence."
        ]

    def notes(self, estimate: Estimate) -> list[str]:
        details = estimate.fit.details
        steps, undetermined = counted(details["iterations"], "iteration"), len(details["undetermined"])
        notes = [f"Converged in {steps}, to a gradient of {details['gradient']:.0e} of its first size."]
        if undetermined + len(details["constant"]) < estimate.design.layout.sparse:
            found = normal_cg.accuracy(details["error"], "other slopes" if undetermined else "slopes")
            notes[0] += f" On the same columns, {found}."
        if len(positions := details["constant"]):
            kind = "empty or constant" if estimate.design.layout.intercept else "empty"
            notes.append(
                f"The slope is set to 0 for {counted(len(positions), f'{kind} column')}, of which the rows tell "
                f"nothing: {_named(estimate, positions)}."
            )
        return notes

    def r_squared(self, estimate: Estimate) -> float:
        return goodness.r_squared(estimate)

    def statistics(self, estimate: Estimate) -> FitStatistics:
        return super().statistics(estimate)._replace(converged=True)

    def limitation(self, estimate: Estimate) -> str:
        return f"with over {COLUMNS:,} columns the design is too wide for its covariance to be found"

    def error_variance(self, estimate: Estimate) -> float:
        return estimate.solution.rss / estimate.tally.n


def _named(estimate: Estimate, positions: np.ndarray) -> str:
    names = estimate.design.names[estimate.design.layout.intercept :]
    return listing(printable(names[int(position)]) for position in positions)

"""Least squares with absorbed effects: the fit of the within response to the within predictors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..advice import option
from ..display import TIE, counted, listing, number
from ..effects.fitted import Effects
from ..effects.within import Absorption
from ..errors import OptionError
from ..estimate import Estimate, Fit, FitStatistics
from ..extended import ALL_SLICES, rounded
from ..inference import goodness
from ..inference.covariance import RobustErrors
from ..inference.covariance.hc import Heteroskedastic
from ..rows.observations import Observations
from ..solvers.aliases import solve_choosing_aliases
from ..solvers.precision import PROMISE
from ..solvers.solution import Solution
from .least_squares import LeastSquaresTheory


class WithEffects(LeastSquaresTheory):
    """What is said of a fit that may have absorbed effects."""

    factor_follows_from_moments = False  # there may be no columns, and it is small beside the effects

    def r_squared(self, estimate: Estimate) -> float:
        if estimate.effects is None:
            return super().r_squared(estimate)
        total = estimate.fit.details["total_squares"]
        return 1 - estimate.solution.rss / total if total else math.nan

    def statistics(self, estimate: Estimate) -> FitStatistics:
        within = goodness.r_squared(estimate) if estimate.effects else math.nan
        return super().statistics(estimate)._replace(within_r_squared=within if math.isfinite(within) else None)

    def with_robust_errors(self, estimate: Estimate, rows: Observations, errors: RobustErrors) -> Estimate:
        if estimate.effects and isinstance(errors, Heteroskedastic) and errors.uses_leverage:
            raise OptionError(
                f"{errors.name} needs each row's leverage, which absorbed effects do not give. "
                f"Use {option('se', 'hc1')} or clusters, or write the factors as C(...) terms."
            )
        return super().with_robust_errors(estimate, rows, errors)

    def facts(self, estimate: Estimate) -> list[str]:
        if (effects := estimate.effects) is None:
            return []
        levels = (
            f"{factor.label} ({counted(count, 'level')})" for factor, count in zip(effects.factors, effects.levels)
        )
        fact = f"Absorbed: {listing(levels, 20)}"
        if effects.components and effects.components > 1:
            fact += f", in {effects.components:,} connected sets"
        within = estimate.statistics.within_r_squared
        return [fact if within is None else f"{fact}; within R²{TIE}{within:.4f}"]

    def notes(self, estimate: Estimate) -> list[str]:
        effects = estimate.effects
        if effects is None or effects.has_exact_rank:
            return []
        redundant = number(sum(effects.levels) - effects.rank)
        return [
            f"The degrees of freedom assume that {redundant} of the effects are redundant, as the factors show two at "
            "a time. If three together make more so, the standard errors are slightly too large."
        ]

    def alias_cause(self, estimate: Estimate, position: int) -> str | None:
        factors = estimate.fit.details.get("determined_by", {}).get(estimate.design.names[position])
        if not factors:
            return None
        if len(factors) == 1:
            return f"it never varies within a level of {factors[0]}, whose effects are absorbed"
        return f"the absorbed effects of {listing(factors)} together determine it"

    def _details(self, absorption: Absorption, names: tuple[str, ...], moments: Any) -> dict[str, Any]:
        """`moments` are the within ones that were solved."""
        gone = np.flatnonzero(rounded(moments.squares())[1 : len(names) + 1] == 0).tolist()
        return {
            "total_squares": float(absorption.raw.centred_squares()[-1]),
            "determined_by": {names[position]: absorption.determining_factors(position + 1) for position in gone},
        }


@dataclass(frozen=True)
class AbsorbedLeastSquares(WithEffects):
    method = "least squares, with absorbed effects"
    why_not_from_moments = "Absorbed effects need the sums of every level"

    def fit(self, rows: Observations) -> Fit:
        absorption = Absorption(rows)
        rows.known_tally = absorption.tally
        if len(rows.layout.columns):
            within = absorption.summed()
            within.n -= absorption.system.rank
            moments, solutions = solve_choosing_aliases(within)
            solution = solutions.for_target(0)
        else:
            moments, solution = _without_predictors(absorption)
        return Fit(
            moments,
            solution,
            details=self._details(absorption, rows.design.names, moments),
            effects=Effects.of(absorption, solution),
            rows=absorption.rows(),
        )


def _without_predictors(absorption: Absorption) -> tuple[Any, Solution]:
    moments, nothing = absorption.moments, np.empty(0)
    if moments.roundoff * moments.gross_squares[-1] > PROMISE * moments.squares()[-1]:
        moments = absorption.precise_moments(ALL_SLICES)
    rss = float(rounded(moments.squares())[-1])
    return moments, Solution(moments.shift, nothing, nothing, rss, factor=np.empty((0, 0)), variances=nothing)

"""Two-stage least squares, with or without absorbed effects."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..display import TIE, counted, listing, number, p_value
from ..effects.fitted import Effects
from ..effects.linear_map import LinearMap
from ..effects.within import Absorption
from ..errors import DataError, FormulaError
from ..estimate import Covariance, Estimate, Fit, FitStatistics
from ..extended import Numbers, extend, like, rounded
from ..formula.matrix import MatrixDesign
from ..formula.panel import PanelDesign
from ..inference import goodness
from ..inference.contrasts import Contrast
from ..inference.covariance import RobustErrors
from ..inference.instruments import instrument_tests
from ..rows.observations import Observations
from ..rows.summed import summed
from ..solvers.precision import SummedRows, solve_accurately
from ..solvers.two_stage import TwoStages
from .absorbed import AbsorbedLeastSquares, WithEffects
from .least_squares import residual_covariance

_WEAK = 10  # Staiger and Stock's rule of thumb for the first-stage F
_MOST_CANCELLATION = 1e4  # how far a column's parts may exceed its spread, for float64 to be enough to make it


@dataclass(frozen=True)
class TwoStageLeastSquares(WithEffects):
    """Its moments are the second stage's, and its residual sum the model's own."""

    method = "two-stage least squares"
    why_not_from_moments = "A fit with instruments keeps only its second stage"

    def fit(self, rows: Observations) -> Fit:
        design = rows.design
        assert isinstance(design, PanelDesign)
        _require_enough(
            len(design.instruments), [design.names[position] for position in design.endogenous], FormulaError
        )
        whole = Observations(rows.source, rows.recipe._replace(design=design.with_instruments))
        absorption = Absorption(whole) if design.absorbed else None
        sums: SummedRows = absorption.summed() if absorption else summed(whole)
        rows.known_tally = absorption.tally if absorption else whole.tally
        sums.n -= absorption.system.rank if absorption else 0

        stages = TwoStages(sums, design.layout, design.endogenous)
        moments, solutions = stages.second
        solution = solutions.for_target(0)
        _require_identified(design, sums, stages)
        details = self._details(absorption, design.names, stages.first_moments) if absorption else {}
        details |= _test_statistics(stages, df=sums.n - np.count_nonzero(~solution.aliased), n=rows.tally.n)
        effects = Effects.of(absorption, solution) if absorption else None
        staged = _Staged(absorption.observations if absorption else whole, absorption, stages)
        return Fit(moments, solution, details=details, effects=effects, rows=staged)

    def with_errors(self, estimate: Estimate, rows: Any, errors: RobustErrors | None) -> Estimate:
        """Robust errors take a pass for the model, and one for each first stage."""
        names = _endogenous_names(estimate)
        classical = {name: rows.first_stage_f(estimate, index, None) for index, name in enumerate(names)}
        robust = errors and {name: rows.first_stage_f(estimate, index, errors) for index, name in enumerate(names)}
        details = {**estimate.fit.details, "first_stage_f": robust or classical, "classical_first_stage_f": classical}
        estimate = replace(estimate, fit=estimate.fit._replace(details=details))
        return self.with_robust_errors(estimate, rows.second_stage(estimate), errors) if errors else estimate

    def is_least_squares(self, estimate: Estimate) -> bool:
        return False

    def has_own_moments(self) -> bool:
        return False

    def limitation(self, estimate: Estimate) -> str:
        return "a fit with instruments does not minimise the residuals, as least squares does"

    def covariance(self, estimate: Estimate) -> Covariance:
        return residual_covariance(estimate)

    def error_variance(self, estimate: Estimate) -> float:
        return goodness.residual_variance(estimate)

    def statistics(self, estimate: Estimate) -> FitStatistics:
        normal = goodness.with_normal_theory(super().statistics(estimate), estimate)
        return normal._replace(log_likelihood=None, aic=None, bic=None)

    def facts(self, estimate: Estimate) -> list[str]:
        design, tests = estimate.design, instrument_tests(estimate)
        assert isinstance(design, PanelDesign) and tests
        strengths = listing((f"{number(value, 4)} for {name}" for name, value in tests.first_stage_f.items()), 20)
        facts = [f"Instruments: {listing(design.instruments, 20)}", f"First-stage F {strengths}"]
        for name, test in {"Wu-Hausman F": tests.wu_hausman, "Sargan χ²": tests.sargan}.items():
            if test:
                classical = ", by classical errors" if estimate.sandwich else ""
                facts.append(f"{name} {number(test.statistic, 4)} on {test.df} df, p{TIE}{p_value(test.p)}{classical}")
        return [*super().facts(estimate), *facts]

    def warnings(self, estimate: Estimate) -> list[str]:
        details, weak = estimate.fit.details, []
        for name, own in details["first_stage_f"].items():
            value = details["classical_first_stage_f"][name] if own is None else own
            if value is not None and value < _WEAK:
                weak.append(f"{number(value, 3)} for {name}" + (" (by classical errors)" if own is None else ""))
        if not weak:
            return []
        return [
            f"The instruments are weak: the first-stage F is {listing(weak)}, where at least {_WEAK} is needed. The "
            "estimates may be as biased as those of least squares, and their errors and tests cannot be trusted."
        ]

    def notes(self, estimate: Estimate) -> list[str]:
        details, design, notes = estimate.fit.details, estimate.design, super().notes(estimate)
        assert isinstance(design, PanelDesign)
        for position, name in zip(design.endogenous, _endogenous_names(estimate)):
            classical = details["classical_first_stage_f"][name]
            if estimate.solution.aliased[position] or details["first_stage_f"][name] is not None:
                continue
            if classical is None:
                notes.append(f"The instruments give {name} exactly, so it is fitted as by least squares.")
            else:
                notes.append(
                    f"{name} has no robust first-stage F, as when an instrument lies within one cluster or one row. "
                    f"By classical errors it is {number(classical, 4)}."
                )
        instrumented = [term for term in design.terms if term.positions.start in design.endogenous]
        for term in design.terms:
            within = [each.label for each in instrumented if set(each.columns) <= set(term.columns)]
            if within and term not in instrumented:
                notes.append(
                    f"{term.label} is taken to be exogenous, though it depends on {listing(within)}, which is "
                    "instrumented. It probably needs an instrument too."
                )
        return notes


class _Staged:
    """The rows, with their instruments and without any effects, as each stage sees them."""

    def __init__(self, rows: Observations, absorption: Absorption | None, stages: TwoStages) -> None:
        self._rows, self._absorption, self._stages = rows, absorption, stages

    def second_stage(self, estimate: Estimate) -> Observations:
        """The endogenous columns are their fitted values, and the response is moved so that the residuals stay."""
        stages, first = self._stages, self._stages.first
        slopes = estimate.design.layout.by_slot(estimate.solution.centred)[stages.endogenous]
        to_residuals = -stages.first_layout.by_slot(first.centred.T)  # of the first stages
        to_residuals[stages.endogenous, np.arange(len(stages.endogenous))] = 1.0
        matrix = like(to_residuals, np.eye(stages.response + 1))
        matrix[:, stages.endogenous] = matrix[:, stages.endogenous] - to_residuals
        matrix[:, -1] = matrix[:, -1] - to_residuals @ like(to_residuals, slopes)
        return self._combined(matrix, np.append(np.arange(stages.regressors.target), stages.response), estimate)

    def first_stage_f(self, estimate: Estimate, index: int, errors: RobustErrors | None) -> float | None:
        """The test that the instruments add nothing to the exogenous columns."""
        stages = self._stages
        layout, solution = stages.first_layout, stages.first.for_target(index)
        slots = np.concatenate([[0], layout.columns[layout.intercept :], [stages.endogenous[index]]])
        design = MatrixDesign.of(len(slots) - 2, layout.intercept, sparse=False)
        moments, solution = stages.first_moments.select(slots), solution._replace(shift=solution.shift[slots])
        estimator = AbsorbedLeastSquares()
        first = replace(
            estimate, estimator=estimator, design=design, fit=Fit(moments, solution, effects=estimate.effects)
        )
        if not solution.rss:  # the instruments give the column exactly, or nothing is left of it
            return None
        if errors:
            first = estimator.with_robust_errors(
                first, self._combined(np.eye(stages.response + 1), slots, first), errors
            )
        statistic = Contrast.of_effects(first)[-stages.instrument_count :].f_test().statistic
        return statistic if math.isfinite(statistic) else None

    def _combined(self, matrix: Numbers, slots: np.ndarray, estimate: Estimate) -> Observations:
        """The estimate's rows: those slots of the rows times the matrix, which applies to them less their shift."""
        moments, shift = self._stages.first_moments, self._stages.first.shift  # with absorbed effects the shift is 0
        matrix = extend(matrix[:, slots])
        matrix[0] = matrix[0] + shift[slots]
        parts = np.abs(rounded(matrix)).T @ np.sqrt(moments.gross_squares)
        if (parts <= _MOST_CANCELLATION * np.sqrt(np.abs(rounded(estimate.moments.squares())))).all():
            matrix = rounded(matrix)
        within = self._absorption.map if self._absorption else LinearMap(shift)
        return replace(within, matrix=matrix).of(self._rows, estimate.design.layout)


def _endogenous_names(estimate: Estimate) -> list[str]:
    assert isinstance(estimate.design, PanelDesign)
    return [estimate.design.names[position] for position in estimate.design.endogenous]


def _test_statistics(stages: TwoStages, df: float, n: int) -> dict[str, Any]:
    """Wu-Hausman's F and Sargan's χ², each with its degrees of freedom; or None where there is nothing to test."""
    (rss,), aliased = stages.second[1].rss, stages.second[1].aliased
    added, remaining, count = stages.control_function()
    estimated = np.count_nonzero(np.isin(stages.regressors.columns[~aliased], stages.endogenous))
    spare = stages.instrument_count - int(estimated)
    has_hausman, df = count > 0 and df > count and remaining > 0, float(df)
    return {
        "wu_hausman": [added / count / (remaining / (df - count)), count, df - count] if has_hausman else None,
        "sargan": [n * stages.explained_residuals() / float(rss), spare]
        if spare > 0 and rss > 0 and estimated
        else None,
    }


def _require_enough(instruments: int, endogenous: list[str], kind: type[Exception], cause: str = "") -> None:
    if instruments < len(endogenous):
        raise kind(
            f"There are too few instruments: {counted(instruments, 'instrument')} for "
            f"{counted(len(endogenous), 'instrumented column')}, {listing(endogenous)}.{cause} "
            "Give at least one for each."
        )


def _require_identified(design: PanelDesign, sums: SummedRows, stages: TwoStages) -> None:
    """A column that has no estimate must be one that least squares would have had none for."""
    aliased = stages.second[1].aliased
    if not aliased.any():
        return
    own = sums.layout._replace(columns=design.layout.columns)
    _, plain = solve_accurately(replace(sums, layout=own, moments=stages.first_moments), estimates_only=True)
    if np.count_nonzero(aliased) <= np.count_nonzero(plain.aliased):
        return
    names = [design.names[position] for position in design.endogenous if not plain.aliased[position]]
    others = "the other terms or the absorbed effects" if design.absorbed else "the other terms"
    _require_enough(stages.instrument_count, names, DataError, f" One that {others} determine does not count.")
    raise DataError(
        f"The instruments do not move {listing(names)} apart from the other terms, so the model is not identified. "
        "Use other instruments."
    )

"""Sums of squares and variance inflation by term, from the moments with the columns in other orders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..display import listing
from ..errors import FitlineError
from ..estimate import Estimate
from ..extended import rounded
from ..limits import require_choice
from ..solvers.precision import SummedRows, solve_accurately
from ..solvers.problem import Problem
from ..solvers.solution import Solutions
from ..table import Table
from .aliasing import Aliasing
from .contrasts import Contrast


class _Line(NamedTuple):
    """A term's part in the table."""

    effects: Contrast  # they give its sum of squares
    tested: Contrast  # the same, unless robust errors and terms that contain it make a difference


def anova_table(estimate: Estimate, kind: int) -> Table:
    """Type I takes the terms in order, type II each after all that do not contain it, and type III each after all."""
    estimate.require_least_squares("analysis of variance")
    require_choice("kind", kind, (1, 2, 3))
    label = estimate.sandwich.label if estimate.sandwich else "classical"
    note = f"Type {'I' * kind} sums of squares. Errors in the F tests: {label}."
    if kind == 1 and estimate.sandwich:
        note = "Type I sums of squares. Errors in the F tests: classical, unlike the model's. For its own, use type II."
        estimate = replace(estimate, sandwich=None)
    if kind == 3 and estimate.solution.aliased.any():
        note += " Some terms are aliased, so each test is of only what the data determine, and may have fewer df."
    lines = list({1: _sequential, 2: _each_after_the_others, 3: _each_after_all}[kind](estimate))
    tests = [line.tested.f_test() for line in lines]
    return Table(
        {
            "term": [*(term.label for term in estimate.design.terms), "Residuals"],
            "df": np.array([*(test.df for test in tests), estimate.df_resid], int),
            "sum_sq": np.array(
                [
                    *(line.effects.sum_of_squares() if len(line.effects) else np.nan for line in lines),
                    estimate.solution.rss,
                ]
            ),
            "f": np.array([*(test.statistic for test in tests), np.nan]),
            "p": np.array([*(test.p for test in tests), np.nan]),
        },
        notes=[note],
    )


def _sequential(estimate: Estimate) -> Iterator[_Line]:
    effects, aliased = Contrast.of_effects(estimate), estimate.solution.aliased
    if aliased.any():  # the fit may have left out an earlier term in favour of a later one
        solutions, _ = _solve_in_order(estimate, range(len(aliased)), 0)
        effects, aliased = _effects(estimate, range(len(aliased)), solutions, ~solutions.aliased), solutions.aliased
    effects_before = np.append(0, np.cumsum(~aliased))  # each coefficient
    for term in estimate.design.terms:
        own = effects[effects_before[term.positions.start] : effects_before[term.positions.stop]]
        yield _Line(own, own)


def _each_after_the_others(estimate: Estimate) -> Iterator[_Line]:
    """With robust errors, a term's test is what it adds to Wald's statistic for those that contain it, as in car."""
    terms, coefficients = estimate.design.terms, Contrast.of_coefficients(estimate)
    interactions = [term for term in terms if len(term.factors) > 1]
    for term in terms:
        containing = [
            position for other in interactions if term.factors < other.factors for position in other.positions
        ]
        if len(term.positions) == 1 and not containing and estimate.solution.dependencies is None:
            own = coefficients[term.positions.start : term.positions.stop]
            yield _Line(own, own)
            continue
        others = sorted(set(range(len(coefficients))).difference(term.positions, containing))
        own = tested = added_after(estimate, others, term.positions)
        if (
            estimate.sandwich
            and len(own)
            and len(later := added_after(estimate, [*others, *term.positions], containing))
        ):
            tested = own.given(later)
        yield _Line(own, tested)


def _each_after_all(estimate: Estimate) -> Iterator[_Line]:
    """Where an empty cell or an aliased term leaves part of a hypothesis open, the rest is tested."""
    aliasing = Aliasing(estimate)
    for index in range(len(estimate.design.terms)):
        weights = aliasing.determined_part(estimate.design.marginal_hypothesis(index))
        own = Contrast.of(estimate, np.where(estimate.solution.aliased, 0.0, weights))
        yield _Line(own, own)


def added_after(estimate: Estimate, before: Sequence[int], added: Sequence[int]) -> Contrast:
    """The effects of some coefficients' columns, after some others. A column that is aliased there has none."""
    if not added:
        return Contrast.of_coefficients(estimate)[:0]
    order = [*before, *added]
    return _effects(estimate, order, *_solve_in_order(estimate, order, len(before)))


def _effects(estimate: Estimate, order: Sequence[int], solutions: Solutions, chosen: np.ndarray) -> Contrast:
    """Some of the effects of a fit to the columns in that order, as a contrast of the estimate's own."""
    # In the design's own order, the combinations of columns that are orthonormal and orthogonal to those before.
    assert solutions.factor is not None
    directions, solution = solutions.factor[:, chosen].T, estimate.solution  # (added, order)
    problem = Problem.of(estimate.moments, estimate.design.layout)
    # Each direction q has the effect q'X'Wy, and stands at q'X'WXT among the fit's own effects: (added, rank).
    loadings = rounded(directions @ problem.gram[order] @ solution.factor)[:, ~solution.aliased]
    effects = rounded(problem.cross[0, order] @ directions.T)
    return Contrast(effects, loadings, estimate.require_covariance("tests"), is_orthonormal=True)


def vif_table(estimate: Estimate) -> Table:
    estimate.require_least_squares("variance inflation factors")
    if not estimate.has_constant:
        raise FitlineError("Variance inflation is measured against the intercept, and this model has none.")
    if estimate.solution.aliased.any():
        aliased = listing(np.array(estimate.design.names)[estimate.solution.aliased])
        raise FitlineError(
            f"Variance inflation is infinite, because other terms determine {aliased}. Remove that first."
        )
    terms = [term for term in estimate.design.terms if term.positions]
    logs = np.array([log_inflation(estimate, term.positions) for term in terms])
    df = np.array([len(term.positions) for term in terms], int)
    with np.errstate(over="ignore"):
        gvif, adjusted = np.exp(logs), np.exp(logs / (2 * df))
    return Table({"term": [term.label for term in terms], "gvif": gvif, "df": df, "gvif_adjusted": adjusted})


def log_inflation(estimate: Estimate, positions: Sequence[int]) -> float:
    """The log of Fox and Monette's generalised VIF: the columns' volume alone, over what the others leave of it."""
    layout, variances = estimate.design.layout, estimate.solution.variances
    assert variances is not None
    if len(positions) == 1:
        (position,) = positions
        return float(np.log(variances[position] * estimate.moments.centred_squares()[layout.columns[position]]))

    def log_volume_after(before: Sequence[int]) -> float:
        solutions, last = _solve_in_order(estimate, [*before, *positions], len(before))
        # The factor's diagonal holds the reciprocal of the norm of what remains of each column.
        return -2 * float(np.log(rounded(solutions.factor).diagonal()[last]).sum())

    others = sorted(set(range(len(layout.columns))).difference(positions))
    return log_volume_after([0] if layout.intercept else []) - log_volume_after(others)


def _solve_in_order(estimate: Estimate, order: Sequence[int], first: int) -> tuple[Solutions, np.ndarray]:
    """The fit to those coefficients' columns; and the positions, from `first` on, that are not aliased in it."""
    layout = estimate.design.layout
    rows = SummedRows(estimate.moments, layout._replace(columns=layout.columns[order]), n=estimate.tally.n)
    _, solutions = solve_accurately(rows, estimates_only=True)
    return solutions, first + np.flatnonzero(~solutions.aliased[first:])

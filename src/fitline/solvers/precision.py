"""The one ladder of precision. Every solve starts in float64, and climbs only as far as its own error requires:

1. the float64 moments;
2. for a small fit that just misses, a correction from its float64 residuals;
3. the rows summed again to about 21 digits, if that looks like enough;
4. the same to about 31 digits;
5. the residual sum taken from the residuals themselves.

On rungs 3 and 4 a wide fit first tries to keep its float64 factor, and only refine its estimates.
Whatever error is left at the top travels with the solution.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..extended import ALL_SLICES, ROUNDOFF, SLICED_ROUNDOFF, Numbers, rounded
from ..moments import Moments
from .direct import solve
from .independent import solve_without_dependent
from .problem import Problem
from .refinement import FEWEST_COLUMNS, refined
from .solution import Solutions, column_shifts, estimate_error, standard_error_error, uncentred

PROMISE = 1e-10
_SMALL_PROMISE = 1e-13
_SMALL_VALUES = 10_000
_MARGIN = 4  # a value within this many times its estimated error of 0 is taken to be 0


def promise(rows: int, layout: Layout) -> float:
    """The relative error that a single fit of this size stays within."""
    values = rows * (len(layout.columns) - layout.intercept)
    return _SMALL_PROMISE if values <= _SMALL_VALUES else PROMISE


class ResidualSums(NamedTuple):
    squares: np.ndarray  # (targets,): e'We
    error: float = 0.0  # relative, beyond that of the arithmetic on each row


@dataclass
class SummedRows:
    """Some rows' moments, and the ways back to the rows for when those are not precise enough.

    As it stands there is no way back, and only the arithmetic can be improved. Subclasses add the ways that they have.
    """

    moments: Moments
    layout: Layout
    n: float  # observations
    goal: float = PROMISE

    def resummed(self, slices: int) -> Moments:
        """The moments in extended precision, from that many slices."""
        return self.moments.extended()

    def residual_products(self, solutions: Solutions) -> np.ndarray | None:
        """In float64, e'WZ for each target's residuals e, where Z has e in that target's own slot."""
        return None

    def residual_squares(self, solutions: Solutions) -> ResidualSums | None:
        """From residuals that are found in extended precision."""
        return None

    def column_uncertainty(self) -> Numbers:
        """How far each column's norm is in doubt, in rows that cannot be summed again."""
        return 0.0


def solve_accurately(
    rows: SummedRows,
    *,
    pose: Callable[[Moments, Layout], Problem] = Problem.of,
    aliased: np.ndarray | None = None,
    estimates_only: bool = False,
) -> tuple[Moments, Solutions]:
    """The solutions for the rows' targets, and the moments that gave them. The targets climb together.

    Args:
        pose: makes the equations from the moments.
        aliased: the columns to leave out, if they are known.
        estimates_only: whether the residual sum may be left as inexact as it comes.
    """

    def errors_of(solutions: Solutions) -> np.ndarray:
        return worst_errors(solutions, rows.n, rss_errors=0.0 if estimates_only else None)

    def attempt(moments: Moments) -> tuple[Problem, Solutions | None, np.ndarray]:
        problem = pose(moments, rows.layout)
        uncertainty = rows.column_uncertainty() if problem.precise else 0.0
        if problem.precise and (solutions := solve_without_dependent(problem, aliased, uncertainty)):
            errors = errors_of(solutions)
            if errors.max() <= min(rows.goal, PROMISE):
                return problem, solutions, errors
        solutions = solve(problem, aliased, uncertainty, is_accurate=lambda found: errors_of(found).max() <= rows.goal)
        return problem, solutions, errors_of(solutions) if solutions else np.array([math.inf])

    moments = rows.moments
    problem, solutions, errors = attempt(moments)
    if solutions and max(errors.tolist()) <= rows.goal:
        return moments, solutions
    if not moments.precise:
        if solutions and errors.max() <= PROMISE and (corrected := _corrected(rows, solutions)):
            return moments, corrected
        rough = solutions if solutions and _may_be_refined(rows, solutions) else None
        for slices in _slices_to_try(rows, errors.max()):
            moments = rows.resummed(slices)
            if rough:
                centred_alike = moments.about(rough.shift) if rows.layout.intercept else moments
                solutions, errors = refined(pose(centred_alike, rows.layout), rough, rows.n)
                if errors.max() <= rows.goal:
                    return centred_alike, solutions
            problem, solutions, errors = attempt(moments)
            assert solutions
            if errors.max() <= rows.goal and (slices == ALL_SLICES or not _has_doubtful_alias(problem, solutions)):
                return moments, solutions
    assert solutions
    if not estimates_only and (sums := rows.residual_squares(solutions)):
        solutions, errors = _with_residual_sums(problem, solutions, sums, rows.n)
    return moments, solutions._replace(errors=np.where(errors > rows.goal, errors, 0.0))


def accurate_rss(rows: SummedRows, shift: np.ndarray, centred: Numbers) -> float:
    """The weighted sum of squared errors on the rows, at coefficients that were found elsewhere, about `shift`."""
    rss, error = rss_at(rows.moments, rows.layout, shift, centred)
    for slices in _slices_to_try(rows, error):
        if error > rows.goal:
            rss, error = rss_at(rows.resummed(slices), rows.layout, shift, centred)
    return rss


def rss_at(moments: Moments, layout: Layout, shift: np.ndarray, centred: Numbers) -> tuple[float, float]:
    """The same from these moments alone, and its relative error."""
    problem = Problem.of(moments.about(shift), layout)
    rss = float(problem.rss(centred[None])[0])
    noise = problem.roundoff * float(problem.gross_rss(rounded(centred))[0])
    return rss, noise / rss if rss else math.inf


def worst_errors(solutions: Solutions, n: float, rss_errors: Numbers | None = None) -> np.ndarray:
    """For each target, the estimated relative error of its worst estimate or standard error.

    `rss_errors` is given where the residual sums did not come from the moments, or do not matter.
    """
    assert solutions.sensitivity and solutions.variances is not None
    roundoff, amplification, gross_rss = solutions.sensitivity
    variances, estimates, rss = solutions.variances, solutions.estimates, solutions.rss
    if solutions.dependencies is not None:
        kept = ~solutions.aliased
        amplification, variances, estimates = amplification[kept], variances[kept], estimates[:, kept]
    df = n - len(variances)
    if df <= 0 and rss_errors is None:  # an exact fit, whose residual sum only the residuals can show to be 0
        return np.full(len(rss), math.inf)

    with np.errstate(all="ignore"):  # the arrays below are (p, targets)
        amplification, variances, estimates = amplification[:, None], variances[:, None], estimates.T
        of_estimates = estimate_error(roundoff, amplification, gross_rss, variances, estimates, rss / max(df, 1))
        if rss_errors is None:
            of_std_errors = standard_error_error(roundoff, amplification, gross_rss, variances, rss)
        else:
            of_std_errors = np.maximum(standard_error_error(roundoff, amplification, 0.0, variances, rss), rss_errors)
            of_estimates[(estimates == 0) & (rss == 0)] = 0.0  # a 0 in an exact fit has nothing to be relative to
        worst = np.maximum.reduce(np.maximum(of_estimates, of_std_errors), initial=0.0)
    return np.fmin(worst, math.inf)  # NaN becomes infinite


def _slices_to_try(rows: SummedRows, float_error: float) -> tuple[int, ...]:
    """One slice is much the quicker, so it goes first if the float64 error shows that it should be enough."""
    expected_error = float_error * SLICED_ROUNDOFF[1] / rows.moments.roundoff
    one_may_do = rows.goal == PROMISE and float_error < 0.01 and expected_error < PROMISE / 2
    return (1, ALL_SLICES) if one_may_do else (ALL_SLICES,)


def _may_be_refined(rows: SummedRows, solutions: Solutions) -> bool:
    """Whether it is wide, and its float64 factor is good enough for the standard errors."""
    assert solutions.sensitivity and solutions.variances is not None
    roundoff, amplification, _ = solutions.sensitivity
    if not FEWEST_COLUMNS <= len(amplification) < rows.n:
        return False
    return bool(standard_error_error(roundoff.max(), amplification, 0.0, solutions.variances, 1.0).max() <= rows.goal)


def _has_doubtful_alias(problem: Problem, solutions: Solutions) -> bool:
    """Short of the top rung, only a constant column can be told from a nearly dependent one."""
    return bool(problem.column_gross[solutions.aliased].any())


def _corrected(rows: SummedRows, solutions: Solutions) -> Solutions | None:
    """A step of iterative refinement from the float64 residuals, if that reaches the goal.

    The moments lose digits as the ratio of the fit's squares to the residuals'. The residuals lose only as its root.
    """
    products = rows.residual_products(solutions)
    if products is None:
        return None
    assert solutions.sensitivity and solutions.variances is not None
    layout, shift, factor = rows.layout, solutions.shift, rounded(solutions.factor)
    targets = list(layout.targets)
    effects = products[:, layout.columns].dot(factor)
    centred = solutions.centred + effects.dot(factor.T)
    rss = products[:, targets].diagonal() - np.vecdot(effects, effects)
    corrected = solutions._replace(
        centred=centred,
        estimates=uncentred(layout, shift, centred, shift[targets]),
        rss=rss,
        sensitivity=solutions.sensitivity._replace(gross_rss=rss),
    )

    # The error in the residuals' norm, if all their roundings leant one way; and what it does to each estimate.
    roundoff, _, gross_rss = solutions.sensitivity
    of_inputs = roundoff - rows.moments.roundoff  # the sums' own share no longer counts, but each residual's does
    noise = (of_inputs + ROUNDOFF) * np.sqrt(gross_rss)
    unit_errors = np.sqrt(solutions.variances)
    errors = noise[:, None] * unit_errors
    errors[:, 0] += ROUNDOFF * (np.abs(centred).dot(np.abs(column_shifts(layout, shift))) + np.abs(shift[targets]))
    std_errors = np.sqrt(rss / (rows.n - len(factor)))[:, None] * unit_errors
    estimates_hold = (errors <= rows.goal * np.maximum(np.abs(corrected.estimates), std_errors)).all()
    std_errors_hold = (worst_errors(corrected, rows.n) + noise / np.sqrt(rss) <= rows.goal).all()
    return corrected if estimates_hold and std_errors_hold else None


def _with_residual_sums(
    problem: Problem, solutions: Solutions, sums: ResidualSums, n: float
) -> tuple[Solutions, np.ndarray]:
    """The solutions with residual sums that came from the residuals, and their errors. Noise about 0 becomes 0."""
    assert solutions.sensitivity
    layout, (roundoff, amplification, gross_rss) = problem.layout, solutions.sensitivity
    # The error in the residuals' norm. A computed column is rounded relative to its whole size, not only its spread.
    offsets = np.where(np.isin(layout.columns, layout.inexact), np.abs(column_shifts(layout, problem.shift)), 0.0)
    noise = roundoff * (np.sqrt(gross_rss) + math.sqrt(problem.weight) * (np.abs(rounded(solutions.centred)) @ offsets))
    # And what the estimates' own errors add to that norm.
    drift = noise * math.sqrt(np.sum(rounded(solutions.factor) ** 2 * problem.column_gross[:, None]))

    norms = np.sqrt(sums.squares)
    is_exact = ~(norms > _MARGIN * (noise + drift)) | (n <= np.count_nonzero(~solutions.aliased))
    # In an exact fit, the estimates that are 0 but for rounding: (targets, p).
    is_noise = is_exact[:, None] & (np.abs(solutions.estimates) <= _MARGIN * noise[:, None] * np.sqrt(amplification))
    solutions = solutions._replace(
        rss=np.where(is_exact, 0.0, sums.squares), estimates=np.where(is_noise, 0.0, solutions.estimates)
    )
    with np.errstate(all="ignore"):
        rss_errors = np.where(is_exact, 0.0, noise / norms + drift**2 / sums.squares)
    return solutions, worst_errors(solutions, n, rss_errors + sums.error)

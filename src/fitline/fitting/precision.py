"""Least squares to the promised accuracy: in float64 where that can vouch for it, and otherwise in more."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..block import Block, Layout
from ..errors import DataError
from ..estimate import Tally
from ..extended import ALL_SLICES, ROUNDOFF, SLICED_ROUNDOFF, extend, like, rounded
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from ..moments import Moments, moments_of
from ..moments.products import times
from ..solvers.direct import solve
from ..solvers.solution import Problem, Sensitivity, Solution, estimate_error, origins, standard_error_error, uncentred

PROMISE = 1e-10
_SMALL_PROMISE = 1e-13
_SMALL_VALUES = 10_000

# Applies a function to every block, made in extended precision, and merges the results.
Passes = Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any]


class Solved(NamedTuple):
    moments: Moments
    solution: Solution
    error: float  # 0 if the promise is kept


def promise(tally: Tally, layout: Layout) -> float:
    return _SMALL_PROMISE if tally.rows * (len(layout.columns) - layout.intercept) <= _SMALL_VALUES else PROMISE


def least_squares(
    passes: Passes,
    layout: Layout,
    moments: Moments,
    tally: Tally,
    goal: float,
    label: Callable[[int], str],
    precise: bool = False,
) -> Solved:
    """Start from the float64 moments. `label` names a slot, and `precise` goes straight to the greatest precision."""
    solution = None if precise else solve(Problem.of(moments, layout))
    if (error := worst_error(solution, tally.n)) <= goal:
        assert solution
        return Solved(moments, solution, 0.0)
    if solution and error <= PROMISE and (polished := _polished(passes, layout, moments, solution, tally.n, goal)):
        return Solved(moments, polished, 0.0)
    require_range(passes, moments, label)
    one_may_do = goal == PROMISE and error < 0.01 and error * SLICED_ROUNDOFF[1] / moments.roundoff < goal / 2
    for slices in (1, ALL_SLICES) if one_may_do else (ALL_SLICES,):
        moments = passes(partial(moments_of, slices=slices), Moments.merge)
        solution = solve(problem := Problem.of(moments, layout))
        assert solution
        if worst_error(solution, tally.n) <= goal and is_settled(problem, solution):
            return Solved(moments, solution, 0.0)
    assert solution
    solution, error = with_rss(problem, solution, residual_sum(passes, layout, solution), tally.n)
    return Solved(moments, solution, error if error > goal else 0.0)


def worst_error(solution: Solution | None, n: float, rss_error: float | None = None) -> float:
    """The estimated relative error of the worst estimate or standard error. `rss_error` is for a sum found apart."""
    if solution is None or solution.sensitivity is None or solution.variances is None:
        return math.inf
    roundoff, reaches, line = solution.sensitivity
    terms = [
        term for term in zip(reaches.tolist(), solution.variances.tolist(), solution.estimates.tolist()) if term[1]
    ]
    df, worst = n - len(terms), rss_error or 0.0
    if df <= 0 and rss_error is None:
        return math.inf  # an exact fit, whose residual sum only the residuals can show to be 0
    rss, rss_line = solution.rss, line if rss_error is None else 0.0
    residual_variance = rss / max(df, 1)
    errors = [standard_error_error(roundoff, reach, rss_line, variance, rss) for reach, variance, _ in terms]
    errors += [
        estimate_error(roundoff, reach, line, variance, value, residual_variance)
        for reach, variance, value in terms
        if value or rss
    ]
    return math.inf if math.isnan(sum(errors)) else max(worst, *errors, 0.0)


def _polished(
    passes: Passes, layout: Layout, moments: Moments, solution: Solution, n: float, goal: float
) -> Solution | None:
    """A small, close fit corrected from its float64 residuals, if that reaches the goal.

    The moments lose digits as the ratio of the fit's squares to the residuals'. The residuals lose only as its root.
    """
    line, shift, factor = residual_line(layout, solution, False), solution.shift, rounded(solution.factor)

    def products(block: Block) -> np.ndarray:
        block = block.kept()
        rows = block.stacked(with_sparse=True, less=shift)
        rows[layout.target] = residuals = line.dot(rows)
        return rows.dot(residuals if block.weights is None else residuals * block.weights)

    sums = passes(products, np.add)
    effects = sums[layout.columns].dot(factor)
    centred, rss = solution.centred + factor.dot(effects), float(sums[layout.target] - effects.dot(effects))
    estimates = uncentred(layout, shift, centred, shift[-1])
    assert solution.sensitivity and solution.variances is not None
    roundoff, reach, size = solution.sensitivity
    noise = (roundoff - moments.roundoff + ROUNDOFF) * math.sqrt(size)  # of the residuals' norm, if all leant one way
    errors = np.sqrt(solution.variances) * noise
    errors[0] += ROUNDOFF * float(np.abs(origins(layout, shift) * centred).sum() + abs(shift[-1]))
    allowed = goal * np.maximum(np.abs(estimates), np.sqrt(solution.variances * (rss / (n - len(centred)))))
    polished = Solution(
        shift, centred, estimates, rss, factor, solution.variances, None, Sensitivity(roundoff, reach, rss)
    )
    return polished if (errors <= allowed).all() and worst_error(polished, n) + noise / math.sqrt(rss) <= goal else None


def is_settled(problem: Problem, solution: Solution) -> bool:
    """Whether the moments are fine enough to tell an aliased column from a nearly dependent one."""
    return problem.roundoff <= SLICED_ROUNDOFF[ALL_SLICES] or not problem.bulk[:-1][solution.aliased].any()


def residual_line(layout: Layout, solution: Solution, precise: bool) -> Any:
    """The vector by slot whose product with a shifted row is its residual."""
    line = layout.by_slot(-(extend(solution.centred) if precise else rounded(solution.centred)))
    line[layout.target] = like(line, 1.0)
    return line


def residual_sum(passes: Passes, layout: Layout, solution: Solution) -> float:
    line, shift = residual_line(layout, solution, True), solution.shift

    def squares(block: Block) -> float:
        block = block.kept()
        return float(np.sum(times(block, shift, line).high ** 2 * (1 if block.weights is None else block.weights)))

    return passes(squares, float.__add__)


def with_rss(problem: Problem, solution: Solution, rss: float, n: float) -> tuple[Solution, float]:
    """The solution with a residual sum that was taken from the residuals, and its error. Noise about 0 becomes 0."""
    assert solution.sensitivity
    roundoff, reach, line = solution.sensitivity
    offsets = origins(problem.layout, problem.shift) * np.isin(problem.layout.columns, problem.layout.inexact)
    # Of the residuals' norm. A computed column is rounded relative to its whole size, and not only to its spread.
    noise = roundoff * (math.sqrt(line) + math.sqrt(problem.weight) * np.abs(offsets * rounded(solution.centred)).sum())
    drift = noise * math.sqrt(
        np.sum(rounded(solution.factor) ** 2 * problem.bulk[:-1, None])
    )  # from the estimates' errors
    if math.sqrt(rss) > 4 * (noise + drift) and n > np.count_nonzero(~solution.aliased):
        solution = solution._replace(rss=rss)
        return solution, worst_error(solution, n, noise / math.sqrt(rss) + drift**2 / rss)
    estimates = np.where(np.abs(solution.estimates) <= 4 * noise * np.sqrt(reach), 0.0, solution.estimates)
    solution = solution._replace(rss=0.0, estimates=estimates)
    return solution, worst_error(solution, n, 0.0)


def require_range(passes: Passes, moments: Moments, label: Callable[[int], str]) -> None:
    """Refuse a column whose squares overflow or vanish. A pass looks only if the moments suggest one."""
    bulk = moments.all_gross_squares()
    suspects: Sequence[int] = np.flatnonzero(~((bulk > SMALLEST_VALUE**2) & (bulk < LARGEST_VALUE**2))).tolist()
    height = len(moments.shift)
    if not any(slot < height or bulk[slot] != 0 for slot in suspects):
        return

    def largest(block: Block) -> np.ndarray:
        block, sizes = block.kept(), np.zeros(len(bulk))
        for run in block.runs(4096):
            sizes[:height] = np.maximum(sizes[:height], np.abs(run.stacked()).max(axis=1, initial=0))
        if block.sparse:
            np.maximum.at(sizes[height:], block.sparse.indices, np.abs(rounded(block.sparse.values)))
        return sizes

    for slot, size in enumerate(passes(largest, np.maximum)):
        if size and not SMALLEST_VALUE <= size <= LARGEST_VALUE:
            raise DataError(
                f"The largest value of {label(slot)} is about {size:.0e}, and the limits are {SMALLEST_VALUE:.0e} and "
                f"{LARGEST_VALUE:.0e}. Change its units, or correct that value."
            )
    if not np.isfinite(bulk).all() or bulk[0] < SMALLEST_VALUE**2:
        raise DataError("The weights are too large or too small for the sums of squares. Rescale them.")

"""Which of some dependent columns to leave out.

The solver leaves out the later ones, as R does. That would blame a category's levels for a term that they determine,
and leave that term with an estimate that means nothing. So the choice is made again, from the identities found.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..block import CrossedTerm, Layout
from ..extended import rounded
from ..moments import Moments
from .direct import storage_noise
from .precision import SummedRows, solve_accurately
from .solution import Solution, Solutions, uncentred


def solve_choosing_aliases(rows: SummedRows, *, estimates_only: bool = False) -> tuple[Moments, Solutions]:
    """`solve_accurately`, with the aliased columns that `_preferred` picks."""
    moments, solutions = solve_accurately(rows, estimates_only=estimates_only)
    layout = rows.layout
    if solutions.dependencies is None or not layout.crossed:
        return moments, solutions
    aliased = _preferred(moments, layout, solutions.for_target(0))
    if np.array_equal(aliased, solutions.aliased):
        return moments, solutions
    return solve_accurately(replace(rows, moments=moments), aliased=aliased, estimates_only=estimates_only)


def identities(moments: Moments, layout: Layout, solution: Solution) -> np.ndarray:
    """For each aliased term, a row of weights w with Xw = 0. Its own is 1, and any within rounding is 0."""
    assert solution.dependencies is not None
    weights, aliased = rounded(uncentred(layout, solution.shift, solution.dependencies.T)), solution.aliased
    spreads, means = _spreads(moments, layout), np.abs(moments.means()[layout.columns])
    rounding = np.maximum(1e-8 * spreads, 1e-13 * means)[aliased]
    rounding += np.abs(weights) @ storage_noise(layout, np.hypot(spreads, means), spreads)
    weights = np.where(np.abs(weights) * spreads > rounding[:, None], weights, 0.0)
    weights[:, aliased] = np.eye(len(weights))
    return weights


def _spreads(moments: Moments, layout: Layout) -> np.ndarray:
    return np.sqrt(moments.all_gross_squares() / moments.weight)[layout.columns]


def _preferred(moments: Moments, layout: Layout, solution: Solution) -> np.ndarray:
    """The columns to leave out. Each step takes the later columns first, and all that it can:

    1. any numeric term's baseline that the user named, and the numeric terms that no category is crossed with;
    2. a whole term that finer categories determine;
    3. the other terms that have a number in them;
    4. any other named baseline, and then the rest.
    """
    spreads = _spreads(moments, layout)
    remaining = _Identities(identities(moments, layout, solution) * np.where(spreads > 0, spreads, 1.0))
    everything = range(len(layout.columns) - 1, layout.intercept - 1, -1)
    crossed = [term for term in layout.crossed if not _is_like_a_number(term, layout)]
    of_crossed = {position for term in crossed for position in term.positions}
    of_levels = {position for term in crossed if not term.has_numbers for position in term.positions}

    chosen = remaining.solve_for(position for position in layout.named_baselines if position not in of_levels)
    chosen += remaining.solve_for(position for position in everything if position not in of_crossed)
    for term in sorted(crossed, key=lambda term: (term.cells, -term.positions.start)):
        finer = (other for other in crossed if other.cells > term.cells and not term.columns < other.columns)
        margins = (other for other in crossed if other.columns < term.columns)  # as x is to x:g, like an intercept
        allowed = {position for each in (term, *finer, *margins) for position in each.positions}
        among_them = remaining.copy()
        among_them.solve_for(position for position in everything if position not in allowed)
        determined = among_them.solve_for(reversed(term.positions))
        if len(determined) >= min(len(term.positions), term.cells - 1):  # one level may stand in for the intercept
            chosen += remaining.solve_for(determined)
    chosen += remaining.solve_for(position for position in everything if position not in of_levels)
    chosen += remaining.solve_for([*layout.named_baselines, *everything])
    if len(chosen) != np.count_nonzero(solution.aliased):  # rounding hid an identity
        return solution.aliased
    return np.isin(np.arange(len(layout.columns)), chosen)


def _is_like_a_number(term: CrossedTerm, layout: Layout) -> bool:
    """Two levels are no finer than a number, unless another term is crossed with them."""
    return term.cells == 2 and not any(term.columns < other.columns for other in layout.crossed)


class _Identities:
    """Gaussian elimination on some identities: a row for each, with the size of each column's part in it."""

    def __init__(self, parts: np.ndarray) -> None:
        self._parts = parts / np.abs(parts).max(axis=1, keepdims=True, initial=1e-300)

    def copy(self) -> "_Identities":
        return _Identities(self._parts)

    def solve_for(self, columns: Iterable[int]) -> list[int]:
        """Spend an identity on each column that still has a part in one, and return those columns."""
        parts, solved = self._parts, []
        for column in columns:
            if len(having := np.flatnonzero(parts[:, column])):
                pivot = parts[having[np.abs(parts[having, column]).argmax()]]
                taken = np.outer(parts[having, column] / pivot[column], pivot)
                left = parts[having] - taken
                parts[having] = np.where(np.abs(left) > 1e-6 * np.abs(taken), left, 0.0)
                solved.append(column)
        return solved

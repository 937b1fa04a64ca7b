"""Which of some dependent columns to leave out.

The solver leaves out the later ones, as R does. That would blame a category's levels for a term that they determine,
and leave that term with an estimate that means nothing. So the choice is made again, from the identities found.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..block import CategoryTerm, Layout
from ..extended import rounded
from ..moments import Moments
from .direct import storage_noise
from .precision import SummedRows, solve_accurately
from .solution import Solution, Solutions, uncentred


def solve_choosing_aliases(rows: SummedRows, *, estimates_only: bool = False) -> tuple[Moments, Solutions]:
    """`solve_accurately`, with the aliased columns that `_preferred` picks."""
    moments, solutions = solve_accurately(rows, estimates_only=estimates_only)
    layout = rows.layout
    if solutions.dependencies is None or not (layout.categories or layout.named_baselines):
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

    1. terms that are not categories, starting with any baseline that the user named;
    2. a whole category that finer ones determine;
    3. any other named baseline;
    4. the rest.
    """
    spreads = _spreads(moments, layout)
    remaining = _Identities(identities(moments, layout, solution) * np.where(spreads > 0, spreads, 1.0))
    everything = range(len(layout.columns) - 1, layout.intercept - 1, -1)
    categories = [term for term in layout.categories if not _is_like_a_number(term, layout)]
    of_categories = {position for term in categories for position in term.positions}

    chosen = remaining.solve_for(each for each in (*layout.named_baselines, *everything) if each not in of_categories)
    for term in sorted(categories, key=lambda term: (term.cells, -term.positions.start)):
        finer = (other for other in categories if other.cells > term.cells and not term.columns < other.columns)
        allowed = {position for each in (term, *finer) for position in each.positions}
        among_them = remaining.copy()
        among_them.solve_for(position for position in everything if position not in allowed)
        if len(among_them.solve_for(term.positions)) == len(term.positions):
            chosen += remaining.solve_for(term.positions)
    chosen += remaining.solve_for([*layout.named_baselines, *everything])
    if len(chosen) != np.count_nonzero(solution.aliased):  # rounding hid an identity
        return solution.aliased
    return np.isin(np.arange(len(layout.columns)), chosen)


def _is_like_a_number(term: CategoryTerm, layout: Layout) -> bool:
    """Two levels are no finer than a number, unless an interaction of categories is built on them."""
    return term.cells <= 2 and not any(term.columns < other.columns for other in layout.categories)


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

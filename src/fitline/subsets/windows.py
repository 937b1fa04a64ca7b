"""A fit for each moving or expanding window of rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..errors import DataError
from ..extended import ALL_SLICES
from ..fitting.observations import Recipe
from ..fitting.precision import PROMISE
from ..moments import Moments, moments_of
from ..solvers.direct import solve
from ..solvers.solution import Problem
from ..sources import Batch, MemorySource, Source
from ..specification import Specification
from ..table import Table
from ..threads import ordered_map
from .grouping import Grouping
from .loops import scratch, sum_expanding, sum_windows
from .sums import MOST_COLUMNS, SHORT_SUM, Rows, Sums, by_name, has_times

_RUN_VALUES = 2**18
# A longer expanding window that needs more precision gets it by a merge, since a fresh fit of each would be quadratic.
_LONG_WINDOW = 1000


def fit_each_window(specification: Specification, source: Source, window: int | None, by: Sequence[str]) -> Table:
    """`window` is None for an expanding one, which is full once it has a row for each term."""
    source = source.in_memory()
    recipe, whole = specification.observations(source).recipe, source.whole
    names, order, begins = recipe.design.names, None, np.zeros(whole.size, np.int64)
    if by:
        codes = Grouping(source, by).codes(whole)
        order = np.argsort(codes, kind="stable")
        whole, begins = whole.take(order), codes[order].searchsorted(codes[order])
    full = np.arange(whole.size) - begins >= (window or len(names)) - 1
    estimates, hard = np.full((len(names), whole.size), np.nan), full
    if specification.is_plain(recipe.design) and len(names) <= MOST_COLUMNS and full.any():
        hard = _solve_together(recipe, whole, window, begins, estimates) & full
        estimates[:, ~full] = np.nan
    else:
        recipe.chunk(whole)  # finds faults in the data, which are no one window's to bear
    rows = np.flatnonzero(hard)
    for row, found in zip(
        rows, _solve_apart(specification, recipe, whole, source, rows, rows - window + 1 if window else begins[rows])
    ):
        estimates[:, row] = found
    if order is not None:
        estimates[:, order] = estimates.copy()
    return Table(dict(zip(names, estimates)))


def _solve_together(
    recipe: Recipe, whole: Batch, window: int | None, begins: np.ndarray, estimates: np.ndarray
) -> np.ndarray:
    """Fill in the estimates, and return the windows that float64 cannot vouch for."""
    layout, hard = recipe.design.layout, np.zeros(whole.size, bool)
    carried = Sums.zeros(1, recipe)
    carried_lost, height = np.zeros(carried.products.shape), carried.shifts.shape[1]
    length = -(-_RUN_VALUES // carried_lost.size // (window or 1)) * (window or 1)
    steps = whole.size * height**3

    def solve_run(first: int) -> None:
        stop, lead = min(first + length, whole.size), min(first, window or 0)
        block = recipe.chunk(whole.slice(first - lead, stop), has_times(recipe)).block
        rows, sums = Rows.of(recipe, block), Sums.zeros(stop - first, recipe)
        common = layout.intercept, scratch(height)
        with np.errstate(all="ignore"):
            if window:
                lost = np.zeros((1, carried_lost.size * (window > SHORT_SUM)))
                sum_windows(steps, rows, lead, window, *common, Sums.zeros(1, recipe), lost, sums)
            else:
                sum_expanding(steps, rows, begins[first:stop] - first, *common, carried, carried_lost, sums)
        fits = sums.solve(recipe, window if window and window <= SHORT_SUM else 0, steps)
        estimates[:, first:stop] = fits.estimates.T
        hard[first:stop] = ~(fits.estimate_error <= PROMISE) | (layout.sparse > 0) & (fits.rank == sums.counts)

    list((ordered_map if window else map)(solve_run, range(0, whole.size, length)))
    return hard


def _solve_apart(
    specification: Specification, recipe: Recipe, whole: Batch, source: Source, ends: np.ndarray, begins: np.ndarray
) -> Iterator[np.ndarray]:
    names = recipe.design.names
    running: Moments | None = None
    begun = reached = -1
    for begin, end in zip(begins.tolist(), ends.tolist()):
        if specification.is_plain(recipe.design) and begin == begun and end - begin > _LONG_WINDOW:
            added = moments_of(
                recipe.chunk(whole.slice(reached if running else begin, end + 1), precise=True).block, ALL_SLICES
            )
            running, reached = running.merge(added) if running else added, end + 1
            solution = solve(Problem.of(running, recipe.design.layout))
            assert solution
            yield solution.estimates
            continue
        begun, running, found = begin, None, np.full(len(names), np.nan)
        # The data as a whole were sound, so a refusal here is about this window: it has too few rows, or too little
        # variety.
        with suppress(DataError):
            estimate = specification.fit(
                specification.observations(MemorySource(whole.slice(begin, end + 1), source.readings))
            )
            found = by_name(names, estimate, estimate.solution.estimates)
        yield found

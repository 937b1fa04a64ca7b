"""A fit for each moving or expanding window of rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import DataError
from ..extended import ALL_SLICES
from ..moments import Moments, moments_of
from ..rows.recipe import Recipe
from ..rows.selection import RowSelection
from ..rows.tally import require_rows
from ..solvers.precision import SummedRows, solve_accurately
from ..sources import Batch, MemorySource, Source
from ..specification import Specification
from ..table import Table
from ..threads import ordered_map
from .grouping import Grouping
from .loops import scratch, sum_expanding, sum_windows
from .sums import SHORT_SUM, SubsetRows, SubsetSums, by_name, needs_own_fit, suits_batches

_RUN_VALUES = 2**18
# A longer expanding window that needs more precision gets it by a merge, since a fresh fit of each would be quadratic.
_LONG_WINDOW = 1000


def fit_each_window(specification: Specification, source: Source, window: int | None, by: Sequence[str]) -> Table:
    """`window` is None for an expanding one, which is full once it has a row for each term."""
    source = source.in_memory()
    if specification.selection.where:  # a window counts only the rows that pass, and only they have one
        passing, _, tally = RowSelection(where=specification.selection.where).apply(source.whole, {})
        require_rows(tally, source)
        assert passing is not None
        source = MemorySource(source.whole.take(np.flatnonzero(passing)), source.readings)
        specification = specification._replace(selection=specification.selection._replace(where=None))
    recipe, whole = specification.observations(source).recipe, source.whole
    names = recipe.design.names
    order, group_starts = None, np.zeros(whole.size, np.int64)  # for each row, where its group begins
    if by:
        codes = Grouping(source, by).codes(whole)
        order = np.argsort(codes, kind="stable")
        whole, group_starts = whole.take(order), codes[order].searchsorted(codes[order])
    is_full = np.arange(whole.size) - group_starts >= (window or len(names)) - 1

    if suits_batches(specification, recipe.design) and is_full.any():
        estimates, remaining = _solve_together(recipe, whole, window, group_starts)
        estimates[:, ~is_full] = np.nan
        ends = np.flatnonzero(remaining & is_full)
    else:
        recipe.chunk(whole)  # finds faults in the data, which are no one window's to bear
        estimates, ends = np.full((len(names), whole.size), np.nan), np.flatnonzero(is_full)
    begins = ends - window + 1 if window else group_starts[ends]
    for end, found in zip(
        ends, _solve_apart(specification, recipe, MemorySource(whole, source.readings), begins, ends)
    ):
        estimates[:, end] = found
    if order is not None:
        estimates[:, order] = estimates.copy()
    return Table(dict(zip(names, estimates)))


def _solve_together(
    recipe: Recipe, whole: Batch, window: int | None, group_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates, of shape (coefficients, rows); and whether each row's window still needs a fit of its own."""
    layout = recipe.layout
    estimates, remaining = np.empty((len(layout.columns), whole.size)), np.empty(whole.size, bool)
    so_far = SubsetSums.zeros(1, layout)  # an expanding window's sums, carried from one run of rows to the next
    lost_so_far = so_far.room_for_losses(compensated=True)
    compensated = window is None or window > SHORT_SUM
    unit = window or 1
    run_length = math.ceil(_RUN_VALUES / so_far.products.size / unit) * unit  # a whole number of windows
    steps = whole.size * so_far.height**3

    def solve_run(first: int) -> None:
        stop, lead_in = min(first + run_length, whole.size), min(first, window or 0)
        block = recipe.chunk(whole.slice(first - lead_in, stop), precise=recipe.design.has_dates).block
        rows, sums, room = SubsetRows.of(recipe, block), SubsetSums.zeros(stop - first, layout), scratch(so_far.height)
        with np.errstate(all="ignore"):
            if window:
                running = SubsetSums.zeros(1, layout)
                lost = running.room_for_losses(compensated)
                sum_windows(steps, rows, lead_in, window, layout.intercept, room, running, lost, sums)
            else:
                begins = group_starts[first:stop] - first
                sum_expanding(steps, rows, begins, layout.intercept, room, so_far, lost_so_far, sums)
        fits = sums.solve(recipe.design, uncompensated=0 if compensated else unit, steps=steps)
        estimates[:, first:stop] = fits.estimates.T
        remaining[first:stop] = needs_own_fit(fits, fits.estimate_error, sums.counts, layout)

    run_starts = range(0, whole.size, run_length)
    if window:
        list(ordered_map(solve_run, run_starts))
    else:  # each run needs the one before
        for first in run_starts:
            solve_run(first)
    return estimates, remaining


def _solve_apart(
    specification: Specification, recipe: Recipe, source: MemorySource, begins: np.ndarray, ends: np.ndarray
) -> Iterator[np.ndarray]:
    """The estimates of the window from each of `begins` to each of `ends`, both included."""
    can_merge = specification.fits_from_sums(recipe.design)
    so_far: Moments | None = None  # of the rows from `last_begin` up to `summed_to`
    last_begin = summed_to = -1
    for begin, end in zip(begins.tolist(), ends.tolist()):
        if not (can_merge and begin == last_begin and end - begin > _LONG_WINDOW):
            so_far, last_begin, summed_to = None, begin, begin
            window = MemorySource(source.whole.slice(begin, end + 1), source.readings)
            yield _fresh_estimates(specification, window, recipe.design.names)
            continue
        added = moments_of(recipe.chunk(source.whole.slice(summed_to, end + 1), precise=True).block, ALL_SLICES)
        so_far, summed_to = so_far.merge(added) if so_far else added, end + 1
        _, solutions = solve_accurately(SummedRows(so_far, recipe.layout, n=end + 1 - begin), estimates_only=True)
        yield solutions.estimates[0]


def _fresh_estimates(specification: Specification, window: Source, names: tuple[str, ...]) -> np.ndarray:
    try:
        estimate = specification.fit(specification.observations(window))
    except DataError:  # the data as a whole were sound, so this window has too few rows, or too little variety
        return np.full(len(names), np.nan)
    return by_name(names, estimate, estimate.solution.estimates)

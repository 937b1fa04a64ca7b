"""Windows summed by the compiled loops and solved side by side, a run of them at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..extended import running_roundoff
from ..rows.recipe import Recipe
from ..sources import Batch
from ..threads import ordered_map
from .loops import Fading, scratch, sum_expanding, sum_moving
from .sums import SHORT_SUM, SubsetRows, SubsetSums, needs_own_fit
from .window_rows import Windows, as_slice

_RUN_VALUES = 2**19
_LEAST_RUN = 1024  # rows, since making a block of many columns has a cost of its own


class _Running(NamedTuple):
    """The sums that rows are being added to, with what goes with them."""

    sums: SubsetSums
    lost: np.ndarray
    now: np.ndarray  # these two are `Fading`'s
    centred_weight: np.ndarray

    @classmethod
    def empty(cls, recipe: Recipe, compensated: bool) -> "_Running":
        sums = SubsetSums.zeros(1, recipe.layout)
        return cls(sums, sums.room_for_losses(compensated), now=np.zeros(1, np.int64), centred_weight=np.zeros(1))


def solve_together(
    recipe: Recipe,
    used: Batch,
    windows: Windows,
    expands: bool,
    estimates: np.ndarray,
    left_out: np.ndarray | None = None,
) -> np.ndarray:
    """Fill in the owners' columns of `estimates`, and return the windows that still need a fit of their own.

    `left_out` marks the terms that are known to be aliased in each.
    """
    layout, decay = recipe.layout, windows.decay
    so_far = _Running.empty(recipe, compensated=True)  # an expanding window's, carried from one run to the next
    steps = used.size * so_far.sums.height**3

    def summed(run: slice) -> tuple[slice, SubsetSums, int]:
        """With the number of plain additions that its sums' error is like."""
        begins, stops = windows.begins[run], windows.stops[run]
        start, stop = int(begins[0]), int(stops[-1])
        longest = int((stops - begins).max())
        compensated = expands or longest > SHORT_SUM
        running = so_far if expands else _Running.empty(recipe, compensated)
        if expands and run.start:
            start = max(start, int(windows.stops[run.start - 1]))
        rows = _as_subset_rows(recipe, used.slice(start, stop))
        fading = decay and Fading(decay.ticks[start:stop], decay.rate, running.now, running.centred_weight)
        sums, room = SubsetSums.zeros(len(stops), layout), scratch(running.sums.height)
        loop, extents = sum_expanding if expands else sum_moving, (begins - start, stops - start)
        with np.errstate(all="ignore"):
            loop(steps, rows, *extents, layout.intercept, fading, room, running.sums, running.lost, sums)
        if decay:  # scaling and moving the sums rounds them a few times in each half-life
            return run, sums, SHORT_SUM
        return run, sums, 0 if compensated else longest

    def solve(run: slice, sums: SubsetSums, uncompensated: int) -> np.ndarray:
        marked = None if left_out is None else left_out[run]
        fits = sums.solve(recipe.design, running_roundoff(uncompensated), left_out=marked, steps=steps)
        estimates[:, as_slice(windows.owners[run])] = fits.estimates.T
        return run.start + np.flatnonzero(needs_own_fit(fits, fits.estimate_error, sums.counts, layout))

    runs = _runs(windows, max(_RUN_VALUES // so_far.sums.products.size, _LEAST_RUN), expands)
    if expands:  # each run's sums need the one before, so only the solving is shared out
        return np.concatenate(list(ordered_map(lambda found: solve(*found), map(summed, runs))))
    return np.concatenate(list(ordered_map(lambda run: solve(*summed(run)), runs)))


def _as_subset_rows(recipe: Recipe, batch: Batch) -> SubsetRows:
    """The rows are known to be complete, so they are not searched for gaps again."""
    block = recipe.design.block(batch, None, precise=recipe.design.has_dates)
    if weights := recipe.selection.weights:
        block.weights, _ = weights.of(batch, None)
    return SubsetRows.of(recipe, block)


def _runs(windows: Windows, rows: int, expands: bool) -> Iterator[slice]:
    """Windows that end within so many rows. Moving ones start afresh, so they go on for at least a window's length."""
    first = 0
    while first < len(windows.stops):
        begin, stop = windows.begins[first], windows.stops[first]
        last = int(windows.stops.searchsorted(stop + (rows if expands else max(rows, stop - begin))))
        yield slice(first, last)
        first = last

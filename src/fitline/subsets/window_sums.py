"""Windows summed by the compiled loops and solved side by side, a run of them at a time."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..extended import running_roundoff
from ..rows.recipe import Recipe
from ..solvers.batched import Rows, triangle
from ..solvers.batched_updates import update_many
from ..solvers.precision import PROMISE
from ..sources import Batch
from ..threads import ordered_map
from .penalties import GivenPenalty
from .running_sums import Running, sum_expanding, sum_moving
from .sums import SubsetSums, column_rounding, needs_own_fit, slots_of, subset_rows
from .tiles import TILE_ROWS, Tile, tiled_roundoff
from .window_rows import Windows, as_slice

_SHORT_SUM = 256  # a sum of more terms than this is compensated
_COMPENSATED_ROUNDOFF = tiled_roundoff(TILE_ROWS)  # which leaves a margin for rounding in the solver, too
_RUN_VALUES, _MOST_VALUES = 2**19, 2**23  # of the sums in one run: what is quickest, and what is safe to hold
# Rows. Making a block of many columns has a cost of its own, and a longer run of few would leave the cache.
_LEAST_RUN, _MOST_RUN = 1024, 24_000
_LEAST_UPDATED = 10  # columns of [1 X y]; fewer are solved afresh as quickly as they are updated
# Rows that come or go between two windows that are solved afresh: at first, and among those that this leaves in doubt.
_FAR_APART, _CLOSE = 256, 24
_UPDATED_RUN = 2048  # rows
_GROWTH = 1.25  # of an expanding window in doubt, after which its rows are summed again about their own means


class _Summed(NamedTuple):
    """A run of windows, with the sums of those that are solved afresh."""

    run: slice
    start: int  # of `rows`, among those used
    rows: Rows
    sums: SubsetSums
    roundoff: float


@dataclass
class WindowSolver:
    """Its methods fill in the owners' columns of `estimates`, and return the windows that they cannot vouch for.

    Their `left_out` marks the terms that are known to be aliased in each window.
    """

    recipe: Recipe
    used: Batch
    expands: bool
    estimates: np.ndarray
    penalty: GivenPenalty | None

    def ways(self, windows: Windows) -> list[Callable[[Windows, np.ndarray | None], np.ndarray]]:
        """From the quickest to the surest."""
        recentres = self.expands and not windows.decay
        surest = partial(self._afresh, recentres)
        if self._height < _LEAST_UPDATED or windows.decay or self.penalty:
            return [partial(self._afresh, False), surest] if recentres else [surest]
        return [partial(self._by_updates, _FAR_APART, False), partial(self._by_updates, _CLOSE, recentres), surest]

    def solve(self, windows: Windows, left_out: np.ndarray | None = None) -> np.ndarray:
        """By updates where that is quicker, and by surer ways where those are in doubt."""
        remaining = np.arange(len(windows.owners))
        for way in self.ways(windows):
            if len(remaining):
                remaining = remaining[way(windows.only(remaining), None if left_out is None else left_out[remaining])]
        return remaining

    def _afresh(self, recentres: bool, windows: Windows, left_out: np.ndarray | None) -> np.ndarray:
        """Each from its own sums."""
        design = self.recipe.design

        def solve(summed: _Summed) -> np.ndarray:
            run, sums = summed.run, summed.sums
            marked = None if left_out is None else left_out[run]
            if self.penalty:
                fits = self.penalty.solve(sums, design, summed.roundoff, self._steps)
            else:
                fits = sums.solve(design, summed.roundoff, left_out=marked, estimates_only=True, steps=self._steps)
            self.estimates[:, as_slice(windows.owners[run])] = fits.estimates.T
            return run.start + np.flatnonzero(needs_own_fit(fits, fits.estimate_error, sums.counts, design.layout))

        return self._over_runs(windows, None, recentres, solve)

    def _by_updates(self, spacing: int, recentres: bool, windows: Windows, left_out: np.ndarray | None) -> np.ndarray:
        """A few from their own sums, and each of the others from the one before it."""
        design, is_base = self.recipe.design, self._bases(windows, spacing)

        def solve(summed: _Summed) -> np.ndarray:
            run, sums, bases = summed.run, summed.sums, np.flatnonzero(is_base[summed.run])
            marked = None if left_out is None else left_out[run]
            of_bases = None if marked is None else marked[bases]
            fits = sums.solve(design, summed.roundoff, left_out=of_bases, keeps_swept=True, steps=self._steps)
            self.estimates[:, as_slice(windows.owners[run])], errors = update_many(
                rows=summed.rows,
                begins=windows.begins[run] - summed.start,
                stops=windows.stops[run] - summed.start,
                bases=bases,
                fits=fits,
                products=sums.products,
                shifts=sums.shifts,
                counts=sums.counts,
                roundoff=summed.roundoff,
                column_rounding=column_rounding(design),
                left_out=marked,
                steps=self._steps,
            )
            errors[bases[needs_own_fit(fits, fits.estimate_error, sums.counts, design.layout)]] = np.inf
            return run.start + np.flatnonzero(~(errors <= PROMISE))

        return self._over_runs(windows, is_base, recentres, solve)

    def _bases(self, windows: Windows, spacing: int) -> np.ndarray:
        """Marks the windows to solve afresh: one every so often, and any that is too unlike the one before."""
        entering, leaving = np.diff(windows.stops, prepend=0), np.diff(windows.begins, prepend=0)
        is_base = (entering + leaving > self._height // 3) | (windows.stops - windows.begins <= self._height)
        if self.expands:
            is_base |= leaving > 0
        changes = np.cumsum(entering + leaving) // spacing
        return is_base | (np.diff(changes, prepend=-1) > 0)

    def _over_runs(
        self, windows: Windows, is_base: np.ndarray | None, recentres: bool, solve: Callable[[_Summed], np.ndarray]
    ) -> np.ndarray:
        """Sum the windows that are marked, or all, and solve each run of them.

        Expanding sums are about the means of the first window, and cancel more as a series wanders from those. So with
        `recentres` they are begun again every so often.
        """
        layout, decay = self.recipe.layout, windows.decay
        so_far, summed_to = Running.empty(layout, is_compensated=True), 0  # an expanding window's
        stale_at = 0.0  # the row at which they are due to be begun again

        def summed(run: slice) -> _Summed:
            nonlocal summed_to, stale_at
            begins, stops = windows.begins[run], windows.stops[run]
            if recentres and stops[0] >= stale_at:
                summed_to = 0
            if recentres and begins[-1] >= summed_to:  # the last window's sums begin in this run
                stale_at = begins[-1] + _GROWTH * (stops[begins.searchsorted(begins[-1])] - begins[-1])
            start, stop = max(int(begins[0]), summed_to), int(stops[-1])
            if is_base is not None:
                begins, stops = begins[is_base[run]], stops[is_base[run]]
            rows, longest = self._rows(start, stop), int((stops - begins).max())
            if self.expands:
                running, summed_to = so_far, int(stops[-1])
            else:  # beside a wide solution, compensating costs little
                running = Running.empty(layout, longest > _SHORT_SUM or self._height >= _LEAST_UPDATED)
            tile = None if is_base is None else Tile.empty(self._height, has_weights=len(rows.weights) > 0)
            roundoff = _COMPENSATED_ROUNDOFF if running.is_compensated else running_roundoff(longest)
            if decay:  # scaling and moving the sums rounds them a few times in each half-life
                roundoff = running_roundoff(_SHORT_SUM)
            sums, loop = SubsetSums.empty(len(stops), layout), sum_expanding if self.expands else sum_moving
            its_decay = decay and decay._replace(ticks=decay.ticks[start:stop])
            with np.errstate(all="ignore"):
                loop(self._steps, rows, begins - start, stops - start, its_decay, tile, running, sums)
            return _Summed(run, start, rows, sums, roundoff)

        runs = self._runs(windows, is_base, recentres)
        if self.expands:  # each run's sums need the one before, so only the solving is shared out
            return np.concatenate(list(ordered_map(solve, map(summed, runs))))
        return np.concatenate(list(ordered_map(lambda run: solve(summed(run)), runs)))

    def _runs(self, windows: Windows, is_base: np.ndarray | None, recentres: bool) -> Iterator[slice]:
        """Windows that end within so many rows. Moving ones start afresh, so they go on for a window's length."""
        size, count, first = triangle(self._height), len(windows.stops), 0
        rows = max(min(_RUN_VALUES // size, _MOST_RUN), _LEAST_RUN if is_base is None else _UPDATED_RUN)
        starts = range(count + 1) if is_base is None else np.append(np.flatnonzero(is_base), count)
        while starts[first] < count:
            begin, stop = windows.begins[starts[first]], windows.stops[starts[first]]
            reach = rows if self.expands else max(rows, stop - begin)
            if recentres:  # which happens only between runs
                reach = min(reach, max(int((_GROWTH - 1) * (stop - begin)), _LEAST_RUN))
            beyond = windows.stops.searchsorted(stop + reach)
            last = min(bisect_left(starts, beyond), first + _MOST_VALUES // size)
            yield slice(int(starts[first]), int(starts[last]))
            first = last

    def _rows(self, start: int, stop: int) -> Rows:
        """They are known to be complete, so they are not searched for gaps again."""
        recipe, batch = self.recipe, self.used.slice(start, stop)
        block = recipe.design.block(batch, None, precise=recipe.design.has_dates)
        if weights := recipe.selection.weights:
            block.weights, _ = weights.of(batch, None)
        return subset_rows(recipe, block)

    @cached_property
    def _height(self) -> int:
        return len(slots_of(self.recipe.layout))

    @property
    def _steps(self) -> int:
        return self.used.size * self._height**3

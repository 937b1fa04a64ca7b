"""A fit for each moving or expanding window of rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..advice import option
from ..display import counted
from ..errors import DataError
from ..estimate import Estimate
from ..extended import ALL_SLICES
from ..formula import Design
from ..formula.learning import draft_for_fewer_rows
from ..inference.aliasing import near_identities
from ..memory import require_memory
from ..moments import Moments, moments_of
from ..rows.learning import learn_designs
from ..rows.observations import Observations
from ..rows.recipe import Recipe
from ..rows.selection import RowSelection
from ..rows.tally import require_rows, warnings_on_rows
from ..solvers.aliases import solve_choosing_aliases
from ..solvers.precision import SummedRows
from ..sources import Batch, MemorySource, Source
from ..sources.clock import NOWHERE, periods_of
from ..specification import Specification
from ..table import Table, unused_name
from ..threads import ordered_map
from .grouping import Grouping
from .loops import scratch, sum_expanding, sum_windows
from .sums import SHORT_SUM, SubsetRows, SubsetSums, by_name, needs_own_fit, suits_batches

_RUN_VALUES = 2**18
# A longer expanding window that needs more precision gets it by a merge, since a fresh fit of each would be quadratic.
_LONG_WINDOW = 1000


def fit_each_window(
    specification: Specification, source: Source, window: int | None, by: Sequence[str], min_rows: int
) -> Table:
    """`window` is None for an expanding one, which is full once it has a row for each term."""
    source, filtered = source.in_memory(), None
    rows = source
    if specification.selection.where:  # a window counts only the rows that pass, and only they have one
        passing, _, filtered = RowSelection(where=specification.selection.where).apply(source.whole, {})
        require_rows(filtered, source)
        assert passing is not None
        rows = MemorySource(source.whole.take(np.flatnonzero(passing)), source.readings)
        specification = specification._replace(selection=specification.selection._replace(where=None))
    recipe, whole = specification.observations(rows).recipe, rows.whole
    design, names = recipe.design, recipe.design.names
    require_memory(
        8 * whole.size * len(names) * (2 if by else 1),
        f"A table of {whole.size:,} windows with {counted(len(names), 'term')} each",
        "Use fewer terms, or fewer rows at a time.",
    )
    order, group_starts = None, np.zeros(whole.size, np.int64)  # for each row, where its group begins
    if by:
        codes = Grouping(rows, by).codes(whole)
        order = np.argsort(codes, kind="stable")
        whole, group_starts = whole.take(order), codes[order].searchsorted(codes[order])
    if (time := recipe.selection.timeline.time) is not None:
        _require_time_order(whole, time, group_starts)
    spans = _Spans.of(group_starts, window)
    keep, _, tally = recipe.selection.apply(whole, design.missing(whole, response=True))
    n = spans.among(keep)
    is_fitted = (spans.lengths >= (window or len(names))) & (n >= min_rows)

    if suits_batches(specification, design) and is_fitted.any():
        estimates, remaining = _solve_together(recipe, whole, window, group_starts)
        estimates[:, ~is_fitted] = np.nan
        ends = np.flatnonzero(remaining & is_fitted)
    else:
        recipe.chunk(whole)  # finds faults in the data, which are no one window's to bear
        estimates, ends = np.full((len(names), whole.size), np.nan), np.flatnonzero(is_fitted)
    in_order = MemorySource(whole, source.readings)
    warned: list[str] = []
    apart = _solve_apart(specification, recipe, in_order, spans.begins[ends], ends, warned)
    for end, found in zip(ends, apart):
        estimates[:, end] = found
    for is_baseline, positions in design.against_baselines(whole, keep):
        estimates[np.ix_(positions, spans.among(is_baseline) == 0)] = np.nan

    notes = _near_identity(specification, design, in_order, spans, ends)
    if warned:
        notes.insert(0, f"{counted(len(warned), 'window')} had a warning, of which the last is this. {warned[-1]}")
    if order is not None:
        estimates[:, order], n[order] = estimates.copy(), n.copy()
    if filtered:
        tally = tally._replace(undecided=filtered.undecided, unmatched=filtered.unmatched)
    return Table(dict(zip(names, estimates)) | {unused_name("n", names): n}, warnings_on_rows(tally, source) + notes)


def _require_time_order(whole: Batch, time: str, group_starts: np.ndarray) -> None:
    periods = periods_of(whole, time)
    rows = np.flatnonzero(periods != NOWHERE)
    steps_back = np.flatnonzero((np.diff(periods[rows]) < 0) & (np.diff(group_starts[rows]) == 0))
    if len(steps_back):
        first, second = whole.places(rows[steps_back[0] :][:2])
        raise DataError(
            f"A window is a run of rows, and {time} goes back between {first} and {second}. Sort the rows by {time}, "
            f"or if those belong to different series, name the column that says which with {option('by')}."
        )


class _Spans(NamedTuple):
    """The window that ends at each row."""

    begins: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, group_starts: np.ndarray, window: int | None) -> "_Spans":
        stops = np.arange(1, len(group_starts) + 1)
        begins = np.maximum(stops - window, group_starts) if window else group_starts
        return cls(begins, lengths=stops - begins)

    def among(self, marked: np.ndarray | None) -> np.ndarray:
        """How many of the marked rows each window has. None marks them all."""
        if marked is None:
            return self.lengths
        before = np.concatenate([[0], np.cumsum(marked)])
        return before[1:] - before[self.begins]


def _near_identity(
    specification: Specification, design: Design, rows: MemorySource, spans: _Spans, ends: np.ndarray
) -> list[str]:
    """A note, if the last of the windows that needed a fit of their own has one. Any that has one needed such a fit."""
    for end in ends[-1:].tolist():
        estimate = _fresh_fit(
            specification, MemorySource(rows.whole.slice(spans.begins[end], end + 1), rows.readings), design
        )
        if estimate and (near := next(near_identities(estimate), None)):
            window = f"the window that ends at {rows.whole.places([end])[0]}"
            return [f"These terms are nearly dependent in {window}, and perhaps in others: {near[0]}."]
    return []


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
    specification: Specification,
    recipe: Recipe,
    source: MemorySource,
    begins: np.ndarray,
    ends: np.ndarray,
    warned: list[str],
) -> Iterator[np.ndarray]:
    """The estimates of the window from each of `begins` to each of `ends`, inclusive. Warnings go in `warned`."""
    can_merge = specification.fits_from_sums(recipe.design)
    so_far: Moments | None = None  # of the rows from `last_begin` up to `summed_to`
    last_begin = summed_to = -1
    for begin, end in zip(begins.tolist(), ends.tolist()):
        if not (can_merge and begin == last_begin and end - begin > _LONG_WINDOW):
            so_far, last_begin, summed_to = None, begin, begin
            window = MemorySource(source.whole.slice(begin, end + 1), source.readings)
            estimate, names = _fresh_fit(specification, window, recipe.design), recipe.design.names
            warned += estimate.estimator.warnings(estimate) if estimate else []
            yield by_name(names, estimate, estimate.solution.estimates) if estimate else np.full(len(names), np.nan)
            continue
        added = moments_of(recipe.chunk(source.whole.slice(summed_to, end + 1), precise=True).block, ALL_SLICES)
        so_far, summed_to = so_far.merge(added) if so_far else added, end + 1
        _, solutions = solve_choosing_aliases(SummedRows(so_far, recipe.layout, n=end + 1 - begin), estimates_only=True)
        yield solutions.estimates[0]


def _fresh_fit(specification: Specification, window: Source, design: Design) -> Estimate | None:
    """`design` is that of all the rows."""
    selection = specification.selection
    try:
        (own,) = learn_designs([draft_for_fewer_rows(design)], window, selection)
        return specification.fit(Observations(window, Recipe(own, selection)))
    except DataError:  # the data as a whole were sound, so this window has too few rows, or too little variety
        return None

"""A fit for each row's window. A batched loop solves those it can vouch for, and the estimator takes the rest."""

from collections.abc import Sequence

import numpy as np

from ..display import counted
from ..estimate import Estimate
from ..memory import require_memory
from ..rows.selection import RowSelection
from ..rows.tally import require_rows, warnings_on_rows
from ..sources import MemorySource, Source
from ..specification import Specification
from ..table import Table, unused_name
from .aliases import AliasSearch, own_baselines
from .grouping import Grouping
from .penalties import GivenPenalty
from .sums import suits_batches
from .time_column import TimeColumn
from .window_refits import Refits
from .window_rows import Series, WindowRule, as_slice
from .window_sums import WindowSolver

# About how many numbers are held for each row besides the estimates, as the table is built.
_WORKING_COLUMNS = 10
_MOST_COLUMNS = 400  # that are solved side by side


def fit_each_window(specification: Specification, source: Source, rule: WindowRule, by: Sequence[str]) -> Table:
    source = rows = source.in_memory()
    passing: slice | np.ndarray = slice(None)
    filtered = None
    if specification.selection.where:  # a window counts only the rows that pass, and only they have one
        passes, _, filtered = RowSelection(where=specification.selection.where).apply(source.whole, {})
        require_rows(filtered, source)
        assert passes is not None
        passing = np.flatnonzero(passes)
        rows = MemorySource(source.whole.take(passing), source.readings)
        specification = specification._replace(selection=specification.selection._replace(where=None))
    recipe, whole = specification.observations(rows).recipe, rows.whole
    names = recipe.design.names
    require_memory(
        8 * whole.size * (len(names) + _WORKING_COLUMNS + len(by)),
        f"A table of {whole.size:,} windows with {counted(len(names), 'term')} each",
        "Use fewer terms, or fewer rows at a time.",
    )

    keys, groups, time = {}, None, None  # the keys are the columns that say which row is which
    if by:
        grouping = Grouping(rows, by)
        groups = grouping.codes(whole)
        keys = grouping.labels(groups)
    if (name := recipe.selection.timeline.time) is not None:
        time = TimeColumn(source.whole, name, is_from_file=bool(source.paths))
        for span in rule.spans_of_time:
            time.require_unit_of(span)
        keys.setdefault(name, time.values[passing])
    keep, _, tally = recipe.selection.apply(whole, recipe.design.missing(whole, response=True))
    windows = Series(whole.size, groups, time, passing).windows(rule, keep, len(names))
    used = MemorySource(whole if windows.used is None else whole.take(windows.used), source.readings)
    estimates, notes = _estimates(Refits(specification, recipe, used, windows), expands=rule.window is None)

    if filtered:
        tally = tally._replace(undecided=filtered.undecided, unmatched=filtered.unmatched)
    results = dict(zip(names, estimates)) | {unused_name("n", names): windows.n}
    columns: dict[str, np.ndarray] = {}
    for name, values in keys.items():
        columns[unused_name(name, [*results, *columns]) if name in results or name in columns else name] = values
    return Table(columns | results, [*warnings_on_rows(tally, source), *windows.notes, *notes])


def _estimates(refits: Refits, expands: bool) -> tuple[np.ndarray, list[str]]:
    """Of shape (coefficients, rows of the table); and the notes on them."""
    recipe, used, windows = refits.recipe, refits.used.whole, refits.windows
    estimates = np.empty((len(recipe.design.names), len(windows.n)))
    has_none = np.ones(len(windows.n), bool)
    has_none[as_slice(windows.owners)] = False
    estimates[:, np.flatnonzero(has_none)] = np.nan
    penalty = GivenPenalty.of(refits.specification, recipe.design)
    if len(windows.owners) and (penalty or suits_batches(refits.specification, recipe.design, _MOST_COLUMNS)):
        solver = WindowSolver(recipe, used, expands, estimates, penalty)
        remaining = solver.solve(windows) if penalty else _side_by_side(refits, solver)
    else:
        recipe.chunk(used)  # finds faults in the data, which are no one window's to bear
        remaining = np.arange(len(windows.owners))
    for owner, found in zip(windows.owners[remaining], refits.estimates(remaining)):
        estimates[:, owner] = found
    for is_baseline, positions in recipe.design.against_baselines(used, None):
        estimates[np.ix_(positions, windows.owners[windows.lack(is_baseline)])] = np.nan
    estimates[:, windows.sharers] = estimates[:, windows.shared]
    return estimates, refits.notes(remaining)


def _side_by_side(refits: Refits, solver: WindowSolver) -> np.ndarray:
    """Fill in what estimates the solver can, and return the windows that still need a fit of their own."""
    windows = refits.windows
    quickest, *surer = solver.ways(windows)
    remaining = quickest(windows, None)
    if surer and len(remaining) > 0.99 * len(windows.owners):  # the surer ways would be slow to find an aliased term
        remaining = _without_aliased_terms(refits, solver, remaining)
    for way in surer:
        if len(remaining):
            remaining = remaining[way(windows.only(remaining), None)]
    return _without_aliased_terms(refits, solver, remaining)


def _without_aliased_terms(refits: Refits, solver: WindowSolver, doubtful: np.ndarray) -> np.ndarray:
    """Fill in the estimates of the windows that were doubtful only for having such terms, and return the others."""
    if len(doubtful) < 2:
        return doubtful
    recipe, used, windows = refits.recipe, refits.used.whole, refits.windows.only(doubtful)

    def solve(chosen: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        is_doubtful = np.zeros(len(chosen), bool)
        is_doubtful[solver.solve(windows.only(chosen), left_out)] = True
        return is_doubtful

    def own_fit(window: int) -> Estimate | None:
        return refits.fresh_fit(int(windows.begins[window]), int(windows.stops[window]))

    start = int(windows.begins[0])
    rows, begins, stops = used.slice(start, int(windows.stops[-1])), windows.begins - start, windows.stops - start
    left_out, _ = own_baselines(recipe.design, rows, begins, stops, learns_order=False)
    return doubtful[AliasSearch(recipe.design, rows, begins, stops, own_fit, solve).settle(left_out)]

"""One fit for each group. A batched loop solves those it can vouch for, and the estimator takes the rest."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..display import counted
from ..errors import FitlineError
from ..formula.filling import FILLING_CAUTION
from ..memory import require_memory
from ..moments.keyed import KeyedSums
from ..rows.observations import Observations, reduce_batches
from ..rows.recipe import Recipe
from ..rows.tally import Tally, require_rows, warnings_on_rows
from ..sources import Batch, MemorySource, Source
from ..specification import Specification
from .group_errors import has_batched_errors
from .group_results import GroupResults
from .group_sums import sum_groups
from .group_table import GroupTable
from .grouping import Grouping
from .penalties import GivenPenalty
from .sums import hides_lack_of_baseline, needs_own_fit, suits_batches
from .whole_groups import Share, Splitter

# How many values of the groups that need their own rows are held in one place at once.
_GATHERED_VALUES = 2**24
# On a cluster the groups are shared out as finely as the rows are, up to this. Each partition has a task for each.
_MOST_SHARES = 32
_BATCH_ROWS = 2**16
# Until Numba is loaded, the robust errors of so many rows take as long as a fit. A few larger groups do not repay it.
_ROWS_A_FIT, _FEW_GROUPS = 150, 64
# About how many numbers are held for each line of the table, as it is built.
_WORKING_COLUMNS = 17


def fit_each_group(specification: Specification, source: Source, by: Sequence[str]) -> GroupTable:
    observations, grouping = specification.observations(source), Grouping(source, by)
    design = observations.design
    # Even where no gap was fitted, a group fills those of new rows from its own means and levels.
    terms, is_batched = len(design.names), suits_batches(specification._replace(errors=None), design)
    is_batched = is_batched and not design.fills and has_batched_errors(specification.errors, specification.selection)
    if specification.errors and isinstance(source, MemorySource) and not source.whole.compiled:
        is_batched = is_batched and (grouping.count > _FEW_GROUPS or source.whole.size < _ROWS_A_FIT * grouping.count)
    penalty = None if design.fills else GivenPenalty.of(specification, design)
    require_memory(
        8 * grouping.count * ((_WORKING_COLUMNS + len(by)) * terms + (terms + 2) ** 2 * (3 if penalty else is_batched)),
        f"A table of {grouping.count:,} groups with {counted(terms, 'term')} each",
        "Use fewer terms, or fewer groups at a time.",
    )
    results, sums, roundoffs = GroupResults.blank(design, grouping.count), None, None
    if penalty:
        _, sizes, summed, errors, tally = sum_groups(observations, grouping)
        fits = penalty.solve(summed, design, errors)
        results = GroupResults.of_penalised_batch(design, summed, fits)
        remaining = (summed.counts > 0) & needs_own_fit(fits, fits.estimate_error, summed.counts, design.layout)
    elif is_batched:
        _, sizes, sums, roundoffs, tally = sum_groups(observations, grouping)
        remaining = sums.counts > 0
        if not specification.errors:
            fits = sums.solve(design, roundoffs)
            results = GroupResults.of_batch(design, sums, fits)
            is_doubtful = needs_own_fit(fits, fits.overall_error, sums.counts, design.layout)
            remaining &= is_doubtful | hides_lack_of_baseline(fits, sums, design.layout)
    else:
        sizes, tally = _count(observations, grouping)
        remaining = sizes > 0
    if specification.selection.where and not sizes.any():
        require_rows(tally, source)

    most_rows = np.inf if isinstance(source, MemorySource) else _GATHERED_VALUES // len(source.readings)
    for group in np.flatnonzero(remaining & (sizes > most_rows)).tolist():  # too large to gather
        try:
            own = specification.observations(source, partial(_is_member, grouping, group))
            results.record(group, specification.fit(own))
        except FitlineError as error:
            results.record_refusal(group, str(error))
    if len(gathered := np.flatnonzero(remaining & (sizes <= most_rows))):
        recipe, share_of_group = observations.recipe._replace(clean=not tally.incomplete), np.full(grouping.count, -1)
        shares: list[Share] = []
        for groups in _shared_out(gathered, sizes, most_rows, min(source.partitions, _MOST_SHARES)):
            share_of_group[groups] = len(shares)
            own_sums = (None, None) if sums is None or roundoffs is None else (sums.take(groups), roundoffs[groups])
            shares.append(Share(specification, recipe, source.readings, groups, *own_sums))
        split = Splitter(recipe, grouping, share_of_group).split
        for share, found in zip(shares, source.regroup(split, [share.fit for share in shares])):
            results.put(share.groups, found)
    notes = warnings_on_rows(tally, source)
    notes = [*notes, FILLING_CAUTION] if tally.filled else notes
    return results.table(observations, grouping, sizes > 0, notes, specification.estimator.drops_terms)


def _count(observations: Observations, grouping: Grouping) -> tuple[np.ndarray, Tally]:
    """Each group's rows of input, and the tally of them all."""
    found, tally = reduce_batches(
        observations.source,
        partial(_count_batch, observations.recipe, grouping),
        lambda first, second: (first[0].merge(second[0]), first[1].merge(second[1])),
        _BATCH_ROWS,
    )
    sizes = np.zeros(grouping.count, np.int64)
    sizes[found.keys] = found.sums
    return sizes, tally


def _count_batch(recipe: Recipe, grouping: Grouping, batch: Batch) -> tuple[KeyedSums, Tally]:
    chunk = recipe.chunk(batch)  # finds faults in the data, which are no one group's to bear
    codes, where = grouping.codes(batch), recipe.selection.where
    return KeyedSums(*np.unique(codes[where.holds(batch)] if where else codes, return_counts=True)), chunk.tally


def _shared_out(groups: np.ndarray, sizes: np.ndarray, most_rows: float, least_shares: int) -> list[np.ndarray]:
    """Runs of the groups, with about equal numbers of rows."""
    rows_so_far = np.cumsum(sizes[groups])
    share_of_group = (rows_so_far - 1) // min(most_rows, math.ceil(rows_so_far[-1] / least_shares))
    return np.split(groups, np.flatnonzero(np.diff(share_of_group)) + 1)


def _is_member(grouping: Grouping, group: int, batch: Batch) -> np.ndarray:
    return grouping.codes(batch) == group

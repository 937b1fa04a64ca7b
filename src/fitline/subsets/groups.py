"""One fit for each group. A batched loop solves those it can vouch for, and the estimator takes the rest."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..display import counted
from ..errors import FitlineError
from ..formula.filling import FILLING_CAUTION
from ..memory import require_memory
from ..rows.observations import Observations
from ..rows.selection import Predicate
from ..rows.tally import Tally, require_rows, warnings_on_rows
from ..sources import Batch, MemorySource, Source
from ..sources.columns import concatenate
from ..specification import Specification
from ..threads import ordered_map
from .group_results import GroupResults
from .group_table import GroupTable
from .grouping import Grouping
from .loops import add_to_groups, scratch
from .sums import SHORT_SUM, SubsetRows, SubsetSums, needs_own_fit, suits_batches

# How many values of the groups that need a fit of their own are held in memory at once.
_GATHERED_VALUES = 2**24
_BATCH_ROWS = 2**16
# With this many groups their sums outgrow the cache, and a radix sort can still bring each one's rows together.
_WORTH_SORTING = range(2**10, 2**16)


# About how many numbers are held for each line of the table, as it is built.
_WORKING_COLUMNS = 17


class _Counts(NamedTuple):
    sizes: np.ndarray  # each group's rows of input
    tally: Tally


def fit_each_group(specification: Specification, source: Source, by: Sequence[str]) -> GroupTable:
    observations, grouping = specification.observations(source), Grouping(source, by)
    design = observations.design
    # Even where no gap was fitted, a group fills those of new rows from its own means and levels.
    terms, is_batched = len(design.names), suits_batches(specification, design) and not design.fills
    require_memory(
        8 * grouping.count * ((_WORKING_COLUMNS + len(by)) * terms + (terms + 2) ** 2 * is_batched),
        f"A table of {grouping.count:,} groups with {counted(terms, 'term')} each",
        "Use fewer terms, or fewer groups at a time.",
    )
    if is_batched:
        results, (sizes, tally), remaining = _solve_together(observations, grouping)
    else:
        results, (sizes, tally) = GroupResults.blank(design, grouping.count), _count(observations, grouping)
        remaining = sizes > 0
    if specification.selection.where and not sizes.any():
        require_rows(tally, source)
    for group, rows, subset in _rows_by_group(observations, grouping, np.flatnonzero(remaining), sizes):
        try:
            results.record(group, specification.fit(specification.observations(rows, subset)))
        except FitlineError as error:
            results.record_refusal(group, str(error))
    notes = warnings_on_rows(tally, source)
    return results.table(observations, grouping, sizes > 0, [*notes, FILLING_CAUTION] if tally.filled else notes)


def _batches(source: Source) -> Iterator[Batch]:
    return (run for batch in source.batches(_BATCH_ROWS) for run in batch.runs(_BATCH_ROWS))


def _passing(observations: Observations, batch: Batch) -> np.ndarray:
    """Which rows the filter lets through. The others belong to no group."""
    where = observations.selection.where
    return where.holds(batch) if where else np.ones(batch.size, bool)


def _count(observations: Observations, grouping: Grouping) -> _Counts:
    def codes_in(batch: Batch) -> tuple[np.ndarray, Tally]:
        chunk = observations.recipe.chunk(batch)  # finds faults in the data, which are no one group's to bear
        return grouping.codes(batch)[_passing(observations, batch)], chunk.tally

    sizes, tallies = np.zeros(grouping.count, np.int64), []
    for codes, tally in ordered_map(codes_in, _batches(observations.source)):
        np.add.at(sizes, codes, 1)
        tallies.append(tally)
    return _Counts(sizes, reduce(Tally.merge, tallies))


def _solve_together(observations: Observations, grouping: Grouping) -> tuple[GroupResults, _Counts, np.ndarray]:
    """The results, the counts of rows, and whether each still needs a fit of its own."""
    source, recipe, layout = observations.source, observations.recipe, observations.layout
    sizes, sums = np.zeros(grouping.count, np.int64), SubsetSums.zeros(grouping.count, layout)
    compensated = not isinstance(source, MemorySource) or source.whole.size > SHORT_SUM * grouping.count
    lost, room = sums.room_for_losses(compensated), scratch(sums.height)

    def prepared(batch: Batch) -> tuple[np.ndarray, SubsetRows, Tally]:
        chunk = recipe.chunk(batch, precise=recipe.design.has_dates)
        codes, block = grouping.codes(batch), chunk.block
        if recipe.selection.where:
            passing = np.flatnonzero(_passing(observations, batch))
            codes, block = codes.take(passing), block.take(passing)
        if grouping.count in _WORTH_SORTING:
            order = np.argsort(codes.astype(np.uint16), kind="stable")
            codes, block = codes.take(order), block.take(order)
        return codes, SubsetRows.of(recipe, block), chunk.tally

    tallies = []
    for codes, rows, tally in ordered_map(prepared, _batches(source)):
        tallies.append(tally)
        np.add.at(sizes, codes, 1)
        with np.errstate(all="ignore"):
            add_to_groups(len(codes) * sums.products.shape[1], rows, codes, layout.intercept, room, sums, lost)
    if compensated:
        sums.products[:] += lost
    fits = sums.solve(recipe.design, uncompensated=0 if compensated else sizes)
    remaining = needs_own_fit(fits, fits.overall_error, sums.counts, layout) & (sums.counts > 0)
    return (
        GroupResults.of_batch(recipe.design, sums, fits),
        _Counts(sizes, reduce(Tally.merge, tallies)),
        remaining,
    )


def _rows_by_group(
    observations: Observations, grouping: Grouping, groups: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[int, Source, Predicate | None]]:
    """Each group's rows: in memory, several groups to a pass; or for a very large one, as a subset of the source."""
    source = observations.source
    most_rows = np.inf if isinstance(source, MemorySource) else _GATHERED_VALUES // len(source.readings)
    for group in groups[sizes[groups] > most_rows]:
        yield group, source, partial(_is_member, grouping, group)
    groups = groups[sizes[groups] <= most_rows]
    if not len(groups):
        return
    pass_of_group = np.cumsum(sizes[groups]) // most_rows
    for together in np.split(groups, np.flatnonzero(np.diff(pass_of_group)) + 1):
        whole, codes = _gather(observations, grouping, together)
        by_group = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes[together])[:-1])
        for group, rows in zip(together, by_group):
            yield group, MemorySource(whole.take(rows), source.readings), None


def _gather(observations: Observations, grouping: Grouping, groups: np.ndarray) -> tuple[Batch, np.ndarray]:
    """The rows of some groups, and the group of each."""
    source, is_wanted = observations.source, np.zeros(grouping.count, bool)
    is_wanted[groups] = True
    batches, codes, positions = [], [], []
    for batch in source.batches(2**62):
        its_codes = grouping.codes(batch)
        rows = np.flatnonzero(is_wanted[its_codes] & _passing(observations, batch))
        batches.append(batch.take(rows))
        codes.append(its_codes[rows])
        positions.append(batch.start + rows)
    in_source = np.concatenate(positions)
    return concatenate(batches, lambda rows: source.places(in_source[list(rows)].tolist())), np.concatenate(codes)


def _is_member(grouping: Grouping, group: int, batch: Batch) -> np.ndarray:
    return grouping.codes(batch) == group

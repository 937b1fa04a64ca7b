"""The pass that sums each group's rows. Batches are summed wherever they are, and their sums merged."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from ..block import Block
from ..extended import ROUNDOFF, Numbers
from ..jit import Loop
from ..jit.vectors import VectorLoop
from ..moments import Moments
from ..moments.keyed import sorted_union
from ..rows.keys import positions_in, shuffled
from ..rows.observations import Observations, reduce_batches
from ..rows.recipe import Chunk, Recipe
from ..rows.tally import Tally
from ..solvers.batched import Rows
from ..sources import Batch
from .grouping import Grouping
from .sums import SubsetSums, move_shift, slots_of, subset_rows
from .tiles import TILE_ROWS, Tile, add_by_tiles, shift_to_mean, tiled_roundoff

_SAMPLE_ROWS = 16
_RUN_VALUES = 2**17  # a copy of this many values stays in the cache
# A batch has about this many rows for each group, within these limits on its values.
_ROWS_A_GROUP, _LEAST_VALUES, _MOST_VALUES = 32, 2**18, 2**21
_COMPILE_NOW = np.inf  # as the `steps` of a loop


class GroupSums(NamedTuple):
    """Of the groups that some rows have. All but the tally has a value or a row for each."""

    groups: np.ndarray  # in order
    sizes: np.ndarray  # the rows of input, usable or not
    sums: SubsetSums
    roundoffs: np.ndarray  # the relative error of the sums
    tally: Tally

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.sums.products.sum()))

    def among(self, groups: np.ndarray) -> GroupSums:
        """A copy, with zeros for those of these groups that it lacks."""
        places = positions_in(groups, self.groups)

        def spread(values: np.ndarray) -> np.ndarray:
            if len(groups) == len(values):
                return values.copy()
            wider = np.zeros((len(groups), *values.shape[1:]), values.dtype)
            wider[places] = values
            return wider

        sums = SubsetSums(*map(spread, self.sums))
        return GroupSums(groups, spread(self.sizes), sums, spread(self.roundoffs), self.tally)


def sum_groups(observations: Observations, grouping: Grouping) -> GroupSums:
    """With a place for every group."""
    height = len(slots_of(observations.layout))
    rows = min(max(_ROWS_A_GROUP * grouping.count, _LEAST_VALUES // min(height, 8)), max(_MOST_VALUES // height, 2**16))
    found = reduce_batches(observations.source, partial(_of_batch, observations.recipe, grouping), _merged, rows)
    return found.among(np.arange(grouping.count))


def _of_batch(recipe: Recipe, grouping: Grouping, batch: Batch) -> GroupSums:
    codes, where = grouping.codes(batch), recipe.selection.where
    sizes = np.bincount(codes[where.holds(batch)] if where else codes, minlength=grouping.count)
    groups, height = np.flatnonzero(sizes), len(slots_of(recipe.layout))

    def summarise(chunk: Chunk) -> GroupSums:
        block, order, used = chunk.block, None, sizes
        steps = _COMPILE_NOW if batch.compiled else block.size * height + len(groups) * height**2 * 8
        if block.keep is not None:
            used = sizes - np.bincount(
                codes[~block.keep & where.holds(batch) if where else ~block.keep], None, len(sizes)
            )
        stops = np.cumsum(used)
        if block.keep is not None or (codes[1:] < codes[:-1]).any():
            order, keep = np.empty(stops[-1], np.int64), np.empty(0, bool) if block.keep is None else block.keep
            _sort_by_counting(steps, codes, keep, stops - used, order)

        sums, bounds = SubsetSums.zeros(len(groups), recipe.layout), np.append(0, stops[groups])
        tile, lost = Tile.empty(height, block.weights is not None), np.zeros(sums.products.shape[1])
        block = replace(block, keep=None)
        if order is not None:
            block = _reordered(block, order)
        for run in runs_of_groups(bounds, _RUN_VALUES // height):
            places = slice(bounds[run.start], bounds[run.stop])
            rows = subset_rows(recipe, block.take(places))
            its_stops = bounds[run.start + 1 : run.stop + 1] - places.start
            _sum_runs(steps, rows, its_stops, recipe.layout.intercept, tile, lost, sums.take(run))
        roundoffs = tiled_roundoff(used[groups])
        return GroupSums(groups, sizes[groups], sums, roundoffs, chunk.tally)

    with np.errstate(all="ignore"):
        return recipe.summed(batch, summarise, lambda found: [cast(Moments, found)], precise=recipe.design.has_dates)


def _reordered(block: Block, order: np.ndarray) -> Block:
    """`Block.take`, for rows that lie all over the block."""

    def each(pieces: list[Numbers]) -> list[Numbers]:
        return [shuffled(piece, order) for piece in pieces]

    others = replace(block, predictors=[], responses=[]).take(order)
    return replace(others, predictors=each(block.predictors), responses=each(block.responses))


def runs_of_groups(bounds: np.ndarray, rows: int) -> list[slice]:
    """With about so many rows in each. `bounds` has where each group's rows start, and where the last one's stop."""
    firsts = np.flatnonzero(np.diff(bounds[:-1] // rows, prepend=-1)).tolist()
    return [slice(*ends) for ends in pairwise([*firsts, len(bounds) - 1])]


def _merged(first: GroupSums, second: GroupSums) -> GroupSums:
    total = first.among(sorted_union(first.groups, second.groups))
    places = positions_in(total.groups, second.groups)
    total.sizes[places] += second.sizes
    room, steps = SubsetSums(*(np.zeros((1, *each.shape[1:])) for each in total.sums)), np.empty(total.sums.height)
    with np.errstate(all="ignore"):
        arrays = second.sums, second.roundoffs, places, total.sums, total.roundoffs
        _add_sums(second.sums.products.size * 4, *arrays, room, steps)
    return total._replace(tally=first.tally.merge(second.tally))


@Loop
def _sort_by_counting(codes: np.ndarray, keep: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    """Of the rows to `keep`, or of all if that is empty. `places` comes as where each group starts in the order."""
    for row in range(len(codes)):
        if len(keep) == 0 or keep[row]:
            code = np.uint64(codes[row])  # unsigned, so that indexing needs no test for a negative position
            order[np.uint64(places[code])] = row
            places[code] += 1


@VectorLoop
def _sum_runs(rows: Rows, stops: np.ndarray, intercept: bool, tile: Tile, lost: np.ndarray, sums: SubsetSums) -> None:
    """For usable rows in the order of their groups."""
    begin = 0
    for group in range(len(stops)):
        stop, products = stops[group], sums.products[group]
        if intercept and stop > begin:
            shift_to_mean(rows, begin, _SAMPLE_ROWS if stop - begin >= 4 * _SAMPLE_ROWS else 1, sums.shifts[group])
        add_by_tiles(rows, begin, stop, sums.shifts[group], tile, products, lost, True)
        if stop - begin > TILE_ROWS:
            for at in range(len(products)):
                products[at] += lost[at]
                lost[at] = 0.0
        sums.counts[group] = products[0] if len(rows.counts) else stop - begin  # frequencies are also the weights
        begin = stop


@Loop
def _add_sums(
    added: SubsetSums,
    added_roundoffs: np.ndarray,
    places: np.ndarray,
    sums: SubsetSums,
    roundoffs: np.ndarray,
    room: SubsetSums,
    steps: np.ndarray,
) -> None:
    """Add each of some groups' sums to those at its place, about the shift that those have."""
    height = len(steps)
    for group in range(len(places)):
        if added.counts[group] == 0:
            continue
        place = places[group]
        for column in range(height):
            room.shifts[0, column] = added.shifts[group, column]
            if sums.counts[place] == 0:
                sums.shifts[place, column] = added.shifts[group, column]
        for at in range(room.products.shape[1]):
            room.products[0, at] = added.products[group, at]
        move_shift(room.products[0], room.shifts[0], sums.shifts[place], steps)

        # Each side's error is relative to its squares as they were summed, which a far shift makes larger.
        worst, diagonal = 0.0, 0
        for column in range(height):
            own, moved = sums.products[place, diagonal], room.products[0, diagonal]
            error = roundoffs[place] * own + (added_roundoffs[group] + ROUNDOFF) * added.products[group, diagonal]
            if error > worst * (own + moved):
                worst = error / (own + moved)
            diagonal += height - column
        roundoffs[place] = worst + ROUNDOFF
        sums.counts[place] += added.counts[group]
        for at in range(room.products.shape[1]):
            sums.products[place, at] += room.products[0, at]

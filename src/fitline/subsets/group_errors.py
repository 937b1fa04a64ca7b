"""The robust errors of many groups at once, by the conventions of `inference/covariance/`.

A row's *influence* on the estimates is V times its score, where V is the inverse of X'WX. An estimate's robust variance
is the sum of the products of the influences of the rows that may be correlated. Each row gets a *tick* that says which:
rows with one tick are a cluster, and ticks within `lags` of each other are weighted as Newey and West's are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..block import Block
from ..inference.contrasts import VANISHING
from ..inference.covariance import Cluster, NeweyWest, RobustErrors
from ..inference.covariance.hc import Heteroskedastic
from ..inference.influence import LEVERAGE_ONE
from ..jit import Loop, helper
from ..rows.recipe import Recipe
from ..rows.selection import RowSelection
from ..solvers.batched import Fits, Rows
from ..sources import Batch
from ..sources.clock import count_series
from .sums import SubsetSums, subset_rows

_TILE_ROWS = 256
_GOAL = 1e-9  # the relative error that robust errors are held to


class GroupErrors(NamedTuple):
    """A row or a value for each group."""

    std_errors: np.ndarray  # (groups, terms)
    df: np.ndarray
    is_doubtful: np.ndarray  # whether it takes the group's own fit to give them, or to refuse


class _Kind(NamedTuple):
    """How to weigh a row's residual."""

    frequencies: bool  # whether its weight is a count of observations
    is_independent: bool  # whether each of those counts by itself
    leverage_power: int  # of 1 − leverage, which its square is divided by


class _Influences(NamedTuple):
    values: np.ndarray  # (columns of [1 X], rows)
    along_fixed: np.ndarray  # (groups, columns of [1 X]): the part of V's diagonal that rests on rows of leverage 1
    least_remaining: np.ndarray  # (groups,): of 1 − leverage, among the other rows


def has_batched_errors(errors: RobustErrors | None, selection: RowSelection) -> bool:
    """Two-way clusters may need a repair of each group's own, and Newey-West errors refuse frequencies."""
    if isinstance(errors, Cluster):
        return len(errors.columns) == 1
    if isinstance(errors, NeweyWest):
        return not selection.has_frequencies
    return errors is None or isinstance(errors, Heteroskedastic)


def group_errors(
    errors: RobustErrors, recipe: Recipe, batch: Batch, codes: np.ndarray, sums: SubsetSums, fits: Fits, steps: float
) -> GroupErrors:
    """For a batch of whole groups in their order, each with a usable row. `fits` must have their `swept` matrices."""
    chunk, count = recipe.chunk(batch, precise=recipe.design.has_dates), len(sums.counts)
    block, used = chunk.block.kept(), slice(None) if chunk.keep is None else chunk.keep
    codes, ticks = codes[used], np.arange(block.size)
    if isinstance(errors, Cluster):
        ticks = batch.labels[errors.columns[0]].codes[used].astype(np.int64)
    elif recipe.selection.timeline.has_clock:
        ticks = chunk.ticks()
    if ((np.diff(ticks) < 0) & (np.diff(codes) == 0)).any():
        order = _order_within(codes, ticks)
        block, ticks = block.take(order), ticks[order]
    stops = codes.searchsorted(np.arange(count), "right")
    sizes = np.diff(stops, prepend=0)

    df = sums.counts - fits.rank
    lags, adjustment, is_doubtful = np.zeros(count, np.int64), np.ones(count), np.zeros(count, bool)
    kind = _Kind(recipe.selection.has_frequencies, is_independent=False, leverage_power=0)
    if isinstance(errors, Heteroskedastic):
        kind = kind._replace(is_independent=True, leverage_power={"HC2": 1, "HC3": 2}.get(errors.name, 0))
        if errors.name == "HC1":
            adjustment = sums.counts / np.maximum(df, 1)
    elif isinstance(errors, NeweyWest):
        lags = _lag_counts(errors, ticks, stops, sizes)
        is_doubtful = lags >= sizes
    else:
        clusters, is_doubtful = _clusters(block, ticks, stops - sizes)
        adjustment = clusters / np.maximum(clusters - 1, 1) * (sums.counts - 1) / np.maximum(df, 1)
        is_doubtful, df = is_doubtful | (df <= 0), clusters - 1.0

    width, skipped = sums.height - 1, int(not recipe.layout.intercept)
    influences = _Influences(np.empty((width, block.size)), np.zeros((count, width)), np.ones(count))
    variances, room = np.zeros((count, width)), np.empty((sums.height + 2, _TILE_ROWS))
    with np.errstate(all="ignore"):
        _find_influences(steps, subset_rows(recipe, block), stops, sums.shifts, fits.swept, kind, room, influences)
        if kind.is_independent:
            variances = np.add.reduceat(np.square(influences.values, out=influences.values), stops - sizes, axis=1).T
        else:
            _sum_products(steps, influences.values, ticks, stops, lags, np.empty(block.size, np.int64), variances)
        variances = variances[:, skipped:] * adjustment[:, None]

        residual_variances = fits.rss / np.where(sums.counts > fits.rank, sums.counts - fits.rank, np.nan)
        ratios = variances / (fits.variances * residual_variances[:, None])  # to the classical variances
        is_lacking = ratios < VANISHING
        if not isinstance(errors, Cluster):
            is_lacking |= (influences.along_fixed[:, skipped:] > VANISHING * fits.variances) & (fits.rss > 0)[:, None]
        has_none = is_lacking | np.isnan(fits.variances) | np.isnan(residual_variances)[:, None]

        # An error in a residual or a leverage counts for more beside a small variance, or a leverage near 1.
        magnified = np.fmin.reduce(np.where(has_none, 1.0, ratios), axis=1, initial=1.0) ** -0.5
        if kind.leverage_power:
            magnified = np.maximum(magnified, 1 / influences.least_remaining)
        is_doubtful |= ~(fits.overall_error * magnified <= _GOAL) | ~np.isfinite(variances).all(axis=1)
        return GroupErrors(np.where(has_none, np.nan, np.sqrt(variances)), df, is_doubtful)


def _order_within(codes: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """By group, then by tick, and then as they stand."""
    span, size = int(ticks.max()) - int(ticks.min()) + 1, len(ticks)
    if (int(codes[-1]) + 1) * span * size >= 2**63:
        return np.lexsort([ticks, codes])
    return np.sort((codes * span + (ticks - ticks.min())) * size + np.arange(size)) % size


def _lag_counts(errors: NeweyWest, ticks: np.ndarray, stops: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if errors.lags is not None:
        return np.full(len(stops), errors.lags)
    periods = sizes.astype(float)
    # Only a group whose ends are as far apart as two units are can have several.
    for group in np.flatnonzero(ticks[stops - 1] - ticks[stops - sizes] >= sizes):
        periods[group] /= count_series(ticks[stops[group] - sizes[group] : stops[group]])
    distinct, places = np.unique(periods, return_inverse=True)
    return np.array([errors._lag_count(each) for each in distinct.tolist()])[places]


def _clusters(block: Block, ticks: np.ndarray, begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many each group has; and whether one of its columns, or the ones, is 0 outside a single cluster."""
    is_first = np.append(True, ticks[1:] != ticks[:-1])
    is_first[begins] = True
    cluster_of_row = np.cumsum(is_first)
    clusters = np.diff(cluster_of_row[begins], append=cluster_of_row[-1] + 1)
    has_confined = clusters < 2
    for is_present in np.delete(block.stacked(with_sparse=True) != 0, [0, block.height - 1], axis=0):
        if not is_present.all():
            last = np.maximum.reduceat(cluster_of_row * is_present, begins)
            first = np.minimum.reduceat(np.where(is_present, cluster_of_row, block.size + 1), begins)
            has_confined |= first == last
    return clusters, has_confined


@Loop
def _find_influences(
    rows: Rows,
    stops: np.ndarray,
    shifts: np.ndarray,
    swept: np.ndarray,
    kind: _Kind,
    room: np.ndarray,
    influences: _Influences,
) -> None:
    """`room` holds a tile of shifted rows, whose response becomes their residuals; then z'Vz, and their weights."""
    height, begin = shifts.shape[1], 0
    residuals, unit_variances, weights = room[height - 1], room[height], room[height + 1]
    for group in range(len(stops)):
        for start in range(begin, stops[group], _TILE_ROWS):
            length, matrix = min(_TILE_ROWS, stops[group] - start), swept[group]
            for i in range(height):
                source, target, shift = rows.values[i, start:], room[i], shifts[group, i]
                for row in range(length):
                    target[row] = source[row] - shift
                if len(rows.lows):
                    _add_multiple(target, rows.lows[i, start:], 1.0, length)
            for row in range(length):
                unit_variances[row] = 0.0
                weights[row] = rows.weights[start + row] if len(rows.weights) else 1.0

            for i in range(height - 1):
                _add_multiple(residuals, room[i], -matrix[i, height - 1], length)
                target, column = influences.values[i, start:], room[i]
                for row in range(length):
                    target[row] = 0.0
                for j in range(height - 1):
                    _add_multiple(target, room[j], -matrix[i, j], length)
                for row in range(length):
                    unit_variances[row] += target[row] * column[row]
            for i in range(1, height - 1):  # the intercept at the predictors' own origin
                _add_multiple(influences.values[0, start:], influences.values[i, start:], -shifts[group, i], length)

            _weigh_residuals(residuals, unit_variances, weights, length, kind, influences, group, start)
            for i in range(height - 1):
                target = influences.values[i, start:]
                for row in range(length):
                    target[row] *= residuals[row]
        begin = stops[group]


@helper
def _add_multiple(target: np.ndarray, source: np.ndarray, factor: float, length: int) -> None:
    for row in range(length):
        target[row] += factor * source[row]


@helper
def _weigh_residuals(
    residuals: np.ndarray,
    unit_variances: np.ndarray,
    weights: np.ndarray,
    length: int,
    kind: _Kind,
    influences: _Influences,
    group: int,
    start: int,
) -> None:
    """Turn each into what multiplies its row in the score, and note the rows of leverage 1 or near it."""
    least = influences.least_remaining[group]
    for row in range(length):
        weight = weights[row]
        remaining = 1 - unit_variances[row] * (1.0 if kind.frequencies else weight)
        if remaining < LEVERAGE_ONE:
            for i in range(len(influences.values)):
                influences.along_fixed[group, i] += influences.values[i, start + row] ** 2 / unit_variances[row]
            remaining = np.inf
        least = min(least, remaining)
        if kind.frequencies and kind.is_independent:
            weight = np.sqrt(weight)
        if kind.leverage_power:
            weight /= remaining if kind.leverage_power == 2 else np.sqrt(remaining)
        residuals[row] *= weight
    influences.least_remaining[group] = least


@Loop
def _sum_products(
    influences: np.ndarray,
    ticks: np.ndarray,
    stops: np.ndarray,
    lags: np.ndarray,
    distinct: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Fill in `variances`. The influences are overwritten, and `distinct` is room for a group's ticks."""
    begin = 0
    for group in range(len(stops)):
        own, count = ticks[begin : stops[group]], 0
        for row in range(len(own)):  # add up the rows of each tick
            is_new = row == 0 or own[row] != own[row - 1]
            count += is_new
            distinct[count - 1] = own[row]
            if count - 1 < row:
                for i in range(len(influences)):
                    earlier = 0.0 if is_new else influences[i, begin + count - 1]
                    influences[i, begin + count - 1] = earlier + influences[i, begin + row]
        for apart in range(min(lags[group] + 1, count)):
            gaps, step = distinct[apart:], 2 / (lags[group] + 1)
            for i in range(len(influences)):
                values, later, total = influences[i, begin:], influences[i, begin + apart :], 0.0
                for at in range(count - apart):
                    total += values[at] * later[at] * max(2 - (gaps[at] - distinct[at]) * step, 0.0)
                variances[group, i] += total if apart else total / 2  # a pair counts twice, and a square once
        begin = stops[group]

"""Mean predictions and mean slopes, as linear combinations of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..advice import option
from ..display import counted, listing, number, printable, quote
from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..extended import Extended, extend, rearranged, rounded
from ..formula.filling import Observed
from ..formula.mean_rows import MeanRows, Product, Rows
from ..inference.linear_predictor import LinearPredictor
from ..limits import MEAN_VALUES
from ..sources.columns import DATE
from ..subsets.grouping import Grouping
from .population import Population
from .settings import Grid, Setting, Variable


class Averages(NamedTuple):
    """Lβ + c, with a row for each group and setting. The last setting varies fastest."""

    labels: Mapping[str, np.ndarray]
    weights: Extended  # L
    constants: Extended  # c
    notes: list[str]


class CellSums(NamedTuple):
    """What some rows add to the means in each cell."""

    counts: np.ndarray  # (cells,)
    parts: list[Extended]  # for each row part: (settings or 1, cells, columns)
    effects: Extended  # (cells, columns): the absorbed effects, then those of any identities; or no columns
    ranges: np.ndarray  # (watched columns, 2): the least value, and the greatest
    held: list[Observed]  # the means of the columns that are to be held at them

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        mean_rows: MeanRows | None,
        watched: Sequence[Variable],
        rows: Rows,
        held: Sequence[str] = (),
    ) -> CellSums:
        by_cell = rows.by_code()
        by_row = estimate.effects.by_row(rows.batch).T if estimate.effects else np.empty((0, 0))
        effects = extend(np.zeros((rows.cell_count, len(by_row))))
        for index, values in enumerate(by_row):
            effects[:, index] = by_cell.of(values)
        ranges = np.empty((len(watched), 2))
        for index, variable in enumerate(watched):
            values = variable.numbers_in(rows.batch)
            values = values if rows.keep is None else values[rows.keep]
            ranges[index] = np.fmin.reduce(values, initial=math.inf), np.fmax.reduce(values, initial=-math.inf)
        return cls(
            counts=by_cell.counts,
            parts=mean_rows.sums(mean_rows.row_parts, rows) if mean_rows else [],
            effects=effects,
            ranges=ranges,
            held=[Observed.of(name, rows.batch, rows.keep, rows.frequencies) for name in held],
        )

    def merge(self, other: CellSums) -> CellSums:
        least, greatest = np.minimum(self.ranges, other.ranges)[:, 0], np.maximum(self.ranges, other.ranges)[:, 1]
        return CellSums(
            counts=self.counts + other.counts,
            parts=[first + second for first, second in zip(self.parts, other.parts)],
            effects=self.effects + other.effects,
            ranges=np.column_stack([least, greatest]),
            held=list(map(Observed.merge, self.held, other.held)),
        )


def over_rows(
    estimate: Estimate,
    population: Population,
    settings: Sequence[Setting],
    by: Sequence[str] = (),
    slope_in: Variable | None = None,
) -> Averages:
    """Over the population's own rows, within each group."""
    grouping = population.grouping(by)
    _require_few(estimate, settings, grouping.count if grouping else 1)
    grid = Grid.of(settings)
    mean_rows = MeanRows(
        estimate.design.as_formula,
        grid.batch,
        slope_in=frozenset(slope_in.carriers if slope_in else ()),
        precise=_needs_precision(estimate),
    )
    sums = _cell_sums(estimate, population, settings, mean_rows=mean_rows, grouping=grouping)
    cells = np.flatnonzero(sums.counts)
    counts = sums.counts[cells, None]
    weights, constants = mean_rows.assembled([part[:, cells] / counts for part in sums.parts], len(cells))
    groups = grouping.labels(cells) if grouping else {}
    labels = {name: np.repeat(values, grid.batch.size) for name, values in groups.items()}
    labels |= {name: np.tile(values, len(cells)) for name, values in grid.shown.items()}
    within = f", within each {printable(listing(by))}" if by else ""
    notes = [
        f"Averaged over {counted(sums.counts.sum(), 'row')}{within}.",
        *_on_ranges(settings, sums),
        *population.source.notes,
    ]
    effects = None if slope_in else sums.effects[cells] / counts
    return Averages(labels, *_by_coefficient(estimate, weights, constants, effects), notes)


def over_reference_grid(estimate: Estimate, population: Population, settings: Sequence[Setting]) -> Averages:
    """With the other categories' levels weighed equally, and the other numbers at their means."""
    _require_few(estimate, settings, 1)
    design, named = estimate.design.as_formula, [setting.variable.name for setting in settings]
    others = [each for each in Variable.all_of(estimate).values() if each.name not in named]
    numbers = [each._replace(carriers=(name,)) for each in others if not each.is_category for name in each.carriers]
    held_columns = [each.carriers[0] for each in numbers]
    sums = _cell_sums(estimate, population, settings, held=held_columns)
    if empty := [name for name, observed in zip(held_columns, sums.held) if not observed.n]:
        raise DataError(f"No row has a value of {quote(empty[0])}, so it has no mean. Set it in {option('at')}.")
    held = [each.set_to_numbers([observed.mean]) for each, observed in zip(numbers, sums.held)]

    grid = Grid.of([*held, *settings])
    of_numbers = {each for each in design.formula.factors if set(each.columns()).issubset(held_columns)}
    balanced = {factor for factor in of_numbers if factor.text in design.levels.keys() - grid.batch.labels.keys()}
    mean_rows = MeanRows(design, grid.batch, balanced=balanced, precise=True)
    levels = [each.set_to(each.levels or population.distinct(each.name)) for each in others if each.is_category]
    means = [_mean_over_levels(mean_rows, part, levels) for part in mean_rows.row_parts]
    weights, constants = mean_rows.assembled(means, cells=1)
    notes = [
        "The other categories' levels weigh equally, and the other numbers are at their means over "
        f"{counted(sums.counts.sum(), 'row')}.",
        *_on_ranges(settings, sums),
        *population.source.notes,
    ]
    labels = {name: grid.shown[name] for name in named}
    return Averages(labels, *_by_coefficient(estimate, weights, constants, sums.effects / sums.counts), notes)


def _cell_sums(
    estimate: Estimate,
    population: Population,
    settings: Sequence[Setting],
    *,
    mean_rows: MeanRows | None = None,
    grouping: Grouping | None = None,
    held: Sequence[str] = (),
) -> CellSums:
    watched = [setting.variable for setting in settings if not setting.variable.is_category]
    size = (grouping.count if grouping else 1) * len(estimate.design.names)
    on_rows = partial(CellSums.of, estimate, mean_rows, watched, held=held)
    sums = population.reduce(on_rows, CellSums.merge, grouping, size)
    population.require_rows(sums.counts)
    return sums


def _mean_over_levels(mean_rows: MeanRows, part: Product, levels: Sequence[Setting]) -> Extended:
    own = Grid.of([each for each in levels if not set(part.columns).isdisjoint(each.variable.carriers)]).batch
    (sums,) = mean_rows.sums([part], Rows(own))
    return sums / own.size


def _by_coefficient(
    estimate: Estimate, weights: Extended, constants: Extended, effects: Extended | None
) -> tuple[Extended, Extended]:
    """From arrays by setting and cell to a row for each, with any mean effects put in as a prediction has them."""
    count = len(estimate.design.names)
    if estimate.effects:
        weights = weights[:, :, 1:]  # the effects take the intercept's place
    if estimate.effects and effects is not None:
        aliased, shift = estimate.solution.aliased, estimate.effects.shift
        weights, constants = weights - shift[1:-1], constants + effects[:, 0] + shift[-1]
        weights[:, :, aliased] = weights[:, :, aliased] - effects[:, 1:]
    rows = math.prod(constants.shape)
    return (
        rearranged(lambda array: array.transpose(1, 0, 2).reshape(rows, count), weights),
        rearranged(lambda array: array.T.ravel(), constants),
    )


def _needs_precision(estimate: Estimate) -> bool:
    return estimate.moments.precise or LinearPredictor(estimate).precise_fitted


def _require_few(estimate: Estimate, settings: Sequence[Setting], groups: int) -> None:
    rows, columns = groups * math.prod(len(each.shown) for each in settings), len(estimate.design.names)
    if rows * columns > MEAN_VALUES:
        raise OptionError(
            f"That is {rows:,} estimates from {counted(columns, 'coefficient')}, and the limit on their product is "
            f"{MEAN_VALUES:,}. Give fewer values in {option('at')}, or a coarser {option('by')}."
        )


def _on_ranges(settings: Sequence[Setting], sums: CellSums) -> list[str]:
    notes = []
    for setting, (low, high) in zip((each for each in settings if not each.variable.is_category), sums.ranges):
        variable = setting.variable
        values = setting.column.days() if variable.kind == DATE else rounded(setting.column)
        if len(outside := np.flatnonzero((values < low) | (values > high))):
            ends = variable.set_to_numbers([low, high]).shown
            notes.append(
                f"{printable(variable.name)} runs from {' to '.join(map(_value, ends))} in these rows, so the model "
                f"is extrapolating at {listing(map(_value, setting.shown[outside]))}."
            )
    return notes


def _value(shown: np.generic) -> str:
    return str(shown) if isinstance(shown, np.datetime64) else number(float(shown), 6)

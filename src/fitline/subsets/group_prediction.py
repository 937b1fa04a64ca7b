"""Predictions and residuals by each row's group: from `Lines` at once, or else by the group's own `Predictor`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..advice import option
from ..display import listing
from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..inference.prediction import Predictor
from ..inference.projection import Projection
from ..limits import require_choice
from ..rows.observations import reduce_batches
from ..rows.selection import RowSelection, without_rows
from ..sources import Batch, File, Source
from ..sources.columns import concatenate
from .grouping import Grouping
from .lines import Lines

_BATCH_ROWS = 2**18
_GATHERED_VALUES = 2**24


class GroupFits(NamedTuple):
    """What predictions need of the groups' fits. It holds no rows. A group that failed has neither kind of fit."""

    grouping: Grouping
    selection: RowSelection
    options: File
    lines: Lines
    own: dict[int, Estimate]  # of the groups that have no line, such as those with constants or levels of their own
    has_rows: np.ndarray  # by group, like the rest; one that has none is not in the table
    n: np.ndarray
    is_complete: np.ndarray  # whether it has every estimate
    error_variances: np.ndarray  # of a row of weight 1
    drops_terms: bool  # as the estimator says: whether a slope of exactly 0 needs no input


@dataclass(frozen=True)
class GroupPredictor:
    """The options of one call, as a function of a batch."""

    fits: GroupFits
    unseen: str
    response: bool = False  # whether it gives residuals
    back_transform: bool = False

    def __post_init__(self) -> None:
        require_choice(option("unseen"), self.unseen, ("error", "missing", "average"))
        design = self.fits.lines.design
        if self.back_transform and not design.logarithm:
            raise OptionError(
                f"{option('back_transform')} undoes a logarithm, and the response {design.response} is not one. "
                "Leave it out."
            )

    def over(self, data: Any) -> np.ndarray:
        fits = self.fits
        source = fits.lines.design.open(
            data,
            fits.options,
            response=self.response,
            values=self._weight_columns,
            labels=fits.grouping.names,
            timeline=fits.selection.timeline._replace(has_clock=False),
        )
        if fits.own and source.partitions == 1:  # each such group costs a call for each batch
            return np.concatenate([self._on_batch(batch) for batch in _large_batches(source)])
        return np.concatenate(reduce_batches(source, lambda batch: [self._on_batch(batch)], operator.add, _BATCH_ROWS))

    @property
    def _weight_columns(self) -> list[str]:
        """What each new row's weight is made from, if the answer depends on it."""
        weights = self.fits.selection.weights
        return weights.columns if self.back_transform and weights and not weights.frequencies else []

    def _on_batch(self, batch: Batch) -> np.ndarray:
        fits, design = self.fits, self.fits.lines.design
        groups = fits.grouping.codes_of_new(batch)
        is_complete = without_rows(np.ones(batch.size, bool), design.missing(batch, self.response), batch.size)
        assert is_complete is not None
        is_known = np.append(fits.has_rows, False)[groups]
        # A missing label is a group like any other if the fitted rows had it, and otherwise a missing input.
        is_new = without_rows(is_complete & ~is_known, batch.missing((), fits.grouping.names), batch.size)
        assert is_new is not None
        new = np.flatnonzero(is_new)
        if len(new) and self.unseen == "error":
            raise self._new_group_error(batch, int(new[0]))

        is_wanted, groups = is_complete & is_known, np.maximum(groups, 0)
        with np.errstate(all="ignore"):
            values = self._by_lines(fits.lines, batch, groups, is_wanted & fits.lines.present[groups])
            if fits.drops_terms:
                self._by_kept_terms(batch, groups, is_known & ~is_complete & fits.lines.present[groups], values)
            if fits.own:
                is_possible = is_known if fits.drops_terms else is_wanted
                self._by_own_fits(batch, groups, is_possible & np.isin(groups, list(fits.own)), values)
            if is_averaged := len(new) and self.unseen == "average":
                values[new] = self._by_average(batch.take(new))
            if not self.back_transform:
                return values
            variances = fits.error_variances[groups]
            if is_averaged:
                counted = fits.is_complete & ~np.isnan(fits.error_variances)
                variances[new] = fits.error_variances[counted] @ fits.n[counted] / fits.n[counted].sum()
            return self._back_transformed(batch, values, variances)

    def _by_lines(self, lines: Lines, batch: Batch, groups: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """NaN for the rows that are not wanted."""
        if not is_wanted.any():
            return np.full(batch.size, np.nan)
        design, averages = lines.design, self.unseen == "average" and lines.can_average_levels
        if averages:
            design = design.for_prediction(average_unseen=True)
        block = design.block(
            batch, is_wanted, response=self.response, precise=design.has_dates, skip_unseen=self.unseen != "error"
        )
        assert block.keep is not None
        values, is_determined = lines.evaluate(block, groups, averages)
        if self.unseen == "average" and len(rows := np.flatnonzero(is_wanted & ~block.keep)):
            raise DataError(
                f"There is a new level at {batch.places(rows[:1])[0]}, and the groups' fits do not keep what it takes "
                f"to average their levels in this formula. {_remedy()}"
            )
        if self.unseen != "missing" and len(rows := np.flatnonzero(block.keep & ~is_determined)):
            row = int(rows[0])
            raise DataError(
                f"The group {self.fits.grouping.described(batch, row)} has no estimate for "
                f"{listing(lines.aliased_names(groups[row]))}, so it cannot tell what to predict at "
                f"{batch.places([row])[0]}. {_remedy()}"
            )
        values[~(block.keep & is_determined)] = np.nan
        return values

    def _by_kept_terms(self, batch: Batch, groups: np.ndarray, is_wanted: np.ndarray, values: np.ndarray) -> None:
        """Fill in `values` for the rows wanted that lack only inputs whose slopes in their groups are 0."""
        lines, rows = self.fits.lines, np.flatnonzero(is_wanted)
        occurring, places = np.unique(groups[rows], return_inverse=True)
        is_dropped = lines.slopes[occurring] == 0
        is_dropped[:, 0] = False
        patterns, pattern_of_group = np.unique(is_dropped, axis=0, return_inverse=True)
        pattern_of_row = pattern_of_group.ravel()[places]
        by_pattern = np.split(rows[np.argsort(pattern_of_row)], np.cumsum(np.bincount(pattern_of_row))[:-1])
        for pattern, alike in zip(patterns, by_pattern):
            if pattern.any():
                design, own = (
                    lines.design.for_prediction(pattern[1 - lines.design.layout.intercept :]),
                    batch.take(alike),
                )
                has_inputs = ~design.incomplete(own, self.response)
                values[alike] = self._by_lines(replace(lines, design=design), own, groups[alike], has_inputs)

    def _by_own_fits(self, batch: Batch, groups: np.ndarray, is_wanted: np.ndarray, values: np.ndarray) -> None:
        """Fill in `values` for the rows that are wanted."""
        rows = np.flatnonzero(is_wanted)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        in_order, (occurring, starts) = batch.take(rows), np.unique(groups[rows], return_index=True)
        for group, start, stop in zip(occurring.tolist(), starts.tolist(), [*starts[1:].tolist(), len(rows)]):
            try:
                values[rows[start:stop]] = self._by_own_fit(group, in_order.slice(start, stop))
            except DataError as error:
                raise DataError(f"In the group {self.fits.grouping.described(in_order, start)}: {error}") from None

    def _by_own_fit(self, group: int, batch: Batch) -> np.ndarray:
        predictor = Predictor(Projection(self.fits.own[group]), unseen=self.unseen)
        runs = batch.runs(predictor.most_rows)
        if self.response:
            return np.concatenate([predictor.batch_residuals(run) for run in runs])
        return np.concatenate([predictor.columns(run)["prediction"] for run in runs])

    def _by_average(self, batch: Batch) -> np.ndarray:
        fits, total = self.fits, np.zeros(batch.size)
        if not fits.is_complete.any():
            raise DataError(
                f"No group has every estimate, so there is no average one for {batch.places([0])[0]}. {_remedy()}"
            )
        if len(lined := np.flatnonzero(fits.is_complete & fits.lines.present)):
            mean, only = fits.lines.average(lined, fits.n[lined]), np.zeros(batch.size, int)
            total += fits.n[lined].sum() * self._by_lines(mean, batch, only, np.ones(batch.size, bool))
        for group in fits.own:
            if fits.is_complete[group]:
                total += fits.n[group] * self._by_own_fit(group, batch)
        return total / fits.n[fits.is_complete].sum()

    def _back_transformed(self, batch: Batch, logs: np.ndarray, variances: np.ndarray) -> np.ndarray:
        logarithm = self.fits.lines.design.logarithm
        assert logarithm
        if self._weight_columns:
            variances = variances / RowSelection(self.fits.selection.weights).apply(batch, {}).weights
        return logarithm.undo(logs, variances)

    def _new_group_error(self, batch: Batch, row: int) -> DataError:
        grouping = self.fits.grouping
        sentences = [
            f"The group {grouping.described(batch, row)} at {batch.places([row])[0]} is not among those fitted.",
            grouping.suggestion(batch, row, np.flatnonzero(self.fits.has_rows)),
            _remedy(),
        ]
        return DataError(" ".join(filter(None, sentences)))


def _remedy() -> str:
    return f"To leave such rows without a prediction, pass {option('unseen', 'missing')}."


def _large_batches(source: Source) -> Iterator[Batch]:
    """The source's batches, joined up to a size that is safe to hold."""

    def joined(batches: list[Batch]) -> Batch:
        return replace(concatenate(batches, source.places), start=batches[0].start)

    held: list[Batch] = []
    most_rows, size = _GATHERED_VALUES // len(source.readings), 0
    for batch in source.numbered().batches(most_rows):
        if held and size + batch.size > most_rows:
            yield joined(held)
            held, size = [], 0
        held.append(batch)
        size += batch.size
    yield joined(held)

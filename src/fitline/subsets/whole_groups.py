"""What takes a group's own rows: its aliased terms, its robust errors, or a fit of its own.

The source brings each share of the groups together, wherever suits, and only their results come back.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import DataError, FitlineError
from ..estimate import Estimate
from ..extended import power_of_two
from ..rows.keys import shuffled, stable_order
from ..rows.recipe import Recipe
from ..solvers.batched import Fits
from ..solvers.batched_qr import solve_from_rows
from ..sources import Batch, MemorySource, Reading
from ..sources.columns import Places, concatenate, data_rows
from ..specification import Specification
from ..threads import ordered_map
from .aliases import AliasSearch, own_baselines
from .group_errors import GroupErrors, group_errors
from .group_results import GroupResults
from .group_sums import runs_of_groups
from .grouping import Grouping
from .sums import SubsetSums, column_rounding, hides_lack_of_baseline, needs_own_fit, subset_rows

_RUN_VALUES = 2**18  # of the groups whose errors are found together
_MOST_QR_VALUES = 2**15  # a larger group takes no longer by its own fit


class Piece(NamedTuple):
    """The rows that one batch has of one share of the groups. It does not hold the batch, so it can be sent alone."""

    rows: Batch
    groups: np.ndarray  # of each row
    positions: np.ndarray  # as `locate` takes them
    locate: Places


class Splitter(NamedTuple):
    """Cuts a batch into a piece for each of some shares."""

    recipe: Recipe
    grouping: Grouping
    share_of_group: np.ndarray  # -1 for a group that is not wanted

    def split(self, batch: Batch, shares: Sequence[int]) -> list[Piece]:
        groups = self.grouping.codes(batch)
        share_of_row = self.share_of_group.take(groups)
        if where := self.recipe.selection.where:
            share_of_row[~where.holds(batch)] = -1
        pieces = []
        for share in shares:
            rows = np.flatnonzero(share_of_row == share)
            own, its_groups = (batch, groups) if len(rows) == batch.size else (batch.take(rows), groups[rows])
            pieces.append(Piece(replace(own, start=0, locate=data_rows), its_groups, batch.start + rows, batch.locate))
        return pieces


class Share(NamedTuple):
    """Some groups, and all that it takes to fit them but their rows."""

    specification: Specification
    recipe: Recipe
    readings: dict[str, Reading]
    groups: np.ndarray  # in order
    sums: SubsetSums | None  # None if they cannot be solved side by side
    roundoffs: np.ndarray | None

    def fit(self, pieces: Sequence[Piece]) -> GroupResults:
        return _Gathered(self, pieces).results()


@dataclass
class _Gathered:
    """A share with its rows. Its groups are numbered from 0."""

    share: Share
    pieces: Sequence[Piece]

    def results(self) -> GroupResults:
        share = self.share
        if share.sums is None:
            results = GroupResults.blank(share.recipe.design, len(share.groups))
            is_doubtful = np.ones(len(share.groups), bool)
        else:
            results, is_doubtful = self._solve_together(share.sums)
        for group in np.flatnonzero(is_doubtful).tolist():
            try:
                results.record(group, self._own_fit(share.specification, group))
            except FitlineError as error:
                results.record_refusal(group, str(error))
        return results

    def _solve_together(self, sums: SubsetSums) -> tuple[GroupResults, np.ndarray]:
        """With whether each group still needs a fit of its own."""
        design, errors = self.share.recipe.design, self.share.specification.errors
        left_out = np.zeros((len(sums.counts), len(design.names)), bool)
        baselines: dict[str, np.ndarray] = {}
        fits, is_doubtful = self._solve(slice(None), left_out)
        is_suspect = hides_lack_of_baseline(fits, sums, design.layout)
        # An error of less than this shows that no term is aliased.
        if len(doubtful := np.flatnonzero(is_suspect | (is_doubtful & ~(fits.estimate_error < 1e-8)))) > 1:
            left_out[doubtful], baselines = self._aliased_terms(doubtful)
            if left_out.any():
                fits, is_doubtful = self._solve(slice(None), left_out)
        if not errors:
            self._solve_from_rows(sums, fits, is_doubtful)
        results = GroupResults.of_batch(design, sums, fits, left_out)
        if errors:
            robust = self._robust_errors(sums, fits)
            results.record_errors(robust)
            is_doubtful |= robust.is_doubtful
        results.record_baselines(doubtful, baselines)
        if len(baselines) < len(design.baselines()) or design.layout.named_baselines or not baselines:
            is_doubtful |= is_suspect  # only its own fit can say which baseline it has, or refuse it
        return results, is_doubtful

    def _solve(self, groups: slice | np.ndarray, left_out: np.ndarray) -> tuple[Fits, np.ndarray]:
        share = self.share
        assert share.sums is not None and share.roundoffs is not None
        sums, keeps_swept = share.sums.take(groups), share.specification.errors is not None
        fits = sums.solve(share.recipe.design, share.roundoffs[groups], left_out=left_out, keeps_swept=keeps_swept)
        return fits, needs_own_fit(fits, fits.overall_error, sums.counts, share.recipe.layout)

    def _solve_from_rows(self, sums: SubsetSums, fits: Fits, is_doubtful: np.ndarray) -> None:
        """Mend the fits of the small groups in doubt that QR can vouch for, and mark them as no longer so."""
        recipe, sizes = self.share.recipe, np.diff(self._bounds)
        design, skipped = recipe.design, int(not recipe.layout.intercept)
        small = np.flatnonzero(is_doubtful & (sizes * sums.height <= _MOST_QR_VALUES))
        lengths = power_of_two(sizes[small]).astype(int)  # with spare rows of 0, so that groups have one shape
        for length in np.unique(lengths).tolist():
            alike = small[lengths == length]
            for groups in np.array_split(alike, 1 + len(alike) * (length + sums.height) * sums.height // 2**20):
                owners, places = np.nonzero(np.arange(length) < sizes[groups, None])
                batch = self._whole.take(self._order[self._bounds[groups][owners] + places])
                own = subset_rows(recipe, recipe.chunk(batch, precise=design.has_dates).block)
                rows, shifts = np.zeros((len(groups), length, sums.height)), sums.shifts[groups]
                rows[owners, places] = own.scaled(shifts[owners])
                left_out = np.ones((len(groups), sums.height - 1), bool)
                left_out[:, skipped:] = np.isnan(fits.variances[groups])
                found = solve_from_rows(rows, shifts, sums.counts[groups], left_out, column_rounding(design))
                found = found._replace(estimates=found.estimates[:, skipped:], variances=found.variances[:, skipped:])
                holds = ~needs_own_fit(found, found.overall_error, sums.counts[groups], recipe.layout)
                holds &= found.rank == fits.rank[groups]
                for name in ("estimates", "variances", "rss", "total_squares"):
                    getattr(fits, name)[groups[holds]] = getattr(found, name)[holds]
                is_doubtful[groups[holds]] = False

    def _aliased_terms(self, groups: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """For each of these groups, the terms to leave out; and its `own_baselines`."""
        recipe, is_wanted = self.share.recipe, np.zeros(len(self.share.groups), bool)
        is_wanted[groups] = True
        used = is_wanted.take(self._codes)
        keep = recipe.selection.apply(self._whole, recipe.design.missing(self._whole, response=True)).keep
        order = self._order[(used if keep is None else used & keep).take(self._order)]
        bounds = self._codes.take(order).searchsorted(np.append(groups, len(is_wanted)))
        needed = recipe.design.request(response=False)
        rows, begins, stops = self._taken(order, needed.values, needed.labels), bounds[:-1], bounds[1:]

        def own_fit(index: int) -> Estimate | None:
            try:
                return self._own_fit(self.share.specification._replace(errors=None), groups[index])
            except DataError:
                return None

        left_out, baselines = own_baselines(recipe.design, rows, begins, stops, learns_order=True)
        search = AliasSearch(
            recipe.design, rows, begins, stops, own_fit, lambda chosen, terms: self._solve(groups[chosen], terms)[1]
        )
        search.settle(left_out)
        return left_out, baselines

    def _robust_errors(self, sums: SubsetSums, fits: Fits) -> GroupErrors:
        errors, bounds, steps = self.share.specification.errors, self._bounds, self._whole.size * sums.height**2
        assert errors
        labels = [*self.share.recipe.design.request(response=True).labels, *self.share.recipe.selection.label_columns]
        in_order = self._taken(self._order, self._whole.values, [name for name in self._whole.labels if name in labels])

        def of_run(run: slice) -> GroupErrors:
            rows = in_order.slice(bounds[run.start], bounds[run.stop])
            codes = np.arange(run.stop - run.start).repeat(np.diff(bounds[run.start : run.stop + 1]))
            own_fits = Fits(*(each[run] for each in fits))
            return group_errors(errors, self.share.recipe, rows, codes, sums.take(run), own_fits, steps)

        runs = runs_of_groups(bounds, _RUN_VALUES // sums.height)
        return GroupErrors(*map(np.concatenate, zip(*ordered_map(of_run, runs))))

    def _taken(self, order: np.ndarray, values: Iterable[str], labels: Iterable[str]) -> Batch:
        """`Batch.take` of some columns, for many of the rows."""
        whole = replace(self._whole, labels={name: self._whole.labels[name] for name in labels})
        if len(order) == whole.size and (order[1:] > order[:-1]).all():
            return whole
        taken = ordered_map(lambda name: (name, shuffled(whole.values[name], order)), values)
        return replace(replace(whole, values={}).take(order), values=dict(taken))

    def _own_fit(self, specification: Specification, group: int) -> Estimate:
        rows = self._whole.take(self._order[self._bounds[group] : self._bounds[group + 1]])
        return specification.fit(specification.observations(MemorySource(rows, self.share.readings)))

    @cached_property
    def _whole(self) -> Batch:
        pieces = self.pieces
        starts = np.cumsum([0, *(piece.rows.size for piece in pieces)])

        def locate(rows: Sequence[int]) -> list[str]:
            owners = starts.searchsorted(rows, "right") - 1
            return [
                pieces[owner].locate([int(pieces[owner].positions[row - starts[owner]])])[0]
                for row, owner in zip(rows, owners)
            ]

        return concatenate([piece.rows for piece in pieces], locate)

    @cached_property
    def _codes(self) -> np.ndarray:
        groups = self.share.groups
        code_of_group = np.zeros(groups[-1] + 1, np.int64)
        code_of_group[groups] = np.arange(len(groups))
        return code_of_group.take(np.concatenate([piece.groups for piece in self.pieces]))

    @cached_property
    def _order(self) -> np.ndarray:
        return stable_order(self._codes)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Where each group starts in that order, and where the last one stops."""
        return np.append(0, np.cumsum(np.bincount(self._codes)))

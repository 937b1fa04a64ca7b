"""Adding rows to a fit through its moments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .display import listing
from .errors import DataError, OptionError
from .estimate import Estimate
from .extended import ALL_SLICES, Extended, Numbers, extend
from .formula.learning import draft_for_more_rows
from .moments import Moments
from .rows.learning import learn_designs
from .rows.observations import Observations
from .rows.summed import SummedObservations, require_range
from .solvers.precision import PROMISE, ResidualSums, SummedRows
from .solvers.problem import Problem
from .solvers.solution import Solution, Solutions, column_shifts


def require_updatable(estimate: Estimate) -> None:
    if not estimate.estimator.fits_from_moments:
        cause = estimate.estimator.why_not_from_moments
    elif not estimate.has_all_moments:
        cause = "A fit with so many columns for its rows keeps neither the rows nor the columns' products"
    elif estimate.sandwich:
        cause = f"Robust errors ({estimate.sandwich.label}) need every row's new residual"
    elif estimate.selection.timeline.lags:
        cause = "The new rows' lags may lie in the old rows, which a model does not keep"
    else:
        return
    raise OptionError(f"{cause}, so this model cannot be updated. Fit all the rows together.")


def update(estimate: Estimate, observations: Observations) -> Estimate:
    """The fit to the estimate's rows and these. They may have new levels, but the design's constants stay."""
    source = observations.source
    (design,) = learn_designs([draft_for_more_rows(estimate.design)], source, observations.selection)
    observations = Observations(source, observations.recipe._replace(design=design))
    added, added_tally = observations.sums()
    if unmarked := design.without_indicators(added_tally.filled):
        raise DataError(
            f"The new rows have gaps in {listing(unmarked)}, where the fitted rows had none, so the model has no term "
            "to mark them. Fit all the rows together."
        )
    if added.weight:
        require_range(observations, added)
    tally = estimate.tally.merge(added_tally)

    new = SummedObservations(added, design.layout, n=added_tally.n, observations=observations)
    rows = _OldAndNewRows.of(estimate, new, n=tally.n)
    fit = estimate.estimator.fit_moments(rows).for_target(0)
    if fit.solution.error > max(PROMISE, 10 * estimate.solution.error) or not rows.agree_on_aliases(
        fit.moments, fit.solution
    ):
        raise DataError(
            "With these rows the design needs more precision than the model kept, so an update could not vouch for "
            "10 digits. Fit all the rows together."
        )
    return replace(
        estimate,
        design=design,
        tally=tally,
        fit=fit,
        notes=tuple(dict.fromkeys([*estimate.notes, *source.notes])),
        inputs=[*estimate.inputs, *source.paths],
    )


@dataclass(kw_only=True)
class _OldAndNewRows(SummedRows):
    """The new rows can be read again. Of the old ones, only the moments and the fit are left."""

    earlier: Estimate
    old_moments: Moments  # with slots for any new levels
    old_slots: np.ndarray  # where each of the earlier design's slots is now
    new: SummedObservations

    @classmethod
    def of(cls, earlier: Estimate, new: SummedObservations, n: float) -> _OldAndNewRows:
        layout, old_moments = new.layout, earlier.moments
        sparse_places = earlier.design.sparse_places(new.observations.design)
        if layout.sparse > earlier.design.layout.sparse:
            old_moments = old_moments.widened(sparse_places, layout.sparse)
        old_slots = np.concatenate([np.arange(layout.dense), layout.dense + sparse_places])
        rows = cls(old_moments, layout, n=n, earlier=earlier, old_moments=old_moments, old_slots=old_slots, new=new)
        # A model that needed extended precision is not brought down to float64.
        rows.moments = rows.resummed(ALL_SLICES) if old_moments.precise else old_moments.merge(new.moments)
        return rows

    def resummed(self, slices: int) -> Moments:
        return self.old_moments.extended().merge(self._precise_new_moments)

    def column_uncertainty(self) -> np.ndarray:
        """Within this, the old moments cannot tell a dependence from none."""
        return 8 * np.sqrt(self.old_moments.roundoff * Problem.of(self.old_moments, self.layout).column_gross)

    def residual_squares(self, solutions: Solutions) -> ResidualSums | None:
        """The old rows' share is their residual sum at their own estimates, plus the squared change in their fit."""
        if not self.old_moments.precise:
            return None
        before = self.earlier.solution
        old_coefficients = extend(np.zeros(self.layout.slots))
        old_coefficients[self.old_slots[self.earlier.design.layout.columns]] = before.centred
        new_coefficients = self.layout.by_slot(extend(solutions.centred[0]))
        change = self._about_old_shift(new_coefficients, solutions.shift) - self._about_old_shift(
            old_coefficients, before.shift
        )
        lost_fit = max(float(change @ (self.old_moments.gram(np.arange(self.layout.slots)) @ change)), 0.0)
        # The earlier solution is taken at its word here, so its error is inherited.
        return ResidualSums(before.rss + lost_fit + self.new.residual_squares(solutions).squares, error=before.error)

    def agree_on_aliases(self, merged: Moments, solution: Solution) -> bool:
        """A dependence within the old moments' uncertainty is taken as exact there. The new rows must bear it out."""
        if solution.dependencies is None or not self.new.moments.weight:
            return True
        whole, directions = Problem.of(merged, self.layout), solution.dependencies
        new = Problem.of(self._precise_new_moments.about(whole.shift), self.layout)
        # |Xv|² on the new rows, for each direction v. A product with ones is how an extended array is summed.
        remains = np.ones(len(directions)) @ (directions * (new.gram @ directions))
        typical_squares = whole.column_gross / whole.weight + column_shifts(self.layout, whole.shift) ** 2
        # The norm that Xv would have if nothing in it cancelled. What remains must be no more than its rounding.
        sizes = np.sqrt(new.column_gross + new.weight * typical_squares)
        rounding = sizes * self.layout.identity_tolerances[self.layout.columns] @ np.abs(directions.high)
        return bool((remains.high <= rounding**2).all())

    @cached_property
    def _precise_new_moments(self) -> Moments:
        return self.new.resummed(ALL_SLICES)

    def _about_old_shift(self, centred: Extended, shift: np.ndarray) -> Numbers:
        """The vector by slot that gives the same fitted values from the columns less the old moments' shift."""
        moved = centred.copy()
        step = extend(self.old_moments.shift) - shift
        moved[0] = centred[0] + step @ centred[: len(shift)] + shift[self.layout.target]
        return moved

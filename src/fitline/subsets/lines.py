"""The fitted lines of the groups that share one design, side by side, so that any rows can be predicted at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..extended import Numbers, rounded
from ..formula import Design
from ..inference.linear_predictor import LinearPredictor
from ..solvers.batched import Fits, triangle, triangle_places
from .sums import MOST_COLUMNS, SubsetSums, slots_of, stacked

_RUN_VALUES = 2**16  # a copy of this many values stays in the cache


@dataclass(kw_only=True)
class Lines:
    """Each is held about a point among its group's rows, since an intercept at a far origin would cancel.

    With z for a row of [1 X] less that point, the fitted value is the point's y plus z'b.
    """

    design: Design
    shifts: np.ndarray  # (groups, columns of [1 X y]): the point
    slopes: np.ndarray  # (groups, columns of [1 X]): b, with 0 for an aliased term; NaN for a group with no line here
    aliased: np.ndarray  # the same shape
    means: np.ndarray  # of z, in the same shape; those of dummies make a group's average level
    # Most aliased terms were constant. These are of the groups that have one that follows from other terms:
    dependent: np.ndarray  # their numbers, in order
    dependent_products: np.ndarray  # and their `SubsetSums.products`

    @classmethod
    def blank(cls, design: Design, groups: int) -> Lines:
        height = len(slots_of(design.layout))
        return cls(
            design=design,
            shifts=np.zeros((groups, height)),
            slopes=np.full((groups, height - 1), np.nan),
            aliased=np.zeros((groups, height - 1), bool),
            means=np.zeros((groups, height - 1)),
            dependent=np.empty(0, int),
            dependent_products=np.empty((0, triangle(height))),
        )

    @classmethod
    def of_batch(cls, design: Design, sums: SubsetSums, fits: Fits, left_out: np.ndarray | None) -> Lines:
        intercept = design.layout.intercept
        slopes = np.zeros((len(sums.counts), sums.height - 1))
        slopes[:, 1:] = fits.estimates[:, intercept:]
        aliased = np.isnan(slopes)
        slopes[aliased] = 0.0
        with np.errstate(all="ignore"):
            means = sums.products[:, : sums.height] / sums.products[:, :1]
            if intercept:  # the line goes through them
                slopes[:, 0] = means[:, -1] - np.vecdot(means[:, :-1], slopes)
        slopes[sums.counts == 0] = np.nan
        is_short = (fits.rank == sums.counts) & (fits.rank > intercept) & (fits.rank < len(design.names))
        dependent = np.flatnonzero(is_short if left_out is None else is_short | left_out.any(axis=1))
        return cls(
            design=design,
            shifts=sums.shifts,
            slopes=slopes,
            aliased=aliased,
            means=means[:, :-1],
            dependent=dependent,
            dependent_products=sums.products[dependent],
        )

    @property
    def present(self) -> np.ndarray:
        """Whether each group has a line here."""
        return ~np.isnan(self.slopes[:, 0])

    @property
    def can_average_levels(self) -> bool:
        """Only where no category is crossed with anything are its dummies' means all that it takes."""
        return len(self._dummies) == len(self.design.layout.crossed)

    def put(self, groups: np.ndarray, found: Lines) -> None:
        """Replace the lines of some groups, which are numbered from 0 in `found`."""
        for name in ("shifts", "slopes", "aliased", "means"):
            getattr(self, name)[groups] = getattr(found, name)
        if len(found.dependent) or len(self.dependent):
            stays = ~np.isin(self.dependent, groups)
            numbers = np.concatenate([self.dependent[stays], groups[found.dependent]])
            products, order = np.vstack([self.dependent_products[stays], found.dependent_products]), np.argsort(numbers)
            self.dependent, self.dependent_products = numbers[order], products[order]

    def remove(self, group: int) -> None:
        self.slopes[group], self.aliased[group] = np.nan, False

    def adopt(self, group: int, estimate: Estimate) -> bool:
        """Take the line of a group's own fit, if that has the shared design, every term, and no need of more digits."""
        design, solution = estimate.design, estimate.solution
        is_shared = design.names == self.design.names and not (design.has_constants or design.fills or estimate.effects)
        if not is_shared or solution.dependencies is not None or len(design.names) > MOST_COLUMNS:
            return False
        linear, layout = LinearPredictor(estimate), design.layout
        if linear.precise_fitted or linear.precise_residuals or (design.has_categories and not layout.sparse):
            return False
        slots = slots_of(layout)
        self.shifts[group] = np.append(solution.shift, np.zeros(layout.sparse))[slots]
        self.slopes[group] = layout.by_slot(rounded(solution.centred))[slots[:-1]]
        if layout.sparse:
            self.means[group] = estimate.moments.means()[slots[:-1]] - self.shifts[group, :-1]
        return True

    def average(self, groups: np.ndarray, weights: np.ndarray) -> Lines:
        """One line: the weighted mean of those of some groups that have every term."""
        shares, mean = weights / weights.sum(), Lines.blank(self.design, 1)
        mean.shifts[0] = shares @ self.shifts[groups]
        steps, slopes = mean.shifts - self.shifts[groups], self.slopes[groups]
        mean.slopes[0] = shares @ slopes
        mean.slopes[0, 0] += shares @ (np.vecdot(steps[:, :-1], slopes) - steps[:, -1])
        mean.means[0] = shares @ (self.means[groups] - steps[:, :-1])
        return mean

    def evaluate(self, block: Block, groups: np.ndarray, averages: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's residual, or in a block with no response its fitted value; and whether its group determines it.

        With `averages`, a level that the group lacked stands for its average one. That needs `can_average_levels`.
        """
        values, is_determined = np.empty(block.size), np.ones(block.size, bool)
        length, has_aliases = _RUN_VALUES // self.shifts.shape[1], self.aliased.any(axis=1).take(groups)
        for start in range(0, block.size, length):
            run = slice(start, start + length)
            matrix, shifts = stacked(self.design, block.take(run)), self.shifts.take(groups[run], axis=0)
            shifted, slopes = rounded(matrix.T - shifts[:, : len(matrix)]), self.slopes.take(groups[run], axis=0)
            predictors = shifted[:, : slopes.shape[1]]
            if averages:
                self._average_new_levels(predictors, matrix, groups[run])
            fitted = np.einsum("ij,ij->i", predictors, slopes)
            values[run] = shifted[:, -1] - fitted if block.responses else shifts[:, -1] + fitted
            if len(rows := np.flatnonzero(has_aliases[run])):
                is_determined[start + rows] = self._keep_identities(predictors[rows], groups[start + rows])
        if block.offset is not None and not block.responses:
            values += block.offset
        return values, is_determined

    def aliased_names(self, group: int) -> list[str]:
        names = self.design.names[self.design.layout.intercept :]
        return [name for name, is_aliased in zip(names, self.aliased[group, 1:]) if is_aliased]

    @cached_property
    def _dummies(self) -> list[slice]:
        """For each term that is one category, its columns among those of [1 X]."""
        design, skipped = self.design, int(not self.design.layout.intercept)
        terms = (term.positions for term in design.terms if design.levels_of(term))
        return [slice(positions.start + skipped, positions.stop + skipped) for positions in terms]

    def _average_new_levels(self, shifted: np.ndarray, matrix: Numbers, groups: np.ndarray) -> None:
        """A level new to every group comes as shares of the others. One new to its own group has no share in that."""
        for columns in self._dummies:
            dummies = rounded(matrix)[columns].T
            shares = self.means[groups, columns] + self.shifts[groups, columns]
            own_share = np.where(dummies.any(axis=1), np.vecdot(dummies, shares), 1 - shares.sum(axis=1))
            is_lacked = (own_share < 1e-13) & self.aliased[groups, columns].any(axis=1)
            rows = np.flatnonzero((dummies % 1 != 0).any(axis=1) | is_lacked)
            shifted[rows, columns] = self.means[groups[rows], columns]

    def _keep_identities(self, shifted: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Whether each row's aliased columns follow from its others as they did in its group's fitted rows."""
        tolerances = self.design.layout.identity_tolerances[slots_of(self.design.layout)[:-1]]
        allowed, misses = tolerances * (np.abs(shifted) + 2 * np.abs(self.shifts[groups, :-1])), shifted.copy()
        if len(rows := np.flatnonzero(np.isin(groups, self.dependent))):
            occurring, places = np.unique(groups[rows], return_inverse=True)
            identities, sizes = (each[places] for each in self._identities(occurring))
            misses[rows] -= np.einsum("ri,rij->rj", shifted[rows], identities)
            allowed[rows] += 1e-9 * sizes + np.einsum("ri,rij->rj", allowed[rows] + 1e-9 * sizes, np.abs(identities))
        return ~((np.abs(misses) > allowed) & self.aliased[groups]).any(axis=1)

    def _identities(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `dependent` groups: each column's regression on the terms fitted, and its typical size."""
        height = self.shifts.shape[1]
        gram = self.dependent_products[self.dependent.searchsorted(groups)][:, triangle_places(height)[:-1, :-1]]
        is_term = ~self.aliased[groups]
        is_term[:, 0] = self.design.layout.intercept
        among_terms = np.where(is_term[:, :, None] & is_term[:, None, :], gram, np.eye(height - 1))
        sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2) / gram[:, :1, 0])
        return np.linalg.solve(among_terms, gram * is_term[:, :, None]), sizes

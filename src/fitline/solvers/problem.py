"""The normal equations that a layout picks out of some moments."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..extended import Extended, Numbers, like, power_of_two, rearranged, rounded
from ..moments import Moments
from .solution import Solution, Solutions, recentred, uncentred


class Problem(NamedTuple):
    """X'WX b = X'Wy for each target y, with X and y less `shift`."""

    layout: Layout
    shift: np.ndarray  # (dense slots,)
    gram: Numbers  # (p, p): X'WX
    cross: Numbers  # (targets, p): y'WX
    squares: Numbers  # (targets,): y'Wy
    column_gross: np.ndarray  # (p,): the gross squares of X's columns
    target_gross: np.ndarray  # (targets,)
    weight: float
    roundoff: float

    @classmethod
    def of(cls, moments: Moments, layout: Layout) -> Problem:
        if not layout.intercept and moments.shift.any():  # only an intercept can make up for a shift
            moments = moments.about(np.zeros(len(moments.shift)))
        p = len(layout.columns)
        slots = np.concatenate((layout.columns, layout.targets))
        products, gross = moments.gram(slots), moments.all_gross_squares()[slots]
        return cls(
            layout=layout,
            shift=moments.shift,
            gram=products[:p, :p],
            cross=products[p:, :p],
            squares=rearranged(np.ndarray.diagonal, products[p:, p:]),
            column_gross=gross[:p],
            target_gross=gross[p:],
            weight=moments.weight,
            roundoff=moments.roundoff,
        )

    @property
    def precise(self) -> bool:
        return isinstance(self.gram, Extended)

    @property
    def target_shifts(self) -> np.ndarray:
        return self.shift.take(self.layout.targets)

    def equilibrated(self) -> tuple[np.ndarray, Numbers, Numbers]:
        """Powers of two near the columns' norms, and `gram` and `cross` for the columns divided by them.

        An extended product is accurate relative to its operands' norms, so it needs columns of about one size.
        """
        scales = power_of_two(np.sqrt(self.column_gross))
        gram = rearranged(lambda part: part / scales / scales[:, None], self.gram)
        return scales, gram, rearranged(lambda part: part / scales, self.cross)

    def rss(self, centred: Numbers) -> np.ndarray:
        """y'Wy − 2 b'X'Wy + b'X'WX b for each row b: one for each target, or any number for a single target."""
        gram, cross, centred = self.gram, self.cross, like(self.gram, centred)
        if self.precise:
            scales, gram, cross = self.equilibrated()
            centred = rearranged(lambda part: part * scales, centred)
        change = ((centred @ gram - 2 * cross) * centred) @ np.ones(len(gram))
        return np.maximum(rounded(self.squares + change), 0)

    def gross_rss(self, centred: np.ndarray) -> np.ndarray:
        """What `rss` would be if nothing in it cancelled."""
        return np.vecdot(centred * self.column_gross, centred) + self.target_gross

    def solutions(self, centred: Numbers) -> Solutions:
        """At any centred coefficients, with a row for each target."""
        estimates = rounded(uncentred(self.layout, self.shift, centred, self.target_shifts))
        return Solutions(
            shift=self.shift,
            centred=centred,
            estimates=estimates.copy(),
            rss=self.rss(centred),
            errors=np.zeros(len(estimates)),
        )


def solution_at(moments: Moments, layout: Layout, estimates: np.ndarray) -> Solution:
    """The solution that has the given estimates, however they were found."""
    problem = Problem.of(moments.extended(), layout)
    centred = recentred(layout, problem.shift, estimates)
    return problem.solutions(centred[None]).for_target(0)._replace(estimates=estimates)


def standard_units(moments: Moments, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; without an intercept, 0 and its root mean square."""
    means = moments.means()[layout.columns]
    variances = moments.centred_squares()[layout.columns] / moments.weight
    if not layout.intercept:
        return np.zeros(len(means)), np.sqrt(variances + means**2)
    means[0], variances[0] = 0, 1
    return means, np.sqrt(variances)


def penalised_columns(moments: Moments, layout: Layout, standardize: bool) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the slopes whose columns vary, and the unit that each is penalised in."""
    means, spreads = standard_units(moments, layout)
    sizes = np.abs(means)
    if moments.precise and layout.exact:  # integers and times were never rounded, so only the arithmetic's noise counts
        is_exact = np.isin(layout.columns, layout.exact)
        sizes[is_exact] = np.sqrt(moments.all_gross_squares()[layout.columns[is_exact]] / moments.weight)
    varying = np.flatnonzero(spreads > 1e-14 * sizes)[layout.intercept :]
    return varying, spreads[varying] if standardize else np.ones(len(varying))

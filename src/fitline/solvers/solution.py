"""What every solver returns, and the least-squares problem that they share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..block import Layout
from ..extended import Numbers, extend, like, rounded
from ..jit import helper
from ..moments import Moments


class Sensitivity(NamedTuple):
    """How a solution responds to rounding. Below, s is the roots of the columns' bulks and V the inverse of X'WX."""

    roundoff: float  # of each product of two columns, relative to their s
    reach: np.ndarray  # |V s|² for each coefficient
    line: float  # |(b, -1) s|²


@helper
def estimate_error(roundoff: float, reach: Any, line: Any, variance: Any, estimate: Any, residual_variance: Any) -> Any:
    """An estimate's error, relative to the larger of itself and its standard error, for independent roundings."""
    size, spread = abs(estimate), math.sqrt(variance) * math.sqrt(residual_variance) + 5e-324
    return roundoff * math.sqrt(reach) * math.sqrt(line) / (size if size > spread else spread)


@helper
def standard_error_error(roundoff: float, reach: Any, line: Any, variance: Any, rss: Any) -> Any:
    """A standard error's relative error: half that of V's diagonal, and half that of the residual sum."""
    return roundoff / 2 * (reach / variance + line / (rss + 5e-324))


class Solution(NamedTuple):
    """Arrays are in the order of the coefficients. "Centred" ones describe the columns less `shift`."""

    shift: np.ndarray  # by dense slot; zeros without an intercept
    centred: Numbers  # the coefficients; 0 for an aliased term
    estimates: np.ndarray  # in the data's own units; NaN for an aliased term
    rss: float
    factor: Numbers | None = None  # upper triangular T, with T T' the inverse of the centred X'WX
    variances: np.ndarray | None = None  # the diagonal of the inverse of X'WX itself
    dependencies: Numbers | None = None  # for each aliased term, a column v with (centred X) v = 0
    sensitivity: Sensitivity | None = None

    @property
    def aliased(self) -> np.ndarray:
        return np.isnan(self.estimates)


def origins(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """The shift of each coefficient's column."""
    return (np.concatenate([shift, np.zeros(layout.sparse)]) if layout.sparse else shift)[layout.columns]


def uncentred(layout: Layout, shift: np.ndarray, centred: Numbers, response_shift: float = 0.0) -> Numbers:
    """Coefficients of the shifted columns as coefficients of the columns themselves. Only the intercept differs."""
    if not layout.intercept:
        return centred
    plain = centred.copy()
    plain[0] = centred[0] - origins(layout, shift) @ centred
    if response_shift:
        plain[0] = plain[0] + response_shift
    return plain


def recentred(layout: Layout, shift: np.ndarray, estimates: Numbers) -> Numbers:
    """The inverse of `uncentred`, in extended precision."""
    return uncentred(layout, -shift, extend(estimates), -shift[-1])


class Problem(NamedTuple):
    """The normal equations about a shift: `gram` holds the products of `[X y]`."""

    layout: Layout
    shift: np.ndarray
    gram: Numbers
    bulk: np.ndarray  # by row of `gram`
    weight: float
    roundoff: float

    @classmethod
    def of(cls, moments: Moments, layout: Layout) -> Problem:
        if not layout.intercept:
            moments = moments.about(np.zeros(len(moments.shift)))
        slots = np.concatenate((layout.columns, (layout.target,)))
        return cls(
            layout,
            moments.shift,
            moments.gram(slots),
            moments.all_gross_squares()[slots],
            moments.weight,
            moments.roundoff,
        )

    def rss(self, centred: Numbers) -> float:
        """The residual sum of squares at any coefficients, in the precision of the moments."""
        line = like(self.gram, np.full(len(centred) + 1, -1.0))
        line[:-1] = like(self.gram, centred)
        return max(float(line @ (self.gram @ line)), 0.0)

    def solution(self, centred: Numbers) -> Solution:
        estimates = rounded(uncentred(self.layout, self.shift, centred, self.shift[-1]))
        return Solution(self.shift, centred, estimates.copy(), self.rss(centred))

"""What every solver returns.

Solvers work on columns less a shift near their means, where sums do not cancel. *Centred* coefficients are those of
the shifted columns. They differ from the estimates only in the intercept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..extended import Numbers, extend
from ..jit import helper


class Solution(NamedTuple):
    """The coefficients for one target. With p of them, in their order:"""

    shift: np.ndarray  # (dense slots,): zeros without an intercept
    centred: Numbers  # (p,): 0 for an aliased term
    estimates: np.ndarray  # (p,): in the data's own units; NaN for an aliased term
    rss: float
    error: float = 0.0  # the relative error of the worst estimate or standard error, or 0 if within the promise
    factor: Numbers | None = None  # (p, p): upper triangular T, with TT' the inverse of the centred X'WX
    variances: np.ndarray | None = None  # (p,): the diagonal of the inverse of X'WX itself
    dependencies: Numbers | None = None  # (p, aliased terms): for each, a vector v with (centred X) v = 0

    @property
    def aliased(self) -> np.ndarray:
        return np.isnan(self.estimates)


class Sensitivity(NamedTuple):
    """How solutions respond to rounding. Below, s is the roots of the gross squares, and V the inverse of X'WX."""

    roundoff: np.ndarray  # (targets,): of each product of two columns, relative to their s
    amplification: np.ndarray  # (p,): |V s|² for each coefficient's row of V, or a bound that meets the promise
    gross_rss: np.ndarray  # (targets,): |(b, −1) s|², what the residual sum would be if nothing in it cancelled


class Solutions(NamedTuple):
    """A `Solution` for each of several targets. What depends only on the columns is shared."""

    shift: np.ndarray
    centred: Numbers  # (targets, p)
    estimates: np.ndarray  # (targets, p)
    rss: np.ndarray  # (targets,)
    errors: np.ndarray  # (targets,)
    factor: Numbers | None = None
    variances: np.ndarray | None = None
    dependencies: Numbers | None = None
    sensitivity: Sensitivity | None = None

    @property
    def aliased(self) -> np.ndarray:
        return np.isnan(self.estimates[0])

    def for_target(self, index: int) -> Solution:
        return Solution(
            shift=self.shift,
            centred=self.centred[index],
            estimates=self.estimates[index],
            rss=float(self.rss[index]),
            error=float(self.errors[index]),
            factor=self.factor,
            variances=self.variances,
            dependencies=self.dependencies,
        )


@helper
def estimate_error(
    roundoff: Numbers,
    amplification: Numbers,
    gross_rss: Numbers,
    variance: Numbers,
    estimate: Numbers,
    residual_variance: Numbers,
) -> Numbers:
    """An estimate's error, relative to the larger of itself and its standard error, for independent roundings."""
    std_error = np.sqrt(variance) * np.sqrt(residual_variance) + 5e-324
    return roundoff * np.sqrt(gross_rss) * np.sqrt(amplification) / np.fmax(abs(estimate), std_error)


@helper
def standard_error_error(
    roundoff: Numbers, amplification: Numbers, gross_rss: Numbers, variance: Numbers, rss: Numbers
) -> Numbers:
    """A standard error's relative error: half that of V's diagonal, and half that of the residual sum."""
    return roundoff / 2 * (amplification / variance + gross_rss / (rss + 5e-324))


def column_shifts(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """The shift of each coefficient's column."""
    by_slot = np.concatenate([shift, np.zeros(layout.sparse)]) if layout.sparse else shift
    return by_slot[layout.columns]


def uncentred(layout: Layout, shift: np.ndarray, centred: Numbers, target_shift: Numbers | None = None) -> Numbers:
    """Centred coefficients, along the last axis, as those of the columns themselves.

    From y − ȳ = c₀ + Σ cⱼ (xⱼ − x̄ⱼ), the intercept is c₀ − Σ cⱼ x̄ⱼ + ȳ. For a change in the coefficients, as opposed
    to a set of them, leave `target_shift` out.
    """
    if not layout.intercept:
        return centred
    intercept = centred[..., 0] - centred @ column_shifts(layout, shift)
    plain = centred.copy()
    plain[..., 0] = intercept if target_shift is None else intercept + target_shift
    return plain


def recentred(layout: Layout, shift: np.ndarray, estimates: Numbers) -> Numbers:
    """The inverse of `uncentred` for one target, in extended precision."""
    return uncentred(layout, -shift, extend(estimates), -shift[layout.target])


def residual_weights(layout: Layout, centred: Numbers) -> Numbers:
    """For each row of centred coefficients, the vector by slot whose product with a shifted row is its residual."""
    weights = layout.by_slot(-centred.T).T
    weights[np.arange(len(layout.targets)), list(layout.targets)] = 1.0
    return weights

"""Ridge, lasso and elastic net in many subsets at once, as `solvers/penalised.py` defines them.

Ridge is least squares with more on the diagonal. So is the lasso, once it is known which slopes are 0 and what signs
the others have: each of those has less of a product with the response. So the signs are guessed, and corrected until
the solution meets the conditions for a minimum.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..estimators.protocol import Strengths
from ..formula import Design
from ..solvers.batched import Fits, triangle_places
from ..specification import Specification
from .sums import MOST_COLUMNS, SubsetSums

_ROUNDS = 12  # of guessing, after which a subset takes a fit of its own
_TIE = 1e-7  # a slope of 0 whose gradient is this near to its bound may be one of several minima


class GivenPenalty(NamedTuple):
    """A penalty whose alpha is not to be chosen."""

    strengths: Strengths

    @classmethod
    def of(cls, specification: Specification, design: Design) -> GivenPenalty | None:
        """None unless the subsets share their columns. With a baseline of its own, one would have another minimum."""
        strengths = specification.estimator.given_penalty
        if specification.errors or design.has_constants or design.has_categories or len(design.names) > MOST_COLUMNS:
            return None
        return cls(strengths) if strengths else None

    def solve(
        self, sums: SubsetSums, design: Design, roundoffs: float | np.ndarray, steps: float | None = None
    ) -> Fits:
        """Only the estimates, their errors and the sums of squares mean anything."""
        l1, l2, standardize = self.strengths
        places, roundoffs = triangle_places(sums.height), np.full(len(sums.counts), roundoffs)
        weight, gross = sums.products[:, :1], sums.products[:, places.diagonal()[1:-1]]
        with np.errstate(all="ignore"):
            centred = gross - design.layout.intercept * sums.products[:, places[0, 1:-1]] ** 2 / weight
            scales = np.sqrt(centred / weight) if standardize else np.ones_like(gross)
            if standardize:  # the scales are only as good as the centred squares
                roundoffs *= np.where(gross > 0, gross / centred, 1.0).max(axis=1, initial=1.0)
            ridges, bounds = l2 * weight * scales**2 * (gross > 0), l1 * weight * scales
            problems = _Problems(design, sums, roundoffs, ridges, bounds, steps)

            fits = problems.solve(slice(None), signs=None)
            if l1:
                problems.find_signs(fits)
            slopes = fits.estimates[:, design.layout.intercept :]
            rss = np.maximum(fits.rss - (ridges * slopes**2 + 2 * bounds * np.abs(slopes)).sum(axis=1), 0.0)
            is_nearly_constant = (gross > 0) & ~(centred > 1e-20 * weight * sums.shifts[:, 1:-1] ** 2)
        fits.estimate_error[is_nearly_constant.any(axis=1)] = np.inf  # its own fit may hold that slope at 0
        fits.estimates[sums.counts == 0], fits.variances[:], fits.rank[:] = np.nan, np.nan, len(design.names)
        return fits._replace(rss=rss, overall_error=fits.estimate_error)


class _Problems(NamedTuple):
    """Each subset minimises RSS + Σ (ridge b² + 2 bound |b|)."""

    design: Design
    sums: SubsetSums
    roundoffs: np.ndarray
    ridges: np.ndarray  # (subsets, slopes)
    bounds: np.ndarray
    steps: float | None

    def solve(self, subsets: slice | np.ndarray, signs: np.ndarray | None) -> Fits:
        """For slopes with these signs, or else without the bounds. Its `rss` is the whole of what is minimised."""
        own, places, left_out = self.sums.take(subsets), triangle_places(self.sums.height), None
        products = own.products.copy()
        products[:, places.diagonal()[1:-1]] += self.ridges[subsets]
        if signs is not None:
            products[:, places[1:-1, -1]] -= signs * self.bounds[subsets]
            left_out = np.column_stack([np.zeros((len(signs), int(self.design.layout.intercept)), bool), signs == 0])
        padded = SubsetSums(products, own.shifts, own.counts + own.height)  # the penalty is like a row for each column
        fits = padded.solve(
            self.design, self.roundoffs[subsets], left_out=left_out, estimates_only=True, steps=self.steps
        )
        fits.estimates[np.isnan(fits.estimates)] = 0.0
        return fits

    def find_signs(self, fits: Fits) -> None:
        """Replace the fits that ignored the bounds. Any whose signs do not settle gets an infinite error."""
        intercept = self.design.layout.intercept
        subsets, signs = np.arange(len(self.bounds)), np.sign(fits.estimates[:, intercept:])
        fits.estimate_error[:] = np.inf
        for _ in range(_ROUNDS):
            found, bounds = self.solve(subsets, signs), self.bounds[subsets]
            slopes = found.estimates[:, intercept:]
            downhill = self._products_with_residuals(subsets, slopes)
            entering, staying = np.sign(downhill) * (np.abs(downhill) > bounds), signs * (slopes * signs > 0)
            guesses = np.where(signs == 0, entering, staying)
            is_settled = (guesses == signs).all(axis=1)
            is_tied = ((signs == 0) & (np.abs(downhill) > bounds * (1 - _TIE))).any(axis=1)
            done = np.flatnonzero(is_settled & ~is_tied)
            for name in ("estimates", "rss", "estimate_error"):
                getattr(fits, name)[subsets[done]] = getattr(found, name)[done]
            subsets, signs = subsets[~is_settled], guesses[~is_settled]
            if not len(subsets):
                break

    def _products_with_residuals(self, subsets: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Of each predictor."""
        products = self.sums.products[subsets][:, triangle_places(self.sums.height)]
        uncentred = products[:, :-1, -1] - np.einsum("sij,sj->si", products[:, :-1, 1:-1], slopes)
        centred_intercept = self.design.layout.intercept * uncentred[:, :1] / products[:, :1, 0]
        return uncentred[:, 1:] - products[:, 0, 1:-1] * centred_intercept

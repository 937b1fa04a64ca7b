"""The search for an S-estimate, the coefficients whose residuals have the least M-scale, among rows held in memory.

The scale has many local minima. As in Salibian-Barrera and Yohai's fast-S, the candidates are exact fits to random
sets of rows, and ever fewer of them get ever more steps of reweighting. With many columns hardly any such set is free
of outliers, so fits of least absolute errors are candidates too: to all the rows, and to those whose predictors are
most central.

Arrays of coefficients or residuals have a row for each candidate.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .rho import EFFICIENT_BISQUARE, NORMAL_MEDIAN, RESISTANT_BISQUARE, Bisquare

_INDEPENDENT = 1e-6  # the least share of a row's length that must lie outside the span of the rows drawn before it
_SUBSET_WORK = 3e7  # the subsets times the cube of the columns


class Candidates(NamedTuple):
    coefficients: np.ndarray
    scales: np.ndarray

    def best(self, count: int) -> Candidates:
        order = np.argsort(self.scales, kind="stable")[:count]
        return Candidates(self.coefficients[order], self.scales[order])


class HeldRows(NamedTuple):
    """Rows of equal precision, in columns of about one size."""

    matrix: Any  # (rows, columns): an array, or a SciPy matrix if there are many levels
    response: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    outlyingness: np.ndarray  # how far out each row is in the numeric column where it is furthest
    levels: int  # how many of the first columns are the intercept's and the categories'
    target: float  # the mean share of the loss that defines the scale: a half, less a little for the columns
    least_scale: float  # anything less is rounding

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        fitted = coefficients @ self.matrix.T
        return np.subtract(self.response, fitted, out=fitted)

    def scales(self, residuals: np.ndarray, guesses: np.ndarray | None = None, steps: int = 40) -> np.ndarray:
        """The M-scale of each row of residuals, by Newton's method on its logarithm, within a shrinking limit."""
        scales = np.maximum(_medians(residuals) if guesses is None else guesses, self.least_scale)
        shares, squares = self.counts / self.counts.sum(), np.square(residuals / RESISTANT_BISQUARE.tuning)
        limits, change = np.ones(len(scales)), np.zeros(len(scales))
        for _ in range(steps):
            used = np.minimum(squares / (scales * scales)[:, None], 1)
            room = 1 - used
            weights = room * room
            excess, slope = 1 - (weights * room) @ shares - self.target, 6 * (weights * used) @ shares
            limits[excess * change < 0] /= 2
            change = np.minimum(np.maximum(excess / (slope + 1e-300), -limits), limits)
            scales = np.maximum(scales * np.exp(change), self.least_scale)
            if np.abs(change[scales > self.least_scale]).max(initial=0) < 0.01:  # what is left is about its square
                break
        return scales

    def step(self, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The change in each candidate that weighted least squares makes."""
        matrix, weights = self.matrix, weights * self.counts
        if isinstance(matrix, np.ndarray):
            scaled = matrix.T * np.sqrt(weights)[:, None]
            grams = scaled @ scaled.mT
        else:
            grams = np.array([(matrix.T @ (matrix * each[:, None])).toarray() for each in weights])
        diagonals = np.einsum("ijj->ij", grams)
        diagonals += 1e-11 * diagonals + 1e-100  # so that what no row determines stays as it is
        return np.linalg.solve(grams, ((weights * residuals) @ matrix)[..., None])[..., 0]

    def refined(self, coefficients: np.ndarray, steps: int, scales: np.ndarray | None = None) -> Candidates:
        """After steps of reweighting, each of which lowers the scale."""
        residuals = self.residuals(coefficients)
        scales = self.scales(residuals, scales)
        for step in range(steps):
            coefficients = coefficients + self.step(residuals, _weights(RESISTANT_BISQUARE, residuals, scales))
            residuals, before = self.residuals(coefficients), scales
            scales = self.scales(residuals, scales, steps=1 if step < steps - 1 else 40)
            if (np.abs(scales - before) <= 1e-5 * before).all():
                break
        return Candidates(coefficients, np.nan_to_num(scales, nan=np.inf))

    def efficient(self, start: Candidates) -> np.ndarray:
        """The MM-estimate that the first candidate leads to, to about six digits of its scale."""
        coefficients, scales = start.coefficients[:1], start.scales[:1]
        for _ in range(100):
            residuals = self.residuals(coefficients)
            step = self.step(residuals, _weights(EFFICIENT_BISQUARE, residuals, scales))
            coefficients = coefficients + step
            if np.abs(step).max() <= 1e-7 * scales[0]:
                break
        return coefficients[0]

    def least_absolute(self, weights: np.ndarray, steps: int = 6) -> np.ndarray:
        """Roughly, for each row of `weights`. The start is 0, about which the response is centred."""
        coefficients = np.zeros((len(weights), self.matrix.shape[1]))
        for _ in range(steps):
            residuals = self.residuals(coefficients)
            corners = np.maximum(_medians(residuals) / 2, self.least_scale)[:, None]
            coefficients += self.step(residuals, weights * corners / np.maximum(np.abs(residuals), corners))
        return coefficients

    def only(self, columns: Any, coefficients: np.ndarray) -> HeldRows:
        """The problem of changing some of one candidate's coefficients."""
        return self._replace(matrix=self.matrix[:, columns], response=self.residuals(coefficients), levels=0)


def search(rows: HeldRows, screen: HeldRows, subsets: int, seed: int) -> Candidates:
    """The few best candidates, the best first. `screen` is fewer of the same rows, for the early rounds."""
    # Few rows have the most local minima, and are the quickest to refine.
    kept = int(np.clip(1.2e5 / np.prod(screen.matrix.shape), 2, subsets // 5))
    with np.errstate(all="ignore"):
        numeric = screen.matrix[:, screen.levels :]
        distances = np.sqrt((numeric * numeric).sum(axis=1)), screen.outlyingness
        weights = [np.ones(len(screen.counts)), *(_central_third(each, screen.counts) for each in distances)]
        starts = screen.refined(screen.least_absolute(np.array(weights)), 1).best(3)
        exact = _most_promising(screen, _exact_fits(screen, starts, subsets, seed), starts, kept)
        found = screen.refined(np.vstack([starts.coefficients, exact]), 2).best(2 + kept // 3)
        found = screen.refined(found.coefficients, 3, found.scales)
        if screen is not rows:
            found = rows.refined(found.coefficients, 1, found.scales)
        found = found.best(2 + kept // 8)
        found = rows.refined(found.coefficients, 8, found.scales)
        if rows.levels > 1:
            other = _with_levels_refitted(rows, found.best(1).coefficients[0])
            found = Candidates(*map(np.concatenate, zip(found, other)))
    return found.best(len(found.scales))


def _exact_fits(rows: HeldRows, starts: Candidates, subsets: int, seed: int) -> np.ndarray:
    """A set with a row of every level is seldom clean, so in some fits the levels keep the best start's values."""
    generator, width, is_dense = np.random.default_rng(seed), rows.matrix.shape[1], isinstance(rows.matrix, np.ndarray)
    fits = [_through_random_rows(rows, subsets, generator)] if is_dense else []
    if rows.levels > 1:
        free = np.append(0, np.arange(rows.levels, width))
        numeric = rows.only(free, starts.coefficients[0])
        numeric = numeric if is_dense else numeric._replace(matrix=numeric.matrix.toarray())
        changes = _through_random_rows(numeric, subsets // 3, generator)
        fits.append(np.tile(starts.coefficients[0], (len(changes), 1)))
        fits[-1][:, free] += changes
    return np.vstack(fits)


def _through_random_rows(rows: HeldRows, subsets: int, generator: np.random.Generator) -> np.ndarray:
    """Each passes through as many rows as there are columns.

    A row that depends on those before it is replaced by one that does not (Koller and Stahel's nonsingular
    subsampling), so that even the rarest level is in every set.
    """
    width = rows.matrix.shape[1]
    subsets = int(np.clip(_SUBSET_WORK / width**3, 1, subsets))
    lengths = np.linalg.norm(rows.matrix, axis=1) + 1e-300
    units, targets = rows.matrix / lengths[:, None], rows.response / lengths
    drawn = generator.choice(len(units), (width, subsets), p=rows.counts / rows.counts.sum())
    fits, bases = np.zeros((subsets, width)), np.zeros((subsets, width, width))
    for place, chosen in enumerate(drawn):
        basis = bases[:, :place]
        new = _outside(basis, units[chosen])
        if len(dependent := np.flatnonzero(np.vecdot(new, new) < _INDEPENDENT**2)):
            lacking = _outside(basis[dependent], generator.normal(size=(len(dependent), width)))
            chosen[dependent] = _rows_along(lacking, units, generator)
            new[dependent] = _outside(basis[dependent], units[chosen[dependent]])
        sizes = np.sqrt(np.vecdot(new, new))
        sizes[sizes < 1e-3 * _INDEPENDENT] = np.inf  # these rows do not span the columns
        bases[:, place] = new / sizes[:, None]
        fits += bases[:, place] * ((targets[chosen] - np.vecdot(units[chosen], fits)) / sizes)[:, None]
    return fits


def _rows_along(directions: np.ndarray, units: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each direction, a random row that has a part along it. A few rows are tried first, and then all."""
    chosen, lacking = np.zeros(len(directions), int), np.arange(len(directions))
    for rows in (generator.integers(len(units), size=3 * units.shape[1]), np.arange(len(units))):
        parts = np.abs(directions[lacking] @ units[rows].T)
        largest = parts.max(axis=1)
        suits = parts >= 1e-3 * largest[:, None]
        counts = np.count_nonzero(suits, axis=1)
        places = np.flatnonzero(suits)[counts.cumsum() - counts + generator.integers(counts)]
        chosen[lacking] = rows[places % len(rows)]
        if not len(lacking := lacking[largest < 1e-3]):
            break
    return chosen


def _outside(bases: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The part of each vector that is orthogonal to its own orthonormal rows."""
    return vectors - ((bases @ vectors[..., None]).mT @ bases)[:, 0]


def _most_promising(rows: HeldRows, fits: np.ndarray, starts: Candidates, count: int) -> np.ndarray:
    """They are compared by their loss at one scale, the least so far, which spares finding the scale of each."""
    length = max(2**15 // len(rows.counts), 1)  # so that a run's residuals stay in the cache
    runs = [fits[start : start + length] for start in range(0, len(fits), length)]
    scale = starts.scales[0]
    while True:
        loss = Bisquare(RESISTANT_BISQUARE.tuning * scale)
        losses = np.concatenate([loss.share(rows.residuals(run)) @ rows.counts for run in runs])
        best = fits[np.argsort(losses, kind="stable")[:count]]
        least = np.fmin.reduce(rows.scales(rows.residuals(best[:3])))
        if not least < scale / 2:
            return best
        scale = least


def _with_levels_refitted(rows: HeldRows, coefficients: np.ndarray) -> Candidates:
    """Reweighting cannot free a level whose coefficient rests on an outlier. Least absolute errors can."""
    levels, changed = slice(rows.levels), coefficients.copy()
    changed[levels] += rows.only(levels, coefficients).least_absolute(np.ones((1, len(rows.counts))), steps=15)[0]
    return rows.refined(changed[None], 10)


def _central_third(distances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Weights of 1 for the third of the rows that are nearest, and next to nothing for the others."""
    order = np.argsort(distances)
    up_to = counts[order].cumsum()
    limit = distances[order[up_to.searchsorted(up_to[-1] / 3)]]
    return np.where(distances <= limit, 1.0, 1e-6 / (1 + distances * distances))


def _weights(loss: Bisquare, residuals: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return loss.weights(residuals / scales[:, None])[0]


def _medians(residuals: np.ndarray) -> np.ndarray:
    """A first guess at each scale."""
    middle = residuals.shape[1] // 2
    return np.partition(np.abs(residuals), middle, axis=1)[:, middle] / NORMAL_MEDIAN

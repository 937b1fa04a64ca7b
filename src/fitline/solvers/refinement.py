"""A wide problem whose float64 solution just misses, corrected from its moments in extended precision.

Factorising hundreds of columns in extended precision is slow, and the float64 factor is often good enough for the
standard errors when the estimates are not: as with a category of many levels, whose baseline is rare. One step of
iterative refinement then mends the estimates and the residual sum.
"""

import numpy as np

from ..extended import ROUNDOFF, Extended, exact_sum, extend, power_of_two, rearranged, rounded
from .problem import Problem
from .solution import Solutions, estimate_error, standard_error_error, uncentred

FEWEST_COLUMNS = 33
_PRODUCT_ROUNDOFF = 2.0**-80  # of `_times`, with room for thousands of terms


def refined(problem: Problem, rough: Solutions, n: float) -> tuple[Solutions, np.ndarray]:
    """The solutions, and for each target the estimated relative error of its worst estimate or standard error.

    The problem is in extended precision, and `rough` solves it in float64, about the same shift.
    """
    assert rough.factor is not None and rough.variances is not None and rough.sensitivity
    excess = problem.cross - _times(problem.gram, rough.centred)  # X'We, for the rough residuals e
    effects = excess.high.dot(rough.factor)
    step = effects.dot(rough.factor.T)
    centred = exact_sum(rough.centred, step)
    explained = _row_sums((problem.cross + excess) * rough.centred)
    rss = np.maximum(rounded(problem.squares - explained) - np.vecdot(effects, effects), 0)
    estimates = rounded(uncentred(problem.layout, problem.shift, centred, problem.target_shifts))

    # The step has the float64 factor's error, and all else has that of the extended moments. Arrays are (p, targets).
    rough_roundoff, amplification, gross_rss = rough.sensitivity
    amplification, variances = amplification[:, None], rough.variances[:, None]
    roundoff, gross_step = problem.roundoff + _PRODUCT_ROUNDOFF, np.vecdot(step * problem.column_gross, step)
    scale = (variances, estimates.T, rss / max(n - len(variances), 1))
    with np.errstate(all="ignore"):
        of_estimates = estimate_error(roundoff, amplification, gross_rss, *scale)
        of_estimates += estimate_error(rough_roundoff, amplification, gross_step, *scale)
        of_std_errors = standard_error_error(roundoff, amplification, gross_rss, variances, rss)
        of_std_errors += standard_error_error(rough_roundoff, amplification, gross_step, variances, rss)
        of_residuals = ROUNDOFF * np.sqrt(gross_rss / rss)  # for the coefficients are kept in float64
        errors = np.maximum(np.maximum(of_estimates, of_std_errors).max(axis=0), of_residuals)
    return rough._replace(centred=centred.high, estimates=estimates, rss=rss), np.fmin(errors, np.inf)


def _times(gram: Extended, vectors: np.ndarray) -> Extended:
    """`vectors @ gram`, from just the entries that are not 0. Those among a category's levels all are."""
    rows, columns = np.divmod(np.flatnonzero(gram.high != 0), len(gram))
    entries = gram[rows, columns]
    products = extend(np.zeros(vectors.shape))
    for target, vector in enumerate(vectors):
        products[target] = _sums_by(rows, entries * vector[columns], len(gram))
    return products


def _row_sums(terms: Extended) -> Extended:
    rows, length = terms.shape
    return _sums_by(np.arange(rows).repeat(length), rearranged(np.ravel, terms), rows)


def _sums_by(codes: np.ndarray, terms: Extended, count: int) -> Extended:
    """Each term is cut in two, at a unit so large that the first parts of its code add up exactly."""
    rounder = 3 * power_of_two(np.bincount(codes, np.abs(terms.high), count))[codes]
    whole = (terms.high + rounder) - rounder
    return exact_sum(np.bincount(codes, whole, count), np.bincount(codes, (terms.high - whole) + terms.low, count))

"""Many small fits at once, for groups and moving windows: float64 only, each with its own estimate of its error.

The fits are taken `LANES` at a time, one to a *lane*. The innermost loop of the algebra runs across the lanes, so that
it compiles to vector instructions.

Below, `height` counts the columns of `[1 X y]`, b is the coefficients, V the inverse of X'WX, and s the diagonal matrix
of the roots of the columns' gross squares.
"""

import math
from typing import NamedTuple

import numpy as np

from ..extended import ROUNDOFF
from ..jit import Loop, aligned_zeros, helper
from .solution import estimate_error, standard_error_error

LANES = 64
# Outside this range a sum of squares, or its reciprocal, is too near to underflow or overflow to be trusted.
_TINY, _HUGE = 1e-240, 1e240
# From here on float64 cannot hold every whole number, so even a column that was only read may have been rounded.
_LARGEST_EXACT = 2.0**53


class Fits(NamedTuple):
    """A row or a value for each fit. Errors are relative, and are infinite or NaN where nothing can be vouched for."""

    estimates: np.ndarray  # (fits, terms); NaN for a term that was left out
    variances: np.ndarray  # (fits, terms): the diagonal of V
    rank: np.ndarray
    rss: np.ndarray
    total_squares: np.ndarray  # of the response: about its mean, or about 0 without an intercept
    estimate_error: np.ndarray  # the worst among the estimates
    overall_error: np.ndarray  # the worst among the estimates and their standard errors
    swept: (
        np.ndarray
    )  # (fits, height - 1, height): [-V, b] for the shifted columns, with 0 for a term left out; or empty


class _Problems(NamedTuple):
    """The arguments of `solve_many`."""

    products: np.ndarray
    shifts: np.ndarray
    counts: np.ndarray
    intercept: bool
    roundoffs: np.ndarray
    column_rounding: np.ndarray
    left_out: np.ndarray  # with no columns if none is


class _Work(NamedTuple):
    """Room for one set of lanes. An array is (height, LANES) unless it says otherwise."""

    # (height, height, LANES), upper triangle: the products, which sweeping turns into [[-V, b], [., rss]]
    matrix: np.ndarray
    gross_squares: np.ndarray  # each column's sum of squares about the shift, before any cancelled
    kept: np.ndarray  # 1.0 for a term in the fit and otherwise 0.0: a factor, so that loops across lanes do not branch
    pivot_column: np.ndarray
    pivot_inverse: np.ndarray  # (LANES,); 0 where the pivot is skipped
    intercept_row: np.ndarray  # row 0 of `matrix`, for the intercept at the predictors' own origin
    amplification: np.ndarray  # |V s|² for each coefficient, and then |b s|²
    roundoff: np.ndarray  # (LANES,): the relative error of the products, from their summing and from their values


def triangle(height: int) -> int:
    """The number of entries in the upper triangle of a square matrix."""
    return height * (height + 1) // 2


def solve_many(
    *,
    products: np.ndarray,
    shifts: np.ndarray,
    counts: np.ndarray,
    intercept: bool,
    roundoffs: np.ndarray,
    column_rounding: np.ndarray,
    left_out: np.ndarray | None = None,
    keeps_swept: bool = False,
    steps: float | None = None,
) -> Fits:
    """Solve the normal equations of each fit.

    A term is left out only if it is marked, is exactly constant, or has no rows left for it. Any other dependence shows
    as a large error.

    Args:
        products: (fits, triangle(height)). The upper triangle, row after row, of the weighted sums of products of the
            columns of `[1 X y]`, each less its shift.
        shifts: (fits, height). The first column is 0, and without an intercept they all are.
        counts: (fits,). The numbers of observations.
        intercept: Whether the column of ones is a term.
        roundoffs: (fits,). The relative error of the sums in `products`.
        column_rounding: (height,). The relative error of each column's own values, in units of `ROUNDOFF`.
        left_out: (fits, terms). Marks the terms that are known to be aliased.
        keeps_swept: Whether to give `Fits.swept`.
        steps: For `Loop`, the size of the whole job, if this call is only a part of it.
    """
    count, height = shifts.shape
    problems = _Problems(
        products=products,
        shifts=shifts,
        counts=counts,
        intercept=intercept,
        roundoffs=roundoffs,
        column_rounding=column_rounding,
        left_out=np.empty((count, 0), bool) if left_out is None else np.ascontiguousarray(left_out),
    )
    work = _Work(
        matrix=aligned_zeros(height, height, LANES),
        gross_squares=aligned_zeros(height, LANES),
        kept=aligned_zeros(height, LANES),
        pivot_column=aligned_zeros(height, LANES),
        pivot_inverse=aligned_zeros(LANES),
        intercept_row=aligned_zeros(height, LANES),
        amplification=aligned_zeros(height, LANES),
        roundoff=aligned_zeros(LANES),
    )
    fits = Fits(
        estimates=np.empty((count, height - 1)),
        variances=np.empty((count, height - 1)),
        rank=np.zeros(count, np.int64),
        rss=np.empty(count),
        total_squares=np.empty(count),
        estimate_error=np.zeros(count),
        overall_error=np.empty(count),
        swept=np.empty((count if keeps_swept else 0, height - 1, height)),
    )
    with np.errstate(all="ignore"):
        _solve(steps or count * height**3, problems, work, fits)
    if intercept:
        return fits
    return fits._replace(estimates=fits.estimates[:, 1:], variances=fits.variances[:, 1:])


@Loop
def _solve(problems: _Problems, work: _Work, fits: Fits) -> None:
    """Fill in `fits`, whose ranks and errors start at 0. In every step, lane `lane` holds fit `first + lane`."""
    response = len(work.matrix) - 1
    for first in range(0, len(problems.counts), LANES):
        lanes = min(LANES, len(problems.counts) - first)
        _load(problems, work, first, lanes)
        for pivot in range(response):
            if pivot > 0 or problems.intercept:
                _admit_term(problems, work, fits, first, lanes, pivot)
                _sweep(work, pivot, lanes)
            if pivot == 0:  # so far the residuals are those of the intercept alone, or of no terms
                for lane in range(lanes):
                    fits.total_squares[first + lane] = work.matrix[response, response, lane]
        if problems.intercept:
            _unshift_intercept(problems, work, first, lanes)
        _find_amplification(work, lanes)
        _find_roundoff(problems, work, first, lanes)
        _record_solutions(problems, work, fits, first, lanes)
        if len(fits.swept):
            _record_swept(work, fits, first, lanes)
        for lane in range(lanes):
            _record_errors(problems, work, fits, first + lane, lane)


@helper
def _load(problems: _Problems, work: _Work, first: int, lanes: int) -> None:
    products, matrix = problems.products, work.matrix
    entry = 0
    for i in range(len(matrix)):
        for j in range(i, len(matrix)):
            source, target = products[first:, entry], matrix[i, j]
            for lane in range(lanes):
                target[lane] = source[lane]
            entry += 1
        for lane in range(lanes):
            work.gross_squares[i, lane] = matrix[i, i, lane]
    terms = problems.left_out.shape[1]
    for term in range(terms):  # one that is marked passes for a constant
        for lane in range(lanes):
            if problems.left_out[first + lane, term]:
                work.gross_squares[len(matrix) - 1 - terms + term, lane] = 0.0


@helper
def _admit_term(problems: _Problems, work: _Work, fits: Fits, first: int, lanes: int, pivot: int) -> None:
    """Decide in which fits the term is kept, and find the reciprocal of its pivot in those."""
    for lane in range(lanes):
        fit = first + lane
        work.kept[pivot, lane] = 0.0
        work.pivot_inverse[lane] = 0.0
        if work.gross_squares[pivot, lane] != 0 and fits.rank[fit] < problems.counts[fit]:
            work.kept[pivot, lane] = 1.0
            fits.rank[fit] += 1
            unexplained = work.matrix[pivot, pivot, lane]  # of the column's squares, by the terms before it
            if unexplained > _TINY:
                work.pivot_inverse[lane] = 1 / unexplained
            if not _TINY < unexplained < _HUGE:
                fits.estimate_error[fit] = math.inf


@helper
def _sweep(work: _Work, pivot: int, lanes: int) -> None:
    """Goodnight's sweep, on the upper triangle. With k the pivot, and i and j any other columns:

    a[i, j] -= a[i, k] a[k, j] / a[k, k];    a[i, k] /= a[k, k];    a[k, k] = -1 / a[k, k]
    """
    matrix, column, inverse = work.matrix, work.pivot_column, work.pivot_inverse
    for i in range(len(matrix)):
        source, target = matrix[min(i, pivot), max(i, pivot)], column[i]
        for lane in range(lanes):
            target[lane] = source[lane]
    for i in range(len(matrix)):
        for j in range(i, len(matrix)):
            target = matrix[i, j]
            if i != pivot and j != pivot:
                left, right = column[i], column[j]
                for lane in range(lanes):
                    target[lane] -= left[lane] * inverse[lane] * right[lane]
            elif i != j:
                for lane in range(lanes):
                    target[lane] *= inverse[lane]
            else:
                for lane in range(lanes):
                    target[lane] = -inverse[lane]


@helper
def _unshift_intercept(problems: _Problems, work: _Work, first: int, lanes: int) -> None:
    """The intercept at the origin is b[0] - sum(shift[i] b[i]), so its row is that combination of the rows."""
    matrix, row, kept, shifts = work.matrix, work.intercept_row, work.kept, problems.shifts
    response = len(matrix) - 1
    for j in range(len(matrix)):
        for lane in range(lanes):
            row[j, lane] = matrix[0, j, lane]
        for i in range(1, response):
            source, shift = matrix[min(i, j), max(i, j)], shifts[first:, i]
            for lane in range(lanes):
                row[j, lane] -= shift[lane] * source[lane] * kept[i, lane]


@helper
def _find_amplification(work: _Work, lanes: int) -> None:
    """For each row i of the swept matrix, the sum over the terms j of a[i, j]² gross_squares[j]."""
    matrix, gross_squares, kept = work.matrix, work.gross_squares, work.kept
    response = len(matrix) - 1
    for i in range(len(matrix)):
        target = work.amplification[i]
        for lane in range(lanes):
            target[lane] = 0.0
        for j in range(response):
            source = work.intercept_row[j] if i == 0 else matrix[min(i, j), max(i, j)]
            for lane in range(lanes):
                target[lane] += source[lane] * gross_squares[j, lane] * source[lane] * kept[j, lane]


@helper
def _find_roundoff(problems: _Problems, work: _Work, first: int, lanes: int) -> None:
    """Add to the sums' error the one that the values came with, relative to their spread, in the worst column.

    A value is rounded relative to its size, which is about that of the shift.
    """
    gross_squares = work.gross_squares
    for lane in range(lanes):
        fit = first + lane
        weight = gross_squares[0, lane]
        worst_square = 0.0
        for j in range(1, len(gross_squares)):
            if gross_squares[j, lane] > 0:
                shift = problems.shifts[fit, j]
                rounding = 1.0 if abs(shift) >= _LARGEST_EXACT else problems.column_rounding[j]
                worst_square = max(worst_square, (rounding * shift) ** 2 * weight / gross_squares[j, lane])
        work.roundoff[lane] = problems.roundoffs[fit] + ROUNDOFF * math.sqrt(worst_square)


@helper
def _record_solutions(problems: _Problems, work: _Work, fits: Fits, first: int, lanes: int) -> None:
    matrix, row, kept, shifts = work.matrix, work.intercept_row, work.kept, problems.shifts
    response = len(matrix) - 1
    for lane in range(lanes):
        fit = first + lane
        has_residuals = problems.counts[fit] > fits.rank[fit]
        fits.rss[fit] = max(matrix[response, response, lane], 0.0) if has_residuals else 0.0
        fits.estimates[fit, 0] = row[response, lane] + shifts[fit, response]
        fits.variances[fit, 0] = -row[0, lane]
    # The intercept's variance is c'Vc with c = (1, -shift), and its row is already -c'V.
    for j in range(1, response + 1):
        for lane in range(lanes):
            fits.variances[first + lane, 0] += shifts[first + lane, j] * row[j, lane] * kept[j, lane]

    for j in range(response):
        for lane in range(lanes):
            fit = first + lane
            if not kept[j, lane]:
                fits.estimates[fit, j] = math.nan
                fits.variances[fit, j] = math.nan
            elif j > 0:
                fits.estimates[fit, j] = matrix[j, response, lane]
                fits.variances[fit, j] = -matrix[j, j, lane]


@helper
def _record_swept(work: _Work, fits: Fits, first: int, lanes: int) -> None:
    response = len(work.matrix) - 1
    for lane in range(lanes):
        for i in range(response):
            for j in range(response + 1):
                is_kept = work.kept[i, lane] != 0 and (j == response or work.kept[j, lane] != 0)
                fits.swept[first + lane, i, j] = work.matrix[min(i, j), max(i, j), lane] if is_kept else 0.0


@helper
def _record_errors(problems: _Problems, work: _Work, fits: Fits, fit: int, lane: int) -> None:
    response = len(work.matrix) - 1
    df = problems.counts[fit] - fits.rank[fit]
    rss = fits.rss[fit]
    residual_variance = rss / max(df, 1)
    # |(b, -1) s|²: what the residual sum would be if nothing cancelled.
    gross_rss = work.amplification[response, lane] + work.gross_squares[response, lane]
    roundoff = work.roundoff[lane]

    worst_estimate = fits.estimate_error[fit]
    worst_standard_error = 0.0
    for j in range(response):
        if not work.kept[j, lane]:
            continue
        estimate = fits.estimates[fit, j]
        variance = fits.variances[fit, j]
        amplification = work.amplification[j, lane]
        if variance > 0 and gross_rss < _HUGE:
            error = estimate_error(roundoff, amplification, gross_rss, variance, estimate, residual_variance)
            # Near a dependence, V itself is noise, and so is any estimate of an estimate's error.
            least_error = 1e-6 * roundoff * amplification / variance
            worst_estimate = max(worst_estimate, error, least_error)
            if df > 0 and gross_rss > 0:
                error = standard_error_error(roundoff, amplification, gross_rss, variance, rss)
                worst_standard_error = max(worst_standard_error, error)
        else:
            worst_estimate = math.inf
    fits.estimate_error[fit] = worst_estimate
    fits.overall_error[fit] = max(worst_estimate, worst_standard_error)

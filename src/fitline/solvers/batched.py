"""Many small fits at once, for groups and moving windows: float64 only, each with its own estimate of its error.

The fits are taken many at a time, one to a *lane*. The innermost loop of the algebra runs across the lanes, so that
it compiles to vector instructions.

Below, `height` counts the columns of `[1 X y]`, b is the coefficients, V the inverse of X'WX, and s the diagonal matrix
of the roots of the columns' gross squares.
"""

import math
from typing import NamedTuple

import numpy as np

from ..extended import ROUNDOFF
from ..jit import aligned_zeros, helper
from ..jit.vectors import LANES as VECTOR
from ..jit.vectors import VectorLoop, multiply, subtract_multiples
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from .solution import estimate_error, standard_error_error

LANES = 256  # at most
_NARROW, _WIDE = 5, 32  # heights past which fewer lanes fit in the caches
# Outside this range, a sum of squares may be of values that a fit refuses as too near to underflow or overflow.
TINY, HUGE = (1e10 * SMALLEST_VALUE) ** 2, (1e-10 * LARGEST_VALUE) ** 2
# From here on float64 cannot hold every whole number, so even a column that was only read may have been rounded.
_LARGEST_EXACT = 2.0**53


class Rows(NamedTuple):
    """Rows of data as the compiled loops take them."""

    values: np.ndarray  # a row for each of [1 X y], and a column for each row of data
    lows: np.ndarray  # what rounding took from those values, or empty
    weights: np.ndarray  # or empty if all are 1
    counts: np.ndarray  # the observations that each row stands for; or empty if all are 1

    def scaled(self, shifts: np.ndarray) -> np.ndarray:
        """Each row less its own shift, times the root of its weight: (rows, columns). One of weight 0 is 0."""
        with np.errstate(all="ignore"):
            shifted = self.values.T - shifts + (self.lows.T if len(self.lows) else 0.0)
            roots = np.sqrt(self.weights)[:, None]
            return np.where(roots > 0, shifted * roots, 0.0) if len(roots) else shifted


class Fits(NamedTuple):
    """A row or a value for each fit. Errors are relative, and are infinite or NaN where nothing can be vouched for."""

    estimates: np.ndarray  # (fits, terms); NaN for a term that was left out
    variances: np.ndarray  # (fits, terms): the diagonal of V
    rank: np.ndarray
    rss: np.ndarray
    total_squares: np.ndarray  # of the response: about its mean, or about 0 without an intercept
    estimate_error: np.ndarray  # the worst among the estimates
    overall_error: np.ndarray  # the worst among the estimates and their standard errors, if those are wanted
    # (fits, height - 1, height): [-V, b] for the shifted columns, with 0 for a term left out; or empty
    swept: np.ndarray


class _Problems(NamedTuple):
    """The arguments of `solve_many`."""

    products: np.ndarray
    shifts: np.ndarray
    counts: np.ndarray
    intercept: bool
    roundoffs: np.ndarray
    column_rounding: np.ndarray
    left_out: np.ndarray  # with no columns if none is
    estimates_only: bool


class _Work(NamedTuple):
    """Room for one set of lanes. An array is (height, lanes) unless it says otherwise."""

    # (height, height, lanes), upper triangle: the products, which sweeping turns into [[-V, b], [., rss]]
    matrix: np.ndarray
    gross_squares: np.ndarray  # each column's sum of squares about the shift, before any cancelled
    kept: np.ndarray  # 1.0 for a term in the fit and otherwise 0.0: a factor, so that loops across lanes do not branch
    pivot_column: np.ndarray
    pivot_inverse: np.ndarray  # (lanes,); 0 where the pivot is skipped
    scaled: np.ndarray  # (lanes,): an entry of the pivot column, times that
    shifts: np.ndarray
    intercept_row: np.ndarray  # row 0 of `matrix`, for the intercept at the predictors' own origin
    amplification: np.ndarray  # |V s|² for each coefficient, and then |b s|²
    roundoff: np.ndarray  # (lanes,): the relative error of the products, from their summing and from their values


def triangle(height: int) -> int:
    """The number of entries in the upper triangle of a square matrix."""
    return height * (height + 1) // 2


def triangle_places(height: int) -> np.ndarray:
    """For each entry of a symmetric matrix, where its upper triangle has it."""
    places, (i, j) = np.empty((height, height), int), np.triu_indices(height)
    places[i, j] = places[j, i] = np.arange(len(i))
    return places


def values_roundoff(shifts: np.ndarray, gross_squares: np.ndarray, column_rounding: np.ndarray) -> np.ndarray:
    """The error that each fit's values came with, as `_find_roundoff` has it. The arrays have a row for each fit."""
    rounding = np.where(np.abs(shifts) >= _LARGEST_EXACT, 1.0, column_rounding) * shifts
    shares = np.where(gross_squares > 0, rounding**2 * gross_squares[:, :1] / gross_squares, 0.0)
    return ROUNDOFF * np.sqrt(shares.max(axis=1))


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
    estimates_only: bool = False,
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
        estimates_only: Whether to leave the standard errors out of `Fits.overall_error`.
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
        estimates_only=estimates_only,
    )
    lanes = LANES if height <= _NARROW else LANES // 4 if height <= _WIDE else 2 * VECTOR
    work = _Work(
        matrix=aligned_zeros(height, height, lanes),
        gross_squares=aligned_zeros(height, lanes),
        kept=aligned_zeros(height, lanes),
        pivot_column=aligned_zeros(height, lanes),
        pivot_inverse=aligned_zeros(lanes),
        scaled=aligned_zeros(lanes),
        shifts=aligned_zeros(height, lanes),
        intercept_row=aligned_zeros(height, lanes),
        amplification=aligned_zeros(height, lanes),
        roundoff=aligned_zeros(lanes),
    )
    fits = Fits(
        estimates=np.empty((count, height - 1), order="F"),
        variances=np.empty((count, height - 1), order="F"),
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


@VectorLoop
def _solve(problems: _Problems, work: _Work, fits: Fits) -> None:
    """Fill in `fits`, whose ranks and errors start at 0. In every step, lane `lane` holds fit `first + lane`."""
    response = len(work.matrix) - 1
    for first in range(0, len(problems.counts), len(work.scaled)):
        lanes = min(len(work.scaled), len(problems.counts) - first)
        _load(problems, work, first, lanes)
        _doubt_extreme_columns(work, fits, first, lanes)
        for pivot in range(response):
            if pivot > 0 or problems.intercept:
                _admit_term(problems, work, fits, first, lanes, pivot)
                _sweep(work, pivot, lanes)
            if pivot == 0:  # so far the residuals are those of the intercept alone, or of no terms
                for lane in range(lanes):
                    fits.total_squares[first + lane] = work.matrix[response, response, lane]
        if problems.intercept:
            _unshift_intercept(work, lanes)
        _find_amplification(work, lanes)
        _find_roundoff(problems, work, first, lanes)
        _record_solutions(problems, work, fits, first, lanes)
        if len(fits.swept):
            _record_swept(work, fits, first, lanes)
        _record_errors(problems, work, fits, first, lanes)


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
        source, target = problems.shifts[first:, i], work.shifts[i]
        for lane in range(lanes):
            target[lane] = source[lane]
    terms = problems.left_out.shape[1]
    for term in range(terms):  # one that is marked passes for a constant
        for lane in range(lanes):
            if problems.left_out[first + lane, term]:
                work.gross_squares[len(matrix) - 1 - terms + term, lane] = 0.0


@helper
def _doubt_extreme_columns(work: _Work, fits: Fits, first: int, lanes: int) -> None:
    """Even a constant is refused. A tiny one's squares underflow, so it may pass for that, or for a perfect fit."""
    errors, weights = fits.estimate_error[first:], work.matrix[0, 0]
    for j in range(1, len(work.matrix)):
        shifts, sums, squares = work.shifts[j], work.matrix[0, j], work.matrix[j, j]
        for lane in range(lanes):
            size, error = abs(shifts[lane]) * weights[lane] + abs(sums[lane]), errors[lane]
            is_tiny = (squares[lane] < TINY) & (size > 0) & (size < math.sqrt(TINY) * weights[lane])
            is_huge = (squares[lane] > HUGE) | (abs(shifts[lane]) > math.sqrt(HUGE))
            errors[lane] = math.inf if is_tiny | is_huge else error


@helper
def _admit_term(problems: _Problems, work: _Work, fits: Fits, first: int, lanes: int, pivot: int) -> None:
    """Decide in which fits the term is kept, and find the reciprocal of its pivot in those."""
    kept, inverse, gross = work.kept[pivot], work.pivot_inverse, work.gross_squares[pivot]
    counts, ranks, errors = problems.counts[first:], fits.rank[first:], fits.estimate_error[first:]
    unexplained = work.matrix[pivot, pivot]  # of the column's squares, by the terms before it
    for lane in range(lanes):
        is_kept = (gross[lane] != 0) & (ranks[lane] < counts[lane])
        kept[lane] = 1.0 if is_kept else 0.0
        ranks[lane] += is_kept
    for lane in range(lanes):
        is_kept, value, error = kept[lane] != 0, unexplained[lane], errors[lane]
        inverse[lane] = 1 / value if is_kept & (value > TINY) else 0.0
        errors[lane] = error if (not is_kept) | ((value > TINY) & (value < HUGE)) else math.inf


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
    vectors, scaled = (lanes + VECTOR - 1) // VECTOR, work.scaled
    for i in range(len(matrix)):
        if i != pivot:  # the pivot's own entry in this row is then replaced
            multiply(column[i], inverse, vectors, scaled)
            subtract_multiples(matrix[i, i:], scaled, column[i:], vectors)
            multiply(column[i], inverse, vectors, matrix[min(i, pivot), max(i, pivot)])
    target = matrix[pivot, pivot]
    for lane in range(lanes):
        target[lane] = -inverse[lane]


@helper
def _unshift_intercept(work: _Work, lanes: int) -> None:
    """The intercept at the origin is b[0] - sum(shift[i] b[i]), so its row is that combination of the rows."""
    matrix, row, kept, shifts = work.matrix, work.intercept_row, work.kept, work.shifts
    response = len(matrix) - 1
    for j in range(len(matrix)):
        for lane in range(lanes):
            row[j, lane] = matrix[0, j, lane]
        for i in range(1, response):
            source, shift = matrix[min(i, j), max(i, j)], shifts[i]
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
    worst, weights, of_sums = work.roundoff, work.gross_squares[0], problems.roundoffs[first:]
    for lane in range(lanes):
        worst[lane] = 0.0
    for j in range(1, len(work.shifts)):
        shifts, gross, own_rounding = work.shifts[j], work.gross_squares[j], problems.column_rounding[j]
        for lane in range(lanes):
            error = shifts[lane] * (1.0 if abs(shifts[lane]) >= _LARGEST_EXACT else own_rounding)
            square, earlier = error * error * weights[lane] / gross[lane], worst[lane]
            worst[lane] = square if (gross[lane] > 0) & (square > earlier) else earlier
    for lane in range(lanes):
        worst[lane] = of_sums[lane] + ROUNDOFF * math.sqrt(worst[lane])


@helper
def _record_solutions(problems: _Problems, work: _Work, fits: Fits, first: int, lanes: int) -> None:
    matrix, row, kept, shifts = work.matrix, work.intercept_row, work.kept, work.shifts
    response = len(matrix) - 1
    counts, ranks, rss, swept_rss = problems.counts[first:], fits.rank[first:], fits.rss[first:], matrix[-1, -1]
    for lane in range(lanes):
        rss[lane] = 0.0 if (counts[lane] <= ranks[lane]) | (swept_rss[lane] < 0) else swept_rss[lane]
    for j in range(response):
        estimates, variances = fits.estimates[first:, j], fits.variances[first:, j]
        for lane in range(lanes):
            estimates[lane] = matrix[j, response, lane] if j else row[response, lane] + shifts[response, lane]
            variances[lane] = -matrix[j, j, lane] if j else -row[0, lane]
        if j == 0:  # the intercept's variance is c'Vc with c = (1, -shift), and its row is already -c'V
            for i in range(1, response):
                for lane in range(lanes):
                    variances[lane] += shifts[i, lane] * row[i, lane] * kept[i, lane]
        for lane in range(lanes):
            factor = 1.0 if kept[j, lane] else math.nan
            estimates[lane] *= factor
            variances[lane] *= factor


@helper
def _record_swept(work: _Work, fits: Fits, first: int, lanes: int) -> None:
    response = len(work.matrix) - 1
    for lane in range(lanes):
        for i in range(response):
            for j in range(response + 1):
                is_kept = work.kept[i, lane] != 0 and (j == response or work.kept[j, lane] != 0)
                fits.swept[first + lane, i, j] = work.matrix[min(i, j), max(i, j), lane] if is_kept else 0.0


@helper
def _record_errors(problems: _Problems, work: _Work, fits: Fits, first: int, lanes: int) -> None:
    """The loops across lanes choose among values, and do not branch."""
    response = len(work.matrix) - 1
    counts, ranks, rss, roundoff = problems.counts[first:], fits.rank[first:], fits.rss[first:], work.roundoff
    worst_estimate, worst = fits.estimate_error[first:], fits.overall_error[first:]
    gross_rss, residual_variances = work.amplification[response], work.scaled
    for lane in range(lanes):
        # |(b, -1) s|²: what the residual sum would be if nothing cancelled.
        gross_rss[lane] += work.gross_squares[response, lane]
        residual_variances[lane] = rss[lane] / max(counts[lane] - ranks[lane], 1.0)
        worst[lane] = 0.0
    for j in range(response):
        estimates, variances = fits.estimates[first:, j], fits.variances[first:, j]
        amplifications, kept = work.amplification[j], work.kept[j]
        for lane in range(lanes):
            unit, amplification, gross, variance = (
                roundoff[lane],
                amplifications[lane],
                gross_rss[lane],
                variances[lane],
            )
            error = estimate_error(unit, amplification, gross, variance, estimates[lane], residual_variances[lane])
            # Near a dependence, V itself is noise, and so is any estimate of an estimate's error.
            least_error, earlier = 1e-6 * unit * amplification / variance, worst_estimate[lane]
            error = error if error > least_error else least_error
            error = error if (variance > 0) & (gross < HUGE) else math.inf
            worst_estimate[lane] = error if (kept[lane] != 0) & (error > earlier) else earlier
        for lane in range(0 if problems.estimates_only else lanes):
            gross, earlier = gross_rss[lane], worst[lane]
            error = standard_error_error(roundoff[lane], amplifications[lane], gross, variances[lane], rss[lane])
            worst[lane] = error if (counts[lane] > ranks[lane]) & (gross > 0) & (error > earlier) else earlier
    for lane in range(lanes):
        worst[lane] = max(worst[lane], worst_estimate[lane])

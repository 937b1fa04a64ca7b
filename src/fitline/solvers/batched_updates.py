"""Fits that each differ from the one before by a few rows, by recursive least squares.

Adding or removing a row takes p² steps where a fresh solution takes p³, but it carries rounding forward. So each short
run of fits starts from one that was solved afresh, its *base*, and each fit estimates all the error since then. The
names are as in `batched`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..extended import ROUNDOFF
from ..jit import aligned_zeros, helper
from ..jit.vectors import LANES, VectorLoop, dot, multiply, subtract_outer
from .batched import HUGE, Fits, Rows, triangle_places, values_roundoff
from .precision import PROMISE


class _Bases(NamedTuple):
    """A row or a value for each."""

    fits: Fits
    shifts: np.ndarray
    counts: np.ndarray
    gross_squares: np.ndarray
    roundoffs: np.ndarray


class _State(NamedTuple):
    """The current fit, of the shifted columns. Each vector goes by [1 X y], with zeros up to whole registers."""

    inverse: np.ndarray  # V, with a row for each of [1 X]
    residual_weights: np.ndarray  # (−b, 1), whose product with a row is its residual
    origin: np.ndarray  # the row at which the predictors themselves are 0
    gross_squares: np.ndarray  # of every row that has been in a fit since the base
    peak_variances: np.ndarray  # the largest that V's diagonal has been since then
    row: np.ndarray
    gain: np.ndarray  # V times the row
    room: np.ndarray
    totals: np.ndarray  # single numbers, at the positions below


_RSS, _COUNT, _STEPS, _STEP_SIZES, _PEAK_GROSS_RSS = range(5)


def update_many(
    *,
    rows: Rows,
    begins: np.ndarray,
    stops: np.ndarray,
    bases: np.ndarray,
    fits: Fits,
    products: np.ndarray,
    shifts: np.ndarray,
    counts: np.ndarray,
    roundoff: float,
    column_rounding: np.ndarray,
    left_out: np.ndarray | None,
    steps: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The estimates, of shape (terms, fits), and each fit's error as in `Fits.estimate_error`.

    Args:
        begins, stops: Of each fit's rows. Neither ever goes back.
        bases: The positions of those that `fits` has, starting with 0. It must have their `swept` matrices.
        products, shifts, counts, roundoff, column_rounding: What `solve_many` was given for the bases.
        left_out: (fits, terms). Marks the terms that are known to be aliased.
    """
    height, terms = shifts.shape[1], fits.estimates.shape[1]
    gross_squares = products[:, triangle_places(height).diagonal()]
    width = height + -height % LANES
    state = _State(aligned_zeros(height - 1, width), *aligned_zeros(len(_State._fields) - 1, width))
    estimates, errors = np.empty((terms, len(stops))), np.full(len(stops), np.inf)
    marks = np.empty((len(stops), 0), bool) if left_out is None else np.ascontiguousarray(left_out)
    # The loop is compiled once for each layout of its arrays, so they are given in one.
    fits = fits._replace(estimates=np.ascontiguousarray(fits.estimates), variances=np.empty((0, 0)))
    with np.errstate(all="ignore"):
        roundoffs = roundoff + values_roundoff(shifts, gross_squares, column_rounding)
        solved = _Bases(fits, shifts, counts, np.ascontiguousarray(gross_squares), roundoffs)
        _update(steps, rows, begins, stops, np.append(bases, len(stops)), solved, marks, state, estimates, errors)
    estimates[:, bases], errors[bases] = fits.estimates.T, fits.estimate_error
    return estimates, errors


@VectorLoop
def _update(
    rows: Rows,
    begins: np.ndarray,
    stops: np.ndarray,
    bounds: np.ndarray,
    bases: _Bases,
    left_out: np.ndarray,
    state: _State,
    estimates: np.ndarray,
    errors: np.ndarray,
) -> None:
    """`errors` comes as infinite, and stays so where there is nothing to vouch for."""
    for base in range(len(bounds) - 1):
        if not bases.fits.estimate_error[base] < 1e-3:
            continue
        _start(bases, base, state)
        for fit in range(bounds[base] + 1, bounds[base + 1]):
            entering = stops[fit] - stops[fit - 1]
            for change in range(entering + begins[fit] - begins[fit - 1]):
                if change < entering:
                    row, sign = stops[fit - 1] + change, 1.0
                else:
                    row, sign = begins[fit - 1] + change - entering, -1.0
                _change_row(rows, row, sign, bases.shifts[base], state)
            if _record_estimates(bases, base, state, left_out[fit], estimates[:, fit]):
                errors[fit] = _error(bases, base, state, estimates[:, fit])


@helper
def _start(bases: _Bases, base: int, state: _State) -> None:
    swept, response = bases.fits.swept[base], len(state.inverse)
    for i in range(response):
        for j in range(response):
            state.inverse[i, j] = -swept[min(i, j), max(i, j)]
        state.residual_weights[i] = -swept[i, response]
        state.origin[i] = -bases.shifts[base, i] if i else 1.0
        state.peak_variances[i] = -swept[i, i]
    state.residual_weights[response] = 1.0
    for i in range(response + 1):
        state.gross_squares[i] = bases.gross_squares[base, i]
    totals = state.totals
    totals[_RSS], totals[_COUNT] = bases.fits.rss[base], bases.counts[base]
    totals[_STEPS], totals[_STEP_SIZES], totals[_PEAK_GROSS_RSS] = 0.0, 0.0, _gross(state, state.residual_weights)


@helper
def _change_row(rows: Rows, at: int, sign: float, shift: np.ndarray, state: _State) -> None:
    """Add a row, or with a negative sign remove it, by the formula of Sherman and Morrison."""
    row, totals, vectors = state.row, state.totals, len(state.row) // LANES
    weight = rows.weights[at] if len(rows.weights) else 1.0
    for i in range(len(shift)):
        row[i] = rows.values[i, at] - shift[i] + (rows.lows[i, at] if len(rows.lows) else 0.0)
    _find_gain(state, row)
    gain, residual = state.gain, dot(state.residual_weights, row, vectors)
    denominator = 1 + sign * weight * dot(gain, row, vectors)  # for a row that leaves, 1 − its leverage
    factor = sign * weight / denominator if denominator > 0 else math.nan
    subtract_outer(state.inverse, factor, gain, vectors)
    for i in range(len(state.inverse)):
        state.residual_weights[i] -= factor * residual * gain[i]
    totals[_RSS] += factor * residual * residual
    totals[_COUNT] += sign * (rows.counts[at] if len(rows.counts) else 1.0)

    squares = state.room
    multiply(row, row, vectors, squares)
    if sign > 0:
        for i in range(len(shift)):
            state.gross_squares[i] += weight * squares[i]
    else:
        for i in range(len(state.inverse)):
            state.peak_variances[i] = max(state.peak_variances[i], state.inverse[i, i])
    gross_leverage = dot(squares, state.peak_variances, vectors)
    totals[_STEP_SIZES] += abs(factor * residual) * np.sqrt(gross_leverage / min(denominator, 1.0))
    totals[_PEAK_GROSS_RSS] = max(totals[_PEAK_GROSS_RSS], _gross(state, state.residual_weights))
    totals[_STEPS] += 1


@helper
def _find_gain(state: _State, row: np.ndarray) -> None:
    for i in range(len(state.inverse)):
        state.gain[i] = dot(state.inverse[i], row, len(row) // LANES)


@helper
def _gross(state: _State, vector: np.ndarray) -> float:
    """|vector s|²."""
    multiply(vector, vector, len(vector) // LANES, state.room)
    return dot(state.room, state.gross_squares, len(vector) // LANES)


@helper
def _record_estimates(bases: _Bases, base: int, state: _State, left_out: np.ndarray, estimates: np.ndarray) -> bool:
    """Return whether the fit is to leave out just the terms that its base did."""
    response, is_alike = len(state.inverse), True
    skipped = response - len(estimates)  # the ones, if they are no term
    for term in range(len(estimates)):
        is_missing = np.isnan(bases.fits.estimates[base, term])
        is_marked = len(left_out) > 0 and left_out[term]
        is_alike &= is_missing == (is_marked or state.gross_squares[skipped + term] == 0)
        estimates[term] = math.nan if is_missing else -state.residual_weights[skipped + term]
    if not skipped:
        estimates[0] = bases.shifts[base, response] - dot(state.origin, state.residual_weights, len(state.row) // LANES)
    return is_alike


@helper
def _error(bases: _Bases, base: int, state: _State, estimates: np.ndarray) -> float:
    """The worst estimate's, as in `estimate_error`.

    Rounding in V moves b in proportion to each step, and to the root of the trace of sVs. That counts with the rounding
    in the base's sums. Squares and variances are taken at their peaks, since that is where they were rounded.
    """
    totals, vectors = state.totals, len(state.row) // LANES
    df = totals[_COUNT] - bases.fits.rank[base]
    trace = dot(state.gross_squares, state.peak_variances, vectors)
    of_steps = ROUNDOFF * np.sqrt(totals[_STEPS] + len(state.inverse))  # the base's sweeps rounded V too
    miss = (bases.roundoffs[base] + of_steps) * np.sqrt(totals[_PEAK_GROSS_RSS])
    miss += of_steps * np.sqrt(trace) * totals[_STEP_SIZES]  # in full, since those of a wandering series lean one way
    is_in_range = totals[_PEAK_GROSS_RSS] < HUGE and miss < math.inf
    if not (df > 0 and trace < 1e10 and is_in_range):  # near a dependence, V itself is noise
        return math.inf
    sigma = np.sqrt(max(totals[_RSS], 0.0) / df)
    if miss * np.sqrt(trace) < PROMISE * sigma:  # no estimate's amplification is over its variance times the trace
        return miss * np.sqrt(trace) / sigma

    skipped, worst = len(state.inverse) - len(estimates), 0.0
    for term in range(len(estimates)):
        column = skipped + term
        row, variance = state.inverse[column], state.inverse[column, column]
        if column == 0:
            _find_gain(state, state.origin)
            row, variance = state.gain, dot(state.gain, state.origin, vectors)
        if not np.isnan(estimates[term]):
            error = miss * np.sqrt(_gross(state, row)) / max(abs(estimates[term]), sigma * np.sqrt(variance))
            worst = max(worst, error if variance > 0 and error >= 0 else math.inf)
    return worst

"""The closed-form solution of the normal equations, with an estimate of its own error."""

import math
from contextlib import nullcontext

import numpy as np

from ..extended import ROUNDOFF, Extended, extend, power_of_two, rearranged, square_root
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from ..threads import serial_blas
from .solution import Problem, Sensitivity, Solution, origins, uncentred

_LEAF = 32
_SERIAL = range(48, 2000)  # the sizes at which BLAS would start threads, and gain less than they cost
_LEAST_BULK, _MOST_BULK = SMALLEST_VALUE**2, LARGEST_VALUE**2
_WIDEST_NUMPY = 128  # NumPy has no triangular inverse, and up to here its general one beats importing SciPy's
# A column is aliased if what remains of it is within this share of the values that it is made from...
_VALUE_ROUNDING = 4 * ROUNDOFF
# ... or of their spread, where the arithmetic's own noise begins.
_ARITHMETIC_NOISE = 2.0**-48


def solve(problem: Problem, aliased: np.ndarray | None = None, blur: np.ndarray | float = 0.0) -> Solution | None:
    """Solve in the precision of the moments. None means that float64 found the matrix singular.

    Only extended precision can find aliased columns. `aliased` names them instead, when they are already known.
    `blur` is an uncertainty in each column beyond the rounding of its values.
    """
    with np.errstate(all="ignore"), serial_blas() if len(problem.bulk) in _SERIAL else nullcontext():
        return _solve_extended(problem, aliased, blur) if isinstance(problem.gram, Extended) else _solve_float(problem)


def _solve_float(problem: Problem) -> Solution | None:
    layout, shift, gram, bulk = problem[:4]
    rounding = _input_rounding(problem)
    if rounding is None or (inverse := _inverse_factor(gram)) is None:
        return None
    # The response is the last column, so the factor's last column is the coefficients over the root of the residual
    # sum.
    last = float(inverse[-1, -1])
    inverse[:-1, -1] /= -last
    plain = uncentred(layout, shift, inverse[:-1])
    estimates = plain[:, -1].copy()
    estimates[0] += shift[-1]
    factor, centred, plain = inverse[:-1, :-1], inverse[:-1, -1], plain[:, :-1]
    sensitivity = _sensitivity(problem.roundoff + rounding, bulk, factor, plain, centred)
    return Solution(shift, centred, estimates, last**-2, factor, np.vecdot(plain, plain), None, sensitivity)


def _inverse_factor(gram: np.ndarray) -> np.ndarray | None:
    if len(gram) <= _WIDEST_NUMPY:
        try:
            return np.linalg.inv(np.linalg.cholesky(gram).T)
        except np.linalg.LinAlgError:
            return None
    from scipy.linalg import lapack

    lower, failed = lapack.dpotrf(gram.T, lower=True)
    return None if failed else lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T


def _input_rounding(problem: Problem) -> float | None:
    """How far rounding a column's values can move it, relative to its spread. None if a spread is 0 or out of range."""
    layout, worst, shift = problem.layout, 0.0, problem.shift.tolist()
    for slot, bulk in zip([*layout.columns.tolist(), layout.target], problem.bulk.tolist()):
        if not _LEAST_BULK < bulk < _MOST_BULK:
            return None
        if slot < len(shift):
            # An exact column counts a little, so that one that is constant but for its last bits gets a second look.
            size = abs(shift[slot])
            size *= (1.0 if size >= 2.0**53 or slot in layout.inexact else 1e-7) / bulk**0.5
            worst = size if size > worst else worst
    return worst * problem.weight**0.5 * ROUNDOFF


def _solve_extended(problem: Problem, known: np.ndarray | None, blur: np.ndarray | float) -> Solution:
    layout, shift, gram, bulk = problem[:4]
    scale = power_of_two(np.sqrt(bulk[:-1]))
    scaled = rearranged(lambda part: part[:-1, :-1] / scale / scale[:, None], gram)
    if known is None:
        noise = _noise(problem, blur) / scale[:, None]
    else:
        noise = np.zeros(scaled.shape)
        scaled[known, known] = -1.0
    unit, reciprocals = _orthogonalise(scaled, noise)
    unit = rearranged(lambda part: part / scale[:, None], unit)
    factor, aliased = unit * square_root(reciprocals), reciprocals.high == 0
    dependencies = rearranged(lambda part: (part * scale)[:, aliased], unit) if aliased.any() else None
    centred = factor @ (gram[-1, :-1] @ factor)
    if len(scale) > _LEAF:
        centred = centred + factor @ ((gram[-1, :-1] - gram[:-1, :-1] @ centred) @ factor)
    solution, plain = problem.solution(centred), uncentred(layout, shift, factor).high
    solution.estimates[aliased] = np.nan
    sensitivity = _sensitivity(problem.roundoff, bulk, factor.high, plain, centred.high)
    return Solution(*solution[:4], factor, np.vecdot(plain, plain), dependencies, sensitivity)


def _noise(problem: Problem, blur: np.ndarray | float) -> np.ndarray:
    """At [k, j], how uncertain column k is when judging whether column j depends on it."""
    layout, spreads = problem.layout, np.sqrt(problem.bulk[:-1])
    sizes = np.hypot(spreads, math.sqrt(problem.weight) * origins(layout, problem.shift))
    arithmetic = _ARITHMETIC_NOISE * (spreads + ROUNDOFF * sizes) + blur
    noise = np.maximum(_VALUE_ROUNDING * sizes, arithmetic)[:, None].repeat(len(sizes), axis=1)
    # Rounding a column moves its powers with it, and so cannot hide a dependence among them.
    for family in layout.families:
        members = np.flatnonzero(np.isin(layout.columns, family))
        computed = members[np.isin(layout.columns[members], layout.inexact)]
        noise[np.ix_(members, computed[computed > members.min(initial=len(sizes))])] = arithmetic[members, None]
    return noise


def _orthogonalise(gram: Extended, noise: np.ndarray) -> tuple[Extended, Extended]:
    """Gram-Schmidt on the products: a unit upper triangular U, and the reciprocals of the diagonal matrix U' G U.

    A column's reciprocal is 0, and later columns ignore it, if its remainder is within the `noise` of its makings.
    """
    count = len(gram)
    if count > _LEAF:
        half = count // 2
        across = gram[:half, half:]
        first, first_reciprocals = _orthogonalise(gram[:half, :half], noise[:half, :half])
        scaled = first * first_reciprocals
        parts = scaled @ (first.T @ across)
        excess = across - gram[:half, :half] @ parts
        # In this form, the error of `parts` enters what remains only squared.
        remains = gram[half:, half:] - across.T @ parts - parts.T @ excess
        parts = parts + scaled @ (first.T @ excess)
        second, second_reciprocals = _orthogonalise(
            remains, noise[half:, half:] + np.abs(parts.high.T) @ noise[:half, half:]
        )
        blocks = first, -(parts @ second), np.zeros((count - half, half)), second
        unit = rearranged(lambda a, b, c, d: np.block([[a, b], [c, d]]), *blocks)
        return unit, rearranged(lambda *each: np.concatenate(each), first_reciprocals, second_reciprocals)
    work = rearranged(lambda *each: np.vstack(each), gram, np.eye(count))
    reciprocals = extend(np.zeros(count))
    for column in range(count):
        if work.high[column, column] > (noise[:, column] @ np.abs(work.high[count:, column])) ** 2:
            reciprocals[column] = reciprocal = 1.0 / work[column, column]
            later = slice(column + 1, None)
            work[later, later] = work[later, later] - work[later, column, None] * (work[column, later] * reciprocal)
    return work[count:], reciprocals


def _sensitivity(
    roundoff: float, bulk: np.ndarray, factor: np.ndarray, plain: np.ndarray, centred: np.ndarray
) -> Sensitivity:
    """`plain` is the factor for the columns as they were before the shift."""
    sizes = bulk[:-1]
    roots = np.sqrt(sizes)
    if len(factor) > _WIDEST_NUMPY:
        from scipy.linalg import lapack

        upper = lapack.dlauum((factor * roots[:, None]).T, lower=True, overwrite_c=True)[0]
        upper *= upper
        reach = (upper.sum(axis=0) + upper.sum(axis=1) - upper.diagonal()) / np.where(sizes > 0, sizes, 1)
        reach[0] = np.sum((factor @ plain[0] * roots) ** 2)
    else:
        scaled = plain.dot(factor.T * roots)
        reach = np.vecdot(scaled, scaled)
    return Sensitivity(roundoff, reach, float((centred * sizes).dot(centred) + bulk[-1]))

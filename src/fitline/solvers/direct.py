"""The closed-form solution of the normal equations, with its sensitivity to rounding.

With T upper triangular and TT' = (X'WX)⁻¹, the columns of XT are orthonormal. A target's coordinates along them,
e = T'X'Wy, are its *effects*, and then b = Te.
"""

import math
from collections.abc import Callable

import numpy as np

from ..block import Layout
from ..extended import ROUNDOFF, Extended, Numbers, extend, rearranged, rounded, square_root
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from ..threads import serial_blas
from ..threads.products import share_out
from . import lapack
from .cholesky import blocks, upper_factor, upper_inverse
from .problem import Problem
from .solution import Sensitivity, Solutions, column_shifts, uncentred

_LEAF = 32  # up to this many columns are orthogonalised one by one, and more by halves
_WIDEST_NUMPY = 128  # NumPy has no triangular inverse, and up to here its general one beats importing SciPy's
# A column is aliased if what remains of it is within this share of the values that it is made from...
_VALUE_ROUNDING = 4 * ROUNDOFF
# ... or of their spread, where the arithmetic's own noise begins.
_ARITHMETIC_NOISE = 2.0**-48
_MOST_STORAGE_NOISE = 1e-3


def solve(
    problem: Problem,
    aliased: np.ndarray | None = None,
    uncertainty: Numbers = 0.0,
    *,
    is_accurate: Callable[[Solutions], bool] | None = None,
) -> Solutions | None:
    """Solve in the precision of the moments. None means that float64 is not enough even to try.

    Args:
        aliased: the columns to leave out, if they are known. Only extended precision can find them.
        uncertainty: of each column's norm, beyond the rounding of its values.
        is_accurate: if wide solutions pass this with a mere bound on their sensitivity, they keep that bound.
    """
    with np.errstate(all="ignore"), serial_blas():
        if problem.precise:
            return _solve_extended(problem, aliased, uncertainty)
        return None if aliased is not None and aliased.any() else _solve_float(problem, is_accurate)


def _solve_float(problem: Problem, is_accurate: Callable[[Solutions], bool] | None) -> Solutions | None:
    gross = problem.column_gross.tolist()
    if not SMALLEST_VALUE**2 < min(gross) <= max(gross) < LARGEST_VALUE**2:
        return None
    try:
        factor, effects = _cholesky(problem.gram, problem.cross)
    except np.linalg.LinAlgError:
        return None
    centred = effects.dot(factor.T)
    roundoff, gross_rss = problem.roundoff + input_rounding(problem), problem.gross_rss(centred)

    def solutions(variances: np.ndarray, amplification: np.ndarray) -> Solutions:
        return Solutions(
            shift=problem.shift,
            centred=centred,
            estimates=uncentred(problem.layout, problem.shift, centred, problem.target_shifts),
            rss=np.maximum(problem.squares - np.vecdot(effects, effects), 0),
            errors=np.zeros(len(centred)),
            factor=factor,
            variances=variances,
            sensitivity=Sensitivity(roundoff=roundoff, amplification=amplification, gross_rss=gross_rss),
        )

    if is_accurate and len(factor) > _WIDEST_NUMPY:
        bounded = solutions(*_variances(problem, factor, bound=True))
        if is_accurate(bounded):
            return bounded
    return solutions(*_variances(problem, factor))


def _cholesky(gram: np.ndarray, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T, the inverse of the upper Cholesky factor R; and the effects, which solve e'R = y'WX."""
    if len(gram) <= _WIDEST_NUMPY:
        upper = np.linalg.cholesky(gram).T
        factor = np.linalg.inv(upper)
        effects = cross.dot(factor)
        # One correction makes multiplying by an inverse as stable as substitution.
        return factor, effects + (cross - effects.dot(upper)).dot(factor)
    upper, effects = upper_factor(gram), np.array(cross, order="C")
    lapack.divide_on_right(effects, upper)
    return upper_inverse(upper), effects


def input_rounding(problem: Problem) -> np.ndarray:
    """For each target, how far rounding the values can move it or any column, relative to that one's spread."""
    layout, shift, inexact = problem.layout, problem.shift.tolist(), set(problem.layout.inexact)

    def size_over_spread(slot: int, gross: float) -> float:
        if slot >= layout.dense:
            return 0.0
        if not gross > SMALLEST_VALUE**2:
            return math.inf
        size = abs(shift[slot])
        is_exact = size < 2.0**53 and slot not in inexact
        # An exact column counts a little, so that one that is constant but for its last bits gets a second look.
        return size * (1e-7 if is_exact else 1.0) / gross**0.5

    of_columns = max(map(size_over_spread, layout.columns.tolist(), problem.column_gross.tolist()))
    of_targets = map(size_over_spread, layout.targets, problem.target_gross.tolist())
    unit = problem.weight**0.5 * ROUNDOFF
    return np.array([max(of_columns, of_target) * unit for of_target in of_targets])


def _solve_extended(problem: Problem, known_aliased: np.ndarray | None, uncertainty: Numbers) -> Solutions:
    scales, gram, cross = problem.equilibrated()
    if known_aliased is None:
        noise = alias_noise(problem, uncertainty) / scales[:, None]
    else:
        noise = np.zeros(gram.shape)
        gram[known_aliased, known_aliased] = -1.0  # so that nothing remains of them
    unit, reciprocals = _orthogonalise(gram, noise)
    aliased = reciprocals.high == 0
    factor = unit * square_root(reciprocals)
    centred = cross @ factor @ factor.T
    if len(scales) > _LEAF:  # a step of iterative refinement
        centred = centred + (cross - centred @ gram) @ factor @ factor.T

    dependencies = None
    if aliased.any():  # each was regressed on the columns before it, but later ones may have a part too
        remains = unit[:, aliased]
        remains = remains - factor @ (factor.T @ (gram @ remains))
        dependencies = rearranged(lambda part: part / scales[:, None] * scales[aliased], remains)

    # Back from the equilibrated columns to the design's own.
    centred = rearranged(lambda part: part / scales, centred)
    factor = rearranged(lambda part: part / scales[:, None], factor)
    solutions = problem.solutions(centred)
    solutions.estimates[:, aliased] = np.nan
    variances, amplification = _variances(problem, factor)
    sensitivity = Sensitivity(
        roundoff=np.full(len(centred), problem.roundoff),
        amplification=amplification,
        gross_rss=problem.gross_rss(centred.high),
    )
    return solutions._replace(factor=factor, variances=variances, dependencies=dependencies, sensitivity=sensitivity)


def alias_noise(problem: Problem, uncertainty: Numbers) -> np.ndarray:
    """At [k, j], how uncertain column k is when judging whether column j depends on it."""
    layout, spreads = problem.layout, np.sqrt(problem.column_gross)
    sizes = np.hypot(spreads, math.sqrt(problem.weight) * column_shifts(layout, problem.shift))
    from_arithmetic = _ARITHMETIC_NOISE * (spreads + ROUNDOFF * sizes) + uncertainty
    from_values = np.where(np.isin(layout.columns, layout.exact), 0.0, _VALUE_ROUNDING * sizes)
    noise = np.maximum(from_values, from_arithmetic)[:, None].repeat(len(sizes), axis=1)
    if layout.storage:
        judged = ~layout.storage.derived[layout.columns]
        noise[:, judged] += storage_noise(layout, sizes, spreads)[:, None]
    # Rounding a column moves its powers with it, and so cannot hide a dependence among them.
    for family in layout.families:
        members = np.flatnonzero(np.isin(layout.columns, family))
        computed = members[np.isin(layout.columns[members], layout.inexact)]
        # Those computed from the same column as an earlier member, for which only the arithmetic's noise counts.
        after_the_first = computed[computed > members.min(initial=len(sizes))]
        noise[np.ix_(members, after_the_first)] = from_arithmetic[members, None]
    return noise


def storage_noise(layout: Layout, sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """For each coefficient's column, how far a type such as float32 may have moved it, in the units of `sizes`.

    It is kept to a small share of the spread: a column that varies by only a few steps of its type still varies.
    """
    if layout.storage is None:
        return np.zeros(len(sizes))
    return np.minimum(2 * layout.storage.roundoffs[layout.columns] * sizes, _MOST_STORAGE_NOISE * spreads)


def _orthogonalise(gram: Extended, noise: np.ndarray) -> tuple[Extended, Extended]:
    """Gram-Schmidt on the products G: a unit upper triangular U, and the reciprocals of the diagonal matrix U'GU.

    A column's reciprocal is 0, and later columns ignore it, if what remains of it is within the `noise`.
    """
    if len(gram) <= _LEAF:
        return _orthogonalise_one_by_one(gram, noise)
    first, second = slice(len(gram) // 2), slice(len(gram) // 2, None)
    first_unit, first_reciprocals = _orthogonalise(gram[first, first], noise[first, first])

    def regress_on_first(products: Extended) -> Extended:
        return first_unit * first_reciprocals @ (first_unit.T @ products)

    # Regress the second half on the first, and orthogonalise what remains of it: the Schur complement.
    across = gram[first, second]
    slopes = regress_on_first(across)
    excess = across - gram[first, first] @ slopes
    remains = gram[second, second] - across.T @ slopes - slopes.T @ excess  # so the slopes' error enters only squared
    slopes = slopes + regress_on_first(excess)
    remaining_noise = noise[second, second] + np.abs(slopes.high.T) @ noise[first, second]
    second_unit, second_reciprocals = _orthogonalise(remains, remaining_noise)

    unit = extend(np.zeros(gram.shape))
    unit[first, first] = first_unit
    unit[first, second] = -(slopes @ second_unit)
    unit[second, second] = second_unit
    return unit, rearranged(lambda *halves: np.concatenate(halves), first_reciprocals, second_reciprocals)


def _orthogonalise_one_by_one(gram: Extended, noise: np.ndarray) -> tuple[Extended, Extended]:
    count = len(gram)
    # G above the identity. Each step takes a column out of the later ones in both, which turns the identity into U.
    work = rearranged(lambda *parts: np.vstack(parts), gram, np.eye(count))
    reciprocals = extend(np.zeros(count))
    for column in range(count):
        # What remains of the column is a combination of it and the earlier ones, and has that much of each one's noise.
        combination = np.abs(work.high[count:, column])
        if work.high[column, column] > (noise[:, column] @ combination) ** 2:
            reciprocals[column] = reciprocal = 1.0 / work[column, column]
            later = slice(column + 1, None)
            work[later, later] = work[later, later] - work[later, column, None] * (work[column, later] * reciprocal)
    return work[count:], reciprocals


def _variances(problem: Problem, factor: Numbers, *, bound: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The diagonal of V, the inverse of X'WX itself; and `Sensitivity.amplification`, or if wide a `bound` on that."""
    layout, gross = problem.layout, problem.column_gross
    roots = np.sqrt(gross)
    if len(factor) <= _WIDEST_NUMPY:
        loadings = rounded(uncentred(layout, problem.shift, factor.T)).T  # a row for each estimate
        scaled = loadings.dot(rounded(factor).T * roots)
        return np.vecdot(loadings, loadings), np.vecdot(scaled, scaled)

    # The same in less work: V is symmetric, and only the intercept's row differs from the centred one.
    first = rounded(factor[0] - factor.T @ column_shifts(layout, problem.shift) if layout.intercept else factor[0])
    factor = rounded(factor)
    variances = np.vecdot(factor, factor)
    # By Cauchy-Schwarz, no entry of V has a square above the product of its two diagonal entries.
    amplification = variances * (variances @ gross) if bound else _amplification(factor, roots)
    variances[0] = first @ first
    amplification[0] = np.sum((factor @ first * roots) ** 2)
    return variances, amplification


def _amplification(factor: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """|V s|² for each row of V = TT', from the lower triangle of sVs, a block of rows at a time."""

    def squares_in(rows: slice) -> np.ndarray:
        block = (factor[rows, rows.start :] * roots[rows, None]) @ factor[: rows.stop, rows.start :].T
        block *= roots[: rows.stop]
        block *= block
        sums = np.zeros(len(roots))
        sums[: rows.start], sums[rows] = block[:, : rows.start].sum(axis=0), block.sum(axis=1)
        return sums

    squares = np.sum(share_out(squares_in, blocks(len(roots)), multiplications=len(roots) ** 3 // 6), axis=0)
    return squares / np.where(roots > 0, roots**2, 1)

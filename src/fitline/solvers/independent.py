"""A wide problem with exactly dependent columns, solved in float64 on the others.

Factorising thousands of columns in extended precision is slow. Here float64 proposes the dependent columns, and one
extended product confirms each identity. Anything that is not confirmed is left to the direct solver.
"""

import numpy as np

from ..extended import ROUNDOFF, Extended, Numbers, extend, power_of_two, rearranged, rounded
from ..threads import serial_blas
from .cholesky import upper_factor
from .direct import alias_noise, solve
from .problem import Problem
from .solution import Solutions

_FEWEST_COLUMNS = 129
# Both are shares of a column's squares. The first is added to it, so that the factorisation goes on past a dependent
# column, and one that then has less left than the second is proposed.
_RIDGE, _LEAST_REMAINDER = 1e-12, 1e-7


def solve_without_dependent(problem: Problem, aliased: np.ndarray | None, uncertainty: Numbers) -> Solutions | None:
    """For a problem in extended precision. The arguments are those of `solve`."""
    if len(problem.column_gross) < _FEWEST_COLUMNS:
        return None
    with np.errstate(all="ignore"), serial_blas():
        left_out = _proposed(problem) if aliased is None else aliased
        if left_out is None or not left_out.any() or left_out.all():
            return None
        kept = np.flatnonzero(~left_out)
        found = solve(_in_float64(problem, kept))
        if found is None:
            return None
        factor = np.zeros(problem.gram.shape)
        factor[np.ix_(kept, kept)] = found.factor
        dependencies, remains = _dependencies(problem, factor, left_out)
        if aliased is None:
            noise = np.vecdot(alias_noise(problem, uncertainty)[:, left_out].T, np.abs(dependencies.high).T)
            if not (remains <= noise**2).all():
                return None

    def widened(values: np.ndarray | None, fill: float) -> np.ndarray:
        assert values is not None
        wide = np.full((*values.shape[:-1], len(left_out)), fill)
        wide[..., kept] = values
        return wide

    assert found.sensitivity
    return found._replace(
        centred=widened(found.centred, 0.0),
        estimates=widened(found.estimates, np.nan),
        factor=factor,
        variances=widened(found.variances, 0.0),
        dependencies=dependencies,
        sensitivity=found.sensitivity._replace(amplification=widened(found.sensitivity.amplification, 0.0)),
    )


def _proposed(problem: Problem) -> np.ndarray | None:
    norms = np.sqrt(np.where(problem.column_gross > 0, problem.column_gross, 1.0))
    scaled = rounded(problem.gram) / norms / norms[:, None]
    scaled[np.diag_indices(len(norms))] += _RIDGE
    try:
        return upper_factor(scaled).diagonal() ** 2 < _LEAST_REMAINDER
    except np.linalg.LinAlgError:
        return None


def _in_float64(problem: Problem, kept: np.ndarray) -> Problem:
    return problem._replace(
        layout=problem.layout._replace(columns=problem.layout.columns[kept]),
        gram=rounded(problem.gram)[np.ix_(kept, kept)],
        cross=rounded(problem.cross)[:, kept],
        squares=rounded(problem.squares),
        column_gross=problem.column_gross[kept],
        roundoff=max(problem.roundoff, 4 * ROUNDOFF),
    )


def _dependencies(problem: Problem, factor: np.ndarray, left_out: np.ndarray) -> tuple[Extended, np.ndarray]:
    """For each column left out, the vector v that takes from it its regression on the others; and |Xv|²."""
    vectors = factor @ -(factor.T @ rounded(problem.gram)[:, left_out])
    vectors[left_out] = np.eye(vectors.shape[1])
    # X'WXv, from a few rows at a time so that their slices stay in the cache, and with the columns of one size.
    scales = power_of_two(np.sqrt(problem.column_gross))
    products, step = np.empty(vectors.shape), max(16, vectors.shape[1])
    for start in range(0, len(scales), step):
        rows = rearranged(lambda part: part / scales, problem.gram[start : start + step])
        products[start : start + step] = rounded(rows @ (vectors * scales[:, None]))
    # What float64 left undone of the regression, as effects.
    effects = factor.T @ products
    remains = np.vecdot(vectors.T, products.T) - np.vecdot(effects.T, effects.T)
    return extend(vectors) - factor @ effects, remains

"""Ridge at one alpha, as least squares with the penalty added to the diagonal of the moments."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..block import Layout
from ..extended import extend, like
from ..moments import Moments
from ..moments.moments import MANY_SLOTS
from . import lapack
from .cholesky import upper_factor
from .direct import input_rounding
from .penalised import moments_for_covariances
from .precision import PROMISE, SummedRows, solve_accurately
from .problem import Problem, penalised_columns
from .solution import Solutions


def solve_ridge(rows: SummedRows, alpha: float, *, standardize: bool) -> tuple[Moments, Solutions]:
    """The solutions, with the rows' own residual sums, and the moments that gave them."""
    rows = replace(rows, moments=moments_for_covariances(rows))  # or a column might be taken for a constant
    moments, layout = rows.moments, rows.layout
    centred, errors = _if_well_conditioned(rows, alpha, standardize), np.zeros(len(layout.targets))
    if centred is None:
        # The penalty acts as a row for each column, so there are always degrees of freedom, and nothing is aliased.
        with_extra_rows = replace(rows, n=rows.n + len(layout.columns), goal=PROMISE)
        with_extra_rows.layout = layout._replace(storage=None)
        pose = partial(ridge_problem, alpha=alpha, standardize=standardize)
        moments, ridged = solve_accurately(with_extra_rows, pose=pose, estimates_only=True)
        centred, errors = ridged.centred, ridged.errors
    problem = Problem.of(moments, layout)
    return moments, problem.solutions(like(problem.gram, extend(centred)))._replace(errors=errors)


def ridge_problem(moments: Moments, layout: Layout, *, alpha: float, standardize: bool) -> Problem:
    """A constant column is held at 0."""
    problem = Problem.of(moments, layout)
    varying, scales = penalised_columns(moments, layout, standardize)
    constant = np.delete(np.arange(len(layout.columns)), varying)[layout.intercept :]
    gram, cross = problem.gram.copy(), problem.cross.copy()
    gram[constant] = gram[:, constant] = cross[:, constant] = 0.0
    added = np.zeros(len(gram))
    added[varying] = alpha * problem.weight * scales**2
    added[constant] = 1.0
    diagonal = np.diag_indices(len(gram))
    gram[diagonal] = gram[diagonal] + added
    return problem._replace(gram=gram, cross=cross, column_gross=problem.column_gross + added)


def _if_well_conditioned(rows: SummedRows, alpha: float, standardize: bool) -> np.ndarray | None:
    """The centred coefficients of many columns, if the penalty alone shows that float64 keeps the promise.

    The ladder of precision would invert the factor to estimate the error, which doubles the work. Here the largest
    eigenvalue of sVs (see `Sensitivity`) is bounded, since V among the slopes is below the penalty's own inverse.
    """
    moments, layout = rows.moments, rows.layout
    if moments.precise or len(layout.columns) < MANY_SLOTS:
        return None
    problem = ridge_problem(moments, layout, alpha=alpha, standardize=standardize)
    varying, scales = penalised_columns(moments, layout, standardize)
    with np.errstate(all="ignore"):
        added = alpha * problem.weight * scales**2
        eigenvalue = 1 + (problem.column_gross[varying] / added).max(initial=1)
        if layout.intercept:
            eigenvalue += np.sum(problem.gram[0, varying] ** 2 / added) / problem.weight
        roundoff = (problem.roundoff + input_rounding(problem)) * np.sqrt(eigenvalue)
        if not roundoff.max() * np.sqrt(max(rows.n, eigenvalue)) <= PROMISE:  # as it is even for a loose fit
            return None
        centred = lapack.solve_factorised(upper_factor(problem.gram), problem.cross)
        residual_variances = (problem.squares - np.vecdot(centred, problem.cross)) / rows.n
        errors = roundoff * np.sqrt(problem.gross_rss(centred) / residual_variances)  # in standard errors
    return centred if (errors <= PROMISE).all() else None

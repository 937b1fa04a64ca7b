"""Sums of squares and variance inflation by term, from the moments with the columns in other orders."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..display import listing
from ..errors import FitlineError
from ..estimate import Estimate
from ..extended import rounded
from ..limits import require_choice
from ..solvers.precision import SummedRows, solve_accurately
from ..solvers.problem import Problem
from ..solvers.solution import Solutions
from ..table import Table
from .contrasts import Contrast
from .distributions import f_p_value
from .goodness import residual_variance


def anova_table(estimate: Estimate, kind: int) -> Table:
    """Type I takes the terms in order. Type II takes each after all the others that do not contain it."""
    estimate.require_least_squares("analysis of variance")
    require_choice("kind", kind, (1, 2))
    contrasts = _sequential(estimate) if kind == 1 else _each_after_the_others(estimate)
    counts, sums = [], []
    for contrast in contrasts:
        counts.append(len(contrast))
        sums.append(contrast.sum_of_squares() if len(contrast) else np.nan)
    df, squares = np.array(counts, int), np.array(sums)
    f = squares / np.maximum(df, 1) / (residual_variance(estimate) or np.nan)
    return Table(
        {
            "term": [*(term.label for term in estimate.design.terms), "Residuals"],
            "df": np.append(df, estimate.df_resid),
            "sum_sq": np.append(squares, estimate.solution.rss),
            "f": np.append(f, np.nan),
            "p": np.append(f_p_value(f, df, estimate.df_resid), np.nan),
        }
    )


def _sequential(estimate: Estimate) -> Iterator[Contrast]:
    effects = Contrast.of_effects(estimate)
    effects_before = np.append(0, np.cumsum(~estimate.solution.aliased))  # each coefficient
    for term in estimate.design.terms:
        yield effects[effects_before[term.positions.start] : effects_before[term.positions.stop]]


def _each_after_the_others(estimate: Estimate) -> Iterator[Contrast]:
    terms, coefficients = estimate.design.terms, Contrast.of_coefficients(estimate)
    interactions = [term for term in terms if len(term.factors) > 1]
    for term in terms:
        containing = [other for other in interactions if term.factors < other.factors]
        if len(term.positions) == 1 and not containing and estimate.solution.dependencies is None:
            yield coefficients[term.positions.start : term.positions.stop]
        else:
            later = {position for each in (term, *containing) for position in each.positions}
            others = [position for position in range(len(coefficients)) if position not in later]
            yield added_after(estimate, others, term.positions)


def added_after(estimate: Estimate, before: Sequence[int], added: Sequence[int]) -> Contrast:
    """The effects of some coefficients' columns, after some others. A column that is aliased there has none."""
    if not added:
        return Contrast.of_coefficients(estimate)[:0]
    order = [*before, *added]
    solutions, last = _solve_in_order(estimate, order, len(before))
    # In the design's own order, the combinations of columns that are orthonormal and orthogonal to those before.
    assert solutions.factor is not None
    directions, solution = solutions.factor[:, last].T, estimate.solution  # (added, order)
    problem = Problem.of(estimate.moments, estimate.design.layout)
    # Each direction q has the effect q'X'Wy, and stands at q'X'WXT among the fit's own effects: (added, rank).
    loadings = rounded(directions @ problem.gram[order] @ solution.factor)[:, ~solution.aliased]
    effects = rounded(problem.cross[0, order] @ directions.T)
    return Contrast(effects, loadings, estimate.require_covariance("tests"), is_orthonormal=True)


def vif_table(estimate: Estimate) -> Table:
    estimate.require_least_squares("variance inflation factors")
    if not estimate.design.layout.intercept:
        raise FitlineError("Variance inflation is measured against the intercept, and this model has none.")
    if estimate.solution.aliased.any():
        aliased = listing(np.array(estimate.design.names)[estimate.solution.aliased])
        raise FitlineError(
            f"Variance inflation is infinite, because other terms determine {aliased}. Remove that first."
        )
    terms = [term for term in estimate.design.terms if term.positions]
    logs = np.array([log_inflation(estimate, term.positions) for term in terms])
    df = np.array([len(term.positions) for term in terms], int)
    with np.errstate(over="ignore"):
        gvif, adjusted = np.exp(logs), np.exp(logs / (2 * df))
    return Table({"term": [term.label for term in terms], "gvif": gvif, "df": df, "gvif_adjusted": adjusted})


def log_inflation(estimate: Estimate, positions: Sequence[int]) -> float:
    """The log of Fox and Monette's generalised VIF: the columns' volume alone, over what the others leave of it."""
    layout, variances = estimate.design.layout, estimate.solution.variances
    assert variances is not None
    if len(positions) == 1:
        (position,) = positions
        return float(np.log(variances[position] * estimate.moments.centred_squares()[layout.columns[position]]))

    def log_volume_after(before: Sequence[int]) -> float:
        solutions, last = _solve_in_order(estimate, [*before, *positions], len(before))
        # The factor's diagonal holds the reciprocal of the norm of what remains of each column.
        return -2 * float(np.log(rounded(solutions.factor).diagonal()[last]).sum())

    others = sorted(set(range(len(layout.columns))).difference(positions))
    return log_volume_after([0]) - log_volume_after(others)


def _solve_in_order(estimate: Estimate, order: Sequence[int], first: int) -> tuple[Solutions, np.ndarray]:
    """The fit to those coefficients' columns; and the positions, from `first` on, that are not aliased in it."""
    layout = estimate.design.layout
    rows = SummedRows(estimate.moments, layout._replace(columns=layout.columns[order]), n=estimate.tally.n)
    _, solutions = solve_accurately(rows, estimates_only=True)
    return solutions, first + np.flatnonzero(~solutions.aliased[first:])

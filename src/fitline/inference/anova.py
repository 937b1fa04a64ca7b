"""Sums of squares and variance inflation by term, from the moments with the columns in other orders."""

from collections.abc import Sequence

import numpy as np

from ..display import listing
from ..errors import FitlineError
from ..estimate import Estimate
from ..extended import rounded
from ..limits import require_choice
from ..solvers.direct import solve
from ..solvers.solution import Problem
from ..table import Table
from .distributions import f_p_value
from .statistics import effects, residual_variance


def anova_table(estimate: Estimate, kind: int) -> Table:
    """Type I takes the terms in order. Type II takes each after all the others that do not contain it."""
    require_choice("kind", kind, (1, 2))
    terms, solution, found = estimate.design.terms, estimate.solution, []
    sequential = effects(estimate)[~solution.aliased]
    places = np.cumsum(~solution.aliased) - 1
    larger = [term for term in terms if len(term.factors) > 1]
    for term in terms:
        containing = [other for other in larger if term.factors < other.factors]
        if kind == 1:
            shares = sequential[[places[i] for i in term.positions if not solution.aliased[i]]]
        elif len(term.positions) == 1 and not containing and solution.dependencies is None:
            assert solution.variances is not None
            shares = solution.estimates[term.positions] / np.sqrt(solution.variances[term.positions])
        else:
            later = {position for other in (term, *containing) for position in other.positions}
            shares = _added_last(estimate, [i for i in range(len(places)) if i not in later], term.positions)[0]
        found.append((len(shares), float(shares @ shares) if len(shares) else np.nan))
    df, squares = np.array([count for count, _ in found], int), np.array([total for _, total in found])
    f = squares / np.maximum(df, 1) / (residual_variance(estimate) or np.nan)
    return Table(
        {
            "term": [*(term.label for term in terms), "Residuals"],
            "df": np.append(df, int(estimate.df_resid)),
            "sum_sq": np.append(squares, solution.rss),
            "f": np.append(f, np.nan),
            "p": np.append(f_p_value(f, df, estimate.df_resid), np.nan),
        }
    )


def vif_table(estimate: Estimate) -> Table:
    if not estimate.design.layout.intercept:
        raise FitlineError("Variance inflation is measured against the intercept, and this model has none.")
    if estimate.solution.aliased.any():
        aliased = listing(np.array(estimate.design.names)[estimate.solution.aliased])
        raise FitlineError(
            f"Variance inflation is infinite, because other terms determine {aliased}. Remove that first."
        )
    terms = [term for term in estimate.design.terms if term.positions]
    logs, df = (
        np.array([log_inflation(estimate, term.positions) for term in terms]),
        np.array([len(t.positions) for t in terms], int),
    )
    with np.errstate(over="ignore"):
        return Table(
            {
                "term": [term.label for term in terms],
                "gvif": np.exp(logs),
                "df": df,
                "gvif_adjusted": np.exp(logs / (2 * df)),
            }
        )


def log_inflation(estimate: Estimate, positions: Sequence[int]) -> float:
    """The log of Fox and Monette's generalised VIF: the columns' volume alone, over what the others leave of it."""
    layout, variances = estimate.design.layout, estimate.solution.variances
    assert variances is not None
    if len(positions) == 1:
        return float(np.log(variances[positions[0]] * estimate.moments.centred_squares()[layout.columns[positions[0]]]))
    others = sorted(set(range(len(layout.columns))).difference(positions))
    return 2 * float(
        np.sum(np.log(_added_last(estimate, others, positions)[1] / _added_last(estimate, [0], positions)[1]))
    )


def _added_last(estimate: Estimate, before: Sequence[int], added: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The effects of some columns after others, and the reciprocal of what remains of each.

    Aliased ones have neither.
    """
    layout = estimate.design.layout
    if not added:
        return np.empty(0), np.empty(0)
    layout = layout._replace(columns=layout.columns[[*before, *added]])
    solution = solve(problem := Problem.of(estimate.moments, layout))
    solution = solution or solve(problem := Problem.of(estimate.moments.extended(), layout))
    assert solution
    last = len(before) + np.flatnonzero(~solution.aliased[len(before) :])
    return rounded(problem.gram[-1, :-1] @ solution.factor)[last], rounded(solution.factor).diagonal()[last]

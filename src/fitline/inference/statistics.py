"""Standard errors, the coefficient table and goodness of fit.

Each is derived once, from the solution and the moments.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import FitlineError, OptionError
from ..estimate import Estimate
from ..extended import rounded
from ..limits import require_between
from ..solvers.progress import coefficients_from
from ..solvers.solution import Problem, recentred, uncentred
from ..table import Table
from .distributions import f_p_value, t_critical, t_p_value

# A robust variance below this share of the classical one is rounding.
VANISHING = 1e-12


def residual_variance(estimate: Estimate) -> float:
    df = estimate.df_resid
    return estimate.solution.rss / df if df > 0 else math.nan


def reference_df(estimate: Estimate) -> float:
    return estimate.robust.df if estimate.robust else estimate.df_resid


def plain_factor(estimate: Estimate) -> Any:
    """A row for each coefficient, in the data's units, and a column for each effect."""
    solution = estimate.solution
    return uncentred(estimate.design.layout, solution.shift, solution.factor)[:, ~solution.aliased]


def effects(estimate: Estimate) -> np.ndarray:
    """The response's coordinates along the orthonormalised columns.

    Their squares are the sequential sums of squares.
    """
    gram = Problem.of(estimate.moments, estimate.design.layout).gram
    return rounded(gram[-1, :-1] @ estimate.solution.factor)


def undefined(estimate: Estimate, directions: np.ndarray) -> np.ndarray:
    """Which rows, given in effects, have no robust variance: a row of leverage 1 fixes them, or it is bound to be 0."""
    if not estimate.robust or not estimate.solution.rss:
        return np.zeros(len(directions), bool)
    least, exposure = VANISHING * np.vecdot(directions, directions), directions @ estimate.robust.blind.T
    return (np.vecdot(exposure, exposure) > least) | (np.vecdot(directions @ estimate.robust.meat, directions) < least)


def std_errors(estimate: Estimate) -> np.ndarray:
    solution, variances = estimate.solution, estimate.solution.variances
    assert variances is not None
    if estimate.robust:
        factor = rounded(plain_factor(estimate))
        variances = np.maximum(np.vecdot(factor @ estimate.robust.meat, factor), 0)
        variances[undefined(estimate, factor)] = np.nan
    errors = np.sqrt(variances) * math.sqrt(residual_variance(estimate))
    return errors if solution.dependencies is None else np.where(solution.aliased, np.nan, errors)


def covariance(estimate: Estimate) -> np.ndarray:
    factor = rounded(plain_factor(estimate)) * math.sqrt(residual_variance(estimate))
    matrix = factor @ estimate.robust.meat @ factor.T if estimate.robust else factor @ factor.T
    matrix = (matrix + matrix.T) / 2
    lost = estimate.solution.aliased | undefined(estimate, factor)
    matrix[lost] = matrix[:, lost] = np.nan
    return matrix


def t_tests(estimates: np.ndarray, errors: np.ndarray, df: Any) -> tuple[np.ndarray, np.ndarray]:
    """t and p. A perfect fit has neither: its standard errors are 0."""
    t = estimates / np.where(errors > 0, errors, np.nan)
    return t, t_p_value(t, df)


def coefficient_table(estimate: Estimate, errors: np.ndarray | None, level: float) -> Table:
    require_between("level", level, 0, 1)
    estimates = estimate.solution.estimates
    if errors is None:
        errors, t, p, margin = (np.full(len(estimates), np.nan) for _ in range(4))
    else:
        t, p = t_tests(estimates, errors, reference_df(estimate))
        margin = errors * t_critical(level, reference_df(estimate))
    names = np.array(estimate.design.names, dtype=object)
    columns = {"term": names, "estimate": estimates.copy(), "std_error": errors.copy(), "t": t, "p": p}
    return Table(columns | {"ci_low": estimates - margin, "ci_high": estimates + margin})


def total_squares(estimate: Estimate) -> float:
    """Of the response about its mean, or as in R about 0 if there is no intercept."""
    moments, layout = estimate.moments, estimate.design.layout
    mean, squares = moments.means()[layout.target], moments.centred_squares()[layout.target]
    constant = squares <= 64 * moments.roundoff * moments.gross_squares[layout.target]
    return float((0.0 if constant else squares) + (0 if layout.intercept else moments.weight * mean**2))


def r_squared(estimate: Estimate) -> float:
    total = total_squares(estimate)
    if estimate.rank <= estimate.design.layout.intercept and total:
        return 0.0
    return 1 - estimate.solution.rss / total if total else math.nan


def cost(estimate: Estimate, coefficients: Mapping[str, float] | None) -> float:
    if coefficients is None:
        return estimate.solution.rss / (2 * estimate.tally.n)
    if not estimate.has_all_moments:
        raise FitlineError(
            "The design is too wide for its moments to be kept, so the cost is known only at the estimates."
        )
    if not isinstance(coefficients, Mapping):
        raise OptionError(
            f'cost takes a mapping of terms to values, such as {{"x": 0.5}}, not a {type(coefficients).__name__}.'
        )
    problem = Problem.of(estimate.moments.extended(), estimate.design.layout)
    values = np.nan_to_num(coefficients_from(coefficients, estimate.design.names))
    return problem.rss(recentred(problem.layout, problem.shift, values)) / (2 * estimate.tally.n)


def wald(estimate: Estimate, distances: np.ndarray, directions: np.ndarray | slice) -> float:
    """F for some orthonormal combinations of the effects being `distances` from their supposed values."""
    variance = residual_variance(estimate)
    if not variance > 0 or not len(distances):
        return math.nan
    if not estimate.robust:
        return float(distances @ distances) / variance / len(distances)
    directions = np.eye(estimate.rank)[directions] if isinstance(directions, slice) else directions
    values, vectors = np.linalg.eigh(directions @ estimate.robust.meat @ directions.T)
    if values[0] <= VANISHING * max(values[-1], 1) or undefined(estimate, directions).any():
        return math.nan  # as when there are fewer clusters than restrictions
    return float(np.sum((distances @ vectors) ** 2 / values)) / variance / len(distances)


def goodness(estimate: Estimate) -> dict[str, Any]:
    """The numbers that describe the whole model, with None for those that are undefined."""
    n, df, rank, rss = estimate.tally.n, estimate.df_resid, estimate.rank, estimate.solution.rss
    intercept = int(estimate.design.layout.intercept)
    names = "adj_r_squared", "sigma", "f_statistic", "f_df", "f_p", "log_likelihood", "aic", "bic"
    found: dict[str, Any] = {"n": n, "df_resid": df, "rank": rank, "r_squared": r_squared(estimate)} | dict.fromkeys(
        names
    )
    if estimate.penalised or not estimate.has_all_moments:
        found |= {"df_resid": None, "rank": None}
    if not estimate.why_no_inference and df > 0:
        found |= {"adj_r_squared": 1 - (1 - found["r_squared"]) * (n - intercept) / df, "sigma": math.sqrt(rss / df)}
        if rank > intercept:
            slopes = effects(estimate)[~estimate.solution.aliased][intercept:]
            statistic = wald(estimate, slopes, slice(intercept, None))
            p = float(f_p_value(statistic, len(slopes), reference_df(estimate)))
            found |= {"f_statistic": statistic, "f_df": len(slopes), "f_p": p}
        if rss > 0:
            # As in R, the error variance counts as a parameter.
            likelihood = (estimate.tally.log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2
            aic, bic = (price * (rank + 1) - 2 * likelihood for price in (2, math.log(n)))
            found |= {"log_likelihood": likelihood, "aic": aic, "bic": bic}
    return {name: value if value is None or math.isfinite(value) else None for name, value in found.items()}

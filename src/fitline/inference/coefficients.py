"""Tables of estimates with their t tests and intervals: of the coefficients, or of anything made from them."""

import math

import numpy as np

from ..advice import option
from ..estimate import Estimate
from ..limits import require_between
from ..table import Table
from .contrasts import Contrast
from .distributions import t_critical, t_p_value


def std_errors(estimate: Estimate) -> np.ndarray | None:
    """NaN for a term that has none, and None if the estimator gives none at all."""
    covariance, solution = estimate.covariance, estimate.solution
    if covariance is None:
        return None
    if covariance.sandwich:
        errors = Contrast.of_coefficients(estimate).std_errors()
    else:  # the solver has already summed the squares of the loadings
        assert solution.variances is not None
        errors = np.sqrt(solution.variances) * math.sqrt(covariance.scale)
    return errors if solution.dependencies is None else np.where(solution.aliased, np.nan, errors)


def t_tests(estimates: np.ndarray, errors: np.ndarray, df: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """t and p. A perfect fit has neither: its standard errors are 0."""
    t = estimates / np.where(errors > 0, errors, np.nan)
    return t, t_p_value(t, df)


def estimate_columns(
    estimate: Estimate, values: np.ndarray, errors: np.ndarray | None, level: float
) -> dict[str, np.ndarray]:
    """The six that every table of estimates has."""
    require_between(option("level"), level, 0, 1)
    covariance = estimate.covariance
    if errors is None or covariance is None:
        errors, t, p, margin = np.full((4, len(values)), np.nan)
    else:
        t, p = t_tests(values, errors, covariance.df)
        margin = errors * t_critical(level, covariance.df)
    return {
        "estimate": values.copy(),
        "std_error": np.array(errors),
        "t": t,
        "p": p,
        "ci_low": values - margin,
        "ci_high": values + margin,
    }


def coefficient_table(estimate: Estimate, errors: np.ndarray | None, level: float) -> Table:
    """`errors` is what `std_errors` gave."""
    columns = estimate_columns(estimate, estimate.solution.estimates, errors, level)
    return Table({"term": np.array(estimate.design.names, dtype=object)} | columns, notes=estimate.warnings)

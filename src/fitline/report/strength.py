"""Which coefficients matter most, so that a list that must stop somewhere starts with them."""

import numpy as np

from ..estimate import Estimate
from ..inference.coefficients import std_errors


def spreads(estimate: Estimate) -> np.ndarray:
    """The sample standard deviation of each coefficient's column; or 1, if the design is too wide for its moments."""
    layout, moments = estimate.design.layout, estimate.moments
    if not estimate.has_column_moments:
        return np.ones(len(layout.columns))
    n = estimate.tally.n
    return np.sqrt(moments.centred_squares()[layout.columns] / moments.weight * n / max(n - 1, 1))


def strengths(estimate: Estimate) -> np.ndarray:
    """|t|; or without standard errors, the change in the response for one standard deviation of the column.

    It is 0 for a coefficient that lacks what the others have.
    """
    errors, sizes = std_errors(estimate), np.abs(estimate.solution.estimates)
    if errors is None or not (errors > 0).any():
        return np.nan_to_num(sizes * spreads(estimate))
    return np.nan_to_num(sizes / np.where(errors > 0, errors, np.inf))


def strongest_first(estimate: Estimate, positions: np.ndarray) -> np.ndarray:
    return positions[np.argsort(-strengths(estimate)[positions], kind="stable")]

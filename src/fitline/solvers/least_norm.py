"""Where columns are dependent, the shortest slopes among all that give the least-squares fit.

That is scikit-learn's answer. Each solver gives a row for each target: the intercept, or 0, and then the slopes.
"""

import numpy as np

from ..block import Layout
from ..extended import rounded
from .solution import Solution, uncentred


def least_norm(estimates: np.ndarray, layout: Layout, solution: Solution) -> np.ndarray:
    """From `estimates` with NaN for the aliased terms. `solution` is that of any one of the targets."""
    if solution.dependencies is not None:
        # Moving along these directions changes no fitted value, so take out the slopes' projection on them.
        directions = rounded(uncentred(layout, solution.shift, solution.dependencies.T))  # (aliased terms, p)
        estimates, slopes = np.nan_to_num(estimates), slice(int(layout.intercept), None)
        steps = np.linalg.lstsq(directions[:, slopes].T, estimates[:, slopes].T, rcond=0)[0]
        estimates = estimates - steps.T @ directions
    return estimates if layout.intercept else np.column_stack([np.zeros(len(estimates)), estimates])


def least_norm_by_svd(
    matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, *, intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For more columns than rows, where the matrix is smaller than its moments. It also gives the singular values."""
    columns = matrix.shape[1]
    rows, means = _centred_rows(matrix, targets, weights, intercept=intercept)
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    slopes, _, _, singular_values = np.linalg.lstsq(rows[:, :columns], rows[:, columns:], rcond=1e-12)
    return np.column_stack([means[columns:] - means[:columns] @ slopes, slopes.T]), singular_values


def _centred_rows(
    matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, *, intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """[X y] less its weighted means, and those means. Without an intercept they are taken as 0."""
    rows = np.column_stack([matrix, targets]).astype(float)
    means = np.zeros(rows.shape[1])
    if intercept:
        means = np.average(rows, axis=0, weights=weights)
        rows -= means
        rows -= np.average(rows, axis=0, weights=weights)  # what rounding left of the means would pass for a row
    return rows, means

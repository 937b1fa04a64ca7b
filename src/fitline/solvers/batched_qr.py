"""Small fits from their rows by Householder's QR, for those whose normal equations lose too many digits.

Among many small groups a few are ill-conditioned, or fit almost perfectly, by chance. QR loses half as many digits.
"""

from typing import Any

import numpy as np

from ..extended import ROUNDOFF
from .batched import HUGE, TINY, Fits, values_roundoff

# Past this variance inflation, a fit of its own should look for a near identity.
_MOST_INFLATION = 1e7


def solve_from_rows(
    rows: np.ndarray, shifts: np.ndarray, counts: np.ndarray, left_out: np.ndarray, column_rounding: np.ndarray
) -> Fits:
    """The arguments are as in `solve_many`, but for two.

    Args:
        rows: (fits, any number, height). Each row of `[1 X y]`, less its shift, times the root of its weight.
        left_out: (fits, height - 1). Marks the columns that are not terms: without an intercept, the ones too.
    """
    fits, length, height = rows.shape
    gross = np.einsum("fri,fri->fi", rows, rows)
    is_kept = np.column_stack([~left_out, np.ones(fits, bool)])
    # A column that is left out becomes 1 in a spare row, which nothing else has a part in.
    spare = np.eye(height) * ~is_kept[:, None, :]
    upper: Any = np.linalg.qr(np.concatenate([rows * is_kept[:, None, :], spare], axis=1), mode="r")
    with np.errstate(all="ignore"):
        pivots = np.diagonal(upper, axis1=1, axis2=2)[:, :-1] ** 2
        is_sound = ((pivots * _MOST_INFLATION > gross[:, :-1]) | left_out).all(axis=1) & (gross < HUGE).all(axis=1)
        is_sound &= (pivots > TINY).all(axis=1) & (shifts**2 < HUGE).all(axis=1)
        is_constant, is_in_range = ~rows.any(axis=1), (shifts == 0) | (shifts**2 > TINY)
        is_sound &= ((gross > TINY) | (is_constant & is_in_range)).all(axis=1)
        factor = np.linalg.inv(np.where(is_sound[:, None, None], upper[:, :-1, :-1], np.eye(height - 1)))
        factor *= ~left_out[:, :, None]
        centred, loadings = np.vecdot(factor, upper[:, None, :-1, -1]), factor.copy()
        loadings[:, 0] -= np.einsum("fi,fij->fj", shifts[:, :-1], factor)  # the intercept at the predictors' origin
        estimates = centred.copy()
        estimates[:, 0] += shifts[:, -1] - np.vecdot(shifts[:, :-1], centred)
        rank, variances = (~left_out).sum(axis=1), np.vecdot(loadings, loadings)
        df = counts - rank
        total_squares = np.where(left_out[:, 0], gross[:, -1], np.vecdot(upper[:, 1:, -1], upper[:, 1:, -1]))
        rss = np.where(df > 0, upper[:, -1, -1] ** 2, 0.0)

        # The result is exact for columns that are off by `roundoff` of their norms. The names are as in `batched`.
        of_values = values_roundoff(shifts * is_kept, gross, column_rounding)
        roundoff = (ROUNDOFF * (4 + np.sqrt(length)) + of_values)[:, None]
        amplification = np.vecdot((loadings @ factor.transpose(0, 2, 1)) ** 2, gross[:, None, :-1])
        gross_rss = np.vecdot(centred**2, gross[:, :-1]) + gross[:, -1]
        misses = roundoff * (np.sqrt(variances * gross_rss[:, None]) + np.sqrt(amplification * rss[:, None]))
        misses[:, 0] += ROUNDOFF * (np.abs(shifts[:, -1]) + np.vecdot(np.abs(shifts[:, :-1]), np.abs(centred)))
        of_estimates = misses / np.maximum(np.abs(estimates), np.sqrt(variances * (rss / np.maximum(df, 1))[:, None]))
        of_std_errors = roundoff * (np.sqrt(amplification / variances) + np.sqrt(gross_rss / rss)[:, None])
        is_sound &= (np.vecdot(factor, factor) * gross[:, :-1] < _MOST_INFLATION).all(axis=1)

    def worst(errors: np.ndarray) -> np.ndarray:
        return np.where(is_sound, np.where(left_out, 0.0, errors).max(axis=1), np.inf)

    return Fits(
        estimates=np.where(left_out, np.nan, estimates),
        variances=np.where(left_out, np.nan, variances),
        rank=rank,
        rss=rss,
        total_squares=total_squares,
        estimate_error=worst(of_estimates),
        overall_error=worst(np.where((df > 0)[:, None], np.maximum(of_estimates, of_std_errors), of_estimates)),
        swept=np.empty((0, height - 1, height)),
    )

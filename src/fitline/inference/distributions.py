"""Tail areas and quantiles. SciPy is imported only when one is asked for."""

from typing import Any

import numpy as np

from ..threads import ordered_map

_SHARED = 10_000  # this many p-values are worth sharing among threads


def t_p_value(t: Any, df: Any) -> Any:
    """Two-sided."""
    from scipy.special import stdtr

    if np.size(t) < _SHARED:
        return 2 * stdtr(df, -np.abs(t))
    parts = zip(np.array_split(np.broadcast_to(df, t.shape), 4), np.array_split(-np.abs(t), 4))
    return 2 * np.concatenate(list(ordered_map(lambda part: stdtr(*part), parts)))


def t_critical(level: float, df: float) -> float:
    from scipy.special import stdtrit

    return float(-stdtrit(df, (1 - level) / 2))


def f_p_value(statistic: Any, df: Any, df_resid: float) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df, df_resid, statistic)


def chi_squared_p_value(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))


def normal_quantile(share: Any) -> Any:
    from scipy.special import ndtri

    return ndtri(share)

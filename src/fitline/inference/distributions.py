"""Tail areas and quantiles. SciPy is imported only when one is asked for."""

from typing import Any

import numpy as np


def t_p_value(t: Any, df: Any) -> Any:
    """Two-sided."""
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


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

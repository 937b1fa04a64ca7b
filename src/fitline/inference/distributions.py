"""Tail areas and quantiles. SciPy is imported only when one is asked for."""

from functools import cache
from typing import Any

import numpy as np

from ..jit import Loop
from ..threads import ordered_map

# This many p-values are worth a compiled loop, and sharing among threads.
_MANY = 20_000
_MOST_DF = 1000  # beyond this the continued fraction starts to lose digits
_DEPTH, _RUN = 36, 256  # the fraction's pairs of terms; and how many fractions are taken side by side


def t_p_value(t: Any, df: Any) -> Any:
    """Two-sided."""
    from scipy.special import stdtr

    if np.size(t) < _MANY:
        return 2 * stdtr(df, -np.abs(t))
    all_t, all_df = np.ravel(t), np.broadcast_to(np.asarray(df, float), t.shape).ravel()
    runs = [slice(start, start + _MANY // 2) for start in range(0, t.size, _MANY // 2)]
    return np.concatenate(list(ordered_map(lambda run: _t_p_values(all_t[run], all_df[run]), runs))).reshape(t.shape)


def _t_p_values(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """As the incomplete beta function I_x(df/2, 1/2) at x = df / (df + t²), in a fraction of SciPy's time."""
    from scipy.special import stdtr

    with np.errstate(all="ignore"):
        is_plain = (df >= 1) & (df <= _MOST_DF) & (df == np.floor(df)) & (np.abs(t) < 1e100)
        odds, half = t * t / df, df / 2
        # Near t = 0 it is the complement, I_(1−x)(1/2, df/2), whose fraction converges quickly.
        is_central = (np.abs(t) < 2.3) & (odds < 1)
        a, b = np.where(is_central, 0.5, half), np.where(is_central, half, 0.5)
        fractions = np.ones(len(t))
        _continued_fractions(np.inf, a, b, np.where(is_central, odds, 1.0) / (1 + odds), fractions)
        betas = _betas().take(np.where(is_plain, df, 0).astype(int))
        areas = np.exp(-half * np.log1p(odds)) * np.sqrt(odds / (1 + odds)) / (a * betas * fractions)
    p, others = np.where(is_central, 1 - areas, areas), np.flatnonzero(~is_plain)
    p[others] = 2 * stdtr(df[others], -np.abs(t[others]))
    return p


@cache
def _betas() -> np.ndarray:
    """B(df/2, 1/2) for each whole df."""
    betas = [np.inf, np.pi, 2.0]
    for df in range(1, _MOST_DF - 1):
        betas.append(betas[df] * df / (df + 1))
    return np.array(betas)


@Loop
def _continued_fractions(all_a: np.ndarray, all_b: np.ndarray, all_x: np.ndarray, fractions: np.ndarray) -> None:
    """For the incomplete beta function: 1 + d₁/(1 + d₂/(1 + …)), from the inside out. `fractions` comes as ones."""
    for start in range(0, len(fractions), _RUN):
        a, b, x, values = all_a[start:], all_b[start:], all_x[start:], fractions[start : start + _RUN]
        for m in range(_DEPTH - 1, -1, -1):
            for at in range(len(values)):
                base = a[at] + 2 * m
                below = (base + 1) * (base + 2) * values[at]
                above = below + (m + 1) * (b[at] - m - 1) * x[at]  # over `below`, it is 1 + d(2m+2) / what follows
                values[at] = 1 - (a[at] + m) * (a[at] + b[at] + m) * x[at] * below / (base * (base + 1) * above)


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

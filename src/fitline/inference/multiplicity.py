"""P-values and intervals for a family of comparisons, which allow for there being several."""

import math
from typing import NamedTuple

import numpy as np

from .distributions import t_critical, t_p_value

ADJUSTMENTS = ("tukey", "holm", "none")
_NORMAL_STEP = 0.125
_NEGLIGIBLE = 55.0  # a density this far below its peak, in logarithms, adds nothing


class Adjusted(NamedTuple):
    p: np.ndarray
    critical: float  # the multiple of a standard error that makes an interval


def adjusted(t: np.ndarray, *, means: int, df: float, level: float, adjust: str) -> Adjusted:
    """For the t of each pair of some `means`. One that is NaN is not counted. Holm's intervals are Bonferroni's."""
    tested = np.flatnonzero(~np.isnan(t))
    p = t_p_value(t, df)
    if adjust == "none" or len(tested) < 2:
        return Adjusted(p, t_critical(level, df))
    if adjust == "tukey":
        p[tested] = [studentized_range_tail(math.sqrt(2) * abs(each), means, df) for each in t[tested]]
        return Adjusted(p, tukey_critical(level, means, df))
    ascending = tested[np.argsort(p[tested], kind="stable")]
    p[ascending] = np.minimum(np.maximum.accumulate(p[ascending] * np.arange(len(tested), 0, -1)), 1)
    return Adjusted(p, t_critical(1 - (1 - level) / len(tested), df))


def studentized_range_tail(q: float, means: int, df: float) -> float:
    """The chance that the range of so many standard normals exceeds q s, where df s² is chi-squared.

    SciPy's takes about 10 ms a value, and loses the far tail. This is the trapezoid rule in log s, which is exact to
    rounding for an integrand so smooth. The grid is centred where the integrand peaks for two means.
    """
    step, half_width = min(0.05, 0.6 / math.sqrt(2 * df)), math.sqrt(_NEGLIGIBLE / df)
    below, above = half_width + _NEGLIGIBLE / df, min(half_width, 4.0)
    offsets = step * np.arange(-math.ceil(below / step), math.ceil(above / step) + 1)

    def density(logs: np.ndarray) -> np.ndarray:
        """Of log s, but for a constant."""
        return np.exp(df * (logs - np.expm1(2 * logs) / 2))

    logs = offsets - math.log1p(q * q / (2 * df)) / 2
    return min(float(density(logs) @ _range_tail(q * np.exp(logs), means) / density(offsets).sum()), 1.0)


def tukey_critical(level: float, means: int, df: float) -> float:
    """The t that so many means exceed with a chance of 1 − level. It lies between one pair's and Bonferroni's."""

    def excess(t: float) -> float:
        return math.log(studentized_range_tail(math.sqrt(2) * t, means, df) / (1 - level))

    earlier, latest = t_critical(level, df), t_critical(1 - (1 - level) / math.comb(means, 2), df)
    low, high, earlier_excess = earlier, latest, excess(earlier)
    for _ in range(100):  # the secant method, with bisection where it would leave the bounds
        latest_excess = excess(latest)
        if abs(latest_excess) < 1e-12 or latest_excess == earlier_excess:
            break
        low, high = (latest, high) if latest_excess > 0 else (low, latest)
        following = latest - latest_excess * (latest - earlier) / (latest_excess - earlier_excess)
        earlier, earlier_excess = latest, latest_excess
        latest = following if low < following < high else math.sqrt(low * high)
    return latest


def _range_tail(widths: np.ndarray, means: int) -> np.ndarray:
    """The chance that the range exceeds each width: the largest is some z, and not all the others are that near it."""
    from scipy.special import ndtr

    largest = widths[:, None] / 2 + np.arange(-8.5, 8.5, _NORMAL_STEP)
    below = ndtr(largest)
    with np.errstate(divide="ignore"):
        not_all_near = -np.expm1((means - 1) * np.log1p(-np.minimum(ndtr(largest - widths[:, None]) / below, 1)))
    density = means * np.exp(-(largest**2) / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
    return (density * not_all_near).sum(axis=1) * _NORMAL_STEP

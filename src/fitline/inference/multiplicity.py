"""P-values and intervals for a family of comparisons, which allow for there being several."""

import math

import numpy as np

from .distributions import t_critical, t_p_value

ADJUSTMENTS = ("tukey", "holm", "none")
_NORMAL_STEP = 0.125
_NEGLIGIBLE = 55.0  # a density this far below its peak, in logarithms, adds nothing
_RUN = 256  # integrals that are taken side by side


def adjusted(
    t: np.ndarray, *, means: np.ndarray, df: float, level: float, adjust: str
) -> tuple[np.ndarray, np.ndarray]:
    """The p-values, and for each family the multiple of a standard error that makes an interval.

    `t` has a row for each family: the t of each pair of its `means`. One that is NaN is not counted. Holm's intervals
    are Bonferroni's.
    """
    is_tested = ~np.isnan(t)
    p, critical = np.full(t.shape, np.nan), np.full(len(t), t_critical(level, df))
    if adjust == "tukey":
        for count in np.unique(means[means > 1]).tolist():
            chosen = is_tested & (means == count)[:, None]
            p[chosen] = studentized_range_tail(math.sqrt(2) * np.abs(t[chosen]), count, df)
            critical[means == count] = tukey_critical(level, count, df)
        return p, critical
    tests, unadjusted = is_tested.sum(axis=1), t_p_value(t, df)
    ascending = np.argsort(unadjusted, axis=1, kind="stable")  # with any NaN last
    products = np.take_along_axis(unadjusted, ascending, axis=1) * (tests[:, None] - np.arange(t.shape[1]))
    np.put_along_axis(p, ascending, np.minimum(np.maximum.accumulate(products, axis=1), 1), axis=1)
    for count in np.unique(tests[tests > 0]).tolist():
        critical[tests == count] = t_critical(1 - (1 - level) / count, df)
    return p, critical


def studentized_range_tail(q: np.ndarray, means: int, df: float) -> np.ndarray:
    """For each q, the chance that the range of so many standard normals exceeds q s, where df s² is chi-squared.

    SciPy's takes about 10 ms a value, and loses the far tail. This is the trapezoid rule in log s, which is exact to
    rounding for an integrand so smooth, wherever its points begin. So every q takes its values of log(q s) from one
    grid, on which the range's own tail is found just once. It takes those about the integrand's peak for two means.
    """
    step, half_width = min(0.05, 0.6 / math.sqrt(2 * df)), math.sqrt(_NEGLIGIBLE / df)
    below, above = half_width + _NEGLIGIBLE / df, min(half_width, 4.0)
    offsets = np.arange(-math.ceil(below / step), math.ceil(above / step) + 1)

    def density(logs: np.ndarray) -> np.ndarray:
        """Of log s, but for a constant."""
        return np.exp(df * (logs - np.expm1(2 * logs) / 2))

    q = np.clip(q, 1e-17, 1e150)
    peaks = np.rint((np.log(q) - np.log1p(q * q / (2 * df)) / 2) / step).astype(int)
    grid = np.unique(np.add.outer(np.unique(peaks), offsets))
    tails = np.concatenate([_range_tail(np.exp(step * grid[run]), means) for run in _runs(len(grid))])
    places, logs = grid.searchsorted(peaks)[:, None], (step * peaks - np.log(q))[:, None]
    sums = [np.vecdot(density(logs[run] + step * offsets), tails[places[run] + offsets]) for run in _runs(len(q))]
    return np.minimum(np.concatenate(sums) / density(step * offsets).sum(), 1)


def _runs(length: int) -> list[slice]:
    return [slice(start, start + _RUN) for start in range(0, length, _RUN)]


def tukey_critical(level: float, means: int, df: float) -> float:
    """The t that so many means exceed with a chance of 1 − level. It lies between one pair's and Bonferroni's."""

    def excess(t: float) -> float:
        return math.log(studentized_range_tail(np.array([math.sqrt(2) * t]), means, df)[0] / (1 - level))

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

    if means * (2 * ndtr(widths.max() / 2) - 1) ** (means - 1) < 1e-17:  # at least the chance that it does not
        return np.ones(len(widths))
    largest = widths[:, None] / 2 + np.arange(-8.5, 8.5, _NORMAL_STEP)
    below = ndtr(largest)
    with np.errstate(divide="ignore"):
        not_all_near = -np.expm1((means - 1) * np.log1p(-np.minimum(ndtr(largest - widths[:, None]) / below, 1)))
    density = means * np.exp(-(largest**2) / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
    return (density * not_all_near).sum(axis=1) * _NORMAL_STEP

"""Are the residuals bell-shaped? The Jarque-Bera test judges their skew and their tails."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from ..display import number
from ..estimate import Estimate
from ..inference.distributions import chi_squared_p_value
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "normality"
_LEAST_SKEW = 0.5
_LEAST_KURTOSIS = 1.0


class PowerSums(NamedTuple):
    """The sums of the scaled residuals' powers, from the 0th to the 4th."""

    n: float
    first: float
    second: float
    third: float
    fourth: float

    @classmethod
    def of(cls, scaled: np.ndarray, counts: np.ndarray) -> PowerSums:
        squares = scaled * scaled
        return cls(
            n=counts.sum(),
            first=float(counts @ scaled),
            second=float(counts @ squares),
            third=float(counts @ (squares * scaled)),
            fourth=float(counts @ (squares * squares)),
        )

    def merge(self, other: PowerSums) -> PowerSums:
        return PowerSums(*map(operator.add, self, other))


def finding(estimate: Estimate, sums: PowerSums) -> Finding:
    if sums.n < 8:
        return skipped(NAME, "there are too few rows", jarque_bera=None)
    mean, second, third, fourth = (total / sums.n for total in sums[1:])  # the moments about 0
    variance = second - mean**2
    if variance < 1e-12:
        return skipped(NAME, "the residuals are all equal", jarque_bera=None)
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    statistic = sums.n * (skew**2 / 6 + kurtosis**2 / 24)
    p = chi_squared_p_value(statistic, 2)

    if abs(skew) > _LEAST_SKEW:
        shape = f"are skewed to the {'right' if skew > 0 else 'left'}"
    else:
        shape = f"have {'heavy' if kurtosis > 0 else 'light'} tails"
    first_remedy = log_advice(estimate) if skew > 0 else ""
    return judged(
        NAME,
        # The chi-squared limit comes slowly, and in small samples it rejects several times too often.
        warns=p < SIGNIFICANT / 10 and (abs(skew) > _LEAST_SKEW or abs(kurtosis) > _LEAST_KURTOSIS),
        bad=(
            f"The residuals {shape}. That affects prediction intervals most, "
            "and the coefficients' tests only if rows are few."
        ),
        good="The residuals are near enough to bell-shaped.",
        evidence=(
            f"Skew is {skew:.2f} and excess kurtosis {kurtosis:.2f}; "
            f"both are 0 for a normal curve (Jarque-Bera {number(statistic, 3)}, {p_text(p)})."
        ),
        advice=f"{first_remedy}a look at the largest residuals, or a predictor that explains them.",
        jarque_bera={"statistic": statistic, "p": p, "skew": skew, "excess_kurtosis": kurtosis},
    )

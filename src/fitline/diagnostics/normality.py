"""Are the residuals bell-shaped? The Jarque-Bera test judges their skew and their tails."""

import numpy as np

from ..display import number
from ..estimate import Estimate
from ..inference.distributions import chi_squared_p_value
from .finding import SIGNIFICANT, Finding, judged, log_advice, p_text, skipped

NAME = "normality"
_LEAST_SKEW = 0.5
_LEAST_KURTOSIS = 1.0


def power_sums(scaled: np.ndarray, counts: np.ndarray) -> np.ndarray:
    squares = scaled * scaled
    return np.array(
        [counts.sum(), counts @ scaled, counts @ squares, counts @ (squares * scaled), counts @ (squares * squares)]
    )


def finding(estimate: Estimate, sums: np.ndarray) -> Finding:
    n, (mean, second, third, fourth) = sums[0], sums[1:] / sums[0]
    if n < 8 or (variance := second - mean**2) < 1e-12:
        return skipped(NAME, "there are too few rows" if n < 8 else "the residuals are all equal", jarque_bera=None)
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    statistic = n * (skew**2 / 6 + kurtosis**2 / 24)
    p = chi_squared_p_value(statistic, 2)
    shape = (
        f"are skewed to the {'right' if skew > 0 else 'left'}"
        if abs(skew) > _LEAST_SKEW
        else f"have {'heavy' if kurtosis > 0 else 'light'} tails"
    )
    return judged(
        NAME,
        # The chi-squared limit comes slowly, and in small samples it rejects several times too often.
        p < SIGNIFICANT / 10 and (abs(skew) > _LEAST_SKEW or abs(kurtosis) > _LEAST_KURTOSIS),
        (
            f"The residuals {shape}. That affects prediction intervals most, "
            "and the coefficients' tests only if rows are few."
        ),
        "The residuals are near enough to bell-shaped.",
        (
            f"Skew is {skew:.2f} and excess kurtosis {kurtosis:.2f}; "
            f"both are 0 for a normal curve (Jarque-Bera {number(statistic, 3)}, {p_text(p)})."
        ),
        (
            f"{log_advice(estimate) if skew > 0 else ''}a look at the largest residuals, "
            "or a predictor that explains them."
        ),
        jarque_bera={"statistic": statistic, "p": p, "skew": skew, "excess_kurtosis": kurtosis},
    )

"""Does each residual resemble the one before it? The Durbin-Watson statistic is 2 if not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..estimate import Estimate
from .finding import SIGNIFICANT, Finding, judged, p_text, skipped

NAME = "serial_correlation"
_LEAST_CORRELATION = 0.2


class Steps(NamedTuple):
    """The squared steps between neighbouring residuals in a run of rows, with its two ends so that runs can merge."""

    squares: float
    ends: tuple[float, ...]

    @classmethod
    def of(cls, scaled: np.ndarray) -> Steps:
        steps = np.diff(scaled)
        return cls(float(steps @ steps), (scaled[0], scaled[-1]) if len(scaled) else ())

    def merge(self, other: Steps) -> Steps:
        if not (self.ends and other.ends):
            return self if self.ends else other
        return Steps(self.squares + other.squares + (other.ends[0] - self.ends[1]) ** 2, (self.ends[0], other.ends[1]))


def finding(estimate: Estimate, steps: Steps, squares: float) -> Finding:
    if estimate.has_frequencies:
        return skipped(NAME, "frequencies give the observations no order", durbin_watson=None)
    statistic = float(steps.squares / squares)
    if estimate.df_resid < 8:
        return skipped(NAME, "there are too few rows", durbin_watson=statistic)
    correlation = 1 - statistic / 2
    p = math.erfc(abs(correlation) * math.sqrt(estimate.df_resid / 2))
    return judged(
        NAME,
        p < SIGNIFICANT and abs(correlation) > _LEAST_CORRELATION,
        "Neighbouring rows have related residuals, so they are not independent and classical errors mislead.",
        "Any dependence between neighbouring rows is too slight, or too uncertain, to act on.",
        f"Their correlation is about {correlation:.2f} (Durbin-Watson {statistic:.2f}, roughly {p_text(p)}).",
        "--newey-west LAGS if the rows are in time order, --cluster if they come in groups, or a trend or season term.",
        durbin_watson=statistic,
    )

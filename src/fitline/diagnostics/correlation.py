"""Does each residual resemble the one before it? The Durbin-Watson statistic is 2 if not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..advice import spelt
from ..estimate import Estimate
from .finding import SIGNIFICANT, Finding, judged, p_text, skipped

NAME = "serial_correlation"
_LEAST_CORRELATION = 0.2
# By the model's kind of errors.
_HARMS = {
    "classical": " and classical errors mislead",
    "heteroskedastic": ", and the model's errors do not allow for that",
    "clustered": ". The model's errors allow for that within a cluster",
    "serial": ". The model's errors allow for that, as far as their lags reach",
}


class Differences(NamedTuple):
    """Σ (eᵢ − eᵢ₋₁)² over a run of rows, with its first and last residuals so that runs can merge."""

    squares: float = 0.0
    first: float | None = None  # None if there are no rows
    last: float | None = None

    @classmethod
    def of(cls, scaled: np.ndarray) -> Differences:
        if not len(scaled):
            return cls()
        steps = np.diff(scaled)
        return cls(squares=float(steps @ steps), first=scaled[0], last=scaled[-1])

    def merge(self, other: Differences) -> Differences:
        if self.last is None:
            return other
        if other.first is None:
            return self
        squares = self.squares + other.squares + (other.first - self.last) ** 2
        return Differences(squares, first=self.first, last=other.last)


def finding(estimate: Estimate, differences: Differences, squares: float) -> Finding:
    """`squares` is the sum of the scaled residuals' own."""
    if estimate.selection.has_frequencies:
        return skipped(NAME, "frequencies give the observations no order", durbin_watson=None)
    if estimate.effects:
        return skipped(NAME, "taking out the effects makes a level's residuals related in any case", durbin_watson=None)
    statistic = float(differences.squares / squares)
    if estimate.df_resid < 8:
        return skipped(NAME, "there are too few rows", durbin_watson=statistic)
    correlation = 1 - statistic / 2
    p = math.erfc(abs(correlation) * math.sqrt(estimate.df_resid / 2))  # it is about normal, with variance 1/df
    return judged(
        NAME,
        warns=p < SIGNIFICANT and abs(correlation) > _LEAST_CORRELATION,
        bad=f"Neighbouring rows have related residuals, so they are not independent{_HARMS[_errors(estimate)]}.",
        good="Any dependence between neighbouring rows is too slight, or too uncertain, to act on.",
        evidence=f"Their correlation is about {correlation:.2f} (Durbin-Watson {statistic:.2f}, roughly {p_text(p)}).",
        advice=_advice(estimate),
        durbin_watson=statistic,
    )


def _errors(estimate: Estimate) -> str:
    return estimate.sandwich.kind if estimate.sandwich else "classical"


def _advice(estimate: Estimate) -> str:
    terms = "a trend or season term."
    if _errors(estimate) in ("clustered", "serial"):
        return terms
    serial = spelt(python="se=NeweyWest(lags)", command="--newey-west LAGS")
    clustered = spelt(python="se=Cluster(column)", command="--cluster")
    return f"{serial} if the rows are in time order, {clustered} if they come in groups, or {terms}"

"""Does each residual resemble the one before it? The Durbin-Watson statistic is 2 if not."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..advice import spelt
from ..estimate import Estimate
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..sources.clock import NOWHERE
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


def finding(
    estimate: Estimate,
    observations: Observations,
    scaled_residuals: Callable[[Chunk], np.ndarray],
    differences: Differences,
    squares: float,
) -> Finding:
    """`differences` are in row order, and `squares` is the sum of the scaled residuals' own.

    With a unit or a time, the neighbours are a unit's consecutive periods, which takes another pass.
    """
    if estimate.selection.has_frequencies:
        return skipped(NAME, "frequencies give the observations no order", durbin_watson=None)
    if estimate.effects:
        return skipped(NAME, "taking out the effects makes a level's residuals related in any case", durbin_watson=None)
    timeline, neighbours = estimate.selection.timeline, "rows"
    statistic, df = float(differences.squares / squares), estimate.df_resid
    if timeline.columns:
        if not observations.selection.timeline.has_clock:
            reason = f"the rows do not each have a period of their own along {timeline.description}"
            return skipped(NAME, reason, durbin_watson=None)
        steps, neighbours = _steps_in_time(observations, scaled_residuals), "periods"
        if not len(steps):
            return skipped(NAME, f"no two rows are consecutive along {timeline.description}", durbin_watson=None)
        unbroken = estimate.tally.rows - 1  # the steps that one series with no gaps would have
        statistic, df = float(np.mean(steps**2) * unbroken / squares), df - (unbroken - len(steps))
    if df < 8:
        return skipped(NAME, "there are too few rows", durbin_watson=statistic)
    correlation = 1 - statistic / 2
    p = math.erfc(abs(correlation) * math.sqrt(df / 2))  # it is about normal, with variance 1/df
    harm = _HARMS[_errors(estimate)]
    return judged(
        NAME,
        warns=p < SIGNIFICANT and abs(correlation) > _LEAST_CORRELATION,
        bad=f"Neighbouring {neighbours} have related residuals, so they are not independent{harm}.",
        good=f"Any dependence between neighbouring {neighbours} is too slight, or too uncertain, to act on.",
        evidence=f"Their correlation is about {correlation:.2f} (Durbin-Watson {statistic:.2f}, roughly {p_text(p)}).",
        advice=_advice(estimate),
        durbin_watson=statistic,
    )


def _steps_in_time(observations: Observations, scaled_residuals: Callable[[Chunk], np.ndarray]) -> np.ndarray:
    """eₜ − eₜ₋₁, wherever a unit has both periods."""
    by_chunk = observations.reduce(
        lambda chunk: [(chunk.ticks(), scaled_residuals(chunk))], operator.add, precise=True, most_rows=2**14
    )
    ticks, scaled = map(np.concatenate, zip(*by_chunk))
    order = np.argsort(ticks)[np.count_nonzero(ticks == NOWHERE) :]
    return np.diff(scaled[order])[np.diff(ticks[order]) == 1]


def _errors(estimate: Estimate) -> str:
    return estimate.sandwich.kind if estimate.sandwich else "classical"


def _advice(estimate: Estimate) -> str:
    terms = "a trend or season term."
    if _errors(estimate) in ("clustered", "serial"):
        return terms
    serial = spelt(python="se=NeweyWest(lags)", command="--newey-west LAGS")
    clustered = spelt(python="se=Cluster(column)", command="--cluster")
    in_order = "" if estimate.selection.timeline.columns else " if the rows are in time order"
    return f"{serial}{in_order}, {clustered} if they come in groups, or {terms}"

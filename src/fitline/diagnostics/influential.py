"""Does any one row sway the fit, or lie far from it?"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..display import counted
from ..estimate import Estimate
from ..inference.distributions import t_critical
from ..sources import Source
from .finding import SIGNIFICANT, Finding, judged, skipped

NAME = "influential_rows"
_LISTED = 5


class Suspects(NamedTuple):
    total: int
    worst: list[tuple[float, int, float]]  # Cook's distance (infinite for leverage 1), row, studentized residual
    largest_distance: float

    @classmethod
    def of(cls, estimate: Estimate, measures: dict[str, np.ndarray]) -> Suspects:
        distances, sizes, df = measures["cooks_distance"], np.abs(measures["studentized_residual"]), estimate.df_resid
        # Further out than chance would put any of this many rows, and either by far or enough to move the estimates.
        outlying = (sizes > t_critical(1 - SIGNIFICANT / estimate.tally.n, df - 1)) & (
            (sizes > 6) | (distances * estimate.rank > 0.25)
        )
        # With few rows to spare, even clean data often has a Cook's distance above 1.
        fixed = measures["leverage"] == 1
        rows = np.flatnonzero(outlying | (distances > max(1, 40 / df)) | fixed)
        keys = np.where(fixed[rows], np.inf, distances[rows])
        top = np.argsort(-keys)[:_LISTED]
        worst = zip(
            keys[top].tolist(),
            measures["row"][rows[top]].tolist(),
            measures["studentized_residual"][rows[top]].tolist(),
        )
        return cls(len(rows), list(worst), float(np.fmax.reduce(distances, initial=0)))

    def merge(self, other: Suspects) -> Suspects:
        worst = sorted(self.worst + other.worst, key=lambda row: (-row[0], row[1]))[:_LISTED]
        return Suspects(self.total + other.total, worst, max(self.largest_distance, other.largest_distance))


def finding(estimate: Estimate, suspects: Suspects, source: Source) -> Finding:
    if estimate.df_resid < 3:
        return skipped(NAME, "there are too few rows", influential_rows=[])
    places = source.short_places([row for _, row, _ in suspects.worst])
    sentences, rows = [], []
    for place, (distance, row, residual) in zip(places, suspects.worst):
        detail = f"Cook's distance {distance:.2g}, residual {residual:.1f} sigmas"
        sentences.append(f"At {place}: {'leverage 1, so the fit is tied to it' if distance == np.inf else detail}.")
        rows.append({"row": row, "place": place, "cooks_distance": distance, "studentized_residual": residual})
    if suspects.total > len(rows):
        sentences.append(f"And {suspects.total - len(rows):,} more.")
    return judged(
        NAME,
        suspects.total > 0,
        f"{counted(suspects.total, 'row')} can sway the fit or lie{'s' * (suspects.total == 1)} far from it.",
        "No single row sways the fit.",
        "\n".join(sentences) or f"The largest Cook's distance is {suspects.largest_distance:.2g}.",
        "checking those rows for mistakes, and fitting without them to see what changes.",
        influential_rows=rows,
    )

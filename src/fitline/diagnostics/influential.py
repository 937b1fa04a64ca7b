"""Does any one row sway the fit, or lie far from it? Does a group of them?"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..advice import spelt
from ..display import counted, number
from ..estimate import Estimate
from ..inference.distributions import t_critical
from ..inference.influence import Influence
from ..sources import Source
from .finding import SIGNIFICANT, Finding, judged, skipped
from .masking import Comparison

NAME = "influential_rows"
_LISTED = 5


class Suspect(NamedTuple):
    row: int
    cooks_distance: float  # infinite for leverage 1
    studentized_residual: float
    standardized_residual: float  # the one that is shown, as on the report's charts


class Suspects(NamedTuple):
    total: int
    worst: list[Suspect]
    largest_distance: float  # among all the rows

    @classmethod
    def of(cls, estimate: Estimate, influence: Influence) -> Suspects:
        distances, sizes, df = influence.cooks_distance, np.abs(influence.studentized_residual), estimate.df_resid
        # Further out than chance would put any of this many rows, and either by far or enough to move the estimates.
        beyond_chance = sizes > t_critical(1 - SIGNIFICANT / estimate.tally.n, df - 1)
        outlying = beyond_chance & ((sizes > 6) | (distances * estimate.rank > 0.25))
        # With few rows to spare, even clean data often has a Cook's distance above 1.
        swaying = distances > max(1, 40 / df)
        fixed = influence.leverage == 1
        found = np.flatnonzero(outlying | swaying | fixed)
        severity = np.where(fixed[found], np.inf, distances[found])
        worst = [
            Suspect(
                row=int(influence.row[found[i]]),
                cooks_distance=float(severity[i]),
                studentized_residual=float(influence.studentized_residual[found[i]]),
                standardized_residual=float(influence.standardized_residual[found[i]]),
            )
            for i in np.argsort(-severity, kind="stable")[:_LISTED]
        ]
        return cls(total=len(found), worst=worst, largest_distance=float(np.fmax.reduce(distances, initial=0)))

    def merge(self, other: Suspects) -> Suspects:
        return Suspects(
            total=self.total + other.total,
            worst=sorted(self.worst + other.worst, key=lambda each: (-each.cooks_distance, each.row))[:_LISTED],
            largest_distance=max(self.largest_distance, other.largest_distance),
        )


def finding(estimate: Estimate, suspects: Suspects, comparison: Comparison, source: Source) -> Finding:
    if estimate.df_resid < 3:
        return skipped(NAME, "there are too few rows", influential_rows=[], mm_comparison=None)
    sentences, listed = [], []
    for suspect, place in zip(suspects.worst, source.short_places([each.row for each in suspects.worst])):
        if suspect.cooks_distance == np.inf:
            detail = "leverage 1, so the fit is tied to it"
        else:
            distance = number(suspect.cooks_distance, 2)
            detail = f"Cook's distance {distance}, standardised residual {suspect.standardized_residual:.1f}"
        sentences.append(f"At {place}: {detail}.")
        listed.append({"row": suspect.row, "place": place} | suspect._asdict())
    if suspects.total > len(listed):
        sentences.append(f"And {suspects.total - len(listed):,} more.")
    lie = "lies" if suspects.total == 1 else "lie"
    verdict = f"{counted(suspects.total, 'row')} can sway the fit or {lie} far from it."
    advice = "checking those rows for mistakes, and fitting without them to see what changes."
    if comparison.verdict:
        verdict, sentences = comparison.verdict, [comparison.evidence, *sentences]
        remedy = spelt(python="loss=MM()", command="--loss mm")
        advice = f"checking those rows for mistakes or for a kind of their own, and {remedy} for the fit to the rest."
    else:
        sentences = sentences or [f"The largest Cook's distance is {suspects.largest_distance:.2g}."]
        sentences.append(comparison.evidence)
    return judged(
        NAME,
        warns=suspects.total > 0 or bool(comparison.verdict),
        bad=verdict,
        good="No single row sways the fit.",
        evidence="\n".join(sentences),
        advice=advice,
        influential_rows=listed,
        mm_comparison=comparison.numbers,
    )

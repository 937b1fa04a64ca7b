"""Sandwich standard errors, from one more pass. docs/inference.md states each small-sample convention."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..display import listing
from ..errors import DataError, OptionError
from ..estimate import Estimate, Sandwich
from ..extended import rounded
from ..fitting.observations import Chunk, Observations
from ..moments import Moments, moments_of
from .clusters import cluster_meat
from .influence import LEVERAGE_ONE, leverages
from .projection import Projection
from .serial import newey_west_meat
from .statistics import plain_factor, residual_variance, undefined

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3")
_FEW_CLUSTERS = 30


@dataclass(frozen=True, init=False)
class Cluster:
    """Errors that may be correlated within each cluster. Give one column or two: names, or arrays for `fit_arrays`."""

    columns: tuple[Any, ...]

    def __init__(self, *columns: Any) -> None:
        if len(columns) not in (1, 2):
            raise OptionError(f'Cluster takes one column or two, as in Cluster("firm", "year"), not {len(columns)}.')
        object.__setattr__(self, "columns", columns)


@dataclass(frozen=True)
class NeweyWest:
    """Errors that may be correlated up to `lags` rows apart. The rows must be in time order."""

    lags: int

    def __post_init__(self) -> None:
        limits.require_whole("lags", self.lags, 0, limits.LAGS)


def checked_errors(se: Any) -> str | Cluster | NeweyWest:
    if isinstance(se, Cluster | NeweyWest):
        return se
    if not isinstance(se, str) or se.lower() not in KINDS:
        raise OptionError(f"se must be one of {', '.join(KINDS)}, Cluster(...) or NeweyWest(...), not {se!r}.")
    return se.lower()


def with_robust_errors(estimate: Estimate, observations: Observations, se: str | Cluster | NeweyWest) -> Estimate:
    if reason := estimate.why_no_inference:
        raise OptionError(f"There can be no robust errors: {reason}.")
    projection, df, notes = Projection(estimate), estimate.df_resid, []
    blind = np.empty((0, estimate.rank))
    # The residuals are divided by sigma, so that the meat is near the identity in any units.
    scale = 1 / math.sqrt(variance) if (variance := residual_variance(estimate)) > 0 else 0.0
    if isinstance(se, Cluster):
        meat, counts = cluster_meat(projection, observations, se.columns, scale)
        df, label = (
            min(counts) - 1,
            f"clustered by {listing(f'{name} ({count:,} clusters)' for name, count in zip(se.columns, counts))}",
        )
        if df < _FEW_CLUSTERS - 1:
            notes.append(
                f"With only {df + 1} clusters, clustered errors tend to be too small. About {_FEW_CLUSTERS} are needed."
            )
        meat, note = _repaired(estimate, meat) if len(counts) > 1 else (meat, None)
        notes += [note] if note else []
    elif isinstance(se, NeweyWest):
        if estimate.has_frequencies:
            raise OptionError("Newey-West errors need each observation's place in time, which frequencies do not give.")
        if se.lags >= estimate.tally.rows:
            raise DataError(f"There are {estimate.tally.rows:,} rows, too few for {se.lags:,} lags. Use fewer lags.")
        meat, label = newey_west_meat(projection, observations, se.lags, scale), f"Newey-West, {se.lags} lags"
    else:
        meat, blind, rows = _heteroskedastic(projection, observations, se, scale)
        label = f"{se.upper()}, robust to unequal variance"
        if rows and df > 0:
            places = listing(observations.source.short_places(rows[:6]) + [""] * (len(rows) - 6))
            notes.append(
                f"Leverage 1 at {places}: the fit passes through such a row, "
                f"so a term that it determines has no {se.upper()} error."
            )
    estimate = estimate._replace(robust=Sandwich(label, (meat + meat.T) / 2, df, blind))
    if not len(blind) and len(lost := np.flatnonzero(undefined(estimate, rounded(plain_factor(estimate))))):
        notes.append(
            f"There is no robust error for {listing(estimate.design.names[i] for i in lost)}: it would be 0 whatever "
            "the data, as when a cluster or a row has a term to itself."
        )
    return estimate._replace(notes=(*estimate.notes, *notes))


class _Scores(NamedTuple):
    moments: Moments
    blind: list[np.ndarray]
    rows: list[int]

    def merge(self, other: _Scores) -> _Scores:
        return _Scores(self.moments.merge(other.moments), self.blind + other.blind, self.rows + other.rows)


def _heteroskedastic(
    projection: Projection, observations: Observations, kind: str, scale: float
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The meat is the moments of the rows, weighted by their squared residuals."""
    estimate, power = projection.estimate, {"hc2": 1, "hc3": 2}.get(kind, 0)
    frequencies = estimate.has_frequencies

    def scores(chunk: Chunk) -> _Scores:
        view = projection.view(chunk.block.kept(), distances=power > 0)
        weights, blind, rows = np.square(view.residuals * scale), [], []
        if view.block.weights is not None:
            weights *= view.block.weights if frequencies else view.block.weights**2
        if power:
            remaining = 1 - leverages(view, frequencies)
            if len(fixed := np.flatnonzero(remaining < LEVERAGE_ONE)):
                remaining[fixed] = np.inf
                blind, rows = list(projection.in_effects(view.block.take(fixed))), chunk.used()[1][fixed].tolist()
            weights /= remaining if power == 1 else remaining * remaining
        return _Scores(moments_of(replace(view.block, weights=weights)), blind, rows)

    found = observations.reduce(scores, _Scores.merge, projection.precise, projection.most_rows)
    if found.rows and observations.source.renumbers:
        return _heteroskedastic(projection, observations.numbered(), kind, scale)
    slots = np.flatnonzero(projection.factor.any(axis=1))
    meat = projection.factor[slots].T @ found.moments.about(projection.shift).gram(slots) @ projection.factor[slots]
    if kind == "hc1":
        meat *= estimate.tally.n / max(estimate.df_resid, 1)
    blind = np.array([row / np.linalg.norm(row) for row in found.blind]).reshape(len(found.rows), estimate.rank)
    return meat, blind, found.rows


def _repaired(estimate: Estimate, meat: np.ndarray) -> tuple[np.ndarray, str | None]:
    """A two-way meat is a difference, and can give a negative variance (Cameron, Gelbach and Miller, 2011)."""
    factor = rounded(plain_factor(estimate))
    if (np.vecdot(factor @ meat, factor) >= 0).all():
        return meat, None
    values, vectors = np.linalg.eigh(meat)
    note = "Two-way clustering gave a negative variance, so the covariance's negative eigenvalues were set to 0."
    return vectors * np.maximum(values, 0) @ vectors.T, note

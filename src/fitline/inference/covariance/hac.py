"""Newey-West errors, whose meat also has the products of scores that are a few periods apart."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ... import limits
from ...advice import spelt
from ...display import counted
from ...errors import DataError, OptionError
from ...estimate import Sandwich
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ...sources.clock import count_series, is_increasing
from ..projection import Projection
from .fixed_rows import FixedRows
from .lagged_products import LaggedProducts, Scores, half_meat
from .sandwich import RobustErrors


@dataclass(frozen=True)
class NeweyWest(RobustErrors):
    """Errors that may be correlated with those of nearby periods. Give it to `fit` as `se`.

    They follow the fit's `time`, within its `unit`. With neither, the rows used count as consecutive periods.

    Args:
        lags: how many periods apart two correlated errors may be. Left out, it is the whole part of 4 (T/100)^(2/9),
            where T is the number of rows used for each unit, on average.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", se=fitline.NeweyWest(3))
        >>> model.std_errors.round(1).tolist()
        [8026.7, 5.9]
    """

    lags: int | None = None
    follows_time = True

    def __post_init__(self) -> None:
        if self.lags is not None:
            limits.require_whole(spelt(python="lags", command="--newey-west"), self.lags, 0, limits.LAGS)

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate = projection.estimate
        timeline, rows = estimate.selection.timeline, estimate.tally.rows
        if estimate.selection.has_frequencies:
            raise OptionError("Newey-West errors need each observation's place in time, which frequencies do not give.")
        if self.lags is not None and self.lags >= rows:
            raise DataError(f"There are {rows:,} rows, too few for {self.lags:,} lags. Use fewer lags.")
        observations, notes = observations.numbered(), []
        if timeline.has_clock:
            scores, ticks, fixed = _scores_in_time_order(projection, observations, scale)
            lags = self._lag_count(periods=rows / count_series(ticks))
            half = half_meat(scores, lags, ticks)
            label = f"Newey-West, {lags} lags of {timeline.description}"
            if lags and not (np.diff(ticks) <= lags).any():
                notes.append(
                    f"No two rows used are within {counted(lags, 'period')} along {timeline.description}, so the "
                    "errors allow for no correlation. A whole-number time steps by 1."
                )
        else:
            lags = self._lag_count(periods=rows)
            products, fixed = projection.reduce(
                observations,
                partial(_summaries, projection, scale, lags),
                lambda first, second: (first[0].merge(second[0]), first[1].merge(second[1])),
            )
            half, label = products.half_meat, f"Newey-West, {lags} lags"
        sandwich = Sandwich(
            kind="serial",
            label=label,
            meat=projection.factor.T @ (half + half.T) @ projection.factor,
            df=estimate.df_resid,
            undefined=fixed.undefined(estimate),
        )
        return sandwich, notes + fixed.notes(estimate, observations.source, "Newey-West")

    def _lag_count(self, periods: float) -> int:
        """By default, the rule of Newey and West (1994)."""
        return int(4 * (periods / 100) ** (2 / 9)) if self.lags is None else self.lags


def _summaries(projection: Projection, scale: float, lags: int, chunk: Chunk) -> tuple[LaggedProducts, FixedRows]:
    scores, fixed = _scores(projection, scale, chunk)
    return LaggedProducts.of(scores, lags), fixed


def _scores(projection: Projection, scale: float, chunk: Chunk) -> tuple[Scores, FixedRows]:
    """Those of the rows used."""
    rows = projection.project(chunk.block.kept(), variances=False)
    block, factors = rows.block, rows.scores(scale)
    dense = block.stacked(less=projection.shift)
    dense *= factors
    sparse = (block.sparse.matrix() * factors[:, None]).tocsr() if block.sparse else None
    return Scores(dense, sparse), FixedRows.of(projection, chunk, rows, scale)


def _scores_in_time_order(
    projection: Projection, observations: Observations, scale: float
) -> tuple[Scores, np.ndarray, FixedRows]:
    """All the scores, by unit and time, and their ticks. They are held, since a row's neighbours may be anywhere."""

    def of_chunk(chunk: Chunk) -> list[tuple[np.ndarray, Scores, FixedRows]]:
        return [(chunk.ticks(), *_scores(projection, scale, chunk))]

    by_chunk = projection.reduce(observations, of_chunk, operator.add)
    ticks = np.concatenate([its_ticks for its_ticks, _, _ in by_chunk])
    scores = Scores.joined([its_scores for _, its_scores, _ in by_chunk])
    fixed = reduce(FixedRows.merge, [its_fixed for _, _, its_fixed in by_chunk])
    by_chunk.clear()
    if is_increasing(ticks):
        return scores, ticks, fixed
    order = np.argsort(ticks)
    return scores.take(order), ticks[order], fixed

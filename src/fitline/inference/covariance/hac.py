"""Newey-West errors, whose meat also has the products of scores that are a few periods apart."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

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
from .sandwich import RobustErrors

_RUN_ROWS = 2**14


class LaggedProducts(NamedTuple):
    """A run of rows' part in the meat. It keeps its first and last few scores, for the pairs that span two runs."""

    half_meat: np.ndarray  # its transpose is the other half
    first: np.ndarray  # (up to `lags`, slots)
    last: np.ndarray
    lags: int

    @classmethod
    def of(cls, scores: Any, lags: int) -> LaggedProducts:
        """`scores` is a dense or sparse matrix of shape (rows, slots)."""
        half_meat = scores.T @ scores / 2
        for lag in range(1, min(lags + 1, scores.shape[0])):
            half_meat = half_meat + scores[:-lag].T @ scores[lag:] * _bartlett(lag, lags)
        return cls(_dense(half_meat), first=_dense(scores[:lags]), last=_dense(_last_rows(scores, lags)), lags=lags)

    def merge(self, other: LaggedProducts) -> LaggedProducts:
        gaps = np.add.outer(np.arange(len(self.last), 0, -1), np.arange(len(other.first)))
        across = self.last.T @ _bartlett(gaps, self.lags) @ other.first
        return LaggedProducts(
            half_meat=self.half_meat + other.half_meat + across,
            first=np.vstack([self.first, other.first])[: self.lags],
            last=_last_rows(np.vstack([self.last, other.last]), self.lags),
            lags=self.lags,
        )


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
            half = _half_meat(scores, ticks, lags)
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


def _scores(projection: Projection, scale: float, chunk: Chunk) -> tuple[Any, FixedRows]:
    """Those of the rows used, as a dense or sparse matrix of shape (rows, slots)."""
    rows = projection.project(chunk.block.kept(), variances=False)
    columns, fixed = rows.block.stacked().T - projection.shift, FixedRows.of(projection, chunk, rows, scale)
    if not rows.block.sparse:
        return columns * rows.scores(scale)[:, None], fixed
    from scipy.sparse import csr_array, hstack

    return (hstack([csr_array(columns), rows.block.sparse.matrix()]) * rows.scores(scale)[:, None]).tocsr(), fixed


def _scores_in_time_order(
    projection: Projection, observations: Observations, scale: float
) -> tuple[Any, np.ndarray, FixedRows]:
    """All the scores, by unit and time, and their ticks. They are held, since a row's neighbours may be anywhere."""

    def of_chunk(chunk: Chunk) -> list[tuple[np.ndarray, Any, FixedRows]]:
        return [(chunk.ticks(), *_scores(projection, scale, chunk))]

    by_chunk = projection.reduce(observations, of_chunk, operator.add)
    ticks = np.concatenate([its_ticks for its_ticks, _, _ in by_chunk])
    scores = _stacked([its_scores for _, its_scores, _ in by_chunk])
    fixed = reduce(FixedRows.merge, [its_fixed for _, _, its_fixed in by_chunk])
    by_chunk.clear()
    if is_increasing(ticks):
        return scores, ticks, fixed
    order = np.argsort(ticks)
    return scores[order], ticks[order], fixed


def _half_meat(scores: Any, ticks: np.ndarray, lags: int) -> np.ndarray:
    """Rows in time order that are within `lags` periods of each other are also within that many rows."""
    half = _dense(scores.T @ scores) / 2
    for start in range(0, len(ticks), _RUN_ROWS):
        for apart in range(1, lags + 1):
            stop = max(min(start + _RUN_ROWS, len(ticks) - apart), start)
            earlier, later = slice(start, stop), slice(start + apart, stop + apart)
            weights = _bartlett(ticks[later] - ticks[earlier], lags)
            if not weights.any():
                break
            half += _dense((scores[earlier] * weights[:, None]).T @ scores[later])
    return half


def _stacked(matrices: list[Any]) -> Any:
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    from scipy.sparse import vstack

    return vstack(matrices, format="csr")


def _bartlett(gaps: int | np.ndarray, lags: int) -> np.ndarray:
    return np.maximum(1 - gaps / (lags + 1), 0)


def _last_rows(matrix: Any, count: int) -> Any:
    return matrix[max(matrix.shape[0] - count, 0) :]


def _dense(matrix: Any) -> np.ndarray:
    """A copy, so that it does not keep all the run's scores alive."""
    return matrix.copy() if isinstance(matrix, np.ndarray) else matrix.toarray()

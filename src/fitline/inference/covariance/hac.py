"""Newey-West errors, whose meat also has the products of scores that are a few rows apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import limits
from ...advice import spelt
from ...errors import DataError, OptionError
from ...estimate import Sandwich
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ..projection import ProjectedRows, Projection
from .fixed_rows import FixedRows
from .sandwich import RobustErrors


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
    """Errors that may be correlated with those of nearby rows, which must be in time order. Give it to `fit` as `se`.

    Args:
        lags: how many rows apart two correlated errors may be.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", se=fitline.NeweyWest(3))
        >>> model.std_errors.round(1).tolist()
        [8026.7, 5.9]
    """

    lags: int

    def __post_init__(self) -> None:
        limits.require_whole(spelt(python="lags", command="--newey-west"), self.lags, 0, limits.LAGS)

    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        estimate = projection.estimate
        if estimate.selection.has_frequencies:
            raise OptionError("Newey-West errors need each observation's place in time, which frequencies do not give.")
        if self.lags >= estimate.tally.rows:
            raise DataError(f"There are {estimate.tally.rows:,} rows, too few for {self.lags:,} lags. Use fewer lags.")
        observations = observations.numbered()
        products, fixed = projection.reduce(
            observations,
            partial(self._summaries, projection, scale),
            lambda first, second: (first[0].merge(second[0]), first[1].merge(second[1])),
        )
        half = products.half_meat
        sandwich = Sandwich(
            kind="serial",
            label=f"Newey-West, {self.lags} lags",
            meat=projection.factor.T @ (half + half.T) @ projection.factor,
            df=estimate.df_resid,
            undefined=fixed.undefined(estimate),
        )
        return sandwich, fixed.notes(estimate, observations.source, "Newey-West")

    def _summaries(self, projection: Projection, scale: float, chunk: Chunk) -> tuple[LaggedProducts, FixedRows]:
        rows = projection.project(chunk.block.kept(), variances=False)
        return self._products(projection, scale, rows), FixedRows.of(projection, chunk, rows, scale)

    def _products(self, projection: Projection, scale: float, rows: ProjectedRows) -> LaggedProducts:
        columns, scores = rows.block.stacked().T - projection.shift, rows.scores(scale)[:, None]
        if not rows.block.sparse:
            return LaggedProducts.of(columns * scores, self.lags)
        from scipy.sparse import csr_array, hstack

        return LaggedProducts.of((hstack([csr_array(columns), rows.block.sparse.matrix()]) * scores).tocsr(), self.lags)


def _bartlett(gaps: int | np.ndarray, lags: int) -> np.ndarray:
    return np.maximum(1 - gaps / (lags + 1), 0)


def _last_rows(matrix: Any, count: int) -> Any:
    return matrix[max(matrix.shape[0] - count, 0) :]


def _dense(matrix: Any) -> np.ndarray:
    """A copy, so that it does not keep all the run's scores alive."""
    return matrix.copy() if isinstance(matrix, np.ndarray) else matrix.toarray()

"""The meat of Newey-West errors. A run of rows keeps its first and last few scores, so that runs can be merged."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..fitting.observations import Chunk, Observations
from .projection import Projection


class _Run(NamedTuple):
    products: np.ndarray  # half of the meat: its transpose is the other half
    first: np.ndarray
    last: np.ndarray
    lags: int

    def merge(self, other: _Run) -> _Run:
        gaps = np.add.outer(np.arange(len(self.last), 0, -1), np.arange(len(other.first)))
        across = self.last.T @ _bartlett(gaps, self.lags) @ other.first
        first, last = np.vstack([self.first, other.first]), np.vstack([self.last, other.last])
        return _Run(self.products + other.products + across, first[: self.lags], _last(last, self.lags), self.lags)


def newey_west_meat(projection: Projection, observations: Observations, lags: int, scale: float) -> np.ndarray:
    def run(chunk: Chunk) -> _Run:
        view = projection.view(chunk.block.kept(), distances=False)
        scores: Any = view.block.stacked().T - projection.shift
        if view.block.sparse:
            from scipy.sparse import csr_array, hstack

            scores = hstack([csr_array(scores), view.block.sparse.matrix()])
        scores = scores * view.scores(scale)[:, None]
        scores = scores.tocsr() if view.block.sparse else scores
        products = scores.T @ scores / 2
        for lag in range(1, min(lags + 1, view.block.size)):
            products = products + scores[:-lag].T @ scores[lag:] * _bartlett(lag, lags)
        parts = products, scores[:lags], _last(scores, lags)
        return _Run(*(part.toarray() if view.block.sparse else part.copy() for part in parts), lags)  # type: ignore[call-arg]

    half = observations.reduce(run, _Run.merge, projection.precise, projection.most_rows).products
    return projection.factor.T @ (half + half.T) @ projection.factor


def _bartlett(gaps: Any, lags: int) -> Any:
    return np.maximum(1 - gaps / (lags + 1), 0)


def _last(rows: Any, count: int) -> Any:
    return rows[max(rows.shape[0] - count, 0) :]

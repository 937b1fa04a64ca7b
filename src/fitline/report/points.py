"""A bounded number of the rows, for pictures: a random sample with the extremes, or counts in a grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..errors import DataError
from ..inference.influence import measure_influence
from ..inference.projection import Projection
from ..rows.folds import scramble
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..sources import Batch
from ..table import joined

# By name: `row`, `observed`, `fitted`, `residual` and `weight`; `x` or `level` if there is a sole predictor or
# category; and perhaps the influence, and the report's `place` and `flagged`.
Points: TypeAlias = dict[str, np.ndarray]

SAMPLED = 3000
EXTREMES = 60
# How many of the smallest and of the largest values of each column are kept beside the sample.
_ENDS = {
    "standardized_residual": (EXTREMES, EXTREMES),
    "leverage": (0, EXTREMES),
    "cooks_distance": (0, EXTREMES),
    **dict.fromkeys(["residual", "x", "fitted", "observed"], (5, 5)),
}


@dataclass(frozen=True)
class RandomSample:
    """The rows with the lowest `lot`, a number that follows from a row's position, and the most extreme ones."""

    points: Points

    @classmethod
    def of(cls, points: Points) -> RandomSample:
        return cls(_thinned(points | {"lot": scramble(points["row"], 0).astype(float)}))

    def merge(self, other: RandomSample) -> RandomSample:
        return RandomSample(_thinned(dict(joined([self.points, other.points]))))


def sample_points(
    projection: Projection,
    observations: Observations,
    *,
    with_influence: bool = False,
    describe: Callable[[Batch], Points] | None = None,
    including: Sequence[int] = (),
) -> Points:
    """Every row if there are few. `sampled` is False for a row that is there only for being extreme.

    `describe` gives more columns, for a batch of the rows chosen. `including` are rows that must be among them.
    """

    def sample(chunk: Chunk) -> RandomSample:
        points = _points(projection, chunk, with_influence)
        if including:
            points["is_wanted"] = np.isin(points["row"], including, kind="sort")
        points = RandomSample.of(points).points
        if describe:
            points |= describe(chunk.batch.take(points["row"] - chunk.batch.start))
        return RandomSample(points)

    observations = observations.numbered()
    if with_influence:
        points = projection.reduce(observations, sample, RandomSample.merge).points
    else:
        points = observations.reduce(sample, RandomSample.merge, precise=projection.linear.precise_residuals).points
    if not len(points["row"]):
        raise DataError(f"There are no complete rows to draw in {observations.source.label}.")
    points["sampled"] = points.pop("lot").argsort().argsort() < SAMPLED
    return points


def grid_counts(
    projection: Projection, observations: Observations, across: str, x_edges: np.ndarray, y_edges: np.ndarray
) -> np.ndarray:
    """How many rows fall in each cell of an even grid of the column `across` by the observed response."""
    shape = len(x_edges) - 1, len(y_edges) - 1

    def count(chunk: Chunk) -> np.ndarray:
        points = _points(projection, chunk, with_influence=False)
        cells = _bins(points[across], x_edges) * shape[1] + _bins(points["observed"], y_edges)
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    return observations.reduce(count, np.add, precise=projection.linear.precise_residuals)


def _points(projection: Projection, chunk: Chunk, with_influence: bool) -> Points:
    block, positions = chunk.used()
    if with_influence:
        points = measure_influence(projection, chunk)[1]._asdict()
    else:
        points = {"row": positions, "residual": projection.linear.residuals(block)}
    points["observed"] = block.observed
    points["fitted"] = points["observed"] - points["residual"]
    points["weight"] = block.row_weights()
    if category := projection.estimate.design.sole_category:
        points["level"] = category.codes(chunk.batch, chunk.keep)[positions - chunk.batch.start]
    if predictor := projection.estimate.design.sole_predictor:
        points["x"] = predictor.values(chunk.batch)[positions - chunk.batch.start].astype(float)
    return points


def _bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    count = len(edges) - 1
    return np.clip(((values - edges[0]) * (count / (edges[-1] - edges[0]))).astype(np.int64), 0, count - 1)


def _thinned(points: Points) -> Points:
    if len(points["row"]) <= SAMPLED:
        return points
    chosen = [_smallest(points["lot"], SAMPLED)]
    if "is_wanted" in points:
        chosen.append(np.flatnonzero(points["is_wanted"]))
    for name, (low, high) in _ENDS.items():
        if name in points:
            chosen.append(_smallest(-points[name], high))
            if low:
                chosen.append(_smallest(points[name], low))
    rows = np.unique(np.concatenate(chosen))
    return {name: values[rows] for name, values in points.items()}


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the smallest values. A bound from the first few spares partitioning them all."""
    bound = np.partition(values[: 8 * count + 4096], count - 1)[count - 1]
    candidates = np.arange(len(values)) if np.isnan(bound) else np.flatnonzero(values <= bound)
    return candidates[np.argpartition(values[candidates], count - 1)[:count]]

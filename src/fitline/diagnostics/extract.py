"""A bounded extract of the rows for pictures: a random sample with the extremes, or counts in a grid."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from ..errors import DataError
from ..extended import rounded
from ..fitting.folds import scramble
from ..fitting.observations import Chunk, Observations
from ..inference.influence import row_measures
from ..inference.projection import Projection

Columns: TypeAlias = dict[str, np.ndarray]

SAMPLED = 3000
EXTREMES = 60


def points(projection: Projection, chunk: Chunk, measured: bool = False) -> Columns:
    """The used rows' observed and fitted values, their sole predictor `x` if any, and if `measured` their influence."""
    block, rows = chunk.used()
    found = row_measures(projection, chunk)[1] if measured else {"row": rows, "residual": projection.residuals(block)}
    found["observed"] = rounded(block.response).astype(float)
    found["fitted"] = found["observed"] - found["residual"]
    if predictor := projection.estimate.design.sole_predictor:
        found["x"] = predictor.values(chunk.batch)[rows - chunk.batch.start].astype(float)
    return found


def extract(projection: Projection, observations: Observations, measured: bool = False) -> Columns:
    """Every row if there are few. `sampled` is False for a row that is there only for being extreme."""
    precise, most_rows = (
        (projection.precise, projection.most_rows) if measured else (projection.precise_residuals, None)
    )

    def part(chunk: Chunk) -> Columns:
        found = points(projection, chunk, measured)
        return _thinned(found | {"lot": scramble(found["row"], 0).astype(float)})

    def merge(first: Columns, second: Columns) -> Columns:
        return _thinned({name: np.concatenate([first[name], second[name]]) for name in first})

    found = observations.numbered().reduce(part, merge, precise, most_rows)
    if not len(found["row"]):
        raise DataError(f"There are no complete rows to draw in {observations.source.label}.")
    found["sampled"] = found.pop("lot").argsort().argsort() < SAMPLED
    return found


def grid_counts(projection: Projection, observations: Observations, across: str, edges: list[np.ndarray]) -> np.ndarray:
    """How many rows fall in each cell of a grid of `across` by the observed response."""

    def count(chunk: Chunk) -> np.ndarray:
        found, cells = points(projection, chunk), 0
        for values, bounds in zip((found[across], found["observed"]), edges):
            scaled = (values - bounds[0]) * ((len(bounds) - 1) / (bounds[-1] - bounds[0]))
            cells = cells * (len(bounds) - 1) + np.clip(scaled.astype(np.int64), 0, len(bounds) - 2)
        return np.bincount(cells, minlength=(len(edges[0]) - 1) * (len(edges[1]) - 1)).reshape(len(edges[0]) - 1, -1)

    return observations.reduce(count, np.add, projection.precise_residuals)


def _thinned(columns: Columns) -> Columns:
    if len(columns["row"]) <= SAMPLED:
        return columns
    chosen = [_least(columns["lot"], SAMPLED)]
    for name in ("standardized_residual", "residual", "x", "fitted", "observed", "leverage", "cooks_distance"):
        if name in columns:
            count = EXTREMES if name in ("standardized_residual", "leverage", "cooks_distance") else 5
            chosen += [_least(-columns[name], count)] + [_least(columns[name], count)] * (
                name not in ("leverage", "cooks_distance")
            )
    rows = np.unique(np.concatenate(chosen))
    return {name: values[rows] for name, values in columns.items()}


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the smallest values. A bound from the first few spares partitioning them all."""
    bound = np.partition(values[: 8 * count + 4096], count - 1)[count - 1]
    candidates = np.flatnonzero(values <= bound) if bound == bound else np.arange(len(values))
    return candidates[np.argpartition(values[candidates], count - 1)[:count]]

"""How much each row matters to the fit."""

import math

import numpy as np

from ..extended import rounded
from ..fitting.observations import Chunk, Observations
from ..table import Table
from .projection import ProjectedRows, Projection
from .statistics import residual_variance

# A leverage within this of 1 is 1: the residual there is rounding, and dividing by the difference would magnify it.
LEVERAGE_ONE = 1e-9


def leverages(view: ProjectedRows, frequencies: bool) -> np.ndarray:
    """With frequencies, of one of the observations that a row stands for."""
    assert view.distances is not None
    return view.distances if frequencies or view.block.weights is None else view.distances * view.block.weights


def row_measures(projection: Projection, chunk: Chunk) -> tuple[ProjectedRows, dict[str, np.ndarray]]:
    estimate = projection.estimate
    frequencies, df = estimate.has_frequencies, estimate.df_resid
    block, rows = chunk.used()
    view = projection.view(block)
    leverage = leverages(view, frequencies)
    remaining = 1 - leverage
    if len(fixed := np.flatnonzero(remaining < LEVERAGE_ONE)):
        leverage[fixed], remaining[fixed] = 1, np.nan
    variances = remaining * (residual_variance(estimate) or math.nan)
    with np.errstate(all="ignore"):
        standardized = view.residuals / np.sqrt(
            variances if frequencies or block.weights is None else variances / block.weights
        )
        squares = standardized * standardized
        studentized = standardized * np.sqrt((df - 1 if df > 1 else math.nan) / np.maximum(df - squares, 0))
        return view, {
            "row": rows,
            "fitted": rounded(block.response) - view.residuals,
            "residual": view.residuals,
            "leverage": leverage,
            "cooks_distance": squares * leverage / (remaining * estimate.rank),
            "studentized_residual": studentized,
            "standardized_residual": standardized,
        }


def influence_table(projection: Projection, observations: Observations) -> Table:
    def measured(chunk: Chunk) -> list[dict[str, np.ndarray]]:
        return [row_measures(projection, chunk)[1]]

    return joined(observations.numbered().reduce(measured, list.__add__, projection.precise, projection.most_rows))


def joined(parts: list[dict[str, np.ndarray]]) -> Table:
    return Table(
        parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    )

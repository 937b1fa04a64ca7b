"""How much each row matters to a least-squares fit."""

import math
from typing import NamedTuple

import numpy as np

from ..errors import FitlineError
from ..memory import require_memory
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..table import Table, joined
from .fingerprint import Fingerprint
from .goodness import residual_variance
from .projection import ProjectedRows, Projection

# A leverage within this of 1 is 1: the residual there is rounding, and dividing by the difference would magnify it.
LEVERAGE_ONE = 1e-9


class Influence(NamedTuple):
    """The columns of `Model.influence`, each with a value for every row used."""

    row: np.ndarray
    fitted: np.ndarray
    residual: np.ndarray
    leverage: np.ndarray
    cooks_distance: np.ndarray
    studentized_residual: np.ndarray
    standardized_residual: np.ndarray


def leverages(rows: ProjectedRows, frequencies: bool) -> np.ndarray:
    """With frequencies, of one of the observations that a row stands for."""
    assert rows.unit_variances is not None
    if frequencies or rows.block.weights is None:
        return rows.unit_variances
    return rows.unit_variances * rows.block.weights


def measure_influence(projection: Projection, chunk: Chunk) -> tuple[ProjectedRows, Influence]:
    estimate = projection.estimate
    block, positions = chunk.used()
    rows = projection.project(block)
    leverage = leverages(rows, estimate.selection.has_frequencies)
    remaining = 1 - leverage
    if len(fixed := np.flatnonzero(remaining < LEVERAGE_ONE)):
        leverage[fixed], remaining[fixed] = 1, np.nan

    variances = remaining * (residual_variance(estimate) or math.nan)  # of the residuals: σ² (1 − h) / w
    if estimate.selection.has_precision_weights:
        variances /= block.weights
    df = estimate.df_resid
    with np.errstate(all="ignore"):
        standardized = rows.residuals / np.sqrt(variances)
        squares = standardized * standardized
        # With σ² estimated from the other rows.
        studentized = standardized * np.sqrt((df - 1 if df > 1 else math.nan) / np.maximum(df - squares, 0))
        cooks_distance = squares * leverage / (remaining * estimate.rank)
    return rows, Influence(
        row=positions,
        fitted=block.observed - rows.residuals,
        residual=rows.residuals,
        leverage=leverage,
        cooks_distance=cooks_distance,
        studentized_residual=studentized,
        standardized_residual=standardized,
    )


def influence_table(projection: Projection, observations: Observations) -> Table:
    estimate = projection.estimate
    if estimate.effects:
        raise FitlineError(
            "This model has no influence measures: they need each row's leverage, which absorbed effects do not give. "
            "For the rows that sway the slopes, use check."
        )
    require_memory(
        2 * 8 * len(Influence._fields) * estimate.tally.rows,
        f"The influence of each of {estimate.tally.rows:,} rows",
        "For the most influential ones, use check.",
    )

    def measured(chunk: Chunk) -> tuple[list[dict[str, np.ndarray]], Fingerprint]:
        rows, influence = measure_influence(projection, chunk)
        return [influence._asdict()], Fingerprint.of(rows, chunk)

    parts, fingerprint = projection.reduce(
        observations.numbered(), measured, lambda first, second: (first[0] + second[0], first[1].merge(second[1]))
    )
    fingerprint.require_fitted(estimate, "Influence measures")
    return Table(joined(parts))

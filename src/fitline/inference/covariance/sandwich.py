"""What every kind of robust errors shares.

A row's *score* is w e x, its part in the gradient of the residual sum. The *meat* estimates the covariance of the
scores' total, and the kinds differ only in which rows' scores they allow to be correlated.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ...display import listing
from ...estimate import Estimate, Sandwich
from ...rows.observations import Observations
from ..contrasts import Contrast
from ..goodness import residual_variance
from ..projection import Projection


class RobustErrors(ABC):
    columns: tuple[Any, ...] = ()  # the labels that it needs of each row
    follows_time = False  # whether it needs each row's place in time, where a unit or a time is given

    @abstractmethod
    def sandwich(self, projection: Projection, observations: Observations, scale: float) -> tuple[Sandwich, list[str]]:
        """The sandwich for residuals that are multiplied by `scale`, and any notes on it."""


def with_sandwich(estimate: Estimate, observations: Observations, errors: RobustErrors) -> Estimate:
    # The residuals are divided by sigma, so that the meat is near the identity in any units.
    variance = residual_variance(estimate)
    sandwich, notes = errors.sandwich(
        Projection(estimate), observations, 1 / math.sqrt(variance) if variance > 0 else 0.0
    )
    estimate = replace(estimate, sandwich=sandwich._replace(meat=(sandwich.meat + sandwich.meat.T) / 2))
    is_explained = len(sandwich.undefined) or estimate.df_resid <= 0  # by a note of its own
    if not is_explained and (lacking := lacking_errors(estimate)):
        notes.append(
            f"There is no robust error for {listing(lacking)}: it would be 0 "
            "whatever the data, as when a cluster or a row has a term to itself."
        )
    return replace(estimate, notes=(*estimate.notes, *notes)) if notes else estimate


def lacking_errors(estimate: Estimate) -> list[str]:
    """The terms that have an estimate and no robust error."""
    return [
        estimate.design.names[position] for position in np.flatnonzero(Contrast.of_coefficients(estimate).undefined())
    ]

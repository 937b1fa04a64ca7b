"""The differences between pairs of mean predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..estimate import Estimate
from ..inference.contrasts import VANISHING, Contrast
from ..inference.quantities import Quantities
from .averages import Averages

_RUN_VALUES = 2**20
_CANCELLED = 1e-3  # a variance below this share of its terms has lost too many digits


def differences(estimate: Estimate, averages: Averages, later: np.ndarray, earlier: np.ndarray) -> Quantities:
    """The rows of L are subtracted, so a difference may be determined where neither mean is."""
    weights, constants, parts = averages.weights, averages.constants, []
    for run in np.array_split(np.arange(len(later)), math.ceil((1 + len(later) * weights.shape[1]) / _RUN_VALUES)):
        first, second = later[run], earlier[run]
        parts.append(Quantities.of(estimate, weights[first] - weights[second], constants[first] - constants[second]))
    errors: Sequence[Any] = [part.errors for part in parts]
    values = np.concatenate([part.values for part in parts])
    return Quantities(values, None if errors[0] is None else np.concatenate(errors))


def all_pairs(families: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The later and the earlier of each two means, where each run of `count` is a family."""
    later, earlier = (np.add.outer(count * np.arange(families), each).ravel() for each in np.tril_indices(count, -1))
    return later, earlier


def all_differences(estimate: Estimate, averages: Averages, count: int) -> Quantities:
    """The `differences` of `all_pairs`, without a row of L for each.

    Each mean is measured from the first of its family, and the covariance of those gives every pair's variance. Only a
    pair that this leaves open, or whose variance cancels, is subtracted by itself.
    """
    means = np.arange(len(averages.weights))
    (later, earlier), firsts = all_pairs(len(means) // count, count), means - means % count
    weights, constants = averages.weights - averages.weights[firsts], averages.constants - averages.constants[firsts]
    from_first = Quantities.of(estimate, weights, constants)
    values, errors = from_first.values[later] - from_first.values[earlier], None
    is_open = np.isnan(values)
    if from_first.errors is not None:
        contrast = Contrast.of(estimate, weights)
        loadings, sandwich = contrast.loadings, contrast.covariance.sandwich
        products = _products(loadings @ sandwich.meat if sandwich else loadings, loadings, count)
        terms = products[later, later % count] + products[earlier, earlier % count]
        variances = terms - 2 * products[later, earlier % count]
        errors = np.sqrt(np.maximum(variances, 0)) * math.sqrt(contrast.covariance.scale)
        classical = np.vecdot(loadings, loadings)  # beside which a robust variance may be bound to be 0
        is_open |= variances <= _CANCELLED * terms + 2 * VANISHING * (classical[later] + classical[earlier])
        is_open |= np.isnan(from_first.errors[later] + from_first.errors[earlier])
    if is_open.any():
        others = differences(estimate, averages, later[is_open], earlier[is_open])
        values[is_open] = others.values
        if errors is not None:
            errors[is_open] = others.errors
    return Quantities(values, errors)


def _products(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """(means, count): of each left row with the right rows of its family."""
    shape = len(left) // count, count, left.shape[1]
    return (left.reshape(shape) @ right.reshape(shape).mT).reshape(len(left), count)

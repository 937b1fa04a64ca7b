"""Least squares in rational arithmetic: the truth that the accuracy tests compare with."""

from fractions import Fraction
from math import isqrt, lcm

import numpy as np


def whole_numbers(column):
    ratios = [value.as_integer_ratio() for value in (column.tolist() if isinstance(column, np.ndarray) else column)]
    denominator = lcm(*{bottom for _, bottom in ratios})
    return np.array([top * (denominator // bottom) for top, bottom in ratios], object), denominator


def root(value):
    return float(Fraction(isqrt(value.numerator * value.denominator * 4**200), value.denominator * 2**200))


def cross_products(columns, weights=None):
    scaled = [whole_numbers(column) for column in columns]
    w, w_scale = whole_numbers([1] * len(columns[0]) if weights is None else weights)
    return [[Fraction((a * w) @ b, s * t * w_scale) for b, t in scaled] for a, s in scaled]


def sweep(matrix, k):
    pivot, row = matrix[k][k], list(matrix[k])
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            edge = -1 / pivot if i == j else matrix[i][j] / pivot
            matrix[i][j] = edge if k in (i, j) else matrix[i][j] - row[i] * row[j] / pivot


def swept(columns, y, weights, intercept):
    """The last column holds the estimates and then the residual sum of squares. The rest is minus the inverse."""
    matrix = cross_products([[1] * len(y)] * intercept + [*columns, y], weights)
    for k in range(len(matrix) - 1):
        sweep(matrix, k)
    return matrix


def exact_fit(columns, y, weights=None, intercept=True):
    """The estimates and their standard errors."""
    matrix = swept(columns, y, weights, intercept)
    p = len(matrix) - 1
    variance = matrix[p][p] / max(len(y) - p, 1)
    estimates = [float(matrix[i][p]) for i in range(p)]
    errors = [root(-matrix[i][i] * variance) for i in range(p)]
    return np.array(estimates), np.array(errors)


def exact_r_squared(columns, y, weights=None, intercept=True):
    """NaN if the response does not vary."""
    residual, total = (swept(chosen, y, weights, intercept)[-1][-1] for chosen in (columns, []))
    return float(1 - residual / total) if total else np.nan


def independent(columns):
    """The named columns, less each that is a combination of those before it."""
    matrix, kept = cross_products(list(columns.values())), {}
    for k, name in enumerate(columns):
        if matrix[k][k]:
            sweep(matrix, k)
            kept[name] = columns[name]
    return kept


def centred(column):
    values = [Fraction(value) for value in column]
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def worst_error(model, estimates, errors):
    """NaN, which meets no bound, if any estimate or standard error is missing."""
    size = np.maximum(np.abs(estimates), errors)
    return np.max([np.abs(model.estimates - estimates) / size, np.abs(model.std_errors / errors - 1)])

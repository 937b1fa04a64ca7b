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


def exact_fit(columns, y, weights=None, intercept=True):
    """The estimates and their standard errors."""
    scaled = [whole_numbers(column) for column in [[1] * len(y)] * intercept + [*columns, y]]
    w, w_scale = whole_numbers([1] * len(y) if weights is None else weights)
    matrix = [[Fraction((a * w) @ b, s * t * w_scale) for b, t in scaled] for a, s in scaled]
    p = len(matrix) - 1
    for k in range(p):
        pivot, row = matrix[k][k], list(matrix[k])
        for i in range(p + 1):
            for j in range(p + 1):
                edge = -1 / pivot if i == j else matrix[i][j] / pivot
                matrix[i][j] = edge if k in (i, j) else matrix[i][j] - row[i] * row[j] / pivot
    variance = matrix[p][p] / max(len(y) - p, 1)
    return np.array([float(matrix[i][p]) for i in range(p)]), np.array(
        [root(-matrix[i][i] * variance) for i in range(p)]
    )


def worst_error(model, estimates, errors):
    size = np.maximum(np.abs(estimates), errors)
    return max(np.max(np.abs(model.estimates - estimates) / size), np.max(np.abs(model.std_errors / errors - 1)))

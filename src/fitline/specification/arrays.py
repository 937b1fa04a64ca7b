"""A matrix and its other arrays, checked and opened as a specification and a source."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import OptionError
from ..estimators.protocol import Estimator
from ..formula.design import require_width
from ..formula.matrix import OTHER_ARRAYS, MatrixDesign
from ..formula.row_expressions import RowExpression
from ..inference.covariance import Cluster, robust_errors
from ..limits import COLUMNS
from ..rows.selection import RowSelection
from ..rows.weights import Weights
from ..sources import Source
from ..sources.arrays import array_source, as_matrix, column_types, frame_names, is_sparse, with_columns
from ..sources.frames import require_same_order
from .base import DEFAULT_ESTIMATOR, Specification, one_kind_of_weights

_CLUSTERS = ("cluster", "second cluster")


def specify_arrays(
    matrix: Any,
    response: Any,
    estimator: Estimator,
    *,
    intercept: bool,
    responses: int = 1,
    where: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    se: Any = "classical",
) -> tuple[Specification, Source]:
    """With several `responses`, `response` has a column for each."""
    errors, names = robust_errors(se), frame_names(matrix)
    if not (type(matrix) is type(response) is np.ndarray):
        arrays = {"X": matrix, "y": response, "weights": weights, "frequencies": frequencies, "where": where}
        require_same_order(arrays | dict(zip(_CLUSTERS, errors.columns if errors else ())))
    given_matrix, matrix = matrix, as_matrix(with_columns(matrix, names) if names else matrix)
    if estimator == DEFAULT_ESTIMATOR and is_sparse(matrix) and matrix.shape[1] > COLUMNS:
        from ..estimators.sparse import SparseLeastSquares

        estimator = SparseLeastSquares()
    require_width(matrix.shape[1] + 1, estimator.most_columns)
    if not matrix.shape[1] and not intercept:
        raise OptionError("X has no columns and there is no intercept, so there is nothing to fit.")
    types = column_types(given_matrix, matrix)
    design = MatrixDesign.of(matrix.shape[1], bool(intercept), is_sparse(matrix), responses, names, types)
    vectors, labels = {"y": response}, {}

    def by_row(keyword: str, given: Any) -> RowExpression:
        """An array is a column named for its keyword. Text is in y and the columns of X."""
        if not isinstance(given, str):
            vectors[keyword] = given
            return RowExpression.of_column(keyword)
        expression = RowExpression.parse(given, has_pi="pi" in (names or ()))
        if expression.lags:
            raise OptionError(f"In {keyword}, lag and diff need a table. Use fit with a formula.")
        if expression.label_columns:
            raise OptionError(
                f"In {keyword}, {expression.label_columns[0]} does not hold text. Compare it with a number."
            )
        vectors.update(design.named_columns(matrix, [name for name in expression.columns if name not in OTHER_ARRAYS]))
        return expression

    described = None
    if (given := one_kind_of_weights(weights, frequencies)) is not None:
        keyword = "weights" if frequencies is None else "frequencies"
        described = Weights(by_row(keyword, given), frequencies=frequencies is not None)
    condition = None if where is None else by_row("where", where)
    if errors and errors.columns:
        if any(isinstance(column, str) for column in errors.columns):
            raise OptionError("With arrays, give Cluster an array of labels in place of a column name.")
        labels = dict(zip(_CLUSTERS, errors.columns))
        errors = Cluster(*labels)
    selection = RowSelection(weights=described, required=tuple(labels), where=condition)
    return Specification(design, selection, estimator, errors), array_source(matrix, vectors, labels, responses)

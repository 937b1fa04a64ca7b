"""Least squares with no penalty: directly, or by gradient descent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import MultiOutputMixin, RegressorMixin, _fit_context
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..errors import DataError
from ..estimators.descent import GradientDescent
from ..estimators.least_squares import LeastSquares
from ..fitted_rows import fitted_rows
from ..formula.row_expressions import RowExpression
from ..responses import JointEstimate
from ..rows.selection import RowSelection
from ..rows.weights import Weights
from ..solvers.penalised import PenalisedCost
from ..threads import with_serial_blas
from ..updating import require_updatable, update
from .arrays import Arrays
from .base import FittedByFitline, TargetsFit, estimator_for

_WEIGHTED = RowSelection(weights=Weights(RowExpression.of_column("weights"), frequencies=False))


class LinearRegression(FittedByFitline, linear_model.LinearRegression):
    """Ordinary least squares, as scikit-learn's class of this name.

    Args:
        fit_intercept: whether the model has one.
        positive: whether to hold the slopes at 0 or above.
        copy_X, tol, n_jobs: have no effect.

    Example:
        >>> from fitline.sklearn import LinearRegression
        >>> LinearRegression().fit([[1], [2], [3]], [[3, 0], [5, 1], [7, 2]]).coef_.tolist()
        [[2.0], [1.0]]
    """

    _keeps_target_axis = True

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, of shape (rows,) or (rows, targets), to `X`, with a `sample_weight` for each row if it is given."""
        arrays = Arrays.checked(self, X, y, sample_weight)
        return self._adopt(self._fit_targets(arrays, estimator_for(0, positive=self.positive)), arrays)

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The result is that of one fit to all the rows so far."""
        is_first = not hasattr(self, "coef_")
        arrays = Arrays.checked(self, X, y, sample_weight, reset=is_first)
        if is_first:
            estimator = estimator_for(0, positive=True) if self.positive else LeastSquares(extended=True)
            return self._adopt(self._fit_targets(arrays, estimator), arrays)

        models = self.model_ if isinstance(self.model_, list) else [self.model_]
        estimates = [model._estimate for model in models if model]
        positions, weights = range(arrays.targets.shape[1]), arrays.weights
        if len(estimates) != len(positions):
            raise DataError(
                "partial_fit needs the same targets as before, and cannot follow a fit to fewer rows than columns."
            )
        if weights is None:
            weights = np.ones(len(arrays.y))  # a model that has had none ignores them
        else:
            estimates = [replace(estimate, selection=_WEIGHTED) for estimate in estimates]
        fits = []
        for position, estimate in enumerate(estimates):
            require_updatable(estimate)
            updated = update(estimate, fitted_rows(estimate, (arrays.X, arrays.targets[:, position], weights)))
            fits.append(TargetsFit.of(JointEstimate((position,), updated.design, updated), positions))
        return self._adopt(fits, arrays)

    @property
    def rank_(self) -> int:
        """Of the centred X."""
        check_is_fitted(self)
        joint = self._fits[0].joint
        if joint and (rank := joint.first.statistics.rank):
            return rank - joint.design.layout.intercept
        return int(np.count_nonzero(self.singular_ > 1e-7 * self.singular_[0]))

    @property
    @with_serial_blas
    def singular_(self) -> np.ndarray:
        """Of the centred X. They come from the moments, so one below 1e-8 of the largest is only a bound."""
        check_is_fitted(self)
        _, _, joint, from_svd = self._fits[0]
        if joint is None:
            return np.asarray(from_svd, self.coef_.dtype)
        if not joint.first.has_all_moments:
            raise AttributeError("X was too wide for its rank and its singular values to be found.")
        moments, layout = joint.first.moments, joint.first.design.layout
        squares = np.linalg.eigvalsh(PenalisedCost(moments, layout, standardize=False).hessian * moments.weight)[::-1]
        values = np.pad(np.sqrt(np.maximum(squares, 0)), (0, self.n_features_in_ - len(squares)))
        return values.astype(self.coef_.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # with `positive` too
        return tags


@dataclass(eq=False, repr=False)
class GradientDescentRegressor(MultiOutputMixin, RegressorMixin, FittedByFitline):
    """Least squares by gradient descent. It arrives, or raises.

    Args:
        fit_intercept: whether the model has one.
        learning_rate, standardize, steps, tolerance: as for `fitline.GradientDescent`.

    Example:
        >>> from fitline.sklearn import GradientDescentRegressor
        >>> GradientDescentRegressor().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6).tolist()
        [2.0]
    """

    fit_intercept: bool = True
    learning_rate: float | None = None
    standardize: bool | None = None
    steps: int | None = None
    tolerance: float = 1e-10

    # `GradientDescent` checks the ranges of the numbers.
    _parameter_constraints: ClassVar[dict[str, Any]] = {"fit_intercept": ["boolean"], "standardize": ["boolean", None]}

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, of shape (rows,) or (rows, targets), to `X`, with a `sample_weight` for each row if it is given."""
        descent = GradientDescent(
            learning_rate=self.learning_rate, standardize=self.standardize, steps=self.steps, tolerance=self.tolerance
        )
        arrays = Arrays.checked(self, X, y, sample_weight)
        rows, columns = arrays.X.shape
        fits = self._fit_targets(arrays, descent if rows > columns else LeastSquares())
        traces = [fit.joint.first.fit.trace for fit in fits if fit.joint]
        self.n_iter_ = max((trace.steps for trace in traces if trace), default=1)
        return self._adopt(fits, arrays)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

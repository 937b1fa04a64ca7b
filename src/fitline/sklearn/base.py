"""What all the estimators share: fitting the targets, scikit-learn's fitted attributes, and prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from ..estimate import Estimate
from ..estimators import penalised
from ..estimators.least_squares import LeastSquares
from ..estimators.protocol import Estimator
from ..model import Model
from ..responses import JointEstimate, fit_jointly
from ..solvers.least_norm import least_norm, least_norm_by_svd
from ..threads import with_serial_blas
from ..threads.products import matrix_product
from .arrays import RULES_FOR_X, Arrays, require_complete


class TargetsFit(NamedTuple):
    """The fit to some of the targets."""

    positions: Sequence[int]
    coefficients: np.ndarray  # a row for each: the intercept, or 0, and then the slopes
    joint: JointEstimate | None = None  # None after an SVD
    singular_values: np.ndarray | None = None  # from that SVD

    @classmethod
    def of(cls, joint: JointEstimate, positions: Sequence[int]) -> TargetsFit:
        """`positions` has those of all the targets that the joint estimate's members are among."""
        require_complete(joint.first.tally)
        coefficients = least_norm(joint.coefficients, joint.first.design.layout, joint.first.solution)
        return cls([positions[member] for member in joint.members], coefficients, joint)

    @classmethod
    def of_one(cls, estimate: Estimate) -> TargetsFit:
        """Where there is just one target."""
        return cls.of(JointEstimate((0,), estimate.design, estimate), [0])


class FittedByFitline(BaseEstimator):
    """It goes before one of scikit-learn's classes, which supplies the parameters, their checks and the tags."""

    fit_intercept: bool
    # Whether a y of shape (rows, 1) gives a `coef_` of shape (1, columns). scikit-learn's own classes differ in this.
    _keeps_target_axis: ClassVar[bool] = False

    @with_serial_blas
    def predict(self, X: Any) -> np.ndarray:
        """X @ `coef_`.T + `intercept_`, which a caller may have changed."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **RULES_FOR_X)
        with np.errstate(all="ignore"):
            predictions = matrix_product(X, self.coef_.T) + self.intercept_
        if not np.isfinite(predictions).all() or not self.coef_.all():  # BLAS may skip a column whose slope is 0
            assert_all_finite(X, input_name="X")
        return predictions

    @property
    def model_(self) -> Model | list[Model | None] | None:
        """The fitline model, for inference, or a list of them for several targets. It is None after an SVD."""
        check_is_fitted(self)
        if not self._models:
            by_target = {
                position: Model(fit.joint.estimate(index)) if fit.joint else None
                for fit in self._fits
                for index, position in enumerate(fit.positions)
            }
            self._models.extend(by_target[position] for position in sorted(by_target))
        return self._models[0] if len(self._models) == 1 else self._models

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def _fit_targets(
        self, arrays: Arrays, estimator: Estimator, positions: Sequence[int] | None = None
    ) -> list[TargetsFit]:
        """Fit the targets at those positions, or else all of them."""
        if positions is None:
            positions = range(arrays.targets.shape[1])
        elif len(positions) < arrays.targets.shape[1]:
            arrays = arrays._replace(y=arrays.targets[:, positions])
        rows, columns = arrays.X.shape
        if estimator == LeastSquares() and columns >= rows:
            return [self._fit_by_svd(arrays, positions)]
        specification, source = arrays.specified(estimator, intercept=self.fit_intercept)
        return [TargetsFit.of(joint, positions) for joint in fit_jointly(specification, source)]

    def _fit_by_svd(self, arrays: Arrays, positions: Sequence[int]) -> TargetsFit:
        assert_all_finite(arrays.X, input_name="X")
        assert_all_finite(arrays.y, input_name="y")
        coefficients, singular_values = least_norm_by_svd(
            arrays.dense_X(), arrays.targets, arrays.weights, intercept=self.fit_intercept
        )
        return TargetsFit(positions, coefficients, singular_values=singular_values)

    def _adopt(self, fits: list[TargetsFit], arrays: Arrays) -> Self:
        """Set the fitted attributes, in the shapes and the type that scikit-learn gives them for these arrays."""
        rows = np.empty((arrays.targets.shape[1], 1 + arrays.X.shape[1]), arrays.result_type)
        for fit in fits:
            rows[fit.positions] = fit.coefficients
        has_target_axis = len(rows) > 1 or (arrays.y.ndim == 2 and self._keeps_target_axis)
        self.coef_ = rows[:, 1:].copy() if has_target_axis else rows[0, 1:]
        self.intercept_: float | np.ndarray = 0.0
        if self.fit_intercept:
            self.intercept_ = rows[0, 0] if arrays.y.ndim == 1 else rows[:, 0].copy()
        self._fits = fits
        self._models: list[Model | None] = []  # made when they are first asked for
        return self


def estimator_for(alpha: float, *, l1_ratio: float = 0.0, positive: bool = False) -> Estimator:
    """What minimises RSS/(2n) + alpha (l1_ratio |b|₁ + (1 − l1_ratio) |b|² / 2), on the columns as they are."""
    alpha, l1_ratio = float(alpha), float(l1_ratio)
    if positive:
        return penalised.PositiveElasticNet(alpha, l1_ratio, standardize=False)
    return penalised.ElasticNet(alpha, l1_ratio, standardize=False) if alpha else LeastSquares()

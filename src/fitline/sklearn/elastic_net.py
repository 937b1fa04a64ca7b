"""The elastic net and the lasso at a given alpha."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import _fit_context
from sklearn.linear_model._base import _pre_fit

from ..threads import with_serial_blas
from .arrays import Arrays
from .base import FittedByFitline, TargetsFit, estimator_for
from .paths import enet_path


class FittedAsElasticNet(FittedByFitline):
    def _adopt(self, fits: list[TargetsFit], arrays: Arrays) -> Self:
        """`dual_gap_` bounds how far each target's objective is above its minimum. A direct solution has none."""
        gaps = np.zeros(arrays.targets.shape[1], arrays.result_type)
        for fit in fits:
            if fit.joint:
                details = fit.joint.fit.details if fit.joint.fit else [fit.joint.first.fit.details]
                for position, of_target in zip(fit.positions, details or ()):
                    gaps[position] = of_target.get("gap") or 0.0
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else gaps
        self.n_iter_ = 1 if len(gaps) == 1 else [1] * len(gaps)
        return super()._adopt(fits, arrays)


class ElasticNet(FittedAsElasticNet, linear_model.ElasticNet):
    """Minimises |y − Xb|² / (2n) + alpha (l1_ratio |b|₁ + (1 − l1_ratio) |b|² / 2), as scikit-learn's class does.

    Args:
        alpha: the penalty's strength.
        l1_ratio: the lasso's share of the penalty.
        fit_intercept, positive: as for `LinearRegression`.
        precompute: a Gram matrix is checked against X, and not used.
        copy_X, max_iter, tol, warm_start, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import ElasticNet
        >>> ElasticNet(alpha=1, l1_ratio=0.5).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(3).tolist()
        [0.714]
    """

    path = staticmethod(enet_path)

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """As `LinearRegression.fit`. With `check_input` false, a Gram matrix in `precompute` is not checked."""
        arrays = Arrays.checked(self, X, y, sample_weight)
        if check_input and isinstance(self.precompute, np.ndarray):
            self._check_gram(arrays)
        estimator = estimator_for(self.alpha, l1_ratio=self.l1_ratio, positive=self.positive)
        return self._adopt(self._fit_targets(arrays, estimator), arrays)

    def _check_gram(self, arrays: Arrays) -> None:
        """By scikit-learn's own test, for which the weights have a mean of 1."""
        X = arrays.X.astype(arrays.result_type)
        weights = None if arrays.weights is None else (arrays.weights / arrays.weights.mean()).astype(X.dtype)
        _pre_fit(X, arrays.y, None, self.precompute, self.fit_intercept, copy=False, sample_weight=weights)


class Lasso(ElasticNet, linear_model.Lasso):
    """Minimises |y − Xb|² / (2n) + alpha |b|₁, as scikit-learn's class of this name.

    Args:
        alpha, fit_intercept, positive, precompute: as for `ElasticNet`.
        copy_X, max_iter, tol, warm_start, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import Lasso
        >>> Lasso(alpha=1).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9).tolist()
        [0.5]
    """

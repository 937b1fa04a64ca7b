"""scikit-learn estimators over fitline's fitting. Parameters keep scikit-learn's names, defaults and meanings.

Those that only steer scikit-learn's own solvers, such as `tol` and `max_iter`, are accepted and have no effect.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_sample_weight, assert_all_finite, check_is_fitted, validate_data

from .errors import DataError, OptionError
from .estimate import Estimate
from .estimators import penalised
from .estimators.descent import GradientDescent
from .estimators.least_squares import LeastSquares
from .estimators.protocol import Estimator
from .formula.row_expressions import RowExpression
from .limits import require_between
from .model import Model
from .responses import JointEstimate, fit_jointly
from .rows.selection import RowSelection
from .rows.weights import Weights
from .solvers.least_norm import least_norm, least_norm_by_svd
from .solvers.penalised import PenalisedCost
from .specification import fitted_rows, specify_arrays
from .updating import update

# The fit finds a NaN for nothing, where scikit-learn's validation would take a pass.
_RULES_FOR_X: dict[str, Any] = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}
_RULES_FOR_Y = _RULES_FOR_X | {"accept_sparse": False, "ensure_2d": False}
_WEIGHTED = RowSelection(weights=Weights(RowExpression.of_column("weights"), frequencies=False))
_estimator = dataclass(eq=False, repr=False)


class _Targets(NamedTuple):
    """The fit to some of the targets."""

    positions: Sequence[int]
    coefficients: np.ndarray  # a row for each: the intercept, or 0, and then the slopes
    joint: JointEstimate | None = None  # None after an SVD
    singular_values: np.ndarray | None = None  # from that SVD

    @classmethod
    def of(cls, joint: JointEstimate, positions: Sequence[int]) -> _Targets:
        """`positions` has those of all the targets that the joint estimate's members are among."""
        if missing := joint.first.tally.missing:
            raise DataError(
                f"Input contains NaN, in {next(iter(missing))}. Impute or drop those rows, or use fitline.fit_arrays, "
                "which drops them."
            )
        coefficients = least_norm(joint.coefficients, joint.first.design.layout, joint.first.solution)
        return cls([positions[member] for member in joint.members], coefficients, joint)


class _Linear(MultiOutputMixin, RegressorMixin, BaseEstimator):
    fit_intercept: bool
    # Whether a y of shape (rows, 1) gives a `coef_` of shape (1, columns). scikit-learn's own classes differ in this.
    _keeps_target_axis: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, of shape (rows,) or (rows, targets), to `X`, with a `sample_weight` for each row if it is given."""
        X, y, weights = self._validated(X, y, sample_weight, reset=True)
        targets = y.reshape(len(y), -1)
        strengths = np.ravel(getattr(self, "alpha", 0))
        if len(strengths) not in (1, targets.shape[1]):
            raise OptionError(f"alpha has {len(strengths)} values. Give one, or one for each target.")
        total_weight = X.shape[0] if weights is None else weights.sum()

        fits = []
        for alpha, positions in _positions_by_value(strengths, targets.shape[1]).items():
            estimator = self._fitline_estimator(alpha, total_weight)
            its_targets = targets if len(positions) == targets.shape[1] else targets[:, positions]
            if X.shape[1] >= X.shape[0] == len(y) and not (alpha or getattr(self, "positive", False)):
                fits.append(self._fit_by_svd(X, its_targets, weights, positions))
            else:
                fits += self._fit_targets(X, its_targets, weights, positions, estimator)
        return self._adopt(fits, y)

    def predict(self, X: Any) -> np.ndarray:
        """X @ `coef_`.T + `intercept_`, which a caller may have changed."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_RULES_FOR_X)
        with np.errstate(all="ignore"):
            predictions = X @ self.coef_.T + self.intercept_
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
        tags.input_tags.sparse = True
        return tags

    def _fitline_estimator(self, alpha: float, total_weight: float) -> Estimator:
        raise NotImplementedError

    def _validated(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, np.ndarray, np.ndarray | None]:
        X, y = validate_data(self, X, y, reset=reset, validate_separately=(_RULES_FOR_X, _RULES_FOR_Y))
        if sample_weight is None:
            return X, y, None
        return X, y, _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)

    def _fit_targets(
        self, X: Any, targets: np.ndarray, weights: np.ndarray | None, positions: Sequence[int], estimator: Estimator
    ) -> list[_Targets]:
        specification, source = specify_arrays(
            X, targets, estimator, intercept=self.fit_intercept, responses=len(positions), weights=weights
        )
        return [_Targets.of(joint, positions) for joint in fit_jointly(specification, source)]

    def _fit_by_svd(
        self, X: Any, targets: np.ndarray, weights: np.ndarray | None, positions: Sequence[int]
    ) -> _Targets:
        assert_all_finite(X, input_name="X")
        assert_all_finite(targets, input_name="y")
        dense = X if isinstance(X, np.ndarray) else X.toarray()
        coefficients, singular_values = least_norm_by_svd(dense, targets, weights, intercept=self.fit_intercept)
        return _Targets(positions, coefficients, singular_values=singular_values)

    def _adopt(self, fits: list[_Targets], y: np.ndarray) -> Self:
        """Set the fitted attributes, in the shapes that scikit-learn gives them for this `y`."""
        rows = np.empty((y.size // len(y), fits[0].coefficients.shape[1]))
        for fit in fits:
            rows[fit.positions] = fit.coefficients
        has_target_axis = len(rows) > 1 or (y.ndim == 2 and self._keeps_target_axis)
        self.coef_ = rows[:, 1:] if has_target_axis else rows[0, 1:]
        self.intercept_: float | np.ndarray = 0.0
        if self.fit_intercept:
            self.intercept_ = rows[0, 0] if y.ndim == 1 else rows[:, 0]
        traces = [fit.joint.first.fit.trace for fit in fits if fit.joint]
        self.n_iter_ = max((trace.steps for trace in traces if trace), default=1)
        self._fits = fits
        self._models: list[Model | None] = []  # made when they are first asked for
        return self

    def _estimates(self) -> list[Estimate | None]:
        """By target."""
        models = self.model_ if isinstance(self.model_, list) else [self.model_]
        return [model._estimate if model else None for model in models]


@_estimator
class LinearRegression(_Linear):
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

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _keeps_target_axis = True

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The result is that of one fit to all the rows so far."""
        is_first = not hasattr(self, "coef_")
        X, y, weights = self._validated(X, y, sample_weight, reset=is_first)
        targets = y.reshape(len(y), -1)
        positions = range(targets.shape[1])
        if is_first:
            estimator = self._fitline_estimator(0.0, 1.0) if self.positive else LeastSquares(extended=True)
            return self._adopt(self._fit_targets(X, targets, weights, positions, estimator), y)

        estimates = [estimate for estimate in self._estimates() if estimate]
        if len(estimates) != len(positions):
            raise DataError(
                "partial_fit needs the same targets as before, and cannot follow a fit to fewer rows than columns."
            )
        if weights is None:
            weights = np.ones(len(y))  # a model that has had none ignores them
        else:
            estimates = [replace(estimate, selection=_WEIGHTED) for estimate in estimates]
        fits = []
        for position, estimate in enumerate(estimates):
            updated = update(estimate, fitted_rows(estimate, (X, targets[:, position], weights)))
            fits.append(_Targets.of(JointEstimate((position,), updated.design, updated), positions))
        return self._adopt(fits, y)

    @property
    def rank_(self) -> int:
        """Of the centred X."""
        check_is_fitted(self)
        joint = self._fits[0].joint
        if joint and (rank := joint.first.statistics.rank):
            return rank - self.fit_intercept
        return int(np.count_nonzero(self.singular_ > 1e-7 * self.singular_[0]))

    @property
    def singular_(self) -> np.ndarray:
        """Of the centred X. They come from the moments, so one below 1e-8 of the largest is only a bound."""
        check_is_fitted(self)
        _, _, joint, from_svd = self._fits[0]
        if joint is None:
            return np.asarray(from_svd)
        moments, layout = joint.first.moments, joint.first.design.layout
        squares = np.linalg.eigvalsh(PenalisedCost(moments, layout, standardize=False).hessian * moments.weight)[::-1]
        return np.pad(np.sqrt(np.maximum(squares, 0)), (0, self.n_features_in_ - len(squares)))

    def _fitline_estimator(self, alpha: float, total_weight: float) -> Estimator:
        return _penalised(0.0, l1_ratio=0.0, positive=self.positive)


@_estimator
class Ridge(_Linear):
    """Minimises |y − Xb|² + alpha |b|², as scikit-learn's class of this name.

    Args:
        alpha: the penalty's strength, or one for each target.
        fit_intercept, positive: as for `LinearRegression`.
        copy_X, max_iter, tol, solver, random_state: have no effect.

    Example:
        >>> from fitline.sklearn import Ridge
        >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9).tolist()
        [1.0]
    """

    alpha: Any = 1.0
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _fitline_estimator(self, alpha: float, total_weight: float) -> Estimator:
        require_between("alpha", alpha, 0, closed=True)
        return _penalised(alpha / total_weight, l1_ratio=0.0, positive=self.positive)


@_estimator
class Lasso(_Linear):
    """Minimises |y − Xb|² / (2n) + alpha |b|₁, as scikit-learn's class of this name.

    Args:
        alpha: the penalty's strength.
        fit_intercept, positive: as for `LinearRegression`.
        precompute, copy_X, max_iter, tol, warm_start, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import Lasso
        >>> Lasso(alpha=1).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9).tolist()
        [0.5]
    """

    alpha: float = 1.0
    fit_intercept: bool = True
    precompute: Any = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    @property
    def dual_gap_(self) -> float | np.ndarray:
        """For each target, a bound on how far the objective is above its minimum."""
        gaps = [(estimate and estimate.fit.details.get("gap")) or 0.0 for estimate in self._estimates()]
        return gaps[0] if len(gaps) == 1 else np.array(gaps)

    @property
    def sparse_coef_(self) -> csr_matrix:
        """`coef_` as a sparse matrix."""
        return csr_matrix(self.coef_)

    def _fitline_estimator(self, alpha: float, total_weight: float) -> Estimator:
        require_between("alpha", self.alpha, 0, closed=True)
        return _penalised(alpha, l1_ratio=getattr(self, "l1_ratio", 1.0), positive=self.positive)


@_estimator
class ElasticNet(Lasso):
    """Minimises |y − Xb|² / (2n) + alpha (l1_ratio |b|₁ + (1 − l1_ratio) |b|² / 2), as scikit-learn's class does.

    Args:
        l1_ratio: the lasso's share of the penalty.
        alpha, fit_intercept, positive: as for `Lasso`.
        precompute, copy_X, max_iter, tol, warm_start, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import ElasticNet
        >>> ElasticNet(alpha=1, l1_ratio=0.5).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(3).tolist()
        [0.714]
    """

    l1_ratio: float = 0.5


@_estimator
class GradientDescentRegressor(_Linear):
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

    def _fitline_estimator(self, alpha: float, total_weight: float) -> Estimator:
        return GradientDescent(
            learning_rate=self.learning_rate, standardize=self.standardize, steps=self.steps, tolerance=self.tolerance
        )


def _penalised(alpha: float, *, l1_ratio: float, positive: bool) -> Estimator:
    if positive:
        return penalised.PositiveElasticNet(alpha, l1_ratio, standardize=False)
    return penalised.ElasticNet(alpha, l1_ratio, standardize=False) if alpha else LeastSquares()


def _positions_by_value(alphas: np.ndarray, targets: int) -> dict[Any, Sequence[int]]:
    """The targets that have each alpha. A single one is that of them all."""
    if len(alphas) == 1:
        return {alphas.item(): range(targets)}
    positions: dict[Any, list[int]] = {}
    for position, alpha in enumerate(alphas.tolist()):
        positions.setdefault(alpha, []).append(position)
    return dict(positions)

"""scikit-learn estimators over fitline's fitting. Parameters keep scikit-learn's names, defaults and meanings.

Those that only steer scikit-learn's own solvers, such as `tol` and `max_iter`, are accepted and have no effect.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, assert_all_finite, check_is_fitted, validate_data

from .errors import DataError, OptionError
from .estimate import Estimate
from .estimators import penalised
from .estimators.descent import GradientDescent
from .estimators.least_squares import LeastSquares
from .estimators.protocol import Estimator
from .extended import rounded
from .limits import require_between
from .model import Model
from .rows.selection import RowSelection
from .rows.weights import Weights
from .solvers.penalised import PenalisedCost
from .solvers.solution import uncentred
from .specification import specify_arrays

# The fit finds a NaN for nothing, where scikit-learn's validation would take a pass.
_UNSCANNED: dict[str, Any] = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}
_estimator = dataclass(eq=False, repr=False)


class _FewRows(NamedTuple):
    estimates: np.ndarray
    singular_values: np.ndarray


class _Linear(MultiOutputMixin, RegressorMixin, BaseEstimator):
    fit_intercept: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        X, y, weights = self._validated(X, y, sample_weight, reset=True)
        if np.size(getattr(self, "alpha", 0)) not in (1, y.size // len(y)):
            raise OptionError(f"alpha has {np.size(self.alpha)} values. Give one, or one for each target.")
        total = X.shape[0] if weights is None else weights.sum()
        targets = enumerate(y.reshape(len(y), -1).T)
        return self._adopt(
            [self._fit_one(X, column, weights, self._method(total, target)) for target, column in targets], y
        )

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_UNSCANNED)
        with np.errstate(all="ignore"):
            predictions = X @ self.coef_.T + self.intercept_
        if not np.isfinite(predictions).all() or not self.coef_.all():
            assert_all_finite(X, input_name="X")
        return predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _method(self, total_weight: float, target: int) -> Estimator:
        raise NotImplementedError

    def _validated(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, np.ndarray, np.ndarray | None]:
        y_rules = _UNSCANNED | {"accept_sparse": False, "ensure_2d": False}
        X, y = validate_data(self, X, y, reset=reset, validate_separately=(_UNSCANNED, y_rules))
        if sample_weight is None:
            return X, y, None
        return X, y, _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)

    def _fit_one(self, X: Any, y: np.ndarray, weights: np.ndarray | None, method: Estimator) -> Model | _FewRows:
        if X.shape[1] >= X.shape[0] == len(y) and method.keyword == "solver" and method != LeastSquares(extended=True):
            return _least_norm_of_few_rows(X, y, weights, self.fit_intercept)
        specification, source = specify_arrays(X, y, method, intercept=self.fit_intercept, weights=weights)
        return Model(specification.fit(specification.observations(source)))

    def _adopt(self, fits: list[Any], y: np.ndarray) -> Any:
        if missing := [name for fit in fits if isinstance(fit, Model) for name in fit._estimate.tally.missing]:
            raise DataError(
                f"Input contains NaN, in {missing[0]}. Impute or drop those rows, or use fitline.fit_arrays, "
                "which drops them."
            )
        rows = np.array([_least_norm(fit._estimate) if isinstance(fit, Model) else fit.estimates for fit in fits])
        single = y.ndim == 1 or (len(rows) == 1 and not isinstance(self, LinearRegression))
        self.coef_ = rows[0, 1:] if single else rows[:, 1:]
        self.intercept_ = 0.0 if not self.fit_intercept else rows[0, 0] if y.ndim == 1 else rows[:, 0]
        models = [fit if isinstance(fit, Model) else None for fit in fits]
        self._first = fits[0]
        self.model_ = models[0] if len(models) == 1 else models
        self.n_iter_ = max(getattr(model and model._estimate.fit.trace, "steps", 1) for model in models)
        return self


@_estimator
class LinearRegression(_Linear):
    """Ordinary least squares. `model_` is the fitline model, for inference: a list of them for several targets."""

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Add rows. The result is that of one fit to all the rows so far."""
        first = not hasattr(self, "model_")
        X, y, weights = self._validated(X, y, sample_weight, reset=first)
        targets = y.reshape(len(y), -1).T
        if first:
            return self._adopt(
                [
                    self._fit_one(
                        X, column, weights, self._method(1, 0) if self.positive else LeastSquares(extended=True)
                    )
                    for column in targets
                ],
                y,
            )
        models: list[Any] = self.model_ if isinstance(self.model_, list) else [self.model_]
        if None in models or len(models) != len(targets):
            raise DataError(
                "partial_fit needs the same targets as before, and cannot follow a fit to fewer rows than columns."
            )
        if weights is not None:
            models = [
                Model(replace(model._estimate, selection=RowSelection(Weights("weights", False)))) for model in models
            ]
        weights = np.ones(len(y)) if weights is None else weights  # ignored by a model that has had none
        return self._adopt([model.update((X, column, weights)) for model, column in zip(models, targets)], y)

    @property
    def rank_(self) -> int:
        """Of the centred X."""
        check_is_fitted(self)
        rank = isinstance(self._first, Model) and self._first.rank
        return rank - self.fit_intercept if rank else int(np.count_nonzero(self.singular_ > 1e-7 * self.singular_[0]))

    @property
    def singular_(self) -> np.ndarray:
        """Of the centred X. They come from the moments, so one below 1e-8 of the largest is only a bound."""
        check_is_fitted(self)
        if not isinstance(self._first, Model):
            return self._first.singular_values
        moments, layout = self._first._estimate.moments, self._first._estimate.design.layout
        squares = np.linalg.eigvalsh(PenalisedCost(moments, layout, standardize=False).hessian * moments.weight)[::-1]
        return np.pad(np.sqrt(np.maximum(squares, 0)), (0, self.n_features_in_ - len(squares)))

    def _method(self, total_weight: float, target: int) -> Estimator:
        return penalised.PositiveElasticNet(0.0, 0.0) if self.positive else LeastSquares()


@_estimator
class Ridge(_Linear):
    """Minimises |y - Xb|² + alpha |b|². `alpha` may have a value for each target."""

    alpha: Any = 1.0
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _method(self, total_weight: float, target: int) -> Estimator:
        alphas = np.ravel(self.alpha)
        require_between("alpha", alpha := alphas[target if len(alphas) > 1 else 0], 0, closed=True)
        return _penalised(alpha / total_weight, 0.0, self.positive)


@_estimator
class Lasso(_Linear):
    """Minimises |y - Xb|² / (2n) + alpha |b|₁."""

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
    def dual_gap_(self) -> Any:
        check_is_fitted(self)
        models = self.model_ if isinstance(self.model_, list) else [self.model_]
        return np.squeeze([(model and model._estimate.fit.details.get("gap")) or 0.0 for model in models])[()]

    @property
    def sparse_coef_(self) -> Any:
        return csr_matrix(self.coef_)

    def _method(self, total_weight: float, target: int) -> Estimator:
        require_between("alpha", self.alpha, 0, closed=True)
        return _penalised(self.alpha, getattr(self, "l1_ratio", 1.0), self.positive)


@_estimator
class ElasticNet(Lasso):
    """Minimises |y - Xb|² / (2n) + alpha (l1_ratio |b|₁ + (1 - l1_ratio) |b|² / 2)."""

    l1_ratio: float = 0.5


@_estimator
class GradientDescentRegressor(_Linear):
    """Least squares by gradient descent, with `fitline.GradientDescent`'s settings. It arrives, or raises."""

    fit_intercept: bool = True
    learning_rate: float | None = None
    standardize: bool | None = None
    steps: int | None = None
    tolerance: float = 1e-10

    def _method(self, total_weight: float, target: int) -> Estimator:
        return GradientDescent(self.learning_rate, self.standardize, None, self.steps, self.tolerance)


def _penalised(alpha: float, l1_ratio: float, positive: bool) -> Estimator:
    kind = penalised.PositiveElasticNet if positive else penalised.ElasticNet
    return kind(alpha, l1_ratio, standardize=False) if alpha or positive else LeastSquares()


def _least_norm(estimate: Estimate) -> np.ndarray:
    """The intercept and slopes. Where terms are aliased, the shortest slopes that give the same fitted values."""
    solution, layout = estimate.solution, estimate.design.layout
    estimates = solution.estimates
    if solution.dependencies is not None:
        estimates = np.nan_to_num(estimates)
        idle = rounded(uncentred(layout, solution.shift, solution.dependencies.T)).T
        estimates = (
            estimates - idle @ np.linalg.lstsq(idle[layout.intercept :], estimates[layout.intercept :], rcond=0)[0]
        )
    return estimates if layout.intercept else np.append(0.0, estimates)


def _least_norm_of_few_rows(X: Any, y: np.ndarray, weights: np.ndarray | None, intercept: bool) -> _FewRows:
    """With more columns than rows, X is smaller than its moments, and its own SVD is the short way."""
    rows = np.column_stack([X if isinstance(X, np.ndarray) else X.toarray(), y]).astype(float)
    assert_all_finite(rows, input_name="X or y")
    means = np.average(rows, axis=0, weights=weights) * intercept
    rows = rows - means
    rows -= (
        np.average(rows, axis=0, weights=weights) * intercept
    )  # what rounding left of the means would pass for a row
    rows = rows * (1 if weights is None else np.sqrt(weights)[:, None])
    slopes, _, _, singular_values = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-12)
    return _FewRows(np.append(means[-1] - means[:-1] @ slopes, slopes), singular_values)

"""Ridge regression with alpha chosen by leave-one-out, or over any splits."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin, _fit_context
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import _raise_for_params, _routing_enabled, process_routing
from sklearn.utils.validation import _check_method_params

from ..errors import OptionError
from ..estimators import penalised
from ..solvers.columns import ScaledColumns
from ..solvers.least_norm import least_norm
from ..solvers.penalised_rows import ridge_paths
from ..threads import with_serial_blas
from .arrays import Arrays, held_complete
from .base import TargetsFit, estimator_for
from .leave_one_out import FromMoments, FromRows, leave_one_out
from .paths import checked_alphas
from .ridge import FittedAsRidge, Ridge
from .splits import Splits, weighted_splits

_ALPHAS_A_PASS = 16  # each holds an error for every row and target
# A split's held-out rows; and by alpha, a row for each target of the intercept, or 0, and the slopes.
_SplitFits: TypeAlias = tuple[np.ndarray, list[np.ndarray]]


class RidgeCV(FittedAsRidge, linear_model.RidgeCV):
    """`Ridge` at the alpha of the best held-out score, as scikit-learn's class of this name.

    It sets `alpha_` and `best_score_`.

    Args:
        alphas: those to try.
        fit_intercept: whether the model has one.
        cv: the number of folds, a splitter, or pairs of training and held-out rows. None is leave-one-out.
        scoring: a scorer or its name. None is minus the mean squared error for leave-one-out, and otherwise R².
        store_cv_results: for leave-one-out, whether `cv_results_` keeps each row's squared error at each alpha, or with
            `scoring` its prediction.
        alpha_per_target: for leave-one-out, whether each target has its own alpha.
        gcv_mode: has no effect.

    Example:
        >>> from fitline.sklearn import RidgeCV
        >>> model = RidgeCV(alphas=[0.1, 1, 10]).fit([[1], [2], [3], [4], [5]], [1, 4, 2, 5, 4])
        >>> model.alpha_, model.coef_.round(9).tolist()
        (10.0, [0.35])
    """

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit all the rows with it.

        `y` has shape (rows,) or (rows, targets). With metadata routing, `params` go to the scorer and the splitter.
        """
        _raise_for_params(params, self, "fit")
        alphas = checked_alphas(self.alphas, zero_allowed=self.cv is not None)
        for option in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, option):
                raise OptionError(f"cv!=None and {option}=True are incompatible. Leave one of them out.")
        arrays = Arrays.checked(self, X, y, sample_weight)
        scorer = self._get_scorer()
        for_scorer, for_splitter = self._routed(scorer, arrays.weights, params)

        left_out = None
        if self.cv is None:
            if self.gcv_mode == "svd" and issparse(arrays.X):
                message = "The 'svd' mode is not supported for sparse X by scikit-learn. Leave gcv_mode out."
                warnings.warn(message, FutureWarning, stacklevel=3)
            alphas = alphas.astype(float)
            left_out = leave_one_out(arrays, alphas.min(), intercept=self.fit_intercept)
            scores = self._leave_one_out_scores(left_out, arrays, alphas, scorer, for_scorer)
        else:
            X, y = indexable(X, y)  # the splitter and the scorer see them as they were given
            pairs = check_cv(self.cv).split(X, y, **for_splitter)
            fits = (self._fits_on_rows if arrays.is_wide else self._fits_on_moments)(arrays, pairs, alphas)
            scores = np.mean(self._split_scores(X, y, arrays, fits, alphas, scorer, for_scorer), axis=0)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)  # the first, in a tie
        self.best_score_ = np.fmax.reduce(scores)
        self.alpha_ = alphas[best] if best.size > 1 else alphas[best].item()
        if isinstance(left_out, FromRows) and arrays.is_wide and arrays.targets.shape[1] == 1:
            return self._adopt([self._fit_held_rows(left_out, arrays)], arrays)
        return self._fit_ridge(arrays, self.alpha_)

    def _fit_held_rows(self, left_out: FromRows, arrays: Arrays) -> TargetsFit:
        """Their products are known already."""
        alpha, observations = self.alpha_ / arrays.total_weight, left_out.observations
        penalty = penalised.ElasticNet(alpha, 0.0, standardize=False)
        fit = penalty.fit_columns(alpha, left_out.columns, observations).for_target(0)
        specification, _ = arrays.specified(penalty, intercept=self.fit_intercept)
        return TargetsFit.of_one(specification.estimate(observations, fit))

    def _routed(
        self, scorer: Callable[..., float], weights: np.ndarray | None, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keyword arguments of the scorer, and those of the splitter."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if _routing_enabled():
            routed = process_routing(self, "fit", **weighting, **params)
            return routed.scorer.score, routed.splitter.split
        if weighting and self.cv is not None and not _takes_weights(scorer):
            warnings.warn(f"The scoring {scorer} does not support sample_weight, so it ignores them.", stacklevel=4)
            return {}, {}
        return weighting, {}

    def _leave_one_out_scores(
        self,
        left_out: FromMoments | FromRows,
        arrays: Arrays,
        alphas: np.ndarray,
        scorer: Callable[..., float],
        for_scorer: dict[str, Any],
    ) -> np.ndarray:
        """(alphas,), or (alphas, targets) if each target has its own."""
        y, by_target = arrays.y, self.alpha_per_target and arrays.y.ndim == 2
        if self.store_cv_results:
            self.cv_results_ = np.empty((*y.shape, len(alphas)), arrays.result_type)

        def score(results: np.ndarray, truth: np.ndarray) -> float:
            if self.scoring is None:
                return -results.mean()
            return scorer(_GivenPredictions(), results, truth, **for_scorer)

        scores: list[Any] = []
        for start in range(0, len(alphas), _ALPHAS_A_PASS):
            for index, errors in enumerate(left_out.errors(alphas[start : start + _ALPHAS_A_PASS]), start):
                if self.scoring is not None:
                    results = arrays.targets - errors  # the predictions
                elif arrays.weights is None:
                    results = errors**2
                else:
                    results = errors**2 * arrays.weights[:, None]
                results = results.reshape(y.shape)
                if self.store_cv_results:
                    self.cv_results_[..., index] = results
                scores.append(list(map(score, results.T, y.T)) if by_target else score(results, y))
        return np.array(scores)

    def _split_scores(
        self,
        X: Any,
        y: Any,
        arrays: Arrays,
        fits: Iterator[_SplitFits],
        alphas: np.ndarray,
        scorer: Callable[..., float],
        for_scorer: dict[str, Any],
    ) -> list[list[float]]:
        """(splits, alphas). As in a grid search, a score that cannot be found is NaN."""

        def score(model: Ridge, held_out: list[Any], keywords: dict[str, Any]) -> float:
            try:
                return scorer(model, *held_out, **keywords)
            except ValueError as error:
                warnings.warn(f"Scoring failed at alpha {model.alpha:g}, so its score is NaN: {error}", stacklevel=2)
                return np.nan

        scores = []
        for positions, by_alpha in fits:
            held_out = [_safe_indexing(X, positions), _safe_indexing(y, positions)]
            keywords = _check_method_params(X, for_scorer, positions)
            models = (self._model(coefficients, alpha, arrays) for coefficients, alpha in zip(by_alpha, alphas))
            scores.append([score(model, held_out, keywords) for model in models])
        return scores

    def _fits_on_moments(self, arrays: Arrays, pairs: Any, alphas: np.ndarray) -> Iterator[_SplitFits]:
        for split in Splits(arrays.observations(intercept=self.fit_intercept), pairs):
            training, by_alpha = split.training.summed(), []
            for alpha in alphas:
                solutions = estimator_for(alpha / training.moments.weight).fit_moments(training).solutions
                by_alpha.append(least_norm(solutions.estimates, training.layout, solutions.for_target(0)))
            yield split.held_out.positions, by_alpha

    def _fits_on_rows(self, arrays: Arrays, pairs: Any, alphas: np.ndarray) -> Iterator[_SplitFits]:
        observations = arrays.observations(intercept=self.fit_intercept)
        rows = held_complete(observations)
        for split in weighted_splits(observations, pairs):
            columns = ScaledColumns(rows, split.training, standardize=False)
            paths = ridge_paths(columns, alphas / columns.weight)
            by_alpha = np.stack([columns.estimates(path, target) for target, path in enumerate(paths)], axis=1)
            if not self.fit_intercept:
                by_alpha = np.insert(by_alpha, 0, 0.0, axis=-1)
            yield split.held_out_positions, list(by_alpha)

    def _model(self, coefficients: np.ndarray, alpha: float, arrays: Arrays) -> Ridge:
        """The `Ridge` that a scorer is given."""
        model = Ridge(alpha, fit_intercept=self.fit_intercept)
        model.n_features_in_ = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        return model._adopt([TargetsFit(range(len(coefficients)), coefficients)], arrays)


class _GivenPredictions(RegressorMixin, BaseEstimator):
    """A scorer asks an estimator to predict. This one is handed the predictions in place of X."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X

    decision_function = predict


def _takes_weights(scorer: Callable[..., float]) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # one of scikit-learn's own, which takes any keywords
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters

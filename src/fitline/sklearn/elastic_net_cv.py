"""The elastic net and the lasso, with the penalty chosen by cross-validation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import _fit_context
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import _raise_for_params, _routing_enabled, process_routing

from ..errors import DataError, OptionError
from ..estimators.penalised import Lasso
from ..limits import require_between
from ..moments import Moments
from ..rows.observations import Observations
from ..solvers.columns import ScaledColumns
from ..solvers.penalised import Cost, PenalisedCost, moments_for_covariances
from ..solvers.penalised_rows import RowsCost
from ..threads import ordered_map, with_serial_blas
from .arrays import Arrays, held_complete
from .base import TargetsFit, estimator_for
from .elastic_net import FittedAsElasticNet
from .paths import alpha_grid, enet_path, lasso_path
from .splits import Split, Splits, WeightedSplit, weighted_splits


class _ChosenByCrossValidation(FittedAsElasticNet):
    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty of least held-out error, and fit all the rows with it.

        `y` has shape (rows,). With metadata routing, `params` such as `groups` go to the splitter.
        """
        _raise_for_params(params, self, "fit")
        l1_ratios = self._l1_ratios()
        arrays = self._with_one_target(Arrays.checked(self, X, y, sample_weight))
        for_splitter = {}
        if _routing_enabled():
            for_splitter = process_routing(self, "fit", sample_weight=arrays.weights, **params).splitter.split
        pairs = check_cv(self.cv).split(arrays.X, arrays.y, **for_splitter)
        observations = arrays.observations(intercept=self.fit_intercept)
        on_rows = Lasso().prefers_rows(observations)
        if on_rows:
            grids, errors = self._errors_on_rows(observations, pairs, l1_ratios)
        else:
            splits = Splits(observations, pairs)
            whole = moments_for_covariances(splits.whole)
            grids, errors = self._errors_on_moments(whole, splits, l1_ratios)
        best_ratio, best_alpha = divmod(int(errors.mean(axis=-1).argmin()), grids.shape[1])
        self.mse_path_ = errors.squeeze()
        self.alphas_ = grids if len(grids) > 1 and not np.ndim(self.alphas) else grids[0]
        self.alpha_, l1_ratio = grids[best_ratio, best_alpha], l1_ratios[best_ratio]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = l1_ratio

        estimator = estimator_for(self.alpha_, l1_ratio=l1_ratio, positive=self.positive)
        if on_rows or not self.alpha_:  # an alpha of 0 is least squares, which may need an SVD
            return self._adopt(self._fit_targets(arrays, estimator), arrays)
        specification, _ = arrays.specified(estimator, intercept=self.fit_intercept)
        estimate = specification.fit(replace(splits.whole.observations, known_moments=whole))
        return self._adopt([TargetsFit.of_one(estimate)], arrays)

    def _errors_on_moments(
        self, whole: Moments, splits: Splits, l1_ratios: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The grids, of shape (l1_ratios, alphas), and the held-out errors, with one more axis for the splits."""

        def cost_of(moments: Moments) -> PenalisedCost:
            return PenalisedCost(moments, splits.whole.layout, standardize=False, positive=self.positive)

        grids = self._grids(cost_of(whole), l1_ratios)

        def held_out_errors(split: Split) -> np.ndarray:
            cost = cost_of(moments_for_covariances(split.training.summed()))
            slopes = np.vstack(list(map(cost.exact_path, grids, l1_ratios)))
            return split.held_out.mean_squared_errors(cost.problem.shift, cost.centred(slopes)).reshape(grids.shape)

        return grids, np.stack(list(ordered_map(held_out_errors, splits)), axis=-1)

    def _errors_on_rows(
        self, observations: Observations, pairs: Any, l1_ratios: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `_errors_on_moments`."""
        rows = held_complete(observations)
        whole = RowsCost(ScaledColumns(rows, standardize=False), positive=self.positive)
        grids = self._grids(whole, l1_ratios)
        whole.hessian()  # once, before the splits all ask for it

        def held_out_errors(split: WeightedSplit) -> np.ndarray:
            cost = RowsCost(ScaledColumns(rows, split.training, standardize=False), positive=self.positive, whole=whole)
            paths = map(cost.exact_path, grids, l1_ratios)
            return np.array([cost.mean_squared_errors(path, split.held_out) for path in paths])

        return grids, np.stack(list(ordered_map(held_out_errors, weighted_splits(observations, pairs))), axis=-1)

    def _grids(self, cost: Cost, l1_ratios: np.ndarray) -> np.ndarray:
        return np.array([alpha_grid(cost, self.alphas, l1_ratio=each, eps=self.eps) for each in l1_ratios])

    def _l1_ratios(self) -> np.ndarray:
        l1_ratios = np.ravel(getattr(self, "l1_ratio", 1.0))
        if not len(l1_ratios):
            raise OptionError("l1_ratio is empty. Give at least one.")
        for l1_ratio in l1_ratios.tolist():
            require_between("l1_ratio", l1_ratio, 0, 1, closed=True)
        return l1_ratios

    def _with_one_target(self, arrays: Arrays) -> Arrays:
        if arrays.targets.shape[1] > 1:
            kind = "ElasticNetCV" if hasattr(self, "l1_ratio") else "LassoCV"
            raise DataError(f"For multi-task outputs, use MultiTask{kind}, from scikit-learn. This takes one target.")
        return arrays._replace(y=column_or_1d(arrays.y, warn=True))


class ElasticNetCV(_ChosenByCrossValidation, linear_model.ElasticNetCV):
    """`ElasticNet` at the alpha and l1_ratio of least held-out squared error, as scikit-learn's class of this name.

    It sets `alpha_`, `l1_ratio_`, `alphas_`, and `mse_path_` with shape (l1_ratios, alphas, splits) less any axis of 1.

    Args:
        l1_ratio: the lasso's share of the penalty, or a list of them to try.
        alphas: those to try, or how many to space evenly in logarithm, from where every slope is 0.
        eps: the least of those over the largest.
        cv: the number of folds, a splitter, or pairs of training and held-out rows. None is 5 folds.
        fit_intercept, positive: as for `LinearRegression`.
        precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import ElasticNetCV
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [3, 5, 7, 9, 11, 13]
        >>> model = ElasticNetCV(l1_ratio=[0.5, 1], alphas=[0.1, 1], cv=3).fit(X, y)
        >>> float(model.alpha_), float(model.l1_ratio_), model.mse_path_.shape
        (0.1, 1.0, (2, 2, 3))
    """

    path = staticmethod(enet_path)


class LassoCV(_ChosenByCrossValidation, linear_model.LassoCV):
    """`Lasso` at the alpha of least held-out squared error, as scikit-learn's class of this name.

    It sets `alpha_`, `alphas_`, and `mse_path_` with shape (alphas, splits).

    Args:
        alphas, eps, cv, fit_intercept, positive: as for `ElasticNetCV`.
        precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection: have no effect.

    Example:
        >>> from fitline.sklearn import LassoCV
        >>> model = LassoCV(cv=3).fit([[1], [2], [3], [4], [5], [6]], [3, 5, 7, 9, 11, 13])
        >>> model.coef_.round(3).tolist(), model.mse_path_.shape
        ([1.998], (100, 3))
    """

    path = staticmethod(lasso_path)

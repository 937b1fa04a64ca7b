"""Ridge regression at a given alpha."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model
from sklearn.base import _fit_context

from ..errors import OptionError
from ..limits import require_between
from ..threads import with_serial_blas
from .arrays import Arrays
from .base import FittedByFitline, estimator_for


class FittedAsRidge(FittedByFitline):
    def _fit_ridge(self, arrays: Arrays, alpha: Any, *, positive: bool = False) -> Self:
        """`alpha` is on the residual sum of squares, and not its mean. There is one, or one for each target."""
        alphas, targets = np.ravel(alpha).astype(float), arrays.targets.shape[1]
        if len(alphas) not in (1, targets):
            raise OptionError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {targets}. "
                "Give one alpha, or one for each target."
            )
        fits = []
        for value in dict.fromkeys(alphas.tolist()):
            require_between("alpha", value, 0, closed=True)
            positions = np.flatnonzero(alphas == value).tolist() if len(alphas) > 1 else None
            fits += self._fit_targets(arrays, estimator_for(value / arrays.total_weight, positive=positive), positions)
        return self._adopt(fits, arrays)


class Ridge(FittedAsRidge, linear_model.Ridge):
    """Minimises |y − Xb|² + alpha |b|², as scikit-learn's class of this name.

    Args:
        alpha: the penalty's strength, or one for each target.
        fit_intercept, positive: as for `LinearRegression`.
        solver: is checked, and sets `solver_` to the solver that scikit-learn would use. The fit is the same for all.
        copy_X, max_iter, tol, random_state: have no effect.

    Example:
        >>> from fitline.sklearn import Ridge
        >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9).tolist()
        [1.0]
    """

    @_fit_context(prefer_skip_nested_validation=True)
    @with_serial_blas
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, of shape (rows,) or (rows, targets), to `X`, with a `sample_weight` for each row if it is given."""
        arrays = Arrays.checked(self, X, y, sample_weight)
        solver = self._resolved_solver(issparse(arrays.X))
        self._fit_ridge(arrays, self.alpha, positive=self.positive)
        self.solver_ = solver
        self.n_iter_ = np.ones(arrays.targets.shape[1], np.int32) if solver in ("sag", "saga", "lsqr") else 1
        return self

    def _resolved_solver(self, sparse: bool) -> str:
        """The name that scikit-learn would record. What it would refuse is refused."""
        if self.positive:
            if self.solver not in ("auto", "lbfgs"):
                raise OptionError(f"solver={self.solver!r} does not support positive fitting. Use solver='auto'.")
            return "lbfgs"
        if self.solver == "lbfgs":
            raise OptionError("The 'lbfgs' solver can be used only when positive=True. Use solver='auto'.")
        if not sparse:
            return "cholesky" if self.solver == "auto" else self.solver
        if self.solver == "svd" or (self.fit_intercept and self.solver in ("cholesky", "saga")):
            raise OptionError(f"solver={self.solver!r} does not support this fit to sparse data. Use solver='auto'.")
        if self.solver == "auto" or (self.fit_intercept and self.solver == "sag" and not self._is_loose()):
            return "sparse_cg"
        return self.solver

    def _is_loose(self) -> bool:
        """Only with such settings does scikit-learn keep "sag" for sparse data with an intercept."""
        return self.max_iter is None and self.tol > 1e-4

"""X, y and the sample weights: checked by scikit-learn's rules, and opened as fitline's rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, validate_data

from ..errors import DataError
from ..estimators.penalised import Ridge
from ..estimators.protocol import Estimator
from ..limits import COLUMNS, FEW_COLUMNS
from ..rows.holding import held
from ..rows.observations import Observations
from ..rows.tally import Tally
from ..solvers.columns import HeldRows
from ..sources import Source
from ..specification import Specification, specify_arrays

# The fit finds a NaN for nothing, where scikit-learn's validation would take a pass.
RULES_FOR_X: dict[str, Any] = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}
RULES_FOR_Y = RULES_FOR_X | {"accept_sparse": False, "ensure_2d": False}


class Arrays(NamedTuple):
    X: Any  # dense, or compressed sparse rows
    y: np.ndarray  # (rows,) or (rows, targets)
    weights: np.ndarray | None = None

    @classmethod
    def checked(cls, estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, *, reset: bool = True) -> Arrays:
        """With `reset` the estimator records the number and names of the columns, and otherwise they must match."""
        X, y = validate_data(estimator, X, y, reset=reset, validate_separately=(RULES_FOR_X, RULES_FOR_Y))
        if X.shape[0] != len(y):
            check_consistent_length(X, y)
        if sample_weight is None:
            return cls(X, y)
        return cls(X, y, _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True))

    @property
    def targets(self) -> np.ndarray:
        """(rows, targets)"""
        return self.y.reshape(len(self.y), -1)

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    @property
    def result_type(self) -> type[np.floating]:
        """That of the coefficients. The arithmetic is never in less than float64."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    @property
    def is_wide(self) -> bool:
        """Whether a penalised fit works on the rows, and not on the moments."""
        rows, columns = self.X.shape
        return columns > COLUMNS or columns >= max(rows, FEW_COLUMNS + 1)

    def dense_X(self) -> np.ndarray:
        return self.X if isinstance(self.X, np.ndarray) else self.X.toarray()

    def specified(self, estimator: Estimator, *, intercept: bool) -> tuple[Specification, Source]:
        targets = self.targets
        return specify_arrays(
            self.X, targets, estimator, intercept=intercept, responses=targets.shape[1], weights=self.weights
        )

    def observations(self, *, intercept: bool) -> Observations:
        """For a penalised fit, which takes any number of columns."""
        specification, source = self.specified(Ridge(), intercept=intercept)
        return specification.observations(source)


def held_complete(observations: Observations) -> HeldRows:
    rows = held(observations)
    require_complete(observations.tally)
    return rows


def require_complete(tally: Tally) -> None:
    """fitline drops a row that has a NaN, where scikit-learn refuses it."""
    if tally.missing:
        raise DataError(
            f"Input contains NaN, in {next(iter(tally.missing))}. Impute or drop those rows, or use "
            "fitline.fit_arrays, which drops them."
        )

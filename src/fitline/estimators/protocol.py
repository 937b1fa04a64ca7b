"""What an estimator must do, and what it may."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..errors import OptionError
from ..estimate import Covariance, Estimate, Fit, FitStatistics, JointFit
from ..inference.influence import influence_table
from ..inference.projection import Projection
from ..limits import COLUMNS
from ..rows.observations import Observations
from ..solvers.precision import SummedRows
from ..table import Table

if TYPE_CHECKING:
    from ..inference.covariance import RobustErrors


class Strengths(NamedTuple):
    l1: float
    l2: float
    standardize: bool


class Estimator(ABC):
    """A way of fitting. A subclass is a frozen dataclass, whose fields are its settings.

    Only `fit` is required. That gives predictions, plots, saving, groups, windows and cross-validation, the last three
    by real refits. Everything else is an ability that it has to claim: no default here assumes least squares.
    """

    keyword: ClassVar[str] = "solver"  # the argument of `fitline.fit` that takes it
    most_columns: ClassVar[int] = COLUMNS

    @abstractmethod
    def fit(self, rows: Observations) -> Fit:
        """Fit the rows' one target."""

    @property
    def reads_time(self) -> bool:
        """Whether its batches must hold the time column, if one is given."""
        return False

    # Describing a fit.

    @property
    def method(self) -> str:
        """As in "Linear regression by ..."."""
        return type(self).__name__

    def title(self, estimate: Estimate) -> str:
        kind = "Weighted linear" if estimate.selection.has_precision_weights else "Linear"
        return f"{kind} regression by {self.method}"

    def predicted(self, response: str) -> str:
        """What its line is of, in words, if that is not the response's centre."""
        return response

    def notes(self, estimate: Estimate) -> list[str]:
        return []

    def warnings(self, estimate: Estimate) -> list[str]:
        """Notes so grave that they come before the summary."""
        return []

    def facts(self, estimate: Estimate) -> list[str]:
        """More lines for the summary, below R²."""
        return []

    def alias_cause(self, estimate: Estimate, position: int) -> str | None:
        """Why a coefficient is aliased, if the design's own columns do not show it."""
        return None

    def r_squared(self, estimate: Estimate) -> float:
        """NaN where it has no meaning."""
        return math.nan

    def statistics(self, estimate: Estimate) -> FitStatistics:
        r_squared = self.r_squared(estimate)
        return FitStatistics(n=estimate.tally.n, r_squared=r_squared if math.isfinite(r_squared) else None)

    # Inference. Without these it is refused, with the `limitation` as the reason.

    def limitation(self, estimate: Estimate) -> str:
        return f"that is not defined for a fit by {self.method}"

    def covariance(self, estimate: Estimate) -> Covariance | None:
        """For standard errors, tests and confidence intervals. It needs the solution's `factor` and `variances`."""
        return None

    def with_errors(self, estimate: Estimate, rows: Any, errors: RobustErrors | None) -> Estimate:
        """The last step of a fit. `rows` are the observations, unless the `Fit` gave others."""
        return self.with_robust_errors(estimate, rows, errors) if errors else estimate

    def with_robust_errors(self, estimate: Estimate, rows: Observations, errors: RobustErrors) -> Estimate:
        raise OptionError(f"There can be no robust errors: {self.limitation(estimate)}.")

    def error_variance(self, estimate: Estimate) -> float | None:
        """Of a row of weight 1 about its prediction, for prediction intervals and for undoing a logarithm."""
        return None

    def influence(self, projection: Projection, rows: Callable[[], Observations]) -> Table:
        """What each row does to the fit. `rows` opens them."""
        projection.estimate.require_least_squares("influence measures")
        return influence_table(projection, rows())

    def has_own_moments(self) -> bool:
        """Whether the fit's moments are those of the model's columns, so that they give the cost anywhere."""
        return True

    def is_least_squares(self, estimate: Estimate) -> bool:
        """Whether the theory of least squares holds for this fit: ANOVA, VIF, influence and the checks rest on it."""
        return False

    # Short cuts. Without these the rows are fitted afresh, and an update is refused.

    # Whether groups and windows may take their estimates, errors and R² from `solvers.batched`.
    fits_in_batches: ClassVar[bool] = False
    # Whether a row's error, had it been left out, is its residual over one minus its leverage.
    has_leave_one_out_formula: ClassVar[bool] = False
    # Whether recombining the columns, as centring does, leaves the predictions as they were.
    is_equivariant: ClassVar[bool] = False
    # Whether a coefficient of exactly 0 is out of the model, so that a prediction does not need its column.
    drops_terms: ClassVar[bool] = False
    # Whether the solution's factor is the one that the moments give, so that a saved model can leave it out.
    factor_follows_from_moments: ClassVar[bool] = False

    @property
    def given_penalty(self) -> Strengths | None:
        """If it is least squares with just this elastic-net penalty, groups and windows are solved side by side."""
        return None

    @property
    def fits_from_moments(self) -> bool:
        """Whether it has `fit_moments`, and so can update, and fit many folds or responses from one pass."""
        return False

    def fit_moments(self, rows: SummedRows) -> JointFit:
        """Fit each of the rows' targets."""
        raise NotImplementedError

    def prefers_rows(self, rows: Observations) -> bool:
        """Whether, for a design of this shape, it has `fit_rows` and that is to be used in place of `fit_moments`."""
        return False

    def fit_rows(self, rows: Observations) -> JointFit:
        """Fit each of the rows' targets, without their moments."""
        raise NotImplementedError

    @property
    def why_not_from_moments(self) -> str:
        """The start of a sentence, for refusing an update."""
        return f"A fit by {self.method} needs all its rows"

"""The result of a fit, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .errors import FitlineError
from .formula import Design
from .moments import Moments
from .rows.selection import RowSelection
from .rows.tally import Tally
from .solvers.columns import ColumnMoments
from .solvers.iteration import Trace
from .solvers.solution import Solution, Solutions
from .sources import File
from .sources.file import NO_OPTIONS
from .threads import with_serial_blas

if TYPE_CHECKING:
    from .effects.fitted import Effects
    from .estimators.protocol import Estimator


class Fit(NamedTuple):
    """What an estimator finds. All but `rows` is saved."""

    moments: Moments  # of the rows used; a wide design's lack the products of columns, or the sparse columns
    solution: Solution
    converged: bool = True
    trace: Trace | None = None  # of an iteration
    path: np.ndarray | None = None  # of a tuned alpha: each one tried, its held-out RMSE, that one's error, estimates
    details: Mapping[str, Any] = {}  # the estimator's own numbers, text and arrays, which nothing else reads
    effects: Effects | None = None  # those that were absorbed
    rows: Any = None  # what the estimator's `with_errors` is to be given in place of the observations; it is not kept


class JointFit(NamedTuple):
    """The fits of several targets to the same columns."""

    moments: Moments
    solutions: Solutions
    details: Sequence[Mapping[str, Any]] = ()  # for each target, if there are any

    def for_target(self, index: int) -> Fit:
        return Fit(self.moments, self.solutions.for_target(index), details=self.details[index] if self.details else {})


class Sandwich(NamedTuple):
    """Robust errors, as the covariance of the effects in units of σ². Classical errors would make it the identity."""

    kind: str  # "heteroskedastic", "clustered" or "serial"
    label: str
    meat: np.ndarray  # (rank, rank)
    df: float
    undefined: np.ndarray  # (any number, rank): directions whose variance the residuals cannot show
    joint_meat: np.ndarray | None = None  # for tests of several things at once, if a repair left `meat` singular


class Covariance(NamedTuple):
    """The estimates' covariance is scale × T M T', where T is the solution's factor and M the meat, if there is one."""

    scale: float
    df: float  # of the t and F distributions that tests refer to
    sandwich: Sandwich | None = None


class FitStatistics(NamedTuple):
    """The numbers that describe a whole model, with None for those that it lacks."""

    n: int
    df_resid: int | None = None
    rank: int | None = None
    r_squared: float | None = None
    adj_r_squared: float | None = None
    sigma: float | None = None
    f_statistic: float | None = None
    f_df: int | None = None
    f_p: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    alpha: float | None = None
    converged: bool | None = None
    within_r_squared: float | None = None


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A fit, with what it was a fit of. What can be inferred from it is for its estimator to say."""

    estimator: Estimator
    design: Design
    selection: RowSelection
    tally: Tally
    fit: Fit
    sandwich: Sandwich | None = None
    notes: tuple[str, ...] = ()  # those that came from the rows
    options: File = NO_OPTIONS
    inputs: Sequence[str] = ()  # the files fitted, which saving must not replace; they are not saved themselves

    @property
    def moments(self) -> Moments:
        return self.fit.moments

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    @property
    def effects(self) -> Effects | None:
        return self.fit.effects

    @property
    def has_constant(self) -> bool:
        """Whether it has an intercept, or effects that span one."""
        return self.design.layout.intercept or self.effects is not None

    @property
    def warnings(self) -> list[str]:
        """What is to be said before anything else."""
        return [*self.tally.loss_warning(), *self.estimator.warnings(self)]

    @property
    def rank(self) -> int:
        dependencies = self.solution.dependencies
        return len(self.solution.estimates) - (0 if dependencies is None else dependencies.shape[1])

    @property
    def df_resid(self) -> int:
        return self.tally.n - self.rank - (self.effects.rank if self.effects else 0)

    @property
    def has_column_moments(self) -> bool:
        """Whether the mean and the spread of every column are known."""
        return self.moments.sparse_width == self.design.layout.sparse

    @property
    def has_all_moments(self) -> bool:
        """Whether the product of every pair of columns is known too."""
        return self.has_column_moments and not isinstance(self.moments, ColumnMoments)

    @cached_property
    @with_serial_blas
    def statistics(self) -> FitStatistics:
        return self.estimator.statistics(self)

    @property
    def covariance(self) -> Covariance | None:
        return self.estimator.covariance(self)

    @property
    def is_least_squares(self) -> bool:
        return self.estimator.is_least_squares(self)

    def require_covariance(self, purpose: str) -> Covariance:
        covariance = self.covariance
        if covariance is None:
            raise self.lacks(purpose)
        return covariance

    def require_least_squares(self, purpose: str) -> None:
        if not self.is_least_squares:
            raise self.lacks(purpose)

    def lacks(self, what: str) -> FitlineError:
        return FitlineError(f"This model has no {what}: {self.estimator.limitation(self)}.")

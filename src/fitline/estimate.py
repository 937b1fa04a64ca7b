"""The result of a fit, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .formula import Design
from .moments import Moments
from .solvers.progress import Descent
from .solvers.solution import Solution
from .sources import File
from .sources.file import NO_OPTIONS


class Weights(NamedTuple):
    column: str
    frequencies: bool  # whether they count repeated rows, rather than state each row's precision


class Tally(NamedTuple):
    """What became of the rows."""

    rows: int  # used
    n: float  # observations: the rows used, or the sum of their frequencies
    log_weights: float = 0.0
    incomplete: int = 0
    weightless: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012  (never changed in place)

    def merge(self, other: Tally) -> Tally:
        return Tally(*(mine + theirs for mine, theirs in zip(self, other)))  # type: ignore[operator]


class Sandwich(NamedTuple):
    """Robust errors, as the covariance of the effects: with T the solution's factor, that of the estimates is σ² T meat
    T'.
    """

    label: str
    meat: np.ndarray
    df: float
    blind: np.ndarray  # a row for each direction in which the meat is undefined, because a row of leverage 1 fixes it


class Penalised(NamedTuple):
    name: str
    alpha: float
    l1_ratio: float
    standardize: bool
    positive: bool  # whether the slopes are held at 0 or above
    gap: float | None  # the duality gap, unless it was solved directly
    path: np.ndarray | None  # after cross-validation: alpha, held-out RMSE, its standard error, then the coefficients


class Estimate(NamedTuple):
    design: Design
    weights: Weights | None
    tally: Tally
    moments: Moments  # without the sparse columns, if the design is too wide for them
    solution: Solution
    notes: tuple[str, ...] = ()
    options: File = NO_OPTIONS
    inputs: Sequence[str] = ()  # the files fitted, which saving must not replace; they are not saved themselves
    error: float = 0.0  # how far off an estimate or standard error may be, where that is beyond the promise
    required: tuple[str, ...] = ()  # the cluster columns, without which a row was not used
    robust: Sandwich | None = None
    descent: Descent | None = None
    penalised: Penalised | None = None

    @property
    def rank(self) -> int:
        dependencies = self.solution.dependencies
        return len(self.solution.estimates) - (0 if dependencies is None else dependencies.shape[1])

    @property
    def df_resid(self) -> float:
        return self.tally.n - self.rank

    @property
    def has_frequencies(self) -> bool:
        return bool(self.weights and self.weights.frequencies)

    @property
    def has_all_moments(self) -> bool:
        return self.moments.sparse_width == self.design.layout.sparse

    @property
    def why_no_inference(self) -> str | None:
        """Why least-squares theory does not apply to the estimates, if it does not."""
        if self.penalised:
            return "a penalty biases the estimates, so ordinary standard errors and tests do not apply"
        if self.descent and not self.descent.converged:
            return "the descent has not converged, so these are not the least-squares estimates"
        if not self.has_all_moments:
            return "the design is too wide for its covariance to be kept"
        return None

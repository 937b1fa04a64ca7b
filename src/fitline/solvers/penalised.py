"""Ridge, lasso and elastic net on the moments: RSS/(2n) + alpha (l1_ratio |b|_1 + (1 - l1_ratio)/2 |b|_2^2)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ..block import Layout
from ..errors import ConvergenceError
from ..extended import Numbers, like, rounded
from ..jit import Loop, helper
from ..limits import require_between
from ..moments import Moments
from .descent import standard_units
from .solution import Problem, Solution

PATH_LENGTH = 100
# Duality gaps, as shares of the cost of the model without slopes.
_FINAL_GAP = 1e-12
_PATH_GAP = 1e-8
_SWEEPS = 200
_ROUNDS = 1000


class Penalty:
    alpha: float | None
    l1_ratio: float
    standardize: bool

    def __post_init__(self) -> None:
        if self.alpha is not None:
            require_between("alpha", self.alpha, 0, closed=True)
        require_between("l1_ratio", self.l1_ratio, 0, 1, closed=True)


@dataclass(frozen=True)
class Ridge(Penalty):
    """A penalty on squares. `alpha=None` is chosen by cross-validation; `standardize` puts it on scaled columns."""

    alpha: float | None = None
    _: KW_ONLY
    standardize: bool = True
    l1_ratio: ClassVar[float] = 0.0  # type: ignore[misc]


@dataclass(frozen=True)
class Lasso(Penalty):
    """A penalty on absolute values, which sets some coefficients to exactly 0. Its settings are `Ridge`'s."""

    alpha: float | None = None
    _: KW_ONLY
    standardize: bool = True
    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """`l1_ratio` of the lasso's penalty, and the rest of ridge's."""

    alpha: float | None = None
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True


class Slopes:
    """The cost as a function of the penalised slopes alone, with the intercept at its best: b'Cb/2 - c'b + total/2."""

    def __init__(self, moments: Moments, layout: Layout, standardize: bool, positive: bool = False) -> None:
        self.problem, self.positive = Problem.of(moments, layout), positive
        means, spreads = standard_units(moments, layout)
        self.free = np.flatnonzero(spreads > 1e-14 * np.abs(means))[layout.intercept :]
        self.scales = spreads[self.free] if standardize else np.ones(len(self.free))
        gram = self.problem.gram
        if layout.intercept:
            gram = gram - gram[:, :1] * (gram[0] / gram[0, 0])
        gram = rounded(gram) / moments.weight
        self.curvature = gram[np.ix_(self.free, self.free)] / self.scales / self.scales[:, None]
        self.pull, self.total = gram[self.free, -1] / self.scales, max(float(gram[-1, -1]), 0.0)

    def alphas(self, l1_ratio: float, rows: int) -> np.ndarray:
        """From where every slope is 0, or nearly, down to almost no penalty."""
        if l1_ratio == 0:
            sizes = self.curvature.diagonal() if len(self.free) else np.ones(1)
            return np.geomspace(1e3 * sizes.max(), 1e-6 * sizes.min(), PATH_LENGTH)
        top = np.abs(self.pull).max(initial=0) / l1_ratio or 1.0
        if rows <= len(self.free) or not len(self.free):
            return np.geomspace(top, 1e-2 * top * l1_ratio, PATH_LENGTH)
        # The end must be slight even for the column with the least spread, in both parts of the penalty.
        least = float(self.curvature.diagonal().min())
        bottom = min(1e-4 * (least * self.total) ** 0.5, 1e-4 * top, 1e-4 * least / max(1 - l1_ratio, 1e-300))
        return np.geomspace(top, bottom or top, PATH_LENGTH)

    def path(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        """The slopes at each alpha, each found from the one before."""
        if l1_ratio == 0 and not self.positive:
            values, vectors = np.linalg.eigh(self.curvature)
            return (self.pull @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T
        path, done = np.zeros((len(alphas) + 1, len(self.free))), 0
        while (done := done + self._sweep(path[done:], alphas[done:], l1_ratio, _PATH_GAP)) < len(alphas):
            path[done + 1] = self.minimise(alphas[done], l1_ratio, path[done + 1], _PATH_GAP)[0]
            done += 1
        return path[1:]

    def minimise(
        self, alpha: float, l1_ratio: float, start: np.ndarray, gap: float = _FINAL_GAP
    ) -> tuple[np.ndarray, float]:
        """The slopes and their duality gap. Coordinate descent finds the signs, and a linear solve finishes."""
        l1, l2, pair = alpha * l1_ratio, alpha * (1 - l1_ratio), np.array([start, start])
        for _ in range(_ROUNDS):
            self._sweep(pair, np.array([alpha]), l1_ratio, gap)
            pair[0] = slopes = self._solve_on_signs(pair[1], l1, l2)
            residual = self.pull - self.curvature @ slopes
            found = _duality_gap(slopes, residual, self.pull, self.total, l1, l2, self.positive)
            # With little or no penalty the dual is degenerate, and the optimality conditions must speak instead.
            outside = np.maximum((residual if self.positive else np.abs(residual)) - l1, 0)
            violation = np.where(slopes == 0, outside, np.abs(residual - l2 * slopes - l1 * np.sign(slopes)))
            noise = 1e-13 * (np.abs(self.curvature) @ np.abs(slopes) + np.sqrt(self.curvature.diagonal() * self.total))
            if found <= gap * self.total or (violation <= noise).all():
                return slopes, max(found, 0.0)
        raise ConvergenceError(
            f"The penalised fit at alpha {alpha:g} did not converge. Use a larger alpha, or standardise."
        )

    def centred(self, slopes: np.ndarray) -> np.ndarray:
        """A row of centred coefficients, intercept included, for each row of slopes."""
        gram = rounded(self.problem.gram)
        centred = np.zeros((*slopes.shape[:-1], len(gram) - 1))
        centred[..., self.free] = slopes / self.scales
        if self.problem.layout.intercept:
            centred[..., 0] = (gram[0, -1] - centred @ gram[0, :-1]) / gram[0, 0]
        return centred

    def ridged(self, alpha: float) -> Problem:
        """Ridge as least squares, with the penalty on the diagonal. A constant column is held at 0."""
        problem = self.problem
        held = np.setdiff1d(np.arange(problem.layout.intercept, len(problem.gram) - 1), self.free)
        gram: Numbers = problem.gram.copy()
        gram[held] = gram[:, held] = 0.0
        added = np.zeros(len(gram))
        added[self.free], added[held] = alpha * problem.weight * self.scales**2, 1.0
        diagonal = np.diag_indices(len(gram))
        gram[diagonal] = gram[diagonal] + added
        return problem._replace(gram=gram, bulk=problem.bulk + added)

    def solution(self, centred: Numbers) -> Solution:
        return self.problem.solution(like(self.problem.gram, centred))

    def _sweep(self, path: np.ndarray, alphas: np.ndarray, l1_ratio: float, gap: float) -> int:
        steps = 20 * len(alphas) * len(self.free) ** 2
        return _follow(
            steps,
            self.curvature,
            self.pull,
            self.total,
            alphas,
            float(l1_ratio),
            self.positive,
            gap,
            path,
            self.pull.copy(),
        )

    def _solve_on_signs(self, slopes: np.ndarray, l1: float, l2: float) -> np.ndarray:
        """Head for the minimum with the present signs, dropping each slope that reaches 0 on the way."""
        slopes = slopes.copy()
        while len(on := np.flatnonzero(slopes)):
            matrix = self.curvature[np.ix_(on, on)] + l2 * np.eye(len(on))
            downhill = self.pull[on] - l1 * np.sign(slopes[on]) - matrix @ slopes[on]
            move = np.linalg.solve(matrix + np.diag(1e-13 * matrix.diagonal()), downhill)
            with np.errstate(all="ignore"):
                shares = np.where(move * slopes[on] < 0, -slopes[on] / move, np.inf)
            slopes[on] += min(shares.min(), 1) * move
            if shares.min() > 1:
                break
            slopes[on[shares.argmin()]] = 0
        return slopes


@helper
def _duality_gap(slopes: Any, residual: Any, pull: Any, total: float, l1: float, l2: float, positive: bool) -> float:
    """The objective, less the dual's at the residuals scaled to be feasible. No slopes can be better by more."""
    largest = explained = along = absolute = squares = 0.0
    for j in range(len(slopes)):
        tension = residual[j] - l2 * slopes[j]
        largest = max(largest, tension if positive else abs(tension))
        explained += pull[j] * slopes[j]
        along += residual[j] * slopes[j]
        absolute += abs(slopes[j])
        squares += slopes[j] * slopes[j]
    scale = l1 / largest if largest > l1 else 1.0
    return (
        (1 + scale * scale) * (total - explained - along + l2 * squares) / 2
        + l1 * absolute
        - scale * (total - explained)
    )


@Loop
def _follow(
    curvature: Any,
    pull: Any,
    total: float,
    alphas: Any,
    l1_ratio: float,
    positive: bool,
    gap: float,
    path: Any,
    residual: Any,
) -> int:
    """Coordinate descent from `path[0]`, filling a row for each alpha. Returns how many reached the gap.

    `residual` comes as a copy of `pull`.
    """
    count = len(pull)
    for j in range(count):
        for k in range(count):
            residual[k] -= curvature[j, k] * path[0, j]
    for index in range(len(alphas)):
        l1, l2, slopes = alphas[index] * l1_ratio, alphas[index] * (1 - l1_ratio), path[index + 1]
        for j in range(count):
            slopes[j] = path[index, j]
        for _ in range(_SWEEPS):
            for j in range(count):
                target = residual[j] + curvature[j, j] * slopes[j]
                shrunk = target - l1 if target > l1 else target + l1 if target < -l1 and not positive else 0.0
                updated = shrunk / (curvature[j, j] + l2)
                if updated != slopes[j]:
                    change, slopes[j] = updated - slopes[j], updated
                    for k in range(count):
                        residual[k] -= curvature[j, k] * change
            if _duality_gap(slopes, residual, pull, total, l1, l2, positive) <= gap * total:
                break
        else:
            return index
    return len(alphas)

"""Ridge, lasso and elastic net on the moments. Each minimises

RSS/(2n) + l1 |b|₁ + l2 |b|₂² / 2,    with l1 = alpha × l1_ratio and l2 = alpha × (1 − l1_ratio).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from ..block import Layout
from ..errors import ConvergenceError
from ..extended import ALL_SLICES, ROUNDOFF, rounded
from ..jit import Loop, helper
from ..moments import Moments
from ..moments.moments import MANY_SLOTS
from ..threads.products import equal_slices, share_out
from . import lapack
from .active_set import ActiveSet, approach
from .cholesky import upper_factor
from .precision import PROMISE, SummedRows
from .problem import Problem, penalised_columns
from .ridge_path import ridge_path

PATH_LENGTH = 100
# Duality gaps, as shares of the response's variance.
FINAL_GAP = 1e-12
PATH_GAP = 1e-8
_LEAST_FELT = 1e-9  # the weakest penalty, in standard units, that tells exact fits apart
_SWEEPS = 200  # of coordinate descent, before a linear solve is tried
_WARM_SWEEPS = 3  # the same, from the solution at a neighbouring alpha
_TRIAL_SWEEPS = 8  # between checks that descent alone is converging quickly
_ROUNDS = 1000
_MOST_FOR_DESCENT = 100  # columns; with more, the active-set method is quicker unless descent converges at once


def moments_for_covariances(rows: SummedRows) -> Moments:
    """The rows are summed again if their covariances need it."""
    return rows.resummed(ALL_SLICES) if covariances_cancel(rows.moments, rows.layout) else rows.moments


def covariances_cancel(moments: Moments, layout: Layout) -> bool:
    """Whether a column's mean so dwarfs its spread that float64 moments lack the digits.

    That may be so of a sparse column, which is summed with no shift, and of an integer or a time of over 14 digits.
    """
    long_integers = [slot for slot in layout.exact if slot < layout.dense and abs(moments.shift[slot]) > 1e14]
    if moments.precise or not (layout.intercept and (layout.sparse or long_integers)):
        return False
    squares = moments.centred_squares()
    cancels = moments.roundoff * moments.all_gross_squares() > PROMISE * squares
    is_rounded = ROUNDOFF * np.abs(moments.shift) > PROMISE * np.sqrt(squares[: layout.dense] / moments.weight)
    return bool(cancels[layout.dense :].any() or is_rounded[long_integers].any())


def not_converged(alpha: float) -> ConvergenceError:
    return ConvergenceError(
        f"The penalised fit at alpha {alpha:g} did not converge. Use a larger alpha, or standardise."
    )


class Cost(ABC):
    """RSS/(2n) as a function of the scaled slopes, whether it is known from the moments or from the rows."""

    positive: bool  # whether the slopes are held at 0 or above
    covariances: np.ndarray  # of each column with the target
    variance: float  # of the target
    variances: np.ndarray  # of the columns that vary

    @abstractmethod
    def downhill(self, slopes: np.ndarray) -> np.ndarray:
        """Each column's covariance with the residuals."""

    @abstractmethod
    def gradient_rounding(self, slopes: np.ndarray) -> np.ndarray:
        """The most that rounding may have put into each of those."""

    @abstractmethod
    def exact_path(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        """A row of slopes for each alpha, as accurate as a single fit."""

    def alpha_max(self, l1_ratio: float) -> float:
        """The least alpha at which every slope is 0. `l1_ratio` is above 0."""
        largest = float((self.covariances if self.positive else np.abs(self.covariances)).max(initial=0))
        alpha = largest / l1_ratio
        return alpha if alpha * l1_ratio >= largest else float(np.nextafter(alpha, np.inf))

    def alphas(self, l1_ratio: float, rows: int) -> np.ndarray:
        """From where every slope is 0, or nearly, down to almost no penalty."""
        count = len(self.variances)
        if l1_ratio == 0:
            variances = self.variances if count else np.ones(1)
            return np.geomspace(1e3 * variances.max(), 1e-6 * variances.min(), PATH_LENGTH)
        top = self.alpha_max(l1_ratio) or 1.0
        if rows <= count or not count:
            return np.geomspace(top, 1e-2 * top * l1_ratio, PATH_LENGTH)
        # The end must be slight even for the column with the least variance, in both parts of the penalty.
        least = float(self.variances.min())
        bottom = 1e-4 * min((least * self.variance) ** 0.5, top, least / max(1 - l1_ratio, 1e-300))
        return np.geomspace(top, bottom or top, PATH_LENGTH)

    def gap(self, slopes: np.ndarray, alpha: float, l1_ratio: float, downhill: np.ndarray | None = None) -> float:
        """A bound on how far the objective at these slopes is above its minimum."""
        l1, l2 = float(alpha * l1_ratio), float(alpha * (1 - l1_ratio))
        downhill = self.downhill(slopes) if downhill is None else downhill
        if l1 == 0 and self.is_optimal(slopes, downhill, l1, l2):  # the lasso's dual would give only half the variance
            return 0.0
        cost = (self.covariances, float(self.variance), l1, l2, bool(self.positive))
        return max(float(_gap_loop(5 * len(slopes), np.ascontiguousarray(slopes), downhill, *cost)), 0.0)

    def limit_of_path(self, alpha: float, l1_ratio: float, rows: float) -> np.ndarray | None:
        """The slopes at a penalty that rounding would hide, where there are enough columns to fit every row exactly.

        Any exact fit would then pass for the minimum. The path has all but stopped moving by the least alpha that is
        felt, so the slopes are taken from there, if their gap at this alpha is small enough.
        """
        if not (alpha and l1_ratio and self.variance and rows <= len(self.variances)):
            return None
        least = float(self.variances.min())
        strength = alpha * max(l1_ratio / (least * self.variance) ** 0.5, (1 - l1_ratio) / least)
        if not 0 < strength < _LEAST_FELT:
            return None
        slopes = self.exact_path(approach(self.alpha_max(l1_ratio), alpha * _LEAST_FELT / strength), l1_ratio)[-1]
        return slopes if self.gap(slopes, alpha, l1_ratio) <= FINAL_GAP * self.variance else None

    def is_optimal(self, slopes: np.ndarray, downhill: np.ndarray, l1: float, l2: float) -> bool:
        """Whether the Karush-Kuhn-Tucker conditions hold to rounding."""
        at_zero = np.maximum((downhill if self.positive else np.abs(downhill)) - l1, 0)
        elsewhere = np.abs(downhill - l2 * slopes - l1 * np.sign(slopes))
        return bool((np.where(slopes == 0, at_zero, elsewhere) <= self.gradient_rounding(slopes)).all())


class PenalisedCost(Cost):
    """RSS/(2n) as a function of the scaled slopes b alone, with the intercept at its best: b'Hb/2 − c'b + v/2.

    H is the covariance matrix of the scaled columns, c their covariances with the target, and v its variance.
    """

    def __init__(self, moments: Moments, layout: Layout, *, standardize: bool, positive: bool = False) -> None:
        """`positive` holds the slopes at 0 or above."""
        self.problem = problem = Problem.of(moments, layout)
        self.positive = positive
        self.varying, self.scales = penalised_columns(moments, layout, standardize)
        gram, cross, squares = problem.gram, problem.cross[0], problem.squares[0]
        if layout.intercept:  # about the means exactly, and not only near them
            squares = squares - cross[0] * (cross[0] / gram[0, 0])
            cross = cross - gram[0] / gram[0, 0] * cross[0]
        self.hessian = _scaled_covariances(problem, self.varying, self.scales)
        self.variances = self.hessian.diagonal()
        self.covariances = rounded(cross)[self.varying] / moments.weight / self.scales
        self.variance = max(float(squares) / moments.weight, 0.0)

    def path(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        """A row of slopes for each alpha, each found from the one before. They are close enough to choose among."""
        if l1_ratio == 0 and not self.positive:
            return ridge_path(self.hessian, self.covariances, alphas)
        path = np.zeros((1 + len(alphas), len(self.varying)))  # the first row is where it starts
        done = len(exact := self._by_active_set(alphas, l1_ratio))
        path[1 : 1 + done] = exact
        while done < len(alphas):
            done += self._descend(path[done:], alphas[done:], l1_ratio, PATH_GAP)
            if done < len(alphas):  # coordinate descent alone is too slow at this one
                path[done + 1], _ = self.minimise(alphas[done], l1_ratio, start=path[done + 1], gap=PATH_GAP)
                done += 1
        return path[1:]

    def exact_path(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        """As `path`, with each row as accurate as a single fit."""
        alphas = np.ascontiguousarray(alphas, float)
        path = np.zeros((1 + len(alphas), len(self.varying)))
        done = len(exact := self._by_active_set(alphas, l1_ratio))
        path[1 : 1 + done] = exact
        done += self._descend(path[done:], alphas[done:], l1_ratio, FINAL_GAP)
        # Once coordinate descent alone is too slow it stays so, and a few sweeps find the signs that change.
        for index in range(done, len(alphas)):
            path[index + 1], _ = self.minimise(alphas[index], l1_ratio, start=path[index], sweeps=_WARM_SWEEPS)
        return path[1:]

    def minimise(
        self,
        alpha: float,
        l1_ratio: float,
        *,
        start: np.ndarray | None = None,
        gap: float = FINAL_GAP,
        sweeps: int = _SWEEPS,
    ) -> tuple[np.ndarray, float]:
        """The slopes and their duality gap. Coordinate descent finds the signs, and a linear solve finishes.

        `sweeps` is the most before the first solve.
        """
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        slopes = np.zeros(len(self.varying)) if start is None else start
        if start is None and l1 and (close := self._without_a_start(alpha, l1_ratio)) is not None:
            slopes, sweeps = close, 1
            if (found := self.gap(slopes, alpha, l1_ratio)) <= gap * self.variance:
                return slopes, found
        for _ in range(_ROUNDS):
            start_and_end = np.array([slopes, slopes])
            self._descend(start_and_end, np.array([alpha]), l1_ratio, gap, sweeps)
            slopes = self._solve_on_signs(start_and_end[1], l1, l2)
            found = self.gap(slopes, alpha, l1_ratio)
            # With little penalty the dual is nearly degenerate, and the optimality conditions must speak instead.
            if found <= gap * self.variance or self.is_optimal(slopes, self.downhill(slopes), l1, l2):
                return slopes, found
            sweeps = min(2 * sweeps, _SWEEPS)
        raise not_converged(alpha)

    def downhill(self, slopes: np.ndarray) -> np.ndarray:
        return self.covariances - self.hessian @ slopes

    def gradient_rounding(self, slopes: np.ndarray) -> np.ndarray:
        return 1e-13 * (np.abs(self.hessian) @ np.abs(slopes) + np.sqrt(self.variances * self.variance))

    def centred(self, slopes: np.ndarray) -> np.ndarray:
        """A row of centred coefficients, intercept included, for each row of scaled slopes."""
        gram, cross = rounded(self.problem.gram), rounded(self.problem.cross)[0]
        centred = np.zeros((*slopes.shape[:-1], len(gram)))
        centred[..., self.varying] = slopes / self.scales
        if self.problem.layout.intercept:
            centred[..., 0] = (cross[0] - centred @ gram[0]) / gram[0, 0]
        return centred

    def _without_a_start(self, alpha: float, l1_ratio: float) -> np.ndarray | None:
        """For many columns, the slopes to rounding, or with their signs settled and only a linear solve to go.

        Descent is tried for as long as it converges quickly, and then the active-set method.
        """
        if len(self.varying) <= _MOST_FOR_DESCENT:
            return None
        start_and_end, last_move = np.zeros((2, len(self.varying))), np.inf
        while True:
            self._descend(start_and_end, np.array([alpha]), l1_ratio, 0.0, _TRIAL_SWEEPS)
            move = math.sqrt((start_and_end[1] - start_and_end[0]) ** 2 @ self.variances)
            if move <= 1e-12 * self.variance**0.5:
                return start_and_end[1]
            if not move < last_move / 4:
                break
            if move > last_move / 30 and np.array_equal(*np.sign(start_and_end)):
                return start_and_end[1]
            start_and_end[0], last_move = start_and_end[1], move
        alphas = approach(self.alpha_max(l1_ratio), alpha)
        exact = self._by_active_set(alphas, l1_ratio)
        return exact[-1] if len(exact) == len(alphas) else None

    def _by_active_set(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        """The exact slopes for the first so many alphas: for none, if with so few columns descent is quicker."""
        count = len(self.varying)
        if count <= _MOST_FOR_DESCENT:
            return np.empty((0, count))
        state = ActiveSet.empty(count)
        return state.follow(self.hessian, self.covariances, self.variance, alphas, l1_ratio, self.positive)

    def _descend(self, path: np.ndarray, alphas: np.ndarray, l1_ratio: float, gap: float, sweeps: int = _SWEEPS) -> int:
        steps = 20 * len(alphas) * len(self.varying) ** 2  # about 20 sweeps an alpha; it decides whether to compile
        cost, downhill = (self.hessian, self.covariances, self.variance), self.covariances.copy()
        return _coordinate_descent(
            steps, cost, alphas, float(l1_ratio), bool(self.positive), gap, sweeps, path, downhill
        )

    def _solve_on_signs(self, slopes: np.ndarray, l1: float, l2: float) -> np.ndarray:
        """Head for the minimum with the present signs, dropping each slope that reaches 0 on the way."""
        slopes = slopes.copy()
        while len(active := np.flatnonzero(slopes)):
            hessian, diagonal = self.hessian[np.ix_(active, active)], np.diag_indices(len(active))
            hessian[diagonal] += l2
            downhill = self.covariances[active] - l1 * np.sign(slopes[active]) - hessian @ slopes[active]
            hessian[diagonal] += 1e-13 * hessian[diagonal]  # in case the active columns are dependent
            move = _solved(hessian, downhill)
            with np.errstate(all="ignore"):  # the share of the move at which each slope would reach 0
                shares = np.where(move * slopes[active] < 0, -slopes[active] / move, np.inf)
            slopes[active] += min(shares.min(), 1) * move
            if shares.min() > 1:
                break
            slopes[active[shares.argmin()]] = 0
        return slopes


def _solved(hessian: np.ndarray, downhill: np.ndarray) -> np.ndarray:
    """By Cholesky's method if there are many columns, unless rounding keeps that from working."""
    if len(hessian) >= MANY_SLOTS:
        with suppress(np.linalg.LinAlgError):
            return lapack.solve_factorised(upper_factor(hessian), downhill[None])[0]
    return np.linalg.solve(hessian, downhill)


def _scaled_covariances(problem: Problem, varying: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Of the columns at those positions, each over its scale. A few rows at a time stay in the cache."""
    count, gram, units = len(varying), problem.gram, 1 / (scales * problem.weight**0.5)
    is_a_run = count and varying[-1] - varying[0] == count - 1
    columns = slice(varying[0], varying[-1] + 1) if is_a_run else varying
    covariances = np.empty((count, count))
    means = gram[0, columns] / gram[0, 0] if problem.layout.intercept else None

    def fill(rows: slice) -> None:
        products = gram[varying[rows]]
        centred = products[:, columns] if means is None else products[:, columns] - products[:, :1] * means
        np.multiply(rounded(centred), units, out=covariances[rows])
        covariances[rows] *= units[rows, None]

    share_out(fill, equal_slices(count, count**2 // 2**16 + 1), multiplications=16 * count**2)
    return covariances


@helper
def _duality_gap(
    slopes: np.ndarray,
    downhill: np.ndarray,
    covariances: np.ndarray,
    variance: float,
    l1: float,
    l2: float,
    positive: bool,
) -> float:
    """The objective, less the dual's at the residuals scaled to be feasible. No slopes can be better by more.

    `downhill` is c − Hb: each column's covariance with the residuals.
    """
    largest = explained = along = absolute = squares = 0.0
    for j in range(len(slopes)):
        dual_value = downhill[j] - l2 * slopes[j]
        largest = max(largest, dual_value if positive else abs(dual_value))
        explained += covariances[j] * slopes[j]
        along += downhill[j] * slopes[j]
        absolute += abs(slopes[j])
        squares += slopes[j] * slopes[j]
    scale = l1 / largest if largest > l1 else 1.0
    residual_variance = variance - explained - along + l2 * squares  # with ridge's part as extra rows
    return (1 + scale * scale) * residual_variance / 2 + l1 * absolute - scale * (variance - explained)


_gap_loop = Loop(_duality_gap)


@helper
def soft_threshold(value: float, l1: float, positive: bool) -> float:
    if value > l1:
        return value - l1
    if value < -l1 and not positive:
        return value + l1
    return 0.0


@Loop
def _coordinate_descent(
    cost: tuple[np.ndarray, np.ndarray, float],
    alphas: np.ndarray,
    l1_ratio: float,
    positive: bool,
    gap: float,
    sweeps: int,
    path: np.ndarray,
    downhill: np.ndarray,
) -> int:
    """From `path[0]`, fill a row of `path` for each alpha. Returns how many in turn reached the gap within the sweeps.

    `cost` is (H, c, v). `downhill` comes as a copy of c, and is kept at c − Hb.
    """
    hessian, covariances, variance = cost
    count = len(covariances)
    for j in range(count):
        slope = path[0, j]
        if slope != 0:
            for k in range(count):
                downhill[k] -= hessian[j, k] * slope
    for index in range(len(alphas)):
        l1, l2 = alphas[index] * l1_ratio, alphas[index] * (1 - l1_ratio)
        slopes = path[index + 1]
        for j in range(count):
            slopes[j] = path[index, j]
        for _ in range(sweeps):
            for j in range(count):
                best = soft_threshold(downhill[j] + hessian[j, j] * slopes[j], l1, positive) / (hessian[j, j] + l2)
                if best != slopes[j]:
                    change = best - slopes[j]
                    slopes[j] = best
                    for k in range(count):
                        downhill[k] -= hessian[j, k] * change
            if _duality_gap(slopes, downhill, covariances, variance, l1, l2, positive) <= gap * variance:
                break
        else:
            return index
    return len(alphas)

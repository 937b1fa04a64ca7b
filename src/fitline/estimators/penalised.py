"""Ridge, lasso and elastic net, with alpha given or chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..advice import spelt
from ..block import Layout
from ..errors import ConvergenceError, DataError, OptionError
from ..estimate import Estimate, Fit, FitStatistics, JointFit
from ..extended import ALL_SLICES, like
from ..inference import goodness
from ..limits import COLUMNS, FEW_COLUMNS, WIDE_COLUMNS, require_between
from ..rows.folds import Folds, FoldSums, seeded_folds, sum_by_fold
from ..rows.forward import forward_folds
from ..rows.holding import has_at_most, held
from ..rows.observations import Observations
from ..rows.summed import summed
from ..solvers.aliases import solve_choosing_aliases
from ..solvers.columns import ScaledColumns
from ..solvers.normal_cg import UNDETERMINED, accuracy
from ..solvers.penalised import PenalisedCost, covariances_cancel, moments_for_covariances
from ..solvers.penalised_rows import RowsCost, ridge_slopes
from ..solvers.precision import PROMISE, SummedRows
from ..solvers.problem import Problem
from ..solvers.ridge import solve_ridge
from ..solvers.solution import uncentred
from ..threads import ordered_map
from .protocol import Estimator, Strengths

_ALPHA_FOLDS = 10
_ROWS_A_COLUMN = 10  # with up to this many, a lasso's alpha is chosen on the rows
_BEYOND_BEST = 10  # a grid that was cut short must go this many alphas past the best one


class Penalty(Estimator):
    """Minimises RSS/(2n) + alpha (l1_ratio |b|₁ + (1 − l1_ratio) |b|₂² / 2)."""

    alpha: float | None
    l1_ratio: float
    standardize: bool
    positive: ClassVar[bool] = False  # whether the slopes are held at 0 or above

    keyword = "penalty"
    most_columns = WIDE_COLUMNS
    drops_terms = True
    why_not_from_moments = "An alpha chosen by cross-validation needs every row's fold"

    def __post_init__(self) -> None:
        if self.alpha is not None:
            require_between(spelt(python="alpha", command="The penalty"), self.alpha, 0, closed=True)
        require_between("l1_ratio", self.l1_ratio, 0, 1, closed=True)

    def fit(self, rows: Observations) -> Fit:
        if self.alpha is not None:
            return (self.fit_rows(rows) if self.prefers_rows(rows) else self.fit_moments(summed(rows))).for_target(0)
        folds = _folds_for_alpha(rows)
        fit = self._choose_on_rows(rows, folds) if self.prefers_rows(rows) else self._choose_on_moments(rows, folds)
        return fit._replace(details={**fit.details, "forward_folds": len(folds.held_out)}) if folds.is_forward else fit

    def prefers_rows(self, rows: Observations) -> bool:
        columns = len(rows.layout.columns) - rows.layout.intercept
        if columns > COLUMNS:
            return True
        if columns <= FEW_COLUMNS or self.alpha == 0:
            return False
        # Ten folds' moments are larger than rows that are a few times as many as the columns.
        is_lasso_path = self.alpha is None and self.l1_ratio > 0 and rows.layout.dense > FEW_COLUMNS
        return has_at_most(rows, _ROWS_A_COLUMN * columns if is_lasso_path else columns)

    def fit_rows(self, rows: Observations) -> JointFit:
        assert self.alpha is not None
        if not (self.alpha or self.positive):
            raise OptionError(f"With over {COLUMNS:,} columns, alpha cannot be 0. Leave the penalty out, or raise it.")
        return self.fit_columns(float(self.alpha), ScaledColumns(held(rows), standardize=self.standardize), rows)

    @property
    def given_penalty(self) -> Strengths | None:
        if self.positive or not self.alpha:
            return None
        return Strengths(self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio), self.standardize)

    @property
    def reads_time(self) -> bool:
        return self.alpha is None

    @property
    def fits_from_moments(self) -> bool:
        return self.alpha is not None

    def fit_moments(self, rows: SummedRows) -> JointFit:
        assert self.alpha is not None
        return self._fit_at(float(self.alpha), rows)

    def title(self, estimate: Estimate) -> str:
        kinds = {0.0: "a ridge", 1.0: "a lasso"}
        return f"Linear regression with {kinds.get(self.l1_ratio, 'an elastic net')} penalty"

    def notes(self, estimate: Estimate) -> list[str]:
        details = estimate.fit.details
        penalty = f"The penalty is alpha {details['alpha']:.4g}"
        if 0 < self.l1_ratio < 1:
            penalty += f", l1_ratio {self.l1_ratio:g}"
        forward, time = details.get("forward_folds"), estimate.selection.timeline.time
        if forward:
            penalty += f", chosen by {forward} forward folds along {time}"
        elif self.alpha is None:
            penalty += f", chosen by {_ALPHA_FOLDS}-fold cross-validation"
        notes = [f"{penalty}, on {'standardised' if self.standardize else 'raw'} columns."]
        if self.alpha is None and time is not None and not forward:
            notes.append(f"Its folds are random, and do not follow {time}.")
        if details["gap"] is not None:
            slopes = estimate.solution.estimates[estimate.design.layout.intercept :]
            notes.append(
                f"{np.count_nonzero(slopes):,} of {len(slopes):,} slopes are not 0. "
                f"The duality gap is {details['gap']:.0e}."
            )
        if "error" in details:
            notes.append(f"It was solved by conjugate gradients. On the same columns, {accuracy(details['error'])}.")
        return notes

    def warnings(self, estimate: Estimate) -> list[str]:
        if estimate.fit.details.get("error", 0) <= UNDETERMINED:
            return []
        return [
            "Some columns are dependent or nearly so, and this alpha is too small to settle their slopes to 6 digits. "
            "Use a larger alpha, or rely only on the predictions."
        ]

    def r_squared(self, estimate: Estimate) -> float:
        return goodness.r_squared(estimate)

    def statistics(self, estimate: Estimate) -> FitStatistics:
        return super().statistics(estimate)._replace(alpha=estimate.fit.details["alpha"])

    def limitation(self, estimate: Estimate) -> str:
        return "a penalty biases the estimates, so ordinary standard errors and tests do not apply"

    def error_variance(self, estimate: Estimate) -> float:
        return estimate.solution.rss / estimate.tally.n

    def _fit_at(self, alpha: float, rows: SummedRows) -> JointFit:
        if self.positive or (self.l1_ratio and alpha):
            return self._fit_with_l1(alpha, rows)
        if alpha:
            moments, solutions = solve_ridge(rows, alpha, standardize=self.standardize)
        else:  # least squares, with its aliased terms
            moments, solutions = solve_choosing_aliases(replace(rows, goal=PROMISE), estimates_only=True)
        return JointFit(moments, solutions, details=[{"alpha": alpha, "gap": None}] * len(rows.layout.targets))

    def _fit_with_l1(self, alpha: float, rows: SummedRows) -> JointFit:
        moments, centred, details = moments_for_covariances(rows), [], []
        for target in rows.layout.targets:
            layout = rows.layout._replace(targets=(target,))
            cost = PenalisedCost(moments, layout, standardize=self.standardize, positive=self.positive)
            if (slopes := cost.limit_of_path(alpha, self.l1_ratio, rows.n)) is None:
                slopes, gap = cost.minimise(alpha, self.l1_ratio)
            else:
                gap = cost.gap(slopes, alpha, self.l1_ratio)
            centred.append(cost.centred(slopes))
            details.append({"alpha": alpha, "gap": gap})
        problem = Problem.of(moments, rows.layout)
        return JointFit(moments, problem.solutions(like(problem.gram, np.array(centred))), details)

    def fit_columns(
        self, alpha: float, columns: ScaledColumns, rows: Observations, start: np.ndarray | None = None
    ) -> JointFit:
        """Of rows that are already held. Up to the limit for moments, those are a slower but more precise resort."""
        has_resort = len(columns.means) <= COLUMNS
        try:
            slopes, details = self._minima(alpha, columns, start)
            if not has_resort or details[0].get("error", 0) <= PROMISE:
                return JointFit(columns.rows.moments, columns.solutions(slopes), details)
        except ConvergenceError:
            if not has_resort:
                raise
        fit = self._fit_at(alpha, summed(rows))
        return fit._replace(moments=columns.rows.moments, solutions=fit.solutions._replace(factor=None, variances=None))

    def _minima(
        self, alpha: float, columns: ScaledColumns, start: np.ndarray | None
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The slopes and the details, for each target."""
        targets = range(len(columns.targets))
        if not (self.l1_ratio or self.positive):
            slopes, error = ridge_slopes(columns, alpha)
            return slopes, [{"alpha": alpha, "gap": None} | ({} if error is None else {"error": error})] * len(targets)
        costs = [RowsCost(columns, target, positive=self.positive) for target in targets]
        slopes = np.array([cost.minimise(alpha, self.l1_ratio, start) for cost in costs])
        gaps = [cost.gap(each, alpha, self.l1_ratio) for cost, each in zip(costs, slopes)]
        return slopes, [{"alpha": alpha, "gap": gap} for gap in gaps]

    def _choose_on_rows(self, observations: Observations, folds: Folds) -> Fit:
        rows = held(observations, folds)
        _require_three_folds(np.bincount(rows.folds))
        columns = ScaledColumns(rows, standardize=self.standardize)
        whole, tested = RowsCost(columns), [fold for fold in folds.held_out if fold in rows.folds]
        alphas = whole.alphas(self.l1_ratio, observations.tally.rows)
        slopes = whole.path(alphas, self.l1_ratio)

        last_slopes: dict[int, np.ndarray] = {}  # by fold, for going on along the grid

        def score(some_alphas: np.ndarray, fold: int) -> np.ndarray:
            training = ScaledColumns(rows, rows.weights * folds.trains(rows.folds, fold), standardize=self.standardize)
            cost, tested_weights = RowsCost(training, whole=whole), rows.weights * (rows.folds == fold)
            if not self.l1_ratio:
                return cost.ridge_errors(some_alphas, tested_weights)
            path = cost.path(some_alphas, self.l1_ratio, start=last_slopes.get(fold))
            last_slopes[fold] = path[-1].copy()
            return cost.mean_squared_errors(path, tested_weights)

        def squared_errors(some_alphas: np.ndarray) -> np.ndarray:
            return np.array(list(ordered_map(partial(score, some_alphas), tested))) * weights

        weights = np.bincount(rows.folds, rows.weights)[tested, None]
        is_tall = self.l1_ratio and len(rows.weights) > len(columns.means)
        length = whole.useful_length(slopes, alphas, self.l1_ratio) if is_tall else len(alphas)
        errors = squared_errors(alphas[:length])
        if length < len(alphas) and errors.sum(axis=0).argmin() >= length - _BEYOND_BEST:
            errors, length = np.hstack([errors, squared_errors(alphas[length:])]), len(alphas)
        rmse, rmse_error = _pooled(errors, weights)
        best = int(rmse.argmin())
        fit = self.fit_columns(float(alphas[best]), columns, observations, start=slopes[best]).for_target(0)
        return fit._replace(
            path=np.column_stack([alphas[:length], rmse, rmse_error, columns.estimates(slopes[:length])])
        )

    def _choose_on_moments(self, rows: Observations, folds: Folds) -> Fit:
        by_fold = sum_by_fold(rows, folds)
        whole = summed(rows, by_fold.whole)
        if covariances_cancel(whole.moments, rows.layout):
            by_fold = sum_by_fold(rows, folds, ALL_SLICES)
        path = self._path(folds, by_fold, rows.layout)
        alphas, rmse = path[:, 0], path[:, 1]
        return self._fit_at(float(alphas[rmse.argmin()]), whole).for_target(0)._replace(path=path)

    def _path(self, folds: Folds, by_fold: FoldSums, layout: Layout) -> np.ndarray:
        """A row for each alpha tried, as `Fit.path` has it."""
        _require_three_folds(by_fold.counts)
        whole = PenalisedCost(by_fold.whole, layout, standardize=self.standardize)
        alphas = whole.alphas(self.l1_ratio, by_fold.tally.rows)

        tested = [fold for fold in folds.held_out if by_fold.held_out[fold].weight]

        def estimates() -> np.ndarray:
            shift = whole.problem.shift
            return uncentred(layout, shift, whole.centred(whole.path(alphas, self.l1_ratio)), shift[layout.target])

        def squared_errors(fold: int) -> np.ndarray:
            cost = PenalisedCost(folds.training(by_fold, fold), layout, standardize=self.standardize)
            centred, held_out = (
                cost.centred(cost.path(alphas, self.l1_ratio)),
                Problem.of(by_fold.held_out[fold], layout),
            )
            step = cost.problem.shift - held_out.shift
            return held_out.rss(uncentred(layout, step, centred, step[layout.target]))

        tasks: list[Callable[[], np.ndarray]] = [estimates, *(partial(squared_errors, fold) for fold in tested)]
        is_wide = len(layout.columns) > 128  # narrower folds are mostly Python, which threads cannot share
        found, *errors = ordered_map(lambda task: task(), tasks) if is_wide else [task() for task in tasks]
        rmse, rmse_error = _pooled(np.array(errors), np.array([[by_fold.held_out[fold].weight] for fold in tested]))
        return np.column_stack([alphas, rmse, rmse_error, found])


def _require_three_folds(counts: np.ndarray) -> None:
    if np.count_nonzero(counts) < 3:
        raise DataError("Choosing alpha by cross-validation needs at least 3 rows. Give an alpha.")


def _pooled(squared_errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha's RMSE and its standard error, from the sums of shape (folds, alphas) and (folds, 1)."""
    rmse = np.sqrt(squared_errors.sum(axis=0) / weights.sum())
    return rmse, np.sqrt(squared_errors / weights).std(axis=0, ddof=1) / np.sqrt(len(weights))


def _folds_for_alpha(rows: Observations) -> Folds:
    """Forward folds, if a time puts the rows in at least three periods."""
    if rows.selection.timeline.time is not None:
        with suppress(DataError):  # one period, or times with no order; any fault in the rows shows again in the sums
            if (folds := forward_folds(rows).folds).number >= 3:
                return folds
    return seeded_folds(_ALPHA_FOLDS, 0, rows)


@dataclass(frozen=True)
class Ridge(Penalty):
    """A penalty on the squared slopes: it minimises RSS/(2n) + alpha |b|₂² / 2. Give it to `fit` as `penalty`.

    Args:
        alpha: its strength. Left out, it is chosen by 10-fold cross-validation, or with `time` by forward folds.
        standardize: whether b is for columns of variance 1. The estimates are in the data's own units either way.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", penalty=fitline.Ridge(1))
        >>> round(model.coef["area"], 2)  # half of the least-squares slope
        55.85
    """

    alpha: float | None = None
    _: KW_ONLY
    standardize: bool = True
    l1_ratio: ClassVar[float] = 0.0  # type: ignore[misc]


@dataclass(frozen=True)
class Lasso(Penalty):
    """A penalty that sets some slopes to exactly 0: it minimises RSS/(2n) + alpha |b|₁. Give it to `fit` as `penalty`.

    Args:
        alpha: its strength. Left out, it is chosen by 10-fold cross-validation, or with `time` by forward folds.
        standardize: whether b is for columns of variance 1. The estimates are in the data's own units either way.

    Example:
        >>> model = fitline.fit("price ~ area + sold", "examples/houses.csv", penalty=fitline.Lasso(5000))
        >>> model.coef["sold"]
        0.0
    """

    alpha: float | None = None
    _: KW_ONLY
    standardize: bool = True
    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """A mixture of the lasso's penalty and ridge's. Give it to `fit` as `penalty`.

    Args:
        alpha: its strength. Left out, it is chosen by 10-fold cross-validation, or with `time` by forward folds.
        l1_ratio: the lasso's share, from 0 to 1.
        standardize: whether the penalty is on columns of variance 1.

    Example:
        >>> model = fitline.fit("price ~ area + rooms", "examples/houses.csv", penalty=fitline.ElasticNet(0.1, 0.9))
        >>> model.alpha
        0.1
    """

    alpha: float | None = None
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True


@dataclass(frozen=True)
class PositiveElasticNet(ElasticNet):
    """For scikit-learn's `positive=True`, which always comes with an alpha."""

    positive = True

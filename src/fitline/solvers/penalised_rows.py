"""Ridge, lasso and elastic net on the rows themselves, where the moments would be larger or slower.

Ridge takes its dual form. The others are solved exactly on a *working set* of the columns, which screening picks and
which grows until no column outside it breaks the optimality conditions. An elastic net that keeps more slopes than
there are rows takes its dual form too. Many sparse rows are iterated on.
"""

from __future__ import annotations

import numpy as np

from ..threads.products import times_transpose
from . import normal_cg
from .active_set import ROUNDING, ActiveSet
from .columns import ScaledColumns
from .dual_newton import DualNewton
from .dual_ridge import DualRidge
from .penalised import FINAL_GAP, PATH_GAP, Cost, not_converged
from .shifted_cg import ROUND, ShiftedSystems, are_of_one_size

_MOST_WORKING = 4096  # columns; beyond this the factor costs more than iterating does
_MOST_DUAL_ROWS = 10_000
_LEAST_RIDGE_FOR_NEWTON = 0.25
_ALPHAS_A_CHECK = 16  # solved on the working set before all the columns are checked
_LEAST_ADDED = 32  # the most columns that the working set gains at once is this, or as many as are active
_ROUNDS = 2000  # of coordinate descent


class RowsCost(Cost):
    """RSS/(2n) for one target, as a function of the scaled slopes."""

    def __init__(
        self, columns: ScaledColumns, target: int = 0, *, positive: bool = False, whole: RowsCost | None = None
    ) -> None:
        """`whole` is the cost of all the rows, if these are most of them."""
        self.columns, self.positive, self._target, self._whole = columns, positive, target, whole
        self._values = columns.targets[target]
        self.covariances, self.variance = columns.covariances(self._values), float(columns.target_variances[target])
        self.variances = columns.spreads[columns.varies] ** 2
        self._known_hessian: np.ndarray | None = None
        self._is_iterated = columns.rows.is_sparse and len(self._values) > _MOST_WORKING

    def minimise(self, alpha: float, l1_ratio: float, start: np.ndarray | None = None) -> np.ndarray:
        """The slopes of a lasso or an elastic net. A `start` must be nearly those."""
        if (limit := self.limit_of_path(alpha, l1_ratio, len(self.columns.roots))) is not None:
            return limit
        if start is not None and self.gap(start, alpha, l1_ratio) <= FINAL_GAP * self.variance:
            return start
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        if self._suits_newton(l1, l2):
            if len(path := self._by_working_set(np.array([alpha]), l1_ratio, unless_crowded=True)):
                return path[0]
            for slopes in DualNewton(self.columns, self._target, l1, l2, self.positive).candidates():
                if self.is_optimal(slopes, self.downhill(slopes), l1, l2):
                    return slopes
        return self.path(np.array([alpha]), l1_ratio, FINAL_GAP, start)[0]

    def path(
        self, alphas: np.ndarray, l1_ratio: float, gap: float = PATH_GAP, start: np.ndarray | None = None
    ) -> np.ndarray:
        """A row of slopes for each alpha, from the largest down.

        `gap` is what an iteration must reach, and `start` is the slopes at an alpha before these, if they are known.
        """
        alphas, columns = np.asarray(alphas, float), self.columns
        if l1_ratio == 0 and not self.positive:
            return ridge_paths(columns, alphas, gap)[self._target]
        if self._is_iterated:
            return self._by_descent(alphas, l1_ratio, gap, start)
        if (hessian := self.hessian()) is not None:
            state = ActiveSet.empty(len(self.covariances)) if start is None else ActiveSet.at(start)
            path = state.follow(hessian, self.covariances, self.variance, alphas, l1_ratio, self.positive)
        else:
            path = self._by_working_set(alphas, l1_ratio)
        if len(path) == len(alphas):
            return path
        return np.vstack([path, self._by_descent(alphas[len(path) :], l1_ratio, gap, path[-1] if len(path) else None)])

    def exact_path(self, alphas: np.ndarray, l1_ratio: float) -> np.ndarray:
        return self.path(alphas, l1_ratio, FINAL_GAP)

    def useful_length(self, path: np.ndarray, alphas: np.ndarray, l1_ratio: float) -> int:
        """Where glmnet would end the path: once R² passes 0.999, or grows by less than 1e-5 of itself."""
        penalties = l1_ratio * np.abs(path).sum(axis=1) + (1 - l1_ratio) * np.vecdot(path, path)
        explained = path @ self.covariances + alphas * penalties  # which holds at each minimum
        is_spent = (explained[1:] > 0.999 * self.variance) | (np.diff(explained) < 1e-5 * explained[1:])
        is_spent[:3] = False
        return int(is_spent.argmax()) + 2 if is_spent.any() else len(path)

    def mean_squared_errors(self, path: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each row of slopes, on the rows with these weights."""
        columns, rows = self.columns, np.flatnonzero(weights)
        matrix, used = columns.rows.matrix[rows], np.flatnonzero(path.any(axis=0))
        chosen = slice(None) if 2 * len(used) > path.shape[1] else used
        raw = path[:, chosen] * columns.multipliers[chosen]
        residuals = self._values[rows, None] - (matrix[:, chosen] @ raw.T - raw @ columns.means[chosen])
        return weights[rows] @ residuals**2 / weights.sum()

    def ridge_errors(self, alphas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`mean_squared_errors` along ridge's path. The dual form predicts with no need for the slopes."""
        columns, is_tested = self.columns, weights > 0
        # With more rows to test than this, their products with the others cost more than the slopes do.
        if _suits_dual(columns) and np.count_nonzero(is_tested) <= 2 * len(alphas):
            cross_kernel = columns.cross_kernel(is_tested)
            if (duals := DualRidge(columns).duals(alphas)) is not None:
                residuals = self._values[is_tested] - duals[self._target] @ cross_kernel
                return residuals**2 @ weights[is_tested] / weights.sum()
        return self.mean_squared_errors(self.path(alphas, 0.0), weights)

    def downhill(self, slopes: np.ndarray) -> np.ndarray:
        return self.columns.covariances(self._values - self.columns.fitted(slopes))

    def gradient_rounding(self, slopes: np.ndarray) -> np.ndarray:
        spreads = self.columns.spreads
        return 4 * ROUNDING * spreads * (self.variance**0.5 + np.linalg.norm(slopes * spreads))

    def hessian(self) -> np.ndarray | None:
        """Of every column, if there are fewer of them than rows: a path then ends with nearly all of them active."""
        rows, count = self.columns.rows.matrix.shape
        if self._known_hessian is None and count <= min(rows, _MOST_WORKING) and not self.columns.rows.is_sparse:
            found = self._hessian_from(self._whole) if self._whole else None
            self._known_hessian = times_transpose(self.columns.weighted()) if found is None else found
        return self._known_hessian

    def _suits_newton(self, l1: float, l2: float) -> bool:
        """It takes few steps where ridge's pull on a typical slope is not slight beside the lasso's."""
        columns, rows = self.columns, len(self.columns.roots)
        if columns.rows.is_sparse or len(self.variances) <= rows or not _suits_dual(columns):
            return False
        typical_slope = (self.variance / rows / float(self.variances.mean())) ** 0.5
        return bool(l2 * typical_slope > _LEAST_RIDGE_FOR_NEWTON * l1)

    def _hessian_from(self, whole: RowsCost) -> np.ndarray | None:
        """The other rows' products are taken from those of them all, unless too little would be left."""
        columns, base, share = self.columns, whole.columns, self.columns.weight / whole.columns.weight
        ratios = np.divide(columns.multipliers, base.multipliers, where=base.varies, out=np.zeros(len(base.varies)))
        is_subset = np.allclose(columns.shares * share, base.shares * columns.is_used, rtol=1e-12, atol=0)
        if not (is_subset and share > 0.5 and (1e-2 * ratios * base.spreads <= columns.spreads).all()):
            return None
        of_all_rows = whole.hessian()
        assert of_all_rows is not None
        others = (columns.rows.matrix[~columns.is_used] - base.means) * base.roots[~columns.is_used, None]
        others = np.vstack([others, (columns.means - base.means) * share**0.5]) * base.multipliers
        hessian = others.T @ others
        np.subtract(of_all_rows, hessian, out=hessian)
        hessian *= ratios / share
        hessian *= ratios[:, None]
        return hessian

    def _by_working_set(self, alphas: np.ndarray, l1_ratio: float, *, unless_crowded: bool = False) -> np.ndarray:
        """It stops short if the set grows too large, or rounding keeps a minimum from being found.

        `unless_crowded` also stops it once the active columns seem set to outnumber the rows.
        """
        columns, working = self.columns, _WorkingSet(self.columns)
        path, done = np.zeros((len(alphas), len(self.covariances))), 0
        weighted_values = columns.weighted_values(self._values)
        # By column, how near it is expected to come to entering: its gradient, as a share of l1.
        nearness = self._pulls(self.covariances) / max(alphas[:_ALPHAS_A_CHECK][-1] * l1_ratio, 1e-150)
        while done < len(alphas):
            nearness[working.positions] = 0.0
            added = np.flatnonzero(nearness > 0.85)
            active, rows = int(working.state.size[0]), len(columns.roots)
            if unless_crowded and 2 * active > rows and np.count_nonzero(nearness > 1) > rows:
                break
            most = max(_LEAST_ADDED, active)
            if len(added) > most:
                added = np.sort(added[np.argpartition(-nearness[added], most)[:most]])
            if len(working.positions) + len(added) > _MOST_WORKING:
                break
            working.add(added)
            some, positions = alphas[done : done + _ALPHAS_A_CHECK], working.positions
            covariances = self.covariances[positions]
            found = working.state.follow(working.hessian, covariances, self.variance, some, l1_ratio, self.positive)
            if len(found) < len(some):
                break

            residuals = columns.by_row(weighted_values - found @ working.values[: len(positions)])
            pulls, l1s = self._pulls(columns.covariances(residuals)), some[:, None] * l1_ratio
            pulls[:, positions] = 0.0
            gross = self.variance**0.5 + np.abs(found[-1]) @ columns.spreads[positions]
            is_optimal = (pulls - 4 * ROUNDING * gross * columns.spreads <= l1s).all(axis=1)
            good = len(some) if is_optimal.all() else int(is_optimal.argmin())
            path[done : done + good, positions] = found[:good]
            done += good
            nearness = pulls[-1] / max(l1s[-1, 0], 1e-150)
            if good < len(some):
                nearness = np.maximum(nearness, pulls[good] / max(l1s[good, 0], 1e-150))
        return path[:done]

    def _by_descent(
        self, alphas: np.ndarray, l1_ratio: float, gap: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        from .column_descent import ColumnDescent

        columns, descent = self.columns, ColumnDescent(self.columns, self._target, self.positive)
        path, slopes = [], np.zeros(len(self.covariances)) if start is None else start
        residuals = self._values - columns.fitted(slopes)
        downhill = columns.covariances(residuals)
        for alpha in alphas.tolist():
            l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
            for _ in range(_ROUNDS):
                if self.gap(slopes, alpha, l1_ratio, downhill) <= gap * self.variance:
                    break
                if self.is_optimal(slopes, downhill, l1, l2):
                    break
                chosen = np.flatnonzero((slopes != 0) | (self._pulls(downhill) > l1))
                slopes = descent.improve(slopes, residuals, chosen, l1, l2)
                residuals = self._values - columns.fitted(slopes)
                downhill = columns.covariances(residuals)
            else:
                raise not_converged(alpha)
            path.append(slopes)
        return np.array(path)

    def _pulls(self, downhill: np.ndarray) -> np.ndarray:
        """How hard each slope is pulled from 0."""
        return downhill if self.positive else np.abs(downhill)


class _WorkingSet:
    """Some of the columns, with their covariances and the active set among them. The arrays have room for more."""

    def __init__(self, columns: ScaledColumns) -> None:
        self._columns, self.positions = columns, np.empty(0, int)
        self.values, self.hessian = np.empty((0, len(columns.roots))), np.empty((0, 0))
        self.state = ActiveSet.empty(0)

    def add(self, positions: np.ndarray) -> None:
        old, new = len(self.positions), len(self.positions) + len(positions)
        if new > len(self.hessian):
            room = min(max(2 * new, min(4 * self.values.shape[1], 1000)), _MOST_WORKING) + 8
            values, hessian = np.empty((room, self.values.shape[1])), np.empty((room, room))
            values[:old], hessian[:old, :old] = self.values[:old], self.hessian[:old, :old]
            self.values, self.hessian, self.state = values, hessian, self.state.with_room(room)
        self.positions = np.concatenate([self.positions, positions])
        self.values[old:new] = self._columns.weighted(positions)
        self.hessian[old:new, :new] = self.values[old:new] @ self.values[:new].T
        self.hessian[:old, old:new] = self.hessian[old:new, :old].T


def ridge_slopes(columns: ScaledColumns, alpha: float) -> tuple[np.ndarray, float | None]:
    """A row for each target; and if they were iterated for, the worst error in a known solution."""
    if _suits_dual(columns):
        return DualRidge(columns).slopes(alpha), None
    found = [normal_cg.solve(columns, target, alpha) for target in range(len(columns.targets))]
    return np.array([each.slopes for each in found]), max(float(each.misses.max()) for each in found)


def ridge_paths(columns: ScaledColumns, alphas: np.ndarray, tolerance: float = normal_cg.TOLERANCE) -> np.ndarray:
    """(targets, alphas, columns). `tolerance` is for an iteration."""
    if _suits_dual(columns):
        return DualRidge(columns).paths(alphas)
    return np.array([_iterated_path(columns, target, alphas, tolerance) for target in range(len(columns.targets))])


def _iterated_path(columns: ScaledColumns, target: int, alphas: np.ndarray, tolerance: float) -> np.ndarray:
    if are_of_one_size(columns.spreads[columns.varies] ** 2) and alphas.min() > 0:
        right = columns.covariances(columns.targets[target])
        systems = ShiftedSystems(lambda slopes: columns.covariances(columns.fitted(slopes)), right, alphas, tolerance)
        for _ in range(normal_cg.MOST_ITERATIONS // ROUND):
            systems.advance()
            if not systems.shortfall:
                return systems.solutions
    path = np.zeros((len(alphas), len(columns.means)))
    for index, alpha in enumerate(alphas.tolist()):  # the last row is still 0 when the first starts from it
        path[index] = normal_cg.solve(columns, target, alpha, start=path[index - 1], tolerance=tolerance).slopes
    return path


def _suits_dual(columns: ScaledColumns) -> bool:
    return len(columns.roots) <= (_MOST_WORKING if columns.rows.is_sparse else _MOST_DUAL_ROWS)

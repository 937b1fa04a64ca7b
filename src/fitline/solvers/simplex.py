"""The exact minimum of the check loss for rows in memory, by the simplex method with long steps.

A *vertex* passes through p rows, its *basis*. Each *edge* from it frees one of them. A step follows the steepest edge
for as long as the loss falls, past any number of rows (Barrodale and Roberts, 1973).

The vertex is the minimum if the rows have *duals*, with Σ w dual x = 0, that are q above the line, q − 1 below it, and
between those on it. Tied rows would make the steps cycle, so each response is moved by a tiny *jitter* of its own. The
answer is the vertex of the responses themselves, and is accepted only if their own residuals agree with the duals.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceError
from ..extended import ROUNDOFF
from .interior_point import near_minimum
from .split_matrix import SplitMatrix

_INDEPENDENT = 1e-7  # the share of a row's length that must lie outside the span of the others
_REFRESH = 40  # steps between exact recomputations
_JITTER_SHARES = (1.0, 1e-2, 1e-4)


class Program(NamedTuple):
    matrix: SplitMatrix  # well conditioned, with columns of about one length
    y: np.ndarray
    weights: np.ndarray
    jitter: np.ndarray
    q: float
    noise: float  # the rounding in a typical y


class Vertex(NamedTuple):
    coefficients: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray  # of the basis rows: column j is the edge that raises the line by 1 at row j
    duals: np.ndarray
    tolerance: float  # a residual within this of 0 is 0
    is_unique: bool
    jittered: np.ndarray  # the coefficients for the responses with their jitter


def contradicts(residuals: np.ndarray, duals: np.ndarray, q: float, tolerance: float) -> np.ndarray:
    return ((residuals > tolerance) & (duals < q)) | ((residuals < -tolerance) & (duals > q - 1))


def minimise(program: Program, start: np.ndarray | None = None) -> Vertex | None:
    """None if the rows do not determine every coefficient. Of several minima it gives about the lowest line."""
    matrix, y, weights, jitter, q, noise = program
    if start is None:
        start = near_minimum(matrix, y + jitter, weights, q)
    residuals, lengths = y - matrix.times(start), matrix.lengths()
    basis = _independent(matrix, lengths, np.abs(residuals + jitter) / (lengths + 1e-300))
    if basis is None:
        return None
    walk, jittered = _Walk(matrix, weights, lengths, q, basis), None
    for share in _JITTER_SHARES:
        duals = walk.to_minimum(residuals + share * jitter)
        if jittered is None:
            jittered = start + walk.inverse @ (residuals + jitter)[walk.basis]
        step = walk.inverse @ residuals[walk.basis]
        left = residuals - matrix.times(step)
        rounding = noise + ROUNDOFF * (np.linalg.norm(start) + np.linalg.norm(step)) * lengths.mean()
        tolerance = 4 * float(rounding) * (1 + _magnification(matrix, walk.inverse))
        if not contradicts(left, duals, q, tolerance).any():
            is_unique = _is_unique(matrix, walk, np.flatnonzero(np.abs(left) <= tolerance), duals, q)
            return Vertex(start + step, walk.basis, walk.inverse, duals, tolerance, is_unique, jittered)
    raise not_converged()


def not_converged() -> ConvergenceError:
    return ConvergenceError(
        "The quantile fit did not reach a minimum that passes its optimality conditions. The columns may be too nearly "
        "dependent, or the weights too unequal. Use fewer terms."
    )


def _magnification(matrix: SplitMatrix, inverse: np.ndarray) -> float:
    """The most that a fitted value moves if each basis row's moves by 1. A cheap bound picks the rows to look at."""
    bounds = matrix.absolute().times(np.abs(inverse).sum(axis=1))
    rows = np.argpartition(-bounds, min(64, len(bounds) - 1))[:64]
    return float(np.abs(matrix.take(rows).times(inverse)).sum(axis=1).max())


class _Walk:
    def __init__(
        self, matrix: SplitMatrix, weights: np.ndarray, lengths: np.ndarray, q: float, basis: np.ndarray
    ) -> None:
        self._matrix, self._weights, self._lengths, self._q, self.basis = matrix, weights, lengths, q, basis
        # Along a level edge, the way that lowers the mean fitted value is taken. The rest parts any ties in that.
        totals = matrix.sums(weights)
        self._preference = totals / (np.linalg.norm(totals) or 1) + 1e-3 * _arbitrary(matrix.width)

    def to_minimum(self, y: np.ndarray) -> np.ndarray:
        """The duals there."""
        self._is_above: np.ndarray | None = None
        for _ in range(50 + 2 * len(self.basis)):
            self._recompute(y)
            steps = 0
            while steps < _REFRESH and self._step():
                steps += 1
            if not steps:
                return self._duals()
        raise not_converged()

    def _recompute(self, y: np.ndarray) -> None:
        self.inverse = np.linalg.inv(self._matrix.array(self.basis))
        self._residuals = y - self._matrix.times(self.inverse @ y[self.basis])
        if self._is_above is None:  # after that the steps keep it, since rounding could turn a sign
            self._is_above = self._residuals > 0
        self._is_free = np.ones(len(y), bool)
        self._is_free[self.basis] = False
        scores = self._weights * (self._q - ~self._is_above) * self._is_free
        self._gradient = self._matrix.sums(scores)
        self._gradient_noise = 1024 * ROUNDOFF * (self._lengths @ np.abs(scores))  # tied rows' roundings lean one way

    def _slopes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the loss along each edge, upwards and downwards; the rounding in them; and the edges' lengths."""
        pull, own = self._gradient @ self.inverse, self._weights[self.basis]
        sizes = np.sqrt(np.einsum("ij,ij->j", self.inverse, self.inverse))
        noise = self._gradient_noise * sizes + 1e-12 * min(self._q, 1 - self._q) * own
        return np.array([own * (1 - self._q) - pull, own * self._q + pull]), noise, sizes

    def _step(self) -> bool:
        """False at the minimum."""
        assert self._is_above is not None
        slopes, noise, sizes = self._slopes()
        if not (is_open := slopes < -noise).any():
            slopes_of_preference = np.outer([1, -1], self._preference @ self.inverse)
            if not (is_open := (slopes <= noise / 4) & (slopes_of_preference < 0)).any():
                return False
        way, edge = np.unravel_index(np.where(is_open, slopes / sizes, np.inf).argmin(), slopes.shape)
        rises = self._matrix.times((1 - 2 * way) * self.inverse[:, edge])
        approach = np.where(self._is_above, rises, -rises) * self._is_free
        ahead = np.flatnonzero(approach > 1e-10 * sizes[edge] * self._lengths)
        if not len(ahead):
            raise not_converged()
        times = np.maximum(self._residuals[ahead] / rises[ahead], 0)
        met = _until_level(times, self._weights[ahead] * approach[ahead], -slopes[way, edge] - noise[edge])
        self._residuals -= times[met[-1]] * rises
        self._exchange(int(edge), crossed=ahead[met[:-1]], entering=int(ahead[met[-1]]), leaves_above=bool(way))
        return True

    def _exchange(self, edge: int, *, crossed: np.ndarray, entering: int, leaves_above: bool) -> None:
        assert self._is_above is not None
        leaving = self.basis[edge]
        rows = np.append(crossed, [entering, leaving])
        before = (self._q - ~self._is_above[rows]) * self._is_free[rows]
        self._is_above[crossed] ^= True
        self._is_above[leaving], self._is_free[leaving], self._is_free[entering] = leaves_above, True, False
        after = (self._q - ~self._is_above[rows]) * self._is_free[rows]
        changed = self._matrix.array(rows)
        self._gradient += (self._weights[rows] * (after - before)) @ changed

        along_edges = changed[-2] @ self.inverse
        new_edge = self.inverse[:, edge] / along_edges[edge]
        self.inverse -= np.outer(new_edge, along_edges)
        self.inverse[:, edge], self.basis[edge] = new_edge, entering

    def _duals(self) -> np.ndarray:
        """One that is at a bound but for rounding is put there."""
        assert self._is_above is not None
        (upwards, downwards), noise, _ = self._slopes()
        duals, own = self._q - ~self._is_above, self._weights[self.basis]
        within = np.where(upwards <= noise, self._q - 1, self._q - downwards / own)
        duals[self.basis] = np.where(downwards <= noise, self._q, within)
        return duals


def _until_level(times: np.ndarray, gains: np.ndarray, wanted: float) -> np.ndarray:
    """The rows that a step meets, in order, until their gains in slope add up to what is wanted."""
    count = 32
    while True:
        first = np.argpartition(times, count)[:count] if count < len(times) else np.arange(len(times))
        first = first[np.argsort(times[first], kind="stable")]
        reached = int(np.searchsorted(np.cumsum(gains[first]), wanted))
        if reached < len(first) or count >= len(times):
            return first[: reached + 1]
        count *= 16


def _independent(matrix: SplitMatrix, lengths: np.ndarray, distances: np.ndarray) -> np.ndarray | None:
    """The p nearest rows that are, by Gram and Schmidt's method."""
    p, waiting = matrix.width, np.argsort(distances)
    span, places = np.empty((p, p)), np.arange(min(p + 64, len(waiting)))
    chosen: list[int] = []
    while len(places):
        for start in range(0, len(places), 64):
            rows, before = waiting[places[start : start + 64]], len(chosen)
            rests = matrix.array(rows) / (lengths[rows, None] + 1e-300)
            rests -= rests @ span[:before].T @ span[:before]
            for index in np.flatnonzero(np.vecdot(rests, rests) > _INDEPENDENT**2):
                found, newest = span[: len(chosen)], span[before : len(chosen)]
                rest = rests[index] - newest @ rests[index] @ newest
                if (length := np.sqrt(rest @ rest)) > _INDEPENDENT:
                    span[len(chosen)] = (rest - found @ rest @ found) / length  # twice is enough
                    chosen.append(rows[index])
                    if len(chosen) == p:
                        return np.array(chosen)
        # One direction outside the span shows which rows could still add to it, and which of those are alike.
        waiting, found, outside = np.delete(waiting, places), span[: len(chosen)], _arbitrary(p)
        for _ in range(2):
            outside -= found @ outside @ found
        parts = matrix.times(outside / np.linalg.norm(outside))[waiting] / (lengths[waiting] + 1e-300)
        could_add = np.abs(parts) > 1e-3 * _INDEPENDENT
        waiting, parts = waiting[could_add], parts[could_add].astype(np.float32)
        places = np.sort(np.unique(parts, return_index=True)[1])[: p + 64]
    return None


def _arbitrary(length: int) -> np.ndarray:
    """A fixed vector that no rows' pattern will match."""
    return np.sin(1 + np.arange(length) ** 2)


def _is_unique(matrix: SplitMatrix, walk: _Walk, tied: np.ndarray, duals: np.ndarray, q: float) -> bool:
    """Another minimum lies along the level edges, if some mixture of them puts no tied row on its wrong side."""
    basis = walk.basis
    level = np.flatnonzero((duals[basis] == q) | (duals[basis] == q - 1))
    if not len(level):
        return True
    ways = np.where(duals == q, -1.0, 1.0)  # in which the line may leave each row
    edges = walk.inverse[:, level] * ways[basis[level]]
    mixture = np.round(matrix.times(edges @ _arbitrary(len(level))), 11)  # rows that are alike count once
    tied = tied[np.unique((mixture * ways)[tied], return_index=True)[1]]
    blocking = np.round(matrix.take(tied).times(edges) * ways[tied, None], 9)
    blocking = blocking[blocking.min(axis=1) < -1e-9]
    if (blocking.min(axis=0, initial=0) >= 0).any():
        return False
    from scipy.optimize import linprog

    furthest = linprog(-np.ones(len(level)), A_ub=-blocking, b_ub=np.zeros(len(blocking)), bounds=(0, 1))
    return not furthest.success or -furthest.fun < 0.5

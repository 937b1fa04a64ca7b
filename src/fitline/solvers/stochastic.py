"""Stochastic descent with variance reduction, for designs too wide for moments.

An epoch takes one step for each row in a random order, corrected by the full gradient (SVRG: Johnson and Zhang, 2013).
A sparse column gets its share of the correction only when it occurs (Mania et al., 2017). The epoch's total move is
then scaled to the least cost along it, conjugate to the last few moves, so the cost never rises at any step size.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..advice import option
from ..display import counted
from ..errors import ConvergenceError
from ..extended import rounded
from .epochs import RowPasses
from .iteration import Descent, DescentSettings, TraceRecorder, allowed_errors, coefficients_from
from .solution import Solution, column_shifts, recentred, uncentred

MOST_EPOCHS = 1000
_REMEMBERED_VALUES = 2**22


def descend_stochastically(
    settings: DescentSettings, rows: RowPasses, direct: Solution | None, *, n: float, names: Callable[[], Sequence[str]]
) -> Descent:
    """Of a `direct` solution, where the design is narrow enough for one, it uses the curvature to judge arrival."""
    search = _Search(settings, rows, direct, n, names)
    recorder = TraceRecorder("epoch", len(rows.layout.columns))

    def is_done(epoch: int) -> bool:
        return search.has_arrived() if settings.steps is None else epoch == settings.steps

    epoch = 0
    while True:
        done = is_done(epoch)
        if done:  # the running values have gathered rounding, so only fresh ones can end it
            search.measure()
            done = is_done(epoch)
        if done or recorder.wants(epoch):
            recorder.add(epoch, search.rss / (2 * n), search.scaled_gradient() / math.sqrt(n), search.estimates())
        if done:
            break
        if settings.steps is None and epoch == MOST_EPOCHS:
            raise ConvergenceError(
                f"Stochastic descent has not converged after {epoch:,} epochs, so the columns may be nearly dependent. "
                f"Use the direct solver, or set {option('steps')} to keep the unfinished fit."
            )
        search.take_epoch()
        epoch += 1

    converged = search.has_arrived()
    note = f"Stochastic descent {'converged in' if converged else 'has not converged after'} {counted(epoch, 'epoch')}"
    if not direct:
        note += (
            f": the scaled gradient is {search.scaled_gradient() / search.spread:.1g} of the response's spread. "
            "Nearly dependent columns can hide more error"
        )
    return Descent(
        solution=search.solution(),
        converged=converged,
        learning_rate=search.rate,
        trace=recorder.finished(),
        note=note + ".",
    )


class _Search:
    """The point reached so far. Vectors are by slot: the point is the centred coefficients, with −1 for the target."""

    def __init__(
        self,
        settings: DescentSettings,
        rows: RowPasses,
        direct: Solution | None,
        n: float,
        names: Callable[[], Sequence[str]],
    ) -> None:
        self._settings, self._rows, self._direct, self._n = settings, rows, direct, n
        self._layout = layout = rows.layout
        self._generator = np.random.default_rng(settings.seed)
        self._free = rows.varying.copy()
        if direct:
            self._free[layout.columns[direct.aliased]] = False
        self._inverse_squares = np.divide(1, rows.squares, out=np.zeros(layout.slots), where=self._free)
        # A row's step is spread over all the columns, but with no more on one than the row's own few entries can bear.
        self._even_rates = self._inverse_squares * rows.count / max(self._free.sum(), 1)
        free_entries = max(rows.occurrences[self._free].sum(), 1)
        self._greatest_rates = 0.5 * (self._inverse_squares * rows.occurrences * rows.count / free_entries)
        # Recent moves d, each with Z'WZ d, scaled so that d'Z'WZ d = 1.
        remembered = min(max(_REMEMBERED_VALUES // layout.slots, 4), 100)
        self._moves: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=remembered)

        self.rate = settings.learning_rate or 0.5
        self.spread = math.sqrt(rows.squares[layout.target]) or 1.0
        self._point = self._start(names) * self._free
        self._point[layout.target] = -1
        self.measure()

    def measure(self) -> None:
        """Take the gradient and the residual sum afresh from the rows."""
        product = self._rows.product(self._point)
        self._gradient = product * self._free
        self.rss = max(float(product @ self._point), 0.0)
        self._moves.clear()

    def take_epoch(self) -> None:
        """Take the rows' steps, make their sum conjugate to the recent moves, and go to the least cost along that."""
        rates = np.minimum(self.rate * self._even_rates, self._greatest_rates)
        move = self._rows.epoch(self._gradient, rates, self._generator)
        gradient_change = self._rows.product(move) * self._free
        curvature = float(gradient_change @ move)
        if not self._settings.learning_rate and curvature > 0:
            best_length = -float(self._gradient @ move) / curvature  # 1 if the rate was just right
            self.rate = min(max(self.rate * min(max(best_length, 0.25), 2) * 1.1, 1e-6), 1e3)

        for earlier, earlier_change in self._moves:
            overlap = float(gradient_change @ earlier)
            move = move - overlap * earlier
            gradient_change = gradient_change - overlap * earlier_change
        new_curvature = float(gradient_change @ move)
        if new_curvature <= 1e-12 * curvature or not 0 < curvature < math.inf:  # it found no new direction
            self._moves.clear()
            return
        self._moves.append((move / math.sqrt(new_curvature), gradient_change / math.sqrt(new_curvature)))
        length = -float(self._gradient @ move) / new_curvature
        self._point = self._point + length * move
        self._gradient = self._gradient + length * gradient_change
        self.rss = max(self.rss - length**2 * new_curvature, 0.0)

    def scaled_gradient(self) -> float:
        """The gradient's norm, for columns of norm 1."""
        return math.sqrt(self._gradient**2 @ self._inverse_squares)

    def has_arrived(self) -> bool:
        direct, layout, tolerance = self._direct, self._layout, self._settings.tolerance
        if not direct:
            return self.scaled_gradient() <= tolerance * self.spread
        # The distance to the bottom is (X'WX)⁻¹ times the gradient, taken about the direct solution's shift.
        assert direct.variances is not None
        shift_change = column_shifts(layout, self._rows.shift) - column_shifts(layout, direct.shift)
        gradient = self._gradient[layout.columns] + shift_change * self._gradient[0]
        factor = rounded(direct.factor)
        errors = uncentred(layout, direct.shift, factor @ (gradient @ factor))
        allowed = allowed_errors(
            self.estimates(),
            direct.variances,
            sigma=math.sqrt(self.rss / self._n),
            spread=1e3 * self.spread,  # this gradient has only float64's digits, so a perfect fit needs a higher floor
            tolerance=tolerance,
        )
        return bool((np.abs(errors) <= allowed).all())

    def estimates(self) -> np.ndarray:
        layout, shift = self._layout, self._rows.shift
        return uncentred(layout, shift, self._point[layout.columns], shift[layout.target])

    def solution(self) -> Solution:
        direct, estimates = self._direct, self.estimates()
        if not direct:
            centred = self._point[self._layout.columns]
            return Solution(shift=self._rows.shift, centred=centred, estimates=estimates, rss=self.rss)
        return direct._replace(
            centred=recentred(self._layout, direct.shift, estimates),
            estimates=np.where(direct.aliased, np.nan, estimates),
            rss=self.rss,
        )

    def _start(self, names: Callable[[], Sequence[str]]) -> np.ndarray:
        start, layout = self._settings.start, self._layout
        if isinstance(start, Mapping):
            return layout.by_slot(rounded(recentred(layout, self._rows.shift, coefficients_from(start, names()))))
        if start == "random":
            standard_units = np.sqrt(self._inverse_squares * self._rows.moments.weight)
            return self._generator.standard_normal(layout.slots) * standard_units
        return np.zeros(layout.slots)

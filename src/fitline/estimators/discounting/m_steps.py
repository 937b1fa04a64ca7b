"""The iterations that solve Σ ψ(r/s) x = 0, for a scale s that is fixed or that follows the residuals r.

Each step takes one pass. Far from the solution it is that of reweighted least squares, which always descends, and
nearer it becomes Newton's, which needs a fraction of the passes.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...errors import ConvergenceError
from ...extended import rounded
from ...solvers.rho import HUBER, NORMAL_MEDIAN, RESISTANT_BISQUARE, Bisquare, HuberLoss
from .medians import EVERYWHERE, Bracketed
from .reweighting import Line, Part, Passes, Products, Sums

MOST_STEPS = 1000
# Of the change in a typical fitted value, and in the scale, as a share of the scale. One more step is taken after that.
_TOLERANCE = 1e-9
_LEAST_DAMPING = 1e-5


class Totals(NamedTuple):
    """Over the observations, where u is a standardised residual."""

    weighted: Sums  # by ψ(u)/u
    shortfall: Sums  # by that less ψ'(u)
    psi_squares: float
    psi_times_u: float
    loss: float  # of the bisquare, as shares
    discounted: float  # how many have a weight below 1
    sizes: Bracketed | None  # of u


class State(NamedTuple):
    line: Line
    scale: float
    weighted: Products
    shortfall: Products
    totals: Totals

    @property
    def curvature(self) -> np.ndarray:
        """Σ ψ'(u) zz'."""
        return self.weighted.gram - self.shortfall.gram


class Solved(NamedTuple):
    line: Line
    scale: float  # 0 if most rows lie on the line
    last: State  # within the tolerance of these


def evaluate(
    passes: Passes, loss: HuberLoss | Bisquare, line: Line, scale: float, bracket: tuple[float, float] | None = None
) -> State:
    totals = passes.total(partial(_totals, loss, line, scale, bracket), line.precise)
    return State(line, scale, passes.products(totals.weighted), passes.products(totals.shortfall), totals)


def _totals(
    loss: HuberLoss | Bisquare, line: Line, scale: float, bracket: tuple[float, float] | None, part: Part
) -> Totals:
    residuals = line.residuals(part.block)
    u = part.standardised(residuals, scale)
    weights, shortfalls = loss.weights(u)
    psi = weights * u
    counted_psi = psi if part.frequencies is None else psi * part.frequencies
    return Totals(
        weighted=part.summed(weights, residuals),
        shortfall=part.summed(shortfalls, residuals),
        psi_squares=float(counted_psi @ psi),
        psi_times_u=float(counted_psi @ u),
        loss=part.total(loss.share(u)) if isinstance(loss, Bisquare) else 0.0,
        discounted=part.total(weights < 1) if isinstance(loss, HuberLoss) else 0.0,
        sizes=bracket and Bracketed.of(np.abs(u), part.frequencies, bracket),
    )


class _Stepper:
    """Newton's steps, damped towards reweighting's in proportion to their length, and more after one went too far."""

    def __init__(self, passes: Passes) -> None:
        self._passes, self._caution = passes, 10.0
        self._from: State | None = None  # of the last step, unless that was sure to descend
        self._step, self._descent, self._damping = np.empty(0), 0.0, 1.0
        self._ridge = 1e-13 * np.eye(passes.frame.rank)  # so that what no row determines stays as it is

    @property
    def length(self) -> float:
        """How far the last step moved a typical fitted value."""
        return math.sqrt(self._step @ self._step / self._passes.n)

    def distance(self, state: State) -> float:
        """How far a step of reweighting would move a typical fitted value, as a share of the scale."""
        gram, cross = state.weighted
        return math.sqrt(abs(cross @ np.linalg.solve(gram + self._ridge, cross)) / self._passes.n) / state.scale

    def step(self, state: State, distance: float, scale: float) -> Line:
        """Towards the solution for `scale`."""
        change = scale / state.scale - 1
        gradient = state.weighted.cross + state.shortfall.cross * change
        damping = min(max(self._caution * distance, self._caution * _LEAST_DAMPING / 10), 1.0)
        while True:
            matrix = state.weighted.gram + self._ridge - (1 - damping) * state.shortfall.gram
            if damping == 1 or is_positive(matrix):
                break
            damping = min(max(4 * damping, 0.05), 1.0)
        self._step = np.linalg.solve(matrix, gradient)
        self._from, self._descent, self._damping = state if damping < 1 else None, self._step @ gradient, damping
        self._caution = max(self._caution / 1.5, 10.0)
        return self._passes.moved(state.line, self._step, scale)

    def retreat(self, state: State) -> Line | None:
        """If the last step went too far, the line that a shorter one gives."""
        before = self._from
        if before is None or self.length <= _TOLERANCE * state.scale:
            return None
        # The loss is compared at one scale, to first order, with room for the second and for rounding.
        change = math.log(state.scale / before.scale)
        room = self._passes.n * (2 * change**2 + 1e-12) + max(-change, 0) * _loss_slope(before)
        has_risen = state.totals.loss > before.totals.loss + room
        if not has_risen and self._step @ state.weighted.cross > -self._descent / 2:
            return None
        self._step, self._descent, self._damping = self._step / 4, self._descent / 4, 4 * self._damping
        self._caution = min(6 * self._caution, 1e7)
        if self._damping >= 1:
            self._from = None
        return self._passes.moved(before.line, self._step, state.scale)


def is_positive(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def at_fixed_scale(passes: Passes, loss: Bisquare, line: Line, scale: float) -> Solved:
    """The minimum that lies downhill of the line."""
    stepper = _Stepper(passes)
    for _ in range(MOST_STEPS):
        state = evaluate(passes, loss, line, scale)
        if shorter := stepper.retreat(state):
            line = shorter
            continue
        distance = stepper.distance(state)
        line = stepper.step(state, distance, scale)
        if distance <= _TOLERANCE:
            return Solved(line, scale, state)
    raise _not_converged("The MM fit")


def s_estimate(passes: Passes, line: Line, scale: float) -> Solved:
    """The least M-scale that lies downhill of the line. `scale` is a guess at the line's own."""
    stepper, target = _Stepper(passes), (passes.n - passes.frame.rank) / 2
    limit, change, was_level = 1.0, 0.0, False
    scale = max(scale, passes.least_scale(line))
    line = passes.moved(line, None, scale)
    for _ in range(MOST_STEPS):
        state = evaluate(passes, RESISTANT_BISQUARE, line, scale)
        excess, least = state.totals.loss - target, passes.least_scale(line)
        if scale <= 2 * least and excess <= 1e-3:
            return Solved(line, 0.0, state)
        if shorter := stepper.retreat(state):
            line = shorter
            continue
        # Newton's step for the scale's logarithm, within a limit that halves each time the root is passed.
        limit = limit / 2 if excess * change < 0 else min(1.2 * limit, 2.0)
        change = min(max(excess / (_loss_slope(state) + 1e-300), -limit), limit)
        # If just half the rows are far off, a wide range of scales solves the equation. It may reach down to 0.
        if abs(excess) <= 1e-9 and _loss_slope(state) <= 1e-5:
            if scale * math.sqrt(state.totals.psi_squares / passes.n) <= least:
                return Solved(line, 0.0, state)
            change, was_level = -limit, True
        elif was_level:
            raise _broken_down()
        distance, new_scale = stepper.distance(state), max(scale * math.exp(change), least)
        line = stepper.step(state, distance, new_scale if abs(change) < 0.05 else scale)
        if max(distance, abs(change)) <= 10 * _TOLERANCE:
            if _loss_slope(state) < 0.01:
                raise _broken_down()
            return Solved(line, new_scale, state)
        scale = new_scale
    raise _not_converged("The S-estimate that starts the MM fit")


def _loss_slope(state: State) -> float:
    """How fast the resistant bisquare's total share falls with the logarithm of the scale."""
    return 6 / RESISTANT_BISQUARE.tuning**2 * state.totals.psi_times_u


def huber_estimate(passes: Passes, line: Line) -> Solved:
    """Huber's estimate, for the scale that equals its own residuals' median size over that of a normal value."""
    stepper, scales = _Stepper(passes), _Secant()
    sizes, smallest = passes.total(partial(_sizes, line), line.precise)
    first, passes.smallest = sizes.median(passes.n), min(smallest)
    assert first
    scale, bracket = max(first[0] / NORMAL_MEDIAN, passes.least_scale(line)), _bracket(passes, *first, 0.0)
    line = passes.moved(line, None, scale)
    for _ in range(MOST_STEPS):
        state = evaluate(passes, HUBER, line, scale, (bracket[0] / scale, bracket[1] / scale))
        if shorter := stepper.retreat(state):
            line = shorter
            continue
        assert state.totals.sizes
        distance, found = stepper.distance(state), state.totals.sizes.median(passes.n)
        if found is None:
            line, bracket = stepper.step(state, distance, scale), EVERYWHERE
            continue
        (median, doubt), least = found, passes.least_scale(line)
        if median * scale <= least and scale <= 100 * least:
            return Solved(line, 0.0, state)
        gap, new_scale = median / NORMAL_MEDIAN - 1, scale
        if max(distance, abs(gap), doubt) <= _TOLERANCE:
            return Solved(stepper.step(state, distance, scale * (1 + gap)), scale * (1 + gap), state)
        if max(distance, doubt) <= abs(gap) / 2:
            new_scale = max(scales.next(scale, scale * gap), least)
        line = stepper.step(state, distance, new_scale)
        scale, bracket = new_scale, _bracket(passes, median * scale, doubt * scale, stepper.length)
    raise _not_converged("The Huber fit")


def _bracket(passes: Passes, median: float, doubt: float, step: float) -> tuple[float, float]:
    """Where to look for the next median. Unless the last was too crowded to tell, it has some room to spare."""
    reach = 4 * step + (2 * doubt or median * 4000 / passes.frame.tally.rows)
    return (median - reach, median + reach) if reach < median / 2 else EVERYWHERE


def _sizes(line: Line, part: Part) -> tuple[Bracketed, list[float]]:
    """Those of the residuals, and the least of a response that is not 0."""
    sizes = np.abs(part.standardised(line.residuals(part.block), 1.0))
    responses = np.abs(part.standardised(rounded(part.block.response), 1.0))
    return Bracketed.of(sizes, part.frequencies, EVERYWHERE), [float(responses[responses > 0].min(initial=math.inf))]


class _Secant:
    """Seeks the scale whose *gap* is 0: the scale of the residuals that it gives, less itself.

    It always moves the way of the gap, as plain iteration does, and so finds no root that would repel that.
    """

    def __init__(self) -> None:
        self._scale, self._gap, self._limit = 0.0, 0.0, math.inf

    def next(self, scale: float, gap: float) -> float:
        size, moved = abs(gap), abs(scale - self._scale)
        if self._gap and moved:
            closed = abs(self._gap) - math.copysign(gap, gap * self._gap)
            if closed > 0:
                size = min(size * moved / closed, max(20 * size, 2 * moved))
            else:
                size = max(size, 2 * moved)
            if gap * self._gap < 0:  # the root lies between the two
                self._limit = moved / 2
            elif size > self._limit:
                size, self._limit = self._limit, 1.5 * self._limit
        self._scale, self._gap = scale, gap
        return max(scale + math.copysign(size, gap), (scale + gap) / 30, scale / 1e4)


def _not_converged(what: str) -> ConvergenceError:
    return ConvergenceError(
        f"{what} has not converged after {MOST_STEPS:,} steps. That happens when few rows determine a term. "
        "Merge rare levels or use fewer terms, or fit the median instead."
    )


def _broken_down() -> ConvergenceError:
    return ConvergenceError(
        "The MM fit has no scale: so many of the rows lie far from the others that neither group is the bulk. "
        "Correct those rows, or fit the two groups apart."
    )

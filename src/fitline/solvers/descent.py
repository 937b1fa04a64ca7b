"""Gradient descent on J(b) = RSS/(2n). The gradient comes from the moments, so a step costs the same for any n."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..advice import option, spelt
from ..block import Layout
from ..display import counted, number
from ..errors import ConvergenceError
from ..extended import Extended, extend, rounded
from ..moments import Moments
from .iteration import Descent, DescentSettings, TraceRecorder, allowed_errors, coefficients_from
from .problem import Problem, standard_units
from .solution import Solution, column_shifts, uncentred

MOST_STEPS = 1_000_000


class Step(NamedTuple):
    number: int
    anchor: Extended
    move: np.ndarray  # the point is anchor + move
    gradient: np.ndarray
    cost: float


class Bowl:
    """The cost as a function of the coordinates that descent steps in. Aliased terms have no coordinate."""

    def __init__(self, moments: Moments, layout: Layout, direct: Solution, *, n: float, standardize: bool) -> None:
        """Of the direct solution it uses only which terms are aliased and the curvature, never the estimates."""
        self.n, self.kept = n, ~direct.aliased
        self.layout = layout._replace(columns=layout.columns[self.kept])
        self.problem = Problem.of(moments.extended(), self.layout)
        size = len(self.layout.columns)
        centres, scales = standard_units(moments, self.layout) if standardize else (np.zeros(size), np.ones(size))

        # The centred coefficients are to_centred @ coordinates, less the response's shift on the intercept.
        self.to_centred = np.diag(1 / scales)
        if self.layout.intercept:
            self.to_centred[0, 1:] = ((column_shifts(self.layout, self.problem.shift) - centres) / scales)[1:]
        self.to_estimates = uncentred(self.layout, self.problem.shift, self.to_centred.T).T

        self.hessian = self.to_centred.T @ rounded(self.problem.gram) @ self.to_centred / n
        self.greatest_curvature = float(np.linalg.eigvalsh(self.hessian)[-1])
        # The least curvature comes from the inverse, where it is the greatest and so is accurate.
        self.inverse_root = np.linalg.solve(self.to_centred, rounded(direct.factor)[self.kept][:, self.kept])
        least = 1 / (n * float(np.linalg.eigvalsh(self.inverse_root @ self.inverse_root.T)[-1]))
        self.least_curvature = min(least, self.greatest_curvature)

    @property
    def largest_stable_rate(self) -> float:
        return 2 / self.greatest_curvature

    def centred(self, point: Extended) -> Extended:
        centred = self.to_centred @ point
        if self.layout.intercept:
            centred[0] = centred[0] - self.problem.shift[self.layout.target]
        return centred

    def coordinates(self, estimates: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.to_estimates, estimates[self.kept])

    def estimates(self, step: Step) -> np.ndarray:
        estimates = np.full(len(self.kept), np.nan)
        estimates[self.kept] = self.to_estimates @ (step.anchor.high + step.move)
        return estimates

    def start(self, settings: DescentSettings, names: Sequence[str]) -> np.ndarray:
        if isinstance(settings.start, Mapping):
            return self.coordinates(coefficients_from(settings.start, names))
        if settings.start == "random":
            return np.random.default_rng(settings.seed).standard_normal(len(self.hessian))
        return np.zeros(len(self.hessian))

    def walk(self, start: np.ndarray, rate: float, momentum: float = 0.0) -> Iterator[Step]:
        """Endless steps, with Nesterov's momentum if any.

        In float64 the gradient near the bottom is all rounding. So it is found in extended precision at an anchor,
        which moves up whenever the gradient has fallen far, and steps are measured from there.
        """
        anchor, count = extend(start), 0
        velocity = gradient_change = np.zeros(len(start))
        while True:
            anchor_cost, anchor_gradient = self._cost_and_gradient(anchor)
            move, gradient = np.zeros(len(start)), anchor_gradient
            fallen_far = 1e-8 * float(anchor_gradient @ anchor_gradient)
            for _ in range(max(count, 64)):
                cost = anchor_cost + float(move @ (anchor_gradient + gradient)) / 2  # exact, for a quadratic
                yield Step(number=count, anchor=anchor, move=move, gradient=gradient, cost=cost)
                if momentum:  # the gradient a little way ahead is this one plus `momentum` of its last change
                    velocity = momentum * (velocity - rate * gradient_change) - rate * gradient
                else:
                    velocity = -rate * gradient
                move = move + velocity
                new_gradient = anchor_gradient + self.hessian @ move
                gradient_change, gradient = new_gradient - gradient, new_gradient
                count += 1
                if gradient @ gradient < fallen_far:
                    break
            anchor = anchor + move

    def _cost_and_gradient(self, point: Extended) -> tuple[float, np.ndarray]:
        centred, cross = self.centred(point), self.problem.cross[0]
        slope = self.problem.gram @ centred - cross  # X'W(Xb − y)
        rss = float((slope - cross) @ centred + self.problem.squares[0])
        return rss / (2 * self.n), self.to_centred.T @ slope.high / self.n


def descend(
    settings: DescentSettings, moments: Moments, layout: Layout, direct: Solution, *, n: float, names: Sequence[str]
) -> Descent:
    bowl = Bowl(moments, layout, direct, n=n, standardize=settings.standardizes)
    pace = _Pace.of(settings, bowl)
    assert direct.variances is not None
    variances = direct.variances[bowl.kept]
    per_coordinate = np.linalg.norm(bowl.to_estimates, axis=1)  # the most that a unit move changes each estimate
    spread = math.sqrt(moments.centred_squares()[layout.target]) or abs(moments.means()[layout.target]) or 1.0

    def has_arrived(step: Step) -> bool:
        """The bottom is no further away than the gradient over the least curvature."""
        distance = np.linalg.norm(step.gradient) / bowl.least_curvature
        sigma, estimates = math.sqrt(2 * max(step.cost, 0)), bowl.estimates(step)[bowl.kept]
        allowed = allowed_errors(estimates, variances, sigma=sigma, spread=spread, tolerance=settings.tolerance)
        return bool((per_coordinate * distance <= allowed).all())

    recorder = TraceRecorder("step", len(names))
    for step in bowl.walk(bowl.start(settings, names), pace.rate, pace.momentum):
        if settings.steps is None:
            done = (step.number < 256 or step.number % 16 == 0) and has_arrived(step)
        else:
            done = step.number == settings.steps
        if done or recorder.wants(step.number):
            recorder.add(step.number, step.cost, math.sqrt(step.gradient @ step.gradient), bowl.estimates(step))
        if done:
            break
        if settings.steps is None and step.number > 4 * MOST_STEPS:
            raise ConvergenceError(
                f"Gradient descent has not arrived after {step.number:,} steps. Use the direct solver."
            )

    centred = extend(np.zeros(len(names)))
    centred[bowl.kept] = bowl.centred(step.anchor + step.move)
    reached = Problem.of(moments.extended(), layout).solutions(centred[None]).for_target(0)
    converged = has_arrived(step)
    return Descent(
        solution=direct._replace(
            centred=centred, estimates=np.where(bowl.kept, reached.estimates, np.nan), rss=reached.rss
        ),
        converged=converged,
        learning_rate=pace.rate,
        trace=recorder.finished(),
        note=_note(settings, pace, step.number, converged),
    )


class _Pace(NamedTuple):
    rate: float
    momentum: float
    steps_needed: float  # roughly

    @classmethod
    def of(cls, settings: DescentSettings, bowl: Bowl) -> _Pace:
        """A rate that cannot arrive is refused before any step."""
        rate = settings.learning_rate or 1 / bowl.greatest_curvature
        root_ratio = math.sqrt(bowl.least_curvature / bowl.greatest_curvature)
        momentum = 0.0 if settings.learning_rate else (1 - root_ratio) / (1 + root_ratio)
        if momentum:
            gain = math.sqrt(rate * bowl.least_curvature)  # the share of the distance that a step removes
        else:
            gain = min(rate * bowl.least_curvature, 2 - rate * bowl.greatest_curvature)
        pace = cls(rate, momentum, math.log(settings.tolerance) / math.log1p(-min(max(gain, 1e-300), 1 - 1e-16)))

        limit, advice = bowl.largest_stable_rate, _advice(settings, bowl)
        if rate >= limit:
            raise ConvergenceError(divergence(settings, bowl))
        if settings.steps is not None or pace.steps_needed <= MOST_STEPS:
            return pace
        if settings.learning_rate:
            raise ConvergenceError(
                f"At learning rate {rate:g} gradient descent would need about {pace.steps_text} steps, and the limit "
                f"is {MOST_STEPS:,}. Rates below {limit:.4g} are stable. Change the rate, leave it out, or set "
                f"{option('steps')}.{advice}"
            )
        raise ConvergenceError(
            f"The columns are too nearly dependent for gradient descent (condition number {1 / root_ratio:.2g}): it "
            f"would need about {pace.steps_text} steps. Use the direct solver, or poly() in place of raw "
            f"powers.{advice}"
        )

    @property
    def steps_text(self) -> str:
        count = float(f"{math.ceil(self.steps_needed):.2g}")
        return f"{count:,.0f}" if count < 1e12 else number(count)


def divergence(settings: DescentSettings, bowl: Bowl) -> str:
    """The refusal of a rate that is too large."""
    return (
        f"Gradient descent diverges at learning rate {settings.learning_rate:g}: each step overshoots by more than the "
        f"last. The largest stable rate is {bowl.largest_stable_rate:.4g}. Use less than that, or leave the rate "
        f"out.{_advice(settings, bowl)}"
    )


def _advice(settings: DescentSettings, bowl: Bowl) -> str:
    curvatures = bowl.hessian.diagonal()
    if settings.standardizes or curvatures.max() <= min(4 * curvatures.min(), 10):
        return ""
    how = spelt(python="standardize=True", command="--standardize")
    return f" Standardising ({how}) evens out the columns, and allows larger rates."


def _note(settings: DescentSettings, pace: _Pace, steps: int, converged: bool) -> str:
    outcome = "converged in" if converged else "has not converged after"
    how = f"at learning rate {pace.rate:.4g}" if settings.learning_rate else "with momentum"
    if settings.standardizes:
        how += " on standardised columns"
    note = f"Gradient descent {outcome} {counted(steps, 'step')} {how}."
    return note if converged else f"{note} It would need about {pace.steps_text}."

"""Gradient descent on J(b) = RSS/(2n). The gradient comes from the moments, so a step costs the same for any n."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..display import counted, number
from ..errors import ConvergenceError
from ..extended import Extended, extend, rounded
from ..moments import Moments
from .progress import Descent, Iteration, Trace, allowed_errors, coefficients_from
from .solution import Problem, Solution, origins, uncentred

MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class GradientDescent(Iteration):
    """Fit by gradient descent.

    Args:
        learning_rate: the α of b ← b − α ∂J/∂b. Left out, it comes from the curvature and the steps are accelerated.
        standardize: whether to step on columns of mean 0 and variance 1. The default is on unless a rate is given.
        start: a mapping of terms to values in the data's units, or "random". The default is zeros.
        steps: take exactly this many steps, converged or not.
        tolerance: stop when each estimate is surely within this share of its final value.
        seed: for a random start.
    """


class Step(NamedTuple):
    number: int
    anchor: Extended
    move: np.ndarray  # the point is anchor + move
    gradient: np.ndarray
    cost: float


class Bowl:
    """The cost as a function of the coordinates that descent steps in. Aliased terms have no coordinate."""

    def __init__(self, moments: Moments, layout: Layout, direct: Solution, n: float, standardize: bool) -> None:
        """Of the direct solution it uses only which terms are aliased and the curvature, never the estimates."""
        self.n, self.kept = n, ~direct.aliased
        self.layout = layout._replace(columns=layout.columns[self.kept])
        self.problem = Problem.of(moments.extended(), self.layout)
        centres, scales = standard_units(moments, self.layout) if standardize else (np.zeros(self.kept.sum()), 1.0)
        # The centred coefficients are to_centred @ coordinates, less the response's shift on the intercept.
        self.to_centred = np.diag(np.ones(len(centres)) / scales)
        if self.layout.intercept:
            self.to_centred[0, 1:] = ((origins(self.layout, self.problem.shift) - centres) / scales)[1:]
        self.to_plain = uncentred(self.layout, self.problem.shift, self.to_centred)
        self.hessian = self.to_centred.T @ rounded(self.problem.gram)[:-1, :-1] @ self.to_centred / n
        self.steepest = float(np.linalg.eigvalsh(self.hessian)[-1])
        # The least curvature comes from the inverse, where it is the greatest and so is accurate.
        root = np.linalg.solve(self.to_centred, rounded(direct.factor)[self.kept][:, self.kept])
        self.flattest = min(1 / (n * float(np.linalg.eigvalsh(root @ root.T)[-1])), self.steepest)

    def centred(self, point: Extended) -> Extended:
        centred = self.to_centred @ point
        if self.layout.intercept:
            centred[0] = centred[0] - self.problem.shift[-1]
        return centred

    def coordinates(self, estimates: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.to_plain, estimates[self.kept])

    def estimates(self, step: Step) -> np.ndarray:
        estimates = np.full(len(self.kept), np.nan)
        estimates[self.kept] = self.to_plain @ (step.anchor.high + step.move)
        return estimates

    def walk(self, start: np.ndarray, rate: float, momentum: float = 0.0) -> Iterator[Step]:
        """Endless steps, with Nesterov's momentum if any.

        In float64 the gradient near the bottom is all rounding. So it is found in extended precision at an anchor,
        which moves up whenever the gradient has fallen far, and steps are measured from there.
        """
        anchor, move, velocity, pull, count = extend(start), np.zeros(len(start)), np.zeros(len(start)), 0.0, 0
        gram = self.problem.gram
        while True:
            anchor, move = anchor + move, np.zeros(len(start))
            centred = self.centred(anchor)
            slope = gram[:, :-1] @ centred - gram[:, -1]
            base = self.to_centred.T @ slope.high[:-1] / self.n
            height = float(slope[:-1] @ centred - slope[-1]) / (2 * self.n)
            gradient, stale = base, 1e-8 * float(base @ base)
            for _ in range(max(count, 64)):
                yield Step(count, anchor, move, gradient, height + float(move @ (base + gradient)) / 2)
                # `pull` is how the last step changed the gradient, so this is the gradient a little way ahead.
                velocity = momentum * (velocity - rate * pull) - rate * gradient if momentum else -rate * gradient
                move = move + velocity
                gradient, earlier = base + self.hessian @ move, gradient
                pull = gradient - earlier
                count += 1
                if gradient @ gradient < stale:
                    break


def standard_units(moments: Moments, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; without an intercept, 0 and its root mean square."""
    means, variances = moments.means()[layout.columns], moments.centred_squares()[layout.columns] / moments.weight
    if not layout.intercept:
        return np.zeros(len(means)), np.sqrt(variances + means**2)
    means[0], variances[0] = 0, 1
    return means, np.sqrt(variances)


def start_point(settings: Iteration, bowl: Bowl, names: Sequence[str]) -> np.ndarray:
    if isinstance(settings.start, Mapping):
        return bowl.coordinates(coefficients_from(settings.start, names))
    size = len(bowl.hessian)
    return np.random.default_rng(settings.seed).standard_normal(size) if settings.start else np.zeros(size)


def descend(
    settings: GradientDescent, moments: Moments, layout: Layout, direct: Solution, n: float, names: Sequence[str]
) -> tuple[Solution, Descent]:
    bowl = Bowl(moments, layout, direct, n, settings.standardizes)
    rate, momentum = _pace(settings, bowl)
    assert direct.variances is not None
    variances, reach = direct.variances[bowl.kept], np.linalg.norm(bowl.to_plain, axis=1)
    spread = math.sqrt(moments.centred_squares()[layout.target]) or abs(moments.means()[layout.target]) or 1.0

    def arrived(step: Step) -> bool:
        """No coordinate is further from the bottom than the gradient over the least curvature."""
        sigma = math.sqrt(2 * max(step.cost, 0))
        allowed = allowed_errors(bowl.estimates(step)[bowl.kept], variances, sigma, spread, settings.tolerance)
        return bool((reach * (np.linalg.norm(step.gradient) / bowl.flattest) <= allowed).all())

    trace = Trace(len(names))
    for step in bowl.walk(start_point(settings, bowl, names), rate, momentum):
        if settings.steps is None:
            done = (step.number < 256 or step.number % 16 == 0) and arrived(step)
        else:
            done = step.number == settings.steps
        if done or trace.wants(step.number):
            trace.add(step.number, step.cost, math.sqrt(step.gradient @ step.gradient), bowl.estimates(step))
        if done:
            break
        if settings.steps is None and step.number > 4 * MOST_STEPS:
            raise ConvergenceError(
                f"Gradient descent has not arrived after {step.number:,} steps. Use the direct solver."
            )
    converged = arrived(step)
    centred = extend(np.zeros(len(names)))
    centred[bowl.kept] = bowl.centred(step.anchor + step.move)
    solution = Problem.of(moments.extended(), layout).solution(centred)
    solution.estimates[~bowl.kept] = np.nan
    pace = f"at learning rate {rate:.4g}" if settings.learning_rate else "with momentum"
    note = (
        f"Gradient descent {'converged in' if converged else 'has not converged after'} "
        f"{counted(step.number, 'step')} {pace}"
    )
    note += " on standardised columns." if settings.standardizes else "."
    if not converged:
        note += f" It would need about {_steps_needed(settings, bowl, rate, momentum)}."
    return solution, Descent("gradient descent", converged, step.number, rate, trace.array(), note)


def _pace(settings: GradientDescent, bowl: Bowl) -> tuple[float, float]:
    """The rate and the momentum. A rate that cannot arrive is refused before any step."""
    rate, limit = settings.learning_rate or 1 / bowl.steepest, 2 / bowl.steepest
    ratio = math.sqrt(bowl.flattest / bowl.steepest)
    momentum = 0.0 if settings.learning_rate else (1 - ratio) / (1 + ratio)
    scales = bowl.hessian.diagonal()
    uneven = not settings.standardizes and bool(scales.max() > 4 * scales.min() or scales.max() > 10)
    advice = (
        " Standardising (--standardize, or standardize=True) evens out the columns, and allows larger rates." * uneven
    )
    if rate >= limit:
        raise ConvergenceError(
            f"Gradient descent diverges at learning rate {rate:g}: each step overshoots by more than the last. The "
            f"largest stable rate is {limit:.4g}. Use less than that, or leave the rate out.{advice}"
        )
    if settings.steps is None and _step_count(settings, bowl, rate, momentum) > MOST_STEPS:
        needed = _steps_needed(settings, bowl, rate, momentum)
        if not settings.learning_rate:
            raise ConvergenceError(
                f"The columns are too nearly dependent for gradient descent (condition number {1 / ratio:.2g}): it "
                f"would need about {needed} steps. Use the direct solver, or poly() in place of raw powers.{advice}"
            )
        raise ConvergenceError(
            f"At learning rate {rate:g} gradient descent would need about {needed} steps, and the limit is "
            f"{MOST_STEPS:,}. Rates below {limit:.4g} are stable. Change the rate, leave it out, "
            f"or set --steps.{advice}"
        )
    return rate, momentum


def _step_count(settings: GradientDescent, bowl: Bowl, rate: float, momentum: float) -> float:
    gain = math.sqrt(rate * bowl.flattest) if momentum else min(rate * bowl.flattest, 2 - rate * bowl.steepest)
    return math.log(settings.tolerance) / math.log1p(-min(max(gain, 1e-300), 1 - 1e-16))


def _steps_needed(settings: GradientDescent, bowl: Bowl, rate: float, momentum: float) -> str:
    count = float(f"{math.ceil(_step_count(settings, bowl, rate, momentum)):.2g}")
    return f"{count:,.0f}" if count < 1e12 else number(count)

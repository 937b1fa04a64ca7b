"""Runs of plain descent: which coordinates to step in, at what rates, and for how long."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from ...advice import option
from ...errors import ConvergenceError
from ...estimate import Estimate
from ...solvers.descent import Bowl, Step, divergence
from ...solvers.iteration import DescentSettings, coefficients_from
from .notation import Notation

_ARRIVED = 1e-6  # of each coefficient, so that five digits are right
_ROUNDOFF = 2e-15
LARGEST_COST = 1e290
_MOST_STEPS = 5_000  # at a rate that was chosen for the user
_MOST_STEPS_AT_GIVEN_RATE = 200_000
_STEPS_OF_ENDLESS_RUN = 1_000
_MILESTONES = {0, 1, 2, 3, 4, 5, 10, 20, 50, 100, 200, *(10**power for power in range(3, 10))}


class Course:
    """A bowl, in the data's own units or in standardised ones, with the rates that are worth trying on it."""

    def __init__(self, estimate: Estimate, notation: Notation, *, standardized: bool) -> None:
        self.notation, self.standardized = notation, standardized
        self.bowl = Bowl(
            estimate.moments, estimate.design.layout, estimate.solution, n=estimate.tally.n, standardize=standardized
        )
        self.bottom = self.bowl.coordinates(estimate.solution.estimates)
        self.is_drawable = len(self.bottom) <= 2
        self.watchable_steps = 500 if self.is_drawable else 150
        self._allowed = _ARRIVED * np.where(notation.is_zero, notation.sizes / 10, np.abs(notation.estimates))
        self._allowed += _ROUNDOFF * (notation.sizes + np.abs(self.bowl.to_estimates) @ np.abs(self.bottom))

        # In a round bowl the good rate halves the distance. In a valley it is a little short of the quickest.
        steepest, flattest = self.bowl.greatest_curvature, self.bowl.least_curvature
        self.good_rate = _round_rate(min(0.5 / flattest, 1.7 / (steepest + flattest)))
        self.rates = {
            "too small": _round_rate(self.good_rate / 50),
            "slow": _round_rate(self.good_rate / 5),
            "good": self.good_rate,
            "overshoots": _to_digits(1.92 / steepest, 2, ROUND_FLOOR),
            "diverges": _to_digits(2.1 / steepest, 2, ROUND_CEILING),
        }

    def steps_needed(self, rate: float) -> float:
        """Roughly."""
        gain = min(rate * self.bowl.least_curvature, 2 - rate * self.bowl.greatest_curvature)
        if gain <= 0:
            return math.inf
        return math.log(_ARRIVED) / math.log1p(-min(gain, 0.999))

    def diverges(self, rate: float) -> bool:
        return rate >= self.bowl.largest_stable_rate

    def walk(self, start: np.ndarray, rate: float, last: int) -> Iterator[Step]:
        """It ends early if the cost is about to overflow."""
        for step in self.bowl.walk(start, rate):
            if step.number > last or (step.number and not step.cost < LARGEST_COST):
                return
            yield step

    def has_arrived(self, step: Step) -> bool:
        least = self.notation.least_cost
        if least and step.cost > least * (1 + _ARRIVED) + _ROUNDOFF * self.notation.spread**2:
            return False
        estimates = self.bowl.to_estimates @ point_of(step)
        return bool((np.abs(estimates - self.notation.estimates) <= self._allowed).all())


class Run(NamedTuple):
    """The descent that is worked in full."""

    course: Course
    raw: Course  # in the data's own units, whether or not `course` is
    rate: float
    is_given_rate: bool
    start: dict[str, float]  # by term, in the data's own units, without the zeros
    milestones: list[Step]  # the first few steps, some round numbers, and the last
    arrived: bool

    @property
    def steps(self) -> int:
        return self.milestones[-1].number

    @property
    def starting_estimates(self) -> np.ndarray:
        return np.array([self.start.get(name, 0.0) for name in self.course.notation.names])

    @property
    def rates(self) -> dict[str, float]:
        """The course's and the user's, from least to greatest."""
        rates = self.course.rates
        if self.rate not in rates.values():
            rates = rates | {"yours": self.rate}
        return dict(sorted(rates.items(), key=lambda pair: pair[1]))


def chosen_run(estimate: Estimate, notation: Notation, settings: DescentSettings) -> Run:
    """What the settings leave open is chosen so that the run can be watched."""
    raw = Course(estimate, notation, standardized=False)
    standardize = settings.standardizes
    if settings.standardize is None and settings.learning_rate is None:
        standardize = raw.steps_needed(raw.good_rate) > raw.watchable_steps
    course = Course(estimate, notation, standardized=True) if standardize else raw

    rate = float(settings.learning_rate or course.good_rate)
    if settings.steps is None and course.diverges(rate):
        raise ConvergenceError(f"{divergence(settings, course.bowl)} To watch it diverge, add {option('steps', 10)}.")
    most = _MOST_STEPS_AT_GIVEN_RATE if settings.learning_rate else _MOST_STEPS
    last = settings.steps
    if last is None:
        last = 2 * most if course.steps_needed(rate) <= most else _STEPS_OF_ENDLESS_RUN

    milestones = []
    for step in course.walk(course.bowl.start(settings, estimate.design.names), rate, last):
        if settings.steps is None and course.has_arrived(step):
            break
        if step.number in _MILESTONES:
            milestones.append(step)
    milestones = [*(each for each in milestones if each.number < step.number), step]
    return Run(
        course=course,
        raw=raw,
        rate=rate,
        is_given_rate=settings.learning_rate is not None,
        start=_start(settings, estimate, course, milestones[0]),
        milestones=milestones,
        arrived=course.has_arrived(step),
    )


def point_of(step: Step) -> np.ndarray:
    return step.anchor.high + step.move


def _start(settings: DescentSettings, estimate: Estimate, course: Course, first: Step) -> dict[str, float]:
    values = course.bowl.estimates(first)
    if isinstance(settings.start, Mapping):  # as they were typed
        values = coefficients_from(settings.start, estimate.design.names)
    return {name: float(value) for name, value in zip(course.notation.names, values[course.bowl.kept]) if value}


def _round_rate(rate: float) -> float:
    """No more than the rate, in one digit if that is near enough."""
    rough = _to_digits(rate, 1, ROUND_FLOOR)
    return rough if rough >= 0.8 * rate else _to_digits(rate, 2, ROUND_FLOOR)


def _to_digits(value: float, digits: int, rounding: str) -> float:
    return float(Context(prec=digits, rounding=rounding).create_decimal(f"{value:.9e}"))

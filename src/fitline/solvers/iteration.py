"""What the iterative solvers share: their settings, their record of the way down, and what it means to have arrived."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..advice import option
from ..errors import OptionError
from ..limits import LARGEST_VALUE, require_between, require_whole
from ..table import Names
from .solution import Solution

_MOST_TRACED_STEPS = 2048
_MOST_TRACED_VALUES = 2**20
_MOST_TRACED_TERMS = 10_001


@dataclass(frozen=True)
class DescentSettings:
    learning_rate: float | None = None
    standardize: bool | None = None
    start: Mapping[str, float] | str | None = None
    steps: int | None = None
    tolerance: float = 1e-10
    seed: int = 0

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            require_between(option("learning_rate"), self.learning_rate, 0)
        if self.steps is not None:
            require_whole(option("steps"), self.steps, 0)
        require_between("tolerance", self.tolerance, 0, 1)
        require_whole("seed", self.seed, 0)
        if isinstance(self.start, Mapping):
            for name, value in self.start.items():
                require_between(f"The start of {name}", value, -LARGEST_VALUE, LARGEST_VALUE)
        elif self.start is not None and not (isinstance(self.start, str) and self.start == "random"):
            raise OptionError(f'start must map terms to values, or be "random", not {self.start!r}.')

    @property
    def standardizes(self) -> bool:
        return self.learning_rate is None if self.standardize is None else self.standardize


class Trace(NamedTuple):
    """The way down, from step 0 to the last."""

    unit: str  # what a step is called: "step" or "epoch"
    rows: np.ndarray  # columns: step, cost, gradient norm, then the coefficients unless there are very many

    @property
    def steps(self) -> int:
        return int(self.rows[-1, 0])


class Descent(NamedTuple):
    """Where an iterative solver ended, and how."""

    solution: Solution
    converged: bool
    learning_rate: float
    trace: Trace
    note: str


class TraceRecorder:
    """Keeps every step at first. When full it drops every other one, and from then on keeps half as many."""

    def __init__(self, unit: str, coefficients: int) -> None:
        self._unit = unit
        self._rows: list[np.ndarray] = []
        self._keeps_estimates = coefficients <= _MOST_TRACED_TERMS
        width = max(coefficients, 1) if self._keeps_estimates else 1
        self._capacity = min(_MOST_TRACED_STEPS, _MOST_TRACED_VALUES // width)
        self._stride = 1

    def wants(self, step: int) -> bool:
        return step % self._stride == 0 or step < 8

    def add(self, step: int, cost: float, gradient_norm: float, estimates: np.ndarray) -> None:
        if len(self._rows) >= self._capacity:
            self._stride *= 2
            self._rows = [row for row in self._rows if self.wants(int(row[0]))]
        summary = np.array([step, max(cost, 0.0), gradient_norm])
        self._rows.append(np.concatenate([summary, estimates]) if self._keeps_estimates else summary)

    def finished(self) -> Trace:
        return Trace(self._unit, np.array(self._rows))


def coefficients_from(values: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    """A mapping as an array, with 0 for the terms that it leaves out."""
    index, array = Names(names), np.zeros(len(names))
    for name, value in values.items():
        array[index.position(name)] = value
    return array


def allowed_errors(
    estimates: np.ndarray, variances: np.ndarray, *, sigma: float, spread: float, tolerance: float
) -> np.ndarray:
    """A share of each estimate; near zero, of a hundredth of its standard error; in a perfect fit, of far less.

    `variances` are in units of σ², and `spread` is the norm of the centred response.
    """
    floor = np.sqrt(variances) * max(0.01 * sigma, 1e-9 * spread)
    return tolerance * np.maximum(np.abs(estimates), floor)

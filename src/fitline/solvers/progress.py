"""What the iterative solvers share: their settings, their record of the way down, and what it means to have arrived."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import OptionError
from ..limits import require_between, require_whole
from ..table import Names

_MOST_ROWS = 2048
_MOST_VALUES = 2**20
MOST_TRACED_TERMS = 10_001


@dataclass(frozen=True)
class Iteration:
    learning_rate: float | None = None
    standardize: bool | None = None
    start: Mapping[str, float] | str | None = None
    steps: int | None = None
    tolerance: float = 1e-10
    seed: int = 0

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            require_between("learning_rate", self.learning_rate, 0)
        if self.steps is not None:
            require_whole("steps", self.steps, 0)
        require_between("tolerance", self.tolerance, 0, 1)
        require_whole("seed", self.seed, 0)
        if isinstance(self.start, Mapping):
            for name, value in self.start.items():
                require_between(f"The start of {name}", value, -1e120, 1e120)
        elif self.start is not None and not (isinstance(self.start, str) and self.start == "random"):
            raise OptionError(f'start must map terms to values, or be "random", not {self.start!r}.')

    @property
    def standardizes(self) -> bool:
        return self.learning_rate is None if self.standardize is None else self.standardize


def coefficients_from(values: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    """A mapping as an array, with 0 for the terms that it leaves out."""
    index, array = Names(names), np.zeros(len(names))
    for name, value in values.items():
        array[index.position(name)] = value
    return array


class Descent(NamedTuple):
    method: str
    converged: bool
    steps: int
    learning_rate: float
    trace: np.ndarray  # columns: step, cost, gradient norm, then the coefficients unless there are very many
    note: str


class Trace:
    """Keeps every step at first. When full it drops every other one, and from then on keeps half as many."""

    def __init__(self, coefficients: int) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._most = max(16, min(_MOST_ROWS, _MOST_VALUES // max(coefficients, 1)))
        self._wide = coefficients > MOST_TRACED_TERMS
        self._stride = 1

    def wants(self, step: int) -> bool:
        return step % self._stride == 0 or step < 8

    def add(self, step: int, cost: float, gradient_norm: float, estimates: np.ndarray) -> None:
        if self._rows and self._rows[-1][0] == step:
            self._rows.pop()
        if len(self._rows) >= self._most:
            self._stride *= 2
            self._rows = [row for row in self._rows if self.wants(row[0])]
        self._rows.append((step, max(cost, 0.0), gradient_norm, estimates[: 0 if self._wide else None]))

    def array(self) -> np.ndarray:
        return np.column_stack([np.array(column) for column in zip(*self._rows)])


def allowed_errors(
    estimates: np.ndarray, variances: np.ndarray, sigma: float, spread: float, tolerance: float
) -> np.ndarray:
    """A share of each estimate; near zero, of a hundredth of its standard error; in a perfect fit, of far less."""
    return tolerance * np.maximum(np.abs(estimates), np.sqrt(variances) * max(0.01 * sigma, 1e-9 * spread))

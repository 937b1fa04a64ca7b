"""The functions that give a number for each row, from that row alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from ...extended import Numbers, rounded
from ..syntax import Node
from .base import Transform, arguments

if TYPE_CHECKING:
    from ..derivatives import Differentiator
    from ..expressions import Evaluator

# A batch may have this column, which is true on the rows whose gaps are to be filled with no indicator and no level.
UNMARKED = "\0unmarked"


@dataclass(frozen=True)
class Elementwise(Transform):
    """A NumPy function of one column."""

    function: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray], np.ndarray] | None = None
    passes_faults_on: bool = False
    counts_as_data = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [self.function(rounded(evaluator.argument(call)))]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        if self.derivative is None:
            return super().derivatives(call, slopes)
        return [self.derivative(rounded(slopes.evaluator.argument(call))) * slopes.of(call.parts[0])]


@dataclass(frozen=True, kw_only=True)
class Logarithm(Elementwise):
    """log(x + offset) / ln_base. A response that is one can be back-transformed."""

    ln_base: float = 1.0
    offset: float = 0.0
    passes_faults_on: bool = True

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        return [slopes.of(call.parts[0]) / ((rounded(slopes.evaluator.argument(call)) + self.offset) * self.ln_base)]

    def undo(self, logs: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """What they are the logarithms of; or its mean, if they are the means of normal ones with these variances."""
        natural_logs = self.ln_base * logs + self.ln_base**2 * variances / 2
        return np.expm1(natural_logs) if self.offset == 1 else np.exp(natural_logs) - self.offset

    def of_shifted(self, argument: Node) -> tuple[Logarithm, Node]:
        """With any constant in the argument moved to the offset, so that log(y + 1) is log1p's logarithm, of y."""
        if argument.kind == "call" and argument.value == "I":
            return self.of_shifted(argument.parts[0])
        if argument.operators in (("+",), ("-",)):
            left, right = argument.parts
            sign = 1 if argument.operators == ("+",) else -1
            if right.is_constant:
                return replace(self, offset=self.offset + sign * right.value), left
            if left.is_constant and sign > 0:
                return replace(self, offset=self.offset + left.value), right
        return self, argument


@dataclass(frozen=True, kw_only=True)
class AnyLogarithm(Logarithm):
    """The natural one, unless it is given a base."""

    usage = "the forms log(x) and log(x, 10), with a base that is a number above 1"

    def for_call(self, call: Node) -> Transform:
        base = (arguments(call, "base") or {}).get("base")
        if base is None or base.kind != "number" or base.value <= 1:
            return self
        ln_base = math.log(base.value)
        function = {2: np.log2, 10: np.log10}.get(base.value) or partial(_logarithm, ln_base)
        return replace(self, function=function, ln_base=ln_base)

    def accepts(self, call: Node) -> bool:
        base = (arguments(call, "base") or {}).get("base")
        return len(call.parts) == 1 or (base is not None and base.kind == "number" and base.value > 1)


@dataclass(frozen=True)
class Exact(Transform):
    """An operation that rounds nothing, in either precision."""

    function: Callable[[Numbers], Numbers]
    derivative: Callable[[np.ndarray], Numbers]
    keeps_precision = passes_faults_on = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [self.function(evaluator.argument(call))]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        return [self.derivative(rounded(slopes.evaluator.argument(call))) * slopes.of(call.parts[0])]


def _logarithm(ln_base: float, values: np.ndarray) -> np.ndarray:
    return np.log(values) / ln_base


class IsMissing(Transform):
    """`is.na`, which is a condition."""

    usage = "one column"
    counts_as_data = is_step = has_own_gaps = True

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 1 and call.parts[0].kind == "name"

    def needs(self, call: Node, evaluator: Evaluator) -> list[tuple[Node, np.ndarray | None]]:
        return []

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        values = np.zeros(evaluator.batch.size)
        for rows in evaluator.batch.missing(call.columns()).values():
            values[rows] = 1
        return [values]


class Indicator(Transform):
    """1 where a column was filled, and otherwise 0."""

    counts_as_data = is_step = hides_days = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        batch = evaluator.batch
        gaps = batch.nulls.get(call.parts[0].value, np.zeros(batch.size, bool))
        return [(gaps & ~batch.values[UNMARKED] if UNMARKED in batch.values else gaps).astype(float)]


class Offset(Transform):
    """A term whose coefficient is 1. The formula sets it apart from the others."""

    stands_alone = keeps_precision = passes_faults_on = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [evaluator.argument(call)]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        return [slopes.of(call.parts[0])]


@dataclass(frozen=True)
class Extreme(Transform):
    """The least or the greatest of its arguments."""

    of_two: np.ufunc
    usage = "two or more columns, numbers or expressions"
    counts_as_data = True

    def accepts(self, call: Node) -> bool:
        return len(call.parts) > 1 and all(part.kind != "keyword" for part in call.parts)

    def operands(self, call: Node) -> Sequence[Node]:
        return call.parts

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [reduce(self.of_two, (rounded(evaluator.numbers(part)) for part in call.parts))]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        """Where arguments are tied, it is the mean of theirs."""
        (extreme,) = self.columns(call, slopes.evaluator)
        chosen = {part: rounded(slopes.evaluator.numbers(part)) == extreme for part in call.parts}
        total = sum(np.where(rows, rounded(slopes.of(part)), 0) for part, rows in chosen.items())
        return [total / sum(chosen.values())]


class Power(Transform):
    """NumPy's spelling of x^2."""

    usage = "the form np.power(x, 2)"
    counts_as_data = True

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 2 and call.parts[1].kind != "keyword"

    def operands(self, call: Node) -> Sequence[Node]:
        return call.parts

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [np.power(*(rounded(evaluator.numbers(part)) for part in call.parts))]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        return [slopes.of_power(*call.parts)]

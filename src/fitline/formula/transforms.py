"""The functions that a formula may call. Each is one entry in `TRANSFORMS`, at the end of this file."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from .. import limits
from ..block import Block
from ..errors import DataError
from ..extended import ALL_SLICES, Numbers, rounded
from ..moments import Moments, moments_of
from ..sources import Categories
from ..sources.columns import holds_long_integers
from ..sources.parsing.converting import boolean_categories
from .syntax import Node

if TYPE_CHECKING:
    from .expressions import Evaluator

# What a call has learnt from the rows: some numbers from each pass. They are saved with the model.
Constants: TypeAlias = Sequence[Sequence[float]]


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


class Transform:
    """A function of a formula. Only `columns` is required, and every default is the cautious one."""

    usage = "one column or expression"  # what it accepts
    stands_alone = False  # whether it is a predictor by itself, and cannot go inside arithmetic
    categorical = False  # whether it gives `categories` in place of `columns`
    counts_as_data = False  # whether its float64 result is taken as exact, as a column that was read is
    keeps_precision = False  # whether an argument in extended precision gives a result in it
    passes_faults_on = False  # whether a NaN or infinite argument is sure to give such a result
    # Whether its constants only recombine its columns with a column of ones, and so cannot change their span.
    only_recombines = False

    def accepts(self, call: Node) -> bool:
        """Whether the arguments after the first are right."""
        return len(call.parts) == 1

    def refusal(self, call: Node) -> str:
        """For a call that it does not accept. Leaving an argument out may change the meaning, so none is advised."""
        return f"{call.value} does not take these arguments. It takes only {self.usage}."

    def names(self, call: Node) -> list[str]:
        """One for each column."""
        return [call.text]

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        raise NotImplementedError

    # A transform whose constants come from the rows has these three.

    def passes(self, call: Node) -> int:
        """How many passes over the rows it takes to learn them."""
        return 0

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Mergeable:
        """What one batch gives to the next pass. As in R, precision weights play no part."""
        raise NotImplementedError

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Sequence[float]:
        """That pass's constants, from the summary of all the rows."""
        raise NotImplementedError

    # A categorical one has these.

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        raise NotImplementedError

    def label_column(self, call: Node) -> str | None:
        """The column whose values it takes as labels, just as they are written."""
        return None

    def baseline(self, call: Node) -> str | None:
        """The level that the others are compared with, if the call names one."""
        return None


@dataclass(frozen=True)
class Elementwise(Transform):
    """A NumPy function of one column."""

    function: Callable[[np.ndarray], np.ndarray]
    passes_faults_on: bool = False
    counts_as_data = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [self.function(rounded(evaluator.argument(call)))]


@dataclass(frozen=True, kw_only=True)
class Logarithm(Elementwise):
    """log(x + offset) / ln_base. A response that is one can be back-transformed."""

    ln_base: float = 1.0
    offset: float = 0.0
    passes_faults_on: bool = True

    def undo(self, logs: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """What they are the logarithms of; or its mean, if they are the means of normal ones with these variances."""
        natural_logs = self.ln_base * logs + self.ln_base**2 * variances / 2
        return np.expm1(natural_logs) if self.offset == 1 else np.exp(natural_logs) - self.offset

    def refusal(self, call: Node) -> str:
        argument, base = call.parts[0].text, call.keyword("base") or call.parts[-1]
        if call.value != "log" or len(call.parts) != 2 or base.kind != "number":
            return super().refusal(call)
        same = f"log{base.text}({argument})" if base.value in (2, 10) else f"I(log({argument}) / log({base.text}))"
        return f"log takes no base. Write this as {same}."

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


@dataclass(frozen=True)
class Exact(Transform):
    """An operation that rounds nothing, in either precision."""

    function: Callable[[Numbers], Numbers]
    keeps_precision = passes_faults_on = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [self.function(evaluator.argument(call))]


class Category(Transform):
    usage = 'the forms C(column) and C(column, ref="level")'
    stands_alone = categorical = True

    def accepts(self, call: Node) -> bool:
        if len(call.parts) == 1:
            return True
        reference = call.keyword("ref")
        return len(call.parts) == 2 and reference is not None and reference.is_constant

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        if (name := self.label_column(call)) is not None:
            return evaluator.batch.labels[name]
        values = rounded(evaluator.columns(call.parts[0])[0])
        return boolean_categories(values) if call.parts[0].is_condition else Categories.of(values)

    def label_column(self, call: Node) -> str | None:
        return call.parts[0].value if call.parts[0].kind == "name" else None

    def baseline(self, call: Node) -> str | None:
        reference = call.keyword("ref")
        if reference is None:
            return None
        return reference.value if reference.kind == "string" else reference.text


class Spread(NamedTuple):
    """A weighted summary of a function's argument."""

    weight: float
    mean: float
    squares: float  # about the mean


class _FromSpreads(Transform):
    """A transform whose every pass learns a `Spread`."""

    keeps_precision = passes_faults_on = only_recombines = True

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 1 and bool(call.columns())

    def passes(self, call: Node) -> int:
        return 1

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Moments:
        batch, argument = evaluator.batch, evaluator.columns(call.parts[0])
        return moments_of(
            Block(
                size=batch.size, predictors=argument, weights=frequencies, keep=evaluator.keep, compiled=batch.compiled
            ),
            slices=ALL_SLICES if holds_long_integers(argument[0]) else 0,
        )

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        assert isinstance(summary, Moments)
        spread = Spread(summary.weight, float(summary.means()[1]), float(summary.centred_squares()[1]))
        if not math.isfinite(spread.squares):
            raise DataError(f"The values in {call.text} are too large for their squares to be summed. Rescale them.")
        return spread


class Center(_FromSpreads):
    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        spread = Spread(*evaluator.constants[call.text][0])
        return [evaluator.argument(call) - spread.mean]


class Scale(_FromSpreads):
    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        return _varying(call, super().learn(call, summary, earlier))

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        spread = Spread(*evaluator.constants[call.text][0])
        return [(evaluator.argument(call) - spread.mean) / math.sqrt(spread.squares / (spread.weight - 1))]


class Polynomial(_FromSpreads):
    """Raw powers, or orthonormal polynomials by Stieltjes' recurrence. With q₀ = 1,

        pₖ = qₖ / ‖qₖ‖,    qₖ₊₁ = (x − aₖ) pₖ − ‖qₖ‖ pₖ₋₁.

    Pass k weighs each row by qₖ², so that its spread's weight is ‖qₖ‖² and its mean is aₖ.
    """

    usage = (
        f"the forms poly(x, 2) and poly(x, 2, raw=True), with a degree up to the limit of {limits.POLYNOMIAL_DEGREE}"
    )
    stands_alone = True

    def accepts(self, call: Node) -> bool:
        keywords = [part.value if part.kind == "keyword" else None for part in call.parts[1:]]
        if keywords not in ([None], ["degree"], [None, "raw"], ["degree", "raw"]):
            return False
        degree, raw = self._degree_argument(call), call.keyword("raw")
        if degree.kind != "number" or (raw is not None and raw.kind != "number"):
            return False
        return degree.value in range(1, limits.POLYNOMIAL_DEGREE + 1)

    def names(self, call: Node) -> list[str]:
        return [f"{call.text}[{power}]" for power in range(1, self._degree(call) + 1)]

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        if not self._is_raw(call):
            return self._recurrence(call, evaluator)[1:]
        argument = evaluator.argument(call)
        return [whole_power(argument, power) for power in range(1, self._degree(call) + 1)]

    def passes(self, call: Node) -> int:
        return 0 if self._is_raw(call) else self._degree(call) + 1

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Moments:
        with np.errstate(all="ignore"):
            weights = rounded(self._recurrence(call, evaluator)[-1]) ** 2
            if frequencies is not None:
                weights = weights * frequencies
        return super().summarise(call, evaluator, weights)

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        if not earlier:
            return _varying(call, super().learn(call, summary, earlier))
        assert isinstance(summary, Moments)
        first = Spread(*earlier[0])
        if not summary.weight > 1e-20 * first.squares / first.weight:
            raise DataError(f"{call.text} needs more distinct values than its degree. Lower the degree.")
        return super().learn(call, summary, earlier)

    def _recurrence(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        """p₀, p₁, ... as far as they have been learnt; and then the next q, if more are to be."""
        x, polynomials = evaluator.argument(call), []
        unscaled: Numbers = np.ones(evaluator.batch.size)
        for order, constants in enumerate(evaluator.constants.get(call.text, ())):
            spread = Spread(*constants)
            norm = math.sqrt(spread.weight)
            polynomials.append(unscaled / norm)
            if order == self._degree(call):
                return polynomials
            unscaled = (x - spread.mean) * polynomials[-1]
            if order > 0:
                unscaled = unscaled - polynomials[-2] * norm
        return [*polynomials, unscaled]

    def _degree_argument(self, call: Node) -> Node:
        return call.keyword("degree") or call.parts[1]

    def _degree(self, call: Node) -> int:
        return int(self._degree_argument(call).value)

    def _is_raw(self, call: Node) -> bool:
        raw = call.keyword("raw")
        return raw is not None and bool(raw.value)


def _varying(call: Node, spread: Spread) -> Spread:
    if math.sqrt(spread.squares / spread.weight) <= min(1e-16 * abs(spread.mean), 0.25):  # whole numbers are exact
        raise DataError(
            f"{call.text} is undefined, because its argument is the same on every row used. Remove the term."
        )
    return spread


def whole_power(base: Numbers, exponent: int) -> Numbers:
    """By squaring and multiplying, which keeps extended precision."""
    result = base
    for bit in f"{exponent:b}"[1:]:
        result = result * result
        if bit == "1":
            result = result * base
    return result


TRANSFORMS: dict[str, Transform] = {
    "log": Logarithm(np.log),
    "log2": Logarithm(np.log2, ln_base=math.log(2)),
    "log10": Logarithm(np.log10, ln_base=math.log(10)),
    "log1p": Logarithm(np.log1p, offset=1),
    "exp": Elementwise(np.exp),
    "sqrt": Elementwise(np.sqrt, passes_faults_on=True),
    "sin": Elementwise(np.sin, passes_faults_on=True),
    "cos": Elementwise(np.cos, passes_faults_on=True),
    "abs": Exact(abs),
    "I": Exact(lambda values: values),
    "C": Category(),
    "center": Center(),
    "scale": Scale(),
    "poly": Polynomial(),
}


def transform_of(node: Node) -> Transform | None:
    """The function that the node calls, if it is a call."""
    return TRANSFORMS[node.value] if node.kind == "call" else None

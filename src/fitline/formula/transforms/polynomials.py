"""Centring, scaling and orthogonal polynomials, whose constants are means and spreads."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ... import limits
from ...block import Block
from ...errors import DataError
from ...extended import ALL_SLICES, Numbers, rounded
from ...moments import Moments, moments_of
from ...sources.columns import holds_long_integers
from ..syntax import Node
from .base import Constants, Mergeable, Transform

if TYPE_CHECKING:
    from ..derivatives import Differentiator
    from ..expressions import Evaluator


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

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Constants:
        return (*earlier, self._spread(call, summary, earlier))

    def _spread(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        assert isinstance(summary, Moments)
        spread = Spread(summary.weight, float(summary.means()[1]), float(summary.centred_squares()[1]))
        if not math.isfinite(spread.squares):
            raise DataError(f"The values in {call.text} are too large for their squares to be summed. Rescale them.")
        return spread


class Center(_FromSpreads):
    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        spread = Spread(*evaluator.constants[call.text][0])
        return [evaluator.argument(call) - spread.mean]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        return [slopes.of(call.parts[0])]


class Scale(_FromSpreads):
    def _spread(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        return _varying(call, super()._spread(call, summary, earlier))

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        spread = Spread(*evaluator.constants[call.text][0])
        return [(evaluator.argument(call) - spread.mean) / math.sqrt(spread.squares / (spread.weight - 1))]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        spread = Spread(*slopes.evaluator.constants[call.text][0])
        return [slopes.of(call.parts[0]) / math.sqrt(spread.squares / (spread.weight - 1))]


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

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        x, inner, degree = slopes.evaluator.argument(call), slopes.of(call.parts[0]), self._degree(call)
        if self._is_raw(call):
            return [inner, *(whole_power(x, power - 1) * (inner * power) for power in range(2, degree + 1))]
        spreads = [Spread(*each) for each in slopes.evaluator.constants[call.text]]
        norms, found = [math.sqrt(spread.weight) for spread in spreads], [0.0, 0.0]  # those of p₋₁ and p₀
        for order, polynomial in enumerate(self._recurrence(call, slopes.evaluator)[:-1]):
            unscaled = polynomial + (x - spreads[order].mean) * found[-1] - found[-2] * norms[order]
            found.append(unscaled / norms[order + 1])
        return [each * inner for each in found[2:]]

    def passes(self, call: Node) -> int:
        return 0 if self._is_raw(call) else self._degree(call) + 1

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Moments:
        with np.errstate(all="ignore"):
            weights = rounded(self._recurrence(call, evaluator)[-1]) ** 2
            if frequencies is not None:
                weights = weights * frequencies
        return super().summarise(call, evaluator, weights)

    def _spread(self, call: Node, summary: Mergeable, earlier: Constants) -> Spread:
        if not earlier:
            return _varying(call, super()._spread(call, summary, earlier))
        assert isinstance(summary, Moments)
        first = Spread(*earlier[0])
        if not summary.weight > 1e-20 * first.squares / first.weight:
            raise DataError(f"{call.text} needs more distinct values than its degree. Lower the degree.")
        return super()._spread(call, summary, earlier)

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

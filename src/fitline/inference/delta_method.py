"""Estimates of expressions in the coefficients. One that is not linear takes the error of its tangent."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..display import listing, quote
from ..errors import FitlineError, FormulaError
from ..estimate import Estimate
from ..extended import Extended, extend, rounded
from ..formula.parser import parse_expression
from ..formula.syntax import Node
from ..solvers.solution import uncentred
from ..table import Table, UnknownName
from .quantities import Quantities
from .term_text import TermText

# Each with its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, np.reciprocal),
    "sqrt": (np.sqrt, lambda value: 0.5 / np.sqrt(value)),
    "abs": (np.abs, np.sign),
}
_CLEAR_OF_ZERO = 3  # standard errors


class Tangent(NamedTuple):
    """An expression at the estimates."""

    value: Extended
    gradient: np.ndarray  # by coefficient
    is_linear: bool = True

    @property
    def is_constant(self) -> bool:
        return self.is_linear and not self.gradient.any()


def estimate_table(estimate: Estimate, texts: Sequence[str], level: float) -> Table:
    if not texts:
        raise FormulaError('estimate takes one or more expressions in the terms, such as "a + 2*b".')
    expressions = [_Expression(text, estimate) for text in texts]
    gradients = np.array([each.tangent.gradient for each in expressions])
    values = np.array([float(each.tangent.value) for each in expressions])
    along_tangents = Quantities.of(estimate, gradients)
    found = along_tangents._replace(values=np.where(np.isnan(along_tangents.values), np.nan, values))

    notes = []
    if found.errors is not None and (
        curved := [quote(each.text) for each in expressions if not each.tangent.is_linear]
    ):
        notes.append(f"The error of {listing(curved)} is by the delta method, which is approximate.")
    notes += [note for each in expressions for note in each.notes_on_divisors()]
    return found.table(estimate, {"expression": np.array(texts, object)}, level, notes)


class _Expression:
    """A name is a term's if it can be. So beside a term log(x), "log(x)" is its coefficient, and not a logarithm."""

    def __init__(self, text: str, estimate: Estimate) -> None:
        self._terms = TermText(text, estimate.design, example='An expression is text such as "a + 2*b"')
        self.text, self._estimate = text, estimate
        layout, solution = estimate.design.layout, estimate.solution
        self._coefficients = uncentred(layout, solution.shift, extend(solution.centred), solution.shift[layout.target])
        self._divisors: list[tuple[str, Tangent]] = []
        with np.errstate(all="ignore"):
            self.tangent = self._tangent(parse_expression(self._terms.parsable))
        if not (math.isfinite(float(self.tangent.value)) and np.isfinite(self.tangent.gradient).all()):
            raise FitlineError(
                f"{quote(text)} is undefined at the estimates. It divides by 0 or by an aliased term, overflows, or "
                "takes the logarithm or root of a negative number."
            )
        if self.tangent.is_constant:
            raise FormulaError(f'{quote(text)} does not depend on any term. Name one, as in "a + 2*b".')

    def notes_on_divisors(self) -> list[str]:
        """A ratio is far from normal unless its divisor is well clear of 0."""
        notes = []
        for name, divisor in self._divisors:
            errors = Quantities.of(self._estimate, divisor.gradient[None]).errors
            if errors is not None and abs(float(divisor.value)) < _CLEAR_OF_ZERO * errors[0]:
                notes.append(
                    f"{quote(self.text)} divides by {quote(name)}, which is within {_CLEAR_OF_ZERO} standard errors "
                    "of 0. So its interval is too narrow, and the true one may be unbounded."
                )
        return notes

    def _tangent(self, node: Node) -> Tangent:
        if node.kind == "number":
            return Tangent(extend(node.value), np.zeros(len(self._coefficients)))
        if node.kind == "negation":
            inner = self._tangent(node.parts[0])
            return inner._replace(value=-inner.value, gradient=-inner.gradient)
        if node.operators and node.operators[0] in "+-*/":
            result = self._tangent(node.parts[0])
            for symbol, part in zip(node.operators, node.parts[1:]):
                operand = self._tangent(part)
                if symbol == "/" and not operand.is_constant:
                    self._divisors.append((self._terms.name(part), operand))
                result = _arithmetic(result, symbol, operand)
            return result
        try:
            return self._coefficient(node)
        except UnknownName:
            if node.kind == "power":
                return _power(*map(self._tangent, node.parts))
            if node.kind == "call" and node.value in _FUNCTIONS and len(node.parts) == 1:
                function, derivative = _FUNCTIONS[node.value]
                inner = self._tangent(node.parts[0])
                at = rounded(inner.value)
                return Tangent(extend(function(at)), derivative(at) * inner.gradient, is_linear=inner.is_constant)
            raise

    def _coefficient(self, node: Node) -> Tangent:
        position, *others = self._terms.positions(node)
        if others:
            raise FormulaError(
                f"In {quote(self.text)}, {quote(self._terms.name(node))} has several coefficients. Name one, such as "
                f"{quote(self._estimate.design.names[position])}."
            )
        return Tangent(self._coefficients[position], np.eye(1, len(self._coefficients), position)[0])


def _arithmetic(left: Tangent, symbol: str, right: Tangent) -> Tangent:
    a, b, are_linear = rounded(left.value), rounded(right.value), left.is_linear and right.is_linear
    if symbol == "+":
        return Tangent(left.value + right.value, left.gradient + right.gradient, are_linear)
    if symbol == "-":
        return Tangent(left.value - right.value, left.gradient - right.gradient, are_linear)
    if symbol == "*":
        gradient = b * left.gradient + a * right.gradient
        return Tangent(left.value * right.value, gradient, are_linear and (left.is_constant or right.is_constant))
    gradient = (left.gradient - a / b * right.gradient) / b
    return Tangent(left.value / right.value, gradient, are_linear and right.is_constant)


def _power(base: Tangent, exponent: Tangent) -> Tangent:
    a, b = rounded(base.value), rounded(exponent.value)
    gradient = b * a ** (b - 1) * base.gradient
    if not exponent.is_constant:
        gradient = gradient + a**b * np.log(a) * exponent.gradient
    return Tangent(extend(a**b), gradient, is_linear=base.is_constant and exponent.is_constant)

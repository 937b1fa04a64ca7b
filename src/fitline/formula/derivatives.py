"""The derivatives of a formula's factors with respect to a column, by the chain rule."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from ..extended import Numbers, rounded
from .expressions import Evaluator, require_finite
from .syntax import Node
from .transforms import transform_of, whole_power


def is_step(node: Node) -> bool:
    """Whether it is level between jumps, as a condition or a category is."""
    transform = transform_of(node)
    return node.is_condition or bool(transform and (transform.categorical or transform.is_step))


def varies_smoothly(node: Node, columns: Set[str]) -> bool:
    """Whether it has a slope in those columns, besides any jumps."""
    if node.kind == "name":
        return node.value in columns
    return not is_step(node) and any(varies_smoothly(part, columns) for part in node.parts)


def has_jumps(node: Node, columns: Set[str]) -> bool:
    return any(
        is_step(inner) and not inner.is_indicator and not columns.isdisjoint(inner.columns()) for inner in node.walk()
    )


@dataclass(slots=True)
class Differentiator:
    """For a rise in all the `columns` at once. They are one column of the data, and its lags."""

    evaluator: Evaluator
    columns: Set[str]

    def of_factor(self, factor: Node) -> list[Numbers]:
        """One for each of its columns. Any that is the same on every row may be a scalar."""
        transform, evaluator = transform_of(factor), self.evaluator
        with np.errstate(all="ignore"):
            slopes = transform.derivatives(factor, self) if transform else [self.of(factor)]
        for slope in slopes:
            label = f"The slope of {factor.label}"
            require_finite(rounded(slope), evaluator.keep, label, evaluator.batch, factor.columns())
        return slopes

    def of(self, node: Node) -> Numbers:
        if not varies_smoothly(node, self.columns):
            return np.float64(0)
        if node.kind == "name":
            return np.float64(1)
        if node.kind == "negation":
            return -self.of(node.parts[0])
        if node.kind == "power":
            return self.of_power(*node.parts)
        if transform := transform_of(node):
            (slope,) = transform.derivatives(node, self)
            return slope
        return self._of_arithmetic(node)

    def of_power(self, base: Node, exponent: Node) -> Numbers:
        u, v = self.evaluator.numbers(base), rounded(self.evaluator.numbers(exponent))
        if varies_smoothly(exponent, self.columns):
            u = rounded(u)
            return u**v * (self.of(exponent) * np.log(u) + self.of(base) * v / u)
        is_whole = np.ndim(v) == 0 and v in range(2, 65)
        lower_power = whole_power(u, int(v) - 1) if is_whole else np.power(rounded(u), v - 1)
        return lower_power * (self.of(base) * v)

    def _of_arithmetic(self, node: Node) -> Numbers:
        first, *others = node.parts
        slope = self.of(first)
        if node.operators[0] in "+-":
            for symbol, part in zip(node.operators, others):
                slope = slope + self.of(part) if symbol == "+" else slope - self.of(part)
            return slope
        value = self.evaluator.numbers(first)
        for symbol, part in zip(node.operators, others):
            operand = self.evaluator.numbers(part)
            if symbol == "*":
                value, slope = value * operand, slope * operand + value * self.of(part)
            else:
                value = value / operand
                slope = (slope - value * self.of(part)) / operand
        return slope

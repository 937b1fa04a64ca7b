"""The functions and arithmetic inside a formula: what is allowed, and what it comes to on a batch."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..display import listing, number, quote, suggestion
from ..errors import DataError
from ..extended import Numbers, extend, rounded
from ..sources import Batch, Categories, Times
from .syntax import COMPARISONS, Node, fault

_ELEMENTWISE = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos")}
_FUNCTIONS = [*_ELEMENTWISE, "abs", "I", "C", "center", "scale", "poly"]
_USAGE = {"C": 'C(column) or C(column, ref="level")', "poly": "poly(x, 2) or poly(x, 2, raw=True)"}
_OPERATORS: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    **{"&": np.logical_and, "|": np.logical_or},
}


class Spread(NamedTuple):
    """A weighted summary of a function's argument.

    Each pass over the rows learns one for `center`, `scale` or `poly`.
    """

    weight: float
    mean: float
    squares: float


def check_expression(text: str, root: Node, factor: bool = False) -> None:
    """Refuse what could not be evaluated on any data."""
    for node in root.walk():
        if node.kind == "dot" or (node.kind == "chain" and ":" in node.value):
            raise fault(text, node.position, '"." and ":" make terms, and have no meaning here. To multiply, use "*".')
        if not (node.kind == "keyword" or (node.kind == "chain" and node.value[0] in ("==", "!="))):
            for part in node.parts:
                if part.kind == "string":
                    raise fault(
                        text, part.position, "Quoted text goes only after == or !=. A column's name takes `backticks`."
                    )
        if node.kind != "call":
            continue
        if node.value not in _FUNCTIONS:
            raise fault(
                text, node.position, f"There is no function {quote(node.value)}. {suggestion(node.value, _FUNCTIONS)}"
            )
        if node.value in _USAGE and not (factor and node is root):
            raise fault(text, node.position, f"{node.value}(...) is a predictor of its own, and cannot stand here.")
        if not _well_formed(node):
            usage = _USAGE.get(node.value, f"{node.value}(x)")
            limit = f", with a degree up to the limit of {limits.POLYNOMIAL_DEGREE}" if node.value == "poly" else ""
            raise fault(text, node.position, f"Write this as {usage}{limit}.")


def _well_formed(node: Node) -> bool:
    first, *rest = node.parts
    names = [part.value if part.kind == "keyword" else None for part in rest]
    constants = [part.parts[0] if part.kind == "keyword" else part for part in rest]
    if first.kind == "keyword" or (node.value in ("center", "scale") and not first.columns()):
        return False
    if node.value == "C":
        return not rest or (
            names == ["ref"]
            and constants[0].kind in ("string", "number", "negation")
            and constants[0].value is not None
        )
    if node.value == "poly":
        shaped = names[:1] in ([None], ["degree"]) and names[1:] in ([], ["raw"])
        return (
            shaped
            and all(c.kind == "number" for c in constants)
            and constants[0].value in range(1, limits.POLYNOMIAL_DEGREE + 1)
        )
    return not rest


def degree(node: Node) -> int:
    """How many columns a numeric factor has."""
    return int(node.option("degree") or node.parts[1].value) if node.is_call("poly") else 1


def passes_needed(node: Node) -> int:
    if node.is_call("poly") and not node.option("raw"):
        return degree(node) + 1
    return int(node.is_call("center", "scale"))


def is_comparison(node: Node) -> bool:
    if node.is_call("I"):
        return is_comparison(node.parts[0])
    return node.kind == "chain" and node.value[0] in {*COMPARISONS, "&", "|"}


def is_exact(node: Node) -> bool:
    """Whether float64 holds all there is of it. The result of a function such as `log` counts as data."""
    return node.kind == "name" or node.is_call(*_ELEMENTWISE) or is_comparison(node)


def is_arithmetic(node: Node) -> bool:
    """Whether extended precision carries through all of it."""
    powers = (part.parts[1] for part in node.walk() if part.kind == "power")
    whole = all(exponent.kind == "number" and exponent.value in range(1, 65) for exponent in powers)
    return whole and not any(part.is_call(*_ELEMENTWISE) for part in node.walk())


def passes_faults_on(root: Node) -> bool:
    """Whether a NaN or an infinity anywhere inside it is sure to make the result one too."""
    return not any(
        node.is_call("exp", "C")
        or (node.kind == "chain" and not set(node.value) <= set("+-*"))
        or (node.kind == "power" and not (node.parts[1].kind == "number" and node.parts[1].value > 0))
        for node in root.walk()
    )


def require_finite(values: Any, keep: np.ndarray | None, label: str, batch: Batch, inputs: Sequence[str] = ()) -> None:
    finite = np.isfinite(values)
    if finite.all() or not len(
        rows := np.flatnonzero(~np.broadcast_to(finite, batch.size) & (True if keep is None else keep))
    ):
        return
    found = []
    for row, place in zip(rows, batch.places(rows[:3])):
        shown = [
            f"{name} is {number(float(batch.values[name][row]))}"
            for name in inputs
            if isinstance(batch.values[name], np.ndarray)
        ]
        found.append(f"{place}, where {listing(shown)}" if shown else place)
    more = "; and at more rows" if len(rows) > 3 else ""
    remedy = "Correct or remove those rows" + (
        ", or use a function that allows them, such as log1p" if label[:3] == "log" else ""
    )
    raise DataError(f"{label} is not a finite number at {'; '.join(found)}{more}. {remedy}.")


@dataclass(slots=True)
class Evaluator:
    batch: Batch
    constants: Mapping[str, Sequence[Spread]]
    keep: np.ndarray | None  # the rows whose values matter
    precise: bool = False
    checked: bool = True

    def columns(self, node: Node) -> list[Numbers]:
        """The columns of a numeric factor or the response."""
        if node.kind == "name" and isinstance(plain := self.batch.values[node.value], np.ndarray):
            return [self._require_finite(node, plain) if plain.dtype.kind == "f" else plain]
        with np.errstate(all="ignore"):
            if not node.is_call("poly"):
                columns = [self.numbers(node)]
            elif node.option("raw"):
                argument = self.numbers(node.parts[0])
                columns = [_power(argument, power) for power in range(1, degree(node) + 1)]
            else:
                columns = self.polynomials(node)[1:]
        if not node.is_call(*_ELEMENTWISE):
            self._require_finite(node, columns[-1])
        return columns if self.precise else list(map(rounded, columns))

    def polynomials(self, node: Node) -> list[Numbers]:
        """The orthonormal polynomials by Stieltjes' recurrence, and one not yet normalised if more are to be learnt."""
        argument, polynomials = self.numbers(node.parts[0]), []
        current: Numbers = np.ones(self.batch.size)
        for order, spread in enumerate(self.constants.get(node.text, ())):
            polynomials.append(current / math.sqrt(spread.weight))
            if order == degree(node):
                return polynomials
            current = (argument - spread.mean) * polynomials[-1]
            if order:
                current = current - polynomials[-2] * math.sqrt(spread.weight)
        return [*polynomials, current]

    def numbers(self, node: Node) -> Numbers:
        value = self._value(node)
        if isinstance(value, Categories | str):
            example = (
                f"values such as {quote(value.texts(slice(1))[0])}"
                if isinstance(value, Categories) and len(value.labels)
                else "text"
            )
            raise DataError(
                f"{quote(node.label)} holds {example}, where the formula needs numbers. "
                'Use it as a predictor by itself, compare it as in I(g == "a"), or correct the column.'
            )
        return value

    def _value(self, node: Node) -> Any:
        if node.kind == "name":
            return self._column(node)
        if node.kind in ("number", "string"):
            return node.value if node.kind == "string" else np.float64(node.value)
        if node.kind == "chain":
            return self._chain(node)
        argument = self.numbers(node.parts[0])
        if node.kind == "negation":
            return -argument
        if node.kind == "power":
            return _power(argument, rounded(self.numbers(node.parts[1])))
        if node.value in _ELEMENTWISE:
            return self._require_finite(node, _ELEMENTWISE[node.value](rounded(argument)))
        if node.value in ("I", "abs"):
            return argument if node.value == "I" else abs(argument)
        weight, mean, squares = self.constants[node.text][0]
        return argument - mean if node.value == "center" else (argument - mean) / math.sqrt(squares / (weight - 1))

    def _column(self, node: Node) -> Any:
        column = self.batch.values[node.value]
        if isinstance(
            column, Times
        ):  # days in float64 would lose a third of a microsecond, which arithmetic can magnify
            return extend(column.moments.view(np.int64)) / column.per_day
        if isinstance(column, Categories):
            return column
        self._require_finite(node, column)
        return extend(column) if self.precise else column.astype(float, copy=False)

    def _chain(self, node: Node) -> Numbers:
        if node.value[0] in ("==", "!=") and any(part.kind == "string" for part in node.parts):
            other, text = sorted(node.parts, key=lambda part: part.kind == "string")
            if not isinstance(column := self._value(other), Categories):
                raise DataError(f"In {node.text}, {other.text} does not hold text. Compare it with a number.")
            equal = np.array([*(label == text.value for label in column.texts()), False])[column.codes]
            return (equal == (node.value[0] == "==")).astype(float)
        result = self.numbers(node.parts[0])
        for symbol, part in zip(node.value, node.parts[1:]):
            operand = self.numbers(part)
            if is_comparison(node):
                sides = (
                    self._require_finite(node.parts[0], rounded(result)),
                    self._require_finite(part, rounded(operand)),
                )
                result = _OPERATORS[symbol](*sides).astype(float)
            else:
                result = _OPERATORS[symbol](extend(result) if self.precise else result, operand)
        return result

    def _require_finite(self, node: Node, values: Numbers) -> Numbers:
        if self.checked:
            require_finite(rounded(values), self.keep, node.label, self.batch, node.columns())
        return values


def _power(base: Numbers, exponent: Any) -> Numbers:
    """Whole powers are formed by multiplication, which keeps extended precision."""
    if np.ndim(exponent) or not 1 <= abs(exponent) <= 64 or exponent % 1:
        return np.power(rounded(base), exponent)
    result = base
    for bit in bin(int(abs(exponent)))[3:]:
        result = result * result * base if bit == "1" else result * result
    return result if exponent > 0 else 1.0 / result

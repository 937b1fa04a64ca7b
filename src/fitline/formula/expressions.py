"""The arithmetic inside a formula: what is allowed, what can be known of it beforehand, and its value on a batch."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..display import listing, number, quote
from ..errors import DataError
from ..extended import Numbers, extend, rounded
from ..sources import Batch, Categories, Times
from ..sources.columns import holds_long_integers
from .dates import days_between, days_of, is_date
from .syntax import COMPARISONS, Node, fault
from .transforms import TRANSFORMS, Constants, Transform, transform_of, whole_power

Value: TypeAlias = Numbers | Categories | str

OPERATORS: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": np.logical_and,
    "|": np.logical_or,
}
_GREATEST_WHOLE_POWER = 64
EQUALITIES = ("==", "!=")
_SYNONYMS = {
    "lg": '"log", "log2" or "log10"',
    "lead": "lag(x, -1)",
    **dict.fromkeys(["lag", "l", "shift"], '"lag"'),
    **dict.fromkeys(["diff", "d"], '"diff"'),
    **dict.fromkeys(["category", "categorical"], '"C"'),
    **dict.fromkeys(["spline", "rcs", "cr"], '"ns"'),
    **dict.fromkeys(["wday", "dayofweek"], '"weekday"'),
    **dict.fromkeys(["standardize", "standardise", "zscore"], '"scale"'),
}


def check_expression(
    text: str, root: Node, *, is_factor: bool = False, text_follows: Sequence[str] = EQUALITIES
) -> None:
    """Refuse what could not be evaluated on any data. `text` is what the node was parsed from.

    `text_follows` has the operators that may take quoted text.
    """
    if root.kind == "dot" or ":" in root.operators:
        raise fault(text, root.position, '"." and ":" make terms, and have no meaning here. To multiply, use "*".')
    if root.kind == "list":
        raise fault(text, root.position, "A list goes only after %in%, or as knots or breaks.")
    if root.kind == "string":
        raise fault(text, root.position, "Quoted text goes only after == or !=. A column's name takes `backticks`.")
    operands: Sequence[Node] = root.parts
    symbol, takes_category = next(iter(root.operators), None), False
    if root.kind == "call":
        transform = _checked_transform(text, root, may_stand_alone=is_factor)
        operands, takes_category = transform.operands(root), transform.takes_category
    for part in operands:
        if part.kind == "string" and symbol in COMPARISONS and (symbol in text_follows or is_date(part.value)):
            continue
        inner = transform_of(part)
        may_stand_alone = takes_category and bool(inner and inner.categorical)
        check_expression(text, part, is_factor=may_stand_alone, text_follows=text_follows)


def _checked_transform(text: str, call: Node, *, may_stand_alone: bool) -> Transform:
    name, transform = call.value, transform_of(call)
    if transform is None:
        raise fault(text, call.position, f"There is no function {quote(name)}. {_in_place_of(name)}")
    if transform.stands_alone and not may_stand_alone:
        raise fault(text, call.position, f"{name}(...) is a predictor of its own, and cannot stand here.")
    if call.parts[0].kind == "keyword" or not transform.accepts(call):
        raise fault(text, call.position, transform.refusal(call))
    if not transform.takes_learners:
        for inner in (node for node in call.parts[0].walk() if node.kind == "call"):
            if _checked_transform(text, inner, may_stand_alone=False).passes(inner):
                message = f"{name} helps to choose the rows used, and {inner.value}(...) depends on them."
                raise fault(text, inner.position, f"{message} Give {name} the column itself.")
    return transform


def _in_place_of(name: str) -> str:
    """Functions a letter apart, such as sin and sign, are unrelated. So only a synonym or a jumble is offered."""
    typed = re.sub(r"^(np|numpy|math)\.", "", name.casefold())
    if name == "c":
        return 'Did you mean "C"? A list holds only plain numbers or quoted text.'
    for known in filter(str.isidentifier, TRANSFORMS):
        if typed == known.casefold() or (len(typed) > 2 and set(typed) == set(known)):
            return f"Did you mean {quote(known)}?"
    if typed in _SYNONYMS:
        return f"Did you mean {_SYNONYMS[typed]}?"
    return "Add what it would compute to the data, as a column."


def column_names(factor: Node) -> list[str]:
    """Of a numeric factor's columns."""
    transform = transform_of(factor)
    return transform.names(factor) if transform else [factor.label]


def makes_category(factor: Node) -> bool:
    """Whether it is one whatever its columns hold."""
    transform = transform_of(factor)
    return factor.is_condition or bool(transform and transform.categorical)


def passes_needed(node: Node) -> int:
    """To learn this node's own constants."""
    transform = transform_of(node)
    return transform.passes(node) if transform else 0


def is_exact(node: Node) -> bool:
    """Whether float64 holds all there is of it."""
    transform = transform_of(node)
    return node.kind == "name" or node.is_condition or bool(transform and transform.counts_as_data)


def is_arithmetic(root: Node) -> bool:
    """Whether extended precision carries through all of it."""
    for node in root.walk():
        if (transform := transform_of(node)) and not transform.keeps_precision:
            return False
        if node.kind == "power":
            exponent = node.parts[1]
            if exponent.kind != "number" or exponent.value not in range(1, _GREATEST_WHOLE_POWER + 1):
                return False
    return True


def passes_faults_on(root: Node) -> bool:
    """Whether a NaN or an infinity anywhere inside it is sure to make the result one too."""
    for node in root.walk() if root.parts else ():
        if (transform := transform_of(node)) and not transform.passes_faults_on:
            return False
        if node.is_condition or "/" in node.operators:
            return False
        if node.kind == "power" and not (node.parts[1].kind == "number" and node.parts[1].value > 0):
            return False
    return True


def require_finite(
    values: np.ndarray, keep: np.ndarray | None, label: str, batch: Batch, inputs: Sequence[str] = ()
) -> None:
    """Refuse a NaN or infinity in a row that is kept, showing what the `inputs` columns hold there."""
    finite = np.isfinite(values)
    if finite.all():
        return
    faulty = ~np.broadcast_to(finite, batch.size)
    rows = np.flatnonzero(faulty if keep is None else faulty & keep)
    if not len(rows):
        return
    numeric = [name for name in inputs if isinstance(batch.values[name], np.ndarray)]
    examples = []
    for row, place in zip(rows, batch.places(rows[:3])):
        shown = listing(f"{name} is {number(float(batch.values[name][row]))}" for name in numeric)
        examples.append(f"{place}, where {shown}" if shown else place)
    if len(rows) > 3:
        examples.append("and at more rows")
    remedy = "Correct or remove those rows"
    if label.startswith("log(") and (np.broadcast_to(values, batch.size)[rows] == -np.inf).all():
        remedy += ", or use a function that allows zeros, such as log1p"
    raise DataError(f"{label} is not a finite number at {'; '.join(examples)}. {remedy}.")


@dataclass(slots=True)
class Evaluator:
    """Expressions, on one batch. A condition comes to 0 or 1, and a date to days."""

    batch: Batch
    constants: Mapping[str, Constants]  # by the text of the call that learnt them
    keep: np.ndarray | None  # the rows whose values matter
    precise: bool = False  # whether to do arithmetic in extended precision
    checked: bool = True  # whether to refuse a value that is not finite

    def columns(self, node: Node) -> list[Numbers]:
        """The columns of a numeric factor or a response."""
        if node.kind == "name" and isinstance(stored := self.batch.values[node.value], np.ndarray):
            return [self.finite(node, stored) if stored.dtype.kind == "f" else stored]  # in its own type, uncopied
        transform = transform_of(node)
        with np.errstate(all="ignore"):
            columns = transform.columns(node, self) if transform and not transform.gives_text else [self.numbers(node)]
        for column in columns:
            self.finite(node, column)
        return columns if self.precise else list(map(rounded, columns))

    @contextmanager
    def only(self, rows: np.ndarray) -> Iterator[None]:
        """Within this, only those of the rows kept matter."""
        before = self.keep
        self.keep = rows if before is None else rows & before
        try:
            yield
        finally:
            self.keep = before

    def argument(self, call: Node) -> Numbers:
        """A call's first argument."""
        return self.numbers(call.parts[0])

    def numbers(self, node: Node) -> Numbers:
        value = self.value(node)
        if not isinstance(value, Categories | str):
            return value
        holds = "text"
        if isinstance(value, Categories) and len(value.labels):
            holds = f"values such as {quote(value.texts(slice(1))[0])}"
        raise DataError(
            f"{quote(node.label)} holds {holds}, where the formula needs numbers. "
            'Use it as a predictor by itself, compare it as in I(g == "a"), or correct the column.'
        )

    def value(self, node: Node) -> Value:
        match node.kind:
            case "name":
                return self.column(node)
            case "number":
                return np.float64(node.value)
            case "string":
                return node.value
            case "negation":
                return -self.numbers(node.parts[0])
            case "power":
                return _power(self.numbers(node.parts[0]), rounded(self.numbers(node.parts[1])))
            case "call":
                transform = transform_of(node)
                assert transform
                if transform.gives_text:
                    return transform.categories(node, self)
                (result,) = transform.columns(node, self)
                return self.finite(node, result) if transform.counts_as_data else result
        return self.condition(node) if node.is_condition else self._arithmetic(node)

    def column(self, node: Node) -> Value:
        column = self.batch.values[node.value]
        if isinstance(column, Categories):
            return column
        if isinstance(column, Times):
            if self.checked:
                self.finite(node, column.days())
            # Days in float64 would lose a third of a microsecond, which arithmetic can magnify.
            return extend(column.moments.view(np.int64)) / column.per_day
        self.finite(node, column)
        return extend(column) if self.precise or holds_long_integers(column) else column.astype(float, copy=False)

    def condition(self, node: Node) -> np.ndarray:
        if node.kind == "not":
            return np.logical_not(self.operand(node.parts[0])).astype(float)
        return self._compare(node) if node.operators[0] in COMPARISONS else self._combine(node)

    def _compare(self, node: Node) -> np.ndarray:
        (symbol,), (left, right) = node.operators, node.parts
        if "string" not in (left.kind, right.kind):
            return OPERATORS[symbol](self.operand(left), self.operand(right)).astype(float)
        text, other = (left, right) if left.kind == "string" and right.kind != "string" else (right, left)
        column = self.value(other)
        stored = self.batch.values[other.value] if other.kind == "name" else None
        if isinstance(stored, Times) and stored.moments.dtype.kind == "M":
            if not is_date(text.value):
                raise DataError(f"{text.text} is compared with dates, and is not one. Write it as '2025-12-31'.")
            later = days_between(column, days_of(text.value))
            return OPERATORS[symbol](later if text is right else -later, 0.0).astype(float)
        if not isinstance(column, Categories):
            raise DataError(f"In {node.text}, {other.text} does not hold text. Compare it with a number.")
        if symbol not in EQUALITIES:
            raise DataError(f"In {node.text}, {other.text} holds text, which has no order. Use == or !=.")
        by_label = [OPERATORS[symbol](label, text.value) for label in [*column.texts(), None]]
        return np.array(by_label, float)[column.codes]  # a missing label's code is -1

    def _combine(self, node: Node) -> np.ndarray:
        """Conditions joined by & or |."""
        result = self.operand(node.parts[0])
        for symbol, part in zip(node.operators, node.parts[1:]):
            result = OPERATORS[symbol](result, self.operand(part))
        return result.astype(float)

    def _arithmetic(self, node: Node) -> Numbers:
        result = self.numbers(node.parts[0])
        for symbol, part in zip(node.operators, node.parts[1:]):
            result = OPERATORS[symbol](extend(result) if self.precise else result, self.numbers(part))
        return result

    def operand(self, node: Node) -> np.ndarray:
        """In float64, for a condition or any other use whose result would hide its faults."""
        return self.finite(node, rounded(self.numbers(node)))

    def finite(self, node: Node, values: Numbers) -> Numbers:
        if self.checked:
            require_finite(rounded(values), self.keep, node.label, self.batch, node.columns())
        return values


def _power(base: Numbers, exponent: np.ndarray) -> Numbers:
    is_whole = np.ndim(exponent) == 0 and abs(exponent) in range(1, _GREATEST_WHOLE_POWER + 1)
    if not is_whole:
        return np.power(rounded(base), exponent)
    result = whole_power(base, int(abs(exponent)))
    return result if exponent > 0 else 1.0 / result

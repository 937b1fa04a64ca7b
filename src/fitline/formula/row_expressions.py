"""The expressions that choose and weigh rows: `where`, and weights.

They are written as a formula's arithmetic is. Unlike it they go on through a missing value, which makes the result
undefined unless the rest settles it, as in R and SQL: true | undefined is true, and false & undefined is false.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..display import number, quote
from ..errors import DataError
from ..extended import Extended, Numbers, rounded
from ..sources import Batch, Categories, Times
from ..sources.timeline import Lag, Timeline
from .dates import days_between, days_of, exact_days, is_date
from .expressions import EQUALITIES, OPERATORS, Evaluator, Value, check_expression, passes_needed
from .lags import lags_in, with_lagged_columns
from .levels import is_number
from .parser import parse_expression
from .syntax import COMPARISONS, Node, column, fault, with_pi

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Truth(NamedTuple):
    """A condition on each row. Where it is neither true nor false, it is undefined."""

    true: np.ndarray
    false: np.ndarray


class Verdict(NamedTuple):
    truth: Truth
    unmatched: frozenset[str]  # each comparison with quoted text that no row has, in words


@dataclass(frozen=True)
class RowExpression:
    node: Node

    @classmethod
    def of_column(cls, name: str) -> RowExpression:
        return cls(column(name))

    @classmethod
    def parse(cls, text: str, *, has_pi: bool = True) -> RowExpression:
        """`has_pi` says whether the data have a column named pi. If not, pi is the number."""
        root = parse_expression(text)
        root = with_lagged_columns(text, root if has_pi else with_pi(root))
        check_expression(text, root, text_follows=COMPARISONS)
        if not root.columns():
            raise fault(text, 0, "This names no column, so it is the same on every row. A name takes no quotes.")
        for node in root.walk():
            if passes_needed(node):
                message = (
                    f"{node.value}(...) depends on which rows are used, so it cannot help to choose or weigh them."
                )
                raise fault(text, node.position, message)
            if _is_equality(node) and any(_is_inexact_number(part) for part in node.parts):
                message = "A number this long cannot be matched exactly. Hold the column as text, and quote the value."
                raise fault(text, node.position, message)
        return cls(root)

    @property
    def label(self) -> str:
        return self.node.label

    @property
    def is_column(self) -> bool:
        return self.node.kind == "name"

    @cached_property
    def columns(self) -> list[str]:
        return self.node.columns()

    @property
    def lags(self) -> dict[str, Lag]:
        """Those of its columns that are lags of the data's own."""
        return lags_in([self.node])

    @property
    def has_pi(self) -> bool:
        """Whether it uses a column named pi."""
        return "pi" in Timeline(lags=self.lags).in_data(self.columns)

    @cached_property
    def label_columns(self) -> list[str]:
        """Those that it compares with text. They are read as they are written, so that 007 stays 007."""
        return list(dict.fromkeys(name.value for name in self._compared_with_text))

    @cached_property
    def value_columns(self) -> list[str]:
        as_labels = set(map(id, self._compared_with_text))
        return list(
            dict.fromkeys(node.value for node in self.node.walk() if node.kind == "name" and id(node) not in as_labels)
        )

    @property
    def _compared_with_text(self) -> list[Node]:
        return [name for node in self.node.walk() if (name := _compared_with_text(node))]

    def may_be_unquoted_text(self, name: str) -> bool:
        """Whether the name stands where the `b` of `a == "b"` would."""
        return any(_is_equality(node) and node.parts[1] == column(name) for node in self.node.walk())

    def values(self, batch: Batch) -> np.ndarray:
        """On each row, in float64, with NaN where it is undefined."""
        with np.errstate(all="ignore"):
            return rounded(_RowEvaluator(batch).numbers(self.node))

    def verdict(self, batch: Batch) -> Verdict:
        evaluator = _RowEvaluator(batch)
        with np.errstate(all="ignore"):
            truth = evaluator.truth(self.node)
        return Verdict(truth, frozenset(evaluator.unmatched))

    def holds(self, batch: Batch) -> np.ndarray:
        return self.verdict(batch).truth.true


class _RowEvaluator(Evaluator):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch, constants={}, keep=None, checked=False)
        self.unmatched: set[str] = set()

    def column(self, node: Node) -> Value:
        stored = self._stored(node)
        if isinstance(stored, Times):
            return exact_days(stored)
        return stored if isinstance(stored, Categories) else stored.astype(float, copy=False)

    def numbers(self, node: Node) -> Numbers:
        """A category whose labels are all numbers, such as years, is taken as those numbers."""
        if node.kind != "name" or not isinstance(stored := self._stored(node), Categories):
            return super().numbers(node)
        texts = stored.texts()
        if example := next((text for text in texts if not is_number(text)), None):
            raise DataError(
                f"Column {quote(node.label)} holds text such as {quote(example)}, where numbers are needed. "
                f"Compare it with quoted text, as in {node.text} == {quote(example)}, or choose another column."
            )
        return np.array([*map(float, texts), math.nan])[stored.codes]

    def condition(self, node: Node) -> np.ndarray:
        true, false = self.truth(node)
        return np.where(true | false, true, np.nan)

    def truth(self, node: Node) -> Truth:
        if node.kind == "call" and node.value == "I" and node.is_condition:
            return self.truth(node.parts[0])
        if node.kind == "not":
            true, false = self.truth(node.parts[0])
            return Truth(true=false, false=true)
        if node.kind == "call" or not node.is_condition:
            return self._as_truth(node)
        if node.operators[0] in COMPARISONS:
            true, false = self._comparison(node)
            size = self.batch.size
            return Truth(true, false) if np.ndim(true) else Truth(np.full(size, true), np.full(size, false))
        true, false = self.truth(node.parts[0])
        for symbol, part in zip(node.operators, node.parts[1:]):
            other = self.truth(part)
            if symbol == "&":
                true, false = true & other.true, false | other.false
            else:
                true, false = true | other.true, false & other.false
        return Truth(true, false)

    def _as_truth(self, node: Node) -> Truth:
        """Booleans, or numbers that are all 0 or 1."""
        values = np.broadcast_to(rounded(self.numbers(node)), self.batch.size)
        truth = Truth(true=values == 1, false=values == 0)
        if len(others := np.flatnonzero(~(truth.true | truth.false | np.isnan(values)))):
            row = others[0]
            raise DataError(
                f"{node.label} is {number(values[row])} at {self.batch.places([row])[0]}, where true or false is "
                f"needed. Compare it with something, as in {node.text} > 0."
            )
        return truth

    def _comparison(self, node: Node) -> Truth:
        (symbol,), (left, right) = node.operators, node.parts
        if (name := _compared_with_text(node)) and name.value in self.batch.labels:
            return self._text_comparison(node)
        sides = [self._stored(part) if part.kind == "name" else None for part in node.parts]
        if any(isinstance(side, Times) for side in sides):
            first, second = self._in_days(left, beside=sides[1]), self._in_days(right, beside=sides[0])
        elif "string" in (left.kind, right.kind) or all(isinstance(side, Categories) for side in sides):
            return self._text_comparison(node)
        else:
            first, second = self._as_stored(left), self._as_stored(right)
        if isinstance(first, Extended) or isinstance(second, Extended):
            first, second = days_between(first, second), 0.0
        # Any comparison with NaN is false, except by !=.
        if symbol in EQUALITIES:
            return _equality(symbol, same=first == second, different=(first < second) | (first > second))
        return Truth(true=OPERATORS[symbol](first, second), false=OPERATORS[_OPPOSITES[symbol]](first, second))

    def _text_comparison(self, node: Node) -> Truth:
        (symbol,), (subject, other) = node.operators, node.parts
        if subject.kind == "string":
            subject, other = other, subject
        is_label = subject.kind == "name" and other.kind == "string" and subject.value in self.batch.labels
        found, wanted = self.batch.labels[subject.value] if is_label else self.value(subject), self.value(other)
        if not isinstance(found, Categories):
            raise DataError(f"In {node.text}, {subject.text} does not hold text. Compare it with a number.")
        if symbol not in EQUALITIES:
            raise DataError(f"In {node.text}, {subject.text} holds text, which has no order. Use == or !=.")
        code_of = {text: code for code, text in enumerate(found.texts())}
        undefined = found.codes < 0
        if isinstance(wanted, Categories):
            same = found.codes == np.array([*(code_of.get(text, -2) for text in wanted.texts()), -2])[wanted.codes]
            undefined = undefined | (wanted.codes < 0)
        else:
            same = found.codes == code_of.get(other.value, -2)
            if not same.any():
                self.unmatched.add(f"{subject.label} is never {quote(other.value)}")
        return _equality(symbol, same=same, different=~(same | undefined))

    def _in_days(self, node: Node, beside: object) -> Numbers:
        """One side of a comparison that has a column of dates or durations in it."""
        is_beside_dates = isinstance(beside, Times) and beside.moments.dtype.kind == "M"
        if node.kind == "string" and not is_beside_dates:
            raise DataError(f"{node.text} is compared with durations. Give a number of days, with no quotes.")
        if node.columns() or not is_beside_dates:
            return self.numbers(node)
        if node.kind == "string" and is_date(node.value):
            return days_of(node.value)
        raise DataError(f"{node.text} is compared with dates, and is not one. Write it in quotes, as '2025-12-31'.")

    def _as_stored(self, node: Node) -> Numbers:
        """A column in its own type, and a plain number, so that a float32 0.1 equals the 0.1 that was written."""
        if node.kind == "name" and isinstance(stored := self._stored(node), np.ndarray):
            return stored
        value = self.numbers(node)
        return value if node.columns() else float(value)

    def _stored(self, node: Node) -> np.ndarray | Categories | Times:
        stored, nulls = self.batch.values[node.value], self.batch.nulls.get(node.value)
        return stored if nulls is None else np.where(nulls, np.nan, stored)


def _equality(symbol: str, *, same: np.ndarray, different: np.ndarray) -> Truth:
    return Truth(true=same, false=different) if symbol == "==" else Truth(true=different, false=same)


def _compared_with_text(node: Node) -> Node | None:
    """The column in `column == "text"` or the like, unless the text is a date or might be meant as one."""
    by_kind = {part.kind: part for part in node.parts}
    if not _is_equality(node) or by_kind.keys() != {"name", "string"}:
        return None
    text = by_kind["string"].value
    return by_kind["name"] if not is_date(text) and not re.fullmatch(r"\d+([-/.])\d+\1\d+", text) else None


def _is_equality(node: Node) -> bool:
    return any(symbol in EQUALITIES for symbol in node.operators)


def _is_inexact_number(node: Node) -> bool:
    return node.is_constant and node.kind != "string" and abs(node.value) >= 2**53

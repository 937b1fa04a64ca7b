"""The functions that make a category: of a column, of intervals, or of a choice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...errors import DataError
from ...extended import Numbers, rounded
from ...sources import Categories
from ...sources.parsing.converting import boolean_categories
from ..syntax import Node
from .base import Transform, arguments

if TYPE_CHECKING:
    from ..derivatives import Differentiator
    from ..expressions import Evaluator


@dataclass(frozen=True)
class Category(Transform):
    """`C` and `factor`. `inner` is the argument's transform, if that is a category already."""

    inner: Transform | None = None
    usage = 'the forms C(column) and C(column, ref="level")'
    stands_alone = categorical = takes_category = True

    def for_call(self, call: Node) -> Transform:
        inner = _transform_of(call.parts[0])
        return replace(self, inner=inner) if inner and inner.categorical else self

    def accepts(self, call: Node) -> bool:
        reference = self._reference(call)
        return len(call.parts) == 1 or (len(call.parts) == 2 and reference is not None and reference.is_constant)

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        if self.inner:
            return self.inner.categories(call.parts[0], evaluator)
        if (name := self.label_column(call)) is not None:
            return evaluator.batch.labels[name]
        values = rounded(evaluator.columns(call.parts[0])[0])
        return boolean_categories(values) if call.parts[0].is_condition else Categories.of(values)

    def label_column(self, call: Node) -> str | None:
        if self.inner:
            return self.inner.label_column(call.parts[0])
        return call.parts[0].value if call.parts[0].kind == "name" else None

    def order(self, call: Node) -> Sequence[str]:
        return self.inner.order(call.parts[0]) if self.inner else ()

    def baseline(self, call: Node) -> str | None:
        reference = self._reference(call)
        if reference is None:
            return self.inner.baseline(call.parts[0]) if self.inner else None
        return reference.value if reference.kind == "string" else reference.text

    def _reference(self, call: Node) -> Node | None:
        return call.keyword("ref")


class Relevel(Category):
    usage = 'the form relevel(column, ref="level")'

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 2 and super().accepts(call)

    def _reference(self, call: Node) -> Node | None:
        return (arguments(call, "ref") or {}).get("ref")


class _Intervals(NamedTuple):
    breaks: list[float]  # in order
    labels: list[str]
    right: bool  # whether each is closed at its right end, and not its left
    include_lowest: bool  # whether the outermost end that would be open is closed too


class Cut(Transform):
    """As in R, a value in none of the intervals is missing."""

    usage = (
        "the form cut(x, c(0, 10, 20)), with two or more different breaks, and then any of labels=c(...) with one for "
        "each interval, include.lowest=TRUE and right=FALSE"
    )
    categorical = has_own_gaps = True
    takes_learners = False

    def accepts(self, call: Node) -> bool:
        return bool(call.columns()) and self._intervals(call) is not None

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        return Categories(self._codes(call, evaluator)[1], np.array(self.order(call), object))

    def order(self, call: Node) -> Sequence[str]:
        intervals = self._intervals(call)
        assert intervals
        return intervals.labels

    def undefined(self, call: Node, evaluator: Evaluator) -> np.ndarray:
        values, codes = self._codes(call, evaluator)
        return (codes < 0) & np.isfinite(values)

    def _codes(self, call: Node, evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the interval of each or -1."""
        intervals, values = self._intervals(call), evaluator.operand(call.parts[0])
        assert intervals
        breaks, count = intervals.breaks, len(intervals.labels)
        codes = np.searchsorted(breaks, values, "left" if intervals.right else "right") - 1
        if intervals.include_lowest:
            codes[values == breaks[0]], codes[values == breaks[-1]] = 0, count - 1
        return values, np.where(codes < count, codes, -1)

    def _intervals(self, call: Node) -> _Intervals | None:
        given = arguments(call, "breaks", "labels", "include.lowest", "right")
        if not given or "breaks" not in given or not (ends := given["breaks"].elements):
            return None
        switches = [given[name] for name in ("right", "include.lowest") if name in given]
        if any(end.kind == "string" for end in ends) or any(each.kind != "number" for each in switches):
            return None
        ends = sorted(ends, key=lambda end: end.value)
        right = "right" not in given or bool(given["right"].value)
        include_lowest = "include.lowest" in given and bool(given["include.lowest"].value)
        if "labels" in given:
            labels = [each.value if each.kind == "string" else each.text for each in given["labels"].elements]
        else:
            labels = _interval_labels(ends, right=right, include_lowest=include_lowest)
        breaks = [end.value for end in ends]
        if not len(set(breaks)) == len(breaks) == len(labels) + 1 == len(set(labels)) + 1 > 1:
            return None
        return _Intervals(breaks, labels, right=right, include_lowest=include_lowest)


def _interval_labels(ends: Sequence[Node], *, right: bool, include_lowest: bool) -> list[str]:
    labels = []
    for index, (low, high) in enumerate(pairwise(ends)):
        has_low = not right or (include_lowest and index == 0)
        has_high = right or (include_lowest and index == len(ends) - 2)
        labels.append(f"{'[' if has_low else '('}{low.text},{high.text}{']' if has_high else ')'}")
    return labels


@dataclass(frozen=True)
class Choice(Transform):
    """`ifelse`. It is a category if either choice is text. A choice needs a value only on the rows that take it."""

    categorical: bool = False
    usage = "the form ifelse(x > 0, yes, no)"
    counts_as_data = has_own_gaps = True

    def for_call(self, call: Node) -> Transform:
        return Choice(categorical=any(map(_is_text, call.parts[1:])))

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 3 and all(part.kind != "keyword" for part in call.parts)

    def operands(self, call: Node) -> Sequence[Node]:
        return [call.parts[0], *(part for part in call.parts[1:] if part.kind != "string")]

    def needs(self, call: Node, evaluator: Evaluator) -> list[tuple[Node, np.ndarray | None]]:
        return [(call.parts[0], None), *((choice, rows) for rows, choice in self._choices(call, evaluator))]

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        values = np.full(evaluator.batch.size, np.nan)
        for rows, choice in self._choices(call, evaluator):
            with evaluator.only(rows):
                values = np.where(rows, rounded(evaluator.numbers(choice)), values)
        return [values]

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        values = np.full(slopes.evaluator.batch.size, np.nan)
        for rows, choice in self._choices(call, slopes.evaluator):
            with slopes.evaluator.only(rows):
                values = np.where(rows, rounded(slopes.of(choice)), values)
        return [values]

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        code_of: dict[str, int] = {}
        codes = np.full(evaluator.batch.size, -1)
        for rows, choice in self._choices(call, evaluator):
            with evaluator.only(rows):
                found = evaluator.value(choice)
            if isinstance(found, str):
                found = Categories(np.zeros(1, int), np.array([found], object))
            if not isinstance(found, Categories):
                raise DataError(f"In {call.text}, one choice is text and {choice.text} is not. Make them one kind.")
            own = np.array([*(code_of.setdefault(text, len(code_of)) for text in found.texts()), -1])
            codes = np.where(rows, own[found.codes], codes)
        return Categories(codes, np.array(list(code_of), object))

    def _choices(self, call: Node, evaluator: Evaluator) -> list[tuple[np.ndarray, Node]]:
        """Each with the rows that take it. Where the condition is undefined, a row takes neither."""
        condition, yes, no = call.parts
        truth = np.broadcast_to(evaluator.operand(condition), evaluator.batch.size)
        return [(np.abs(truth) > 0, yes), (truth == 0, no)]


def _is_text(node: Node) -> bool:
    transform = _transform_of(node)
    return node.kind == "string" or bool(transform and transform.gives_text)


def _transform_of(node: Node) -> Transform | None:
    from . import transform_of  # whose table holds these transforms

    return transform_of(node)

"""The nodes that formulas, filters and hypotheses are parsed into."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .. import limits
from ..display import printable, width
from ..errors import FormulaError
from .spellings import SPELLINGS, TRUTHS

if TYPE_CHECKING:
    from ..sources.timeline import Lag

NAME = r"\.?[^\W\d][\w.\u0300-\u036f\u0900-\u0dff]*"
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# How tightly each operator binds, for putting back only the parentheses that are needed.
NOT, AMONG, SIGN, POWER, ATOM = 3, 7, 9, 10, 11
PRECEDENCE = {"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8} | dict.fromkeys(COMPARISONS, 4)
INDICATOR = "(missing)"


_BARE_NAME = re.compile(NAME)


@dataclass(frozen=True, slots=True)
class Node:
    """An expression. Two are equal if they print alike."""

    text: str
    kind: str = field(compare=False)  # name, number, string, dot, list, call, keyword, negation, not, power or chain
    value: Any = field(compare=False)  # the name, the constant, a list's elements or a chain's operators
    parts: tuple[Node, ...] = field(default=(), compare=False)
    position: int = field(default=0, compare=False)  # in the text that it was parsed from
    precedence: int = field(default=ATOM, compare=False)
    depth: int = field(default=0, compare=False)
    lag: Lag | None = field(default=None, compare=False)  # for a name that stands for a lagged column
    is_bracketed: bool = field(default=False, compare=False)  # whether it was written in parentheses

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def label(self) -> str:
        """The name of the term: a column by itself needs no backticks."""
        return self.value if self.kind == "name" else self.text

    @property
    def operators(self) -> tuple[str, ...]:
        """Those between the parts of a chain, such as a + b - c. All have one precedence."""
        return self.value if self.kind == "chain" else ()

    @property
    def elements(self) -> Sequence[Node]:
        """The constants of a list, such as c(1, 2)."""
        return self.value if self.kind == "list" else ()

    @property
    def is_condition(self) -> bool:
        """Whether it is true or false."""
        if self.kind == "call" and self.value == "I":
            return self.parts[0].is_condition
        if self.kind == "not" or (self.kind == "call" and self.value == "is.na"):
            return True
        return bool(self.operators) and self.operators[0] in (*COMPARISONS, "&", "|")

    @property
    def is_membership(self) -> bool:
        """Whether it was written with %in%."""
        return self.precedence == AMONG

    @property
    def is_indicator(self) -> bool:
        return self.kind == "call" and self.value == INDICATOR

    @property
    def is_constant(self) -> bool:
        """Whether it is quoted text, or a number with or without a sign."""
        return self.kind in ("string", "number", "negation") and self.value is not None

    def keyword(self, name: str) -> Node | None:
        """A call's argument of that name."""
        return next((part.parts[0] for part in self.parts if part.kind == "keyword" and part.value == name), None)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, innermost first."""
        for part in self.parts:
            yield from part.walk()
        yield self

    def columns(self) -> list[str]:
        """Those of the data that it names."""
        if self.kind == "name":
            return [self.value]
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))


def column(name: str, position: int = 0) -> Node:
    bare = _BARE_NAME.fullmatch(name) and name not in TRUTHS
    return Node(name if bare else f"`{name}`", kind="name", value=name, position=position)


def call(function: str, arguments: list[Node], position: int) -> Node:
    text = f"{function}({', '.join(node.text for node in arguments)})"
    return compound(text, kind="call", value=SPELLINGS.get(function, function), parts=arguments, position=position)


@lru_cache(maxsize=2**14)
def indicator(name: str) -> Node:
    """The term that is 1 where a column was filled. No formula can call it."""
    return replace(call("missing", [column(name)], 0), value=INDICATOR)


def with_pi(node: Node) -> Node:
    """With the name pi as the number, for data that have no such column."""
    if node.kind == "name" and node.value == "pi":
        return replace(node, kind="number", value=math.pi)
    return replace(node, parts=tuple(map(with_pi, node.parts))) if node.parts else node


def fault(text: str, position: int, message: str) -> FormulaError:
    """An error that points at a place in the text."""
    on_one_line = re.sub(r"\s", " ", text)
    before = printable(on_one_line[max(position - 45, 0) : position])
    after = printable(on_one_line[position : position + 25])
    return FormulaError(f"{message}\n  {before}{after}\n  {' ' * width(before)}^ character {position + 1}")


def require_shallow(depth: int) -> None:
    if depth > limits.NESTING:
        raise FormulaError(f"The formula is nested deeper than the limit of {limits.NESTING}. Simplify it.")


def compound(text: str, *, kind: str, value: Any, parts: list[Node], position: int, precedence: int = ATOM) -> Node:
    depth = 1 + max(part.depth for part in parts)
    require_shallow(depth)
    return Node(text, kind=kind, value=value, parts=tuple(parts), position=position, precedence=precedence, depth=depth)

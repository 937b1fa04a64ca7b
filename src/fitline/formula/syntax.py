"""The grammar of formulas and hypotheses. As in R, it is one grammar of expressions, and meaning comes later."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any
from unicodedata import normalize

from .. import limits
from ..display import printable, quote, width
from ..errors import FormulaError

_NAME = r"\.?[^\W\d][\w.\u0300-\u036f\u0900-\u0dff]*"
_GRAMMAR = rf"""
    formula: either "~" either
    equations: equation ("," equation)*
    equation: sum ("=" sum | "==" sum)*
    ?either: both | both (OR both)+ -> chain
    ?both: comparison | comparison (AND comparison)+ -> chain
    ?comparison: sum | sum COMPARE sum -> chain
    ?sum: product | product (ADD product)+ -> chain
    ?product: interaction | interaction (MULTIPLY interaction)+ -> chain
    ?interaction: signed | signed (COLON signed)+ -> chain
    ?signed: ADD signed -> sign | atom | atom POWER signed -> power
    ?atom: NAME -> name | QUOTED -> quoted | NUMBER -> number | STRING -> string | DOT -> dot
        | "(" either ")" | NAME "(" argument ("," argument)* ")" -> call
    ?argument: either | NAME "=" either -> keyword
    OR: "|"
    AND: "&"
    COMPARE: /[<>]=?|[=!]=/
    ADD: /[-+]/
    MULTIPLY: /\*(?!\*)|\//
    COLON: ":"
    POWER: /\^|\*\*/
    DOT: "."
    NAME.2: /{_NAME}/
    QUOTED: /`[^`]+`/
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    STRING: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
_SIGN, _POWER, _ATOM = 7, 8, 9
_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 3),
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    ":": 6,
}
COMPARISONS = {operator for operator, level in _PRECEDENCE.items() if level == 3}
_TRUTHS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}


@dataclass(frozen=True)
class Node:
    """An expression. Two are equal if they print alike."""

    text: str
    kind: str = field(compare=False)  # name, number, string, dot, call, keyword, negation, power or chain
    value: Any = field(compare=False)  # the name, the constant, or a chain's operators
    parts: tuple[Node, ...] = field(default=(), compare=False)
    position: int = field(default=0, compare=False)
    precedence: int = field(default=_ATOM, compare=False)
    depth: int = field(default=0, compare=False)

    @property
    def label(self) -> str:
        """The name of the term: a column by itself needs no backticks."""
        return self.value if self.kind == "name" else self.text

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def option(self, name: str) -> Any:
        return next((part.parts[0].value for part in self.parts if part.kind == "keyword" and part.value == name), None)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, innermost first."""
        for part in self.parts:
            yield from part.walk()
        yield self

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))


def column(name: str, position: int = 0) -> Node:
    bare = re.fullmatch(_NAME, name) and name not in _TRUTHS
    return Node(name if bare else f"`{name}`", "name", name, (), position)


def call(function: str, arguments: list[Node], position: int) -> Node:
    return _compound(f"{function}({', '.join(node.text for node in arguments)})", "call", function, arguments, position)


def fault(text: str, position: int, message: str) -> FormulaError:
    """An error that points at a place in the text."""
    start = max(position - 45, 0)
    before, after = (
        printable(re.sub(r"\s", " ", part)) for part in (text[start:position], text[position : position + 25])
    )
    return FormulaError(f"{message}\n  {before}{after}\n  {' ' * width(before)}^ character {position + 1}")


@lru_cache(maxsize=256)
def parse(text: str, start: str) -> Any:
    """A formula's two sides, or each equation's sides."""
    from lark import UnexpectedInput

    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. Use '.'."
        )
    depth = 0
    for match in re.finditer(r"""[()]|`[^`]*`|"[^"]*"|'[^']*'""", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        _require_shallow(depth)
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        ended = token is not None and token.type == "$END"
        position = len(text) if ended else error.pos_in_stream or 0
        found = "The text ends too soon." if ended else f"{quote(token or text[position])} is not expected here."
        if start == "formula" and "~" not in text:
            remedy = 'A formula is a response, "~" and the predictors, as in "y ~ x".'
        elif depth:
            remedy = "Check that the parentheses match."
        else:
            remedy = 'Join terms with "+", and put a name with spaces or symbols in `backticks`.'
        raise fault(text, position, f"{found} {remedy}") from None


def _require_shallow(depth: int) -> None:
    if depth > limits.NESTING:
        raise FormulaError(f"The formula is nested deeper than the limit of {limits.NESTING}. Simplify it.")


def _compound(text: str, kind: str, value: Any, parts: list[Node], position: int, precedence: int = _ATOM) -> Node:
    depth = 1 + max(part.depth for part in parts)
    _require_shallow(depth)
    return Node(text, kind, value, tuple(parts), position, precedence, depth)


def _operand(node: Node, least: int) -> str:
    return node.text if node.precedence >= least else f"({node.text})"


class _Builder:
    """Lark calls each of these with the children of the rule that has its name."""

    formula = equations = equation = staticmethod(tuple)

    def name(self, children: list[Any]) -> Node:
        word, position = str(children[0]), children[0].start_pos
        return Node(word.title(), "number", _TRUTHS[word], (), position) if word in _TRUTHS else column(word, position)

    def quoted(self, children: list[Any]) -> Node:
        return column(children[0][1:-1], children[0].start_pos)

    def number(self, children: list[Any]) -> Node:
        value = float(children[0])
        if math.isinf(value):
            raise FormulaError(f"The number {quote(children[0])} is too large.")
        return Node(repr(value).removesuffix(".0"), "number", value, (), children[0].start_pos)

    def string(self, children: list[Any]) -> Node:
        value = normalize("NFC", children[0][1:-1])  # as levels are
        return Node(f"'{value}'" if '"' in value else f'"{value}"', "string", value, (), children[0].start_pos)

    def dot(self, children: list[Any]) -> Node:
        return Node(".", "dot", None, (), children[0].start_pos)

    def call(self, children: list[Any]) -> Node:
        return call(str(children[0]), children[1:], children[0].start_pos)

    def keyword(self, children: list[Any]) -> Node:
        name, value = children
        return _compound(f"{name}={value.text}", "keyword", str(name), [value], name.start_pos)

    def sign(self, children: list[Any]) -> Node:
        sign, operand = children
        if sign == "+":
            return operand
        value = -operand.value if operand.kind == "number" else None
        return _compound("-" + _operand(operand, _SIGN), "negation", value, [operand], sign.start_pos, _SIGN)

    def power(self, children: list[Any]) -> Node:
        base, _, exponent = children
        text = f"{_operand(base, _ATOM)}^{_operand(exponent, _SIGN)}"
        return _compound(text, "power", None, [base, exponent], base.position, _POWER)

    def chain(self, children: list[Any]) -> Node:
        parts, operators = children[::2], tuple(map(str, children[1::2]))
        level = _PRECEDENCE[operators[0]]
        joints = ("", *(":" if operator == ":" else f" {operator} " for operator in operators))
        text = "".join(joint + _operand(part, level + 1) for joint, part in zip(joints, parts))
        return _compound(text, "chain", operators, parts, parts[0].position, level)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", start=["formula", "equations"], transformer=_Builder())

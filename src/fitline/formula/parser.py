"""The grammar of formulas, filters and hypotheses. As in R it is one grammar, and meaning comes later."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import cache, lru_cache
from importlib.util import cache_from_source
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from .. import limits
from ..display import quote
from ..errors import FormulaError
from .spellings import INFINITIES, PIS, TRUTHS
from .syntax import (
    AMONG,
    ATOM,
    NAME,
    NOT,
    POWER,
    PRECEDENCE,
    SIGN,
    Node,
    call,
    column,
    compound,
    fault,
    require_shallow,
)

if TYPE_CHECKING:
    from lark import Lark

_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_GRAMMAR = rf"""
    formula: either "~" either ("~" either)?
    expression: either
    equations: equation ("," equation)*
    equation: sum ("=" sum | "==" sum)*
    ?either: both | both (OR both)+ -> chain
    ?both: denial | denial (AND denial)+ -> chain
    ?denial: comparison | NOT denial -> denied
    ?comparison: sum | sum COMPARE sum -> chain
    ?sum: product | product (ADD product)+ -> chain
    ?product: member | member (MULTIPLY member)+ -> chain
    ?member: interaction | interaction IN interaction -> among
    ?interaction: signed | signed (COLON signed)+ -> chain
    ?signed: ADD signed -> sign | atom | atom POWER signed -> power
    ?atom: NAME -> name | QUOTED -> quoted | NUMBER -> number | STRING -> string | DOT -> dot
        | "(" either ")" -> bracket | "[" either ("," either)* "]" -> elements
        | NAME "(" argument ("," argument)* ")" -> call
    ?argument: either | NAME "=" either -> keyword
    OR: "|"
    AND: "&"
    NOT: /!(?!=)/
    COMPARE: /[<>]=?|[=!]=/
    ADD: /[-+]/
    MULTIPLY: /\*(?!\*)|\//
    IN: "%in%"
    COLON: ":"
    POWER: /\^|\*\*/
    DOT: "."
    NAME.2: /{NAME}/
    QUOTED: /`[^`]+`/
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    STRING: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
_SUM_OF_NAMES = re.compile(rf"\s*{NAME}\s*~\s*{NAME}(?:\s*\+\s*{NAME})*\s*")


def parse_formula(text: str) -> tuple[Node, ...]:
    """What stands before and after each "~". There is a second one only for instruments."""
    return _parse(text, "formula")


def right_side(text: str) -> str:
    """What follows a formula's "~", as it was written."""
    tilde = next(match for match in re.finditer(f"~|{_QUOTED}", text) if match[0] == "~")
    return text[tilde.end() :].strip()


def parse_expression(text: str) -> Node:
    """Arithmetic or a condition by itself."""
    (node,) = _parse(text, "expression")
    return node


def parse_equations(text: str) -> tuple[tuple[Node, ...], ...]:
    """The sides of each equation, as in "a = b = 0, c = 1"."""
    return _parse(text, "equations")


@lru_cache(maxsize=256)
def _parse(text: str, start: str) -> Any:
    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. Use '.'."
        )
    if start == "formula" and _SUM_OF_NAMES.fullmatch(text):
        return _sum_of_names(text)
    return _by_grammar(text, start)


def _sum_of_names(text: str) -> tuple[Node, Node]:
    """What the grammar would give, without loading it. A long formula is nearly always of this form."""
    response, *names = (_word(match[0], match.start()) for match in re.finditer(NAME, text))
    return response, _chain(names, ("+",) * (len(names) - 1)) if len(names) > 1 else names[0]


def _by_grammar(text: str, start: str) -> Any:
    from lark import UnexpectedInput

    depth = 0
    for match in re.finditer(f"[()]|{_QUOTED}", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        require_shallow(depth)
    try:
        return _parser(start).parse(text)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            position, found = len(text), "The text ends too soon."
        else:
            position = error.pos_in_stream or 0
            found = f"{quote(token or text[position])} is not expected here."
        raise fault(text, position, f"{found} {_remedy(text, start, unmatched=depth != 0)}") from None


def _remedy(text: str, start: str, *, unmatched: bool) -> str:
    if start == "formula" and "~" not in text:
        return 'A formula is a response, "~" and the predictors, as in "y ~ x".'
    if unmatched:
        return "Check that the parentheses match."
    if start == "expression":
        return (
            "Compare with ==, !=, <, <=, > or >=, one pair at a time. Write & for and, | for or, and ! for not. "
            "Put text in quotes, and a name with spaces or symbols in `backticks`."
        )
    return 'Join terms with "+", and put a name with spaces or symbols in `backticks`.'


def _operand(node: Node, least: int) -> str:
    """Its text, in parentheses if it binds less tightly than `least`."""
    return node.text if node.precedence >= least else f"({node.text})"


def _element(node: Node) -> Node:
    """Of a list, where Inf is a number."""
    if node.kind == "name" and node.value in INFINITIES:
        return Node("Inf", kind="number", value=math.inf, position=node.position)
    if node.kind == "negation" and node.parts[0].text in INFINITIES:
        return replace(node, text="-Inf", value=-math.inf, parts=(_element(node.parts[0]),))
    return node


def _word(word: str, position: int) -> Node:
    if word in TRUTHS:
        return Node(word.title(), kind="number", value=TRUTHS[word], position=position)
    if word in PIS:
        return Node(word, kind="number", value=math.pi, position=position)
    return column(word, position)


def _chain(parts: list[Node], operators: tuple[str, ...]) -> Node:
    level = PRECEDENCE[operators[0]]
    joints = ("", *(":" if operator == ":" else f" {operator} " for operator in operators))
    text = "".join(joint + _operand(part, level + 1) for joint, part in zip(joints, parts))
    return compound(text, kind="chain", value=operators, parts=parts, position=parts[0].position, precedence=level)


class _Builder:
    """Lark calls each of these with the children of the rule that has its name."""

    formula = expression = equations = equation = staticmethod(tuple)

    def name(self, children: list[Any]) -> Node:
        return _word(str(children[0]), children[0].start_pos)

    def quoted(self, children: list[Any]) -> Node:
        return column(children[0][1:-1], children[0].start_pos)

    def number(self, children: list[Any]) -> Node:
        value = float(children[0])
        if math.isinf(value):
            raise FormulaError(f"The number {quote(children[0])} is too large.")
        return Node(repr(value).removesuffix(".0"), kind="number", value=value, position=children[0].start_pos)

    def string(self, children: list[Any]) -> Node:
        value = normalize("NFC", children[0][1:-1])  # as levels are
        text = f"'{value}'" if '"' in value else f'"{value}"'
        return Node(text, kind="string", value=value, position=children[0].start_pos)

    def dot(self, children: list[Any]) -> Node:
        return Node(".", kind="dot", value=None, position=children[0].start_pos)

    def call(self, children: list[Any]) -> Node:
        if children[0] == "c" and all(each.is_constant for each in map(_element, children[1:])):
            return replace(self.elements(children[1:]), position=children[0].start_pos)
        return call(str(children[0]), children[1:], children[0].start_pos)

    def elements(self, children: list[Any]) -> Node:
        elements = tuple(map(_element, children))
        if stray := next((each for each in elements if not each.is_constant), None):
            raise FormulaError(f"A list holds only plain numbers or quoted text, and {stray.text} is neither.")
        text = f"c({', '.join(each.text for each in elements)})"
        return Node(text, kind="list", value=elements, position=children[0].position)

    def bracket(self, children: list[Any]) -> Node:
        return replace(children[0], is_bracketed=True)

    def among(self, children: list[Any]) -> Node:
        """x %in% c(1, 2) is I(x == 1 | x == 2), under its own text."""
        subject, _, choices = children
        text = f"{_operand(subject, AMONG + 1)} %in% {_operand(choices, AMONG + 1)}"
        elements = [choices] if choices.is_constant else choices.elements
        if not elements or not subject.columns():
            raise FormulaError(
                f'In {text}, %in% needs a column before it and a list after it, as in g %in% c("a", "b"). '
                "For a nested within b, write b/a."
            )
        tests = [self.chain([subject, "==", element]) for element in elements]
        either = self.chain([each for test in tests for each in ("|", test)][1:]) if len(tests) > 1 else tests[0]
        return compound(text, kind="call", value="I", parts=[either], position=subject.position, precedence=AMONG)

    def keyword(self, children: list[Any]) -> Node:
        name, value = children
        return compound(f"{name}={value.text}", kind="keyword", value=str(name), parts=[value], position=name.start_pos)

    def sign(self, children: list[Any]) -> Node:
        sign, operand = children
        if sign == "+":
            return operand
        value = -operand.value if operand.kind == "number" else None
        text = "-" + _operand(operand, SIGN)
        return compound(text, kind="negation", value=value, parts=[operand], position=sign.start_pos, precedence=SIGN)

    def denied(self, children: list[Any]) -> Node:
        mark, operand = children
        text = "!" + _operand(operand, ATOM)
        return compound(text, kind="not", value=None, parts=[operand], position=mark.start_pos, precedence=NOT)

    def power(self, children: list[Any]) -> Node:
        base, _, exponent = children
        text = f"{_operand(base, ATOM)}^{_operand(exponent, SIGN)}"
        return compound(
            text, kind="power", value=None, parts=[base, exponent], position=base.position, precedence=POWER
        )

    def chain(self, children: list[Any]) -> Node:
        return _chain(children[::2], tuple(map(str, children[1::2])))


@cache
def _parser(start: str) -> Lark:
    """Its tables take longer to build than a small fit, so Lark keeps them beside this file's bytecode if it can."""
    from lark import Lark

    tables = f"{cache_from_source(__file__)}.{start}.lark"
    return Lark(_GRAMMAR, parser="lalr", start=start, transformer=_Builder(), cache=tables)

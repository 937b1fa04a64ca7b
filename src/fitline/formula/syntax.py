"""The grammar of formulas, filters and hypotheses. As in R it is one grammar, and meaning comes later."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib.util import cache_from_source
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from .. import limits
from ..display import printable, quote, width
from ..errors import FormulaError

if TYPE_CHECKING:
    from lark import Lark

    from ..sources.timeline import Lag

_NAME = r"\.?[^\W\d][\w.\u0300-\u036f\u0900-\u0dff]*"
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
    NAME.2: /{_NAME}/
    QUOTED: /`[^`]+`/
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    STRING: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# How tightly each operator binds, for putting back only the parentheses that are needed.
_NOT, _AMONG, _SIGN, _POWER, _ATOM = 3, 7, 9, 10, 11
_PRECEDENCE = {"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8} | dict.fromkeys(COMPARISONS, 4)
_TRUTHS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
INDICATOR = "(missing)"
_INFINITIES = ("Inf", "inf", "np.inf", "numpy.inf", "math.inf")  # only in a list; elsewhere they are columns
_PIS = ("np.pi", "numpy.pi", "math.pi")
_IN_NUMPY = {name: name for name in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "sin", "cos", "abs")} | {
    "absolute": "abs",
    "fabs": "abs",
    "asinh": "asinh",
    "arcsinh": "asinh",
    "isnan": "is.na",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
    "square": "np.square",
    "power": "np.power",
    "pow": "np.power",
}
# Habitual spellings of functions. A term keeps the one that it was written with.
_SPELLINGS = {
    **{f"{module}.{name}": ours for module in ("np", "numpy", "math") for name, ours in _IN_NUMPY.items()},
    "ln": "log",
    "factor": "C",
    "as.factor": "C",
    "if_else": "ifelse",
    "weekdays": "weekday",
}
_CATEGORY_CALL = re.compile(
    r"(?<![\w.])(?:C|factor|as\.factor|relevel)\("
    r"((?:`[^`]*`|[^(),`])+)"  # the column
    r"""(?:,(?:"[^"]*"|'[^']*'|[^()"'])*)?\)"""  # any baseline
)


def bare_categories(label: str) -> str:
    """A term's label without the calls that only make a column a category: g:x for C(g, ref="b"):x."""
    bare = _CATEGORY_CALL.sub(r"\1", label)
    return bare if bare == label else bare_categories(bare)


@dataclass(frozen=True)
class Node:
    """An expression. Two are equal if they print alike."""

    text: str
    kind: str = field(compare=False)  # name, number, string, dot, list, call, keyword, negation, not, power or chain
    value: Any = field(compare=False)  # the name, the constant, a list's elements or a chain's operators
    parts: tuple[Node, ...] = field(default=(), compare=False)
    position: int = field(default=0, compare=False)  # in the text that it was parsed from
    precedence: int = field(default=_ATOM, compare=False)
    depth: int = field(default=0, compare=False)
    lag: Lag | None = field(default=None, compare=False)  # for a name that stands for a lagged column
    is_bracketed: bool = field(default=False, compare=False)  # whether it was written in parentheses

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
        return self.precedence == _AMONG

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
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))


def column(name: str, position: int = 0) -> Node:
    bare = re.fullmatch(_NAME, name) and name not in _TRUTHS
    return Node(name if bare else f"`{name}`", kind="name", value=name, position=position)


def call(function: str, arguments: list[Node], position: int) -> Node:
    text = f"{function}({', '.join(node.text for node in arguments)})"
    return _compound(text, kind="call", value=_SPELLINGS.get(function, function), parts=arguments, position=position)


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
    from lark import UnexpectedInput

    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. Use '.'."
        )
    depth = 0
    for match in re.finditer(f"[()]|{_QUOTED}", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        _require_shallow(depth)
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


def _require_shallow(depth: int) -> None:
    if depth > limits.NESTING:
        raise FormulaError(f"The formula is nested deeper than the limit of {limits.NESTING}. Simplify it.")


def _compound(text: str, *, kind: str, value: Any, parts: list[Node], position: int, precedence: int = _ATOM) -> Node:
    depth = 1 + max(part.depth for part in parts)
    _require_shallow(depth)
    return Node(text, kind=kind, value=value, parts=tuple(parts), position=position, precedence=precedence, depth=depth)


def _operand(node: Node, least: int) -> str:
    """Its text, in parentheses if it binds less tightly than `least`."""
    return node.text if node.precedence >= least else f"({node.text})"


def _element(node: Node) -> Node:
    """Of a list, where Inf is a number."""
    if node.kind == "name" and node.value in _INFINITIES:
        return Node("Inf", kind="number", value=math.inf, position=node.position)
    if node.kind == "negation" and node.parts[0].text in _INFINITIES:
        return replace(node, text="-Inf", value=-math.inf, parts=(_element(node.parts[0]),))
    return node


class _Builder:
    """Lark calls each of these with the children of the rule that has its name."""

    formula = expression = equations = equation = staticmethod(tuple)

    def name(self, children: list[Any]) -> Node:
        word, position = str(children[0]), children[0].start_pos
        if word in _TRUTHS:
            return Node(word.title(), kind="number", value=_TRUTHS[word], position=position)
        if word in _PIS:
            return Node(word, kind="number", value=math.pi, position=position)
        return column(word, position)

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
        text = f"{_operand(subject, _AMONG + 1)} %in% {_operand(choices, _AMONG + 1)}"
        elements = [choices] if choices.is_constant else choices.elements
        if not elements or not subject.columns():
            raise FormulaError(
                f'In {text}, %in% needs a column before it and a list after it, as in g %in% c("a", "b"). '
                "For a nested within b, write b/a."
            )
        tests = [self.chain([subject, "==", element]) for element in elements]
        either = self.chain([each for test in tests for each in ("|", test)][1:]) if len(tests) > 1 else tests[0]
        return _compound(text, kind="call", value="I", parts=[either], position=subject.position, precedence=_AMONG)

    def keyword(self, children: list[Any]) -> Node:
        name, value = children
        return _compound(
            f"{name}={value.text}", kind="keyword", value=str(name), parts=[value], position=name.start_pos
        )

    def sign(self, children: list[Any]) -> Node:
        sign, operand = children
        if sign == "+":
            return operand
        value = -operand.value if operand.kind == "number" else None
        text = "-" + _operand(operand, _SIGN)
        return _compound(text, kind="negation", value=value, parts=[operand], position=sign.start_pos, precedence=_SIGN)

    def denied(self, children: list[Any]) -> Node:
        mark, operand = children
        text = "!" + _operand(operand, _ATOM)
        return _compound(text, kind="not", value=None, parts=[operand], position=mark.start_pos, precedence=_NOT)

    def power(self, children: list[Any]) -> Node:
        base, _, exponent = children
        text = f"{_operand(base, _ATOM)}^{_operand(exponent, _SIGN)}"
        return _compound(
            text, kind="power", value=None, parts=[base, exponent], position=base.position, precedence=_POWER
        )

    def chain(self, children: list[Any]) -> Node:
        parts, operators = children[::2], tuple(map(str, children[1::2]))
        level = _PRECEDENCE[operators[0]]
        joints = ("", *(":" if operator == ":" else f" {operator} " for operator in operators))
        text = "".join(joint + _operand(part, level + 1) for joint, part in zip(joints, parts))
        return _compound(text, kind="chain", value=operators, parts=parts, position=parts[0].position, precedence=level)


@cache
def _parser(start: str) -> Lark:
    """Its tables take longer to build than a small fit, so Lark keeps them beside this file's bytecode if it can."""
    from lark import Lark

    tables = f"{cache_from_source(__file__)}.{start}.lark"
    return Lark(_GRAMMAR, parser="lalr", start=start, transformer=_Builder(), cache=tables)

"""R's algebra of terms: from a formula's syntax to its list of products of factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeAlias

from .. import limits
from ..display import quote
from ..errors import FormulaError
from .functions import check_expression, passes_needed
from .syntax import Node, call, column, fault, parse

Product: TypeAlias = tuple[Node, ...]
_Terms: TypeAlias = dict[frozenset[Node], Product]

_MOST_WORK = 30 * limits.TERMS


@dataclass(frozen=True)
class Formula:
    text: str
    response: Node = field(compare=False)
    terms: tuple[Product, ...] = field(compare=False)  # by degree, then as written
    intercept: bool = field(compare=False)
    others: tuple[str, ...]  # the columns that "." stands for

    @staticmethod
    def named_columns(text: str) -> tuple[list[str], bool]:
        """The columns that the text names, the response's first, and whether it has a "."."""
        if not isinstance(text, str):
            raise FormulaError(f'The formula must be text such as "y ~ x", not a {type(text).__name__}.')
        return _named_columns(text)

    @staticmethod
    @lru_cache(maxsize=256)
    def response_columns(text: str) -> list[str]:
        return parse(text, "formula")[0].columns()

    @staticmethod
    @lru_cache(maxsize=256)
    def of(text: str, others: tuple[str, ...] = ()) -> Formula:
        response, right = parse(text, "formula")
        if (response.kind == "chain" and "+" in response.value) or not response.columns():
            raise fault(
                text, response.position, "The response must be one column or expression. For a sum, write I(a + b)."
            )
        check_expression(text, response)
        expansion = _Expansion(text, others)
        terms = sorted(expansion.sum(right, {}).values(), key=len)
        if (response,) in terms:
            raise FormulaError(f"{quote(response.label)} is on both sides of the formula. Remove it from the right.")
        if not terms and not expansion.intercept:
            raise FormulaError("The formula has no terms and no intercept. Add a predictor.")
        return Formula(text, response, tuple(terms), expansion.intercept, others)

    @cached_property
    def factors(self) -> list[Node]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def learners(self) -> list[Node]:
        """The calls whose constants come from the rows, innermost first."""
        nodes = (node for root in (self.response, *self.factors) for node in root.walk())
        return list(dict.fromkeys(node for node in nodes if passes_needed(node)))

    @cached_property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The predictors' columns that are wanted as values, and those wanted as labels, for C(column)."""
        as_labels = [factor for factor in self.factors if factor.is_call("C") and factor.parts[0].kind == "name"]
        labelled = set(as_labels)
        values = (name for factor in self.factors if factor not in labelled for name in factor.columns())
        return list(dict.fromkeys(values)), list(dict.fromkeys(factor.parts[0].value for factor in as_labels))


@lru_cache(maxsize=256)
def _named_columns(text: str) -> tuple[list[str], bool]:
    response, right = parse(text, "formula")
    return list(dict.fromkeys(response.columns() + right.columns())), any(node.kind == "dot" for node in right.walk())


class _Expansion:
    def __init__(self, text: str, others: Sequence[str]) -> None:
        self.intercept = True
        self._text, self._others, self._work = text, others, 0

    def sum(self, node: Node, terms: _Terms, adding: bool = True) -> _Terms:
        """Add the node's terms to `terms`, or remove them."""
        if node.kind == "number" and node.value in (0, 1):
            self.intercept = (node.value == 1) == adding
        elif node.kind == "negation":
            self.sum(node.parts[0], terms, not adding)
        elif adding and _is_sum(node) and not terms:
            for operator, part in zip(("+", *node.value), node.parts):
                self.sum(part, terms, operator == "+")
        elif adding:
            _extend(terms, self._expand(node))
        else:
            for key in self._expand(node):
                terms.pop(key, None)
        return self._limited(terms)

    def _expand(self, node: Node) -> _Terms:
        if node.kind == "dot":
            self._spend(len(self._others))
            return self._limited({frozenset([factor]): (factor,) for factor in map(column, self._others)})
        if _is_sum(node):
            return self.sum(node, {})
        if node.kind == "chain" and node.value[0] in "*/:":
            terms = self._expand(node.parts[0])
            for operator, part in zip(node.value, node.parts[1:]):
                other = self._expand(part)
                if operator == ":":
                    terms = self._cross(terms, other)
                elif operator == "*":
                    crossed = self._cross(terms, other)
                    terms = _extend(_extend(terms, other), crossed)
                else:
                    outer = tuple(dict.fromkeys(factor for term in terms.values() for factor in term))
                    terms = _extend(terms, self._cross({frozenset(outer): outer}, other))
            return terms
        if node.kind == "power":
            if node.parts[0].kind not in ("name", "call"):
                return self._power(*node.parts)
            node = call("I", [node], node.position)
        if node.kind not in ("name", "call") or not node.columns():
            remedy = "Name a column. Arithmetic and comparisons go inside I(...), and only 0 and 1 stand alone."
            raise fault(self._text, node.position, f"{quote(node.text)} is not a term. {remedy}")
        check_expression(self._text, node, factor=True)
        return {frozenset([node]): (node,)}

    def _power(self, base: Node, exponent: Node) -> _Terms:
        if exponent.kind != "number" or exponent.value < 1 or exponent.value % 1:
            raise fault(
                self._text,
                exponent.position,
                "A sum of terms takes a whole power, 1 or more. For arithmetic use I(...).",
            )
        single = self._expand(base)
        terms = dict(single)
        for _ in range(min(int(exponent.value), len(single)) - 1):
            terms = self._cross(terms, single)
        return terms

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        crossed: _Terms = {}
        for first_key, first in left.items():
            for second_key, second in right.items():
                if (key := first_key | second_key) not in crossed:
                    crossed[key] = first + tuple(factor for factor in second if factor not in first_key)
                    if len(key) > limits.NESTING:
                        raise FormulaError(f"A term has more factors than the limit of {limits.NESTING}. Simplify it.")
            self._limited(crossed)
        return crossed

    def _spend(self, work: int) -> None:
        self._work += work
        self._limited({})

    def _limited(self, terms: _Terms) -> _Terms:
        if len(terms) > limits.TERMS or self._work > _MOST_WORK:
            raise FormulaError(
                f"The formula expands to more terms than the limit of {limits.TERMS:,}. Use fewer interactions."
            )
        return terms


def _is_sum(node: Node) -> bool:
    return node.kind == "chain" and node.value[0] in "+-"


def _extend(terms: _Terms, more: _Terms) -> _Terms:
    for key, term in more.items():
        terms.setdefault(key, term)
    return terms

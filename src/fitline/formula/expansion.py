"""R's algebra of terms: from a formula's right side to its list of products of factors."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import TypeAlias

from .. import limits
from ..display import quote
from ..errors import FormulaError
from . import ambiguity
from .ambiguity import Ambiguity
from .expressions import check_expression
from .parts import Parts, is_condition_term
from .syntax import Node, call, column, fault

Product: TypeAlias = tuple[Node, ...]  # a term's factors, as they were written
_Terms: TypeAlias = dict[frozenset[Node], Product]  # an ordered set, in which a:b and b:a are one term

_MOST_WORK = 30 * limits.TERMS  # products tried, which bounds the time that a formula takes to be refused


class Expansion:
    """The right side of one formula, multiplied out."""

    def __init__(self, text: str, others: Sequence[str], *, has_dot: bool) -> None:
        self.intercept = True
        self.ambiguity: Ambiguity | None = None
        self._text, self._others, self._has_dot, self._work = text, others, has_dot, 0

    def add(self, node: Node, terms: _Terms, *, remove: bool = False) -> _Terms:
        """Add the node's terms to `terms`, or remove them."""
        if node.kind == "number" and node.value in (0, 1):
            self.intercept = node.value == 0 if remove else node.value == 1
        elif node.kind == "negation":
            self.add(node.parts[0], terms, remove=not remove)
        elif remove:
            removed = self._expand(node)
            # "." has already left out the columns with other roles, and naming one again does no harm.
            by_dot = self._has_dot
            absent = [term for key, term in removed.items() if key not in terms and not (by_dot and _is_column(term))]
            if absent:
                self._doubt(ambiguity.of_absent_term(node, absent[0], before=next(reversed(terms.values()), ())))
            for key in removed:
                terms.pop(key, None)
        elif _is_sum(node) and not terms:
            for symbol, part in zip(("+", *node.operators), node.parts):
                self.add(part, terms, remove=symbol == "-")
        else:
            _include(terms, self._expand(node))
        self._require_few(terms)
        return terms

    def instrumented(self, parts: Parts, exogenous: _Terms) -> tuple[tuple[Product, ...], tuple[Product, ...]]:
        """The endogenous terms, and the instruments. An exogenous term is an instrument whether it is listed or not."""
        if parts.endogenous is None or parts.instruments is None:
            return (), ()
        for side in (parts.endogenous, parts.instruments):
            if dot := next((node for node in side.walk() if node.kind == "dot"), None):
                raise fault(self._text, dot.position, '"." stands only among the predictors. Name these columns.')
        endogenous, instruments = self.add(parts.endogenous, {}), self.add(parts.instruments, {})
        for key, term in endogenous.items():
            if key in exogenous or key in instruments:
                other = "a predictor before the first |" if key in exogenous else "its own instrument"
                label = term_label(term)
                raise fault(self._text, term[0].position, f"{label} is instrumented, so it cannot also be {other}.")
        excluded = [term for key, term in instruments.items() if key not in exogenous]
        if not endogenous or not excluded:
            message = 'There are too few instruments. Write "| d ~ z", where z is not among the predictors.'
            raise fault(self._text, parts.instruments.position, message)
        return tuple(endogenous.values()), tuple(sorted(excluded, key=len))

    def _expand(self, node: Node) -> _Terms:
        if node.kind == "name":
            return {frozenset([node]): (node,)}
        if node.kind == "dot":
            self._work += len(self._others)
            self._require_few(self._others)
            return _each_alone(self._others)
        if _is_sum(node):
            return self.add(node, {})
        if node.operators and node.operators[0] in "*/:":
            return self._products(node)
        if node.kind == "power":
            if node.parts[0].kind not in ("name", "call"):
                return self._power(node)
            node = call("I", [node], node.position)  # x^2 is the square
        if is_condition_term(node) or node.is_membership:
            node = call("I", [node], node.position)  # (x > 12) and x %in% c(1, 2)
        if node.kind != "call" or not node.columns():
            if self.ambiguity:  # such as (x - 5)^2, where it is the better explanation
                raise fault(self._text, *self.ambiguity)
            remedy = "Name a column. Arithmetic goes inside I(...), and a comparison in parentheses."
            if node.text == "pi":
                remedy = "The data have no such column, so it is the number."
            elif node.kind == "number":
                remedy += f" Only 0 and 1 stand alone. A column named {node.text} takes backticks: `{node.text}`."
            raise fault(self._text, node.position, f"{quote(node.text)} is not a term. {remedy}")
        check_expression(self._text, node, is_factor=True)
        return {frozenset([node]): (node,)}

    def _products(self, node: Node) -> _Terms:
        self._doubt(ambiguity.of_product(node))
        terms = self._expand(node.parts[0])
        for symbol, part in zip(node.operators, node.parts[1:]):
            other = self._expand(part)
            if symbol == ":":
                terms = self._cross(terms, other)
            elif symbol == "*":  # a*b is a + b + a:b
                crossed = self._cross(terms, other)
                _include(terms, other)
                _include(terms, crossed)
            else:  # (a + b)/c is a + b + a:b:c
                outer = tuple(dict.fromkeys(factor for term in terms.values() for factor in term))
                _include(terms, self._cross({frozenset(outer): outer}, other))
        return terms

    def _power(self, node: Node) -> _Terms:
        base, exponent = node.parts
        if exponent.kind != "number" or exponent.value < 1 or exponent.value % 1:
            message = "A sum of terms takes a whole power, 1 or more. For arithmetic use I(...)."
            raise fault(self._text, exponent.position, message)
        self._doubt(ambiguity.of_power(node))
        single = self._expand(base)
        terms = dict(single)
        for _ in range(min(int(exponent.value), len(single)) - 1):
            terms = self._cross(terms, single)
        self._doubt(ambiguity.of_power(node, adds_terms=len(terms) > len(single) or exponent.value == 1))
        return terms

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        """Every term on the left times every term on the right."""
        self._work += len(left) * len(right)
        crossed: _Terms = {}
        for first_key, first in left.items():
            self._require_few(crossed)
            for second_key, second in right.items():
                key = first_key | second_key
                if len(key) > limits.NESTING:
                    raise FormulaError(f"A term has more factors than the limit of {limits.NESTING}. Simplify it.")
                if key not in crossed:
                    crossed[key] = first + tuple(factor for factor in second if factor not in first_key)
        self._require_few(crossed)
        return crossed

    def _doubt(self, found: Ambiguity | None) -> None:
        self.ambiguity = self.ambiguity or found

    def _require_few(self, terms: Sized) -> None:
        if len(terms) > limits.TERMS or self._work > _MOST_WORK:
            raise FormulaError(
                f"The formula expands to more terms than the limit of {limits.TERMS:,}. Use fewer interactions."
            )


def term_label(factors: Product) -> str:
    return ":".join(factor.label for factor in factors)


def _each_alone(names: Sequence[str]) -> _Terms:
    return {frozenset([factor]): (factor,) for factor in map(column, names)}


def _is_column(term: Product) -> bool:
    return len(term) == 1 and term[0].kind == "name"


def _is_sum(node: Node) -> bool:
    return bool(node.operators) and node.operators[0] in "+-"


def _include(terms: _Terms, more: _Terms) -> None:
    for key, term in more.items():
        terms.setdefault(key, term)

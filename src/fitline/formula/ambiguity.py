"""The parts of a formula that mean one thing as terms and another as arithmetic, with a spelling for each meaning."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .syntax import Node


class Ambiguity(NamedTuple):
    position: int
    message: str


def of_power(power: Node, *, adds_terms: bool = True) -> Ambiguity | None:
    """For a bracket. Only a plain sum, such as (a + b)^2, is safely read as its terms and their interactions."""
    base, exponent = power.parts
    if not base.columns() or any(node.kind == "dot" for node in base.walk()):  # then it has only one reading
        return None
    pieces = list(_pieces(base))
    has_minus = any(node.kind == "negation" or "-" in node.operators for node in pieces)
    has_number = any(node.kind == "number" for node in pieces)
    if "+" in base.operators and not has_minus and not has_number and adds_terms:
        return None
    factors = list(dict.fromkeys(node.text for node in pieces if _is_factor(node)))
    as_terms = f"For the terms and their interactions, write ({' + '.join(factors)})^{exponent.text}."
    if len(factors) == 1:
        term = base.text if base.text == f"{factors[0]} - 1" else factors[0]
        as_terms = f"As terms it would have no power at all; for that, write {term}."
    return Ambiguity(
        power.position, f"{power.text} reads two ways. For the power, write {_inside_i(power)}. {as_terms}"
    )


def of_product(product: Node) -> Ambiguity | None:
    """As terms, x*x is x, and (x - 1)*z removes the intercept."""
    start = f"{product.text} reads two ways. For the arithmetic, write {_inside_i(product)}."
    for part in product.parts:
        if _is_factor(part) and sum(node == part for node in _pieces(product)) > 1:
            as_terms = f"As terms, {part.text} crossed with itself is just {part.text}; for that, write it once."
            if product.parts == (part, part) and part.kind != "power" and "/" not in product.operators:
                start = f"{product.text} reads two ways. For the square, write I({part.text}^2)."
            return Ambiguity(product.position, f"{start} {as_terms}")
        if product.parts.count(part) > 1 and "+" in part.operators:
            as_terms = f"As terms it has no squares; for the terms and their interactions, write ({part.text})^2."
            return Ambiguity(product.position, f"{start} {as_terms}")
        if part.kind != "number" and any(node.kind == "number" for node in _pieces(part)):
            as_terms = "As terms, the number keeps or removes the intercept; for that, move it outside the bracket."
            return Ambiguity(part.position, f"{start} {as_terms}")
    return None


def of_absent_term(removed: Node, term: Sequence[Node], before: Sequence[Node]) -> Ambiguity:
    """`before` is the term that it follows, if any. Both are given by their factors."""
    label = ":".join(factor.text for factor in term)
    subtracted = f"({_as_arithmetic(removed)})" if removed.operators else removed.text
    difference = f"{' * '.join(factor.text for factor in before)} - {subtracted}".lstrip()
    return Ambiguity(
        removed.position,
        f'"-" removes a term, and {label} is not among those before it. To fit it, write + {label}: its coefficient '
        f"can be negative. For the arithmetic, write I({difference}). To do without it, leave it out.",
    )


def _pieces(node: Node) -> Iterator[Node]:
    """The node and those below it, down to the factors but not into them."""
    yield node
    if not _is_factor(node):
        for part in node.parts[:1] if node.kind == "power" else node.parts:
            yield from _pieces(part)


def _is_factor(node: Node) -> bool:
    if node.is_condition:
        return True
    return node.kind in ("name", "call") or (node.kind == "power" and node.parts[0].kind in ("name", "call"))


def _inside_i(node: Node) -> str:
    return f"I({_as_arithmetic(node)})"


def _as_arithmetic(node: Node) -> str:
    return node.text if _is_factor(node) else node.text.replace(":", " * ")

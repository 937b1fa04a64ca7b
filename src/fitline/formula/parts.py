"""The parts of a formula's right side, as fixest has them: `y ~ predictors | absorbed | endogenous ~ instruments`."""

from typing import NamedTuple

from ..sources.timeline import Lag
from .lags import lags_in, with_lagged_columns
from .parser import parse_formula
from .syntax import Node, fault, with_pi

_FORM = 'Write "y ~ x | firm + year" for absorbed effects, and end with "| d ~ z" for d instrumented by z.'


class Parts(NamedTuple):
    responses: Node
    predictors: Node
    absorbed: tuple[tuple[str, ...], ...]  # each factor's columns: several, for their combinations
    endogenous: Node | None
    instruments: Node | None
    lags: dict[str, Lag]  # those of the columns named that are lags of the data's own

    @property
    def other_columns(self) -> list[str]:
        """Those after the first "|"."""
        instrumented = [name for side in (self.endogenous, self.instruments) if side for name in side.columns()]
        return list(dict.fromkeys([*(name for factor in self.absorbed for name in factor), *instrumented]))


def parts_of(text: str, has_pi: bool) -> Parts:
    """`has_pi` says whether the data have a column named pi. If not, pi is the number."""
    sides = [with_lagged_columns(text, side if has_pi else with_pi(side)) for side in parse_formula(text)]
    responses, right, *instruments = sides
    predictors, *others = right.parts if "|" in right.operators and not is_condition_term(right) else (right,)
    if instruments and not others:
        raise fault(text, instruments[0].position, f'A second "~" needs a "|" before it. {_FORM}')
    if instruments and "|" in instruments[0].operators:
        raise fault(text, instruments[0].parts[1].position, f"Absorbed effects come before the instruments. {_FORM}")
    endogenous = others.pop() if instruments else None
    if len(others) > 1:
        raise fault(text, others[1].position, f'There is one "|" too many. {_FORM}')
    absorbed = _factors(text, others[0]) if others else ()
    return Parts(responses, predictors, absorbed, endogenous, instruments[0] if instruments else None, lags_in(sides))


def is_condition_term(node: Node) -> bool:
    """Whether it is a condition that can be nothing else. a + b > 0 may be a slip, and (1 | g) a random effect."""
    if not node.is_condition or node.kind == "call":
        return False
    if "|" in node.operators:
        return node.is_bracketed and all(part.is_condition for part in node.parts)
    return node.is_bracketed or (node.operators[:1] != ("&",) and not any(part.operators for part in node.parts))


def _factors(text: str, node: Node) -> tuple[tuple[str, ...], ...]:
    if node.kind == "number" and node.value == 0:  # as lfe writes none
        return ()
    found: dict[frozenset[str], tuple[str, ...]] = {}
    for term in node.parts if set(node.operators) == {"+"} else (node,):
        columns = tuple(dict.fromkeys(_columns(text, term)))
        found.setdefault(frozenset(columns), columns)
    return tuple(found.values())


def _columns(text: str, node: Node) -> list[str]:
    if node.kind == "name":
        return [node.value]
    is_category = node.kind == "call" and node.value == "C" and len(node.parts) == 1
    if is_category or node.kind == "power" or set(node.operators) == {":"}:  # fixest writes state^year
        return [name for part in node.parts for name in _columns(text, part)]
    message = 'An absorbed factor is a column, or a combination such as state:year. Join several with "+".'
    raise fault(text, node.position, message)

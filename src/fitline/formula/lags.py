"""`lag` and `diff`, rewritten as arithmetic on lagged columns, which the source supplies as it does any others.

A lag passes through arithmetic: lag(log(x)) is the log of lag(x), and diff(x) is x - lag(x). Each rewritten node keeps
the text that it was written with, and so its term keeps that name.
"""

from collections.abc import Iterable
from dataclasses import replace

from .. import limits
from ..sources.timeline import Lag
from .expressions import check_expression, passes_needed
from .syntax import COMPARISONS, Node, fault
from .transforms import transform_of

_MOST_NODES = 10_000  # each diff doubles those of its argument


def with_lagged_columns(text: str, node: Node) -> Node:
    """The node, with no call of lag or diff left in it. `text` is what it was parsed from."""
    if not node.parts:
        return node
    node = replace(node, parts=tuple(with_lagged_columns(text, part) for part in node.parts))
    if node.kind != "call" or node.value not in ("lag", "diff"):
        return node
    periods, argument = _periods(text, node), node.parts[0]
    _check_argument(text, node, argument)
    result = _lagged(argument, periods)
    if any(abs(lag.periods) > limits.LAGS for lag in lags_in([result]).values()):
        raise fault(text, node.position, f"This lag is longer than the limit of {limits.LAGS:,} periods.")
    if node.value == "diff":
        result = replace(node, kind="chain", value=("-",), parts=(argument, result))
    if result.kind == "name":
        return replace(result, text=node.text, value=node.text, position=node.position)
    return replace(node, value="I", parts=(result,))


def lags_in(nodes: Iterable[Node]) -> dict[str, Lag]:
    """The lagged columns that rewritten nodes name."""
    return {node.value: node.lag for root in nodes for node in root.walk() if node.lag}


def _lagged(node: Node, periods: int) -> Node:
    """The same expression, with every column in it taken so many periods earlier."""
    if node.kind == "name":
        column, earlier = node.lag or Lag(node.value, 0)
        name = _lag_text(column, earlier + periods)
        return replace(node, text=name, value=name, lag=Lag(column, earlier + periods))
    if not node.columns():
        return node
    parts = tuple(_lagged(part, periods) for part in node.parts)
    return replace(node, text=_lag_text(node.text, periods), parts=parts)


def _lag_text(argument: str, periods: int) -> str:
    return f"lag({argument})" if periods == 1 else f"lag({argument}, {periods})"


def _periods(text: str, call: Node) -> int:
    argument, *others = call.parts
    if argument.kind != "keyword" and argument.columns() and len(others) <= 1:
        if not others:
            return 1
        if others[0].is_constant and others[0].kind != "string" and others[0].value % 1 == 0:
            return int(others[0].value)
    name = call.value
    usage = f"{name}(x) and {name}(x, 2), with one whole number of periods, which is negative for later ones"
    raise fault(text, call.position, f"{name} does not take these arguments. It takes only the forms {usage}.")


def _check_argument(text: str, call: Node, argument: Node) -> None:
    def goes_outside(inner: Node) -> Exception:
        remedy = f"Put it outside, as in {inner.value}({call.value}(...))."
        return fault(text, inner.position, f"{inner.value}(...) cannot stand inside {call.value}(...). {remedy}")

    nodes = list(argument.walk())
    if len(nodes) > _MOST_NODES:
        raise fault(text, call.position, "This has too many differences inside one another. Simplify it.")
    for node in nodes:
        if (transform := transform_of(node)) and (
            transform.stands_alone or (transform.categorical and node is argument)
        ):
            raise goes_outside(node)
    check_expression(text, argument, text_follows=COMPARISONS)
    for node in nodes:
        if passes_needed(node):  # lags are taken before it is known which rows are used
            raise goes_outside(node)

"""F tests of linear hypotheses written in term names."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .. import limits
from ..display import number, p_value, printable, quote
from ..errors import FitlineError, FormulaError
from ..estimate import Estimate
from ..extended import rounded
from ..formula.syntax import Node, parse_equations
from ..solvers.solution import uncentred
from ..table import Names
from .distributions import f_p_value
from .statistics import plain_factor, reference_df, wald


@dataclass(frozen=True)
class Test:
    """An F test. `df` is the number of restrictions."""

    __test__ = False  # pytest would collect it

    hypothesis: str
    statistic: float
    df: int
    df_resid: float
    p: float

    def __repr__(self) -> str:
        return (
            f"{printable(self.hypothesis)}\nF = {number(self.statistic)} on {self.df} and {self.df_resid:,.0f} "
            f"df, p {p_value(self.p)}"
        )


def linear_test(estimate: Estimate, text: str) -> Test:
    solution, layout = estimate.solution, estimate.design.layout
    restrictions = _restrictions(text, estimate.design.names)
    weights, constants = restrictions[:, :-1], restrictions[:, -1]
    if len(aliased := np.flatnonzero(weights.any(axis=0) & solution.aliased)):
        raise FormulaError(f"{estimate.design.names[aliased[0]]} is aliased, and has no estimate to test.")
    gaps = rounded(weights @ uncentred(layout, solution.shift, solution.centred, solution.shift[-1]) + constants)
    directions = rounded(weights @ plain_factor(estimate))
    if not weights.any(axis=1).all() or _dependent(weights):
        raise FormulaError(
            f"In {quote(text)}, an equation names no term, or repeats or contradicts the others. Remove it."
        )
    basis, triangle = np.linalg.qr(directions.T)
    statistic = wald(estimate, np.linalg.solve(triangle.T, gaps), basis.T)
    if math.isnan(statistic):
        raise FitlineError(
            f"{quote(text)} cannot be tested, because its variance is undefined. That comes of a perfect fit, a row of "
            "leverage 1, or more equations than clusters."
        )
    df = reference_df(estimate)
    return Test(text, statistic, len(gaps), df, float(f_p_value(statistic, len(gaps), df)))


def _dependent(weights: np.ndarray) -> bool:
    used = weights[:, weights.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    return bool(np.linalg.matrix_rank(used / np.abs(used).max(axis=1, keepdims=True)) < len(weights))


def _restrictions(text: str, names: tuple[str, ...]) -> np.ndarray:
    """A row for each equation: its weights on the coefficients and then its constant, with everything on the left."""
    if not isinstance(text, str) or len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(f'A hypothesis is text such as "rooms = 0", of up to {limits.FORMULA_LENGTH:,} characters.')
    index, protected = Names(names), text
    quoted: dict[str, str] = {}
    # A level is free text, which the grammar cannot read. So names that hold one are swapped for stand-ins first.
    for name in sorted((name for name in names if "[" in name), key=len, reverse=True):
        if name[name.rindex("[") :].replace(" ", "") in text.replace(" ", ""):
            spelling = r"\s*`?".join(re.escape(c).replace(r"\^", r"(?:\^|\*\*)") for c in name if c not in " `")
            stand_in = f"term_{len(quoted)}_"
            protected, quoted[stand_in] = re.sub(rf"(?<![\w.])`?{spelling}`?", stand_in, protected), name
    if "[" in re.sub("`[^`]*`", "", protected) and (unknown := re.search(r"[^\s=,+*-]*\[[^\]]*\]?", protected)):
        index.position(unknown[0])

    def form(node: Node) -> np.ndarray:
        values = np.zeros(len(names) + 1)
        if node.kind == "number":
            values[-1] = node.value
        elif node.kind == "negation":
            values = -form(node.parts[0])
        elif node.kind == "chain" and node.value[0] in "+-*/":
            values = form(node.parts[0])
            for operator, other in zip(node.value, map(form, node.parts[1:])):
                if operator in "+-":
                    values = values + other if operator == "+" else values - other
                elif operator == "*" and not values[:-1].any():
                    values = values[-1] * other
                elif other[:-1].any() or (operator == "/" and not other[-1]):
                    raise FormulaError(
                        f"{quote(text)} is not linear. Multiply or divide terms only by numbers other than 0."
                    )
                else:
                    values = values * other[-1] if operator == "*" else values / other[-1]
        else:
            values[index.position(re.sub(r"term_\d+_", lambda match: quoted.get(match[0], match[0]), node.label))] = 1
        return values

    rows: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for sides in parse_equations(protected):
            forms = [form(side) for side in sides]
            rows += forms if len(forms) == 1 else [left - right for left, right in pairwise(forms)]
    if not np.abs(rows).max() < limits.LARGEST_VALUE:
        raise FormulaError(f"The numbers in {quote(text)} are too large.")
    return np.array(rows)

"""F tests of linear hypotheses written in term names."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .. import limits
from ..display import number, p_value, printable, quote
from ..errors import FitlineError, FormulaError
from ..estimate import Estimate
from ..formula.parser import parse_equations
from ..formula.syntax import Node
from .contrasts import Contrast
from .term_text import TermText


@dataclass(frozen=True)
class Test:
    """An F test, as `Model.test` gives it.

    Attributes:
        hypothesis: as it was written.
        statistic: F.
        df: the number of restrictions.
        df_resid: the denominator's degrees of freedom.
        p: the p-value.
    """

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
    covariance = estimate.require_covariance("tests")
    restrictions = _Hypothesis(text, estimate).restrictions()
    weights, constants = restrictions[:, :-1], restrictions[:, -1]
    if len(aliased := np.flatnonzero(weights.any(axis=0) & estimate.solution.aliased)):
        raise FormulaError(f"{estimate.design.names[aliased[0]]} is aliased, and has no estimate to test.")
    if not weights.any(axis=1).all() or _are_dependent(weights):
        raise FormulaError(
            f"In {quote(text)}, an equation names no term, or repeats or contradicts the others. Remove it."
        )
    found = Contrast.of(estimate, weights, constants).f_test()
    if math.isnan(found.statistic):
        raise FitlineError(
            f"{quote(text)} cannot be tested, because its variance is undefined. That comes of a perfect fit, a row of "
            "leverage 1, a term that lies within one cluster, or more equations than clusters."
        )
    return Test(hypothesis=text, statistic=found.statistic, df=found.df, df_resid=covariance.df, p=found.p)


def _are_dependent(weights: np.ndarray) -> bool:
    """Whether the rows are, once every row and column is brought to one size."""
    used = weights[:, weights.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    used = used / np.abs(used).max(axis=1, keepdims=True)
    return bool(np.linalg.matrix_rank(used) < len(weights))


class _Hypothesis:
    """Text as *linear forms*: rows with a weight for each coefficient, and then a constant.

    An expression has one row, unless it names a term with several coefficients.
    """

    def __init__(self, text: str, estimate: Estimate) -> None:
        self._terms = TermText(text, estimate.design, example='A hypothesis is text such as "rooms = 0"')
        self._text, self._names, self._aliased = text, estimate.design.names, estimate.solution.aliased

    def restrictions(self) -> np.ndarray:
        """A form for each equation, with everything on the left."""
        parts: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            for sides in parse_equations(self._terms.parsable):
                forms = [self._form(side) for side in sides]
                if len(forms) > 2 and not forms[-1][:, :-1].any():  # in a = b = 0, each is compared with the number
                    parts += [self._combined(form, "-", forms[-1]) for form in forms[:-1]]
                elif len(forms) > 1:
                    parts += [self._combined(left, "-", right) for left, right in pairwise(forms)]
                else:
                    parts += forms
        rows = np.vstack(parts)
        if not np.abs(rows).max() < limits.LARGEST_VALUE:
            raise FormulaError(f"The numbers in {quote(self._text)} are too large.")
        return rows

    def _form(self, node: Node) -> np.ndarray:
        if node.kind == "negation":
            return -self._form(node.parts[0])
        if node.operators and node.operators[0] in "+-*/":
            form = self._form(node.parts[0])
            for symbol, part in zip(node.operators, node.parts[1:]):
                form = self._combined(form, symbol, self._form(part))
            return form
        if node.kind == "number":
            return np.eye(1, len(self._names) + 1, len(self._names)) * node.value
        positions = self._terms.positions(node)
        estimated = [position for position in positions if not self._aliased[position]] or positions
        form = np.zeros((len(estimated), len(self._names) + 1))
        form[np.arange(len(estimated)), estimated] = 1
        return form

    def _combined(self, left: np.ndarray, symbol: str, right: np.ndarray) -> np.ndarray:
        left_is_number, right_is_number = not left[:, :-1].any(), not right[:, :-1].any()
        if max(len(left), len(right)) > 1 and not (left_is_number or right_is_number):
            raise FormulaError(
                f"In {quote(self._text)}, a term with several coefficients is combined with another. Name one of its "
                "coefficients, or test the terms with a comma between them."
            )
        if symbol == "+":
            return left + right
        if symbol == "-":
            return left - right
        if symbol == "*" and left_is_number:
            return left[0, -1] * right
        if symbol == "*" and right_is_number:
            return left * right[0, -1]
        if symbol == "/" and right_is_number and right[0, -1]:
            return left / right[0, -1]
        raise FormulaError(f"{quote(self._text)} is not linear. Multiply or divide terms only by numbers other than 0.")

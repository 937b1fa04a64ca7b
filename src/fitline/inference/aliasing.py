"""The identities that make some terms redundant, in words."""

from collections.abc import Sequence

import numpy as np

from ..display import number
from ..estimate import Estimate
from ..extended import rounded
from ..solvers.solution import uncentred

_MOST_TERMS = 8


def dependency(estimate: Estimate, which: int) -> str:
    """The identity that makes the `which`th aliased term redundant, such as "total = a + b"."""
    solution, moments, layout, names = (
        estimate.solution,
        estimate.moments,
        estimate.design.layout,
        estimate.design.names,
    )
    assert solution.dependencies is not None
    position = np.flatnonzero(solution.aliased)[which]
    weights = -rounded(uncentred(layout, solution.shift, solution.dependencies[:, which]))
    weights[position] = 0
    # A term is left out of the identity if its part is no more than rounding.
    spreads = np.sqrt(moments.all_gross_squares() / moments.weight)[layout.columns]
    rounding = max(1e-8 * spreads[position], 1e-13 * abs(moments.means()[layout.columns[position]]))
    parts = [(weights[i], names[i]) for i in np.flatnonzero(np.abs(weights) * spreads > rounding)]
    text = f"{names[position]} = {linear_text(parts[:_MOST_TERMS], layout.intercept)}"
    return f"{text} + {len(parts) - _MOST_TERMS:,} more terms" if len(parts) > _MOST_TERMS else text


def linear_text(parts: Sequence[tuple[float, str]], intercept: bool, space: str = " ") -> str:
    """A sum such as "3 - 2 x + z". `space` stands within a term, so that a caller can keep each on one line."""
    text = ""
    for weight, name in parts:
        size = number(abs(weight))
        if intercept and name == "Intercept":
            term = size
        else:
            term = name if size == "1" else f"{size}{space}{name}"
        if text:
            text += f" {'-' if weight < 0 else '+'}{space}{term}"
        else:
            text = f"-{term}" if weight < 0 else term
    return text or "0"

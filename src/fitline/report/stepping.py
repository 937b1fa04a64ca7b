"""The same fit, found again by gradient descent, for an explanation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..display import counted, number, printable
from ..errors import ConvergenceError
from ..estimate import Estimate
from ..estimators.descent import GradientDescent
from ..solvers.iteration import Trace
from ..table import Table, unused_name
from . import words
from .derivation import Maths, Section

_HEADING = "By gradient descent"
_SHOWN_TERMS = 4
_SHOWN_STEPS = [0, 1, 2, 3, 4, 5, 10, 100, 1000, 10_000, 100_000]


def descent_section(direct: Estimate, solver: GradientDescent, symbols: list[str] | None) -> Section:
    """`symbols` stand for the coefficients of a line. Otherwise they go by their names, and together by b."""
    rule = "\n".join(f"{symbol} ← {symbol} − α ∂J/∂{symbol}" for symbol in symbols or ["b"])
    parts: list[str | Table] = [
        "Gradient descent finds the bottom without solving anything. It steps downhill, again and again:",
        Maths(rule),
    ]
    try:
        descent = solver.descend(direct.fit, direct.design, direct.tally.n)
    except ConvergenceError as error:
        if solver.learning_rate:  # the user's own choice is refused as `fit` would refuse it
            raise
        return Section(_HEADING, [*parts, str(error)])
    if descent.converged:
        outcome = f"After {counted(descent.trace.steps, 'step')} it has arrived at the same line:"
    else:
        outcome = f"{descent.note} The least cost is {number(direct.solution.rss / (2 * direct.tally.n), 7)}. So far:"
    reached = replace(direct, fit=direct.fit._replace(solution=descent.solution))
    parts += [
        _settings(solver, descent.learning_rate),
        _some_steps(descent.trace, symbols or direct.design.names),
        outcome,
        Maths(words.equation(reached)),
    ]
    return Section(_HEADING, parts)


def _settings(solver: GradientDescent, rate: float) -> str:
    sentences = [f"Here the learning rate α is {number(rate, 4)}."]
    if solver.standardizes:
        sentences.append(
            "The steps are taken on standardised columns, where the bowl is rounder, and shown in the data's own units."
        )
    if not solver.learning_rate:
        sentences.append(
            "The rate is one over the bowl's steepest curvature, and each step keeps some of the one before it "
            "(momentum). To follow plain steps by hand, give a learning rate."
        )
    return " ".join(sentences)


def _some_steps(trace: Trace, names: Sequence[str]) -> Table:
    """The first few, each power of ten, and the last."""
    last = len(trace.rows) - 1
    shown = np.minimum([*trace.rows[:, 0].searchsorted(_SHOWN_STEPS), last], last)
    steps, costs, _, *estimates = trace.rows[np.unique(shown)].T
    columns = {"step": steps.astype(int)}
    for name, values in [*zip(names[:_SHOWN_TERMS], estimates), ("cost J", costs)]:
        columns[unused_name(printable(name), columns)] = values
    return Table(columns)

"""The worked derivation of a fit: its sections, as text or as a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..display import LINE, width, wrapped
from ..errors import DataError
from ..estimate import Estimate
from ..estimators.descent import GradientDescent
from ..rows.observations import Observations
from ..table import Table
from ..threads import with_serial_blas
from . import words
from .derivation import Derivation, Maths, Section
from .meanings import meanings
from .pages import render, write_text
from .playground import line_symbols, playground
from .stepping import descent_section


@dataclass(frozen=True)
class Explanation:
    """A fit derived step by step, as `explain` gives it. It prints as text, and shows as HTML in a notebook."""

    title: str
    warnings: list[str]  # said before all else
    sections: list[Section]
    _playground: Callable[[], dict[str, Any]]  # gives the moving picture's data
    _inputs: Sequence[str]

    def __repr__(self) -> str:
        blocks = ["\n".join(wrapped(text)) for text in (*self.warnings, self.title)]
        for index, (heading, parts) in enumerate(self.sections, 1):
            blocks += [f"{index}. {heading}\n{'-' * (len(heading) + 3)}", *map(_as_text, parts)]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("working.html", explanation=self, maths=Maths)

    @with_serial_blas
    def to_html(self) -> str:
        """One page that works offline, with a moving picture of the descent. It holds up to 300 rows of the data."""
        return render("explain.html", explanation=self, maths=Maths, playground=self._playground())

    def save(self, path: Any) -> None:
        """Write the page of `to_html` to `path`."""
        write_text(self.to_html(), path, self._inputs)


def explained(direct: Estimate, observations: Observations, solver: GradientDescent | None) -> Explanation:
    """`direct` is the least-squares fit to the observations."""
    if not direct.rank:
        raise DataError("Every term is 0 on every row, so there is nothing to derive.")
    layout, derivation = direct.design.layout, Derivation(direct, observations)
    is_a_line = len(layout.columns) - layout.intercept == 1 and not direct.solution.aliased.any()
    if solver is None:
        # A round bowl takes one step at the automatic rate, which would show nothing. Half that rate shows the way.
        is_round = is_a_line and not direct.selection.weights
        solver = GradientDescent(0.5, standardize=True) if is_round else GradientDescent()
    warnings = direct.tally.loss_warning()
    sections = [
        *(derivation.of_line() if is_a_line else derivation.of_normal_equations()),
        derivation.of_residuals(),
        Section("What it means", [*meanings(direct), *words.notes(direct)[len(warnings) :]]),
        descent_section(direct, solver, line_symbols(layout.intercept) if is_a_line else None),
    ]
    picture = partial(playground, direct, observations, solver)
    return Explanation(f"How {direct.design.text} is fitted", warnings, sections, picture, direct.inputs)


def _as_text(part: str | Table) -> str:
    if isinstance(part, Table):
        return _table_text(part)
    if isinstance(part, Maths):
        return "\n".join(line for text in part.split("\n") for line in wrapped(text, "    ", "        "))
    return "\n".join(wrapped(part))


def _table_text(table: Table) -> str:
    """One too wide for the terminal is cut in two, with its first column in both halves."""
    lines, (first, *others) = table.to_text(None).split("\n"), table.columns
    if max(map(width, lines)) <= LINE - 2 or len(others) <= 1:
        return "\n".join(f"  {line}" for line in lines)
    middle = (len(others) + 1) // 2
    halves = (Table({name: table[name] for name in (first, *half)}) for half in (others[:middle], others[middle:]))
    return "\n\n".join(map(_table_text, halves))

"""The worked derivation of a fit: its sections, as text or as a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import localcontext
from functools import partial
from typing import Any

import numpy as np

from ...display import wrapped
from ...errors import DataError, FormulaError
from ...estimate import Estimate
from ...formula.panel import PanelDesign
from ...rows.observations import Observations
from ...solvers.iteration import DescentSettings
from ...threads import with_serial_blas
from .. import words
from ..meanings import meanings
from ..pages import render, write_text
from .derivation import Derivation
from .figures import ARITHMETIC
from .notation import Notation
from .parts import Prose, Section
from .playground import playground
from .repeating import Call
from .runs import chosen_run
from .stepping import Stepping
from .sums import Sums


@dataclass(frozen=True)
class Explanation:
    """A fit derived step by step, as `explain` gives it. It prints as text, and shows as HTML in a notebook."""

    title: str
    warnings: list[str]  # said before all else
    sections: list[Section]
    _playground: Callable[[], dict[str, Any]]  # gives the moving picture's data
    _inputs: Sequence[str]

    preface = (
        "You can check each line on a calculator, to about 1 in its last digit. A number has as many digits as the "
        "lines that use it need."
    )

    def __repr__(self) -> str:
        blocks = ["\n".join(wrapped(text)) for text in (*self.warnings, self.title, self.preface)]
        for index, (heading, parts) in enumerate(self.sections, 1):
            numbered = f"{index}. {heading}"
            blocks += [f"{numbered}\n{'-' * len(numbered)}", *(part.as_text() for part in parts)]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("working.html", explanation=self, in_notebook=True)

    @with_serial_blas
    def to_html(self) -> str:
        """One page that works offline, with a moving picture of the descent. It holds up to 300 rows of the data."""
        return render("explain.html", explanation=self, in_notebook=False, playground=self._playground())

    def save(self, path: Any) -> None:
        """Write the page of `to_html` to `path`."""
        write_text(self.to_html(), path, self._inputs)


def explained(direct: Estimate, observations: Observations, settings: DescentSettings, call: Call) -> Explanation:
    """`direct` is the least-squares fit to the observations."""
    if isinstance(direct.design, PanelDesign):
        raise FormulaError(
            "explain works through least squares on the terms as written, and not absorbed effects or instruments. "
            "Remove the parts after |, and write a small factor as C(...)."
        )
    if not direct.rank:
        raise DataError("Every term is 0 on every row, so there is nothing to derive.")
    warnings = direct.warnings
    sentences = [*meanings(direct), *words.notes(direct)[len(warnings) :]]
    notation = Notation(direct, observations.source.readings)
    with localcontext(ARITHMETIC), np.errstate(all="ignore"):  # a run may be asked to diverge
        run = chosen_run(direct, notation, settings)
        sums = Sums(direct, observations, notation)
        stepping = Stepping(direct, sums, run, call)
        drafts = [
            *Derivation(direct, sums).sections(),
            Section("What it means", [Prose(sentence) for sentence in sentences]),
            *stepping.sections(),
        ]
        sums.calculator.settle()
        sections = [Section(heading, [part.settled() for part in parts]) for heading, parts in drafts]
    effects = {label: stepping.rates.effect(label) for label in run.rates}
    picture = partial(playground, direct, observations, run, call, effects)
    return Explanation(f"How {direct.design.text} is fitted", warnings, sections, picture, direct.inputs)

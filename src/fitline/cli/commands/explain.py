"""`fitline explain`."""

from typing import Annotated

import fitline

from ..options import (
    Files,
    Formula,
    Reading,
    Selection,
    Stepping,
    flag,
    grouped,
    require_outputs,
)


@grouped
def explain(
    formula: Formula,
    files: Files,
    *,
    html: Annotated[str | None, flag("PATH", "Also write a page with a moving picture of the descent.")] = None,
    stepping: Stepping,
    selection: Selection,
    reading: Reading,
) -> None:
    """Derive a fit step by step, with your own numbers.

    \b
      fitline explain "y ~ x" points.csv --learning-rate 0.1 --html page.html
    """
    data = reading.file(files)
    require_outputs([html], data.paths())
    solver = stepping.solver(None if stepping.standardize is None else "gd")
    explanation = fitline.explain(formula, data, solver=solver, **selection.keywords())
    if html:
        explanation.save(html)
    print(explanation)

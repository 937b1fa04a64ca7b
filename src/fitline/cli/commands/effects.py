"""`fitline effects`."""

import csv
import re
from typing import Annotated

import typer

import fitline

from ...errors import OptionError
from ..options import (
    Errors,
    Files,
    FillMissing,
    Formula,
    Json,
    Losses,
    Reading,
    Selection,
    flag,
    grouped,
    require_outputs,
)
from ..printing import print_json


@grouped
def effects(
    formula: Formula,
    files: Files,
    *,
    of: Annotated[str, flag("COLUMN", "The predictor to describe.")],
    by: Annotated[list[str] | None, flag("COLUMN", "Describe it within each group. May be repeated.")] = None,
    at: Annotated[list[str] | None, flag("[COLUMN=]A,B,...", "Set a column to these values. May be repeated.")] = None,
    balanced: Annotated[bool, typer.Option("--balanced", help="Weigh the other categories' levels equally.")] = False,
    adjust: Annotated[
        str, typer.Option(metavar="tukey|holm|none", help="For there being several contrasts.")
    ] = "tukey",
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' coverage.")] = 0.95,
    plot: Annotated[str | None, flag("PATH", "Draw the mean prediction as .png, .svg, .pdf or .html.")] = None,
    as_json: Json = False,
    selection: Selection,
    fill_missing: FillMissing = False,
    errors: Errors,
    losses: Losses,
    reading: Reading,
) -> None:
    """Say what one predictor does, through every term that uses it.

    A category gets its means and their contrasts. A number gets its slopes, and with values of its own in --at, the
    means and contrasts at those too.

    \b
      fitline effects "price ~ area * type" houses.csv --of area --by type
      fitline effects "price ~ area + type" houses.csv --of type --plot type.png
    """
    from ...marginal.tables import Question, effect_tables

    data, values, groups = reading.file(files), _settings(at or [], of), by or []
    require_outputs([plot], data.paths())
    if plot and (len(groups) > 1 or balanced):
        raise OptionError(
            "--plot draws the means over the rows, by one column at most. Leave out --balanced or a --by."
        )
    model = fitline.fit(
        formula, data, se=errors.value(), loss=losses.value(), fill_missing=fill_missing, **selection.keywords()
    )
    question = Question.of(model._estimate, of, groups, values)
    tables = effect_tables(model._estimate, data, question, balanced=balanced, adjust=adjust, level=level)
    if plot:
        fitline.save_chart(model.plot(data, x=of, by=next(iter(groups), None)), plot)
    if as_json:
        notes = dict.fromkeys(note for table in tables.values() for note in table.notes)
        print_json({name: table.to_dicts() for name, table in tables.items()} | {"notes": list(notes)})
    else:
        print("\n\n\n".join(table.to_text(None) for table in tables.values()))


def _settings(texts: list[str], of: str) -> dict[str, list[str]]:
    """A level that has a comma in it is given in double quotes, as in a CSV file."""
    settings: dict[str, list[str]] = {}
    for text in texts:
        parts = re.split(r"(?<![<>!=])=(?!=)", text, maxsplit=1)  # not at the = of a level such as >=65
        name, values = parts if len(parts) == 2 else (of, text)
        settings.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True), []))
    return settings

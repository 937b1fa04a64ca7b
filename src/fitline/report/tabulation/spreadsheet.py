"""The table as CSV, with its numbers unrounded.

Errors and stars have rows of their own: a spreadsheet would read "(0.5)" as -0.5, and "0.5*" as text.
"""

from __future__ import annotations

import csv
import io

from ...output import spreadsheet_text
from ...table import unused_name
from .contents import Cell, Contents


def as_csv(contents: Contents) -> str:
    titles = contents.titles
    rows: list[list[str | float]] = [
        [unused_name("term", titles), unused_name("statistic", titles), *titles],
        ["", "Response", *contents.responses],
    ]
    has_stars = any(cell.stars for term in contents.terms for cell in term.estimates)
    for term in contents.terms:
        rows.append([term.label, "estimate", *map(_plain, term.estimates)])
        rows.append([term.label, "std_error", *(cell.value if cell.value is not None else "" for cell in term.errors)])
        if has_stars:
            rows.append([term.label, "stars", *("*" * cell.stars for cell in term.estimates)])
    rows += [["", row.label, *map(_plain, row.cells)] for row in contents.facts]
    notes = [contents.star_key, *contents.notes] if has_stars else contents.notes
    rows += [["", "Note", note, *[""] * (len(titles) - 1)] for note in notes]

    text = io.StringIO()
    guarded = ([spreadsheet_text(each) if isinstance(each, str) else each for each in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue().removesuffix("\n")


def _plain(cell: Cell) -> str | float:
    return cell.text if cell.value is None else cell.value

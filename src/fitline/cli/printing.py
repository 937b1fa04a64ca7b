"""Results on standard output."""

import json
import re
import sys
from datetime import date, timedelta
from typing import Any

import fitline

from ..display import wrapped

_MOST_ROWS = 200


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False, default=_as_text))


def _as_text(value: date | timedelta) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def print_result(result: Any, as_json: bool) -> None:
    """Anything that prints itself, and has `to_dict`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def print_notes(notes: list[str]) -> None:
    for note in notes:
        print(*wrapped(note), sep="\n", file=sys.stderr)


def print_table(table: "fitline.Table", as_json: bool, output: str | None) -> None:
    """A terminal gets aligned text, and a pipe gets CSV. Any notes go first, to standard error."""
    print_notes(table.notes)
    if as_json:
        print_json(table.to_dicts())
    elif output or not sys.stdout.isatty():
        table.write(output or sys.stdout.buffer)
    else:
        columns = {name: table[name] for name in table}
        if "status" in columns and set(columns["status"]) == {"ok"}:
            del columns["status"]
        print(fitline.Table(columns).to_text(_MOST_ROWS))
        if len(table) > _MOST_ROWS:
            print("For every row, write a file with -o.")


def print_comparison(table: "fitline.Table") -> None:
    """Formulas and notes are too long for a column, so they are numbered and listed beside the table."""
    rows = table.to_dicts()
    for note in table.notes:
        print(*wrapped(note), "", sep="\n")
    for index, row in enumerate(rows, 1):
        print(*wrapped(row["formula"], f"{index}: ", "   "), sep="\n")
    scales = set(table["scale"])
    units = f" in {scales.pop()}," if len(scales) == 1 else ""
    heading = f"Fitted to the same {rows[0]['n']:,} rows. RMSE is{units} on held-out rows, with its sd over folds."
    if "loss" in table:
        heading += " The rank is by the mean held-out loss."
    print("", *wrapped(heading), "", sep="\n")
    headings = {
        "rank": "rank",
        "loss": "loss",
        "rmse": "RMSE",
        "rmse_spread": "sd",
        "adj_r_squared": "adj R²",
        "aic": "AIC",
        "bic": "BIC",
        "against": "F vs",
        "f": "F",
        "p": "p",
    }
    columns = {
        heading: table[name] for name, heading in headings.items() if any(row.get(name) is not None for row in rows)
    }
    print(fitline.Table({"model": range(1, len(rows) + 1)} | columns).to_text(None))
    notes: dict[str, list[str]] = {}
    for index, row in enumerate(rows, 1):
        own = row["note"].replace(" ".join(table.notes), "").strip()
        for sentence in filter(None, re.split(r"(?<=\.) +", own)):
            notes.setdefault(sentence, []).append(str(index))
    if notes:
        print()
    for sentence, models in notes.items():
        print(*wrapped(sentence, f"{', '.join(models)}: ", "   "), sep="\n")

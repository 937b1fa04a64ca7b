"""`fitline compare`."""

from typing import Annotated

import typer

import fitline

from ..options import (
    Files,
    FillMissing,
    Json,
    Losses,
    Penalties,
    Reading,
    Selection,
    at_most_one,
    flag,
    grouped,
)
from ..printing import print_comparison, print_json


@grouped
def compare(
    files: Files,
    *,
    formulas: Annotated[list[str], flag("FORMULA", "A model to compare. Repeat it for each.", "-f", "--formula")],
    folds: Annotated[
        str | None, flag("N|loo|COL", "How to hold rows out: 10 at random, or with --time forward.")
    ] = None,
    forward: Annotated[int | None, flag("N", "Predict each of N folds from earlier rows only.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For dealing rows into folds.")] = 0,
    as_json: Json = False,
    selection: Selection,
    fill_missing: FillMissing = False,
    penalties: Penalties,
    losses: Losses,
    reading: Reading,
) -> None:
    """Compare formulas by their errors on held-out rows.

    \b
      fitline compare houses.csv -f "price ~ area" -f "price ~ area + built"
    """
    at_most_one({"--folds": folds, "--forward": forward})
    scheme: int | str | fitline.Forward | None = folds
    if forward is not None:
        scheme = fitline.Forward(forward)
    elif folds and folds.removeprefix("-").isdecimal():
        scheme = int(folds)
    table = fitline.compare(
        formulas,
        reading.file(files),
        scheme,
        seed,
        penalty=penalties.value(),
        loss=losses.value(),
        fill_missing=fill_missing,
        **selection.keywords(),
    )
    if as_json:
        print_json(table.to_dicts())
    else:
        print_comparison(table)

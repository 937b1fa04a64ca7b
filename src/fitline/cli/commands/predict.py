"""`fitline predict`."""

import csv
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import fitline

from ...errors import OptionError
from ..options import (
    ModelPath,
    Output,
    Reading,
    flag,
    grouped,
    require_outputs,
)


@grouped
def predict(
    model_path: ModelPath,
    inputs: Annotated[
        list[str], typer.Argument(help="Files of new rows, or one row as name=value pairs.", metavar="FILE")
    ],
    *,
    interval: Annotated[str | None, flag("KIND", "Add low and high: prediction or confidence.")] = None,
    level: Annotated[float, typer.Option(metavar="P", help="The interval's coverage.")] = 0.95,
    unseen: Annotated[
        str, flag("HOW", "For a new level: error, missing to leave the row empty, or average.")
    ] = "error",
    back_transform: Annotated[bool, typer.Option("--back-transform", help="Undo a logged response.")] = False,
    output: Output = None,
    reading: Reading,
) -> None:
    """Predict from a saved model.

    The output is CSV: the input's columns, then the prediction.

    \b
      fitline predict model.json listings.csv --interval prediction -o out.csv
      fitline predict model.json area=1500 rooms=6
    """
    model = fitline.load(model_path)
    with _new_rows(inputs, reading) as data:
        require_outputs([output], [model_path, *data.paths()])
        destination = output or sys.stdout.buffer
        notes = model.write_predictions(
            data, destination, interval=interval, level=level, unseen=unseen, back_transform=back_transform
        )
    if model.scale_note and not back_transform:
        notes.append(model.scale_note)
    for note in notes:
        print(note, file=sys.stderr)


@contextmanager
def _new_rows(inputs: list[str], reading: Reading) -> Iterator[Any]:
    """Pairs become a file of one row, so that they are read by the same rules as any other."""
    pairs = [text.split("=", 1) for text in inputs if "=" in text and not os.path.exists(text) and "*" not in text]
    if not pairs:
        yield reading.file(inputs)
        return
    if len(pairs) < len(inputs):
        raise OptionError("Give either files or name=value pairs, not both.")
    with tempfile.TemporaryDirectory(prefix="fitline-") as folder:
        path = os.path.join(folder, "values")
        with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file).writerows(zip(*pairs))
        reading.encoding, reading.separator = "utf-8", ","
        try:
            yield reading.file([path])
        except fitline.DataError as error:
            message = str(error).replace(f"{path}, line 2 (data row 1)", path).replace(path, "the values given")
            raise fitline.DataError(message) from None

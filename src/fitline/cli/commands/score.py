"""`fitline score`."""

from typing import Annotated

import typer

import fitline

from ..options import Files, Json, ModelPath, Reading, flag, grouped
from ..printing import print_result


@grouped
def score(
    model_path: ModelPath,
    files: Files,
    *,
    unseen: Annotated[
        str, flag("missing|average", "Leave a row with a new level unscored, or take it as the average level.")
    ] = "error",
    back_transform: Annotated[
        bool, typer.Option("--back-transform", help="Score a logged response on its own scale.")
    ] = False,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Say how well a saved model predicts other rows.

    \b
      fitline score model.json held_out.csv
    """
    model = fitline.load(model_path)
    print_result(model.score(reading.file(files), unseen=unseen, back_transform=back_transform), as_json)

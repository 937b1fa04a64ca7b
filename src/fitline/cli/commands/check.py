"""`fitline check`."""

import fitline

from ..options import (
    Errors,
    Files,
    FillMissing,
    Formula,
    Json,
    Reading,
    Selection,
    grouped,
)
from ..printing import print_result


@grouped
def check(
    formula: Formula,
    files: Files,
    *,
    as_json: Json = False,
    selection: Selection,
    fill_missing: FillMissing = False,
    errors: Errors,
    reading: Reading,
) -> None:
    """Say whether a fit can be trusted, and what to try.

    \b
      fitline check "price ~ area + rooms" houses.csv
    """
    data = reading.file(files)
    findings = fitline.fit(formula, data, se=errors.value(), fill_missing=fill_missing, **selection.keywords()).check(
        data
    )
    print_result(findings, as_json)

"""What became of the rows."""

from __future__ import annotations

import operator
from collections import Counter
from typing import NamedTuple

from ..display import listing
from ..errors import DataError
from ..sources import Source


class Tally(NamedTuple):
    rows: int  # used
    n: int  # observations: the rows used, or the sum of their frequencies
    log_weights: float = 0.0  # Σ log w, which the likelihood needs
    incomplete: int = 0  # rows dropped for a missing value
    weightless: int = 0  # complete rows of weight 0
    missing: Counter[str] = Counter()  # noqa: RUF012  (by column; never changed in place)

    def merge(self, other: Tally) -> Tally:
        return Tally(*map(operator.add, self, other))


def require_rows(tally: Tally, source: Source) -> None:
    if tally.rows:
        return
    causes = [f"{count:,} lack {name}" for name, count in tally.missing.most_common()]
    if tally.weightless:
        causes.append(f"{tally.weightless:,} have weight 0")
    message = f"There are no rows to fit in {source.label}"
    if causes:
        message += f": {listing(causes)}. Fill in those columns, or leave them out"
    elif source.paths:
        message += ". Add some below the header"
    raise DataError(message + ".")

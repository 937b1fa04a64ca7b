"""Noticing a last row that is the total of the others."""

import math
import re
from collections.abc import Callable

import numpy as np

from ..display import quote
from ..errors import DataError
from .columns import Batch

_WATCHED = 3
_LABEL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)(:| \(.*\))?", re.IGNORECASE)


class Totals:
    """Sums the first few numeric columns of one file, starting with the response."""

    def __init__(self, passes: Callable[[Batch], np.ndarray] | None) -> None:
        """A last row that `passes` says is filtered out does no harm."""
        self._passes = passes
        self._sums: dict[str, float] = {}
        self._last: Batch | None = None

    def add(self, batch: Batch) -> None:
        numeric = [item for item in batch.values.items() if isinstance(item[1], np.ndarray)][:_WATCHED]
        with np.errstate(all="ignore"):
            for name, column in numeric:
                total = float(column.sum())
                self._sums[name] = self._sums.get(name, 0.0) + (
                    float(np.nansum(column)) if math.isnan(total) else total
                )
        if numeric and len(present := np.flatnonzero(~np.isnan(numeric[0][1]))):
            self._last = batch.slice(present[-1], present[-1] + 1)

    def note(self, first_row: int, last_cells: list[str]) -> str | None:
        """Refuse a row that is surely a total, and say so of one that may be."""
        if self._last is None or (others := self._last.start - first_row) < 2:
            return None
        if self._passes and not self._passes(self._last)[0]:
            return None
        last = {name: float(self._last.values[name][0]) for name in self._sums}
        matches = [name for name, value in last.items() if abs(self._sums[name] - 2 * value) < 1e-3 * abs(value)]
        label = next((cell.strip() for cell in last_cells if _LABEL.fullmatch(cell.strip())), None)
        if any(map(math.isnan, last.values())) or not (label or (others > 2 and next(iter(last)) in matches)):
            return None
        place = self._last.places([0])[0]
        found = f"The last row, {place}, has the total of the rows above it in {', '.join(matches)}"
        if matches and (label or (len(matches) > 1 and others >= 8)):
            raise DataError(f"{found}. A total is not an observation: delete that row.")
        found = found if matches else f"A row at or just before {place} says {quote(label)}"
        return f"{found}. If it is a total and not an observation, delete it and fit again."

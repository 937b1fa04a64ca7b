"""The parts of a date, in UTC."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...advice import file_option
from ...display import quote
from ...errors import DataError
from ...extended import Numbers
from ...sources import Categories, Times
from ..syntax import Node
from .base import Transform

if TYPE_CHECKING:
    from ..expressions import Evaluator

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKDAY_OF_DAY_0 = _WEEKDAYS.index("Thursday")


class _OfDate(Transform):
    usage = "one column of dates"
    counts_as_data = hides_days = is_step = True

    def accepts(self, call: Node) -> bool:
        return len(call.parts) == 1 and call.parts[0].kind == "name"

    def _since_1970(self, call: Node, evaluator: Evaluator, unit: str) -> np.ndarray:
        """The whole years, months or days, with NaN for a missing date."""
        (argument,) = call.parts
        column = evaluator.batch.values[argument.value]
        if not isinstance(column, Times) or column.moments.dtype.kind != "M":
            raise DataError(
                f"{call.text} needs dates, and column {quote(argument.value)} does not hold them. Convert it, or for "
                f"a file pass {file_option('date_format')}."
            )
        days = evaluator.finite(argument, column.days())
        return np.where(np.isfinite(days), column.moments.astype(f"datetime64[{unit}]").view(np.int64), np.nan)


class Year(_OfDate):
    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [1970 + self._since_1970(call, evaluator, "Y")]


class Month(_OfDate):
    """From 1 to 12: a category as a predictor, and a number in arithmetic and comparisons."""

    categorical = has_numbers = True

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return [1 + self._since_1970(call, evaluator, "M") % 12]

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        return Categories.of(self.columns(call, evaluator)[0])


class Weekday(_OfDate):
    """By name, since no two languages number the days alike."""

    categorical = True

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        days = (self._since_1970(call, evaluator, "D") + _WEEKDAY_OF_DAY_0) % 7
        return Categories(np.nan_to_num(days, nan=-1).astype(int), np.array(_WEEKDAYS, object))

    def order(self, call: Node) -> Sequence[str]:
        return _WEEKDAYS

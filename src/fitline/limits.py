"""The stated limits on input, and the checks of an option's range. docs/files.md lists the limits."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from .errors import OptionError

FORMULA_LENGTH = 100_000  # characters
NESTING = 50  # the depth of a formula's expressions, and the factors in a term
TERMS = 10_000
CATEGORIES_IN_TERM = 8
POLYNOMIAL_DEGREE = 30
FEW_COLUMNS = 500  # up to this many, a penalised fit keeps its moments however few its rows
COLUMNS = 10_000
WIDE_COLUMNS = 1_000_000  # for the ways of fitting that need no products of columns
GROUPS = 10_000_000
LEVELS = 100_000_000  # of an absorbed factor
MEAN_VALUES = 20_000_000  # the rows of a table of means or slopes, times the coefficients
CONTRASTS = 50_000
FOLDS = 1_000
LAGS = 10_000
LINE_BYTES = 2_000_000
SHEET_CELLS = 50_000_000
MODEL_BYTES = 512 * 2**20
# A column's sum of squares, its reciprocal and their low halves in extended precision must all fit in float64.
LARGEST_VALUE = 1e120
SMALLEST_VALUE = 1e-120


def require_whole(name: str, value: Any, low: int, high: float = math.inf) -> None:
    """Refuse anything but an integer from `low` to `high`, both included. `name` is the option's, for the message."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise OptionError(f"{name} must be a whole number {span}, not {value!r}.")


def require_between(name: str, value: Any, low: float, high: float = math.inf, *, closed: bool = False) -> None:
    """Refuse anything but a finite number between `low` and `high`, which are themselves allowed only if `closed`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        inside = low <= number <= high if closed else low < number < high
        if inside and math.isfinite(number):
            return
    if high < math.inf:
        span = f"between {low} and {high}"
    elif closed:
        span = f"of at least {low}"
    else:
        span = f"above {low}"
    raise OptionError(f"{name} must be a number {span}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse anything but one of the choices, which are strings or integers."""
    if not isinstance(value, (str, Integral)) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")

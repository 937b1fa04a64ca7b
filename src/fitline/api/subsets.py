"""A fit for each group, or for each window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..advice import option, spelt
from ..errors import OptionError
from ..estimators.protocol import Estimator
from ..inference.covariance import Cluster, NeweyWest
from ..limits import require_whole
from ..specification import specify
from ..table import Table
from ..threads import with_serial_blas

if TYPE_CHECKING:
    pass


@with_serial_blas
def fit_groups(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Table:
    """One fit for each group. The table has a row for each group and term, with a `status` of "ok" or the reason.

    Args:
        by: the column, or columns, whose values make the groups. Lags are taken before the rows are grouped, and
            stay within each group unless `unit` is given.
        formula, data, where, unit, time, weights, frequencies, se, solver, penalty: as in `fit`.

    Example:
        >>> fitline.fit_groups("price ~ area", "examples/houses.csv", by="type").columns
        ['type', 'term', 'estimate', 'std_error', 't', 'p', 'n', 'r_squared', 'status']
    """
    from ..subsets.groups import fit_each_group

    if not (columns := _columns(by)):
        raise OptionError("by must name at least one column.")
    (specification,), source = specify(
        [formula],
        data,
        by=columns,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        se=se,
        solver=solver,
        penalty=penalty,
    )
    return fit_each_group(specification, source, columns)


@with_serial_blas
def fit_rolling(
    formula: str,
    data: Any,
    window: int | str | None,
    *,
    by: str | Sequence[str] = (),
    min_rows: int | None = None,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Table:
    """The estimates from each row's window. The table has a column for each term, and `n` for the rows used.

    The estimates are NaN until a window is full, and where it has too few usable rows. In a window that lacks a
    category's baseline, so are those that would be measured against it.

    Args:
        window: how many rows, ending with each one; or "expanding" for all so far.
        by: the column, or columns, of groups that a window stays within.
        min_rows: the fewest usable rows that give estimates. By default half the window, or 1 if it expands.
        where: as in `fit`. A row that it leaves out is in no window, and has no row in the table.
        unit, time: as in `fit`, for lags, with the groups as the units unless `unit` is given. A window is a run of
            rows, so with `time` each group's rows must be in that order.
        se: only "classical", since no errors are given.
        formula, data, weights, frequencies, solver, penalty: as in `fit`.

    Example:
        >>> fitline.fit_rolling("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 2, 4, 8]}, 3)["x"].round(6).tolist()
        [nan, nan, 1.5, 3.0]
    """
    from ..subsets.windows import fit_each_window

    length = None
    if window not in (None, "expanding"):
        require_whole(spelt(python="window", command="--rolling") + ', unless it is "expanding",', window, 1)
        length = int(window or 0)
    if min_rows is None:
        min_rows = math.ceil((length or 1) / 2)
    require_whole(option("min_rows"), min_rows, 1, length or math.inf)
    if se != "classical":
        raise OptionError("A rolling fit gives estimates only, so it has no use for robust errors. Leave them out.")
    columns = _columns(by)
    (specification,), source = specify(
        [formula],
        data,
        by=columns,
        reads_time=True,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        solver=solver,
        penalty=penalty,
    )
    return fit_each_window(specification, source, length, columns, min_rows)


def _columns(by: Any) -> list[str]:
    if by is None:
        return []
    return list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]

"""A fit for each group, or for each window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..estimators.protocol import Estimator
from ..inference.covariance import Cluster, NeweyWest
from ..specification import specify
from ..table import Table
from ..threads import with_serial_blas

if TYPE_CHECKING:
    from datetime import timedelta

    from ..subsets.group_table import GroupTable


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
    fill_missing: bool = False,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
    loss: Estimator | None = None,
) -> GroupTable:
    """One fit for each group. The table has a row for each group and term, with a `status` of "ok" or the reason.

    It also has `predict(data)` and `residuals(data)`, which go by each row's group.

    Args:
        by: the column, or columns, whose values make the groups. Lags are taken before the rows are grouped, and
            stay within each group unless `unit` is given.
        formula, data, where, unit, time, weights, frequencies, fill_missing, se, solver, penalty, loss: as in `fit`.

    Example:
        >>> fitline.fit_groups("price ~ area", "examples/houses.csv", by="type").columns
        ['type', 'term', 'estimate', 'std_error', 't', 'p', 'n', 'r_squared', 'status']
    """
    from ..subsets.grouping import group_columns
    from ..subsets.groups import fit_each_group

    if not (columns := group_columns(by)):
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
        fill_missing=fill_missing,
        se=se,
        solver=solver,
        penalty=penalty,
        loss=loss,
    )
    return fit_each_group(specification, source, columns)


@with_serial_blas
def fit_rolling(
    formula: str,
    data: Any,
    window: int | str | timedelta | None = "expanding",
    *,
    by: str | Sequence[str] = (),
    min_rows: int | None = None,
    halflife: float | str | timedelta | None = None,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    fill_missing: bool = False,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
    loss: Estimator | None = None,
) -> Table:
    """The estimates from each row's window, in the order of the rows.

    The table has the `by` and `time` columns, a column for each term, and `n` for the rows used. The estimates are NaN
    until a window of rows is full, and where a window has too few usable rows. In one that lacks a category's baseline,
    so are those that would be measured against it.

    Args:
        window: how many rows, ending with each one; or "expanding" for all so far. With `time` it may be a timedelta,
            or a span such as "365D", "6h", "60 months" or "10 periods", for the rows after t - span, up to and at t.
        by: the column, or columns, of groups that a window stays within.
        min_rows: the fewest usable rows that give estimates. By default half a window of rows, 1 if it only expands,
            and otherwise a row for each term.
        halflife: the age at which a row's weight has halved: a number of rows, or with `time` a span.
        where: as in `fit`. A row that it leaves out is in no window, and has no row in the table.
        time: the column of dates or whole numbers that windows and lags follow. The rows may then be in any order.
        unit: as in `fit`, for lags. By default the groups are the units.
        se: only "classical", since no errors are given.
        formula, data, weights, frequencies, fill_missing, solver, penalty, loss: as in `fit`.

    Example:
        >>> fitline.fit_rolling("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 2, 4, 8]}, 3)["x"].round(6).tolist()
        [nan, nan, 1.5, 3.0]
        >>> fitline.fit_rolling("sales ~ price", "examples/stores.csv", "5 periods", by="store", time="year").columns
        ['store', 'year', 'Intercept', 'price', 'n']
    """
    from ..subsets.grouping import group_columns
    from ..subsets.window_rows import WindowRule
    from ..subsets.windows import fit_each_window

    rule = WindowRule.of(window, halflife, min_rows, has_time=time is not None)
    if se != "classical":
        raise OptionError("A rolling fit gives estimates only, so it has no use for robust errors. Leave them out.")
    columns = group_columns(by)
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
        fill_missing=fill_missing,
        solver=solver,
        penalty=penalty,
        loss=loss,
    )
    return fit_each_window(specification, source, rule, columns)

"""The public functions. They check their arguments and delegate, and import what they need only when it is used."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .advice import option, spelt
from .errors import OptionError
from .estimators.descent import GradientDescent
from .estimators.protocol import Estimator
from .inference.covariance import Cluster, NeweyWest
from .limits import require_whole
from .model import Model
from .specification import chosen_estimator, specify, specify_arrays
from .table import Table
from .threads import with_serial_blas

if TYPE_CHECKING:
    from .models import Models
    from .report.explanation import Explanation
    from .selection.validation import CrossValidation


@with_serial_blas
def fit(
    formula: str,
    data: Any,
    *,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Model:
    """Fit a linear model. Rows that lack a value are dropped, and the notes count them.

    Args:
        formula: a response, "~" and the predictors, in R's notation, such as "log(price) ~ area + neighborhood".
        data: a path, glob, list of paths or `File`; a pandas, Polars, PyArrow or Dask table; a DuckDB relation;
            a dict of columns; or a list of rows.
        where: use only the rows on which this is true, such as "area < 4000 & type != 'Duplex'".
        unit: the column that tells a panel's series apart. `lag`, `diff` and `NeweyWest` stay within each.
        time: the column that they follow, in any order of rows. Whole numbers step by 1, and dates by the data's
            distinct dates. Left out, each series is in the order of its rows.
        weights: each row's precision, as a column or an expression such as "1/area".
        frequencies: how often each row occurred, given in the same way.
        se: the standard errors: "classical", "hc0" to "hc3", `Cluster(...)` or `NeweyWest(...)`.
        solver: `GradientDescent(...)` or `StochasticGradientDescent(...)`. Left out, the solution is direct.
        penalty: `Ridge(...)`, `Lasso(...)` or `ElasticNet(...)`.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", where="area < 4000")
        >>> round(model.coef["area"], 2), model.n
        (116.23, 2925)
    """
    (specification,), source = specify(
        [formula],
        data,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        se=se,
        solver=solver,
        penalty=penalty,
    )
    return Model(specification.fit_to(source))


@with_serial_blas
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    where: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Model:
    """Fit y to the columns of X, which become the terms x0, x1, ..., or keep a frame's names.

    Rows with a NaN are dropped, and the notes count them.

    Args:
        X: of shape (rows, columns), or a vector for one column. It may be dense, SciPy sparse or a Dask array.
        y: of shape (rows,).
        intercept: whether the model has one.
        where, weights, frequencies: as in `fit`. Each is an array with a value for each row, or an expression in y
            and the terms, such as "x0 > 0".
        se, solver, penalty: as in `fit`. `Cluster` takes arrays of labels.

    Example:
        >>> fitline.fit_arrays([1, 2, 3], [3, 5, 7]).coef
        {'Intercept': 1.0, 'x0': 2.0}
    """
    estimator = chosen_estimator(solver=solver, penalty=penalty)
    specification, source = specify_arrays(
        X, y, estimator, intercept=intercept, where=where, weights=weights, frequencies=frequencies, se=se
    )
    return Model(specification.fit_to(source))


@with_serial_blas
def fit_responses(
    formula: str,
    data: Any,
    *,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Models:
    """Fit several responses to the same predictors, in one pass over the rows.

    It gives a mapping from response to `Model`, with `.coefficients()` for one table of them all. Each model equals
    that response's own `fit`: a row that lacks one response is still used for the others.

    Args:
        formula: with "+" between the responses, as in "y1 + log(y2) ~ x".
        data, where, unit, time, weights, frequencies, se, solver, penalty: as in `fit`.

    Example:
        >>> models = fitline.fit_responses("price + rooms ~ area", "examples/houses.csv")
        >>> round(models["price"].coef["area"], 2)
        111.69
        >>> models.coefficients()["response"].tolist()
        ['price', 'price', 'rooms', 'rooms']
    """
    from .models import Models
    from .responses import fit_jointly, in_order, without_other_responses

    (specification,), source = specify(
        [formula],
        data,
        several_responses=True,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        se=se,
        solver=solver,
        penalty=penalty,
    )
    estimates = [without_other_responses(each, source) for each in in_order(fit_jointly(specification, source))]
    return Models([estimate.design.response for estimate in estimates], list(map(Model, estimates)))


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
    from .subsets.groups import fit_each_group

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
    from .subsets.windows import fit_each_window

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


@with_serial_blas
def cross_validate(
    formula: str,
    data: Any,
    folds: int | str = 10,
    seed: int = 0,
    *,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> CrossValidation:
    """How well a model predicts rows that it was not fitted to: `.rmse`, `.r_squared`, and `.folds` for each fold's.

    Args:
        folds: how many; or "loo" to hold out one row at a time; or a column whose values are the folds.
        seed: for dealing the rows into folds.
        formula, data, where, unit, time, weights, frequencies, se, solver, penalty: as in `fit`.

    Example:
        >>> round(fitline.cross_validate("price ~ area", "examples/houses.csv", folds="loo").rmse)
        56628
    """
    from .selection.validation import Candidates

    candidates = Candidates.of(
        [formula],
        data,
        folds,
        seed,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        se=se,
        solver=solver,
        penalty=penalty,
    )
    return candidates.cross_validate(folds, seed)[0]


@with_serial_blas
def compare(
    formulas: Sequence[str],
    data: Any,
    folds: int | str = 10,
    seed: int = 0,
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
    """Rank formulas by their held-out errors. The table has a row for each, with AIC, BIC and any nested F test.

    Args:
        formulas: they are all fitted to the rows that every one of them can use.
        folds, seed: as in `cross_validate`.
        data, where, unit, time, weights, frequencies, se, solver, penalty: as in `fit`.

    Example:
        >>> fitline.compare(["price ~ area", "price ~ area + built"], "examples/houses.csv")["rank"].tolist()
        [2.0, 1.0]
    """
    from .selection.comparison import comparison_table
    from .selection.validation import Candidates

    if isinstance(formulas, str) or not (texts := list(formulas)):
        raise OptionError('compare takes a list of formulas, such as ["y ~ x", "y ~ x + z"].')
    candidates = Candidates.of(
        texts,
        data,
        folds,
        seed,
        where=where,
        unit=unit,
        time=time,
        weights=weights,
        frequencies=frequencies,
        se=se,
        solver=solver,
        penalty=penalty,
    )
    return comparison_table(candidates, folds, seed)


@with_serial_blas
def explain(
    formula: str,
    data: Any,
    *,
    solver: GradientDescent | None = None,
    where: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
) -> Explanation:
    """The fit, derived step by step in the data's own numbers, and then found again by gradient descent.

    Print the result, or write it as a page with `.save(path)`.

    Args:
        solver: the descent to show, always in plain steps. A rate, and whether to standardise, are chosen if it leaves
            them out. With `steps`, even a rate that diverges is shown.
        formula, data, where, unit, time, weights, frequencies: as in `fit`.

    Example:
        >>> print(fitline.explain("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 2]}))
        How y ~ x is fitted
        ...
    """
    from .report.explanation import explained
    from .report.explanation.repeating import Call

    if solver is not None and not isinstance(solver, GradientDescent):
        raise OptionError(f"explain shows gradient descent, so solver must be GradientDescent(...), not {solver!r}.")
    (specification,), source = specify(
        [formula], data, where=where, unit=unit, time=time, weights=weights, frequencies=frequencies
    )
    observations = specification.observations(source)
    call = Call(
        formula, data, {"where": where, "unit": unit, "time": time, "weights": weights, "frequencies": frequencies}
    )
    return explained(specification.fit(observations), observations, solver or GradientDescent(), call)


@with_serial_blas
def load(path: str | os.PathLike[str]) -> Model:
    """Open the model that `Model.save` wrote to `path`, in this or any earlier release. Nothing in the file is run.

    Example:
        >>> fitline.fit("price ~ area", "examples/houses.csv").save("model.json")
        >>> fitline.load("model.json").formula
        'price ~ area'
    """
    from . import store

    return Model(store.load(path))


def _columns(by: Any) -> list[str]:
    if by is None:
        return []
    return list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]

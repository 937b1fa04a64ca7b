"""Fitting one set of rows, explaining the fit, and opening a saved one."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..estimators.descent import GradientDescent
from ..estimators.protocol import Estimator
from ..inference.covariance import Cluster, NeweyWest
from ..model import Model
from ..specification import chosen_estimator, specify, specify_arrays
from ..threads import with_serial_blas

if TYPE_CHECKING:
    from ..models import Models
    from ..report.explanation import Explanation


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
    fill_missing: bool = False,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
    loss: Estimator | None = None,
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
        fill_missing: whether to keep a row that lacks a predictor. A number takes its mean, with a term that marks the
            gap, and a category a level of its own. It is for prediction, and new rows are filled in the same way.
        se: the standard errors: "classical", "hc0" to "hc3", `Cluster(...)` or `NeweyWest(...)`.
        solver: `GradientDescent(...)` or `StochasticGradientDescent(...)`. Left out, the solution is direct.
        penalty: `Ridge(...)`, `Lasso(...)` or `ElasticNet(...)`.
        loss: `Quantile(...)`, `Huber()` or `MM()`, to minimise in place of squares.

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
        fill_missing=fill_missing,
        se=se,
        solver=solver,
        penalty=penalty,
        loss=loss,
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
    loss: Estimator | None = None,
) -> Model:
    """Fit y to the columns of X, which become the terms x0, x1, ..., or keep a frame's names.

    Rows with a NaN are dropped, and the notes count them.

    Args:
        X: of shape (rows, columns), or a vector for one column. It may be dense, SciPy sparse or a Dask array.
        y: of shape (rows,).
        intercept: whether the model has one.
        where, weights, frequencies: as in `fit`. Each is an array with a value for each row, or an expression in y
            and the terms, such as "x0 > 0".
        se, solver, penalty, loss: as in `fit`. `Cluster` takes arrays of labels.

    Example:
        >>> fitline.fit_arrays([1, 2, 3], [3, 5, 7]).coef
        {'Intercept': 1.0, 'x0': 2.0}
    """
    estimator = chosen_estimator(solver=solver, penalty=penalty, loss=loss)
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
    fill_missing: bool = False,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
    loss: Estimator | None = None,
) -> Models:
    """Fit several responses to the same predictors, in one pass over the rows.

    It gives a mapping from response to `Model`, with `.coefficients()` for one table of them all. Each model equals
    that response's own `fit`: a row that lacks one response is still used for the others.

    Args:
        formula: with "+" between the responses, as in "y1 + log(y2) ~ x".
        data, where, unit, time, weights, frequencies, fill_missing, se, solver, penalty, loss: as in `fit`.

    Example:
        >>> models = fitline.fit_responses("price + rooms ~ area", "examples/houses.csv")
        >>> round(models["price"].coef["area"], 2)
        111.69
        >>> models.coefficients()["response"].tolist()
        ['price', 'price', 'rooms', 'rooms']
    """
    from ..models import Models
    from ..responses import fit_jointly, in_order, without_other_responses

    (specification,), source = specify(
        [formula],
        data,
        several_responses=True,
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
    estimates = [without_other_responses(each, source) for each in in_order(fit_jointly(specification, source))]
    return Models([estimate.design.response for estimate in estimates], list(map(Model, estimates)))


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
    from ..report.explanation import explained
    from ..report.explanation.repeating import Call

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
    from .. import store

    return Model(store.load(path))

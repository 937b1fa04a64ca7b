"""The public functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .errors import OptionError
from .estimators.descent import GradientDescent
from .estimators.protocol import Estimator
from .inference.covariance import Cluster, NeweyWest
from .limits import require_whole
from .model import Model
from .specification import chosen_estimator, specify, specify_arrays
from .table import Table

if TYPE_CHECKING:
    from .report.explanation import Explanation
    from .selection.validation import CrossValidation


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Model:
    """Fit a formula such as "log(price) ~ area + neighborhood".

    Args:
        data: a path, glob, list of paths or `File`; a pandas, Polars, PyArrow or Dask table; a DuckDB relation;
            or a dict of columns.
        weights: a column of precision weights.
        frequencies: a column that counts how often each row occurred.
        se: "classical", "hc0" to "hc3", `Cluster(...)` or `NeweyWest(...)`.
        solver: `GradientDescent(...)` or `StochasticGradientDescent(...)`. Left out, the solution is direct.
        penalty: `Ridge(...)`, `Lasso(...)` or `ElasticNet(...)`.
    """
    (specification,), source = specify(
        [formula], data, weights=weights, frequencies=frequencies, se=se, solver=solver, penalty=penalty
    )
    return Model(specification.fit(specification.observations(source)))


def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    se: str | Cluster | NeweyWest = "classical",
    solver: Estimator | None = None,
    penalty: Estimator | None = None,
) -> Model:
    """Fit y to the columns of X, which become the terms x0, x1, ... X may be dense, SciPy sparse or a Dask array.

    The options are `fit`'s, with arrays in place of column names. Rows with a NaN are dropped, and the notes say so.
    """
    specification, source = specify_arrays(
        X,
        y,
        chosen_estimator(solver=solver, penalty=penalty),
        intercept=intercept,
        weights=weights,
        frequencies=frequencies,
        se=se,
    )
    return Model(specification.fit(specification.observations(source)))


def load(path: Any) -> Model:
    """Open a model that `Model.save` wrote. Nothing in the file is run."""
    from . import store

    return Model(store.load(path))


def fit_groups(formula: str, data: Any, by: str | Sequence[str], **options: Any) -> Table:
    """One fit for each group: a row for each group and term, with a `status` of "ok" or the reason.

    Takes `fit`'s options.
    """
    from .subsets.groups import fit_each_group

    if not (columns := _columns(by)):
        raise OptionError("by must name at least one column.")
    (specification,), source = specify([formula], data, columns, **options)
    return fit_each_group(specification, source, columns)


def fit_rolling(
    formula: str, data: Any, window: int | str | None, *, by: str | Sequence[str] = (), **options: Any
) -> Table:
    """The estimates from each row's window: the `window` rows that end with it, or for "expanding" all so far.

    With `by`, windows stay within groups. Takes `fit`'s options.
    """
    from .subsets.windows import fit_each_window

    length: Any = None if window in (None, "expanding") else window
    if length is not None:
        require_whole('window, unless it is "expanding",', length, 1)
    if options.get("se", "classical") != "classical":
        raise OptionError("A rolling fit gives estimates only, so it has no use for robust errors. Leave them out.")
    (specification,), source = specify([formula], data, _columns(by), **options)
    return fit_each_window(specification, source, length and int(length), _columns(by))


def cross_validate(formula: str, data: Any, folds: int | str = 10, seed: int = 0, **options: Any) -> CrossValidation:
    """The errors on held-out rows.

    `folds` is a count, "loo" for one row at a time, or a column. Takes `fit`'s options.
    """
    from .selection.schemes import fold_columns
    from .selection.validation import Candidates

    specifications, source = specify([formula], data, fold_columns(folds, seed), require_labels=True, **options)
    return Candidates(specifications, source).cross_validate(folds, seed)[0]


def compare(formulas: Sequence[str], data: Any, folds: int | str = 10, seed: int = 0, **options: Any) -> Table:
    """A row for each formula, all fitted to the rows that every one can use. Takes `cross_validate`'s options."""
    from .selection.comparison import comparison_table
    from .selection.schemes import fold_columns
    from .selection.validation import Candidates

    if isinstance(formulas, str) or not (texts := list(formulas)):
        raise OptionError('compare takes a list of formulas, such as ["y ~ x", "y ~ x + z"].')
    specifications, source = specify(texts, data, fold_columns(folds, seed), require_labels=True, **options)
    return comparison_table(Candidates(specifications, source), folds, seed)


def explain(
    formula: str,
    data: Any,
    *,
    solver: GradientDescent | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
) -> Explanation:
    """The fit, derived step by step in the data's own numbers, and then found again by gradient descent."""
    from .report.explanation import explained

    if solver is not None and not isinstance(solver, GradientDescent):
        raise OptionError(f"explain shows gradient descent, so solver must be GradientDescent(...), not {solver!r}.")
    (specification,), source = specify([formula], data, weights=weights, frequencies=frequencies)
    observations = specification.observations(source)
    return explained(specification.fit(observations), observations, solver)


def _columns(by: Any) -> list[str]:
    return list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [] if by is None else [by]

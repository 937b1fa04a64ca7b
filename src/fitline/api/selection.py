"""Choosing among models by their errors on held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..estimators.protocol import Estimator
from ..inference.covariance import Cluster, NeweyWest
from ..table import Table
from ..threads import with_serial_blas

if TYPE_CHECKING:
    from ..rows.forward import Forward
    from ..selection.validation import CrossValidation


@with_serial_blas
def cross_validate(
    formula: str,
    data: Any,
    folds: int | str | Forward | None = None,
    seed: int = 0,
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
) -> CrossValidation:
    """How well a model predicts rows that it was not fitted to: `.rmse`, `.r_squared`, and `.folds` for each fold's.

    Args:
        folds: how many, dealt at random; or "loo" to hold out one row at a time; or a column whose values are the
            folds; or `Forward(5)`, to predict each from earlier rows only. The default is 10, or with `time` forward.
        seed: for dealing the rows into folds.
        formula, data, where, unit, time, weights, frequencies, fill_missing, se, solver, penalty, loss: as in `fit`.

    Example:
        >>> round(fitline.cross_validate("price ~ area", "examples/houses.csv", folds="loo").rmse)
        56628
    """
    from ..selection.validation import Candidates

    candidates = Candidates(
        [formula],
        data,
        folds,
        seed,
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
    return candidates.cross_validate()[0]


@with_serial_blas
def compare(
    formulas: Sequence[str],
    data: Any,
    folds: int | str | Forward | None = None,
    seed: int = 0,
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
) -> Table:
    """Rank formulas by their held-out errors. The table has a row for each, with AIC, BIC and any nested F test.

    A model of log(y) is ranked against one of y on the scale of y.

    Args:
        formulas: they are all fitted to the rows that every one of them can use.
        folds, seed: as in `cross_validate`.
        data, where, unit, time, weights, frequencies, fill_missing, se, solver, penalty, loss: as in `fit`.

    Example:
        >>> fitline.compare(["price ~ area", "price ~ area + built"], "examples/houses.csv")["rank"].tolist()
        [2.0, 1.0]
    """
    from ..selection.comparison import comparison_table
    from ..selection.validation import Candidates

    if isinstance(formulas, str) or not (texts := list(formulas)):
        raise OptionError('compare takes a list of formulas, such as ["y ~ x", "y ~ x + z"].')
    candidates = Candidates(
        texts,
        data,
        folds,
        seed,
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
    return comparison_table(candidates)

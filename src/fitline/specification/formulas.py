"""Formulas and their options, checked against a table's header and opened as specifications and a source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..advice import option, spelt
from ..display import quote
from ..errors import DataError, FormulaError, OptionError
from ..estimators import registered
from ..estimators.protocol import Estimator
from ..formula import Formula
from ..formula.row_expressions import RowExpression
from ..formula.syntax import fault
from ..inference.covariance import RobustErrors, robust_errors
from ..rows.selection import RowSelection
from ..rows.weights import Weights
from ..sources import Request, Source, open_table
from ..sources.opening import OpenTable
from ..sources.timeline import Lag, Timeline
from .base import DEFAULT_ESTIMATOR, Specification, chosen_estimator, one_kind_of_weights


def specify(
    texts: Sequence[str],
    data: Any,
    *,
    folds: Sequence[str] = (),
    several_responses: bool = False,
    by: Sequence[str] = (),
    reads_time: bool = False,
    shows_coefficients: bool = True,
    where: Any = None,
    unit: Any = None,
    time: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    se: Any = "classical",
    solver: Any = None,
    penalty: Any = None,
    loss: Any = None,
    fill_missing: Any = False,
) -> tuple[list[Specification], Source]:
    """A specification for each formula, all on the same rows of one source.

    `folds` and `by` are the columns of folds and of groups. A row that has no fold is dropped, and the groups are the
    units unless `unit` is given. With `reads_time`, the time is read even if nothing follows it. Unless the result
    `shows_coefficients`, no note explains them. From `where` on, the arguments are `fit`'s.
    """
    errors, estimator = robust_errors(se), chosen_estimator(solver=solver, penalty=penalty, loss=loss)
    weight_text, clusters = one_kind_of_weights(weights, frequencies), errors.columns if errors else ()
    labels = [*folds, *by]
    roles = [*clusters, *labels]  # the columns that "." leaves out
    given_columns = roles if weight_text is None else [weight_text, *roles]
    for name in given_columns:
        if not isinstance(name, str):
            raise OptionError(
                f"With a formula, weights, clusters, groups and folds are column names, not a {type(name).__name__}."
            )
    mentions = [Formula.mentions(text) for text in texts]
    if not several_responses and any(each.has_several_responses for each in mentions):
        call = spelt(python="fit_responses", command="fitline fit by itself")
        raise FormulaError(
            "The formula has several responses, and this takes one. For their sum, write I(a + b). For a model of "
            f"each, use {call}."
        )
    timeline = _timeline(unit, time, by, errors)
    in_options = [*given_columns, *_columns_in(_condition(where)), *timeline.columns]
    table = open_table(data, _distinct(*(each.columns for each in mentions), in_options))
    has_pi = bool(table.parts[0].matches("pi"))
    mentions, condition = [Formula.mentions(text, has_pi) for text in texts], _condition(where, has_pi)
    timeline = _with_lags(timeline, *(each.lags for each in mentions), condition.lags if condition else {})

    described = None
    if weight_text is not None:
        described = Weights(_column_or_expression(weight_text, table, has_pi), frequencies=frequencies is not None)
        timeline = _with_lags(timeline, described.expression.lags)
        # A column that weights are only computed from may be a predictor too.
        if described.expression.is_column and not described.expression.lags:
            roles = [*described.columns, *roles]
    if condition:
        _require_columns(condition, table)
    _require_timeline(timeline, table)
    if timeline.is_followed:
        roles += timeline.columns
    formulas = [_expanded(text, roles, table, has_pi) for text in texts]
    if not isinstance(fill_missing, bool | np.bool):
        raise OptionError(f"fill_missing must be True or False, not {fill_missing!r}. A gap takes its column's mean.")
    if fill_missing:
        formulas = list(map(_filling, formulas))

    absorbed = _distinct(*(columns for formula in formulas for columns in formula.absorbed))
    instruments = _distinct(*(factor.columns() for each in formulas for term in each.instruments for factor in term))
    lags_lack_order = timeline.lags and not timeline.columns
    if absorbed and (lags_lack_order or (errors and errors.follows_time and not timeline.has_clock)):
        raise OptionError(
            f"{'Lags' if lags_lack_order else 'Newey-West errors'} would run from one absorbed level into the next. "
            f"For a panel give {option('unit')} and {option('time')}, and for one series {option('time')} alone."
        )
    required = _distinct(clusters, absorbed, instruments, folds, timeline.columns if timeline.has_clock else ())
    selection = RowSelection(
        weights=described,
        required=tuple(required),
        where=condition,
        timeline=timeline,
        compared=tuple(formulas) if len(formulas) > 1 else (),
    )
    request = _request(
        formulas,
        selection,
        labels=labels,
        keys=[*clusters, *absorbed],
        other_values=[time] if time is not None and (reads_time or estimator.reads_time) else [],
        shows_coefficients=shows_coefficients,
    )
    specifications = [Specification(each, selection, _estimator_for(each, estimator), errors) for each in formulas]
    return specifications, table.select(request)


def _request(
    formulas: Sequence[Formula],
    selection: RowSelection,
    *,
    labels: Sequence[str],
    keys: Sequence[str],
    other_values: Sequence[str],
    shows_coefficients: bool,
) -> Request:
    """The columns to read. `labels` name levels, whereas `keys` only tell rows apart."""
    values = _distinct(*(formula.columns(response=True).values for formula in formulas))
    categories = _distinct(*(formula.inputs.labels for formula in formulas))
    named_levels = _distinct(categories, labels, selection.where.label_columns if selection.where else ())
    incidental = [name for name in _distinct(selection.value_columns, other_values) if name not in values]
    in_days = [formula.columns_in_days for formula in formulas if shows_coefficients]
    return Request(
        values=values + incidental,
        labels=_distinct(named_levels, keys),
        keys=[name for name in keys if name not in named_levels],
        observations=True,
        incidental=incidental,
        not_in_days=set(values).difference(*in_days),
        passes=selection.stored_filter,
        timeline=selection.timeline,
    )


def _estimator_for(formula: Formula, chosen: Estimator) -> Estimator:
    if not (formula.absorbed or formula.instruments):
        return chosen
    if chosen is not DEFAULT_ESTIMATOR:
        part = "instruments" if formula.instruments else "absorbed effects"
        raise OptionError(f"A formula with {part} has its own way of fitting. Leave out the {chosen.keyword}.")
    kind = registered("TwoStageLeastSquares" if formula.instruments else "AbsorbedLeastSquares")
    assert kind
    return kind()


def _condition(where: Any, has_pi: bool = True) -> RowExpression | None:
    if where is None:
        return None
    if not isinstance(where, str):
        raise OptionError(
            f'With a formula, where is text such as "area < 4000", not a {type(where).__name__}. '
            "To use true and false values, add them to the data as a column, and name it."
        )
    return RowExpression.parse(where, has_pi=has_pi)


def _columns_in(condition: RowExpression | None) -> list[str]:
    """The data's own, which any lags are taken from."""
    return Timeline(lags=condition.lags).in_data(condition.columns) if condition else []


def _column_or_expression(text: str, table: OpenTable, has_pi: bool) -> RowExpression:
    """A column of exactly that name wins. Text with no operator in it can only have been meant as one."""
    if table.parts[0].matches(text) or not set(text) & set("`()+-*/^<>=!&|"):
        return RowExpression.of_column(text)
    return RowExpression.parse(text, has_pi=has_pi)


def _timeline(unit: Any, time: Any, by: Sequence[str], errors: RobustErrors | None) -> Timeline:
    for keyword, name in {"unit": unit, "time": time}.items():
        if name is not None and not isinstance(name, str):
            raise OptionError(f"{keyword} is the name of one column, not a {type(name).__name__}.")
    has_clock = errors is not None and errors.follows_time and (unit, time) != (None, None)
    return Timeline(unit=tuple(by) if unit is None else (unit,), time=time, has_clock=has_clock)


def _with_lags(timeline: Timeline, *more: Mapping[str, Lag]) -> Timeline:
    return timeline._replace(lags={name: lag for lags in (timeline.lags, *more) for name, lag in lags.items()})


def _require_timeline(timeline: Timeline, table: OpenTable) -> None:
    """Its columns must exist even if nothing follows them."""
    part = table.parts[0]
    part.positions(timeline.columns)
    for name in timeline.lags:
        if name in part.names:
            raise DataError(
                f"{quote(name)} is both a lag to be taken and a column of {part.label}. To use the column, write "
                f"`{name}` in backticks. Otherwise rename it."
            )


def _require_columns(condition: RowExpression, table: OpenTable) -> None:
    for name in _columns_in(condition):
        try:
            table.parts[0].position(name)
        except DataError as error:
            if condition.may_be_unquoted_text(name):
                raise DataError(f"{error} If it is a value, put it in quotes: {name!r}.") from None
            raise


def _expanded(text: str, roles: list[str], table: OpenTable, has_pi: bool) -> Formula:
    """The formula, with "." standing for the table's columns that have no other role."""
    mentions = Formula.mentions(text, has_pi)
    others = table.others([*mentions.with_roles, *roles], mentions.columns) if mentions.has_dot else ()
    formula = Formula.of(text, tuple(others), has_pi)
    if formula.ambiguity:
        raise fault(text, *formula.ambiguity)
    if "-" in text:
        table.parts[0].positions(mentions.columns)  # even one that is only removed must exist
    return formula


def _filling(formula: Formula) -> Formula:
    if formula.instruments:
        raise OptionError(
            f"{option('fill_missing')} is for prediction, and would bias the estimates that instruments are there to "
            "get right. Leave it out."
        )
    return formula.filling()


def _distinct(*groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(chain(*groups)))

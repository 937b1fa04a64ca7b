"""A request to fit, with its options checked: what opens the data, and what fits any rows of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .advice import option, spelt
from .display import quote
from .errors import DataError, FormulaError, OptionError
from .estimate import Estimate, Fit
from .estimators import registered
from .estimators.least_squares import LeastSquares
from .estimators.protocol import Estimator
from .formula import Design, Formula
from .formula.design import require_width
from .formula.learning import Draft, Template, first_draft
from .formula.matrix import OTHER_ARRAYS, MatrixDesign
from .formula.row_expressions import RowExpression
from .formula.syntax import fault
from .inference.covariance import Cluster, RobustErrors, robust_errors
from .limits import COLUMNS, FEW_COLUMNS
from .rows.learning import learn_and_sum, learn_designs
from .rows.observations import Observations
from .rows.recipe import Recipe
from .rows.selection import Predicate, RowSelection
from .rows.weights import Weights
from .sources import MemorySource, Request, Source, open_table
from .sources.arrays import array_source, as_matrix, column_types, frame_names, is_sparse, with_columns
from .sources.frames import require_same_order
from .sources.opening import OpenTable
from .sources.timeline import Lag, Timeline

_EXAMPLES = {
    "solver": "GradientDescent() or StochasticGradientDescent()",
    "penalty": "Ridge(), Lasso() or ElasticNet()",
    "loss": "Quantile(0.5), Huber() or MM()",
}
_CLUSTERS = ("cluster", "second cluster")
_DEFAULT_ESTIMATOR = LeastSquares()


class Specification(NamedTuple):
    """A model, before it has seen any rows."""

    template: Template
    selection: RowSelection
    estimator: Estimator
    errors: RobustErrors | None = None

    def observations(self, source: Source, subset: Predicate | None = None) -> Observations:
        """The source's rows, or a subset of them, under a design that is learnt from just those."""
        (observations,) = observations_for([self], source, subset)
        return observations

    def fit_to(self, source: Source) -> Estimate:
        """Rows that have to be read for each pass are summed as their levels are learnt."""
        draft = first_draft(self.template, source.readings, self.estimator.most_columns)
        is_read = not isinstance(source, MemorySource)
        # With many terms the moments may be larger than the rows, and not be wanted.
        is_summed = is_read and self.estimator.fits_from_moments and len(draft.terms) <= FEW_COLUMNS
        if is_summed and isinstance(draft, Draft) and draft.lacks_only_levels:
            return self.fit(learn_and_sum(draft, source, self.selection))
        (design,) = learn_designs([draft], source, self.selection)
        return self.fit(Observations(source, Recipe(design, self.selection)))

    def fit(self, observations: Observations) -> Estimate:
        return self.estimate(observations, self.estimator.fit(observations))

    def estimate(self, observations: Observations, fit: Fit) -> Estimate:
        """The estimator's fit to the observations, with its errors and its origins."""
        source = observations.source
        estimate = Estimate(
            estimator=self.estimator,
            design=observations.design,
            selection=self.selection,
            tally=observations.tally,
            fit=fit if fit.rows is None else fit._replace(rows=None),
            notes=tuple(source.notes),
            options=source.options,
            inputs=source.paths,
        )
        return self.estimator.with_errors(estimate, fit.rows or observations, self.errors)

    def fits_from_sums(self, design: Design) -> bool:
        """Whether a subset's fit is the solution of its normal equations, under this design of all the rows."""
        return self.estimator.fits_in_batches and self.errors is None and not design.has_constants


def observations_for(
    specifications: Sequence[Specification], source: Source, subset: Predicate | None = None
) -> list[Observations]:
    """For specifications that select the same rows. Their designs are learnt in shared passes."""
    selection = specifications[0].selection
    if subset:
        selection = selection.filtered(subset)
    drafts = [first_draft(each.template, source.readings, each.estimator.most_columns) for each in specifications]
    return [Observations(source, Recipe(design, selection)) for design in learn_designs(drafts, source, selection)]


def chosen_estimator(**by_keyword: Any) -> Estimator:
    """The estimator that one of `fit`'s keywords was given, or else least squares."""
    given = {keyword: value for keyword, value in by_keyword.items() if value is not None}
    for keyword, value in given.items():
        if not isinstance(value, Estimator) or value.keyword != keyword:
            raise OptionError(f"{keyword} must be {_EXAMPLES[keyword]}, not {value!r}.")
    if len(given) > 1:
        first, second, *_ = given
        raise OptionError(f"A {first} and a {second} are each a way of fitting. Leave one of them out.")
    return next(iter(given.values()), _DEFAULT_ESTIMATOR)


def specify(
    texts: Sequence[str],
    data: Any,
    *,
    folds: Sequence[str] = (),
    several_responses: bool = False,
    by: Sequence[str] = (),
    reads_time: bool = False,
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
    units unless `unit` is given. With `reads_time`, the time is read even if nothing follows it. From `where` on, the
    arguments are `fit`'s.
    """
    errors, estimator = robust_errors(se), chosen_estimator(solver=solver, penalty=penalty, loss=loss)
    weight_text, clusters = _one_kind_of_weights(weights, frequencies), errors.columns if errors else ()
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
    named = _distinct(*(each.columns for each in mentions), given_columns, _columns_in(_condition(where)))
    table = open_table(data, _distinct(named, timeline.columns))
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

    values = _distinct(*(formula.columns(response=True).values for formula in formulas))
    categories = _distinct(*(formula.inputs.labels for formula in formulas))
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
    named_levels = _distinct(categories, labels, condition.label_columns if condition else ())
    reads_time = reads_time or estimator.reads_time
    other_values = _distinct(selection.value_columns, [time] if reads_time and time is not None else ())
    request = Request(
        values=_distinct(values, other_values),
        labels=_distinct(named_levels, clusters, absorbed),
        keys=[name for name in (*clusters, *absorbed) if name not in named_levels],
        observations=True,
        incidental=[name for name in other_values if name not in values],
        not_in_days=set(values).difference(*(formula.columns_in_days for formula in formulas)),
        passes=selection.stored_filter,
        timeline=timeline,
    )
    specifications = [Specification(each, selection, _estimator_for(each, estimator), errors) for each in formulas]
    return specifications, table.select(request)


def _estimator_for(formula: Formula, chosen: Estimator) -> Estimator:
    if not (formula.absorbed or formula.instruments):
        return chosen
    if chosen is not _DEFAULT_ESTIMATOR:
        part = "instruments" if formula.instruments else "absorbed effects"
        raise OptionError(f"A formula with {part} has its own way of fitting. Leave out the {chosen.keyword}.")
    kind = registered("TwoStageLeastSquares" if formula.instruments else "AbsorbedLeastSquares")
    assert kind
    return kind()


def specify_arrays(
    matrix: Any,
    response: Any,
    estimator: Estimator,
    *,
    intercept: bool,
    responses: int = 1,
    where: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    se: Any = "classical",
) -> tuple[Specification, Source]:
    """With several `responses`, `response` has a column for each."""
    errors, names = robust_errors(se), frame_names(matrix)
    if not (type(matrix) is type(response) is np.ndarray):
        arrays = {"X": matrix, "y": response, "weights": weights, "frequencies": frequencies, "where": where}
        require_same_order(arrays | dict(zip(_CLUSTERS, errors.columns if errors else ())))
    given_matrix, matrix = matrix, as_matrix(with_columns(matrix, names) if names else matrix)
    if estimator == _DEFAULT_ESTIMATOR and is_sparse(matrix) and matrix.shape[1] > COLUMNS:
        from .estimators.sparse import SparseLeastSquares

        estimator = SparseLeastSquares()
    require_width(matrix.shape[1] + 1, estimator.most_columns)
    if not matrix.shape[1] and not intercept:
        raise OptionError("X has no columns and there is no intercept, so there is nothing to fit.")
    types = column_types(given_matrix, matrix)
    design = MatrixDesign.of(matrix.shape[1], bool(intercept), is_sparse(matrix), responses, names, types)
    vectors, labels = {"y": response}, {}

    def by_row(keyword: str, given: Any) -> RowExpression:
        """An array is a column named for its keyword. Text is in y and the columns of X."""
        if not isinstance(given, str):
            vectors[keyword] = given
            return RowExpression.of_column(keyword)
        expression = RowExpression.parse(given, has_pi="pi" in (names or ()))
        if expression.lags:
            raise OptionError(f"In {keyword}, lag and diff need a table. Use fit with a formula.")
        if expression.label_columns:
            raise OptionError(
                f"In {keyword}, {expression.label_columns[0]} does not hold text. Compare it with a number."
            )
        vectors.update(design.named_columns(matrix, [name for name in expression.columns if name not in OTHER_ARRAYS]))
        return expression

    described = None
    if (given := _one_kind_of_weights(weights, frequencies)) is not None:
        keyword = "weights" if frequencies is None else "frequencies"
        described = Weights(by_row(keyword, given), frequencies=frequencies is not None)
    condition = None if where is None else by_row("where", where)
    if errors and errors.columns:
        if any(isinstance(column, str) for column in errors.columns):
            raise OptionError("With arrays, give Cluster an array of labels in place of a column name.")
        labels = dict(zip(_CLUSTERS, errors.columns))
        errors = Cluster(*labels)
    selection = RowSelection(weights=described, required=tuple(labels), where=condition)
    return Specification(design, selection, estimator, errors), array_source(matrix, vectors, labels, responses)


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
    for name in timeline.columns:
        part.position(name)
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
        for name in mentions.columns:  # even one that is only removed must exist
            table.parts[0].position(name)
    return formula


def _filling(formula: Formula) -> Formula:
    if formula.instruments:
        raise OptionError(
            f"{option('fill_missing')} is for prediction, and would bias the estimates that instruments are there to "
            "get right. Leave it out."
        )
    return formula.filling()


def _one_kind_of_weights(weights: Any, frequencies: Any) -> Any:
    if weights is not None and frequencies is not None:
        raise OptionError(
            f"Give {option('weights')} (each row's precision) or {option('frequencies')} (how often each row "
            "occurred), not both."
        )
    return frequencies if weights is None else weights


def _distinct(*groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(chain(*groups)))

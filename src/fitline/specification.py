"""A request to fit, with its options checked: what opens the data, and what fits any rows of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .errors import OptionError
from .estimate import Estimate, Weights
from .fitting.fit import Method, fit_observations
from .fitting.learning import learn
from .fitting.observations import Observations, Recipe, RowSelection
from .formula import Formula, MatrixDesign, NamedDesign
from .formula.design import require_width
from .inference.robust import Cluster, NeweyWest, checked_errors, with_robust_errors
from .sources import Batch, Reading, Request, Source, open_table
from .sources.arrays import array_source, as_matrix, is_sparse
from .sources.columns import NUMBER
from .sources.opening import OpenTable

_DIRECT = Method()


class Specification(NamedTuple):
    model: Formula | MatrixDesign
    weights: Weights | None
    errors: str | Cluster | NeweyWest
    method: Method
    required: tuple[str, ...] = ()

    def observations(self, source: Source, only: Callable[[Batch], np.ndarray] | None = None) -> Observations:
        selection = RowSelection(self.weights, self.required, only)
        design = (
            learn(self.model, source, selection, self.method.most_columns)
            if isinstance(self.model, Formula)
            else self.model
        )
        return Observations(source, Recipe(design, selection))

    def fit(self, observations: Observations) -> Estimate:
        estimate = fit_observations(observations, self.method)
        return estimate if self.errors == "classical" else with_robust_errors(estimate, observations, self.errors)

    @property
    def is_plain(self) -> bool:
        """Whether it is ordinary least squares on a design that needs no constants from the rows."""
        return (
            self.errors == "classical"
            and self.method == _DIRECT
            and not (isinstance(self.model, Formula) and self.model.learners)
        )


def specify(
    texts: Sequence[str],
    data: Any,
    labels: Sequence[str] = (),
    *,
    require_labels: bool = False,
    weights: Any = None,
    frequencies: Any = None,
    se: Any = "classical",
    solver: Any = None,
    penalty: Any = None,
) -> tuple[list[Specification], Source]:
    """A job for each formula, all on the same rows of one source. `labels` are group or fold columns."""
    errors, method = checked_errors(se), Method(solver, penalty).checked()
    column, clusters = _weight_column(weights, frequencies), errors.columns if isinstance(errors, Cluster) else ()
    weight_names = [] if column is None else [column]
    roles = [*weight_names, *clusters, *labels]
    for name in roles:
        if not isinstance(name, str):
            raise OptionError(
                f"With a formula, weights, clusters, groups and folds are column names, not a {type(name).__name__}."
            )
    named = [Formula.named_columns(text) for text in texts]
    table = open_table(data, [name for columns, _ in named for name in columns] + roles)
    formulas = [_expanded(text, columns, has_dot, roles, table) for text, (columns, has_dot) in zip(texts, named)]
    values = _distinct(*([*Formula.response_columns(formula.text), *formula.inputs[0]] for formula in formulas))
    categories = _distinct(*(formula.inputs[1] for formula in formulas))
    source = table.select(
        Request(_distinct(values, weight_names), _distinct(categories, clusters, labels), observations=True)
    )
    required = (
        *clusters,
        *(labels if require_labels else ()),
        *(_distinct(values, categories) if len(formulas) > 1 else ()),
    )
    described = None if column is None else Weights(column, frequencies is not None)
    return [Specification(formula, described, errors, method, required) for formula in formulas], source


def specify_arrays(
    matrix: Any, response: Any, intercept: bool, weights: Any, frequencies: Any, se: Any, method: Method
) -> tuple[Specification, Source]:
    errors, matrix = checked_errors(se), as_matrix(matrix)
    require_width(matrix.shape[1] + 1, method.most_columns)
    if not matrix.shape[1] and not intercept:
        raise OptionError("X has no columns and there is no intercept, so there is nothing to fit.")
    vectors, labels, described = {"y": response}, {}, None
    if (column := _weight_column(weights, frequencies)) is not None:
        described = Weights("weights" if frequencies is None else "frequencies", frequencies is not None)
        vectors[described.column] = column
    if isinstance(errors, Cluster):
        if any(isinstance(column, str) for column in errors.columns):
            raise OptionError("With arrays, give Cluster an array of labels in place of a column name.")
        labels = dict(zip(("cluster", "second cluster"), errors.columns))
        errors = Cluster(*labels)
    design = MatrixDesign.of(matrix.shape[1], bool(intercept), is_sparse(matrix))
    return Specification(design, described, errors, method, tuple(labels)), array_source(matrix, vectors, labels)


def open_rows(estimate: Estimate, data: Any, *, response: bool, weights: bool, required: Sequence[str] = ()) -> Source:
    """Rows for a fitted model, read as its own were. For a model of arrays, the data are X or (X, y, weights)."""
    design = estimate.design
    weight_names = [estimate.weights.column] if weights and estimate.weights else []
    if isinstance(design, MatrixDesign):
        names = ["y"] * response + weight_names
        given = data if names and isinstance(data, tuple) else (data,)
        if len(given) <= len(names):
            raise OptionError(f"This model was fitted to arrays, so give it the tuple ({', '.join(['X', *names])}).")
        labels = dict(zip(required, given[1 + len(names) :]))
        return array_source(as_matrix(given[0], design.columns), dict(zip(names, given[1:])), labels)
    request = request_for(estimate, response=response, weights=weights, required=required)
    return open_table(data, [*request.values, *request.labels], estimate.options).select(request)


def request_for(estimate: Estimate, *, response: bool, weights: bool, required: Sequence[str] = ()) -> Request:
    design = estimate.design
    weight_names = [estimate.weights.column] if weights and estimate.weights else []
    if not isinstance(design, NamedDesign):  # a table can stand in for X, with a column for each term
        names = [*design.names[design.layout.intercept :], *weight_names]
        return Request(names, known=dict.fromkeys(names, Reading(NUMBER)))
    values, labels = design.formula.inputs
    wanted = _distinct(design.formula.response.columns() if response else [], values, weight_names)
    return Request(wanted, _distinct(labels, required), design.readings, observations=response)


def fitted_rows(estimate: Estimate, data: Any) -> Observations:
    """The rows as the fit used them."""
    source = open_rows(estimate, data, response=True, weights=True, required=estimate.required)
    given = isinstance(estimate.design, NamedDesign) or len(data) > 2 + bool(estimate.weights)
    return Observations(
        source, Recipe(estimate.design, RowSelection(estimate.weights, estimate.required if given else ()))
    )


def _expanded(text: str, columns: list[str], has_dot: bool, roles: list[str], table: OpenTable) -> Formula:
    if not has_dot:
        for name in columns if "-" in text else ():  # even one that is only removed must exist
            table.parts[0].position(name)
        return Formula.of(text)
    return Formula.of(text, tuple(table.others([*Formula.response_columns(text), *roles], columns)))


def _weight_column(weights: Any, frequencies: Any) -> Any:
    if weights is not None and frequencies is not None:
        raise OptionError("Give weights (each row's precision) or frequencies (how often each row occurred), not both.")
    return frequencies if weights is None else weights


def _distinct(*groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(chain(*groups)))

"""A request to fit, with its options checked: what opens the data, and what fits any rows of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .errors import OptionError
from .estimate import Estimate, Weights
from .fitting.fit import Method, fit_observations
from .fitting.learning import learn_designs
from .fitting.observations import Observations, Recipe, RowSelection
from .formula import Design, Formula
from .formula.design import require_width
from .formula.learning import Template, first_draft
from .formula.matrix import MatrixDesign
from .inference.robust import Cluster, NeweyWest, checked_errors, with_robust_errors
from .sources import Batch, Request, Source, open_table
from .sources.arrays import array_source, as_matrix, is_sparse
from .sources.opening import OpenTable

_DIRECT = Method()


class Specification(NamedTuple):
    model: Template
    weights: Weights | None
    errors: str | Cluster | NeweyWest
    method: Method
    required: tuple[str, ...] = ()

    def observations(self, source: Source, only: Callable[[Batch], np.ndarray] | None = None) -> Observations:
        selection = RowSelection(self.weights, self.required, only)
        (design,) = learn_designs(
            [first_draft(self.model, source.readings, self.method.most_columns)], source, selection
        )
        return Observations(source, Recipe(design, selection))

    def fit(self, observations: Observations) -> Estimate:
        estimate = fit_observations(observations, self.method)
        return estimate if self.errors == "classical" else with_robust_errors(estimate, observations, self.errors)

    def is_plain(self, design: Design) -> bool:
        return self.errors == "classical" and self.method == _DIRECT and not design.has_constants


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
    named = [(each.columns, each.has_dot) for each in map(Formula.mentions, texts)]
    table = open_table(data, [name for columns, _ in named for name in columns] + roles)
    formulas = [_expanded(text, columns, has_dot, roles, table) for text, (columns, has_dot) in zip(texts, named)]
    values = _distinct(*(formula.columns(response=True).values for formula in formulas))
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
    values = [estimate.weights.column] if weights and estimate.weights else []
    return estimate.design.open(data, estimate.options, response=response, values=values, labels=required)


def fitted_rows(estimate: Estimate, data: Any) -> Observations:
    """The rows as the fit used them."""
    source = open_rows(estimate, data, response=True, weights=True, required=estimate.required)
    return Observations(source, Recipe(estimate.design, RowSelection(estimate.weights, estimate.required)))


def _expanded(text: str, columns: list[str], has_dot: bool, roles: list[str], table: OpenTable) -> Formula:
    if not has_dot:
        for name in columns if "-" in text else ():  # even one that is only removed must exist
            table.parts[0].position(name)
        return Formula.of(text)
    return Formula.of(text, tuple(table.others([*Formula.mentions(text).in_responses, *roles], columns)))


def _weight_column(weights: Any, frequencies: Any) -> Any:
    if weights is not None and frequencies is not None:
        raise OptionError("Give weights (each row's precision) or frequencies (how often each row occurred), not both.")
    return frequencies if weights is None else weights


def _distinct(*groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(chain(*groups)))

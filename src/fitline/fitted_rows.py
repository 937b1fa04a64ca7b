"""Opening data again, as a model's own rows were opened."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .errors import DataError
from .estimate import Estimate
from .formula.matrix import OTHER_ARRAYS
from .rows.observations import Observations
from .rows.recipe import Recipe
from .rows.selection import RowSelection
from .sources import Source, open_table


def reopened(
    estimate: Estimate, data: Any, selection: RowSelection, *, response: bool = True, labels: Sequence[str] = ()
) -> Source:
    """With the columns of the design and of the selection, and more `labels`. Those of arrays come from `as_table`."""
    return estimate.design.open(
        data,
        estimate.options,
        response=response,
        values=selection.value_columns,
        labels=[*selection.label_columns, *(labels if estimate.design.reads_tables else ())],
        passes=selection.stored_filter,
        timeline=selection.timeline,
    )


def columns_present(estimate: Estimate, data: Any) -> Callable[[Sequence[str]], bool]:
    """A test of whether the data have all of some columns. Arrays are X and y, and then any others of the fit."""
    if not estimate.design.reads_tables:
        arrays = len(data) if isinstance(data, tuple) else 1
        least = {"y": 2} | dict.fromkeys([*OTHER_ARRAYS[1:], *estimate.selection.required], 3)
        return lambda names: all(arrays >= least.get(name, 1) for name in names)
    in_data, request = estimate.selection.timeline.in_data, estimate.design.request(response=False)
    part = open_table(data, in_data([*request.values, *request.labels]), estimate.options).parts[0]
    return lambda names: all(map(part.matches, in_data(names)))


def fitted_rows(
    estimate: Estimate, data: Any, *, within: bool = False, with_clock: bool = False, labels: Sequence[str] = ()
) -> Observations:
    """The data, read and selected as the fitted rows were.

    Any absorbed effects are each row's offset. `within` takes them from the predictors too, by absorbing them afresh.
    `with_clock` gives each row its place in time. `labels` are more columns to read.
    """
    selection = estimate.selection._replace(timeline=estimate.selection.timeline._replace(has_clock=with_clock))
    observations = Observations(reopened(estimate, data, selection, labels=labels), Recipe(estimate.design, selection))
    if estimate.effects is None:
        return observations
    from .effects.offsets import with_effects

    return with_effects(
        observations, estimate.effects, estimate.solution, within=within, precise=estimate.moments.precise
    )


def rows_to_check(estimate: Estimate, data: Any) -> Observations:
    """The fitted rows, within any effects, and with their places in time where they have those."""
    if estimate.selection.timeline.columns:
        with suppress(DataError):  # a fit that never followed its unit and time has not vouched for them
            return fitted_rows(estimate, data, within=True, with_clock=True)
    return fitted_rows(estimate, data, within=True)

"""Opening data again, as a model's own rows were opened."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from .errors import DataError
from .estimate import Estimate
from .rows.observations import Observations
from .rows.recipe import Recipe


def fitted_rows(estimate: Estimate, data: Any, *, within: bool = False, with_clock: bool = False) -> Observations:
    """The data, read and selected as the fitted rows were.

    Any absorbed effects are each row's offset. `within` takes them from the predictors too, by absorbing them afresh.
    `with_clock` gives each row its place in time.
    """
    design, selection = estimate.design, estimate.selection
    selection = selection._replace(timeline=selection.timeline._replace(has_clock=with_clock))
    source = design.open(
        data,
        estimate.options,
        response=True,
        values=selection.value_columns,
        labels=selection.label_columns,
        passes=selection.stored_filter,
        timeline=selection.timeline,
    )
    observations = Observations(source, Recipe(design, selection))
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

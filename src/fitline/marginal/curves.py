"""The mean prediction along one column, laid out for a picture, with the partial residuals of a sample of rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..advice import option
from ..display import number, quote
from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..formula.filling import MISSING_LEVEL
from ..inference.quantities import Quantities
from ..sources import Batch
from ..subsets.grouping import Grouping
from .averages import Averages
from .pairs import differences
from .settings import Variable
from .tables import Question, mean_predictions, mean_quantities

_POINTS_ALONG = 120
_FEW_GROUPS = 6  # a number in the model with more values than this is set to three typical ones
_TYPICAL = (0.1, 0.5, 0.9)


class Axes(NamedTuple):
    """The column along a picture, and any that parts it into curves."""

    along: Variable
    by: str | None = None
    by_number: Variable | None = None  # the same, if it is a number in the model

    @classmethod
    def of(cls, estimate: Estimate, x: Any, by: Any) -> Axes:
        if x is None:
            raise OptionError("by parts the curve along one column. Name that column too, as x.")
        along, variables = Variable.named(estimate, x, derived=False), Variable.all_of(estimate)
        if by is not None and (not isinstance(by, str) or by == x):
            raise OptionError(f"{option('by')} must name one other column, not {quote(by)}.")
        in_model = variables.get(by or "")
        return cls(along, by, in_model if in_model and not in_model.is_category else None)

    @property
    def labels(self) -> list[str]:
        """The columns to read as labels."""
        names = [self.along.carriers[0]] if self.along.is_category else []
        return names if self.by is None or self.by_number else [*names, self.by]

    def on_rows(self, batch: Batch, grouping: Grouping | None) -> dict[str, np.ndarray]:
        """For a few rows, `x` and any `by`. `grouping` is of `by`, unless that is a number in the model."""
        if self.along.is_category:
            labels = batch.labels[self.along.carriers[0]]
            found = {"x": np.array([*labels.texts(), MISSING_LEVEL], object)[labels.codes]}
        else:
            found = {"x": self.along.numbers_in(batch)}
        if self.by_number:
            found["by"] = self.by_number.numbers_in(batch)
        elif grouping and self.by:
            found["by"] = _texts(grouping.labels(grouping.codes(batch))[self.by])
        return found


class Curves(NamedTuple):
    """The arrays of the curves are (curves, places), and those of the sampled rows are (rows,)."""

    axes: Axes
    names: list[str]  # of the curves; one that is empty, with no `by`
    places: np.ndarray  # levels, numbers or days
    means: np.ndarray
    errors: np.ndarray  # NaN where there are none
    curve_of_row: np.ndarray
    row_places: np.ndarray  # positions among the levels, numbers or days
    partial_residuals: np.ndarray
    averages: Averages

    @classmethod
    def of(cls, estimate: Estimate, data: Any, axes: Axes, sample: Mapping[str, np.ndarray]) -> Curves:
        """`sample` has `residual`, and what `Axes.on_rows` gives."""
        along, at = axes.along, {}
        if not along.is_category:
            known = _known(sample["x"], along)
            places = np.union1d(np.linspace(known.min(), known.max(), _POINTS_ALONG), typical_values(known))
            at[along.name] = along.set_to_numbers(places)
        if axes.by_number:
            known = _known(sample["by"], axes.by_number)
            values = typical_values(known) if len(np.unique(known)) > _FEW_GROUPS else np.unique(known)
            at[axes.by_number.name] = axes.by_number.set_to_numbers(values)
        groups = [axes.by] if axes.by and not axes.by_number else []
        averages = mean_predictions(estimate, data, Question(along, groups, at), balanced=False)
        if along.is_category:
            places = np.array(list(dict.fromkeys(averages.labels[along.name])), object)
        found = mean_quantities(estimate, averages)
        means = found.values.reshape(-1, len(places))
        errors = np.full(means.shape, np.nan) if found.errors is None else found.errors.reshape(means.shape)

        names, curve_of_row = [""], np.zeros(len(sample["x"]), int)
        if axes.by:
            names = _texts(averages.labels[axes.by][:: len(places)]).tolist()
            if axes.by_number:  # a row goes with the curve that it is nearest to
                curve_of_row = np.abs(np.nan_to_num(sample["by"][:, None] - values)).argmin(axis=1)
            else:
                curve_of_row = _positions(names, sample["by"])
        if along.is_category:
            row_places = _positions(places.tolist(), sample["x"])
            heights = np.where(row_places < 0, np.nan, means[curve_of_row, row_places])
        else:
            row_places, heights = sample["x"], np.full(len(curve_of_row), np.nan)
            for curve in np.unique(curve_of_row):
                heights[curve_of_row == curve] = np.interp(row_places[curve_of_row == curve], places, means[curve])
        partial_residuals = heights + sample["residual"]
        return cls(axes, names, places, means, errors, curve_of_row, row_places, partial_residuals, averages)

    def changes(self, estimate: Estimate, curve: int, starts: np.ndarray, ends: np.ndarray) -> Quantities:
        """Along one curve, between positions among the places."""
        first = curve * len(self.places)
        return differences(estimate, self.averages, first + ends, first + starts)

    def place_text(self, position: int) -> str:
        return _texts(self.averages.labels[self.axes.along.name][position : position + 1])[0]


def typical_values(values: np.ndarray) -> np.ndarray:
    """A low, a middle and a high one that the rows have."""
    return np.unique(np.quantile(values, _TYPICAL, method="nearest"))


def _known(values: np.ndarray, variable: Variable) -> np.ndarray:
    if np.isnan(values).all():
        raise DataError(f"No row to be drawn has a value of {quote(variable.name)}. Give rows that do.")
    return values[~np.isnan(values)]


def _texts(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, unit="auto").astype(object)
    if labels.dtype.kind == "f":
        return np.array([MISSING_LEVEL if np.isnan(each) else number(each, 12) for each in labels], object)
    return np.array([MISSING_LEVEL if each is None else str(each) for each in labels.tolist()], object)


def _positions(names: list[str], wanted: np.ndarray) -> np.ndarray:
    position_of = {name: position for position, name in enumerate(names)}
    return np.array([position_of.get(each, -1) for each in wanted], int)

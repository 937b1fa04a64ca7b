"""Filling the predictors' gaps: a number with its mean and an indicator, and a category with a level of its own.

A mean is one of the design's constants, under the text of its column's indicator.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..display import quote
from ..errors import DataError
from ..extended import rounded
from ..sources import Batch, Categories, Reading, Times
from ..sources.columns import BOOLEAN, DATE, NUMBER, Column
from .expressions import Evaluator
from .syntax import column, indicator
from .terms import Formula
from .transforms import Constants, transform_of

MISSING_LEVEL = "(missing)"
# For a result that is read without the model's summary, which says more.
FILLING_CAUTION = "Gaps were filled, which can bias the estimates. Any errors take the filled values as known."


class Observed(NamedTuple):
    """What some rows have in one column."""

    n: float  # the observations that have a value
    mean: float
    gaps: int

    @classmethod
    def of(cls, name: str, batch: Batch, keep: np.ndarray | None, frequencies: np.ndarray | None) -> Observed:
        has_value = observed_rows(batch, [name], keep)
        values = rounded(Evaluator(batch, {}, has_value).columns(column(name))[0])
        rows = batch.size if keep is None else int(np.count_nonzero(keep))
        if has_value is not None:
            values, frequencies = values[has_value], None if frequencies is None else frequencies[has_value]
        if not len(values):
            return cls(n=0.0, mean=0.0, gaps=rows)
        first = float(values[0])  # taking it away keeps a constant column's mean exact
        mean = first + float(np.average(values.astype(float, copy=False) - first, weights=frequencies))
        return cls(float(len(values) if frequencies is None else frequencies.sum()), mean, gaps=rows - len(values))

    def merge(self, other: Observed) -> Observed:
        n = self.n + other.n
        mean = self.mean + (other.mean - self.mean) * (other.n / n) if n else 0.0
        return Observed(n, mean, gaps=self.gaps + other.gaps)


def filled_numbers(formula: Formula, readings: Mapping[str, Reading]) -> list[str]:
    """The columns that take their means. Booleans are among them only where they are used as numbers."""
    if not formula.fills:
        return []
    names = []
    for factor in formula.factors:
        transform = transform_of(factor)
        if transform is None or transform.label_column(factor) is None:
            kinds = (NUMBER, DATE) if factor.kind == "name" else (NUMBER, DATE, BOOLEAN)
            names += [name for name in factor.columns() if readings[name].kind in kinds]
    return list(dict.fromkeys(names))


def learn_means(formula: Formula, by_column: Mapping[str, Observed]) -> tuple[Formula, dict[str, Constants]]:
    """The formula, with an indicator for each column that has gaps; and the constants."""
    for name, observed in by_column.items():
        if not observed.n:
            raise DataError(f"No row used has a value of {quote(name)} to fill its gaps from. Leave that column out.")
    with_gaps = [name for name, observed in by_column.items() if observed.gaps]
    return formula.filling(with_gaps), {indicator(name).text: [(each.mean,)] for name, each in by_column.items()}


def mean_of(name: str, constants: Mapping[str, Constants]) -> float:
    return constants[indicator(name).text][0][0]


def with_means(batch: Batch, names: Sequence[str], constants: Mapping[str, Constants]) -> Batch:
    """The batch with those columns filled. Its `nulls` then mark where they were, for the indicators."""
    gaps = batch.missing(name for name in names if name in batch.values)
    if not gaps:
        return batch
    values, nulls = dict(batch.values), dict(batch.nulls)
    for name, rows in gaps.items():
        nulls[name] = np.zeros(batch.size, bool)
        nulls[name][rows] = True
        values[name] = _filled(values[name], rows, mean_of(name, constants))
    return replace(batch, values=values, nulls=nulls)


def with_missing_level(found: Categories) -> Categories:
    if found.is_complete or found.codes.min(initial=0) >= 0:
        return found
    labels = list(dict.fromkeys([*found.texts(), MISSING_LEVEL]))
    return Categories(np.where(found.codes < 0, labels.index(MISSING_LEVEL), found.codes), np.array(labels, object))


def observed_rows(batch: Batch, names: Sequence[str], keep: np.ndarray | None) -> np.ndarray | None:
    """Those of the rows kept that had a value in each of the columns."""
    for rows in batch.missing([name for name in names if name in batch.values]).values():
        keep = np.ones(batch.size, bool) if keep is None else keep.copy()
        keep[rows] = False
    return keep


def _filled(values: Column, gaps: np.ndarray, mean: float) -> Column:
    """A copy, with the mean at those positions."""
    if not isinstance(values, Times):
        filled = values.astype(np.result_type(values.dtype, float))
        filled[gaps] = mean
        return filled
    # The mean of whole days or seconds lies between two of them.
    finer = Times(values.moments.astype(np.result_type(values.moments.dtype, "timedelta64[us]")))
    finer.moments[gaps] = np.array(round(mean * finer.per_day)).view(finer.moments.dtype)
    return finer

"""Folds that follow time, so that each is predicted from earlier rows only."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import limits
from ..advice import option, spelt
from ..display import counted, quote
from ..errors import DataError, OptionError
from ..moments.keyed import sorted_union
from ..sources import Batch, Categories, Times
from ..sources.clock import stored_values
from .folds import Folds, MarkedRows
from .observations import Observations
from .recipe import Recipe
from .tally import require_rows

_DEFAULT_FOLDS = 5
_BATCH_ROWS = 2**18


@dataclass(frozen=True)
class Forward:
    """Folds that are each predicted from earlier rows only, as in scikit-learn's `TimeSeriesSplit`.

    Give it to `cross_validate` or `compare` as `folds`. It follows their `time`, in any order of rows, and never splits
    a period. Without `time` it follows the order of the rows.

    Args:
        folds: how many runs of periods are held out in turn. One more run comes first, and is only trained on.

    Example:
        >>> rows = {"t": range(12), "y": [1, 3, 2, 5, 4, 7, 8, 7, 9, 12, 11, 13]}
        >>> fitline.cross_validate("y ~ t", rows, fitline.Forward(3), time="t").folds["start"].tolist()
        [3, 6, 9]
    """

    folds: int = _DEFAULT_FOLDS

    def __post_init__(self) -> None:
        name = spelt(python="The number of forward folds", command="--forward")
        limits.require_whole(name, self.folds, 2, limits.FOLDS)


class ForwardFolds(NamedTuple):
    folds: Folds
    starts: np.ndarray  # of each fold that is held out: its first time, or without times its first row's position


def forward_folds(observations: Observations, count: int | None = None) -> ForwardFolds:
    """One pass, for the periods of the rows used. Any time column must have been read as values.

    With no `count`, there are as many folds as the periods allow, up to the default.
    """
    recipe, source, timeline = observations.recipe, observations.source.numbered(), observations.selection.timeline
    if timeline.time is None:
        if timeline.unit:
            raise OptionError(
                "Forward folds need to know which rows of different units belong to the same period. "
                f"Name that column with {option('time')}."
            )
        used = MarkedRows.of(source, partial(_is_used, recipe))
        starts = np.array([used.position(rank) for rank in _first_periods(used.total, count, observations)])
    else:
        periods = source.reduce(partial(_periods, recipe, timeline.time), sorted_union, _BATCH_ROWS)
        starts = periods[_first_periods(len(periods), count, observations)]
    return ForwardFolds(Folds(len(starts) + 1, partial(_folds_of, timeline.time, starts), is_forward=True), starts)


def _first_periods(periods: int, count: int | None, observations: Observations) -> np.ndarray:
    """Where each held-out run starts. They are equally long, and the periods left over go to the run before them."""
    if count is None:
        count = max(min(_DEFAULT_FOLDS, periods - 1), 1)
    if periods <= count:
        require_rows(observations.tally, observations.source)  # having none has a cause of its own
        noun = "row" if observations.selection.timeline.time is None else "period"
        remedy = "Use fewer" if periods > 2 else f"Use more {noun}s, or random folds, as with {option('folds', 10)}"
        raise DataError(
            f"It takes {counted(count + 1, noun)} to make {counted(count, 'forward fold')}, and only {periods:,} can "
            f"be used. {remedy}."
        )
    return periods - periods // (count + 1) * np.arange(count, 0, -1)


def _is_used(recipe: Recipe, batch: Batch) -> np.ndarray:
    keep = recipe.selection.apply(batch, recipe.design.missing(batch, response=True)).keep
    return np.ones(batch.size, bool) if keep is None else keep


def _periods(recipe: Recipe, time: str, batch: Batch) -> np.ndarray:
    """The distinct times of the rows used, in order."""
    times = _times(batch, time)
    times = times[_is_used(recipe, batch) & ~np.isnan(times)]
    if (times[1:] > times[:-1]).all():
        return times
    if times.dtype.kind in "Mm":  # whole numbers sort several times faster
        return np.unique(times.view(np.int64)).view(times.dtype)
    return np.unique(times)


def _folds_of(time: str | None, starts: np.ndarray, batch: Batch) -> np.ndarray:
    """A row with no time is in the first run."""
    times = np.arange(batch.start, batch.start + batch.size) if time is None else _times(batch, time)
    return np.where(np.isnan(times), 0, starts.searchsorted(times, "right"))


def _times(batch: Batch, time: str) -> np.ndarray:
    """Numbers or dates. Only their order matters, so unlike those that lags follow, numbers need not be whole."""
    column = stored_values(batch, time)
    if isinstance(column, Times):
        return column.moments
    if not isinstance(column, Categories):
        return column
    by_label = [float(text) if re.fullmatch(r"-?\d{1,15}", text) else np.inf for text in column.texts()]
    times = np.array([*by_label, np.nan])[column.codes]
    if (is_text := np.isinf(times)).any():
        row = int(np.argmax(is_text))
        raise DataError(
            f"The time column {time} is {quote(column.texts()[column.codes[row]])} at {batch.places([row])[0]}, which "
            "is neither a number nor a date, so forward folds cannot tell which rows are earlier. Give dates, or "
            "number the periods."
        )
    return times

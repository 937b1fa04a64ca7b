"""What `folds=` stands for."""

from __future__ import annotations

import operator
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..advice import option, spelt
from ..errors import DataError, OptionError
from ..formula.levels import sort_labels
from ..rows.folds import Folds, seeded_folds
from ..rows.forward import Forward, forward_folds
from ..rows.keys import Keys
from ..rows.observations import Observations
from ..rows.selection import Predicate
from ..sources import Batch, Times

_DEFAULT_FOLDS = 10


class Scheme(NamedTuple):
    """How rows are held out. A fold is known by its position among the `labels`."""

    folds: Folds | None  # None holds out each row by itself
    labels: np.ndarray  # of the folds that are held out; or then the positions of the rows
    starts: np.ndarray | None = None  # of forward folds: each one's first time, or first row
    is_scattered: bool = False  # whether each held-out row lies among its training rows, in whatever order they have

    @classmethod
    def of(cls, folds: int | str | Forward | None, seed: int, observations: Observations) -> Scheme:
        """The observations must be numbered."""
        if goes_forward(folds, observations.selection.timeline.time):
            found, starts = forward_folds(observations, folds.folds if isinstance(folds, Forward) else None)
            return cls(found, np.arange(len(starts)), starts=_shown(starts))
        if not isinstance(folds, str):
            count = int(folds) if isinstance(folds, Integral) else _DEFAULT_FOLDS
            return cls(seeded_folds(count, int(seed), observations), np.arange(count), is_scattered=True)
        if folds == "loo":
            positions = observations.reduce(lambda chunk: [chunk.used()[1]], operator.add)
            return cls(None, np.concatenate(positions), is_scattered=True)
        keys = Keys.of(observations.source, folds, limits.FOLDS)
        if len(keys) < 2:
            raise DataError(f"Column {folds} must have at least two different values to give folds.")
        labels = sort_labels(keys.texts())
        fold_of_label = {text: fold for fold, text in enumerate(labels)}
        fold_of_code = np.array([*(fold_of_label[text] for text in keys.texts()), -1])
        return cls(Folds(len(keys), lambda batch: fold_of_code[keys.codes(batch)]), np.array(labels, object))

    @property
    def is_forward(self) -> bool:
        return self.starts is not None

    def held_out(self, fold: int) -> Predicate:
        """A function that says which of a batch's rows are in the fold."""
        if self.folds:
            return partial(_is_in_fold, self.folds, self.folds.held_out[fold])
        return partial(_is_row, self.labels[fold])

    def training(self, fold: int) -> Predicate:
        """The same for the rows that the fold is predicted from."""
        if self.folds:
            return partial(_trains_for, self.folds, self.folds.held_out[fold])
        return partial(_is_another_row, self.labels[fold])


def goes_forward(folds: Any, time: Any) -> bool:
    """Forward folds are the default where there is a time."""
    return isinstance(folds, Forward) or (folds is None and time is not None)


def fold_columns(folds: Any, seed: Any) -> list[str]:
    """The columns of labels that a scheme needs, once its arguments are checked."""
    limits.require_whole(option("seed"), seed, 0)
    if isinstance(folds, str):
        return [] if folds == "loo" else [folds]
    if folds is Forward:
        raise OptionError(f"Forward takes the number of folds, as in {forward_option()}.")
    if not (folds is None or isinstance(folds, Forward)):
        limits.require_whole(option("folds"), folds, 2, limits.FOLDS)
    return []


def forward_option() -> str:
    return spelt(python="folds=Forward(5)", command="--forward 5")


def _shown(times: np.ndarray) -> np.ndarray:
    """Dates as text, durations as days, and whole numbers as such however they were stored."""
    if times.dtype.kind == "M":
        return Times(times).categories().labels
    if times.dtype.kind == "m":
        return Times(times).days()
    is_whole = times.dtype.kind == "f" and ((times == np.rint(times)) & (np.abs(times) < 2**53)).all()
    return times.astype(np.int64) if is_whole else times


def _is_in_fold(folds: Folds, fold: int, batch: Batch) -> np.ndarray:
    return folds.of(batch) == fold


def _trains_for(folds: Folds, fold: int, batch: Batch) -> np.ndarray:
    return folds.trains(folds.of(batch), fold)


def _is_row(row: int, batch: Batch) -> np.ndarray:
    return np.arange(batch.start, batch.start + batch.size) == row


def _is_another_row(row: int, batch: Batch) -> np.ndarray:
    return ~_is_row(row, batch)

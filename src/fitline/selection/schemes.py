"""What `folds=` stands for."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..advice import option
from ..errors import DataError
from ..formula.levels import sort_labels
from ..rows.folds import Folds, seeded_folds
from ..rows.keys import Keys
from ..rows.observations import Observations
from ..sources import Batch


class Scheme(NamedTuple):
    """How rows are held out."""

    folds: Folds | None  # None holds out each row by itself
    labels: np.ndarray  # of the folds; or then the positions of the rows

    @classmethod
    def of(cls, folds: int | str, seed: int, observations: Observations) -> Scheme:
        """The observations must be numbered."""
        if not isinstance(folds, str):
            return cls(seeded_folds(int(folds), int(seed), observations), np.arange(folds))
        if folds == "loo":
            return cls(None, np.concatenate(observations.reduce(lambda chunk: [chunk.used()[1]], operator.add)))
        keys = Keys.of(observations.source, folds, limits.FOLDS)
        if len(keys) < 2:
            raise DataError(f"Column {folds} must have at least two different values to give folds.")
        labels = sort_labels(keys.texts())
        fold_of_label = {text: fold for fold, text in enumerate(labels)}
        fold_of_code = np.array([*(fold_of_label[text] for text in keys.texts()), -1])
        return cls(Folds(len(keys), lambda batch: fold_of_code[keys.codes(batch)]), np.array(labels, object))

    def held_out(self, fold: int) -> Callable[[Batch], np.ndarray]:
        """A function that says which of a batch's rows are in the fold."""
        if self.folds:
            return partial(_is_in_fold, self.folds, fold)
        return partial(_is_row, self.labels[fold])


def fold_columns(folds: Any, seed: Any) -> list[str]:
    """The columns that a scheme needs, once its arguments are checked."""
    limits.require_whole(option("seed"), seed, 0)
    if not isinstance(folds, str):
        limits.require_whole(option("folds"), folds, 2, limits.FOLDS)
    return [folds] if isinstance(folds, str) and folds != "loo" else []


def _is_in_fold(folds: Folds, fold: int, batch: Batch) -> np.ndarray:
    return folds.of(batch) == fold


def _is_row(row: int, batch: Batch) -> np.ndarray:
    return np.arange(batch.start, batch.start + batch.size) == row

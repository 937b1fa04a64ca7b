"""The groups that one or more columns make. A missing label is a group of its own, so that no row is lost."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import limits
from ..errors import DataError
from ..fitting.keys import Keys
from ..formula.levels import sort_labels
from ..sources import Batch, Categories, Source
from ..sources.columns import BOOLEAN, DATE, NUMBER

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")


class Grouping:
    """Groups are numbered in the order of their labels. Some numbers may have no rows."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._keys = [Keys(source, name, limits.GROUPS) for name in names]
        self._labels, self._ranks = zip(*(_in_order(key, source) for key in self._keys))
        self._sizes = [len(key) + 1 for key in self._keys]
        self._occurring = None
        if math.prod(self._sizes) >= 2**62:
            raise DataError(f"The columns {', '.join(names)} have too many combinations. Group by fewer.")
        if len(names) > 1:
            self._occurring = source.reduce(
                lambda batch: Categories.of(self._combined(batch)).labels, np.union1d, 2**18
            )
        self.count = self._sizes[0] if self._occurring is None else len(self._occurring)
        if self.count > limits.GROUPS + 1:
            raise DataError(
                f"There are {self.count:,} groups, and the limit is {limits.GROUPS:,}. Group by fewer columns."
            )

    def codes(self, batch: Batch) -> np.ndarray:
        combined = self._combined(batch)
        return combined if self._occurring is None else self._occurring.searchsorted(combined)

    def labels(self, groups: np.ndarray) -> dict[str, np.ndarray]:
        places = np.unravel_index(groups if self._occurring is None else self._occurring[groups], self._sizes)
        columns = {}
        for key, labels, place in zip(self._keys, self._labels, places):
            if (place == len(labels)).any():
                blank: Any = (
                    np.nan if labels.dtype.kind == "f" else np.datetime64("NaT") if labels.dtype.kind == "M" else None
                )
                labels = np.append(labels, blank)
            columns[key.name] = labels[place]
        return columns

    def _combined(self, batch: Batch) -> np.ndarray:
        ranks = [rank.take(key.codes(batch)) for key, rank in zip(self._keys, self._ranks)]
        return ranks[0] if len(ranks) == 1 else np.ravel_multi_index(ranks, self._sizes)


def _in_order(key: Keys, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The labels, sorted and in the column's own type; and each code's rank, with that of a missing label last."""
    labels, reading = key.labels, source.readings[key.name]
    if labels.dtype == object:
        texts = labels.tolist()
        if reading.kind == NUMBER and all(map(_PLAIN_NUMBER.fullmatch, texts)):
            labels = labels.astype(float if any("." in text for text in texts) else np.int64)
        elif reading.kind == BOOLEAN:
            labels = labels == "True"
        elif reading.kind == DATE and all(text[:4].isdigit() and text[4:5] == "-" for text in texts):
            labels = labels.astype(str).astype("datetime64")
    if labels.dtype == object:
        rank = {text: place for place, text in enumerate(dict.fromkeys([*(reading.order or ()), *sort_labels(texts)]))}
        order = np.argsort([rank[text] for text in texts])
    else:
        order = np.argsort(labels)
    return labels[order], np.append(np.argsort(order), len(labels))

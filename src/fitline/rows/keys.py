"""A number for each label of a cluster, group or fold column, the same in every batch."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from ..errors import DataError
from ..sources import Batch, Categories, MemorySource, Source

_BATCH_ROWS = 2**18


class Keys:
    def __init__(self, source: Source, name: str, most: int | None = None) -> None:
        """In memory the labels are already known. Any other source takes a pass. More than `most` are refused."""
        self.name = name
        limited = partial(_limited, name, most)
        if isinstance(source, MemorySource):
            labels = source.whole.labels[name].labels
        else:
            occurring = partial(_occurring, name)
            labels = source.reduce(occurring, lambda first, second: limited(_union(first, second)), _BATCH_ROWS)
        self.labels = limited(labels)

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, batch: Batch) -> np.ndarray:
        """Each row's position among the labels, or -1 where its label is missing."""
        column = batch.labels[self.name]
        if column.labels is self.labels:
            return column.codes
        if object in (self.labels.dtype, column.labels.dtype):
            lookup = np.array([self._code_of.get(text, -1) for text in column.texts()], np.int64)
        else:
            lookup = self.labels.searchsorted(column.labels)
        return np.append(lookup, -1)[column.codes]

    def texts(self) -> list[str]:
        return _texts(self.labels)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.texts())}


def _limited(name: str, most: int | None, labels: np.ndarray) -> np.ndarray:
    if most and len(labels) > most:
        raise DataError(f"Column {name} has more different values than the limit of {most:,}. Choose a coarser one.")
    return labels


def _texts(labels: np.ndarray) -> list[str]:
    return Categories(np.empty(0, int), labels).texts()


def _occurring(name: str, batch: Batch) -> np.ndarray:
    column = batch.labels[name]
    return column.labels[column.occurring()]


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype == second.dtype != object:
        return np.union1d(first, second)
    return np.array(list(dict.fromkeys(_texts(first) + _texts(second))), dtype=object)

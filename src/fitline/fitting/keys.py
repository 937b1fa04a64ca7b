"""A number for each label of a cluster, group or fold column, the same in every batch."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..errors import DataError
from ..sources import Batch, Categories, MemorySource, Source

_BATCH_ROWS = 2**18


class Keys:
    def __init__(self, source: Source, name: str, most: int | None = None) -> None:
        """In memory the labels are already known. Any other source takes a pass."""
        self.name = name

        def limited(labels: Any) -> Any:
            if most and len(labels) > most:
                raise DataError(
                    f"Column {name} has more different values than the limit of {most:,}. Choose a coarser one."
                )
            return labels

        if isinstance(source, MemorySource):
            self.labels = limited(source.whole.labels[name].labels)
        else:
            found = source.reduce(
                lambda batch: _occurring(batch.labels[name]), lambda a, b: limited(_union(a, b)), _BATCH_ROWS
            )
            self.labels = limited(found)

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, batch: Batch) -> np.ndarray:
        """-1 where the label is missing."""
        column = batch.labels[self.name]
        if column.labels is self.labels:
            return column.codes
        if object in (self.labels.dtype, column.labels.dtype):
            lookup = np.array([self._index.get(text, -1) for text in column.texts()], np.int64)
        else:
            lookup = self.labels.searchsorted(column.labels)
        return np.append(lookup, -1)[column.codes]

    def texts(self) -> list[str]:
        return _texts(self.labels)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.texts())}


def _texts(labels: np.ndarray) -> list[str]:
    return Categories(np.empty(0, int), labels).texts()


def _occurring(column: Categories) -> np.ndarray:
    return column.labels[column.occurring()]


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype == second.dtype != object:
        return np.union1d(first, second)
    return np.array(list(dict.fromkeys(_texts(first) + _texts(second))), dtype=object)

"""A number for each label of a cluster, group or fold column, the same in every batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import DataError
from ..moments.keyed import sorted_union
from ..sources import Batch, Categories, MemorySource, Source

_BATCH_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class Keys:
    name: str
    labels: np.ndarray  # text in any order, or else in order; some may not occur

    @classmethod
    def of_each(cls, source: Source, names: Sequence[str], most: int | None = None) -> list[Keys]:
        """In memory the labels are already known. Any other source takes a pass. More than `most` are refused."""

        def merged(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
            return [_limited(name, most, _union(*both)) for name, *both in zip(names, first, second)]

        if isinstance(source, MemorySource):
            found = [source.whole.labels[name].labels for name in names]
        else:
            found = source.reduce(lambda batch: [_occurring(name, batch) for name in names], merged, _BATCH_ROWS)
        return [cls(name, _limited(name, most, labels)) for name, labels in zip(names, found)]

    @classmethod
    def of(cls, source: Source, name: str, most: int | None = None) -> Keys:
        return cls.of_each(source, [name], most)[0]

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, batch: Batch) -> np.ndarray:
        """Each row's position among the labels, or -1 where its label is missing or is not among them."""
        column = batch.labels[self.name]
        if column.labels is self.labels:
            return column.codes
        if object in (self.labels.dtype, column.labels.dtype):
            lookup = np.array([self._code_of.get(text, -1) for text in column.texts()], np.int64)
        else:
            lookup = positions_in(self.labels, column.labels)
        return np.append(lookup, -1)[column.codes]

    def texts(self) -> list[str]:
        return _texts(self.labels)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.texts())}


def own_levels(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of `count` levels a batch needs a sum for, and each code's place among them. Some may have no rows."""
    if count <= max(len(codes) // 2, 256):
        return np.arange(max(count, 1)), codes
    found = Categories.of(codes) if len(codes) else Categories(codes, np.array([-1]))
    return found.labels.astype(np.int64), found.codes


def stable_order(codes: np.ndarray) -> np.ndarray:
    """The order that sorts whole numbers from 0 up, and keeps equal ones as they stand."""
    size, largest = len(codes), int(codes.max(initial=0))
    if not (codes[1:] < codes[:-1]).any():
        return np.arange(size)
    if largest < 2**16:  # NumPy then takes a radix sort
        return np.argsort(codes.astype(np.uint8 if largest < 2**8 else np.uint16), kind="stable")
    if (largest + 1) << (bits := size.bit_length()) > 2**63:
        return np.argsort(codes, kind="stable")
    # With its position in its low bits each is distinct, so the quickest sort will do.
    return np.sort(codes.astype(np.int64, copy=False) << bits | np.arange(size)) & (2**bits - 1)


def shuffled(column: Any, order: np.ndarray) -> Any:
    """`column[order]`, for an order that takes much of it from all over."""
    if not isinstance(column, np.ndarray) or not len(order):
        return column[order]
    column.max()  # reads it into the cache in order, which is several times as quick as at random
    return column.take(order, axis=0, mode="clip")


def positions_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted number stands among the known ones, which are in order; or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    if known.dtype == wanted.dtype == np.int64 and int(known[-1]) - int(known[0]) == len(known) - 1:  # with no gaps
        return np.where((wanted < known[0]) | (wanted > known[-1]), -1, wanted - known[0])
    positions = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[positions] == wanted, positions, -1)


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
        return sorted_union(first, second)
    return np.array(list(dict.fromkeys(_texts(first) + _texts(second))), dtype=object)

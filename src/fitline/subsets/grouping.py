"""The groups that one or more columns make. A missing label is a group of its own, so that no row is lost."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from .. import limits
from ..advice import suggestion
from ..display import quote
from ..errors import DataError
from ..formula.levels import sort_labels
from ..moments.keyed import sorted_union
from ..rows.keys import Keys, positions_in
from ..sources import Batch, Categories, Reading, Source
from ..sources.columns import BOOLEAN, DATE, NUMBER

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")
_SPELT_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d{1,3})?")


def group_columns(by: Any) -> list[str]:
    """What `by` stands for: nothing, one column or several."""
    if by is None:
        return []
    return list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]


class Grouping:
    """Groups are numbered in the order of their labels. Some numbers may have no rows."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self.names = list(names)
        self._columns = [_SortedColumn(source, name) for name in names]
        self._shape = [len(column.labels) + 1 for column in self._columns]  # of the grid of all combinations
        if math.prod(self._shape) >= 2**62:
            raise DataError(f"The columns {', '.join(names)} have too many combinations. Group by fewer.")
        self._occurring: np.ndarray | None = None  # with several columns, the cells of that grid that have rows
        if len(names) > 1:
            self._occurring = source.reduce(lambda batch: Categories.of(self._cells(batch)).labels, sorted_union, 2**18)
        self.count = self._shape[0] if self._occurring is None else len(self._occurring)
        if self.count > limits.GROUPS + 1:
            raise DataError(
                f"There are {self.count:,} groups, and the limit is {limits.GROUPS:,}. Group by fewer columns."
            )

    def codes(self, batch: Batch) -> np.ndarray:
        """Each row's group."""
        cells = self._cells(batch)
        return cells if self._occurring is None else self._occurring.searchsorted(cells)

    def codes_of_new(self, batch: Batch) -> np.ndarray:
        """The same for rows of other data, with -1 for a label or a combination that these groups lack."""
        ranks = [column.ranks_of_new(batch) for column in self._columns]
        if self._occurring is None:
            return ranks[0]
        codes = positions_in(self._occurring, np.ravel_multi_index(ranks, self._shape, mode="clip"))
        return np.where(np.min(ranks, axis=0) < 0, -1, codes)

    def described(self, batch: Batch, row: int) -> str:
        """A row's group, for a message."""
        texts = {name: _text_at(batch.labels[name], row) for name in self.names}
        return ", ".join(
            f"{name} missing" if text is None else f"{name} = {quote(text)}" for name, text in texts.items()
        )

    def suggestion(self, batch: Batch, row: int, groups: np.ndarray) -> str:
        """For the first of a row's labels that none of these groups has. It is empty if only the combination is new."""
        ranks = self._ranks_of(groups)
        for column, its_ranks in zip(self._columns, ranks):
            if column.ranks_of_new(batch.slice(row, row + 1))[0] not in its_ranks:
                choices = column.labels[np.unique(its_ranks[its_ranks < len(column.labels)])]
                return suggestion(str(_text_at(batch.labels[column.name], row)), list(map(str, choices)))
        return ""

    def labels(self, groups: np.ndarray) -> dict[str, np.ndarray]:
        """By column, the label of each of these groups."""
        ranks = self._ranks_of(groups)
        return {column.name: column.labels_at(its_ranks) for column, its_ranks in zip(self._columns, ranks)}

    def _ranks_of(self, groups: np.ndarray) -> tuple[np.ndarray, ...]:
        return (groups,) if self._occurring is None else np.unravel_index(self._occurring[groups], self._shape)

    def _cells(self, batch: Batch) -> np.ndarray:
        ranks = [column.ranks(batch) for column in self._columns]
        return ranks[0] if len(ranks) == 1 else np.ravel_multi_index(ranks, self._shape)


class _SortedColumn:
    """One column's labels, sorted and in the column's own type. A missing label ranks last."""

    def __init__(self, source: Source, name: str) -> None:
        self.name, self._keys = name, Keys.of(source, name, limits.GROUPS)
        reading = source.readings[name]
        labels = _in_own_type(self._keys.labels, reading)
        if labels.dtype == object:
            in_order = dict.fromkeys([*(reading.order or ()), *sort_labels(labels.tolist())])
            place = dict(zip(labels.tolist(), range(len(labels))))
            order = np.array([index for index in map(place.get, in_order) if index is not None], int)
        else:
            order = np.argsort(labels)
        self.labels = labels[order]
        self._rank_of_code = np.append(np.argsort(order), len(labels))
        self._is_sorted = bool((order[1:] > order[:-1]).all())

    def ranks(self, batch: Batch) -> np.ndarray:
        codes = self._keys.codes(batch)
        if self._is_sorted and codes.dtype == np.int64 and codes.min(initial=0) >= 0:
            return codes
        return self._rank_of_code.take(codes)

    def ranks_of_new(self, batch: Batch) -> np.ndarray:
        """With -1 for a new label. Where only one side has its labels as numbers, the other's spelling is ignored."""
        column, known = batch.labels[self.name], self._keys.labels
        each_label = Categories(np.arange(len(column.labels)), column.labels)
        codes = self._keys.codes(Batch(len(column.labels), {}, {self.name: each_label})).copy()
        if column.labels.dtype != known.dtype and len(unmatched := np.flatnonzero(codes < 0)):
            codes[unmatched] = [self._code_of_number.get(_number(text), -1) for text in column.texts(unmatched)]
        ranks = np.where(codes < 0, -1, self._rank_of_code[codes])
        return np.append(ranks, len(self.labels)).take(column.codes)

    @cached_property
    def _code_of_number(self) -> dict[Decimal | None, int]:
        """With -1 for a number that has several spellings, as 7 and 007 would be."""
        codes: dict[Decimal | None, int] = {None: -1}
        for code, number in enumerate(map(_number, self._keys.texts())):
            codes[number] = -1 if number in codes else code
        return codes

    def labels_at(self, ranks: np.ndarray) -> np.ndarray:
        if (ranks < len(self.labels)).all():
            return self.labels[ranks]
        blank = {"f": np.nan, "M": np.datetime64("NaT")}.get(self.labels.dtype.kind)
        return np.append(self.labels, np.array([blank]))[ranks]


def _number(text: str) -> Decimal | None:
    return Decimal(text) if len(text) < 100 and _SPELT_NUMBER.fullmatch(text) else None


def _text_at(column: Categories, row: int) -> str | None:
    return None if column.codes[row] < 0 else column.texts(column.codes[row : row + 1])[0]


def _in_own_type(labels: np.ndarray, reading: Reading) -> np.ndarray:
    """Labels that a file gave as text, as numbers, booleans or dates if that is what they are."""
    if labels.dtype != object:
        return labels
    texts = labels.tolist()
    if reading.kind == NUMBER and all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return labels.astype(float if any("." in text for text in texts) else np.int64)
    if reading.kind == BOOLEAN:
        return labels == "True"
    if reading.kind == DATE and all(text[:4].isdigit() and text[4:5] == "-" for text in texts):
        return labels.astype(str).astype("datetime64")
    return labels

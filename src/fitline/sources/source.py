"""What the fitting code asks of any data: the same rows in the same order, as often as it likes."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..threads import merge_in_order, ordered_map
from .columns import Batch, Reading, concatenate
from .file import NO_OPTIONS, File
from .timeline import NO_TIMELINE, Timeline

Result = TypeVar("Result")
Piece = TypeVar("Piece")

# In memory, a job of this many values is run by the compiled kernels. Smaller ones never load Numba.
COMPILED_VALUES = 500_000
_LEAST_SHARE = 2**15
_HEAD_START = 2**16  # about half the values that the calling thread sums while another is being woken


class Request(NamedTuple):
    values: Sequence[str]
    labels: Sequence[str] = ()  # wanted as categories, whatever they hold
    known: Mapping[str, Reading] = {}  # from the rows that a model was fitted to
    observations: bool = False  # whether these are rows to fit, the first of `values` being the response
    keys: Sequence[str] = ()  # those of `labels` that only tell rows apart, and so may have labels that no row has
    incidental: Sequence[str] = ()  # those of `values` that only choose or weigh the rows
    not_in_days: Collection[str] = ()  # those of `values` that, as dates, have no coefficient that is per day
    passes: Callable[[Batch], np.ndarray] | None = None  # which rows a filter lets through
    timeline: Timeline = NO_TIMELINE  # which of the columns are lags, and what those follow


class Source:
    readings: dict[str, Reading]
    notes: list[str]
    options: File = NO_OPTIONS
    label = "the data"
    paths: Sequence[str] = ()
    renumbers = False  # whether each partition counts its rows from 0, until `numbered` is called
    partitions = 1  # how many places its rows may be worked on in

    def batches(self, rows: int) -> Iterator[Batch]:
        """At least one batch. `rows` is a hint at their size."""
        raise NotImplementedError

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        """Apply the function to every batch, wherever suits, and merge neighbouring results in a fixed order."""
        raise NotImplementedError

    def places(self, rows: Sequence[int]) -> list[str]:
        raise NotImplementedError

    def short_places(self, rows: Sequence[int]) -> list[str]:
        """For a page that may be passed on: no file's name if there is only one, and never its folders."""
        places = self.places(rows) if len(rows) else []
        return [re.sub(r"^.*[/\\]", "", place.removeprefix(f"{self.label}, ")) for place in places]

    def numbered(self) -> Source:
        """A source whose batches know their position among all the rows."""
        return self

    def collect(self, function: Callable[[Batch], Result], rows: int) -> list[Result]:
        return self.reduce(lambda batch: [function(batch)], lambda first, second: first + second, rows)

    def regroup(
        self, split: Callable[[Batch, Sequence[int]], list[Piece]], shares: Sequence[Callable[[list[Piece]], Result]]
    ) -> Iterable[Result]:
        """Bring each share of the rows together, wherever suits, and call that share's function on its pieces in order.

        `split` gives a batch's piece of each of the shares that it is asked for. Here each share takes a pass.
        """

        def pieces_of(share: int) -> list[Piece]:
            return self.reduce(lambda batch: split(batch, [share]), operator.add, 2**30)

        return (function(pieces_of(share)) for share, function in enumerate(shares))

    def in_memory(self) -> MemorySource:
        whole = concatenate(self.collect(lambda batch: batch, 2**30), self.places)
        source = MemorySource(whole, self.readings)
        source.notes, source.options, source.label, source.paths = self.notes, self.options, self.label, self.paths
        return source


class MemorySource(Source):
    def __init__(
        self,
        whole: Batch,
        readings: dict[str, Reading],
        width: int | None = None,
        find_notes: Callable[[], list[str]] = list,
    ) -> None:
        self.whole, self.readings, self._find_notes = whole, readings, find_notes
        self._width = width or len(whole.values) + len(whole.labels)
        whole.compiled = whole.size * self._width >= COMPILED_VALUES

    @cached_property
    def notes(self) -> list[str]:  # type: ignore[override]
        """Finding them may take a look at every column, and a prediction never asks."""
        return self._find_notes()

    def batches(self, rows: int, share: bool = False) -> Iterator[Batch]:
        size = self.whole.size
        if size <= rows and not (share and self.whole.compiled and size >= min(_LEAST_SHARE, rows // 8)):
            return iter([self.whole])
        # An even count of equal batches shares out well. It must not depend on the threads, or the bits would.
        count = 2 * math.ceil(size / (2 * rows))
        length = math.ceil(size / count)
        if count == 2:
            length = min(length + _HEAD_START // max(self._width, 1), rows)
        return (self.whole.slice(start, start + length) for start in range(0, size, length))

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        if self.whole.size <= rows and not self.whole.compiled:
            return function(self.whole)
        return merge_in_order(ordered_map(function, self.batches(rows, share=True)), merge)

    def places(self, rows: Sequence[int]) -> list[str]:
        return self.whole.locate(rows)

    def regroup(
        self, split: Callable[[Batch, Sequence[int]], list[Piece]], shares: Sequence[Callable[[list[Piece]], Result]]
    ) -> Iterable[Result]:
        return (function(split(self.whole, [index])) for index, function in enumerate(shares))

    def in_memory(self) -> MemorySource:
        return self

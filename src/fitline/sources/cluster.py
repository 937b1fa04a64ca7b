"""Dask: each worker reads and folds its own partitions, and only the results travel, merged in a fixed tree."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import dask

from ..errors import DataError
from ..threads import merge_in_order, serial_blas
from .columns import Batch, Places, data_rows
from .frames import FramePart
from .part import Part, ReadAgain
from .source import MemorySource, Source
from .streams import Converter, StreamSource

Result = TypeVar("Result")


def reduce_tasks(tasks: Sequence[Any], merge: Callable[[Result, Result], Result]) -> Result:
    root = merge_in_order(tasks, dask.delayed(merge, name="fitline-merge", pure=False))
    return root.compute()


def compute_all(function: Callable[..., Result], partitions: Sequence[Any]) -> list[Result]:
    return list(dask.compute(*(dask.delayed(function, pure=False)(partition) for partition in partitions)))


def partition_places(index: int, rows: Sequence[int]) -> list[str]:
    return [f"partition {index}, {place}" for place in data_rows(rows)]


class DaskFramePart(Part):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, list(map(str, frame.columns))

    def partitions(self, positions: Sequence[int]) -> list[Any]:
        frame = self._frame[[self._frame.columns[position] for position in positions or [0]]]
        # Unknown categories differ from one partition to the next, so they declare no order.
        unknown = [name for name, dtype in frame.dtypes.items() if dtype == "category" and not frame[name].cat.known]
        return [
            partition.astype(dict.fromkeys(unknown, "string")) if unknown else partition
            for partition in frame.to_delayed()
        ]

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        for partition in self.partitions(positions):
            if len(frame := partition.compute()):
                yield from FramePart(frame).read(range(len(positions)))

    def peek(self, positions: Sequence[int], rows: int) -> list[Any]:
        heads = (partition.head(rows).compute() for partition in self.partitions(positions))
        return next((next(FramePart(head).read(range(len(positions)))) for head in heads if len(head)), [])


def frame_parts(data: Any) -> list[Part]:
    if not hasattr(data, "columns"):
        raise DataError("A formula needs a Dask DataFrame. For a Dask array, use fit_arrays.")
    return [DaskFramePart(data)]


class ClusterSource(StreamSource):
    """A Dask DataFrame, or files that every worker can open. Only `batches` brings rows to the client."""

    renumbers = True
    _offsets: list[int] | None = None

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        def one_pass() -> Result:
            partitions = self._partitions()
            job = dask.delayed(partial(_reduce, self.converter, function, merge, rows), name="fitline-fold", pure=False)
            offsets = self._offsets or [0] * len(partitions)
            return reduce_tasks([job(part, *where) for part, where in zip(partitions, enumerate(offsets))], merge)

        return self.retrying(one_pass)

    def numbered(self) -> Source:
        if self._offsets is None:
            self._offsets, self.renumbers = [0, *accumulate(self._sizes())][:-1], False
            for index, offset in enumerate(self._offsets if len(self._offsets) == len(self.parts) else []):
                self._reach(index, offset)
        return self

    def _sizes(self) -> list[int]:
        count = partial(_reduce, self.converter, lambda batch: batch.size, int.__add__, 2**30, index=0, start=0)
        return self.retrying(lambda: compute_all(count, self._partitions()))

    def _partitions(self) -> list[Any]:
        if isinstance(self.parts[0], DaskFramePart):
            return self.parts[0].partitions(self._positions[0])
        return [dask.delayed(part, traverse=False, pure=False) for part in self.parts]


def _reduce(
    converter: Converter, function: Callable[[Batch], Result], merge: Any, rows: int, data: Any, index: int, start: int
) -> Result:
    """What a worker does with one partition."""
    places: Places = data.places if isinstance(data, Part) else partial(partition_places, index)

    def locate(positions: Sequence[int]) -> list[str]:
        return places([position - start for position in positions])

    with serial_blas():
        if not isinstance(data, Part):
            (columns,) = FramePart(data).read(range(data.shape[1]))
            batches = MemorySource(converter.batch(columns, start, locate), {}).batches(rows)
            return merge_in_order(map(function, batches), merge)
        while True:
            try:
                return merge_in_order(map(function, converter.batches(data, start, locate)), merge)
            except ReadAgain:
                pass


class ArrayClusterSource(Source):
    """Dask arrays with the same chunks of rows."""

    def __init__(self, values: dict[str, Any], labels: dict[str, Any], make: Callable[..., MemorySource]) -> None:
        import dask.array

        self.readings, self.notes, self._make = {}, [], make
        chunks = dask.array.asarray(next(iter(values.values()))).chunks[0]
        if any(size != size for size in chunks):
            raise DataError("The Dask array's chunk sizes are unknown. Call its compute_chunk_sizes() first.")
        self._starts = [0, *accumulate(chunks)][:-1]

        def split(array: Any) -> Any:
            array = dask.array.asarray(array)
            # Unoptimised, so that work shared by X and y, such as making X, is done once.
            return array.rechunk((chunks, -1)[: array.ndim]).to_delayed(optimize_graph=False).ravel()

        self._columns = [{name: split(array) for name, array in group.items()} for group in (values, labels)]

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        job = dask.delayed(partial(_reduce_arrays, self._make, function, merge, rows), name="fitline-fold", pure=False)
        return reduce_tasks([job(*self._chunk(index), start) for index, start in enumerate(self._starts)], merge)

    def batches(self, rows: int) -> Iterator[Batch]:
        for index, start in enumerate(self._starts):
            yield from self._make(*dask.compute(*self._chunk(index)), start).batches(rows)

    def places(self, rows: Sequence[int]) -> list[str]:
        return data_rows(rows)

    def _chunk(self, index: int) -> list[dict[str, Any]]:
        return [{name: chunks[index] for name, chunks in group.items()} for group in self._columns]


def _reduce_arrays(make: Any, function: Any, merge: Any, rows: int, values: Any, labels: Any, start: int) -> Any:
    with serial_blas():
        return merge_in_order(map(function, make(values, labels, start).batches(rows)), merge)

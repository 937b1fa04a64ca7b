"""Dask: each worker reads and sums its own partitions, and only the results travel, merged in a fixed tree."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import dask
import numpy as np

from ..errors import DataError
from ..threads import merge_in_order, serial_blas
from .columns import Batch, Places, data_rows
from .frames import raw_column
from .part import PEEK_ROWS, Part, Piece, RawColumns
from .source import MemorySource, Source
from .streams import Converter, StreamSource, raw_batches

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
        self.count: int = frame.npartitions

    def partitions(self, positions: Sequence[int], most_rows: int | None = None) -> list[Any]:
        """A task for each, which gives its raw columns."""
        labels = [self._frame.columns[position] for position in positions or [0]]
        frame = self._frame[list(dict.fromkeys(labels))]
        unknown = [name for name, dtype in frame.dtypes.items() if dtype == "category" and not frame[name].cat.known]
        task = dask.delayed(partial(_raw_columns, labels, unknown, most_rows), name="fitline-columns", pure=False)
        return list(map(task, frame.to_delayed()))

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        return (Piece.of(partition.compute()) for partition in self.partitions(positions))


def _raw_columns(labels: list[Any], unknown: list[Any], most_rows: int | None, frame: Any) -> RawColumns:
    """Unknown categories differ from one partition to the next, so they declare no order."""
    import pyarrow as pa

    columns = {label: frame[label].iloc[:most_rows] for label in labels}
    raw = {label: raw_column(str(label), column) for label, column in columns.items()}
    for label in unknown:
        if isinstance(raw[label], pa.DictionaryArray):
            raw[label] = pa.DictionaryArray.from_arrays(raw[label].indices, raw[label].dictionary)
    return [raw[label] for label in labels]


def frame_parts(data: Any, wanted: Collection[str]) -> list[Part]:
    if not hasattr(data, "columns"):
        raise DataError("A formula needs a Dask DataFrame. For a Dask array, use fit_arrays.")
    is_index_wanted = data.index.name in wanted and data.index.name not in data.columns
    return [DaskFramePart(data.reset_index() if is_index_wanted else data)]


class ClusterSource(StreamSource):
    """A Dask DataFrame, or files that every worker can open. Only `batches` brings rows to the client."""

    renumbers = True
    _offsets: list[int] | None = None

    def numbered(self) -> Source:
        if self._offsets is None:
            self._offsets, self.renumbers = [0, *accumulate(self._sizes())][:-1], False
            if len(self._offsets) == len(self.parts):
                self._starts = dict(enumerate(self._offsets))
        return self

    @property
    def partitions(self) -> int:  # type: ignore[override]
        return self.parts[0].count if isinstance(self.parts[0], DaskFramePart) else len(self.parts)

    def regroup(
        self, split: Callable[[Batch, Sequence[int]], list[Any]], shares: Sequence[Callable[[list[Any]], Result]]
    ) -> Iterable[Result]:
        """A shuffle among the workers, in one pass."""
        count = len(shares)

        def shuffled() -> tuple[Result, ...]:
            by_batch = self._tasks(lambda batch: [split(batch, range(count))], operator.add, 2**30)
            take, finish = (dask.delayed(each, pure=False) for each in (_pieces_of_share, _finish_share))
            # As `partial`s, which Dask does not search for collections, or take apart.
            tasks = [
                finish(partial(function), *(take(partition, index) for partition in by_batch))
                for index, function in enumerate(shares)
            ]
            return dask.compute(*tasks)

        return self.retrying(shuffled)

    def _reduce(
        self, function: Callable[[Batch], Any], merge: Callable[[Any, Any], Any], rows: int, watched: bool = False
    ) -> Any:
        return reduce_tasks(self._tasks(function, merge, rows, watched), merge)

    def _tasks(
        self, function: Callable[[Batch], Any], merge: Callable[[Any, Any], Any], rows: int, watched: bool = False
    ) -> list[Any]:
        """One for each partition, which reduces it."""
        partitions, work = self._partitions(), partial(_on_worker, self.converter, function, merge, rows, watched)
        task = dask.delayed(work, name="fitline-sum", pure=False)
        offsets = self._offsets or [0] * len(partitions)
        return [task(part, *where) for part, where in zip(partitions, enumerate(offsets))]

    def _first_rows(self) -> RawColumns | None:
        if not isinstance(self.parts[0], DaskFramePart):
            return super()._first_rows()
        heads = (head.compute() for head in self.parts[0].partitions(self._positions[0], PEEK_ROWS))
        return next((columns for columns in heads if len(columns[0])), None)

    def _sizes(self) -> list[int]:
        count = partial(
            _on_worker, self.converter, lambda batch: batch.size, operator.add, 2**30, False, index=0, start=0
        )
        return self.retrying(lambda: compute_all(count, self._partitions()))

    def _partitions(self) -> list[Any]:
        if isinstance(self.parts[0], DaskFramePart):
            return self.parts[0].partitions(self._positions[0])
        return [dask.delayed(part, traverse=False, pure=False) for part in self.parts]


def _pieces_of_share(by_batch: list[list[Any]], share: int) -> list[Any]:
    return [pieces[share] for pieces in by_batch]


def _finish_share(function: Callable[[list[Any]], Result], *by_partition: list[Any]) -> Result:
    with serial_blas():
        return function([piece for pieces in by_partition for piece in pieces])


def _on_worker(
    converter: Converter,
    function: Callable[[Batch], Any],
    merge: Any,
    rows: int,
    watched: bool,
    data: Part | RawColumns,
    index: int,
    start: int,
) -> Any:
    """Reduce one partition: a file, or a frame's raw columns."""
    places: Places = data.places if isinstance(data, Part) else partial(partition_places, index)

    def locate(positions: Sequence[int]) -> list[str]:
        return places([position - start for position in positions])

    def batches(part: Part) -> Iterator[Batch]:
        first_row = start
        for columns in raw_batches(part, list(map(part.position, converter.readings))):
            yield converter.batch(columns, first_row, locate)
            first_row += len(columns[0])

    with serial_blas():
        if isinstance(data, Part):
            result = merge_in_order(map(function, batches(data)), merge)
            return (result[0], result[1]._replace(notes=tuple(data.notes()))) if watched else result
        return merge_in_order(
            map(function, MemorySource(converter.batch(data, start, locate), {}).batches(rows)), merge
        )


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
            if not hasattr(array, "rechunk"):
                array = np.asanyarray(array)
                array = dask.array.from_array(array, chunks=(chunks, -1)[: array.ndim], asarray=False)
            # Unoptimised, so that work shared by X and y, such as making X, is done once.
            return array.rechunk((chunks, -1)[: array.ndim]).to_delayed(optimize_graph=False).ravel()

        self._columns = [{name: split(array) for name, array in group.items()} for group in (values, labels)]

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result], rows: int
    ) -> Result:
        job = dask.delayed(partial(_reduce_arrays, self._make, function, merge, rows), name="fitline-sum", pure=False)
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

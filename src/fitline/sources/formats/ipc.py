"""Arrow's own files, which Feather's are too."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from ..part import Piece, batch_rows
from .stored import FilePart


class ArrowPart(FilePart):
    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        with self.stored.faults("an Arrow file"), pa.OSFile(self.stored.plain_path) as file:
            self.names = headings_of(self._reader(file, []).schema.names)

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        wanted = sorted(set(positions))
        with self.stored.faults("an Arrow file"), pa.OSFile(self.stored.plain_path) as file:
            reader = self._reader(file, wanted)
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._has_index else reader:
                batch.validate(full=True)  # the format has no checksum
                yield from pieces_of(batch, [wanted.index(position) for position in positions])

    @property
    def _has_index(self) -> bool:
        return self.stored.start.startswith(b"ARROW1")

    def _reader(self, file: pa.NativeFile, positions: list[int]) -> pa.RecordBatchFileReader | pa.RecordBatchReader:
        options = pa.ipc.IpcReadOptions(included_fields=positions, use_threads=False)
        return (pa.ipc.open_file if self._has_index else pa.ipc.open_stream)(file, options=options)


def headings_of(names: Sequence[str]) -> list[str]:
    """The index that pandas stores when it has no name is a column with no heading."""
    return ["" if name.startswith("__index_level_") else name for name in names]


def pieces_of(batch: pa.RecordBatch, positions: Sequence[int]) -> Iterator[Piece]:
    length = batch_rows(len(positions))
    for start in range(0, len(batch), length):
        yield Piece.of([batch.column(position).slice(start, length) for position in positions])

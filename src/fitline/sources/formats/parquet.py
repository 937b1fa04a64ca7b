"""A Parquet file, whose row groups can be read at the same time."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ..part import Piece, RawColumns, batch_rows
from .ipc import headings_of
from .stored import FilePart

_PIECE_ROWS = 2**19
# INT96, the old type of a time, would wrap around in nanoseconds outside the years 1677 to 2262.
_OPTIONS = {
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",
    "buffer_size": 2**20,
    "pre_buffer": False,
}


class ParquetPart(FilePart):
    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        with self.stored.faults("Parquet"), pq.ParquetFile(self.stored.plain_path) as file:
            self._metadata, self._own_names = file.metadata, file.schema_arrow.names
        # A partitioned folder keeps some columns in its paths, as in year=2024/part-0.parquet.
        folders = (folder.split("=", 1) for folder in PurePath(self.stored.name).parts[:-1] if "=" in folder)
        self._constants = {name: unquote(value) for name, value in folders if name not in self._own_names}
        self.names = headings_of([*self._own_names, *self._constants])
        self.rows = self._metadata.num_rows
        self.size = 8 * self._metadata.num_rows * len(self.names)

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        names = [[*self._own_names, *self._constants][position] for position in positions]
        groups, rows = [], 0
        for group in range(self._metadata.num_row_groups):
            groups.append(group)
            rows += self._metadata.row_group(group).num_rows
            if rows >= _PIECE_ROWS or group == self._metadata.num_row_groups - 1:
                yield Piece(partial(self._read, groups, names), rows)
                groups, rows = [], 0

    def _read(self, groups: list[int], names: list[str]) -> Iterator[RawColumns]:
        own = [name for name in dict.fromkeys(names) if name not in self._constants]
        with (
            self.stored.faults("Parquet"),
            pq.ParquetFile(self.stored.plain_path, metadata=self._metadata, **_OPTIONS) as file,
        ):
            for batch in file.iter_batches(batch_rows(len(names)), groups, own, use_threads=False):
                yield [self._constant(name, len(batch)) if name in self._constants else batch[name] for name in names]

    def _constant(self, name: str, rows: int) -> Any:
        text = self._constants[name]
        if text == "__HIVE_DEFAULT_PARTITION__":
            return pa.nulls(rows)
        return pa.repeat(int(text) if text.isdecimal() and len(text) < 19 and str(int(text)) == text else text, rows)

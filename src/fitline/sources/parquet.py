"""A Parquet file, whose row groups can be read at the same time."""

import copy
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from .part import FilePart, Part, batch_rows

_PIECE_ROWS = 2**19


class ParquetPart(FilePart):
    def __init__(self, path: str, label: str) -> None:
        super().__init__(path, label)
        try:
            with pq.ParquetFile(path) as file:
                self._metadata, self._stored = file.metadata, file.schema_arrow.names
        except (OSError, pa.ArrowException) as error:
            raise self.unreadable("Parquet", error) from None
        # A partitioned folder keeps some columns in its paths, as in year=2024/part-0.parquet.
        folders = (folder.split("=", 1) for folder in PurePath(label).parts[:-1] if "=" in folder)
        self._constants = {name: unquote(value) for name, value in folders if name not in self._stored}
        self.names = ["" if name.startswith("__index_level_") else name for name in self._stored] + list(
            self._constants
        )
        self.rows = self._metadata.num_rows
        self.small = self._metadata.num_rows * len(self.names) < 2**18
        self._groups = list(range(self._metadata.num_row_groups))

    def pieces(self) -> Sequence[Part]:
        pieces: list[Any] = []
        for group in self._groups:
            if not pieces or pieces[-1].rows >= _PIECE_ROWS:
                pieces.append(copy.copy(self))
                pieces[-1]._groups, pieces[-1].rows = [], 0
            pieces[-1]._groups.append(group)
            pieces[-1].rows += self._metadata.row_group(group).num_rows
        return pieces

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        names = [[*self._stored, *self._constants][position] for position in positions]
        stored = [name for name in names if name not in self._constants]
        try:
            with pq.ParquetFile(self.path, metadata=self._metadata, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(batch_rows(len(names)), self._groups, stored, use_threads=False):
                    yield [batch[name] if name in stored else self._constant(name, batch.num_rows) for name in names]
        except (OSError, pa.ArrowException) as error:
            raise self.unreadable("Parquet", error) from None

    def _constant(self, name: str, rows: int) -> Any:
        text = self._constants[name]
        if text == "__HIVE_DEFAULT_PARTITION__":
            return pa.nulls(rows)
        return pa.repeat(int(text) if text.isdecimal() and len(text) < 19 and str(int(text)) == text else text, rows)

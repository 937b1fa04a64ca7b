"""JSON Lines: one object a row."""

import gzip
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from ..errors import DataError
from .duck import sql_text, stream
from .part import FilePart
from .text import SMALL_BYTES

_OBJECTS = "read_ndjson_objects(getvariable('path'), hive_partitioning=false)"


class JsonLinesPart(FilePart):
    typed = False
    decimal = "."

    def __init__(self, path: str, label: str) -> None:
        super().__init__(path, label)
        self.small = self.size < SMALL_BYTES
        # Every row is looked at, because a key may be left out wherever its value is missing.
        batches = self._query(f"SELECT json_keys(json) FROM {_OBJECTS}", 1)
        self.names = list(dict.fromkeys(key for (keys,) in batches for key in keys.flatten().unique().to_pylist()))
        if not self.names:
            raise DataError(
                f"{self.label} is not JSON Lines. Write one object on each line, with no array around them."
            )

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        pointers = ("/" + self.names[i].replace("~", "~0").replace("/", "~1") for i in positions)
        fields = ", ".join(f"fields[{i + 1}]" for i in range(len(positions)))
        return self._query(
            f"SELECT {fields} FROM (SELECT json ->> [{', '.join(map(sql_text, pointers))}] AS fields FROM {_OBJECTS})",
            len(positions),
        )

    def places(self, rows: Sequence[int]) -> list[str]:
        wanted = set(rows)
        with gzip.open(self.path) if self.path.lower().endswith(".gz") else open(self.path, "rb") as file:
            numbers = islice((number for number, line in enumerate(file, 1) if line.strip()), max(rows) + 1)
            lines = {row: number for row, number in enumerate(numbers) if row in wanted}
        return [f"{self.label}, line {lines[row]} (data row {row + 1})" for row in rows]

    def _query(self, select: str, columns: int) -> Iterator[list[Any]]:
        try:
            yield from stream(select, self.path, columns)
        except OSError as error:
            raise self.unreadable("JSON Lines", error) from None

"""JSON Lines: one object a row. Its values are taken as text, and then read as those of any text are."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from ... import limits
from ...errors import DataError
from ..part import Piece
from .stored import FilePart

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class JsonLinesPart(FilePart):
    typed = False
    decimal = "."

    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        self._first_names = list(dict.fromkeys(chain.from_iterable(next(self._objects()))))

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        """It takes a pass, because a key may be left out wherever its value is missing."""
        return list(dict.fromkeys(chain.from_iterable(chain.from_iterable(self._objects()))))

    def matches(self, name: str) -> list[int]:
        return [self._first_names.index(name)] if name in self._first_names else super().matches(name)

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        names = self._first_names if max(positions) < len(self._first_names) else self.names
        for objects in self._objects():
            with self.stored.faults("JSON Lines"):
                columns = [_texts([row.get(names[position]) for row in objects]) for position in positions]
            yield Piece.of(columns)

    def places(self, rows: Sequence[int]) -> list[str]:
        numbers = (first + index for first, block in self._lines() for index, line in enumerate(block) if line.strip())
        wanted = set(rows)
        line_of = {row: line for row, line in enumerate(islice(numbers, max(rows) + 1)) if row in wanted}
        return [f"{self.label}, line {line_of[row]} (data row {row + 1})" for row in rows]

    def _lines(self) -> Iterator[tuple[int, list[bytes]]]:
        """In blocks, each with the number of its first."""
        rest, first = b"", 1
        for chunk, is_last in self.stored.chunks(self.options.encoding):
            block = (rest + chunk).split(b"\n")
            if max(map(len, block)) > limits.LINE_BYTES:
                raise DataError(f"{self.label} has a line longer than the limit of {limits.LINE_BYTES:,} bytes.")
            rest = b"" if is_last else block.pop()
            yield first, block
            first += len(block)

    def _objects(self) -> Iterator[list[dict[str, Any]]]:
        for first, block in self._lines():
            present = [line for line in block if line.strip()]
            objects = _decoded(present)
            if objects is None:
                number = next(
                    first + index for index, line in enumerate(block) if line.strip() and not _decoded([line])
                )
                raise DataError(
                    f"{self.label} is not JSON Lines at line {number}. It may be truncated. Write one object on each "
                    "line, in UTF-8, with no array around them."
                )
            yield objects


def _decoded(lines: list[bytes]) -> list[dict[str, Any]] | None:
    """None unless each line is one object."""
    try:
        objects = _DECODER.decode(f"[{b','.join(lines).decode()}]")
    except (ValueError, RecursionError):
        return None
    return objects if len(objects) == len(lines) and set(map(type, objects)) <= {dict} else None


def _texts(values: list[Any]) -> Any:
    if not set(map(type, values)) <= {str, type(None)}:
        values = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return pa.array(values, pa.string())

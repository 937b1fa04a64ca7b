"""The marks of a table's nulls, kept as the bits that they came in until a column's are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

_PADDING = 16  # bytes that a kernel may read past the last


class Bits(NamedTuple):
    """One column's: a bit for each row, which is set for a null. The lowest bit of a byte comes first."""

    packed: np.ndarray
    first: int  # the bit of row 0

    @classmethod
    def of_validity(cls, validity: np.ndarray, first: int, size: int) -> Bits:
        """From Arrow's bytes, whose bits are set for the rows that have a value."""
        used = validity[first // 8 : (first + size + 7) // 8]
        packed = np.zeros(len(used) + _PADDING, np.uint8)
        np.invert(used, out=packed[: len(used)])
        return cls(packed, first % 8)


class PackedNulls(Mapping[str, np.ndarray]):
    """By column, true or false for each of `size` rows from `start`."""

    def __init__(self, columns: Mapping[str, Bits], start: int, size: int) -> None:
        self._columns, self._start, self._size = columns, start, size

    def __getitem__(self, name: str) -> np.ndarray:
        packed, first = self._columns[name]
        byte, bit = divmod(first + self._start, 8)
        return np.unpackbits(packed[byte:], count=bit + self._size, bitorder="little")[bit:].view(bool)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def rows(self, start: int, size: int) -> PackedNulls:
        return PackedNulls(self._columns, self._start + start, size)

    def in_runs(self, name: str, *, count: int, stride: int, length: int) -> np.ndarray:
        """A column's marks in some runs of rows, as (count, length). The stride between them is a multiple of 8."""
        packed, first = self._columns[name]
        byte, bit = divmod(first + self._start, 8)
        places = np.add.outer(np.arange(count) * (stride // 8), np.arange(byte, byte + length // 8 + 2))
        return np.unpackbits(packed[places], axis=1, bitorder="little")[:, bit : bit + length].view(bool)

    def place(self, name: str) -> int:
        """Where a column's first bit lies in memory, counted in bits; or 0 if it has no nulls."""
        bits = self._columns.get(name)
        return 8 * bits.packed.ctypes.data + bits.first + self._start if bits else 0

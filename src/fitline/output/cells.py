"""Any column as the cells of a CSV file, in which text stays text."""

from __future__ import annotations

import re
from array import array
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# What a spreadsheet would run as a formula, unless it is just a number.
_FORMULA = (
    r"^(\s*[=@]."  # =A1, @SUM(A1)
    r"|\s*[-+].*[^\d.,\s%eE+-]"  # a sign, and later something that no number holds
    r"|\s*[-+].*\d\s*[-+]\s*\d"  # a sign, and later arithmetic: -1+2
    r"|[\t\r])"
)
_AS_PLAIN_TEXT = r"'\1"  # a leading apostrophe stops that


def spreadsheet_text(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would run it."""
    return re.sub(_FORMULA, _AS_PLAIN_TEXT, text)


def as_cells(column: pa.Array, separator: str, *, guard: bool) -> pa.Array:
    """As strings, in quotes where they need them. With `guard`, no text in it will run as a formula."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(column.type) and len(column.dictionary) < len(column):
        return as_cells(column.dictionary, separator, guard=guard).take(column.indices)
    cells = as_text(column).cast(pa.large_string())
    if _is_plain(column.type):
        return cells
    if guard:
        cells = pc.replace_substring_regex(cells, _FORMULA, _AS_PLAIN_TEXT, max_replacements=1)
    marks, text = f'{separator}"\r\n', bytes(text_of(cells))
    if not any(mark in text for mark in marks.encode()):
        return cells
    quote = scalar('"')
    quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells, '"', '""'), quote, scalar(""))
    return pc.if_else(pc.match_substring_regex(cells, f"[{marks}]"), quoted, cells)


def text_of(strings: pa.Array) -> memoryview:
    """Large strings end to end, without a copy."""
    _, offsets, text = strings.buffers()
    starts = memoryview(offsets).cast("q")[strings.offset :]
    return memoryview(text or b"")[starts[0] : starts[len(strings)]]


def scalar(text: str) -> pa.Scalar:
    """Arrow's own way of making one would import pandas."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(array("q", [0, len(text.encode())])), pa.py_buffer(text.encode())]
    return pa.Array.from_buffers(pa.large_string(), 1, buffers)[0]


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings: by Arrow's cast where that reads well, and otherwise by Python's `str`."""
    import pyarrow as pa

    if pa.types.is_string(column.type):
        return column
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    outer_name = str(kind).partition("<")[0]  # "list", of "list<item: string>"
    if _is_plain(kind) or "string" in outer_name or pa.types.is_null(kind):
        return column.cast(pa.large_string())
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.large_string())


def _is_plain(kind: pa.DataType) -> bool:
    """Whether Arrow writes the type as people would."""
    from pyarrow import types

    if types.is_duration(kind) or types.is_null(kind):
        return False
    return types.is_primitive(kind) or types.is_decimal(kind)

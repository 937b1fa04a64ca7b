"""Rows of numbers as text, in the fewest digits that read back to the same bits."""

import numpy as np
import orjson
import pyarrow as pa

from .cells import text_of


def number_rows(matrix: np.ndarray, lead: str, separator: str) -> pa.Array:
    """A string for each row: the one character `lead`, then the numbers between separators. A NaN is left empty.

    orjson finds the digits several times as fast as Arrow does. Its list, such as [1.5,null,2.0], is then edited.
    """
    values, width = matrix.ravel(), matrix.shape[1]
    text = np.frombuffer(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8).copy()
    text[[0, -1]] = ord(",")
    commas = np.flatnonzero(text == ord(","))  # value i lies between commas i and i + 1
    if separator != ",":
        text[commas] = ord(separator)
    starts = commas[::width].copy()
    text[starts] = ord(lead)

    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            edited = np.flatnonzero(~(np.floor(values) < values))  # whole, infinite or NaN
        if len(edited):
            ends = commas[edited + 1]
            surplus = _respell(text, values[edited], ends)
            text = _without(text, ends - surplus, ends)
            starts[1:] -= np.cumsum(np.bincount(edited // width, surplus, len(matrix))).astype(np.int64)
    return _strings(text, starts)


def _respell(text: np.ndarray, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Write infinities over their "null". It returns how much to cut from each value's end: "null", ".0" or a blank."""
    surplus = np.where(text[ends - 2] == ord("."), 2, 0) * (text[ends - 1] == ord("0"))
    surplus[np.isnan(values)] = len("null")
    for infinity, word in [(np.inf, b"inf "), (-np.inf, b"-inf")]:
        which = np.flatnonzero(values == infinity)
        text[ends[which, None] + np.arange(-len(word), 0)] = list(word)
        surplus[which] = word.count(b" ")
    return surplus


def _without(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The text with those spans cut out. They are every other string of an Arrow array, which is quick to filter."""
    edges = np.concatenate([[0], np.column_stack([starts, stops]).ravel(), [len(text)]])
    spans = _strings(text, edges)
    bits = bytes([0b01010101]) * (len(spans) // 8 + 1)
    every_other = pa.Array.from_buffers(pa.bool_(), len(spans), [None, pa.py_buffer(bits)])
    return np.frombuffer(text_of(spans.filter(every_other)), np.uint8)


def _strings(text: np.ndarray, edges: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(edges.astype(np.int64, copy=False)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(edges) - 1, buffers)

"""Arrow arrays as NumPy arrays. PyArrow's own conversions import pandas, which takes longer than most fits."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks or [pa.nulls(0, array.type)])


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def flags(array: Any) -> np.ndarray:
    """A boolean array, with whatever lies under its nulls."""
    if not len(array):
        return np.zeros(0, bool)
    bits = np.unpackbits(
        np.frombuffer(array.buffers()[1], np.uint8), count=array.offset + len(array), bitorder="little"
    )
    return bits[array.offset :].view(bool)


def values(array: Any, null: Any, dtype: Any = None) -> np.ndarray:
    """A primitive array's values, with `null` for its nulls. Without nulls it is a view."""
    kind = array.type
    if pa.types.is_boolean(kind):
        data = flags(array)
    else:
        letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
        size = kind.bit_width // 8
        data = np.frombuffer(array.buffers()[1] or b"", f"{letter}{size}", len(array), array.offset * size)
    if not array.null_count:
        return data
    filled = data.astype(dtype or data.dtype)
    filled[flags(array.is_null())] = null
    return filled


def encode(array: Any) -> tuple[np.ndarray, Any]:
    """Codes, with -1 for a null, and the distinct values."""
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        if pa.types.is_dictionary(array.type) and encoded.num_chunks > 1:
            encoded = encoded.cast(pa.dictionary(pa.int32(), _plain(encoded.type.value_type))).unify_dictionaries()
        encoded = whole(encoded)
    return values(encoded.indices.cast(pa.int32()), -1), encoded.dictionary.cast(_plain(encoded.type.value_type))


def matches(texts: Any, pattern: str, ignore_case: bool = False) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=ignore_case))


def _plain(kind: Any) -> Any:
    return pa.large_string() if is_text(kind) else kind


def from_floats(floats: np.ndarray) -> Any:
    """An Arrow array with a null for each NaN."""
    valid = np.packbits(~np.isnan(floats), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(floats), [pa.py_buffer(valid), pa.py_buffer(floats)])

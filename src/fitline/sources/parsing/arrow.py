"""Arrow arrays as NumPy arrays. PyArrow's own conversions import pandas, which takes longer than most fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...threads import ordered_map, thread_count
from ..columns import float_type_for
from ..nulls import Bits

_SHARE = 2**18  # the fewest rows that are worth a thread to encode


def whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks or [pa.nulls(0, array.type)])


def end_to_end(columns: Sequence[Any]) -> Any:
    """Columns of one type as one array, the first on top."""
    chunks = [chunk for each in columns for chunk in (each.chunks if isinstance(each, pa.ChunkedArray) else [each])]
    return whole(pa.chunked_array(chunks, columns[0].type))


def with_empty_as_null(texts: Any) -> Any:
    if texts.null_count or texts.offset or not len(texts):
        return texts
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32 if pa.types.is_string(texts.type) else np.int64, len(texts) + 1)
    if (is_filled := edges[1:] != edges[:-1]).all():
        return texts
    return pa.Array.from_buffers(texts.type, len(texts), [_bits(is_filled), offsets, data])


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def as_text(array: Any) -> Any:
    """In one of the two types of text that all of Arrow's functions take."""
    kind = array.type
    return array if pa.types.is_string(kind) or pa.types.is_large_string(kind) else array.cast(pa.large_string())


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


def numbers(array: Any) -> np.ndarray:
    """Numbers or booleans, with NaN for the nulls."""
    if not array.null_count or pa.types.is_floating(array.type):
        return values(array, np.nan)
    return values(array, np.nan, float_type_for(values(array, 0)))


def unwrapped(array: Any) -> Any:
    """Numbers that lie in one piece and have no nulls, as a view. Anything else is left as it is."""
    is_numeric = pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
    return values(array.chunk(0), None) if is_numeric and array.num_chunks == 1 and not array.null_count else array


def split_nulls(array: Any) -> tuple[Any, Bits | None]:
    """Numbers as a view that holds anything under the nulls, and where those are. Other types are left as they are."""
    if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
        return array, None
    array = whole(array)
    validity, data = array.buffers()
    bare = pa.Array.from_buffers(array.type, len(array), [None, data], offset=array.offset)
    return values(bare, None), Bits.of_validity(np.frombuffer(validity, np.uint8), array.offset, len(array))


def encode(array: Any) -> tuple[np.ndarray, Any]:
    """Codes, with -1 for a null, and the distinct values."""
    has_dictionaries = isinstance(array, pa.ChunkedArray) and pa.types.is_dictionary(array.type)
    if has_dictionaries and any(chunk.dictionary.null_count for chunk in array.chunks):  # which Arrow cannot unify
        array = array.cast(array.type.value_type)
    encoded = array
    if not pa.types.is_dictionary(array.type):
        share = max(_SHARE, -(-len(array) // thread_count()))  # joining the shares' dictionaries takes one thread
        pieces = [array[start : start + share] for start in range(0, len(array) or 1, share)]
        encoded = pa.chunked_array(ordered_map(lambda piece: whole(piece.dictionary_encode()), pieces))
    if isinstance(encoded, pa.ChunkedArray):
        if encoded.num_chunks > 1:
            encoded = encoded.cast(pa.dictionary(pa.int32(), _plain(encoded.type.value_type))).unify_dictionaries()
        encoded = whole(encoded)
    return values(encoded.indices.cast(pa.int32()), -1), encoded.dictionary.cast(_plain(encoded.type.value_type))


def matches(texts: Any, pattern: str, ignore_case: bool = False) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=ignore_case))


def _plain(kind: Any) -> Any:
    return pa.large_string() if is_text(kind) else kind


def from_flags(marks: np.ndarray) -> Any:
    return pa.Array.from_buffers(pa.bool_(), marks.size, [None, _bits(marks)])


def _bits(marks: np.ndarray) -> Any:
    return pa.py_buffer(np.packbits(marks, bitorder="little"))


def from_texts(texts: Sequence[str | bytes], kind: Any = None) -> Any:
    encoded = [text.encode() if isinstance(text, str) else text for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        kind or pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )

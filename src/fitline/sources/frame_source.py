"""A table that is already in Python, as a source: all its rows in one batch."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from .columns import NUMBER, Batch, Reading, stored_as
from .file import NO_OPTIONS
from .frames import MemoryPart, is_numpy_number
from .matrices import MatrixColumns
from .nulls import Bits, PackedNulls
from .parsing.converting import Unsettled
from .parsing.settling import reading_notes, settle
from .part import PEEK_ROWS
from .source import MemorySource, Request
from .streams import Converter
from .watch import Watch


def frame_source(part: MemoryPart, request: Request) -> MemorySource:
    """Numbers that are wanted as numbers are taken as they are. The other columns are read as a file's would be."""
    names = list(dict.fromkeys([*request.values, *request.labels]) if request.labels else request.values)
    not_numbers = {name for name, known in request.known.items() if known.kind != NUMBER}.union(request.labels)
    pieces = part.named_pieces(names, apart=not_numbers)
    size = len(pieces[0].values if pieces else next(part.read([0]))[0])

    readings: dict[str, Any] = dict.fromkeys(names)
    matrices, vectors, others = [], {}, {}
    nulls: dict[str, Bits] = {}
    for piece in pieces:
        name, raw = piece.names[0], piece.values
        if piece.is_matrix:
            matrices.append(piece)
            readings.update(dict.fromkeys(piece.names, _reading_of_numbers(raw.dtype)))
            continue
        if getattr(raw, "null_count", 0) and name not in not_numbers:
            from .parsing.arrow import split_nulls

            raw, marks = split_nulls(raw)
            if marks is not None:
                nulls[name] = marks
        if is_numpy_number(getattr(raw, "dtype", None)) and name not in not_numbers:
            vectors[name], readings[name] = raw, _reading_of_numbers(raw.dtype)
        else:
            others[name] = raw
    if request.known:
        readings = dict(zip(names, map(request.known.get, names, readings.values())))

    labels = {}
    if others:
        converted, their_readings = _converted(others, part, request)
        vectors, labels = vectors | converted.values, converted.labels
        readings |= their_readings
    values = MatrixColumns(matrices, vectors) if matrices else {name: vectors[name] for name in request.values}
    whole = Batch(size, values, labels, locate=part.places, nulls=PackedNulls(nulls, 0, size) if nulls else {})
    return MemorySource(whole, readings, find_notes=partial(_notes, whole, readings, request))


@lru_cache(maxsize=64)
def _reading_of_numbers(dtype: np.dtype) -> Reading:
    return Reading(NUMBER, stored_as=stored_as(dtype))


def _converted(raw: dict[str, Any], part: MemoryPart, request: Request) -> tuple[Batch, dict[str, Reading]]:
    """The first rows settle how each column is read, unless a later value does not fit."""
    request = request._replace(values=[name for name in request.values if name in raw])
    columns = list(raw.values())

    def convert(complete: bool) -> tuple[Batch, dict[str, Reading]]:
        seen = columns if complete else [column[:PEEK_ROWS] for column in columns]
        readings = settle(list(raw), [seen], request, part, NO_OPTIONS, part.places, complete=complete)
        return Converter(request, readings, NO_OPTIONS).batch(columns, 0, part.places), readings

    try:
        return convert(complete=len(columns[0]) <= PEEK_ROWS)
    except Unsettled:
        return convert(complete=True)


def _notes(whole: Batch, readings: dict[str, Reading], request: Request) -> list[str]:
    notes = reading_notes(readings, request)
    if request.observations:
        notes += Watch.of(whole, request, sampled=True).notes_on_codes(request.values)
    return notes

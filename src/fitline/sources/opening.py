"""From whatever the user passes as data to a source of the wanted columns."""

import os
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..display import quote
from ..errors import DataError
from .columns import NUMBER
from .converting import Unsettled
from .file import NO_OPTIONS, PARQUET, File, is_path
from .frames import MemoryPart, frame_part
from .part import PEEK_ROWS, Part
from .settling import reading_notes, settle
from .source import MemorySource, Request, Source
from .streams import Converter, StreamSource

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_UNREAD = (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".feather", ".arrow", ".dta", ".sav", ".rds", ".pkl", ".npy")
# How the fitted file was read carries over to new files. Its layout does not: each file's own header shows that.
INHERITED = ("decimal", "thousands", "encoding", "missing", "date_format")


@dataclass(frozen=True)
class OnCluster:
    """Files for the workers of the current Dask client to read. Only their sums travel.

    Args:
        files: paths, a glob or a `File`, which every worker must be able to open.

    Example:
        >>> data = fitline.OnCluster("/shared/sales/*.parquet")
        >>> with distributed.Client("tcp://scheduler:8786"):  # doctest: +SKIP
        ...     model = fitline.fit("sales ~ price", data)
    """

    files: Any


@dataclass(slots=True)
class OpenTable:
    """Data whose column names are known, and whose rows have not been read."""

    parts: list[Part]
    options: File = NO_OPTIONS
    distributed: bool = False

    def others(self, taken: Collection[str], named: Collection[str]) -> list[str]:
        """The columns that `.` stands for: all with a name that are not `taken`. Those `named` keep that spelling."""
        part = self.parts[0]
        skipped, spellings = set(map(part.position, taken)), {part.position(name): name for name in named}
        return [
            spellings.get(position, name)
            for position, name in enumerate(part.names)
            if name and position not in skipped
        ]

    def select(self, request: Request) -> Source:
        if isinstance(self.parts[0], MemoryPart):
            return _in_memory(self.parts[0], request)
        if self.distributed:
            from .cluster import ClusterSource

            return ClusterSource(self.parts, request, self.options)
        source = StreamSource(self.parts, request, self.options)
        return source.in_memory() if len(self.parts) <= 8 and all(part.small for part in self.parts) else source


def open_table(data: Any, wanted: Collection[str], inherited: File = NO_OPTIONS) -> OpenTable:
    """`wanted` names columns that the header is sure to have."""
    if isinstance(data, OnCluster):
        return replace(open_table(data.files, wanted, inherited), distributed=True)
    if is_dask(data):
        from .cluster import frame_parts

        return OpenTable(frame_parts(data), distributed=True)
    if not isinstance(data, File) and not is_path(data):
        return OpenTable([frame_part(data)])
    file = data if isinstance(data, File) else File(data)
    marks_given = file.decimal or file.thousands
    names = [name for name in INHERITED[2 if marks_given else 0 :] if getattr(file, name) is None]
    options = replace(file, **{name: getattr(inherited, name) for name in names})
    parts = [_file_part(path, options, wanted) for path in file.paths()]
    if parts[0].decimal:
        options = replace(options, decimal=parts[0].decimal, thousands=None)
    return OpenTable(parts, options)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _file_part(path: str, options: File, wanted: Collection[str]) -> Part:
    from .spool import Spool

    spools = options._spools
    try:
        if path == "-" and path not in spools:
            spools[path] = Spool(sys.stdin.buffer)
        elif path not in spools and not os.path.isfile(path):
            with open(path, "rb") as pipe:
                spools[path] = Spool(pipe)
        readable = spools[path].path if path in spools else path
        with open(readable, "rb") as file:
            is_parquet = file.read(4) == b"PAR1"
    except OSError as error:
        raise DataError(f"{quote(path)} cannot be opened: {error.strerror}.") from None
    return _format(readable, "standard input" if path == "-" else path, options, wanted, is_parquet)


def _format(path: str, label: str, options: File, wanted: Collection[str], is_parquet: bool) -> Any:
    name = path.lower().removesuffix(".gz")
    if is_parquet or name.endswith(PARQUET):
        from .parquet import ParquetPart

        return ParquetPart(path, label)
    if name.endswith(_WORKBOOKS):
        from .excel import ExcelPart

        return ExcelPart(path, label, options, wanted)
    if name.endswith(_JSON_LINES):
        from .json_lines import JsonLinesPart

        return JsonLinesPart(path, label)
    if name.endswith(_UNREAD):
        raise DataError(
            f"{quote(label)} is in a format that fitline does not read. Unpack it, or save it as CSV or Parquet."
        )
    from .delimited import DelimitedPart

    return DelimitedPart(path, label, options, wanted)


def _in_memory(part: Part, request: Request) -> MemorySource:
    names = list(dict.fromkeys([*request.values, *request.labels]))
    (columns,) = part.read([part.position(name) for name in names] or [0])
    nulls: dict[str, Any] = {}
    for index, name in enumerate(names):
        is_number = name not in request.known or request.known[name].kind == NUMBER
        if getattr(columns[index], "null_count", 0) and is_number and name not in request.labels:
            from .arrow import split_nulls

            columns[index], marks = split_nulls(columns[index])
            nulls |= {} if marks is None else {name: marks}

    def convert(complete: bool) -> MemorySource:
        whole = complete or len(columns[0]) <= PEEK_ROWS
        seen = columns if whole else [column[:PEEK_ROWS] for column in columns]
        readings = settle(names, [seen], request, part, NO_OPTIONS, part.places, complete=whole)
        source = MemorySource(Converter(request, readings, NO_OPTIONS).batch(columns, 0, part.places), readings)
        source.whole.nulls = nulls
        source.notes = reading_notes(readings, request)
        return source

    try:
        return convert(complete=False)
    except Unsettled:
        return convert(complete=True)

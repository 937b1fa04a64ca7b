"""From whatever the user passes as data to a source of the wanted columns."""

import os
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..display import quote
from ..errors import DataError
from .file import NO_OPTIONS, File, is_path
from .frame_source import frame_source
from .frames import MemoryPart, frame_part
from .lagging import as_stored, follows_time, with_lags
from .part import Part
from .source import Request, Source
from .streams import StreamSource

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
        skipped, spellings = set(part.positions(taken)), dict(zip(part.positions(named), named))
        return [
            spellings.get(position, name)
            for position, name in enumerate(part.names)
            if name and position not in skipped
        ]

    def select(self, request: Request) -> Source:
        if follows_time(request):
            return with_lags(self.select(as_stored(request)), request)
        if isinstance(self.parts[0], MemoryPart):
            return frame_source(self.parts[0], request)
        if self.distributed:
            from .cluster import ClusterSource

            return ClusterSource(self.parts, request, self.options)
        source = StreamSource(self.parts, request, self.options)
        if (last := self.options._last_source) is not None:
            if last:
                source.take_over(last.pop())
            last.append(source)
        if not source.is_small:
            return source
        held = source.in_memory()
        held.whole.compiled = False  # NumPy is done with so small a file before Numba would have loaded
        return held


def open_table(data: Any, wanted: Collection[str], inherited: File = NO_OPTIONS) -> OpenTable:
    """`wanted` names columns that the header is likely to have."""
    if isinstance(data, OnCluster):
        return replace(open_table(data.files, wanted, inherited), distributed=True)
    if is_dask(data):
        from .cluster import frame_parts

        return OpenTable(frame_parts(data, wanted), distributed=True)
    if not isinstance(data, File) and not is_path(data):
        return OpenTable([frame_part(data, wanted)])
    file = data if isinstance(data, File) else File(data)
    marks_given = file.decimal or file.thousands
    names = [name for name in INHERITED[2 if marks_given else 0 :] if getattr(file, name) is None]
    options = replace(file, **{name: getattr(inherited, name) for name in names})
    parts = _file_parts(options, wanted)
    if parts[0].decimal:
        options = replace(options, decimal=parts[0].decimal, thousands=None)
    return OpenTable(parts, options)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _file_parts(options: File, wanted: Collection[str]) -> list[Part]:
    from .formats import open_file
    from .spool import Spool

    parts: list[Any] = []
    for path in options.paths():
        try:
            if path not in options._spools and (path == "-" or not os.path.isfile(path)):  # it can be read only once
                with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as pipe:
                    options._spools[path] = Spool(pipe)
        except OSError as error:
            raise DataError(f"{quote(path)} cannot be opened: {error.strerror}.") from None
        readable = options._spools[path].path if path in options._spools else path
        label = "standard input" if path == "-" else path
        parts.append(open_file(readable, label, options, wanted, previous=parts[-1] if parts else None))
    return parts

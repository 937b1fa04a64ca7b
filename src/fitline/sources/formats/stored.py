"""A file's bytes, unpacked if it is compressed; and what the parts of all files share."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from typing import IO, Any

from ...display import listing, printable, quote
from ...errors import DataError, FitlineError
from ..file import File
from ..part import Part, Piece
from ..spool import Spool

BLOCK_BYTES = 2**22
# How each kind of compressed file starts, by the module that opens it. Every one verifies its checksum.
_COMPRESSIONS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh\d1AY&SY)|(?P<lzma>\xfd7zXZ\0)|(?P<pyarrow>\x28\xb5\x2f\xfd)|(?P<zipfile>PK\x03\x04)"
)
_USUAL_COMPRESSION = 8


class Stored:
    """`name` and `start` are those of the contents: the name without its compression's suffix, and the first bytes."""

    def __init__(self, path: str, label: str) -> None:
        self.path, self.label, self.name = os.path.abspath(path), printable(label), label
        self._stamp, self._compression = self._current_stamp(), None
        with self.opened() as file:
            self.start = file.read(512)
        if not self.start:
            raise DataError(f"{self.label} is empty: it has no header and no rows.")
        self.size = self._stamp[0]
        if (match := _COMPRESSIONS.match(self.start)) and (name := self._name_inside(match.lastgroup)):
            self._compression, self.name, self.size = match.lastgroup, name, self.size * _USUAL_COMPRESSION
            with self.opened() as file:
                self.start = file.read(512)

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with self.faults("a compressed file" if self._compression else "a file"), ExitStack() as stack:
            if self._compression is None:
                yield stack.enter_context(open(self.path, "rb"))
                return
            module: Any = import_module(self._compression)
            if self._compression == "zipfile":
                yield stack.enter_context(stack.enter_context(module.ZipFile(self.path)).open(self.name))
            elif self._compression == "pyarrow":
                yield stack.enter_context(io.BufferedReader(module.input_stream(self.path, compression="zstd")))
            else:
                yield stack.enter_context(module.open(self.path))

    @property
    def plain_path(self) -> str:
        """For a format that has to seek."""
        return self._unpacked.path if self._compression else self.path

    def chunks(self, encoding: str | None = None) -> Iterator[tuple[bytes, bool]]:
        """Its text as UTF-8, and whether each chunk is the last. Only a whole file makes a short chunk."""
        with self.opened() as file:
            stream: Any = io.TextIOWrapper(file, encoding, "surrogateescape", newline="") if encoding else file

            length = BLOCK_BYTES if self._compression else min(BLOCK_BYTES, self.size)  # as much is allocated

            def read() -> bytes:
                chunk = stream.read(length) + stream.readline(length)  # whole lines seldom need cutting again
                # A byte that would not decode comes out as one that is not UTF-8, for the reader to name.
                return chunk.encode(errors="surrogatepass") if encoding else chunk

            chunk = read().removeprefix(b"\xef\xbb\xbf")
            while len(following := read()) >= BLOCK_BYTES:
                if chunk.endswith(b"\r"):  # which may be half of a line's end
                    chunk, following = chunk[:-1], b"\r" + following
                yield chunk, False
                chunk = following
            yield chunk + following, True

    @contextmanager
    def faults(self, kind: str) -> Iterator[None]:
        """Each library has its own errors for a damaged file."""
        try:
            yield
        except (FitlineError, MemoryError):
            raise
        except Exception as error:
            self.require_unchanged()
            if isinstance(error, PermissionError | FileNotFoundError):
                raise DataError(f"{quote(self.label)} cannot be opened: {error.strerror}.") from None
            reason = printable(str(error).strip().partition("\n")[0])[:300]
            raise DataError(
                f"{self.label} cannot be read as {kind}. It may be truncated or damaged: {reason}"
            ) from None

    def require_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise DataError(f"{self.label} changed while it was being read. Wait until it is written, or use a copy.")

    def _current_stamp(self) -> tuple[int, int]:
        try:
            status = os.stat(self.path)
        except OSError:
            return 0, 0
        return status.st_size, status.st_mtime_ns

    def _name_inside(self, compression: str | None) -> str | None:
        """None for a workbook, which is a zip of its own parts."""
        if compression != "zipfile":
            return re.sub(r"(?i)\.(gz|bz2|xz|zstd?)$", "", self.name)
        from zipfile import ZipFile

        with self.faults("a zip file"), ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if "[Content_Types].xml" in names or "mimetype" in names:
            return None
        if len(names) != 1:
            found = listing(map(quote, names)) or "nothing"
            raise DataError(f"{self.label} must be a zip of one file, and it holds {found}. Unpack it.")
        return names[0]

    @cached_property
    def _unpacked(self) -> Spool:
        with self.opened() as file:
            return Spool(file)


class FilePart(Part):
    may_lack_header = False

    def __init__(self, stored: Stored, options: File, wanted: Collection[str], previous: FilePart | None) -> None:
        self.stored, self.options = stored, options
        self.path, self.label, self.size = stored.path, stored.label, stored.size
        self.open(wanted, previous)

    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        """Find the columns' `names`."""
        raise NotImplementedError

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        raise NotImplementedError

    def require_unchanged(self) -> None:
        self.stored.require_unchanged()

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        self.require_unchanged()
        if (left := self.options.rows) is None:
            yield from self.all_pieces(positions)
        else:
            for columns in (columns for piece in self.all_pieces(positions) for columns in piece.read()):
                yield Piece.of([column[:left] for column in columns])
                if (left := left - len(columns[0])) <= 0:
                    break
        self.require_unchanged()

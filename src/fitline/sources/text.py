"""Delimited text as Python's `csv` sees it: the first rows, the line of a fault, and a tidy copy if one is needed."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from ..display import quote
from ..errors import DataError
from .file import File
from .header import HEADER_ROWS, filled, find_header, require_header
from .part import FilePart
from .spool import Spool

SMALL_BYTES = 2**21
LONGEST_LINE = 2_000_000
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class TextPart(FilePart):
    typed = False

    def __init__(self, path: str, label: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, label)
        self._options = options
        with open(path, "rb") as file:
            self._compressed = file.read(2) == b"\x1f\x8b"
        self._tidied: Spool | None = None
        self.small = self.size * (8 if self._compressed else 1) < SMALL_BYTES
        with self._text() as text:
            lines = list(islice(iter(lambda: text.readline(LONGEST_LINE), ""), (options.skip or 0) + HEADER_ROWS))
        if any("\0" in line for line in lines):
            raise self._wrong_encoding(next(number for number, line in enumerate(lines, 1) if "\0" in line), "NUL")
        if any(len(line) >= LONGEST_LINE for line in lines):
            raise DataError(f"{self.label} has a line longer than the limit of {LONGEST_LINE:,} characters.")
        header_lines = self._find_layout(lines, wanted)
        self._padding = re.compile(f'(?<=") +(?=[{re.escape(str(self.separator))}\r\n])')
        self._spaced = any(re.search(re.escape(str(self.separator)) + '  +"', line) for line in lines)
        # DuckDB skips to the first row by rules of its own, which agree with `csv` only if what it skips is plain.
        endings = {line[len(line.rstrip("\r\n")) :] for line in lines} - {""}
        plain = (
            len(endings) < 2
            and header_lines == self._header + 1
            and not any('"' in line for line in lines[: self._header])
        )
        if options.encoding or self._spaced or not plain:
            self._tidy()

    def last_cells(self) -> list[str]:
        if self._compressed and not self._tidied:
            return []
        with open(self._tidied.path if self._tidied else self.path, "rb") as file:
            file.seek(max(file.seek(0, io.SEEK_END) - 4096, 0))
            lines = file.read().decode(errors="replace").splitlines()[not self._tidied or file.tell() > 4096 :]
        return [cell for row in list(filter(filled, self._reader(lines, str(self.separator))))[-3:] for cell in row]

    def places(self, rows: Sequence[int]) -> list[str]:
        wanted = set(rows)
        records = islice(self._records(strict=False), max(rows) + 1)
        lines = {row: line for row, (line, _) in enumerate(records) if row in wanted}
        return [f"{self.label}, line {lines.get(row, '?')} (data row {row + 1})" for row in rows]

    def _find_layout(self, lines: list[str], wanted: Collection[str]) -> int:
        """Choose the separator and header that hold the wanted names, and under which the rows are most regular.

        Returns how many lines there are up to the end of the header.
        """
        skip, best = self._options.skip or 0, None
        if not any(line.strip() for line in lines[skip:]):
            raise DataError(
                f"{self.label} is empty{' after the lines skipped' * bool(skip)}: it has no header and no rows."
            )
        for separator in self._options.separator or ",;\t|":
            with self._faults():
                rows = list(self._reader(lines, separator))
            above = len(list(self._reader(lines[:skip], separator)))
            header, found = find_header(rows[above:] or [[]], wanted)
            header += above
            body = [row for row in rows[header + 1 :] if filled(row)]
            width = len(rows[header]) if header < len(rows) else 0
            regular = sum(len(row) == width for row in body) >= len(body) / 2
            merit = found, width > 1, regular, width
            if width and (best is None or merit > best[0]):
                best = merit, separator, header, rows[header], body
        if best is None:
            raise DataError(f"{self.label} has no header after the lines skipped. Check --skip.")
        (found, *_), self.separator, self._header, cells, body = best
        require_header(cells, found, f"the first row of {self.label}")
        self.names = [cell.strip() for cell in cells]
        while (
            len(self.names) > 1 and not self.names[-1] and not any(filled(row[len(self.names) - 1 :]) for row in body)
        ):
            self.names.pop()
        # R's write.table leaves the row labels without a heading.
        if body and all(len(row) == len(cells) + 1 for row in body) and any(row[-1] for row in body):
            quoted = all(line.startswith('"') for line in lines[self._header :] if line.strip())
            self.names[:0] = [""] * (quoted and len({row[0] for row in body}) == len(body))
        reader = self._reader(lines, str(self.separator))
        return [reader.line_num for _ in islice(reader, self._header + 1)][-1]

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each row of data with the line that it starts on."""
        with self._text() as text:
            reader = self._reader(text, str(self.separator))
            for _ in islice(reader, self._header + 1):
                pass
            line, skipped = reader.line_num + 1, reader.line_num
            lines = (self._padding.sub("", line) if '" ' in line else line for line in text)
            reader = self._reader(lines, str(self.separator), strict, self._spaced or not strict)
            try:
                for record in reader:
                    if len(record) > 1 or filled(record) or len(self.names) == 1:
                        yield line, record or [""]
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{self.label}, line {line} has a quoted value that does not end properly ({error}). The file may "
                    'be truncated. Otherwise close the quote, and double any " inside it.'
                ) from None

    def _tidy(self) -> None:
        """Copy the rows as UTF-8 with one kind of line end, which is all that DuckDB reads, or name the faulty line."""
        spool, width = Spool(), len(self.names)
        with open(spool.path, "w", encoding="utf-8", errors="backslashreplace", newline="") as copy:
            writer = csv.writer(copy, delimiter=str(self.separator), lineterminator="\n")
            for line, record in self._records(strict=True):
                if len(record) != width and filled(record[width:] if len(record) > width else record):
                    cause = "A value is absent, the line is a footnote, or the file is truncated."
                    if len(record) > width:
                        cause = f"Put quotes around any value that contains {quote(self.separator)}."
                    raise DataError(
                        f"{self.label}, line {line} has {len(record)} fields where the header has {width}: "
                        f"{quote(str(self.separator).join(record))}. {cause} Correct the line, or check --separator."
                    )
                writer.writerow(record if len(record) == width else (record + [""] * width)[:width])
        self._tidied = spool

    def _reader(self, lines: Any, separator: str, strict: bool = False, trim: bool = True) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=trim, strict=strict)

    @contextmanager
    def _text(self, errors: str = "strict") -> Iterator[IO[str]]:
        encoding = self._options.encoding or "utf-8"
        encoding = "utf-8-sig" if encoding.lower().replace("-", "") == "utf8" else encoding
        with self._faults(), gzip.open(self.path) if self._compressed else open(self.path, "rb") as binary:
            yield io.TextIOWrapper(binary, encoding, errors, newline="")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            with self._text(errors="replace") as text:
                line = next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)
            raise self._wrong_encoding(line, f"0x{error.object[error.start]:02x}") from None
        except (OSError, EOFError, zlib.error, csv.Error, UnicodeError) as error:
            raise self.unreadable("delimited text", error) from None

    def _wrong_encoding(self, line: int, byte: str) -> DataError:
        return DataError(
            f"{self.label}, line {line} is not {self._options.encoding or 'UTF-8'} text (byte {byte}). Name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16 (encoding= in Python)."
        )

"""Delimited text. DuckDB reads it; Python's `csv` peeks at the first rows, and finds the line when there is a fault."""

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
from .converting import Unsettled
from .duck import sql_text, stream
from .file import File
from .header import PEEK_ROWS, filled, find_header, require_header
from .numbers import MISSING_WORDS, literal
from .part import FilePart, ReadAgain
from .spool import Spool

SMALL_BYTES = 2**21
_LONGEST_LINE = 2_000_000


class DelimitedPart(FilePart):
    typed = False

    def __init__(self, path: str, label: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, label)
        self._options = options
        self._compressed = path.lower().endswith(".gz")
        self._tidied: Spool | None = None
        self.small = self.size * (8 if self._compressed else 1) < SMALL_BYTES
        with self._text() as text:
            lines = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), (options.skip or 0) + PEEK_ROWS))
        if any("\0" in line for line in lines):
            raise self._wrong_encoding(next(number for number, line in enumerate(lines, 1) if "\0" in line), "NUL")
        if any(len(line) >= _LONGEST_LINE for line in lines):
            raise DataError(f"{self.label} has a line longer than the limit of {_LONGEST_LINE:,} characters.")
        self._find_layout(lines, wanted)
        if options.encoding or any(re.search(re.escape(str(self.separator)) + '  +"', line) for line in lines):
            self._tidy()

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        words = (*MISSING_WORDS, *self._options.missing_words)
        # DuckDB's `nullstr` is the quick way, but it covers every column, and in text "NA" can be a level.
        native = set(positions) <= set(numeric) and not {'"', self.separator} & set("".join(words))
        absent = sorted({spell(word) for word in words for spell in (str, str.lower, str.upper)}) if native else [""]
        types = (f"c{i}: '{'DOUBLE' if native and i in numeric else 'VARCHAR'}'" for i in range(len(self.names)))
        # A pattern, not IN: DuckDB makes a long IN list into a join, which returns the rows out of order.
        pattern = sql_text(f"(?i) *({'|'.join(map(literal, words))}) *")
        number = (
            "coalesce(TRY_CAST(c{0} AS DOUBLE), (CASE WHEN NOT regexp_full_match(c{0}, {1}) THEN c{0} END)::DOUBLE)"
        )
        fields = [number.format(i, pattern) if i in numeric and not native else f"c{i}" for i in positions]
        compression = "gzip" if self._compressed and not self._tidied else "none"
        query = (
            f"SELECT {', '.join(fields)} FROM read_csv(getvariable('path'), auto_detect=false, header=false, "
            f"skip={0 if self._tidied else self._header + 1}, delim={sql_text(str(self.separator))}, quote='\"', "
            f"escape='\"', comment='', hive_partitioning=false, compression='{compression}', "
            f"buffer_size={4 * _LONGEST_LINE}, nullstr=[{', '.join(map(sql_text, absent))}], "
            f"columns={{{', '.join(types)}}})"
        )
        try:
            yield from stream(query, self._tidied.path if self._tidied else self.path, len(positions))
        except OSError as error:
            self.check_unchanged()
            if numeric and "Conversion Error" in str(error):
                raise Unsettled from None
            if self._tidied:
                raise self.unreadable("delimited text", error) from None
            self._tidy()
            raise ReadAgain from None

    def places(self, rows: Sequence[int]) -> list[str]:
        wanted = set(rows)
        records = islice(self._records(strict=False), max(rows) + 1)
        lines = {row: line for row, (line, _) in enumerate(records) if row in wanted}
        return [f"{self.label}, line {lines.get(row, '?')} (data row {row + 1})" for row in rows]

    def _find_layout(self, lines: list[str], wanted: Collection[str]) -> None:
        """Choose the separator and header that hold the wanted names, and under which the rows are most regular."""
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
            labels = [row[0] for row in body]
            if len(set(labels)) == len(labels) and (lines[-1].startswith('"') or not any(map(_is_digits, labels))):
                self.names.insert(0, "")

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each row of data with the line that it starts on."""
        with self._text() as text:
            reader = self._reader(text, str(self.separator))
            for _ in islice(reader, self._header + 1):
                pass
            line, skipped = reader.line_num + 1, reader.line_num
            reader = self._reader(text, str(self.separator), strict)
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

    def _reader(self, lines: Any, separator: str, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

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


def _is_digits(text: str) -> bool:
    return text.lstrip("+-$").replace(".", "").isdigit()

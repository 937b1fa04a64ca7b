"""Delimited text. It is cut into blocks of whole rows, and Arrow parses each on whichever thread is free."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import limits
from ...advice import file_option
from ...display import quote
from ...errors import DataError
from ..part import Piece, RawColumns
from . import header, lines
from .dialect import Dialect, find_dialect
from .lines import Quotes, Records
from .stored import FilePart

_STAND_IN = "\x1f"  # for a separator that is not ASCII, which Arrow does not take
_FOOTNOTE_BYTES = 2**14
WHOLE_ROW = -1  # as the last of some positions, it stands for a column of a line feed and then each row's own text


class _Block(NamedTuple):
    text: bytes
    line: int  # its first
    is_plain: bool  # as `Quotes.are_plain`

    def line_at(self, offset: int) -> int:
        return self.line + lines.count_lines(self.text[:offset])


class DelimitedPart(FilePart):
    typed = False
    may_lack_header = True
    _dialect: Dialect

    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        self._wide_separator = None if (self.options.separator or "").isascii() else self.options.separator
        if isinstance(previous, DelimitedPart) and previous._dialect.also_fits(
            self.stored.start, previous.stored.start
        ):
            self._dialect = previous._dialect
        else:
            start, _ = next(self._chunks(skipped=0))
            skip = self.options.skip or 0
            first_lines = start[lines.after_lines(start, skip) : lines.after_lines(start, skip + header.HEADER_ROWS)]
            self._require_text(_Block(first_lines, 1 + skip, True), is_whole=False)
            options = replace(self.options, separator=_STAND_IN) if self._wide_separator else self.options
            self._dialect = find_dialect(start, options, wanted, self.label)
        self.names, self.separator = self._dialect.table.names, self._dialect.separator
        self._left_out = dict(self._dialect.left_out)

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        return (Piece(partial(self._parse, block, list(positions))) for block in self._blocks())

    def has_rows_for(self, separator: str | None) -> bool:
        """Whether `WHOLE_ROW` would give just the named columns, with this between them."""
        return self.separator == separator and self._dialect.fields == len(self.names)

    def places(self, rows: Sequence[int]) -> list[str]:
        line_of, start = {}, 0
        for block in self._blocks():
            block = self._regular(block)
            starts = self._rows(block).starts
            within, line, offset = sorted(row - start for row in rows if 0 <= row - start < len(starts)), block.line, 0
            for row in within:
                line, offset = line + lines.count_lines(block.text[offset : starts[row]]), starts[row]
                line_of[start + row] = line
            if (start := start + len(starts)) > max(rows):
                break
        return [f"{self.label}, line {line_of.get(row, '?')} (data row {row + 1})" for row in rows]

    def notes(self) -> list[str]:
        return header.left_out_note(self.label, "line", self._left_out)

    def second_table(self, row: int) -> DataError | None:
        return header.second_table_at(self, self._dialect.table, row)

    def _chunks(self, skipped: int) -> Iterator[tuple[bytes, bool]]:
        for chunk, is_last in self.stored.chunks(self.options.encoding):
            offset = lines.after_lines(chunk, skipped)
            skipped -= lines.count_lines(chunk[:offset])
            if self._wide_separator:
                yield chunk[offset:].replace(self._wide_separator.encode(), _STAND_IN.encode()), is_last
            else:
                yield chunk[offset:], is_last

    def _blocks(self) -> Iterator[_Block]:
        dialect, rest, wanted_rows = self._dialect, b"", self.options.rows
        line = dialect.skipped + 1
        for chunk, is_last in self._chunks(dialect.skipped):
            text = rest + chunk
            quotes = Quotes.of(text, dialect.separator)
            self._require_short_lines(_Block(text, line, True), quotes)
            stop = len(text) if is_last else lines.last_line_start(text, len(text), quotes)
            block, rest = _Block(text[:stop], line, quotes.are_plain and stop not in quotes.closes[-1:]), text[stop:]
            line += lines.count_lines(block.text)
            if wanted_rows is not None:
                block = self._regular(block)
                starts = self._rows(block).starts
                if len(starts) > wanted_rows:
                    yield block._replace(text=block.text[: starts[wanted_rows]])
                    return
                wanted_rows -= len(starts)
            yield self._without_footnotes(block, quotes) if is_last else block

    def _parse(self, block: _Block, positions: list[int]) -> list[RawColumns]:
        dialect = self._dialect
        self._require_text(block)
        block = self._regular(block)
        text = block.text
        if not block.is_plain:
            self._require_closed_quotes(block)
        if b"#" in text and (text.startswith(b"#") or b"\n#" in text or b"\r#" in text):
            self._require_no_commented_header(block)
            text = b"".join(text[start:end] + b"\n" for start, end, _ in zip(*self._rows(block)))
        fields = [position for position in positions if position != WHOLE_ROW]
        parse = partial(lines.parse, separator=dialect.separator, positions=fields or [0], bare_na=dialect.quotes_text)
        columns = parse(text, fields=dialect.fields)
        if columns is None:  # Excel may end some rows with empty fields, and others not
            text = lines.without_empty_ends(text, dialect.separator, len(self.names))
            columns = parse(text, fields=len(self.names))
        if columns is None:
            raise self._wrong_width(block)
        if self._wide_separator:
            columns = [pc.replace_substring(column, _STAND_IN, self._wide_separator) for column in columns]
        if WHOLE_ROW in positions:
            columns = [*columns[: len(fields)], self._row_texts(block._replace(text=text), len(columns[0]))]
        return [columns]

    def _row_texts(self, block: _Block, count: int) -> pa.ChunkedArray:
        if (texts := lines.each_line(block.text)) is None or len(texts) != count:  # not every line is a row
            texts = lines.each_record(block.text, self._rows(block))
        return pa.chunked_array([texts])

    def _regular(self, block: _Block) -> _Block:
        """With its padding gone. Every line keeps its number."""
        if self._dialect.separator != " " and block.is_plain:
            return block
        return block._replace(text=lines.without_padding(block.text, self._dialect.separator))

    def _rows(self, block: _Block) -> Records:
        """The records that are neither blank nor comments. At the right width, #1 may be a row's label."""
        dialect, text = self._dialect, block.text
        records = Records.of(text, dialect.separator)
        is_row = (records.ends > records.starts) | (dialect.fields == 1)
        is_marked = np.frombuffer(text, np.uint8)[records.starts] == ord("#")
        line, offset = block.line, 0
        for index in np.flatnonzero(is_row & (is_marked | (records.fields != dialect.fields))):
            start, end, fields = (each[index] for each in records)
            record, is_misfit = text[start:end].decode(errors="replace"), fields != dialect.fields
            if is_misfit and lines.is_blank(record, dialect.separator):
                is_row[index] = False
            elif header.is_remark(record.split(dialect.separator)) and (
                is_misfit or dialect.table.holds_values[0] or record.startswith("# ")
            ):
                if lines.count_lines(text[start:end]):
                    raise self._open_quote(block.line_at(start))
                line, offset = line + lines.count_lines(text[offset:start]), start
                is_row[index], self._left_out[line] = False, record
        return Records(*(each[is_row] for each in records))

    def _without_footnotes(self, block: _Block, quotes: Quotes) -> _Block:
        dialect = self._dialect
        last_lines = block.text[-2048:].decode(errors="replace").strip().splitlines()[-3:]
        last_rows = [[cell.strip('" ') for cell in line.split(dialect.separator)] for line in last_lines]
        self.last_cells = [cell for row in last_rows for cell in row]
        if not last_rows or (
            dialect.table.has_values(last_rows[-1]) and not header.is_marked_as_note(last_rows[-1][0])
        ):
            return block
        if self.options.rows:
            quotes = Quotes.of(block.text, dialect.separator)
        offset = lines.last_line_start(block.text, max(len(block.text) - _FOOTNOTE_BYTES, 0), quotes)
        tail = self._regular(_Block(block.text[offset:], block.line_at(offset), block.is_plain))
        records = Records.of(tail.text, dialect.separator)
        rows = records.cells(tail.text, dialect.separator)
        first = header.footnotes(rows, dialect.table, dialect.fields, may_be_cut=tail.text[-1:] not in b"\r\n")
        if first == len(rows):
            return block
        for row, start, end in zip(rows[first:], records.starts[first:], records.ends[first:]):
            if header.filled(row):
                self._left_out[tail.line_at(start)] = tail.text[start:end].decode(errors="replace")
        return block._replace(text=block.text[:offset] + tail.text[: records.starts[first]])

    def _require_text(self, block: _Block, is_whole: bool = True) -> None:
        text, offset = block.text, block.text.find(0)
        if not text.isascii():
            try:
                text.decode()
            except UnicodeDecodeError as error:
                if is_whole or error.end < len(text):
                    offset = error.start
        if offset >= 0:
            byte = "" if self.options.encoding else f" (byte 0x{text[offset]:02x})"
            remedy = f"Name its encoding, such as {file_option('encoding', 'cp1252')} or utf-16."
            if block.line > 1 and not text[offset]:
                remedy = "The file may be damaged."
            raise DataError(
                f"{self.label}, line {block.line_at(offset)} is not {self.options.encoding or 'UTF-8'} text{byte}. "
                + remedy
            )

    def _require_short_lines(self, block: _Block, quotes: Quotes) -> None:
        start = 0
        while start + limits.LINE_BYTES < len(block.text):
            if (following := lines.last_line_start(block.text, start + limits.LINE_BYTES, quotes)) <= start:
                raise DataError(
                    f"{self.label}, line {block.line_at(start)} is longer than the limit of {limits.LINE_BYTES:,} "
                    "bytes. It may be damaged, or have a quote that never closes."
                )
            start = following

    def _require_closed_quotes(self, block: _Block) -> None:
        separator = self._dialect.separator
        if (offset := Quotes.of(block.text, separator).first_unfinished(block.text, separator)) is not None:
            raise self._open_quote(block.line_at(offset))

    def _open_quote(self, line: int) -> DataError:
        return DataError(
            f"{self.label}, line {line} has a quoted value that does not end properly. The file may be truncated. "
            'Otherwise close the quote, and double any " inside it.'
        )

    def _require_no_commented_header(self, block: _Block) -> None:
        between = f" *{re.escape(self._dialect.separator)} *"
        pattern = rf"(?m)^# *{between.join(map(re.escape, self.names))}\s*$"
        if (match := re.search(pattern.encode(), block.text)) and (error := self._second_table(block, match.start())):
            raise error

    def _second_table(self, block: _Block, offset: int) -> DataError | None:
        """The refusal for one that starts at that offset, if there are rows both above it and below."""
        starts = self._rows(block).starts
        earlier = (self._regular(each) for each in self._blocks() if each.line < block.line)
        above = int(starts.searchsorted(offset)) + sum(len(self._rows(each).starts) for each in earlier)
        if not above or not (starts > offset).any():
            return None
        record = block.text[offset:].splitlines()[0].decode()
        return header.second_table(f"{self.label}, line {block.line_at(offset)}", record, above)

    def _wrong_width(self, block: _Block) -> DataError:
        dialect, width = self._dialect, len(self.names)
        block = block._replace(text=lines.without_empty_ends(block.text, dialect.separator, width))
        rows = self._rows(block)
        index = int(np.argmax(rows.fields != width))
        start, end, fields = (each[index] for each in rows)
        place, record = f"{self.label}, line {block.line_at(start)}", block.text[start:end].decode()
        is_heading = not any(map(header.is_value, record.split(dialect.separator)))
        if is_heading and (error := self._second_table(block, start)):
            return error
        cause = "A value is absent, or the file is truncated."
        if fields > width:
            cause = f"Put quotes around any value that contains {quote(self.options.separator or dialect.separator)}."
        return DataError(
            f"{place} has {fields} fields where the header has {width}: {quote(record)}. {cause} "
            f"Correct the line, or check {file_option('separator')}."
        )

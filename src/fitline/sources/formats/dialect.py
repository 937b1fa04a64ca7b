"""How a file of delimited text is laid out, as its first lines show."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ...errors import DataError
from ..file import File
from .header import (
    HEADER_ROWS,
    Cells,
    Outline,
    filled,
    find_header,
    headings,
    is_content,
    is_value,
    looks_like_data,
    outline,
)
from .lines import Quotes, Records, after_lines, count_lines, without_padding

_LEADING_COMMENTS = re.compile(rb"(?:#[^\r\n]*(?:\r\n|\n|\r))*+")
_LAST_COMMENTS = 10  # the header may be among this many
_AS_R_WRITES = re.compile(rb"NA|NaN|Inf|TRUE|FALSE|\de[-+]")  # the words that it leaves bare


class Dialect(NamedTuple):
    separator: str  # a space stands for any run of blanks
    table: Outline
    fields: int  # in each row, where some at the end may be empty and have no name
    skipped: int  # lines above the first row of data
    left_out: dict[int, str]  # those that a note should name, by number
    quotes_text: bool  # whether all text is quoted, so that a bare NA is not text
    preamble: bytes  # the lines skipped

    def also_fits(self, start: bytes, previous_start: bytes) -> bool:
        """Whether another file has the same header, and a first row of the same form."""

        def first_row(text: bytes) -> tuple[int, bool]:
            line = text[len(self.preamble) :].partition(b"\n")[0]
            return line.count(self.separator.encode()), bool(re.search(rb"\d", line))

        return bool(self.preamble) and start.startswith(self.preamble) and first_row(start) == first_row(previous_start)


class _Merit(NamedTuple):
    """What speaks for a separator, the weightiest first."""

    names_found: int = 0
    suits_given_names: bool = False
    is_table: bool = False
    share_of_values: float = 0.0  # in the first row, if there is no header
    is_delimited: bool = False
    is_one_column: bool = False
    width: int = 0


class _Trial(NamedTuple):
    """The first lines, read with one separator."""

    separator: str
    text: bytes
    records: Records
    rows: list[list[str]]
    header: int
    found: int  # how many of the wanted names that row has
    is_table: bool  # whether it has several columns, and most rows below have as many

    @classmethod
    def of(cls, text: bytes, separator: str, wanted: Collection[str]) -> _Trial:
        if separator == " " or not Quotes.of(text, separator).are_plain:
            text = without_padding(text, separator)
        records = Records.of(text, separator)
        rows = records.cells(text, separator)
        header, found = find_header(rows, wanted)
        widths = [len(row) for row in rows[header + 1 :] if is_content(row)]
        width = len(headings(rows[header], wanted, max(widths, default=0)))
        regular = [each for each in widths if each == width or (each > width and separator != " ")]
        return cls(separator, text, records, rows, header, found, width > 1 and 2 * len(regular) >= len(widths))

    def merit(self, given_names: Cells) -> _Merit:
        row, is_spaced = self.rows[self.header], self.separator == " "
        if given_names or (not self.found and looks_like_data(row, self.rows[self.header + 1 :])):
            share = sum(map(is_value, row)) / len(row)
            return _Merit(suits_given_names=len(row) == len(given_names), is_table=self.is_table, share_of_values=share)
        return _Merit(
            names_found=0
            if is_spaced and not self.is_table and self.found < 2
            else self.found,  # a name may have spaces
            is_table=self.is_table,
            is_delimited=not is_spaced,
            is_one_column=all(len(other) == 1 for other in self.rows[self.header :]),
            width=len(row),
        )


def find_dialect(start: bytes, options: File, wanted: Collection[str], label: str) -> Dialect:
    """Choose the separator and header that hold the wanted names, and under which the rows are most regular."""
    offset = after_lines(start, options.skip or 0)
    comments = match[0] if (match := _LEADING_COMMENTS.match(start, offset)) else b""
    offset += after_lines(comments, max(count_lines(comments) - _LAST_COMMENTS, 0))
    text = start[offset : offset + after_lines(start[offset:], HEADER_ROWS)]
    if not text.strip():
        raise DataError(
            f"{label} is empty{' after the lines skipped' if options.skip else ''}: it has no header and no rows."
        )
    given = options.column_names
    marks = options.separator or [mark for mark in ",;\t|" if mark.encode() in text]
    trials = [_Trial.of(text, mark, () if given else wanted) for mark in marks or [","]]
    is_sure = trials[0].is_table and trials[0].found >= max(len(set(wanted)), 1)
    if marks in ([], [","]) and not is_sure:  # one column may have decimal commas
        trials.append(_Trial.of(text, "\t", () if given else wanted))
    if not options.separator and not any(trial.found and trial.is_table for trial in trials):
        trials.append(_Trial.of(text, " ", () if given else wanted))
    separator, text, records, rows, header, found, _ = max(trials, key=lambda trial: trial.merit(given))

    body = [row for row in rows[header + 1 :] if is_content(row)][: options.rows]
    has_one_more = body and all(len(row) == len(rows[header]) + 1 for row in body) and any(row[-1] for row in body)
    starts_quoted = all(text[at : at + 1] == b'"' for at in records.starts[header:][:3])
    if has_one_more and starts_quoted and len({row[0] for row in body}) == len(body):
        rows[header].insert(0, "")  # R's write.table leaves the row labels without a heading
    table = outline(rows, header, found, wanted, given, label)
    names = table.names
    while len(names) > 1 and not names[-1] and not any(filled(row[len(names) - 1 :]) for row in body):
        names.pop()
    widths = {
        len(row)
        for row in rows[table.first :]
        if len(row) >= len(names) and any(map(str.strip, row)) and not filled(row[len(names) :])
    }

    def line_of(index: int) -> int:
        before = text[: records.starts[index]] if index < len(rows) else text.rstrip(b"\r\n") + b"\n"
        return count_lines(start[:offset]) + count_lines(before) + 1

    skipped = line_of(table.first) - 1
    data = text[records.starts[table.first] :] if table.first < len(rows) else b""
    # With no bare words, a column that has any text but NA must quote it.
    is_na_among_text = b"NA" in text and any(
        "NA" in column and any(re.match(r"[^\W\d]", cell) and cell != "NA" for cell in column) for column in zip(*body)
    )
    heading_line = text[records.starts[header] : records.ends[header]]
    has_quoted_header = table.first > header and not re.search(rb"\w", re.sub(rb'"[^"]*"', b"", heading_line))
    return Dialect(
        separator=separator,
        table=table,
        fields=min(widths) if len(widths) == 1 else len(names),
        skipped=skipped,
        left_out={line_of(index): separator.join(rows[index]) for index in table.left_out},
        quotes_text=(has_quoted_header or is_na_among_text) and not _has_bare_words(data),
        preamble=start[: after_lines(start, skipped)],
    )


def _has_bare_words(data: bytes) -> bool:
    return bool(re.search(rb"[A-Za-z\x80-\xff]", _AS_R_WRITES.sub(b"", re.sub(rb'"[^"]*"', b"", data))))

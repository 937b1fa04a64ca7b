"""Where the quotes and the lines are in some delimited text. That is all it takes to cut it up for Arrow to parse."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..parsing.arrow import end_to_end, from_texts
from ..parsing.numbers import literal

_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'
_QUOTED = r'"(?:[^"]|"")*"'
_RUN_BYTES = 2**16  # what is compared at a time, so that the result stays in the cache
_NOWHERE = np.empty(0, np.int64)


class Quotes(NamedTuple):
    """The offsets of the quotes around values. One that never closes does so at the end of the text."""

    opens: np.ndarray
    closes: np.ndarray
    are_plain: bool  # whether every quote is one of those, and stands right at its value's edge

    @classmethod
    def of(cls, text: bytes, separator: str) -> Quotes:
        if _QUOTE not in text:
            return cls(_NOWHERE, _NOWHERE, True)
        codes = np.frombuffer(text, np.uint8)
        marks = np.flatnonzero(codes == _QUOTE)
        # As a program writes them, quotes open and close in turn: a doubled one closes, and at once opens again.
        opens, closes = marks[::2], marks[1::2]
        is_edge = np.zeros(256, bool)
        is_edge[[ord(separator), _QUOTE, _LINE_FEED, _RETURN]] = True
        if is_edge[codes[opens[opens > 0] - 1]].all() and is_edge[codes.take(closes + 1, mode="clip")].all():
            return cls(opens, np.append(closes, len(text))[: len(opens)], True)
        return cls.one_by_one(text, separator, marks.tolist())

    @classmethod
    def one_by_one(cls, text: bytes, separator: str, marks: list[int]) -> Quotes:
        """A quote opens a value only at its start, as 5" does not."""
        opens, closes, index, edges = [], [], 0, (ord(separator), _LINE_FEED, _RETURN)
        while index < len(marks):
            mark, index = marks[index], index + 1
            before = mark - 1
            while before >= 0 and text[before] == ord(" ") != edges[0]:
                before -= 1
            if before < 0 or text[before] in edges:
                while index + 1 < len(marks) and marks[index + 1] == marks[index] + 1:
                    index += 2
                opens.append(mark)
                closes.append(marks[index] if index < len(marks) else len(text))
                index += 1
        return cls(np.array(opens, np.int64), np.array(closes, np.int64), False)

    def outside(self, offsets: np.ndarray) -> np.ndarray:
        """Those of the offsets that are not inside a value."""
        return offsets[self.opens.searchsorted(offsets) == self.closes.searchsorted(offsets)]

    def first_unfinished(self, text: bytes, separator: str) -> int | None:
        """Where a value opens whose closing quote is absent, or is followed by more of the value."""
        after = np.frombuffer(text + b"\n?", np.uint8)[self.closes + 1]
        faulty = self.opens[~np.isin(after, [ord(separator), _QUOTE, _LINE_FEED, _RETURN])]
        return int(faulty[0]) if len(faulty) else None


class Records(NamedTuple):
    """The lines of some text, where a quoted line break ends none."""

    starts: np.ndarray
    ends: np.ndarray  # before the line break
    fields: np.ndarray  # how many each has

    @classmethod
    def of(cls, text: bytes, separator: str) -> Records:
        codes, quotes = np.frombuffer(text, np.uint8), Quotes.of(text, separator)
        breaks = quotes.outside(np.flatnonzero((codes == _LINE_FEED) | (codes == _RETURN)))
        is_pair = (codes[breaks] == _RETURN) & (codes.take(breaks + 1, mode="clip") == _LINE_FEED)
        starts = np.append(0, breaks[~is_pair] + 1)
        ends = np.append(np.delete(breaks, np.flatnonzero(is_pair) + 1), len(text))
        if starts[-1] == len(text):
            starts, ends = starts[:-1], ends[:-1]
        separators = quotes.outside(np.flatnonzero(codes == ord(separator)))
        return cls(starts, ends, 1 + separators.searchsorted(ends) - separators.searchsorted(starts))

    def cells(self, text: bytes, separator: str) -> list[list[str]]:
        """Of a few records of any widths."""
        lines = [text[start:end] for start, end, _ in zip(*self)]
        quoted = [index for index, line in enumerate(lines) if _QUOTE in line]
        if quoted and len(text) in Quotes.of(text, separator).closes:  # the last is cut short
            lines[-1] = separator.encode() * (self.fields[-1] - 1)
        rows = [line.decode(errors="replace").removeprefix("\ufeff").split(separator) for line in lines]
        unquoted = _unquoted([lines[index] for index in quoted], self.fields[quoted].tolist(), separator)
        for index, row in zip(quoted, unquoted):
            rows[index] = row
        return rows


def _unquoted(lines: list[bytes], fields: list[int], separator: str) -> list[list[str]]:
    """Each line's cells. Arrow wants the lines of one width, so each is filled out."""
    width, mark = max(fields, default=0) + 1, separator.encode()
    text = b"".join(line + mark * (width - count) + b"\n" for line, count in zip(lines, fields))
    if not (columns := parse(text, separator, width, list(range(width)))):
        return []
    cells = [cell.decode(errors="replace") for cell in end_to_end(columns).cast(pa.binary()).to_pylist()]
    return [cells[index :: len(columns[0])][:count] for index, count in enumerate(fields)]


def parse(text: bytes, separator: str, fields: int, positions: list[int], *, bare_na: bool = False) -> list[Any] | None:
    """Some columns, as text. A line of blanks is skipped, and for any other of the wrong width it is None."""
    if not text:
        return [pa.chunked_array([from_texts([])])] * len(positions)
    names = list(map(str, dict.fromkeys(positions)))
    options = (
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(fields))), use_threads=False, block_size=len(text) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=False,  # which concerns only how Arrow cuts blocks, and this is one
            ignore_empty_lines=fields > 1,
            invalid_row_handler=lambda row: "skip" if is_blank(row.text, separator) else "error",
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["NA"],
            strings_can_be_null=bare_na,
            quoted_strings_can_be_null=False,
        ),
    )
    try:
        table = pyarrow.csv.read_csv(_in_arrow(text), *options)
    except pa.ArrowInvalid:
        return None
    columns = dict(zip(names, table.columns))
    return [columns[str(position)] for position in positions]


def each_line(text: bytes) -> pa.Array | None:
    """Each one that ends, after a line feed. It is None if one ends in a lone carriage return, or the last does not."""
    text = b"\n" + (text.replace(b"\r\n", b"\n") if _RETURN in text else text)
    if _RETURN in text or text[-1] != _LINE_FEED:
        return None
    return _cut_at(np.flatnonzero(np.frombuffer(text, np.uint8) == _LINE_FEED), text)


def each_record(text: bytes, records: Records) -> pa.Array:
    """Each one's text, after a line feed."""
    codes = np.frombuffer(bytearray(b"\n" + text), np.uint8)
    codes[records.starts] = _LINE_FEED
    records_and_gaps = _cut_at(np.append(np.column_stack([records.starts, records.ends + 1]), len(codes)), codes)
    return records_and_gaps[::2] if len(records.starts) else records_and_gaps


def _cut_at(offsets: np.ndarray, text: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def is_blank(line: str, separator: str) -> bool:
    return not line.replace(separator, "").strip()


def without_padding(text: bytes, separator: str) -> bytes:
    """With no spaces around a quoted value, which would make its quotes text. Aligned columns get one between."""
    if separator == " ":
        return _replaced(text.replace(b"\t", b" "), rf"({_QUOTED})|(^|\r) +| +($|\r)|( ) +", r"\1\2\3\4")
    return _replaced(text, rf"(^|[\r{literal(separator)}]) *({_QUOTED}) *", r"\1\2")


def without_empty_ends(text: bytes, separator: str, fields: int) -> bytes:
    """With no separators after a line's last field."""
    if fields > 1000:  # the most that a pattern can count
        return text
    mark = literal(separator)
    field = rf'(?:{_QUOTED}|[^"{mark}\r\n][^{mark}\r\n]*|)'
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    return _replaced(text, rf"^((?:{field}{mark}){{{fields - 1}}}{field})[ {mark}]*(\r?)$", r"\1\2")


def count_lines(text: bytes) -> int:
    """Its line breaks."""
    codes, has_returns, count = np.frombuffer(text, np.uint8), _RETURN in text, 0
    for start in range(0, len(codes), _RUN_BYTES):
        run = codes[start : start + _RUN_BYTES]
        count += int(np.count_nonzero(run == _LINE_FEED))
        if has_returns:  # one that a line feed follows has been counted
            following = codes.take(start + 1 + np.flatnonzero(run == _RETURN), mode="clip")
            count += int(np.count_nonzero(following != _LINE_FEED))
    return count


def after_lines(text: bytes, count: int) -> int:
    """The offset after that many lines, or the end of the text."""
    offset = line_feed = 0
    for _ in range(count):
        if line_feed <= offset:  # searching for each kind of line end is much quicker than a pattern for both
            line_feed = text.find(b"\n", offset) % (len(text) + 1)
        lone_return = text.find(b"\r", offset, max(line_feed - (line_feed < len(text)), 0))
        if (offset := 1 + (line_feed if lone_return < 0 else lone_return)) >= len(text):
            return len(text)
    return offset


def last_line_start(text: bytes, stop: int, quotes: Quotes) -> int:
    """Of the last record that starts at or before `stop`."""
    while start := _after_last_break(text, stop):
        if len(quotes.outside(np.array([start - 1]))):
            break
        stop = quotes.opens[quotes.opens.searchsorted(start) - 1]
    return start


def _after_last_break(text: bytes, stop: int) -> int:
    after_line_feed = text.rfind(b"\n", 0, stop) + 1
    return text.rfind(b"\r", after_line_feed, stop) + 1 or after_line_feed


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    return pc.replace_substring_regex(from_texts([text], pa.binary()), f"(?m){pattern}", replacement)[0].as_py()


def _in_arrow(text: bytes) -> pa.Buffer:
    """A copy, since one of Arrow's threads would abort the process by releasing Python's own bytes as it exits."""
    buffer = pa.allocate_buffer(len(text))
    np.frombuffer(buffer, np.uint8)[:] = np.frombuffer(text, np.uint8)
    return buffer

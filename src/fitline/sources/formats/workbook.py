"""One sheet of a workbook. It is held in memory."""

import datetime
import math
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import load_workbook

from ... import limits
from ...advice import file_option, suggestion
from ...display import listing, printable, quote
from ...errors import DataError
from ..part import Piece
from . import header
from .stored import FilePart

_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"')
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_DAY = datetime.timedelta(days=1)


class WorkbookPart(FilePart):
    typed = False
    may_lack_header = True

    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        self.size, skip = 0, self.options.skip or 0
        with self.stored.faults("a workbook"), open(self.stored.plain_path, "rb") as file:
            book = load_workbook(file)
            xml = self._xml_by_sheet()
            sheets = {}
            for name in self._candidates(book.sheet_names):
                self._require_few_cells(name, xml.get(name, b""))
                if rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)[
                    skip:
                ]:
                    sheets[name] = rows
        name, (header_row, found) = self._chosen(sheets, () if self.options.names else wanted)
        rows, self.label = sheets[name], f"{self.label}, sheet {printable(name)}"
        first_rows = self._texts(rows[: header.HEADER_ROWS])
        self._table = header.outline(first_rows, header_row, found, wanted, self.options.column_names, self.label)
        self.names, first = self._table.names, self._table.first

        tail_start = max(len(rows) - header.HEADER_ROWS, first)
        tail = self._texts(rows[tail_start:])
        stop = tail_start + header.footnotes(tail, self._table, len(rows[0]))
        if self.options.rows and first + self.options.rows < stop:
            stop, tail = first + self.options.rows, []
        self._left_out = {
            skip + index + 1: " ".join(self._texts([rows[index]])[0])
            for index in [*self._table.left_out, *range(stop, len(rows) if tail else 0)]
            if any(rows[index])
        }
        self._rows, self._first_number = rows[first:stop], skip + first + 1
        self.last_cells = [cell for row in self._texts(self._rows[-3:]) for cell in row]
        self._uncomputed = [
            (_column_number(letters), int(row)) for letters, row in _UNCOMPUTED.findall(xml.get(name, b""))
        ]

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        for column, row in self._uncomputed:
            is_read = 0 <= row - self._first_number < (self.options.rows or math.inf) and row not in self._left_out
            if column - 1 in positions and is_read:
                raise DataError(
                    f"Column {quote(self.names[column - 1])} has a formula with no stored value at {self.label}, row "
                    f"{row}. Open the workbook in a spreadsheet program and save it, so that the values are computed."
                )
        yield Piece.of([self._column([row[position] for row in self._rows]) for position in positions])

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.label}, row {self._first_number + row} (data row {row + 1})" for row in rows]

    def notes(self) -> list[str]:
        return header.left_out_note(self.stored.label, "row", self._left_out)

    def second_table(self, row: int) -> DataError | None:
        return header.second_table_at(self, self._table, row)

    def _candidates(self, sheets: list[str]) -> list[str]:
        chosen = self.options.sheet
        if chosen is None or chosen in sheets:
            return sheets if chosen is None else [str(chosen)]
        if str(chosen).isdecimal() and int(chosen) < len(sheets):
            return [sheets[int(chosen)]]
        raise DataError(f"There is no sheet {quote(chosen)} in {self.label}. {suggestion(str(chosen), sheets)}")

    def _chosen(self, sheets: dict[str, list[Any]], wanted: Collection[str]) -> tuple[str, tuple[int, int]]:
        """The sheet that has the most of the wanted names, and its header."""
        headers = {
            name: header.find_header(self._texts(rows[: header.HEADER_ROWS]), wanted) for name, rows in sheets.items()
        }
        if not headers:
            raise DataError(f"{self.label} is empty: it has no header and no rows.")
        most = max(found for _, found in headers.values())
        best = [name for name, (_, found) in headers.items() if found == most]
        if len(best) > 1 and (most or not wanted):
            raise DataError(
                f"In {self.label}, the sheets {listing(map(quote, best))} all have the columns. "
                f"Choose one with {file_option('sheet')}."
            )
        return best[0], headers[best[0]]

    def _xml_by_sheet(self) -> dict[str, bytes]:
        """Of an .xlsx, for the two things that calamine does not tell. Reading it also verifies the checksums."""
        if not zipfile.is_zipfile(self.stored.plain_path):
            return {}
        from xml.etree.ElementTree import fromstring

        with zipfile.ZipFile(self.stored.plain_path) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                return {}
            links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            paths = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
            return {
                sheet.get("name", ""): archive.read(paths[link])
                for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
                for key, link in sheet.items()
                if key.endswith("}id") and link in paths
            }

    def _require_few_cells(self, sheet: str, xml: bytes) -> None:
        """A sheet is loaded as one rectangle, however empty."""
        filled = [(letters, row) for letters, row in _CELL.findall(re.sub(rb"<(\w+:)?c [^>]*/>", b"", xml))]
        width = max(map(_column_number, {letters for letters, _ in filled}), default=0)
        if filled and width * int(filled[-1][1]) > limits.SHEET_CELLS:
            raise DataError(
                f"In {self.label}, sheet {quote(sheet)} reaches column {width:,} and row {int(filled[-1][1]):,}, "
                f"and the limit is {limits.SHEET_CELLS:,} cells. Delete any stray cell far from the table."
            )

    def _column(self, cells: list[Any]) -> Any:
        """Number cells as numbers, and any other column as text, which is then read as a text file's is."""
        cells = [_in_days(cell) if isinstance(cell, datetime.timedelta | datetime.time) else cell for cell in cells]
        if all(type(cell) in (float, int) or cell == "" for cell in cells) and any(cell != "" for cell in cells):
            return np.array([np.nan if cell == "" else cell for cell in cells], float)
        return pa.array([self._text(cell) for cell in cells], pa.string())

    def _texts(self, rows: Sequence[Sequence[Any]]) -> list[list[str]]:
        return [list(map(self._text, row)) for row in rows]

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        # The extra 0 keeps a number such as 1.125 from passing for a thousand among text with decimal commas.
        text = re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
        return text.replace(".", self.options.decimal_mark or ".")


def _in_days(cell: datetime.timedelta | datetime.time) -> float:
    if isinstance(cell, datetime.time):
        return (datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min) / _DAY
    return cell / _DAY


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - ord("A") + 1) for place, letter in enumerate(reversed(letters)))

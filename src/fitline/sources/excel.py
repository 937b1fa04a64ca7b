"""One sheet of a workbook."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from ..display import listing, printable, quote, suggestion
from ..errors import DataError
from .file import File
from .header import HEADER_ROWS, find_header, require_header
from .part import FilePart


class ExcelPart(FilePart):
    typed = False
    small = True

    def __init__(self, path: str, label: str, options: File, wanted: Collection[str]) -> None:
        super().__init__(path, label)
        try:
            self._load(fastexcel.read_excel(path), options, wanted)
        except fastexcel.FastExcelError as error:
            raise self.unreadable("a workbook", error) from None

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        yield [self._columns[position] for position in positions]

    def last_cells(self) -> list[str]:
        return [cell for column in self._columns for cell in column[-3:].to_pylist() if isinstance(cell, str)]

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.label}, row {self._header + row + 2} (data row {row + 1})" for row in rows]

    def _load(self, book: Any, options: File, wanted: Collection[str]) -> None:
        def cells(sheet: str, kind: str, skip: int, rows: int | None = None) -> list[Any]:
            return book.load_sheet(sheet, header_row=None, skip_rows=skip, n_rows=rows, dtypes=kind).to_arrow().columns

        skip, headers = options.skip or 0, {}
        for sheet in self._candidates(book.sheet_names, options.sheet):
            columns = cells(sheet, "string", 0, skip + HEADER_ROWS)
            rows = [[cell or "" for cell in row] for row in zip(*(column.to_pylist() for column in columns))][skip:]
            if rows:
                header, found = find_header(rows, wanted)
                headers[sheet] = found, skip + header, rows[header]
        if not headers:
            raise DataError(f"{self.label} is empty: it has no header and no rows.")
        most = max(found for found, *_ in headers.values())
        sheet, *others = [sheet for sheet, (found, *_) in headers.items() if found == most]
        if others and most == len(set(wanted)):
            sheets = listing(map(quote, [sheet, *others]))
            raise DataError(f"In {self.label}, the sheets {sheets} all have the columns. Choose one with --sheet.")
        self.label += f", sheet {printable(sheet)}"
        _, self._header, names = headers[sheet]
        require_header(names, most, f"the first row of {self.label}")
        self.names = [name.strip() for name in names]
        # As text a number is cut to nine decimals, so each cell that is a number is taken from a second reading.
        texts, numbers = (cells(sheet, kind, self._header) for kind in ("string", "float"))
        self._columns = [_cells(text[1:], number[1:]) for text, number in zip(texts, numbers)]

    def _candidates(self, sheets: list[str], chosen: str | int | None) -> list[str]:
        if chosen is None or chosen in sheets:
            return sheets if chosen is None else [str(chosen)]
        if str(chosen).isdecimal() and int(chosen) < len(sheets):
            return [sheets[int(chosen)]]
        raise DataError(f"There is no sheet {quote(chosen)} in {self.label}. {suggestion(str(chosen), sheets)}")


def _cells(text: Any, number: Any) -> Any:
    """A column of number cells as numbers, and any other as text in which those cells keep every digit."""
    numeric = pc.and_(pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)(\.\d*[1-9])?$"), number.is_valid())
    if numeric.null_count < len(text) and pc.all(numeric).as_py() and pc.max(pc.abs(number)).as_py() < 1e15:
        return number
    # The extra 0 keeps a number such as 1.125 from passing for a thousand among text with decimal commas.
    exact = pc.replace_substring_regex(number.cast(pa.string()), r"(\.\d{3})$", r"\10")
    return pc.if_else(pc.and_(numeric, pc.match_substring_regex(text, r"\.|^-?0$")), exact, text)

"""Reading the rows of delimited text, with DuckDB."""

import gzip
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .converting import Unsettled
from .duck import sql_text, stream
from .numbers import MISSING_WORDS, literal
from .part import ReadAgain
from .text import LONGEST_LINE, TextPart

_NUMBER = "coalesce(TRY_CAST(c{0} AS DOUBLE), (CASE WHEN NOT regexp_full_match(c{0}, {1}) THEN c{0} END)::DOUBLE)"


class DelimitedPart(TextPart):
    _verified = False
    _usual_blanks = True  # until a missing number turns up that is spelled in some other way
    _kept: tuple[list[int], list[list[Any]]] | None = None

    def peek(self, positions: Sequence[int], rows: int) -> list[Any]:
        if self.small:  # the whole file is as quick, and spares a second connection
            self._kept = list(positions), list(self.read(positions))
            return super().peek(positions, rows)
        return next(self._rows(positions, (), f"LIMIT {rows}"), [])

    def read(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[list[Any]]:
        if self._kept and self._kept[0] == list(positions):
            yield from self._kept[1]
            return
        yield from self._rows(positions, numeric)
        if self._compressed and not (self._tidied or self._verified):  # DuckDB ignores the checksum
            with self._faults(), gzip.open(self.path) as file:
                while file.read(2**22):
                    pass
            self._verified = True

    def _rows(self, positions: Sequence[int], numeric: Collection[int], limit: str = "") -> Iterator[list[Any]]:
        # DuckDB's `nullstr` is the quick way. But each spelling slows it, and it covers text too, where "NA" is a
        # level.
        native = self._usual_blanks and set(positions) <= set(numeric)
        types = (f"c{i}: '{'DOUBLE' if native and i in numeric else 'VARCHAR'}'" for i in range(len(self.names)))
        # A pattern, not IN: DuckDB makes a long IN list into a join, which returns the rows out of order.
        blank = sql_text(f"(?i) *({'|'.join(map(literal, MISSING_WORDS + self._options.missing_words))}) *")
        fields = [_NUMBER.format(i, blank) if i in numeric and not native else f"c{i}" for i in positions]
        compression = "gzip" if self._compressed and not self._tidied else "none"
        query = (
            f"SELECT {', '.join(fields)} FROM read_csv(getvariable('path'), auto_detect=false, header=false, "
            f"skip={0 if self._tidied else self._header + 1}, delim={sql_text(str(self.separator))}, quote='\"', "
            f"escape='\"', comment='', hive_partitioning=false, compression='{compression}', "
            f"buffer_size={4 * LONGEST_LINE}, nullstr={['', 'NA'] if native else ['']}, "
            f"columns={{{', '.join(types)}}}) {limit}"
        )
        try:
            yield from stream(
                query, self._tidied.path if self._tidied else self.path, len(positions), compression == "none"
            )
        except OSError as error:
            self.check_unchanged()
            if numeric and "Conversion Error" in str(error):
                self._usual_blanks = False
                raise (ReadAgain if native else Unsettled) from None
            if self._tidied:
                raise self.unreadable("delimited text", error) from None
            self._tidy()
            raise ReadAgain from None

"""Reading the rows of delimited text, with DuckDB."""

import gzip
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .converting import Unsettled
from .duck import sql_text, stream
from .numbers import MISSING_WORDS, literal
from .part import ReadAgain
from .text import LONGEST_LINE, TextPart


class DelimitedPart(TextPart):
    _verified = False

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
            f"buffer_size={4 * LONGEST_LINE}, nullstr=[{', '.join(map(sql_text, absent))}], "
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
        if compression == "gzip" and not self._verified:  # DuckDB ignores the checksum
            with self._faults(), gzip.open(self.path) as file:
                while file.read(2**22):
                    pass
            self._verified = True

"""The files of Stata, SPSS and SAS. The columns that are used are held in memory."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from ...advice import file_option
from ...display import listing, number, quote
from ...errors import DataError
from ..frames import raw_column
from ..part import Piece
from .stored import FilePart


class _StatisticalPart(FilePart):
    program: str

    def open(self, wanted: Collection[str], previous: FilePart | None) -> None:
        if self.stored.start.startswith(b"HEADER RECORD") and os.path.getsize(self.stored.plain_path) % 80:
            raise DataError(f"{self.label} is truncated or damaged: a SAS transport file has records of 80 bytes.")
        _, metadata = self._read(metadataonly=True)
        self.names, self.size, self._labels = metadata.column_names, 0, metadata.variable_value_labels
        self._types = metadata.readstat_variable_types
        self._notes: dict[str, str] = {}

    def all_pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        names = [self.names[position] for position in positions]
        columns, _ = self._read(usecols=list(set(names)), row_limit=self.options.rows or 0)
        yield Piece.of([self._column(name, columns[name]) for name in names])

    def notes(self) -> list[str]:
        return list(self._notes.values())

    def reader(self) -> Any:
        raise NotImplementedError

    def _read(self, **options: Any) -> tuple[dict[str, Any], Any]:
        with self.stored.faults(f"a {self.program} file"):
            return self.reader()(
                self.stored.plain_path, output_format="dict", encoding=self.options.encoding, **options
            )

    def _column(self, name: str, values: Any) -> Any:
        """If every value has a label, it is a category, whose levels are in the order of their values."""
        column, labels = raw_column(name, values), self._labels.get(name)
        if self._types.get(name) == "float":  # Stata's usual type, whose rounding decides what is aliased
            column = np.array(values, np.float32)
        if not labels:
            return column
        present = {value for value in values if value is not None and value == value and value != ""}
        present = {value for value in present if str(value).removesuffix(".0") not in self.options.missing_words}
        if present and present <= labels.keys():
            code_of = {value: code for code, value in enumerate(sorted(present))}
            codes = np.array([code_of.get(value, -1) for value in values], np.int32)
            levels = pa.array([labels[value] for value in code_of], pa.string())
            return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), levels, ordered=True)
        if labelled := sorted(value for value in present & labels.keys() if not isinstance(value, str)):
            self._notes[name] = (
                f"{name} is read as numbers, since only some of its values have labels: "
                f"{listing(f'{number(value)} is {quote(labels[value])}' for value in labelled)}. "
                f"Pass {file_option('missing')} for any that stands for a missing value."
            )
        return column


class StataPart(_StatisticalPart):
    program = "Stata"

    def reader(self) -> Any:
        return pyreadstat.read_dta


class SpssPart(_StatisticalPart):
    program = "SPSS"

    def reader(self) -> Any:
        return pyreadstat.read_sav if self.stored.start.startswith(b"$FL") else pyreadstat.read_por


class SasPart(_StatisticalPart):
    program = "SAS"

    def reader(self) -> Any:
        return pyreadstat.read_xport if self.stored.start.startswith(b"HEADER RECORD") else pyreadstat.read_sas7bdat

"""The formats that are read, one a file, and which of them a file is in."""

import re
from collections.abc import Collection
from importlib import import_module

from ...advice import option
from ...errors import DataError, OptionError
from ..file import PARQUET, File
from .stored import FilePart, Stored

# For each format: its file and class, its suffixes, and how it starts. Anything else is delimited text.
_FORMATS = [
    ("parquet.ParquetPart", PARQUET, rb"PAR1"),
    ("ipc.ArrowPart", (".feather", ".arrow", ".arrows", ".ipc"), rb"ARROW1"),
    ("workbook.WorkbookPart", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), rb"PK\x03\x04"),
    ("statistical.StataPart", (".dta",), rb"<stata_dta>"),
    ("statistical.SpssPart", (".sav", ".zsav", ".por"), rb"\$FL[23]@"),
    ("statistical.SasPart", (".sas7bdat", ".xpt"), rb"HEADER RECORD\*{7}LIB"),
    ("json_lines.JsonLinesPart", (".jsonl", ".ndjson", ".json"), rb"\{\s*\"[^\"]*\"\s*:"),
]
# The last pattern is a NUL among other control bytes, unless the file starts as UTF-16 or UTF-32 does.
_UNREAD = {
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK[^,;\t]{0,8}\0",
    "an R data file": rb"(RD[XA]\d\n)?X\n\0\0\0",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "a PDF": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "an archive": rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar",
    "an old Office file": rb"\xd0\xcf\x11\xe0",
    "not text": rb"(?!\xff\xfe|\xfe\xff|\0\0\xfe\xff|([^\0]\0{1,3}){4}|(\0{1,3}[^\0]){4})(?=.*\0)(?>.*?[\0-\x08]){4}",
}


def open_file(path: str, label: str, options: File, wanted: Collection[str], previous: FilePart | None) -> FilePart:
    """`wanted` names columns that the header is likely to have, and `previous` is the file before it in a list."""
    stored = Stored(path, label)
    by_start = (name for name, _, start in _FORMATS if re.match(start, stored.start))
    by_suffix = (name for name, suffixes, _ in _FORMATS if stored.name.lower().endswith(suffixes))
    name = next(by_start, None) or next(by_suffix, None)
    if name is None:
        for what, start in _UNREAD.items():
            if re.match(start, stored.start, re.DOTALL) and not (what == "not text" and options.encoding):
                raise DataError(f"{stored.label} is {what}, which fitline does not read. Export it as CSV or Parquet.")
    module, class_name = (name or "delimited.DelimitedPart").split(".")
    kind = getattr(import_module(f".{module}", __name__), class_name)
    if options.names and not kind.may_lack_header:
        raise OptionError(f"{stored.label} names its own columns. Leave out {option('names')}.")
    return kind(stored, options, wanted, previous)

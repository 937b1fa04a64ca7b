"""A path with the options that say how to read it."""

import codecs
import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..advice import option, suggestion
from ..display import quote
from ..errors import DataError, OptionError
from ..limits import require_choice, require_whole

PARQUET = (".parquet", ".pq", ".parq")


@dataclass(frozen=True)
class File:
    """A file, glob, folder or list of them, for the cases where the contents do not settle how to read it.

    Args:
        path: the file, glob, folder or list.
        separator: the character between fields.
        decimal: the decimal mark, "." or ",".
        thousands: the character that groups digits.
        encoding: any of Python's text encodings. The default is UTF-8.
        missing: a spelling of a missing value, or several, besides the usual ones.
        date_format: a `strptime` format, such as "%d/%m/%Y".
        skip: how many lines stand above the header.
        names: of the columns, for a file with no header. Otherwise they are V1, V2, ...
        rows: read only the first so many rows of each file's data.
        sheet: a workbook's sheet, by name or by position from 0.

    Example:
        >>> houses = fitline.File("examples/houses.csv", encoding="utf-8", missing=["?", "-999"])
        >>> fitline.fit("price ~ area", houses).n
        2930
    """

    path: Any
    _: KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    missing: str | Sequence[str] | None = None
    date_format: str | None = None
    skip: int | None = None
    names: str | Sequence[str] | None = None
    rows: int | None = None
    sheet: str | int | None = None
    # A pipe can be read only once, so its temporary copy lasts as long as this does.
    _spools: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    # A command that makes several calls gives a list, where each call leaves its source for the next to take over.
    _last_source: list[Any] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not is_path(self.path):
            raise OptionError(f"File takes a path or a list of paths, not a {type(self.path).__name__}.")
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        for name in ("separator", "thousands"):
            value = getattr(self, name)
            if value is not None and (
                not isinstance(value, str) or len(value) != 1 or value in '"\r\n\0' or value.isalnum()
            ):
                raise OptionError(f"{option(name)} must be one punctuation mark, a space or a tab, not {value!r}.")
        if self.decimal is not None:
            require_choice(option("decimal"), self.decimal, [".", ","])
            if self.decimal == self.thousands:
                raise OptionError(f"{option('decimal')} and {option('thousands')} cannot both be {self.decimal!r}.")
        if self.skip is not None:
            require_whole(option("skip"), self.skip, 0)
        if self.rows is not None:
            require_whole(option("rows"), self.rows, 1)
        if not isinstance(self.names, str | Sequence | None):
            raise OptionError(f'names must be a list such as ["x", "y"], not a {type(self.names).__name__}.')
        if self.date_format is not None and "%" not in str(self.date_format):
            raise OptionError(
                f"{option('date_format')} must be a strptime format such as %d/%m/%Y, not {self.date_format!r}."
            )
        try:
            b"\0\0\0\0".decode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, TypeError, ValueError):
            raise OptionError(f"{self.encoding!r} is not a text encoding. Try cp1252, utf-16 or latin-1.") from None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_spools": {}, "_last_source": None}

    def paths(self) -> list[str]:
        """The files that this stands for. A name that exists is never taken as a glob."""
        return [
            match
            for given in (self.path if isinstance(self.path, list | tuple) else [self.path])
            for match in _expanded(given)
        ]

    @property
    def missing_words(self) -> tuple[str, ...]:
        words: Any = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        return tuple(str(word).strip() for word in words if word is not None)

    @property
    def column_names(self) -> list[str]:
        """As one text, they have commas between them."""
        names = self.names.split(",") if isinstance(self.names, str) else self.names or ()
        return [str(name).strip() for name in names]

    @property
    def decimal_mark(self) -> str | None:
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")


def is_path(data: Any) -> bool:
    if isinstance(data, (list, tuple)) and data:
        return all(isinstance(path, (str, os.PathLike)) for path in data)
    return isinstance(data, (str, os.PathLike))


def _expanded(given: Any) -> Iterator[str]:
    path = os.path.expanduser(os.fsdecode(given))
    for match in [path] if path == "-" or os.path.exists(path) else sorted(glob.glob(path, recursive=True)) or [path]:
        if os.path.isdir(match):
            # As Spark and Arrow do, skip what starts with _ or a dot, such as the files of an unfinished job.
            inside = glob.glob(os.path.join("**", "*"), root_dir=match, recursive=True)
            kept = (os.path.join(match, name) for name in inside if not re.search(r"(^|[/\\])_(?![^/\\]*=)", name))
            found = sorted(name for name in kept if name.lower().endswith(PARQUET) and os.path.isfile(name))
            if not found:
                raise DataError(
                    f"The folder {quote(match)} holds no Parquet files. For others, give a glob such as *.csv."
                )
            yield from found
        elif match == "-" or os.path.exists(match):
            yield match
        else:
            hint = suggestion(path, sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))))
            raise DataError(f"There is no file {quote(path)}. {hint if hint.startswith('Did') else 'Check the path.'}")


NO_OPTIONS = File("")

"""The table that fitline's results come in."""

from __future__ import annotations

import html
import os
import re
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np

from . import display
from .advice import suggestion
from .errors import FitlineError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_MOST_ROWS = 60
_END_ROWS = 10  # how many are shown from each end of a longer table


class UnknownName(FitlineError, KeyError):
    """A lookup failed. It is a `KeyError` too, as users of a mapping expect."""

    __str__ = FitlineError.__str__


def term_key(name: str) -> str:
    """What two spellings of one term share."""
    plain = "".join(name.split()).replace("**", "^").replace("`", "").replace("'", '"')
    return ":".join(sorted(factor_names(plain))) if ":" in plain else plain


def keys_meant(typed: str) -> set[str]:
    """The keys of the terms that it may stand for. A formula names both x^2 and (x > 12) with an I(...)."""
    key = term_key(typed)
    return {key, f"I({key})", f"I{key}"} if key.startswith("(") and key.endswith(")") else {key, f"I({key})"}


def factor_names(name: str) -> list[str]:
    """The parts of an interaction's name. A colon within a level's brackets does not part them."""
    return re.split(r":(?![^\[]*\])", name)


class Names:
    """Finds a name's position, exactly if it can and otherwise by `term_key`. Refusals call it a `noun`."""

    def __init__(self, names: Iterable[str], noun: str = "term") -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        self._noun = noun

    def position(self, name: str) -> int:
        if name in self._exact:
            return self._exact[name]
        keys = keys_meant(str(name))
        matches = [position for known, position in self._exact.items() if term_key(known) in keys]
        if len(matches) != 1:
            hint = suggestion(str(name), list(self._exact))
            raise UnknownName(f"There is no {self._noun} {display.quote(name)}. {hint}")
        return matches[0]


def unused_name(name: str, taken: Iterable[str]) -> str:
    """A name for an output column that does not overwrite one of the user's."""
    lower_case = {other.strip().casefold() for other in taken}
    while name.casefold() in lower_case:
        name += "_"
    return name


def joined(parts: Sequence[Mapping[str, np.ndarray]]) -> Mapping[str, np.ndarray]:
    """Several batches' columns, end to end."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _FixedDict(dict[str, Any]):
    """A dict that cannot be changed, and that equals only itself, since arrays have no one answer to `==`."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, since a table's columns are fixed."""
        raise TypeError("A Table's columns cannot be changed. Make a frame of it, as with table.to_pandas().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[assignment]


# It is a dict because pandas' constructor takes named columns from nothing else.
class Table(_FixedDict):
    """Named columns of equal length. `table["name"]` is a NumPy array, and NaN stands for a missing number.

    `len(table)` counts the rows. Iteration and `in` go by the columns' names, as they do for a data frame.
    `pd.DataFrame(table)`, `pl.DataFrame(table)` and `pa.table(table)` convert it.

    Args:
        columns: Each column's name, and its values as an array or a sequence. Arrays are not copied.
        notes: Sentences that a reader needs, which are shown above the table. They are not written to a file.

    Example:
        >>> table = fitline.Table({"term": ["area", "rooms"], "estimate": [112.5, -3.25]})
        >>> table
        term   estimate
        area     112.5
        rooms     -3.25
        >>> table["estimate"].tolist()
        [112.5, -3.25]
    """

    def __init__(self, columns: Mapping[str, Any], notes: Sequence[str] = ()) -> None:
        self.notes = list(notes)
        self._columns = {name: _as_column(columns[name]) for name in columns}
        super().__init__(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """For copying. A dict would be filled item by item, which this one refuses."""
        return _restored, (type(self), vars(self))

    @property
    def columns(self) -> list[str]:
        """The columns' names, in order."""
        return list(self._columns)

    def __len__(self) -> int:
        first_column = next(iter(self._columns.values()), ())
        return len(first_column)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column. A term may be spelled in any way that a formula allows, and an unknown name is a `KeyError`."""
        position = Names(self._columns, noun="column").position(name)
        return self._columns[self.columns[position]]

    def items(self) -> ItemsView[str, pyarrow.Array]:  # type: ignore[override]
        """Each column's name and its values in Arrow, with nulls for NaN. Polars and Arrow read the table so."""
        return self._arrow_columns().items()

    def values(self) -> ValuesView[pyarrow.Array]:  # type: ignore[override]
        """The columns in Arrow, as `items` has them."""
        return self._arrow_columns().values()

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dict of plain values for each row, with None for what is missing or infinite.

        Example:
            >>> fitline.Table({"term": ["area", "rooms"], "t": [2.5, float("nan")]}).to_dicts()
            [{'term': 'area', 't': 2.5}, {'term': 'rooms', 't': None}]
        """
        columns = [_plain_values(values) for values in self._columns.values()]
        return [dict(zip(self._columns, row)) for row in zip(*columns)]

    def to_arrow(self) -> pyarrow.Table:
        """The table in Arrow, with nulls for NaN."""
        import pyarrow as pa

        return pa.table(self._arrow_columns())

    def to_pandas(self) -> pandas.DataFrame:
        """The table as a pandas frame. It needs pandas, which fitline does not install."""
        import pandas as pd

        return pd.DataFrame(self._columns)

    def to_polars(self) -> polars.DataFrame:
        """The table as a Polars frame, with nulls for NaN. It needs Polars, which fitline does not install."""
        import polars as pl

        return cast("polars.DataFrame", pl.from_arrow(self.to_arrow()))

    def write(self, destination: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the table as CSV or Parquet. A file is replaced only once the new one is complete.

        In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.

        Args:
            destination: A path that ends in .csv, .tsv or .parquet; or a binary stream, which gets CSV.

        Example:
            >>> import io
            >>> stream = io.BytesIO()
            >>> fitline.Table({"term": ["area"], "estimate": [112.5]}).write(stream)
            >>> stream.getvalue()
            b'term,estimate\\narea,112.5\\n'
        """
        from .output.tables import Rows, write_batches

        if any(values.shape != (len(self),) for values in self._columns.values()):
            raise FitlineError("The table's columns differ in shape. Give each column one value a row.")
        write_batches(iter([Rows(self.columns, list(self._columns.values()))]), destination)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's PyCapsule interface, through which other libraries read the table."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_text(self, most_rows: int | None = _MOST_ROWS) -> str:
        """The table as aligned text, with its numbers rounded. A column named `p` is shown as p-values.

        Args:
            most_rows: A table with more rows than this shows only its first and last ten. None shows them all.

        Example:
            >>> print(fitline.Table({"term": ["area", "rooms"], "p": [1e-9, 0.25]}).to_text())
            term         p
            area   <0.0001
            rooms   0.2500
        """
        columns = self._formatted(most_rows)
        left = [not column.numeric for column in columns]
        lines = display.grid([column.on_the_point() for column in columns], left)
        if max(map(display.width, lines)) > display.LINE:  # lining up the points takes room
            lines = display.grid([[column.heading, *column.cells] for column in columns], left)
        if self._is_longer_than(most_rows):
            lines.append(self._row_count())
        above = [line for note in self.notes for line in display.wrapped(note)]
        return "\n".join([*above, "", *lines] if above else lines)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        columns = self._formatted(_MOST_ROWS)
        rows = "</tr><tr>".join("".join(cells) for cells in zip(*(column.as_html() for column in columns)))
        footer = f"<p>{self._row_count()}</p>" if self._is_longer_than(_MOST_ROWS) else ""
        above = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}<table><tr>{rows}</tr></table>{footer}</div>'

    def _arrow_columns(self) -> dict[str, pyarrow.Array]:
        import pyarrow as pa

        return {name: pa.array(values, from_pandas=True) for name, values in self._columns.items()}

    def _is_longer_than(self, most_rows: int | None) -> bool:
        if not most_rows:
            return False
        return len(self) > most_rows

    def _row_count(self) -> str:
        return f"({len(self):,} rows)"

    def _formatted(self, most_rows: int | None) -> list[_FormattedColumn]:
        columns = []
        for name, values in self._columns.items():
            if self._is_longer_than(most_rows):
                cells = [*_cells(name, values[:_END_ROWS]), "…", *_cells(name, values[-_END_ROWS:])]
            else:
                cells = _cells(name, values)
            numeric = values.dtype.kind in "fiu"
            columns.append(_FormattedColumn(heading=display.printable(name), cells=cells, numeric=numeric))
        return columns


def _restored(kind: type[Table], attributes: dict[str, Any]) -> Table:
    table = kind.__new__(kind)
    vars(table).update(attributes)
    dict.update(table, table._columns)
    return table


class _FormattedColumn(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool  # numbers are aligned to the right, and all else to the left

    def on_the_point(self) -> list[str]:
        """The heading, then the cells with any decimal points lined up."""
        cells = display.on_the_point(self.cells) if self.numeric else self.cells
        return [self.heading, *cells]

    def as_html(self) -> list[str]:
        """The heading's element, then the cells'."""
        side = "right" if self.numeric else "left"

        def element(tag: str, text: str) -> str:
            return f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'

        return [element("th", self.heading), *(element("td", cell) for cell in self.cells)]


def _cells(name: str, values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        return _date_cells(values)
    if values.dtype.kind != "f":
        return ["-" if value is None else display.printable(str(value)) for value in values]
    if name == "p":
        return [display.p_value(value) for value in values]
    return [display.number(value) for value in values]


def _date_cells(values: np.ndarray) -> list[str]:
    """In whole days or seconds, if that shows all there is of every one."""
    known = values[~np.isnat(values)]
    exact_types = (kind for kind in ("datetime64[D]", "datetime64[s]") if (known.astype(kind) == known).all())
    return ["-" if np.isnat(value) else str(value) for value in values.astype(next(exact_types, values.dtype))]


def _plain_values(values: np.ndarray) -> list[Any]:
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] == "ns":  # which would become integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    if values.dtype.kind != "f":
        return values.tolist()
    plain = values.astype(object)
    plain[~np.isfinite(values)] = None
    return plain.tolist()


def _as_column(values: Any) -> np.ndarray:
    """Text is held as objects, since NumPy's own strings would turn a None or a number beside it into text."""
    if not isinstance(values, np.ndarray) and any(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    return np.asarray(values)

"""The table that fitline's results come in."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import display
from .errors import FitlineError
from .output import write_batches

_MOST_ROWS = 60


class UnknownName(FitlineError, KeyError):
    """A lookup failed. It is a `KeyError` too, as users of a mapping expect."""

    __str__ = FitlineError.__str__


def term_key(name: str) -> str:
    """What two spellings of one term share."""
    return "".join(name.split()).replace("**", "^").replace("`", "").replace("'", '"')


class Names:
    """Finds a name's position, exactly if it can and otherwise by `term_key`."""

    def __init__(self, names: Iterable[str], noun: str = "term") -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        self._noun = noun

    def position(self, name: str) -> int:
        if name in self._exact:
            return self._exact[name]
        key = term_key(str(name))
        matches = [position for known, position in self._exact.items() if term_key(known) in (key, f"I({key})")]
        if len(matches) != 1:
            hint = display.suggestion(str(name), list(self._exact))
            raise UnknownName(f"There is no {self._noun} {display.quote(name)}. {hint}")
        return matches[0]


def unused_name(name: str, taken: Iterable[str]) -> str:
    """A name for an output column that does not overwrite one of the user's."""
    folded = {other.strip().casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name


class Table:
    """Named columns of equal length. `table["name"]` is a NumPy array, and NaN stands for a missing number."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = {name: _as_column(values) for name, values in columns.items()}

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        return list(self._columns.values())[Names(self._columns, "column").position(name)]

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dict of plain values for each row, with None for what is missing or infinite."""
        columns = [
            (np.where(np.isfinite(values), values, None) if values.dtype.kind == "f" else values).tolist()  # type: ignore[call-overload]
            for values in self._columns.values()
        ]
        return [dict(zip(self._columns, row)) for row in zip(*columns)]

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return pa.table({name: pa.array(values, from_pandas=True) for name, values in self._columns.items()})

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self._columns)

    def to_polars(self) -> Any:
        import polars as pl

        return pl.from_arrow(self.to_arrow())

    def write(self, destination: Any) -> None:
        """Write CSV or Parquet to a path, by its suffix, or CSV to a binary stream."""
        table = self.to_arrow()
        write_batches(iter(table.to_batches(2**16) or [table]), destination)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_text(self, most_rows: int | None = _MOST_ROWS) -> str:
        """Aligned text. A longer table shows its first and last rows."""
        cells, left = self._cells(most_rows)
        aligned = [
            [column[0], *(column[1:] if is_left else display.on_the_point(column[1:]))]
            for column, is_left in zip(cells, left)
        ]
        lines = display.grid(aligned, left)
        if max(map(display.width, lines)) > display.LINE:  # lining up the points takes room
            lines = display.grid(cells, left)
        return "\n".join(lines + self._footer(most_rows))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        cells, left = self._cells(_MOST_ROWS)
        sides = ["left" if is_left else "right" for is_left in left]
        rows = [
            "".join(f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for cell, side in zip(row, sides))
            for tag, row in zip(["th"] + ["td"] * len(self), zip(*cells))
        ]
        footer = "".join(f"<p>{line}</p>" for line in self._footer(_MOST_ROWS))
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{"</tr><tr>".join(rows)}</tr></table>{footer}'

    def _footer(self, most_rows: int | None) -> list[str]:
        return [f"({len(self):,} rows)"] if most_rows and len(self) > most_rows else []

    def _cells(self, most_rows: int | None) -> tuple[list[list[str]], list[bool]]:
        def texts(name: str, values: np.ndarray) -> list[str]:
            if values.dtype.kind == "f":
                return [display.p_value(value) if name == "p" else display.number(value) for value in values]
            return ["-" if value is None else display.printable(str(value)) for value in values]

        cells = []
        for name, values in self._columns.items():
            if self._footer(most_rows):
                body = [*texts(name, values[:10]), "…", *texts(name, values[-10:])]
            else:
                body = texts(name, values)
            cells.append([display.printable(name), *body])
        return cells, [values.dtype.kind not in "fiu" for values in self._columns.values()]


def _as_column(values: Any) -> np.ndarray:
    if not isinstance(values, np.ndarray) and any(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    return np.asarray(values)

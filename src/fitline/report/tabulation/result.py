"""The table of models that users hold."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...display import quote
from ...errors import OptionError
from ..pages import render, write_text
from .contents import Contents
from .latex import as_latex
from .spreadsheet import as_csv
from .text import as_markdown, as_text


class RegressionTable:
    """Models side by side, as `tabulate` gives them. Print it, show it in a notebook, or `write` it."""

    def __init__(self, contents: Contents, inputs: Sequence[str]) -> None:
        self._contents, self._inputs = contents, inputs

    @property
    def notes(self) -> list[str]:
        """The sentences beneath the table that a reader needs: warnings, baselines and the like."""
        return list(self._contents.notes)

    def to_text(self) -> str:
        """Aligned text."""
        return as_text(self._contents)

    def to_markdown(self) -> str:
        """A pipe table, and its notes."""
        return as_markdown(self._contents)

    def to_latex(self) -> str:
        """A `tabular` and its notes, with no preamble, float or caption."""
        return as_latex(self._contents)

    def to_html(self) -> str:
        """An element that carries its own styles, to put in a page."""
        return render("models.html", table=self._contents)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the table to `path`, which ends in .txt, .md, .tex, .html or .csv. CSV has the numbers unrounded."""
        formats = {
            ".txt": self.to_text,
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: render("models-page.html", table=self._contents),
            ".csv": lambda: as_csv(self._contents),
        }
        suffix = os.path.splitext(str(path))[1].lower()
        if suffix not in formats:
            word = " For Word, open the .html in it, or give the models to maketables." if suffix == ".docx" else ""
            raise OptionError(f"{quote(path)} must end in one of {', '.join(formats)}.{word}")
        write_text(formats[suffix]() + "\n", path, self._inputs)

    __repr__ = to_text
    _repr_html_ = to_html

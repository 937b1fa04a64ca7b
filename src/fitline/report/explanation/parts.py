"""What an explanation is made of. A part holds figures, and becomes text only once their digits are settled."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...display import LINE, TIE, grid, on_the_point, printable, width, wrapped
from .figures import Expression, Figure
from .mathml import FRACTION, ROOT, mathml, terms_of

Piece: TypeAlias = str | Expression
_LONGEST_TERM = LINE - 10


class Draft:
    """Words or symbols, with figures among them."""

    def __init__(self, *pieces: Piece) -> None:
        self._pieces = pieces

    def __str__(self) -> str:
        return "".join(map(str, self._pieces))


@dataclass(frozen=True)
class Prose:
    text: str | Draft
    kind = "prose"

    def settled(self) -> Prose:
        return Prose(printable(str(self.text)))

    def as_text(self) -> str:
        return "\n".join(wrapped(re.sub(" ([=−]) ", rf"{TIE}\1{TIE}", str(self.text))))


@dataclass(frozen=True)
class Equation:
    """The fitted equation, which has the user's names in it."""

    text: str
    kind = "equation"

    def settled(self) -> Equation:
        return Equation(printable(self.text))

    def as_text(self) -> str:
        return "\n".join(wrapped(self.text, "    ", "        "))


@dataclass(frozen=True)
class Maths:
    """Lines of symbols and numbers, never the user's text. `{a}/{b}` is a fraction, and `√{a}` a root."""

    lines: Sequence[str | Draft]
    kind = "maths"

    def settled(self) -> Maths:
        return Maths([str(line) for line in self.lines])

    def as_text(self) -> str:
        lines = []
        for line in self.lines:
            terms = map(_plain, terms_of(str(line), _LONGEST_TERM))
            tied = " ".join(term.replace(" ", TIE) if len(term) <= _LONGEST_TERM else term for term in terms)
            lines += wrapped(tied, "    ", "        ")
        return "\n".join(lines)

    def as_mathml(self) -> list[str]:
        return [mathml(str(line), alternative=_plain(str(line))) for line in self.lines]


def _plain(line: str) -> str:
    def fraction(match: re.Match[str]) -> str:
        above, below = match.groups()
        if _has_outer_sign(above, "+−"):
            above = f"({above})"
        if _has_outer_sign(below, "+−×") or below == "2n":
            below = f"({below})"
        is_one_symbol = above == "∂J" or (above == "1" and below in ("n", "(2n)"))
        return f"{above}/{below}" if is_one_symbol else f"{above} / {below}"

    return ROOT.sub(r"√(\1)", FRACTION.sub(fraction, line))


def _has_outer_sign(text: str, signs: str) -> bool:
    return bool(re.search(f" [{signs}] ", re.sub(r"\([^()]*\)", "", text)))


def worked(name: str, result: Figure) -> Draft:
    """As in "m = 23 / 14 = 1.6429"."""
    if result.source is None or isinstance(result.source, Figure):
        return Draft(name, " = ", result)
    return Draft(name, " = ", result.source, " = ", result)


@dataclass(frozen=True)
class Grid:
    """A table. Its first column labels the rows, and the one headed `term` holds names."""

    columns: dict[str, Sequence[Piece]]
    kind = "table"

    def settled(self) -> Grid:
        return Grid({heading: [printable(str(cell)) for cell in cells] for heading, cells in self.columns.items()})

    @property
    def rows(self) -> list[tuple[Piece, ...]]:
        return list(zip(*self.columns.values()))

    @property
    def characters(self) -> int:
        """How wide it must be, given that names can wrap."""
        return sum(
            2 + (12 if heading == "term" else max(width(str(cell)) for cell in (heading, *cells)))
            for heading, cells in self.columns.items()
        )

    def as_text(self) -> str:
        """One too wide for the terminal is cut in two, with its first column in both halves."""
        first, *others = self.columns
        left = [heading in (first, "term") for heading in self.columns]
        texts = [[heading, *map(str, cells)] for heading, cells in self.columns.items()]
        aligned = [cells if is_left else [cells[0], *on_the_point(cells[1:])] for cells, is_left in zip(texts, left)]
        for lines in (grid(aligned, left), grid(texts, left)):
            if max(map(width, lines)) <= LINE - 2 or len(others) <= 1:
                return "\n".join(f"  {line}" for line in lines)
        middle = (len(others) + 1) // 2
        halves = others[:middle], others[middle:]
        return "\n\n".join(Grid({name: self.columns[name] for name in (first, *half)}).as_text() for half in halves)


@dataclass(frozen=True)
class Code:
    """Something to paste: as one line for the page, and broken into several for the terminal."""

    text: str
    lines: Sequence[str]
    kind = "code"

    def settled(self) -> Code:
        return self

    def as_text(self) -> str:
        return "\n".join(f"    {line}" for line in self.lines)


Part: TypeAlias = Prose | Equation | Maths | Grid | Code


class Section(NamedTuple):
    heading: str
    parts: list[Part]

"""The table as aligned text, and as Markdown."""

from __future__ import annotations

import re
import textwrap
from itertools import zip_longest

from ...display import grid, width, wrapped
from .contents import Cell, Contents, Row

_WORDS_WIDTH = 16
_WHOLE_PART = re.compile(r"\(?-?[\d,]*")
# What Markdown or its extensions would act on. An underscore within a word is safe, and so are brackets by themselves.
_MARKUP = re.compile(r"[\\`*|$~^@{}#]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//)|(?<=\])\(")
_ENTITIES = re.compile(r"[&<>]|(?<=[\[\]])\[")


def as_text(contents: Contents) -> str:
    headings = [Row("", list(map(Cell, texts))) for texts in contents.headings]
    terms = list(contents.term_rows())
    facts = [line for row in contents.facts for line in _on_several_lines(row)]
    rows = [*headings, *terms, *facts]
    columns = [[row.label for row in rows], *map(_centred, zip(*(row.cells for row in rows)))]
    lines = grid(columns, [True] * len(columns))
    rule = "-" * (sum(max(map(width, column)) + 2 for column in columns) - 2)
    first_term, first_fact = len(headings), len(headings) + len(terms)
    blocks = [lines[:first_term], lines[first_term:first_fact], lines[first_fact:]]
    table = [line for block in blocks if block for line in (*block, rule)]
    return "\n".join([*table, *(line for note in contents.footnotes for line in wrapped(note, "", "  "))])


def short_lines(cell: Cell) -> list[str]:
    """Words are broken at spaces, so that they do not widen a column of numbers."""
    return textwrap.wrap(cell.text, _WORDS_WIDTH, break_long_words=False, break_on_hyphens=False)


def _on_several_lines(row: Row) -> list[Row]:
    by_model = [[cell] if cell.value is not None else list(map(Cell, short_lines(cell))) for cell in row.cells]
    lines = zip_longest(*by_model, fillvalue=Cell())
    return [Row("" if index else row.label, list(cells)) for index, cells in enumerate(lines)]


def _centred(cells: tuple[Cell, ...]) -> list[str]:
    """Words and counts are centred, and the other numbers are as one block, with their decimal points in line."""
    halves = {index: _at_the_point(cell) for index, cell in enumerate(cells) if isinstance(cell.value, float)}
    before = max((len(whole) for whole, _ in halves.values()), default=0)
    after = max((len(rest) for _, rest in halves.values()), default=0)
    texts = [cell.text for cell in cells]
    for index, (whole, rest) in halves.items():
        texts[index] = whole.rjust(before) + rest.ljust(after)
    room = max(map(width, texts))
    return [" " * ((room - width(text)) // 2) + text for text in texts]


def _at_the_point(cell: Cell) -> tuple[str, str]:
    rest = _WHOLE_PART.sub("", cell.text, count=1)
    return cell.text[: len(cell.text) - len(rest)], rest + "*" * cell.stars


def as_markdown(contents: Contents) -> str:
    """A pipe table has one line of headings, so the responses are its first row."""
    titles, *responses = ([*map(_escaped, texts)] for texts in contents.headings)
    rows = [["", *titles], *(["Response", *texts] for texts in responses)]
    for row in (*contents.term_rows(), *contents.facts):
        # Stars that end a cell cannot open emphasis, so they need no escape.
        rows.append([_escaped(row.label), *(_escaped(cell.text) + "*" * cell.stars for cell in row.cells)])
    rooms = [max(3, *map(width, column)) for column in zip(*rows)]
    rows.insert(1, [":" + "-" * (rooms[0] - 1), *(f":{'-' * (room - 2)}:" for room in rooms[1:])])
    lines = [
        "| " + " | ".join(text + " " * (room - width(text)) for text, room in zip(row, rooms)) + " |" for row in rows
    ]
    legend = [contents.legend] if contents.legend else []
    return "\n\n".join(["\n".join(lines), *legend, *map(_escaped, contents.notes)])


def _escaped(text: str) -> str:
    named = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;"}
    return _ENTITIES.sub(lambda match: named[match[0]], _MARKUP.sub(r"\\\g<0>", text))

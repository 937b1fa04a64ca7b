"""Where the table is among the rows of a sheet or a text file: its header, its units, and the footnotes below it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from ...advice import file_option, option
from ...display import listing, quote
from ...errors import DataError, OptionError
from ..parsing.numbers import MISSING_WORDS
from ..part import Part, loose

Cells: TypeAlias = Sequence[str]

HEADER_ROWS = 100
_MOST_UNIT_ROWS = 3
_VALUE = re.compile(r"[-+−(<>]?[$€£]? ?[.,]?\d[-+\d.,:/' %eETZ)€]*|-?[iI]nf")  # roughly, a number or a date
_PLAIN_NUMBERS = re.compile(r"-?[0-9][-+0-9.,e]*+(?: -?[0-9][-+0-9.,e]*+)*+")
_FOOTNOTE = re.compile(r"(?i)(data )?(sources?|(foot)?notes?) ?:|[-=_`]{3,}$")
_RULE = re.compile(r"[-=_ ]{2,}|\d+[snd]")  # under a header: a line of dashes, or the widths and types of an RDB file
_PROSE = re.compile(r"(?i).*:|vs\.?|versus|against|and|of|the|is|are")  # words that show a comment to be no header
_MISSING = {word.casefold() for word in MISSING_WORDS}


class Outline(NamedTuple):
    names: list[str]
    first: int  # the first row of data
    left_out: list[int]  # the rows above it that a note should name
    holds_values: list[bool]  # by column, whether that is numbers or dates

    def has_values(self, cells: Cells) -> bool:
        return any(is_value(cell) for cell, holds in zip(cells, self.holds_values) if holds)

    def words_for_values(self, cells: Cells) -> list[str]:
        """What stands in the columns of values, if none of it starts like one."""
        found = [cell.strip() for cell, holds in zip(cells, self.holds_values) if holds and _is_present(cell)]
        found = [cell for cell in found if cell.strip("-[]()")]  # a dash says that there is no unit
        words = [
            cell
            for cell in found
            if re.search(r"[^\W\d]|[%°$€£¥]", cell) and not re.match(r"\W*\d[\d.,]*\s?\w*$", cell)
        ]
        return words if not self.has_values(cells) and len(words) == len(found) else []


def filled(row: Cells) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def is_content(row: Cells) -> bool:
    """Whether it is neither blank nor a comment."""
    return any(map(str.strip, row)) and not is_remark(row)


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def is_remark(row: Cells) -> bool:
    """Whether it starts with #, and not as a spreadsheet's error does."""
    return bool(row) and bool(re.match(r"#(?!N/?A$|[A-Z/0]+[!?]$)", row[0].strip()))


def is_marked_as_note(cell: str) -> bool:
    return bool(_FOOTNOTE.match(cell))


def find_header(rows: Sequence[Cells], wanted: Collection[str]) -> tuple[int, int]:
    """The row that holds the most of the wanted names, and how many. With none, the first row as wide as the data."""
    names = set(map(loose, wanted))
    usual = Counter(filled(row) for row in rows if is_content(row)).most_common(1)
    width = usual[0][0] if usual else 0

    def merit(index: int) -> tuple[int, bool, bool, bool, int]:
        row, is_comment = headings(rows[index], wanted, width), is_remark(rows[index])
        found, cells = len(names.intersection(map(loose, row))), filled(row)
        if is_comment and any(_PROSE.fullmatch(cell) and loose(cell) not in names for cell in row):
            found = 0
        below = rows[index + 1] if index + 1 < len(rows) else ()
        heads_rows = found > 0 and filled(below) == cells and any(map(is_value, below))  # though a later table be wider
        return found, cells >= min(width, 2), not is_comment, heads_rows or cells >= width - 1, -index

    merits = []
    for index in range(len(rows)):
        merits.append(merit(index))
        if merits[-1][:4] == (len(names), True, True, True):  # which no later row can better
            break
    found, *_, negative_index = max(merits)
    return -negative_index, found


def headings(row: Cells, wanted: Collection[str], width: int) -> list[str]:
    """Without the # that a header may stand behind."""
    names = [cell.strip() for cell in row]
    if not is_remark(names) or loose(names[0]) in map(loose, wanted):
        return names
    if rest := names[0].lstrip("#").strip():
        return [rest, *names[1:]]
    return names[1:] if len(names) > width else names


def looks_like_data(row: Cells, following: Sequence[Cells]) -> bool:
    values = list(map(is_value, row))
    as_below = any(values) and all(values == list(map(is_value, other)) for other in following[:1])
    return 2 * sum(values) >= max(filled(row), 1) or as_below


def outline(
    rows: Sequence[Cells], header: int, found: int, wanted: Collection[str], given: Cells, label: str
) -> Outline:
    """`header` and `found` are as `find_header` gave them, and `given` has any names that the user has."""
    body = [row for row in rows[header + 1 :] if is_content(row)]
    width = Counter(map(len, body or rows[header:])).most_common(1)[0][0]
    names, first, left_out = headings(rows[header], wanted, width), header + 1, []
    if given or (not found and looks_like_data(rows[header], body)):
        names, first = list(given) or [f"V{column + 1}" for column in range(width)], header
        while first and len(rows[first - 1]) == width and looks_like_data(rows[first - 1], []):  # with many gaps
            first -= 1
        left_out = [index for index in range(first) if is_content(rows[index])]
        if not given and wanted and not set(map(loose, wanted)) & set(map(loose, names)):
            raise DataError(
                f"The header is missing: the first row of {label} holds values, not column names. Name the columns "
                f"with {file_option('names')}, or call them {listing(names, 3)} in the formula."
            )
        if len(names) > width or any(filled(row[len(names) :]) for row in body[:1]):
            raise OptionError(f"{label} has {width} columns, and {option('names')} gives {len(names)}.")
        body = body or [rows[header]]

    holds_values = list(map(_holds_values, zip_longest(*body, fillvalue="")))
    holds_values = [*holds_values, *[False] * len(names)][: len(names)]
    table = Outline(names, first, left_out, holds_values)
    for index in range(first, min(first + _MOST_UNIT_ROWS, len(rows))):
        if table.has_values(rows[index]):
            break
        is_rule = filled(rows[index]) and all(_RULE.fullmatch(cell.strip()) for cell in rows[index] if cell.strip())
        if (is_rule and any(holds_values)) or (table.words_for_values(rows[index]) and not is_remark(rows[index])):
            table = table._replace(first=index + 1, left_out=[*left_out, *range(first, index + 1)])
    return table


def _holds_values(column: Cells) -> bool:
    cells = list(filter(None, column))
    if _PLAIN_NUMBERS.fullmatch(" ".join(cells[: len(cells) // 2 + 1])):  # a majority at one glance
        return True
    cells = list(filter(_is_present, cells))
    values = sum(map(is_value, cells))
    return 2 * values > len(cells) or (len(cells) < 7 and values > 1)


def footnotes(rows: Sequence[Cells], table: Outline, fields: int, *, may_be_cut: bool = False) -> int:
    """Where they start among the last rows. Each is marked as one, is set apart, or is prose where no row could be."""
    start = len(rows)
    for index in reversed(range(len(rows))):
        row = rows[index]
        if not filled(row):
            continue
        text = next(cell.strip() for cell in row if cell.strip())
        if not is_marked_as_note(text):
            if table.has_values(row) or not re.search(r"[^\W\d]{3}", text) or not _is_present(text):
                break
            above = next(
                (other for other in reversed(rows[:index]) if not filled(other) or table.has_values(other)), "?"
            )
            among_values = table.holds_values[0] and bool(row[0].strip())
            is_misfit = len(row) != fields or (among_values and filled(row) == 1)
            is_set_apart = not filled(above) and (is_misfit or filled(row) == 1 < fields)
            is_prose = (" " in text or len(row) > fields) and (among_values or not may_be_cut)
            if not (is_set_apart or (is_misfit and is_prose)):
                break
        start = index
    while 0 < start < len(rows) and not filled(rows[start - 1]):
        start -= 1
    return start


def second_table_at(part: Part, table: Outline, row: int) -> DataError | None:
    """The refusal, if that row is a header or a title, and so no `--missing` could mend it."""
    recent: list[Cells] = []  # the rows up to it
    start = 0
    for columns in part.read(range(len(table.names))):
        near = [column[max(row - start - 8, 0) : row - start + 1] for column in columns]
        taken = [each.to_pylist() if hasattr(each, "to_pylist") else each.tolist() for each in near]
        recent += [["" if cell is None or cell != cell else str(cell) for cell in cells] for cells in zip(*taken)]
        if (start := start + len(columns[0])) > row:
            break
    words = table.words_for_values(recent[-1])
    is_title = filled(recent[-1]) == 1 < sum(table.holds_values) and " " in "".join(words)
    if not (len(set(words)) > 1 or is_title or set(words) & set(table.names)):
        return None
    ends = next((back for back, cells in enumerate(reversed(recent)) if table.has_values(cells)), 1)
    if ends > row:  # there is no first table
        return None
    return second_table(part.places([row])[0], ", ".join(cell for cell in recent[-1] if cell), row + 1 - ends)


def second_table(place: str, text: str, rows: int) -> DataError:
    return DataError(
        f"A second table seems to start at {place}: {quote(text.strip())}. To use only the first, pass "
        f"{file_option('rows', rows)}. If the rows below belong to it too, delete the lines between."
    )


def left_out_note(label: str, unit: str, lines: dict[int, str]) -> list[str]:
    if not lines:
        return []
    named = listing(f"{unit} {number} ({quote(text.strip())})" for number, text in sorted(lines.items()))
    return [f"Left out of {re.split(r'[/]', label)[-1]}, as not rows of data: {named}."]


def _is_present(cell: str) -> bool:
    return cell.strip().casefold() not in _MISSING

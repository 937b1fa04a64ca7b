"""Text that is written in the names of a model's terms, as hypotheses and estimates are."""

import re
from collections.abc import Sequence

from .. import limits
from ..errors import FormulaError
from ..formula import Design
from ..formula.spellings import bare_categories
from ..formula.syntax import Node
from ..table import Names, factor_names


class TermText:
    """`parsable` is the text in a form that the grammar takes, and `positions` finds the terms in what is parsed."""

    def __init__(self, text: str, design: Design, *, example: str) -> None:
        """`example` starts the refusal of anything that is not text."""
        if not isinstance(text, str) or len(text) > limits.FORMULA_LENGTH:
            raise FormulaError(f"{example}, of up to {limits.FORMULA_LENGTH:,} characters.")
        self._text, self._names = text, design.names
        self._positions = _positions_by_name(design)
        self._index = Names(self._positions)
        self._name_of: dict[str, str] = {}  # by stand-in
        self.parsable = self._with_stand_ins()

    def name(self, node: Node) -> str:
        """As it was written."""
        return re.sub(r"term_\d+_", lambda match: self._name_of.get(match[0], match[0]), node.label)

    def positions(self, node: Node) -> Sequence[int]:
        """Of the coefficients that it names. It raises `UnknownName` if there are none."""
        return list(self._positions.values())[self._index.position(self.name(node))]

    def _with_stand_ins(self) -> str:
        """A level is free text, which the grammar cannot read. So each name that holds one is swapped for a word."""
        text, unspaced = self._text, self._text.replace(" ", "")
        whole_and_parts = {part for name in self._names if "[" in name for part in (name, *factor_names(name))}
        for name in sorted((name for name in whole_and_parts if "[" in name), key=lambda name: (-len(name), name)):
            if name[name.rindex("[") :].replace(" ", "") in unspaced:
                stand_in = f"term_{len(self._name_of)}_"
                self._name_of[stand_in] = name
                text = re.sub(_any_spelling_of(name), stand_in, text)
        if "[" in re.sub("`[^`]*`", "", text) and (unknown := re.search(r"[^\s=,+*-]*\[[^\]]*\]?", text)):
            self._index.position(unknown[0])  # refuses it, and offers the nearest name
        return text


def _positions_by_name(design: Design) -> dict[str, Sequence[int]]:
    """Each coefficient; and each term, with or without any C(...) around its columns, for all of its coefficients."""
    found: dict[str, Sequence[int]] = {name: [position] for position, name in enumerate(design.names)}
    terms = [term for term in design.terms if term.positions]
    for term in terms:
        found.setdefault(term.label, term.positions)
    for term in terms:
        found.setdefault(bare_categories(term.label), term.positions)
    return found


def _any_spelling_of(name: str) -> str:
    """A pattern that allows any spaces and backticks, and ** for ^."""
    characters = [
        r"(?:\^|\*\*)" if character == "^" else re.escape(character) for character in name if character not in " `"
    ]
    return r"(?<![\w.])`?" + r"\s*`?".join(characters) + "`?"

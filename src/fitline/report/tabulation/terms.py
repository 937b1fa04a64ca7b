"""Which coefficients a table of models shows, in what order, and under what names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...advice import option, suggestion
from ...display import quote
from ...errors import OptionError
from ...formula import Design
from ...formula.spellings import bare_categories
from ...table import factor_names, keys_meant, term_key

_TIMES = " × "


class Coefficient(NamedTuple):
    model: int
    position: int  # among the model's coefficients
    name: str
    term: str  # the label of the term that it belongs to


def coefficients_of(designs: Sequence[Design]) -> list[Coefficient]:
    """The intercepts first, and then each term's coefficients together, in the order in which the terms appear."""
    intercepts = []
    by_term: dict[str, list[Coefficient]] = {}
    for model, design in enumerate(designs):
        if design.layout.intercept:
            intercepts.append(Coefficient(model, 0, design.names[0], design.names[0]))
        for term in design.terms:
            by_term.setdefault(term_key(term.label), []).extend(
                Coefficient(model, position, design.names[position], term.label) for position in term.positions
            )
    return intercepts + [each for group in by_term.values() for each in group]


def chosen(coefficients: list[Coefficient], keep: Sequence[str] | None, drop: Sequence[str]) -> list[Coefficient]:
    """Those that `keep` names, in its order, less those that `drop` names."""
    kept = coefficients
    if keep is not None:
        kept = [each for name in keep for each in _named(coefficients, name, "keep")]
    dropped = {each for name in drop for each in _named(coefficients, name, "drop")}
    return [each for each in dict.fromkeys(kept) if each not in dropped]


class Labels:
    """The names that a reader is to see. It remembers which of the user's it has used, so as to refuse the others."""

    def __init__(self, rename: Mapping[str, str]) -> None:
        self._rename = rename
        self._asked: dict[str, None] = {}
        self._used: set[str] = set()

    def of(self, name: str) -> str:
        """For a response, an absorbed factor or an instrument."""
        return self._given_for(name) or name

    def of_coefficient(self, coefficient: Coefficient) -> str:
        """A new name for a column or a category carries over to its levels and its interactions."""
        name, term = coefficient.name, coefficient.term
        parts, factors = factor_names(name), factor_names(term)
        if len(parts) != len(factors) or not all(map(str.startswith, parts, factors)):  # a colon in a level
            parts, factors = [name], [term]
        new_parts = [self._of_part(part, factor) for part, factor in zip(parts, factors)]
        whole, of_term = self._given_for(name), self._given_for(term)
        if whole:
            return whole
        if of_term and len(parts) > 1:
            levels = [_level(part, factor) for part, factor in zip(parts, factors) if part != factor]
            return f"{of_term}: {', '.join(levels)}"
        return name if new_parts == parts else _TIMES.join(new_parts)

    def require_all_used(self) -> None:
        for name in self._rename:
            if name not in self._used:
                raise _unknown(name, "rename", self._asked)

    def _of_part(self, part: str, factor: str) -> str:
        of_part, of_factor = self._given_for(part), self._given_for(factor)
        return of_part or (f"{of_factor}: {_level(part, factor)}" if of_factor else part)

    def _given_for(self, name: str) -> str | None:
        self._asked[name] = None
        matches = [name] if name in self._rename else [old for old in self._rename if _stands_for(old, name)]
        self._used.update(matches)
        return self._rename[matches[0]] if matches else None


def rows_of(coefficients: list[Coefficient], labels: Mapping[Coefficient, str]) -> dict[str, list[Coefficient]]:
    """The coefficients that share each row, by its label. One model's a:b shares a row with another's b:a."""
    rows: dict[str, list[Coefficient]] = {}
    first_spelling: dict[tuple[str, ...], str] = {}
    for coefficient in coefficients:
        label = labels[coefficient]
        factors = label.split(_TIMES) if _TIMES in label else factor_names(label)
        shared = first_spelling.setdefault(tuple(sorted(factors)), label)
        if not _rival(rows.get(shared, []), coefficient):
            label = shared
        if rival := _rival(rows.get(label, []), coefficient):
            raise OptionError(
                f"{option('rename')} gives both {quote(rival.name)} and {quote(coefficient.name)} the name "
                f"{quote(label)}, and they are in the same model. Give each its own."
            )
        rows.setdefault(label, []).append(coefficient)
    return rows


def _rival(row: list[Coefficient], coefficient: Coefficient) -> Coefficient | None:
    return next((other for other in row if other.model == coefficient.model), None)


def _level(part: str, factor: str) -> str:
    """As Duplex is of type[T.Duplex]."""
    return part.removeprefix(factor).removeprefix("[").removeprefix("T.").removesuffix("]")


def _named(coefficients: list[Coefficient], name: str, keyword: str) -> list[Coefficient]:
    """In a model that has nothing of exactly that name, any spelling of it will do."""
    alike = [each for each in coefficients if _stands_for(name, each.name) or _stands_for(name, each.term)]
    have_it_exactly = {each.model for each in alike if name in (each.name, each.term)}
    found = [each for each in alike if name in (each.name, each.term) or each.model not in have_it_exactly]
    if not found:
        raise _unknown(name, keyword, [*(each.term for each in coefficients), *(each.name for each in coefficients)])
    return found


def _stands_for(typed: str, known: str) -> bool:
    """Whether it is a spelling of the name, with or without any C(...) around a category or I(...) around a sum."""
    return not keys_meant(typed).isdisjoint(map(term_key, (known, bare_categories(known))))


def _unknown(name: str, keyword: str, known: Iterable[str]) -> OptionError:
    hint = suggestion(name, list(dict.fromkeys(known)))
    return OptionError(f"{option(keyword)} names {quote(name)}, which none of the models has. {hint}".rstrip())

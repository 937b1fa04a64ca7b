"""Which categories in a term keep their baseline, so that the design spans the model with no column to spare.

A product of categories spans one subspace for each subset of them: the subset's contrasts. A term needs the subsets
that no earlier term has supplied, and two that differ by one category make that category's full set of levels. This is
the rule of Patsy and formulaic, and so are the names that follow from it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import TypeAlias

from .. import limits
from ..errors import FormulaError
from .expansion import Product
from .syntax import Node

# Each factor of one group of columns, and whether its baseline is left out.
Coding: TypeAlias = dict[Node, bool]


def code_terms(
    terms: Sequence[Product], intercept: bool, is_category: Callable[[Node], bool]
) -> Iterator[list[Coding]]:
    """For each term, the groups of columns that it adds to those before it."""
    supplied: set[frozenset[Node]] = {frozenset()} if intercept else set()
    for term in terms:
        categories = list(filter(is_category, term))
        if not categories:
            factors = frozenset(term)
            yield [] if factors in supplied else [dict.fromkeys(term, False)]
            supplied.add(factors)
            continue
        if len(categories) > limits.CATEGORIES_IN_TERM:
            raise FormulaError(f"A term has more categories than the limit of {limits.CATEGORIES_IN_TERM}. Split it.")
        codings: list[Coding] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                coding = {factor: factor in subset for factor in term if factor in subset or factor not in categories}
                if frozenset(coding) not in supplied:
                    supplied.add(frozenset(coding))
                    _absorb(codings, coding)
        yield codings


def _absorb(codings: list[Coding], coding: Coding) -> None:
    """Add a group. If an earlier one lacks only a category's contrasts, the two become one with all its levels."""
    for earlier in codings:
        extra = [factor for factor in coding if factor not in earlier]
        if len(extra) == 1 and coding[extra[0]] and earlier.items() <= coding.items():
            codings.remove(earlier)
            return _absorb(codings, coding | {extra[0]: False})
    codings.append(coding)
    codings.sort(key=len)

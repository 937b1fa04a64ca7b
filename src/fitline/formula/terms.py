"""A formula: its responses and terms, and what they need of the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np

from ..display import quote
from ..errors import FormulaError
from ..sources import Batch
from ..sources.timeline import Lag, Timeline
from .ambiguity import Ambiguity
from .expansion import Expansion, Product
from .expressions import check_expression, makes_category, passes_needed
from .gaps import has_own_gaps, own_gaps
from .parser import right_side
from .parts import parts_of
from .syntax import Node, fault, indicator
from .transforms import TRANSFORMS, transform_of


class Columns(NamedTuple):
    """Columns of the data, by how they are to be read."""

    values: list[str]
    labels: list[str]  # as categories, whatever they hold


class Mentions(NamedTuple):
    """What a formula's text names, which is all that can be known before the data's header is read."""

    columns: list[str]  # the responses' first
    with_roles: list[str]  # those of the responses, the absorbed effects and the instruments, which "." leaves out
    has_dot: bool
    has_several_responses: bool
    lags: dict[str, Lag]  # the lists above have the columns that these are taken from


@dataclass(frozen=True)
class Formula:
    text: str
    others: tuple[str, ...]  # the columns that "." stands for
    has_pi: bool  # whether the data have a column named pi. If not, pi is the number
    responses: tuple[Node, ...] = field(compare=False)
    terms: tuple[Product, ...] = field(compare=False)  # by degree, then as written
    intercept: bool = field(compare=False)
    offsets: tuple[Node, ...] = field(compare=False)  # the calls of offset, which are not among the terms
    absorbed: tuple[tuple[str, ...], ...] = field(compare=False)  # each factor's columns
    endogenous: tuple[Product, ...] = field(compare=False)  # those of the terms that are instrumented
    instruments: tuple[Product, ...] = field(compare=False)  # they are the last of the terms
    # The first part that reads two ways. A new fit is refused for it, but a saved model keeps the meaning that it had.
    ambiguity: Ambiguity | None = field(compare=False)
    fills: bool = False  # whether the predictors' gaps are filled
    indicated: tuple[str, ...] = ()  # the columns whose indicators of that are the last of the terms

    @staticmethod
    def mentions(text: str, has_pi: bool = True) -> Mentions:
        if not isinstance(text, str):
            raise FormulaError(f'The formula must be text such as "y ~ x", not a {type(text).__name__}.')
        return _mentions(text, has_pi)

    @staticmethod
    @lru_cache(maxsize=256)
    def of(text: str, others: tuple[str, ...] = (), has_pi: bool = True) -> Formula:
        parts = parts_of(text, has_pi)
        responses = _responses(text, parts.responses)
        expansion = Expansion(text, others, has_dot=_mentions(text, has_pi).has_dot)
        exogenous = expansion.add(parts.predictors, {})
        offsets = [term[0] for term in exogenous.values() if len(term) == 1 and _is_offset(term[0])]
        exogenous = {key: term for key, term in exogenous.items() if len(term) > 1 or not _is_offset(term[0])}
        intercept = expansion.intercept or bool(parts.absorbed)  # effects span it, so categories keep their baselines
        endogenous, instruments = expansion.instrumented(parts, exogenous)
        terms = [*sorted([*exogenous.values(), *endogenous], key=len), *instruments]
        if stray := next((factor for term in terms for factor in term if _is_offset(factor)), None):
            message = 'An offset has no coefficient, so it stands by itself among the predictors. Add it with "+".'
            raise fault(text, stray.position, message)
        by_themselves = {term[0] for term in terms if len(term) == 1}
        for response in responses:
            if response in by_themselves:
                raise FormulaError(
                    f"{quote(response.label)} is on both sides of the formula. Remove it from the right."
                )
        if not terms and not intercept:
            raise FormulaError("The formula has no terms and no intercept. Add a predictor.")
        return Formula(
            text,
            others,
            has_pi,
            responses=responses,
            terms=tuple(terms),
            intercept=intercept,
            offsets=tuple(offsets),
            absorbed=parts.absorbed,
            endogenous=endogenous,
            instruments=instruments,
            ambiguity=expansion.ambiguity,
        )

    def for_responses(self, positions: Sequence[int]) -> Formula:
        """The formula of only some of its responses."""
        if len(self.responses) == 1:
            return self
        responses = tuple(self.responses[position] for position in positions)
        bracketed = len(responses) > 1  # as a - b must be, beside another
        left = " + ".join(f"({each.text})" if bracketed and each.operators else each.text for each in responses)
        return replace(self, text=f"{left} ~ {right_side(self.text)}", responses=responses)

    def filling(self, indicated: Sequence[str] = ()) -> Formula:
        """With the gaps filled, and indicators for just those columns."""
        written = self.terms[: len(self.terms) - len(self.indicated)]
        indicators = ((indicator(name),) for name in indicated)
        return replace(self, terms=(*written, *indicators), fills=True, indicated=tuple(indicated))

    def with_terms(self, positions: Sequence[int]) -> Formula:
        """Of only some of its terms, for asking what those need."""
        return replace(self, terms=tuple(self.terms[position] for position in positions))

    def without_instruments(self) -> Formula:
        """Of the terms that have coefficients."""
        return replace(self, terms=self.terms[: len(self.terms) - len(self.instruments)], instruments=())

    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        """By position, for each response that lacks values, the rows that do."""
        gaps = {}
        for position, response in enumerate(self.responses):
            by_column = own_gaps([response], batch) if has_own_gaps(response) else batch.missing(response.columns())
            if by_column:
                gaps[position] = reduce(np.union1d, by_column.values())
        return gaps

    @property
    def responses_that_learn(self) -> list[int]:
        """The positions of those with constants that come from the rows."""
        return [position for position, each in enumerate(self.responses) if any(map(passes_needed, each.walk()))]

    @cached_property
    def factors(self) -> list[Node]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def expressions(self) -> tuple[Node, ...]:
        """All that is evaluated on the rows."""
        return (*self.responses, *self.factors, *self.offsets)

    @cached_property
    def learners(self) -> list[Node]:
        """The calls whose constants come from the rows, innermost first."""
        nodes = (node for root in self.expressions for node in root.walk())
        return list(dict.fromkeys(node for node in nodes if passes_needed(node)))

    @cached_property
    def inputs(self) -> Columns:
        """What the predictors and the offsets are made from."""
        return _inputs_of([*self.factors, *self.offsets])

    def columns(self, *, response: bool) -> Columns:
        """The predictors' inputs, after the responses' if they are wanted."""
        return self._all_inputs if response else self.inputs

    def missing(self, batch: Batch, *, response: bool) -> dict[str, np.ndarray]:
        """The rows that lack each column that is not filled, and those that a function such as cut leaves out."""
        columns, unfilled, filled = self._causes_of_gaps[response]
        found = batch.missing(*columns)
        if unfilled or filled:
            found = own_gaps(filled, batch, with_columns=False) | own_gaps(unfilled, batch) | found
        return found

    @cached_property
    def columns_in_days(self) -> set[str]:
        """Those that, if they are dates, enter as days: not only through a spline, a comparison or their month."""
        return {name for root in self.expressions for name in _columns_in_days(root)}

    def is_by_dot(self, name: str) -> bool:
        """Whether a column is there only because of "."."""
        return name in self.others and name not in _mentions(self.text, self.has_pi).columns

    @cached_property
    def span_depends_on_constants(self) -> bool:
        """It does not if they only recombine columns that are all there, as when x is centred beside an intercept."""
        terms = {frozenset(term) for term in self.terms}
        if self.intercept:
            terms.add(frozenset())
        for name in self.indicated:  # where it is filled, a term in that column alone is a multiple of the indicator
            for term in (term for term in self.terms if any(name in factor.columns() for factor in term)):
                if any(each.columns() != [name] or makes_category(each) for each in term):
                    return True
        nested = {inner for root in self.expressions for part in root.parts for inner in part.walk()}
        for learner in self.learners:
            if not TRANSFORMS[learner.value].only_recombines or learner in nested or learner in self.responses:
                return True
            if any(learner in term and term - {learner} not in terms for term in terms):
                return True
        return False

    @cached_property
    def _causes_of_gaps(self) -> dict[bool, tuple[Columns, list[Node], list[Node]]]:
        """Without the responses and with them: the columns that every row needs, and the expressions that have gaps of
        their own, first those whose columns are not filled and then those whose columns are."""
        found = {}
        filled = list(filter(has_own_gaps, self.factors)) if self.fills else []
        predictors = self.offsets if self.fills else (*self.factors, *self.offsets)
        for response, roots in {False: predictors, True: (*self.responses, *predictors)}.items():
            columns = _inputs_of([root for root in roots if not has_own_gaps(root)])
            found[response] = columns, list(filter(has_own_gaps, roots)), filled
        return found

    @cached_property
    def _all_inputs(self) -> Columns:
        in_responses = [name for response in self.responses for name in response.columns()]
        return Columns(list(dict.fromkeys(in_responses + self.inputs.values)), self.inputs.labels)


@lru_cache(maxsize=256)
def _mentions(text: str, has_pi: bool) -> Mentions:
    parts = parts_of(text, has_pi)
    left, right = parts.responses, parts.predictors
    in_data = Timeline(lags=parts.lags).in_data
    return Mentions(
        columns=in_data(left.columns() + right.columns() + parts.other_columns),
        with_roles=in_data(left.columns() + parts.other_columns),
        has_dot=any(node.kind == "dot" for node in right.walk()),
        has_several_responses=set(left.operators) == {"+"} and all(part.columns() for part in left.parts),
        lags=parts.lags,
    )


def _responses(text: str, left: Node) -> tuple[Node, ...]:
    """Only a bare "+" separates them."""
    responses = left.parts if set(left.operators) == {"+"} else (left,)
    seen = set()
    for response in responses:
        if "+" in response.operators or not response.columns():
            message = "A response must be one column or expression. For a sum, write I(a + b)."
            if response.kind == "number":
                message += f" A column named {response.text} takes backticks: `{response.text}`."
            raise fault(text, response.position, message)
        if response.label in seen:
            raise fault(text, response.position, f"The response {quote(response.label)} is given twice. Remove one.")
        seen.add(response.label)
        check_expression(text, response)
    return responses


def _inputs_of(roots: Sequence[Node]) -> Columns:
    values, labels = [], []
    for root in roots:
        transform = transform_of(root)
        if transform and (name := transform.label_column(root)) is not None:
            labels.append(name)
        else:
            values += root.columns()
    return Columns(list(dict.fromkeys(values)), list(dict.fromkeys(labels)))


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value == "offset"


def _columns_in_days(node: Node) -> list[str]:
    if node.kind == "name":
        return [node.value]
    transform = transform_of(node)
    if node.is_condition or (transform and transform.hides_days):
        return []
    return [name for part in node.parts for name in _columns_in_days(part)]

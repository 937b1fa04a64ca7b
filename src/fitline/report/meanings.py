"""What the coefficients mean, in sentences."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..advice import spelt
from ..display import counted, listing, number, quote
from ..estimate import Estimate
from ..formula import Term
from ..formula.design import Step
from ..inference.aliasing import Aliasing
from ..table import Table
from .strength import strengths

_MOST_EXPLAINED = 20


class Meanings:
    """The terms, sorted by what can be said of each. With the `coefficients`, a sentence has its interval too."""

    def __init__(self, estimate: Estimate, coefficients: Table | None = None) -> None:
        self._estimate, self._coefficients = estimate, coefficients
        self._design, self._estimates = estimate.design, estimate.solution.estimates
        aliasing = Aliasing(estimate)
        self._is_arbitrary = aliasing.is_arbitrary
        self._with_baselines = list(map(aliasing.baseline_term, range(len(aliasing.positions))))
        self.readable: list[Term] = []  # the strongest first
        self.entangled: list[Term] = []
        self.arbitrary: list[Term] = []
        self.dropped: list[Term] = []  # by a penalty
        uses = Counter(column for term in (*self._design.terms, *self._design.offsets) for column in term.columns)
        for term in self._design.terms:
            values = self._estimates[term.positions]
            stands_alone = len(term.factors) == 1 and all(uses[column] == 1 for column in term.columns)
            if np.isnan(values).all():
                continue
            # An empty cell has no coefficient, and that alone leaves the rest of its interaction as they are.
            if self._is_arbitrary[term.positions][stands_alone | ~np.isnan(values)].any():
                self.arbitrary.append(term)
            elif estimate.statistics.alpha and not values.any():
                self.dropped.append(term)
            elif self._outlasts_its_parts(term) or (
                stands_alone and (len(values) == 1 or self._design.levels_of(term))
            ):
                self.readable.append(term)
            else:
                self.entangled.append(term)
        strength = strengths(estimate)
        self.readable.sort(key=lambda term: -strength[term.positions].max())

    def _outlasts_its_parts(self, term: Term) -> bool:
        """Whether it is one product whose columns' other terms are all absorbed, as in a difference in differences."""
        if not self._design.absorbed or len(term.factors) == 1 or len(term.positions) != 1:
            return False
        terms = (*self._design.terms, *self._design.offsets)
        parts = [each for each in terms if each != term and each.columns & term.columns]
        return bool(parts) and all(each.positions and np.isnan(self._estimates[each.positions]).all() for each in parts)

    @property
    def joint(self) -> list[Term]:
        """The terms that only the mean predictions can describe. An interaction with an empty cell is one."""
        described = {*self.readable, *self.dropped, *self._with_baselines}
        interactions = [term for term in self._design.terms if len(term.factors) > 1 and term not in described]
        return list(dict.fromkeys([*self.entangled, *interactions]))

    def sentences(self, joint: Sequence[str] = ()) -> list[str]:
        """`joint` are those about the columns of the terms that cannot be read alone."""
        found = [self.of_term(term) for term in self.readable[:_MOST_EXPLAINED]]
        if weaker := self.readable[_MOST_EXPLAINED:]:
            found.append(
                f"The strongest come first. Left out: {counted(len(weaker), 'weaker term')}, {_labels(weaker)}."
            )
        found += [*joint, *self.of_the_rest()]
        if self._design.layout.intercept and not self._is_arbitrary[0]:
            found.append(self._of_intercept())
        return found

    def of_term(self, term: Term) -> str:
        """For a readable one."""
        levels = self._design.levels_of(term)
        return self._of_category(term, levels) if levels else self._of_number(term)

    def of_the_rest(self) -> list[str]:
        found = []
        if self.entangled:
            found.append(
                f"The coefficients of {_labels(self.entangled)} work together, so none can be read alone. "
                f"See what a column does with {spelt(python='means and slopes', command='fitline effects')}."
            )
        against_baseline = [term for term in self.arbitrary if term in self._with_baselines]
        if against_baseline:
            found.append(f"Each coefficient of {_labels(against_baseline)} is a difference from its baseline's.")
        if arbitrary := [term for term in self.arbitrary if term not in against_baseline]:
            found.append(
                f"The coefficients of {_labels(arbitrary)} depend on which aliased term was left out, so they "
                "have no meaning of their own."
            )
        if self.dropped:
            found.append(f"The penalty dropped {_labels(self.dropped)} from the model.")
        return found

    def _of_number(self, term: Term) -> str:
        (position,), design = term.positions, self._design
        step = design.step_of(term) if len(term.factors) == 1 else Step(f"{design.names[position]} is 1 higher", 1.0)
        change = f"{self.change(self._estimates[position] * step.size)} on average"
        return f"Where {step.phrase}, {self.subject} is {change}{self._interval(position, step.size)}{self.proviso}."

    def _of_category(self, term: Term, levels: Sequence[str]) -> str:
        values = self._estimates[term.positions]
        if len(values) == len(levels):
            return f"Each level of {term.label} has its own starting value, in place of an intercept."
        baseline, *others = levels
        extremes = dict.fromkeys([int(np.nanargmax(values)), int(np.nanargmin(values))])
        changes = listing(
            f"{self.change(values[i])} for {quote(others[i])}{self._interval(term.positions[i], 1.0)}" for i in extremes
        )
        sentence = f"Compared with {term.label} {quote(baseline)}, {self.subject} is {changes}{self.proviso}."
        return f"{sentence} The other levels lie between." if len(values) > 2 else sentence

    def _of_intercept(self) -> str:
        design, value = self._design, number(self._estimates[0])
        if len(self._estimates) == 1:
            return f"The intercept, {value}, is the fitted {design.target} of every row."
        conditions = []
        if sum(len(term.positions) for term in design.layout.categories) < len(self._estimates) - 1:
            numbers = f"{design.names[1]} is 0" if len(self._estimates) == 2 else "every numeric term is 0"
            conditions.append(f"{numbers} (for a date, 1970-01-01)" if design.has_dates else numbers)
        ending = ", which may be far from any row." if conditions else "."
        if design.baselines():
            conditions.append("each category is at its baseline")
        return f"The intercept, {value}, is the fitted {design.target} where {' and '.join(conditions)}{ending}"

    def _interval(self, position: int, step: float) -> str:
        if self._coefficients is None or not self._coefficients["std_error"][position] > 0:
            return ""
        return self.interval(*(self._coefficients[name][position] * step for name in ("ci_low", "ci_high")))

    def interval(self, low: float, high: float) -> str:
        """Of a change in the response."""
        if low < 0 < high:
            return f" (95% interval {self.change(low)} to {self.change(high)}, so the direction is uncertain)"
        nearer, further = sorted([low, high], key=abs)
        return f" (95% interval {self._size(nearer)} to {self._size(further)})"

    @property
    def proviso(self) -> str:
        fixed = ["the other predictors"] if len(self._design.terms) > 1 else []
        fixed += [":".join(columns) for columns in self._design.absorbed]
        return f", with {listing(fixed)} unchanged" if fixed else ""

    @property
    def _in_percent(self) -> bool:
        """Whether the response is a natural logarithm, whose changes are read as percentages."""
        logarithm = self._design.logarithm
        return logarithm is not None and logarithm.ln_base == 1 and not logarithm.offset

    @property
    def subject(self) -> str:
        scale = self._design.response_scale
        response = scale.original if scale and self._in_percent else self._design.response
        return self._estimate.estimator.predicted(response)

    def _size(self, amount: float) -> str:
        if self._in_percent:
            return f"{number(abs(math.expm1(min(amount, 700))) * 100, 3)}%"
        return number(abs(amount), 4)

    def change(self, amount: float) -> str:
        return f"{self._size(amount)} {'lower' if amount < 0 else 'higher'}" if amount else "the same"


def meanings(estimate: Estimate) -> list[str]:
    """A sentence for each term that can be read by itself, and for the others together."""
    return Meanings(estimate).sentences()


def _labels(terms: Sequence[Term]) -> str:
    return listing(term.label for term in terms)

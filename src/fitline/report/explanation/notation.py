"""The terms that an explanation works with: their symbols, their dates, and which of their numbers are only noise."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...display import listing, printable
from ...estimate import Estimate
from ...inference.goodness import total_squares
from ...solvers.problem import standard_units
from ...sources.columns import DATE

_MOST_IN_FULL = 8  # predictors
_SHOWN_OF_MORE = 4
_NOISE = 1e-14


class Notation:
    """Aliased terms are left out. The others are numbered from 0, with any intercept first."""

    def __init__(self, estimate: Estimate, readings: Mapping[str, Any]) -> None:
        design, kept = estimate.design, ~estimate.solution.aliased
        self.layout = design.layout._replace(columns=design.layout.columns[kept])
        self.names = [name for name, is_kept in zip(design.names, kept) if is_kept]
        self.estimates = estimate.solution.estimates[kept]
        self.response = design.target
        self.weights = estimate.selection.weights
        self.intercept = bool(self.layout.intercept)

        first, predictors = int(self.intercept), len(self.names) - self.intercept
        self.is_line = predictors <= 1
        self.hidden = predictors - _SHOWN_OF_MORE if predictors > _MOST_IN_FULL else 0  # how many are not worked
        self.shown = range(len(self.names) - self.hidden)
        self.slopes = self.shown[first:]

        self.w = "w " if self.weights else ""  # the factor that stands in each sum
        self.count = "Σ w" if self.weights else "n"
        self._dates = {name for name, reading in readings.items() if reading.kind == DATE}
        self._measure(estimate)

    def index(self, term: int) -> str:
        return "" if self.is_line else str(term + 1 - self.intercept)

    def coefficient(self, term: int, standardized: bool = False) -> str:
        symbol = f"b{self.index(term)}"
        if self.is_line:
            symbol = "m" if term in self.slopes else "c"
        return f"{symbol}′" if standardized else symbol

    def column(self, term: int, standardized: bool = False) -> str:
        """It is empty for the intercept's column of ones."""
        if term not in self.slopes:
            return ""
        return ("z" if standardized else "x") + self.index(term)

    def mean(self, term: int) -> str:
        return f"x̄{self.index(term)}"

    def centred_sum(self, first: int | None, second: int | None) -> str:
        """The symbol for a sum of products about the means, or else about 0. None stands for the response."""
        if self.intercept:
            return "S" + "".join("y" if term is None else self.index(term) or "x" for term in (first, second))
        return self.plain_sum(first, second)

    def plain_sum(self, first: int | None, second: int | None, standardized: bool = False) -> str:
        """As in "Σ x y"."""
        factors = ["y" if term is None else self.column(term, standardized) for term in (first, second)]
        if not any(factors):
            return self.count
        product = f"{factors[0]}²" if first == second else " ".join(factors).strip()
        return f"Σ {self.w}{product}"

    def fit(self, standardized: bool = False) -> str:
        """As in "m x + c"."""
        terms = [f"{self.coefficient(j, standardized)} {self.column(j, standardized)}".strip() for j in self.shown]
        if self.is_line:
            terms.reverse()
        return " + ".join([*terms, "…"] if self.hidden else terms)

    def legend(self) -> str:
        """A sentence that says what each symbol stands for, or nothing if each column is its own symbol."""
        names = {self.column(j): self.names[j] for j in self.slopes} | {"y": self.response}
        if self.weights:
            names["w"] = self.weights.text
        phrases = [
            f"{symbol} for the column named {name}" if name in names else f"{symbol} for {name}"
            for symbol, name in names.items()
            if symbol != name
        ]
        sentences = [f"Write {listing(phrases, most=len(phrases))}."] if phrases else []
        if any(map(self.is_date, names.values())):
            sentences.append("A date enters the sums as its number of days since 1970-01-01.")
        return printable(" ".join(sentences))

    def is_date(self, name: str) -> bool:
        return name in self._dates or name.strip("`") in self._dates

    def _measure(self, estimate: Estimate) -> None:
        """Where the truth is 0, the data's last bits leave a trace, which would take 20 digits to reproduce."""
        moments, target = estimate.moments, self.layout.target
        self.centres, self.scales = standard_units(moments, self.layout)
        mean = float(moments.means()[target])
        self.spread = math.sqrt(total_squares(estimate) / moments.weight) or abs(mean) or 1.0
        self.sizes = self.spread / self.scales  # a coefficient that would matter

        offsets = float(np.abs(self.estimates) @ np.abs(self.centres))
        self.is_zero = np.abs(self.estimates) <= _NOISE * self.sizes
        if self.intercept:
            self.is_zero[0] = abs(self.estimates[0]) <= _NOISE * (self.spread + offsets)
        self.is_far_from_zero = offsets > 1e5 * self.spread
        self.mean_is_zero = abs(mean) <= _NOISE * self.spread
        typical_miss = math.sqrt(estimate.solution.rss / moments.weight)
        self.is_exact = typical_miss <= 4e-16 * (abs(mean) + self.spread + offsets)
        self.finest_miss = None if self.is_exact else math.floor(math.log10(typical_miss)) - 4
        self.least_cost = 0.0 if self.is_exact else estimate.solution.rss / (2 * estimate.tally.n)
        self._cost_of_spread = self.spread**2 * moments.weight / (2 * estimate.tally.n)

    def finest(self, term: int, standardized: bool = False) -> int | None:
        """The last decimal place worth printing of a coefficient that ends at 0."""
        is_zero = self.mean_is_zero if standardized and self.intercept and term == 0 else self.is_zero[term]
        size = self.spread if standardized else self.sizes[term]
        return math.floor(math.log10(size)) - 5 if is_zero else None

    @property
    def finest_cost(self) -> int | None:
        """The same for a cost that ends at 0."""
        return math.floor(math.log10(self._cost_of_spread)) - 7 if self.is_exact else None

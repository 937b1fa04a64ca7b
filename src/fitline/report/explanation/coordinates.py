"""The sums that descent needs, in the coordinates that it steps in, and the arithmetic of a step."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from .figures import Expression, Figure, Reading, datum, total
from .parts import Draft, worked
from .sums import Sums, Y


class Coordinates:
    """`gram` has each pair of columns' sum of products, with the response as `Y`. A sum that is always 0 is absent."""

    def __init__(self, sums: Sums, *, standardized: bool) -> None:
        self.sums, self.notation, self.standardized = sums, sums.notation, standardized
        self._work = sums.calculator.work
        self.symbols = [self.notation.coefficient(j, standardized) for j in self.notation.shown]
        self.gram: dict[tuple[int | None, int | None], Figure] = {}
        self.scales: dict[int, Figure] = {}
        self.working: list[Draft] = []  # how the new sums follow from those already printed
        if self.notation.intercept:
            self._set(0, 0, sums.weight)
            self._set(0, Y, sums.totals[Y])
        if standardized:
            self._standardize()
        else:
            self._uncentre()

    def _set(self, first: int | None, second: int | None, value: Figure, formula: str = "") -> None:
        self.gram[first, second] = self.gram[second, first] = value
        if formula:
            self.working.append(worked(f"{self.name(first, second)} = {formula}", value))

    def _uncentre(self) -> None:
        sums, notation = self.sums, self.notation
        for j in notation.slopes:
            if notation.intercept:
                self._set(0, j, sums.totals[j])
            for k in (*range(j, len(notation.shown)), Y):
                if not notation.intercept:
                    self._set(j, k, sums.products[j, k])
                elif not notation.hidden:
                    formula = f"{notation.centred_sum(j, k)} + {notation.mean(j)} Σ {notation.w}{self._column(k)}"
                    self._set(j, k, self._work(sums.products[j, k] + sums.means[j] * sums.totals[k]), formula)

    def _standardize(self) -> None:
        sums, notation = self.sums, self.notation
        for j in notation.slopes:
            self.scales[j] = self._work((sums.products[j, j] / sums.weight).root())
            self._set(j, j, sums.weight)
        if notation.hidden:
            return
        for j in notation.slopes:
            formula = f"{{{notation.centred_sum(j, Y)}}}/{{s{notation.index(j)}}}"
            self._set(j, Y, self._work(sums.products[j, Y] / self.scales[j]), formula)
        for j, k in combinations(notation.slopes, 2):
            formula = f"{{{notation.centred_sum(j, k)}}}/{{s{notation.index(j)} × s{notation.index(k)}}}"
            self._set(j, k, self._work(sums.products[j, k] / (self.scales[j] * self.scales[k])), formula)

    def _column(self, term: int | None) -> str:
        return "y" if term is None else self.notation.column(term, self.standardized)

    def name(self, first: int | None, second: int | None) -> str:
        if first is not None and second is not None and first > second:
            first, second = second, first
        return self.notation.plain_sum(first, second, self.standardized)

    def gradient_sum(self, term: int, point: Sequence[Figure]) -> tuple[str, Expression]:
        """Σ (ŷ − y) times the term's column, in symbols and in numbers."""
        others = [k for k in self.notation.shown if (term, k) in self.gram]
        formula = " + ".join(f"{self.symbols[k]} {self.name(term, k)}" for k in others)
        numbers = total(point[k] * self.gram[term, k] for k in others) - self.gram[term, Y]
        return f"{formula} − {self.name(term, Y)}", numbers

    def squared_misses(self, point: Sequence[Figure]) -> tuple[str, Expression]:
        """Σ (ŷ − y)², in symbols and in numbers. With an intercept, the miss at the means is taken separately."""
        sums, notation, b, two = self.sums, self.notation, self.symbols, datum(2)
        products, name = (self.gram, self.name) if self.standardized else (sums.products, notation.centred_sum)
        formula = notation.centred_sum(Y, Y)
        numbers: Expression = sums.products[Y, Y]
        if not any(coefficient.value for coefficient in point):  # ŷ is 0, and only Σ y² is left
            if not notation.intercept:
                return formula, numbers
            return f"{formula} + ȳ² {notation.count}", numbers + sums.means[Y].squared() * sums.weight
        for j in notation.slopes:
            formula += f" − 2 {b[j]} {name(j, Y)}"
            numbers -= two * point[j] * products[j, Y]
        for j, k in combinations_with_replacement(notation.slopes, 2):
            if j == k:
                formula += f" + {b[j]}² {name(j, j)}"
                numbers += point[j].squared() * products[j, j]
            else:
                formula += f" + 2 {b[j]} {b[k]} {name(j, k)}"
                numbers += two * point[j] * point[k] * products[j, k]
        if not notation.intercept:
            return formula, numbers
        offsets = () if self.standardized else notation.slopes
        at_means = "".join(f" + {b[j]} {notation.mean(j)}" for j in offsets)
        miss = total([point[0], *(point[j] * sums.means[j] for j in offsets)]) - sums.means[Y]
        return f"{formula} + ({b[0]}{at_means} − ȳ)² {notation.count}", numbers + miss.squared() * sums.weight

    def after(self, point: Sequence[Figure], rate: Figure, steps: int) -> list[Figure]:
        """Where so many more steps lead."""
        terms, n = self.notation.shown, self.sums.n
        finest = [self.notation.finest(j, self.standardized) for j in terms]
        if steps == 1:
            moves = [rate * (self.gradient_sum(j, point)[1] / n) for j in terms]
            return [self._work(point[j] - moves[j], finest=finest[j]) for j in terms]

        @cache
        def power(*changes: Decimal) -> np.ndarray:
            """One step is a linear map of the point with a 1 after it, so many are a power of its matrix."""
            step = np.identity(len(terms) + 1, dtype=object)
            for (j, k), change in zip(self.gram, changes):
                if j is not None:
                    step[j, -1 if k is None else k] += change if k is None else -change
            return np.linalg.matrix_power(step, steps)

        def take_steps(read: Reading) -> list[Decimal]:
            changes = [read(rate) * read(figure) / read(n) for figure in self.gram.values()]
            return list(power(*changes) @ np.array([*map(read, point), 1]))[:-1]

        return self.sums.calculator.apply(take_steps, [*point, *self.gram.values(), rate], finest)

"""The numbers that all the working starts from: the first rows, and the sums over them all."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ...errors import DataError
from ...estimate import Estimate
from ...extended import extend, rounded
from ...formula.dates import date_text
from ...inference.linear_predictor import LinearPredictor
from ...rows.observations import Observations
from .figures import Calculator, Expression, Figure, datum, decimal, given, total
from .notation import Notation
from .parts import Grid, Piece

_MOST_IN_FULL = 12  # rows
_SHOWN_OF_MORE = 5
Y = None  # the response, where a term's number would stand


class Row(NamedTuple):
    label: str  # its place in the data, from 1
    values: dict[int | None, Figure]  # of each predictor shown, and the response
    weight: Figure | None
    fitted: float

    def weighted(self, expression: Expression) -> Expression:
        return self.weight * expression if self.weight else expression


class Sums:
    """With few rows, each sum is worked from them. With more, it comes from the fit's moments.

    `products` are about the means, or without an intercept about 0.
    """

    def __init__(self, estimate: Estimate, observations: Observations, notation: Notation) -> None:
        self.notation, self.calculator = notation, Calculator()
        self.has_every_row = estimate.tally.rows <= _MOST_IN_FULL and not notation.hidden
        self._has_more_rows = estimate.tally.rows > _MOST_IN_FULL
        self.rows = _first_rows(
            estimate, observations, notation, _SHOWN_OF_MORE if self._has_more_rows else estimate.tally.rows
        )
        self.n = datum(estimate.tally.n, most_digits=20)

        variables = [*notation.slopes, Y]
        weight, totals, products = _from_moments(estimate, notation)
        self.weight = self.n
        if notation.weights:
            self.weight = self.summed([row.weight for row in self.rows if row.weight], weight)

        self.totals: dict[int | None, Figure] = {}
        self.means: dict[int | None, Figure] = {}
        self.weighted_values: dict[int | None, list[Expression]] = {}
        for j in variables if notation.intercept else ():
            self.weighted_values[j] = [
                self.calculator.work(row.weight * row.values[j]) if row.weight else row.values[j] for row in self.rows
            ]
            self.totals[j] = self.summed(self.weighted_values[j], totals[j])
            self.means[j] = self.calculator.work(self.totals[j] / self.weight)

        self.deviations: dict[int | None, list[Expression]] = {}
        for j in variables:
            self.deviations[j] = [row.values[j] for row in self.rows]
            if notation.intercept:
                self.deviations[j] = [self._cell(value - self.means[j]) for value in self.deviations[j]]

        self.row_products: dict[tuple[int | None, int | None], list[Expression]] = {}
        self.products: dict[tuple[int | None, int | None], Figure] = {}
        for j, k in combinations_with_replacement(variables, 2):
            cells = [row.weighted(a * b) for row, a, b in zip(self.rows, self.deviations[j], self.deviations[k])]
            if notation.is_line or j is Y:  # the ones that a table shows
                cells = [self.calculator.work(cell) for cell in cells]
            self.row_products[j, k] = cells
            self.products[j, k] = self.products[k, j] = self.summed(cells, products[j, k])

    def summed(self, cells: Sequence[Expression], over_all_rows: Decimal) -> Figure:
        return self.calculator.work(total(cells)) if self.has_every_row else given(over_all_rows)

    def table(self, columns: dict[str, tuple[Sequence[Piece], Piece]]) -> Grid:
        """From each column's first rows, and its sum over all the rows."""
        gap = ["…"] if self._has_more_rows else []
        cells: dict[str, Sequence[Piece]] = {"row": [*(row.label for row in self.rows), *gap, "sum"]}
        for heading, (first, last) in columns.items():
            cells[heading] = [*first, *("" for _ in gap), last]
        return Grid(cells)

    def data_columns(self) -> dict[str, tuple[Sequence[Piece], Piece]]:
        """The user's own values, for `table`. With weights, their plain sums would mean nothing."""
        notation = self.notation
        columns: dict[str, tuple[Sequence[Piece], Piece]] = {}
        if notation.weights:
            columns["w"] = [row.weight for row in self.rows if row.weight], self.weight
        for j in (*notation.slopes, Y):
            symbol, name = ("y", notation.response) if j is None else (notation.column(j), notation.names[j])
            values = [row.values[j] for row in self.rows]
            if notation.is_date(name):
                columns[f"{symbol} as a date"] = [date_text(float(days.value)) for days in values], ""
            columns[symbol] = values, "" if notation.weights else self.totals.get(j, "")
        return columns

    def _cell(self, expression: Expression) -> Expression:
        """A line's tables show every stage. For more predictors the reader carries them in the calculator."""
        return self.calculator.work(expression) if self.notation.is_line and self.notation.slopes else expression


def _from_moments(
    estimate: Estimate, notation: Notation
) -> tuple[Decimal, dict[int | None, Decimal], dict[tuple[int | None, int | None], Decimal]]:
    """The total weight, each variable's sum, and each pair's sum of products."""
    moments, layout = estimate.moments, notation.layout
    variables = [*notation.slopes, Y]
    slots = np.array([0, *layout.columns[notation.slopes], layout.target])
    gram = extend(moments.gram(slots))
    shifted = np.vectorize(Decimal)(gram.high) + np.vectorize(Decimal)(gram.low)
    shifts = [Decimal(moments.shift[slot]) if slot < layout.dense else Decimal(0) for slot in slots]

    weight = shifted[0, 0]
    totals = {j: shifted[0, a] + weight * shifts[a] for a, j in enumerate(variables, 1)}
    products = {}
    for (a, j), (b, k) in combinations_with_replacement(enumerate(variables, 1), 2):
        products[j, k] = shifted[a, b] - shifted[0, a] * shifted[0, b] / weight
        if not notation.intercept:
            products[j, k] += totals[j] * totals[k] / weight
    noise = decimal(moments.roundoff)
    for j, k in products:
        if j != k and products[j, k] ** 2 <= noise**2 * products[j, j] * products[k, k]:
            products[j, k] = Decimal(0)
    return weight, totals, products


def _first_rows(estimate: Estimate, observations: Observations, notation: Notation, wanted: int) -> list[Row]:
    linear, rows = LinearPredictor(estimate), list[Row]()
    for batch in observations.source.batches(4096):
        for run in batch.runs(4096):
            block, positions = observations.recipe.chunk(run, linear.precise_residuals).used()
            block = block.take(slice(0, wanted - len(rows)))
            predictors = block.stacked(with_sparse=True)[notation.layout.columns[notation.slopes]].T
            observed, weights, residuals = rounded(block.response), block.row_weights(), linear.residuals(block)
            for position, xs, y, weight, residual in zip(positions, predictors, observed, weights, residuals):
                values: dict[int | None, Figure] = dict(zip(notation.slopes, map(datum, xs)))
                values[Y] = datum(y)
                rows.append(Row(str(position + 1), values, datum(weight) if notation.weights else None, y - residual))
            if len(rows) == wanted:
                return rows
    raise DataError("The data changed while they were being read. Use a copy.")

"""The closed-form solution, worked in the user's own numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..display import TIE, counted, number
from ..errors import DataError
from ..estimate import Estimate
from ..extended import rounded
from ..inference.goodness import r_squared, total_squares
from ..inference.linear_predictor import LinearPredictor
from ..rows.observations import Observations
from ..solvers.problem import Problem
from ..table import Table
from . import words

_SHOWN_ROWS = 6
_SHOWN_EQUATIONS = 6
_SHOWN_ESTIMATES = 60
_AT_THE_BOTTOM = "J is a bowl, and at the bottom of a bowl the slope is 0 in every direction:"


class Maths(str):
    """Lines that are set apart, and kept as they are."""


class Section(NamedTuple):
    heading: str
    parts: list[str | Table]


class _Column(NamedTuple):
    first: np.ndarray  # its values on the first rows
    total: float | None = None  # over all the rows


class _FirstRows(NamedTuple):
    row: np.ndarray  # counted from 1
    x: np.ndarray  # the last coefficient's column
    y: np.ndarray
    weight: np.ndarray
    residual: np.ndarray


class Derivation:
    def __init__(self, estimate: Estimate, observations: Observations) -> None:
        self._estimate, self._layout, self._weights = estimate, estimate.design.layout, estimate.selection.weights
        self._first = _first_rows(estimate, observations)
        self._w = "w" if self._weights else ""  # the factor that stands in each sum

    def of_line(self) -> list[Section]:
        """For one predictor."""
        problem = Problem.of(self._estimate.moments.extended(), self._layout)
        sxx, sxy = problem.gram[-1, -1], problem.cross[0, -1]
        if not self._layout.intercept:
            return self._through_the_origin(float(sxx), float(sxy))
        mean = problem.gram[0, -1] / problem.gram[0, 0]  # of x less its shift
        return self._through_the_means(float(sxx - problem.gram[0, -1] * mean), float(sxy - problem.cross[0, 0] * mean))

    def of_normal_equations(self) -> list[Section]:
        """For any number of predictors."""
        estimate, design, w = self._estimate, self._estimate.design, self._w.upper()
        count, shown = len(design.names), min(len(design.names), _SHOWN_EQUATIONS)
        symbols = [f"b{index}" for index in range(count)]
        weights = f" W has {self._weights.text} on its diagonal." if self._weights else ""
        cost: list[str | Table] = [
            f"X has a row for each of the n = {estimate.tally.n:,} observations and a column for each of "
            f"{counted(count, 'term')}, and y is {design.response}.{weights} The fit is ŷ = X b. Its cost is half the "
            "mean squared miss:",
            Maths(f"J = 1/(2n) Σ {self._w}(ŷ − y)²"),
            _AT_THE_BOTTOM,
            Maths(f"∂J/∂b = 1/n X'{w}(X b − y) = 0,  so  X'{w}X b = X'{w}y"),
        ]

        unshifted = estimate.moments.extended().about(np.zeros(self._layout.dense))
        problem = Problem.of(unshifted, self._layout._replace(columns=self._layout.columns[:shown]))
        left = {f"× {symbol}": column for symbol, column in zip(symbols, rounded(problem.gram).T)}
        equations = Table({"equation": symbols[:shown], **left, f"= X'{w}y": rounded(problem.cross)[0]})
        which = f", shown for the first {shown} of the {count:,} terms" if shown < count else ""
        lead = f"Each number in X'{w}X is the sum of one column times another. Each row below is one equation{which}:"

        listed = slice(_SHOWN_ESTIMATES)
        solution: list[str | Table] = [
            "fitline solves them about the columns' means, by Cholesky's method, which loses fewer digits:",
            Table(
                {"b": symbols[listed], "term": list(design.names[listed]), "value": estimate.solution.estimates[listed]}
            ),
            Maths(words.equation(estimate)),
        ]
        return [
            Section("The cost", cost),
            Section("The normal equations", [lead, equations]),
            Section("Their solution", solution),
        ]

    def of_residuals(self) -> Section:
        estimate, first, w, intercept = self._estimate, self._first, self._w, self._layout.intercept
        rss, n = estimate.solution.rss, estimate.tally.n
        misses = np.where(np.abs(first.residual) <= 1e-25 * np.abs(first.y).max(), 0, first.residual)
        table = self._table(
            {
                "y": _Column(first.y),
                "ŷ": _Column(first.y - misses),
                "y − ŷ": _Column(misses, 0.0 if intercept and not w else None),
                f"{w}(y − ŷ)²": _Column(first.weight * misses**2, rss),
            }
        )
        cost = f"J = {_shown(rss)} / (2 × {n:,}) = {_shown(rss / (2 * n))}"
        total = total_squares(estimate)
        if not total:
            return Section("Residuals, cost and R²", [table, Maths(cost)])
        deviation, about = ("(y − ȳ)", "") if intercept else ("y", " about 0")
        share = r_squared(estimate)
        ratio = f"R² = 1 − Σ {w}(y − ŷ)² / Σ {w}{deviation}² = 1 − {_shown(rss)} / {_shown(total)} = {number(share)}"
        meaning = f"So the fit accounts for {share:.1%} of the variation in {estimate.design.response}{about}."
        return Section("Residuals, cost and R²", [table, Maths(f"{cost}\n{ratio}"), meaning])

    def _through_the_origin(self, sxx: float, sxy: float) -> list[Section]:
        w, (_, x, y, weight, _) = self._w, self._first
        slope = Maths(f"∂J/∂m = 1/n Σ {w}(m x − y) x = 0,  so  m = Σ {w}x y / Σ {w}x²")
        sums = {
            "x": _Column(x),
            "y": _Column(y),
            f"{w}x y": _Column(weight * x * y, sxy),
            f"{w}x²": _Column(weight * x * x, sxx),
        }
        return [
            Section("The cost", [*self._cost_of("m x"), slope]),
            Section("The sums", [self._table(sums)]),
            Section("The line", [Maths(self._slope(sxx, sxy)), self._equation()]),
        ]

    def _through_the_means(self, sxx: float, sxy: float) -> list[Section]:
        w, (_, x, y, weight, _), moments = self._w, self._first, self._estimate.moments
        x_mean, y_mean = moments.means()[[self._layout.columns[-1], self._layout.target]]
        x_sum, y_sum = x_mean * moments.weight, y_mean * moments.weight
        cost = [
            *self._cost_of("m x + c"),
            Maths(f"∂J/∂c = 1/n Σ {w}(m x + c − y) = 0\n∂J/∂m = 1/n Σ {w}(m x + c − y) x = 0"),
            "The first says that the line passes through the means. Putting that into the second gives the slope:",
            Maths(f"c = ȳ − m x̄\nm = Σ {w}(x − x̄)(y − ȳ) / Σ {w}(x − x̄)²"),
        ]
        divisor = "Σ w" if w else "n"
        means = (
            f"x̄ = Σ {w}x / {divisor} = {_shown(x_sum)} / {_shown(moments.weight)} = {_shown(x_mean)}\n"
            f"ȳ = Σ {w}y / {divisor} = {_shown(y_sum)} / {_shown(moments.weight)} = {_shown(y_mean)}"
        )
        dx, dy = x - x_mean, y - y_mean
        deviations = {  # with weights, the plain sums of the first four mean nothing
            "x": _Column(x, None if w else x_sum),
            "y": _Column(y, None if w else y_sum),
            "x − x̄": _Column(dx, None if w else 0.0),
            "y − ȳ": _Column(dy, None if w else 0.0),
            f"{w}(x − x̄)(y − ȳ)": _Column(weight * dx * dy, sxy),
            f"{w}(x − x̄)²": _Column(weight * dx * dx, sxx),
        }
        c, m = self._estimate.solution.estimates
        intercept = f"c = {_shown(y_mean)} − {_as_factor(m)} × {_as_factor(x_mean)} = {_shown(c)}"
        return [
            Section("The cost", cost),
            Section("The means", [Maths(means)]),
            Section("The deviations from the means", [self._table(deviations)]),
            Section("The line", [Maths(f"{self._slope(sxx, sxy)}\n{intercept}"), self._equation()]),
        ]

    def _cost_of(self, line: str) -> list[str | Table]:
        design = self._estimate.design
        symbols = f"Write x for {design.names[-1]} and y for {design.response}"
        if self._weights:
            symbols += f", and w for {self._weights.text}"
        return [
            f"{symbols}. The line is ŷ = {line}. "
            f"Its cost is half the mean squared miss over the n = {self._estimate.tally.n:,} observations:",
            Maths(f"J = 1/(2n) Σ {self._w}({line} − y)²"),
            _AT_THE_BOTTOM,
        ]

    def _slope(self, sxx: float, sxy: float) -> str:
        return f"m = {_shown(sxy)} / {_shown(sxx)} = {_shown(self._estimate.solution.estimates[-1])}"

    def _equation(self) -> Maths:
        return Maths(words.equation(self._estimate).replace(TIE, " "))

    def _table(self, columns: dict[str, _Column]) -> Table:
        """Each column's first rows, and its total over all the rows."""
        if self._weights:
            columns = {"w": _Column(self._first.weight, self._estimate.moments.weight)} | columns
        gap = ["…"] if self._estimate.tally.rows > len(self._first.row) else []
        labels = [*(f"{row:.0f}" for row in self._first.row), *gap, "sum"]
        cells = {
            name: np.array([*first, *(None for _ in gap), total], float) for name, (first, total) in columns.items()
        }
        return Table({"row": labels, **cells})


def _first_rows(estimate: Estimate, observations: Observations) -> _FirstRows:
    linear, wanted = LinearPredictor(estimate), min(_SHOWN_ROWS, estimate.tally.rows)
    found: list[tuple[float, ...]] = []
    for batch in observations.source.batches(4096):
        for run in batch.runs(4096):
            block, positions = observations.recipe.chunk(run, linear.precise_residuals).used()
            block = block.take(slice(0, _SHOWN_ROWS))
            x = block.stacked(with_sparse=True)[estimate.design.layout.columns[-1]]
            found += zip(positions + 1, x, rounded(block.response), block.row_weights(), linear.residuals(block))
            if len(found) >= wanted:
                return _FirstRows(*np.array(found[:wanted]).T)
    raise DataError("The data changed while they were being read. Use a copy.")


def _shown(value: float) -> str:
    return number(value, 7)


def _as_factor(value: float) -> str:
    return f"({_shown(value)})" if value < 0 else _shown(value)

"""The closed-form solution, worked in the user's own numbers."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from ...display import counted
from ...estimate import Estimate
from ...formula.dates import date_text
from ...inference.goodness import total_squares
from .. import words
from .figures import EXACT, Expression, Figure, Reading, datum, decimal, given, total
from .parts import Draft, Equation, Grid, Maths, Part, Piece, Prose, Section, worked
from .sums import Row, Sums, Y

_LISTED_ESTIMATES = 60
_AT_THE_BOTTOM = "J is a bowl, and at the bottom of a bowl the slope is 0 in every direction:"


class Derivation:
    def __init__(self, estimate: Estimate, sums: Sums) -> None:
        self._estimate, self._sums, self._notation = estimate, sums, sums.notation
        self._work = sums.calculator.work
        self._b: dict[int, Figure] = {}  # the coefficients, as they are found

    def sections(self) -> list[Section]:
        notation = self._notation
        if not notation.slopes:
            solution = self._of_constant()
        elif not notation.is_line:
            solution = self._of_normal_equations()
        elif notation.intercept:
            solution = self._through_the_means()
        else:
            solution = self._through_the_origin()
        return [*solution, self._of_residuals()]

    def _cost(self, *conditions: Part) -> Section:
        notation, estimate = self._notation, self._estimate
        sentences = [notation.legend()]
        if aliased := len(estimate.design.names) - len(notation.names):
            sentences.append(f"The working leaves out {counted(aliased, 'aliased term')}, which can add nothing.")
        sentences.append("The fit is ŷ, and its cost J is half the mean squared miss over the")
        sentences.append(f"n = {estimate.tally.n:,} observations:")
        cost = Maths([f"ŷ = {notation.fit()}", f"J = {{1}}/{{2n}} Σ {notation.w}(ŷ − y)²"])
        return Section("The cost", [Prose(" ".join(sentences).strip()), cost, Prose(_AT_THE_BOTTOM), *conditions])

    def _of_constant(self) -> list[Section]:
        sums, w = self._sums, self._notation.w
        self._b[0] = sums.means[Y]
        condition = Maths([f"{{∂J}}/{{∂c}} = {{1}}/{{n}} Σ {w}(c − y) = 0", "c = ȳ"])
        line: list[Part] = [Maths([Draft("c = ȳ = ", self._b[0])]), self._equation()]
        return [self._cost(condition), self._means(), Section("The line", line)]

    def _through_the_origin(self) -> list[Section]:
        sums, w = self._sums, self._notation.w
        formula = f"m = {{Σ {w}x y}}/{{Σ {w}x²}}"
        condition = Maths([f"{{∂J}}/{{∂m}} = {{1}}/{{n}} Σ {w}(m x − y) x = 0", formula])
        table = sums.table(
            sums.data_columns() | {f"{w}x y": self._product_column(0, Y), f"{w}x²": self._product_column(0, 0)}
        )
        line: list[Part] = [Maths([self._slope(0)]), self._equation()]
        return [self._cost(condition), Section("The sums", [table]), Section("The line", line)]

    def _through_the_means(self) -> list[Section]:
        sums, w = self._sums, self._notation.w
        cost = self._cost(
            Maths(
                [
                    f"{{∂J}}/{{∂c}} = {{1}}/{{n}} Σ {w}(m x + c − y) = 0",
                    f"{{∂J}}/{{∂m}} = {{1}}/{{n}} Σ {w}(m x + c − y) x = 0",
                ]
            ),
            Prose("The first says that the line passes through the means. Put that into the second, for the slope:"),
            Maths(["c = ȳ − m x̄", f"m = {{Σ {w}(x − x̄)(y − ȳ)}}/{{Σ {w}(x − x̄)²}} = {{Sxy}}/{{Sxx}}"]),
        )
        deviations = sums.table(
            {
                "x − x̄": (sums.deviations[1], "" if w else "0"),
                "y − ȳ": (sums.deviations[Y], "" if w else "0"),
                f"{w}(x − x̄)(y − ȳ)": self._product_column(1, Y),
                f"{w}(x − x̄)²": self._product_column(1, 1),
            }
        )
        return [
            cost,
            self._means(),
            Section("The deviations from the means", [deviations, Prose("The last two sums are Sxy and Sxx.")]),
            Section("The line", [Maths([self._slope(1), self._intercept()]), self._equation()]),
        ]

    def _of_normal_equations(self) -> list[Section]:
        sums, notation, w = self._sums, self._notation, self._notation.w
        capital = w.upper().strip()
        conditions: list[Part] = [
            Maths([f"{{∂J}}/{{∂bj}} = {{1}}/{{n}} Σ {w}(ŷ − y) xj = 0"]),
            Prose(f"These are the normal equations, one for each term. As matrices, X'{capital}X b = X'{capital}y."),
        ]
        if notation.intercept:
            conditions += [
                Prose(
                    "The intercept's column is all ones, and its equation says that the fit passes through the means. "
                    "Putting that into the others leaves sums about the means, in which far fewer digits cancel:"
                ),
                Maths([f"Sjk = Σ {w}(xj − x̄j)(xk − x̄k)", f"Sjy = Σ {w}(xj − x̄j)(y − ȳ)"]),
            ]
        rows = self._means() if notation.intercept else Section("The rows", [sums.table(sums.data_columns())])
        equations = self._system()

        solution: list[Part] = [Prose("Solving them, by elimination or with any solver of equations, gives:")]
        solution.append(self._listed(notation.slopes, [self._b[j] for j in notation.slopes]))
        if notation.hidden:
            others = range(len(notation.shown), min(len(notation.names), _LISTED_ESTIMATES))
            which = "The others" if len(others) == notation.hidden else f"The next {len(others)}"
            solution.append(Prose(f"{which} come from the whole system:"))
            solution.append(self._listed(others, [given(notation.estimates[j]) for j in others]))
        if notation.intercept:
            hidden = " The last number taken away is the sum of b x̄ over the other terms." if notation.hidden else ""
            solution += [Prose(f"The means give the intercept.{hidden}"), Maths([self._intercept()])]
        return [
            self._cost(*conditions),
            rows,
            Section("The normal equations", equations),
            Section("Their solution", [*solution, self._equation()]),
        ]

    def _system(self) -> list[Part]:
        """The equations for the slopes, which it also solves."""
        sums, notation, slopes = self._sums, self._notation, self._notation.slopes
        matrix = [[sums.products[j, k] for k in slopes] for j in slopes]
        right: list[Expression] = [sums.products[j, Y] for j in slopes]
        left_side = " + ".join(f"{notation.centred_sum(slopes[0], k)} {notation.coefficient(k)}" for k in slopes)
        first = f"{left_side}{' + …' if notation.hidden else ''} = {notation.centred_sum(slopes[0], Y)}"
        lead = "and the others follow the same pattern. With the sums over all the rows:"
        if notation.hidden:
            lead = (
                f"There are {len(slopes) + notation.hidden:,} such equations, too many to print. Here are the first "
                f"{len(slopes)}. What the other {notation.hidden:,} terms add to each, at their solved values, is "
                "taken away on the right:"
            )
            for index, j in enumerate(slopes):
                shown = sum(sums.products[j, k].value * decimal(notation.estimates[k]) for k in slopes)
                right[index] -= given(sums.products[j, Y].value - shown)

        def solve(read: Reading) -> list[Decimal]:
            return _eliminate([[*map(read, row), side.evaluate(read)] for row, side in zip(matrix, right)])

        operands = [figure for row, side in zip(matrix, right) for figure in (*row, *side.figures)]
        finest, zeros = [notation.finest(j) for j in slopes], [notation.is_zero[j] for j in slopes]
        self._b.update(zip(slopes, sums.calculator.apply(solve, operands, finest, zeros)))
        symbols = [notation.coefficient(j) for j in slopes]
        lines = [_LinearEquation(row, symbols, side) for row, side in zip(matrix, right)]
        return [Prose("The first equation is"), Maths([first]), Prose(lead), Maths(lines)]

    def _listed(self, terms: range, values: Sequence[Figure]) -> Grid:
        notation = self._notation
        symbols, names = [notation.coefficient(j) for j in terms], [notation.names[j] for j in terms]
        return Grid({"b": symbols, "term": names, "value": values})

    def _means(self) -> Section:
        sums, notation = self._sums, self._notation
        columns, lines, dates = sums.data_columns(), [], []
        for j in (*notation.slopes, Y):
            column, mean = ("y", "ȳ") if j is None else (notation.column(j), notation.mean(j))
            if notation.weights:
                columns[f"w {column}"] = sums.weighted_values[j], sums.totals[j]
            lines.append(worked(f"{mean} = {{Σ {notation.w}{column}}}/{{{notation.count}}}", sums.means[j]))
            if notation.is_date(notation.response if j is None else notation.names[j]):
                dates.append(Prose(f"As a date, {mean} falls on {date_text(float(sums.means[j].value))[:10]}."))
        return Section("The means", [sums.table(columns), Maths(lines), *dates])

    def _product_column(self, first: int | None, second: int | None) -> tuple[Sequence[Piece], Piece]:
        return self._sums.row_products[first, second], self._sums.products[first, second]

    def _slope(self, term: int) -> Draft:
        products = self._sums.products
        self._b[term] = self._work(products[term, Y] / products[term, term], is_zero=self._notation.is_zero[term])
        return worked("m", self._b[term])

    def _intercept(self) -> Draft:
        notation, means = self._notation, self._sums.means
        remainder: Expression = means[Y]
        for j in notation.slopes:
            remainder -= self._b[j] * means[j]
        if notation.hidden:
            remainder -= given(remainder.evaluate(EXACT) - decimal(notation.estimates[0]))
        self._b[0] = self._work(remainder, is_zero=notation.is_zero[0])
        if notation.is_line:
            return worked("c", self._b[0])
        taken = "".join(f" − {notation.coefficient(j)} {notation.mean(j)}" for j in notation.slopes)
        return worked(f"b0 = ȳ{taken}{' − …' if notation.hidden else ''}", self._b[0])

    def _equation(self) -> Equation:
        return Equation(words.equation(self._estimate))

    def _of_residuals(self) -> Section:
        sums, notation, w = self._sums, self._notation, self._notation.w
        columns: dict[str, tuple[Sequence[Piece], Piece]] = {"y": ([row.values[Y] for row in sums.rows], "")}
        lead = "Each row's ŷ comes from putting its values into the fit. What is left over, y − ŷ, is its residual."
        predictions = [self._prediction(row) for row in sums.rows]
        if notation.is_far_from_zero and not notation.hidden:
            form = "ȳ + m (x − x̄)" if notation.is_line else "ȳ + Σ b (x − x̄)"
            lead += (
                f" The values are so far from 0 that fewer digits cancel in the form ŷ = {form}, which is used here."
            )
            predictions = [
                total([sums.means[Y], *(self._b[j] * sums.deviations[j][index] for j in notation.slopes)])
                for index in range(len(sums.rows))
            ]
        if notation.hidden:
            lead += f" The rest is the part of ŷ that the other {notation.hidden:,} terms make."
            rests = [given(decimal(row.fitted) - shown.evaluate(EXACT)) for shown, row in zip(predictions, sums.rows)]
            predictions = [shown + rest for shown, rest in zip(predictions, rests)]
            columns["the rest"] = rests, ""
        fitted = [self._work(prediction) for prediction in predictions]
        misses = [
            self._work(row.values[Y] - each, finest=notation.finest_miss, is_zero=notation.is_exact)
            for row, each in zip(sums.rows, fitted)
        ]
        squares = [self._work(row.weighted(miss.squared())) for row, miss in zip(sums.rows, misses)]
        rss, shortcut = self._residual_sum(squares)
        columns |= {
            "ŷ": (fitted, ""),
            "y − ŷ": (misses, "0" if notation.intercept and not w else ""),
            f"{w}(y − ŷ)²": (squares, rss),
            f"{w}(y − ȳ)²" if notation.intercept else f"{w}y²": self._product_column(Y, Y),
        }
        syy = notation.centred_sum(Y, Y)
        parts: list[Part] = [Prose(lead), sums.table(columns), Prose(f"The last two sums are RSS and {syy}.")]
        lines = [*shortcut, worked("J = {RSS}/{2n}", self._work(rss / (datum(2) * sums.n)))]
        if not total_squares(self._estimate):
            return Section("Residuals and cost", [*parts, Maths(lines)])
        share = self._work(datum(1) - rss / sums.products[Y, Y], is_zero=all(notation.is_zero[notation.intercept :]))
        lines.append(worked(f"R² = 1 − {{RSS}}/{{{syy}}}", share))
        about = "" if notation.intercept else " about 0"
        meaning = f"So the fit accounts for {share.value:.1%} of the variation in {notation.response}{about}."
        return Section("Residuals, cost and R²", [*parts, Maths(lines), Prose(meaning)])

    def _prediction(self, row: Row) -> Expression:
        notation = self._notation
        return total(self._b[j] * row.values[j] if j in notation.slopes else self._b[j] for j in notation.shown)

    def _residual_sum(self, squares: Sequence[Figure]) -> tuple[Figure, list[Draft]]:
        """Where rows are left out, it is also worked from the sums, unless nearly all their digits would cancel."""
        sums, notation = self._sums, self._notation
        rss = decimal(0 if notation.is_exact else self._estimate.solution.rss)
        if sums.has_every_row or notation.hidden or rss * 10**6 <= sums.products[Y, Y].value:
            return sums.summed(squares, rss), []
        formula = notation.centred_sum(Y, Y)
        remainder: Expression = sums.products[Y, Y]
        for j in notation.slopes:
            formula += f" − {notation.coefficient(j)} {notation.centred_sum(j, Y)}"
            remainder -= self._b[j] * sums.products[j, Y]
        result = self._work(remainder)
        return result, [worked(f"RSS = {formula}", result)]


class _LinearEquation(Draft):
    """As in "3 b1 − 2 b2 = 7"."""

    def __init__(self, weights: Sequence[Figure], symbols: Sequence[str], right: Expression) -> None:
        self._terms, self._right = list(zip(weights, symbols)), right

    def __str__(self) -> str:
        left = " + ".join(f"{weight} {symbol}" for weight, symbol in self._terms)
        return f"{left.replace('+ -', '− ')} = {self._right}"


def _eliminate(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss and Jordan's method, on equations that end in their right sides. Sums of squares need no pivoting."""
    for pivot in range(len(rows)):
        scaled = [value / rows[pivot][pivot] for value in rows[pivot]]
        rows = [[value - row[pivot] * step for value, step in zip(row, scaled)] for row in rows]
        rows[pivot] = scaled
    return [row[-1] for row in rows]

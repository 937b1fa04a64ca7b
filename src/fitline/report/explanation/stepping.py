"""The same fit, found again by gradient descent, with the first step worked in full."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, pairwise

from ...display import counted
from ...estimate import Estimate
from ...solvers.descent import Step
from .. import words
from .coordinates import Coordinates
from .figures import EXACT, Expression, Figure, datum, decimal, given, reported, total
from .parts import Draft, Equation, Grid, Maths, Part, Piece, Prose, Section, worked
from .rates import Rates, why_standardize
from .repeating import Call
from .runs import Run, point_of
from .sums import Sums, Y

_MOST_WRITTEN_OUT = 3  # predictors; with more, the formula for the cost is given without its numbers put in


class Stepping:
    """Where some terms are not shown, what depends on them all is taken from the solver's own steps."""

    def __init__(self, estimate: Estimate, sums: Sums, run: Run, call: Call) -> None:
        self._estimate, self._sums, self._notation, self._run, self._call = estimate, sums, sums.notation, run, call
        self._work = sums.calculator.work
        self._standardized = run.course.standardized
        self._coordinates = Coordinates(sums, standardized=self._standardized)
        self._symbols = self._coordinates.symbols
        self._rate = datum(run.rate, most_digits=17)
        self._points: dict[int, list[Figure]] = {}  # by step
        self._costs: dict[int, Figure] = {}
        self.rates = Rates(self._coordinates, run)

    def sections(self) -> list[Section]:
        sections = [self._rule()]
        if self._standardized:
            sections.append(self._standardising())
        return [*sections, self._first_step(), self._later_steps(), self.rates.section()]

    def _rule(self) -> Section:
        notation, run = self._notation, self._run
        symbols = [notation.coefficient(j) for j in notation.shown] if notation.is_line else ["bj"]
        parts: list[Part] = [
            Prose(
                "Gradient descent finds the bottom without solving anything. It measures the slope of the bowl, and "
                "steps downhill by the learning rate α times that slope, again and again:"
            ),
            Maths([f"{symbol} ← {symbol} − α {{∂J}}/{{∂{symbol}}}" for symbol in symbols]),
        ]
        if self._standardized and notation.slopes:
            parts += why_standardize(Coordinates(self._sums, standardized=False), run.raw)
        elif not self._standardized:
            parts.append(Prose("Here the steps are in the data's own units."))
            if self._coordinates.working:
                parts += [Prose("They need the sums about 0:"), Maths(self._coordinates.working)]
        return Section("By gradient descent", parts)

    def _standardising(self) -> Section:
        notation, sums, coordinates = self._notation, self._sums, self._coordinates
        if not notation.slopes:
            return Section("Standardising", [Prose("There is no predictor to standardise, so c′ is just c.")])
        lines = []
        for j, scale in coordinates.scales.items():
            x, z, s = notation.column(j), notation.column(j, True), f"s{notation.index(j)}"
            lines.append(worked(f"{s} = √{{{notation.centred_sum(j, j)} / {notation.count}}}", scale))
            if notation.intercept:
                lines.append(_Standardised(f"{z} = {{{x} − {notation.mean(j)}}}/{{{s}}}", x, sums.means[j], scale))
            else:
                lines.append(Draft(f"{z} = {{{x}}}/{{{s}}} = {{{x}}}/{{", scale, "}"))
        if notation.intercept:
            how = "take away its mean, and divide by its standard deviation s"
            facts = f"Σ {notation.w}z = 0 and Σ {notation.w}z² = {notation.count}"
        else:
            how = "divide it by its root mean square s. With no intercept, its mean cannot be taken away"
            facts = f"Σ {notation.w}z² = {notation.count}"
        shape = "round" if notation.is_line else "as round as the predictors' correlations allow"
        parts: list[Part] = [
            Prose(f"To standardise a predictor, {how}:"),
            Maths(lines),
            Prose(f"Now {facts}, which makes the bowl {shape}. The fit is the same, with new coefficients:"),
            Maths([f"ŷ = {notation.fit(standardized=True)}"]),
        ]
        if coordinates.working:
            parts += [Prose("Its other sums follow from those above:"), Maths(coordinates.working)]
        return Section("Standardising", parts)

    def _first_step(self) -> Section:
        notation, sums, symbols = self._notation, self._sums, self._symbols
        first, second = islice(self._run.course.bowl.walk(point_of(self._run.milestones[0]), self._run.rate), 2)
        parts = self._start(first)
        start = self._points[0]
        parts += [Prose("The cost there is:"), Maths(self._cost(first))]

        lead = "Each slope is a sum over the rows, divided by n. The sums above give it without going back to the rows:"
        if notation.hidden:
            lead = (
                f"Each slope is a sum over the rows, divided by n. These sums, and the costs, take all "
                f"{len(notation.names):,} terms, so they cannot be redone from the {len(symbols)} that are shown:"
            )
        slopes, moves, self._points[1] = [], [], []
        for j, symbol in enumerate(symbols):
            name = f"Σ {notation.w}(ŷ − y) {notation.column(j, self._standardized)}".strip()
            if notation.hidden:
                summed = given(first.gradient[j] * self._estimate.tally.n)
            else:
                formula, numbers = self._coordinates.gradient_sum(j, start)
                name, summed = f"{name} = {formula}", self._work(numbers)
            slope = self._work(summed / sums.n)
            move = self._work(self._rate * slope)
            self._points[1].append(self._work(start[j] - move))
            slopes += [worked(name, summed), worked(f"{{∂J}}/{{∂{symbol}}}", slope)]
            moves.append(worked(f"α {{∂J}}/{{∂{symbol}}}", move))
            moves.append(Draft(f"{symbol} ← ", start[j] - move, " = ", self._points[1][j]))
        parts += [Prose(lead), Maths(slopes), *self._row_by_row(start)]
        parts += [
            Prose(Draft("Multiply by the learning rate, α = ", self._rate, ", and take that away:")),
            Maths(moves),
        ]

        cost = Maths(self._cost(second))
        before, after = self._costs[0].value, self._costs[1].value
        change = "lower" if after < before else "higher" if after > before else "the same"
        return Section("The first step", [*parts, Prose(f"The new cost is {change}:"), cost])

    def _start(self, first: Step) -> list[Part]:
        notation, run = self._notation, self._run
        if not run.start:
            self._points[0] = [datum(0) for _ in notation.shown]
            return [Prose("Start with every coefficient at 0."), Maths([" = ".join([*self._symbols, "0"])])]
        own = [datum(run.starting_estimates[j]) for j in notation.shown]
        lines = [worked(notation.coefficient(j), own[j]) for j in notation.shown]
        self._points[0] = point = list(own)
        if self._standardized:
            for j, scale in self._coordinates.scales.items():
                point[j] = self._work(own[j] * scale)
                lines.append(worked(f"{self._symbols[j]} = {notation.coefficient(j)} s{notation.index(j)}", point[j]))
            if notation.intercept and notation.hidden:
                point[0] = given(point_of(first)[0])
                lines.append(worked("b0′ = b0 + Σ bj x̄j", point[0]))
            elif notation.intercept:
                point[0] = self._work(total([own[0], *(own[j] * self._sums.means[j] for j in notation.slopes)]))
                added = "".join(f" + {notation.coefficient(j)} {notation.mean(j)}" for j in notation.slopes)
                lines.append(worked(f"{self._symbols[0]} = {notation.coefficient(0)}{added}", point[0]))
        return [Prose("Start from:"), Maths(lines)]

    def _row_by_row(self, start: Sequence[Figure]) -> list[Part]:
        """For a line through a few points, the gradient's sums once more, from their terms."""
        notation, sums, w = self._notation, self._sums, self._notation.w
        if not (sums.has_every_row and notation.is_line and notation.slopes) or self._standardized:
            return []
        term, xs = notation.slopes[0], [row.values[notation.slopes[0]] for row in sums.rows]
        fitted = [self._work(total([start[term] * x, *start[:term]])) for x in xs]
        misses = [self._work(each - row.values[Y]) for row, each in zip(sums.rows, fitted)]
        summands = {f"{w}(ŷ − y) x": [row.weighted(miss * x) for row, miss, x in zip(sums.rows, misses, xs)]}
        if notation.intercept:
            summands = {f"{w}(ŷ − y)": [row.weighted(miss) for row, miss in zip(sums.rows, misses)]} | summands
        columns: dict[str, tuple[Sequence[Piece], Piece]] = {"x": (xs, ""), "ŷ": (fitted, "")}
        if w or not notation.intercept:
            columns["ŷ − y"] = misses, ""
        for heading, expressions in summands.items():
            cells = [self._work(expression) for expression in expressions]
            columns[heading] = cells, self._work(total(cells))
        return [Prose("Row by row, they come to the same:"), sums.table(columns)]

    def _cost(self, step: Step) -> list[Draft]:
        """The working of the cost at step 0 or 1."""
        notation, name = self._notation, f"Σ {self._notation.w}(ŷ − y)²"
        if notation.hidden:
            squares = given(2 * self._estimate.tally.n * max(step.cost, 0))
            line = worked(name, squares)
        else:
            formula, numbers = self._coordinates.squared_misses(self._points[step.number])
            is_noise = notation.is_exact and abs(numbers.evaluate(EXACT)) * 10**14 < numbers.gross()
            squares = self._work(numbers, is_zero=is_noise)
            if len(notation.slopes) > _MOST_WRITTEN_OUT:
                line = Draft(f"{name} = {formula} = ", squares)
            else:
                line = worked(f"{name} = {formula}", squares)
        self._costs[step.number] = self._work(squares / (datum(2) * self._sums.n))
        return [line, worked("J", self._costs[step.number])]

    def _later_steps(self) -> Section:
        notation, run = self._notation, self._run
        for previous, step in pairwise(run.milestones[1:]):
            self._advance(previous.number, step)
        numbers = [step.number for step in run.milestones]
        columns: dict[str, Sequence[Piece]] = {"step": [str(number) for number in numbers]}
        for j, symbol in enumerate(self._symbols):
            columns[symbol] = [self._points[number][j] for number in numbers]
        lead = "Each step is worked in the same way, from the one before."
        conversion: list[Part] = []
        if self._standardized:
            converted = [
                self._in_own_units(step) for step in (run.milestones if notation.is_line else run.milestones[-1:])
            ]
            if notation.is_line:
                lead += " Beside it is the same line in the data's own units, converted as below."
                columns |= {notation.coefficient(j): [row[j] for row in converted] for j in notation.shown}
            conversion = self._conversion(converted[-1])
        columns["cost J"] = [self._costs[number] for number in numbers]

        start = {name: repr(value) for name, value in run.start.items()}
        repeat = self._call.code(repr(run.rate), str(run.steps), standardize=self._standardized, start=start)
        parts: list[Part] = [Prose(lead), Grid(columns), *conversion, *self._outcome()]
        return Section("The steps that follow", [*parts, Prose(f"To repeat this run{self._call.proviso}:"), repeat])

    def _advance(self, previous: int, step: Step) -> None:
        notation = self._notation
        if notation.hidden:
            point = [reported(point_of(step)[j], notation.finest(j, self._standardized)) for j in notation.shown]
            cost = reported(max(step.cost, 0), notation.finest_cost)
        else:
            point = self._coordinates.after(self._points[previous], self._rate, step.number - previous)
            squares = self._coordinates.squared_misses(point)[1]
            cost = self._work(squares / (datum(2) * self._sums.n), finest=notation.finest_cost)
        self._points[step.number], self._costs[step.number] = point, cost

    def _in_own_units(self, step: Step) -> list[Figure]:
        notation, point = self._notation, self._points[step.number]
        own = list(point)
        for j, scale in self._coordinates.scales.items():
            own[j] = self._work(point[j] / scale, finest=notation.finest(j))
        if notation.intercept:
            remainder: Expression = point[0]
            for j in notation.slopes:
                remainder -= own[j] * self._sums.means[j]
            if notation.hidden:
                remainder -= given(remainder.evaluate(EXACT) - decimal(self._run.course.bowl.estimates(step)[0]))
            own[0] = self._work(remainder, finest=notation.finest(0))
        return own

    def _conversion(self, own: Sequence[Figure]) -> list[Part]:
        notation, symbols = self._notation, self._symbols
        lines = [
            worked(f"{notation.coefficient(j)} = {{{symbols[j]}}}/{{s{notation.index(j)}}}", own[j])
            for j in notation.slopes
        ]
        if notation.intercept:
            taken = "".join(f" − {notation.coefficient(j)} {notation.mean(j)}" for j in notation.slopes)
            lines.append(
                worked(f"{notation.coefficient(0)} = {symbols[0]}{taken}{' − …' * bool(notation.hidden)}", own[0])
            )
        return [Prose("To convert the last step back to the data's own units, undo the standardising:"), Maths(lines)]

    def _outcome(self) -> list[Part]:
        run, steps = self._run, counted(self._run.steps, "step")
        if run.arrived:
            what = "line" if self._notation.is_line else "fit"
            arrival = Prose(f"After {steps} it has arrived at the same {what}, to five digits:")
            return [arrival, Equation(words.equation(self._estimate))]
        if run.course.diverges(run.rate):
            return [Prose(f"After {steps} it has not converged, and it never will: at this rate it diverges.")]
        reason = "It needs more steps."
        if run.course.steps_needed(run.course.good_rate) > run.course.watchable_steps:
            remedy = "the predictors are strongly correlated" if self._standardized else "standardising would widen it"
            reason = f"The bowl is a narrow valley, along which plain steps crawl: {remedy}."
        least = reported(self._notation.least_cost)
        return [Prose(Draft(f"After {steps} it has not converged: the least cost is ", least, f". {reason}"))]


class _Standardised(Draft):
    """As in "z = (x − x̄) / s = (x − 1500) / 505"."""

    def __init__(self, formula: str, column: str, mean: Figure, scale: Figure) -> None:
        super().__init__(f"{formula} = {{{column} − ", mean, "}/{", scale, "}")

    def __str__(self) -> str:
        return super().__str__().replace("− -", "+ ")

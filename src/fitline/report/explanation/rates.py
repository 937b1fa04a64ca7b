"""The curvature of a bowl, and from it what each learning rate does and why."""

from __future__ import annotations

from typing import NamedTuple

from .coordinates import Coordinates
from .figures import Figure, datum, decimal, given
from .parts import Draft, Maths, Part, Prose, Section, worked
from .runs import Course, Run

_DIGITS = 3  # these numbers only compare one thing with another


class Curvature(NamedTuple):
    """How quickly the slope changes, in the steepest direction and the flattest. In a round bowl they are one."""

    steepest: Figure
    flattest: Figure
    working: list[Part]

    @property
    def is_round(self) -> bool:
        return self.steepest is self.flattest

    @classmethod
    def of(cls, coordinates: Coordinates, course: Course) -> Curvature:
        sums, notation, gram = coordinates.sums, coordinates.notation, coordinates.gram
        work, n, name = sums.calculator.work, sums.n, coordinates.name
        lead = "A bowl's curvature λ is how much its slope changes over a distance of 1."
        if not course.is_drawable:
            steepest, flattest = given(course.bowl.greatest_curvature), given(course.bowl.least_curvature)
            lead += (
                " It runs from λ1 in the steepest direction to λ2 in the flattest. These two take a computer: they are "
                "the extreme eigenvalues of the matrix of the columns' sums of products, over n."
            )
            return cls(steepest, flattest, [Prose(lead), Maths([worked("λ1", steepest), worked("λ2", flattest)])])
        if (0, 1) not in gram:
            last = notation.shown[-1]
            only = work(gram[last, last] / n)
            lead += " Here it is the same in every direction:" if last else " Here it is:"
            return cls(only, only, [Prose(lead), Maths([worked(f"λ = {{{name(last, last)}}}/{{n}}", only)])])

        mean = work((gram[0, 0] + gram[1, 1]) / (datum(2) * n), digits=_DIGITS)
        if notation.intercept:
            formula, numbers = "{Sxx}/{n}", sums.products[1, 1] / n
            if notation.weights:
                formula, numbers = formula + " × {Σ w}/{n}", numbers * (sums.weight / n)
        else:
            formula = f"{{{name(0, 0)}}}/{{n}} × {{{name(1, 1)}}}/{{n}} − ({{{name(0, 1)}}}/{{n}})²"
            numbers = gram[0, 0] / n * (gram[1, 1] / n) - (gram[0, 1] / n).squared()
        product = work(numbers, digits=_DIGITS)
        steepest = work(mean + (mean.squared() - product).root())
        flattest = work(product / steepest, digits=_DIGITS)
        lead += (
            " It runs from λ1 in the steepest direction to λ2 in the flattest. The sums give their average A and their "
            "product P, and so each of them:"
        )
        lines = [
            worked(f"A = {{{name(0, 0)} + {name(1, 1)}}}/{{2n}}", mean),
            worked(f"P = {formula}", product),
            worked("λ1 = A + √{A² − P}", steepest),
            worked("λ2 = {P}/{λ1}", flattest),
        ]
        return cls(steepest, flattest, [Prose(lead), Maths(lines)])


def why_standardize(raw: Coordinates, course: Course) -> list[Part]:
    """What the bowl is like in the data's own units."""
    curvature = Curvature.of(raw, course)
    parts: list[Part] = [Prose("First look at the bowl in the data's own units.")]
    if course.is_drawable and raw.notation.intercept:
        parts.append(Maths(raw.working[:1]))
    parts += curvature.working
    if curvature.is_round:
        return [*parts, Prose("That depends on the units of x, and so does a good rate. Standardising removes them.")]
    ratio = raw.sums.calculator.work(curvature.steepest / curvature.flattest, digits=_DIGITS)
    shape = "a long, narrow valley" if ratio.value > 10 else "an oval"
    verdict = "far too many to watch" if course.steps_needed(course.good_rate) > course.watchable_steps else "not many"
    moral = (
        f"So the bowl is {shape}. A rate must be below 2/λ1, or the steps bounce ever higher up its sides. But then "
        "each step covers less than 2 λ2/λ1 of the distance along its floor. Arriving takes several times λ1/λ2 "
        f"steps, which here is {verdict}."
    )
    return [*parts, Maths([worked("{λ1}/{λ2}", ratio)]), Prose(moral)]


class Rates:
    """What each of a run's rates does."""

    def __init__(self, coordinates: Coordinates, run: Run) -> None:
        self._run, self._work = run, coordinates.sums.calculator.work
        self._curvature = curvature = Curvature.of(coordinates, run.course)
        self._directions = {"λ": curvature.steepest}
        if not curvature.is_round:
            self._directions = {"λ1": curvature.steepest, "λ2": curvature.flattest}
        self.limit = self._work(datum(2) / curvature.steepest)
        self._factors = {
            label: [self._factor(rate, each) for each in self._directions.values()] for label, rate in run.rates.items()
        }

    def _factor(self, rate: float, curvature: Figure) -> Figure:
        """With enough digits to tell it from 1, within reason."""
        gain = decimal(rate) * curvature.value
        digits = min(max(_DIGITS, 1 - gain.adjusted()), 12)
        return self._work(datum(1) - datum(rate, most_digits=17) * curvature, digits=digits)

    def section(self) -> Section:
        steepest = next(iter(self._directions))
        each = "" if self._curvature.is_round else ", in each of those directions,"
        parts: list[Part] = [
            *self._curvature.working,
            Prose(
                f"A step multiplies the distance to the bottom{each} by 1 − α λ. Near 1, little changes. Below 0, the "
                "step lands on the far side. Below −1, it lands further off than it began, so the rate must be under:"
            ),
            Maths([worked(f"{{2}}/{{{steepest}}}", self.limit)]),
        ]
        for label, rate in self._run.rates.items():
            lines = [worked(f"1 − α {name}", factor) for name, factor in zip(self._directions, self._factors[label])]
            parts += [Prose(Draft("α = ", datum(rate, 17), f" ({label}). ", self.effect(label))), Maths(lines)]
        return Section("What the learning rate does", [*parts, Prose("To try one, change the rate in the run above.")])

    def effect(self, label: str) -> str:
        factors = [float(factor.value) for factor in self._factors[label]]
        across, along = factors[0], factors[-1]
        if abs(across + 1) < 1e-12:
            return "Each step lands as far beyond the bottom as it began, so the run bounces for ever."
        if across < -1:
            return "Each step overshoots the bottom by more than the last, so the cost grows without end."
        if self._curvature.is_round:
            if abs(across) < 1e-12:
                return "One step lands exactly on the bottom."
            if across < 0:
                return "Each step jumps past the bottom but lands nearer to it, so the run zigzags in."
            return f"Each step covers {_share(1 - across)} of the distance that is left, {_pace(along)}."
        crossing = "The steps never overshoot"
        if across < 0:
            crossing = "In the steepest direction each step jumps past the bottom but lands nearer, so the run zigzags"
        if along < 0:
            return f"{crossing}. So it does in every other direction."
        return f"{crossing}. In the flattest direction each covers {_share(1 - along)} of what is left, {_pace(along)}."


def _share(fraction: float) -> str:
    return "under 0.01%" if fraction < 1e-4 else f"about {float(f'{100 * fraction:.2g}'):g}%"


def _pace(factor: float) -> str:
    if factor > 0.98:
        return "so the run crawls"
    return "so the run closes in steadily" if factor > 0.75 else "so the run soon arrives"

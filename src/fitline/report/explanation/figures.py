"""Arithmetic that a reader can redo: each number gets as many digits as the sums that use it need.

A `Figure` holds its exact value, and the decimal place that it is printed to. Once all the working is laid out,
`Calculator.settle` redoes every sum from the printed digits, and adds digits to the operands of any that misses.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

ARITHMETIC = Context(prec=57, Emax=MAX_EMAX, Emin=MIN_EMIN)  # all the working is done under this
DIGITS = 5  # of a result that nothing else is computed from
_MOST_DIGITS = 40
_ROUNDOFF = Decimal("1e-48")
_ALLOWED_MISS = Decimal("0.95")  # in units of the result's last digit
_OPERATIONS: dict[str, Callable[..., Decimal]] = {
    "+": operator.add,
    "−": operator.sub,
    "×": operator.mul,
    "/": operator.truediv,
    "²": lambda value: value * value,
    "√": lambda value: max(value, Decimal(0)).sqrt(),
}

Reading: TypeAlias = Callable[["Figure"], Decimal]  # which value to take for each figure
EXACT: Reading = operator.attrgetter("value")
PRINTED: Reading = operator.attrgetter("printed")


def decimal(value: float | Decimal) -> Decimal:
    """A float as its owner would have typed it."""
    return value if isinstance(value, Decimal) else Decimal(repr(float(value)))


class Expression:
    """Arithmetic on figures. It prints in the notation of `parts.Maths`."""

    def __init__(self, operation: str, *operands: Expression) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: Expression) -> Expression:
        return Expression("+", self, other)

    def __sub__(self, other: Expression) -> Expression:
        return Expression("−", self, other)

    def __mul__(self, other: Expression) -> Expression:
        return Expression("×", self, other)

    def __truediv__(self, other: Expression) -> Expression:
        return Expression("/", self, other)

    def squared(self) -> Expression:
        return Expression("²", self)

    def root(self) -> Expression:
        return Expression("√", self)

    def evaluate(self, read: Reading) -> Decimal:
        return _OPERATIONS[self.operation](*[operand.evaluate(read) for operand in self.operands])

    @cached_property
    def figures(self) -> list[Figure]:
        return list(dict.fromkeys(figure for operand in self.operands for figure in operand.figures))

    @property
    def is_sum(self) -> bool:
        return self.operation in ("+", "−")

    def gross(self) -> Decimal:
        """What it would come to if its terms did not cancel."""
        if self.is_sum:
            return self.operands[0].gross() + self.operands[1].gross()
        return abs(self.evaluate(EXACT))

    def __str__(self) -> str:
        first, last = self.operands[0], self.operands[-1]
        if self.operation == "²":
            return f"{_bracketed(first, bool(first.operation) or 'e' in str(first))}²"
        if self.operation == "√":
            return "√{" + (" / ".join(map(str, first.operands)) if first.operation == "/" else str(first)) + "}"
        if self.operation == "/":
            return f"{{{first}}}/{{{last}}}"
        left = f"({first})" if self.operation == "×" and first.is_sum else str(first)
        if isinstance(first, Figure) and self.operation == "×":
            left = _bracketed(first, False)
        return f"{left} {self.operation} {_bracketed(last, last.is_sum)}"


def _bracketed(expression: Expression, always: bool) -> str:
    text = str(expression)
    return f"({text})" if always or text.startswith("-") else text


def total(terms: Iterable[Expression]) -> Expression:
    return reduce(operator.add, terms)


class Figure(Expression):
    """A printed number. `source` is the arithmetic that gave it, if any did."""

    def __init__(self, value: Decimal, place: int, source: Expression | None = None) -> None:
        super().__init__("")
        self.value, self.source = value, source
        self.round_to(place)

    def round_to(self, place: int) -> None:
        """The last printed digit stands for 10 to the power of `place`."""
        self.place = place
        self.printed = self.value.quantize(Decimal(1).scaleb(place))

    @property
    def digits(self) -> int:
        return self.value.adjusted() - self.place + 1

    @property
    def is_rounded(self) -> bool:
        return self.printed != self.value and self.digits < _MOST_DIGITS

    def evaluate(self, read: Reading) -> Decimal:
        return read(self)

    @cached_property
    def figures(self) -> list[Figure]:
        return [self]

    def __str__(self) -> str:
        if not self.printed:
            return "0"
        shortest = self.printed.normalize()
        has_every_whole_digit = self.place <= 0 or not self.is_rounded
        if has_every_whole_digit and -5 < shortest.adjusted() < 16:
            return f"{shortest:f}"
        return f"{shortest.scaleb(-shortest.adjusted()):f}e{shortest.adjusted():+03}"


def given(value: float | Decimal) -> Figure:
    """A number that comes from outside the working, such as a sum over rows that are not shown."""
    exact = decimal(value)
    return Figure(exact, _place(exact, DIGITS, whole_digits=12))


def reported(value: float, finest: int | None = None) -> Figure:
    """The same for a solver's result, which is rounded as a worked one would be."""
    exact = decimal(value)
    return Figure(exact, _place(exact, DIGITS, finest=finest))


def datum(value: float, most_digits: int = 12) -> Figure:
    """A number of the user's, which is printed in full unless it is very long."""
    exact = decimal(value).normalize()
    digits = len(exact.as_tuple().digits)
    return Figure(exact, exact.adjusted() - digits + 1) if digits <= most_digits else given(exact)


def _place(value: Decimal, digits: int, whole_digits: int = 7, finest: int | None = None) -> int:
    """For so many significant digits, but with all the whole digits of a number that has few."""
    place = value.adjusted() - digits + 1
    if value.adjusted() < whole_digits:
        place = min(place, 0)
    if finest is None:
        return place
    return max(place, finest) if value else finest


class _Check(NamedTuple):
    compute: Callable[[Reading], Sequence[Decimal]]
    operands: Sequence[Figure]
    results: Sequence[Figure]

    def misses(self) -> bool:
        return self._miss(PRINTED, [result.printed for result in self.results]) > _ALLOWED_MISS

    def lengthen_an_operand(self) -> bool:
        """The one whose rounding matters most, found by halving. It is False if every operand is printed in full."""
        suspects = [operand for operand in self.operands if operand.is_rounded]
        if not suspects:
            return False
        exact = self.compute(EXACT)

        def effect(group: list[Figure]) -> Decimal:
            rounded = set(group)
            return self._miss(lambda figure: figure.printed if figure in rounded else figure.value, exact)

        while len(suspects) > 1:
            middle = len(suspects) // 2
            suspects = max(suspects[:middle], suspects[middle:], key=effect)
        (culprit,) = suspects
        digits = min(max(effect(suspects).adjusted(), 1), _MOST_DIGITS - culprit.digits)
        culprit.round_to(culprit.place - digits)
        return True

    def _miss(self, read: Reading, targets: Sequence[Decimal]) -> Decimal:
        """The worst, in units of each result's last digit."""
        try:
            values = self.compute(read)
        except ArithmeticError:  # rounding has made a divisor 0
            return Decimal("Infinity")
        return max(abs(a - b).scaleb(-result.place) for a, b, result in zip(values, targets, self.results))


class Calculator:
    """Works sums exactly, and remembers them so that it can redo them as a reader would."""

    def __init__(self) -> None:
        self._checks: list[_Check] = []

    def work(
        self, expression: Expression, *, digits: int = DIGITS, finest: int | None = None, is_zero: bool = False
    ) -> Figure:
        """`finest` is the last decimal place worth printing. `is_zero` says that any value is only the data's noise."""
        value, gross = expression.evaluate(EXACT), expression.gross()
        if is_zero or abs(value) <= _ROUNDOFF * gross:
            result = Figure(Decimal(0), _place_of_zero(value, gross), expression)
        else:
            result = Figure(value, _place(value, digits, finest=finest), expression)
        self._checks.append(_Check(lambda read: [expression.evaluate(read)], expression.figures, [result]))
        return result

    def apply(
        self,
        compute: Callable[[Reading], Sequence[Decimal]],
        operands: Sequence[Figure],
        finest: Sequence[int | None],
        zeros: Sequence[bool] = (),
    ) -> list[Figure]:
        """For arithmetic that is described and not written out. The options are `work`'s, for each result."""
        values = list(compute(EXACT))
        for index, is_zero in enumerate(zeros):
            if is_zero:
                values[index] = Decimal(0)
        results = [Figure(value, _place(value, DIGITS, finest=place)) for value, place in zip(values, finest)]
        self._checks.append(_Check(compute, list(dict.fromkeys(operands)), results))
        return results

    def settle(self) -> None:
        """Add digits until every result follows from its operands as they are printed."""
        settled = False
        while not settled:
            settled = True
            for check in reversed(self._checks):  # a longer operand is a longer result of some earlier sum
                while check.misses() and check.lengthen_an_operand():
                    settled = False


def _place_of_zero(noise: Decimal, gross: Decimal) -> int:
    """A 0 has no last digit, so it is held to that of the terms that cancelled."""
    place = min(gross.adjusted() - DIGITS + 1, -1)
    return max(place, noise.adjusted() + 2) if noise else place

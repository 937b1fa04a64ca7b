"""`ns` and `bs`: their arguments, and the knots that they learn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...display import listing
from ...errors import DataError
from ...extended import Numbers, rounded
from ...moments.quantiles import Histogram, Search
from ..dates import days_of, is_date
from ..syntax import Node
from .base import Constants, Mergeable, Transform, arguments
from .basis import Basis

if TYPE_CHECKING:
    from ..derivatives import Differentiator
    from ..expressions import Evaluator

MOST_COLUMNS = 100
_GREATEST_DEGREE = 10


class _Settings(NamedTuple):
    degree: int
    columns: int
    knots: list[float] | None  # the interior ones, if they are given
    boundary: list[float] | None


@dataclass(frozen=True)
class Spline(Transform):
    """Its constants are its knots, the boundary ones too. Until those are found they are the `Search` for them."""

    natural: bool
    stands_alone = counts_as_data = passes_faults_on = hides_days = True

    def accepts(self, call: Node) -> bool:
        return bool(call.columns()) and self._given(call) is not None

    def refusal(self, call: Node) -> str:
        name, least = call.value, "1" if self.natural else "the degree"
        degree = "" if self.natural else f"degree=3, from 1 to {_GREATEST_DEGREE}, and "
        return (
            f"{name} does not take these arguments. It takes only the forms {name}(x, df=4), with df from {least} to "
            f"the limit of {MOST_COLUMNS}, and {name}(x, knots=c(10, 20)), with no knot twice. Either may have "
            f"{degree}Boundary.knots=c(0, 30), which lie outside the others."
        )

    def names(self, call: Node) -> list[str]:
        return [f"{call.text}[{index}]" for index in range(1, self._settings(call).columns + 1)]

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        return list(self._basis(call, evaluator).columns(evaluator.argument(call)))

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        basis, inner = self._basis(call, slopes.evaluator).derivative(), rounded(slopes.of(call.parts[0]))
        return list(basis.columns(slopes.evaluator.argument(call)) * inner)

    def _basis(self, call: Node, evaluator: Evaluator) -> Basis:
        settings = self._settings(call)
        if settings.knots is not None and settings.boundary:
            knots: Sequence[float] = sorted([*settings.knots, *settings.boundary])
        else:
            (knots,) = evaluator.constants[call.text]
        return Basis.of(tuple(knots), settings.degree, self.natural)

    def passes(self, call: Node) -> int:
        settings = self._settings(call)
        return 0 if settings.knots is not None and settings.boundary else 1

    def is_learnt(self, call: Node, constants: Constants) -> bool:
        return not isinstance(constants, Search) and super().is_learnt(call, constants)

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Histogram:
        (values,), keep = evaluator.columns(call.parts[0]), evaluator.keep
        if boundary := self._settings(call).boundary:  # as in R, the rows beyond them do not place the other knots
            inside = (values >= boundary[0]) & (values <= boundary[1])
            keep = inside if keep is None else keep & inside
        if keep is not None:
            values, frequencies = values[keep], None if frequencies is None else frequencies[keep]
        earlier = evaluator.constants.get(call.text)
        return Histogram.of(values, frequencies, earlier if isinstance(earlier, Search) else None)

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Constants:
        assert isinstance(summary, Histogram)
        settings = self._settings(call)
        if isinstance(earlier, Search):
            found = earlier.after(summary)
        else:
            _require_enough_values(call, settings, summary)
            parts = settings.columns + 1 - (1 if self.natural else settings.degree)
            found = settings.knots or Search.for_equal_parts(parts, summary).after(summary)
        if isinstance(found, Search):
            return found  # type: ignore[return-value]
        low, high = settings.boundary or (summary.least, summary.greatest)
        _require_rising(call, settings, [low, *found, high])
        return [(low, *found, high)]

    def notes(self, call: Node, constants: Constants, in_words: Callable[[float], str]) -> list[str]:
        ((low, *interior, high),) = constants
        knots = f"knots at {listing(map(in_words, interior), 12)}" if interior else "no knots"
        beyond = "straight" if self.natural or self._settings(call).degree == 1 else "a polynomial, and may swing far"
        return [f"{call.text} has {knots}. Outside {in_words(low)} to {in_words(high)} it is {beyond}."]

    def _settings(self, call: Node) -> _Settings:
        settings = self._given(call)
        assert settings
        return settings

    def _given(self, call: Node) -> _Settings | None:
        """None if the arguments are not right."""
        given = arguments(call, "df", "knots", *([] if self.natural else ["degree"]), "Boundary.knots")
        if given is None or any(given[name].kind != "number" for name in ("df", "degree") if name in given):
            return None
        degree = given["degree"].value if "degree" in given else 3
        least = 1 if self.natural else degree  # the columns when there are no interior knots
        knots, boundary = (_places(given[name]) if name in given else None for name in ("knots", "Boundary.knots"))
        columns = given["df"].value if "df" in given else least + len(knots or ())
        if degree not in range(1, _GREATEST_DEGREE + 1) or columns not in range(int(least), MOST_COLUMNS + 1):
            return None
        if knots is not None and (not knots or columns != least + len(knots)):
            return None
        if boundary is not None and not (len(boundary) == 2 and _rises([boundary[0], *(knots or ()), boundary[1]])):
            return None
        return _Settings(int(degree), int(columns), knots, boundary)


def _places(node: Node) -> list[float]:
    """Numbers or quoted dates, in order. There are none unless all are finite and different."""
    elements = [node] if node.is_constant else node.elements
    if any(each.kind == "string" and not is_date(each.value) for each in elements):
        return []
    places = sorted(float(days_of(each.value)) if each.kind == "string" else each.value for each in elements)
    return places if _rises([-math.inf, *places, math.inf]) else []


def _rises(values: Sequence[float]) -> bool:
    return all(earlier < later for earlier, later in pairwise(values))


def _require_enough_values(call: Node, settings: _Settings, histogram: Histogram) -> None:
    if len(histogram.bins) <= settings.columns:
        argument, where = call.parts[0].text, "within the boundary knots" if settings.boundary else "in the rows used"
        raise DataError(
            f"{call.text} needs at least {settings.columns + 1} distinct values, and {argument} has "
            f"{len(histogram.bins)} {where}. Give it fewer columns, or write C({argument})."
        )


def _require_rising(call: Node, settings: _Settings, knots: Sequence[float]) -> None:
    if _rises(knots):
        return
    argument = call.parts[0].text
    if settings.knots:
        stray = next(knot for knot in settings.knots if not knots[0] < knot < knots[-1])
        raise DataError(
            f"In {call.text}, the knot {stray:.15g} is not inside the range of {argument} in the rows used, which is "
            f"{knots[0]:.15g} to {knots[-1]:.15g}. Move it, or give Boundary.knots=c(...)."
        )
    tied = next(earlier for earlier, later in pairwise(knots) if earlier >= later)
    raise DataError(
        f"{call.text} puts its knots at quantiles, and so many rows have {argument} = {tied:.15g} that they are tied "
        f"there. Lower df, or place them yourself with knots=c(...)."
    )

"""Passes over the rows that weigh each one by its residual from a line."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...block import Block, Layout
from ...estimate import Estimate, JointFit
from ...extended import ROUNDOFF, Extended, Numbers, extend, rounded
from ...inference.projection import Projection
from ...moments import Moments, moments_of
from ...moments.products import times
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ...rows.summed import summed
from ...solvers.precision import PROMISE, solve_accurately
from ...solvers.solution import Solution, column_shifts, residual_weights
from ...threads import merge_in_order

Result = TypeVar("Result")

ROUNDING = 32 * ROUNDOFF  # a scale within this share of the values that the residuals are made from is 0
_MOST_HELD = 2**18  # values: so few are read once and kept
_MOST_HELD_COLUMNS = 64


class Line(NamedTuple):
    """Coefficients of the columns less `shift`, for the response less its own."""

    layout: Layout
    shift: np.ndarray
    centred: Numbers  # they are extended if the residuals need that

    @classmethod
    def of(cls, layout: Layout, solution: Solution) -> Line:
        return cls(layout, solution.shift, rounded(solution.centred))

    @property
    def precise(self) -> bool:
        return isinstance(self.centred, Extended)

    def residuals(self, block: Block) -> np.ndarray:
        return rounded(times(block, self.shift, residual_weights(self.layout, self.centred[None])[0]))

    def about(self, shift: np.ndarray) -> Line:
        """The same line, for columns less another shift."""
        if not self.layout.intercept:
            return self
        change, centred = shift - self.shift, self.centred.copy()
        centred[0] = centred[0] + (centred @ column_shifts(self.layout, change) - change[self.layout.target])
        return Line(self.layout, shift, centred)


class Products(NamedTuple):
    """Z'AZ and Z'Ar, for some weights A, the residuals r, and the columns Z that are orthonormal under no weights."""

    gram: np.ndarray
    cross: np.ndarray


class Part(NamedTuple):
    """Some of the rows used."""

    block: Block
    working: Block  # in the projection's working coordinates
    roots: np.ndarray | None  # of any precision weights
    frequencies: np.ndarray | None
    orthonormal: np.ndarray | None = None  # (rank, rows): Z', if the rows are held

    @classmethod
    def of(cls, projection: Projection, chunk: Chunk) -> Part:
        block, selection = chunk.block.kept(), projection.estimate.selection
        return cls(
            block=block,
            working=projection.working(block),
            roots=np.sqrt(block.row_weights(), dtype=float) if selection.has_precision_weights else None,
            frequencies=block.row_weights().astype(float) if selection.has_frequencies else None,
        )

    def standardised(self, residuals: np.ndarray, scale: float) -> np.ndarray:
        return residuals * (1 / scale if self.roots is None else self.roots / scale)

    def total(self, values: np.ndarray) -> float:
        """Over the observations."""
        return float(values.sum() if self.frequencies is None else values @ self.frequencies)

    def summed(self, weights: np.ndarray, residuals: np.ndarray) -> Sums:
        """Under these weights as well as the rows' own."""
        if self.block.weights is not None:
            weights = weights * self.block.weights
        if self.orthonormal is not None:
            weighted = self.orthonormal * weights
            return Sums(weighted @ self.orthonormal.T, weighted @ residuals)
        block = replace(self.working, responses=[residuals], weights=weights)
        counted = weights > 0
        # The sums' shift comes from a few rows, and if none of those has a weight, the others are summed by themselves.
        if 3 * np.count_nonzero(counted) > block.size and (moments := moments_of(block)).shift.any():
            return Sums(moments)
        return Sums(moments_of(block.take(np.flatnonzero(counted))))


class Sums(NamedTuple):
    """`Products` in the making: moments in working coordinates, or for rows that are held the products themselves."""

    squares: Moments | np.ndarray
    cross: np.ndarray | None = None


def added(first: Result, second: Result) -> Result:
    """The merge of numbers, of anything that has a `merge`, and of tuples of those."""
    if first is None:
        return first
    if hasattr(first, "merge"):
        return first.merge(second)
    if isinstance(first, tuple):
        assert isinstance(second, tuple)
        return tuple.__new__(type(first), map(added, first, second))
    return operator.add(first, second)


class Passes:
    """The rows, in the coordinates of a least-squares fit to all of them or to most: the *frame*.

    `smallest` is the least size of a response that is not 0. It says what is negligible beside a line that is all 0.
    """

    def __init__(self, frame: Estimate, rows: Observations, smallest: float = 0.0) -> None:
        self.frame, self.rows, self.smallest = frame, rows, smallest
        self.projection = projection = Projection(frame)
        self.n, self.layout = frame.tally.n, frame.design.layout
        self._factor = rounded(frame.solution.factor)[:, ~frame.solution.aliased]
        self._sizes = projection.linear.rounding_sizes[self.layout.columns]
        self._magnitudes = self._sizes + np.abs(column_shifts(self.layout, frame.solution.shift))
        self._root_weight = math.sqrt(frame.moments.weight / self.n)
        self._held: list[Part] | None = None
        if frame.rank <= _MOST_HELD_COLUMNS and frame.tally.rows * self.layout.slots <= _MOST_HELD:
            self._held = rows.reduce(partial(_held, projection), operator.add, precise=True)

    def total(self, function: Callable[[Part], Result], precise: bool = False) -> Result:
        """One pass, whose results are `added`."""
        if self._held is not None:
            return merge_in_order(map(function, self._held), added)
        projection = self.projection
        return self.rows.reduce(
            lambda chunk: function(Part.of(projection, chunk)),
            added,
            precise=precise or projection.precise,
            most_rows=projection.most_rows,
        )

    def products(self, sums: Sums) -> Products:
        if not isinstance(sums.squares, Moments):
            assert sums.cross is not None
            return Products(sums.squares, sums.cross)
        projection, target = self.projection, self.projection.layout.target
        shift = projection.shift.copy()
        shift[target] = 0
        cross = sums.squares.about(shift).dense_products[target] @ projection.factor
        return Products(projection.products_in_effects(sums.squares), cross)

    def moved(self, line: Line, step: np.ndarray | None, scale: float) -> Line:
        """By a step among the effects, and in as much precision as residuals of this scale need."""
        centred = line.centred if step is None else line.centred + self._factor @ step
        shift, target = line.shift, self.layout.target
        if self.layout.intercept:  # the response's shift follows the line, since outliers may have pulled it far off
            shift, centred = shift.copy(), centred.copy()
            shift[target] += rounded(centred)[0]
            centred[0] = centred[0] - (shift[target] - line.shift[target])
        noise = ROUNDOFF * float(np.abs(rounded(centred)) @ self._sizes) * self._root_weight
        return Line(self.layout, shift, extend(centred) if noise > 1e-11 * scale else rounded(centred))

    def least_scale(self, line: Line) -> float:
        """The scale that the data's own rounding could give the residuals."""
        size = float(np.abs(rounded(line.centred)) @ self._magnitudes) + abs(line.shift[self.layout.target])
        return ROUNDING * (size * self._root_weight + self.smallest)


def near(rows: Observations, line: Line, limit: float) -> Observations:
    """The same rows, of which only those are kept whose residuals, at a precision of 1, are within the limit."""
    return rows.mapped(partial(_only_near, line, limit, rows.selection.has_precision_weights), precise=line.precise)


def is_near(line: Line, limit: float, has_precisions: bool, block: Block) -> np.ndarray:
    with np.errstate(all="ignore"):  # a row that is not kept may hold anything
        sizes = np.abs(line.residuals(block))
        within = (sizes * np.sqrt(block.row_weights()) if has_precisions else sizes) <= limit
    return within if block.keep is None else within & block.keep


def refitted(start: Estimate, rows: Observations) -> Estimate | None:
    """Least squares on some of the start's rows, or None if they do not determine all that it did."""
    moments, _ = rows.sums()
    if not moments.weight:
        return None
    moments, solutions = solve_accurately(replace(summed(rows, moments), goal=PROMISE), aliased=start.solution.aliased)
    if (solutions.aliased != start.solution.aliased).any():
        return None
    return replace(start, fit=JointFit(moments, solutions).for_target(0))


def _only_near(line: Line, limit: float, has_precisions: bool, chunk: Chunk) -> Block:
    within = is_near(line, limit, has_precisions, chunk.block)
    return chunk.block if within.all() else replace(chunk.block, keep=within)


def _held(projection: Projection, chunk: Chunk) -> list[Part]:
    part = Part.of(projection, chunk)
    return [part._replace(orthonormal=np.ascontiguousarray(projection.in_effects(part.working).T))]

"""Rows with their effects taken out, and their moments in whatever precision is asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..block import Layout
from ..errors import DataError
from ..extended import ALL_SLICES, ROUNDOFF, Extended, Numbers, extend, rounded, running_roundoff
from ..moments import Moments, moments_of
from ..moments.summing import lacks_repeats
from ..rows.observations import Observations
from ..rows.summed import SummedObservations, require_range
from ..solvers.direct import alias_noise, input_rounding
from ..solvers.precision import ResidualSums
from ..solvers.problem import Problem
from ..solvers.solution import Solutions
from ..threads import ordered_map
from .factors import factors_of
from .linear_map import LinearMap
from .pairs import Pairs
from .singletons import without_singletons
from .summing import PanelSums, sum_by_level
from .system import EffectsSystem, Projected

_MOST_REFINEMENTS = 5


class Absorption:
    """The effects of every column of some observations. Its `factors` are in order of size, the largest first."""

    def __init__(self, observations: Observations) -> None:
        """It takes one pass; and two more if there are singletons, or one to look for them under precision weights."""
        written = factors_of(observations.source, observations.design.absorbed)
        self.order = sorted(range(len(written)), key=lambda index: -len(written[index]))  # where each was written
        self.factors = [written[index] for index in self.order]
        self.shift = _first_means(observations)
        found = self._sum(observations)
        self.observations, self.tally = observations, found.sums.tally
        self._sums = found.tables()
        counts = (sums[:, 0] for sums in self._sums)
        may_have_singletons = observations.selection.has_precision_weights or any((each == 1).any() for each in counts)
        if may_have_singletons and (rest := without_singletons(observations, self.factors)):
            found = self._sum_again(rest)
            self._sums = found.tables()
        self.raw = found.sums.moments.about(self.shift)
        require_range(self.observations, self.raw)

        pairs = dict(zip(combinations(range(len(written)), 2), ordered_map(Pairs.table, found.pairs)))
        self.system = EffectsSystem([table[:, 0].copy() for table in self._sums], pairs)
        projected = self.system.project(self._sums, self.raw.squares())
        self.null_vector = self.system.null_vector(projected)
        self.effects: list[Numbers] = _sparing_the_ones(projected)  # in extended precision, once they are refined
        self._raw_problem = Problem.of(self.raw, _everything(observations.layout))

        products = self.raw.dense_products - projected.explained
        products[0, 1:] = products[1:, 0] = 0
        products[0, 0] = self.raw.weight
        longest_sum = found.heaviest / self.raw.weight * self.tally.rows
        self._unsolved, self._input_rounding = projected.errors, input_rounding(self._raw_problem).max()
        unsolved = np.max(projected.errors[1:] / np.maximum(self.raw.gross_squares[1:], 1e-300))
        of_sums = running_roundoff(4 * longest_sum**0.5 if lacks_repeats(self.raw) else longest_sum)
        roundoff = self.raw.roundoff + of_sums + unsolved + self._input_rounding
        # The squares that cancelled stay as the gross ones, so that the ladder of precision sees what was lost.
        self.moments = self.raw._replace(
            shift=np.zeros(len(self.shift)), dense_products=products, roundoff=min(roundoff, 1)
        )

    def rows(self, *, with_offset: bool = False) -> Observations:
        """The within rows. The offset of each is what was taken from its response."""
        return replace(self.map, with_offset=with_offset).of(self.observations)

    @property
    def map(self) -> LinearMap:
        return LinearMap(self.shift, self.factors, self.effects)

    def summed(self) -> WithinRows:
        return WithinRows(
            self.moments, self.observations.layout, n=self.tally.n, observations=self.rows(), absorption=self
        )

    def refine(self) -> None:
        """Absorb what is left of the effects in the within rows, a pass at a time, until that is only rounding."""
        if self._is_refined:
            return
        self.effects = list(map(extend, self.effects))
        zeros, raw_squares = np.zeros(len(self.shift)), self.raw.gross_squares
        for _ in range(_MOST_REFINEMENTS):
            found = sum_by_level(self.rows(), self.factors, zeros)
            squares = found.sums.moments.about(zeros).squares()
            left = self.system.project(found.tables(), squares)
            self.effects = list(map(Extended.__add__, self.effects, _sparing_the_ones(left)))
            # The correction is itself right to ten digits of its own size, or to its estimated error.
            doubt = np.maximum(left.errors, 1e-20 * left.explained.diagonal())
            if (doubt <= np.maximum(1e-30 * squares, 1e-34 * raw_squares))[1:].all():
                return

    def precise_moments(self, slices: int) -> Moments:
        """Those of the within rows themselves. A column of which no more than rounding is left is made exactly 0."""
        if slices == ALL_SLICES:
            self.refine()
        moments = self.rows().reduce(lambda chunk: moments_of(chunk.block, slices), Moments.merge)
        moments = moments.about(np.zeros(len(self.shift)))
        if not self._is_refined:  # each value was then rounded at its size before the effects were taken out
            with np.errstate(all="ignore"):
                squares = rounded(moments.squares())
                lost = ROUNDOFF * np.sqrt(self.raw.gross_squares / squares) + self._unsolved / squares
            return moments._replace(roundoff=float(np.fmin(lost[1:].max() + self._input_rounding, 1)))
        gone = np.flatnonzero(rounded(moments.squares()) <= self.uncertainty() ** 2)
        products, gross = moments.dense_products.copy(), moments.gross_squares.copy()
        products[gone] = products[:, gone] = 0.0
        gross[gone] = self.raw.gross_squares[gone]
        return moments._replace(dense_products=products, gross_squares=gross)

    def uncertainty(self) -> np.ndarray:
        """By slot, the norm within which a column's remainder may be the rounding of its values."""
        return np.append(0, alias_noise(self._raw_problem, 0.0).diagonal()[1:])

    def determining_factors(self, slot: int) -> list[str]:
        """For a column that the effects determine: one factor that does so by itself, or else all of them."""
        in_order = sorted(zip(self.order, self.factors, self._sums), key=lambda each: each[0])
        for _, factor, sums in in_order:
            between = np.sum(np.divide(sums[:, slot] ** 2, sums[:, 0], where=sums[:, 0] > 0, out=np.zeros(len(sums))))
            if between >= (1 - 1e-10) * self.raw.squares()[slot]:
                return [factor.label]
        return [factor.label for _, factor, _ in in_order]

    @property
    def _is_refined(self) -> bool:
        return isinstance(self.effects[0], Extended)

    def _sum(self, observations: Observations) -> PanelSums:
        found = sum_by_level(observations, self.factors, self.shift, with_pairs=True)
        observations.record(found.sums.tally)
        return found

    def _sum_again(self, rest: Observations) -> PanelSums:
        """The rows that are left once the singletons have gone."""
        found = sum_by_level(rest, self.factors, self.shift, with_pairs=True)
        left = found.sums.tally
        if not left.rows:
            raise DataError(
                f"Every row has a level of {' or '.join(factor.label for factor in self.factors)} to itself, or is "
                "left with one once the others are dropped, so the effects fit them all. Absorb a coarser factor."
            )
        dropped = self.tally.rows - left.rows
        self.tally = self.tally._replace(rows=left.rows, n=left.n, log_weights=left.log_weights, singletons=dropped)
        self.observations = replace(rest, known_tally=self.tally)
        return found


@dataclass(kw_only=True)
class WithinRows(SummedObservations):
    absorption: Absorption

    def resummed(self, slices: int) -> Moments:
        return self.absorption.precise_moments(slices)

    def residual_squares(self, solutions: Solutions) -> ResidualSums:
        assert solutions.sensitivity
        self.observations = self.absorption.rows()
        squares = super().residual_squares(solutions).squares
        weights = np.abs(self.layout.by_slot(rounded(solutions.centred).T)).T
        weights[:, list(self.layout.targets)] += np.eye(len(weights))
        # The effects are not known more closely than this, so a fit that is as close is exact.
        rounding = 1e-15 * weights @ np.sqrt(self.moments.gross_squares)
        return ResidualSums(np.where(squares > rounding**2, squares, 0.0))

    def column_uncertainty(self) -> np.ndarray:
        return self.absorption.uncertainty()[self.layout.columns]


def _sparing_the_ones(projected: Projected) -> list[Numbers]:
    """Its effects, set to 0 in place in the slot of the ones, so that taking them out leaves the ones as they are."""
    for effects in projected.effects:
        effects[:, 0] = 0
    return list(projected.effects)


def _everything(layout: Layout) -> Layout:
    """With an intercept, and every slot as a column."""
    return layout._replace(columns=np.arange(layout.dense))


def _first_means(observations: Observations) -> np.ndarray:
    """A point near the columns' means, to take the sums by level about."""
    batch = next(observations.source.batches(2**62))
    some = batch.take(np.arange(0, batch.size, batch.size // 256 + 1))
    shift = moments_of(observations.recipe.chunk(some).block).shift
    return np.where(np.isfinite(shift), shift, 0.0)

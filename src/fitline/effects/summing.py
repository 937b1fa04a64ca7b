"""The pass that gives the moments, the sums by level and the pairs of levels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..moments import Moments, moments_of
from ..moments.keyed import PendingSums
from ..moments.levels import LevelSums
from ..rows.keys import own_levels
from ..rows.observations import Observations
from ..rows.recipe import Chunk, Recipe, Sums
from ..sources import Batch
from ..threads import merge_in_order
from .factors import Factor
from .pairs import Pairs

_LEAST_BATCH = 2**20


class PanelSums(NamedTuple):
    sums: Sums
    by_level: list[PendingSums]  # by factor
    pairs: list[Pairs]  # of every two factors in order, if they were asked for
    heaviest: float  # the greatest weight in one running sum

    @classmethod
    def of(
        cls, recipe: Recipe, factors: Sequence[Factor], shift: np.ndarray, with_pairs: bool, batch: Batch
    ) -> PanelSums:
        codes = [factor.codes(batch) for factor in factors]
        level_sums = LevelSums(map(own_levels, codes, map(len, factors)), shift, recipe.batch_rows)
        couples = list(combinations(range(len(factors)), 2)) if with_pairs else []

        def of_run(run: Batch) -> tuple[Sums, list[Pairs]]:
            chunk, moments = recipe.summed(run, _with_moments, lambda found: [found[1]])
            rows, block = slice(run.start - batch.start, run.start - batch.start + run.size), chunk.block
            level_sums.add(block, rows)
            used = slice(None) if block.keep is None else block.keep
            kept = [each[rows][used] for each in codes] if couples else []
            weights = None if block.weights is None else block.weights[used]
            pairs = [Pairs.of((len(factors[i]), len(factors[j])), kept[i], kept[j], weights) for i, j in couples]
            return Sums(moments, chunk.tally), pairs

        sums, pairs = merge_in_order(
            map(of_run, batch.runs(recipe.batch_rows)),
            lambda first, second: (first[0].merge(second[0]), list(map(Pairs.merge, first[1], second[1]))),
        )
        by_level = [PendingSums(len(factor), [part]) for factor, part in zip(factors, level_sums.keyed())]
        return cls(sums, by_level, pairs, level_sums.heaviest())

    def merge(self, other: PanelSums) -> PanelSums:
        return PanelSums(
            sums=self.sums.merge(other.sums),
            by_level=list(map(PendingSums.merge, self.by_level, other.by_level)),
            pairs=list(map(Pairs.merge, self.pairs, other.pairs)),
            heaviest=max(self.heaviest, other.heaviest),
        )

    def tables(self) -> list[np.ndarray]:
        """The sums, with a row for every level."""
        return [each.table() for each in self.by_level]


def sum_by_level(
    observations: Observations, factors: Sequence[Factor], shift: np.ndarray, *, with_pairs: bool = False
) -> PanelSums:
    """One pass. The observations' blocks must have all their batches' rows, whether they are kept or not."""
    on_batch = partial(PanelSums.of, observations.recipe, factors, shift, with_pairs)
    # Each batch has its own tables, so it should have many rows for each level.
    return observations.source.reduce(on_batch, PanelSums.merge, max(_LEAST_BATCH, 16 * sum(map(len, factors))))


def _with_moments(chunk: Chunk) -> tuple[Chunk, Moments]:
    return chunk, moments_of(chunk.block)

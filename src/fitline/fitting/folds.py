"""Rows dealt into folds, and each fold's moments from one pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..block import Layout
from ..estimate import Tally
from ..extended import Numbers, like, rounded
from ..moments import Moments, moments_of
from ..solvers.solution import Problem
from ..sources import Batch
from .observations import Observations, Recipe, Scan


class Folds(NamedTuple):
    number: int
    of: Callable[[Batch], np.ndarray]  # each row's fold


def seeded_folds(count: int, seed: int) -> Folds:
    return Folds(count, partial(_deal, count, seed))


def scramble(positions: np.ndarray, seed: int) -> np.ndarray:
    """A random-looking 64-bit number for each position (SplitMix64), so that no source or batch size matters."""
    mixed = (positions.astype(np.uint64) + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)


def _deal(count: int, seed: int, batch: Batch) -> np.ndarray:
    """Each run of `count` rows gives one to every fold, starting from a random one, so the folds are of equal size."""
    first, skipped = divmod(batch.start, count)
    runs = np.arange(first, (batch.start + batch.size) // count + 1)
    turns = (scramble(runs, seed) % np.uint64(count)).astype(np.int16)
    return ((turns[:, None] + np.arange(count, dtype=np.int16)) % count).ravel()[skipped : skipped + batch.size]


class Folded(NamedTuple):
    moments: list[Moments]
    counts: np.ndarray  # of observations
    tally: Tally

    def merge(self, other: Folded) -> Folded:
        return Folded(
            list(map(Moments.merge, self.moments, other.moments)),
            self.counts + other.counts,
            self.tally.merge(other.tally),
        )

    def trainings(self) -> tuple[Moments, list[Moments]]:
        """The moments of all the rows, and of all but each fold. They are merged, since a difference could cancel."""
        before = list(accumulate(self.moments, Moments.merge))
        after = list(accumulate(reversed(self.moments), Moments.merge))[::-1]
        return before[-1], [after[1], *map(Moments.merge, before[:-2], after[2:]), before[-2]]


def fold_by(observations: Observations, folds: Folds, slices: int = 0) -> Folded:
    recipe = observations.recipe
    rows = recipe.design.batch_rows
    folded = observations.source.reduce(partial(_fold_batch, recipe, folds, slices), Folded.merge, rows)
    observations.counted(folded.tally)
    return folded


def _fold_batch(recipe: Recipe, folds: Folds, slices: int, batch: Batch) -> Folded:
    return recipe.optimistically(
        batch, partial(_fold_each, recipe, folds, slices, batch), lambda folded: folded.moments
    )


def _fold_each(recipe: Recipe, folds: Folds, slices: int, batch: Batch, scan: Scan) -> Folded:
    block, _, tally = recipe.chunk(batch, slices > 0, scan)
    codes = folds.of(batch).astype(np.int16, copy=False)
    if block.keep is not None:
        codes, block.keep = np.where(block.keep, codes, np.int16(folds.number)), None
    order = np.argsort(codes, kind="stable")
    bounds = codes[order].searchsorted(np.arange(folds.number + 1))
    block = block.take(order)
    moments = [moments_of(block.take(slice(start, stop)), slices) for start, stop in pairwise(bounds)]
    repeated = recipe.selection.weights and recipe.selection.weights.frequencies
    return Folded(moments, np.rint([each.weight for each in moments]) if repeated else np.diff(bounds), tally)


def held_out_errors(held_out: Moments, layout: Layout, shift: np.ndarray, centred: Numbers) -> np.ndarray:
    """The weighted sum of squared errors on some rows, for each row of coefficients that were found about `shift`."""
    gram = Problem.of(held_out.about(shift), layout).gram
    lines = like(gram, np.full((len(centred), len(gram)), -1.0))
    lines[:, :-1] = like(gram, centred)
    return np.maximum(rounded((lines @ gram * lines) @ np.ones(len(gram))), 0)

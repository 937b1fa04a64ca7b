"""The training and held-out rows of any splits that scikit-learn makes: as their moments, or as weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ..block import Block
from ..errors import DataError
from ..limits import FOLDS
from ..moments import Moments, moments_of
from ..moments.products import times
from ..rows.folds import Folds, sum_by_fold
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.summed import summed
from ..solvers.precision import PROMISE, SummedRows
from ..solvers.problem import Problem
from .arrays import require_complete

_RUN = 4096  # rows whose residuals for every alpha are held at once
_WEIGHTLESS = "A split of cv has no rows of any weight on one side. Use other splits, or other weights."


@dataclass
class Subset:
    """The rows at some positions, in any order. One that is named twice counts twice."""

    observations: Observations
    positions: np.ndarray
    known_moments: Moments | None = None  # in float64

    def summed(self) -> SummedRows:
        """With the way back to the rows, for the ladder of precision. Each rung is summed at most once."""
        moments = self.known_moments or self._moments(0)
        if not moments.weight:
            raise DataError(_WEIGHTLESS)
        return _SummedSubset(moments, self.observations.layout, n=len(self.positions), moments_at=cache(self._moments))

    def mean_squared_errors(self, shift: np.ndarray, centred: np.ndarray) -> np.ndarray:
        """For each row of coefficients that were found elsewhere, about `shift`. There is a single target."""
        moments, layout = self.summed().moments, self.observations.layout
        problem = Problem.of(moments.about(shift), layout)
        rss = problem.rss(centred)
        # Where the fit is nearly perfect the moments cancel, and only the residuals themselves have the digits.
        cancelled = problem.roundoff * problem.gross_rss(centred) > PROMISE * rss
        if cancelled.any():
            to_residuals = layout.by_slot(-centred[cancelled].T)
            to_residuals[layout.target] = 1.0

            def squares(block: Block) -> np.ndarray:
                runs = block.kept().runs(_RUN)
                return np.sum([run.row_weights() @ times(run, shift, to_residuals) ** 2 for run in runs], axis=0)

            rss[cancelled] = self._reduce(squares, np.add)
        return rss / moments.weight

    def _moments(self, slices: int) -> Moments:
        return self._reduce(lambda block: moments_of(block, slices), Moments.merge, precise=slices > 0)

    def _reduce(self, function: Callable[[Block], Any], merge: Callable[[Any, Any], Any], precise: bool = False) -> Any:
        ordered = self._ordered

        def on_chunk(chunk: Chunk) -> Any:
            start = chunk.batch.start
            first, last = ordered.searchsorted([start, start + chunk.batch.size])
            return function(chunk.block.take(ordered[first:last] - start))

        return self.observations.reduce(on_chunk, merge, precise=precise)

    @cached_property
    def _ordered(self) -> np.ndarray:
        return np.sort(self.positions, kind="stable")  # which is quick if they are in order already


@dataclass(kw_only=True)
class _SummedSubset(SummedRows):
    moments_at: Callable[[int], Moments]  # by the number of slices

    def resummed(self, slices: int) -> Moments:
        return self.moments_at(slices)


class Split(NamedTuple):
    training: Subset
    held_out: Subset


class Splits:
    """Splits that deal the rows into folds all come from one pass. Any other takes a pass over its own rows."""

    def __init__(self, observations: Observations, pairs: Iterable[tuple[Any, Any]]) -> None:
        """`pairs` has the training and the held-out rows of each split, as positions or as masks."""
        count = observations.source.in_memory().whole.size
        self._pairs = _checked(pairs, count)
        self._by_fold = None
        if (fold_of := _fold_of_each_row(self._pairs, count)) is not None:
            folds = Folds(len(self._pairs), lambda batch: fold_of[batch.start : batch.start + batch.size])
            self._by_fold = sum_by_fold(observations, folds)
        self.whole = summed(observations, self._by_fold.whole if self._by_fold else None)
        require_complete(observations.tally)

    def __iter__(self) -> Iterator[Split]:
        observations, by_fold = self.whole.observations, self._by_fold
        for index, (training, held_out) in enumerate(self._pairs):
            yield Split(
                training=Subset(observations, training, by_fold.without(index) if by_fold else None),
                held_out=Subset(observations, held_out, by_fold.held_out[index] if by_fold else None),
            )


class WeightedSplit(NamedTuple):
    """A split as two weights for each row used: its own, times how often that side has the row."""

    training: np.ndarray
    held_out: np.ndarray
    held_out_positions: np.ndarray  # among all the rows


def weighted_splits(observations: Observations, pairs: Iterable[tuple[Any, Any]]) -> Iterator[WeightedSplit]:
    """`pairs` is as for `Splits`."""
    whole = observations.source.in_memory().whole
    weights = whole.values.get("weights", np.ones(whole.size))
    for pair in _checked(pairs, whole.size):
        training, held_out = ((np.bincount(side, minlength=whole.size) * weights)[weights > 0] for side in pair)
        if not (training.any() and held_out.any()):
            raise DataError(_WEIGHTLESS)
        yield WeightedSplit(training, held_out, held_out_positions=pair[1])


def _checked(pairs: Iterable[tuple[Any, Any]], count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    found = [(_positions(training, count), _positions(held_out, count)) for training, held_out in pairs]
    if not found:
        raise DataError("cv gave no splits. If it is a generator, an earlier fit has used it up: give a list.")
    return found


def _positions(rows: Any, count: int) -> np.ndarray:
    """From 0 to `count` − 1, given anything that can index that many rows."""
    if type(rows) is np.ndarray and rows.dtype.kind == "i" and len(rows) and rows.min() >= 0 and rows.max() < count:
        return rows
    return np.arange(count)[list(rows) if isinstance(rows, tuple) else rows]


def _fold_of_each_row(pairs: list[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray | None:
    """None, unless each row is held out exactly once and each split trains on exactly the others."""
    if not 2 <= len(pairs) <= FOLDS or sum(len(held_out) for _, held_out in pairs) != count:
        return None
    fold_of = np.full(count, -1, np.int16)
    for fold, (training, held_out) in enumerate(pairs):
        fold_of[held_out] = fold
        is_used = fold_of == fold
        is_used[training] = True
        if len(training) + len(held_out) != count or not is_used.all():
            return None
    return fold_of if fold_of.min() >= 0 else None

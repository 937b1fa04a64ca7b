"""The exact minimum of the check loss over rows of any number.

A small sample is solved whole. Each later stage takes more of the rows, and holds only a band about the last stage's
line, so memory grows as the root of the rows. A last pass tries the answer on every row. Any that were pooled on the
wrong side, the *strays*, are then held, and the reduced rows are solved again. If strays are many or keep coming, as
with a tied response, every pool is split as well.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...estimate import Estimate
from ...extended import ROUNDOFF, Extended, Numbers, extend
from ...inference.projection import Projection
from ...memory import require_memory
from ...moments import KeyedSums
from ...rows.observations import Observations
from ...solvers.simplex import Program, Vertex, minimise, not_converged
from .bands import COLUMNS, COUNT, JITTER, RESIDUAL, WEIGHT, Band, Reduced, Stage, Strays, Trial
from .coordinates import Coordinates

_JITTER = 1e-10  # of the response's spread
_FEWEST_ROWS = 2000  # of a sample
_GROWTH = 16  # from one stage to the next, at most
_WIDEST_BAND = 0.3  # as a share of the rows
_MOST_TRIALS = 200
_TRIALS_UNSPLIT = 2  # after so many, the pools are split however few the strays


class Minimum(NamedTuple):
    centred: Extended
    shift: np.ndarray
    tolerance: float  # a residual within this of 0 is 0
    is_unique: bool


def minimum_of(start: Estimate, rows: Observations, q: float) -> Minimum:
    """`start` is the least-squares fit. Its coefficients play no part, since an outlier may have put them anywhere."""
    search, shares = _Search(start, rows.numbered(), q), _shares(start.tally.rows, start.rank, q)
    while (first := search.first_stage(shares[0])) is None:  # the sample missed some direction
        if len(shares) == 1:
            raise not_converged()
        shares = shares[1:]
    stage, reduced, vertex = first
    spanning = np.sort(reduced.held.positions[vertex.basis])  # each stage's sample holds the last's
    for share in shares[1:]:
        edges = _band_edges(reduced, vertex, _band(stage.share * start.tally.rows, start.rank, q))
        stage = replace(stage, centred=stage.coordinates.moved(stage.centred, vertex.jittered), share=share)
        reduced = search.reduced(stage, Band(*edges, spanning))
        vertex = search.solved(stage, reduced)
        if share < 1 and not _pools_keep_sides(reduced, vertex, q):
            reduced, vertex, _ = search.verified(stage, reduced, vertex)
    _, vertex, centred = search.verified(stage, reduced, vertex)
    return Minimum(centred, stage.shift, vertex.tolerance, vertex.is_unique)


class _Search:
    def __init__(self, start: Estimate, rows: Observations, q: float) -> None:
        self._start, self._q, self._projection = start, q, Projection(start)
        self._pass = partial(self._projection.reduce, rows)
        self._spread = 1.0  # of the response, once it is known

    def first_stage(self, share: float) -> tuple[Stage, Reduced, Vertex] | None:
        """It is seen from a level line at the sample's median."""
        layout, zeros = self._start.design.layout, np.zeros(len(self._start.solution.estimates))
        shift = self._start.solution.shift.copy()
        shift[layout.target] = 0
        centred = extend(zeros) if self._projection.precise else zeros
        coordinates = Coordinates(self._projection)
        stage = Stage(self._projection, coordinates, shift, centred, share, jitter_size=1.0, q=self._q)
        reduced = self.reduced(stage, None)
        responses = reduced.held.residuals
        shift[layout.target] = np.median(responses) if layout.intercept else 0
        deviations = np.abs(responses - shift[layout.target])
        self._spread = float(np.median(deviations[deviations > 0])) if deviations.any() else abs(responses[0]) or 1.0
        stage = replace(stage, jitter_size=_JITTER * self._spread)
        if abs(shift[layout.target]) > 8 * self._spread:  # so far from 0, the responses may have lost digits
            reduced = self.reduced(stage, None)
        else:
            residuals, jitter = responses - shift[layout.target], reduced.held.jitter * stage.jitter_size
            reduced = reduced._replace(held=reduced.held._replace(residuals=residuals, jitter=jitter))
        vertex = minimise(self._program(stage, reduced))
        return vertex and (stage, reduced, vertex)

    def reduced(self, stage: Stage, band: Band | None) -> Reduced:
        rank, rows = self._start.rank, stage.share * self._start.tally.rows
        held = rows * _band(rows / _GROWTH, rank, self._q) if band else rows
        values = held * stage.coordinates.values_in_row
        require_memory(40 * values, "The rows that a quantile fit solves at once", "Use fewer terms.")
        return self._pass(partial(stage.reduced, band), Reduced.merge)

    def solved(self, stage: Stage, reduced: Reduced, start: np.ndarray | None = None) -> Vertex:
        if (vertex := minimise(self._program(stage, reduced), start)) is None:
            raise not_converged()
        return vertex

    def verified(self, stage: Stage, reduced: Reduced, vertex: Vertex) -> tuple[Reduced, Vertex, Extended]:
        """Once no row strays. The last is the line."""
        earlier: list[Trial] = []
        room, splits = max(len(reduced.held.positions) // 16, _FEWEST_ROWS), False
        for attempt in range(_MOST_TRIALS):
            held, pools = reduced
            centred, duals = stage.coordinates.moved(stage.centred, vertex.coefficients), np.zeros(len(pools))
            basis = np.sort(held.positions[vertex.basis[vertex.basis < len(held.positions)]])
            if not pools[:, COUNT].any():  # the simplex method has seen every row
                of_basis = self._pass(partial(stage.exact_residuals, centred, basis), KeyedSums.merge)
                return reduced, vertex, _corrected(stage, held.positions, vertex, centred, of_basis)

            duals[pools[:, COUNT] > 0] = vertex.duals[len(held.positions) :]
            splits = splits or attempt >= _TRIALS_UNSPLIT or not _pools_keep_sides(reduced, vertex, self._q)
            trial = Trial(centred, duals, vertex.tolerance, splits)
            of_chunk = partial(stage.strays, [*earlier, trial], np.sort(held.positions), basis, room)
            strays = self._pass(of_chunk, Strays.merge)
            if strays.held and not len(strays.keys):
                return reduced, vertex, _corrected(stage, held.positions, vertex, centred, strays.of_basis)
            if not (splits or strays.held):  # too many to hold, so the same trial is made again
                splits = True
                continue
            keys = np.arange(len(pools))
            if splits:
                keys, pools = strays.pools
                earlier.append(trial._replace(keys=keys))
            if strays.held:
                held = held.merge(strays.held)
                pools = pools - strays.held.pooled(keys.searchsorted(strays.keys), len(keys))
            reduced = Reduced(held, pools)
            vertex = self.solved(stage, reduced, start=vertex.jittered)
        raise not_converged()

    def _program(self, stage: Stage, reduced: Reduced) -> Program:
        held, pools = reduced.held, reduced.pools[reduced.pools[:, COUNT] > 0]
        means = pools / pools[:, WEIGHT, None]
        gross = self._spread
        if not self._projection.precise:
            gross += np.abs(stage.centred) @ self._projection.linear.sizes[self._start.design.layout.columns]
        return Program(
            matrix=held.matrix.with_rows(means[:, COLUMNS]).dense_if_quicker(),
            y=np.append(held.residuals, means[:, RESIDUAL]),
            weights=np.append(held.weights, pools[:, WEIGHT]),
            jitter=np.append(held.jitter, means[:, JITTER]),
            q=self._q,
            noise=2 * ROUNDOFF * gross,
        )


def _corrected(stage: Stage, positions: np.ndarray, vertex: Vertex, centred: Numbers, of_basis: KeyedSums) -> Extended:
    """The line, less the rounding that its basis rows' exact residuals show. `positions` are those of the held rows."""
    is_held = vertex.basis < len(positions)
    misses = of_basis.sums[of_basis.keys.searchsorted(positions[vertex.basis[is_held]])]
    return stage.coordinates.moved(extend(centred), vertex.inverse[:, is_held] @ misses)


def _band(sampled: float, rank: int, q: float) -> float:
    """The share of the rows that lie within about 2.7 standard errors of the line from a sample of that many."""
    return 5.4 * math.sqrt(q * (1 - q) * rank / sampled) + 6 * rank / sampled


def _shares(rows: int, rank: int, q: float) -> list[float]:
    """Of the rows, for each stage."""
    sizes = [float(rows)]
    while True:
        size = max(sizes[0] / _GROWTH, _FEWEST_ROWS)
        while _band(size, rank, q) > _WIDEST_BAND:
            size *= 1.2
        if size > sizes[0] / 3:
            return [each / rows for each in sizes]
        sizes.insert(0, size)


def _band_edges(reduced: Reduced, vertex: Vertex, share: float) -> tuple[float, float]:
    """The distances below and above the line within which half that share of the rows lie."""
    held, counts = reduced.held, reduced.pools[:, COUNT]
    distances = (held.residuals + held.jitter - held.matrix.times(vertex.jittered)) / (held.spreads + 1e-300)
    wanted, edges = math.ceil(share / 2 * (len(distances) + counts.sum())), []
    for side in (-distances[distances < 0], distances[distances > 0]):
        edges.append(float(np.partition(side, wanted)[wanted]) if wanted < len(side) else math.inf)
    if counts.any():  # a side that ran out of held rows may still have many pooled ones
        edges = [min(edge, float(np.abs(distances[held.spreads > 0]).max())) for edge in edges]
    return edges[0], edges[1]


def _pools_keep_sides(reduced: Reduced, vertex: Vertex, q: float) -> bool:
    expected = np.array([q - 1, q])[reduced.pools[:, COUNT] > 0]
    return np.array_equal(vertex.duals[len(reduced.held.positions) :], expected)

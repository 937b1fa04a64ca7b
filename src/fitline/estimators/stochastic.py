"""Least squares by stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..advice import spelt
from ..block import Block
from ..errors import OptionError
from ..estimate import Fit
from ..limits import WIDE_COLUMNS
from ..rows.observations import Observations
from ..solvers.epochs import RowPasses
from ..solvers.stochastic import descend_stochastically
from ..sources import MemorySource
from .descent import ByDescent
from .least_squares import LeastSquares

# Up to this many columns it also takes the moments, for its standard errors and a sure test of arrival.
_MOST_WITH_MOMENTS = 2_000
# Rows in memory are copied once, and not at every pass, if they have up to this many dense values.
_MOST_HELD = 2**25


@dataclass(frozen=True)
class StochasticGradientDescent(ByDescent):
    """Fit by stochastic descent, which takes up to a million sparse columns. Give it to `fit` as `solver`.

    Args:
        learning_rate: each row's step, as a share of the one that would fit that row exactly. Left out, it adapts.
        standardize: the columns are always scaled, so it cannot be False.
        start: a mapping of terms to values in the data's units, or "random". The default is zeros.
        steps: take exactly this many epochs, converged or not.
        tolerance: how near to the minimum to stop.
        seed: fixes the order of the rows, and a random start.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", solver=fitline.StochasticGradientDescent())
        >>> round(model.coef["area"], 2), model.converged
        (111.69, True)
    """

    tolerance: float = 1e-7

    method = "stochastic gradient descent"
    most_columns = WIDE_COLUMNS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.standardize is False:
            plain = spelt(python="GradientDescent", command="--solver gd")
            raise OptionError(f"Stochastic descent always scales its columns. For steps on raw ones, use {plain}.")

    def fit(self, rows: Observations) -> Fit:
        direct = LeastSquares().fit(rows) if len(rows.layout.columns) <= _MOST_WITH_MOMENTS else None
        if direct and direct.solution.aliased.all():
            return direct
        blocks = _blocks(rows)
        holds = isinstance(rows.source, MemorySource) and rows.tally.rows * rows.layout.dense <= _MOST_HELD
        passes = RowPasses(blocks, rows.layout, direct.moments if direct else None, holds=holds)
        descent = descend_stochastically(
            self, passes, direct.solution if direct else None, n=rows.tally.n, names=lambda: rows.design.names
        )
        return self._fit_of(descent, direct.moments if direct else passes.moments)


def _blocks(rows: Observations) -> Callable[[], Iterable[Block]]:
    """A function that gives the rows used, each time that it is called."""
    layout = rows.layout
    has_dense_predictors = ((layout.columns > 0) & (layout.columns < layout.dense)).any()
    if has_dense_predictors or not isinstance(rows.source, MemorySource):
        rows.record(rows.tally)
        return lambda: (chunk.block.kept() for chunk in rows.chunks())
    # A sparse matrix in memory is one block, so that nothing is copied and the shuffle covers every row.
    chunk = rows.recipe.chunk(rows.source.whole)
    rows.record(chunk.tally)
    blocks = [chunk.block.kept()]
    return lambda: blocks

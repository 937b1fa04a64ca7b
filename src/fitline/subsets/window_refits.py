"""The windows that the batched solver cannot take or cannot vouch for, fitted one by one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..display import counted
from ..errors import DataError
from ..estimate import Estimate
from ..extended import ALL_SLICES
from ..formula.learning import draft_for_fewer_rows
from ..formula.row_expressions import RowExpression
from ..inference.aliasing import near_identities
from ..moments import Moments, moments_of
from ..moments.keyed import KeyedSums
from ..rows.learning import learn_designs
from ..rows.observations import Observations
from ..rows.recipe import Recipe
from ..rows.weights import Weights
from ..solvers.aliases import solve_choosing_aliases
from ..solvers.precision import SummedRows
from ..sources import MemorySource
from ..specification import Specification
from .sums import by_name
from .window_rows import Windows

# A longer expanding window that needs more precision gets it by a merge, since a fresh fit of each would be quadratic.
_LONG_WINDOW = 1000
_FADED = "(faded weight)"  # the name of a window's weights among its columns


@dataclass
class Refits:
    specification: Specification
    recipe: Recipe  # of all the rows
    used: MemorySource
    windows: Windows
    warnings: list[str] = field(default_factory=list)
    refusals: dict[tuple[int, int], str] = field(default_factory=dict)  # by where the window begins and stops

    def estimates(self, chosen: np.ndarray) -> Iterator[np.ndarray]:
        """Those of each of the chosen windows, which are in order."""
        recipe, names, decay = self.recipe, self.recipe.design.names, self.windows.decay
        can_merge = self.specification.fits_from_sums(recipe.design)
        so_far: Moments | None = None  # of the rows from `last_begin` up to `summed_to`, with weights as of row `now`
        last_begin = summed_to = now = -1
        for begin, stop in zip(self.windows.begins[chosen].tolist(), self.windows.stops[chosen].tolist()):
            if not (can_merge and begin == last_begin and stop - begin > _LONG_WINDOW):
                so_far, last_begin, summed_to, now = None, begin, begin, begin
                estimate = self.fresh_fit(begin, stop)
                self.warnings += estimate.estimator.warnings(estimate) if estimate else []
                yield by_name(names, estimate, estimate.solution.estimates) if estimate else np.full(len(names), np.nan)
                continue
            block = recipe.chunk(self.used.whole.slice(summed_to, stop), precise=True).block
            if decay:
                if (exponent := decay.rate * (decay.ticks[stop - 1] - decay.ticks[now])) > 1:
                    so_far, now = so_far and _scaled(so_far, math.exp(-exponent)), stop - 1
                block.weights = block.row_weights() * decay.factors(summed_to, stop, now)
            added = moments_of(block, ALL_SLICES)
            so_far, summed_to = so_far.merge(added) if so_far else added, stop
            _, solutions = solve_choosing_aliases(SummedRows(so_far, recipe.layout, stop - begin), estimates_only=True)
            yield solutions.estimates[0]

    def notes(self, chosen: np.ndarray) -> list[str]:
        """On the windows fitted here. Any with nearly dependent terms is among them, and the last is examined."""
        notes = []
        if self.warnings:
            count = counted(len(self.warnings), "window")
            notes.append(f"{count} had a warning, of which the last is this. {self.warnings[-1]}")
        if self.refusals:
            count, last = counted(len(self.refusals), "window"), self.refusals[max(self.refusals)]
            notes.append(f"{count} could not be fitted, the last for this reason. {last}")
        if len(chosen):
            begin, stop = int(self.windows.begins[chosen[-1]]), int(self.windows.stops[chosen[-1]])
            estimate = self.fresh_fit(begin, stop)
            if estimate and (near := next(near_identities(estimate), None)):
                window = f"the window that ends at {self.used.whole.places([stop - 1])[0]}"
                notes.append(f"These terms are nearly dependent in {window}, and perhaps in others: {near[0]}.")
        return notes

    def fresh_fit(self, begin: int, stop: int) -> Estimate | None:
        specification, selection = self.specification, self.specification.selection
        rows, readings = self.used.whole.slice(begin, stop), self.used.readings
        try:
            (own,) = learn_designs([draft_for_fewer_rows(self.recipe.design)], MemorySource(rows, readings), selection)
            if decay := self.windows.decay:
                weights = decay.factors(begin, stop, now=stop - 1)
                if selection.weights:
                    weights *= selection.weights.of(rows, None)[0]
                rows = replace(rows, values=rows.values | {_FADED: weights})
                selection = selection._replace(weights=Weights(RowExpression.of_column(_FADED), frequencies=False))
                specification = specification._replace(selection=selection)
            return specification.fit(Observations(MemorySource(rows, readings), Recipe(own, selection)))
        except DataError as error:  # such as too few rows, or too little variety
            self.refusals[begin, stop] = str(error)
            return None


def _scaled(moments: Moments, factor: float) -> Moments:
    """With every row's weight multiplied by the factor."""
    return moments._replace(
        dense_products=moments.dense_products * factor,
        sparse_products=KeyedSums(moments.sparse_products.keys, moments.sparse_products.sums * factor),
        gross_squares=moments.gross_squares * factor,
    )

"""A fitted model's rows again, with its effects as their offsets."""

from functools import partial

import numpy as np

from ..block import Block
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..solvers.solution import Solution
from .fitted import Effects
from .singletons import has_levels
from .within import Absorption


def with_effects(
    observations: Observations, effects: Effects, solution: Solution, *, within: bool, precise: bool
) -> Observations:
    """With `within`, the predictors lose their effects too. A model does not keep those, so they are found again."""
    if within:
        absorption = Absorption(observations)
        if precise:
            absorption.refine()
        return absorption.rows(with_offset=True)
    known = observations.filtered(partial(has_levels, effects.factors, effects.are_used))
    return known.mapped(partial(_applied, effects, solution.aliased, precise), precise=precise)


def _applied(effects: Effects, aliased: np.ndarray, precise: bool, chunk: Chunk) -> Block:
    return effects.applied(chunk.block, chunk.batch, aliased, skip_unseen=False, precise=precise)
